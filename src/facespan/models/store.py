"""Locating the installed models, and verifying their files' hashes."""

import hashlib
import os
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

from platformdirs import user_cache_path

from facespan._core.errors import InputError, MissingModelsError, truncate_text
from facespan.models.registry import (
    CUSTOM_MODEL,
    DEFAULT_MODEL,
    MODELS,
    UNRESTRICTED_MODELS,
    YUNET,
    ModelSpec,
    PublishedFile,
)

StrPath = str | os.PathLike[str]

NETWORK_FILE, CALIBRATION_FILE = "network.onnx", "calibration.npz"
"""The files in a directory that `calibrate` wrote."""
_CUSTOM_NAME = re.compile("onnx_[0-9a-f]{12}")


@dataclass(frozen=True)
class ModelFile:
    path: Path
    sha256: str


@dataclass(frozen=True)
class Model:
    """Its files are found and verified on first use, so stored vectors need no download."""

    name: str
    """A key of the registry, or what `derive_model_name` gives."""
    directory: StrPath | None = None
    """Overrides the models directory."""
    purpose: str = "This"
    """The subject of the error message if the model has not been downloaded."""

    @property
    def spec(self) -> ModelSpec:
        return MODELS.get(self.name, CUSTOM_MODEL)

    @cached_property
    def files(self) -> tuple[ModelFile, ...]:
        """The verified files, in the order of the registry."""
        if self.name not in MODELS:
            file = open_network_file(self.locate_custom_file(NETWORK_FILE))
            if derive_model_name(file) != self.name:
                raise InputError(f"{file.path}: no longer the network of the model {self.name}")
            return (file,)
        if self.directory is None and not is_installed(self.name):
            command = "facespan download" + f" {self.name}" * bool(self.spec.terms)
            raise MissingModelsError(
                f"{self.purpose} needs the pretrained model {self.name}, which is not in "
                f"{get_models_directory().absolute()}; fetch it with `{command}`, "
                "or name its folder with `model`",
                self.name,
            )
        directory = Path(self.directory or get_models_directory().absolute())
        return tuple(_open_file(directory, file) for file in self.spec.files)

    @cached_property
    def detector(self) -> ModelFile | None:
        """YuNet. Only dlib's network can do without it, since it locates its own landmarks."""
        default = get_models_directory().absolute()
        directories = Path(self.directory or default), default
        files = (_open_file(path, YUNET) for path in directories if (path / YUNET.name).exists())
        return next(files, None)

    def verify_files(self) -> Self:
        _ = self.files, self.detector
        if self.name not in MODELS:
            open_detector(self, self.purpose)
        return self

    def locate_custom_file(self, name: str) -> Path:
        if not self.directory or not (path := Path(self.directory, name)).is_file():
            cause = f", but {self.directory} has no {name}" if self.directory else ""
            raise InputError(
                f"{self.purpose} needs the model {self.name}{cause}; "
                "give the directory that `calibrate` wrote as `model`"
            )
        return path


def get_cache_directory() -> Path:
    return user_cache_path("facespan", appauthor=False)


def get_models_directory() -> Path:
    return Path(os.environ.get("FACESPAN_MODELS") or get_cache_directory() / "models").expanduser()


def is_installed(name: str, directory: StrPath | None = None) -> bool:
    directory = Path(directory or get_models_directory()).expanduser()
    return name in MODELS and all((directory / f.name).is_file() for f in MODELS[name].files)


def find_installed(directory: StrPath | None = None, preferred: str | None = None) -> str | None:
    """The name of a model in `directory`: `preferred` if it is there, or else the best."""
    names = [*filter(None, [preferred]), *(MODELS if directory else UNRESTRICTED_MODELS)]
    return next((name for name in names if is_installed(name, directory)), None)


def parse_model(model: StrPath, preferred: str | None = None) -> tuple[str, str | None]:
    """The name and the directory that a `model` parameter stands for.

    The directory is None for a registered name, whose files are in the models directory.
    """
    text, directory = os.fspath(model), Path(model).expanduser().resolve()
    if (directory / CALIBRATION_FILE).is_file():
        return derive_model_name(open_network_file(directory / NETWORK_FILE)), str(directory)
    if name := find_installed(directory, preferred):
        return name, str(directory)
    if text in MODELS or _CUSTOM_NAME.fullmatch(text):
        return text, None
    if directory.is_dir():
        expected = ", or ".join(
            " and ".join(file.name for file in spec.files) for spec in MODELS.values()
        )
        raise InputError(
            f"{directory}: this folder holds no model; expected what `calibrate` writes, "
            f"or {expected}, unpacked"
        )
    raise InputError(
        f"There is no model {truncate_text(text, 200)!r}; "
        f"choose {', '.join(MODELS)} or a folder that holds a model's files"
    )


def open_model(name: str, directory: StrPath | None = None, purpose: str = "This") -> Model:
    return Model(name, directory, purpose).verify_files()


def open_detector(model: Model | None, purpose: str) -> ModelFile:
    """YuNet, from the directory of `model` or from the models directory."""
    if detector := (model or Model(DEFAULT_MODEL)).detector:
        return detector
    raise MissingModelsError(
        f"{purpose} needs the YuNet detector, which is not in {get_models_directory().absolute()}; "
        "fetch it with `facespan download`",
        DEFAULT_MODEL,
    )


def find_model(model: StrPath | None) -> Model | None:
    """`model`, which is a name or a directory; or else the best that is installed, if any is."""
    name, directory = (find_installed(), None) if model is None else parse_model(model)
    return open_model(name, directory) if name else None


def open_network_file(path: Path) -> ModelFile:
    """A file that no registry vouches for."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    status = path.stat()
    return ModelFile(path, _hash_file(path, (status.st_ino, status.st_size, status.st_mtime_ns)))


def derive_model_name(network: ModelFile) -> str:
    """An embedding's direction depends on the network alone; the calibration sets its length."""
    return f"onnx_{network.sha256[:12]}"


def is_model_identifier(model: str) -> bool:
    return model in MODELS or bool(_CUSTOM_NAME.fullmatch(model))


def identify_model(model: str) -> str:
    """Resolve an embedding's `model`, which may be a directory, to an identifier."""
    return model if is_model_identifier(model) else parse_model(model)[0]


def is_intact(directory: Path, file: PublishedFile) -> bool:
    path = directory / file.name
    return path.is_file() and open_network_file(path).sha256 == file.sha256


def _open_file(directory: Path, file: PublishedFile) -> ModelFile:
    path, advice = directory / file.name, "`facespan download` fetches the models"
    if not path.is_file():
        raise InputError(f"{directory}: expected {file.name} there, unpacked; {advice}")
    if not is_intact(directory, file):
        raise InputError(
            f"{path}: damaged, or not the pretrained model that its maker publishes; {advice}"
        )
    return ModelFile(path, file.sha256)


@lru_cache(maxsize=32)
def _hash_file(path: Path, version: tuple[int, ...]) -> str:
    """`version` is only part of the cache key."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
