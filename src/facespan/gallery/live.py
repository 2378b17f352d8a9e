"""Naming faces in frames as they come."""

from collections.abc import Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import count
from math import inf, sqrt
from time import monotonic, process_time
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from facespan._core.errors import InputError
from facespan._core.threads import limit_blas_threads
from facespan.gallery.decisions import Decider
from facespan.gallery.engine import Engine
from facespan.gallery.gallery import Gallery
from facespan.gallery.identification import encode_photo
from facespan.gallery.results import Presence
from facespan.io.feeds import Feed
from facespan.io.photos import read_first_picture
from facespan.io.sources import Photo, is_stream
from facespan.recognition.template_tracker import TemplateTracker
from facespan.recognition.tracking import Track, Tracker

SEARCH_STEP = 0.25
"""Seconds from one search to the next, where the machine is quick enough."""
MAX_AGE = 3.0
"""Someone who goes unseen for longer is a new arrival when they return."""
_UNKNOWN_DELAY = 1.0
"""Seconds that a face has to earn a name before it is reported as unknown."""
_FIRST_FRAME_RATE_FACTOR = 1 / 20
"""Naming a face as early as possible tests it repeatedly. So the first frame must meet this
fraction of the stated rate, and the margin shrinks with the standard error of the mean score."""
_MIN_PAUSE_SECONDS, _MIN_PAUSE_COUNT = 0.004, 2
"""A source that idles for this many seconds, this many times in a row, is live."""


class _SearchResult(NamedTuple):
    in_view: list[tuple[Presence, TemplateTracker]]
    events: list[Presence]


@dataclass
class _Searcher:
    """The slow work on a frame. It does one frame at a time."""

    gallery: Gallery
    path: str | None
    engine: Engine | None = None
    tracker: Tracker = field(init=False)
    numbers: Iterator[int] = field(default_factory=lambda: count(1))
    latest: dict[int, Presence] = field(default_factory=dict)
    """The latest result of each track."""
    reported: dict[int | str, float] = field(default_factory=dict)
    """When the names and the tracks that have been reported were last seen."""

    def search(self, image: Image.Image, seconds: float) -> _SearchResult:
        engine, events = self.gallery.model(), []
        with limit_blas_threads():
            if engine is not self.engine:  # Scores against other people cannot be averaged in.
                self.tracker = Tracker(engine.encoder, engine.decider.scorer, MAX_AGE, self.numbers)
                self.engine, events = engine, self.pop_unreported(self.latest)
            (probes,) = encode_photo(engine.finder, engine.encoder, image).pages
            events += self.pop_unreported(
                track.number for track in self.tracker.update(seconds, probes)
            )
            visible = [track for track in self.tracker.live if track.end == seconds]
            results = self._identify_tracks(engine.decider, visible) if visible else []
        self.latest |= {result.track: result for result in results}
        self.reported = {
            key: last for key, last in self.reported.items() if seconds - last <= MAX_AGE
        }
        events += [result for result in results if self._is_new_event(result, seconds)]
        gray = image.convert("L")
        return _SearchResult(
            [
                (result, TemplateTracker.from_box(gray, result.box))
                for result in results
                if result.box
            ],
            events,
        )

    def pop_unreported(self, tracks: Iterable[int]) -> list[Presence]:
        """Remove these tracks, and return those that were never reported."""
        return [
            result
            for result in map(self.latest.pop, [*tracks])
            if result.track not in self.reported
        ]

    def _identify_tracks(self, decider: Decider, tracks: list[Track]) -> list[Presence]:
        margin = decider.get_threshold(_FIRST_FRAME_RATE_FACTOR) - decider.threshold
        scores = np.array([track.scores - margin / sqrt(track.effective_count) for track in tracks])
        results = decider.identify_probes(self.path, [track.best for track in tracks], scores)
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        return [
            Presence(
                **vars(replace(result, box=track.last.face.box, page=None)),
                start=round(track.start, 3),
                end=round(track.end, 3),
                track=track.number,
                time=now,
            )
            for track, result in zip(tracks, results, strict=True)
        ]

    def _is_new_event(self, result: Presence, seconds: float) -> bool:
        key = result.name or result.track
        is_reported = key in self.reported
        if not (is_reported or result.name or seconds - (result.start or 0) >= _UNKNOWN_DELAY):
            return False
        self.reported[key] = self.reported[result.track] = seconds
        return not is_reported


