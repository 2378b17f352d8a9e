"""A gallery's stored settings."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from facespan._core.errors import InputError
from facespan.models.store import Model, find_installed, is_installed, parse_model
from facespan.recognition.calibration.tail import check_rate_range
from facespan.recognition.methods import DEFAULT, check_method

type Overrides = dict[str, Any]
"""The options that a caller gave to `Gallery`. There, `model` is a name or a directory."""


@dataclass(frozen=True)
class Settings:
    cropped: bool = False
    method: str = DEFAULT
    stranger_rate: float = 0.01
    false_accept_rate: float = 0.001
    model: str | None = None
    """The name of the pretrained model, if one is used."""
    model_directory: str | None = None
    """Overrides the models directory."""

    def __post_init__(self) -> None:
        check_method(self.method, self.model)
        for name in ("stranger_rate", "false_accept_rate"):
            check_rate_range(name, getattr(self, name))

    @classmethod
    def from_overrides(cls, overrides: Overrides) -> Self:
        return cls(overrides.get("cropped", False)).apply_overrides({"method": DEFAULT} | overrides)

    def apply_query_overrides(self, overrides: Overrides) -> Self:
        """Apply the caller's options, and refuse any that would need a change to the file."""
        self._check_kind(overrides)
        if overrides.get("method", self.method) != self.method:
            raise InputError(f"This gallery uses the method {self.method}; enrol to change that")
        if "model" not in overrides:
            return replace(self, **overrides)
        if (settings := self.apply_overrides(overrides)).model != self.model:
            current = f"the model {self.model}" if self.model else "no pretrained model"
            raise InputError(
                f"This gallery uses {current}; to convert it to {settings.model}, "
                "enrol with that `model`"
            )
        return settings

    def apply_overrides(self, overrides: Overrides) -> Self:
        """Return the settings after an enrollment. The default method adds a model if the gallery
        has none and one is installed. Another method drops the model."""
        self._check_kind(overrides)
        if "model" in overrides:
            name, directory = parse_model(overrides["model"], preferred=self.model)
            if name == self.model and not is_installed(name):
                directory = directory or self.model_directory
            fields = {"method": DEFAULT, **overrides, "model": name, "model_directory": directory}
            return replace(self, **fields)
        if overrides.get("method", DEFAULT) != DEFAULT:
            return replace(self, **overrides, model=None, model_directory=None)
        model = self.model or (find_installed() if "method" in overrides else None)
        return replace(self, **overrides, model=model)

    def locate_model(self) -> Model | None:
        """Return the model without reading its files."""
        if not self.model:
            return None
        # If the directory has moved, any other copy will do, since all have the same hashes.
        directory = self.model_directory
        has_moved = directory and not Path(directory).exists() and is_installed(self.model)
        return Model(self.model, None if has_moved else directory, "This gallery")

    def open_model(self) -> Model | None:
        return (model := self.locate_model()) and model.verify_files()

    def _check_kind(self, overrides: Overrides) -> None:
        if overrides.get("cropped", self.cropped) != self.cropped:
            kind = "face crops" if self.cropped else "faces found in whole photos"
            raise InputError(f"This gallery holds {kind}; the two kinds cannot be mixed")
