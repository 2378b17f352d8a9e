"""Mapping a gallery's scores to error rates."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from facespan._core.probes import ScoreStatistics
from facespan.recognition.calibration.tail import Tail


@dataclass(frozen=True)
class Calibration:
    strangers: Tail
    """The tail of an impostor's best score."""
    claims: Tail
    """The tail of an impostor's score for one client."""
    tries: float
    """How many times `strangers` applies to the whole gallery."""
    held_out: int = 0
    """How many of the gallery's people it was measured on. With none, it is the prior's."""
    own_scores: list[float | None] = field(default_factory=list)
    """The scores of enrolled people's held-out photos; None where another client scored higher."""

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        tails: dict[str, Any] = {key: Tail(**fields[key]) for key in ("strangers", "claims")}
        return cls(**fields | tails)

    @classmethod
    def from_statistics(cls, statistics: ScoreStatistics, people: int = 1) -> Self:
        """Each client is one more comparison for an impostor. The tail also depends on the number
        of clients, since they are the cohort that normalizes the scores."""
        sizes, by_rate = np.log(statistics.cohort_sizes), np.transpose(statistics.impostor_tails)
        tail = Tail([float(np.interp(np.log(people), sizes, scores)) for scores in by_rate])
        return cls(tail, tail, tries=people)
