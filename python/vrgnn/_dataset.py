"""Data sets from files, arrays, PyG and pandas."""

import csv
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from . import _arrays, _hooks, _keywords, _native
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

    def __init__(self, native: _native.Dataset) -> None:
        if not isinstance(native, _native.Dataset):
            raise TypeError("use Dataset.open, .from_arrays, .from_pyg or .from_frames")
        self._native = native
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
        arrays |= {name: options.get(name) for name in SPLITS + NAMES}
        if edge_weight is not None and not isinstance(edge_weight, str):
            arrays["edge_weight"] = edge_weight
            edge_weight = "edge_weight"
        native = _options(options | {"edge_weight": edge_weight}, like)
        return cls(_native.Dataset.from_arrays(_arrays.named(arrays), native))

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
        arrays = pyg_arrays(data, edge_weight, has_split=any(name in options for name in SPLITS))
        return cls._from_pyg_arrays(arrays | options, like)

    @classmethod
    def _from_pyg_arrays(cls, keywords: Mapping[str, Any], like: "Model | None") -> Self:
        dataset = cls.from_arrays(like=like, **keywords)
        for text in dataset.remarks:
            if text.startswith(EDGE_CHANGES):
                _hooks.warn(text)
        return dataset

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
            nodes_file = _write_frame(nodes, Path(folder, "nodes"))
            edges_file = _write_frame(edges, Path(folder, "edges"))
            try:
                return cls(_native.Dataset.from_tables(edges_file, nodes_file, native))
            except ValueError as error:
                raise ValueError(str(error).replace(folder + os.sep, "")) from None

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
        return self._native.remarks()

    def __repr__(self) -> str:
        return f"<vrgnn.Dataset: {self._native.summary()}>"


def _options(keywords: Mapping[str, Any], like: "Model | None") -> _native.Options:
    if like is not None and not isinstance(getattr(like, "_native", None), _native.Model):
        raise TypeError(f"`like` must be a vrgnn.Model, and not a {type(like).__name__}")
    return _keywords.options(keywords, like._native if like else None, needs_labels=False)


def pyg_arrays(data: Any, edge_weight: str | bool | None, has_split: bool) -> dict[str, Any]:
    """The keywords of `from_arrays`. With `has_split`, the masks of the data are left out."""
    if _arrays.is_a(data, "torch_geometric.data", "Dataset") and len(data) == 1:
        data = data[0]
    if not _arrays.is_a(data, "torch_geometric.data", "Data"):
        raise TypeError(
            f"a {type(data).__name__} is not one graph with one kind of node; give PyG's Data, "
            "a vrgnn.Dataset, a path or a data set's name"
        )
    names = ["x", "edge_index", "y", *([] if has_split else SPLITS)]
    arrays = {name: getattr(data, name, None) for name in names}
    if arrays["x"] is None and arrays["y"] is None:
        # Only this then tells the number of nodes.
        arrays["y"] = np.full(data.num_nodes or 0, np.nan)
    if isinstance(edge_weight, str) or edge_weight is True:
        name = "edge_weight" if edge_weight is True else edge_weight
        if name != "count" and name not in data:
            raise ValueError(f"the data has no attribute `{name}` for the weights")
        arrays["edge_weight"] = getattr(data, name) if name in data else name
    elif edge_weight is not False:
        arrays["edge_weight"] = data.edge_weight if edge_weight is None else edge_weight
    return arrays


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
        native = _keywords.options(options, like._native if like else None, labelled)
        return Dataset(_native.Dataset.open(data, native))
    arrays = pyg_arrays(data, options.pop("edge_weight", None), has_split=not labelled)
    if not labelled and arrays["x"] is not None:
        del arrays["y"]
    if like is not None:
        options = {"directed": like.description["directed"] or None} | options
    return Dataset._from_pyg_arrays(arrays | options, like)


def _write_frame(frame: Any, path: Path) -> Path:
    if not _arrays.is_a(frame, "pandas", "DataFrame"):
        raise TypeError(f"`{path.name}` must be a DataFrame, and not a {type(frame).__name__}")
    if frame.columns.nlevels > 1:
        raise ValueError(f"`{path.name}` has several levels of headings; keep one")
    frame = frame.copy(deep=False)
    for position in np.flatnonzero(frame.dtypes == np.dtype(object)):
        # An array's own text is rounded and cut short.
        cells = frame.iloc[:, position]
        if any(isinstance(cell, np.ndarray) for cell in cells):
            frame.isetitem(position, cells.map(lambda cell: np.asarray(cell).tolist()))
    index = frame.index
    is_named = any(name is not None and name not in frame.columns for name in index.names)
    # A filter leaves an index with no name, and edges may still mean its labels.
    may_be_ids = (
        path.name == "nodes"
        and index.names == [None]
        and not np.array_equal(index, np.arange(len(index)))
    )
    frame.to_csv(path, index=is_named or may_be_ids, quoting=csv.QUOTE_NONNUMERIC)
    return path
