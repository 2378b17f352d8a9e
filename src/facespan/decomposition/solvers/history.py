"""The extrapolation schedule and the stopping rule."""

from math import inf

_HORIZON = 25
"""With this many steps, a `tol` of 1e-4 ends about as close as scikit-learn's does."""
_NEAR_EXACT = 300
"""The scale is at most this multiple of the loss, so that nearly exact fits continue."""

# Ang and Gillis's schedule. The values were tuned on the benchmark's tuning matrices.
_FIRST_MOMENTUM = 0.6
_GROWTH = 1.05
_CEILING_GROWTH = 1.02
_BACKOFF = 1.5


class LossHistory:
    """A fit has converged when 25 more steps, at the rate of the last `window`, would reduce the
    loss by less than `tol` × `scale`. For least squares, `scale` is the data's sum of squares."""

    def __init__(self, tol: float, scale: float, window: int) -> None:
        self._tol, self._scale, self._window = tol, scale, window
        self._momentum, self._ceiling = _FIRST_MOMENTUM, 1.0
        self.losses: list[float] = []

    @property
    def momentum(self) -> float:
        """0 for the first step, whose direction predicts little."""
        return self._momentum if self.losses else 0.0

    def record_loss(self, loss: float) -> bool:
        """Record a step. After one that raised the loss, never again push that hard."""
        has_increased = loss > (self.losses[-1] if self.losses else inf)
        self.losses.append(loss)
        if has_increased:
            self._momentum, self._ceiling = self._momentum / _BACKOFF, self._momentum
        else:
            self._momentum = min(self._ceiling, self._momentum * _GROWTH)
            self._ceiling = min(1.0, self._ceiling * _CEILING_GROWTH)
        return has_increased

    @property
    def converged(self) -> bool:
        recent = self.losses[-self._window - 1 :]
        if len(recent) <= self._window or not self._tol:
            return False
        # A loss this small is rounding, and may even be negative.
        loss = max(recent[-1], 1e-14 * self._scale)
        scale = min(self._scale, _NEAR_EXACT * loss)
        rate = (max(recent) - min(recent)) / self._window
        return _HORIZON * rate <= self._tol * scale
