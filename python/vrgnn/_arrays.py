"""Arrays of NumPy, SciPy and PyTorch, in the form that the native module reads."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

BYTES_A_PIECE = 1 << 22

# The array layout's optional arrays.
SPLITS = [
    f"{part}_{form}" for part in ("train", "val", "valid", "test") for form in ("mask", "idx")
]
LINKS = ["val_links", "test_links"]
NAMES = ["node_ids", "class_names", "feature_names"]
EDGE_KINDS = ["edge_type", "edge_type_names"]
NODE_KINDS = ["node_type", "node_type_names"]
KINDS = EDGE_KINDS + NODE_KINDS


def is_a(value: object, module: str, name: str) -> bool:
    """A module that nobody has imported has no instances, so this imports none."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


class NamedArray:
    def __init__(self, name: str, value: object) -> None:
        self._array = as_numpy(name, value)
        self.name = name
        self.dtype = self._array.dtype.str
        self.shape = self._array.shape
        self.nbytes = self._array.nbytes

    def pieces(self) -> Iterator[bytes]:
        """Its bytes in C order, whatever its strides."""
        items = max(BYTES_A_PIECE // self._array.itemsize, 1)
        flags: Any = ["external_loop", "buffered", "zerosize_ok"]
        for piece in np.nditer(self._array, flags, order="C", buffersize=items):
            yield np.asarray(piece).tobytes()


def as_numpy(name: str, value: Any) -> NDArray[Any]:
    """A view of the same memory, where the value has any."""
    if _is_sparse(value):
        raise TypeError(f"`{name}` cannot be sparse; make it dense")
    if is_a(value, "torch", "Tensor"):
        if value.device.type != "cpu":
            raise TypeError(f"`{name}` is on the device {value.device}; move it with .cpu()")
        value = value.detach().resolve_conj().resolve_neg()
        is_foreign = value.is_floating_point() and "torch.float" + str(
            8 * value.element_size()
        ) != str(value.dtype)
        return np.asarray((value.float() if is_foreign else value).numpy())
    if np.ma.is_masked(value):
        raise ValueError(f"`{name}` has masked entries; give them a value with .filled()")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"`{name}` is no array: {error}") from None
    if array.ndim == 0:
        raise TypeError(f"`{name}` must be an array, and not a {type(value).__name__}")
    if array.dtype.kind in "OT":
        # Pandas holds text so, and numbers of mixed types.
        items = array.ravel().tolist()
        for kind, dtype in ((str, str), (int | float, float)):
            if all(isinstance(item, kind) for item in items):
                return np.array(items, dtype).reshape(array.shape)
        raise TypeError(f"`{name}` holds gaps or mixed objects; make it all numbers or all strings")
    return array


def _is_sparse(value: Any) -> bool:
    if is_a(value, "torch", "Tensor"):
        return str(value.layout) != "torch.strided"
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value)


class CompressedRows(NamedTuple):
    """A matrix without its zeros. The fields are named as in the array layout."""

    data: NDArray[Any]
    indices: NDArray[Any]
    indptr: NDArray[Any]
    shape: tuple[int, int]


def compressed_rows(name: str, matrix: Any) -> CompressedRows:
    if not _is_sparse(matrix):
        return _without_zeros(name, as_numpy(name, matrix))
    if matrix.ndim != 2:
        raise ValueError(f"`{name}` has the shape {tuple(matrix.shape)}; give it two dimensions")
    if is_a(matrix, "torch", "Tensor"):
        rows = matrix.detach().to_sparse_csr()
        parts = (rows.values(), rows.col_indices(), rows.crow_indices())
    else:
        rows = matrix.tocsr()
        parts = (rows.data, rows.indices, rows.indptr)
    data, indices, indptr = (as_numpy(name, part) for part in parts)
    return CompressedRows(data, indices, indptr, tuple(matrix.shape))


def _without_zeros(name: str, array: NDArray[Any]) -> CompressedRows:
    if array.dtype.kind not in "biuf":
        raise TypeError(f"`{name}` holds {array.dtype}; give it real numbers")
    if array.ndim > 2:
        raise ValueError(f"`{name}` has the shape {array.shape}; give it two dimensions")
    matrix = array if array.ndim == 2 else array[:, None]
    rows, width = matrix.shape
    is_filled = matrix != 0
    columns = np.broadcast_to(np.arange(width, dtype=np.int32), matrix.shape)
    starts = np.concatenate([[0], is_filled.sum(axis=1).cumsum()])
    return CompressedRows(matrix[is_filled], columns[is_filled], starts, (rows, width))


def named(arrays: Mapping[str, Any]) -> list[NamedArray]:
    """The arrays that are given, with a sparse `x` in the parts that the array layout has."""
    given = {name: value for name, value in arrays.items() if value is not None}
    if _is_sparse(given.get("edge_index")):
        raise TypeError(
            "`edge_index` cannot be a matrix; list its edges, as np.vstack(matrix.nonzero()) does"
        )
    try:
        if _is_sparse(given.get("x")):
            given["x"] = compressed_rows("x", given["x"])
        if isinstance(given.get("x"), CompressedRows):
            given |= {f"x_{part}": value for part, value in given.pop("x")._asdict().items()}
        return [NamedArray(name, value) for name, value in given.items()]
    except (RuntimeError, OverflowError) as error:
        raise TypeError(f"an array cannot be read as numbers: {error}") from error
