"""Making a model of a user's own network."""

import os
import shutil
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from math import ceil, sqrt
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from facespan._core.errors import InputError
from facespan._core.threads import sample_evenly
from facespan.embedding.arcface import CHIP_SIDE
from facespan.embedding.base import Network
from facespan.fitting.calibration import fit_calibration
from facespan.fitting.samples import LabeledPhoto, collect_samples
from facespan.fitting.scores import Fold
from facespan.io.listing import list_dataset
from facespan.models.store import (
    CALIBRATION_FILE,
    NETWORK_FILE,
    StrPath,
    derive_model_name,
    open_model,
    open_network_file,
)
from facespan.recognition.calibration.model import ModelCalibration, save_calibration
from facespan.recognition.calibration.tail import check_rate_range
from facespan.recognition.calibration.thresholds import Calibration
from facespan.recognition.factory import create_finder, create_network

_HELD_OUT_STEP = 3
"""Every third person is held out."""
_MIN_EXPECTED_ERRORS = 3
"""The held-out pairs of people, times the rate. With fewer, no error would not confirm the rate."""
_MIN_PEOPLE = 36
"""The minimum of people with two photos, for a scatter matrix and a cluster in each fold."""
_MAX_PHOTOS, _MAX_PHOTOS_PER_PERSON = 9000, 14
"""More are not read, since pairs grow as the square."""
_REPORT_GALLERY_SIZE, _REPORT_GALLERY_COUNT, _STRANGER_RATE = 30, 200, 0.01


@dataclass(frozen=True)
class CalibrationReport:
    """What `calibrate_model` made. Every measured rate is on the people whom it held out."""

    model: str
    """The identifier that its embeddings carry."""
    directory: str
    training_people: int
    held_out_people: int
    false_accept_rate: float
    """The requested rate."""
    false_pairs_accepted: float
    """The fraction that `compare` accepts at that rate."""
    true_pairs_accepted: float
    gallery_size: int
    """The number of people in the random galleries that the next two were measured in."""
    strangers_named: float
    """At the default stranger rate of 0.01."""
    enrolled_named: float


def calibrate_model(
    network: StrPath, dataset: StrPath, output: StrPath, *, false_accept_rate: float = 0.001
) -> CalibrationReport:
    """Make a model of an ONNX network in ArcFace's convention. Then pass `output` as `model`.

    Parameters
    ----------
    network : path
        It takes RGB of shape (1, 3, 112, 112), as (x − 127.5) / 127.5, on ArcFace's template.
    dataset : path
        A directory with one directory of photos for each person, or a list of paths and names.
    output : path
        A directory for a copy of the network and its calibration.
    false_accept_rate : float, default 0.001
        The rate to check on held-out people. It sets how many people are needed: 234 by default.
    """
    check_rate_range("false_accept_rate", false_accept_rate)
    source, directory = open_network_file(Path(network)), Path(output).expanduser().resolve()
    name, target = derive_model_name(source), directory / NETWORK_FILE
    if directory.is_file() or (
        target.exists() and open_network_file(target).sha256 != source.sha256
    ):
        raise InputError(
            f"{output}: it is a file, or holds another network; choose a new directory"
        )
    if (directory / CALIBRATION_FILE).exists():
        raise InputError(
            f"{output}: it has a calibration, on which stored embeddings and thresholds may "
            "depend; choose a new directory"
        )
    photos = _select_photos(dataset)

    def check_people(names: list[str]) -> None:
        _check_size(dataset, names, false_accept_rate)

    check_people([photo.name for photo in photos])
    directory.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=directory, prefix=".") as draft:
        shutil.copyfile(source.path, Path(draft, NETWORK_FILE))
        model = open_model(name, draft, "Calibrating")
        embedder = _open_network(create_network(model), source.path)
        finder = replace(create_finder(model), keeps_pictures=False)
        samples = collect_samples(photos, finder, embedder, check_people)
        is_held_out = samples.people % _HELD_OUT_STEP == 0
        calibration = fit_calibration(samples.select(~is_held_out))
        Path(draft, NETWORK_FILE).replace(target)
    save_calibration(directory / CALIBRATION_FILE, calibration)
    held_out = samples.select(is_held_out & samples.is_clean)
    return CalibrationReport(
        name,
        os.fspath(directory),
        len(np.unique(samples.people[~is_held_out])),
        len(np.unique(held_out.people)),
        false_accept_rate,
        *_measure_rates(calibration, Fold(calibration.space, held_out), false_accept_rate),
    )


def _select_photos(dataset: StrPath) -> list[LabeledPhoto]:
    by_name = defaultdict(list)
    for path, name in list_dataset(dataset):
        by_name[name].append(LabeledPhoto(path, name))
    people = [sample_evenly(photos, _MAX_PHOTOS_PER_PERSON) for photos in by_name.values()]
    person_count = _MAX_PHOTOS * len(people) // sum(map(len, people))
    return [photo for photos in sample_evenly(people, person_count) for photo in photos]


def _check_size(dataset: StrPath, names: list[str], rate: float) -> None:
    counts = Counter(names).values()
    needed = _HELD_OUT_STEP * ceil((1 + sqrt(1 + 8 * _MIN_EXPECTED_ERRORS / rate)) / 2)
    if len(counts) < needed:
        raise InputError(
            f"{dataset}: a false accept rate of {rate:g} needs usable photos of {needed:,} people, "
            f"and there are {len(counts):,}; add people, or ask for a higher rate"
        )
    if (repeated := sum(count > 1 for count in counts)) < _MIN_PEOPLE:
        raise InputError(
            f"{dataset}: expected {_MIN_PEOPLE} people with two usable photos or more, "
            f"got {repeated}"
        )


def _open_network(network: Network, path: Path) -> Network:
    """Run it on two chips, so that a fault of the network is not reported for each photo."""
    noise = np.random.default_rng(0).integers(256, size=(CHIP_SIDE, CHIP_SIDE, 3), dtype=np.uint8)
    try:
        outputs, others = network.run(np.full_like(noise, 100)), network.run(noise)
    except InputError as error:
        raise InputError(str(error).replace(str(network.model.files[0].path), str(path))) from None
    if not all(np.isfinite(values).all() for values in outputs):
        raise InputError(f"{path}: the network's output has NaN or infinity")
    if any(np.allclose(*pair, rtol=1e-4, atol=0) for pair in zip(outputs, others, strict=True)):
        raise InputError(f"{path}: the network's output is the same for different photos")
    return network


def _measure_rates(
    calibration: ModelCalibration, fold: Fold, rate: float
) -> tuple[float, float, int, float, float]:
    rows = fold.samples.is_clean
    genuine, impostor = fold.score_pairs(rows)
    pair_threshold = Calibration.from_statistics(calibration.statistics).claims.get_threshold(rate)
    size = min(_REPORT_GALLERY_SIZE, len(np.unique(fold.samples.people)) // 2)
    tail = Calibration.from_statistics(calibration.statistics, size).strangers
    threshold = tail.get_threshold(_STRANGER_RATE, size)
    draws = [*fold.draw_galleries(rows, rows, size, _REPORT_GALLERY_COUNT)]
    strangers = np.concatenate([draw.impostor.max(axis=1) for draw in draws])
    clients = np.concatenate([draw.genuine for draw in draws])
    return (
        float(np.mean(impostor >= pair_threshold)),
        float(np.mean(genuine >= pair_threshold)),
        size,
        float(np.mean(strangers >= threshold)),
        float(np.mean(clients >= threshold)),
    )
