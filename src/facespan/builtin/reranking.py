"""Reranking the clients with discriminants that are fitted on the gallery.

The prior's scores separate a client from impostors, and not one client from another. Reranking may
change the clients' order, but it raises no score, so the rates of the prior's thresholds still
hold.

The weights were fitted on the prior's training people of ORL, UMIST, Yale B and LFW.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from facespan._core.grouping import get_group_starts
from facespan._core.probes import Photos, Probe
from facespan._core.threads import sample_evenly
from facespan.builtin.discriminant import Discriminant
from facespan.builtin.edges import COARSE, FINE
from facespan.builtin.extraction import FeatureExtractor, split_parts
from facespan.builtin.intensity import IntensityModel, sigmoid
from facespan.builtin.templates import Templates

MIN_PEOPLE = 3
MAX_PHOTOS = 1500
"""A larger gallery is not reranked, since the discriminants take cubic time in its photos."""
_SAMPLE_SIZE = 48
"""This many enrolled photos are used as probes to fit the reranker."""
_INTENSITY_PHOTOS = 8
"""This many photos of each client are averaged for the intensity model."""
_COARSE_WEIGHT = 2.9
_FINE_WEIGHTS = (4.1, 0.9)
"""The fine part's weight where the coarse part is unreliable, and where it is reliable."""
_COARSE_THRESHOLD = 0.55
_FINE_SCORE_WEIGHT = 0.3
"""The coarse part is reliable once its best score exceeds a constant plus this fraction of the fine
part's. In the dark, shadows decide its best match."""
_COARSE_THRESHOLD_WIDTH = 0.3
_MISS_GAP, _MISS_GAP_WIDTH = 0.1, 0.03
"""The coarse part is also unreliable if its miss rate on the gallery's genuine pairs exceeds the
fine part's by this much, as when each client's photos have different lighting."""
_INTENSITY_WEIGHTS = (160, 580)
"""The weights for a frontal face and for a turned one, which is rare in the prior's training."""
_PROFILE_SYMMETRY = 0.17
"""A head is turned if the cosine of its coarse gradients with their mirror image is lower."""
_PROFILE_SYMMETRY_WIDTH = 0.043

ByPart = dict[str, np.ndarray]


@dataclass(frozen=True)
class Reranker:
    templates: Mapping[str, Templates]
    discriminants: dict[str, Discriminant]
    """Like `templates`, by part."""
    intensity: IntensityModel
    symmetry: float
    """The mean symmetry of the gallery's faces."""
    coarse_reliability: float
    """From 0 to 1, estimated on the gallery's photos."""

    @classmethod
    def fit(cls, photos: Photos, templates: Mapping[str, Templates]) -> Self:
        client_photos = np.split(
            np.arange(photos.counts.sum()), get_group_starts(photos.counts)[1:]
        )
        selected = [sample_evenly(indices, _INTENSITY_PHOTOS) for indices in client_photos]
        counts = np.array([*map(len, selected)])
        faces = [face.without_pictures() for face in photos.read_faces(np.concatenate(selected))]
        sample = np.unique(np.linspace(0, len(faces) - 1, _SAMPLE_SIZE).round().astype(int))
        probes = FeatureExtractor().encode([faces[index] for index in sample])
        clients = np.repeat(np.arange(len(counts)), counts)[sample]
        discriminants = {
            name: Discriminant.fit(
                templates[name], templates[name].compute_standard_scores(views), clients
            )
            for name, (views, _) in split_parts(probes).items()
        }
        intensity = IntensityModel.fit(np.array([face.crop for face in faces]), counts, sample)
        gap = _measure_miss_rate(templates[COARSE.name]) - _measure_miss_rate(templates[FINE.name])
        reliability = float(sigmoid(_MISS_GAP - gap, _MISS_GAP_WIDTH))
        return cls(
            templates,
            discriminants,
            intensity,
            float(_measure_symmetry(probes).mean()),
            reliability,
        )

    def rerank_scores(
        self,
        probes: Sequence[Probe],
        scores: np.ndarray,
        by_template: ByPart,
        by_client: ByPart,
    ) -> np.ndarray:
        """Rerank the fused `scores`, (probes × clients). The new best client keeps their score, and
        no other client's exceeds it."""
        coarse, fine = (by_client[name].max(axis=1)[:, None] for name in (COARSE.name, FINE.name))
        coarse_weight = sigmoid(
            coarse - _FINE_SCORE_WEIGHT * fine - _COARSE_THRESHOLD, _COARSE_THRESHOLD_WIDTH
        )
        coarse_weight *= self.coarse_reliability
        distances = self.intensity.compute_distances(
            np.array([probe.face.crop for probe in probes])
        )
        same_lighting = self.intensity.estimate_same_lighting(distances)
        profile_weight = sigmoid(
            _PROFILE_SYMMETRY - np.minimum(_measure_symmetry(probes), self.symmetry),
            _PROFILE_SYMMETRY_WIDTH,
        )
        intensity_weights = same_lighting * np.interp(profile_weight, [0, 1], _INTENSITY_WEIGHTS)
        base_scores = self.coarse_reliability * scores - intensity_weights * distances
        weights = {
            COARSE.name: (1 - same_lighting * profile_weight) * _COARSE_WEIGHT * coarse_weight,
            FINE.name: (1 - same_lighting * profile_weight)
            * np.interp(coarse_weight, [0, 1], _FINE_WEIGHTS),
        }
        parts = self.discriminants.items()
        reranking_scores = base_scores + sum(
            weights[name] * score(by_template[name]) for name, score in parts
        )
        gaps = reranking_scores.max(axis=1, keepdims=True) - reranking_scores
        leading = np.take_along_axis(scores, reranking_scores.argmax(axis=1)[:, None], axis=1)
        return np.minimum(scores, leading - gaps / (1 + gaps))


def _measure_miss_rate(templates: Templates) -> float:
    """Return the FNMR of the gallery's own pairs at an FMR of 5%, or 0 if there are none."""
    is_photo = np.ones(templates.counts.sum(), bool)
    is_photo[templates.starts + templates.counts - 1] = False
    owners = np.repeat(np.arange(len(templates.counts)), templates.counts)[is_photo]
    rows = templates.vectors[:, is_photo].swapaxes(0, 1)
    if len(np.unique(owners)) < MIN_PEOPLE:
        return 0
    cosines, is_same = np.tensordot(rows, rows, ((1, 2), (1, 2))), owners[:, None] == owners
    genuine = cosines[is_same & ~np.eye(len(owners), dtype=bool)]
    return float(np.mean(genuine < np.quantile(cosines[~is_same], 0.95))) if len(genuine) else 0


def _measure_symmetry(probes: Sequence[Probe]) -> np.ndarray:
    unshifted = np.array([probe.views[COARSE.name][:, :, 0] for probe in probes])
    return np.vecdot(unshifted[:, 0], unshifted[:, 1]).mean(axis=1, keepdims=True)
