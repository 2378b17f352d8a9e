"""Shiqi Yu's YuNet detector, which gives a box and five landmarks for each face."""

import cmath
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from math import ceil, degrees
from typing import ClassVar

import numpy as np
from PIL import Image

from facespan._core.geometry import OrientedBox, warp_image
from facespan._core.pixels import brighten_face
from facespan.detection.yunet_graph import STRIDES, get_session
from facespan.models.runtime import Session
from facespan.models.store import ModelFile

_THRESHOLD, _CLEAR_SCORE = 0.8, 0.93
"""The network's scores that map to a confidence of 0 and of 1."""
_CANDIDATE_SCORE, _FAINT_SCORE = 0.3, 0.4
"""The lowest scores that the first stage and the second stage report."""
_MAX_FLOAT_PIXELS = 2**16
"""Larger images are searched in 8-bit integers, which is twice as fast for them."""
_MAX_SQUARE_SIDE = 384
"""Smaller images are padded to squares, since each new shape costs as much as ten searches."""
_MAX_FACE, _MAX_PYRAMID_STEP = 192, 8
"""An image that could hold a larger face than the network locates well is also searched reduced,
to the size of a view if the step allows."""
_VIEW_SIDE, _VIEW_FACE_HEIGHT = 128, 85
"""The upright view that refines a candidate. Tuned on CFP's profiles."""
_MAX_TILT, _MAX_NOSE_OFFSET = 7, 0.2
"""The limits of a level, frontal face: in degrees, and in distances from the eyes to the mouth."""


@dataclass(frozen=True)
class YuNetDetector:
    file: ModelFile

    name: ClassVar = "yunet"
    holds_gil: ClassVar = False
    mode: ClassVar = "RGB"
    window: ClassVar = 15
    default_min_face: ClassVar = (24, 1 / 50)
    upright_confidence: ClassVar = 0.85
    rotated_zoom: ClassVar = 0.39

    def get_zoom(self, shorter_side: float, min_face: float) -> float:
        """Faces at twice the window are found more reliably. That scale is used for a large
        `min_face`, where it costs no more than the default search."""
        pixels, fraction = self.default_min_face
        default_zoom = self.window / max(pixels, fraction * shorter_side)
        return max(self.window / min_face, min(2 * self.window / min_face, default_zoom))

    def propose(self, image: Image.Image) -> list[OrientedBox]:
        boxes = [*self.search_level(level := image)]
        while max(level.size) > _MAX_FACE and min(level.size) >= _MAX_FACE / 3:
            level = level.reduce(min(ceil(max(level.size) / _VIEW_SIDE), _MAX_PYRAMID_STEP))
            scale = image.width / level.width
            boxes += (box.scale(scale) for box in self.search_level(level))
        return sorted(boxes, key=lambda box: -box.confidence)

    def refine(self, image: Image.Image, candidate: OrientedBox) -> OrientedBox | None:
        if candidate.is_exact:
            return candidate
        box = self._search_view(image, candidate)
        if box and _is_tilted(box):  # The network underestimates a tilt.
            box = self._search_view(image, box) or box
        if box and box.confidence >= 0 and _is_turned(box):  # A profile's landmarks are noisy.
            mirrored = self._search_view(image, box, is_mirrored=True)
            box = _average_landmarks(mirrored, box) if mirrored else box
        if not candidate.landmarks:
            return box
        # Enlarged, a small face can be lost in its grain or its halftone dots.
        if not box or box.confidence < min(candidate.confidence, 0):
            return candidate if candidate.confidence >= 0 else box
        return replace(box, confidence=max(box.confidence, candidate.confidence))

    def _search_view(
        self, image: Image.Image, guess: OrientedBox, is_mirrored: bool = False
    ) -> OrientedBox | None:
        view = guess.rotate(_measure_tilt(guess))
        scale = view.width * view.aspect / _VIEW_FACE_HEIGHT
        step, center = scale * view.axis, _VIEW_SIDE / 2 * (1 + 1j)
        origin = complex(view.x, view.y) - step * center
        pixels = brighten_face(warp_image(image, origin, step, _VIEW_SIDE))
        if is_mirrored:
            pixels = pixels[:, ::-1]
        for box in _detect_faces(get_session(self.file, _VIEW_SIDE), pixels, _FAINT_SCORE):
            box = _mirror_box(box) if is_mirrored else box
            if abs((position := complex(box.x, box.y)) - center) < _VIEW_SIDE / 4:
                position = origin + step * position
                return replace(box.scale(scale), x=position.real, y=position.imag, angle=view.angle)
        return None

    def search_level(
        self, level: Image.Image, min_score: float = _CANDIDATE_SCORE
    ) -> Iterator[OrientedBox]:
        size = [length + -length % STRIDES[-1] for length in level.size]
        # An image of one cell is exempt, since padding hides a face that fills it.
        if STRIDES[-1] < max(size) <= _MAX_SQUARE_SIDE:
            size = [max(*size, _VIEW_SIDE)] * 2
        left, top = (size[0] - level.width) // 2, (size[1] - level.height) // 2
        padded = level.crop((-left, -top, size[0] - left, size[1] - top))
        session = self._get_session(size)
        for box in _detect_faces(session, np.asarray(padded), min_score):
            is_exact = (
                box.confidence >= self.upright_confidence
                and box.width * box.aspect >= _VIEW_FACE_HEIGHT * 2 / 3
                and not (_is_tilted(box) or _is_turned(box))
            )
            yield replace(box, x=box.x - left, y=box.y - top, is_exact=is_exact)

    def _get_session(self, size: list[int]) -> Session:
        """A change of shape costs more than a small search, so views have their own session."""
        if max(size) == _VIEW_SIDE:
            return get_session(self.file, _VIEW_SIDE)
        return get_session(self.file, is_quantized=size[0] * size[1] > _MAX_FLOAT_PIXELS)


