"""Frames of pandas, as the files that import reads."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from . import _arrays, _hooks


def write(frame: Any, path: Path) -> Path:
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


def warn_of_codes(nodes: Any, options: Mapping[str, Any]) -> None:
    """A file has no types, so categories that look like numbers would become quantities."""
    named = {"label", *(str(name) for value in options.values() for name in np.ravel(value))}
    for heading, dtype in nodes.dtypes.items():
        codes = [str(value) for value in getattr(dtype, "categories", [])]
        if codes and all(map(str.isdigit, codes)) and str(heading) not in named:
            _hooks.warn(
                f"the categories of `{heading}` are read as numbers; name it in `categorical`"
            )
