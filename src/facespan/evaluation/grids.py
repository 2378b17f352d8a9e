"""Choosing modular 2DPCA's block grid by cross-validation, which Yuan and Wu leave open."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from facespan import metrics, protocols
from facespan._core.errors import InputError
from facespan._core.progress import track
from facespan.decomposition.modular import Modular2DPCA
from facespan.evaluation.experiment import run_experiment
from facespan.evaluation.summary import summarize_folds
from facespan.io.datasets import Faces
from facespan.matching.discriminant import ClientSpecificDiscriminant
from facespan.recognition.pipeline import build_pipeline

GRIDS = ((1, 1), (1, 4), (2, 2), (4, 1), (4, 4), (7, 4), (8, 4), (14, 4))
RANKS = (1, 2, 4, 8, 16, 32)


@dataclass(frozen=True)
class GridSearch:
    grids: Sequence[tuple[int, int]]
    ranks: Sequence[int]
    errors: np.ndarray
    """(grids × ranks) equal error rates; NaN where the rank passes the height of a block."""
    best: tuple[tuple[int, int], int]
    best_interval: tuple[float, float]

    def verdict(self) -> str:
        """Describe in a few sentences how much the choice of grid matters."""
        (rows, columns), rank = self.best
        grid_errors = np.nanmin(self.errors, axis=1)
        low, high = self.best_interval
        matters = "does matter" if grid_errors.max() > high else "does not measurably matter"
        return (
            f"The best setting is {rows}×{columns} blocks with r = {rank}: a cross-validated EER "
            f"of {grid_errors.min():.1%} (95% interval {low:.1%} to {high:.1%}). With r tuned for "
            f"each, the worst grid has {grid_errors.max():.1%}, so the grid {matters} here. "
            f"A badly chosen r costs up to {np.nanmax(self.errors):.1%}."
        )


def search_grids(
    images: np.ndarray,
    labels: np.ndarray,
    grids: Sequence[tuple[int, int]] = GRIDS,
    ranks: Sequence[int] = RANKS,
    repeats: int = 4,
) -> GridSearch:
    """Cross-validate modular 2DPCA with CSKDA. Give it training photos only.

    Parameters
    ----------
    images : array of shape (n_photos, height, width)
    labels : array of shape (n_photos,)
        The person in each photo.
    grids : sequence of (rows, columns)
        The block grids to try; by default eight, from 1×1 to 14×4.
    ranks : sequence of int
        The values of r to try; by default the powers of 2 up to 32.
    repeats : int, default 4
        The number of random splits.
    """
    median_count = int(np.median(np.unique(labels, return_counts=True)[1]))
    if median_count < 2:
        raise InputError("Searching the grid needs two training photos or more of most people")
    splits = protocols.random_k(labels, (median_count + 1) // 2, repeats)
    faces = Faces(images, np.asarray(labels), [Path()] * len(labels))
    errors = np.full((len(grids), len(ranks)), np.nan)
    cells = list(product(range(len(grids)), range(len(ranks))))
    for row, column in track(cells, "Searching grids", len(cells)):
        if ranks[column] <= -(-images.shape[1] // grids[row][0]):
            features = Modular2DPCA(grids[row], ranks[column])
            folds = run_experiment(
                build_pipeline(features, ClientSpecificDiscriminant()), faces, splits
            )
            pooled = zip(*((fold.test.genuine, fold.test.impostor) for fold in folds), strict=True)
            errors[row, column] = metrics.equal_error(*map(np.concatenate, pooled)).hter
            if errors[row, column] <= np.nanmin(errors):
                best, best_folds = (grids[row], ranks[column]), folds
    return GridSearch(
        grids, ranks, errors, best, summarize_folds("", best_folds).figures["eer_interval"]
    )
