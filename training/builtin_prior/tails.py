"""How high strangers score, and how low the right person does, on people the spaces never saw."""

import numpy as np

from facespan._core.probes import InMemoryPhotos, stack_records
from facespan.builtin.extraction import FeatureExtractor
from facespan.builtin.recognizer import Recognizer
from facespan.recognition.calibration.tail import Tail

GALLERIES = {2: 200, 5: 80, 30: 16}
"""So many galleries of each size, in each fold."""
COUNTED_TO = 1e-3
"""Rarer scores are too few to count, and the tail is extrapolated."""
LOWEST_GENUINE = 0.004
"""A photo is doubted if it matches its person's others worse than all but this share do."""


class _PlainRecognizer(Recognizer):
    """Reranking raises no score, so the thresholds are measured without it."""

    _reranker = None


def score_statistics(priors, samples):
    """`priors` are by fold. `samples` are clean, one for each fold."""
    rng, strangers, genuine = np.random.default_rng(0), {size: [] for size in GALLERIES}, []
    for sample in samples:
        describer = FeatureExtractor(priors[sample.fold])
        probes = describer.encode(sample.faces)
        person = np.unique(sample.names, return_inverse=True)[1]
        for size, count in GALLERIES.items():
            for number in range(count):
                photos = 1 + 2 * (number % 2)
                chosen = rng.choice(
                    np.flatnonzero(np.bincount(person) >= photos), size, replace=False
                )
                selected = np.concatenate(
                    [
                        rng.permutation(np.flatnonzero(person == client))[:photos]
                        for client in chosen
                    ]
                )
                enrolled = InMemoryPhotos(
                    np.full(size, photos), stack_records([probes[index] for index in selected])
                )
                recogniser = _PlainRecognizer(describer, enrolled)
                others = rng.permutation(np.flatnonzero(~np.isin(person, chosen)))[:300]
                strangers[size] += [
                    (recogniser.score_clients([probes[index]])[0], index + 10**4 * sample.fold)
                    for index in others
                ]
                for index in (
                    np.setdiff1d(np.flatnonzero(np.isin(person, chosen)), selected)
                    if photos > 1
                    else ()
                ):
                    genuine.append(
                        recogniser.score_clients([probes[index]])[0][chosen == person[index]][0]
                    )
    return {
        "cohort_sizes": [*strangers],
        "impostor_tails": [*map(_fit_tail, strangers.values())],
        "lowest_genuine": round(float(np.quantile(genuine, LOWEST_GENUINE)), 3),
    }


def _fit_tail(actual):
    scores, probes = map(np.array, zip(*actual, strict=True))
    tail = Tail.fit(
        scores.ravel(), probes.repeat(scores.shape[1]), np.quantile(scores, 1 - COUNTED_TO)
    )
    return np.round(tail.scores, 3).tolist()
