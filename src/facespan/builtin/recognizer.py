"""Each part's scores for the people enrolled, normalized, fused and reranked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facespan._core.grouping import get_group_starts, split_groups
from facespan._core.probes import Photos, Probe
from facespan.builtin.cohort import COHORT_SIZE, Cohort, predict_impostor_scores
from facespan.builtin.edges import PARTS
from facespan.builtin.extraction import FeatureExtractor, split_parts
from facespan.builtin.fusion import fuse_scores
from facespan.builtin.reranking import MAX_PHOTOS, MIN_PEOPLE, ByPart, Reranker
from facespan.builtin.templates import Templates

_PHOTOS_PER_BATCH = 512

TemplatesByPart = dict[str, Templates]


@dataclass(frozen=True)
class Recognizer:
    extractor: FeatureExtractor
    photos: Photos
    adapt: bool = True
    """Whether the people enrolled refine the prior and rerank the scores."""

    def prepare(self) -> None:
        _ = self.templates, self._reranker, self._cohorts

    def score_clients(self, probes: Sequence[Probe]) -> np.ndarray:
        by_template, by_client, quality = self._score_parts(probes, self.templates)
        scores = fuse_scores(by_client, quality)
        if not self._reranker:
            return scores
        return self._reranker.rerank_scores(probes, scores, by_template, by_client)

    def score_claim(self, probe: Probe, client: int, without: int | None = None) -> float:
        templates = self._build_templates(np.array([client]), without)
        return fuse_scores(*self._score_parts([probe], templates)[1:]).item()

    def load_probes(self, photos: np.ndarray) -> Iterator[Probe]:
        return (self.extractor.encode([face])[0] for face in self.photos.read_faces(photos))

    def load_vectors(self) -> np.ndarray:
        records = self.photos.read_records(np.arange(self.photos.counts.sum()))
        rows = [records[part.name]["vector"].reshape(len(records), -1) for part in PARTS]
        return np.concatenate(rows, axis=1, dtype=np.float32)

    @cached_property
    def templates(self) -> TemplatesByPart:
        """The templates of all clients."""
        batches = [
            self._build_templates(np.arange(*run))
            for run in split_groups(self.photos.counts, _PHOTOS_PER_BATCH)
        ]
        return {
            name: Templates.concatenate([batch[name] for batch in batches]) for name in batches[0]
        }

    @cached_property
    def _reranker(self) -> Reranker | None:
        counts = self.photos.counts
        if self.adapt and len(counts) >= MIN_PEOPLE and counts.sum() <= MAX_PHOTOS:
            return Reranker.fit(self.photos, self.templates)
        return None

    @cached_property
    def _starts(self) -> np.ndarray:
        return get_group_starts(self.photos.counts)

    @cached_property
    def _cohort_clients(self) -> np.ndarray:
        people = len(self.photos.counts)
        return np.arange(min(people, COHORT_SIZE)) * people // min(people, COHORT_SIZE)

    @cached_property
    def _cohorts(self) -> dict[str, Cohort]:
        templates = self._build_templates(self._cohort_clients)
        return {name: Cohort(templates[name]) for name in templates}

    def _build_templates(self, clients: np.ndarray, without: int | None = None) -> TemplatesByPart:
        spans = zip(self._starts[clients], self.photos.counts[clients], strict=True)
        indices = [np.arange(start, start + count) for start, count in spans]
        if without is not None:
            indices = [photos[photos != without] for photos in indices]
        records = self.photos.read_records(np.concatenate(indices))
        spaces, counts = self.extractor.prior.spaces, np.array([*map(len, indices)])
        return {
            p.name: Templates.from_records(p, spaces[p.name], records[p.name], counts)
            for p in PARTS
        }

    def _score_parts(
        self, probes: Sequence[Probe], templates_by_part: TemplatesByPart
    ) -> tuple[ByPart, ByPart, ByPart]:
        """Return the scores for each template, those for each client minus an impostor's expected
        score, and the lower of the two photos' qualities."""
        by_template, by_client, quality = {}, {}, {}
        for name, (views, records) in split_parts(probes).items():
            templates = templates_by_part[name]
            by_template[name] = templates.compute_standard_scores(views)
            if self.adapt:
                cohort = self._cohorts[name]
                if len(templates.counts) == len(self.photos.counts):
                    cohort_scores = templates.pool_by_client(by_template[name])[
                        :, self._cohort_clients
                    ]
                else:
                    cohort_scores = cohort.templates.pool_by_client(
                        cohort.templates.compute_standard_scores(views)
                    )
                impostor_scores = cohort.estimate_impostor_scores(records, cohort_scores, templates)
            else:
                impostor_scores = predict_impostor_scores(records, templates)
            by_client[name] = templates.pool_by_client(by_template[name] - impostor_scores)
            quality[name] = np.minimum(records["quality"][:, None], templates.best_quality)
        return by_template, by_client, quality
