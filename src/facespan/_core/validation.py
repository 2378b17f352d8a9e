"""Validation of the estimators' parameters and images."""

from collections.abc import Collection
from math import prod
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from facespan._core.arrays import Array, get_namespace, is_dask, is_foreign
from facespan._core.masks import check_unmasked
from facespan._core.pixels import to_gray


def check_choice(name: str, value: Any, choices: Collection[Any]) -> Any:
    if not (value is None or isinstance(value, str | Real)) or value not in choices:
        raise ValueError(f"Expected {name} to be one of {list(choices)}, got {value!r}.")
    return value


def check_integer(name: str, value: Any, minimum: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"Expected {name} to be a whole number >= {minimum}, got {value!r}.")
    return int(value)


def check_number(name: str, value: Any, maximum: float = np.inf) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= maximum:
        raise ValueError(f"Expected {name} to be a number from 0 to {maximum:g}, got {value!r}.")
    return float(value)


def check_pair(name: str, value: Any) -> tuple[int, int]:
    """Return two integers. A single integer is used for both."""
    values = (value, value) if np.ndim(value) == 0 else tuple(value)
    if len(values) != 2:
        raise ValueError(f"Expected {name} to be one whole number or two, got {value!r}.")
    return check_integer(name, values[0]), check_integer(name, values[1])


def derive_seed(random_state: Any) -> int:
    """If `random_state` is None, the seed is 0, so that results are reproducible."""
    if random_state is None:
        return 0
    return int(check_random_state(random_state).randint(2**31))


def validate_images(estimator: Any, X: Any, reset: bool) -> Array:
    """`X` as an (images × height × width) stack, uncopied and unread where that is possible.

    With `reset`, the estimator learns `image_shape_`; without, the stack must have that shape.
    """
    if not reset:
        check_is_fitted(estimator)
    configured_shape = (
        None if estimator.image_shape is None else check_pair("image_shape", estimator.image_shape)
    )
    expected = configured_shape if reset else estimator.image_shape_
    is_external = is_dask(X) or is_foreign(X) or hasattr(X, "read_lazily")
    if not is_external:
        X = _validate_array(estimator, check_unmasked(X), reset, expected)
    if X.ndim == 2 and (expected is None or prod(expected) == X.shape[1]):
        shape = (X.shape[0], *(expected or (1, X.shape[1])))
        X = X.rechunk({1: -1}).reshape(shape) if is_dask(X) else get_namespace(X).reshape(X, shape)
    if X.ndim != 3 or 0 in X.shape or (expected and tuple(X.shape[1:]) != expected):
        raise _create_shape_error(expected, X.shape)
    if reset:
        estimator.image_shape_ = tuple(X.shape[1:])
        estimator.n_features_in_ = prod(X.shape[1:])
    return X.rechunk({1: -1, 2: -1}) if is_dask(X) else X


def _validate_array(
    estimator: Any, X: Any, reset: bool, expected: tuple[int, int] | None
) -> np.ndarray:
    if isinstance(X, list | tuple) and len(shapes := {np.shape(image) for image in X}) > 1:
        raise ValueError(f"Expected images of one size, got shapes {sorted(shapes)[:3]}.")
    shape = X.shape if hasattr(X, "shape") else np.asarray(X).shape
    # Values are checked chunk by chunk as they are used, which reads a memory map only once.
    if len(shape) <= 2:
        if not reset and expected and shape == expected and expected[0] > 1:
            raise _create_shape_error(expected, shape)
        return validate_data(estimator, X, reset=reset, ensure_all_finite=False)
    stack = check_array(X, allow_nd=True, ensure_all_finite=False)
    return to_gray(stack) if stack.ndim == 4 and stack.shape[3] in (1, 3, 4) else stack


def _create_shape_error(expected: tuple[int, int] | None, got: tuple[int, ...]) -> ValueError:
    description = "(n, height, width)" if expected is None else f"(n, {expected[0]}, {expected[1]})"
    rows = "" if expected is None else f" or rows of {prod(expected)} pixels"
    return ValueError(f"Expected images of shape {description}{rows}, got shape {tuple(got)}.")
