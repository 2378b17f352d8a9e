"""The figures and the pictures of an evaluation on pairs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from facespan import metrics
from facespan._core.face import CROP_SHAPE
from facespan.evaluation.claims import Claims, Identities
from facespan.evaluation.summary import Summary
from facespan.io.pairs.base import NamedPhoto, Pair, PairPhoto
from facespan.io.sources import get_title
from facespan.reports.page import CaptionedImage, Section

FALSE_ACCEPT_RATES = {"tar_at_far_0_001": 0.001, "tar_at_far_0_01": 0.01}
_MAX_SHOWN = 6
_NO_FACE = np.full(CROP_SHAPE, 225, np.uint8)


def summarize_pairs(name: str, pairs: Sequence[Pair], scores: np.ndarray) -> Summary:
    is_genuine, is_scored = np.array([pair.is_genuine for pair in pairs]), ~np.isnan(scores)
    accuracies, thresholds = metrics.fold_accuracies(scores, is_genuine, [p.fold for p in pairs])
    # A true pair without a face is refused at every threshold.
    genuine = np.where(is_scored, scores, np.nanmin(scores) - 1)[is_genuine]
    impostor = scores[~is_genuine & is_scored]
    curve = metrics.curve(genuine, impostor)
    true_accepts = {
        key: float(np.mean(genuine >= metrics.threshold_for_fmr(impostor, rate)))
        for key, rate in FALSE_ACCEPT_RATES.items()
    }
    figures = {
        "name": name,
        "accuracy": float(accuracies.mean()),
        "standard_error": float(accuracies.std(ddof=1) / np.sqrt(len(accuracies))),
        "eer": curve.equal_error.hter,
        **true_accepts,
        "threshold": float(thresholds.mean()),
        "pairs": len(pairs),
        "pairs_without_a_face": int((~is_scored).sum()),
        "fold_accuracies": accuracies.tolist(),
    }
    return Summary(name, figures, scores[is_genuine], impostor, curve, None)


def build_claims(pairs: Sequence[Pair], scores: np.ndarray) -> Claims:
    """In each pair, the second photo claims to be the person in the first."""
    people, person_indices = np.unique(
        [entry.name for pair in pairs for entry in pair[:2]], return_inverse=True
    )
    probes, probe = np.unique(
        [_format_path(pair.second.path) for pair in pairs], return_inverse=True
    )
    identities = Identities(
        person_indices[1::2], person_indices[::2], probe, people.tolist(), probes.tolist()
    )
    return Claims(scores, np.array([pair.is_genuine for pair in pairs]), identities)


def _format_path(photo: PairPhoto) -> str:
    return photo.as_posix() if isinstance(photo, Path) else get_title(photo)


def build_mistake_sections(
    summary: Summary, pairs: Sequence[Pair], scores: np.ndarray, crops: dict[PairPhoto, np.ndarray]
) -> list[Section]:
    is_genuine, threshold = np.array([p.is_genuine for p in pairs]), summary.figures["threshold"]
    order = np.argsort(scores)
    kinds = {
        "Two people taken for one": order[(~is_genuine & (scores >= threshold))[order]][::-1],
        "One person taken for two": order[(is_genuine & (scores < threshold))[order]],
        "Pairs without a face": np.flatnonzero(np.isnan(scores)),
    }

    def caption_pair(index: int) -> list[CaptionedImage]:
        note = "" if np.isnan(scores[index]) else f"Score {scores[index]:.3g}"
        return [caption_photo(pairs[index].first, note), caption_photo(pairs[index].second, "")]

    def caption_photo(entry: NamedPhoto, note: str) -> CaptionedImage:
        name = entry.name.replace("_", " ")
        file = (entry.path.name or "").removeprefix(f"{entry.name}_")
        return CaptionedImage(crops.get(entry.path, _NO_FACE), f"{name}\n{file}\n{note}")

    return [
        Section(
            f"{kind}: {summary.name}",
            f"{min(len(indices), _MAX_SHOWN)} of {len(indices):,}.",
            pictures=[*map(caption_pair, indices[:_MAX_SHOWN])],
        )
        for kind, indices in kinds.items()
        if len(indices)
    ]
