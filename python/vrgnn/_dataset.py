"""Data sets from files, arrays, PyG and frames."""

import functools
import json
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from . import (
    _arrays,
    _description,
    _frames,
    _hetero,
    _hooks,
    _keywords,
    _listed_edges,
    _native,
    _pyg_data,
    _wording,
)
from ._arrays import EDGE_KINDS, KINDS, LINKS, NAMES, NODE_KINDS, SPLITS
from ._keywords import LIMITS, OPTIONS

if TYPE_CHECKING:
    from ._model import Model

PathLike = str | os.PathLike[str]

FURTHER_ARRAYS = SPLITS + LINKS + NAMES + KINDS
IMPORT = OPTIONS | LIMITS
# The remarks that mean that PyG would see another graph.
EDGE_CHANGES = ("dropped ", "made symmetric ", "added the weights ")


class Dataset:
    """A graph with its features, labels and splits. It keeps its own copy, and never changes.

    Each constructor takes the options of `vrgnn import` as keywords. With `like=model` the data is
    read as that model's own was, with its columns, categories and fill values.
    """

    def __init__(self, native: _native.Dataset, reword: Callable[[str], str] = str) -> None:
        if not isinstance(native, _native.Dataset):
            raise TypeError("use Dataset.open, .from_arrays, .from_pyg or .from_frames")
        self._native = native
        self._remarks = [_wording.in_keywords(reword(text)) for text in native.remarks()]
        for text in self._remarks:
            _hooks.remark(text)

    @classmethod
    @_keywords.listing(IMPORT)
    @_wording.public()
    def open(cls, data: PathLike, *, like: "Model | None" = None, **options: Any) -> Self:
        """A store, any source that `vrgnn import` reads, a public data set's name, or "demo"."""
        _keywords.refuse_unknown(options, IMPORT)
        return cls(_open(data, options, like))

    @classmethod
    @_keywords.listing(IMPORT)
    @_wording.public()
    def from_arrays(
        cls,
        x: Any = None,
        edge_index: Any = None,
        y: Any = None,
        *,
        edge_weight: Any = None,
        like: "Model | None" = None,
        **options: Any,
    ) -> Self:
        """From arrays of NumPy or of PyTorch on the CPU; `x` may be sparse, of SciPy too.

        Further arrays are keywords: train_mask, val_mask and test_mask, or train_idx, val_idx and
        test_idx; node_ids, class_names and feature_names; edge_type and node_type, with
        edge_type_names and node_type_names; val_links and test_links.
        """
        _keywords.refuse_unknown(options, [*IMPORT, *FURTHER_ARRAYS])
        arrays = {"x": x, "edge_index": edge_index, "y": y}
        if edge_weight is not False and not isinstance(edge_weight, str | None):
            arrays["edge_weight"] = edge_weight
            edge_weight = "edge_weight"
        return cls(_from_arrays(arrays, options | {"edge_weight": edge_weight}, like))

    @classmethod
    @_keywords.listing(IMPORT)
    @_wording.public()
    def from_pyg(
        cls,
        data: Any,
        *,
        edge_weight: str | bool | None = None,
        like: "Model | None" = None,
        **options: Any,
    ) -> Self:
        """From PyG's `Data` or `HeteroData`: x, edge_index or adj_t, y, masks, weights and kinds.

        `edge_weight` names an attribute other than edge_weight or weight, or is False for none.
        `label` names the kind of node to predict, where several have a `y`. A warning names the
        attributes that are left unused.
        """
        _keywords.refuse_unknown(options, [*IMPORT, *FURTHER_ARRAYS])
        return cls(_from_pyg(data, options | {"edge_weight": edge_weight}, like))

    @classmethod
    @_keywords.listing(IMPORT)
    @_wording.public(nodes="nodes", edges="edges")
    def from_frames(
        cls, nodes: Any, edges: Any, *, like: "Model | None" = None, **options: Any
    ) -> Self:
        """From frames of pandas or polars, which are read as `vrgnn import` reads tables.

        Each argument is a frame, or a dict of frames by the names of their kinds. `nodes` may be
        None, and the nodes are then those that the edges name.
        """
        _keywords.refuse_unknown(options, IMPORT)
        if isinstance(edges, Mapping) and not edges:
            raise ValueError("`edges` is empty; give it a frame for each kind of edge")
        spelling = {"delimiter": ",", "nodes_header": True, "edges_header": True}
        native = _options(options | spelling, like)
        description = _description_of(like)
        indexed_kinds = _frames.indexed_kinds(options.get("id"), description)
        model_headings = None if "id" in options else _description.headings_without_ids(description)
        with tempfile.TemporaryDirectory() as folder:
            files = _frames.Files(Path(folder), indexed_kinds, model_headings)
            node_files = [] if nodes is None else files.write(nodes, "nodes")
            edge_files = files.write(edges, "edges")
            try:
                dataset = _native.Dataset.from_tables(edge_files, node_files, native)
            except ValueError as error:
                raise type(error)(files.in_names(str(error))) from None
        return cls(dataset, files.in_names)

    @_wording.public(out="path")
    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Writes a store, for the command or for `Dataset.open`. `force` replaces another."""
        self._native.save(path, force)

    @property
    def num_nodes(self) -> int:
        """How many a model gives results for: all, or those of the kind that has the labels."""
        return self._native.predicted_nodes()

    @property
    def num_nodes_of_all_kinds(self) -> int:
        return self._native.nodes()

    @property
    def node_ids(self) -> list[str]:
        """One for each of `num_nodes`, in the order of a model's results."""
        return self._native.node_ids()

    @property
    def class_names(self) -> list[str]:
        """Those that occur. A model's own `class_names` follow the columns of its results."""
        return self._native.class_names()

    @property
    def remarks(self) -> list[str]:
        """What import assumed, dropped or left unused."""
        return list(self._remarks)

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Dataset cannot be pickled; `save` it, and pass its path")

    def __repr__(self) -> str:
        return f"<vrgnn.Dataset: {self._native.summary()}>"


