"""Frames of a video file, through the video extra."""

import re
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from math import inf
from typing import Any

import numpy as np

from facespan._core.errors import InputError, UnreadableError, import_extra
from facespan._core.threads import get_thread_count
from facespan.io.photos import MAX_PIXELS
from facespan.io.sources import Photo, get_title, open_binary

MAX_FRAMES = 10_000_000
VIDEO_STEP = 0.4
"""Seconds between the frames that are searched."""
FORMATS = (
    "mov,avi,matroska,mpeg,mpegts,ogg,asf,flv,mxf,dv,rm,yuv4mpegpipe,"
    "mpegvideo,h264,hevc,mjpeg,jpeg_pipe"
)

# A playlist under a video's name could otherwise make FFmpeg open other files or addresses.
_OPTIONS = {"format_whitelist": FORMATS, "protocol_whitelist": "none"}
_TIME_TOLERANCE = 0.5
"""Seconds by which frames may be out of order, or a stream end before its stated length."""
_MAX_PIXEL_ASPECT = 8


@dataclass(frozen=True)
class Frame:
    seconds: float
    pixels: np.ndarray
    """In RGB, as a player shows it."""


class Video:
    """A video's frames, one every `interval` seconds and the last, as far as they can be read."""

    def __init__(self, source: Photo, interval: float) -> None:
        self._source, self._interval = source, interval
        self._seconds, self._damage = 0.0, ""
        self.error: UnreadableError | None = None
        """Once the frames have been gone through: why some or all of them are missing."""
        self.date: str | None = None
        """When it was recorded, in ISO 8601, if the file says."""

    def __iter__(self) -> Iterator[Frame]:
        try:
            av = import_extra("av", "Video", "video")
            with (
                open_binary(self._source) as file,
                av.open(file, options=_OPTIONS) as container,
            ):
                yield from self._sample_frames(container)
        except UnreadableError as error:
            self._damage = error.cause
        except InputError as error:
            self._damage = str(error)
        except Exception as error:  # FFmpeg's errors map to most of Python's.
            cause = getattr(error, "strerror", None) or type(error).__name__
            beyond = f" beyond {self._seconds:.1f} s" if self._seconds else ""
            self._damage = f"cannot be read as video{beyond} ({cause})"
        if self._damage:
            self.error = UnreadableError(get_title(self._source, "the video"), self._damage)

    def _sample_frames(self, container: Any) -> Iterator[Frame]:
        with suppress(KeyError, ValueError, OverflowError):
            recorded = datetime.fromisoformat(container.metadata["creation_time"])
            self.date = recorded.astimezone().replace(tzinfo=None).isoformat(timespec="seconds")
        stream = container.streams.best("video")
        if stream is None:
            raise InputError("it holds no video")
        check_size(stream.codec_context.width * stream.codec_context.height, stream.frames)
        # With frame threading, FFmpeg silently drops the frames around a bad packet.
        stream.codec_context.thread_type, stream.codec_context.thread_count = (
            "SLICE",
            get_thread_count(),
        )
        interval = float(1 / (stream.guessed_rate or 25))
        due, skipped, offset, frame = 0.0, None, None, None

        def is_between_samples(time: float) -> bool:
            # The two fields of an interlaced frame can be two packets, which must stay a pair.
            if offset is None or frame is None or frame.interlaced_frame:
                return False
            return self._seconds < time + offset < due - interval / 2

        for number, frame in enumerate(self._decode_frames(container, stream, is_between_samples)):
            check_size(frame.width * frame.height, number)
            following = self._seconds + interval * bool(number)
            if frame.time is None:
                self._seconds = following
            else:
                # Recordings that were joined each start their clock again.
                if offset is None or frame.time + offset < self._seconds - _TIME_TOLERANCE:
                    offset = following - frame.time
                self._seconds = max(self._seconds, frame.time + offset)
            skipped = frame
            if self._seconds >= due - 1e-6:
                due, skipped = self._seconds + self._interval, None
                yield Frame(self._seconds, to_display_pixels(frame, stream))
        if skipped is not None:
            yield Frame(self._seconds, to_display_pixels(skipped, stream))
        if frame is None:
            raise InputError("it holds no frames that can be read")
        stated, ended = (
            _read_duration(container, stream),
            self._seconds + float(frame.duration * frame.time_base if frame.duration else interval),
        )
        if ended < stated - _TIME_TOLERANCE:
            raise InputError(f"cut short: it ends at {ended:.1f} of {stated:.1f} seconds")

    def _decode_frames(
        self, container: Any, stream: Any, is_unneeded: Callable[[float], bool]
    ) -> Iterator[Any]:
        """Skip each B-frame whose time `is_unneeded` and that no other frame refers to.

        That is about half of H.264's frames. The last frame is never a B-frame.
        """
        latest = -inf
        for packet in container.demux(stream):
            time = -inf if packet.pts is None else float(packet.pts * stream.time_base)
            can_skip, latest = time < latest and is_unneeded(time), max(latest, time)
            stream.codec_context.skip_frame = "NONREF" if can_skip else "DEFAULT"
            try:
                frames = packet.decode()
            except import_extra("av", "Video", "video").FFmpegError:
                frames = None
            if not self._damage and (frames is None or any(frame.is_corrupt for frame in frames)):
                self._damage = f"part of it is damaged or cut short, from {self._seconds:.1f} s"
            yield from frames or ()


def read_frame(source: Photo, number: int) -> np.ndarray:
    """The pixels of one of the frames that are searched, counted from 1."""
    video = Video(source, VIDEO_STEP)
    for frame in islice(video, number - 1, None):
        return frame.pixels
    raise video.error or UnreadableError(get_title(source), f"there is no frame {number}")


def check_size(pixels: int, frames: int = 0) -> None:
    if pixels > MAX_PIXELS:
        raise InputError(f"larger than the limit of {MAX_PIXELS // 10**6} megapixels")
    if frames > MAX_FRAMES:
        raise InputError(f"longer than the limit of {MAX_FRAMES:,} frames")


def _read_duration(container: Any, stream: Any) -> float:
    """Return the video stream's duration in seconds, or 0 if the file does not state it."""
    if container.format.name == "avi" and stream.frames:
        return float(stream.frames * stream.time_base)
    if stream.duration and container.format.name.startswith(("mov", "mxf")):
        return float(stream.duration * stream.time_base)
    start = float((stream.start_time or 0) * stream.time_base)
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        return 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3]) - start
    # Sound may outlast the pictures, and MPEG's streams state no length: FFmpeg guesses it.
    is_stated = (
        container.format.name.startswith(("matroska", "flv")) and len(container.streams) == 1
    )
    return (container.duration or 0) / 1e6 - start if is_stated else 0.0


def to_display_pixels(frame: Any, stream: Any) -> np.ndarray:
    """Apply the sample aspect ratio and the display matrix."""
    aspect = float(stream.sample_aspect_ratio or 1)
    if not 1 / _MAX_PIXEL_ASPECT <= aspect <= _MAX_PIXEL_ASPECT:
        aspect = 1
    pixels = frame.to_ndarray(width=max(1, round(frame.width * aspect)), format="rgb24")
    if matrix := frame.side_data.get("DISPLAYMATRIX"):
        # A stored (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
        if abs(b) > abs(a):
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        pixels = pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return np.ascontiguousarray(pixels)
