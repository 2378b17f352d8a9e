"""Rows that are grouped by person, with `counts` rows in each group."""

from itertools import pairwise

import numpy as np


def get_group_starts(counts: np.ndarray) -> np.ndarray:
    """Return the index of each group's first row."""
    return np.cumsum(counts) - counts


def split_groups(counts: np.ndarray, size: int) -> list[tuple[int, int]]:
    """Cut the groups into runs whose counts add up to about `size`."""
    starts = np.unique(get_group_starts(counts) // size, return_index=True)[1].tolist()
    return list(pairwise([*starts, len(counts)]))


def compute_group_means(labels: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean row of each label, in sorted order, and each row's index into those."""
    _, group_indices, counts = np.unique(labels, return_inverse=True, return_counts=True)
    sums = np.add.reduceat(rows[np.argsort(group_indices, kind="stable")], get_group_starts(counts))
    return sums / counts[:, None].astype(rows.dtype), group_indices
