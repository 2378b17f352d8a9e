"""Choosing a feature space's settings, and measuring its impostors' scores, by cross-fitting."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from facespan._core.probes import ScoreStatistics
from facespan._core.progress import track
from facespan.fitting.samples import Samples
from facespan.fitting.scores import Fold, GalleryScores
from facespan.fitting.space import fit_space
from facespan.recognition.calibration.model import ModelCalibration
from facespan.recognition.calibration.tail import Tail
from facespan.recognition.embedding_scorer import FULL_CREDIT_CLIENTS

_BETWEEN_WEIGHTS, _RIDGES, _HUBNESS_WEIGHTS = (0.15, 1), (0.5, 2, 8), (0, 0.2, 0.4)
"""The candidates."""
_COUNTED_RATE = 1e-3
"""Rarer scores are too few to count, and the tail is extrapolated."""
_GALLERY_COUNTS = {1: 1000, 2: 500, 5: 250, 50: 60}
"""The number of galleries of each size, for each fold and population."""
_POOR_QUALITY = 0.9
"""Above it, the condition's weight has little effect, and so cannot be fitted."""
_CREDIT_GALLERIES, _CREDIT_RATE = (30, 150), 0.01
_LOWEST_GENUINE_RATE = 0.002
_POPULATION_MARGIN = 3
"""One data set cannot show how populations differ, and a pair has no cohort to adapt to. A
threshold from CFP passed 2.7 times its rate on LFW, so the rates of pairs are divided by this."""

type Population = list[tuple[Fold, np.ndarray, np.ndarray]]
"""For each fold, masks of the faces that may be enrolled and of the probes."""


def fit_calibration(samples: Samples, is_euclidean: bool = False) -> ModelCalibration:
    grid = [*product(_BETWEEN_WEIGHTS, _RIDGES)]
    fits = {
        settings: _cross_fit(samples, *settings) for settings in track(grid, "Fitting", len(grid))
    }
    candidates = {
        (settings, weight): _replace_fields(fits[settings], hubness_weight=weight)
        for settings, weight in product(fits, _HUBNESS_WEIGHTS)
    }
    settings, weight = min(candidates, key=lambda key: _measure_miss_rate(candidates[key]))
    folds = candidates[settings, weight]
    folds = _replace_fields(folds, condition_weight=_fit_condition_weight(folds))
    folds = _replace_fields(folds, profile_credit=_fit_profile_credit(folds))
    space = replace(
        fit_space(samples, np.ones(len(samples.people), bool), *settings),
        hubness_weight=weight,
        hubness_mean=float(np.mean([fold.space.hubness_mean for fold in folds])),
        condition_weight=folds[0].space.condition_weight,
        profile_credit=folds[0].space.profile_credit,
    )
    populations = [*_list_populations(folds)]
    statistics, vector_tail = (
        _measure_statistics(populations),
        _fit_vector_tail(populations, is_euclidean),
    )
    if len(populations) == 1:
        pair_tail, *others = statistics.impostor_tails
        pair_tail = Tail(pair_tail).add_margin(_POPULATION_MARGIN).scores
        statistics = statistics._replace(impostor_tails=[pair_tail, *others])
        vector_tail = vector_tail.add_margin(_POPULATION_MARGIN)
    return ModelCalibration(space, statistics, vector_tail)


def _cross_fit(samples: Samples, between_weight: float, ridge: float) -> list[Fold]:
    """Return each half of the people with a space that was fitted on the other half."""
    folds, is_even = [], np.unique(samples.people, return_inverse=True)[1] % 2 == 0
    for half in (is_even, ~is_even):
        space, others = fit_space(samples, ~half, between_weight, ridge), samples.select(half)
        # The clustered people lie nearer to the centroids than others do.
        rows = others.is_enrollable & (others.datasets == 0)
        vectors = space.project_embeddings(others.embeddings[rows])
        hubness = replace(space, hubness_weight=1).compute_hubness(vectors)[:, 0]
        folds.append(Fold(replace(space, hubness_mean=hubness.mean()), others))
    return folds


def _replace_fields(folds: Sequence[Fold], **fields: Any) -> list[Fold]:
    return [Fold(replace(fold.space, **fields), fold.samples) for fold in folds]


def _measure_miss_rate(folds: Sequence[Fold]) -> float:
    """Return the FNMR of clean pairs at `_COUNTED_RATE`, as a geometric mean over folds and
    sets."""
    rates = []
    for fold in folds:
        for dataset in np.unique(fold.samples.datasets):
            rows = fold.samples.is_clean & (fold.samples.datasets == dataset)
            genuine, impostor = fold.score_pairs(rows)
            rates.append(np.mean(genuine < np.quantile(impostor, 1 - _COUNTED_RATE)))
    return np.exp(np.log(np.add(rates, 1e-3)).mean())


