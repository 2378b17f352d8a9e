"""Converting pixel types and ranges."""

import numpy as np
from PIL import Image

from facespan._core.errors import InputError

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_WHITE_LEVELS = (255, 1023, 4095, 16383, 65535)
"""The maxima of 8, 10, 12, 14 and 16 bits."""
_MIN_RANGE_FRACTION = 1 / 8
_MIN_BRIGHTNESS = 80
"""A face with a lower mean level is brightened to this. Chosen on Yale B's dark photos."""


def to_gray(color: np.ndarray) -> np.ndarray:
    """Grey from a last axis of grey, RGB or RGBA, in the same type and range."""
    if color.shape[-1] < 3:
        return color[..., 0]
    mixed = color[..., :3] @ _LUMA
    return mixed if color.dtype.kind == "f" else np.rint(mixed).astype(color.dtype)


def to_uint8(image: np.ndarray) -> np.ndarray:
    """Scale any depth to 0–255, never clipping.

    The type does not tell the range: cameras put 10 or 12 bits into 16, and floats hold anything.
    So white is the first usual one that holds the values. Values that lie well below zero, or fill
    under an eighth of the range, are spread over all of it.
    """
    if image.dtype == np.uint8:
        return image
    low, high = float(image.min()), float(image.max())
    if not np.isfinite([low, high]).all():
        raise InputError("Expected finite pixels, got NaN or infinity.")
    black, white = min(low, 0.0), max(_infer_white_level(image, high), high)
    if low < high and (
        -low > _MIN_RANGE_FRACTION * (high - low) or high - low < _MIN_RANGE_FRACTION * white
    ):
        black, white = low, high
    values = image.astype("f8" if image.itemsize > 4 else "f4")
    return np.rint((values - black) * (255 / (white - black))).astype(np.uint8)


def resize_image(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """An 8-bit or float32 image at (height, width)."""
    if image.shape[:2] == shape:
        return image
    return np.asarray(
        Image.fromarray(image).resize((shape[1], shape[0]), Image.Resampling.BILINEAR)
    )


def brighten_face(pixels: np.ndarray) -> np.ndarray:
    """Apply a gamma curve to a square 8-bit view if the face at its centre is dark."""
    margin = len(pixels) // 4
    level = max(float(pixels[margin:-margin:4, margin:-margin:4].mean()), 1)
    if level >= _MIN_BRIGHTNESS:
        return pixels
    gamma = np.log(_MIN_BRIGHTNESS / 255) / np.log(level / 255)
    return np.rint(255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8)[pixels]


def _infer_white_level(image: np.ndarray, high: float) -> float:
    if image.dtype.kind in "bf":
        # Resampling overshoots a little, and a picture just past 1 is not nearly black.
        return next((top for top in (1, 255, 65535) if high <= 1.5 * top), high)
    if 255 < high <= 65535 and not np.any(image % np.uint16(257)):
        return 65535  # Eight bits widened to sixteen, however dark.
    return next((top for top in _WHITE_LEVELS if high <= top), high)
