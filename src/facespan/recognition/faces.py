"""Faces, embeddings and thresholds, for programs that do their own matching."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import ArrayLike

from facespan._core.errors import InputError
from facespan._core.face import Face
from facespan._core.notebook import FigureList
from facespan._core.threads import limit_blas_threads
from facespan.detection.batches import map_photos
from facespan.detection.finder import FaceFinder
from facespan.io.directories import list_photos
from facespan.io.sources import Photo, buffer_source, get_path
from facespan.models.registry import DEFAULT_EMBED_MODEL
from facespan.models.store import Model, StrPath, find_model, parse_model
from facespan.recognition.calibration.model import load_calibration
from facespan.recognition.calibration.tail import check_rate_range
from facespan.recognition.embedding_encoder import EmbeddingEncoder
from facespan.recognition.factory import create_finder, create_network


class PhotoFaces(FigureList[Face]):
    """The faces in one photo, as `embed_all` gives them. It is a list."""

    path: str | None = None
    error: str | None = None
    """Why the photo could not be read. The list is then empty."""


def find_faces(
    photo: Photo, *, min_face: int | None = None, model: StrPath | None = None
) -> list[Face]:
    """The faces in a photo, from left to right.

    `model` is a model's name or folder; by default, the best that has been downloaded. Faces are
    found down to `min_face` pixels wide. By default that is 24, or a fiftieth of the photo's
    shorter side if that is more; without a model, 40 or a twentieth.
    """
    return FigureList(create_finder(find_model(model), min_face=min_face).find_faces(photo))


def embed(
    photo: Photo,
    *,
    cropped: bool = False,
    min_face: int | None = None,
    model: StrPath | None = None,
    boxes: ArrayLike | None = None,
    landmarks: ArrayLike | None = None,
) -> list[Face]:
    """Like `find_faces`, and each face has its `embedding`. It needs a pretrained model.

    Parameters
    ----------
    photo : path, bytes, binary file, Pillow image or array
    cropped : bool, default False
        The image is already one face.
    min_face : int, optional
        As for `find_faces`.
    model : str or path, default "dlib"
        The default's embeddings can be compared with face_recognition's encodings. Those of
        different models cannot be compared, so each face names its `model`.
    boxes : array-like of shape (faces, 4), optional
        From your own detector: left, top, right and bottom, in the upright photo. The result has
        one face for each, in the same order.
    landmarks : array-like of shape (faces, 5, 2), optional
        From your own detector, in the order of `Face.landmarks`. They alone align the face.
    """
    embedder = Embedder.open(model, cropped, min_face)
    with limit_blas_threads():
        return FigureList(embedder.embed_faces(buffer_source(photo), boxes, landmarks))


def embed_all(
    photos: Photo | Iterable[Photo],
    *,
    cropped: bool = False,
    min_face: int | None = None,
    model: StrPath | None = None,
) -> Iterator[PhotoFaces]:
    """`embed` for each photo, in order and on all cores. A directory stands for its photos.

    A photo that cannot be read is logged, and its list has the reason as `error`.

    Parameters
    ----------
    photos : photo, directory or iterable of them
    cropped : bool, default False
        Each image is already one face.
    min_face : int, optional
        The width in pixels of the smallest face to look for.
    model : str or path, optional
        A pretrained model's name or directory.
    """
    return Embedder.open(model, cropped, min_face).embed_photos(list_photos(photos))


def get_threshold(model: StrPath, false_accept_rate: float = 0.001) -> float:
    """The threshold for comparing two embeddings from `embed` in your own database.

    They match if their dot product is at least this. For "dlib", they match if their Euclidean
    distance is at most this. It needs no download.

    Parameters
    ----------
    model : str or path
        A model's name, or a directory that `calibrate_model` wrote.
    false_accept_rate : float, default 0.001
        The fraction of pairs of different people that may match. A search compares one face with
        every row, so divide the rate that you allow for a search by the number of rows.
    """
    check_rate_range("false_accept_rate", false_accept_rate, lowest=1e-9)
    located = Model(*parse_model(model), "The threshold")
    threshold = load_calibration(located).vector_tail.get_threshold(false_accept_rate)
    return -threshold if located.spec.is_euclidean else threshold


def describe_threshold(model: str, false_accept_rate: float) -> dict[str, Any]:
    """Return the threshold with its metric, for the command and the API."""
    located = Model(*parse_model(model))
    return {
        "model": located.name,
        "metric": "euclidean" if located.spec.is_euclidean else "dot",
        "false_accept_rate": false_accept_rate,
        "threshold": get_threshold(model, false_accept_rate),
    }


@dataclass(frozen=True)
class Embedder:
    finder: FaceFinder
    encoder: EmbeddingEncoder

    @classmethod
    def open(
        cls, model: StrPath | None, cropped: bool, min_face: int | None, keeps_pictures: bool = True
    ) -> Embedder:
        name, directory = parse_model(model, DEFAULT_EMBED_MODEL) if model else (None, None)
        located = Model(name or DEFAULT_EMBED_MODEL, directory, "Embedding faces")
        finder = replace(create_finder(located, cropped, min_face), keeps_pictures=keeps_pictures)
        return cls(finder, EmbeddingEncoder(create_network(located)))

    def embed_faces(
        self, photo: Photo, boxes: ArrayLike | None = None, landmarks: ArrayLike | None = None
    ) -> list[Face]:
        if boxes is None and landmarks is None:
            faces = self.finder.find_faces(photo)
        else:
            faces = self.finder.align_faces(photo, self.encoder.network, boxes, landmarks)
        return [replace(face, embedding=self.encoder.compute_embedding(face)) for face in faces]

    def embed_photos(self, photos: list[Photo]) -> Iterator[PhotoFaces]:
        results = map_photos(self.embed_faces, photos, self.finder)
        for photo, result in zip(photos, results, strict=True):
            faces = PhotoFaces(() if isinstance(result, InputError) else result)
            faces.path = get_path(photo)
            if isinstance(result, InputError):
                faces.error = str(result)
                logging.getLogger("facespan").warning(faces.error)
            yield faces
