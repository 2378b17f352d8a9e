"""Frames from a camera or a network stream, through the video extra."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from time import monotonic, sleep
from typing import Any
from urllib.parse import urlsplit

import certifi
import numpy as np

from facespan._core.errors import (
    InputError,
    UnreadableError,
    import_extra,
    redact_url,
    truncate_text,
)
from facespan.io.hls import open_playlist
from facespan.io.video import FORMATS, check_size, to_display_pixels

_SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https")
# No `file` among the protocols: a playlist must not make FFmpeg read this machine's files.
_STREAM_OPTIONS = {
    "format_whitelist": f"{FORMATS},rtsp,rtp,sdp,mpjpeg,live_flv,hls,aac,webvtt",
    "protocol_whitelist": f"{','.join(_SCHEMES)},rtp,tcp,tls,udp,crypto,httpproxy",
    "rtsp_transport": "tcp",  # Packets that UDP loses would smear the faces.
    "tls_verify": "1",
    "analyzeduration": "300000",
}
_CAMERAS = {"darwin": ("avfoundation", {"framerate": "30"}), "win32": ("dshow", {})}
_OPEN_TIMEOUT, _READ_TIMEOUT, _PLAYLIST_TIMEOUT = 10.0, 5.0, 30.0
_FIRST_RETRY_DELAY, _MAX_RETRY_DELAY = 0.25, 5.0
_MIN_FRAME_GAP = 1 / 40
"""A frame that follows another sooner is part of a backlog, and is dropped."""
_MAX_FRAME_GAP = 2.0
"""A longer step between timestamps is a clock that has jumped."""


class Feed:
    """A camera by its number from 0, or a stream by its URL, as an iterable of RGB frames.

    If it cannot be opened at first, that is an error. Whenever it breaks off later, it gives None
    and is opened again, for as long as it takes. Only a recording comes to an end.
    """

    def __init__(self, source: int | str) -> None:
        self._av, self._source = import_extra("av", "Live video", "video"), source
        self.name = f"camera {source}" if isinstance(source, int) else _get_stream_name(source)
        """What results and messages call it."""

    def __iter__(self) -> Iterator[np.ndarray | None]:
        logger, has_worked, delay = logging.getLogger("facespan"), False, _FIRST_RETRY_DELAY
        while True:
            cause, last_frame_time = "it gives no more frames", monotonic()
            try:
                with self._open_container() as container:
                    for frame in self._iter_frames(container):
                        if delay > _FIRST_RETRY_DELAY:
                            logger.info(f"{self.name}: connected again")
                        has_worked, delay = True, _FIRST_RETRY_DELAY
                        yield frame
                        last_frame_time = monotonic()
                    if has_worked and container.duration:
                        return
            except (self._av.FFmpegError, OSError) as error:
                # The full message would show the password.
                cause = f"cannot be read ({error.strerror or type(error).__name__})"
                if monotonic() - last_frame_time >= min(_OPEN_TIMEOUT, _READ_TIMEOUT):
                    cause = "it does not answer"  # FFmpeg has several words for that.
            except InputError as error:
                cause = str(error)
            if not has_worked:
                raise UnreadableError(self.name, cause)
            if delay == _FIRST_RETRY_DELAY:
                logger.warning(f"{self.name}: {cause}; trying again until it is back")
            yield None
            sleep(min(delay, _MAX_RETRY_DELAY))
            delay = 2 * min(delay, _MAX_RETRY_DELAY)

    def _open_container(self) -> Any:
        if isinstance(self._source, str):
            # A playlist is silent until its next segment is ready.
            read_timeout = _PLAYLIST_TIMEOUT if ".m3u8" in self._source else _READ_TIMEOUT
            timeout = (_OPEN_TIMEOUT, read_timeout)
            # PyAV's wheel looks for certificates at a path that few systems have.
            bundle = os.environ.get("SSL_CERT_FILE") or certifi.where()
            options = _STREAM_OPTIONS | {"ca_file": bundle}
            if self._source.startswith("https:") and ".m3u8" in self._source:
                return open_playlist(self._av, self._source, options, timeout)
            return self._av.open(self._source, options=options, timeout=timeout)
        form, options = _CAMERAS.get(sys.platform, ("v4l2", {}))
        device = {"v4l2": f"/dev/video{self._source}", "avfoundation": f"{self._source}:none"}
        if form != "v4l2":
            # AVFoundation numbers the screens after the cameras.
            cameras = [
                entry.name
                for entry in self._av.enumerate_input_devices(form)
                if "video" in entry.media_types
                and not entry.description.startswith("Capture screen")
            ]
            if not 0 <= self._source < len(cameras):
                raise InputError(f"there is no such camera; {len(cameras)} were found")
            device["dshow"] = f"video={cameras[self._source]}"
        return self._av.open(device[form], format=form, options=options)

    def _iter_frames(self, container: Any) -> Iterator[np.ndarray]:
        if (stream := container.streams.best("video")) is None:
            raise InputError("it holds no video")
        frames = self._decode_frames(container, stream)
        if container.duration or container.format.name == "hls":
            frames = _throttle_frames(frames)
        last_yield_time = 0.0
        for frame in frames:
            check_size(frame.width * frame.height)
            if monotonic() - last_yield_time >= _MIN_FRAME_GAP:
                last_yield_time = monotonic()
                yield to_display_pixels(frame, stream)

    def _decode_frames(self, container: Any, stream: Any) -> Iterator[Any]:
        for packet in container.demux(stream):
            # A stream is joined between key frames, and recovers from a bad packet by itself.
            with suppress(self._av.InvalidDataError):
                yield from packet.decode()


def _throttle_frames(frames: Iterator[Any]) -> Iterator[Any]:
    """Yield frames at their timestamps. They arrive in bulk, and would be dropped as a backlog."""
    offset = 0.0
    for frame in frames:
        if frame.time is not None:
            early = offset + frame.time - monotonic()
            if abs(early) > _MAX_FRAME_GAP:
                offset -= early
            elif early > 0:
                sleep(early)
        yield frame


def _get_stream_name(url: str) -> str:
    with suppress(ValueError):
        if url.partition("://")[0] in _SCHEMES and urlsplit(url).netloc:
            return truncate_text(redact_url(url), 200)
    raise InputError(f"Expected a stream's URL, which starts with one of {', '.join(_SCHEMES)}")