def _fit_condition_weight(folds: Sequence[Fold]) -> float:
    """The least at which degraded pairs pass no more often than clean ones."""
    for weight in np.arange(0.05, 1, 0.025):
        passed = []
        for fold in _replace_fields(folds, condition_weight=weight):
            samples, is_poor = fold.samples, fold.records["quality"] < _POOR_QUALITY
            clean = (samples.is_enrollable & (samples.datasets == d) for d in {*samples.datasets})
            threshold = max(np.quantile(fold.score_pairs(r)[1], 1 - _COUNTED_RATE) for r in clean)
            for group in np.unique(samples.groups[~samples.is_clean]):
                passed.append(fold.score_pairs(is_poor & (samples.groups == group))[1] >= threshold)
        if np.concatenate(passed).mean() <= _COUNTED_RATE:
            break
    return float(weight)


def _fit_profile_credit(folds: Sequence[Fold]) -> float:
    """The gap between the impostors' scores of a data set's frontal probes and of its profiles."""
    if not len(datasets := folds[0].samples.datasets[folds[0].samples.is_profile]):
        return 0
    thresholds = []
    for is_profile in (False, True):
        population = _select_population(folds, datasets[0], is_profile)
        draws = _draw_galleries(population, *_CREDIT_GALLERIES)
        thresholds.append(_fit_gallery_tail(draws).get_threshold(_CREDIT_RATE, FULL_CREDIT_CLIENTS))
    return float(max(thresholds[0] - thresholds[1], 0) * folds[0].space.impostor_deviation)


def _select_population(folds: Sequence[Fold], dataset: int, is_profile: bool) -> Population:
    population = []
    for fold in folds:
        rows = fold.samples.is_clean & (fold.samples.datasets == dataset)
        probes = rows & (fold.samples.is_profile == is_profile)
        population.append((fold, rows & ~fold.samples.is_profile, probes))
    return population


def _draw_galleries(population: Population, size: int, count: int) -> list[GalleryScores]:
    return [
        draw
        for fold, enrollable, probes in population
        for draw in fold.draw_galleries(enrollable, probes, size, count)
    ]


def _list_populations(folds: Sequence[Fold]) -> Iterator[Population]:
    """Each stated rate holds for the population whose impostors score highest."""
    samples = folds[0].samples
    for dataset, is_profile in sorted({*zip(samples.datasets, samples.is_profile, strict=True)}):
        yield _select_population(folds, dataset, is_profile)


def _measure_statistics(populations: Sequence[Population]) -> ScoreStatistics:
    fewest = min(len({*f.samples.people[rows]}) for p in populations for f, rows, _ in p)
    # A third of the people at least are left as strangers.
    counts = {min(size, 2 * fewest // 3): count for size, count in _GALLERY_COUNTS.items()}
    tails, genuine = [], []
    for size, count in track(counts.items(), "Measuring", len(counts)):
        by_population = []
        for population in populations:
            draws = _draw_galleries(population, size, count)
            by_population.append(_fit_gallery_tail(draws).scores)
            if np.array_equal(*population[0][1:]):  # Profiles score lower without being misfiled.
                genuine += [draw.genuine[np.isfinite(draw.genuine)] for draw in draws]
        tails.append(np.max(by_population, axis=0).round(3).tolist())
    lowest = float(np.quantile(np.concatenate(genuine), _LOWEST_GENUINE_RATE))
    return ScoreStatistics([*counts], tails, lowest)


def _fit_vector_tail(populations: Sequence[Population], is_euclidean: bool) -> Tail:
    tails = []
    for population in populations:
        scores, people = [], []
        for fold, rows, _ in population:
            labels = fold.samples.people[rows]
            is_impostor = labels[:, None] != labels
            scores.append(fold.score_vectors(rows, is_euclidean)[is_impostor])
            people.append(labels.repeat(is_impostor.sum(axis=1)))
        tails.append(_fit_tail(np.concatenate(scores), np.concatenate(people)).scores)
    return Tail(np.max(tails, axis=0).tolist())


def _fit_gallery_tail(draws: Sequence[GalleryScores]) -> Tail:
    scores = np.concatenate([draw.impostor for draw in draws])
    people = np.concatenate([draw.strangers for draw in draws]).repeat(scores.shape[1])
    return _fit_tail(scores.ravel(), people)


def _fit_tail(scores: np.ndarray, people: np.ndarray) -> Tail:
    return Tail.fit(scores.astype(float), people, float(np.quantile(scores, 1 - _COUNTED_RATE)))
