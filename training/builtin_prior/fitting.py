"""Learning the built-in recognizer's prior from samples."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.neural_network import MLPRegressor

from facespan._core.arrays import build_averaging_matrix
from facespan.builtin.condition import Gaussian, Perceptron, extract_condition_features
from facespan.builtin.edges import PARTS
from facespan.builtin.parts import Measurements
from facespan.builtin.prior import Prior, Space
from facespan.builtin.templates import match_blocks


@dataclass(frozen=True)
class Recipe:
    """A part's settings, chosen by cross-validation over the folds that are learned on."""

    dimensions: int
    ridge: float
    """Added to the scatter before it is inverted, in its mean eigenvalues."""
    between: float
    """The weight of the scatter between people, beside that within each."""
    centring: float
    """The share of the mean face that is taken off. All of it would make any two crops with
    another framing than LFW's look alike."""
    expectile: float
    """`shared` is fitted to this expectile, so that it errs high where it is unsure."""
    allowance: float
    """Taken off `shared`, so that clean photos pay next to nothing."""
    margin: float
    """`shared` is then multiplied by this, for the kinds of degradation that it has not seen."""
    chance: float
    """The match that is left when nothing of a face is. It is quality 0."""
    least_shared: float
    """Chosen so that ORL's people, on a plain backdrop, keep the stated rates."""


RECIPES = {
    "outline": Recipe(40, 0.2, 0.0, 0.25, 0.9, 0.4, 1.15, 0.35, 1.7),
    "detail": Recipe(80, 1.0, 0.0, 0.25, 0.9, 0.4, 1.15, 0.2, 1.7),
}
NUDGES = 5
"""So many smallest shifts count as further photos, so that the whitening learns to ignore them."""
GAUSSIAN_RANK = 48


def concatenate_samples(batches):
    return Measurements(
        *(
            {key: np.concatenate([d[key] for d in dicts]) for key in dicts[0]}
            for dicts in zip(*batches, strict=True)
        )
    )


def fit_spaces(actual, names):
    """A prior without its regressions, from measurements of clean photos."""
    person = np.unique(names, return_inverse=True)[1]
    spaces = {part.name: _fit_space(part, actual.views[part.name], person) for part in PARTS}
    clean = {
        name: _fit_gaussian(values, GAUSSIAN_RANK) for name, values in actual.statistics.items()
    }
    return Prior(spaces, clean, {}, {})


def _fit_space(part, views, person):
    recipe, mean_of, counts = (
        RECIPES[part.name],
        build_averaging_matrix(person),
        np.bincount(person),
    )
    projections, origins = [], []
    for block in range(views.shape[2]):
        within, between, means = 0, 0, []
        for mirror in views[:, :, block].swapaxes(0, 1):
            people = (mean_of @ mirror[:, 0]).astype("f")
            rest = (mirror[:, :NUDGES] - people[person, None])[counts[person] > 1]
            rest = rest.reshape(-1, rest.shape[2])
            within += (
                rest.T @ rest / len(rest) / (1 - np.mean(1 / counts[person][counts[person] > 1]))
            )
            between += np.cov(people.T)
            means.append(people.mean(axis=0))
        values, axes = np.linalg.eigh(within + recipe.between * between)
        whitening = axes / np.sqrt(values + recipe.ridge * values.mean())
        leading = np.linalg.eigh(whitening.T @ between @ whitening)[1][:, -recipe.dimensions :]
        projections.append(whitening @ leading)
        origins.append(recipe.centring * np.mean(means, axis=0))
    return Space(np.array(origins, "f"), np.array(projections, "f"), None, np.float32(0))


def _fit_gaussian(values, rank):
    axes, variances = [], []
    for region in values.swapaxes(0, 1):
        spread, directions = np.linalg.eigh(np.cov(region.T))
        axes.append(directions[:, ::-1][:, :rank])
        variances.append(spread[::-1][:rank] + 0.01 * spread.mean())
    return Gaussian(values.mean(axis=0), np.array(axes, "f"), np.array(variances, "f"))


