"""Things in front of the face."""

import numpy as np
from numpy.random import Generator
from PIL import Image

from facespan._core.face import Box
from facespan.fitting.degradations.canvas import (
    get_coordinates,
    get_unit,
    locate_points,
    pick_color,
    pick_option,
    resample_image,
    start_drawing,
    to_image,
    to_pixels,
)


def add_mask(image: Image.Image, box: Box, rng: Generator) -> Image.Image:
    (draw, blend), top, side = start_drawing(image), rng.uniform(-10, 12), rng.uniform(36, 56)
    chin, color = rng.uniform(48, 75), pick_color(rng)
    outline = [
        (0, top - rng.uniform(0, 8)),
        (side, top),
        (side * rng.uniform(0.7, 1), chin - 15),
        (15, chin),
    ]
    if rng.random() < 0.3:
        draw.ellipse(locate_points(box, (-side, top - 4), (side, chin)), color)
    else:
        draw.polygon(locate_points(box, *outline, *((-x, y) for x, y in outline[::-1])), color)
    fold = tuple(int(0.8 * value + 10) for value in color)
    for y in np.linspace(top + 12, chin - 18, rng.integers(0, 5)):
        draw.line(
            locate_points(box, (-0.8 * side, y), (0.8 * side, y)), fold, int(rng.integers(1, 3))
        )
    return blend()


def add_sunglasses(image: Image.Image, box: Box, rng: Generator) -> Image.Image:
    draw, blend = start_drawing(image, min(1, rng.uniform(0.7, 1.5)))
    half, y = rng.uniform([14, 7], [24, 17]), rng.uniform(-23, -16)
    color = pick_color(rng) if rng.random() < 0.3 else (12, 12, 14)
    lens = (draw.ellipse, draw.rectangle)[rng.integers(2)]
    for x in (-22, 22):
        lens(locate_points(box, np.subtract((x, y), half), np.add((x, y), half)), color)
    draw.line(locate_points(box, (-50, y - 4), (50, y - 4)), color, int(rng.integers(1, 5)))
    return blend()


def add_band(image: Image.Image, box: Box, rng: Generator) -> Image.Image:
    """A hat, a scarf, a bar, or the edge of something that the face is behind."""
    (draw, blend), upright = start_drawing(image), rng.random() < 0.3
    start = rng.uniform(-60, 25)
    span = [
        (start, start + rng.uniform(18, 40)),
        (-200, rng.uniform(-35, 0)),
        (rng.uniform(0, 25), 200),
    ]
    low, high = span[rng.integers(3)]
    corners = [(low, -200), (high, 200)] if upright else [(-200, low), (200, high)]
    draw.rectangle(locate_points(box, *corners), pick_color(rng))
    return blend()


def add_stickers(image: Image.Image, box: Box, rng: Generator) -> Image.Image:
    draw, blend = start_drawing(image, min(1, rng.uniform(0.5, 2)))
    count = int(rng.choice([1, 1, 2, 4, 12, 40]))
    for _ in range(count):
        center, half = rng.uniform(-45, 45, 2), rng.uniform(12, 34, 2) / count**0.5
        shape = (draw.ellipse, draw.rectangle)[rng.integers(2)]
        shape(locate_points(box, center - half, center + half), pick_color(rng))
    return blend()


def add_pattern(image: Image.Image, box: Box, rng: Generator) -> Image.Image:
    """A patterned cloth, or a blurred patch, over part of the face."""
    (right, down), center = get_coordinates(image, box), rng.uniform([-25, -25], [25, 40])
    half = rng.uniform([25, 14], [60, 35])
    inside = ((right - center[0]) / half[0]) ** 4 + ((down - center[1]) / half[1]) ** 4 < 1
    cells = rng.integers(0, 256, (*rng.integers(8, 80, 2), 3), "u1")
    cloth = Image.fromarray(cells).resize(
        image.size, pick_option(rng, [Image.Resampling.NEAREST, Image.Resampling.BICUBIC])
    )
    cover = (
        cloth
        if rng.random() < 0.6
        else resample_image(
            image,
            14 * get_unit(box),
            pick_option(rng, [Image.Resampling.NEAREST, Image.Resampling.BILINEAR]),
        )
    )
    return to_image(np.where(inside[..., None], to_pixels(cover), to_pixels(image)))


def add_scribbles(image: Image.Image, box: Box, rng: Generator) -> Image.Image:
    draw, blend = start_drawing(image, rng.uniform(0.4, 1))
    color, size = pick_color(rng), get_unit(box) * rng.uniform(12, 40)
    if rng.random() < 0.5:
        points = locate_points(box, *rng.uniform(-60, 60, (rng.integers(4, 16), 2)))
        draw.line(points, color, max(1, round(size / 8)))
    else:
        for y in np.arange(rng.uniform(-70, -10), 60, rng.uniform(20, 70)):
            draw.text(locate_points(box, (-80, y))[0], "SAMPLE 2048 PROOF", color, font_size=size)
    return blend()


def add_disguise(image: Image.Image, box: Box, rng: Generator) -> Image.Image:
    """Drawn spectacles, or a moustache."""
    (draw, blend), color, thickness = start_drawing(image), pick_color(rng), int(rng.integers(1, 7))
    half, rim = rng.uniform([15, 8], [22, 18]), (draw.ellipse, draw.rectangle)[rng.integers(2)]
    if rng.random() < 0.7:
        for center in ((-22, -19), (22, -19)):
            rim(locate_points(box, center - half, center + half), None, color, thickness)
    else:
        draw.ellipse(
            locate_points(box, (0, 18) - half * (1.3, 0.5), (0, 18) + half * (1.3, 0.5)), color
        )
    return blend()
