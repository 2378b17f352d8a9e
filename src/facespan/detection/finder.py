"""Detecting a photo's faces, and extracting the pixels that the encoders need."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from facespan._core.embedding import Embedding
from facespan._core.errors import InputError, UnreadableError
from facespan._core.face import (
    CROP_SHAPE,
    NO_CROP,
    PORTRAIT_FACE_WIDTH,
    PORTRAIT_SIDE,
    Aligner,
    Box,
    Face,
)
from facespan._core.geometry import FaceRegion, OrientedBox
from facespan._core.pixels import resize_image
from facespan.detection.detector import Detector
from facespan.detection.search import Search
from facespan.io.photos import Picture, read_first_picture, read_pictures
from facespan.io.sources import Photo, get_path, get_title
from facespan.models.store import identify_model
lazy from facespan.detection.box_regression import refine_box
lazy from facespan.detection.regions import list_regions

MIN_FACE_WIDTH, _MAX_MIN_FACE = 20, 100_000
_MIN_FACE_TOLERANCE = 0.6
"""A box this much narrower than `min_face` still counts, since a profile's box is narrow."""
_MIN_DECODED_FACE = 30
"""A JPEG is decoded at a reduced size so long as the smallest face keeps this width."""
_DECODING_SLACK = 0.95
"""A JPEG may be decoded at this fraction of the required size, if that saves a halving."""
_MAX_SEARCH_PIXELS = 64_000_000
_MAX_BLANK_RANGE = 2
"""Up to this span of grey levels, there is no picture."""
_MIN_CONTRAST_RANGE = 128
"""Below this span, a picture's contrast is stretched."""
_CENTER_IN_CROP = 0.55
"""How far down a usual crop the face's centre lies."""
_CROP_RISE = 0.12
"""The grey crop's centre lies this far above the face's, in its widths, to take in the hair."""
_WIDTHS_IN_CROP = (0.9, PORTRAIT_FACE_WIDTH / PORTRAIT_SIDE, 0.45)
"""The face's fraction of the image's width in a usual crop, a portrait and a loose crop."""


