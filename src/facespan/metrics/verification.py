"""One-to-one error rates, thresholds and curves."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from facespan._core.errors import InputError
from facespan._core.masks import check_unmasked
from facespan._core.threads import map_threads, split_range

_BATCH_SIZE = 2**17


@dataclass(frozen=True)
class Rates:
    """The error counts and rates at one threshold."""

    threshold: float
    false_matches: int
    impostor_claims: int
    false_non_matches: int
    genuine_claims: int
    failures_to_acquire: int

    @property
    def fmr(self) -> float:
        """The false match rate: the fraction of impostor claims that are accepted."""
        return self.false_matches / self.impostor_claims

    @property
    def fnmr(self) -> float:
        """The false non-match rate: the fraction of genuine claims that are refused."""
        return self.false_non_matches / self.genuine_claims

    @property
    def ter(self) -> float:
        """The total error rate."""
        return self.fmr + self.fnmr

    @property
    def hter(self) -> float:
        """Half the total error rate. At the threshold of `find_equal_error`, this is the EER."""
        return self.ter / 2


@dataclass(frozen=True)
class Curve:
    """Every corner of the ROC and DET curves, by rising threshold. The last accepts nothing."""

    thresholds: np.ndarray
    fmr: np.ndarray
    fnmr: np.ndarray
    equal_error: Rates


def check_threshold(threshold: float) -> float:
    if np.isnan(threshold):
        raise InputError("Expected a number for the threshold, got NaN.")
    return threshold


def error_rates(genuine: ArrayLike, impostor: ArrayLike, threshold: float) -> Rates:
    """The errors when claims are accepted at score ≥ threshold. A score of nan is counted apart.

    Parameters
    ----------
    genuine : array of shape (n_genuine,)
        The scores of true claims.
    impostor : array of shape (n_impostor,)
        The scores of false claims.
    threshold : float
    """
    threshold = check_threshold(threshold)
    return _SortedScores(genuine, impostor).compute_rates(threshold)


def equal_error(genuine: ArrayLike, impostor: ArrayLike) -> Rates:
    """The rates at the threshold where FMR and FNMR come closest; their `hter` is the EER.

    Parameters
    ----------
    genuine : array of shape (n_genuine,)
        The scores of true claims.
    impostor : array of shape (n_impostor,)
        The scores of false claims.
    """
    return _SortedScores(genuine, impostor).find_equal_error()


def threshold_for_fmr(impostor: ArrayLike, rate: float) -> float:
    """The lowest threshold whose FMR on these scores is at most `rate`.

    Parameters
    ----------
    impostor : array of shape (n_impostor,)
        The scores of false claims.
    rate : float
        From 0 to 1.
    """
    scores = _sort_scores(impostor, "impostor")[0]
    allowed = _count_allowed_errors(rate, len(scores))
    return -np.inf if allowed == len(scores) else _get_next_float(scores[-allowed - 1])


def threshold_for_fnmr(genuine: ArrayLike, rate: float) -> float:
    """The highest threshold whose FNMR on these scores is at most `rate`.

    Parameters
    ----------
    genuine : array of shape (n_genuine,)
        The scores of true claims.
    rate : float
        From 0 to 1.
    """
    scores = _sort_scores(genuine, "genuine")[0]
    allowed = _count_allowed_errors(rate, len(scores))
    return np.inf if allowed == len(scores) else float(scores[allowed])


def curve(genuine: ArrayLike, impostor: ArrayLike) -> Curve:
    """The whole trade-off. Points on a straight stretch are left out, which loses nothing.

    Parameters
    ----------
    genuine : array of shape (n_genuine,)
        The scores of true claims.
    impostor : array of shape (n_impostor,)
        The scores of false claims.
    """
    scores = _SortedScores(genuine, impostor)
    thresholds = scores.find_corners()
    fmr, fnmr = np.zeros(len(thresholds)), np.ones(len(thresholds))

    def fill(part: slice) -> None:
        refused = _count_below(scores.impostor, thresholds[part])
        fmr[part] = (len(scores.impostor) - refused) / len(scores.impostor)
        fnmr[part] = _count_below(scores.genuine, thresholds[part]) / len(scores.genuine)

    map_threads(fill, split_range(len(thresholds) - 1, _BATCH_SIZE))
    return Curve(thresholds, fmr, fnmr, scores.find_equal_error())


class _SortedScores:
    def __init__(self, genuine: ArrayLike, impostor: ArrayLike) -> None:
        arrays = [np.asarray(check_unmasked(values)) for values in (genuine, impostor)]
        dtype = np.float32 if all(values.dtype == np.float32 for values in arrays) else np.float64
        jobs = zip(arrays, ("genuine", "impostor"), (dtype, dtype), strict=True)
        (self.genuine, genuine_failures), (self.impostor, impostor_failures) = map_threads(
            lambda job: _sort_scores(*job), jobs
        )
        self.failures = genuine_failures + impostor_failures

    def compute_rates(self, threshold: float) -> Rates:
        # As Python floats, so that float32 scores meet the threshold unrounded.
        missed, refused = (
            bisect_left(scores, threshold, key=float) for scores in (self.genuine, self.impostor)
        )
        impostors, genuines = len(self.impostor), len(self.genuine)
        return Rates(threshold, impostors - refused, impostors, missed, genuines, self.failures)

    def find_equal_error(self) -> Rates:
        def compute_gap(threshold: float) -> int:
            rates = self.compute_rates(float(threshold))
            return (
                rates.false_non_matches * rates.impostor_claims
                - rates.false_matches * rates.genuine_claims
            )

        candidates = [_get_next_float(max(self.genuine[-1], self.impostor[-1]))]
        for scores in (self.genuine, self.impostor):
            crossing = bisect_left(scores, 0, key=compute_gap)
            candidates += scores[max(crossing - 1, 0) : crossing + 1].tolist()
        best = min(
            candidates,
            key=lambda value: (abs(compute_gap(value)), self.compute_rates(value).ter, value),
        )
        # Halfway down to the next score gives the same rates here, and is safer on new scores.
        below = [
            float(scores[count - 1])
            for scores in (self.genuine, self.impostor)
            if (count := bisect_left(scores, best, key=float))
        ]
        halfway = max(below, default=best) / 2 + best / 2
        return self.compute_rates(
            halfway if below and self._round_threshold(halfway) > max(below) else best
        )

    def _round_threshold(self, threshold: float) -> float:
        return float(self.genuine.dtype.type(threshold))

    def find_corners(self) -> np.ndarray:
        """Each score that starts a run of one kind or is tied across kinds, and the next after."""
        smaller, larger = sorted((self.genuine, self.impostor), key=len)
        lowest, highest = min(smaller[0], larger[0]), max(smaller[-1], larger[-1])

        def find_part_corners(part: slice) -> np.ndarray:
            values = smaller[part]
            previous = smaller[part.start - 1 : part.start] if part.start else [lowest]
            following = smaller[part.stop : part.stop + 1] if part.stop < len(smaller) else [np.inf]
            region = np.concatenate([previous, values, following], dtype=smaller.dtype)
            below, up_to = (_count_below(larger, region, side) for side in ("left", "right"))
            starts = (values > region[:-2]) & (up_to[1:-1] > below[:-2])
            above = larger.take(up_to[1:-1], mode="clip")
            ends = (above > values) & (above < region[2:])
            return np.sort(np.concatenate([values[starts], above[ends]]))

        beyond = np.nextafter(highest, smaller.dtype.type(np.inf))
        parts = map_threads(find_part_corners, split_range(len(smaller), _BATCH_SIZE))
        return np.concatenate([[lowest], *parts, [beyond]], dtype=smaller.dtype)


def _count_below(scores: np.ndarray, thresholds: np.ndarray, side: str = "left") -> np.ndarray:
    """`searchsorted`, in only the stretch that matters, which stays in the cache."""
    low, high = scores.searchsorted(thresholds[0]), scores.searchsorted(thresholds[-1], "right")
    return low + scores[low:high].searchsorted(thresholds, side)  # type: ignore[call-overload]


def _sort_scores(scores: ArrayLike, kind: str, dtype: type | None = None) -> tuple[np.ndarray, int]:
    """The scores that are numbers, and how many are not."""
    values = np.asarray(check_unmasked(scores))
    values = values.astype(
        dtype or (np.float32 if values.dtype == np.float32 else float), order="C"
    ).ravel()
    values.sort()
    count = int(values.searchsorted(np.array(np.nan, values.dtype)))
    if not count:
        raise InputError(f"There are no {kind} scores{' but nan' if len(values) else ''}.")
    if np.isinf(values[[0, count - 1]]).any():
        raise InputError(f"Expected finite {kind} scores, or nan for a failure, got infinity.")
    return values[:count], len(values) - count


def _count_allowed_errors(rate: float, total: int) -> int:
    if not 0 <= rate <= 1:
        raise InputError(f"Expected a rate from 0 to 1, got {rate}.")
    return bisect_left(range(total + 1), True, key=lambda errors: errors / total > rate) - 1


def _get_next_float(score: np.floating) -> float:
    return float(np.nextafter(score, np.inf))
