"""Metadata that Pillow does not read, and photos without theirs for when it is broken."""

import re
from typing import BinaryIO

from facespan.io.sources import MAX_BYTES

_PNG_PICTURE = {b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND", b"acTL", b"fcTL", b"fdAT"}
_JPEG_METADATA = {*range(0xE0, 0xF0), 0xFE} - {0xEE}
"""The APP and comment segments, except Adobe's, which specifies the color transform."""
_START_OF_SCAN = 0xDA
_HEIF_HEADER_BYTES = 2**16
_HEIF_ORIENTATIONS = {None: (1, 8, 3, 6), 0: (4, 5, 2, 7), 1: (2, 7, 4, 5)}
"""EXIF orientations, by the axis in `imir` and by the anticlockwise quarter turns in `irot`."""


def find_xmp(file: BinaryIO) -> bytes:
    """XMP is designed to be found by scanning, in any container that does not compress it."""
    file.seek(0)
    _, start, rest = file.read(MAX_BYTES).rpartition(b"<x:xmpmeta")
    body, end, _ = rest.partition(b"</x:xmpmeta>")
    return start + body + end if start and end else b""


def read_heif_orientation(file: BinaryIO) -> int:
    """Read the file's own transforms, which decoders apply whether or not EXIF repeats them."""
    file.seek(0)
    boxes = re.findall(rb"(?s)\0\0\0\x09(irot|imir)(.)", file.read(_HEIF_HEADER_BYTES))
    values = {name: value[0] for name, value in reversed(boxes)}
    axis = values[b"imir"] & 1 if b"imir" in values else None
    return _HEIF_ORIENTATIONS[axis][values.get(b"irot", 0) & 3]


def strip_metadata(content: bytes) -> bytes:
    """A PNG or JPEG with only what its pixels need. Other formats stay as they are."""
    if content.startswith(b"\x89PNG"):
        return _strip_png(content)
    return _strip_jpeg(content) if content.startswith(b"\xff\xd8") else content


def _strip_png(content: bytes) -> bytes:
    kept, offset = bytearray(content[:8]), 8
    while offset < len(content):
        end = offset + 12 + int.from_bytes(content[offset : offset + 4])
        if content[offset + 4 : offset + 8] in _PNG_PICTURE:
            kept += content[offset:end]
        offset = end
    return bytes(kept)


def _strip_jpeg(content: bytes) -> bytes:
    kept, offset = bytearray(content[:2]), 2
    while (
        offset + 4 < len(content)
        and content[offset] == 0xFF
        and content[offset + 1] != _START_OF_SCAN
    ):
        end = offset + 2 + int.from_bytes(content[offset + 2 : offset + 4])
        if content[offset + 1] not in _JPEG_METADATA:
            kept += content[offset:end]
        offset = end
    return bytes(kept) + content[offset:]
