"""The solver's compiled loops. Importing Numba is slow, so import this where it is used."""

import numpy as np

from facespan.decomposition.solvers.compiling import compile_inline, compile_kernel
from facespan.decomposition.solvers.lanes import (
    REGISTER_BYTES,
    clip_negative,
    load,
    log,
    store,
    sum_lanes,
    zeros,
)

Width = tuple[int, ...]

_LINE_BYTES = 64
_BLOCK_ROWS = 120
"""This many rows of a tile stay in the L1 cache between two products."""


@compile_kernel
def allocate_aligned(row_count: int, column_count: int, like: np.ndarray) -> np.ndarray:
    """Zeros that start on a cache line. A load that spans two lines takes twice as long."""
    size = row_count * column_count
    memory = np.zeros(size + _LINE_BYTES // like.itemsize, like.dtype)
    start = (_LINE_BYTES - np.intp(memory.ctypes.data) % _LINE_BYTES) // like.itemsize
    return memory[start : start + size].reshape(row_count, column_count)


@compile_kernel
def sweep_rows(
    extrapolated: np.ndarray,
    value: np.ndarray,
    offset: int,
    gram: np.ndarray,
    cross: np.ndarray,
    momentum: float,
    sweeps: int,
    tol: float,
    width: Width,
) -> None:
    """`updates.sweep` on the columns from `offset`, a tile at a time in the L1 cache.

    Rows are solved in pairs that share their loads, so an odd rank is padded with a row of zeros.
    """
    (rank, columns), size = cross.shape, len(width)
    padded = rank + rank % 2
    steps, weights = np.zeros(rank, gram.dtype), np.zeros((padded, padded), gram.dtype)
    for j in range(rank):
        if gram[j, j] > 0:
            steps[j] = 1 / gram[j, j]
            for i in range(rank):
                weights[j, i] = 0 if i == j else gram[j, i] * steps[j]
        else:
            weights[
                j, j
            ] = -1  # The other factor's row is zero. This row is kept, so it can recover.
    couplings = np.zeros(padded, gram.dtype)
    for j in range(0, padded, 2):  # A pair's second row needs the new value of its first.
        couplings[j], weights[j + 1, j] = weights[j + 1, j], 0
    tile, target = allocate_aligned(padded, size, gram), allocate_aligned(padded, size, gram)
    for first in range(0, columns, size):
        count, column = min(size, columns - first), offset + first
        for j in range(rank):
            if count == size:
                store(tile, j, 0, load(extrapolated, j, column, width))
                store(target, j, 0, load(cross, j, first, width) * steps[j])
            else:
                for i in range(size):
                    tile[j, i] = extrapolated[j, column + i] if i < count else 0
                    target[j, i] = cross[j, first + i] * steps[j] if i < count else 0
        for _ in range(sweeps):
            moved = norm = 0.0
            for j in range(0, padded, 2):
                upper, lower = load(target, j, 0, width), load(target, j + 1, 0, width)
                for i in range(rank):
                    row = load(tile, i, 0, width)
                    upper, lower = upper - weights[j, i] * row, lower - weights[j + 1, i] * row
                upper = clip_negative(upper)
                lower = clip_negative(lower - couplings[j] * upper)
                if tol:
                    above, below = (
                        upper - load(tile, j, 0, width),
                        lower - load(tile, j + 1, 0, width),
                    )
                    moved += sum_lanes(above * above + below * below)
                    norm += sum_lanes(upper * upper + lower * lower)
                store(tile, j, 0, upper)
                store(tile, j + 1, 0, lower)
            if tol and moved <= tol * tol * norm:
                break
        for j in range(rank):
            if count == size:
                new, old = load(tile, j, 0, width), load(value, j, column, width)
                store(extrapolated, j, column, clip_negative(new + momentum * (new - old)))
                store(value, j, column, new)
            else:
                for i in range(count):
                    pushed = tile[j, i] + momentum * (tile[j, i] - value[j, column + i])
                    extrapolated[j, column + i], value[j, column + i] = max(pushed, 0), tile[j, i]


@compile_kernel
def multiply_thin(
    thin: np.ndarray, wide: np.ndarray, offset: int, out: np.ndarray, width: Width
) -> None:
    """out = thin · wide[:, offset:], five rows at a time. `out` is at least the width wide.

    BLAS would first copy `wide` into panels, which takes as long as a product with few rows.
    """
    rank, columns = out.shape
    for first in range(0, columns, len(width)):
        column = min(
            first, columns - len(width)
        )  # The last tile overlaps, and so do the last rows.
        for a in range(0, rank, 5):
            b, c = min(a + 1, rank - 1), min(a + 2, rank - 1)
            d, e = min(a + 3, rank - 1), min(a + 4, rank - 1)
            for_a = for_b = for_c = for_d = for_e = zeros(wide, width)
            for i in range(len(wide)):
                row = load(wide, i, offset + column, width)
                for_a = for_a + thin[np.uint64(a), i] * row
                for_b = for_b + thin[np.uint64(b), i] * row
                for_c = for_c + thin[np.uint64(c), i] * row
                for_d = for_d + thin[np.uint64(d), i] * row
                for_e = for_e + thin[np.uint64(e), i] * row
            store(out, a, column, for_a)
            store(out, b, column, for_b)
            store(out, c, column, for_c)
            store(out, d, column, for_d)
            store(out, e, column, for_e)


@compile_kernel
def multiply_dense_ratios(
    panels: np.ndarray,
    factor: np.ndarray,
    other: np.ndarray,
    out: np.ndarray,
    epsilon: float,
    with_loss: bool,
    width: Width,
) -> float:
    """Add otherᵀ · ratios to `out`, where ratios = values / (other · factor).

    `panels` holds the values, as `pack_panels` gives them, and `out` is padded to their width.
    Returns the sum of values · log ratios if `with_loss` is set.
    """
    (rank, column_count), size, loss = factor.shape, len(width), 0.0
    tile, product = allocate_aligned(rank, size, out), allocate_aligned(rank, size, out)
    block = allocate_aligned(_BLOCK_ROWS, size, out)
    for index in range(len(panels)):
        values, first = panels[index], index * size
        for j in range(rank):
            for i in range(min(size, column_count - first)):
                tile[j, i] = factor[j, first + i]
        for top in range(0, len(values), _BLOCK_ROWS):
            rows = other[top : top + _BLOCK_ROWS]
            ratios, terms = block[: len(rows)], zeros(out, width)
            multiply_thin(rows, tile, 0, ratios, width)
            for i in range(len(rows)):
                value = load(values, top + i, 0, width)
                ratio = value / (load(ratios, i, 0, width) + epsilon)
                store(ratios, i, 0, ratio)
                if with_loss:
                    terms = terms + value * log(ratio + epsilon)
            multiply_thin(rows.T, ratios, 0, product, width)
            for j in range(rank):
                store(out, j, first, load(out, j, first, width) + load(product, j, 0, width))
            loss += sum_lanes(terms)
    return loss


@compile_kernel
def transpose(factor: np.ndarray, out: np.ndarray) -> None:
    for i in range(factor.shape[1]):
        for j in range(factor.shape[0]):
            out[i, j] = factor[j, i]


@compile_kernel
def multiply_sparse(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    dense: np.ndarray,
    out: np.ndarray,
    width: Width,
) -> None:
    """out = (sparse · dense)ᵀ, for CSR rows and a `dense` padded to a multiple of the width."""
    scratch = np.zeros((1, dense.shape[1]), dense.dtype)
    for row in range(len(starts) - 1):
        _multiply_row(starts, columns, values, dense, out, row, scratch, width)


@compile_inline
def _multiply_row(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    dense: np.ndarray,
    out: np.ndarray,
    row: int,
    scratch: np.ndarray,
    width: Width,
) -> None:
    for first in range(0, len(out), len(width)):
        running = zeros(dense, width)
        for position in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            running = running + values[position] * load(dense, columns[position], first, width)
        store(scratch, 0, first, running)
    for j in range(len(out)):
        out[j, row] = scratch[0, j]


@compile_kernel
def multiply_sparse_ratios(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    factor: np.ndarray,
    dense: np.ndarray,
    ratios: np.ndarray,
    out: np.ndarray,
    width: Width,
) -> None:
    """`multiply_sparse` of the values over the model, factorᵀ · denseᵀ, at their positions.

    The model is added to `ratios`, which then become the quotients. Row by row, the second product
    finds in the fastest cache what the first has read.
    """
    factor_row = np.zeros((1, dense.shape[1]), dense.dtype)
    for row in range(len(starts) - 1):
        for j in range(len(factor)):
            factor_row[0, j] = factor[j, row]
        for first in range(0, len(factor), len(width)):
            chunk, is_last = load(factor_row, 0, first, width), first + len(width) >= len(factor)
            for position in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                model = ratios[position] + sum_lanes(
                    chunk * load(dense, columns[position], first, width)
                )
                ratios[position] = values[position] / model if is_last else model
        _multiply_row(starts, columns, ratios, dense, out, row, factor_row, width)


@compile_kernel
def sample_product(
    starts: np.ndarray,
    columns: np.ndarray,
    factor: np.ndarray,
    dense: np.ndarray,
    out: np.ndarray,
    width: Width,
) -> None:
    """Add factorᵀ · denseᵀ, at the stored positions of CSR rows, to `out`."""
    factor_row = np.zeros((1, dense.shape[1]), dense.dtype)
    for row in range(len(starts) - 1):
        for j in range(len(factor)):
            factor_row[0, j] = factor[j, row]
        for first in range(0, len(factor), len(width)):
            chunk = load(factor_row, 0, first, width)
            for position in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                out[position] += sum_lanes(chunk * load(dense, columns[position], first, width))


def get_product_width(dtype: np.dtype) -> Width:
    """Two registers for each of five rows: enough sums to hide a multiply-add's latency."""
    return (0,) * (2 * REGISTER_BYTES // dtype.itemsize)


def pack_panels(array: np.ndarray) -> np.ndarray:
    """(panels × columns × product width): groups of rows, transposed and padded with zeros."""
    size = len(get_product_width(array.dtype))
    full_count, remainder = divmod(len(array), size)
    panels = np.zeros((full_count + bool(remainder), array.shape[1], size), array.dtype)
    panels[:full_count].mT[:] = array[: full_count * size].reshape(full_count, size, array.shape[1])
    panels[full_count:, :, :remainder] = array[full_count * size :].T
    return panels


def get_tile_width(dtype: np.dtype) -> Width:
    """Four registers for each row of a pair, for the same reason."""
    return (0,) * (4 * REGISTER_BYTES // dtype.itemsize)


def pack_rows(factor: np.ndarray) -> tuple[np.ndarray, Width]:
    """The factor transposed, with each row on whole cache lines, and the width to read it by."""
    (rank, length), line = factor.shape, _LINE_BYTES // factor.itemsize
    chunks = -(-rank // (4 * line))
    width = -(-rank // (chunks * line)) * line
    rows = allocate_aligned(length, chunks * width, factor)
    transpose(np.ascontiguousarray(factor), rows)
    return rows, (0,) * width
