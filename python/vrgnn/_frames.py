"""Frames of pandas and polars, as files that keep their columns' types for import."""

import csv
import json
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from . import _arrays, _description

# Import takes the numbers under a heading with this ending as codes.
CATEGORY_SUFFIX = ":category"
INDEX = "index"
# Import also knows this for an index, so it serves where a column has the other heading.
OTHER_INDEX = "__index_level_0__"
# No kind can have this name, so it stands for a frame that has no other beside it.
ONLY_FRAME = ""
# A kind is a file's name, and `ends` has commas between kinds.
FORBIDDEN_IN_NAMES = "/\\,"
MOST_NAME_BYTES = 200


class Files:
    """Writes frames into a folder, each under the name of its kind."""

    def __init__(
        self, folder: Path, indexed_kinds: Collection[str], model_headings: Collection[str] | None
    ) -> None:
        """The nodes of `indexed_kinds` have their index as ids, even if it only counts the rows.

        `model_headings` are the columns that a model reads, if it knows its nodes by their rows.
        """
        self._model_headings = model_headings
        self._folder = folder
        self._indexed_kinds = {kind.lower() for kind in indexed_kinds}
        self._names: dict[Path, str] = {}

    def write(self, frames: Any, argument: str) -> list[Path]:
        """`argument` is "nodes" or "edges"."""
        (self._folder / argument).mkdir()
        if not isinstance(frames, Mapping):
            return [self._write_one(frames, argument, argument, f"`{argument}`", is_only=True)]
        _check_names(list(frames), argument)
        return [
            self._write_one(frame, name, argument, f"`{argument}[{name!r}]`", len(frames) == 1)
            for name, frame in frames.items()
        ]

    def _write_one(self, frame: Any, name: str, argument: str, title: str, is_only: bool) -> Path:
        if _arrays.is_a(frame, "pandas", "DataFrame"):
            path = self._folder / argument / f"{name}.csv"
            if frame.columns.nlevels > 1:
                raise ValueError(f"{title} has several levels of headings; keep one")
            wants_index = (ONLY_FRAME if is_only else name.lower()) in self._indexed_kinds
            if argument == "nodes" and self._numbers_models_rows(frame.index):
                frame = frame.rename_axis(None)
            _write_pandas(_with_index(frame, argument == "nodes", wants_index), path, title)
        elif _arrays.is_a(frame, "polars", "DataFrame"):
            path = self._folder / argument / f"{name}.parquet"
            _write_polars(frame, path, title)
        else:
            is_lazy = _arrays.is_a(frame, "polars", "LazyFrame")
            remedy = "call its .collect()" if is_lazy else "give several in a dict, by their kinds"
            raise TypeError(
                f"{title} must be a DataFrame of pandas or polars, and not a "
                f"{type(frame).__name__}; {remedy}"
            )
        self._names[path] = name
        return path

    def _numbers_models_rows(self, index: Any) -> bool:
        """Whatever its name, such an index keeps the rows' numbers through a shuffle."""
        headings = self._model_headings
        return headings is not None and index.dtype.kind in "iu" and index.name not in headings

    def in_names(self, message: str) -> str:
        """The files mean nothing to the user of the frames."""
        for path in sorted(self._names, key=lambda path: len(path.name), reverse=True):
            message = message.replace(str(path), self._names[path])
            # The overview of the columns heads each table with its kind and its file.
            message = re.sub(f": {re.escape(path.name)}(?=[,\n])", "", message)
        # An index has no position in a frame, and its heading serves for every table.
        return re.sub(f"(by `{INDEX}` or .*)`id=1`", f'\\1`id="{INDEX}"`', message)


def indexed_kinds(named_id: object, description: Mapping[str, Any]) -> list[str]:
    """The kinds whose ids are the index, by the user's `id` or by a model's description."""
    # Among several frames, the keyword may be meant for another, so it makes no index count.
    if named_id is not None:
        return [ONLY_FRAME] if named_id == INDEX else []
    ids = _description.id_headings(description)
    indexed = [kind for kind, heading in ids.items() if heading == INDEX]
    return [*indexed, ONLY_FRAME] if indexed else []


def _check_names(names: list[Any], argument: str) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"`{argument}` has the key {name!r}; name each kind with a string")
        is_plain = name.isprintable() and set(name).isdisjoint(FORBIDDEN_IN_NAMES)
        if not (
            is_plain and name == name.strip() and 0 < len(os.fsencode(name)) <= MOST_NAME_BYTES
        ):
            raise ValueError(
                f"`{argument}` has the key {name!r}; give each kind a short name without slashes, "
                "commas, control characters or spaces at its ends"
            )
        if seen.setdefault(name.lower(), name) != name:
            raise ValueError(
                f"`{argument}` has the keys {seen[name.lower()]!r} and {name!r}, which differ only "
                "in case; rename one"
            )


