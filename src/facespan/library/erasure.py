"""Selecting the faces and files to erase, and restoring faces after a later enrollment."""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path, PurePath

import numpy as np

from facespan._core.errors import InputError, UnreadableError
from facespan._core.files import get_stamp
from facespan._core.jobs import map_files
from facespan._core.threads import sample_evenly
from facespan.library.analysis import FileAnalyzer
from facespan.library.anchors import parse_features
from facespan.library.boxes import find_box
from facespan.library.change_detection import ChangedFile
from facespan.library.directories import select_under
from facespan.library.recognition import People, Recognizer
from facespan.models.store import StrPath
from facespan.recognition.clustering import stretch_means
from facespan.recognition.feature_space import FeatureSpace
from facespan.storage.annotations import EMPTY
from facespan.storage.history import discard_erased_entries, remove_unused_people
from facespan.storage.index import Index, IndexedFace, open_index

_RESTORE_THRESHOLD = 5.0
"""Above that for recognition, since every later enrolment is another chance of a false match."""
_SAMPLE_SIZE = 5
_MIN_DECISIVE_GROUP_SIZE = 3
"""Such a group's mean is better evidence than one of its faces, which may be a look-alike's."""


def select_faces(recognizer: Recognizer, ids: Collection[int], threshold: float) -> np.ndarray:
    """The indices of all that the library takes for these people, and of the faces outside a
    sizable group that `identify` would."""
    faces, people = recognizer.faces, recognizer.assign_people(once=False)[0]
    matches = recognizer.people.find_matches(faces.ids, faces.features, threshold)
    matches = {face_id: matched[:1] for face_id, matched in matches.items() if matched[0] in ids}
    _, inverse, sizes = np.unique(faces.labels, return_inverse=True, return_counts=True)
    is_open = (people == 0) & faces.is_usable & np.isin(faces.ids, [*matches])
    is_open &= sizes[inverse] < _MIN_DECISIVE_GROUP_SIZE
    identified = recognizer.list_candidates(np.flatnonzero(is_open), faces.ids, matches)
    return np.array([*np.flatnonzero(np.isin(people, [*ids])), *(i for i, _ in identified)], int)


def resolve_directory(index: Index, directory: StrPath) -> list[str]:
    """Its paths in the library. A link inside a scanned directory is stored as it is."""
    if not os.fspath(directory):  # It would resolve to the working directory.
        raise InputError("Expected a folder's path, got empty text")
    absolute = Path(os.path.abspath(Path(directory).expanduser()))  # noqa: PTH100
    spellings = {
        str(part.resolve() / absolute.relative_to(part)) for part in (absolute, *absolute.parents)
    }
    stored = []
    if index.exists():
        stored = [*index.read_files(), *index.list_directories(), *index.list_directories(True)]
    if paths := [path for path in spellings if select_under([path], stored)]:
        return paths
    raise UnreadableError(directory, "the library has no photos there")


def drop_directories(index: Index, directories: Sequence[str]) -> None:
    """Erase their files, faces and annotations. Only hashes stay, to keep those photos out."""
    files, depths = index.read_files(), {}
    for directory in directories:
        for path in (paths := select_under([directory], files)):
            depths[files[path].content] = len(PurePath(path).relative_to(directory).parts)
        named = [*index.list_directories(), *index.list_directories(dropped=True)]
        index.delete_paths(paths, select_under([directory], named))
    index.set_directories(directories, is_dropped=True)
    index.count_file_change()
    orphans = depths.keys() & index.list_orphans()
    for key, content in index.read_contents(orphans).items():
        index.set_content(key, content._replace(pipeline=None, dropped_depth=depths[key]))
    faces = index.read_faces(orphans, by="content")
    erased = index.annotations.find_with("erased_until")  # These must stay erased if they return.
    faces = [face for face in faces if face.anchor not in erased]
    index.delete_faces([face.id for face in faces])
    # An annotation stays if a copy of its picture is in the library elsewhere.
    versions = index.read_faces((face.anchor for face in faces), by="anchor")
    live = {file.content for file in index.read_files(face.content for face in versions).values()}
    anchors = {face.anchor for face in faces} - {f.anchor for f in versions if f.content in live}
    index.delete_faces([face.id for face in versions if face.anchor in anchors])
    index.annotations.delete(anchors)
    index.delete_empty_tombstones()
    index.rewrite_tables("folders", "files", "annotations")
    discard_erased_entries(
        index.records, remove_unused_people(index.records), anchors, marks_gaps=True
    )


def restore_faces(
    path: Path, analyzer: FileAnalyzer, space: FeatureSpace, people: People, last_photos: np.ndarray
) -> list[str]:
    """Lift the erasure of the faces that match someone who has been enrolled since.

    `last_photos` has the id of each person's latest photo. An erased face has no signature, so a
    few photos of each erased group are read again. The scan that follows indexes those restored.
    """
    next_photo = int(last_photos.max(initial=0)) + 1
    with open_index(path) as index:
        erased = index.annotations.find_with("erased_until")
        anchors = [key for key, value in erased.items() if value.erased_until < next_photo]
        if not (faces := index.read_faces(anchors, by="anchor")):
            return []
        files, names = index.read_files(face.content for face in faces), index.records.read_people()
    sources = {
        f.content: ChangedFile(p, [], f) for p, f in files.items() if get_stamp(p) == f.stamp
    }
    groups = defaultdict(list)
    for face in faces:
        groups[face.group or -face.anchor, erased[face.anchor].erased_until].append(face)
    samples = {
        key: sample_evenly([face for face in members if face.content in sources], _SAMPLE_SIZE)
        for key, members in groups.items()
    }
    signatures = _read_signatures(
        analyzer, sources, [f for sampled in samples.values() for f in sampled]
    )
    checked, restored = list[int](), defaultdict[str, list[IndexedFace]](list)
    for key, members in groups.items():
        if sampled := [signatures[face.id] for face in samples[key] if face.id in signatures]:
            scores = people.templates @ stretch_means(
                space, parse_features(space, sampled).mean(axis=0)
            )
            if (scores := np.where(last_photos >= key[1], scores, 0)).max() >= _RESTORE_THRESHOLD:
                restored[names[people.ids[scores.argmax()]]] += members
                continue
        if samples[key]:
            checked += (face.anchor for face in members)
    with open_index(path, to_change=True) as index:
        index.annotations.update(checked, erased_until=next_photo)
        for members in restored.values():
            index.annotations.write({face.anchor: EMPTY for face in members})
            live = {file.content for file in index.read_files(f.content for f in members).values()}
            index.set_pipeline(live, "")
    return [
        f"{len({face.anchor for face in members}):,} erased faces are indexed again, "
        f"since they match {name!r}, who was enrolled later"
        for name, members in restored.items()
    ]


def _read_signatures(
    analyzer: FileAnalyzer, sources: dict[int, ChangedFile], faces: Sequence[IndexedFace]
) -> dict[int, bytes]:
    contents = [*{face.content for face in faces}]
    jobs = [(sources[content], ()) for content in contents]
    results = map_files(analyzer, jobs, description="Checking erased faces")
    analyses, signatures = dict(zip(contents, results, strict=True)), {}
    for face in faces:
        if not isinstance(analysis := analyses[face.content], InputError):
            detected = [other for other in analysis.faces or () if other.page == face.page]
            if (number := find_box(face.box, [other.box for other in detected])) is not None:
                signatures[face.id] = detected[number].signature
    return signatures
