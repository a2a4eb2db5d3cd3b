"""The graphs of a model from PyG, which must give its module's results or refuse.

PyG counts every listed edge, and import keeps each edge once and no self loop. Weights that count
the repeats make up for the former. PyG's GCN and GAT replace the self loops by their own, so those
matter only to GraphSAGE, and to a GCN where they have a weight.
"""

import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from . import _arrays

COUNT = "count"
NO_WEIGHTS = "none"
OTHER_RESULTS = "this model is from PyG, whose module would give other results"


def is_from_pyg(description: Mapping[str, Any]) -> bool:
    return bool(description.get("from-pyg"))


def reads_weights(description: Mapping[str, Any]) -> bool:
    """Of PyG's stock models only the GCN does."""
    return is_from_pyg(description) and description["architecture"]["model"] == "gcn"


def array_names(path: str | os.PathLike[str]) -> set[str]:
    """Those of an .npz file, or of a folder of .npy files."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return {Path(name).stem for name in archive.namelist()}
    return {file.stem for file in Path(path).glob("*.npy")}


def without_plain_loops(edge_index: Any, edge_weight: Any) -> tuple[Any, Any]:
    """Takes out the self loops of weight 1, so that those which import then reports all matter."""
    edges = _arrays.as_numpy("edge_index", edge_index)
    weights = _arrays.as_numpy("edge_weight", edge_weight).ravel()
    if edges.shape != (2, len(weights)):
        return edge_index, edge_weight
    is_loop = edges[0] == edges[1]
    is_kept = ~is_loop | (weights != 1)
    # Import would report a loop of weight 0 only as a weightless edge.
    return edges[:, is_kept], np.where(is_loop, 1, weights)[is_kept]


def refuse_other_matrix(description: Mapping[str, Any], listed: Mapping[str, Any]) -> None:
    """PyG's layers take some things in an `adj_t` otherwise than in the list of its edges."""
    kind = description["architecture"]["model"] if is_from_pyg(description) else None
    source, target = listed["edge_index"]
    if kind == "gcn" and (source == target).any():
        cause = "GCN adds its own self loops to those of an `adj_t`"
    elif kind == "sage" and "edge_weight" in listed:
        cause = "GraphSAGE multiplies by the values of an `adj_t`"
    else:
        return
    raise ValueError(f"{OTHER_RESULTS}: {cause}; remove them, or give an `edge_index` instead")


def refuse_other_graph(description: Mapping[str, Any], reading: Mapping[str, Any]) -> None:
    """`reading` says what import made of the listed edges."""
    difference = _difference(description, reading)
    if difference:
        cause, remedy = difference
        raise ValueError(
            f"{OTHER_RESULTS}: {cause}; {remedy}, "
            "or pass `as_imported=True` to accept the graph as import made it"
        )


def _difference(
    description: Mapping[str, Any], reading: Mapping[str, Any]
) -> tuple[str, str] | None:
    """The cause and the remedy, if the module would see another graph."""
    read_again = (
        "give the Data itself, or convert the source with `like=model` (arrays) or with "
        '`directed=True, edge_weight="count"`'
    )
    drop_loops = "remove them, as PyG's `remove_self_loops` does, or run the module of `to_pyg()`"
    is_sage = description["architecture"]["model"] == "sage"
    has_weights = reading["weights"] not in (None, COUNT)
    loops = reading["self_loops"]
    repeats = reading["repeated_edges"]
    mirrored = reading["mirrored_edges"]
    if loops and is_sage:
        return f"GraphSAGE counts self loops, and import drops them ({loops:,} here)", drop_loops
    if has_weights and not reads_weights(description):
        return f"it takes no weights, and the data has `{reading['weights']}`", read_again
    if mirrored:
        return f"import made one-way edges symmetric ({mirrored:,} here)", read_again
    if repeats and (reading["weights"] is None or not reading["directed"]):
        return f"it counts repeated edges, and import merged them ({repeats:,} here)", read_again
    if has_weights and not reading["directed"]:
        return "import gave both directions of an edge the larger of their weights", read_again
    if loops and has_weights:
        return (
            f"GCN reads the weights of self loops, which are dropped ({loops:,} here)",
            drop_loops,
        )
    return None
