"""The sources of photos and videos: paths, bytes, open files and pixels."""

import io
import os
import re
import stat
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from facespan._core.embedding import Embedding
from facespan._core.errors import InputError, UnreadableError, redact_url
from facespan._core.face import Face

MAX_BYTES = 2**30
_URL = re.compile(r"(https?|ftps?|rt[sm]ps?|s3|gs|file):[/\\]|data:\w+/", re.IGNORECASE)


@dataclass(frozen=True)
class PhotoBytes:
    """A file's bytes, which unlike an open file can be read twice, and in another process."""

    content: bytes = field(repr=False)
    name: str | None = None


_Picture = str | os.PathLike[str] | bytes | BinaryIO | PhotoBytes | Image.Image | np.ndarray
Photo = _Picture | Face | Embedding
VECTOR_HINT = "For a stored vector, pass Embedding(vector, model)."


def is_stream(photo: object) -> bool:
    return hasattr(photo, "read") or isinstance(photo, bytes | bytearray | memoryview)


def buffer_source(photo: Any) -> Photo:
    """Bytes, an open file or a pipe as `PhotoBytes`; anything else as it is."""
    if isinstance(photo, str | os.PathLike) and _is_pipe(photo):
        with open(photo, "rb") as file:  # noqa: PTH123
            return buffer_source(file)
    if not is_stream(photo):
        return photo
    if isinstance(photo, io.TextIOBase):
        raise InputError('Expected a file opened in binary mode, "rb", got a text file.')
    if not hasattr(photo, "read"):
        return PhotoBytes(bytes(memoryview(photo)[: MAX_BYTES + 1]))
    # As Pillow does: a buffer that was just written to stands at its end.
    if getattr(photo, "seekable", bool)():
        photo.seek(0)
    return read_all(photo, get_path(photo))


def read_all(file: BinaryIO, name: str | None) -> PhotoBytes:
    content = io.BytesIO()
    while content.tell() <= MAX_BYTES and (chunk := file.read(2**24)):
        content.write(chunk)
    return PhotoBytes(content.getvalue(), name)


def check_source(photo: Any) -> Photo:
    kinds = str, os.PathLike, PhotoBytes, Image.Image, np.ndarray, Face, Embedding
    if not isinstance(photo, kinds):
        raise InputError(
            "Expected a photo as a path, bytes, a binary file, a Pillow image or an array, "
            f"got {type(photo).__name__}." + f" {VECTOR_HINT}" * isinstance(photo, list | float)
        )
    return photo


def get_path(photo: object) -> str | None:
    """Return the path that results report, if the photo has one."""
    if isinstance(photo, str | os.PathLike):
        return redact_url(os.fspath(photo))
    name = photo.path if isinstance(photo, Face | Embedding) else getattr(photo, "name", None)
    return name if isinstance(name, str) else None


def get_title(photo: object, default: str = "the photo") -> str:
    """Return the name that messages use."""
    return get_path(photo) or default


def open_binary(source: Any) -> BinaryIO:
    if isinstance(source, PhotoBytes):
        if len(source.content) > MAX_BYTES:
            raise UnreadableError(
                get_title(source), f"larger than the limit of {MAX_BYTES >> 30} GB"
            )
        return io.BytesIO(source.content)
    if isinstance(check_source(source), Face | Embedding):
        raise InputError("Expected a photo, got a face that was already found, or its embedding.")
    try:
        return open(source, "rb")  # noqa: PTH123
    except (OSError, ValueError) as error:
        cause = describe_missing(source, getattr(error, "strerror", None) or "not a path")
        raise UnreadableError(source, cause) from None


def describe_missing(path: str | os.PathLike[str], default: str = "no such file or folder") -> str:
    if _URL.match(os.fspath(path)):
        return "a URL, and facespan fetches none; save the file, or pass its bytes"
    return default


def _is_pipe(path: str | os.PathLike[str]) -> bool:
    try:
        return stat.S_ISFIFO(os.stat(path).st_mode)  # noqa: PTH116
    except OSError, ValueError:
        return False
