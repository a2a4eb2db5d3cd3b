"""The attributes of PyG's `Data`. Each is used, or named in a warning."""

import numbers
from collections.abc import Collection, Mapping
from typing import Any

from . import _arrays, _hooks, _listed_edges

WEIGHT_NAMES = ("edge_weight", "weight")


def only_graph(data: Any) -> Any:
    """PyG's data set of one graph stands for that."""
    is_single = _arrays.is_a(data, "torch_geometric.data", "Dataset") and len(data) == 1
    return data[0] if is_single else data


def attributes(data: Any, description: Mapping[str, Any]) -> dict[str, Any]:
    """Its attributes by name. The description is that of the model which it is for, or empty."""
    if not _arrays.is_a(data, "torch_geometric.data", "Data"):
        raise TypeError(
            f"a {type(data).__name__} is not one graph; give PyG's Data or HeteroData, "
            "a vrgnn.Dataset, a path or a data set's name"
        )
    # A subclass may offer these as properties.
    names = dict.fromkeys(["x", "edge_index", "y", *data.to_dict()])
    found = {name: getattr(data, name, None) for name in names if not name.startswith("_")}
    found = {name: value for name, value in found.items() if value is not None}
    found = with_edges(found, "the Data", description)
    if "x" not in found:
        found["num_nodes"] = data.num_nodes or 0
    # `to_homogeneous` leaves these.
    if "node_type" in found and hasattr(data, "_node_type_names"):
        found.setdefault("node_type_names", data._node_type_names)
    if "edge_type" in found and hasattr(data, "_edge_type_names"):
        found.setdefault("edge_type_names", list(map(edge_kind_name, data._edge_type_names)))
    return found


def edge_kind_name(key: tuple[str, str, str]) -> str:
    """As PyG's own modules spell it."""
    return "__".join(key)


def with_edges(found: dict[str, Any], owner: str, description: Mapping[str, Any]) -> dict[str, Any]:
    """Turns an `adj_t` into the edges and the weights that it holds."""
    if "edge_index" not in found and "adj_t" in found:
        listed = _listed(found.pop("adj_t"), bool(description.get("weighted")))
        _listed_edges.refuse_other_matrix(description, listed)
        found = listed | found
    if "edge_index" not in found:
        raise ValueError(
            f"{owner} has {listing(found) or 'nothing'}, and no edges; "
            "give it an `edge_index` or an `adj_t`"
        )
    return found


def _listed(adj_t: Any, needs_weights: bool) -> dict[str, Any]:
    """The matrix has a row for each target, and a column for each source."""
    if _arrays.is_a(adj_t, "torch_sparse", "SparseTensor"):
        adj_t = adj_t.to_torch_sparse_coo_tensor()
    if not _arrays.is_a(adj_t, "torch", "Tensor") or adj_t.dim() < 2:
        raise TypeError("`adj_t` must be a matrix of PyTorch or of torch_sparse")
    entries = adj_t.detach().to_sparse_coo().coalesce()
    values = entries.values()
    edges = {"edge_index": entries.indices().flip(0)}
    if values.dim() > 1:
        return edges | {"edge_attr": values}
    # A matrix without weights holds ones.
    return edges | {"edge_weight": values} if needs_weights or (values != 1).any() else edges


def usual_weights(found: Mapping[str, Any]) -> str | None:
    """PyG's own name for them, or the one that graphs from NetworkX have."""
    if "edge_weight" in found:
        return "edge_weight"
    return "weight" if _could_be_weights(found.get("weight"), found["edge_index"]) else None


def _could_be_weights(value: Any, edge_index: Any) -> bool:
    edges = getattr(edge_index, "shape", (0,))[-1]
    has_one_an_edge = tuple(getattr(value, "shape", ())) in ((edges,), (edges, 1))
    return has_one_an_edge and bool((value >= 0).all())


def warn_of_unused(found: Mapping[str, Any], used: Collection[str], may_weigh: bool) -> None:
    """`may_weigh` says whether the user could still choose an attribute as the weights."""
    # A single number or word, such as `num_nodes`, is about the whole graph.
    unused = [
        name
        for name, value in found.items()
        if name not in used and not isinstance(value, numbers.Number | str)
    ]
    if not unused:
        return
    weights = [name for name in unused if _could_be_weights(found[name], found["edge_index"])]
    advice = (
        f'; `edge_weight="{weights[0]}"` takes that as weights' if may_weigh and weights else ""
    )
    _hooks.warn(f"left unused the Data's {listing(unused)}{advice}")


def listing(names: Collection[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
