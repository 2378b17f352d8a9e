"""Scoring pairs of photos, as LFW's protocol asks."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import normalize

from facespan._core.errors import InputError
from facespan._core.face import Face
from facespan._core.progress import track
from facespan._core.threads import limit_blas_threads, split_range
from facespan.detection.batches import map_photos
from facespan.detection.finder import FaceFinder
from facespan.detection.subjects import NoSubjectError, check_detection_rate, find_central_face
from facespan.embedding.arcface import CHIP_SIDE, ArcFaceNetwork
from facespan.evaluation.embeddings import EmbeddingFunction, embed_images, normalize_rows
from facespan.evaluation.loading import get_color_pixels, stack_images
from facespan.evaluation.methods import compute_class_scores, prepare_inputs
from facespan.io.pairs import PairList
from facespan.io.pairs.base import Pair, PairPhoto
from facespan.io.photos import read_first_picture
from facespan.matching.neighbors import NearestNeighbour
from facespan.models.store import Model
from facespan.recognition.base import Encoder
from facespan.recognition.factory import create_encoder

_PAIRS_PER_BATCH = 600
"""A probe's views take 200 kB, so they are dropped after each of LFW's folds."""


@dataclass
class ScoredPairs:
    """Pairs as one detector and the recogniser behind it see them."""

    scores: np.ndarray
    """NaN where a face is missing."""
    crops: dict[PairPhoto, np.ndarray] = field(default_factory=dict)
    errors: dict[PairPhoto, InputError] = field(default_factory=dict)

    @property
    def unreadable(self) -> list[str]:
        return [
            str(error) for error in self.errors.values() if not isinstance(error, NoSubjectError)
        ]


def score_pairs(
    listing: PairList,
    finder: FaceFinder,
    model: Model | None,
    function: EmbeddingFunction | None = None,
    name: str = "",
) -> ScoredPairs:
    """The score that `compare` would give the two central faces; or the cosine of what `function`
    gives for them."""
    pairs, encoder = listing.pairs, None if function else create_encoder(model)
    scored = ScoredPairs(np.full(len(pairs), np.nan))
    read_probe = partial(_read_probe, finder, encoder, listing.is_aligned)
    for batch in split_range(len(pairs), _PAIRS_PER_BATCH):
        paths = [*dict.fromkeys(entry.path for pair in pairs[batch] for entry in pair[:2])]
        probes = {}
        for path, result in zip(paths, map_photos(read_probe, paths, finder), strict=True):
            if isinstance(result, InputError):
                scored.errors[path] = result
            else:
                scored.crops[path], probes[path] = result
        check_detection_rate([*scored.errors.values()], len(scored.errors) + len(scored.crops))
        if function and probes:
            vectors = normalize_rows(embed_images(function, stack_images([*probes.values()]), name))
            probes = dict(zip(probes, vectors, strict=True))
        score_pair: Any = encoder.score_pair if encoder else np.dot
        with limit_blas_threads():
            for index, (first, second, *_) in enumerate(pairs[batch], start=batch.start):
                if first.path in probes and second.path in probes:
                    scored.scores[index] = score_pair(probes[first.path], probes[second.path])
    for error in scored.errors.values():
        logging.getLogger("facespan").warning(str(error))
    return scored


def _read_probe(
    finder: FaceFinder, encoder: Encoder | None, is_aligned: bool, path: PairPhoto
) -> tuple[np.ndarray, Any]:
    """The face's crop; and its probe or, without an encoder, its RGB pixels."""
    face = _read_chip(finder, path) if is_aligned else find_central_face(finder, path)
    if encoder is None:
        return face.crop, get_color_pixels(finder, path, face)
    (probe,) = encoder.encode([face])
    return face.crop, replace(probe, face=probe.face.without_pictures())


def _read_chip(finder: FaceFinder, path: PairPhoto) -> Face:
    """A network in ArcFace's convention takes it as it is, as in the published protocol."""
    image = read_first_picture(path).convert("RGB")
    if image.size != (CHIP_SIDE, CHIP_SIDE) or not isinstance(finder.aligner, ArcFaceNetwork):
        return finder.from_crop(image)
    return replace(replace(finder, aligner=None).from_crop(image), chip=np.asarray(image))


def score_learned_pairs(
    estimator: Any, pairs: Sequence[Pair], scored: ScoredPairs, name: str
) -> np.ndarray:
    """For each fold, fit on the other folds' people, and score a pair by the cosine of its
    features. This is LFW's unrestricted setting, since the fit uses the names."""
    scores = np.full(len(pairs), np.nan)
    usable = np.flatnonzero(~np.isnan(scored.scores)).tolist()
    folds = sorted({pairs[index].fold for index in usable})
    for fold in track(folds, name, len(folds)):
        fold_indices = [index for index in usable if pairs[index].fold == fold]
        tested = [entry for index in fold_indices for entry in pairs[index][:2]]
        people = {entry.name for entry in tested}
        others = {
            e.path: e.name for index in usable for e in pairs[index][:2] if e.name not in people
        }
        if len(set(others.values())) < 2:
            raise InputError(
                f"{name} has to be fitted, but the folds share nearly all their people"
            )
        train, test = (
            prepare_inputs(estimator, np.array([scored.crops[path] for path in paths]))
            for paths in (others, [entry.path for entry in tested])
        )
        fitted = clone(estimator).fit(train, np.unique([*others.values()], return_inverse=True)[1])
        rows = normalize(
            _extract_features(fitted, test) - _extract_features(fitted, train).mean(axis=0)
        )
        scores[fold_indices] = np.vecdot(rows[::2], rows[1::2])
    return scores


def _extract_features(fitted: Any, inputs: np.ndarray) -> np.ndarray:
    """Return the input of a final nearest-neighbor step, or else the class scores."""
    steps = [*fitted] if isinstance(fitted, Pipeline) else [fitted]
    if not isinstance(steps[-1], NearestNeighbour | KNeighborsClassifier):
        return compute_class_scores(fitted, inputs)
    rows = fitted[:-1].transform(inputs) if len(steps) > 1 else inputs
    return np.reshape(rows, (len(inputs), -1))
