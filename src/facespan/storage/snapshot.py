"""A snapshot of a gallery. Faces and features are read on demand."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from facespan._core.face import CROP_SHAPE, Face
from facespan._core.threads import split_range
from facespan.storage.database import open_reader, translate_errors
from facespan.storage.metadata import parse_metadata
from facespan.storage.names import NameIndex
from facespan.storage.pictures import VECTOR_PREFIX
from facespan.storage.records import Records
from facespan.storage.settings import Settings

_BATCH_SIZE = 2000
_ERASED = Face((0, 0, 0, 0), np.zeros(CROP_SHAPE, np.uint8))
"""Replaces a photo that was erased after the snapshot. It matches nothing."""


@dataclass(frozen=True)
class GallerySnapshot:
    """Clients are the people in the order of `names`, and photos are numbered client by client."""

    path: Path
    fingerprint: str
    """A hash of everything that results depend on, which excludes the library."""
    settings: Settings
    names: list[str]
    people: np.ndarray
    """Their ids, in the file."""
    counts: np.ndarray
    ids: np.ndarray
    """The photos' ids in the file."""
    calibration: dict[str, Any] | None
    """If the method measures its thresholds, what it measured on these photos."""
    metadata: dict[int, str]
    """JSON, by the person's id."""
    unenrolled: dict[int, str]
    """The names of those who have metadata and no photo."""

    @classmethod
    def read(cls, path: Path, records: Records) -> Self:
        records.check()
        people, owners = records.read_people(), records.read_owners()
        ids, owner_ids = (
            np.fromiter(column, int, len(owners)) for column in (owners, owners.values())
        )
        keys = np.unique(owner_ids)  # Someone who is only named in the library is not enrolled.
        client = np.searchsorted(keys, owner_ids)
        return cls(
            path,
            records.compute_fingerprint(),
            Settings(**records.read_settings() or {}),
            [*map(people.__getitem__, keys.tolist())],
            keys,
            np.bincount(client, minlength=len(keys)),
            ids[np.argsort(client, kind="stable")],
            records.get_metadata("calibration"),
            metadata := records.read_person_metadata(),
            {key: people[key] for key in sorted(metadata.keys() - keys.tolist())},
        )

    @cached_property
    def clients(self) -> np.ndarray:
        """Each photo's client."""
        return np.repeat(np.arange(len(self.names)), self.counts)

    @cached_property
    def vector_ids(self) -> list[int]:
        """The ids of the photos that were enrolled as embeddings."""
        with open_reader(self.path) as records:
            return [key for key, d in records.read_digests().items() if d.startswith(VECTOR_PREFIX)]

    def describe_client(self, client: int) -> tuple[int, dict[str, Any] | None]:
        """Their id, and a copy of their metadata."""
        person = int(self.people[client])
        return person, parse_metadata(self.metadata.get(person))

    def has_name(self, name: str) -> bool:
        return self._name_index.has_name(name)

    def find_client(self, name: str) -> int:
        return self._name_index.get_index(name)

    @cached_property
    def _name_index(self) -> NameIndex:
        return NameIndex(self.names)

    def read_faces(self, photos: np.ndarray) -> Iterator[Face]:
        for batch in split_range(len(photos), _BATCH_SIZE // 10):
            ids = self.ids[photos[batch]].tolist()
            with open_reader(self.path) as records:
                stored = dict(records.read_faces(ids))
            with translate_errors(self.path):
                yield from (
                    stored[photo_id].to_face() if photo_id in stored else _ERASED
                    for photo_id in ids
                )

    def read_sources(self, photos: np.ndarray) -> Iterator[str | None]:
        for batch in split_range(len(photos), _BATCH_SIZE):
            ids = self.ids[photos[batch]].tolist()
            with open_reader(self.path) as records:
                paths = {photo: face.source for photo, face in records.read_faces(ids)}
            yield from (os.fsdecode(paths.get(photo_id) or b"") or None for photo_id in ids)
