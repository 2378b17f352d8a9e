"""A solver's options and its result."""

from dataclasses import dataclass, replace

from facespan._core.arrays import Array, convert_like
from facespan.decomposition.solvers.updates import NO_PENALTY, Penalty


@dataclass(frozen=True)
class SolverOptions:
    """`LossHistory` defines `tol`."""

    solver: str = "hals"
    tol: float = 1e-4
    max_iter: int = 200
    left_penalty: Penalty = NO_PENALTY
    right_penalty: Penalty = NO_PENALTY
    beta: float = 2.0

    @property
    def is_penalized(self) -> bool:
        return (self.left_penalty, self.right_penalty) != (NO_PENALTY, NO_PENALTY)


@dataclass(frozen=True)
class Factors:
    """data ≈ leftᵀ · right, and how far the solver has come with them."""

    left: Array
    right: Array
    steps: int = 0
    converged: bool = False
    relative_loss: float = 1.0
    """The squared error, with any penalties, as a fraction of the data's sum of squares."""

    @property
    def T(self) -> Factors:
        return replace(self, left=self.right, right=self.left)

    def convert_like(self, reference: Array, scale: float = 1.0) -> Factors:
        """Convert both factors to the type of `reference`, and multiply each by `scale`."""
        left, right = (
            convert_like(f if scale == 1 else f * scale, reference) for f in (self.left, self.right)
        )
        return replace(self, left=left, right=right)