@dataclass(frozen=True)
class FaceFinder:
    detector: Detector
    aligner: Aligner | None = None
    """The embedding network, if one is in use."""
    cropped: bool = False
    """Each image is already one face."""
    min_face: int | None = None
    keeps_pictures: bool = True
    """If False, an aligned face has only its chip: enough to recognize, but not to enroll."""

    def __post_init__(self) -> None:
        if self.min_face is not None and not MIN_FACE_WIDTH <= self.min_face <= _MAX_MIN_FACE:
            raise InputError(
                f"Expected a smallest face of {MIN_FACE_WIDTH} pixels or more, up to "
                f"{_MAX_MIN_FACE:,}, got {self.min_face}."
            )

    @property
    def holds_gil(self) -> bool:
        return self.detector.holds_gil and not self.cropped

    def find_faces(self, photo: Photo) -> list[Face]:
        """Page by page, and from left to right."""
        path = get_path(photo)
        return [replace(face, path=path) for _, faces in self.iter_pages(photo) for face in faces]

    def iter_pages(self, photo: Photo) -> Iterator[tuple[Picture, list[Face]]]:
        photo = photo.to_face() if isinstance(photo, Embedding) else photo
        if isinstance(photo, Face):
            if self.cropped and not photo.is_vector:
                raise InputError("Expected an image that is one face, got a face from a photo.")
            yield Picture(Image.new("L", CROP_SHAPE[::-1])), [self.realign_face(photo)]
            return
        for picture in read_pictures(photo, self._get_decoded_side):
            if self.cropped:
                face = replace(self.from_crop(picture.image), page=picture.page)
                yield picture, [face] if np.ptp(face.crop) > _MAX_BLANK_RANGE else []
            else:
                yield picture, sorted(self._extract_faces(picture, photo), key=lambda f: f.box)

    def from_crop(self, image: Image.Image) -> Face:
        """The face of an image that is already one."""
        crop = resize_image(np.asarray(image.convert("L")), CROP_SHAPE)
        portrait = image.copy()
        portrait.thumbnail((PORTRAIT_SIDE, PORTRAIT_SIDE), Image.Resampling.BILINEAR)
        return self.realign_face(Face((0, 0, *image.size), crop, portrait=np.asarray(portrait)))

    def realign_face(self, face: Face) -> Face:
        """Give a chip to a face that was stored, or cut out for another model or for none."""
        if face.is_vector:
            return self._check_vector(face)
        if self.aligner is None or (face.model == self.aligner.name and face.chip is not None):
            return face
        image = Image.fromarray(face.crop if face.portrait is None else face.portrait)
        image = _stretch_contrast(image)
        guesses = [
            OrientedBox(image.width / 2, _CENTER_IN_CROP * image.height, fraction * min(image.size))
            for fraction in _WIDTHS_IN_CROP
        ]
        best = replace(guesses[0], confidence=-np.inf)
        for guess in guesses:
            if best.confidence < self.detector.upright_confidence:
                box = self.detector.refine(image, guess) or best
                best = max(best, box, key=lambda box: box.confidence)
        chip = self.aligner.align(image, self.aligner.locate_landmarks(image, best)).chip
        return replace(face, chip=chip, model=self.aligner.name, embedding=None)

    def align_faces(
        self, photo: Photo, aligner: Aligner, boxes: ArrayLike | None, landmarks: ArrayLike | None
    ) -> list[Face]:
        """The faces that the caller has located on the first page, in the caller's order."""
        image, faces = _stretch_contrast(read_first_picture(photo)), []
        for box, points in list_regions(boxes, landmarks, image.size):
            if points is None:
                pose = OrientedBox.from_bounds(*box)
                points = aligner.locate_landmarks(image, self.detector.refine(image, pose) or pose)
            face = Face(box, NO_CROP, path=get_path(photo))
            faces.append(self._align_face(face, aligner, Picture(image), points))
        return faces

    def _check_vector(self, face: Face) -> Face:
        name, expected = identify_model(face.model or ""), self.aligner and self.aligner.name
        if name != expected:
            current = f"the model {expected}" if expected else "no pretrained model"
            raise InputError(
                f"An embedding of the model {name} cannot be compared here, where {current} is used"
            )
        return replace(face, model=name)

    def _get_min_face(self, shorter_side: float) -> float:
        pixels, fraction = self.detector.default_min_face
        return self.min_face or max(pixels, fraction * shorter_side)

    def _get_decoded_side(self, shorter_side: int) -> float:
        if self.cropped:
            return shorter_side
        width = max(self.detector.window, _MIN_DECODED_FACE)
        return _DECODING_SLACK * shorter_side * width / self._get_min_face(shorter_side)

    def _extract_faces(self, picture: Picture, photo: Photo) -> Iterator[Face]:
        side = picture.reduction * min(picture.image.size)
        min_face = self._get_min_face(side)
        zoom = picture.reduction * self.detector.get_zoom(side, min_face)
        if picture.image.width * picture.image.height * zoom**2 > _MAX_SEARCH_PIXELS:
            cause = "too many pixels to search for faces this small; raise `min_face`"
            raise UnreadableError(get_title(photo), cause)
        picture = picture._replace(image=_stretch_contrast(picture.image))
        for box in Search(self.detector, picture.image, zoom).detect_faces():
            if box.width * picture.reduction >= _MIN_FACE_TOLERANCE * min_face:
                yield self._extract_face(picture, box)

    def _extract_face(self, picture: Picture, box: OrientedBox) -> Face:
        image = picture.image
        face = Face(_get_bounds(picture, box), NO_CROP, 0, box.confidence, page=picture.page)
        if not self.aligner:
            region = FaceRegion(image, box)
            return _add_pictures(face, region, refine_box(region, box))
        points = self.aligner.locate_landmarks(image, box)
        return self._align_face(face, self.aligner, picture, points)

    def _align_face(
        self, face: Face, aligner: Aligner, picture: Picture, points: np.ndarray
    ) -> Face:
        chip, pose = aligner.align(image := picture.image, points)
        landmarks = tuple((p.real, p.imag) for p in (points * picture.reduction).tolist())
        face = replace(face, tilt=pose.angle, landmarks=landmarks, chip=chip, model=aligner.name)
        return _add_pictures(face, FaceRegion(image, pose), pose) if self.keeps_pictures else face


def _get_bounds(picture: Picture, box: OrientedBox) -> Box:
    """Return the box in pixels of the full-size photo."""
    inside = box.get_bounds().reshape(2, 2).clip(0, picture.image.size) * picture.reduction
    return tuple(np.rint(inside).astype(int).ravel().tolist())


def _add_pictures(face: Face, region: FaceRegion, pose: OrientedBox) -> Face:
    raised = pose.translate(0, -_CROP_RISE * pose.width)
    crop = region.extract_view(raised, pose.width / CROP_SHAPE[1], CROP_SHAPE)
    portrait = region.extract_view(
        pose, pose.width / PORTRAIT_FACE_WIDTH, (PORTRAIT_SIDE,) * 2, "RGB"
    )
    return replace(face, tilt=pose.angle, crop=crop, portrait=portrait)


def _stretch_contrast(image: Image.Image) -> Image.Image:
    """Spread a dim or flat image over the whole range, since the detectors need contrast."""
    sample = image.resize((32, 32), Image.Resampling.NEAREST)
    if (
        np.ptp(sample.getextrema()) >= _MIN_CONTRAST_RANGE
    ):  # Most photos need no pass over all their pixels.
        return image
    low, high = np.min(extremes := image.getextrema()), np.max(extremes)
    if not _MAX_BLANK_RANGE < high - low < _MIN_CONTRAST_RANGE:
        return image
    table = np.rint(np.interp(np.arange(256), [low, high], [0, 255])).astype(int).tolist()
    return image.point(table * len(image.getbands()))
