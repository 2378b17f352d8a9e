"""Alignment to ArcFace's template, which SFace and most other recent networks share."""

import cmath
from dataclasses import dataclass
from math import degrees
from typing import Any

import numpy as np
from PIL import Image

from facespan._core.face import Alignment
from facespan._core.geometry import OrientedBox, fit_similarity, warp_image
from facespan._core.pixels import brighten_face
from facespan.models.runtime import import_openvino
from facespan.models.store import Model

CHIP_SIDE = 112
_PIXEL_CENTER = np.float32(127.5)
_TEMPLATE = np.array([38.2946, 73.5318, 56.0252, 41.5493, 70.7299]) + (0.5 + 0.5j)
_TEMPLATE += 1j * np.array([51.6963, 51.5014, 71.7366, 92.3655, 92.2041])
"""The eyes, the nose and the mouth's corners. The offset turns pixel indices into coordinates."""
_POSE_CENTER, _POSE_WIDTH = 56.5 + 70j, 90
"""Where dlib's square lies in the chip, so that all models store portraits with one framing."""


@dataclass(frozen=True)
class ArcFaceNetwork:
    """A subclass adds `run`."""

    model: Model

    @property
    def name(self) -> str:
        return self.model.name

    def locate_landmarks(self, image: Image.Image, box: OrientedBox) -> np.ndarray:
        # Without landmarks, as for a crop too dark to detect a face in, assume the usual layout.
        return box.locate(box.landmarks or (_TEMPLATE - _POSE_CENTER) / _POSE_WIDTH)

    def align(self, image: Image.Image, points: np.ndarray) -> Alignment:
        offset, factor = fit_similarity(points, _TEMPLATE)
        origin, step = -offset / factor, 1 / factor
        center, angle = origin + step * _POSE_CENTER, degrees(cmath.phase(step))
        pose = OrientedBox(center.real, center.imag, _POSE_WIDTH * abs(step), angle)
        return Alignment(brighten_face(warp_image(image, origin, step, CHIP_SIDE)), pose)


def normalize_pixels(pixels: Any) -> Any:
    """Graph operations that map 0–255 to ArcFace's range of −1 to 1."""
    ops = import_openvino().opset13
    return ops.multiply(ops.subtract(pixels, _PIXEL_CENTER), 1 / _PIXEL_CENTER)
