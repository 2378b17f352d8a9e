"""Writing altered copies of photos into a directory."""

import io
from itertools import count
from pathlib import Path

from PIL import Image

from facespan._core.errors import InputError

_LOSSY_SUFFIXES = (".jpg", ".jpeg", ".heic", ".heif")


def check_output_directory(directory: Path) -> None:
    if directory.is_file():
        raise InputError(f"{directory}: expected a folder for the copies, not a file")


def encode_copy(image: Image.Image, source: Path) -> tuple[bytes, str]:
    """The file's content and suffix: a JPEG if `source` was lossy, and otherwise a PNG."""
    suffix, kind = (".jpg", "JPEG") if source.suffix.lower() in _LOSSY_SUFFIXES else (".png", "PNG")
    image.save(content := io.BytesIO(), kind, quality=92)
    return content.getvalue(), suffix


def write_copy(directory: Path, stem: str, content: bytes, suffix: str) -> Path:
    """Numbered if its name is taken: no file is ever overwritten, and none is left in part."""
    directory.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        target = directory / f"{stem}{f'-{number}' if number > 1 else ''}{suffix}"
        try:
            target.touch(exist_ok=False)
            break
        except FileExistsError:
            continue
    try:
        target.write_bytes(content)
    except BaseException:
        target.unlink()
        raise
    return target
