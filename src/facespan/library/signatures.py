"""Keeping the stored features of a library's faces in step with the gallery's model."""

import io
import logging
from functools import partial
from pathlib import Path

from PIL import Image

from facespan._core.errors import InputError
from facespan._core.jobs import map_files
from facespan._core.progress import track
from facespan.detection.finder import FaceFinder
from facespan.models.store import Model
from facespan.recognition.base import Encoder
from facespan.recognition.factory import create_encoder, create_finder
from facespan.storage.feature_cache import encode_stored_face
from facespan.storage.index import Index, open_index

_FACES_PER_TRANSACTION = 512


def update_signatures(path: Path, model: Model) -> None:
    """After a change of model, encode each face again from its thumbnail.

    The library then answers at once, even for disks that are not connected. The next scan reads
    the photos themselves. If this is interrupted, the next call resumes it.
    """
    encoder = create_encoder(model)
    with open_index(path) as index:
        pending = index.list_unencoded_ids(encoder.digest)
    if pending:
        logging.getLogger("facespan").warning(
            f"{path}: converting its library to the model {model.name}; "
            "scan it afterwards to search the photos themselves again"
        )
    starts = range(0, len(pending), _FACES_PER_TRANSACTION)
    for start in track(starts, "Converting", len(starts)) if pending else ():
        ids = pending[start : start + _FACES_PER_TRANSACTION]
        with open_index(path) as index:
            thumbnails = index.thumbnails.read(ids)
        results = map_files(
            partial(_encode_thumbnail, create_finder(model), encoder), [*thumbnails.values()]
        )
        signatures: dict[int, bytes] = {}
        for face_id, result in zip(thumbnails, results, strict=True):
            if isinstance(result, InputError):
                raise InputError(f"{path}: the face {face_id} could not be converted")
            signatures[face_id] = result
        with open_index(path, to_change=True) as index:
            _store_signatures(index, encoder.digest, ids, signatures)


def check_encoder(index: Index, digest: str) -> None:
    if index.list_unencoded_ids(digest):
        raise InputError("Another process has changed the gallery's model; try again")


def _encode_thumbnail(finder: FaceFinder, encoder: Encoder, jpeg: bytes) -> bytes:
    face = finder.from_crop(Image.open(io.BytesIO(jpeg), formats=["JPEG"]))
    return encode_stored_face(finder, encoder, face)


def _store_signatures(index: Index, digest: str, ids: range, signatures: dict[int, bytes]) -> None:
    """Another process may have converted or erased these faces since they were read."""
    if index.list_unencoded_ids(digest).start == ids.start:
        index.use_encoder(digest)
        remaining = index.thumbnails.read(ids)
        for face_id in ids:
            index.signatures.add(face_id, signatures[face_id] if face_id in remaining else None)
