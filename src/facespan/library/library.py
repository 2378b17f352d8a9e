"""The calls that sort a library of photos by person. `Gallery` documents and forwards them."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from pathlib import Path

import numpy as np

from facespan._core.errors import InputError
from facespan._core.face import Box
from facespan._core.grouping import get_group_starts
from facespan._core.probes import InMemoryPhotos
from facespan._core.threads import limit_blas_threads
from facespan.detection.subjects import find_subject
from facespan.io.photos import read_header
from facespan.io.sources import Photo, buffer_source, get_title
from facespan.library.groups import list_groups, list_ungrouped, update_groups
from facespan.library.recognition import People, Recognizer, create_example
from facespan.library.results import Export, Group, LibraryFace, Naming, Scan, Tagging
from facespan.library.search import find_cooccurring
from facespan.library.signatures import update_signatures
from facespan.library.snapshot import LibrarySnapshot, find_file, find_source, read_thumbnails
from facespan.models.registry import DEFAULT_MODEL
from facespan.models.store import Model, StrPath, open_model
from facespan.recognition.calibration.model import ModelCalibration, load_calibration
from facespan.recognition.calibration.thresholds import Calibration
from facespan.recognition.embedding_scorer import EmbeddingScorer
from facespan.recognition.factory import create_encoder, create_finder
from facespan.recognition.quality import get_rejection_reason
from facespan.storage import names as name_rules
from facespan.storage.corrections import find_people
from facespan.storage.database import open_reader
from facespan.storage.feature_cache import EnrolledPhotos
from facespan.storage.index import Index, open_index
from facespan.storage.settings import Settings

# A search loads none of these.
lazy from facespan.library import (
    anchors,
    catalog,
    corrections,
    erasure,
    export,
    naming,
    scanning,
    tag_import,
    tagging,
    watching,
)


@dataclass(frozen=True)
class Library:
    """The library for one call, with a cache of what that call reads."""

    path: Path
    min_face: int | None
    get_enrolled: Callable[[], EnrolledPhotos]
    enroll: naming.Enroll

    def scan(
        self,
        directories: Sequence[StrPath],
        settings: Settings,
        is_new: bool,
        exclude: Sequence[str],
        include: Sequence[str],
    ) -> Scan:
        model = _require_model(settings, is_new)
        create_finder(model, min_face=self.min_face)  # It checks that, before it is stored.
        roots = scanning.begin_scan(
            self.path, settings, directories, self.min_face, exclude, include
        )
        notes = self._restore_faces(model)
        outcome = scanning.scan_directories(self.path, model, roots)
        imported = self._import_tags()
        self.update_groups()
        with open_index(self.path) as index:
            face_count = index.count_faces()
        notes += [*outcome.notes, *imported.notes, *imported.errors]
        return replace(outcome, faces=face_count, named=imported.named, notes=notes)

    def wait_for_changes(self) -> Iterator[None]:
        return watching.wait_for_changes(self.list_directories(), self.path)

    def list_groups(self, ignored: bool) -> list[Group]:
        return list_groups(self._faces, self._assignment[0], ignored)

    def list_ungrouped(self) -> list[LibraryFace]:
        return list_ungrouped(self._faces, self._assignment[0])

    def name_group(self, group: int, name: str) -> Naming:
        name, members = name_rules.check_name(name), self._faces.select_group(group)
        # A group that `groups` no longer lists can be named anew, as a whole.
        unnamed = members[self._assignment[0][members] == 0]
        indices = unnamed if len(unnamed) > 1 else members
        return self._create_namer(self._faces).name_faces(indices, name)

    def name_faces(self, ids: Sequence[int], name: str) -> Naming:
        name, faces = name_rules.check_name(name), self._read_faces(ids)
        return self._create_namer(faces).name_faces(faces.select_ids(ids), name)

    def name_area(self, content: int, page: int, box: Box, name: str) -> Naming:
        """Name a face that the detector missed. Until it is named, the area is listed nowhere."""
        name, path = name_rules.check_name(name), find_file(self.path, content)
        width, height = read_header(path).upright
        if not (0 <= box[0] < box[2] <= width and 0 <= box[1] < box[3] <= height):
            raise InputError(f"Expected a box inside the photo's {width} × {height} pixels")
        patch, space = anchors.LazyPhoto(path).crop(page, box), self._calibration.space
        with open_index(self.path, to_change=True) as index:
            face = tag_import.add_area(index, space, content, page, box, patch)
        return self.name_faces([face.id], name)

    def deny_person(self, ids: Sequence[int], name: str) -> None:
        faces, (person,) = self._read_faces(ids), find_people(self._names, [name])
        corrections.deny_person(faces, faces.select_ids(ids), person, self._names[person])

    def update_groups(self) -> None:
        _ = self._means

    def open_catalog(self, previous: catalog.Catalog | None = None) -> catalog.Catalog:
        """The caches of `previous` are reused where they are still valid."""
        matches = self._people.match_groups(self._calibration.space, self._means)
        faces = (previous and previous.recognizer.faces.reload_annotations()) or self._faces
        current = catalog.Catalog(
            Recognizer(faces, self._people, matches, self._names), self._means
        )
        if previous:
            current.inherit_caches(previous)
        return current

    def reject_faces(self, ids: Sequence[int]) -> list[str]:
        indices = self._faces.select_ids(ids)
        return corrections.reject_faces(self._faces, indices, self._assignment[0])

    def ignore_groups(self, groups: Sequence[int], is_ignored: bool) -> None:
        corrections.ignore_groups(self._faces, groups, is_ignored)

    @limit_blas_threads()
    def find_faces(
        self, names: Sequence[str], like: Photo | None, link: StrPath | None
    ) -> list[LibraryFace]:
        if not names and like is None:
            raise InputError("Say whom to find: by name, or by a photo with `like`")
        matches, person_ids = (
            self._people.match_groups(self._calibration.space, self._means),
            {*find_people(self._names, names)},
        )
        example = self.encode_example(buffer_source(like)) if like is not None else None
        example_matches = (
            example.match_groups(self._calibration.space, self._means) if example else {}
        )
        labels = [
            *example_matches,
            *(key for key, matched in matches.items() if person_ids & {*matched}),
        ]
        with open_index(self.path) as index:
            ids = [*index.annotations.find_named(person_ids), *(-key for key in labels if key < 0)]
            contents = index.find_contents([key for key in labels if key > 0], ids)
        faces = LibrarySnapshot.read(self.path, self._calibration, contents)
        people, scores = Recognizer(faces, self._people, matches, self._names).assign_people()
        searches = [(np.where(people == person, people, 0), scores) for person in person_ids]
        if example:
            searches.append(Recognizer(faces, example, example_matches, {}).assign_people())
        results = find_cooccurring(faces, searches, self._names)
        if link is not None:
            export.link_photos((face.path for face in results), Path(link))
        return results

    def write_tags(self, short_names: bool) -> Tagging:
        return tagging.write_tags(self.path, self._list_named(), short_names)

    def export_photos(self, directory: StrPath, copy: bool) -> Export:
        faces = self._list_named()
        with open_index(self.path) as index:
            files, state = index.read_files(), index.read_state()
        faces = [face for face in faces if face.path in files]
        token = state.hash_name("")  # The token itself signs sidecars, and stays in the gallery.
        return export.export_photos(faces, files, token, Path(directory).expanduser(), copy)

    def read_thumbnails(self, faces: Sequence[LibraryFace | int]) -> Iterator[np.ndarray]:
        return read_thumbnails(
            self.path, [f.id if isinstance(f, LibraryFace) else f for f in faces]
        )

    def find_source(self, face: int) -> tuple[str, int]:
        return find_source(self.path, face)

    def list_directories(self) -> list[str]:
        with open_reader(self.path) as records:
            return Index(records).list_directories() if Index(records).exists() else []

    def select_for_erasure(self, names: Sequence[str]) -> list[int]:
        """The anchor of each face that removing these people erases."""
        with open_reader(self.path) as records:
            if not names or not Index(records).exists():
                return []
        ids = find_people(self._names, names)
        rate, count = self._enrolled.settings.stranger_rate, max(len(self._people.ids), 1)
        calibration = Calibration.from_statistics(self._calibration.statistics, count)
        threshold = calibration.strangers.get_threshold(rate, count)
        return self._faces.anchors[erasure.select_faces(self._recognizer, ids, threshold)].tolist()

    @cached_property
    def _enrolled(self) -> EnrolledPhotos:
        return self.get_enrolled()

    @cached_property
    def _model(self) -> Model:
        with open_index(self.path):  # That there is no library is the more basic error.
            pass
        return _require_model(self._enrolled.settings)

    @cached_property
    def _calibration(self) -> ModelCalibration:
        update_signatures(self.path, self._model)
        return load_calibration(self._model)

    @cached_property
    def _means(self) -> np.ndarray:
        return update_groups(self.path, self._calibration)

    @cached_property
    def _faces(self) -> LibrarySnapshot:
        self.update_groups()
        return LibrarySnapshot.read(self.path, self._calibration)

    @cached_property
    def _people(self) -> People:
        scorer = EmbeddingScorer(self._calibration.space, self._enrolled)
        return People(self._enrolled.snapshot.people, scorer.templates)

    @cached_property
    def _names(self) -> dict[int, str]:
        with open_reader(self.path) as records:
            return records.read_people()

    @cached_property
    def _recognizer(self) -> Recognizer:
        matches = self._people.match_groups(self._calibration.space, self._means)
        return Recognizer(self._faces, self._people, matches, self._names)

    @cached_property
    def _assignment(self) -> tuple[np.ndarray, np.ndarray]:
        return self._recognizer.assign_people()

    def _read_faces(self, ids: Sequence[int]) -> LibrarySnapshot:
        """Read a snapshot of only the files that have these faces."""
        calibration = self._calibration
        with open_index(self.path) as index:
            faces = index.read_faces(key for key in ids if isinstance(key, Integral))
        return LibrarySnapshot.read(self.path, calibration, [face.content for face in faces])

    def _list_named(self) -> list[LibraryFace]:
        people, scores = self._assignment
        indices = np.flatnonzero(people)
        names = [*map(self._names.get, people[indices].tolist())]
        described = self._faces.describe_faces(indices, scores[indices], names)
        return [face for copies in described for face in copies]

    def _create_namer(self, faces: LibrarySnapshot) -> naming.Namer:
        finder = create_finder(self._model, min_face=faces.state.min_face)
        return naming.Namer(faces, finder, self.enroll)

    def _restore_faces(self, model: Model) -> list[str]:
        space, gallery = self._calibration.space, self._enrolled.snapshot
        with open_index(self.path) as index:
            if not index.annotations.find_with("erased_until"):
                return []
            analyzer = scanning.create_reader(model, index.read_state())
        last_photos = gallery.ids[get_group_starts(gallery.counts) + gallery.counts - 1]
        return erasure.restore_faces(self.path, analyzer, space, self._people, last_photos)

    def _import_tags(self) -> Naming:
        with open_index(self.path) as index:
            if not (pending := index.annotations.find_with("is_pending")):
                return Naming()
            contents = index.find_contents((), pending)
        faces = LibrarySnapshot.read(self.path, self._calibration, contents)
        return self._create_namer(faces).import_tags()

    def encode_example(self, photo: Photo) -> People:
        finder = create_finder(self._model, min_face=self.min_face)
        probes = create_encoder(self._model).encode([find_subject(finder, photo, by_framing=True)])
        if reason := get_rejection_reason(probes[0]):
            raise InputError(f"{get_title(photo)}: {reason}")
        return create_example(self._calibration.space, InMemoryPhotos.from_probes(probes))


def flatten_directories(arguments: Iterable[StrPath | Iterable[StrPath]]) -> list[StrPath]:
    return [
        directory
        for item in arguments
        for directory in ([item] if isinstance(item, str | os.PathLike) else item)
    ]


def _require_model(settings: Settings, is_new: bool = False) -> Model:
    if settings.cropped:
        raise InputError("This gallery holds face crops; scan a library into a gallery of its own")
    if model := settings.locate_model():
        return model
    if is_new and settings.method == Settings.method:
        open_model(DEFAULT_MODEL, purpose="Sorting a library")
    raise InputError(
        "Sorting a library needs a pretrained model, and this gallery uses none; "
        "run `facespan download`, and enrol with the default method to add one"
    )
