"""Many photos on all cores."""

from collections.abc import Callable, Iterator, Sequence

from facespan._core.embedding import has_only_embeddings
from facespan._core.errors import InputError
from facespan._core.jobs import map_files
from facespan.detection.finder import FaceFinder
from facespan.io.photos import read_stored_size
from facespan.io.sources import Photo, get_title

_SMALL_SIDE, _MIN_SMALL_PHOTOS, _MIN_LARGE_PHOTOS = 400, 50, 6
"""Processes repay their start-up from this many photos below that side, or this many above it."""


def map_photos[Result](
    function: Callable[[Photo], Result], photos: Sequence[Photo], finder: FaceFinder
) -> Iterator[Result | InputError]:
    """`function`, which uses `finder`, on each photo."""
    if has_only_embeddings(photos):  # That work is all Python, so threads would only contend.
        return map_files(function, photos, name=get_title, is_serial=True)
    processes = False
    if finder.holds_gil and len(photos) >= _MIN_LARGE_PHOTOS:
        processes = (
            len(photos) >= _MIN_SMALL_PHOTOS or min(read_stored_size(photos[0])) >= _SMALL_SIDE
        )
    return map_files(function, photos, processes, get_title)
