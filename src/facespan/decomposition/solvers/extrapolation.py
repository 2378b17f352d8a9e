"""The driver for factors whose half-step evaluates the model: under a mask or a divergence."""

from typing import Any, Protocol

from facespan._core.arrays import Array
from facespan.decomposition.solvers.balancing import find_optimal_scales
from facespan.decomposition.solvers.history import LossHistory
from facespan.decomposition.solvers.problem import Factors, SolverOptions
from facespan.decomposition.solvers.updates import Penalty


class ExtrapolatedFactor(Protocol):
    extrapolated: Array
    penalty: Penalty

    def update(self, data: Any, other: Array, momentum: float, with_loss: bool) -> float:
        """Returns the divergence before the update, if that is asked for."""

    def rescale(self, by: Array) -> None: ...

    def get_result(self) -> Array: ...


def iterate_factors(
    data: Any,
    factors: tuple[ExtrapolatedFactor, ExtrapolatedFactor],
    history: LossHistory,
    options: SolverOptions,
    size: float,
    fixed_right: bool = False,
) -> Factors:
    """`size` is what the result's loss is given as a fraction of."""
    (left, right), momentum = factors, 0.0
    for _ in range(options.max_iter):
        loss = left.penalty.compute_cost(left.extrapolated) + right.penalty.compute_cost(
            right.extrapolated
        )
        loss += 2 * left.update(data, right.extrapolated, momentum, with_loss=True)
        if not fixed_right:
            right.update(data.T, left.extrapolated, momentum, with_loss=False)
            scales = find_optimal_scales(
                left.extrapolated, right.extrapolated, left.penalty, right.penalty
            )
            if scales is not None:
                left.rescale(scales)
                right.rescale(1 / scales)
        momentum = 0.0 if history.record_loss(loss) else history.momentum
        if history.converged:
            break
    steps, fraction = len(history.losses), history.losses[-1] / (size or 1)
    return Factors(left.get_result(), right.get_result(), steps, history.converged, fraction)
