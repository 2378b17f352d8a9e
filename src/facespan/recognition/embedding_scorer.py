"""Yuan and Wu's client-specific discriminant, on embeddings.

A client's direction is Φ⁻¹(μ − m), where μ is the mean of their photos, and m and Φ are the mean
and the regularized scatter of the enrolled people. That reduces the weight of what those people
share, such as a family resemblance or one camera's blur.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import log

import numpy as np

from facespan._core.grouping import get_group_starts, split_groups
from facespan._core.probes import Photos, Probe, stack_records, to_unit_length
from facespan._core.threads import sample_evenly
from facespan.recognition.feature_space import FeatureSpace, get_features

# Both were chosen on the training people of LFW and CFP, with degradations not trained on.
_RIDGE = 8
"""The ridge of Φ is this many people's scatter, plus this multiple of its mean eigenvalue."""
_COHORT_CREDIT = 0.6
"""The fraction of the condition term that a large cohort's mean makes unnecessary."""

FULL_CREDIT_CLIENTS = 100
"""A larger gallery has a higher threshold, where a profile's impostors fall further behind a
frontal face's. So the credit grows with the logarithm of the gallery's size, up to this size."""

_MAX_COHORT_SIZE = 512
"""The limit keeps `verify` from reading all of a large gallery."""
_PHOTOS_PER_BATCH = 4096


@dataclass(frozen=True)
class EmbeddingScorer:
    space: FeatureSpace
    photos: Photos
    adapt: bool = True

    def prepare(self) -> None:
        _ = self.templates

    def score_clients(self, probes: Sequence[Probe]) -> np.ndarray:
        features = get_features(stack_records(probes))
        # A large gallery's search is bound by memory, and a clean face's condition is zero.
        parts = zip(*map(self.space.split_features, (features, self.templates)), strict=True)
        scores = np.zeros((len(features), len(self.templates)), np.float32)
        for part, templates in parts:
            if part.any():
                scores += part @ templates.T
        return scores

    def score_claim(self, probe: Probe, client: int, without: int | None = None) -> float:
        template = self._to_templates(self._average_photos(np.array([client]), without))
        return np.vecdot(get_features(probe.record), template).item()

    def load_probes(self, photos: np.ndarray) -> Iterator[Probe]:
        records = self.photos.read_records(photos)
        for face, record in zip(self.photos.read_faces(photos), records[:, None], strict=True):
            yield Probe(face, record, record["quality"].item())

    def load_vectors(self) -> np.ndarray:
        records = self.photos.read_records(np.arange(self.photos.counts.sum()))
        return self.space.split_features(records["features"])[0].astype(np.float32)

    @cached_property
    def templates(self) -> np.ndarray:
        """A row for each client, whose dot product with a face's features is their score."""
        counts = self.photos.counts
        shape = len(counts), *self.space.record_type["features"].shape
        templates = np.empty(shape, np.float32, order="F")  # So that each part is contiguous.
        for start, end in split_groups(counts, _PHOTOS_PER_BATCH):
            templates[start:end] = self._to_templates(self._average_photos(np.arange(start, end)))
        return templates

    @cached_property
    def _starts(self) -> np.ndarray:
        return get_group_starts(self.photos.counts)

    @cached_property
    def _cohort(self) -> tuple[np.ndarray, np.ndarray, int]:
        """m, Φ⁻¹, and the number of people that they were estimated from."""
        clients = sample_evenly(np.arange(len(self.photos.counts)), _MAX_COHORT_SIZE)
        means = self.space.split_features(self._average_photos(clients))[0]
        count, size = means.shape
        mean = means.sum(axis=0) / (count + 1)  # The training people, at 0, count as one more.
        scatter = (means - mean).T @ (means - mean)
        inverse = np.linalg.inv(scatter + _RIDGE * (1 + count / size) * np.eye(size, dtype="f4"))
        return mean, inverse / inverse.diagonal().mean(), count

    def _to_templates(self, means: np.ndarray) -> np.ndarray:
        identities, conditions, hubness = self.space.split_features(means)
        hubness[:] = self.space.compute_hubness(identities)
        if self.adapt:
            mean, inverse_scatter, count = self._cohort
            identities[:] = to_unit_length((identities - mean) @ inverse_scatter)
            conditions[:, :-1] *= 1 - _COHORT_CREDIT * (count - 1) / count
            profile_weight = min(log(count, FULL_CREDIT_CLIENTS), 1)
            conditions[:, -1] -= profile_weight * np.sqrt(self.space.profile_credit)
        return self.space.to_templates(means)

    def _average_photos(self, clients: np.ndarray, without: int | None = None) -> np.ndarray:
        """Weighted by quality, and scaled so that each identity vector has unit length."""
        counts = self.photos.counts[clients]
        starts = get_group_starts(counts)
        photos = np.arange(counts.sum()) + np.repeat(self._starts[clients] - starts, counts)
        records = self.photos.read_records(photos)
        weights = np.square(records["quality"].clip(0.1)) * (photos != without)
        sums = np.add.reduceat(get_features(records) * weights[:, None], starts)
        identities = self.space.split_features(sums)[0]
        return sums / np.sqrt(np.vecdot(identities, identities) + 1e-12)[:, None]