def _measure_tilt(box: OrientedBox) -> float:
    """Measure the angle of the line from the eyes to the mouth, which a profile has too."""
    if not box.landmarks:
        return 0
    left_eye, right_eye, _, left_corner, right_corner = np.array(box.landmarks)
    return degrees(cmath.phase((left_corner + right_corner - left_eye - right_eye) / 1j))


def _is_tilted(box: OrientedBox) -> bool:
    return abs(_measure_tilt(box)) > _MAX_TILT


def _is_turned(box: OrientedBox) -> bool:
    left_eye, right_eye, nose, left_corner, right_corner = np.array(box.landmarks)
    eyes, mouth = (left_eye + right_eye) / 2, (left_corner + right_corner) / 2
    return abs(((nose - eyes) / (mouth - eyes)).imag) > _MAX_NOSE_OFFSET


def _mirror_box(box: OrientedBox) -> OrientedBox:
    """Map a box from a mirrored view to the view itself. Left and right landmarks swap."""
    landmarks = -np.array(box.landmarks)[[1, 0, 2, 4, 3]].conj()
    return replace(box, x=_VIEW_SIDE - box.x, landmarks=tuple(landmarks.tolist()))


def _average_landmarks(box: OrientedBox, other: OrientedBox) -> OrientedBox:
    """Return `box` with each landmark moved halfway to that of `other`."""
    points = (box.locate(np.array(box.landmarks)) + other.locate(np.array(other.landmarks))) / 2
    return replace(box, landmarks=tuple(((points - box.locate(0)) / box.width / box.axis).tolist()))


def _detect_faces(session: Session, pixels: np.ndarray, min_score: float) -> Iterator[OrientedBox]:
    """The most confident first. Each is the weighted mean of the anchors that agree on it."""
    outputs = np.concatenate([maps.reshape(16, -1) for maps in session.run(pixels)], axis=1)
    # The score is the geometric mean of two sigmoids.
    scores = ((1 + np.tanh(outputs[:2] / 2)) / 2).prod(axis=0) ** 0.5
    kept = np.flatnonzero(scores > min_score)
    scores, outputs = scores[kept], outputs.T[kept]
    cells, strides = (values[kept, None] for values in _get_anchors(*pixels.shape[:2]))
    # Each row has the centre, the size and the five landmarks, as complex numbers.
    rows = strides * (cells + outputs[:, 2:].view(np.complex64))
    rows[:, 1:2] = strides * np.exp(outputs[:, 4:6]).view(np.complex64)
    while len(scores):
        best = scores.argmax()
        is_same_face = np.abs(rows[:, 0] - rows[best, 0]) <= rows[best, 1].real / 2
        weights = is_same_face * np.maximum(scores - scores[best] + 0.1, 0)
        center, size, *landmarks = (weights @ rows / weights.sum()).tolist()
        yield OrientedBox(
            center.real,
            center.imag,
            size.real,
            confidence=float(scores[best] - _THRESHOLD) / (_CLEAR_SCORE - _THRESHOLD),
            aspect=size.imag / size.real,
            landmarks=tuple((point - center) / size.real for point in landmarks),
        )
        rows, scores = rows[~is_same_face], scores[~is_same_face]


@lru_cache(maxsize=32)
def _get_anchors(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Each output row's cell, as x + iy, and its stride."""
    grids = [
        (np.arange(width // stride) + 1j * np.arange(height // stride)[:, None]).ravel()
        for stride in STRIDES
    ]
    return np.concatenate(grids), np.repeat(STRIDES, [*map(len, grids)])
