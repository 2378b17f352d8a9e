"""Copies of photos with a box and a name on each face."""

import logging
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from facespan._core.errors import InputError
from facespan._core.face import Box
from facespan.io.copies import check_output_directory, encode_copy, write_copy
from facespan.io.photos import read_pictures
from facespan.io.sources import Photo, get_path, get_title

Label = tuple[int, Box, str | None]
"""A page, a box, and a name or None for a stranger."""


class Annotator:
    """The default font is DejaVu Sans, which has Latin, Greek, Cyrillic, Arabic and Hebrew."""

    def __init__(self, directory: Path, font: Path | None = None) -> None:
        check_output_directory(directory)
        bundled = "matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf"
        try:
            self._font = ImageFont.truetype(
                str(font or metadata.distribution("matplotlib").locate_file(bundled))
            )
        except OSError:
            raise InputError(f"{font}: not a TrueType or OpenType font") from None
        self._directory = directory
        self.failures = 0

    def copy(self, photo: Photo, labels: Sequence[Label]) -> None:
        """Write a copy of each labeled page, or else of the first. A failure is logged and
        counted."""
        pages, path = {page for page, _, _ in labels} or {1}, Path(get_path(photo) or "photo")
        try:
            for picture in read_pictures(photo):
                if picture.page in pages:
                    image = picture.image.convert("RGB")
                    for page, box, name in labels:
                        if page == picture.page:
                            self._draw(image, box, name)
                    stem = path.stem + (f"-page-{picture.page}" if picture.page > 1 else "")
                    write_copy(self._directory, stem, *encode_copy(image, path))
                if picture.page == max(pages):
                    break
        except (OSError, InputError) as error:
            self.failures += 1
            cause = getattr(error, "strerror", None) or error
            logging.getLogger("facespan").error(f"{get_title(photo)}: no annotated copy ({cause})")

    def _draw(self, image: Image.Image, box: Box, name: str | None) -> None:
        draw = ImageDraw.Draw(image)
        color, text = ("#00795a", self._shape_text(name)) if name else ("#b34700", "unknown")
        size = max(11, (box[2] - box[0]) // 6, min(image.size) // 60)
        sized, margin = self._font.font_variant(size=size), size // 5
        width, height = draw.textlength(text, sized) + 2 * margin, size + 2 * margin
        left, top = max(0, min(box[0], image.width - width)), min(box[3], image.height - height)
        draw.rectangle(box, outline=color, width=max(2, size // 7))
        draw.rectangle((left, top, left + width, top + height), fill=color)
        draw.text((left + margin, top + height / 2), text, "white", sized, anchor="lm")

    def _shape_text(self, name: str) -> str:
        """Without the system's FriBiDi, Pillow sets letters left to right, and joins none."""
        if self._font.layout_engine == ImageFont.Layout.RAQM:
            return name
        from arabic_reshaper import reshape
        from bidi import get_display

        return str(get_display(reshape(name)))
