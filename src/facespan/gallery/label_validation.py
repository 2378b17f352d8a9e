"""Spot photos that may be filed under the wrong name, and names that may be of one person."""

from collections.abc import Iterator

import numpy as np

from facespan._core.grouping import get_group_starts
from facespan._core.probes import Probe, to_unit_length
from facespan._core.progress import track
from facespan._core.threads import limit_blas_threads, map_threads, sample_evenly, split_range
from facespan.gallery.engine import Engine

_MAX_CHECKED = 1000
"""A larger enrolment has only its most suspect photos and people scored in full."""
_FALSE_ALARM_RATE = 0.002
"""The false match rate at which a photo counts as another person's."""
_MIN_MARGIN = 1.0
"""In standard deviations, the margin by which another client must beat a photo's own."""
_MIN_CLEAN_QUALITY = 0.8
"""Below this quality, a photo may be unlike its person's others for that reason alone."""
_PHOTOS_COMPARED = 3
"""The photos of each of two people that are compared: the fewest that give a majority."""
_ROWS_PER_BATCH = 128


def validate_labels(engine: Engine, titles: dict[int, str]) -> list[str]:
    """A message for each. `titles` has the new photos' titles by their ids."""
    validator = _LabelValidator(engine)
    new = np.flatnonzero(np.isin(engine.snapshot.ids, [*titles]))
    with limit_blas_threads():
        duplicates = dict(validator.find_duplicate_people(np.unique(engine.snapshot.clients[new])))
        return [
            *dict.fromkeys(duplicates.values()),
            *validator.find_mislabeled(new, titles, set(duplicates)),
        ]


class _LabelValidator:
    def __init__(self, engine: Engine) -> None:
        self._scorer, self._snapshot = engine.scorer, engine.snapshot
        self._names, self._counts = engine.snapshot.names, engine.snapshot.counts
        self._starts, calibration = get_group_starts(self._counts), engine.calibration
        self._match_threshold = calibration.strangers.get_threshold(
            _FALSE_ALARM_RATE, calibration.tries
        )
        self._mismatch_threshold = engine.encoder.statistics.lowest_genuine
        self._vectors = engine.scorer.load_vectors()
        self._sums = np.add.reduceat(self._vectors, self._starts)
        self._means = to_unit_length(self._sums.copy())

    def find_duplicate_people(self, clients: np.ndarray) -> Iterator[tuple[tuple[int, int], str]]:
        """Yield, in both orders, pairs of clients most of whose photos match the other."""
        if len(self._names) < 2:
            return
        competitors, similarities = self._find_nearest_others(self._means[clients], clients)
        suspects = np.sort(np.argsort(-similarities)[:_MAX_CHECKED])
        pairs = dict.fromkeys(
            tuple(sorted(pair))
            for pair in zip(clients[suspects], competitors[suspects], strict=True)
        )
        for a, b in track(pairs, "Comparing people", len(pairs)):
            first, second = self._names[a], self._names[b]
            if self._is_same_person(a, b) and self._is_same_person(b, a):
                note = (
                    f"{first!r} and {second!r} look like one person; if so, rename one to the other"
                )
                yield from (((a, b), note), ((b, a), note))

    def find_mislabeled(
        self, new: np.ndarray, titles: dict[int, str], duplicates: set[tuple[int, int]]
    ) -> Iterator[str]:
        clients = self._snapshot.clients
        new = new[self._counts[clients[new]] > 1]
        vectors = self._vectors[new]
        similarities = np.vecdot(vectors, to_unit_length(self._sums[clients[new]] - vectors))
        suspects = np.sort(np.argsort(similarities)[:_MAX_CHECKED])
        competitors, _ = self._find_nearest_others(vectors[suspects], clients[new[suspects]])
        checked = zip(
            new[suspects], competitors, self._scorer.load_probes(new[suspects]), strict=True
        )
        reported_clients = set()
        for photo, competitor, probe in track(checked, "Checking names", len(suspects)):
            client, title = clients[photo], titles[self._snapshot.ids[photo]]
            genuine_score, name = (
                self._scorer.score_claim(probe, client, without=photo),
                self._names[client],
            )
            if genuine_score >= self._match_threshold:
                continue
            if (
                competitor != client
                and (client, competitor) not in duplicates
                and self._is_better_match(probe, competitor, genuine_score)
            ):
                other_name = self._names[competitor]
                yield f"{title}: enrolled as {name!r}, but looks more like {other_name!r}"
            elif (
                genuine_score < self._mismatch_threshold
                and probe.quality >= _MIN_CLEAN_QUALITY
                and client not in reported_clients
            ):
                if self._counts[client] == 2:  # Either may be the wrong one.
                    reported_clients.add(client)
                others = "photo" if self._counts[client] == 2 else "photos"
                yield f"{title}: enrolled as {name!r}, but does not look like their other {others}"

    def _is_better_match(self, probe: Probe, competitor: int, genuine_score: float) -> bool:
        return self._scorer.score_claim(probe, competitor) >= max(
            self._match_threshold, genuine_score + _MIN_MARGIN
        )

    def _is_same_person(self, client: int, other: int) -> bool:
        photos = sample_evenly(
            self._starts[client] + np.arange(self._counts[client]), _PHOTOS_COMPARED
        )
        scores = [
            self._scorer.score_claim(probe, other) for probe in self._scorer.load_probes(photos)
        ]
        return 2 * sum(score >= self._match_threshold for score in scores) > len(scores)

    def _find_nearest_others(
        self, vectors: np.ndarray, excluded: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's most similar client other than `excluded`, and the similarity."""

        def find_nearest(rows: slice) -> tuple[np.ndarray, np.ndarray]:
            similarities = vectors[rows] @ self._means.T
            similarities[np.arange(len(similarities)), excluded[rows]] = -np.inf
            return similarities.argmax(axis=1), similarities.max(axis=1)

        clients, similarities = zip(
            *map_threads(find_nearest, split_range(len(vectors), _ROWS_PER_BATCH)), strict=True
        )
        return np.concatenate(clients), np.concatenate(similarities)
