"""The slow part of an enrolment, which is done before the file is locked."""

import pickle
from collections.abc import Iterator, Sequence
from functools import partial
from typing import IO

import numpy as np

from facespan._core.errors import InputError, UnreadableError
from facespan.detection.batches import map_photos
from facespan.detection.finder import FaceFinder
from facespan.detection.subjects import check_detection_rate, find_subject
from facespan.io.sources import Photo, get_path, get_title
from facespan.recognition.base import Encoder
from facespan.recognition.quality import get_rejection_reason
from facespan.storage.enrollment import Candidate, check_size
from facespan.storage.pictures import StoredFace
from facespan.storage.settings import Settings
from facespan.storage.snapshot import GallerySnapshot

_ERRORS_SHOWN, _NAMES_SHOWN = 10, 20


class Candidates:
    """The face in each photo, ready to be stored. They wait in `spool`, so memory stays small."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool, self._count = spool, 0
        self.errors: list[InputError] = []

    def gather(
        self, named: Sequence[tuple[Photo, str]], finder: FaceFinder, encoder: Encoder
    ) -> None:
        check_size(len(named))
        results = map_photos(partial(_prepare_face, finder, encoder), [p for p, _ in named], finder)
        for number, ((photo, name), result) in enumerate(zip(named, results, strict=True), start=1):
            photo_title = get_title(photo, f"photo {number}")
            if isinstance(result, UnreadableError):
                self.errors.append(type(result)(photo_title, result.cause))
            elif isinstance(result, InputError):
                self.errors.append(UnreadableError(photo_title, str(result)))
            else:
                pickle.dump(Candidate(name, photo_title, *result), self._spool)
                self._count += 1

    def check(self, is_first: bool, cropped: bool, allows_none: bool) -> None:
        if is_first and not cropped:
            # Keeping the few that were found would tie a new gallery to the wrong kind of photo.
            check_detection_rate(self.errors, self._count + len(self.errors))
        if not self._count and (self.errors or (is_first and not allows_none)):
            lines = [*map(str, self.errors[:_ERRORS_SHOWN])]
            if (omitted_count := len(self.errors) - len(lines)) > 0:
                lines.append(f"None of the other {omitted_count:,} photos could be used either")
            raise InputError("\n".join(lines) or "There are no photos to enrol")

    def __iter__(self) -> Iterator[Candidate]:
        self._spool.seek(0)
        return (pickle.load(self._spool) for _ in range(self._count))


def check_conversion(snapshot: GallerySnapshot, settings: Settings) -> None:
    """A stored embedding has no picture from which another model could encode the face."""
    if settings.model == snapshot.settings.model or not snapshot.vector_ids:
        return
    clients = np.unique(snapshot.clients[np.isin(snapshot.ids, snapshot.vector_ids)])
    names = ", ".join(repr(snapshot.names[client]) for client in clients[:_NAMES_SHOWN])
    if len(clients) > _NAMES_SHOWN:
        names += f" and {len(clients) - _NAMES_SHOWN:,} more"
    raise InputError(
        f"Converting this gallery from {snapshot.settings.model} would lose the embeddings of "
        f"{names}, which were enrolled without photos; enrol their photos in a new gallery, "
        "or remove those embeddings first. Nothing was changed"
    )


def _prepare_face(finder: FaceFinder, encoder: Encoder, photo: Photo) -> tuple[StoredFace, bytes]:
    (probe,) = encoder.encode([find_subject(finder, photo)], as_probes=False)
    if reason := get_rejection_reason(probe):
        raise UnreadableError(get_title(photo), reason)
    return StoredFace.from_face(probe.face, get_path(photo)), probe.record.tobytes()