def _with_index(frame: Any, is_nodes: bool, wants_index: bool) -> Any:
    """Makes columns of the index, unless it says nothing that the rest does not."""
    index = frame.index
    levels = [
        level
        for level, name in enumerate(index.names)
        if name is not None and name not in frame.columns
    ]
    if levels:
        return frame.reset_index(levels)
    if not is_nodes or index.names != [None]:
        return frame
    # A filter or a shuffle leaves an index with no name, and edges may still mean its labels.
    counts_rows = np.array_equal(index, np.arange(len(index)))
    if counts_rows and not (wants_index and INDEX not in frame.columns):
        return frame
    return frame.reset_index(names=OTHER_INDEX if INDEX in frame.columns else INDEX)


def _write_pandas(frame: Any, path: Path, title: str) -> None:
    """As CSV, since Parquet would need pyarrow. Quotes tell the text `NA` from a gap."""
    import pandas as pd

    if frame.columns.empty:
        raise _no_columns(title)
    headings = []
    columns = []
    for heading, cells in frame.reset_index(drop=True).items():
        if cells.dtype.kind == "c":
            raise TypeError(f"{title} has complex numbers in `{heading}`; split them, or drop it")
        is_category = str(cells.dtype).startswith(("category", "dictionary<"))
        headings.append(f"{heading}{CATEGORY_SUFFIX if is_category else ''}")
        columns.append(_written_cells(cells))
    written = _with_visible_rows(pd.concat(columns, axis=1, ignore_index=True), title)
    written.to_csv(
        path, index=False, header=headings, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n"
    )


def _with_visible_rows(frame: Any, title: str) -> Any:
    """Import skips a row of empty cells, which would move every later node up by one."""
    is_blank = np.ones(len(frame), bool)
    for _, cells in frame.items():
        rest = cells[is_blank]
        is_blank[is_blank] = rest.isna() | (rest.dtype.kind == "O" and _are_spaces(rest))
    if not is_blank.any():
        return frame
    measure = next((heading for heading, cells in frame.items() if cells.dtype.kind == "f"), None)
    if measure is None:
        raise ValueError(
            f"{title} has no value at all in row {is_blank.argmax()}; drop that row, or add a "
            "column of ids"
        )
    frame[measure] = frame[measure].astype(object).mask(is_blank, "NaN")
    return frame


def _are_spaces(cells: Any) -> Any:
    return np.array([isinstance(cell, str) and not cell.strip() for cell in cells], bool)


def _written_cells(cells: Any) -> Any:
    """A column whose text says to import what its values do."""
    dtype = str(cells.dtype)
    if cells.dtype.kind == "f":
        # The shortest text of a float32 is another number in float64.
        return cells.astype(np.float64)
    if cells.dtype.kind == "m":
        return cells.dt.total_seconds()
    if dtype.startswith("period"):
        return cells.dt.start_time
    if cells.dtype.kind not in "OV" or dtype.startswith(("str", "category")):
        return cells
    values = [_written_cell(cell) for cell in cells.tolist()]
    # Import leaves out an empty column and names it, as it does a map in Parquet.
    is_nested = dtype.startswith("map<") or any(map(_is_nested, values))
    return type(cells)(None if is_nested else values, cells.index, dtype=object)


def _written_cell(cell: Any) -> Any:
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, set | frozenset):
        return sorted(cell, key=str)
    if isinstance(cell, list | tuple):
        return [_written_cell(entry) for entry in cell]
    # An array's own text is rounded and cut short.
    is_array = isinstance(cell, np.ndarray) or _arrays.is_a(cell, "torch", "Tensor")
    return _written_cell(cell.tolist()) if is_array else cell


def _is_nested(cell: Any) -> bool:
    is_list_of_more = isinstance(cell, list) and any(isinstance(it, list | dict) for it in cell)
    return is_list_of_more or isinstance(cell, dict)


def _write_polars(frame: Any, path: Path, title: str) -> None:
    import polars as pl

    if not frame.columns:
        raise _no_columns(title)
    categories = []
    for heading, dtype in frame.schema.items():
        if dtype == pl.Object:
            raise TypeError(
                f"{title} has Python objects in `{heading}`; give it a type of polars, or drop it"
            )
        if dtype in (pl.Categorical, pl.Enum):
            categories.append({"field_name": heading, "pandas_type": "categorical"})
    # Parquet has no durations, and would keep only their ticks.
    seconds = pl.selectors.duration().dt.total_microseconds() / 1e6
    # Import knows a Parquet file's categories by the note that pandas leaves there.
    note = {"pandas": json.dumps({"columns": categories})}
    frame.with_columns(seconds).write_parquet(path, compression="snappy", metadata=note)


def _no_columns(title: str) -> ValueError:
    return ValueError(f"{title} has no columns; give it some, or leave it out")
