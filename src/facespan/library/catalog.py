"""A library as the page browses it: whole photos, faces and groups as short rows.

It holds all faces in memory, so that each further question takes milliseconds.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from facespan._core.errors import InputError
from facespan._core.grouping import get_group_starts
from facespan._core.probes import InMemoryPhotos
from facespan.library.groups import count_unnamed
from facespan.library.recognition import People, Recognizer, create_example
from facespan.library.snapshot import LibrarySnapshot
from facespan.recognition.clustering import get_threshold, measure_typicality
from facespan.storage.corrections import find_people
from facespan.storage.index import open_index

_FACES_PER_GROUP, _MAX_SUGGESTIONS = 4, 200
_SUGGESTION_MARGIN = 1.0
"""A match within this many standard deviations of the threshold is uncertain."""


class PhotoRow(NamedTuple):
    id: str
    file_name: str
    date: str
    is_video: bool


@dataclass(frozen=True)
class Catalog:
    recognizer: Recognizer
    means: np.ndarray

    def prepare(self) -> None:
        _ = self._photos, self._typicality, self._assignment

    def inherit_caches(self, previous: Catalog) -> None:
        old, new = previous._faces, self._faces
        is_valid = {
            "_typicality": old.signatures is new.signatures,
            "_photos": (old.state.token, old.state.file_changes)
            == (new.state.token, new.state.file_changes),
        }
        vars(self).update(
            (key, value) for key, value in vars(previous).items() if is_valid.get(key)
        )

    def count_people(self) -> dict[str, tuple[int, int]]:
        """Return, by name, the number of photos and the id of the face with the highest score."""
        people, scores = self._assignment
        named = np.flatnonzero(people)
        named = named[np.lexsort((-scores[named], people[named]))]
        ids, starts = np.unique(people[named], return_index=True)
        return {
            self.recognizer.names[person]: (
                len({*self._faces.contents[indices].tolist()}),
                int(self._faces.ids[indices[0]]),
            )
            for person, indices in zip(ids.tolist(), np.split(named, starts[1:]), strict=False)
        }

    def list_photos(self, names: Sequence[str], example: People | None = None) -> list[PhotoRow]:
        """The newest first; those that show all of these people, and someone like the example."""
        faces = self._faces
        masks = [
            self._assignment[0] == person for person in find_people(self.recognizer.names, names)
        ]
        if example:
            matches = example.match_groups(faces.space, self.means)
            masks.append(Recognizer(faces, example, matches, {}).assign_people()[0] != 0)
        if not masks:
            return [*self._photos.values()]
        contents = set.intersection(*({*faces.contents[mask].tolist()} for mask in masks))
        return [row for content, row in self._photos.items() if content in contents]

    def create_example(self, face_id: int) -> People:
        signatures = self._faces.signatures[self._faces.select_ids([face_id])]
        return create_example(self._faces.space, InMemoryPhotos(np.ones(1, int), signatures))

    def describe_photo(self, photo_id: str) -> dict[str, Any]:
        faces, (people, _), content = self._faces, self._assignment, parse_photo_id(photo_id)
        indices = np.flatnonzero((faces.contents == content) & (faces.is_detected | (people != 0)))
        with open_index(faces.path) as index:
            files, record = index.read_files([content]), index.read_contents([content]).get(content)
        if not files or not record:
            raise InputError("That photo is no longer in the library")
        names = [*map(self.recognizer.names.get, people[indices].tolist())]
        rows = faces.describe_faces(indices, np.zeros(len(indices)), names)
        return {
            "paths": sorted(files),
            "width": record.width,
            "height": record.height,
            "date": record.date,
            "is_video": bool(record.is_video),
            "faces": sorted(
                (row for row, *_ in filter(None, rows)), key=lambda f: (f.page, f.start or 0, f.box)
            ),
        }

    def list_person_faces(self, name: str) -> list[tuple[int, str, str]]:
        people, scores = self._assignment
        return self._list_faces(people == find_people(self.recognizer.names, [name])[0], scores)

    def list_group_faces(self, number: int) -> list[tuple[int, str, str]]:
        is_member = (self._faces.groups == number) & (self._assignment[0] == 0)
        return self._list_faces(is_member & (number > 0), self._typicality)

    def list_ungrouped_faces(self) -> list[tuple[int, str, str]]:
        counts = count_unnamed(self._faces, self._assignment[0], ignored=False)
        return self._list_faces(counts == 1, self._faces.signatures["quality"])

    def list_groups(self, ignored: bool) -> list[tuple[int, int, list[int]]]:
        """(number, size, the ids of its most typical faces), the largest first."""
        faces = self._faces
        indices = np.flatnonzero(count_unnamed(faces, self._assignment[0], ignored) > 1)
        indices = indices[np.lexsort((-self._typicality[indices], faces.groups[indices]))]
        numbers, sizes = np.unique(faces.groups[indices], return_counts=True)
        ids, columns = faces.ids[indices].tolist(), (numbers, sizes, get_group_starts(sizes))
        rows = zip(*(column.tolist() for column in columns), strict=True)
        groups = [
            (n, size, ids[start : start + min(size, _FACES_PER_GROUP)]) for n, size, start in rows
        ]
        return sorted(groups, key=lambda group: -group[1])

    def list_suggestions(self) -> list[dict[str, Any]]:
        """Return questions for the user, each with `faces` and a `name`.

        First come unnamed groups and faces that nearly match someone, by descending score. Then
        come recognized faces just above the threshold, by ascending score.
        """
        faces, recognizer, (people, scores) = self._faces, self.recognizer, self._assignment
        threshold = get_threshold(faces.space, 1)
        near = recognizer.people.find_matches(
            self.means["label"], self.means["mean"], threshold - _SUGGESTION_MARGIN
        )
        is_open = count_unnamed(faces, people, ignored=False) > 0
        is_open &= np.isin(faces.labels, [*near.keys() - recognizer.matches.keys()])
        best = {label: matched[:1] for label, matched in near.items()}
        candidates = dict(recognizer.list_candidates(np.flatnonzero(is_open), faces.labels, best))
        indices, ids = np.array([*candidates.items()], int).reshape(-1, 2).T
        members: dict[int, list[int]] = {}
        for index in indices[
            np.argsort(-recognizer.people.score_faces(faces.features[indices], ids))
        ].tolist():
            members.setdefault(int(faces.labels[index]), []).append(index)
        questions = [(matched, candidates[matched[0]], False) for matched in members.values()]
        uncertain = np.flatnonzero(
            (people != 0) & (faces.people != people) & (scores < threshold + _SUGGESTION_MARGIN)
        )
        uncertain = uncertain[np.argsort(scores[uncertain])][:_MAX_SUGGESTIONS]
        questions = questions[:_MAX_SUGGESTIONS] + [
            ([i], int(people[i]), True) for i in uncertain.tolist()
        ]
        return [
            {
                "faces": faces.ids[matched].tolist(),
                "photo": format_photo_id(int(faces.contents[matched[0]])),
                "name": recognizer.names[person],
                "is_recognized": is_recognized,
            }
            for matched, person, is_recognized in questions
        ]

    @property
    def _faces(self) -> LibrarySnapshot:
        return self.recognizer.faces

    @cached_property
    def _assignment(self) -> tuple[np.ndarray, np.ndarray]:
        return self.recognizer.assign_people()

    @cached_property
    def _typicality(self) -> np.ndarray:
        faces, scores = self._faces, np.zeros(len(self._faces.ids))
        indices = np.flatnonzero(faces.groups > 0)
        scores[indices] = measure_typicality(
            faces.space, faces.features[indices], faces.groups[indices]
        )
        return scores

    @cached_property
    def _photos(self) -> dict[int, PhotoRow]:
        with open_index(self._faces.path) as index:
            table = index.read_photo_table()
        return {
            key: PhotoRow(
                format_photo_id(key),
                os.fsdecode(path).rpartition(os.sep)[2],
                date[:10],
                is_video > 0,
            )
            for key, path, date, is_video in table
        }

    def _list_faces(self, mask: np.ndarray, scores: np.ndarray) -> list[tuple[int, str, str]]:
        """(id, photo id, file name), the highest score first."""
        indices = np.flatnonzero(mask)
        indices = indices[np.argsort(-scores[indices], kind="stable")]
        contents = self._faces.contents[indices].tolist()
        with open_index(self._faces.path) as index:
            paths = {file.content: path for path, file in index.read_files(contents).items()}
        return [
            (face_id, format_photo_id(key), paths.get(key, "").rpartition(os.sep)[2])
            for face_id, key in zip(self._faces.ids[indices].tolist(), contents, strict=True)
        ]


def format_photo_id(content: int) -> str:
    """The id is text, since JavaScript's numbers cannot hold 64 bits."""
    return content.to_bytes(8, signed=True).hex()


def parse_photo_id(text: str) -> int:
    return int.from_bytes(bytes.fromhex(text), signed=True)
