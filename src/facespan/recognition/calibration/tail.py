"""The upper tail of impostor scores."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from facespan._core.errors import InputError, truncate_text

RATES = np.logspace(0, -9, 55)
"""Six for each power of ten. A lower rate for one comparison cannot be promised."""


def check_rate_range(name: str, rate: object, lowest: float = 1e-6) -> None:
    if not (isinstance(rate, Real) and lowest <= float(rate) <= 0.5):
        limit = np.format_float_positional(lowest)
        raise InputError(
            f"Expected a {name.replace('_', ' ')} from {limit} to 0.5, "
            f"such as 0.01 for 1%, got {truncate_text(str(rate))}"
        )


def check_rate(rate: float, comparison_count: float) -> None:
    """Refuse a stranger rate that the tail does not reach for `comparison_count` people."""
    if rate < (lowest := RATES[-1] * comparison_count) * (1 - 1e-6):
        raise InputError(
            f"A stranger rate of {rate:g} cannot be met among this many people; "
            f"the lowest that can is {lowest:.6g}"
        )


@dataclass(frozen=True)
class Tail:
    scores: list[float]
    """For each of `RATES`, the score that this fraction of impostor comparisons reaches."""

    @classmethod
    def fit(cls, scores: np.ndarray, people: np.ndarray, start: float) -> Tail:
        """Use empirical quantiles up to `start`, and a Lomax tail above it.

        That is an exponential tail with an uncertain rate. One person's photos count as one
        observation, so fewer people give a heavier tail.
        """
        is_in_tail = scores >= start
        fraction, person_count = is_in_tail.mean(), len(np.unique(people[is_in_tail]))
        # The floors keep the tail rising when all the scores are equal.
        excess = max(np.mean(scores[is_in_tail] - start), 1e-6 * abs(start), 1e-30)
        fitted = start + person_count * excess * ((fraction / RATES) ** (1 / person_count) - 1)
        counted = np.minimum(np.quantile(scores, 1 - RATES), start)
        return cls(np.where(fraction > RATES, fitted, counted).tolist())

    def get_rate(self, score: float, comparison_count: float = 1) -> float:
        """Return the probability that any of `comparison_count` comparisons reaches `score`."""
        single_rate = np.exp(np.interp(score, self.scores, np.log(RATES)))
        return (
            1.0 if single_rate >= 1 else float(-np.expm1(comparison_count * np.log1p(-single_rate)))
        )

    def get_threshold(self, rate: float, comparison_count: float = 1) -> float:
        single_rate = -np.expm1(np.log1p(-rate) / comparison_count)
        return float(np.interp(-np.log(single_rate), -np.log(RATES), self.scores))

    def add_margin(self, factor: float) -> Tail:
        """Return a tail whose threshold for a rate is this one's for that rate over `factor`."""
        return Tail([self.get_threshold(min(rate / factor, 0.5)) for rate in RATES])
