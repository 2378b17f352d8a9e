"""The scores that labeled faces get in a feature space: in pairs, and in random galleries."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from facespan._core.probes import InMemoryPhotos
from facespan.fitting.samples import Samples
from facespan.fitting.space import split_scores
from facespan.recognition.embedding_scorer import EmbeddingScorer
from facespan.recognition.feature_space import FeatureSpace, get_features
from facespan.recognition.quality import MIN_QUALITY

_PROBES_PER_GALLERY, _PHOTO_COUNTS = 250, (1, 3)


class GalleryScores(NamedTuple):
    impostor: np.ndarray
    """(strangers × clients)"""
    strangers: np.ndarray
    """The person of each row."""
    genuine: np.ndarray
    """The scores of clients' other photos; −inf where another client scored higher."""


@dataclass(frozen=True)
class Fold:
    """Faces of people whom `space` was not fitted on. A `rows` parameter is a mask of them."""

    space: FeatureSpace
    samples: Samples

    @cached_property
    def records(self) -> np.ndarray:
        return self.space.encode_outputs(self.samples.embeddings, self.samples.activations)

    def score_pairs(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The genuine and the impostor scores, as `compare` gives them."""
        rows = rows & (self.records["quality"] >= MIN_QUALITY)
        features = get_features(self.records[rows])
        scores = features @ self.space.to_templates(features).T
        return split_scores(scores, self.samples.people[rows])

    def score_vectors(self, rows: np.ndarray, is_euclidean: bool) -> np.ndarray:
        """A square matrix, as a user's own database gives it. Distances are negated."""
        embeddings = self.samples.embeddings[rows]
        if is_euclidean:
            return -cdist(embeddings, embeddings)
        vectors = self.space.scale_embeddings(embeddings, self.samples.activations[rows])
        return vectors @ vectors.T

    def draw_galleries(
        self, enrollable: np.ndarray, probes: np.ndarray, size: int, count: int
    ) -> Iterator[GalleryScores]:
        """`count` galleries of `size` people, with up to three photos each."""
        people, rng = self.samples.people, np.random.default_rng(size)
        photos = {p: np.flatnonzero(enrollable & (people == p)) for p in {*people[enrollable]}}
        for _ in range(count):
            clients, photo_count = (
                rng.choice(sorted(photos), size, False),
                rng.choice(_PHOTO_COUNTS),
            )
            chosen = [rng.permutation(photos[client])[:photo_count] for client in clients]
            enrolled, counts = np.concatenate(chosen), np.array([*map(len, chosen)])
            scorer = EmbeddingScorer(self.space, InMemoryPhotos(counts, self.records[enrolled]))
            rows = rng.permutation(np.setdiff1d(np.flatnonzero(probes), enrolled))
            rows = rows[:_PROBES_PER_GALLERY]
            scores = get_features(self.records[rows]) @ scorer.templates.T
            is_same = people[rows, None] == clients
            is_stranger = ~is_same.any(axis=1)
            best = np.where(scores == scores.max(axis=1, keepdims=True), scores, -np.inf)
            yield GalleryScores(scores[is_stranger], people[rows[is_stranger]], best[is_same])
