"""The finder, the scorer and the thresholds of one snapshot of a gallery."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from numbers import Integral

import numpy as np

from facespan._core.embedding import has_only_embeddings
from facespan._core.errors import InputError
from facespan._core.threads import sample_evenly
from facespan.detection.finder import FaceFinder
from facespan.gallery.decisions import Decider
from facespan.io.sources import Photo
from facespan.recognition.base import Encoder, GalleryScorer
from facespan.recognition.calibration.thresholds import Calibration
from facespan.recognition.factory import create_finder, create_vector_finder
from facespan.recognition.methods import has_prior
from facespan.storage.database import open_writer
from facespan.storage.feature_cache import EnrolledPhotos
from facespan.storage.settings import Overrides, Settings
from facespan.storage.snapshot import GallerySnapshot
lazy from facespan.recognition.classical import Classical

MAX_TOP_K = 1000
_MAX_TRIALS, _MIN_TRIALS = 200, 10


@dataclass(frozen=True)
class Engine:
    snapshot: GallerySnapshot
    settings: Settings
    """The stored ones, with those of the caller."""
    min_face: int | None = None

    @cached_property
    def enrolled(self) -> EnrolledPhotos:
        return EnrolledPhotos(self.snapshot, self.settings)

    @property
    def encoder(self) -> Encoder:
        return self.enrolled.encoder

    @cached_property
    def finder(self) -> FaceFinder:
        finder = create_finder(self.enrolled.model, self.settings.cropped, self.min_face)
        return replace(finder, keeps_pictures=False)

    @cached_property
    def scorer(self) -> GalleryScorer:
        """The encoder's own. Whatever the method, it spots mislabeled photos."""
        if not self.snapshot.names:
            raise InputError("Nobody is enrolled in this gallery")
        return self.encoder.create_scorer(self.enrolled)

    @cached_property
    def calibration(self) -> Calibration:
        """That of `scorer`."""
        return Calibration.from_statistics(self.encoder.statistics, len(self.snapshot.names))

    @cached_property
    def decider(self) -> Decider:
        snapshot, scorer = self.snapshot, self.scorer
        if has_prior(self.settings.method):
            return Decider(self.encoder, scorer, self.calibration, snapshot, self.settings)
        stored = self.snapshot.calibration
        calibration = Calibration.from_json(stored) if stored else None
        classical = Classical.fit(self.settings.method, self.enrolled, calibration)
        return Decider(self.encoder, classical, classical.calibration, snapshot, self.settings)

    def get_decider(self, top_k: int | None = None, **rates: float | None) -> Decider:
        """Return a decider in which the `rates` that are not None override the settings."""
        if top_k is not None and not (isinstance(top_k, Integral) and 1 <= top_k <= MAX_TOP_K):
            raise InputError(f"Expected `top_k` from 1 to {MAX_TOP_K:,}, got {top_k!r}")
        overrides: Overrides = {name: rate for name, rate in rates.items() if rate is not None}
        if not overrides and not top_k:
            return self.decider
        return replace(self.decider, settings=replace(self.settings, **overrides), top_k=top_k or 0)

    def get_finder(self, photos: Sequence[Photo]) -> FaceFinder:
        return (
            create_vector_finder(self.enrolled.model)
            if has_only_embeddings(photos)
            else self.finder
        )

    def store_calibration(self) -> None:
        """If the method has measured its thresholds, and nothing has changed while it did."""
        calibration = self.decider.calibration
        if calibration.held_out and not self.snapshot.calibration:
            # It is only a cache, and the change that called for it is safe.
            with suppress(InputError), open_writer(self.snapshot.path) as records:
                if records.compute_fingerprint() == self.snapshot.fingerprint:
                    records.set_metadata("calibration", asdict(calibration))

    def estimate_recognition_rate(self) -> float | None:
        """Return None if there are too few photos. Laplace's rule keeps the estimate below 100%."""
        calibration = self.decider.calibration
        scores = calibration.own_scores if calibration.held_out else [*self._score_leave_one_out()]
        hits = [score is not None and score >= self.decider.threshold for score in scores]
        return (sum(hits) + 1) / (len(hits) + 2) if len(hits) >= _MIN_TRIALS else None

    def _score_leave_one_out(self) -> Iterator[float]:
        clients = self.snapshot.clients
        photos = sample_evenly(np.flatnonzero(self.snapshot.counts[clients] > 1), _MAX_TRIALS)
        for photo, probe in zip(photos, self.scorer.load_probes(photos), strict=True):
            yield self.scorer.score_claim(probe, clients[photo], without=int(photo))
