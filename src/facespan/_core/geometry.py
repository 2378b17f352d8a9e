"""Oriented boxes, and upright views of their content."""

import cmath
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, cos, hypot, radians, sin

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

_REGION_RADIUS = 1.5
"""In face widths from the center. It reaches the corners of any view of the face."""
_MAX_FACE_WIDTH = 160
"""A wider face is first reduced to this, so that views of it are smooth and cheap."""
_MAX_STEP = 1.5
"""With more source pixels to each of a view's, bilinear sampling aliases."""


@dataclass(frozen=True)
class OrientedBox:
    """A face's centre and width in pixels, and its lean in degrees clockwise."""

    x: float
    y: float
    width: float
    angle: float = 0.0
    confidence: float = 0.0
    aspect: float = 1.0
    """Its height divided by its width."""
    landmarks: tuple[complex, ...] | None = None
    """As x + iy from the centre, along the box's own axes and in units of its width."""
    is_exact: bool = False
    """Whether a detector's candidate needs no refinement."""

    @classmethod
    def from_bounds(cls, left: float, top: float, right: float, bottom: float) -> OrientedBox:
        width = right - left
        return cls((left + right) / 2, (top + bottom) / 2, width, aspect=(bottom - top) / width)

    @property
    def axis(self) -> complex:
        """The unit vector to the face's own right."""
        return cmath.rect(1, radians(self.angle))

    def get_bounds(self) -> np.ndarray:
        """Left, top, right and bottom, with the box turned to the nearest right angle."""
        size = np.array([1, self.aspect])[:: -1 if round(self.angle / 90) % 2 else 1] * self.width
        return (np.array([self.x, self.y]) + np.outer([-1, 1], size / 2)).ravel()

    def locate(self, offsets: ArrayLike) -> np.ndarray:
        """The image coordinates, as x + iy, of points that are given as `landmarks` are."""
        return complex(self.x, self.y) + np.multiply(offsets, self.width * self.axis)

    def rotate(self, degrees: float) -> OrientedBox:
        return replace(self, angle=(self.angle + degrees + 180) % 360 - 180)

    def translate(self, right: float, down: float) -> OrientedBox:
        """Translate along the face's own axes."""
        c, s = cos(radians(self.angle)), sin(radians(self.angle))
        return replace(self, x=self.x + c * right - s * down, y=self.y + s * right + c * down)

    def scale(self, factor: float) -> OrientedBox:
        """Return the same box in an image that is `factor` times larger."""
        return replace(self, x=self.x * factor, y=self.y * factor, width=self.width * factor)

    def overlaps(self, other: OrientedBox) -> bool:
        return hypot(self.x - other.x, self.y - other.y) < max(self.width, other.width) / 2


class FaceRegion:
    """The part of a photo around one face. Past the photo's edge, the edge repeats."""

    def __init__(self, image: Image.Image, pose: OrientedBox) -> None:
        radius = ceil(_REGION_RADIUS * pose.width)
        center = np.clip([pose.x, pose.y], 0, np.subtract(image.size, 1)).astype(int)
        start, end = np.maximum(center - radius, 0), np.minimum(center + radius, image.size)
        zoom = min(1.0, _MAX_FACE_WIDTH / pose.width)
        size = np.maximum(np.rint((end - start) * zoom), 1).astype(int)
        box = (*start.tolist(), *end.tolist())
        patch = image.resize(size.tolist(), Image.Resampling.BILINEAR, box)
        before, after = (
            np.ceil(missing * zoom).astype(int)
            for missing in (start - (center - radius), center + radius - end)
        )
        if before.any() or after.any():
            pixels = np.asarray(patch)
            margins = [(before[1], after[1]), (before[0], after[0]), (0, 0)][: pixels.ndim]
            patch = Image.fromarray(np.pad(pixels, margins, mode="edge"))
        self._image, self._zoom = patch, size / (end - start)
        self._origin = start - before / self._zoom

    def extract_view(
        self, pose: OrientedBox, step: float, shape: tuple[int, int], mode: str = "L"
    ) -> np.ndarray:
        """A level view centred on `pose`, with `step` pixels of the photo to each of its own."""
        corner = pose.translate(-step * shape[1] / 2, -step * shape[0] / 2)
        c, s = (step * f(radians(pose.angle)) for f in (cos, sin))
        x, y = (corner.x, corner.y) - self._origin
        affine = np.array([[c, -s, x], [s, c, y]]) * self._zoom[:, None]
        source = self._gray if mode == "L" else self._image
        view = source.transform(
            shape[::-1], Image.Transform.AFFINE, affine.ravel().tolist(), Image.Resampling.BILINEAR
        )
        return np.array(view.convert(mode))

    @cached_property
    def _gray(self) -> Image.Image:
        return self._image.convert("L")


def warp_image(image: Image.Image, origin: complex, step: complex, side: int) -> np.ndarray:
    """A square RGB view whose point z is the image's point `origin + step × z`.

    It is black outside the image, like the crops that the networks were trained on.
    """
    if (factor := ceil(abs(step) / _MAX_STEP)) > 1:
        corners = origin + step * side * np.array([0, 1, 1j, 1 + 1j])
        limits = np.stack([corners.real, corners.imag], axis=1)
        start = np.clip(limits.min(axis=0) - factor, 0, np.subtract(image.size, 1)).astype(int)
        end = np.clip(limits.max(axis=0) + factor, start + 1, image.size).astype(int)
        image = image.reduce(factor, (*start.tolist(), *end.tolist()))
        origin, step = (origin - complex(*start)) / factor, step / factor
    affine = step.real, -step.imag, origin.real, step.imag, step.real, origin.imag
    view = image.transform((side, side), Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR)
    return np.asarray(view if view.mode == "RGB" else view.convert("RGB"))


def fit_similarity(source: np.ndarray, target: np.ndarray) -> tuple[complex, complex]:
    """The offset and the factor that best map points to others, by least squares.

    Points are x + iy, for which a similarity transform is a straight line.
    """
    centered = source - source.mean()
    factor = np.vdot(centered, target) / (np.vdot(centered, centered).real + 1e-12)
    return complex(target.mean() - factor * source.mean()), complex(factor)
