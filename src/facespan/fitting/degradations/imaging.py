"""Faults of the lens, the light, the sensor and the file."""

import io

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageFilter, ImageOps
from scipy import ndimage

from facespan._core.face import Box
from facespan.fitting.degradations.canvas import (
    create_photo_generator,
    displace_pixels,
    get_coordinates,
    get_unit,
    locate_points,
    pick_color,
    pick_option,
    resample_image,
    to_image,
    to_pixels,
)


def crop_tightly(image: Image.Image, box: Box, rng: Generator) -> Image.Image:
    """Crop and sharpen. This does not degrade the face, but changes the activations."""
    margins = rng.uniform([42, 55, 42, 50], [70, 90, 70, 80])
    corners = np.rint(locate_points(box, -margins[:2], margins[2:])).astype(int)
    sharpened = image.filter(ImageFilter.UnsharpMask(get_unit(box), int(rng.integers(200)), 0))
    return sharpened.crop(tuple(corners.ravel().tolist()))


def blur(image: Image.Image, box: Box, rng: Generator) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(get_unit(box) * rng.uniform(0.5, 2.7) ** 2))


def shake(image: Image.Image, box: Box, rng: Generator) -> Image.Image:
    length, angle = (
        get_unit(box) * rng.uniform(4, 24),
        rng.choice([0, 0, 1.57, rng.uniform(0, 3.1)]),
    )
    moves = np.linspace(-0.5, 0.5, 13)[:, None] * length * [np.cos(angle), np.sin(angle)]
    return to_image(np.mean([to_pixels(image.rotate(0, translate=(*by,))) for by in moves], axis=0))


def enlarge(image: Image.Image, box: Box, rng: Generator) -> Image.Image:
    cell = get_unit(box) * rng.uniform(2, 9)
    return resample_image(
        image,
        cell,
        pick_option(
            rng, [Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS]
        ),
    )


def pixelate(image: Image.Image, box: Box, rng: Generator) -> Image.Image:
    return resample_image(image, get_unit(box) * rng.uniform(2, 10), Image.Resampling.NEAREST)


def compress(image: Image.Image, box: Box, rng: Generator) -> Image.Image:
    small = image.reduce(int(rng.choice([1, 1, 2, 3])))
    small.save(
        file := io.BytesIO(),
        pick_option(rng, ["JPEG"] * 3 + ["WEBP"]),
        quality=int(rng.integers(1, 20)),
    )
    return Image.open(file).convert("RGB").resize(image.size, Image.Resampling.BICUBIC)


def add_noise(image: Image.Image, box: Box, rng: Generator) -> Image.Image:
    photo_rng, shape = create_photo_generator(image), (*image.size[::-1], rng.choice([1, 3]))
    if rng.random() < 0.25:
        specks = photo_rng.random(shape) < rng.uniform(0.02, 0.25)
        return to_image(np.where(specks, 255 * photo_rng.integers(0, 2, shape), to_pixels(image)))
    noise = (photo_rng if rng.random() < 0.7 else rng).normal(size=shape)
    return to_image(to_pixels(image) + rng.uniform(8, 60) * noise)


def darken(image: Image.Image, box: Box, rng: Generator) -> Image.Image:
    dark = 255 * (to_pixels(image) / 255) ** rng.uniform(1, 3.5) * rng.uniform(0.25, 1) ** 2
    return to_image(
        dark + create_photo_generator(image).normal(0, rng.uniform(0, 2) ** 2, dark.shape)
    )


def overexpose(image: Image.Image, box: Box, rng: Generator) -> Image.Image:
    return to_image(to_pixels(image) * rng.uniform(1.2, 3.5) + rng.uniform(0, 50))


def add_haze(image: Image.Image, box: Box, rng: Generator) -> Image.Image:
    veil = Image.new("RGB", image.size, pick_color(rng))
    return Image.blend(image, veil, 1 - rng.uniform(0.25, 0.75) ** 2)


