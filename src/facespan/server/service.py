"""The state that one server's requests share."""

import signal
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Lock, Semaphore, Thread
from time import monotonic
from typing import Annotated, Any

import numpy as np
from fastapi import Depends, Header, HTTPException, Request
from joblib.externals.loky import ProcessPoolExecutor

from facespan._core.errors import InputError
from facespan._core.threads import get_thread_count
from facespan.gallery.gallery import Gallery
from facespan.gallery.live import MAX_AGE, Watcher
from facespan.gallery.results import Identification
from facespan.io.sources import Photo
from facespan.library.catalog import Catalog
from facespan.models.download import download
from facespan.models.registry import DEFAULT_MODEL, MODELS, list_files
from facespan.models.store import CALIBRATION_FILE, find_installed, get_models_directory
from facespan.recognition.factory import create_finder
from facespan.recognition.methods import DEFAULT
from facespan.server.jobs import BackgroundJob
from facespan.server.responses import BUSY
from facespan.storage import history
from facespan.storage.database import NoGalleryError, open_reader
from facespan.storage.settings import Settings

MAX_CAMERAS = 8
_IDLE_SECONDS = 600
_OUTDATED = (
    "The gallery was changed elsewhere meanwhile, so this was not done. Check it, and try again"
)


class Service:
    """`options` are those of `Gallery`. `sample` is a photo that the page offers to try."""

    def __init__(self, path: Path, options: dict[str, Any], sample: Path | None = None) -> None:
        self.gallery, self.options, self.sample = Gallery(path, **options), options, sample
        self.scans = BackgroundJob("scan", lambda description: description == "Scanning")
        self.downloads = BackgroundJob("download", lambda description: "." in description)
        self._catalog: tuple[tuple[str, str], Catalog] | None = None
        self._catalog_lock = Lock()
        # Questions and changes wait apart, so that a long enrolment holds no question up.
        # Two questions for each core keep it busy while one of them is read or answered.
        self.query_semaphore, self.write_lock = Semaphore(2 * get_thread_count()), Lock()
        self.processes = _create_process_pool()
        self._cameras: dict[str, tuple[Watcher, Lock, float]] = {}
        self._cameras_lock = Lock()

    def warm_up(self) -> None:
        with suppress(InputError):  # The first request will report the error.
            self.gallery.warm_up()
            if self.gallery.model().finder.holds_gil:
                self.processes.submit(int).result()  # The first job starts them all.
        Thread(target=self._prepare_catalog, daemon=True).start()

    def is_ready(self) -> bool:
        """Whether the gallery and its model can be read. One that is not created yet is ready."""
        try:
            with suppress(NoGalleryError):
                if not (engine := self.gallery.model()).snapshot.vector_ids:
                    _ = engine.finder
        except InputError:
            return False
        return True

    def get_settings(self) -> Settings:
        """The gallery's, or those that it would be created with."""
        with suppress(NoGalleryError):
            return self.gallery.model().settings
        return Settings.from_overrides({k: v for k, v in self.options.items() if k != "min_face"})

    def _prepare_catalog(self) -> None:
        with suppress(
            InputError
        ):  # There is no library, or its first request will report the error.
            self.get_catalog().prepare()

    def get_catalog(self) -> Catalog:
        """Reload the catalog after a change. During a scan, only the user's own changes count."""
        with self._catalog_lock:
            if self._catalog:
                (seal, version), (old_seal, old_version) = self._read_keys(), self._catalog[0]
                is_scanning = self.scans.progress.status == "running"
                if seal == old_seal or (is_scanning and version == old_version):
                    return self._catalog[1]
            previous, library = self._catalog and self._catalog[1], self.gallery.open_library()
            library.update_groups()  # First, since it changes the file.
            self._catalog = self._read_keys(), library.open_catalog(previous)
            return self._catalog[1]

    def read_version(self) -> str:
        with suppress(NoGalleryError):
            return self._read_keys()[1]
        return "empty"

    @contextmanager
    def begin_change(self, expected_version: str | None) -> Iterator[None]:
        """Hold the write lock, and refuse the change if `expected_version` is stale."""
        with self.write_lock:
            if expected_version and expected_version.strip('"') != self.read_version():
                raise HTTPException(412, _OUTDATED)
            yield

    def _read_keys(self) -> tuple[str, str]:
        with open_reader(self.gallery.path) as records:
            return records.get_metadata("seal"), history.compute_version(records)

    def identify(
        self, photo: Photo, stranger_rate: float | None = None, top_k: int | None = None
    ) -> list[Identification]:
        """If the system has killed one of the detector's processes, they are started again."""
        processes = self.processes
        identify = partial(self.gallery.identify, photo, stranger_rate=stranger_rate, top_k=top_k)
        try:
            return identify(processes=processes)
        except BrokenExecutor:
            if self.processes is processes:
                self.processes = _create_process_pool()
            return identify(processes=self.processes)

    def has_model(self) -> bool:
        """Whether the gallery's model is installed, or else the one that it would get."""
        model = self._get_model()
        if model in MODELS:
            return all((get_models_directory() / file.name).is_file() for file in list_files(model))
        return find_installed(model) is not None or Path(model, CALIBRATION_FILE).is_file()

    def add_model(self) -> None:
        """Fetch it, and use it in a gallery that has none."""
        if (model := self._get_model()) in MODELS:
            download(models=model)
        else:
            download(model, models=find_installed(model) or DEFAULT_MODEL)
        with self.write_lock, suppress(NoGalleryError):
            if not self.gallery.model().settings.model:
                Gallery(self.gallery.path, **self.options, method=DEFAULT).enroll_all([])

    def _get_model(self) -> str:
        """A name or a directory."""
        stored = None
        with suppress(NoGalleryError):
            settings = self.gallery.model().settings
            stored = settings.model_directory or settings.model
        return str(self.options.get("model") or stored or DEFAULT_MODEL)

    def download_models(self) -> Path:
        model = self.options.get("model")
        return download(models=model) if model in MODELS else download(model)

    def get_options(self, method: str | None) -> dict[str, Any]:
        """The server's model goes with the default method alone."""
        return {k: v for k, v in self.options.items() if k != "model" or method == DEFAULT}

    def close(self) -> None:
        self.scans.stop()
        self.downloads.stop(timeout=0)
        self.processes.shutdown(kill_workers=True)

    @contextmanager
    def acquire_camera(self, name: str) -> Iterator[Watcher]:
        """Lock the camera's watcher. Cameras that were idle for `MAX_AGE` are discarded."""
        with self._cameras_lock:
            now = monotonic()
            self._cameras = {k: v for k, v in self._cameras.items() if now - v[2] <= MAX_AGE}
            if name not in self._cameras and len(self._cameras) >= MAX_CAMERAS:
                raise HTTPException(*BUSY)
            watcher, lock, _ = self._cameras.get(name) or (Watcher(self.gallery, name), Lock(), 0)
            self._cameras[name] = (watcher, lock, now)
        with lock:
            yield watcher


def _create_process_pool() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(
        get_thread_count(), timeout=_IDLE_SECONDS, initializer=_initialize_worker
    )


def _initialize_worker() -> None:
    """A process for the built-in detector."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process.
    create_finder(None).find_faces(np.zeros((100, 100), np.uint8))


async def _get_service(request: Request) -> Service:
    return request.app.state.service


ServiceDependency = Annotated[Service, Depends(_get_service)]
Version = Annotated[str | None, Header(alias="If-Match")]
"""The `version` in the status that a change was decided on."""
