"""The space in which a network's embeddings are compared. `fitting/` fits it.

A face's features have three parts.

- Its *identity* vector is the whitened embedding, of unit length.
- Its *condition* vector comes from the network's early activations. Two photos match better when
  both are blurred, masked or in profile, whoever is in them, and their conditions match too.
  A clean photo's is nearly zero, since there it would only add noise.
- Its *hubness*, followed by a 1, is how well it matches people in general.

The condition's last element marks a profile. A gallery uses it to raise a profile's scores, since
its impostors score lower than a frontal face's.

A score is the dot product of the identities, minus that of the conditions, minus both hubnesses.
It is bilinear in the features, so the mean features of a group give its mean score.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facespan._core.probes import to_unit_length

_NEAREST_CENTROIDS = 12
_CONDITION_RAMP = 0.1
"""The condition vector reaches its full length when quality is this far below 1."""
_PROFILE_RAMP = (0.25, 0.6)
"""The regression's noise on frontal faces lies below this range, and most profiles above it."""
_MIN_LENGTH, _UNIT_LENGTH = 0.1, 0.99
"""Limits on an embedding's norm. The second allows for float16 or rounded vectors."""


@dataclass(frozen=True)
class FeatureSpace:
    embedding_mean: np.ndarray
    """The mean of the normalized embeddings."""
    embedding_whitening: np.ndarray
    activation_mean: np.ndarray
    activation_whitening: np.ndarray
    quality_weights: np.ndarray
    """The weights of a linear regression on `extract_quality_features`."""
    condition_weight: float
    """The squared length of a degraded photo's condition vector."""
    condition_regression: np.ndarray
    """Maps an identity vector to its condition's direction, if there are no activations."""
    profile_weights: np.ndarray
    """The weights of a regression on the same features, to 1 for a profile and 0 otherwise."""
    profile_credit: float
    """How much lower a profile's impostors score than a frontal face's."""
    centroids: np.ndarray
    """The centroids of clusters of the training people's identity vectors."""
    hubness_weight: float
    hubness_mean: float
    impostor_deviation: float
    """The deviation of the identity vectors' dot product between clean photos of different
    people."""

    @cached_property
    def record_type(self) -> np.dtype:
        return np.dtype([("features", "<f2", sum(self._sizes) + 2), ("quality", "<f4")])

    def encode_outputs(self, embeddings: np.ndarray, activations: np.ndarray) -> np.ndarray:
        """One record for each row of a network's outputs."""
        features = self.extract_quality_features(embeddings, activations)
        quality = (features @ self.quality_weights).clip(0, 1)
        profiles = np.interp(features @ self.profile_weights, _PROFILE_RAMP, (0, 1))
        identities, conditions = self.project_embeddings(embeddings), features[:, :-3]
        return self._build_records(identities, conditions, quality, profiles)

    def encode_vectors(self, embeddings: np.ndarray) -> np.ndarray:
        """One record for each row that `scale_embeddings` gave, or that the network did."""
        lengths = np.sqrt(np.vecdot(embeddings, embeddings))
        quality = np.where(lengths > _UNIT_LENGTH, 1, lengths * (1 - _CONDITION_RAMP))
        identities = self.project_embeddings(embeddings)
        # The estimate of the condition is rough, so the length discounts the identity too.
        conditions, discounts = identities @ self.condition_regression, np.minimum(lengths, 1)
        return self._build_records(
            identities * discounts[:, None], conditions, quality, 0 * quality
        )

    def scale_embeddings(self, embeddings: np.ndarray, activations: np.ndarray) -> np.ndarray:
        """To unit length, or less for a degraded face: strangers who are degraded alike have a high
        cosine, and this keeps their dot product low."""
        quality = self.extract_quality_features(embeddings, activations) @ self.quality_weights
        lengths = quality / (1 - _CONDITION_RAMP)
        return to_unit_length(embeddings.copy()) * lengths.clip(_MIN_LENGTH, 1)[:, None]

    def project_embeddings(self, embeddings: np.ndarray) -> np.ndarray:
        centered = to_unit_length(embeddings.copy()) - self.embedding_mean
        return to_unit_length(centered @ self.embedding_whitening)

    def extract_quality_features(
        self, embeddings: np.ndarray, activations: np.ndarray
    ) -> np.ndarray:
        whitened = self._whiten_activations(activations)
        lengths = [np.log(np.vecdot(rows, rows) + 1e-6) for rows in (embeddings, whitened)]
        return np.column_stack([to_unit_length(whitened), *lengths, np.ones(len(whitened), "f4")])

    def _whiten_activations(self, activations: np.ndarray) -> np.ndarray:
        return (activations - self.activation_mean) @ self.activation_whitening

    def compute_hubness(self, identities: np.ndarray) -> np.ndarray:
        """The last two columns of the features."""
        nearest = np.sort(identities @ self.centroids.T)[:, -_NEAREST_CENTROIDS:]
        hubness = self.hubness_weight * (nearest.mean(axis=1) - self.hubness_mean)
        return np.column_stack([hubness, np.ones_like(hubness)])

    def split_features(self, features: np.ndarray) -> list[np.ndarray]:
        """Views of the three parts."""
        size = self._sizes[0]
        return [features[..., :size], features[..., size:-2], features[..., -2:]]

    def compute_cosines(self, features: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Near 1 for two copies of one picture, whatever its condition."""
        return self.split_features(features)[0] @ self.split_features(others)[0].T

    def to_templates(self, features: np.ndarray) -> np.ndarray:
        """`a @ to_templates(b).T` scores each row of `a` against each row of `b`."""
        identities, conditions, hubness = self.split_features(features)
        parts = [identities, -conditions, -hubness[..., ::-1]]
        return np.concatenate(parts, axis=-1) / np.float32(self.impostor_deviation)

    @property
    def _sizes(self) -> tuple[int, int]:
        return self.embedding_whitening.shape[1], self.activation_whitening.shape[1] + 1

    def _build_records(
        self,
        identities: np.ndarray,
        conditions: np.ndarray,
        quality: np.ndarray,
        profiles: np.ndarray,
    ) -> np.ndarray:
        ramp = np.minimum((1 - quality) / _CONDITION_RAMP, 1)
        conditions = to_unit_length(conditions) * np.sqrt(self.condition_weight * ramp)[:, None]
        records = np.zeros(len(quality), self.record_type)
        poses, hubness = np.sqrt(self.profile_credit) * profiles, self.compute_hubness(identities)
        records["features"] = np.column_stack([identities, conditions, poses, hubness])
        records["quality"] = quality
        return records


def get_features(records: np.ndarray) -> np.ndarray:
    return records["features"].astype(np.float32)
