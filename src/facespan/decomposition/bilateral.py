"""(2D)²NMF: one non-negative basis on each side of the image (Gao and Pan 2007)."""

from functools import partial
from math import prod
from operator import add
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from facespan._core.arrays import (
    Array,
    check_values,
    convert_like,
    get_namespace,
    is_foreign,
    project,
    to_floats,
)
from facespan._core.stacks import apply_to_sample, list_chunks
from facespan._core.threads import map_threads
from facespan._core.validation import (
    check_choice,
    check_integer,
    check_number,
    check_pair,
    derive_seed,
    validate_images,
)
from facespan.decomposition.base import ImageTransformer
from facespan.decomposition.inpainting import ImagePrior, fit_prior, inpaint_images
from facespan.decomposition.masks import convert_mask, split_masked_array
from facespan.decomposition.solvers import lines, online
from facespan.decomposition.solvers.initialization import orthonormalize_columns
from facespan.decomposition.solvers.lines import LineFit, Side
from facespan.decomposition.solvers.problem import SolverOptions
from facespan.decomposition.solvers.updates import SOLVERS

_MASKED_ROUNDS, _PRIOR_IMAGES = 3, 100


class BilateralNMF(ImageTransformer):
    """(2D)²NMF: the features of an image A are LᵀAR, with L and R found by NMF.

    Parameters
    ----------
    n_components : d, or (d, r)
        Columns of L and of R. Neither can pass the image's side, and is cut to it.
    orthogonalize : bool
        Replace each basis by an orthonormal one of the same span, which recognises better.
    image_shape : (height, width), optional
        Needed only for flat rows.
    solver : "hals" or "mu"
        Accelerated HALS, or the paper's multiplicative updates.
    init : "bumps", "nndsvd", "random" or None
        None takes bumps for smooth images, the start of `NMF` for rough ones, and the paper's
        random start for "mu".
    tol, max_iter
        When to stop, as for `NMF`.
    n_passes : int
        Passes over all the images, after the fit on a sample of their lines.
    random_state : int, RandomState or None
        None gives the same result in every run.

    Attributes
    ----------
    row_basis_ : L, (height × d)
    column_basis_ : R, (width × r)
    n_components_ : (d, r)
    n_iter_ : the steps of the slowest factorisation
    """

    _non_negative = True
    _prior: ImagePrior | None = None
    n_features_in_: int

    def __init__(
        self,
        n_components: int | tuple[int, int] = 20,
        *,
        orthogonalize: bool = True,
        image_shape: tuple[int, int] | None = None,
        solver: str = "hals",
        init: str | None = None,
        tol: float = 3e-4,
        max_iter: int = 200,
        n_passes: int = 1,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.orthogonalize = orthogonalize
        self.image_shape = image_shape
        self.solver = solver
        self.init = init
        self.tol = tol
        self.max_iter = max_iter
        self.n_passes = n_passes
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, mask: Any = None) -> Self:
        """Learn the two bases from a stack of images, which may be a NumPy masked array.

        With a mask, the images must fit in memory.

        Parameters
        ----------
        X : array of shape (n_images, height, width)
            RGB stacks are converted, and flat rows need `image_shape`.
        y : None
            Ignored.
        mask : array, optional
            True where a pixel is observed, or weights; of the shape of X or of one image.
        """
        images, weights = self._read_masked(X, mask, reset=True)
        self._is_online, filled = False, images
        if weights is not None:  # Expectation-maximization, from each pixel's mean.
            xp = get_namespace(images)
            sums, totals = xp.sum(weights * images, axis=0), xp.sum(weights, axis=0)
            means = (sums + 1e-3 * xp.sum(sums) / xp.sum(totals)) / (totals + 1e-3)
            filled = weights * images + (1 - weights) * means
        for round_index in range(1 if weights is None else _MASKED_ROUNDS):
            filled = self._inpaint(images, weights) if round_index else filled
            self._scatters: dict[int, list[online.Scatter]] = {}
            self._fit(filled)
            sample = filled[:: -(-filled.shape[0] // _PRIOR_IMAGES), ...]
            learn_prior = partial(fit_prior, left=self.row_basis_, right=self.column_basis_)
            self._prior = apply_to_sample(learn_prior, sample, seed=0)
        return self

    def transform(self, X: Any, *, mask: Any = None) -> Array:
        """One flat row of features for each image. Pixels that `mask` hides are first filled in.

        Parameters
        ----------
        X : array of shape (n_images, height, width)
            RGB stacks are converted, and flat rows need `image_shape`.
        mask : array, optional
            True where a pixel is observed, or weights; of the shape of X or of one image.
        """
        images, weights = self._read_masked(X, mask, reset=False)
        return self._project(images if weights is None else self._inpaint(images, weights))

    def fit_transform(self, X: Any, y: Any = None, *, mask: Any = None) -> Array:
        """`fit`, and then `transform`.

        Parameters
        ----------
        X : array of shape (n_images, height, width)
            RGB stacks are converted, and flat rows need `image_shape`.
        y : None
            Ignored.
        mask : array, optional
            True where a pixel is observed, or weights; of the shape of X or of one image.
        """
        return self.fit(X, mask=mask).transform(X, mask=mask)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Fit these images and all since the last `fit`, its own included. Only sums are kept.

        Parameters
        ----------
        X : array of shape (n_images, height, width)
            RGB stacks are converted, and flat rows need `image_shape`.
        y : None
            Ignored.
        """
        earlier = getattr(self, "_scatters", {})
        images = validate_images(self, X, reset=not earlier)
        if max(images.shape[1:]) > lines.MAX_SCATTER_LENGTH:
            raise ValueError(
                f"partial_fit takes images of up to {lines.MAX_SCATTER_LENGTH:,} pixels a side, "
                f"got {tuple(images.shape[1:])}. For flat rows, give image_shape; or else use fit."
            )
        self._scatters, self._is_online = earlier, True
        return self._fit(images)

    def inverse_transform(self, X: Array) -> Array:
        """The (n × height × width) images that come closest to having these features.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        features = to_floats(X if is_foreign(X) else get_namespace(X).asarray(X))
        if features.ndim != 2 or features.shape[1] != self._n_features_out:
            raise ValueError(
                f"Expected rows of {self._n_features_out} features, got shape {features.shape}."
            )
        xp = get_namespace(features)
        left, right = (
            xp.linalg.pinv(convert_like(basis, features))
            for basis in (self.row_basis_, self.column_basis_)
        )
        return left.T @ xp.reshape(features, (-1, *self.n_components_)) @ right

    def basis_images(self) -> Array:
        """(d × r × height × width): the outer products of L's columns with R's."""
        check_is_fitted(self)
        return self.row_basis_.T[:, None, :, None] * self.column_basis_.T[None, :, None, :]

    def _read_masked(self, X: Any, mask: Any, reset: bool) -> tuple[Array, Array | None]:
        """The images, with zeros where they are hidden, and weights of at most 1."""
        X, mask = split_masked_array(X, mask)
        images = validate_images(self, X, reset=reset)
        if mask is None:
            return images, None
        images = to_floats(images if is_foreign(images) else np.asarray(images[:]))
        xp, shape = get_namespace(images), tuple(np.shape(mask))
        if shape == (images.shape[0], self.n_features_in_):
            mask = get_namespace(mask).reshape(mask, images.shape)
        elif len(shape) == 4:  # A color pixel is observed only if all its channels are.
            mask = np.min(mask, axis=3)
        weights = convert_mask(mask, images)
        check_values(
            images := xp.where(weights > 0, images, convert_like(0, images)), non_negative=reset
        )
        return images, weights / xp.max(weights)

    def _inpaint(self, images: Array, weights: Array) -> Array:
        if (prior := self._prior) is None:
            raise ValueError("A mask needs `fit`, since `partial_fit` keeps no mean image.")

        def inpaint_chunk(chunk: slice) -> Array:
            return inpaint_images(images[chunk, ...], weights[chunk, ...], prior)

        return get_namespace(images).concat(map_threads(inpaint_chunk, list_chunks(images)))

    def _fit(self, images: Array) -> Self:
        d, r = map(min, check_pair("n_components", self.n_components), images.shape[1:])
        self.n_iter_ = 0
        self.row_basis_, self.column_basis_ = self._fit_bases(images, Side(1, d), Side(2, r))
        self.n_components_ = (d, r)
        self._n_features_out = prod(self.n_components_)
        return self

    def _fit_bases(self, images: Array, left: Side, right: Side) -> list[Array]:
        return [self._finalize_basis(fit) for fit in self._factorize(images, [left, right])]

    def _finalize_basis(self, fit: LineFit) -> Array:
        return orthonormalize_columns(fit.basis.T) if self.orthogonalize else fit.basis.T

    def _factorize(self, images: Array, sides: list[Side]) -> list[LineFit]:
        options = SolverOptions(
            check_choice("solver", self.solver, SOLVERS),
            check_number("tol", self.tol),
            check_integer("max_iter", self.max_iter),
        )
        init = check_choice("init", self.init, lines.STARTS)
        passes = check_integer("n_passes", self.n_passes, minimum=0)
        seed = derive_seed(self.random_state)
        stage = sides[0].axis  # The serial method has two stages, each with sums of its own.
        if self._is_online:
            totals = online.compute_scatters(images, sides)
            if stage in self._scatters:
                totals = list(map(add, self._scatters[stage], totals))
            fits = online.fit_sides(totals, sides, options, init, seed)
        else:
            fits = lines.fit_sides(images, sides, options, init, seed, passes)
            totals = [
                online.Scatter.from_fit(fit, images.shape[0])
                for fit in fits
                if fit.scatter is not None
            ]
        self._scatters[stage] = totals
        self.n_iter_ = max(self.n_iter_, *(fit.steps for fit in fits))
        return fits

    def _get_projection(self) -> partial[Array]:
        return partial(project, left=self.row_basis_, right=self.column_basis_)
