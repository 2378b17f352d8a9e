"""The pictures in one photo, upright and in 8 bits."""

import io
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from functools import cache
from itertools import count
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from facespan._core.errors import InputError, UnreadableError, import_extra, truncate_text
from facespan._core.pixels import to_uint8
from facespan.io.media_types import RAW_SUFFIXES, UNREAD_SUFFIXES
from facespan.io.metadata import find_xmp, read_heif_orientation, strip_metadata
from facespan.io.raw import open_preview
from facespan.io.sources import (
    MAX_BYTES,
    VECTOR_HINT,
    Photo,
    buffer_source,
    get_path,
    get_title,
    open_binary,
)

MAX_PIXELS = 150_000_000
MAX_PAGES, MAX_PIXELS_OF_PAGES = 2_000, 2_000_000_000

# Pillow knows more formats, but some of them run other programs or match any file.
_FORMATS = ("JPEG", "PNG", "PPM", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "JPEG2000")
_HEIF_BRANDS = (b"heic", b"heix", b"hevc", b"heim", b"heis", b"mif1", b"msf1")
_ORIENTATION, _SUBFILE_TYPE, _DNG_VERSION = 0x0112, 254, 50706
_PREVIEW_OR_MASK = 0b101
_PREVIEW_SIDE = 1600
_DECODER_BLOCK = 2**22
"""In bytes. After each block, the decoding thread waits for the GIL."""
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels"
_RAW = "a camera's raw file; give it its own extension, such as .dng, or export it as a JPEG"


class Picture(NamedTuple):
    image: Image.Image
    """Upright, in grey or RGB, and white where it is transparent."""
    reduction: float = 1.0
    """How many times larger the photo is."""
    page: int = 1
    is_frame: bool = False
    """Whether it is part of an animation."""


class Header(NamedTuple):
    """The size is that of the pixels as they are stored, before the EXIF orientation turns them."""

    width: int
    height: int
    orientation: int
    xmp: bytes
    date: str | None = None
    """When it was taken, by the camera's clock, in ISO 8601."""

    @property
    def upright(self) -> tuple[int, int]:
        return (self.height, self.width) if self.orientation > 4 else (self.width, self.height)


def read_image(photo: Photo) -> np.ndarray:
    """The photo's first picture as an upright, greyscale, uint8 array."""
    return np.array(read_first_picture(photo, mode="L").convert("L"))


def read_first_picture(photo: Photo, mode: str = "RGB") -> Image.Image:
    with closing(read_pictures(photo, mode=mode)) as pages:
        return next(pages).image


def read_preview(photo: Photo, page: int = 1, max_side: int = _PREVIEW_SIDE) -> Picture:
    """One page, small enough for a screen."""
    with closing(read_pictures(photo, lambda side: max_side * 0.6)) as pages:
        if not (
            picture := next((candidate for candidate in pages if candidate.page == page), None)
        ):
            raise UnreadableError(get_title(photo), f"there is no page {page}")
        small = picture.image.copy()
    small.thumbnail((max_side, max_side))
    return picture._replace(
        image=small, reduction=picture.reduction * picture.image.width / small.width
    )


def read_pictures(
    photo: Photo, get_min_side: Callable[[int], float] = float, mode: str = "RGB"
) -> Generator[Picture]:
    """Yield each page or frame of a file, or the current frame of a Pillow image.

    A JPEG is decoded in `mode`, at down to an eighth of its size, provided that its shorter side
    keeps the length that `get_min_side` returns for it.
    """
    photo = buffer_source(photo)
    if isinstance(photo, np.ndarray):
        yield Picture(_convert_mode(_convert_array(photo)))
    elif isinstance(photo, Image.Image):
        with _translate_errors(photo):
            yield Picture(_decode_image(photo))
    else:
        with open_binary(photo) as file, _translate_errors(photo, file):
            image = _open_image(file, photo)
            _check_size(image.size)
            scale = min(1.0, get_min_side(min(image.size)) / min(image.size))
            width, size = image.width, [max(1, int(scale * side)) for side in image.size]
            # pillow-heif's draft selects a thumbnail, which the next `seek` undoes.
            drafted = image.format != "HEIF" and image.draft(mode, (size[0], size[1]))
            reduction = width / drafted[1][2] if drafted else 1.0
            is_animation = image.format not in ("TIFF", "HEIF")
            for page in _seek_pages(image):
                yield Picture(_decode_image(image), reduction, page, is_animation)


