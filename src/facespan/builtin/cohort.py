"""Estimating an impostor's score against a client, from the prior and a cohort.

Two photos score higher when they have the same degradation, whoever is in them. The prior predicts
that offset from each photo alone, with a margin. The probe's scores against other enrolled people
measure it directly, so their weight grows with their number.

The constants were tuned on the prior's training people of LFW, ORL and Yale B.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from statistics import NormalDist

import numpy as np

from facespan.builtin.templates import Templates

COHORT_SIZE = 24
_EXCLUDED_SCORES = 2
"""The best scores may be the probe's own person, even under two names."""
_NO_COHORT_MARGIN = 0.5
"""Standard deviations that are added where there is no cohort, as between two photos, since the
prior may underestimate the offset of an unseen degradation."""
_MARGIN_RAMP = (0.6, 0.85)
"""The range of predicted scores over which that margin comes in."""
_SPREAD_WEIGHT = 1.0
"""False matches come from the upper tail, so a wider spread counts as a higher mean."""
_SPREAD_PRIOR_WEIGHT = 2.0
"""The cohort's spread is shrunk towards 1 by a ridge of this size, which matters among few."""
_PRIOR_ERROR = 0.05
_PRIOR_ERROR_FRACTION = 0.3
"""The standard error of the prior's prediction is a constant plus this fraction of it."""
_MIN_ERROR_FRACTION = 0.5
"""The standard error is at least this fraction of `least_shared`, which is bimodal."""
_NOISE_UPWARDS = 2.0
"""The variance of the level that one other person's score suggests, if that is above the prior."""
_NOISE_DOWNWARDS = 8.0
"""The same if it is below: lowering a threshold takes more evidence than raising it."""
_OBSERVED_GAIN = 1.5
_OBSERVED_SLACK = 2.0
"""The cohort counts as being in one condition up to gain × its people's matches + slack."""
_MEDIAN_ERROR = 0.6
"""Over the root of the cohort's size, it is about the standard error of their matches' median."""
_SAME_CONDITION_GAIN = 1.15
"""Two photos have the cohort's degradation up to this multiple of the cohort's own offset."""
_EXCESS_RAMP = (0.5, 2.0)
"""The cohort's weight falls from 1 to 0 as excess degradation rises over this range."""


def predict_impostor_scores(probes: np.ndarray, templates: Templates) -> np.ndarray:
    """Return the prior's expected impostor scores: (probes × templates)."""
    shared = combine_offsets(probes["shared"][:, None], templates.shared) * templates.stretch
    return np.hypot(shared, templates.space.least_shared)


def combine_offsets(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the score offset of two degradations. It is at most twice the smaller."""
    return 2 * first * second / (first + second + 1e-6)


@dataclass(frozen=True)
class Cohort:
    """One part's templates of up to `COHORT_SIZE` of the people enrolled."""

    templates: Templates

    def estimate_impostor_scores(
        self, probes: np.ndarray, cohort_scores: np.ndarray, clients: Templates
    ) -> np.ndarray:
        """Return (probes × templates of `clients`), given the probes' scores for the cohort."""
        predicted, others = (
            predict_impostor_scores(probes, clients),
            cohort_scores.shape[1] - _EXCLUDED_SCORES,
        )
        probe_offsets = probes["shared"][:, None]
        if others < 1:
            shared = combine_offsets(probe_offsets, clients.shared)
            return predicted + np.interp(shared, _MARGIN_RAMP, [0, _NO_COHORT_MARGIN])
        predicted = predicted + self._surplus
        level = _estimate_level(np.sort(cohort_scores)[:, :others])[:, None]
        size = np.maximum(level, combine_offsets(probe_offsets, self._median_offset))
        error = _PRIOR_ERROR + _PRIOR_ERROR_FRACTION * size
        variance = np.maximum(error, _MIN_ERROR_FRACTION * clients.space.least_shared) ** 2
        # A few people can show that the prior asks too little; it takes more to show the opposite.
        noise = np.where(level > predicted, _NOISE_UPWARDS, _NOISE_DOWNWARDS) / others
        cohort_weight = variance / (variance + noise)
        # The cohort is no evidence for two photos that are both more degraded than it is.
        excess = (
            np.minimum(probe_offsets, clients.shared) - _SAME_CONDITION_GAIN * self._common_offset
        )
        cohort_weight *= np.where(level > predicted, 1, np.interp(excess, _EXCESS_RAMP, [1, 0]))
        return (1 - cohort_weight) * predicted + cohort_weight * np.maximum(level, 0)

    @cached_property
    def _mean_indices(self) -> np.ndarray:
        return self.templates.starts + self.templates.counts - 1

    @cached_property
    def _median_offset(self) -> np.ndarray:
        return np.median(self.templates.shared[self._mean_indices], keepdims=True)

    @cached_property
    def _observed_offset(self) -> float:
        """The median score between the cohort's people."""
        vectors = self.templates.vectors[:, self._mean_indices]
        _, spread, mean = self.templates.space.strangers
        scores = ((vectors @ vectors.mT).mean(axis=0) - mean) / spread
        return max(float(np.median(scores[np.triu_indices(len(scores), 1)])), 0)

    @cached_property
    def _common_offset(self) -> float:
        """The part of the predicted offset that one common degradation of the cohort explains. It
        is 0 if each person's photos are degraded differently."""
        return min(
            float(self._median_offset[0]), _OBSERVED_GAIN * self._observed_offset + _OBSERVED_SLACK
        )

    @cached_property
    def _surplus(self) -> float:
        """The cohort's observed offset beyond the prior's prediction and sampling error."""
        observed = self._observed_offset / np.median(self.templates.stretch[self._mean_indices])
        predicted = np.hypot(self._median_offset[0], self.templates.space.least_shared)
        chance = _MEDIAN_ERROR / np.sqrt(len(self._mean_indices))
        return max(float(observed - predicted - chance), 0)


def _estimate_level(lowest: np.ndarray) -> np.ndarray:
    """Estimate each row's impostor level by a line through the Q-Q plot of its lowest scores."""
    expected = _get_normal_quantiles(lowest.shape[1])
    centered = expected - expected.mean()
    slope = np.vecdot(lowest, centered) + _SPREAD_PRIOR_WEIGHT
    spread = slope / (centered @ centered + _SPREAD_PRIOR_WEIGHT)
    return lowest.mean(axis=1) - spread * expected.mean() + _SPREAD_WEIGHT * (spread - 1)


@cache
def _get_normal_quantiles(count: int) -> np.ndarray:
    """Blom's estimate of the lowest `count` of `count + _LEFT_OUT` standard normal values."""
    shares = (np.arange(1, count + 1) - 3 / 8) / (count + _EXCLUDED_SCORES + 1 / 4)
    return np.array([NormalDist().inv_cdf(share) for share in shares])
