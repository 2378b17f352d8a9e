"""The gallery: enrol, identify, verify, correct."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np

from facespan._core.embedding import Embedding, infer_model
from facespan._core.errors import InputError
from facespan._core.face import CROP_SHAPE, Face
from facespan._core.grouping import get_group_starts
from facespan._core.notebook import FigureList
from facespan._core.threads import limit_blas_threads
from facespan.detection.batches import map_photos
from facespan.detection.finder import FaceFinder
from facespan.detection.subjects import find_subject, get_nth_face
from facespan.gallery.engine import Engine
from facespan.gallery.identification import encode_photo, identify_encoded
from facespan.gallery.results import (
    EnrolledPhoto,
    Identification,
    Info,
    Person,
    Verification,
)
from facespan.io.directories import list_photos
from facespan.io.embeddings import select_embeddings
from facespan.io.sources import Photo, buffer_source, check_source, get_path
from facespan.io.text import fold_name
from facespan.models.registry import MODELS
from facespan.models.store import StrPath
from facespan.recognition.calibration.tail import check_rate
from facespan.recognition.factory import (
    choose_finder,
    create_encoder,
    create_finder,
    create_vector_finder,
)
from facespan.recognition.methods import BUILT_IN, has_prior
from facespan.storage.database import NoGalleryError, open_reader, open_writer
from facespan.storage.feature_cache import store_features
from facespan.storage.settings import Settings
from facespan.storage.snapshot import GallerySnapshot
lazy from facespan.gallery import enrollment
lazy from facespan.gallery.label_validation import validate_labels
lazy from facespan.gallery.spellings import find_aliases, resolve_new_name
lazy from facespan.io.listing import list_dataset
lazy from facespan.library.erasure import drop_directories, resolve_directory
lazy from facespan.library.library import Library, flatten_directories
lazy from facespan.library.naming import Transaction
lazy from facespan.library.results import Export, Group, LibraryFace, Naming, Scan, Tagging
lazy from facespan.recognition.classical import Classical
lazy from facespan.storage import corrections, history, names
lazy from facespan.storage.enrollment import Enrolment, add_photos
lazy from facespan.storage.index import Index
lazy from facespan.storage.metadata import format_metadata

_SPOOL_BYTES = 2**26


class Gallery:
    """People in one file, which the first enrolment or scan creates.

    An enrolment stores all of the options but `min_face`. Those that are left out are taken from
    the file.

    Parameters
    ----------
    path : path
        The gallery's file.
    cropped : bool
        Each image is already one face.
    method : str
        One of the named methods. "default" uses a pretrained model if the models folder has
        one when the gallery is made, or when it is asked for by name; "built-in" never does.
    stranger_rate : float
        The share of strangers' faces that may get a name; 0.01 in a new gallery.
    false_accept_rate : float
        The share of false claims that may pass `verify`; 0.001 in a new gallery.
    model : str or folder
        A pretrained model's name, such as "sface", or a folder that holds its files. Enrolling
        with another model than the stored one converts the gallery. A new gallery that is given
        an `Embedding` takes its model.
    min_face : int
        The width in pixels of the smallest face to look for.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        cropped: bool | None = None,
        method: str | None = None,
        stranger_rate: float | None = None,
        false_accept_rate: float | None = None,
        model: StrPath | None = None,
        min_face: int | None = None,
    ) -> None:
        if Path(path).name == ":memory:" or os.fspath(path).startswith("file:"):
            raise InputError(
                f"Expected a gallery's path, got {os.fspath(path)!r}; a gallery is always a file, "
                "so for a temporary one use a temporary directory"
            )
        self.path, self.min_face = Path(path), min_face
        options = {
            "cropped": cropped,
            "method": method,
            "stranger_rate": stranger_rate,
            "false_accept_rate": false_accept_rate,
            "model": model and os.fspath(model),
        }
        self._overrides: dict[str, Any] = {k: v for k, v in options.items() if v is not None}
        Settings(**self._overrides)
        self._engine: Engine | None = None
        self._cached_snapshot: tuple[str, GallerySnapshot] | None = None
        """The file's seal when it was last read, and what it held."""

    def __repr__(self) -> str:
        try:
            snapshot = self._read_snapshot()
        except InputError as error:
            state = "not created yet" if isinstance(error, NoGalleryError) else "unreadable"
        else:
            settings = snapshot.settings
            method = settings.model or (BUILT_IN if has_prior(settings.method) else settings.method)
            state = f"people={len(snapshot.names)}, photos={len(snapshot.ids)}, {method}"
        return f"<Gallery {str(self.path)!r}: {state}>"

    def __len__(self) -> int:
        """The number of people who are enrolled."""
        with suppress(NoGalleryError):
            return len(self._read_snapshot().names)
        return 0

    def __contains__(self, name: object) -> bool:
        """Whether someone is enrolled under this name, in any case."""
        with suppress(NoGalleryError):
            return names.is_valid(name) and self._read_snapshot().has_name(str(name))
        return False

    def enroll(
        self,
        name: str,
        photos: Photo | Iterable[Photo] = (),
        *,
        face: int | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Enrolment:
        """Add one person's photos.

        Parameters
        ----------
        name : str
        photos : photo, or iterable of photos
            Also a folder, a stack of images, a face from `find_faces`, or an `Embedding`.
        face : int, optional
            In a group photo, which face to take, counted from 1 at the left.
        metadata : dict, optional
            A JSON object of at most 4,096 bytes, which results repeat. It replaces the person's
            earlier metadata. To change only that, give no photos.
        """
        attached = {} if metadata is None else {names.check_name(name): format_metadata(metadata)}
        listed = list_photos(photos)
        sources: list[Photo] = [photo for photo in listed if not isinstance(photo, Embedding)]
        if face is not None and sources:
            finder = self._create_enrollment_finder(self._open_for_enrollment())
            sources = [get_nth_face(finder, photo, face) for photo in sources]
        sources += select_embeddings((p for p in listed if isinstance(p, Embedding)), face)
        return self._enroll(((photo, name) for photo in sources), metadata=attached)

    def enroll_dataset(self, path: str | os.PathLike[str]) -> Enrolment:
        """Enrol from `path`: a directory with one for each person, or a list of paths and names."""
        return self.enroll_all(list_dataset(path))

    def enroll_all(self, photos: Iterable[tuple[Photo, str]]) -> Enrolment:
        """Add (photo, name) pairs in one change. Unusable photos are left out and reported.

        With no pairs, only the settings are stored.
        """
        return self._enroll(photos)

    def _enroll(
        self,
        photos: Iterable[tuple[Photo, str]],
        transaction: Transaction | None = None,
        metadata: Mapping[str, str] = {},
    ) -> Enrolment:
        named = [
            (check_source(buffer_source(photo)), names.check_name(name)) for photo, name in photos
        ]
        people, sources = {name for _, name in named} | {*metadata}, [photo for photo, _ in named]
        subject = repr(*people) if len(people) == 1 else f"{len(people):,} people"
        transaction = transaction or partial(
            history.record_change, description=f"enrolling {subject}"
        )
        before = self._open_for_enrollment()
        if before:
            enrollment.check_conversion(before.snapshot, settings := before.settings)
        else:
            inferred = {"model": name} if (name := infer_model(sources)) else {}
            settings = Settings.from_overrides(inferred | self._overrides)
        is_converting = before and before.snapshot.settings.model != settings.model
        model = settings.open_model() if is_converting else settings.locate_model()
        finder = choose_finder(model, sources, settings.cropped, self.min_face)
        encoder = create_encoder(model)
        with SpooledTemporaryFile(_SPOOL_BYTES) as spool:
            candidates = enrollment.Candidates(spool)
            candidates.gather(named, finder, encoder)
            candidates.check(not before, settings.cropped, allows_none=bool(metadata))
            encoded = before.enrolled.encode_uncached() if before else {}
            snapshot = before.snapshot if before else None
            aliases = find_aliases(candidates, (name for _, name in named), snapshot, settings)
            with open_writer(self.path) as records:
                settings = self._merge_settings(records.read_settings(), settings)
                store_features(records, model, encoded)
                with transaction(records):
                    outcome, titles = add_photos(records, encoder.name, candidates, aliases)
                    for name, text in metadata.items():
                        corrections.attach_metadata(records, name, text)
                if is_converting and history.discard_vector_entries(records):
                    outcome.notes.append("Changes that removed embeddings can no longer be undone")
                if has_prior(settings.method):
                    check_rate(settings.stranger_rate, len(records.read_people()))
                else:
                    Classical.check(settings.method, len(records.read_people()))
                records.set_metadata("settings", asdict(settings))
                records.set_metadata("calibration", None)
        outcome.errors += map(str, candidates.errors)
        if (after := self._refresh_engine()) and titles:
            outcome.notes += validate_labels(after, titles)
        return outcome

    def faces(self, photo: Photo) -> list[Face]:
        """The faces that `enroll` finds in a photo, in the order in which `face` counts them."""
        return self._create_enrollment_finder(self._open_for_enrollment()).find_faces(photo)

    def identify(
        self,
        photo: Photo,
        *,
        top_k: int | None = None,
        stranger_rate: float | None = None,
        processes: Executor | None = None,
    ) -> list[Identification]:
        """One result for each face in `photo`, from left to right; or one for no face.

        With `top_k`, each has so many `candidates`, up to 1,000. `stranger_rate` replaces the
        gallery's for this call.

        Threads may call this together. The built-in detector lets only one of them run at a time,
        unless it is given `processes` to work in.
        """
        engine = self.model()
        decider = engine.get_decider(top_k, stranger_rate=stranger_rate)
        finder = engine.get_finder([source := buffer_source(photo)])
        encode = partial(encode_photo, finder, engine.encoder, source)
        with limit_blas_threads():
            is_remote = finder.holds_gil and not isinstance(source, Embedding)
            encoded = processes.submit(encode).result() if processes and is_remote else encode()
            results = identify_encoded(decider, get_path(photo), encoded)
        return FigureList(results, lambda result: result._repr_html_(source))

    def identify_all(
        self, photos: Photo | Iterable[Photo], *, top_k: int | None = None
    ) -> Iterator[list[Identification]]:
        """`identify` for each photo, on all cores. An unreadable one is a result, not an error.

        Parameters
        ----------
        photos : iterable
            Photos of any type that `identify` takes.
        top_k : int, optional
            The number of `candidates` for each face, up to 1,000.
        """
        return self.identify_each(list_photos(photos), top_k=top_k)

    def identify_each(
        self, photos: Sequence[Photo], *, top_k: int | None = None
    ) -> Iterator[list[Identification]]:
        """Like `identify_all`, but with exactly one list for each item: no folder is opened.

        Parameters
        ----------
        photos : iterable
            Photos of any type that `identify` takes.
        top_k : int, optional
            The number of `candidates` for each face, up to 1,000.
        """
        engine = self.model()
        decider, finder = engine.get_decider(top_k), engine.get_finder(photos)
        _ = decider.threshold  # If the gallery cannot answer, no photo is read.
        encode = partial(encode_photo, finder, engine.encoder)
        for photo, encoded in zip(photos, map_photos(encode, photos, finder), strict=True):
            with limit_blas_threads():
                results = identify_encoded(decider, get_path(photo), encoded)
            yield FigureList(results)

    def verify(
        self, name: str, photo: Photo, *, false_accept_rate: float | None = None
    ) -> Verification:
        """Is this that person? `false_accept_rate` replaces the gallery's for this call.

        Parameters
        ----------
        name : str
            The enrolled person who is claimed.
        photo : path, bytes, binary file, image, array, Face or Embedding
        false_accept_rate : float, optional
            The fraction of false claims that may pass.
        """
        engine = self.model()
        claimed = engine.snapshot.find_client(name)
        decider = engine.get_decider(false_accept_rate=false_accept_rate)
        with limit_blas_threads():
            face = find_subject(engine.get_finder([photo]), buffer_source(photo), by_framing=True)
            (probe,) = engine.encoder.encode([face])
            return decider.verify_probe(get_path(photo), probe, claimed)

    def people(self) -> list[Person]:
        """Everyone who is enrolled, in the order of their enrolment."""
        snapshot = self._read_snapshot()
        first_photos = snapshot.ids[get_group_starts(snapshot.counts)].tolist()
        rows = zip(snapshot.names, snapshot.counts.tolist(), first_photos, strict=True)
        return [Person(*row, *snapshot.describe_client(client)) for client, row in enumerate(rows)]

    def photos(self, name: str | None = None) -> list[EnrolledPhoto]:
        """The enrolled photos, of the person `name`, or by default of everyone."""
        snapshot = self._read_snapshot()
        photos = np.arange(len(snapshot.ids))
        if name is not None:
            photos = photos[snapshot.clients == snapshot.find_client(name)]
        return [
            EnrolledPhoto(int(snapshot.ids[photo]), snapshot.names[snapshot.clients[photo]], source)
            for photo, source in zip(photos, snapshot.read_sources(photos), strict=True)
        ]

    def portraits(self, photos: Sequence[EnrolledPhoto | int]) -> Iterator[np.ndarray]:
        """The stored picture of each of `photos`, or of their ids, in RGB or grey.

        For an embedding, it is plain grey.
        """
        snapshot, ids = self._read_snapshot(), np.array([getattr(p, "id", p) for p in photos], int)
        if len(missing := ids[~np.isin(ids, snapshot.ids)]):
            raise InputError(f"There is no photo with the id {missing[0]}")
        faces: Iterator[Face] = replace(snapshot, ids=ids).read_faces(np.arange(len(ids)))
        pictures = (face.crop if face.portrait is None else face.portrait for face in faces)
        return (
            pixels if pixels.size else np.full(CROP_SHAPE, 128, np.uint8) for pixels in pictures
        )

    def remove(
        self,
        *people: str,
        photo: int | Iterable[int] = (),
        folder: StrPath | Iterable[StrPath] = (),
    ) -> list[str]:
        """Erase people, photos by their ids, or scanned folders, and all that was derived from
        them, from the file's bytes. Returns the names that are gone: a person goes with their
        last photo, unless they have metadata.

        Parameters
        ----------
        *people : str
            The names of the people to erase.
        photo : int or iterable of int, optional
            The ids of enrolled photos.
        folder : path or iterable of paths, optional
            Scanned directories.
        """
        photos = set(photo) if isinstance(photo, Iterable) else {photo}
        self._read_snapshot()  # Writing would create a gallery that is not there.
        anchors = self.open_library().select_for_erasure(people)
        with open_writer(self.path) as records:
            erased_names = corrections.erase_people(records, people, photos, anchors)
            for directory in flatten_directories([folder]):
                drop_directories(Index(records), resolve_directory(Index(records), directory))
        self._refresh_engine()
        return erased_names

    def count_erased_faces(self, *names: str) -> int:
        """How many of the library's faces `remove` would erase with the people `names`."""
        return len(self.open_library().select_for_erasure(names))

    def unname_person(self, name: str) -> int:
        """Take a name away, with its enrolled photos, and leave the library's faces as a group.
        Returns how many faces had been named. Unlike `remove`, it can be undone."""
        self._read_snapshot()
        with (
            open_writer(self.path) as records,
            history.record_change(records, f"unnaming {name!r}"),
        ):
            count = corrections.unname_person(records, name)
        self._refresh_engine()
        return count

    def move_photo(self, photo: int, name: str) -> None:
        """Give an enrolled `photo`, by its id, to the person `name`, who may be new."""
        self._read_snapshot()
        with (
            open_writer(self.path) as records,
            history.record_change(records, f"moving a photo to {name!r}"),
        ):
            corrections.move_photo(records, photo, name)
        self._refresh_engine()

    def undo_change(self) -> str:
        """Reverse the last change that was not an erasure, and return what that was. Each call
        goes back by one more, as far as a hundred."""
        self._read_snapshot()
        with open_writer(self.path) as records:
            description = history.undo_change(records)
        self._refresh_engine()
        return description

    def rename(self, old: str, new: str) -> bool:
        """Change the name `old` to `new`. If that is taken, merge the two and return True."""
        snapshot = self._read_snapshot()
        if fold_name(old) in map(fold_name, snapshot.names):
            new = resolve_new_name(old, new, snapshot, snapshot.settings)
        description = f"renaming {old!r} to {new!r}"
        with open_writer(self.path) as records, history.record_change(records, description):
            merged = corrections.rename_person(records, old, new)
        self._refresh_engine()
        return merged

    def info(self) -> Info:
        """The people, the settings and the expected error rates."""
        snapshot = self._read_snapshot()
        settings = snapshot.settings.apply_query_overrides(self._overrides)
        threshold, held_out, rate, problem, model_hash = None, 0, None, None, None
        try:
            engine = self.model()
            threshold, held_out = engine.decider.threshold, engine.decider.calibration.held_out
            with limit_blas_threads():
                rate = engine.estimate_recognition_rate()
            if not snapshot.vector_ids and (opened := settings.open_model()):
                model_hash = opened.files[0].sha256
        except InputError as error:
            problem = str(error)
        return Info(
            dict(zip(snapshot.names, snapshot.counts.tolist(), strict=True))
            | dict.fromkeys(snapshot.unenrolled.values(), 0),
            settings.method,
            settings.cropped,
            MODELS[settings.model].files[0].sha256 if settings.model in MODELS else model_hash,
            settings.stranger_rate,
            settings.false_accept_rate,
            threshold,
            held_out,
            rate,
            problem,
            settings.model is not None,
            self.folders(),
            settings.model,
        )

    def scan(
        self,
        *folders: StrPath | Iterable[StrPath],
        exclude: str | Iterable[str] = (),
        include: str | Iterable[str] = (),
    ) -> Scan:
        """Index the faces under these folders, or under all that were scanned before. It reads
        only what has changed, and if it is interrupted the next call goes on from there.

        Paths that match a glob in `exclude` stay out from now on, until it is given as `include`.
        """
        globs = ([value] if isinstance(value, str) else [*value] for value in (exclude, include))
        settings, is_new = self._get_scan_settings()
        return self.open_library().scan(flatten_directories(folders), settings, is_new, *globs)

    def watch_folders(self) -> Iterator[Scan]:
        """Scan the library's folders whenever their files change, and yield each result."""
        return (self.scan() for _ in self.open_library().wait_for_changes())

    def groups(self, *, ignored: bool = False) -> list[Group]:
        """The unnamed people in the library, largest first; or those that are ignored."""
        return FigureList(self.open_library().list_groups(ignored))

    def list_ungrouped_faces(self) -> list[LibraryFace]:
        """The unnamed faces that are in no group, with their quality as `score`, best first."""
        return FigureList(self.open_library().list_ungrouped())

    def name(self, group: int, name: str) -> Naming:
        """Give `name` to a `group`, by its id. A varied few of its best faces are enrolled."""
        return self.open_library().name_group(group, name)

    def name_face(self, face: int | Iterable[int], name: str) -> Naming:
        """Give `name` to one `face` or several, by their ids."""
        return self.open_library().name_faces(
            [*face] if isinstance(face, Iterable) else [face], name
        )

    def reject(self, *ids: int) -> list[str]:
        """Say that the faces `ids` are not whom they are taken for, or are not of their group.
        Returns a note on anyone who is thereby left with no enrolled photo."""
        return self.open_library().reject_faces(ids)

    def ignore(self, *groups: int, undo: bool = False) -> None:
        """Hide these `groups`, by id, and the faces that join them later; `undo` shows them."""
        self.open_library().ignore_groups(groups, not undo)

    def find(
        self, *names: str, like: Photo | None = None, link: StrPath | None = None
    ) -> list[LibraryFace]:
        """The faces of the people `names`, and of the subject of `like`, in the photos that show
        them all, highest score first. `link` is a directory for links to the photos."""
        return FigureList(self.open_library().find_faces(names, like, link))

    def tag(self, *, short_names: bool = False) -> Tagging:
        """Write the names as regions in sidecars: `a.jpg.xmp`, or with `short_names`, `a.xmp`."""
        return self.open_library().write_tags(short_names)

    def export_photos(self, directory: StrPath, *, copy: bool = False) -> Export:
        """Bring up to date a folder for each person in `directory`, with links to their photos
        and videos, or with `copy`, copies. It deletes only what it made."""
        return self.open_library().export_photos(directory, copy)

    def thumbnails(self, faces: Sequence[LibraryFace | int]) -> Iterator[np.ndarray]:
        """The library's small RGB picture of each of `faces`, or of their ids."""
        return self.open_library().read_thumbnails(faces)

    def source(self, face: int) -> tuple[str, int]:
        """The file and the page or frame that show a face, unless the file has changed."""
        return self.open_library().find_source(face)

    def folders(self) -> list[str]:
        """The folders that have been scanned."""
        return self.open_library().list_directories()

    def model(self) -> Engine:
        """Return the internal engine for the file's current content. It is reloaded after a
        change."""
        snapshot, engine = self._read_snapshot(), self._engine
        if engine is None or engine.snapshot is not snapshot:
            settings = snapshot.settings.apply_query_overrides(self._overrides)
            self._engine = engine = Engine(snapshot, settings, self.min_face)
        return engine

    def warm_up(self) -> None:
        """Load now what the first answer would otherwise wait for."""
        engine = self.model()
        with limit_blas_threads():
            decider = engine.decider
            (face,) = engine.snapshot.read_faces(np.arange(1))
            finder = (
                create_vector_finder(engine.enrolled.model) if face.is_vector else engine.finder
            )
            decider.identify_probes(None, engine.encoder.encode([finder.realign_face(face)]))
            engine.finder.find_faces(np.zeros(CROP_SHAPE, np.uint8))

    def open_library(self) -> Library:
        """Return the object that the library calls forward to. It caches its reads, so use it
        once."""
        return Library(self.path, self.min_face, lambda: self.model().enrolled, self._enroll)

    def _read_snapshot(self) -> GallerySnapshot:
        with open_reader(self.path) as records:
            seal, read = records.get_metadata("seal"), self._cached_snapshot
            if read is None or read[0] != seal:
                # A scan changes the seal every few seconds, and nothing that the engine holds.
                current = GallerySnapshot.read(self.path, records)
                is_same = read and read[1].fingerprint == current.fingerprint
                self._cached_snapshot = read = (seal, read[1] if read and is_same else current)
            return read[1]

    def _open_for_enrollment(self) -> Engine | None:
        with suppress(NoGalleryError):
            snapshot = self._read_snapshot()
            return Engine(snapshot, snapshot.settings.apply_overrides(self._overrides))
        return None

    def _get_scan_settings(self) -> tuple[Settings, bool]:
        with suppress(NoGalleryError):
            return self.model().settings, False
        return Settings.from_overrides(self._overrides), True

    def _create_enrollment_finder(self, before: Engine | None) -> FaceFinder:
        settings = before.settings if before else Settings.from_overrides(self._overrides)
        return create_finder(settings.open_model(), settings.cropped, self.min_face)

    def _merge_settings(self, stored: dict[str, Any] | None, prepared: Settings) -> Settings:
        """Another program may have changed the settings while the photos were being read."""
        if stored is None:
            return prepared
        current = Settings(**stored).apply_overrides(self._overrides)
        if (current.cropped, current.model) != (prepared.cropped, prepared.model):
            raise InputError(
                f"{self.path}: another process changed its model or method; nothing was enrolled"
            )
        return current

    def _refresh_engine(self) -> Engine | None:
        """Return the engine after a change, or None if it fails to load. The change is kept."""
        try:
            snapshot = self._read_snapshot()
            engine = Engine(snapshot, snapshot.settings)
            if snapshot.names:
                engine.store_calibration()
        except InputError as error:
            logging.getLogger("facespan").warning(f"The gallery cannot answer now. {error}")
            return None
        return engine
