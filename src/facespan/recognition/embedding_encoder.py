"""A pretrained network with its calibration."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.linalg import norm

from facespan._core.errors import InputError
from facespan._core.face import Face
from facespan._core.probes import Photos, Probe, ScoreStatistics
from facespan.embedding.base import Network
from facespan.models.registry import MODELS
from facespan.models.store import Model
from facespan.recognition.calibration.model import ModelCalibration, load_calibration
from facespan.recognition.embedding_scorer import EmbeddingScorer
from facespan.recognition.feature_space import FeatureSpace, get_features

_MAX_FOREIGN_COSINE = 0.6
"""dlib's embeddings have a mean cosine of 0.83 with one another, so under another model's name they
would all match. A vector of another network has a mean cosine near 0 with them."""


@dataclass(frozen=True)
class EmbeddingEncoder:
    network: Network

    @property
    def name(self) -> str:
        return self.network.name

    @cached_property
    def calibration(self) -> ModelCalibration:
        return load_calibration(self.network.model)

    @property
    def space(self) -> FeatureSpace:
        return self.calibration.space

    @property
    def statistics(self) -> ScoreStatistics:
        return self.calibration.statistics

    @property
    def digest(self) -> str:
        return self.calibration.digest

    @property
    def record_type(self) -> np.dtype:
        return self.space.record_type

    def encode(self, faces: Sequence[Face], as_probes: bool = True) -> list[Probe]:
        records = map(self._encode_face, faces)
        return [Probe(f, r, r["quality"].item()) for f, r in zip(faces, records, strict=True)]

    def compute_embedding(self, face: Face) -> np.ndarray:
        """The vector that users get."""
        if face.embedding is not None and face.is_vector:
            return face.embedding
        outputs = self._run_network(face)
        is_euclidean = self.network.model.spec.is_euclidean
        return (outputs[0] if is_euclidean else self.space.scale_embeddings(*outputs))[0]

    def create_scorer(self, photos: Photos, adapt: bool = True) -> EmbeddingScorer:
        return EmbeddingScorer(self.space, photos, adapt)

    def score_pair(self, first: Probe, second: Probe) -> float:
        a, b = get_features(first.record), get_features(second.record)
        # Both orders are summed, so that rounding too is symmetric.
        scores = np.vecdot(a, self.space.to_templates(b)) + np.vecdot(b, self.space.to_templates(a))
        return scores.item() / 2

    def _encode_face(self, face: Face) -> np.ndarray:
        if face.embedding is None or not face.is_vector:
            return self.space.encode_outputs(*self._run_network(face))
        self._check_vector(face.embedding)
        return self.space.encode_vectors(face.embedding[None])

    def _check_vector(self, vector: np.ndarray) -> None:
        if len(vector) != (expected := len(self.space.embedding_mean)):
            raise InputError(
                f"Expected an embedding of {expected} numbers for the model {self.name}, "
                f"got {len(vector)}"
            )
        for name, mean in self._other_means.items():
            if len(mean) == expected and vector @ mean > _MAX_FOREIGN_COSINE * norm(vector):
                raise InputError(
                    f"This embedding is labeled {self.name}, but looks like one of the model "
                    f"{name}; give `model` as {name}"
                )

    @cached_property
    def _other_means(self) -> dict[str, np.ndarray]:
        others = (name for name in MODELS if name != self.name)
        return {name: load_calibration(Model(name)).space.embedding_mean for name in others}

    def _run_network(self, face: Face) -> list[np.ndarray]:
        return [row[None] for row in self.network.run(get_chip(face))]


def get_chip(face: Face) -> np.ndarray:
    if face.chip is None:
        raise ValueError("Expected an aligned face; see FaceFinder.realign_face.")
    return face.chip
