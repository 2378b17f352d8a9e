"""Masked arrays, which only the estimators that take a `mask` accept."""

import numpy as np

from facespan._core.errors import InputError


def check_unmasked[T](array: T) -> T:
    """NumPy and scikit-learn drop a mask on conversion, which would expose the hidden values."""
    rows = array if isinstance(array, list | tuple) else [array]
    if any(isinstance(row, np.ma.MaskedArray) and np.ma.is_masked(row) for row in rows):
        raise InputError("Masked arrays are not supported here; fill or remove the masked values")
    return array
