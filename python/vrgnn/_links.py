"""The user's ids on their way to a search among nodes, and back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _arrays


def _as_array(name: str, values: Any) -> NDArray[Any]:
    # NumPy would make floats or text of all ids if some were.
    is_plain = isinstance(values, list | tuple)
    return np.array(values, dtype=object) if is_plain else _arrays.as_numpy(name, values)


def _texts(name: str, ids: NDArray[Any]) -> list[str]:
    if ids.dtype == bool:
        raise TypeError(f"`{name}` must hold ids, and not a mask")
    return [it.decode() if isinstance(it, bytes) else str(it) for it in ids.tolist()]


def id_list(nodes: Any) -> list[str] | None:
    if nodes is None:
        return None
    ids = _as_array("nodes", nodes)
    if ids.ndim != 1:
        raise ValueError("`nodes` must be a list of ids")
    return _texts("nodes", ids)


def id_pairs(sources: Any, targets: Any) -> list[tuple[str, str]]:
    ends = {"sources": _as_array("sources", sources), "targets": _as_array("targets", targets)}
    if ends["sources"].ndim != 1 or ends["sources"].shape != ends["targets"].shape:
        raise ValueError("`sources` and `targets` must be two lists of ids of one length")
    return list(zip(*(_texts(name, ids) for name, ids in ends.items()), strict=True))


def count(top: Any) -> int:
    if isinstance(top, bool) or not isinstance(top, int | np.integer) or top < 1:
        raise ValueError(f"`top` must be a whole number from 1, and cannot be {top!r}")
    return int(top)


def table(
    found: tuple[list[str], list[int], list[str], list[float], list[bool]],
) -> dict[str, NDArray[Any]]:
    """Ids are integers where all of their kind are, so that they join with the user's own."""
    nodes, ranks, targets, scores, are_integers = found
    node_type, target_type = (np.int64 if is_integer else object for is_integer in are_integers)
    return {
        "node": np.array(nodes, dtype=node_type),
        "rank": np.array(ranks, dtype=np.int64),
        "target": np.array(targets, dtype=target_type),
        "score": np.array(scores, dtype=np.float32),
    }
