"""The features of the enrolled photos, which the file caches for one encoder."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from facespan._core.errors import InputError
from facespan._core.face import Face
from facespan._core.jobs import map_files
from facespan._core.threads import split_range
from facespan.detection.finder import FaceFinder
from facespan.models.store import Model
from facespan.recognition.base import Encoder
from facespan.recognition.factory import create_encoder, create_finder, create_vector_finder
from facespan.storage.database import open_reader
from facespan.storage.records import Records
from facespan.storage.settings import Settings
from facespan.storage.snapshot import GallerySnapshot

_BYTES_PER_TRANSACTION = 20_000_000
"""Reading this much takes a moment that a writer can wait out."""


@dataclass(frozen=True)
class EnrolledPhotos:
    """The photos as a scorer reads them. What the file lacks is encoded from its pictures."""

    snapshot: GallerySnapshot
    settings: Settings
    encoded: dict[int, bytes] = field(default_factory=dict)
    """The records that the file lacked, by photo id."""

    @cached_property
    def model(self) -> Model | None:
        return self.settings.locate_model()

    @cached_property
    def encoder(self) -> Encoder:
        return create_encoder(self.model)

    @property
    def counts(self) -> np.ndarray:
        return self.snapshot.counts

    def read_faces(self, photos: np.ndarray) -> Iterator[Face]:
        return self.snapshot.read_faces(photos)

    def read_records(self, photos: np.ndarray) -> np.ndarray:
        encoder, ids = self.encoder, self.snapshot.ids[photos].tolist()
        stored: dict[int, bytes] = {}
        for batch in split_range(len(ids), _BYTES_PER_TRANSACTION // encoder.record_type.itemsize):
            with open_reader(self.snapshot.path) as records:
                if records.read_cached_encoders().get(encoder.name) == encoder.digest:
                    stored |= records.get_feature_table(encoder.name).read(ids[batch])
        if len(stored) < len(set(ids)):
            self._encode_photos(photos[[photo_id not in stored for photo_id in ids]])
        content = b"".join(stored.get(photo_id) or self.encoded[photo_id] for photo_id in ids)
        return np.frombuffer(content, encoder.record_type)

    def encode_uncached(self) -> dict[int, bytes]:
        """The records that the file lacks. This is slow, and takes no lock."""
        with open_reader(self.snapshot.path) as records:
            last_id = records.get_last_cached_id(self.encoder.name, self.encoder.digest)
        self._encode_photos(np.flatnonzero(self.snapshot.ids > last_id))
        return self.encoded

    def _encode_photos(self, photos: np.ndarray) -> None:
        ids = self.snapshot.ids
        photos = photos[[photo_id not in self.encoded for photo_id in ids[photos].tolist()]]
        if not len(photos):
            return
        encode = partial(encode_stored_face, self._create_finder(), self.encoder)
        results = map_files(
            encode, self.read_faces(photos), description="Encoding", total=len(photos)
        )
        for photo_id, content in zip(ids[photos].tolist(), results, strict=True):
            if isinstance(content, InputError):
                raise content
            self.encoded[photo_id] = content

    def _create_finder(self) -> FaceFinder:
        if len(self.snapshot.vector_ids) == len(self.snapshot.ids):
            return create_vector_finder(self.model)
        return create_finder(self.model)


def encode_stored_face(finder: FaceFinder, encoder: Encoder, face: Face) -> bytes:
    return encoder.encode([finder.realign_face(face)], as_probes=False)[0].record.tobytes()


def store_features(records: Records, model: Model | None, encoded: dict[int, bytes]) -> None:
    """Bring the cache up to date for `model`, from what `encode_uncached` gave."""
    encoder = create_encoder(model)
    records.reset_feature_cache(encoder.name, encoder.digest)
    last_id = records.get_last_cached_id(encoder.name, encoder.digest)
    for photo_id in (photo_id for photo_id in records.read_owners() if photo_id > last_id):
        if photo_id not in encoded:  # Another process has added it meanwhile.
            ((_, stored),) = records.read_faces([photo_id])
            encoded[photo_id] = encode_stored_face(create_finder(model), encoder, stored.to_face())
        records.get_feature_table(encoder.name).add(photo_id, encoded[photo_id])