def _options(
    keywords: Mapping[str, Any], like: "Model | None", labelled: bool = True
) -> _native.Options:
    if like is not None and not isinstance(getattr(like, "_native", None), _native.Model):
        raise TypeError(f"`like` must be a vrgnn.Model, and not a {type(like).__name__}")
    return _keywords.options(keywords, like._native if like else None, labelled)


def _description_of(like: "Model | None") -> dict[str, Any]:
    return getattr(like, "description", {})


def edge_reading(dataset: _native.Dataset) -> dict[str, Any]:
    """What import made of the listed edges."""
    reading: dict[str, Any] = json.loads(dataset.edge_reading())
    return reading


def _read_listed_edges(
    read: Callable[[_native.Options], _native.Dataset],
    keywords: Mapping[str, Any],
    like: "Model | None",
    labelled: bool,
) -> _native.Dataset:
    """Reads a source that lists its edges as PyG does, in the way that the model needs."""
    description = _description_of(like)
    options = {name: value for name, value in keywords.items() if value is not None}
    # A model of plain arrays has no recipe that would say this.
    if description.get("directed"):
        options.setdefault("directed", True)
    dataset = read(_options(options, like, labelled))
    reading = edge_reading(dataset)
    has_lost_repeats = reading["repeated_edges"] and reading["weights"] is None
    if _listed_edges.is_from_pyg(description) and has_lost_repeats:
        return read(_options(options | {"edge_weight": _listed_edges.COUNT}, like, labelled))
    return dataset


def _open(
    path: PathLike, keywords: Mapping[str, Any], like: "Model | None", labelled: bool = True
) -> _native.Dataset:
    description = _description_of(like)
    names = _listed_edges.array_names(path) if _listed_edges.is_from_pyg(description) else set()
    if "edge_index" not in names:
        return _native.Dataset.open(path, _options(keywords, like, labelled))
    if "edge_weight" in names and _listed_edges.reads_weights(description):
        keywords = {"edge_weight": "edge_weight", **keywords}
    read = functools.partial(_native.Dataset.open, path)
    return _read_listed_edges(read, keywords, like, labelled)


def _from_arrays(
    arrays: dict[str, Any], keywords: Mapping[str, Any], like: "Model | None", labelled: bool = True
) -> _native.Dataset:
    description = _description_of(like)
    options = {name: value for name, value in keywords.items() if value is not None}
    arrays |= {name: options[name] for name in FURTHER_ARRAYS if name in options}
    # PyG's stock modules count an edge as often as it is listed, whatever its kinds.
    if _listed_edges.is_from_pyg(description):
        arrays |= dict.fromkeys(EDGE_KINDS)
    # A model of plain arrays has no recipe that would say this.
    if arrays.get("x") is None and description.get("feature-names") == ["log_degree"]:
        options.setdefault("degree_features", True)
    weights = options.get("edge_weight")
    if weights in arrays and _listed_edges.reads_weights(description):
        listed = _listed_edges.without_plain_loops(arrays["edge_index"], arrays[weights])
        arrays["edge_index"], arrays[weights] = listed
    read = functools.partial(_native.Dataset.from_arrays, _arrays.named(arrays))
    return _read_listed_edges(read, options, like, labelled)


