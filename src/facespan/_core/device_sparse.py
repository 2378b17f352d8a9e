"""Sparse matrices of PyTorch and CuPy, which the array API standard does not cover."""

from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from typing import Any, Self

lazy from array_api_compat import array_namespace, is_torch_array


def is_device_sparse(matrix: Any) -> bool:
    layout = str(getattr(matrix, "layout", ""))
    return layout.startswith("torch.sparse") or type(matrix).__module__.startswith("cupyx.")


@dataclass(frozen=True)
class DeviceCsr:
    """The few operations of SciPy's `csr_array` that the solvers use. Only products are native."""

    data: Any
    rows: Any
    indices: Any
    indptr: Any
    shape: tuple[int, int]

    ndim = 2

    @classmethod
    def from_native(cls, matrix: Any) -> Self:
        if is_torch_array(matrix):
            entries = matrix.detach().to_sparse_coo().coalesce()
            data, (rows, columns) = entries.values(), entries.indices()
        else:
            (entries := matrix.tocoo(copy=True)).sum_duplicates()
            data, rows, columns = entries.data, entries.row, entries.col
        return cls._from_entries(data, rows, columns, tuple(matrix.shape))

    @classmethod
    def _from_entries(cls, data: Any, rows: Any, columns: Any, shape: tuple[int, int]) -> Self:
        xp = array_namespace(data)
        order = xp.argsort(rows, stable=True)
        rows, columns = rows[order], columns[order]
        indptr = xp.searchsorted(
            rows, xp.arange(shape[0] + 1, dtype=rows.dtype, device=data.device)
        )
        return cls(data[order], rows, columns, xp.astype(indptr, columns.dtype), shape)

    @property
    def dtype(self) -> Any:
        return self.data.dtype

    @property
    def device(self) -> Any:
        return self.data.device

    @property
    def nnz(self) -> int:
        return self.data.shape[0]

    @property
    def T(self) -> Self:
        return self._from_entries(self.data, self.indices, self.rows, self.shape[::-1])

    def astype(self, dtype: Any) -> Self:
        return replace(self, data=array_namespace(self.data).astype(self.data, dtype, copy=False))

    def toarray(self) -> Any:
        dense = array_namespace(self.data).zeros(self.shape, dtype=self.dtype, device=self.device)
        dense[self.rows, self.indices] = self.data
        return dense

    def __matmul__(self, dense: Any) -> Any:
        return self._native @ dense

    def __mul__(self, factors: Any) -> Self:
        """Multiply elementwise by a row vector or a column vector."""
        stored = array_namespace(factors).broadcast_to(factors, self.shape)[self.rows, self.indices]
        return replace(self, data=self.data * stored)

    def __truediv__(self, scale: float) -> Self:
        return replace(self, data=self.data / scale)

    def __pow__(self, exponent: float) -> Self:
        return replace(self, data=self.data**exponent)

    @cached_property
    def _native(self) -> Any:
        if is_torch_array(self.data):
            parts = self.indptr, self.indices, self.data, self.shape
            return import_module("torch").sparse_csr_tensor(*parts, check_invariants=False)
        csr_matrix = import_module("cupyx.scipy.sparse").csr_matrix
        return csr_matrix((self.data, self.indices, self.indptr), shape=self.shape)
