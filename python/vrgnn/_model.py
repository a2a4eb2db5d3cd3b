"""Trained models."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _hooks, _keywords, _links, _listed_edges, _model_file, _native, _wording
from ._classes import Classes
from ._dataset import PathLike, as_dataset, edge_reading
from ._keywords import EVALUATION, INFERENCE, OPTIONS


class Model:
    """Weights, with all that prediction needs. It can be pickled.

    As `data` its methods take a PyG `Data` or `HeteroData`, a `Dataset`, a path, or a data set's
    name. Among several kinds of node, the rows of their results are those of the labelled kind. A
    model from PyG refuses a graph on which it would differ from its module, unless
    `as_imported=True`.
    """

    def __init__(self, native: _native.Model) -> None:
        if not isinstance(native, _native.Model):
            raise TypeError("use vrgnn.train, Model.load or Model.from_pyg")
        self._native = native

    @classmethod
    @_wording.public()
    def load(cls, path: PathLike) -> Self:
        """From a model file, or from a run's folder."""
        return cls(_native.Model.load(path))

    @_wording.public(out="path")
    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Writes a safetensors file, which the command reads too.

        It replaces an earlier model, and any other file only with `force`.
        """
        self._native.save(path, force)

    @cached_property
    def description(self) -> dict[str, Any]:
        """The metadata of its file: the architecture, the scaling, the names and so on."""
        return _model_file.read(self._native.to_bytes())[0]

    @cached_property
    def _classes(self) -> Classes:
        return Classes(self.description)

    @property
    def class_names(self) -> list[str]:
        """A name for each column of the logits. One that has no class is named by its number."""
        return self._classes.column_names

    @property
    def class_columns(self) -> list[int]:
        """The columns that have a class, in the order of the command's logits."""
        return list(self._classes.columns)

    @_keywords.listing(INFERENCE)
    @_wording.public()
    def predict(self, data: Any, *, nodes: Any = None, **settings: Any) -> NDArray[Any]:
        """The logits, or the quantities, with a row for each node.

        They are float32, but for quantities so far from 0 that only float64 tells them apart.

        Where the classes are numbers, column i is the class i. `nodes` picks rows by their
        positions, or by a mask.
        """
        return self._classes.logits(self._infer(data, nodes, settings, embeds=False))

    @_keywords.listing(INFERENCE)
    @_wording.public()
    def predict_probabilities(
        self, data: Any, *, nodes: Any = None, **settings: Any
    ) -> NDArray[np.float32]:
        """Each class's probability, in the rows and columns of `predict`."""
        self._refuse_quantities("probabilities")
        return self._classes.probabilities(self._infer(data, nodes, settings, embeds=False))

    @_keywords.listing(INFERENCE)
    @_wording.public()
    def predict_labels(self, data: Any, *, nodes: Any = None, **settings: Any) -> NDArray[Any]:
        """Each node's likeliest class, as a number, a boolean or a name.

        Where a node may have several, it gets a row of booleans.
        """
        self._refuse_quantities("labels")
        return self._classes.labels(self._infer(data, nodes, settings, embeds=False))

    @_keywords.listing(INFERENCE)
    @_wording.public()
    def embed(self, data: Any, *, nodes: Any = None, **settings: Any) -> NDArray[np.float32]:
        """The input of the last dense step, with a row for each of `nodes`, or for all.

        A model of links gives the rows whose dot products are its scores, kind after kind.
        """
        return self._infer(data, nodes, settings, embeds=True)

    @_keywords.listing(INFERENCE)
    @_wording.public(top="top")
    def predict_links(
        self, data: Any, top: int, *, nodes: Any = None, **settings: Any
    ) -> dict[str, NDArray[Any]]:
        """The `top` best new links of each source, or of those whose ids are `nodes`.

        It gives the columns node, rank, target and score, which `pandas.DataFrame` takes as they
        are. A node without an id of its own has its position among those of its kind.
        """
        model, dataset, native = self._for_inference(data, settings)
        wanted = (_links.count(top), _links.id_list(nodes))
        return _links.table(model.matches(dataset, wanted, (False, None), native, _hooks.Hooks()))

    @_keywords.listing(INFERENCE)
    @_wording.public()
    def score_pairs(
        self, data: Any, sources: Any, targets: Any, **settings: Any
    ) -> NDArray[np.float32]:
        """A model of links gives a score to each pair of a source's id and a target's."""
        model, dataset, native = self._for_inference(data, settings)
        pairs = _links.id_pairs(sources, targets)
        return np.array(model.score_pairs(dataset, pairs, native, _hooks.Hooks()), np.float32)

    @_keywords.listing(INFERENCE)
    @_wording.public(top="top", kind="kind")
    def similar(
        self, data: Any, top: int, *, nodes: Any = None, kind: str | None = None, **settings: Any
    ) -> dict[str, NDArray[Any]]:
        """The `top` nodes whose embeddings have the highest cosines with each node's.

        The result and `nodes` are as in `predict_links`. Among several kinds of node it compares
        those of `kind`, or else of the first.
        """
        model, dataset, native = self._for_inference(data, settings)
        wanted = (_links.count(top), _links.id_list(nodes))
        return _links.table(model.matches(dataset, wanted, (True, kind), native, _hooks.Hooks()))

    @_keywords.listing(EVALUATION)
    @_wording.public()
    def evaluate(self, data: Any, **settings: Any) -> dict[str, Any]:
        """What `vrgnn evaluate --json` prints: train, val, test, their losses, and more."""
        _keywords.refuse_unknown(settings, EVALUATION | OPTIONS)
        native = _keywords.settings(settings)
        model, dataset = self._with_data(data, settings, labelled=True)
        scores: dict[str, Any] = json.loads(model.evaluate(dataset, native, _hooks.Hooks()))
        del scores["event"]
        return scores

    def _refuse_quantities(self, wanted: str) -> None:
        if self._classes.are_quantities:
            raise ValueError(f"a model of quantities has no {wanted}; `predict` gives its values")

    def _infer(
        self, data: Any, nodes: Any, settings: Mapping[str, Any], embeds: bool
    ) -> NDArray[np.float32]:
        if not embeds and "links" in self.description:
            raise ValueError("a model of links has no labels; use `predict_links` or `embed`")
        model, dataset, native = self._for_inference(data, settings)
        positions = None if nodes is None else _positions(nodes, model.predicted_nodes(dataset))
        values, dtype, width = model.infer(dataset, positions, embeds, native, _hooks.Hooks())
        return np.frombuffer(values, dtype).reshape(-1, width)

    def _for_inference(
        self, data: Any, settings: Mapping[str, Any]
    ) -> tuple[_native.Model, _native.Dataset, _native.Settings]:
        _keywords.refuse_unknown(settings, INFERENCE | OPTIONS)
        native = _keywords.settings(settings)
        return *self._with_data(data, settings, labelled=False), native

    def _with_data(
        self, data: Any, settings: Mapping[str, Any], labelled: bool
    ) -> tuple[_native.Model, _native.Dataset]:
        dataset = as_dataset(data, settings, like=self, labelled=labelled)._native
        if not _listed_edges.is_from_pyg(self.description):
            return self._native, dataset
        reading = edge_reading(dataset)
        if not settings.get("as_imported"):
            _listed_edges.refuse_other_graph(self.description, reading)
        # The library holds a model to the kind of graph that it was trained on, and this has none.
        description, tensors = _model_file.read(self._native.to_bytes())
        description["directed"] = reading["directed"]
        if reading["weights"] is not None:
            description["weighted"] = True
        return _native.Model.from_bytes(_model_file.write(description, tensors)), dataset

    def to_pyg(self) -> Any:
        """A `torch.nn.Module` of PyG's layers, in evaluation mode, that gives what `predict` does.

        Call it as `module(x, edge_index)` or `module(x, edge_index, edge_weight)`. It reads the
        edges and scales the features as training did, and has no dropout. With categories, text or
        several kinds of node, its arguments are the arrays of `vrgnn export`. Under
        `relations="kind"` it also takes `edge_type=`, with the numbers in `module.edge_types`.
        """
        from ._pyg_model import build

        self._classes.warn_if_misplaced()
        description, tensors = _model_file.read(self._native.to_bytes())
        return build(description["architecture"], tensors, description, self._classes.columns)

    @classmethod
    def from_pyg(
        cls, module: Any, *, class_names: Sequence[str] | None = None, multi_label: bool = False
    ) -> Self:
        """From PyG's stock `GCN`, `GraphSAGE` or `GAT`, or from a module of `to_pyg`.

        A setting that vrgnn lacks is a ValueError. A stock model's classes are named 0, 1, 2 and so
        on, unless `class_names` says otherwise.
        """
        from ._from_pyg import convert

        description, tensors = convert(module, class_names, multi_label)
        return cls(_native.Model.from_bytes(_model_file.write(description, tensors)))

    def __reduce__(self) -> tuple[Callable[[bytes], "Model"], tuple[bytes]]:
        return _unpickle, (self._native.to_bytes(),)

    def __repr__(self) -> str:
        shape = "{model}, {layers} layers of {hidden}, {features} features, {classes} outputs"
        return f"<vrgnn.Model: {shape.format_map(self.description['architecture'])}>"


def _unpickle(contents: bytes) -> Model:
    return Model(_native.Model.from_bytes(contents))


def _positions(nodes: Any, count: int) -> list[int]:
    array = _arrays.as_numpy("nodes", nodes)
    # PyTorch's older masks are bytes.
    if array.shape == (count,) and array.dtype in (bool, np.uint8) and array.max() <= 1:
        array = np.flatnonzero(array)
    if array.ndim != 1 or (array.size and (array.dtype.kind not in "iu" or array.min() < 0)):
        raise ValueError(
            f"`nodes` must be positions from 0, or a mask of the {count} that are predicted"
        )
    return list(array.tolist())
