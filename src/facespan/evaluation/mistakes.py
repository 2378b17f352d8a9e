"""The probes that a method got most confidently wrong."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from facespan.evaluation.claims import Fold
from facespan.io.datasets import Faces
from facespan.protocols import Split, ThreeWaySplit


@dataclass(frozen=True)
class Mistake:
    """Positions in the data set: the probe, and an enrolled photo of each of the two people."""

    probe: int
    impostor: int
    reference: int


def find_worst_mistakes(
    faces: Faces, splits: Sequence[Split | ThreeWaySplit], folds: Sequence[Fold], max_count: int = 6
) -> list[Mistake]:
    """Enrolled probes, by how far someone else's score passes their own."""
    leads: dict[int, tuple[float, int, np.ndarray]] = {}
    person = np.unique(faces.labels, return_inverse=True)[1]
    for split, fold in zip(splits, folds, strict=True):
        if (table := fold.test.to_table()) is None:
            continue
        known = np.flatnonzero(table.truth >= 0)
        scores = np.nan_to_num(table.scores[known], nan=-np.inf)
        lead = scores.max(axis=1) - table.scores[known, table.truth[known]]
        train = np.setdiff1d(split.train, faces.faceless)
        for row in np.flatnonzero(lead > 0):
            competitor = table.claimed[scores[row].argmax()]
            leads.setdefault(int(split.test[known[row]]), (lead[row], competitor, train))

    def find_nearest(probe: int, photos: np.ndarray) -> int:
        gaps = np.abs(faces.images[photos].astype(float) - faces.images[probe])
        return int(photos[gaps.reshape(len(gaps), -1).sum(axis=1).argmin()])

    worst = sorted(leads.items(), key=lambda item: -item[1][0])[:max_count]
    return [
        Mistake(
            probe,
            *(
                find_nearest(probe, train[person[train] == label])
                for label in (competitor, person[probe])
            ),
        )
        for probe, (_, competitor, train) in worst
    ]