def read_stored_size(photo: Photo) -> tuple[int, ...]:
    """Read the size from the file's header, or return (0, 0) if that fails."""
    if isinstance(photo, np.ndarray | Image.Image):
        return np.shape(photo)[:2] if isinstance(photo, np.ndarray) else photo.size
    try:
        with open_binary(photo) as file, _translate_errors(photo):
            return _open_image(file, photo).size
    except InputError:
        return 0, 0


def read_header(photo: Photo) -> Header:
    with open_binary(photo) as file, _translate_errors(photo, file):
        image = _open_image(file, photo)
        size, orientation = image.size, image.info.get("original_orientation")
        # Pillow gives the size of a TIFF or a HEIC as it is shown, and of the others as stored.
        is_turned = image.format in ("TIFF", "HEIF")
        if image.format != "HEIF":
            orientation = _read_orientation(image)
        elif orientation in (None, 1):
            orientation = read_heif_orientation(file)
        orientation = orientation if orientation in _TO_UPRIGHT else 1
        width, height = size[::-1] if is_turned and orientation > 4 else size
        is_unparsed = image.format in ("GIF", "JPEG2000")  # Pillow does not look for their XMP.
        xmp = find_xmp(file) if is_unparsed else image.info.get("xmp")
        return Header(width, height, orientation, xmp or b"", _read_date(image))


@contextmanager
def _translate_errors(photo: Photo, file: BinaryIO | None = None) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Decoders raise nearly anything on damaged data.
        suffix = Path(get_path(photo) or "").suffix.lower()
        cause = getattr(error, "strerror", None)
        if isinstance(error, InputError):
            cause = str(error)
        elif isinstance(error, Image.DecompressionBombError):
            cause = _TOO_LARGE
        elif isinstance(error, MemoryError):
            cause = "there is not enough memory to read it"
        elif file and not file.seek(0, io.SEEK_END):
            cause = "the file is empty"
        elif suffix in RAW_SUFFIXES:
            cause = "a camera's raw file, which cannot be read; export it as a JPEG"
        elif suffix in UNREAD_SUFFIXES:
            cause = "a format that cannot be read; export it as a JPEG"
        elif isinstance(error, Image.UnidentifiedImageError):
            cause = "not an image"
        cause = cause or f"truncated or damaged ({truncate_text(str(error), 100)})"
        raise UnreadableError(get_title(photo), cause) from None


def _open_image(file: BinaryIO, photo: Photo) -> Image.Image:
    # Given a path, Pillow maps the file, and then scrambles a TIFF that is stored sideways.
    head = file.read(64)
    if Path(get_path(photo) or "").suffix.lower() in RAW_SUFFIXES:
        return open_preview(head + file.read(MAX_BYTES))
    brands = head[8 : int.from_bytes(head[:4])] if head[4:8] == b"ftyp" else b""
    is_heif = brands.startswith(_HEIF_BRANDS) and b"avif" not in brands and b"avis" not in brands
    formats = (_register_heif(),) if is_heif else _FORMATS
    try:
        image = Image.open(file, formats=formats)
        if image.format == "PNG" and not getattr(image, "is_animated", False):
            _check_size(image.size)
            image.load()  # It may have metadata after its pixels too.
        return image
    except OSError, ValueError, SyntaxError:
        file.seek(0)
        if not head.startswith((b"\x89PNG", b"\xff\xd8")):
            raise
        return Image.open(io.BytesIO(strip_metadata(file.read(MAX_BYTES))), formats=formats)


@cache
def _register_heif() -> str:
    import_extra("pillow_heif", "A HEIC photo", "heif").register_heif_opener()
    return "HEIF"


