"""Giving faces a name: a varied few are enrolled, and all are annotated, in one transaction."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from facespan._core.errors import InputError, UnreadableError
from facespan._core.face import Face
from facespan._core.files import get_stamp
from facespan._core.jobs import map_files
from facespan.detection.finder import FaceFinder
from facespan.io.text import fold_name, normalize_name
from facespan.io.video import read_frame
from facespan.library.boxes import find_box
from facespan.library.corrections import describe_count
from facespan.library.results import Naming
from facespan.library.snapshot import LibrarySnapshot
from facespan.recognition.clustering import measure_typicality
from facespan.storage.annotations import EMPTY, Annotation
from facespan.storage.corrections import unenroll_photos
from facespan.storage.database import open_reader, open_writer
from facespan.storage.enrollment import STORED_ONCE, Enrolment
from facespan.storage.history import record_change
from facespan.storage.index import Index, IndexedFace, open_index
from facespan.storage.pictures import compute_digest
from facespan.storage.records import Records

MAX_ENROLLED = 6
_BEST_FRACTION = 0.7
"""The least typical and lowest-quality faces of a group are the most likely to be mislabeled."""
_QUALITY_WEIGHT = 10
"""A tenth of quality counts as much as one standard deviation of likeness to the group."""
_DUPLICATE_COSINE = 0.95
"""A face with at least this cosine with a chosen face is redundant."""

type Transaction = Callable[[Records], AbstractContextManager[None]]
"""A context around the step of an enrollment that adds the photos to the file."""
type Enroll = Callable[[list[tuple[Face, str]], Transaction], Enrolment]
type Selection = Mapping[str, np.ndarray]
"""The indices of faces, by the name that they are to get."""


@dataclass(frozen=True)
class Namer:
    faces: LibrarySnapshot
    finder: FaceFinder
    enroll: Enroll

    def name_faces(self, indices: np.ndarray, name: str) -> Naming:
        outcome, selection = Naming(), {name: indices}
        extracted = self._extract_faces(selection, {name: MAX_ENROLLED}, outcome)
        if not extracted and outcome.errors and not self._find_person(name):
            raise InputError(
                f"Nobody was named, since no photo could be enrolled: {outcome.errors[0]}"
            )
        for person, count in Counter(self.faces.people[indices].tolist()).items():
            if person in self._names and person != self._find_person(name):
                outcome.notes.append(
                    f"Faces that were named {self._names[person]!r} until now: {count}"
                )
        description = f"naming {describe_count(len(indices))} {name!r}"
        if not extracted and not self._find_person(name):
            outcome.notes.append(
                f"No face was clear enough to enrol, so {name!r} will not be recognised elsewhere"
            )
        return self._store_names(selection, extracted, outcome, description)

    def import_tags(self) -> Naming:
        """Take the names that photos and sidecars carry, and that are still pending."""
        faces, outcome, refused = self.faces, Naming(), []
        pending, spellings = defaultdict(list), dict[str, str]()
        for index, annotation in enumerate(faces.annotations):
            if not (annotation.is_pending and (name := annotation.tagged)):
                continue
            if self._find_person(name) in annotation.not_people:
                refused.append(int(faces.anchors[index]))
                outcome.notes.append(
                    f"Face {faces.ids[index]} is tagged {name!r}, but you rejected that"
                )
            else:
                pending[spellings.setdefault(normalize_name(name), name.strip())].append(index)
        if refused:
            with open_index(faces.path, to_change=True) as library:
                library.annotations.update(refused, is_pending=False)
        if not (selection := {name: np.array(indices) for name, indices in pending.items()}):
            return outcome
        with open_reader(faces.path) as records:
            photo_counts = Counter(records.read_owners().values())
        limits = {name: MAX_ENROLLED - photo_counts[self._find_person(name)] for name in selection}
        try:
            return self._store_names(
                selection, self._extract_faces(selection, limits, outcome), outcome
            )
        except InputError as error:  # The names wait for the next scan.
            return Naming(errors=[str(error)])

    @cached_property
    def _names(self) -> dict[int, str]:
        with open_reader(self.faces.path) as records:
            return records.read_people()

    @cached_property
    def _ids(self) -> dict[str, int]:
        """An exact spelling comes before one that differs in case."""
        keys = (fold_name, normalize_name)
        return {get_key(name): key for get_key in keys for key, name in self._names.items()}

    def _find_person(self, name: str) -> int:
        return self._ids.get(normalize_name(name)) or self._ids.get(fold_name(name), 0)

    def _list_mislabeled(self, selection: Selection) -> set[str | None]:
        """The digests of the photos that were enrolled from these faces under another name."""
        return {
            annotation.enrolled
            for name, indices in selection.items()
            for annotation in {self.faces.annotations[index] for index in indices.tolist()}
            if annotation.person != self._find_person(name)
        }

    def _extract_faces(
        self, selection: Selection, limits: Mapping[str, int], outcome: Naming
    ) -> dict[int, Face]:
        """The faces to enrol, by index. They are cut from their files again."""
        faces, chosen = self.faces, dict[int, str]()
        with open_index(faces.path) as library:
            files = library.read_files(
                faces.contents[np.concatenate([*selection.values()])].tolist()
            )
        paths = {
            file.content: path for path, file in files.items() if get_stamp(path) == file.stamp
        }
        for name, indices in selection.items():
            usable = indices[faces.is_usable[indices]]
            reachable = usable[np.isin(faces.contents[usable], [*paths])]
            if len(usable) and not len(reachable):
                outcome.errors.append(
                    f"the photos of {name!r} have moved or changed; connect their disk, or scan"
                )
            chosen |= dict.fromkeys(_select_varied(faces, reachable, limits[name]), name)
        with open_index(faces.path) as library:
            stored = {face.id: face for face in library.read_faces(faces.ids[[*chosen]].tolist())}
            mislabeled, photos = (
                self._list_mislabeled(selection),
                library.records.read_owners_by_digest(),
            )
        owners = {
            key: self._names.get(person_id)
            for key, person_id in photos.items()
            if key not in mislabeled
        }
        jobs = [(paths[faces.contents[index]], stored[faces.ids[index]]) for index in chosen]
        results = map_files(partial(_extract_face, self.finder), jobs, name=lambda job: job[0])
        extracted = {}
        for (index, name), result in zip(chosen.items(), results, strict=True):
            if isinstance(result, InputError):
                outcome.errors.append(str(result))
                continue
            spelling = self._names.get(self._find_person(name), name)
            if (owner := owners.setdefault(compute_digest(result), spelling)) == spelling:
                extracted[index] = result
            else:
                outcome.errors.append(
                    f"{result.path}: that face is enrolled as {owner!r}, not {name!r}"
                )
        return extracted

    def _store_names(
        self,
        selection: Selection,
        extracted: Mapping[int, Face],
        outcome: Naming,
        description: str | None = None,
    ) -> Naming:
        digests = {index: compute_digest(face) for index, face in extracted.items()}

        @contextmanager
        def transaction(records: Records) -> Iterator[None]:
            with record_change(records, description):
                outcome.notes += unenroll_photos(records, self._list_mislabeled(selection))
                first_photo = records.get_next_photo_id()
                yield
                self._annotate_faces(Index(records), selection, digests, outcome)
                if not description:  # Only what the user enrols restores erased faces.
                    annotations = Index(records).annotations
                    erased = annotations.find_with("erased_until").items()
                    anchors = (key for key, value in erased if value.erased_until >= first_photo)
                    annotations.update(anchors, erased_until=records.get_next_photo_id())

        if not extracted:
            with open_writer(self.faces.path) as records, transaction(records):
                return outcome
        names = {index: name for name, indices in selection.items() for index in indices.tolist()}
        enrollment = self.enroll([(face, names[i]) for i, face in extracted.items()], transaction)
        outcome.added = enrollment.added
        outcome.notes += [note for note in enrollment.notes if not note.endswith(STORED_ONCE)]
        outcome.errors += enrollment.errors
        return outcome

    def _annotate_faces(
        self, library: Index, selection: Selection, digests: Mapping[int, str], outcome: Naming
    ) -> None:
        faces, records = self.faces, library.records
        people, owners = records.read_people(), records.read_owners_by_digest()
        ids = {normalize_name(name): key for key, name in people.items()}
        for name, indices in selection.items():
            # A name in another case has a person only if its faces matched and were enrolled.
            enrolled = (owners.get(digests.get(index, "")) for index in indices.tolist())
            person = ids.get(normalize_name(name)) or next(filter(None, enrolled), 0)
            is_new = not person and fold_name(name) not in map(fold_name, people.values())
            if is_new and not faces.is_usable[indices].any():
                people[person := records.add_person(name)] = name
            if not person:
                outcome.notes.append(f"No face of {name!r} could be enrolled yet")
                continue
            outcome.named[name], anchors = len(indices), faces.anchors[indices].tolist()
            stored, named = library.annotations.read(anchors), dict[int, Annotation]()
            for index, anchor in zip(indices.tolist(), anchors, strict=True):
                old = named.get(anchor) or stored.get(anchor, EMPTY)
                if not old.erased_until:
                    named[anchor] = old._replace(
                        person=person,
                        enrolled=(old.person == person and old.enrolled) or digests.get(index),
                        not_people=tuple(key for key in old.not_people if key != person),
                        is_ignored=False,
                        is_pending=False,
                    )
            library.annotations.write(named)


def _select_varied(faces: LibrarySnapshot, indices: np.ndarray, limit: int) -> list[int]:
    """The best face, and then again and again the good one that is least like those chosen."""
    if limit < 1 or not len(indices):
        return []
    scores = measure_typicality(faces.space, faces.features[indices], np.zeros(len(indices), int))
    scores += _QUALITY_WEIGHT * faces.signatures["quality"][indices]
    good = indices[
        np.argsort(-scores, kind="stable")[: int(np.ceil(_BEST_FRACTION * len(indices)))]
    ]
    rows, chosen = faces.features[good].astype(np.float32), [0]
    while len(chosen) < limit:
        if (
            nearest := faces.space.compute_cosines(rows, rows[chosen]).max(1)
        ).min() >= _DUPLICATE_COSINE:
            break
        chosen.append(int(nearest.argmin()))
    return list(good[chosen].tolist())


def _extract_face(finder: FaceFinder, job: tuple[str, IndexedFace]) -> Face:
    path, stored = job
    if stored.start is None:
        faces = [face for face in finder.find_faces(path) if face.page == stored.page]
    else:
        faces = [
            replace(face, path=path) for face in finder.find_faces(read_frame(path, stored.page))
        ]
    if (number := find_box(stored.box, [face.box for face in faces])) is None:
        raise UnreadableError(path, "the face is no longer found in it; scan again")
    return faces[number]