class Watcher:
    """Who is in view of one camera, frame by frame.

    Frames are searched on a thread of their own, a few times a second, and in between each box
    follows its face. So `see` returns at once, however slow the machine is.

    Parameters
    ----------
    gallery : Gallery
    path : str, optional
        The camera's name, for the `path` of the results.
    """

    def __init__(self, gallery: Gallery, path: str | None = None) -> None:
        self._searcher, self._thread = _Searcher(gallery, path), ThreadPoolExecutor(1)
        self._search: Future[_SearchResult] | None = None
        self._in_view: list[tuple[Presence, TemplateTracker]] = []
        self._started, self._due = monotonic(), -inf

    def see(self, frame: Photo) -> list[Presence]:
        """The faces in the camera's newest frame, from left to right.

        Only the first call waits for a search, since there are no earlier faces to follow.
        """
        image, is_first = read_first_picture(frame), self._due == -inf
        self._collect()
        self._submit_frame(image, monotonic() - self._started)
        self._collect(wait=is_first)
        gray = image.convert("L")
        followed = (entry for entry in self._in_view if entry[1].update_box(gray))
        results = (replace(result, box=tracker.box) for result, tracker in followed)
        return sorted(results, key=lambda entry: entry.box or ())

    def _submit_frame(self, frame: Photo, seconds: float, is_last: bool = False) -> bool:
        """Start to search it, if a search is due and none is running."""
        if self._search or (seconds < self._due and not is_last):
            return False
        # A camera's library may write the next frame over this one.
        image, self._due = read_first_picture(frame).copy(), seconds + SEARCH_STEP
        self._search = self._thread.submit(self._searcher.search, image, seconds)
        return True

    def _collect(self, wait: bool = False) -> list[Presence]:
        if not self._search or not (wait or self._search.done()):
            return []
        search, self._search = self._search, None
        self._in_view, events = search.result()
        return events

    def _iter_events(
        self, frames: Iterable[Any], live: bool | None, rate: float
    ) -> Iterator[Presence]:
        seconds, skipped = 0.0, None
        for number, (frame, is_live) in enumerate(_detect_liveness(frames, live)):
            seconds = max(monotonic() - self._started, seconds + 1e-6) if is_live else number / rate
            yield from self._collect(wait=frame is None)
            # A search would let frames queue up, and so hide the pauses of a live source.
            if frame is not None and (live is not None or number >= _MIN_PAUSE_COUNT):
                frame = None if self._submit_frame(frame, seconds) else frame
            skipped = frame
            yield from self._collect(wait=not is_live)
        yield from self._collect(wait=True)
        if skipped is not None:
            self._submit_frame(skipped, seconds, is_last=True)
            yield from self._collect(wait=True)
        yield from self._searcher.pop_unreported(self._searcher.latest)


def identify_stream(
    gallery: Gallery,
    frames: Iterable[Photo | None],
    *,
    live: bool | None = None,
    frame_rate: float = 15,
) -> Iterator[Presence]:
    """A result as each person appears: as soon as their name is sure, or else as unknown.

    Parameters
    ----------
    gallery : Gallery
    frames : iterable
        A `Feed`, or photos of any kind, with arrays in RGB. None stands for a missing frame.
    live : bool, optional
        Live frames are timed by the clock, and dropped while a search runs. A recording waits for
        each search. By default, a source is live once it has paused between frames.
    frame_rate : float
        Of a recording, in frames a second.
    """
    if isinstance(frames, str) or is_stream(frames) or not isinstance(frames, Iterable):
        raise InputError("Expected frames; for a camera or a URL, pass Feed(0) or Feed(url)")
    if not frame_rate > 0:
        raise InputError(f"Expected a frame rate above 0, got {frame_rate}")
    gallery.warm_up()
    if live is None and isinstance(frames, Feed | Sized):
        live = isinstance(frames, Feed)
    path = frames.name if isinstance(frames, Feed) else None
    return Watcher(gallery, path)._iter_events(frames, live, frame_rate)


def _detect_liveness(frames: Iterable[Any], live: bool | None) -> Iterator[tuple[Any, bool]]:
    """A recording takes time to decode, but unlike a camera it never leaves the process idle."""
    pauses, idle = 0, monotonic() - process_time()
    for frame in frames:
        if live is None:
            pauses = pauses + 1 if monotonic() - process_time() - idle >= _MIN_PAUSE_SECONDS else 0
            live = pauses >= _MIN_PAUSE_COUNT or None
        yield frame, bool(live)
        idle = monotonic() - process_time()