def tint(image: Image.Image, box: Box, rng: Generator) -> Image.Image:
    if rng.random() < 0.4:
        return to_image(
            to_pixels(image.convert("L"))[..., None] * rng.uniform(0.6, 1.1, 3) ** rng.integers(2)
        )
    return to_image(to_pixels(image)[..., rng.permutation(3)] * rng.uniform(0.3, 1.3, 3))


def posterize(image: Image.Image, box: Box, rng: Generator) -> Image.Image:
    source = image if rng.random() < 0.5 else image.convert("L").convert("RGB")
    if rng.random() < 0.3:
        return source.convert("1" if rng.random() < 0.6 else "P").convert("RGB")
    levels = rng.integers(2, 9)
    return to_image(np.floor(to_pixels(source) / 256 * levels) * 255 / (levels - 1))


def invert(image: Image.Image, box: Box, rng: Generator) -> Image.Image:
    return ImageOps.solarize(image, int(rng.choice([0, rng.integers(90, 220)])))


def smooth(image: Image.Image, box: Box, rng: Generator) -> Image.Image:
    rank = [ndimage.median_filter, ndimage.maximum_filter, ndimage.minimum_filter][rng.integers(3)]
    size = max(3, round(get_unit(box) * rng.uniform(3, 9)))
    return to_image(rank(rank(np.asarray(image), (size, 1, 1)), (1, size, 1)))


def sharpen(image: Image.Image, box: Box, rng: Generator) -> Image.Image:
    radius, percent = get_unit(box) * rng.uniform(1, 8), int(rng.uniform(200, 900))
    return image.filter(ImageFilter.UnsharpMask(radius, percent, 0))


def add_shadow(image: Image.Image, box: Box, rng: Generator) -> Image.Image:
    (right, down), angle = get_coordinates(image, box), rng.uniform(0, 2 * np.pi)
    across = right * np.cos(angle) + down * np.sin(angle) - rng.uniform(-20, 20)
    lit = (1 + np.tanh(across / rng.uniform(2, 30))) / 2
    return to_image(to_pixels(image) * np.maximum(lit, rng.uniform(0.02, 0.3))[..., None])


def add_glare(image: Image.Image, box: Box, rng: Generator) -> Image.Image:
    (right, down), (x, y) = get_coordinates(image, box), rng.uniform(-35, 35, 2)
    spot = np.exp(-((right - x) ** 2 + (down - y) ** 2) / rng.uniform(15, 50) ** 2)
    return to_image(to_pixels(image) + rng.uniform(120, 350) * spot[..., None])


def add_stripes(image: Image.Image, box: Box, rng: Generator) -> Image.Image:
    (right, down), angle = (
        get_coordinates(image, box),
        rng.choice([0, np.pi / 2, rng.uniform(0, 3.1)]),
    )
    wave = np.sin((right * np.cos(angle) + down * np.sin(angle)) * 2 * np.pi / rng.uniform(2.5, 25))
    wave = np.sign(wave - rng.uniform(0, 0.8)) if rng.random() < 0.5 else wave
    return to_image(to_pixels(image) * (1 - rng.uniform(0.25, 0.9) * (1 + wave[..., None]) / 2))


def distort(image: Image.Image, box: Box, rng: Generator) -> Image.Image:
    right, down = get_coordinates(image, box)
    if rng.random() < 0.5:
        stretch = rng.uniform(-0.35, 0.35, 2) * get_unit(box)
        return displace_pixels(image, stretch[0] * right + stretch[1] * down / 2, 0)
    size, period = get_unit(box) * rng.uniform(1, 5), rng.uniform(2, 12)
    return displace_pixels(image, size * np.sin(down / period), size * np.sin(right / period))


def add_reflection(image: Image.Image, box: Box, rng: Generator) -> Image.Image:
    """A reflection in a window, or dirt on it."""
    cells = rng.integers(0, 256, (*rng.integers(4, 120, 2), 3), "u1")
    texture = Image.fromarray(cells).resize(
        image.size, pick_option(rng, [Image.Resampling.NEAREST, Image.Resampling.BICUBIC])
    )
    return Image.blend(image, texture, rng.uniform(0.1, 0.5))
