"""Data with a weight for each entry, where a weight of 0 hides it.

A solver works on the observed entries of some rows at a time. For dense data those are a block,
and for sparse data they are a run of the stored values.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from facespan._core.arrays import Array, copy, get_namespace, is_foreign
from facespan._core.threads import split_range

_BLOCK_VALUES, _MIN_BLOCK_ROWS = 2**17, 48
"""A block of the model stays in a core's cache, unless that would leave BLAS too few rows."""
_PART_ENTRIES = 2**16


@dataclass(frozen=True)
class MaskedDense:
    array: Array
    """Zero wherever the weight is zero."""
    weights: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.array.shape

    @cached_property
    def T(self) -> Self:
        return type(self)(copy(self.array.T), copy(self.weights.T))

    @cached_property
    def parts(self) -> list[slice]:
        rows, columns = self.shape
        size = rows if is_foreign(self.array) else max(_MIN_BLOCK_ROWS, _BLOCK_VALUES // columns)
        return split_range(rows, size)

    def divide(self, scale: float) -> Self:
        return replace(self, array=self.array / scale)

    def astype(self, dtype: Any) -> Self:
        xp = get_namespace(self.array)
        return type(self)(*(xp.astype(a, dtype, copy=False) for a in (self.array, self.weights)))

    def get_entries(self, part: slice) -> tuple[Array, Array]:
        """The values and their weights."""
        return self.array[part, :], self.weights[part, :]

    def bind(self, other: Array) -> DenseProducts:
        return DenseProducts(other)

    def sum_rows(self, part: slice, weights: Array, entries: Array) -> Array:
        return get_namespace(entries).vecdot(weights, entries)


@dataclass(frozen=True)
class DenseProducts:
    other: Array

    def predict(self, part: slice, factor: Array) -> Array:
        """The entries of factorᵀ · other, for a `factor` that has only these rows' columns."""
        return factor.T @ self.other

    def project(self, part: slice, entries: Array) -> Array:
        """other · entriesᵀ"""
        return (entries @ self.other.T).T


@dataclass(frozen=True)
class MaskedSparse:
    """Both are CSR arrays with the same stored positions, which are the observed ones."""

    array: sparse.csr_array
    weights: sparse.csr_array

    @property
    def shape(self) -> tuple[int, int]:
        return self.array.shape

    @cached_property
    def T(self) -> Self:
        return type(self)(self.array.T.tocsr(), self.weights.T.tocsr())

    @cached_property
    def parts(self) -> list[slice]:
        return split_range(self.shape[0], 1 + self.shape[0] * _PART_ENTRIES // (self.array.nnz + 1))

    def divide(self, scale: float) -> Self:
        return replace(self, array=self.array / scale)

    def astype(self, dtype: Any) -> Self:
        return type(self)(self.array.astype(dtype), self.weights.astype(dtype))

    def get_entries(self, part: slice) -> tuple[np.ndarray, np.ndarray]:
        stored = slice(self.array.indptr[part.start], self.array.indptr[part.stop])
        return self.array.data[stored], self.weights.data[stored]

    def bind(self, other: np.ndarray) -> SparseProducts:
        from facespan.decomposition.solvers import kernels

        return SparseProducts(self.array, len(other), *kernels.pack_rows(other))

    def sum_rows(self, part: slice, weights: np.ndarray, entries: np.ndarray) -> np.ndarray:
        counts = np.diff(self.array.indptr[part.start : part.stop + 1])
        rows = np.arange(len(counts)).repeat(counts)
        return np.bincount(rows, weights * entries, len(counts)).astype(entries.dtype)


@dataclass(frozen=True)
class SparseProducts:
    pattern: sparse.csr_array
    rank: int
    other_rows: np.ndarray
    width: tuple[int, ...]

    def predict(self, part: slice, factor: np.ndarray) -> np.ndarray:
        from facespan.decomposition.solvers import kernels

        starts, columns = self._get_positions(part)
        model, factor = np.zeros(len(columns), factor.dtype), np.ascontiguousarray(factor)
        kernels.sample_product(starts, columns, factor, self.other_rows, model, self.width)
        return model

    def project(self, part: slice, entries: np.ndarray) -> np.ndarray:
        from facespan.decomposition.solvers import kernels

        out = np.empty((self.rank, part.stop - part.start), entries.dtype)
        kernels.multiply_sparse(
            *self._get_positions(part), entries, self.other_rows, out, self.width
        )
        return out

    def _get_positions(self, part: slice) -> tuple[np.ndarray, np.ndarray]:
        starts = self.pattern.indptr[part.start : part.stop + 1]
        return starts - starts[0], self.pattern.indices[starts[0] : starts[-1]]


Masked = MaskedDense | MaskedSparse
