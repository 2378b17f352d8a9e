"""Keeping a box on a face between searches, by normalised cross-correlation."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from facespan._core.face import Box

_SIDE, _SEARCH_RADIUS = 16, 12
"""A face is followed at the first width, and may move by the second number of those pixels."""
_MIN_CORRELATION = 0.6


@dataclass
class TemplateTracker:
    template: np.ndarray
    box: Box

    @classmethod
    def from_box(cls, gray: Image.Image, box: Box) -> Self:
        return cls(_standardize_rows(_extract_window(gray, box, 0).ravel()), box)

    def update_box(self, gray: Image.Image) -> bool:
        """Move the box to the face in a later frame. Returns whether it is still in view."""
        windows = sliding_window_view(
            _extract_window(gray, self.box, _SEARCH_RADIUS), (_SIDE, _SIDE)
        )
        correlations = _standardize_rows(windows.reshape(*windows.shape[:2], -1)) @ self.template
        if correlations.max() < _MIN_CORRELATION:
            return False
        down, across = (
            np.subtract(divmod(int(correlations.argmax()), len(windows)), _SEARCH_RADIUS) / _SIDE
        )
        left, top, right, bottom = self.box
        x, y = round(across * (right - left)), round(down * (bottom - top))
        self.box = (left + x, top + y, right + x, bottom + y)
        return True


def _extract_window(gray: Image.Image, box: Box, margin: int) -> np.ndarray:
    corners = np.reshape(box, (2, 2))
    wider = corners + np.outer([-1, 1], corners[1] - corners[0]) * margin / _SIDE
    small = gray.crop(tuple(wider.ravel())).resize([_SIDE + 2 * margin] * 2, Image.Resampling.BOX)
    return np.asarray(small, np.float32)


def _standardize_rows(rows: np.ndarray) -> np.ndarray:
    centered = rows - rows.mean(axis=-1, keepdims=True)
    return centered / np.sqrt(np.vecdot(centered, centered) + 1)[..., None]
