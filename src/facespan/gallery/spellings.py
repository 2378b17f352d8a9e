"""Names that differ only in case. They are one person only if their faces match."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from facespan._core.errors import InputError
from facespan._core.face import Face
from facespan.gallery.decisions import verify_claim
from facespan.io.text import fold_name, normalize_name
from facespan.recognition.calibration.thresholds import Calibration
from facespan.recognition.factory import create_encoder, create_finder, create_vector_finder
from facespan.storage.enrollment import Candidate
from facespan.storage.names import check_name, describe_conflict
from facespan.storage.settings import Settings
from facespan.storage.snapshot import GallerySnapshot

_SAMPLE_SIZE = 5


def find_aliases(
    candidates: Iterable[Candidate],
    new_names: Iterable[str],
    snapshot: GallerySnapshot | None,
    settings: Settings,
) -> set[str]:
    """Return each new spelling, normalized, whose faces match those under the first spelling."""
    stored, first_spellings = (
        [*map(normalize_name, snapshot.names if snapshot else ())],
        dict[str, str](),
    )
    spellings = dict.fromkeys([*stored, *map(normalize_name, new_names)])
    originals = {key: first_spellings.setdefault(fold_name(key), key) for key in spellings}
    variants = {key for key in originals.keys() - stored if originals[key] != key}
    if not variants:
        return set()
    faces, needed = defaultdict[str, list[Face]](list), variants | {originals[k] for k in variants}
    if snapshot:
        faces |= {
            key: _read_faces(snapshot, snapshot.find_client(key)) for key in needed & {*stored}
        }
    for candidate in candidates:
        if (key := normalize_name(candidate.name)) in needed and len(faces[key]) < _SAMPLE_SIZE:
            faces[key].append(candidate.face.to_face())
    return {key for key in variants if _is_same_person(faces[key], faces[originals[key]], settings)}


def resolve_new_name(old: str, new: str, snapshot: GallerySnapshot, settings: Settings) -> str:
    """Return the stored spelling of `new` if it is another person's name, and otherwise `new`."""
    client, new = snapshot.find_client(old), check_name(new)
    others = [i for i, name in enumerate(snapshot.names) if fold_name(name) == fold_name(new)]
    if others in ([], [client]) or normalize_name(new) in (
        normalize_name(snapshot.names[i]) for i in others
    ):
        return new
    other = next(index for index in others if index != client)
    if not _is_same_person(_read_faces(snapshot, client), _read_faces(snapshot, other), settings):
        raise InputError(describe_conflict(new, snapshot.names[other]))
    return snapshot.names[other]


def _read_faces(snapshot: GallerySnapshot, client: int) -> list[Face]:
    return [*islice(snapshot.read_faces(np.flatnonzero(snapshot.clients == client)), _SAMPLE_SIZE)]


def _is_same_person(faces: Sequence[Face], references: Sequence[Face], settings: Settings) -> bool:
    """Whether most of `faces` pass for one of `references`, at the default false accept rate."""
    model, are_vectors = settings.locate_model(), all(f.is_vector for f in (*faces, *references))
    finder = create_vector_finder(model) if are_vectors else create_finder(model, settings.cropped)
    encoder = create_encoder(model)
    calibration = Calibration.from_statistics(encoder.statistics)
    probes, others = (
        [encoder.encode([finder.realign_face(face)])[0] for face in group]
        for group in (faces, references)
    )
    match_count = sum(
        any(
            verify_claim(probe, encoder.score_pair(probe, other), calibration, Settings())
            for other in others
        )
        for probe in probes
    )
    return 2 * match_count > len(faces)
