"""The data as the solver meets it: dense, sparse, or a low-rank sketch of either.

A factor has one row for each component. All that a half-step asks of the data is the product of
the other factor with some of its rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from scipy import sparse

from facespan._core.arrays import (
    Array,
    convert_like,
    copy,
    get_namespace,
    is_foreign,
    is_sparse,
    to_host,
)
from facespan._core.threads import map_threads, split_range

Product = Callable[[slice], Array]
"""Maps a slice of rows to other · data[rows]ᵀ."""

_PART_VALUES = 2**16
"""This many values of a factor stay in a core's cache from the product to the Gram matrix."""
_CACHED_VALUES = 2**19
"""Above this size, BLAS's packing of an array is faster than the kernel."""
_THREAD_WORK = 4_000_000
"""Fewer multiplications than this take less time than handing them to another thread."""
_MIN_ROWS = 64
"""BLAS slows down on thinner parts."""
_SWEEP_COST = 4
"""A row's sweeps take about this many multiplications for each pair of components."""
_STORED_COST = 4
"""A sparse product is about this many times slower than a dense one, for each stored value."""


@dataclass(frozen=True)
class _Matrix:
    """The data itself, with its transpose, so that either product can read it along its rows."""

    array: Array
    transposed: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.array.shape

    @cached_property
    def T(self) -> Self:
        return type(self)(self.transposed, self.array)


class Dense(_Matrix):
    """`transposed` is a copy only for a small array."""

    @property
    def cost(self) -> int:
        """The multiplications in a product, for each component."""
        return self.shape[0] * self.shape[1]

    @cached_property
    def panels(self) -> np.ndarray:
        """A copy that a kernel reads from start to end."""
        from facespan.decomposition.solvers import kernels

        return kernels.pack_panels(self.array)

    def bind(self, other: Array) -> Product:
        return _bind_dense(other, self.transposed)


class Sparse(_Matrix):
    """Both arrays are CSR."""

    @property
    def cost(self) -> int:
        return _STORED_COST * self.array.nnz

    def bind(self, other: Array) -> Product:
        if is_foreign(other):
            return lambda rows: (self.array @ other.T).T
        from facespan.decomposition.solvers import kernels

        data, (dense, width) = self.array, kernels.pack_rows(other)

        def multiply_rows(rows: slice) -> np.ndarray:
            out = np.empty((len(other), rows.stop - rows.start), other.dtype)
            starts = data.indptr[rows.start : rows.stop + 1]
            kernels.multiply_sparse(starts, data.indices, data.data, dense, out, width)
            return out

        return multiply_rows


@dataclass(frozen=True)
class Sketch:
    """The data as leftᵀ · right, whose products are far cheaper than those of the real data."""

    left: Array
    right: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.left.shape[1], self.right.shape[1]

    @property
    def T(self) -> Sketch:
        return Sketch(self.right, self.left)

    @property
    def cost(self) -> int:
        return self.left.shape[0] * sum(self.shape)

    def bind(self, other: Array) -> Product:
        return _bind_dense(other @ self.right.T, self.left)

    def sample(self, size: int, rng: np.random.Generator) -> Sketch:
        """Some rows, if `right` is orthonormal. They are drawn by their sums of squares and scaled
        to equal ones, so that a fit's error on them estimates its error on all."""
        xp = get_namespace(self.left)
        squares = to_host(xp.sum(self.left**2, axis=0)).astype(float) + 1e-30
        step = squares.sum() / size
        rows = np.searchsorted(squares.cumsum(), step * (np.arange(size) + 0.999 * rng.random()))
        chosen = xp.take(self.left, convert_like(rows, self.left, xp.int64), axis=1)
        return Sketch(chosen * convert_like(np.sqrt(step / squares[rows]), chosen), self.right)


def _bind_dense(thin: Array, wide: Array) -> Product:
    def multiply_with_blas(rows: slice) -> Array:
        return thin @ wide[:, rows]

    def multiply_with_kernel(rows: slice) -> np.ndarray:
        out = np.empty((len(thin), rows.stop - rows.start), thin.dtype)
        kernels.multiply_thin(thin, wide, rows.start, out, width)
        return out

    if is_foreign(wide) or wide.size > _CACHED_VALUES or not wide.flags.c_contiguous:
        return multiply_with_blas
    from facespan.decomposition.solvers import kernels

    thin, width = np.ascontiguousarray(thin), kernels.get_product_width(thin.dtype)
    return multiply_with_kernel if wide.shape[1] >= len(width) else multiply_with_blas


Operand = Dense | Sparse | Sketch


def create_operand(data: Array) -> Dense | Sparse:
    if sparse.issparse(data):
        rows = sparse.csr_array(data)
        return Sparse(rows, rows.T.tocsr())
    if is_sparse(data):
        return Sparse(data, data.T)
    if is_foreign(data) or data.size > _CACHED_VALUES:
        return Dense(data, data.T)
    return Dense(copy(data), copy(data.T))


def split_rows(data: Operand, other: Array) -> list[slice]:
    """The rows, cut up for the threads. The cuts, and so the result, depend on sizes alone."""
    rows, rank = data.shape[0], other.shape[0]
    if is_foreign(other):
        return [slice(0, rows)]
    return _split_rows(rows, rank, rank * (data.cost + _SWEEP_COST * rank * rows))


@lru_cache(maxsize=256)
def _split_rows(rows: int, rank: int, work: int) -> list[slice]:
    target_count = max(rows * rank / _PART_VALUES, (work / _THREAD_WORK) ** 0.5)
    count = int(min(target_count, work / _THREAD_WORK, rows / _MIN_ROWS) / 2 + 0.25) * 2
    return split_range(rows, -(-rows // max(count, 1)))


def multiply_factor(data: Operand, other: Array) -> Array:
    """other · dataᵀ."""
    return get_namespace(other).concat(
        map_threads(data.bind(other), split_rows(data, other)), axis=1
    )
