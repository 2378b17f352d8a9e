"""Cameras' raw files. Only the JPEG preview that the camera embeds is read."""

import io
import re
from contextlib import suppress

from PIL import ExifTags, Image

from facespan._core.errors import InputError

_MIN_PREVIEW_SIDE = 320
"""A smaller JPEG is a thumbnail, or one tile of a lossy DNG."""
_JPEG_START = re.compile(rb"\xff\xd8\xff[\xc0-\xfe]")
_TIFF_START = re.compile(rb"II\*\0|MM\0\*")
_HEADER_BYTES = 2**18
_MAX_CANDIDATES = 1000


def open_preview(content: bytes) -> Image.Image:
    """The largest embedded JPEG, with the raw file's orientation and date unless it has its own."""
    sizes = {}
    for match, _ in zip(_JPEG_START.finditer(content), range(_MAX_CANDIDATES), strict=False):
        header = io.BytesIO(content[match.start() : match.start() + _HEADER_BYTES])
        # Pillow refuses the sensor's own data, which is a JPEG of more than 8 bits.
        with suppress(OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            sizes[match.start()] = max(Image.open(header, formats=["JPEG"]).size)
    if max(sizes.values(), default=0) < _MIN_PREVIEW_SIDE:
        raise InputError("a camera's raw file without a usable preview; export it as a JPEG")
    start = max(sizes, key=sizes.__getitem__)
    preview = Image.open(io.BytesIO(content[start:]), formats=["JPEG"])
    exif, preview_exif = _read_exif(content), preview.getexif()
    preview_exif.setdefault(ExifTags.Base.Orientation, exif.get(ExifTags.Base.Orientation, 1))
    if date := exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal):
        preview_exif.get_ifd(ExifTags.IFD.Exif).setdefault(ExifTags.Base.DateTimeOriginal, date)
    return preview


def _read_exif(content: bytes) -> Image.Exif:
    """Most raw formats are TIFF files, two of them with another magic number. CR3 embeds one."""
    if content.startswith((b"IIR", b"IIU")):
        content = b"II*\0" + content[4:]
    exif = Image.Exif()
    if match := _TIFF_START.search(content, endpos=_HEADER_BYTES):
        exif.load(content[match.start() :])
    return exif
