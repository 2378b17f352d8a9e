"""Degradations that nothing is fitted on. facespan.fitting.degradations has the others."""

import numpy as np
from PIL import Image, ImageFilter

from facespan.fitting.degradations.canvas import (
    create_photo_generator,
    displace_pixels,
    get_coordinates,
    get_unit,
    locate_points,
    start_drawing,
    to_image,
    to_pixels,
)


def ghost(image, box, rng):
    """Nothing is fitted on this one, but it was used to choose between designs."""
    return Image.blend(
        image, image.rotate(0, translate=(*get_unit(box) * rng.uniform(4, 9, 2),)), 0.5
    )


def snow(image, box, rng):
    (draw, blend), photo_rng = start_drawing(image, 0.85), create_photo_generator(image)
    for center, radius in zip(
        photo_rng.uniform(-110, 110, (450, 2)), photo_rng.uniform(0.7, 2.5, 450), strict=True
    ):
        draw.ellipse(locate_points(box, center - radius, center + radius), "white")
    return blend()


def halftone(image, box, rng):
    (right, down), pitch = get_coordinates(image, box), rng.uniform(3, 4.5)
    screen = np.sin(2 * np.pi * right / pitch) * np.sin(2 * np.pi * down / pitch)
    return to_image(128 + 2 * (to_pixels(image) - 128 + 60 * screen[..., None]))


def torn_rows(image, box, rng):
    rows = (get_coordinates(image, box)[1] // rng.uniform(5, 9)).astype(int) % 32
    return displace_pixels(image, get_unit(box) * rng.uniform(-4, 4, 32)[rows], 0)


def oil_paint(image, box, rng):
    flat = image.quantize(int(rng.integers(16, 32))).filter(ImageFilter.ModeFilter(5))
    return flat.convert("RGB")


def spin(image, box, rng):
    angles, (center,) = np.linspace(-1, 1, 7) * rng.uniform(5, 8), locate_points(box, (0, 0))
    turned = [to_pixels(image.rotate(angle, Image.BILINEAR, center=center)) for angle in angles]
    return to_image(np.mean(turned, axis=0))


def cracked_glass(image, box, rng):
    (draw, blend), impact = start_drawing(image, 0.8), rng.uniform(-30, 30, 2)
    for angle in rng.uniform(0, 2 * np.pi, 14):
        steps = 25 * np.array([np.cos(angle), np.sin(angle)]) + rng.normal(0, 5, (6, 2))
        draw.line(locate_points(box, impact, *(impact + steps.cumsum(axis=0))), "white")
    return blend()


HELD_OUT = [snow, halftone, torn_rows, oil_paint, spin, cracked_glass]
"""Only the benchmarks' reports use these."""
