"""A face cut from its photo again, to show a result."""

from contextlib import suppress

import numpy as np

from facespan._core.errors import InputError
from facespan._core.face import PORTRAIT_SIDE, Box, Face
from facespan._core.notebook import format_figure
from facespan.io.photos import read_preview
from facespan.io.sources import Photo

_MARGIN = 0.25


def format_excerpt(photo: Photo | None, box: Box | None, page: int | None, caption: str) -> str:
    """An HTML figure. It has only the caption if the photo can no longer be read."""
    image = None
    with suppress(InputError):
        if isinstance(photo, Face):
            photo, box = photo.portrait, (0, 0, PORTRAIT_SIDE, PORTRAIT_SIDE)
        if photo is not None and box:
            picture = read_preview(photo, page or 1)
            margin = _MARGIN * (box[2] - box[0]) * np.array([-1, -1, 1, 1])
            corners = ((box + margin) / picture.reduction).reshape(2, 2).clip(0, picture.image.size)
            image = picture.image.crop((*np.floor(corners[0]), *np.ceil(corners[1])))
    return format_figure(image if image and min(image.size) else None, caption)
