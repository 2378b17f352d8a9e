"""A network's calibration, and its file."""

import hashlib
import io
from dataclasses import asdict, fields
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from facespan._core.errors import InputError
from facespan._core.files import get_stamp, write_atomically
from facespan._core.probes import ScoreStatistics
from facespan.models.registry import MODELS
from facespan.models.store import CALIBRATION_FILE, Model
from facespan.recognition.calibration.tail import Tail
from facespan.recognition.feature_space import FeatureSpace


class ModelCalibration(NamedTuple):
    space: FeatureSpace
    statistics: ScoreStatistics
    vector_tail: Tail
    """The tail of the dot product of impostors' embeddings, or of their negated distance."""
    digest: str = ""
    """The SHA-256 of the file."""


def get_calibration_path(model: Model) -> Path:
    if model.name in MODELS:
        return Path(__file__).with_name(f"{model.name}.npz")
    return model.locate_custom_file(CALIBRATION_FILE)


def load_calibration(model: Model) -> ModelCalibration:
    path = get_calibration_path(model)
    return _read_calibration(path, get_stamp(str(path)))


def save_calibration(path: Path, calibration: ModelCalibration) -> None:
    arrays: dict[str, Any] = {k: np.float32(v) for k, v in asdict(calibration.space).items()}
    arrays |= calibration.statistics._asdict()
    with write_atomically(path) as draft, draft.open("wb") as file:
        np.savez(file, **arrays, vector_tail=calibration.vector_tail.scores)


@lru_cache(maxsize=8)
def _read_calibration(path: Path, stamp: str) -> ModelCalibration:
    """`stamp` is only part of the cache key."""
    content = path.read_bytes()
    try:
        arrays = np.load(io.BytesIO(content))
        space: dict[str, Any] = {
            field.name: arrays[field.name][()] for field in fields(FeatureSpace)
        }
        return ModelCalibration(
            FeatureSpace(**space),
            ScoreStatistics(*(arrays[key].tolist() for key in ScoreStatistics._fields)),
            Tail(arrays["vector_tail"].tolist()),
            hashlib.sha256(content).hexdigest(),
        )
    except BadZipFile, EOFError, KeyError, ValueError:
        raise InputError(f"{path}: damaged, or not a calibration; run `calibrate` again") from None
