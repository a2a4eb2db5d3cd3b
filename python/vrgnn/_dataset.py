"""Data sets from files, arrays, PyG and pandas."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from . import _arrays, _frames, _hooks, _keywords, _native
from ._keywords import LIMITS, OPTIONS

if TYPE_CHECKING:
    from ._model import Model

PathLike = str | os.PathLike[str]

SPLITS = [
    f"{part}_{form}" for part in ("train", "val", "valid", "test") for form in ("mask", "idx")
]
NAMES = ["node_ids", "class_names", "feature_names"]
IMPORT = OPTIONS | LIMITS
# The remarks that mean that PyG would see another graph.
EDGE_CHANGES = ("dropped ", "made symmetric ", "added the weights ")


class Dataset:
    """A graph with its features, labels and splits. It keeps its own copy, and never changes.

    Each constructor takes the options of `vrgnn import` as keywords. With `like=model` the data is
    read as that model's own was, with its columns, categories and fill values.
    """

    def __init__(self, native: _native.Dataset, folder: str = "") -> None:
        if not isinstance(native, _native.Dataset):
            raise TypeError("use Dataset.open, .from_arrays, .from_pyg or .from_frames")
        self._native = native
        self._folder = folder
        for text in self.remarks:
            _hooks.remark(text)

    @classmethod
    @_keywords.listing(IMPORT)
    def open(cls, data: PathLike, *, like: "Model | None" = None, **options: Any) -> Self:
        """A store, any source that `vrgnn import` reads, a public data set's name, or "demo"."""
        _keywords.refuse_unknown(options, IMPORT)
        return cls(_native.Dataset.open(data, _options(options, like)))

    @classmethod
    @_keywords.listing(IMPORT)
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
        test_idx; node_ids, class_names and feature_names.
        """
        _keywords.refuse_unknown(options, [*IMPORT, *SPLITS, *NAMES])
        arrays = {"x": x, "edge_index": edge_index, "y": y}
        if edge_weight is not None and not isinstance(edge_weight, str):
            arrays["edge_weight"] = edge_weight
            edge_weight = "edge_weight"
        return cls(_from_arrays(arrays, options | {"edge_weight": edge_weight}, like))

    @classmethod
    @_keywords.listing(IMPORT)
    def from_pyg(
        cls,
        data: Any,
        *,
        edge_weight: str | bool | None = None,
        like: "Model | None" = None,
        **options: Any,
    ) -> Self:
        """From PyG's `Data`: its x, edge_index, y, masks, and edge_weight if it has one.

        `edge_weight` names another attribute for the weights, or is False for none.
        """
        _keywords.refuse_unknown(options, [*IMPORT, *SPLITS, *NAMES])
        return cls(_from_pyg(data, options | {"edge_weight": edge_weight}, like))

    @classmethod
    @_keywords.listing(IMPORT)
    def from_frames(
        cls, nodes: Any, edges: Any, *, like: "Model | None" = None, **options: Any
    ) -> Self:
        """From two frames of pandas, which are read as `vrgnn import` reads tables."""
        _keywords.refuse_unknown(options, IMPORT)
        layout = {"delimiter": ",", "nodes_header": True, "edges_header": True}
        native = _options(options | layout, like)
        with tempfile.TemporaryDirectory() as folder:
            nodes_file = _frames.write(nodes, Path(folder, "nodes"))
            edges_file = _frames.write(edges, Path(folder, "edges"))
            try:
                dataset = _native.Dataset.from_tables(edges_file, nodes_file, native)
            except ValueError as error:
                raise ValueError(str(error).replace(folder + os.sep, "")) from None
        if like is None:
            _frames.warn_of_codes(nodes, options)
        return cls(dataset, folder + os.sep)

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Writes a store, for the command or for `Dataset.open`. `force` replaces another."""
        self._native.save(path, force)

    @property
    def num_nodes(self) -> int:
        return self._native.nodes()

    @property
    def node_ids(self) -> list[str]:
        """In the order of a model's outputs."""
        return self._native.node_ids()

    @property
    def class_names(self) -> list[str]:
        return self._native.class_names()

    @property
    def remarks(self) -> list[str]:
        """What import assumed, dropped or left unused."""
        # The files that frames went through mean nothing to their user.
        return [text.replace(self._folder, "") for text in self._native.remarks()]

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


def _description(like: "Model | None") -> dict[str, Any]:
    return getattr(like, "description", {})


def _from_arrays(
    arrays: dict[str, Any], keywords: Mapping[str, Any], like: "Model | None", labelled: bool = True
) -> _native.Dataset:
    options = {name: value for name, value in keywords.items() if value is not None}
    arrays |= {name: options[name] for name in SPLITS + NAMES if name in options}
    # A model of plain arrays has no recipe that would say these.
    if _description(like).get("directed"):
        options.setdefault("directed", True)
    if arrays["x"] is None and _description(like).get("feature-names") == ["log_degree"]:
        options.setdefault("degree_features", True)
    return _native.Dataset.from_arrays(_arrays.named(arrays), _options(options, like, labelled))


def _usual_weights(data: Any, like: "Model | None") -> str | None:
    """The attribute that the model was trained with, or else PyG's usual one."""
    description = _description(like)
    usual = "edge_weight" if "edge_weight" in data else None
    if description.get("weighted"):
        name: str = (
            description.get("recipe", {}).get("options", {}).get("edge-weight", "edge_weight")
        )
        return name if name == "count" or name in data else usual
    # Of the models that came from PyG, only its GCN reads weights.
    is_foreign_gcn = (
        like and not description["training-nodes"] and description["architecture"]["model"] == "gcn"
    )
    return usual if like is None or is_foreign_gcn else None


def _from_pyg(
    data: Any, keywords: Mapping[str, Any], like: "Model | None", labelled: bool = True
) -> _native.Dataset:
    if _arrays.is_a(data, "torch_geometric.data", "Dataset") and len(data) == 1:
        data = data[0]
    if not _arrays.is_a(data, "torch_geometric.data", "Data"):
        raise TypeError(
            f"a {type(data).__name__} is not one graph with one kind of node; give PyG's Data, "
            "a vrgnn.Dataset, a path or a data set's name"
        )
    names = ["x", "edge_index"]
    if labelled:
        names += ["y"] if keywords.keys() & SPLITS else ["y", *SPLITS]
    arrays = {name: getattr(data, name, None) for name in names}
    if arrays["x"] is None and arrays.get("y") is None:
        # Only this then tells the number of nodes.
        arrays["y"] = np.full(data.num_nodes or 0, np.nan)

    weights = keywords.get("edge_weight")
    if not isinstance(weights, str | bool | None):
        raise TypeError("`edge_weight` must name an attribute of the data, or be False")
    if not isinstance(weights, str):
        weights = {None: _usual_weights(data, like), True: "edge_weight", False: None}[weights]
    if weights is not None and weights in data:
        arrays[weights] = data[weights]
    dataset = _from_arrays(arrays, {**keywords, "edge_weight": weights}, like, labelled)
    for text in dataset.remarks():
        if text.startswith(EDGE_CHANGES):
            _hooks.warn(text)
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
        return Dataset(_native.Dataset.open(data, _options(options, like, labelled)))
    return Dataset(_from_pyg(data, options, like, labelled))
