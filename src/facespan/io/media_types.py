"""Whether a file is a photo or a video: by its first bytes, and failing that by its name."""

import re
from enum import Enum, auto
from functools import cache
from pathlib import Path
lazy import mimetypes

from facespan._core.errors import InputError
from facespan.io.sources import PhotoBytes, get_path, open_binary


class MediaType(Enum):
    PHOTO = auto()
    VIDEO = auto()
    OTHER = auto()
    """Known to be neither: text, sound, an archive."""
    UNKNOWN = auto()


RAW_SUFFIXES = {
    *(".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".srf", ".sr2", ".orf", ".rw2"),
    *(".raf", ".pef", ".srw", ".rwl", ".x3f", ".3fr", ".iiq", ".mrw", ".dcr", ".kdc", ".erf"),
}
UNREAD_SUFFIXES = {".jxl", ".jxr", ".psd", ".xcf", ".tga", ".pcx", ".exr", ".hdr", ".dcm", ".qoi"}
PHOTO_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".jp2", ".png", ".gif", ".bmp", ".tif", ".tiff"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".webp", ".avif", ".heic", ".heif", ".hif"),
    *RAW_SUFFIXES,
    *UNREAD_SUFFIXES,
}
_VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".vob"),
    *(".mts", ".m2ts", ".m2t", ".ogv", ".wmv", ".asf", ".flv", ".mxf", ".dv", ".mjpeg", ".mjpg"),
    *(".h264", ".264", ".h265", ".hevc", ".m2v", ".rm", ".rmvb"),
}
_SOUND_SUFFIXES = {".m4a", ".m4b", ".mka", ".oga", ".ogg", ".opus", ".wma"}
"""These share their containers with video."""

_PHOTO_START = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|BM....\0\0\0\0|II[*+]\0|MM\0[*+]|RIFF....WEBP"
    rb"|P[1-6f]\s+[#\d]|\xff\x4f\xff\x51|\0\0\0\x0c(jP  |JXL )|\xff\x0a|8BPS|IIRO|IIU\0|FUJIFILM"
    rb"|....ftyp(hei[cxms]|hevc|m[is]f1|avi[fs]|crx )",
    re.DOTALL,
)
_VIDEO_START = re.compile(
    rb"....(ftyp|moov|mdat|wide\0)|\x1a\x45\xdf\xa3|RIFF....AVI |OggS|\x30\x26\xb2\x75|FLV\x01"
    rb"|\x06\x0e\x2b\x34|YUV4MPEG|\0\0\x01[\xb3\xba]"
    rb"|(?=.*\0)((G.{187}){4}|(....G.{187}){4})",  # Packets of a transport stream.
    re.DOTALL,
)
_BINARY = re.compile(rb"[\0-\x08]")
_HEAD_BYTES = 1024


def detect_media_type(source: Path | PhotoBytes) -> MediaType:
    """A damaged photo still counts as one, so that it gets a message."""
    suffix = Path(get_path(source) or "").suffix.lower()
    if suffix == ".gallery":  # On POSIX, closing a file drops the locks that other threads hold.
        return MediaType.OTHER
    head = _read_head(source)
    if _PHOTO_START.match(head) and suffix not in (".mjpeg", ".mjpg"):
        return MediaType.PHOTO
    if _VIDEO_START.match(head) and suffix not in _SOUND_SUFFIXES:
        return MediaType.VIDEO
    if suffix in PHOTO_SUFFIXES | _VIDEO_SUFFIXES:
        return MediaType.PHOTO if suffix in PHOTO_SUFFIXES else MediaType.VIDEO
    family = _get_mime_types().get(suffix, "").split("/")[0]
    is_text = head and (not _BINARY.search(head) or head[:2] in (b"\xff\xfe", b"\xfe\xff"))
    is_known = family not in ("", "image", "video") and suffix not in (".pdf", ".bin")
    is_database = head.startswith(b"SQLite format 3")
    return (
        MediaType.OTHER
        if (is_text and suffix != ".pdf") or is_known or is_database
        else MediaType.UNKNOWN
    )


@cache
def _get_mime_types() -> dict[str, str]:
    """Python's own table. The global one changes once any code loads the system's."""
    return mimetypes.MimeTypes().types_map[True]


def _read_head(source: Path | PhotoBytes) -> bytes:
    try:
        with open_binary(source) as file:
            return file.read(_HEAD_BYTES)
    except InputError, OSError:
        return b""
