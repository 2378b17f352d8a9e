"""A scan or a download in the background, whose progress can be asked for."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from threading import Event, Lock, Thread
from typing import Any

from fastapi import HTTPException

from facespan._core.errors import describe_error
from facespan._core.progress import tracker
from facespan.library.results import Scan


@dataclass(frozen=True)
class Progress:
    """The progress of the latest job of one kind."""

    status: str = "idle"
    """"idle", "running", "done", "stopped" or "failed"."""
    done: int = 0
    total: int | None = None
    """The number of photos to read, or of a file's chunks; null until that is known."""
    result: Scan | None = None
    error: str | None = None


class BackgroundJob:
    """`is_reported` picks, by its description, each loop whose progress counts."""

    def __init__(self, kind: str, is_reported: Callable[[str], bool]) -> None:
        self._kind, self._is_reported = kind, is_reported
        self._lock, self._stopping = Lock(), Event()
        self._thread: Thread | None = None
        self.progress = Progress()

    def start(self, work: Callable[[], Scan | None]) -> None:
        with self._lock:
            if self.progress.status == "running":
                raise HTTPException(409, f"A {self._kind} is running already")
            self.progress = Progress("running")
            self._stopping.clear()
            self._thread = Thread(target=self._run, args=[work], daemon=True)
            self._thread.start()

    def stop(self, timeout: float = 5) -> None:
        """Interrupt the job as Ctrl-C would. The next job resumes from what this one stored."""
        self._stopping.set()
        if self._thread:
            self._thread.join(timeout)

    def _run(self, work: Callable[[], Scan | None]) -> None:
        tracker.set(self._track)
        try:
            result = work()
            self.progress = replace(self.progress, status="done", result=result)
        except KeyboardInterrupt:
            self.progress = replace(self.progress, status="stopped")
        except Exception as error:
            if not (text := describe_error(error)):
                logging.getLogger("facespan").exception(f"The {self._kind} failed: {error!r}")
                text = f"The {self._kind} failed. The server's terminal says why"
            self.progress = replace(self.progress, status="failed", error=text)

    def _track(self, items: Iterable[Any], description: str, total: int | None) -> Iterator[Any]:
        if is_reported := self._is_reported(description):
            self.progress = replace(self.progress, done=0, total=total)
        for done, item in enumerate(items, start=1):
            yield item
            if is_reported:
                self.progress = replace(self.progress, done=done)
            if self._stopping.is_set():
                raise KeyboardInterrupt
