"""The least-squares driver: improve each factor in turn until the error stops falling."""

from functools import reduce
from operator import add

from facespan._core.arrays import Array, compute_inner_product
from facespan._core.threads import map_threads
from facespan.decomposition.solvers.balancing import find_balancing_scales, find_optimal_scales
from facespan.decomposition.solvers.history import LossHistory
from facespan.decomposition.solvers.operands import Operand, split_rows
from facespan.decomposition.solvers.problem import Factors, SolverOptions
from facespan.decomposition.solvers.updates import SOLVERS, Factor

_BALANCE_EVERY = 4
"""The norms of an unpenalized component's two factors diverge slowly."""


def alternate(
    data: Operand, start: Factors, energy: float, options: SolverOptions, window: int
) -> Factors:
    """Go on from `start`, to at most `max_iter` steps in all. `energy` is the sum of squares."""
    if start.steps >= options.max_iter:
        return start
    factor_class = SOLVERS[options.solver]
    left, right = (
        factor_class(start.left, options.left_penalty),
        factor_class(start.right, options.right_penalty),
    )
    history, transposed = LossHistory(options.tol, energy, window), data.T
    right_gram = right.extrapolated @ right.extrapolated.T
    for step in range(options.max_iter - start.steps):
        momentum = history.momentum
        left_gram, _ = _update_factor(left, data, right.extrapolated, right_gram, momentum)
        right_gram, model_product = _update_factor(
            right, transposed, left.extrapolated, left_gram, momentum
        )
        loss = energy - 2 * model_product + compute_inner_product(left_gram, right_gram)
        loss += left.penalty.compute_cost(left.extrapolated) + right.penalty.compute_cost(
            right.extrapolated
        )
        if history.record_loss(loss):
            left.reset_extrapolation()
            right.reset_extrapolation()
            right_gram = right.extrapolated @ right.extrapolated.T
        if history.converged:
            break
        scales = None
        if options.is_penalized and options.solver != "mu":
            scales = find_optimal_scales(
                left.extrapolated, right.extrapolated, left.penalty, right.penalty
            )
        elif not options.is_penalized and step % _BALANCE_EVERY == 0:
            scales = find_balancing_scales(left_gram, right_gram)
        if scales is not None:
            left.rescale(scales)
            right.rescale(1 / scales)
            right_gram = right_gram / scales / scales.T
    steps, share = start.steps + len(history.losses), history.losses[-1] / (energy or 1)
    return Factors(left.extrapolated, right.value, steps, history.converged, share)


def _update_factor(
    factor: Factor, data: Operand, other: Array, gram: Array, momentum: float
) -> tuple[Array, float]:
    """Update `factor`. Returns its Gram matrix, and the inner product of the model and the data."""
    product = data.bind(other)

    def visit(part: slice) -> tuple[Array, float]:
        cross = product(part)
        factor.update(part, gram, cross, momentum)
        new = factor.extrapolated[:, part]
        return new @ new.T, compute_inner_product(new, cross)

    grams, model_products = zip(*map_threads(visit, split_rows(data, other)), strict=True)
    return reduce(add, grams), sum(model_products)
