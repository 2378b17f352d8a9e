"""The methods in an evaluation: ours by name, and any scikit-learn classifier."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from facespan._core.errors import InputError
from facespan.evaluation.embeddings import is_embedding_function
from facespan.recognition.methods import check_method

Method = Any
"""One of the named methods, or an unfitted classifier, or a function from images to embeddings."""


def name_methods(methods: Method | Iterable[Method] | Mapping[str, Method]) -> dict[str, Method]:
    """A classifier that was given no name is called after its classes."""
    if (
        isinstance(methods, str)
        or hasattr(methods, "fit")
        or callable(methods)
        or not isinstance(methods, Iterable)
    ):
        methods = [methods]
    if isinstance(methods, Mapping):
        named = {str(name): method for name, method in methods.items()}
    else:
        named = {}
        for method in methods:
            name = method if isinstance(method, str) else _get_title(method)
            if name in named and not isinstance(method, str):
                name += f" {sum(other.startswith(name) for other in named) + 1}"
            named[name] = method
    for method in named.values():
        if isinstance(method, str):
            check_method(method)
        elif not is_embedding_function(method) and (
            isinstance(method, type)
            or not (hasattr(method, "fit") and hasattr(method, "get_params"))
        ):
            raise InputError(
                f"Expected a method's name, a scikit-learn estimator or a function, "
                f"got {str(method)[:60]}"
            )
    if not named:
        raise InputError("Expected a method to evaluate")
    return named


def _get_title(estimator: Any) -> str:
    if isinstance(estimator, Pipeline):
        return " + ".join(
            _get_title(step) for step in estimator if step not in (None, "passthrough")
        )
    return getattr(estimator, "__name__", type(estimator).__name__).strip("<>")


def prepare_inputs(estimator: Any, images: np.ndarray) -> np.ndarray:
    """Return images if any step is tagged as taking them, and otherwise flat rows of floats."""
    parts = [estimator, *estimator.get_params().values()]
    if any(_can_take_images(part) for part in parts if isinstance(part, BaseEstimator)):
        return images
    # uint8 would overflow in a classifier's arithmetic.
    return images.reshape(len(images), -1).astype(np.result_type(images, np.float32))


def _can_take_images(estimator: Any) -> bool:
    """With `image_shape` it takes rows too, which the steps before it may need."""
    has_shape = getattr(estimator, "image_shape", None) is not None
    return get_tags(estimator).input_tags.three_d_array and not has_shape


def compute_class_scores(fitted: Any, inputs: np.ndarray) -> np.ndarray:
    """(probes × classes), from the finest answer that the classifier gives."""
    if hasattr(fitted, "score_clients"):
        return np.asarray(fitted.score_clients(inputs))
    if isinstance(fitted, Pipeline):
        return compute_class_scores(
            fitted[-1], fitted[:-1].transform(inputs) if len(fitted) > 1 else inputs
        )
    if getattr(fitted, "decision_function_shape", None) == "ovo":
        raise InputError('Expected a score for each person; use decision_function_shape="ovr"')
    if hasattr(fitted, "decision_function"):
        scores = np.asarray(fitted.decision_function(inputs))
        return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    if hasattr(fitted, "predict_proba"):
        return np.asarray(fitted.predict_proba(inputs))
    if not hasattr(fitted, "predict") or not hasattr(fitted, "classes_"):
        raise InputError(
            f"Expected a classifier with `predict` and `classes_`, got {_get_title(fitted)}; "
            "put features in a pipeline before NearestNeighbour()"
        )
    return np.equal.outer(fitted.predict(inputs), fitted.classes_).astype(float)