def _weights_name(found: Mapping[str, Any], choice: Any, like: "Model | None") -> str | None:
    """The user's choice, or else the attribute that the model reads, or else the usual one."""
    if not isinstance(choice, str | bool | None):
        raise TypeError("`edge_weight` must name an attribute of the data, or be False")
    if choice in (False, _listed_edges.NO_WEIGHTS):
        return None
    if choice is not None:
        return "edge_weight" if choice is True else str(choice)
    description = _description_of(like)
    if description.get("weighted"):
        name = _description.weight_name(description)
        if name == _listed_edges.COUNT or name in found:
            return name
    elif _listed_edges.reads_weights(description):
        return "edge_weight" if "edge_weight" in found else None
    elif like is not None:
        return None
    return _pyg_data.usual_weights(found)


def _from_pyg(
    data: Any, keywords: Mapping[str, Any], like: "Model | None", labelled: bool = True
) -> _native.Dataset:
    data = _pyg_data.only_graph(data)
    if _arrays.is_a(data, "torch_geometric.data", "HeteroData"):
        return _from_hetero(data, keywords, like, labelled)
    description = _description_of(like)
    found = _pyg_data.attributes(data, description)
    # Nothing says which kind such a model is for, so every node keeps its row.
    if like is not None and not _description.kinds(description):
        found = {name: value for name, value in found.items() if name not in NODE_KINDS}
    return _from_attributes(found, keywords, like, labelled)


def _from_hetero(
    data: Any, keywords: Mapping[str, Any], like: "Model | None", labelled: bool
) -> _native.Dataset:
    options = {name: value for name, value in keywords.items() if value is not None}
    for name in options.keys() & LINKS:
        raise TypeError(
            f"`{name}` is for arrays and a Data; give a file of ids, as in `test_edges`"
        )
    for name in options.keys() & {"feature_names", *KINDS}:
        raise TypeError(f"a HeteroData says that itself; drop `{name}`")
    is_of_links = str(options.get("task")).lower() == "links"
    label = options.pop("label", None)
    if is_of_links and label is None and like is None:
        # No kind has labels, and any may come first.
        label = min((source for source, _, _ in data.edge_types), default=None)
    graph = _hetero.Graph(data, label, _description_of(like))
    if is_of_links and graph.lacks_some_features and like is None:
        options.setdefault("identity_features", True)
    if graph.has_only_kinds and like is None and not options.get("identity_features"):
        raise ValueError(
            "no kind of node has an `x`; give one some features, or pass `identity_features=True`"
        )
    of_labelled = {name: options.pop(name) for name in [*SPLITS, "node_ids"] if name in options}
    found = graph.attributes(of_labelled)
    names = {name: found.pop(name) for name in NAMES if name in found}
    if not labelled:
        names.pop("class_names", None)
    try:
        return _from_attributes(found, names | options, like, labelled)
    except ValueError as error:
        raise type(error)(graph.with_places(str(error))) from None


def _from_attributes(
    found: Mapping[str, Any], keywords: Mapping[str, Any], like: "Model | None", labelled: bool
) -> _native.Dataset:
    description = _description_of(like)
    choice = keywords.get("edge_weight")
    weights = _weights_name(found, choice, like)
    names = ["x", "edge_index", *KINDS, *([weights] if weights else [])]
    if labelled:
        names += ["y"] if keywords.keys() & SPLITS else ["y", *SPLITS]
    arrays = {name: found[name] for name in names if name in found}
    if "x" not in arrays and "y" not in arrays:
        # Only this then tells the number of nodes.
        arrays["y"] = np.full(found["num_nodes"], np.nan)
    dataset = _from_arrays(arrays, {**keywords, "edge_weight": weights}, like, labelled)

    declined = () if choice is None else _pyg_data.WEIGHT_NAMES
    may_weigh = like is None and weights is None
    _pyg_data.warn_of_unused(found, [*arrays, "y", *SPLITS, *declined], may_weigh)
    # A model from PyG makes up for these changes, or refuses them.
    if not _listed_edges.is_from_pyg(description):
        for text in dataset.remarks():
            if text.startswith(EDGE_CHANGES):
                _hooks.warn(_wording.in_keywords(text))
    return dataset


def as_dataset(
    data: Any, keywords: Mapping[str, Any], like: "Model | None" = None, labelled: bool = True
) -> Dataset:
    """Whatever `train` and a model take as data, under those keywords that are for import."""
    options = {
        name: value for name, value in keywords.items() if name in IMPORT and value is not None
    }
    if isinstance(data, Dataset):
        for name in options.keys() & OPTIONS:
            raise TypeError(f"a Dataset is converted already; give `{name}` to its constructor")
        return data
    if isinstance(data, str | os.PathLike):
        return Dataset(_open(data, options, like, labelled))
    return Dataset(_from_pyg(data, options, like, labelled))
