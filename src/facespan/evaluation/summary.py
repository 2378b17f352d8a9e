"""Computing the error rates that the commands report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from facespan import metrics
from facespan._core.errors import InputError
from facespan.evaluation.claims import Claims, Fold, Table

Figures = dict[str, Any]
ThresholdRule = Callable[[Claims], float]


@dataclass(frozen=True)
class Summary:
    name: str
    figures: Figures
    """Flat, and ready for JSON. A key that ends in `_interval` holds a 95% interval."""
    genuine: np.ndarray
    impostor: np.ndarray
    curve: metrics.Curve
    cmc: np.ndarray | None
    thresholds: Sequence[float] = ()
    """Each fold's threshold: the protocol's, or else that of the equal error."""


def find_eer_threshold(claims: Claims) -> float:
    return metrics.equal_error(claims.genuine, claims.impostor).threshold


def summarize_folds(
    name: str,
    folds: Sequence[Fold],
    rule: ThresholdRule | None = None,
    stranger_rate: float | None = None,
) -> Summary:
    """Pool the folds' test claims.

    Each fold's threshold comes from its evaluation claims: by `rule`, by default at the equal
    error; or for an open set, at `stranger_rate`. Without such claims, `rule` sees the test's.
    """
    tests = [fold.test for fold in folds]
    genuine, impostor = (np.concatenate([getattr(t, kind) for t in tests]) for kind in _KINDS)
    curve = metrics.curve(genuine, impostor)
    equal, people = curve.equal_error, _list_claimants(tests)
    figures: Figures = {"name": name}
    tables = [table for test in tests if (table := test.to_table()) is not None]
    ranked = len(tables) == len(tests)
    if ranked:
        is_error = [metrics.ranks(table.scores, table.truth) > 1 for table in tables]
        figures |= _measure_rate("rank1_error", is_error, _list_probe_people(tables, known=True))
        figures["rank1"] = 1 - figures["rank1_error"]
    figures |= {"eer": equal.hter, "eer_threshold": equal.threshold}
    if people:
        figures["eer_interval"] = metrics.eer_interval(genuine, impostor, people[0], people[1])

    thresholds = [equal.threshold] * len(folds)
    if stranger_rate is not None:
        thresholds = [_choose_open_set_threshold(fold, stranger_rate) for fold in folds]
        figures |= _measure_open_set(tables, thresholds)
    elif rule or folds[0].evaluation:
        thresholds = [(rule or find_eer_threshold)(fold.evaluation or fold.test) for fold in folds]
        figures |= _measure_verification(tests, thresholds)
    figures |= {
        "genuine_claims": equal.genuine_claims,
        "impostor_claims": equal.impostor_claims,
        "failures_to_acquire": equal.failures_to_acquire,
    }
    for timing in ("fit_seconds", "probe_seconds"):
        if getattr(folds[0], timing) is not None:
            figures[timing] = float(np.mean([getattr(fold, timing) for fold in folds]))
    cmc = np.mean([metrics.cmc(t.scores, t.truth) for t in tables], axis=0) if ranked else None
    return Summary(name, figures, genuine, impostor, curve, cmc, thresholds)


_KINDS = ("genuine", "impostor")


def _list_claimants(tests: list[Claims]) -> list[np.ndarray]:
    """Return the people behind the genuine and the impostor claims, or [] if they are unknown."""
    known = [(test.identities.person, test.is_genuine) for test in tests if test.identities]
    if len(known) < len(tests):
        return []
    return [
        np.concatenate([claimants[is_genuine == kind] for claimants, is_genuine in known])
        for kind in (True, False)
    ]


def _list_probe_people(tables: list[Table], known: bool) -> list[np.ndarray]:
    return [table.person[(table.truth >= 0) == known] for table in tables]


def _measure_rate(key: str, errors: Sequence[np.ndarray], people: Sequence[np.ndarray]) -> Figures:
    is_error = np.concatenate(errors)
    figures: Figures = {key: float(is_error.mean())}
    if people:
        figures[f"{key}_interval"] = metrics.rate_interval(is_error, np.concatenate(people))
    return figures


def _measure_verification(tests: list[Claims], thresholds: list[float]) -> Figures:
    figures: Figures = {"threshold": float(np.mean(thresholds))}
    for key, count, genuine in (
        ("fmr", "false_matches", False),
        ("fnmr", "false_non_matches", True),
    ):
        errors, people = [], []
        for test, threshold in zip(tests, thresholds, strict=True):
            counted = (test.is_genuine == genuine) & ~np.isnan(test.scores)
            errors.append((test.scores[counted] >= np.float64(threshold)) != genuine)
            people += [test.identities.person[counted]] if test.identities else []
        figures |= _measure_rate(key, errors, people) | {count: int(sum(map(np.sum, errors)))}
    ter = figures["fmr"] + figures["fnmr"]
    return figures | {"ter": ter, "hter": ter / 2}


def _choose_open_set_threshold(fold: Fold, rate: float) -> float:
    if (table := fold.evaluation.to_table() if fold.evaluation else None) is None:
        raise InputError("An open set needs strangers on whom to set the threshold.")
    return metrics.threshold_for_fpir(table.scores[table.truth < 0], rate)


def _measure_open_set(tables: list[Table], thresholds: list[float]) -> Figures:
    errors = (
        metrics.open_set_errors(table.scores, table.truth, threshold)
        for table, threshold in zip(tables, thresholds, strict=True)
    )
    named, missed = zip(*errors, strict=True)
    return (
        {"threshold": float(np.mean(thresholds))}
        | _measure_rate("fpir", named, _list_probe_people(tables, known=False))
        | _measure_rate("fnir", missed, _list_probe_people(tables, known=True))
    )
