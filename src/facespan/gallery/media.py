"""Identify a mix of photos, folders and videos."""

import logging
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from facespan._core.errors import InputError, UnreadableError
from facespan.gallery.gallery import Gallery
from facespan.gallery.identification import identify_tracks
from facespan.gallery.results import Appearance, Identification
from facespan.io.directories import MEDIA, list_photos
from facespan.io.media_types import MediaType, detect_media_type
from facespan.io.sources import Photo, PhotoBytes, buffer_source, get_path
lazy from facespan.reports.annotation import Annotator


def identify_video(gallery: Gallery, path: Photo, *, top_k: int | None = None) -> list[Appearance]:
    """Who appears in a video, from when to when. `path` may also be bytes or a binary file.

    If part of the video is damaged or missing, the last result is `unreadable` and says so.

    Parameters
    ----------
    gallery : Gallery
    path : path, bytes or binary file
    top_k : int, optional
        The number of `candidates` for each face, up to 1,000.
    """
    return identify_tracks(gallery.model(), buffer_source(path), top_k)


def list_media(sources: Sequence[Photo]) -> list[Photo]:
    """An empty directory is returned as it is, so that it is reported and the run continues."""
    files: list[Photo] = []
    for source in sources:
        try:
            files += list_photos(source, MEDIA)
        except InputError:
            if len(sources) == 1:
                raise
            files.append(source)
    return files


def is_video(source: Photo) -> bool:
    return isinstance(source, Path | PhotoBytes) and detect_media_type(source) == MediaType.VIDEO


def identify_files(
    gallery: Gallery,
    files: Sequence[Photo],
    annotator: Annotator | None = None,
    top_k: int | None = None,
) -> Iterator[Identification]:
    """Results in the order of the files."""
    for are_videos, run in groupby(files, is_video):
        sources = list(run)
        if are_videos:
            if annotator:
                logging.getLogger("facespan").warning("Only photos are annotated, not videos.")
            yield from (
                result
                for source in sources
                for result in _identify_or_report(gallery, source, top_k)
            )
            continue
        for source, results in zip(
            sources, gallery.identify_each(sources, top_k=top_k), strict=True
        ):
            yield from results
            if annotator and results[0].status != "unreadable":
                annotator.copy(source, [(r.page or 1, r.box, r.name) for r in results if r.box])


def _identify_or_report(
    gallery: Gallery, source: Photo, top_k: int | None
) -> Sequence[Identification]:
    try:
        return identify_video(gallery, source, top_k=top_k)
    except UnreadableError as error:
        return [Appearance(get_path(source), "unreadable", error=str(error))]
