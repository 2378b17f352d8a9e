import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_curve

from facespan import InputError, metrics
from facespan.metrics import verification

tied = st.lists(st.integers(-4, 8), min_size=1, max_size=40).map(np.array)


def count_errors(genuine, impostor, threshold):
    return np.mean(impostor >= threshold), np.mean(genuine < threshold)


@given(tied, tied, st.integers(-10, 20))
def test_rates_match_direct_count(genuine, impostor, twice):
    rates = metrics.error_rates(genuine, impostor, twice / 2)
    assert (rates.fmr, rates.fnmr) == count_errors(genuine, impostor, twice / 2)


@given(tied, tied)
def test_equal_error_threshold_is_optimal(genuine, impostor):
    actual = metrics.equal_error(genuine, impostor)
    assert (actual.fmr, actual.fnmr) == count_errors(genuine, impostor, actual.threshold)
    gaps = [abs(np.subtract(*count_errors(genuine, impostor, index))) for index in range(-5, 10)]
    assert abs(actual.fmr - actual.fnmr) == pytest.approx(min(gaps))


@given(tied, tied, st.sampled_from([3, 1000]))
def test_curve_matches_scikit_learn(genuine, impostor, part):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(verification, "_BATCH_SIZE", part)
        curve = metrics.curve(genuine, impostor)
    for threshold, *rates in zip(curve.thresholds, curve.fmr, curve.fnmr, strict=True):
        assert tuple(rates) == count_errors(genuine, impostor, threshold)
    labels = np.arange(len(genuine) + len(impostor)) < len(genuine)
    fpr, tpr, _ = roc_curve(labels, np.r_[genuine, impostor], drop_intermediate=False)
    # Along either curve fpr + tpr only rises, so each of their points can be looked up on ours.
    along = (curve.fmr + 1 - curve.fnmr)[::-1]
    np.testing.assert_allclose(np.interp(fpr + tpr, along, curve.fmr[::-1]), fpr, atol=1e-12)


@given(tied, st.floats(0, 1))
def test_threshold_for_rate_is_tight(scores, rate):
    index = metrics.threshold_for_fmr(scores, rate)
    assert np.mean(scores >= index) <= rate
    assert rate == 1 or np.mean(scores >= scores[scores < index].max()) > rate
    index = metrics.threshold_for_fnmr(scores, rate)
    assert np.mean(scores < index) <= rate
    assert rate == 1 or np.mean(scores <= index) > rate


def test_nan_is_counted_apart():
    rates = metrics.error_rates([1, np.nan, 0], [np.nan, np.nan, 1, 0, 0, 0], 0.5)
    assert (rates.fnmr, rates.fmr, rates.failures_to_acquire, rates.ter) == (0.5, 0.25, 3, 0.75)


def test_empty_scores_raise():
    with pytest.raises(InputError, match="no genuine"):
        metrics.curve([np.nan], [1])
    with pytest.raises(InputError, match="no impostor"):
        metrics.curve([1], [])


def test_identification():
    scores = np.array([[9, 1, 0], [5, 5, 0], [3, 2, 1], [np.nan] * 3, [1, 7, 0], [0, 1, 2]])
    truth = np.array([0, 1, 2, 0, -1, -1])
    assert metrics.ranks(scores, truth).tolist() == [1, 2, 3, np.inf]
    assert metrics.cmc(scores, truth).tolist() == [0.25, 0.5, 0.75]
    assert metrics.open_set_rates(scores, truth, 7) == (0.5, 0.75)
    assert metrics.open_set_rates(scores, truth, 10) == (0, 1)
    assert 2 < metrics.threshold_for_fpir(scores[4:], 0.5) < 2.001


def test_intervals_resample_people_not_scores():
    errors = np.arange(2000) < 400
    clustered = metrics.rate_interval(errors, np.arange(2000) // 100)
    spread = metrics.rate_interval(errors, np.arange(2000))
    assert clustered[0] < 0.1 and clustered[1] > 0.3
    assert spread == pytest.approx(0.2 + np.array([-1.96, 1.96]) * np.sqrt(0.16 / 2000), abs=0.003)
    assert metrics.rate_interval(np.zeros(100), np.arange(100))[1] > 0.03


def test_interval_of_the_eer_matches_a_direct_bootstrap(rng):
    genuine, impostor = (
        rng.normal(2, 1, (30, 8)) + rng.normal(0, 0.7, (30, 1)),
        rng.normal(0, 1, (30, 60)),
    )
    people = [np.indices(scores.shape)[0].ravel() for scores in (genuine, impostor)]
    direct = [
        metrics.equal_error(genuine[d], impostor[d]).hter for d in rng.integers(30, size=(600, 30))
    ]
    actual = metrics.eer_interval(genuine.ravel(), impostor.ravel(), *people)
    assert actual == pytest.approx(np.quantile(direct, [0.025, 0.975]), abs=0.012)
