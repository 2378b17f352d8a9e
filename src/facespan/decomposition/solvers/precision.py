"""A factorisation from start to finish, in the units and the precision that are safe and fast."""

from dataclasses import replace
from math import log2
from typing import Any

from facespan._core.arrays import (
    Array,
    check_values,
    convert_like,
    get_namespace,
    get_safe_scale,
    get_stored_values,
    get_widest_float,
)
from facespan._core.threads import limit_blas_threads
from facespan.decomposition.solvers import completion, divergence, matrix
from facespan.decomposition.solvers.masked import Masked
from facespan.decomposition.solvers.operands import Dense, Sparse, create_operand
from facespan.decomposition.solvers.problem import Factors, SolverOptions
from facespan.decomposition.solvers.updates import Penalty

_FLOAT32_FLOOR = 1e-4
"""Below this fraction of the sum of squares, float32 no longer resolves a step's gain."""
_FLOAT32_TOL = 1e-5
"""float32 does not resolve the gains that a smaller `tol` asks about."""
_FLOAT32_RANGE = 1e-10
"""Itakura-Saito weighs all values alike, and float32 cannot model smaller ones than this."""


def fit(
    data: Array | Masked, rank: int, options: SolverOptions, init: str | Factors | None, seed: int
) -> tuple[Factors, float]:
    """The factors, and the root of twice their loss. Most steps run in float32, for speed."""
    operand, options, scale = _rescale_problem(data, options)
    solver: Any = (
        completion if isinstance(operand, Masked) else matrix if options.beta == 2 else divergence
    )
    xp, widest = get_namespace(data := operand.array), get_widest_float(operand.array)
    with limit_blas_threads():
        # A nearly exact fit starts again in float64. Going on from float32's would leave it to
        # rounding, and so to the data's units, which local minimum it ends in.
        for dtype in dict.fromkeys(
            [xp.float32 if _can_use_float32(operand, options) else widest, widest]
        ):
            work = _convert_operand(operand, dtype)
            start = (
                init.convert_like(work.array, scale**-0.5) if isinstance(init, Factors) else init
            )
            factors = solver.factorize(work, rank, options, start, seed)
            if factors.relative_loss >= _FLOAT32_FLOOR:
                break
        last = operand if data.dtype == xp.float64 else work
        factors = factors.convert_like(last.array)
        if isinstance(last, Masked):
            loss = completion.compute_loss(last, factors, options.beta)
        elif options.beta != 2:
            loss = divergence.compute_loss(last, factors, options.beta)
        else:
            # Under "mu", zeros in a start may be a mask, which the exact solution would not keep.
            masked = options.solver == "mu" and isinstance(init, Factors)
            factors, loss = matrix.finalize_fit(last, factors, options.left_penalty, masked)
    return factors.convert_like(data, scale**0.5), max(loss, 0.0) ** 0.5 * scale ** (
        options.beta / 2
    )


def solve(data: Array | Masked, right: Array, options: SolverOptions) -> Array:
    """The best non-negative left factor for a fixed right one."""
    operand, options, scale = _rescale_problem(data, options)
    data = operand.array
    with limit_blas_threads():
        if isinstance(operand, Masked):
            operand = _convert_operand(operand, get_widest_float(data))
            left = completion.solve_left(
                operand, convert_like(right, operand.array) / scale**0.5, options
            )
        elif options.beta == 2:
            left = matrix.solve_left(
                operand, convert_like(right / scale**0.5, data), options.left_penalty
            )
        else:
            operand = (
                operand
                if _can_use_float32(operand, options)
                else _convert_operand(operand, get_widest_float(data))
            )
            left = divergence.solve_left(
                operand, convert_like(right, operand.array) / scale**0.5, options
            )
    return convert_like(left * scale**0.5, data)


def _rescale_problem(
    data: Array | Masked, options: SolverOptions
) -> tuple[Dense | Sparse | Masked, SolverOptions, float]:
    """The same problem, with the data divided by the power of four that is returned."""
    is_masked, beta = isinstance(data, Masked), options.beta
    largest = check_values(data.array if is_masked else data, non_negative=True)
    if beta <= 0 and not _find_minimum(data):
        raise ValueError(
            "When beta_loss <= 0 and X contains zeros, the solver may diverge. "
            "Add a small value to X, or use a positive beta_loss."
        )
    scale = (
        get_safe_scale(largest)
        if beta == 2 and not is_masked
        else 4.0 ** int(log2(largest or 1) / 2)
    )
    if scale == 1:
        return data if is_masked else create_operand(data), options, scale
    left, right = (
        Penalty(l1 and l1 * scale ** (0.5 - beta), l2 and l2 * scale ** (1 - beta))
        for l1, l2 in (options.left_penalty, options.right_penalty)
    )
    scaled = data.divide(scale) if isinstance(data, Masked) else create_operand(data / scale)
    return scaled, replace(options, left_penalty=left, right_penalty=right), scale


def _find_minimum(data: Array | Masked) -> float:
    if not isinstance(data, Masked):
        return float(get_namespace(data).min(data))
    values, weights = get_stored_values(data.array), get_stored_values(data.weights)
    return float(get_namespace(values).min(values[weights > 0]))


def _can_use_float32(data: Dense | Sparse | Masked, options: SolverOptions) -> bool:
    beta = options.beta
    if options.tol < _FLOAT32_TOL:
        return False
    if beta == 0:
        return _find_minimum(data if isinstance(data, Masked) else data.array) > _FLOAT32_RANGE
    # Near 0 and 1 the divergence's formula cancels, and far from them its powers overflow.
    return beta == 1 or 0.1 <= beta <= 0.9 or 1.1 <= beta <= 2


def _convert_operand(data: Dense | Sparse | Masked, dtype: Any) -> Any:
    if data.array.dtype == dtype:
        return data
    if isinstance(data, Masked):
        return data.astype(dtype)
    if isinstance(data, Dense):
        return create_operand(get_namespace(data.array).astype(data.array, dtype))
    return Sparse(data.array.astype(dtype), data.transposed.astype(dtype))
