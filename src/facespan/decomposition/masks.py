"""The `mask` parameter: true where an entry is observed, or its weight."""

from typing import Any

import numpy as np
from scipy import sparse

from facespan._core.arrays import (
    Array,
    check_values,
    convert_like,
    get_namespace,
    is_foreign,
    is_sparse,
)
from facespan._core.device_sparse import DeviceCsr, is_device_sparse
from facespan.decomposition.solvers.masked import Masked, MaskedDense, MaskedSparse

_MAX_DENSE_ENTRIES = 2**29
_WEIGHT_RANGE = 1e-12, 1e12
"""The allowed range of the largest weight. Outside it, float32 would overflow."""


def split_masked_array(X: Any, mask: Any) -> tuple[Any, Any]:
    """NumPy marks hidden entries, and `mask` observed ones. An entry must be observed in both."""
    if isinstance(X, list | tuple) and any(isinstance(row, np.ma.MaskedArray) for row in X):
        X = np.ma.stack(X)
    if not isinstance(X, np.ma.MaskedArray):
        return X, mask
    if not np.ma.is_masked(X):
        return X.data, mask
    is_observed = ~np.ma.getmaskarray(X)
    return X.data, is_observed if mask is None else is_observed * _broadcast_mask(mask, X.data)


def apply_mask(X: Array, mask: Any) -> Masked:
    """`X` is floats, and is not changed. What its hidden entries hold has no effect."""
    if sparse.issparse(mask) and not is_foreign(X):
        return _select_stored(X, mask)
    if is_sparse(X):
        if X.shape[0] * X.shape[1] > _MAX_DENSE_ENTRIES:
            raise ValueError(
                f"A dense mask would make X dense, and it has over {_MAX_DENSE_ENTRIES:,} entries. "
                "Give a sparse mask that stores the observed entries."
            )
        X = X.toarray()
    weights = convert_mask(mask, X)
    return MaskedDense(get_namespace(X).where(weights > 0, X, convert_like(0, X)), weights)


def convert_mask(mask: Any, X: Array) -> Array:
    """Weights with the shape, the type and the device of `X`, which is dense."""
    weights = convert_like(_broadcast_mask(mask, X), X)
    _check_weights(weights)
    return weights


def _broadcast_mask(mask: Any, X: Array) -> Array:
    mask = DeviceCsr.from_native(mask) if is_device_sparse(mask) else mask
    mask = mask.toarray() if is_sparse(mask) else mask
    mask = mask if is_foreign(mask) else np.ma.filled(np.asanyarray(mask), 0)
    shape, expected = tuple(mask.shape), tuple(X.shape)
    # A 1-D mask is refused, since it could apply to the rows or to the columns.
    if (
        len(shape) < 2
        or len(shape) > len(expected)
        or any(a not in (1, b) for a, b in zip(shape[::-1], expected[::-1], strict=False))
    ):
        raise ValueError(
            f"Expected a mask of shape {expected}, or one that broadcasts, got {shape}."
        )
    return get_namespace(mask).broadcast_to(mask, expected)


def _select_stored(X: Any, mask: Any) -> MaskedSparse:
    if mask.shape != X.shape:
        raise ValueError(f"Expected a mask of shape {X.shape}, got {mask.shape}.")
    weights = sparse.csr_array(mask, copy=True)
    weights.sum_duplicates()
    weights.eliminate_zeros()
    _check_weights(weights := weights.astype(X.dtype))
    values, positions = weights.copy(), weights.tocoo()
    values.data = np.asarray(X[positions.row, positions.col]).ravel()
    return MaskedSparse(values, weights)


def _check_weights(weights: Array) -> None:
    try:
        largest = check_values(weights, non_negative=True)
    except ValueError:
        raise ValueError("Expected a mask of booleans, or of finite weights >= 0.") from None
    if not _WEIGHT_RANGE[0] <= largest <= _WEIGHT_RANGE[1]:
        raise ValueError(
            f"Expected a mask that is true where an entry is observed, with a largest weight from "
            f"{_WEIGHT_RANGE[0]:g} to {_WEIGHT_RANGE[1]:g}; got {largest:g}."
        )
