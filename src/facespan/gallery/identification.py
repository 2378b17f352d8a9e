"""Naming the faces in one file: a photo, pages, an animation or a video."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from facespan._core.errors import InputError, UnreadableError
from facespan._core.jobs import map_files
from facespan._core.probes import Probe
from facespan._core.threads import limit_blas_threads
from facespan.detection.finder import FaceFinder
from facespan.gallery.decisions import Decider, describe_duplicate_match
from facespan.gallery.engine import Engine
from facespan.gallery.results import Appearance, Identification
from facespan.io.sources import Photo, get_path, get_title
from facespan.io.video import VIDEO_STEP, Frame, Video
from facespan.recognition.base import Encoder
from facespan.recognition.tracking import MAX_AGE, Tracker

_ANIMATION_STEP = 0.1
"""Seconds that each frame of an animation is taken to last."""


@dataclass
class EncodedPhoto:
    """The faces in one photo. This is all of the work that needs no gallery."""

    pages: list[list[Probe]] = field(default_factory=list)
    is_animation: bool = False
    error: UnreadableError | None = None
    """Why further pages could not be read."""


@limit_blas_threads()  # Also in a worker process, where BLAS's threads would compete.
def encode_photo(finder: FaceFinder, encoder: Encoder, photo: Photo) -> EncodedPhoto:
    encoded = EncodedPhoto()
    try:
        for picture, faces in finder.iter_pages(photo):
            encoded.is_animation = picture.is_frame and picture.page > 1
            probes = [
                replace(probe, face=probe.face.without_pictures())
                for probe in encoder.encode(faces)
            ]
            encoded.pages.append(probes)
    except UnreadableError as error:
        if not encoded.pages:
            raise
        encoded.error = UnreadableError(
            error.source, f"page {len(encoded.pages) + 1}: {error.cause}"
        )
    return encoded


def identify_encoded(
    decider: Decider, path: str | None, encoded: EncodedPhoto | InputError
) -> list[Identification]:
    if isinstance(encoded, InputError):
        return [Identification(path, "unreadable", error=str(encoded))]
    results: list[Identification] = []
    if encoded.is_animation:
        frames = ((number * _ANIMATION_STEP, page) for number, page in enumerate(encoded.pages))
        for appearance in _list_appearances(decider, path, frames):
            results.append(
                Identification(
                    **{k: v for k, v in vars(appearance).items() if k not in ("start", "end")}
                )
            )
    else:
        for page in filter(None, encoded.pages):
            results += decider.identify_probes(path, page)
    if encoded.error:
        results += identify_encoded(decider, path, encoded.error)
    return results or [Identification(path, "no-face")]


def identify_tracks(engine: Engine, source: Photo, top_k: int | None = None) -> list[Appearance]:
    """Raises only if none of it can be read."""
    path, video = get_path(source), Video(source, VIDEO_STEP)
    search = partial(_encode_frame, engine.finder, engine.encoder)
    name = get_title(source, "the video")
    errors: list[InputError] = []
    decider = engine.get_decider(top_k)
    frames_read = 0

    def iter_frames() -> Iterator[tuple[float, list[Probe]]]:
        nonlocal frames_read
        for result in map_files(search, video, engine.finder.holds_gil):
            if isinstance(result, InputError):
                errors.append(UnreadableError(name, getattr(result, "cause", str(result))))
                return
            frames_read += 1
            yield result

    results = [
        replace(appearance, page=None)
        for appearance in _list_appearances(decider, path, iter_frames())
    ]
    if error := next(iter(errors), video.error):
        if not frames_read:
            raise error
        results.append(Appearance(path, "unreadable", error=str(error)))
    return results or [Appearance(path, "no-face")]


def _encode_frame(finder: FaceFinder, encoder: Encoder, frame: Frame) -> tuple[float, list[Probe]]:
    return frame.seconds, encode_photo(finder, encoder, frame.pixels).pages[0]


def _list_appearances(
    decider: Decider, path: str | None, frames: Iterable[tuple[float, Sequence[Probe]]]
) -> list[Appearance]:
    """One decision for each track, on its mean score and with a photo's threshold."""
    appearances = []
    for track in Tracker(decider.encoder, decider.scorer).iter_tracks(frames):
        (result,) = decider.identify_probes(path, [track.best], track.scores[None])
        placed = replace(result, box=track.first.face.box, page=track.first.face.page)
        appearances.append(
            Appearance(**vars(placed), start=round(track.start, 3), end=round(track.end, 3))
        )
    return _join_appearances(_resolve_overlaps(appearances))


def _resolve_overlaps(appearances: list[Appearance]) -> Iterator[Appearance]:
    """If overlapping tracks have one name, only the one with the highest score keeps it."""
    spans: dict[str, list[tuple[float, float]]] = {}
    for appearance in sorted(appearances, key=lambda appearance: -(appearance.score or 0)):
        start, end = appearance.start or 0, appearance.end or 0
        named_spans = spans.setdefault(appearance.name, []) if appearance.name else []
        if appearance.name and any(start <= until and since <= end for since, until in named_spans):
            yield replace(
                appearance,
                status="unknown",
                name=None,
                reason=describe_duplicate_match(appearance.name),
            )
        else:
            named_spans.append((start, end))
            yield appearance


def _join_appearances(appearances: Iterable[Appearance]) -> list[Appearance]:
    """Sort by time, and join one person's adjacent tracks."""
    joined: list[Appearance] = []
    latest: dict[str | None, int] = {}
    for appearance in sorted(
        appearances, key=lambda appearance: (appearance.start, appearance.box)
    ):
        earlier = (
            joined[latest[appearance.name]]
            if appearance.name and appearance.name in latest
            else None
        )
        if earlier and (appearance.start or 0) - (earlier.end or 0) <= MAX_AGE:
            joined[latest[appearance.name]] = replace(
                earlier, end=max(earlier.end or 0, appearance.end or 0)
            )
        else:
            latest[appearance.name] = len(joined)
            joined.append(appearance)
    return joined
