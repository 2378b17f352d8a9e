"""A paper's claims, each judged from a run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from facespan.metrics.intervals import get_central_interval, resample_totals
from facespan.reports.page import Section
from facespan.reports.tables import TextTable


@dataclass(frozen=True)
class Finding:
    claim: str
    holds: bool
    evidence: str
    certain: bool = True
    """Whether the 95% interval lies wholly on one side."""

    @property
    def verdict(self) -> str:
        return ("holds" if self.holds else "does not hold") + (
            "" if self.certain else ", within noise"
        )

    def to_record(self) -> dict[str, Any]:
        return {
            "claim": self.claim,
            "holds": self.holds,
            "verdict": self.verdict,
            "evidence": self.evidence,
        }


def append_resamples(by_person: np.ndarray) -> np.ndarray:
    """The mean over people, and then its resamples. Differences of these are paired."""
    return np.append(by_person.mean(), resample_totals(by_person) / len(by_person))


def check_gain(
    claim: str, measure: str, gains: np.ndarray, holds: Callable[[float], bool] = (0.0).__lt__
) -> Finding:
    """`gains` is the gain measured, and then its resamples. By default it must be above 0."""
    mean, (low, high) = float(gains[0]), get_central_interval(gains[1:])
    evidence = f"{measure}: {100 * mean:+.2f} points ({100 * low:+.2f} to {100 * high:+.2f})"
    return Finding(claim, holds(mean), evidence, holds(low) == holds(high) == holds(mean))


def build_claims_section(claims: Sequence[Finding]) -> Section:
    rows = [[claim.claim, claim.verdict, claim.evidence] for claim in claims]
    text = "Judged on this run. The ranges are 95% intervals, from resampling people."
    return Section(
        "The paper's claims", text, TextTable(["Claim", "Verdict", "Evidence"], rows, (0, 1, 2))
    )
