"""A library's faces as they stood at one moment."""

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from facespan._core.errors import InputError
from facespan._core.files import get_stamp
from facespan._core.threads import split_range
from facespan.library.results import LibraryFace
from facespan.library.signatures import check_encoder
from facespan.recognition.embedding_encoder import ModelCalibration
from facespan.recognition.feature_space import FeatureSpace
from facespan.recognition.quality import MIN_QUALITY
from facespan.storage.annotations import EMPTY, Annotation
from facespan.storage.index import State, open_index

_FACES_PER_TRANSACTION = 20_000


@dataclass(frozen=True)
class LibrarySnapshot:
    """Each array has an item for each face, in the order of their ids."""

    path: Path
    space: FeatureSpace
    state: State
    ids: np.ndarray
    contents: np.ndarray
    pages: np.ndarray
    groups: np.ndarray
    """0 for none, and −1 until that is known."""
    anchors: np.ndarray
    is_in_video: np.ndarray
    signatures: np.ndarray
    annotations: list[Annotation]

    @classmethod
    def read(
        cls, path: Path, calibration: ModelCalibration, contents: Iterable[int] | None = None
    ) -> Self:
        """Read the faces of `contents`, or by default all faces."""
        with open_index(path) as index:
            state = index.read_state()
            table = np.array(index.read_face_table(contents), np.int64).reshape(-1, 6)
            annotations = index.annotations.read(None if contents is None else table[:, 4].tolist())
        signatures, kept_ids = np.empty(len(table), calibration.space.record_type), list[int]()
        for batch in split_range(len(table), _FACES_PER_TRANSACTION):
            with open_index(path) as index:
                check_encoder(index, calibration.digest)
                rows = index.signatures.read(ids := table[batch, 0].tolist())
            ids = [face_id for face_id in ids if face_id in rows]  # The others are erased.
            content = np.frombuffer(b"".join(map(rows.__getitem__, ids)), np.uint8)
            signatures[len(kept_ids) :][: len(ids)].view(np.uint8)[:] = content
            kept_ids += ids
        ids, keys, pages, groups, anchors, is_in_video = table[np.isin(table[:, 0], kept_ids)].T
        columns = ids, keys, pages, groups, anchors, is_in_video > 0, signatures[: len(ids)]
        face_annotations = [annotations.get(anchor, EMPTY) for anchor in anchors.tolist()]
        return cls(path, calibration.space, state, *columns, face_annotations)

    def reload_annotations(self) -> Self | None:
        """A current snapshot, unless the faces themselves have changed."""
        with open_index(self.path) as index:
            state = index.read_state()
            keys = [
                (s.token, s.changes, s.last_group, s.last_grouped_id) for s in (state, self.state)
            ]
            if keys[0] != keys[1]:
                return None
            annotations = index.annotations.read()
        face_annotations = [annotations.get(anchor, EMPTY) for anchor in self.anchors.tolist()]
        return replace(self, state=state, annotations=face_annotations)

    @property
    def features(self) -> np.ndarray:
        """The features, in float16."""
        return self.signatures["features"]

    @cached_property
    def pictures(self) -> np.ndarray:
        """The same number for faces on one page of a photo, or in one frame of a video."""
        numbers = np.unique(self.contents, return_inverse=True)[1]
        return numbers * (self.pages.max(initial=0) + 1) + self.pages

    @cached_property
    def labels(self) -> np.ndarray:
        """Each face's group, or minus its id if it is in none."""
        return np.where(self.groups > 0, self.groups, -self.ids)

    @cached_property
    def people(self) -> np.ndarray:
        """Each face's annotated person id, or 0."""
        return np.array([annotation.person for annotation in self.annotations], int)

    @cached_property
    def is_usable(self) -> np.ndarray:
        """A face below the minimum quality is neither grouped nor recognized."""
        return self.signatures["quality"] >= MIN_QUALITY

    @cached_property
    def is_detected(self) -> np.ndarray:
        """Any other is an area that a tag or the user marked. It counts while it is named."""
        return self.features[:, -1] != 0

    def select_group(self, number: object) -> np.ndarray:
        if not isinstance(number, int | np.integer) or number < 1 or number not in self.groups:
            raise InputError(f"There is no group {str(number)[:60]}")
        return np.flatnonzero(self.groups == number)

    def select_ids(self, ids: Iterable[object]) -> np.ndarray:
        indices = {face_id: index for index, face_id in enumerate(self.ids.tolist())}
        try:
            return np.array([indices[face_id] for face_id in dict.fromkeys(ids)], int)
        except KeyError as error:
            raise InputError(f"There is no face with the id {str(error)[:60]}") from None

    def describe_faces(
        self, indices: np.ndarray, scores: np.ndarray, names: Sequence[str | None] | None = None
    ) -> list[list[LibraryFace]]:
        """Each of those faces, once for each file that it is in."""
        paths, ids = defaultdict(list), self.ids[indices].tolist()
        with open_index(self.path) as index:
            stored = {face.id: face for face in index.read_faces(ids)}
            files = index.read_files(self.contents[indices].tolist())
        for path in sorted(files):
            paths[files[path].content].append(path)
        return [
            [
                LibraryFace(
                    face.group or None,
                    path,
                    face.box,
                    face.id,
                    face.page if face.start is None else 1,
                    name,
                    score,
                    face.start,
                    face.end,
                )
                for path in paths[face.content]
            ]
            if face
            else []
            for face, name, score in zip(
                map(stored.get, ids), names or [None] * len(ids), scores.tolist(), strict=True
            )
        ]


def read_thumbnails(path: Path, ids: Sequence[int]) -> Iterator[np.ndarray]:
    for batch in split_range(len(ids), 1000):
        with open_index(path) as index:
            thumbnails = index.thumbnails.read(ids[batch])
        for face_id in ids[batch]:
            if face_id not in thumbnails:
                raise InputError(f"There is no face with the id {face_id}")
            yield np.asarray(Image.open(io.BytesIO(thumbnails[face_id]), formats=["JPEG"]))


def find_source(path: Path, face_id: int) -> tuple[str, int]:
    with open_index(path) as index:
        if not index.thumbnails.read([face_id]):  # An erased face keeps its row.
            raise InputError(f"There is no face with the id {face_id}")
        (face,) = index.read_faces([face_id])
    return find_file(path, face.content), face.page


def find_file(path: Path, content: int) -> str:
    """Return the path of a file with this content that is unchanged since its scan."""
    with open_index(path) as index:
        files = index.read_files([content])
    for name, file in files.items():
        if get_stamp(name) == file.stamp:
            return name
    raise InputError("That photo has moved or changed; connect its disk, or scan again")