@dataclass
class Observed:
    """What one sample shows of one encoder, under a prior that has not seen its people."""

    features: np.ndarray
    strangers: dict
    """By part: (faces × faces) matches, and NaN between photos of one person."""
    unshifted: dict
    """By part: the mean of those when no block may shift."""
    fidelity: dict
    """By part: each face's match with its clean original."""


def observe(prior, actual, clean_faces, names):
    seen = Observed(extract_condition_features(actual, prior.clean), {}, {}, {})
    for part in PARTS:
        space = prior.spaces[part.name]
        views = space.project_views(actual.views[part.name])
        still = views[:, 0, :, 0]
        vectors = np.ascontiguousarray(still.swapaxes(0, 1))
        usual = np.where(names[:, None] == names, np.nan, 0)
        seen.strangers[part.name] = match_blocks(part, views, vectors) - usual
        rows = still.reshape(len(still), -1)
        seen.unshifted[part.name] = np.nanmean(rows @ rows.T / len(vectors) - usual)
        if clean_faces:
            originals = space.project_views(clean_faces.views[part.name])[:, 0, :, :1]
            pairs = zip(views, originals, strict=True)
            seen.fidelity[part.name] = np.ravel([match_blocks(part, [a], b) for a, b in pairs])
    return seen


def fit_conditions(prior, clean, degraded):
    """`prior` completed, from what the clean and the degraded samples show."""
    spaces, shared, quality = {}, {}, {}
    for name, space in prior.spaces.items():
        recipe = RECIPES[name]
        usual = np.concatenate([observation.strangers[name].ravel() for observation in clean])
        mean, spread = np.nanmean(usual), np.nanstd(usual)
        spaces[name] = replace(
            space,
            strangers=np.array(
                [mean, spread, np.mean([observation.unshifted[name] for observation in clean])], "f"
            ),
        )
        # It is the upper tail that gets strangers named, so a wider spread counts too.
        excess = [
            np.full(len(rows), (np.nanmean(rows) - mean + 2 * (np.nanstd(rows) - spread)) / spread)
            for rows in (observation.strangers[name] for observation in (*clean, *degraded))
        ]
        features = np.concatenate([observation.features for observation in (*clean, *degraded)])
        shared[name] = _fit_perceptron(
            features, recipe.margin * (np.concatenate(excess) - recipe.allowance), recipe.expectile
        )
        judged = [observation for observation in degraded if observation.fidelity]
        features = np.concatenate([observation.features for observation in judged])
        fidelity = np.concatenate([observation.fidelity[name] for observation in judged])
        quality[name] = _fit_perceptron(
            features, (fidelity - recipe.chance) / (1 - recipe.chance), 0.5
        )
    return replace(prior, spaces=spaces, shared=shared, quality=quality)


def _fit_perceptron(features, targets, expectile, members=4, units=32):
    """The mean of several small perceptrons, which is one wider perceptron."""
    center, scale, size = features.mean(axis=0), features.std(axis=0), targets.std()
    inputs, outputs, fits = (features - center) / scale, targets / size, []
    for seed in range(members):
        model = MLPRegressor(hidden_layer_sizes=(units,), alpha=0.03, random_state=seed)
        weights = np.ones(len(outputs))
        for _ in range(25):
            model.partial_fit(inputs, outputs, sample_weight=weights)
            weights = 2 * np.where(outputs > model.predict(inputs), expectile, 1 - expectile)
        fits.append(model)
    hidden = np.concatenate([fit.coefs_[0] for fit in fits], axis=1) / scale[:, None]
    arrays = (
        hidden,
        np.concatenate([fit.intercepts_[0] for fit in fits]) - center @ hidden,
        np.concatenate([fit.coefs_[1][:, 0] for fit in fits]) * size / members,
        np.mean([fit.intercepts_[1] for fit in fits]) * size,
    )
    return Perceptron(*(np.asarray(array, "f") for array in arrays))
