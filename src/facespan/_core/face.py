"""A face, as detectors hand it to encoders."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from PIL import Image

from facespan._core.geometry import OrientedBox
from facespan._core.notebook import format_figure

CROP_SHAPE = (112, 92)
PORTRAIT_SIDE = 200
PORTRAIT_FACE_WIDTH = 134
"""The face's width in a portrait, whose middle 150 pixels are dlib's chip with padding 0.25."""

Box = tuple[int, int, int, int]
NO_BOX, NO_CROP = (0, 0, 0, 0), np.zeros((0, 0), np.uint8)


@dataclass(frozen=True)
class Face:
    """One face in a photo. `Gallery.enroll` takes it in place of a photo."""

    box: Box
    """Left, top, right and bottom, in the upright photo."""
    crop: np.ndarray = field(repr=False, compare=False)
    """The face, levelled, as 112 × 92 grey pixels."""
    tilt: float = 0.0
    """Degrees by which the head leans clockwise."""
    confidence: float | None = None
    """The detector's score: 0 is its usual threshold, and a clear face has about 1 or more."""
    landmarks: tuple[tuple[float, float], ...] | None = field(default=None, repr=False)
    """Five points as (x, y), if a model is in use. They are the eyes, the tip of the
    nose and the corners of the mouth, each pair from the left of the picture. For "dlib", they are
    the outer and inner corner of the person's left eye, the same of the right eye, and the base of
    the nose."""
    page: int = 1
    """The page or frame number, from 1."""
    path: str | None = field(default=None, repr=False, compare=False)
    """The photo's path, if it was a file."""
    embedding: np.ndarray | None = field(default=None, repr=False, compare=False)
    """From `embed`: 128 numbers, or 512 for "edgeface". See `get_threshold` for comparing."""
    portrait: np.ndarray | None = field(default=None, repr=False, compare=False)
    """The face in colour with a margin, at most 200 pixels a side. A gallery keeps it."""
    chip: np.ndarray | None = field(default=None, repr=False, compare=False)
    """The aligned RGB pixels that the network sees: 112 a side, or 150 for "dlib"."""
    model: str | None = None
    """The name of the model that `chip` and `embedding` belong to."""

    @property
    def width(self) -> int:
        """The longer side of its box, in pixels."""
        return max(self.box[2] - self.box[0], self.box[3] - self.box[1])

    @property
    def is_vector(self) -> bool:
        """Whether it has only an embedding, and no pixels."""
        return self.embedding is not None and self.chip is None and not self.crop.size

    @property
    def known_box(self) -> Box | None:
        """None for a stored embedding that came without one."""
        return None if self.box == NO_BOX else self.box

    def _repr_html_(self) -> str:
        pixels = next((p for p in (self.portrait, self.chip) if p is not None), self.crop)
        return format_figure(Image.fromarray(pixels) if pixels.size else None, str(self.box))

    def as_record(self) -> dict[str, Any]:
        """All but its pictures, as plain values for JSON."""
        shown = {
            key: getattr(self, key) for key in ("path", "box", "confidence", "landmarks", "page")
        }
        if self.embedding is None:
            return shown
        return shown | {"embedding": self.embedding.tolist(), "model": self.model}

    def without_pictures(self) -> Face:
        """Return a copy without `portrait` and `chip`, which keeps only the small grey crop."""
        return replace(self, portrait=None, chip=None)


class Alignment(NamedTuple):
    """A detected face as one embedding network needs it."""

    chip: np.ndarray
    pose: OrientedBox
    """The square that the crop and the portrait are cut around, which is alike for all networks."""


class Aligner(Protocol):
    """Landmarks are five points of the image, as x + iy."""

    @property
    def name(self) -> str:
        """The identifier of its model."""

    def locate_landmarks(self, image: Image.Image, box: OrientedBox) -> np.ndarray:
        """`box` has landmarks only if YuNet found the face."""

    def align(self, image: Image.Image, points: np.ndarray) -> Alignment: ...
