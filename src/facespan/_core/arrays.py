"""The little that differs between NumPy's arrays and those of PyTorch, CuPy or Dask."""

from typing import Any

import numpy as np
from scipy import sparse
lazy from array_api_compat import array_namespace

from facespan._core.device_sparse import DeviceCsr

Array = Any
"""A NumPy array, or any array that follows the array API standard."""

_namespaces: dict[type, Any] = {}
"""On a GPU, looking one up takes as long as an operation."""


def is_dask(array: Any) -> bool:
    return hasattr(array, "__dask_graph__") and hasattr(array, "chunks")


def is_foreign(array: Any) -> bool:
    """Whether `array` belongs to another array library, and is to be computed on where it is."""
    return not isinstance(array, np.ndarray) and (
        hasattr(array, "__dlpack__") or isinstance(array, DeviceCsr)
    )


def is_sparse(array: Any) -> bool:
    return isinstance(array, sparse.sparray | sparse.spmatrix | DeviceCsr)


def get_namespace(array: Array) -> Any:
    if not is_foreign(array):
        return np
    if (kind := type(values := get_stored_values(array))) not in _namespaces:
        _namespaces[kind] = array_namespace(values)
    return _namespaces[kind]


def get_widest_float(array: Array) -> Any:
    """float64, unless the array's device has none, as Apple's GPUs do not."""
    xp = get_namespace(array)
    try:
        return xp.float64 if xp is np else convert_like(0, array, xp.float64).dtype
    except TypeError, ValueError:
        return xp.float32


def widen(array: Array) -> Array:
    return get_namespace(array).astype(array, get_widest_float(array), copy=False)


def convert_like(values: Any, reference: Array, dtype: Any = None) -> Array:
    """`values` in the library, on the device and, unless given, of the type of `reference`."""
    dtype = reference.dtype if dtype is None else dtype
    if not is_foreign(reference):
        return np.asarray(values, dtype=dtype)
    return get_namespace(reference).asarray(values, dtype=dtype, device=reference.device)


def get_float_type(array: Array) -> Any:
    """float64 stays as it is; anything else, pixels above all, is computed on in float32."""
    xp = get_namespace(array)
    return xp.float64 if array.dtype == xp.float64 else xp.float32


def convert_type(array: Array, dtype: Any) -> Array:
    if is_sparse(array):
        return array.astype(dtype)
    return get_namespace(array).astype(array, dtype, copy=False)


def to_floats(array: Array, scale: float = 1.0) -> Array:
    converted = convert_type(array, get_float_type(array))
    return converted if scale == 1 else converted / scale


def copy(array: Array) -> Array:
    """A copy, in the row-major order that compiled kernels take."""
    if is_foreign(array):
        return get_namespace(array).asarray(array, copy=True)
    return np.array(array, order="C")


def take_rows(array: Array, rows: np.ndarray) -> Array:
    if not is_foreign(array):
        return array[rows]
    xp = get_namespace(array)
    return xp.take(array, convert_like(rows, array, xp.int64), axis=0)


def to_host(array: Array) -> np.ndarray:
    if hasattr(array, "cpu"):  # Older versions of PyTorch cannot copy through DLPack.
        return array.cpu().numpy()
    return np.from_dlpack(array, device="cpu") if is_foreign(array) else array


def get_stored_values(array: Array) -> Array:
    """A sparse matrix's stored values, or a dense array itself."""
    return array.data if is_sparse(array) else array


def compute_inner_product(first: Array, second: Array) -> float:
    """The sum of the elementwise product. Errors are small differences of these, so NumPy's rows
    are added in float64. A GPU adds pairwise, which is about as exact."""
    xp = get_namespace(first)
    if xp is not np:
        return float(xp.sum(first * second))
    if first.strides[0] < first.strides[-1]:
        first, second = first.T, second.T
    return float(np.vecdot(first, second).sum(dtype=np.float64))


def get_safe_scale(largest: float) -> float:
    """A power of four that brings `largest` near 1 if its square could overflow or vanish."""
    if largest == 0 or 2.0**-10 < largest < 2.0**20:
        return 1.0
    return 4.0 ** int(np.log2(largest) / 2)


def check_values(array: Array, non_negative: bool = False) -> float:
    """Refuse NaN, infinity and, if asked, negative values. Returns the largest magnitude."""
    values = get_stored_values(array)
    if 0 in values.shape:
        return 0.0
    xp = get_namespace(values)
    low, high = float(xp.min(values)), float(xp.max(values))
    if not np.isfinite([low, high]).all():
        got = "NaN that no `mask` hides" if np.isnan(low) else "infinity"
        raise ValueError(f"Expected finite values, got {got}.")
    if non_negative and low < 0:
        raise ValueError(
            f"Negative values in data passed to NMF: expected values >= 0, got {low:g}."
        )
    return max(high, -low)


def project(images: Array, left: Array, right: Array) -> Array:
    """leftᵀ · image · right for each image; the right product is one large matrix product."""
    xp = get_namespace(images)
    narrow = xp.reshape(images, (-1, images.shape[2])) @ convert_like(right, images)
    return convert_like(left, images).T @ xp.reshape(narrow, (*images.shape[:2], -1))


def build_averaging_matrix(groups: np.ndarray) -> sparse.csr_array:
    """The matrix that takes rows to the mean of each group; `groups` counts from 0."""
    return sparse.csr_array((1 / np.bincount(groups)[groups], (groups, np.arange(len(groups)))))
