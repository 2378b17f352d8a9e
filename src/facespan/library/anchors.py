"""Recognizing a face that the library has indexed before, so that its annotation still holds."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from PIL import Image

from facespan._core.errors import UnreadableError
from facespan._core.face import Box
from facespan._core.threads import split_range
from facespan.io.photos import Picture, read_pictures
from facespan.library.analysis import DetectedFace, FileAnalysis
from facespan.library.boxes import MIN_OVERLAP, measure_overlap, transform_box
from facespan.library.hashing import (
    PATCH_DISTANCE,
    PictureMatch,
    crop_box,
    hash_patch,
    measure_distance,
)
from facespan.recognition.assignment import assign_rows
from facespan.recognition.feature_space import FeatureSpace, get_features
from facespan.storage.annotations import EMPTY
from facespan.storage.index import Index, IndexedFace

_SAME_FACE_COSINE = 0.6
"""The minimum cosine that confirms an unchanged face in the same box of the same picture."""
_CROPPED_COSINE, _UNCHANGED_COSINE = 0.85, 0.99
"""The minimum cosines for two versions of one shot with different picture hashes: if their sizes
differ, as after a crop; and otherwise, when the next frame of a burst is more likely."""


@dataclass
class LazyPhoto:
    """A photo that is decoded again only if it is needed, which is seldom."""

    path: str
    _pages: dict[int, Picture] = field(default_factory=dict)

    def crop(self, page: int, box: Box) -> Image.Image:
        if page not in self._pages:
            with closing(read_pictures(self.path)) as pages:
                if not (picture := next((p for p in pages if p.page == page), None)):
                    raise UnreadableError(self.path, f"there is no page {page}")
                self._pages = {page: picture._replace(image=picture.image.copy())}
        return crop_box(self._pages[page], box)


class Predecessors(NamedTuple):
    """Faces of an earlier version of a picture, with their boxes in the new one."""

    by_index: dict[int, IndexedFace]
    """The predecessor of each detected face that has one."""
    missed: list[IndexedFace]
    """Those that are annotated and still in the picture, though they were not detected."""


def find_predecessors(
    index: Index,
    space: FeatureSpace,
    analysis: FileAnalysis,
    pixels: LazyPhoto,
    match: PictureMatch,
) -> Predecessors:
    faces, stored = analysis.faces or [], index.read_faces([match.content], by="content")
    content = index.read_contents([match.content]).get(match.content)
    size = (content.width, content.height) if content else analysis.size
    stored = [
        f._replace(box=transform_box(f.box, size, analysis.size, match.turns)) for f in stored
    ]
    signatures = index.signatures.read(face.id for face in stored)

    def is_unchanged(old: IndexedFace, new: DetectedFace | None = None) -> bool:
        """One small face can be replaced without changing the hash of the whole picture."""
        if match.content == analysis.content:
            return True
        if new and old.id in signatures:
            rows = parse_features(space, [new.signature, signatures[old.id]])
            if (
                is_alike := space.compute_cosines(*rows) >= _SAME_FACE_COSINE
            ) or not old.patch_hash:
                return bool(is_alike)
        if not old.patch_hash:
            return new is not None or old.start is None
        patch = pixels.crop(old.page, old.box).rotate(90 * match.turns, expand=True)
        return measure_distance(hash_patch(patch), old.patch_hash) <= PATCH_DISTANCE

    margins = np.full((len(faces), len(stored)), -1.0)
    for row, column in np.ndindex(margins.shape):
        margin = _measure_margin(faces[row], stored[column])
        if margin >= 0 and is_unchanged(stored[column], faces[row]):
            margins[row, column] = margin
    by_index = {row: stored[column] for row, column in assign_rows(margins).items()}
    annotated = index.annotations.read(
        {*(f.anchor for f in stored)} - {f.anchor for f in by_index.values()}
    )
    return Predecessors(by_index, [f for f in stored if f.anchor in annotated and is_unchanged(f)])


def transfer_anchors(index: Index, space: FeatureSpace, orphans: Sequence[IndexedFace]) -> None:
    """Move anchors from annotated faces whose file is gone to the same shots among new faces."""
    signatures, orphan_ids = index.signatures.read(f.id for f in orphans), {f.id for f in orphans}
    if not (sources := [face for face in orphans if face.id in signatures]):
        return
    rows = parse_features(space, [signatures[face.id] for face in sources])
    best_cosines, successors = np.zeros(len(sources)), np.zeros(len(sources), int)
    sizes = _read_sizes(index, sources)
    new_ids = range(index.read_state().last_swept_id + 1, index.thumbnails.get_last_key() + 1)
    for batch in split_range(len(new_ids), 1024):
        annotations = index.annotations.read(new_ids[batch])
        faces = index.read_faces(new_ids[batch])
        signatures = index.signatures.read(
            face.id
            for face in faces
            if face.anchor == face.id
            and face.id not in orphan_ids
            and annotations.get(face.id, EMPTY).replace_tag(EMPTY) == EMPTY
        )
        if faces := [face for face in faces if face.id in signatures]:
            cosines = space.compute_cosines(
                rows, parse_features(space, [signatures[face.id] for face in faces])
            )
            new_sizes = _read_sizes(index, faces)
            is_same_size = (sizes[:, None] == new_sizes).all(axis=2)
            cosines *= cosines >= np.where(is_same_size, _UNCHANGED_COSINE, _CROPPED_COSINE)
            is_better = cosines.max(axis=1) > best_cosines
            successors[is_better] = np.array([face.id for face in faces])[
                cosines.argmax(axis=1)[is_better]
            ]
            best_cosines = np.maximum(best_cosines, cosines.max(axis=1))
    order = np.argsort(best_cosines).tolist()  # The best of several sources comes last, and wins.
    index.set_anchors({int(successors[i]): sources[i].anchor for i in order if successors[i]})


def parse_features(space: FeatureSpace, signatures: Sequence[bytes]) -> np.ndarray:
    return get_features(np.frombuffer(b"".join(signatures), space.record_type))


def _read_sizes(index: Index, faces: Sequence[IndexedFace]) -> np.ndarray:
    """The width and height of each one's picture; zeros if an older format gave it no hash."""
    contents = index.read_contents(face.content for face in faces)
    records = (contents[face.content] for face in faces)
    return np.array([(c.width, c.height) if c.picture_hash else (0, 0) for c in records])


def _measure_margin(new: DetectedFace, old: IndexedFace) -> float:
    """Negative unless they are at one position. In a video, the best frame may have changed."""
    overlap = measure_overlap(new.box, old.box)
    if new.start is None or new.end is None or old.start is None or old.end is None:
        return overlap - MIN_OVERLAP if new.page == old.page else -1
    shared_seconds = min(new.end, old.end) - max(new.start, old.start)
    return overlap + shared_seconds if overlap > 0 and shared_seconds >= 0 else -1
