"""One part's templates of some clients, and how well a probe matches each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from facespan._core.grouping import get_group_starts
from facespan._core.probes import to_unit_length
from facespan._core.threads import split_range
from facespan.builtin.parts import Part
from facespan.builtin.prior import Space

MAX_TEMPLATES = 8
"""A client with more photos has their most similar ones averaged."""
_BLOCK_INVERSE_TEMPERATURE = 3.0
"""Blocks are pooled as exp(this × cosine), which gives an occluded block little weight."""
_TEMPLATE_INVERSE_TEMPERATURE = 3.0
"""The same for a client's templates. Near the thresholds, the density of impostor scores falls at
about this rate, so more photos of a client do not raise the false match rate."""
_MIN_WEIGHT = np.float32(0.01)
"""A photo's weight is its squared quality plus this, so that the weights never sum to 0."""
_MIN_MEAN_NORM = 0.3
"""The mean of photos that have nearly nothing in common is stretched no more than from here."""
_TILE_SIZE = 256


@dataclass(frozen=True)
class Templates:
    """The templates of each client: their photos, and then the mean if there are several."""

    part: Part
    space: Space
    columns: np.ndarray
    """(blocks × dimensions × templates), which BLAS multiplies faster than the transpose."""
    shared: np.ndarray
    stretch: np.ndarray
    """The factor that renormalizes a mean of photos, which also scales their score offset."""
    quality: np.ndarray
    counts: np.ndarray
    """The number of templates of each client."""

    @classmethod
    def from_records(cls, part: Part, space: Space, photos: np.ndarray, counts: np.ndarray) -> Self:
        """`photos` holds this part's field of the clients' records, client by client."""
        vectors, groups, templates = photos["vector"].astype(np.float32), [], []
        for start, count in zip(get_group_starts(counts).tolist(), counts.tolist(), strict=True):
            client_groups = _group_photos(vectors[start : start + count])
            groups += [start + members for members in client_groups]
            templates.append(len(client_groups))
        members, starts = np.concatenate(groups), get_group_starts(np.array([*map(len, groups)]))
        weights = np.square(photos["quality"][members]) + _MIN_WEIGHT
        weights /= np.add.reduceat(weights, starts).repeat([*map(len, groups)])

        def average_rows(values: np.ndarray) -> np.ndarray:
            return np.add.reduceat((values[members].T * weights).T, starts)

        means = average_rows(vectors)
        lengths = np.sqrt(np.vecdot(means, means).mean(axis=1)).clip(_MIN_MEAN_NORM)
        means = to_unit_length(means)
        return cls(
            part,
            space,
            np.ascontiguousarray(means.transpose(1, 2, 0)),
            average_rows(photos["shared"]),
            1 / lengths,
            average_rows(photos["quality"]),
            np.array(templates),
        )

    @staticmethod
    def concatenate(batches: Sequence[Templates]) -> Templates:
        fields = ("shared", "stretch", "quality", "counts")
        rows: dict[str, Any] = {
            name: np.concatenate([getattr(batch, name) for batch in batches]) for name in fields
        }
        return replace(
            batches[0], columns=np.concatenate([batch.columns for batch in batches], 2), **rows
        )

    @property
    def vectors(self) -> np.ndarray:
        """(blocks × templates × dimensions)"""
        return self.columns.mT

    @cached_property
    def starts(self) -> np.ndarray:
        return get_group_starts(self.counts)

    @cached_property
    def best_quality(self) -> np.ndarray:
        """The highest quality among each client's templates."""
        return np.maximum.reduceat(self.quality, self.starts)

    def compute_standard_scores(self, views: Sequence[np.ndarray]) -> np.ndarray:
        """(probes × templates), in standard deviations of strangers' matches on clean photos."""
        average_rows, spread, _ = self.space.strangers
        return (match_blocks(self.part, views, self.vectors) - average_rows) / spread

    def pool_by_client(self, scores: np.ndarray) -> np.ndarray:
        """Pool (probes × templates) into (probes × clients) with a soft maximum."""
        sharpened = np.exp(_TEMPLATE_INVERSE_TEMPERATURE * scores.astype(float))
        means = np.add.reduceat(sharpened, self.starts, axis=1) / self.counts
        return np.log(means) / _TEMPLATE_INVERSE_TEMPERATURE


def match_blocks(part: Part, probes: Iterable[np.ndarray], vectors: np.ndarray) -> np.ndarray:
    """(probes × templates). Each block takes its best shift, and a face its better mirror image."""
    by_block, tile_scores = [views.swapaxes(0, 1) for views in probes], []
    blocks, mirrors, shifts, _ = by_block[0].shape
    for tile in split_range(vectors.shape[1], _TILE_SIZE):
        best = np.empty((len(by_block), blocks, mirrors, tile.stop - tile.start), np.float32)
        costs = part.costs[:shifts, None].repeat(best.shape[-1], axis=1)  # Broadcasting is slower.
        for views, probe_best in zip(by_block, best, strict=True):
            cosines = views.reshape(blocks, mirrors * shifts, -1) @ vectors[:, tile].mT
            cosines = cosines.reshape(blocks, mirrors, shifts, -1)
            cosines -= costs
            cosines.max(axis=2, out=probe_best)
        tile_scores.append(np.exp(_BLOCK_INVERSE_TEMPERATURE * best).mean(axis=1).max(axis=1))
    return np.log(np.concatenate(tile_scores, axis=1)) / _BLOCK_INVERSE_TEMPERATURE


def _group_photos(vectors: np.ndarray) -> list[np.ndarray]:
    """The photos in each of one client's templates."""
    indices = np.arange(len(vectors))
    if len(vectors) <= MAX_TEMPLATES:
        return [*indices[:, None], indices][: 1 if len(vectors) == 1 else None]
    # Cluster the photos around seeds that are chosen by farthest-point sampling.
    flat = vectors.reshape(len(vectors), -1)
    to_seeds = [flat @ flat[0]]
    while len(to_seeds) < MAX_TEMPLATES:
        to_seeds.append(flat @ flat[np.max(to_seeds, axis=0).argmin()])
    nearest = np.argmax(to_seeds, axis=0)
    return [*(indices[nearest == seed] for seed in np.unique(nearest)), indices]
