"""Searching an image with a detector, whichever way up the image is."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

from PIL import Image

from facespan._core.geometry import OrientedBox
from facespan.detection.detector import Detector

_ROTATIONS = (90, -90, 180)
_LARGE_FACE = 0.3
"""From this fraction of the shorter side, a face below the threshold counts if there is no other,
as in a portrait with a mask. Few windows are so large, so it adds few false faces."""


@dataclass(frozen=True)
class Search:
    detector: Detector
    image: Image.Image
    zoom: float
    """The scale that brings the smallest requested face to the detector's window."""

    def detect_faces(self) -> list[OrientedBox]:
        """Upright faces; and if none is clearly upright, those of the rotation that shows some."""
        boxes = self._search_rotation(self._scaled, 0)
        if any(map(self._is_clear, boxes)):
            return boxes
        boxes = [*map(self._correct_rotation, boxes)]
        rotations = {90 * round(box.angle / 90) for box in boxes if self._is_clear(box)}
        if not rotations:
            small = _zoom_image(self._scaled, self.detector.rotated_zoom)
            rotations = {
                rotation
                for rotation in _ROTATIONS
                if any(map(self._is_clear, self._search_rotation(small, rotation, 0)))
            }
        boxes += (box for angle in rotations for box in self._search_rotation(self._scaled, angle))
        kept: list[OrientedBox] = []
        for box in sorted(boxes, key=lambda box: -box.confidence):
            if not (kept and box.confidence < 0) and not any(map(box.overlaps, kept)):
                kept.append(box)
        return kept

    @cached_property
    def _scaled(self) -> Image.Image:
        # Resizing and converting each cost less in grey.
        image = self.image if self.detector.mode == "RGB" else self.image.convert("L")
        image = image if 0.97 < self.zoom < 1.03 else _zoom_image(image, self.zoom)
        return image if image.mode == self.detector.mode else image.convert(self.detector.mode)

    def _search_rotation(
        self, scaled: Image.Image, rotation: int, min_confidence: float = -inf
    ) -> list[OrientedBox]:
        """The faces that lean clockwise by about `rotation` degrees.

        Only candidates with `min_confidence` or more are refined.
        """
        rotated = scaled.rotate(rotation, expand=True) if rotation else scaled
        center = OrientedBox(scaled.width / 2, scaled.height / 2, 0, rotation)
        accepted: list[OrientedBox] = []
        faint: list[OrientedBox] = []
        for candidate in self.detector.propose(rotated):
            moved = center.translate(
                candidate.x - rotated.width / 2, candidate.y - rotated.height / 2
            )
            candidate = replace(candidate, x=moved.x, y=moved.y).rotate(rotation)
            candidate = candidate.scale(self.image.width / scaled.width)
            if candidate.confidence >= min_confidence and not any(
                map(candidate.overlaps, accepted)
            ):
                box = self.detector.refine(self.image, candidate)
                if box and not any(map(box.overlaps, accepted)):
                    (accepted if box.confidence >= 0 else faint).append(box)
        large = (box for box in faint if box.width >= _LARGE_FACE * min(self.image.size))
        return accepted or [*large][:1]

    def _correct_rotation(self, box: OrientedBox) -> OrientedBox:
        """A face that is sideways or upside down can pass, weakly, for an upright one."""
        others = (
            self.detector.refine(
                self.image, OrientedBox(box.x, box.y, box.width, rotation, aspect=box.aspect)
            )
            for rotation in _ROTATIONS
        )
        best = max([box, *filter(None, others)], key=lambda box: box.confidence)
        return best if self._is_clear(best) else box

    def _is_clear(self, box: OrientedBox) -> bool:
        return box.confidence >= self.detector.upright_confidence


def _zoom_image(image: Image.Image, zoom: float) -> Image.Image:
    size = [max(1, round(length * zoom)) for length in image.size]
    if zoom > 1:
        return image.resize(size, Image.Resampling.BILINEAR)
    factor = int(1 / zoom + 0.01)
    reduced = image.reduce(factor) if factor > 1 else image
    bounds = 0, 0, image.width / factor, image.height / factor
    if [*bounds[2:]] == size:
        return reduced
    # The mean of 2 × 2 nearest samples costs under half as much as Pillow's filters.
    return reduced.resize((2 * size[0], 2 * size[1]), Image.Resampling.NEAREST, bounds).reduce(2)
