"""Rejecting faces and ignoring groups. Each is one transaction, and enrols nothing."""

from collections.abc import Iterable

import numpy as np

from facespan._core.errors import InputError
from facespan._core.threads import sample_evenly
from facespan.library.snapshot import LibrarySnapshot
from facespan.storage.annotations import EMPTY, MAX_REFERENCES, Annotation
from facespan.storage.corrections import unenroll_photos
from facespan.storage.history import record_change
from facespan.storage.index import open_index


def reject_faces(faces: LibrarySnapshot, indices: np.ndarray, people: np.ndarray) -> list[str]:
    """`people` has each face's assigned person. Returns a note on anyone left with no photo."""
    if len(ungrouped := indices[(people[indices] == 0) & (faces.groups[indices] <= 0)]):
        raise InputError(f"The face {faces.ids[ungrouped[0]]} has no name and is in no group")
    is_staying = ~np.isin(faces.anchors, faces.anchors[indices])
    rejections = {
        int(faces.anchors[i]): (int(people[i]), int(faces.labels[i])) for i in indices.tolist()
    }
    references = {}
    for person, label in {*rejections.values()}:
        is_peer = (faces.labels == label) | ((people == person) & (person > 0))
        references[person, label] = sample_evenly(
            faces.anchors[is_peer & is_staying], MAX_REFERENCES
        ).tolist()
    description = f"the rejection of {describe_count(len(indices))}"
    with open_index(faces.path, to_change=True) as index, record_change(index.records, description):
        stored, annotations = index.annotations.read(rejections), {}
        for anchor, (person, label) in rejections.items():
            if not (old := stored.get(anchor, EMPTY)).erased_until:
                annotations[anchor] = Annotation(
                    not_people=(*old.not_people, *filter(None, [person])),
                    apart_from=(*old.apart_from, *references[person, label]),
                    rejections=old.rejections + 1,
                    tagged=old.tagged,
                )
        index.annotations.update(anchor for group in references.values() for anchor in group)
        index.annotations.write(annotations)
        return unenroll_photos(index.records, {old.enrolled for old in stored.values()})


def deny_person(faces: LibrarySnapshot, indices: np.ndarray, person: int, name: str) -> None:
    """These faces are not that person. Unlike rejected faces, they stay in their group."""
    description = f"ruling out {name!r} for {describe_count(len(indices))}"
    with open_index(faces.path, to_change=True) as index, record_change(index.records, description):
        stored = index.annotations.read(anchors := faces.anchors[indices].tolist())
        old = {anchor: stored.get(anchor, EMPTY) for anchor in anchors}
        index.annotations.write(
            {k: v._replace(not_people=(*v.not_people, person)) for k, v in old.items()}
        )


def describe_count(face_count: int) -> str:
    return f"{face_count:,} face{'s' * (face_count != 1)}"


def ignore_groups(faces: LibrarySnapshot, groups: Iterable[int], is_ignored: bool) -> None:
    members = {number: faces.anchors[faces.select_group(number)].tolist() for number in groups}
    description = f"{'no longer ' * (not is_ignored)}ignoring group {', '.join(map(str, members))}"
    with open_index(faces.path, to_change=True) as index, record_change(index.records, description):
        anchors = (anchor for group in members.values() for anchor in group)
        index.annotations.update(anchors, is_ignored=is_ignored)
