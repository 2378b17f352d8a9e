"""Pairing faces with people, or with tracks, one to one."""

import numpy as np


def assign_rows(margins: np.ndarray) -> dict[int, int]:
    """Row to column, each at most once, for the largest sum of margins. None below 0 is used."""
    rows, columns = np.nonzero(margins >= 0)
    if len(set(rows)) == len(set(columns)) == len(rows):  # The usual case needs no SciPy loaded.
        return dict(zip(rows.tolist(), columns.tolist(), strict=True))
    from scipy.optimize import linear_sum_assignment

    columns = np.unique(columns)
    rows, chosen = linear_sum_assignment(np.maximum(margins[:, columns], 0), maximize=True)
    pairs = zip(rows.tolist(), columns[chosen].tolist(), strict=True)
    return {row: column for row, column in pairs if margins[row, column] >= 0}
