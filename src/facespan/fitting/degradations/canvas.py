"""Helpers of the degradations. Lengths are percentages of the face's width."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw
from scipy import ndimage

from facespan._core.face import Box

_USUAL_COLORS = [(20, 20, 20), (235, 235, 240), (150, 195, 225), (128, 128, 128), (0, 0, 0)]


def get_unit(box: Box) -> float:
    return (box[2] - box[0]) / 100


def locate_points(box: Box, *offsets: Any) -> list[tuple[float, float]]:
    """Convert offsets from the face's center to pixels. The eyes are near (±22, −20), and the mouth
    near (0, 25)."""
    x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    return [(x + right * get_unit(box), y + down * get_unit(box)) for right, down in offsets]


def get_coordinates(image: Image.Image, box: Box) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's offset from the face's center."""
    (x, y), (rows, columns) = locate_points(box, (0, 0))[0], np.indices(image.size[::-1], "f")
    return (columns - x) / get_unit(box), (rows - y) / get_unit(box)


def to_pixels(image: Image.Image) -> np.ndarray:
    return np.asarray(image, "f")


def to_image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels.clip(0, 255).round().astype("u1"))


def pick_option[Option](rng: Generator, options: Sequence[Option]) -> Option:
    return options[int(rng.integers(len(options)))]


def pick_color(rng: Generator) -> tuple[int, ...]:
    return pick_option(rng, _USUAL_COLORS) if rng.random() < 0.6 else (*rng.integers(0, 256, 3),)


def create_photo_generator(image: Image.Image) -> Generator:
    """Return a generator for what differs from photo to photo, such as the noise."""
    return np.random.default_rng(zlib.crc32(image.tobytes()))


def resample_image(image: Image.Image, cell: float, resampling: Image.Resampling) -> Image.Image:
    small = [max(1, round(length / cell)) for length in image.size]
    return image.resize(small, Image.Resampling.BOX).resize(image.size, resampling)


def displace_pixels(image: Image.Image, right: Any, down: Any) -> Image.Image:
    rows, columns = np.indices(image.size[::-1], "f")
    coordinates = [rows + down, columns + right]
    planes = [
        ndimage.map_coordinates(plane, coordinates, order=1, mode="nearest")
        for plane in to_pixels(image).T.mT
    ]
    return to_image(np.stack(planes, axis=2))


def start_drawing(
    image: Image.Image, opacity: float = 1.0
) -> tuple[ImageDraw.ImageDraw, Callable[[], Image.Image]]:
    """A drawing context, and a function that returns the image blended with the drawing."""
    copy = image.copy()
    return ImageDraw.Draw(copy), lambda: Image.blend(image, copy, opacity)
