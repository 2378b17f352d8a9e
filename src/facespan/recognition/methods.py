"""The one table of named methods. Listing it imports nothing heavy."""

from collections.abc import Callable
from typing import Any

import facespan  # Its names load on first use.
from facespan._core.errors import InputError, truncate_text

DEFAULT, BUILT_IN = "default", "built-in"


def _append_matcher(*features: Any) -> list[Any]:
    return [*features, facespan.NearestNeighbour()]


METHODS: dict[str, Callable[[], list[Any]]] = {
    DEFAULT: lambda: [facespan.FaceRecognizer()],
    BUILT_IN: lambda: [facespan.FaceRecognizer()],
    "pixels": lambda: _append_matcher(facespan.Pixels()),
    "eigenfaces": lambda: _append_matcher(facespan.Eigenfaces()),
    "fisherfaces": lambda: _append_matcher(facespan.Fisherfaces(40)),
    "nmf": lambda: _append_matcher(facespan.FlatNMF(orthogonalize=False)),
    "orthogonal-nmf": lambda: _append_matcher(facespan.FlatNMF()),
    "serial-nmf": lambda: _append_matcher(facespan.SerialNMF()),
    "bilateral-nmf": lambda: _append_matcher(facespan.BilateralNMF()),
    "weighted-nmf": lambda: _append_matcher(facespan.BilateralNMF(), facespan.FeatureWeighting()),
    "mixed-nmf": lambda: _append_matcher(facespan.MixedBasisNMF()),
    "2dpca": lambda: _append_matcher(facespan.Modular2DPCA((1, 1))),
    "modular-2dpca": lambda: _append_matcher(facespan.Modular2DPCA()),
    "cslda": lambda: [facespan.Pixels(), facespan.ClientSpecificDiscriminant("linear")],
    "cskda": lambda: [facespan.Pixels(), facespan.ClientSpecificDiscriminant()],
    "modular-cskda": lambda: [facespan.Modular2DPCA(), facespan.ClientSpecificDiscriminant()],
}


def has_prior(name: str) -> bool:
    """Whether the method is the recogniser, whose scores need no calibration on the gallery."""
    return name in (DEFAULT, BUILT_IN)


def check_method(name: str, model: object = None) -> None:
    if name not in METHODS:
        raise InputError(
            f"There is no method {truncate_text(str(name))!r}; choose from {', '.join(METHODS)}"
        )
    if model is not None and name != DEFAULT:
        raise InputError(f"A pretrained model joins only the default method, not {name}")


def make_method(name: str, model: Any = None) -> Any:
    """An unfitted classifier of images, with `score_clients`. Only with `model`, a pretrained
    model's name or folder, does the default method use a network."""
    check_method(name, model)
    steps = METHODS[name]()
    if has_prior(name):
        return steps[0].set_params(model=model)
    from facespan.recognition.pipeline import build_pipeline

    return build_pipeline(*steps)
