"""The library's groups. New faces join them, and their numbers last."""

from collections import Counter
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from facespan._core.threads import split_range
from facespan.library.results import Group, LibraryFace
from facespan.library.snapshot import LibrarySnapshot
from facespan.recognition.clustering import (
    average_features,
    cluster_faces,
    measure_typicality,
    stretch_means,
)
from facespan.recognition.embedding_encoder import ModelCalibration
from facespan.storage.index import open_index

_MEANS_PER_BLOB = 20_000


def update_groups(path: Path, calibration: ModelCalibration) -> np.ndarray:
    """Group the faces that are new or rejected, if any face has changed since the last call.

    Returns a record for each group and each face that is alone: its `label`, as the snapshot has
    it, and its stretched `mean`. The file caches these, so that a search need not read every face.
    """
    shape = calibration.space.record_type["features"].shape
    record_type = np.dtype([("label", "<i8"), ("mean", "<f2", shape)])
    with open_index(path) as index:
        if blobs := index.means.read(index.means.list_keys()):
            return np.frombuffer(b"".join(blobs.values()), record_type)
    faces = LibrarySnapshot.read(path, calibration)
    numbers = _assign_numbers(faces, _cluster_pools(faces))
    labels = np.where(faces.is_usable, np.where(numbers > 0, numbers, -faces.ids), 0)
    records = np.empty(len(unique := np.unique(labels)), record_type)
    records["label"] = unique
    records["mean"] = stretch_means(faces.space, average_features(labels, faces.features)[0])
    records, is_changed = records[unique != 0], numbers != faces.groups
    with open_index(path, to_change=True) as index:
        state = index.read_state()
        if (state.last_group, state.encoder) == (faces.state.last_group, faces.state.encoder):
            changes = faces.ids[is_changed].tolist(), numbers[is_changed].tolist()
            index.set_groups(dict(zip(*changes, strict=True)))
            index.update_state(
                last_group=int(numbers.max(initial=state.last_group)),
                last_grouped_id=int(faces.ids.max(initial=state.last_grouped_id)),
            )
        # Another process may have erased faces meanwhile, or have stored the same means.
        if state.changes == faces.state.changes and len(records) and not index.means.get_last_key():
            for key, batch in enumerate(split_range(len(records), _MEANS_PER_BLOB), start=1):
                index.means.add(key, records[batch].tobytes())
    return records


def list_groups(faces: LibrarySnapshot, people: np.ndarray, ignored: bool) -> list[Group]:
    """List the unnamed groups of two faces or more. `people` has each face's person, or 0."""
    indices = np.flatnonzero(count_unnamed(faces, people, ignored) > 1)
    scores = measure_typicality(faces.space, faces.features[indices], faces.groups[indices])
    order = np.lexsort((-scores, faces.groups[indices]))
    rows = (row for copies in faces.describe_faces(indices[order], scores[order]) for row in copies)
    groups = [Group(key, [*members]) for key, members in groupby(rows, lambda f: f.group) if key]
    return sorted(groups, key=lambda group: -group.size)


def list_ungrouped(faces: LibrarySnapshot, people: np.ndarray) -> list[LibraryFace]:
    """The unnamed faces that `list_groups` leaves out, with their quality as their score."""
    indices = np.flatnonzero(count_unnamed(faces, people, ignored=False) == 1)
    indices = indices[np.argsort(-faces.signatures["quality"][indices], kind="stable")]
    rows = faces.describe_faces(indices, faces.signatures["quality"][indices])
    return [replace(row, group=None) for copies in rows for row in copies]


def count_unnamed(faces: LibrarySnapshot, people: np.ndarray, ignored: bool) -> np.ndarray:
    """Return, for each unnamed face whose state matches `ignored`, the count of such in its
    group."""
    is_marked = np.array([annotation.is_ignored for annotation in faces.annotations], bool)
    is_listed = (
        (people == 0)
        & faces.is_detected
        & (np.isin(faces.labels, faces.labels[is_marked]) == ignored)
    )
    indices = np.unique(faces.labels, return_inverse=True)[1]
    return np.bincount(indices, is_listed)[indices] * is_listed


def _cluster_pools(faces: LibrarySnapshot) -> np.ndarray:
    """Faces meet only those that were rejected as often, so none can return to where it was."""
    pools = np.array([annotation.rejections for annotation in faces.annotations], int)
    is_new = (faces.ids > faces.state.last_grouped_id) | (faces.groups < 0)
    columns = faces.pictures, faces.people, np.where(is_new, -faces.ids, faces.labels), is_new
    labels = np.arange(len(faces.ids))
    for pool in np.unique(pools[faces.is_usable]):
        members = np.flatnonzero(faces.is_usable & (pools == pool))
        arguments = (column[members] for column in columns)
        labels[members] = members[cluster_faces(faces.space, faces.features[members], *arguments)]
    return labels


def _assign_numbers(faces: LibrarySnapshot, labels: np.ndarray) -> np.ndarray:
    """An old number goes to the group with most of its faces. A new one needs two files."""
    has_number = faces.is_usable & (faces.groups > 0)
    pairs = zip(labels[has_number].tolist(), faces.groups[has_number].tolist(), strict=True)
    numbers, taken = np.zeros(len(labels), int), set[int]()
    for (label, number), _ in Counter(pairs).most_common():
        if not numbers[label] and number not in taken:
            numbers[label] = number
            taken.add(number)
    sizes = np.bincount(labels, minlength=len(labels))
    new = np.unique(labels[(faces.contents != faces.contents[labels]) & (numbers[labels] == 0)])
    new = new[np.argsort(-sizes[new], kind="stable")]
    numbers[new] = faces.state.last_group + 1 + np.arange(len(new))
    return numbers[labels]
