"""The report's plots. Each draws on the Matplotlib `ax` that it is given, and returns it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter, PercentFormatter
from numpy.typing import ArrayLike
from scipy.special import ndtri

from facespan.metrics import Curve

_DET_TICKS = np.array([0.0001, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8])
_PERCENT = FuncFormatter(lambda rate, _: f"{100 * rate:g}%")


def plot_det(curve: Curve, ax: Axes, **style: Any) -> Axes:
    """FNMR against FMR on normal-deviate axes. Lower left is better.

    Parameters
    ----------
    curve : Curve
        From `metrics.curve`.
    ax : matplotlib.axes.Axes
        The axes to draw on, which are returned.
    **style
        For `Axes.plot`.
    """
    fmr, fnmr = (ndtri(rates.clip(1e-7, 1 - 1e-7)) for rates in _subsample_curve(curve))
    ax.plot(fmr, fnmr, **style)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(ndtri(_DET_TICKS), [_PERCENT(tick) for tick in _DET_TICKS])
    ax.set(xlim=ndtri([1e-4, 0.8]), ylim=ndtri([1e-3, 0.8]))
    ax.set(xlabel="False match rate (FAR)", ylabel="False non-match rate (FRR)", title="DET")
    return ax


def plot_roc(curve: Curve, ax: Axes, **style: Any) -> Axes:
    """Genuine claims accepted against FMR. Upper left is better.

    Parameters
    ----------
    curve : Curve
        From `metrics.curve`.
    ax : matplotlib.axes.Axes
        The axes to draw on, which are returned.
    **style
        For `Axes.plot`.
    """
    fmr, fnmr = _subsample_curve(curve)
    min_rate = 1 / curve.equal_error.impostor_claims
    ax.plot(fmr.clip(min_rate / 10), 1 - fnmr, **style)
    ax.set(xscale="log", xlim=(min(min_rate, 0.1), 1), title="ROC")
    ax.set(xlabel="False match rate (FAR)", ylabel="Genuine claims accepted")
    ax.xaxis.set(major_formatter=_PERCENT, minor_formatter=NullFormatter())
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def plot_cmc(cmc: ArrayLike, ax: Axes, **style: Any) -> Axes:
    """The fraction of probes whose person is among the first k, for k up to 20.

    Parameters
    ----------
    cmc : array of shape (n_people,)
        From `metrics.cmc`.
    ax : matplotlib.axes.Axes
        The axes to draw on, which are returned.
    **style
        For `Axes.plot`.
    """
    rates = np.asarray(cmc)[:20]
    ax.plot(np.arange(len(rates)) + 1, rates, **{"marker": ".", **style})
    ax.set(xlabel="Rank", ylabel="Probes found by this rank", title="CMC")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def plot_scores(
    genuine: ArrayLike, impostor: ArrayLike, ax: Axes, threshold: float | None = None
) -> Axes:
    """Histograms of genuine and impostor scores, each normalized to a sum of 1.

    Parameters
    ----------
    genuine : array of shape (n_genuine,)
        The scores of true claims.
    impostor : array of shape (n_impostor,)
        The scores of false claims.
    ax : matplotlib.axes.Axes
        The axes to draw on, which are returned.
    threshold : float, optional
    """
    # Some systems mark a failure with the largest float, which no axis can span.
    arrays = [
        scores[~np.isnan(scores)].astype(float).clip(-1e100, 1e100)
        for scores in map(np.asarray, (impostor, genuine))
    ]
    span = min(scores.min() for scores in arrays), max(scores.max() for scores in arrays)
    margin = 1e-9 * max(map(abs, span))
    for scores, name, color in zip(
        arrays, ("Impostor", "Genuine"), ("#d55e00", "#0072b2"), strict=True
    ):
        counts, edges = np.histogram(scores, 50, (span[0] - margin, span[1] + margin))
        ax.stairs(counts / len(scores), edges, fill=True, alpha=0.6, color=color, label=name)
    if threshold is not None and abs(threshold) <= 1e100:
        ax.axvline(threshold, color="black", linestyle="--", linewidth=1, label="Threshold")
    ax.set(xlabel="Score", ylabel="Share of claims")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend()
    return ax


def plot_grid_search(search: Any, ax: Axes) -> Axes:
    """The map of errors from `search_grids`.

    Parameters
    ----------
    search : GridSearch
    ax : matplotlib.axes.Axes
        The axes to draw on, which are returned.
    """
    ax.imshow(search.errors, cmap="YlOrRd", aspect="auto", alpha=0.65)
    for (row, column), error in np.ndenumerate(search.errors):
        if not np.isnan(error):
            best = (search.grids[row], search.ranks[column]) == search.best
            ax.text(
                column,
                row,
                f"{error:.1%}",
                ha="center",
                va="center",
                weight="bold" if best else "normal",
            )
    ax.set_xticks(range(len(search.ranks)), map(str, search.ranks))
    ax.set_yticks(range(len(search.grids)), [f"{rows}×{columns}" for rows, columns in search.grids])
    ax.set(xlabel="Rank r", ylabel="Blocks", title="Cross-validated EER")
    ax.grid(False)
    return ax


def _subsample_curve(curve: Curve) -> tuple[np.ndarray, np.ndarray]:
    """At most a few thousand points, densest at the ends, where the axes stretch."""
    count = len(curve.fmr)
    if count <= 3000:
        return curve.fmr, curve.fnmr
    ends = np.geomspace(1, count, 1000).astype(int) - 1
    kept = np.unique([*ends, *(count - 1 - ends), *range(0, count, count // 1000)])
    return curve.fmr[kept], curve.fnmr[kept]
