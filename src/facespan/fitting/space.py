"""Fitting the linear maps of a feature space."""

from dataclasses import replace

import numpy as np
from sklearn.cluster import KMeans
from sklearn.linear_model import ridge_regression

from facespan._core.grouping import compute_group_means
from facespan._core.probes import to_unit_length
from facespan.fitting.samples import Samples
from facespan.recognition.feature_space import FeatureSpace

_CLUSTERINGS, _PEOPLE_PER_CLUSTER, _MAX_CLUSTERS = 3, 11, 60
_MIN_CLUSTER_SIZE = 5
"""Smaller clusters are dropped, so that no centroid describes one person."""
_ACTIVATION_RIDGE, _QUALITY_RIDGE, _CONDITION_RIDGE = 0.01, 30, 10
_MIN_VARIANCE = 1e-7
"""Relative to the largest. A low-rank last layer leaves axes with less, and they are dropped."""


def fit_space(
    samples: Samples, is_training: np.ndarray, between_weight: float, ridge: float
) -> FeatureSpace:
    """Fit on the rows that `is_training` marks. The three corrections have a weight of 0.

    The whitened scatter is that within people, plus `between_weight` times that between them.
    """
    training = samples.select(is_training)
    clean = training.select(training.is_clean)
    embeddings = to_unit_length(clean.embeddings.copy())
    person_means, people = compute_group_means(clean.people, embeddings)
    residuals = embeddings - person_means[people]
    scatter = residuals.T @ residuals / (len(people) - len(person_means))
    scatter = scatter + between_weight * np.cov(person_means.T)
    variances, axes = np.linalg.eigh(np.cov(to_unit_length(samples.embeddings.copy()).T))
    axes = axes[:, variances > _MIN_VARIANCE * variances[-1]]
    activations, empty = clean.activations[~clean.is_profile], np.zeros(0)
    space = FeatureSpace(
        compute_group_means(clean.datasets[~clean.is_profile], embeddings[~clean.is_profile])[
            0
        ].mean(axis=0),
        axes @ _compute_whitening(axes.T @ scatter @ axes, ridge),
        activations.mean(axis=0),
        _compute_whitening(np.cov(activations.T), _ACTIVATION_RIDGE),
        quality_weights=empty,
        condition_weight=0,
        condition_regression=empty,
        profile_weights=empty,
        profile_credit=0,
        centroids=empty,
        hubness_weight=0,
        hubness_mean=0,
        impostor_deviation=1,
    )
    vectors = space.project_embeddings(training.embeddings)
    rows = training.is_enrollable & (training.datasets == 0)
    scores = vectors[rows] @ vectors[rows].T
    features = space.extract_quality_features(training.embeddings, training.activations)
    # Quality is the cosine with the same photo when it is clean. A profile is clean.
    fidelity = np.vecdot(vectors, space.project_embeddings(training.clean_embeddings))
    is_degraded = ~training.is_clean
    # Half of all the people, so that hubness has one scale in the folds and in the final space.
    clustered_count = len(np.unique(samples.people[samples.is_enrollable])) // 2
    return replace(
        space,
        quality_weights=_regress_features(features, fidelity),
        profile_weights=_regress_features(features, training.is_profile.astype(float)),
        condition_regression=ridge_regression(
            vectors[is_degraded], features[is_degraded, :-3], _CONDITION_RIDGE
        ).T,
        centroids=_fit_centroids(training, vectors, clustered_count),
        impostor_deviation=split_scores(scores, training.people[rows])[1].std(),
    )


def split_scores(scores: np.ndarray, people: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The genuine and the impostor scores in a square matrix of faces."""
    is_same = people[:, None] == people
    return scores[is_same & ~np.eye(len(people), dtype=bool)], scores[~is_same]


def _compute_whitening(scatter: np.ndarray, ridge: float) -> np.ndarray:
    """`ridge` is in mean eigenvalues."""
    values, axes = np.linalg.eigh(scatter)
    return (axes / np.sqrt(values / values.mean() + ridge)).astype(np.float32)


def _regress_features(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    scales = np.r_[np.ones(features.shape[1] - 3), [100] * 3]  # Only directions are shrunk.
    return scales * ridge_regression(features.astype(float) * scales, targets, _QUALITY_RIDGE)


def _fit_centroids(samples: Samples, vectors: np.ndarray, person_count: int) -> np.ndarray:
    rows, centroids = samples.is_enrollable, []
    means = to_unit_length(compute_group_means(samples.people[rows], vectors[rows])[0])
    cluster_count = np.clip(person_count // _PEOPLE_PER_CLUSTER, 1, _MAX_CLUSTERS)
    for seed in range(_CLUSTERINGS):
        chosen = np.random.default_rng(seed).permutation(means)[:person_count]
        clusters = KMeans(cluster_count, n_init=1, random_state=seed).fit(chosen)
        is_large = np.bincount(clusters.labels_, minlength=cluster_count) >= _MIN_CLUSTER_SIZE
        centroids.append(clusters.cluster_centers_[is_large])
    return to_unit_length(np.concatenate(centroids))