def _seek_pages(image: Image.Image) -> Iterator[int]:
    """Move to each page that is a picture in its own right, and yield its number from 1."""
    if image.format in ("JPEG", "MPO"):  # Further pictures are previews and depth maps.
        yield 1
        return
    if _DNG_VERSION in getattr(image, "tag_v2", ()):
        raise InputError(_RAW)
    if (total := getattr(image, "n_frames", 1)) > MAX_PAGES:
        raise InputError(f"more than the limit of {MAX_PAGES:,} pages or frames")
    numbers, pixels = count(1), 0
    if image.format != "TIFF":  # Only there do pages differ in size.
        _check_total(total * image.width * image.height)
    primary = image.tell()  # A HEIC opens at its primary image, which need not be its first.
    for index in dict.fromkeys([primary, *range(total)]):
        image.seek(index)
        if not getattr(image, "tag_v2", {}).get(_SUBFILE_TYPE, 0) & _PREVIEW_OR_MASK:
            _check_total(pixels := pixels + image.width * image.height)
            yield next(numbers)
    if not pixels:
        raise InputError(_RAW)


def _check_size(size: tuple[int, ...]) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise InputError(_TOO_LARGE)


def _check_total(pixels: int) -> None:
    if pixels > MAX_PIXELS_OF_PAGES:
        raise InputError(
            f"larger than the limit of {MAX_PIXELS_OF_PAGES // 10**6} megapixels in all"
        )


def _decode_image(image: Image.Image) -> Image.Image:
    _check_size(image.size)
    image.decodermaxblock = _DECODER_BLOCK  # type: ignore[attr-defined]
    image.load()  # First, because loading a TIFF already turns it.
    plain, turn = _convert_mode(image), _TO_UPRIGHT.get(_read_orientation(image))
    return plain if turn is None else plain.transpose(turn)


def _read_orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(_ORIENTATION, 1))
    except Exception:  # Corrupt metadata does not affect the pixels.
        return 1


def _read_date(image: Image.Image) -> str | None:
    try:
        text = image.getexif().get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal]
        return datetime.fromisoformat(text.strip("\0 ").replace(":", "-", 2)).isoformat()
    except Exception:  # Corrupt metadata does not affect the pixels.
        return None


def _convert_mode(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        deep = np.asarray(image)
        erased = deep == image.info.get("transparency", np.nan)
        # Pillow has already spread a PGM over 16 bits.
        pixels = (
            np.rint(deep / 257).astype("u1")
            if image.format == "PPM" and image.mode == "I"
            else to_uint8(deep)
        )
        return Image.fromarray(np.where(erased, np.uint8(255), pixels))
    if image.mode == "LAB":
        return image.getchannel("L")
    if image.has_transparency_data:
        rgba, backdrop = image.convert("RGBA"), Image.new("RGB", image.size, "white")
        backdrop.paste(rgba, mask=rgba)
        return backdrop
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _convert_array(array: np.ndarray) -> Image.Image:
    shaped = array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)
    if not shaped or not array.size or array.dtype.kind not in "biuf":
        raise InputError(
            "Expected a photo as numbers of shape (height, width) or (height, width, 3), "
            f"got {array.dtype.name} of shape {array.shape}."
            + f" {VECTOR_HINT}"
            * (array.ndim == 1)
        )
    if array.shape[0] * array.shape[1] > MAX_PIXELS:
        raise InputError(f"Expected at most {MAX_PIXELS // 10**6} megapixels, got {array.shape}.")
    channels = array.shape[2] if array.ndim == 3 else 0
    colors = array if not channels else array[..., :3] if channels > 2 else array[..., 0]
    image = Image.fromarray(np.ascontiguousarray(to_uint8(colors)))
    # A last channel of nothing but zeros is padding, as in a screen's buffer.
    if channels in (2, 4) and array[..., -1].any():
        image = image.copy()
        image.putalpha(Image.fromarray(np.ascontiguousarray(to_uint8(array[..., -1]))))
    return image
