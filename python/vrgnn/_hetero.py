"""PyG's `HeteroData` as one graph, whose nodes stand kind after kind.

The kind with the labels comes first, and the others follow by name, so the order in which a
`HeteroData` was filled changes nothing.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _description, _pyg_data
from ._arrays import KINDS, NAMES, SPLITS

# An attribute of the edges with one of these names must not pass for that of the nodes.
TAKEN_NAMES = {"x", "y", "edge_index", "num_nodes", *SPLITS, *NAMES, *KINDS}


class Kind(NamedTuple):
    """A kind of node."""

    key: str
    first: int
    nodes: int
    attributes: dict[str, Any]

    @property
    def name(self) -> str:
        """Import puts the names of features in lower case, and finds a kind's own by its name."""
        return self.key.lower()

    def title(self, attribute: str) -> str:
        return f"data[{self.key!r}].{attribute}"


class Graph:
    def __init__(self, data: Any, label: Any, description: Mapping[str, Any]) -> None:
        """`label` may name the labelled kind. The description is a model's, or empty."""
        self._data = data
        self._description = description
        self._kinds = _ordered_kinds(data, label, description)
        self._nodes = sum(kind.nodes for kind in self._kinds)

    @property
    def has_only_kinds(self) -> bool:
        """Whether the features would say nothing of a node but its kind."""
        return len(self._kinds) > 1 and all("x" not in kind.attributes for kind in self._kinds)

    @property
    def lacks_some_features(self) -> bool:
        return any("x" not in kind.attributes for kind in self._kinds)

    def attributes(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """As those of a `Data`. `given` may have a split and ids for the labelled kind."""
        labelled = self._kinds[0]
        own = dict(labelled.attributes)
        if given.keys() & SPLITS:
            own = {name: value for name, value in own.items() if name not in SPLITS}
        own |= given
        found = self._edges()
        if len(self._kinds) == 1:
            return found | {"num_nodes": self._nodes} | own

        for kind in self._kinds:
            used = {"x", "y", *SPLITS} if kind is labelled else {"x"}
            unused = kind.attributes.keys() - used
            found |= {f"{kind.key}.{name}": kind.attributes[name] for name in sorted(unused)}
        found |= {name: self._part(name, own[name]) for name in SPLITS if name in own}
        if "y" in own:
            found |= self._labels(own["y"])
        found["x"], found["feature_names"] = self._features()
        found["node_ids"] = self._ids(given.get("node_ids"))
        counts = [kind.nodes for kind in self._kinds]
        found["node_type"] = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        found["node_type_names"] = [kind.name for kind in self._kinds]
        return found

    def with_places(self, message: str) -> str:
        """Import numbers the edges through all kinds, which the user does not."""
        if not re.search(r"\bedge \d", message):
            return message
        order = ", ".join(map(repr, sorted(self._data.edge_types)))
        return f"{message} (the edges are counted through {order})"

    def _features(self) -> tuple[_arrays.CompressedRows, list[str]]:
        """Each kind's own columns, and then a 0/1 feature for each kind."""
        blocks = [_own_features(kind) for kind in self._kinds]
        names = [
            f"{kind.name}.{column}"
            for kind, block in zip(self._kinds, blocks, strict=True)
            for column in range(block.shape[1])
        ]
        values = []
        columns = []
        lengths = []
        first_column = 0
        for flag, block in enumerate(blocks, start=len(names)):
            row_ends = block.indptr[1:]
            values.append(np.insert(block.data, row_ends, 1))
            columns.append(np.insert(block.indices + first_column, row_ends, flag))
            lengths.append(np.diff(block.indptr) + 1)
            first_column += block.shape[1]
        names += [_description.KIND_PREFIX + kind.name for kind in self._kinds]
        self._refuse_other_features(names)
        starts = np.concatenate([[0], *lengths]).cumsum()
        shape = (self._nodes, len(names))
        rows = _arrays.CompressedRows(
            np.concatenate(values), np.concatenate(columns), starts, shape
        )
        return rows, names

    def _refuse_other_features(self, names: list[str]) -> None:
        """Import would leave out a column that the model lacks, as it does a table's."""
        wanted = _description.number_names(self._description)
        differing = sorted(set(names) ^ set(wanted)) if self._description else []
        if differing:
            owner = "the model" if differing[0] in wanted else "the HeteroData"
            raise ValueError(
                f"only {owner} has the feature `{differing[0]}`; give each kind the `x` that it "
                "had in training"
            )

    def _labels(self, y: Any) -> dict[str, Any]:
        labels = _rows_of(self._kinds[0], "y", y)
        if labels.dtype.kind in "US":
            return {"y": self._padded(labels, "")}
        numbers = labels.astype(np.result_type(labels, np.float32))
        found: dict[str, Any] = {"y": self._padded(numbers, np.nan)}
        if labels.dtype == bool and labels.size == len(labels):
            found["class_names"] = ["False", "True"]
        return found

    def _part(self, name: str, value: Any) -> NDArray[Any]:
        """A mask or a list of the labelled kind's nodes, as one of all nodes."""
        labelled = self._kinds[0]
        array = _arrays.as_numpy(labelled.title(name), value)
        if name.endswith("_mask") or array.dtype == bool:
            return self._padded(_rows_of(labelled, name, array), 0)
        if array.size == labelled.nodes > 2 and np.isin(array, (0, 1)).all():
            raise ValueError(
                f"`{labelled.title(name)}` has a 0 or 1 for each node, like a mask; give a mask a "
                "name that ends in _mask"
            )
        return _positions(array, labelled, labelled.title(name))

    def _padded(self, rows: NDArray[Any], filler: Any) -> NDArray[Any]:
        rest = np.full((self._nodes - len(rows), *rows.shape[1:]), filler, rows.dtype)
        return np.concatenate([rows, rest])

    def _ids(self, given: Any) -> NDArray[Any]:
        labelled, *others = self._kinds
        own = _numbered("", labelled) if given is None else _rows_of(labelled, "node_ids", given)
        return np.concatenate([own.astype(str), *(_numbered(f"{it.name}:", it) for it in others)])

    def _edges(self) -> dict[str, Any]:
        """With their kinds, and each attribute that has a number for each edge."""
        keys = sorted(self._data.edge_types)
        if not keys:
            raise ValueError(
                "the HeteroData has no edges; give it some, as in "
                "`data['user', 'buys', 'item'].edge_index`"
            )
        stores = [
            _pyg_data.with_edges(self._data[key].to_dict(), f"`data[{key!r}]`", self._description)
            for key in keys
        ]
        ends = [self._ends(key, it.pop("edge_index")) for key, it in zip(keys, stores, strict=True)]
        counts = [pairs.shape[1] for pairs in ends]
        found: dict[str, Any] = {
            "edge_index": np.concatenate(ends, axis=1),
            "edge_type": np.repeat(np.arange(len(keys), dtype=np.int32), counts),
            "edge_type_names": [_pyg_data.edge_kind_name(key) for key in keys],
        }
        for name in sorted({name for store in stores for name in store}):
            numbers = [
                _edge_numbers(store, name, count, key)
                for key, store, count in zip(keys, stores, counts, strict=True)
            ]
            if name not in TAKEN_NAMES and all(part is not None for part in numbers):
                found[name] = np.concatenate([part for part in numbers if part is not None])
                continue
            for key, store in zip(keys, stores, strict=True):
                if name in store:
                    found[f"{_pyg_data.edge_kind_name(key)}.{name}"] = store[name]
        return found

    def _ends(self, key: tuple[str, str, str], edge_index: Any) -> NDArray[Any]:
        title = f"data[{key!r}].edge_index"
        pairs = _arrays.as_numpy(title, edge_index)
        if pairs.ndim != 2 or len(pairs) != 2:
            raise ValueError(f"`{title}` has the shape {pairs.shape}; give it two rows")
        kinds = {kind.key: kind for kind in self._kinds}
        source = _positions(pairs[0], kinds[key[0]], title)
        target = _positions(pairs[1], kinds[key[2]], title)
        return np.stack([source, target])


def _ordered_kinds(data: Any, label: Any, description: Mapping[str, Any]) -> list[Kind]:
    # Merely to look at `data[key]` leaves an empty store there.
    stores = {key: store.to_dict() for key, store in data.node_items() if len(store)}
    for source, _, target in data.edge_types:
        stores |= {key: {} for key in (source, target) if key not in stores}
    if not stores:
        raise ValueError("the HeteroData has no nodes; give it some, as in `data['user'].x`")
    if len({key.lower() for key in stores}) < len(stores):
        raise ValueError(
            f"two of the kinds {_pyg_data.listing(stores)} differ only in case; rename one"
        )
    labelled = _labelled_key(stores, label, description)
    kinds = []
    first = 0
    for key in sorted(stores, key=lambda key: (key != labelled, key.lower())):
        kinds.append(Kind(key, first, _count(key, stores[key]), stores[key]))
        first += kinds[-1].nodes
    if not kinds[0].nodes:
        raise ValueError(f"the kind `{labelled}`, which is to be predicted, has no nodes; add some")
    return kinds


def _labelled_key(stores: Mapping[str, Any], label: Any, description: Mapping[str, Any]) -> str:
    if label is not None and not (isinstance(label, str) and label in stores):
        raise ValueError(
            f"`label` must name a kind of node, and cannot be {label!r}; the HeteroData has "
            f"{_pyg_data.listing(stores)}"
        )
    if description:
        return _models_key(stores, label, description)
    with_labels = [key for key, store in stores.items() if "y" in store]
    candidates = [label] if label is not None else with_labels or list(stores)
    if len(candidates) > 1:
        cause = f"{_pyg_data.listing(with_labels)} each have" if with_labels else "no kind has"
        raise ValueError(
            f"{cause} a `y`, and a model is for one kind of node; name it, as in "
            f'`label="{candidates[0]}"`'
        )
    return candidates[0]


def _models_key(
    stores: Mapping[str, Any], label: str | None, description: Mapping[str, Any]
) -> str:
    keys = {key.lower(): key for key in stores}
    wanted = [name.lower() for name in _description.kinds(description)]
    if not wanted and len(keys) == 1:
        return next(iter(stores))
    if set(wanted) != set(keys):
        known = f"the kinds {_pyg_data.listing(wanted)}" if wanted else "one kind"
        raise ValueError(
            f"the model is for {known} of node, and the HeteroData has "
            f"{_pyg_data.listing(stores)}; give it the kinds that it was trained on"
        )
    if label not in (None, keys[wanted[0]]):
        raise ValueError(f"the model predicts `{wanted[0]}`, and not `{label}`; drop `label`")
    return keys[wanted[0]]


def _count(key: str, attributes: Mapping[str, Any]) -> int:
    if "num_nodes" in attributes:
        return int(attributes["num_nodes"])
    for name in ("x", "y"):
        if shape := np.shape(attributes.get(name, 0)):
            return int(shape[0])
    raise ValueError(
        f"nothing says how many nodes the kind `{key}` has; set `data[{key!r}].num_nodes`, or "
        "give it an `x`"
    )


def _own_features(kind: Kind) -> _arrays.CompressedRows:
    x = kind.attributes.get("x", np.empty((kind.nodes, 0), np.float32))
    rows = _arrays.compressed_rows(kind.title("x"), x)
    _check_rows(kind, "x", rows.shape[0])
    # Import would fill a gap from the training nodes, which are all of the first kind.
    faults = np.flatnonzero(~np.isfinite(rows.data))
    if faults.size:
        row = np.searchsorted(rows.indptr, faults[0], side="right") - 1
        raise ValueError(
            f"`{kind.title('x')}` has {rows.data[faults[0]]} in row {row}, column "
            f"{rows.indices[faults[0]]}; replace it, or give frames, whose gaps are filled"
        )
    return rows


def _rows_of(kind: Kind, name: str, value: Any) -> NDArray[Any]:
    rows = _arrays.as_numpy(kind.title(name), value)
    _check_rows(kind, name, len(rows))
    return rows


def _check_rows(kind: Kind, name: str, rows: int) -> None:
    if rows != kind.nodes:
        raise ValueError(
            f"`{kind.title(name)}` has {rows:,} rows, and the kind has {kind.nodes:,} nodes; give "
            "it one row a node"
        )


def _positions(own: NDArray[Any], kind: Kind, title: str) -> NDArray[np.int64]:
    """Among all nodes. One beyond its kind would pass for a node of the next."""
    if own.size and own.dtype.kind not in "iu":
        raise TypeError(f"`{title}` holds {own.dtype}; give it whole numbers")
    outside = own[(own < 0) | (own >= kind.nodes)]
    if outside.size:
        raise ValueError(
            f"`{title}` names node {outside[0]} of the kind `{kind.key}`, which has "
            f"{kind.nodes:,}; count each kind's nodes from 0"
        )
    return own.astype(np.int64) + kind.first


def _numbered(prefix: str, kind: Kind) -> NDArray[np.str_]:
    digits = len(str(kind.nodes))
    return np.asarray(np.char.add(prefix, np.arange(kind.nodes).astype(f"U{digits}")))


def _edge_numbers(
    store: Mapping[str, Any], name: str, edges: int, key: tuple[str, str, str]
) -> NDArray[Any] | None:
    """`None` if the attribute cannot be weights. Edges of a kind that lacks it weigh 1."""
    if name not in store:
        return np.ones(edges, np.float32)
    title = f"data[{key!r}].{name}"
    shape = tuple(getattr(store[name], "shape", ()))
    if shape in ((edges,), (edges, 1)):
        numbers = _arrays.as_numpy(title, store[name]).ravel()
        return numbers if numbers.dtype.kind in "biuf" else None
    if name == "edge_weight":
        raise ValueError(f"`{title}` has the shape {shape}; give it one number for each edge")
    return None
