"""The photos that show some people."""

from collections.abc import Mapping, Sequence

import numpy as np

from facespan.library.results import LibraryFace
from facespan.library.snapshot import LibrarySnapshot


def find_cooccurring(
    faces: LibrarySnapshot,
    searches: Sequence[tuple[np.ndarray, np.ndarray]],
    names: Mapping[int, str],
) -> list[LibraryFace]:
    """List the faces in the photos and videos that match every search, by descending score.

    Each of `searches` has every face's person id and score. The id is 0 where the face is not the
    person sought.
    """
    # All frames of a video count as one picture.
    keys = faces.pictures - faces.pages * faces.is_in_video
    pictures = np.unique(keys, return_inverse=True)[1]
    lowest = np.full(len(pictures), np.inf)
    for people, scores in searches:
        best = np.full_like(lowest, -np.inf)
        np.maximum.at(best, pictures[people != 0], scores[people != 0])
        lowest = np.minimum(lowest, best)
    rows: list[tuple[tuple[object, ...], LibraryFace]] = []
    for people, scores in searches:
        indices = np.flatnonzero((people != 0) & np.isfinite(lowest[pictures]))
        face_names = [*map(names.get, people[indices].tolist())]
        described = faces.describe_faces(indices, scores[indices], face_names)
        for score, copies in zip(lowest[pictures[indices]].tolist(), described, strict=True):
            rows += (((-score, f.path, f.page, f.start or 0, f.box), f) for f in copies)
    return [face for _, face in sorted(rows, key=lambda row: row[0])]
