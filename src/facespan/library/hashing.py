"""Perceptual hashes: the signs of a picture's lowest cosine coefficients.

They are robust to recompression, resizing and changes of brightness, and hold too little to
reconstruct a face.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image

from facespan._core.face import Box
from facespan.io.photos import Picture
from facespan.recognition.neighbors import create_binary_index, search_index

_PICTURE_FREQUENCIES, _PATCH_FREQUENCIES = 32, 16
_INDEXED_FREQUENCIES = 16
"""Candidates are found by a quarter of the bits, which is several times as fast."""
_MIN_REDUCED_SIDE = 300

# Distances are fractions of the bits, and were measured on Faces94 and LFW.
COPY_DISTANCE = 0.02
"""Saving a JPEG again stays within this, and the next frame of a burst does not."""
EDIT_DISTANCE = 0.08
"""Halving the size or brightening stays within this. Another person in the same pose is at 0.4."""
PATCH_DISTANCE = 0.28
"""The limit for the pixels in one face's box. Another person's face is at 0.3 or more."""
_MATCHES_PER_ROTATION = 12


class PictureMatch(NamedTuple):
    distance: float
    content: int
    turns: int = 0
    """The anticlockwise quarter turns that make the new picture into that content's."""


class PictureIndex:
    """Finds the contents whose picture is like a given one, whichever way up it is."""

    def __init__(self, hashes: Mapping[int, bytes]) -> None:
        self._index, self._entries = (
            create_binary_index(_INDEXED_FREQUENCIES**2),
            list[tuple[int, bytes]](),
        )
        self.add(hashes)

    def add(self, hashes: Mapping[int, bytes]) -> None:
        self._index.add(_select_indexed_bits(hashes.values()))
        self._entries += hashes.items()

    def find_matches(self, picture_hash: bytes) -> list[PictureMatch]:
        """Within `EDIT_DISTANCE`, the nearest first."""
        signs = np.unpackbits(np.frombuffer(picture_hash, np.uint8)).reshape(
            _PICTURE_FREQUENCIES, -1
        )
        # A quarter turn transposes the coefficients, and negates those of odd vertical frequency.
        is_odd, rotations = np.arange(1, len(signs) + 1, dtype=np.uint8)[:, None] % 2, []
        for _ in range(4):
            rotations.append(np.packbits(signs).tobytes())
            signs = signs.T ^ is_odd
        rows = search_index(self._index, _select_indexed_bits(rotations), _MATCHES_PER_ROTATION)
        matches = (
            PictureMatch(measure_distance(rotations[turns], stored_hash), content, turns)
            for turns, neighbors in enumerate(rows.tolist())
            for content, stored_hash in (self._entries[row] for row in neighbors if row >= 0)
        )
        return sorted(match for match in matches if match.distance <= EDIT_DISTANCE)


def _select_indexed_bits(hashes: Iterable[bytes]) -> np.ndarray:
    rows = np.frombuffer(b"".join(hashes), np.uint8).reshape(
        -1, _PICTURE_FREQUENCIES, _PICTURE_FREQUENCIES // 8
    )
    return rows[:, :_INDEXED_FREQUENCIES, : _INDEXED_FREQUENCIES // 8].reshape(
        -1, _INDEXED_FREQUENCIES**2 // 8
    )


def compute_spectrum(image: Image.Image, frequencies: int = _PICTURE_FREQUENCIES) -> np.ndarray:
    """Return the DCT without its constant row and column. Frames' spectra can be summed."""
    gray = image.convert("L").reduce(max(min(image.size) // _MIN_REDUCED_SIDE, 1))
    rows, columns = (_get_basis(frequencies, length) for length in (gray.height, gray.width))
    return rows @ np.asarray(gray, np.float64) @ columns.T


def hash_spectrum(spectrum: np.ndarray) -> bytes:
    return np.packbits(spectrum > 1e-3).tobytes()  # A blank picture has only rounding errors.


def crop_box(picture: Picture, box: Box) -> Image.Image:
    """`box` is in the full-size photo."""
    left, top, right, bottom = (round(side / picture.reduction) for side in box)
    return picture.image.crop((left, top, max(right, left + 1), max(bottom, top + 1)))


def hash_patch(patch: Image.Image) -> bytes:
    return hash_spectrum(compute_spectrum(patch, _PATCH_FREQUENCIES))


def measure_distance(first: bytes, second: bytes) -> float:
    return (int.from_bytes(first) ^ int.from_bytes(second)).bit_count() / (8 * len(first))


@lru_cache(maxsize=512)
def _get_basis(frequencies: int, length: int) -> np.ndarray:
    return np.cos(np.pi / length * np.outer(np.arange(1, frequencies + 1), np.arange(length) + 0.5))
