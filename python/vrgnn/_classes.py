"""A model's classes: the user's own values, and the column that each has in the results.

A model has an output for each class that occurs. PyG's users take column i for the class i, so a
number that no class has gets a column too, which never wins.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _hooks

# Years still fit. Beyond that the numbers are codes, whose empty columns would fill the memory.
MOST_EMPTY_COLUMNS = 10_000
# A number with a leading zero is a code, and stays text.
NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]*)(\.[0-9]+)?")


class Classes:
    """Its lists are in the order of the model's outputs."""

    def __init__(self, description: Mapping[str, Any]) -> None:
        self.are_quantities = bool(description.get("units"))
        self.is_multi_label: bool = description["multi-label"]
        self._names: list[str] = description["class-names"]
        self.values = _values(self._names)
        is_one_class_a_node = not (self.are_quantities or self.is_multi_label)
        numbers = np.array(description.get("class-numbers", self.values))
        are_numbers = is_one_class_a_node and numbers.dtype.kind in "if"
        self._are_misplaced = are_numbers and not _can_be_columns(numbers)
        has_own_columns = are_numbers and not self._are_misplaced
        self.columns: list[int] = (
            numbers.tolist() if has_own_columns else list(range(len(self._names)))
        )

    @property
    def column_names(self) -> list[str]:
        names = dict(zip(self.columns, self._names, strict=True))
        return [names.get(column, str(column)) for column in range(max(self.columns) + 1)]

    def warn_if_misplaced(self) -> None:
        if self._are_misplaced:
            _hooks.warn(
                f"classes such as {self._names[0]} and {self._names[-1]} cannot be numbers of "
                "columns, so column i is the class `class_names[i]`; `predict_labels` gives the "
                "classes themselves"
            )

    def logits(self, outputs: NDArray[np.float32]) -> NDArray[np.float32]:
        # This is the rule of `spread` in the PyG module.
        lowest = np.minimum(2 * outputs.min(axis=1, keepdims=True), -1e4)
        return self._spread(outputs, lowest)

    def probabilities(self, outputs: NDArray[np.float32]) -> NDArray[np.float32]:
        if self.is_multi_label:
            sigmoids: NDArray[np.float32] = np.exp(-np.logaddexp(0, -outputs))
            return sigmoids
        powers: NDArray[np.float32] = np.exp(outputs - outputs.max(axis=1, keepdims=True))
        return self._spread(powers / powers.sum(axis=1, keepdims=True), 0)

    def labels(self, outputs: NDArray[np.float32]) -> NDArray[Any]:
        return outputs > 0 if self.is_multi_label else self.values[outputs.argmax(axis=1)]

    def _spread(self, outputs: NDArray[np.float32], filler: Any) -> NDArray[np.float32]:
        self.warn_if_misplaced()
        if self.columns == list(range(len(self.columns))):
            return outputs
        rows = np.full((len(outputs), max(self.columns) + 1), filler, np.float32)
        rows[:, self.columns] = outputs
        return rows


def _values(names: list[str]) -> NDArray[Any]:
    """A model file has only text, so the spelling tells the type."""
    if set(names) <= {"False", "True"}:
        return np.array([name == "True" for name in names])
    if not all(map(NUMBER.fullmatch, names)):
        return np.array(names)
    trimmed = [re.sub(r"\.0+$", "", name) for name in names]
    numbers = [float(name) if "." in name else int(name) for name in trimmed]
    return np.array(numbers if len(set(numbers)) == len(names) else names)


def _can_be_columns(numbers: NDArray[Any]) -> bool:
    return bool(
        numbers.dtype.kind == "i"
        and numbers.min() >= 0
        and numbers.max() < len(numbers) + MOST_EMPTY_COLUMNS
    )
