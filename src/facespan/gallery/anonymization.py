"""Hiding every face in a photo but those of the people to keep."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from PIL import Image, ImageDraw

from facespan._core.errors import InputError
from facespan._core.face import Box
from facespan._core.geometry import OrientedBox
from facespan.detection.exhaustive import find_possible_faces
from facespan.detection.finder import FaceFinder
from facespan.detection.yunet import YuNetDetector
from facespan.gallery.gallery import Gallery
from facespan.io.photos import read_first_picture
from facespan.io.sources import Photo
from facespan.models.store import open_detector

_COVER_SCALE, _COVER_COLOR = 1.4, (96, 96, 96)
"""A cover is a square of this many times the face's height, to take in the ears and the chin."""
_MAX_STRANGER_RATE = 0.001
"""A stranger who is taken for a kept person stays visible, so the gallery's rate is too high."""
_MIN_OVERLAP = 0.7
"""A detection with this fraction of its area inside another face's cover is of that face."""


class AnonymizedImage(NamedTuple):
    image: Image.Image
    hidden_count: int
    """The number of covered regions, some of which may hold no face."""
    kept: list[str]


def anonymize_image(
    photo: Photo, *, gallery: Gallery | None = None, keep: str | Iterable[str] = ()
) -> Image.Image:
    """A copy of a photo in which each face is under a solid cover. It needs the YuNet detector.

    The copy is upright, and has only the first page and no metadata. The search misses a few
    faces and covers some things that are not faces, so look at the result before you publish it.

    Parameters
    ----------
    photo : path, bytes, binary file, Pillow image or array
    gallery : Gallery, optional
    keep : str or iterable of str, optional
        People of `gallery` whose faces stay visible, where they are recognised.
    """
    return Anonymizer.open(gallery, keep).hide_faces(photo).image


@dataclass(frozen=True)
class Anonymizer:
    detector: YuNetDetector
    gallery: Gallery | None
    kept_names: frozenset[str]

    @classmethod
    def open(cls, gallery: Gallery | None, keep: str | Iterable[str]) -> Self:
        names, model = [keep] if isinstance(keep, str) else [*keep], None
        if gallery is not None:
            engine = gallery.model()
            if engine.settings.cropped:
                raise InputError(
                    "This gallery holds face crops, so it cannot find people in photos"
                )
            names = [engine.snapshot.names[engine.snapshot.find_client(name)] for name in names]
            model = engine.enrolled.model
        elif names:
            raise InputError("Expected a `gallery` that has the people to `keep`")
        return cls(YuNetDetector(open_detector(model, "Anonymizing")), gallery, frozenset(names))

    def hide_faces(self, photo: Photo) -> AnonymizedImage:
        source = read_first_picture(photo)
        original = Image.frombytes(source.mode, source.size, source.tobytes()).convert("RGB")
        kept, others = self._identify_faces(original)
        image, hidden = original.copy(), [*others]
        candidates = find_possible_faces(self.detector, original)
        for box in sorted(candidates, key=lambda box: -box.confidence):
            if not any(_is_same_face(box, face) for face in (*kept.values(), *hidden)):
                hidden.append(box)
        draw = ImageDraw.Draw(image)
        for box in hidden:
            draw.rectangle(_get_cover(box).tolist(), _COVER_COLOR)
        for box in kept.values():  # A neighbor's cover may have reached into the face.
            bounds = tuple(box.get_bounds().round().astype(int).tolist())
            image.paste(original.crop(bounds), bounds[:2])
        for box in others:  # Where two faces overlap, hiding wins.
            draw.rectangle(box.get_bounds().tolist(), _COVER_COLOR)
        return AnonymizedImage(image, len(hidden), [*kept])

    def _identify_faces(
        self, image: Image.Image
    ) -> tuple[dict[str, OrientedBox], list[OrientedBox]]:
        """The kept faces by name, and all other faces that the usual search finds."""
        named: list[tuple[str | None, Box | None]]
        if self.gallery is None or not self.kept_names:
            finder = FaceFinder(self.detector)
            named = [(None, face.box) for face in finder.find_faces(image)]
        else:
            rate = min(self.gallery.model().settings.stranger_rate, _MAX_STRANGER_RATE)
            named = [(r.name, r.box) for r in self.gallery.identify(image, stranger_rate=rate)]
        boxes = [
            (name, OrientedBox.from_bounds(*box)) for name, box in named if box and box[2] > box[0]
        ]
        kept = {name: box for name, box in boxes if name and name in self.kept_names}
        return kept, [box for name, box in boxes if name not in kept]


def _get_cover(box: OrientedBox) -> np.ndarray:
    half_side = _COVER_SCALE * box.width * max(box.aspect, 1) / 2
    return np.array([box.x, box.y] * 2) + half_side * np.array([-1, -1, 1, 1])


def _is_same_face(box: OrientedBox, face: OrientedBox) -> bool:
    is_centered = max(abs(box.x - face.x), abs(box.y - face.y)) < face.width / 2
    return is_centered and _compute_overlap(box.get_bounds(), _get_cover(face)) >= _MIN_OVERLAP


def _compute_overlap(bounds: np.ndarray, other: np.ndarray) -> float:
    """The fraction of `bounds` that is inside `other`."""
    sides = np.minimum(bounds[2:], other[2:]) - np.maximum(bounds[:2], other[:2])
    return float(sides.clip(0).prod() / (bounds[2:] - bounds[:2]).prod())
