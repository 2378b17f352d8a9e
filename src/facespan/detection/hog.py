"""The built-in detector: dlib's HOG, which needs no model file, and levelling by symmetry."""

from collections.abc import Iterator
from functools import cache
from threading import Lock
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from facespan._core.geometry import FaceRegion, OrientedBox
from facespan.detection.symmetry import correct_tilt

_WINDOW = 80
_CANDIDATE_THRESHOLD = -0.3
"""Candidates may be this far below dlib's threshold. Refinement then decides."""
_VIEW_SIDE = 112
_JITTERS = [(zoom, x, y) for zoom in (0.94, 1.0, 1.06) for x in (-2, 2) for y in (-2, 2)]
_lock = Lock()


class HogDetector:
    name: ClassVar = "hog"
    holds_gil: ClassVar = True
    mode: ClassVar = "L"
    window: ClassVar = _WINDOW
    default_min_face: ClassVar = (40, 1 / 20)
    upright_confidence: ClassVar = 0.6
    rotated_zoom: ClassVar = 0.37

    def get_zoom(self, shorter_side: float, min_face: float) -> float:
        return _WINDOW / min_face

    def propose(self, image: Image.Image) -> list[OrientedBox]:
        return list(_detect_boxes(np.array(image)))

    def refine(self, image: Image.Image, candidate: OrientedBox) -> OrientedBox | None:
        """Correct the tilt, detect again in jittered views, and average, since dlib's boxes move in
        coarse steps. This also rejects most false candidates."""
        region = FaceRegion(image, candidate)
        level, votes = correct_tilt(region, candidate), []
        for number, (zoom, x, y) in enumerate(_JITTERS):
            step = level.width / _WINDOW / zoom
            center = level.translate(x * step, y * step)
            if box := next(
                _detect_boxes(region.extract_view(center, step, (_VIEW_SIDE, _VIEW_SIDE))), None
            ):
                position = center.translate(
                    (box.x - _VIEW_SIDE / 2) * step, (box.y - _VIEW_SIDE / 2) * step
                )
                votes.append(
                    (
                        position.x,
                        position.y,
                        box.width * step,
                        box.confidence - _CANDIDATE_THRESHOLD,
                    )
                )
            if number == 3 and not votes:
                return None
        *measures, weights = np.array(votes).T
        confidence = float(weights.sum()) / len(_JITTERS) + _CANDIDATE_THRESHOLD
        if confidence < 0:
            return None
        mean = np.average(measures, axis=1, weights=weights).tolist()
        return correct_tilt(
            region, OrientedBox(mean[0], mean[1], mean[2], candidate.angle, confidence)
        )


def _detect_boxes(pixels: np.ndarray) -> Iterator[OrientedBox]:
    with _lock:
        boxes, scores, _ = _get_detector().run(pixels, 0, _CANDIDATE_THRESHOLD)
    for box, score in zip(boxes, scores, strict=True):
        yield OrientedBox(
            box.dcenter().x + 0.5, box.dcenter().y + 0.5, box.width(), confidence=score
        )


@cache
def _get_detector() -> Any:
    import dlib

    return dlib.get_frontal_face_detector()
