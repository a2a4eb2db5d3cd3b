"""Trained models."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _hooks, _keywords, _model_file, _native
from ._dataset import PathLike, as_dataset
from ._keywords import EVALUATION, INFERENCE, OPTIONS


class Model:
    """Weights, with all that prediction needs. It can be pickled.

    As `data` its methods take a PyG `Data`, a `Dataset`, a path, or a data set's name.
    """

    def __init__(self, native: _native.Model) -> None:
        if not isinstance(native, _native.Model):
            raise TypeError("use vrgnn.train, Model.load or Model.from_pyg")
        self._native = native

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """From a model file, or from a run's folder."""
        return cls(_native.Model.load(path))

    def save(self, path: PathLike) -> None:
        """Writes a safetensors file, which the command reads too."""
        self._native.save(path)

    @cached_property
    def description(self) -> dict[str, Any]:
        """The metadata of its file: the architecture, the scaling, the names and so on."""
        return _model_file.read(self._native.to_bytes())[0]

    @property
    def class_names(self) -> list[str]:
        """In the order of the logits."""
        return list(self.description["class-names"])

    @_keywords.listing(INFERENCE)
    def predict(self, data: Any, *, nodes: Any = None, **settings: Any) -> NDArray[np.float32]:
        """The logits, or the quantities, with a row for each node.

        `nodes` picks rows by their positions, or by a mask.
        """
        return self._infer(data, nodes, settings, embeds=False)

    @_keywords.listing(INFERENCE)
    def embed(self, data: Any, *, nodes: Any = None, **settings: Any) -> NDArray[np.float32]:
        """The input of the last dense step, with a row for each of `nodes`, or for all."""
        return self._infer(data, nodes, settings, embeds=True)

    @_keywords.listing(EVALUATION)
    def evaluate(self, data: Any, **settings: Any) -> dict[str, Any]:
        """What `vrgnn evaluate --json` prints: train, val, test, their losses, and more."""
        _keywords.refuse_unknown(settings, EVALUATION | OPTIONS)
        native = _keywords.settings(settings)
        dataset = as_dataset(data, settings, like=self)
        scores: dict[str, Any] = json.loads(
            self._native.evaluate(dataset._native, native, _hooks.Hooks())
        )
        del scores["event"]
        return scores

    def _infer(
        self, data: Any, nodes: Any, settings: Mapping[str, Any], embeds: bool
    ) -> NDArray[np.float32]:
        _keywords.refuse_unknown(settings, INFERENCE | OPTIONS)
        native = _keywords.settings(settings)
        dataset = as_dataset(data, settings, like=self, labelled=False)
        positions = None if nodes is None else _positions(nodes, dataset.num_nodes)
        values, width = self._native.infer(
            dataset._native, positions, embeds, native, _hooks.Hooks()
        )
        return np.frombuffer(values, np.float32).reshape(-1, width)

    def to_pyg(self) -> Any:
        """A `torch.nn.Module` of PyG's layers, in evaluation mode, that gives the same logits.

        Call it as `module(x, edge_index)` or `module(x, edge_index, edge_weight)`. It scales the
        features as training did, and has no dropout.
        """
        import torch

        from ._pyg_model import build

        names = self.class_names
        if all(map(str.isdigit, names)) and [*map(int, names)] != [*range(len(names))]:
            _hooks.warn(f"column i is the class `class_names[i]`, and those start with {names[:3]}")
        description, arrays = _model_file.read(self._native.to_bytes())
        tensors = {name: torch.tensor(array) for name, array in arrays.items()}
        # The layers draw initial weights, which must not move the user's random numbers.
        with torch.random.fork_rng(devices=[]):
            return build(description["architecture"], tensors, description)

    @classmethod
    def from_pyg(
        cls, module: Any, *, class_names: Sequence[str] | None = None, multi_label: bool = False
    ) -> Self:
        """From PyG's stock `GCN`, `GraphSAGE` or `GAT`. A setting that vrgnn lacks is a ValueError.

        The classes are named 0, 1, 2 and so on, unless `class_names` says otherwise.
        """
        from ._from_pyg import convert

        architecture, tensors = convert(module)
        classes = architecture["classes"]
        names = [str(name) for name in (range(classes) if class_names is None else class_names)]
        if len(set(names)) != len(names) or len(names) != classes:
            raise ValueError(f"the module has {classes} outputs; give each a class name of its own")
        description = {
            "format": "model",
            "version": 2,
            "architecture": architecture,
            "scaling": {"kind": "none"},
            "class-names": names,
            "multi-label": bool(multi_label),
            # PyG takes edges as they are listed.
            "directed": True,
            "metric": "micro-f1" if multi_label else "accuracy",
            "split": 0,
        }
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
        raise ValueError(f"`nodes` must be positions from 0, or a mask of all {count} nodes")
    return list(array.tolist())
