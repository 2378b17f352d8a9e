"""A network's outputs for labeled photos: clean, and in groups that are degraded alike."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from facespan._core.errors import InputError
from facespan._core.face import Box
from facespan._core.geometry import warp_image
from facespan._core.jobs import map_files
from facespan.detection.finder import FaceFinder
from facespan.detection.subjects import NoSubjectError, find_subject
from facespan.embedding.base import Network, NetworkOutput
from facespan.fitting.degradations import DEGRADATIONS, imaging
from facespan.io.photos import read_first_picture
from facespan.recognition.embedding_encoder import get_chip

_KINDS = [*DEGRADATIONS, *[imaging.crop_tightly] * 3]
"""Without the crops, photos that are framed unlike the data set's would pass for degraded."""
_MAX_GROUPS_PER_KIND, _GROUP_SIZE = 12, 20
_DEGRADED_PER_CLEAN = 2
_VIEW_SIDE, _VIEW_BOX = 250, (71, 78, 179, 186)
"""A face is degraded in a view of this size, in this box: the framing of LFW's photos."""


class LabeledPhoto(NamedTuple):
    path: Path
    name: str
    dataset: int = 0
    """Each stated rate holds for the data set whose impostors score highest."""
    is_profile: bool = False
    """If so, it is a probe, and never enrolled."""


class Samples(NamedTuple):
    """Each array has a row for each face."""

    embeddings: np.ndarray
    activations: np.ndarray
    people: np.ndarray
    datasets: np.ndarray
    is_profile: np.ndarray
    groups: np.ndarray
    """The same number for faces that are degraded alike; -1 for clean ones."""
    clean_embeddings: np.ndarray
    """The embedding of the same photo before degradation. A crop counts as clean."""

    @property
    def is_clean(self) -> np.ndarray:
        return self.groups < 0

    @property
    def is_enrollable(self) -> np.ndarray:
        return self.is_clean & ~self.is_profile

    def select(self, rows: np.ndarray) -> Samples:
        return Samples(*(values[rows] for values in self))


def collect_samples(
    photos: Sequence[LabeledPhoto],
    finder: FaceFinder,
    network: Network,
    check_people: Callable[[list[str]], None] | None = None,
) -> Samples:
    """A photo that cannot be used is logged. `check_people` gets the name of each other photo."""
    results = map_files(partial(_run_clean, finder, network), [photo.path for photo in photos])
    kept, boxes, outputs = [], [], []
    for photo, result in zip(photos, results, strict=True):
        if isinstance(result, InputError):
            logging.getLogger("facespan").warning(f"{result}; left out")
        else:
            kept.append(photo)
            boxes.append(result[0])
            outputs.append(result[1])
    if check_people:
        check_people([photo.name for photo in kept])

    group_count = _DEGRADED_PER_CLEAN * len(kept) // _GROUP_SIZE
    kinds = _KINDS * int(np.clip(group_count // len(_KINDS), 1, _MAX_GROUPS_PER_KIND))
    rng = np.random.default_rng(0)
    sources = [i for i, photo in enumerate(kept) if not (photo.dataset or photo.is_profile)]
    jobs = [
        (row, group)
        for group in range(len(kinds))
        for row in rng.choice(sources, _GROUP_SIZE, replace=False)
    ]
    if any(photo.dataset for photo in kept):  # A second data set replaces the synthetic crops.
        jobs = [(row, group) for row, group in jobs if kinds[group] in DEGRADATIONS]
    arguments = [(kept[row].path, boxes[row], kinds[group], group) for row, group in jobs]
    degraded = map_files(
        partial(_run_degraded, finder, network), arguments, description="Degrading"
    )
    rows = [(row, -1) for row in range(len(kept))]
    for job, output in zip(jobs, degraded, strict=True):
        if not isinstance(output, NoSubjectError):  # The detector no longer finds some faces.
            if isinstance(output, InputError):
                raise output
            rows.append(job)
            outputs.append(output)

    originals, groups = np.transpose(rows)
    embeddings, activations = map(np.array, zip(*outputs, strict=True))
    _, names, datasets, is_profile = (np.array(v)[originals] for v in zip(*kept, strict=True))
    people = np.unique(names, return_inverse=True)[1]
    is_harmless = np.isin(groups, [i for i, kind in enumerate(kinds) if kind not in DEGRADATIONS])
    references = np.where(is_harmless[:, None], embeddings, embeddings[originals])
    return Samples(embeddings, activations, people, datasets, is_profile, groups, references)


def _run_clean(
    finder: FaceFinder, network: Network, photo: Path | Image.Image
) -> tuple[Box, NetworkOutput]:
    face = find_subject(finder, photo, by_framing=True)
    return face.box, network.run(get_chip(face))


def _run_degraded(
    finder: FaceFinder, network: Network, job: tuple[Path, Box, Callable[..., Image.Image], int]
) -> NetworkOutput:
    path, (left, top, right, bottom), degrade, seed = job
    step = np.sqrt((right - left) * (bottom - top)) / (_VIEW_BOX[2] - _VIEW_BOX[0])
    origin = complex(left + right, top + bottom) / 2 - step * _VIEW_SIDE / 2 * (1 + 1j)
    view = Image.fromarray(warp_image(read_first_picture(path), origin, complex(step), _VIEW_SIDE))
    return _run_clean(finder, network, degrade(view, _VIEW_BOX, np.random.default_rng(seed)))[1]
