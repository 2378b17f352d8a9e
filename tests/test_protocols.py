import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facespan import InputError, protocols

LABELS = np.repeat([f"s{n}" for n in range(40)], 10)


def test_first_k_follows_the_order_given():
    ((train, test),) = protocols.first_k(list("abacab"), 1)
    assert (train.tolist(), test.tolist()) == ([0, 1, 3], [2, 4, 5])
    with pytest.raises(InputError, match="more than 3"):
        protocols.first_k(list("abacab"), 3)


@given(st.integers(1, 9), st.integers(0, 99))
def test_random_k_is_a_balanced_partition(k, seed):
    first, second = protocols.random_k(LABELS, k, 2, seed)
    assert sorted([*first.train, *first.test]) == list(range(400))
    assert set(np.unique(LABELS[first.train], return_counts=True)[1]) == {k}
    assert not np.array_equal(first.train, second.train)


def test_open_set_keeps_three_groups_of_people_apart():
    for split in protocols.open_set(LABELS, 3, repeats=3):
        enrolled, setting, probed = (set(LABELS[part]) for part in split)
        assert (len(enrolled), len(setting), len(probed - enrolled)) == (24, 8, 8)
        assert not setting & probed
        assert sorted(np.concatenate(split)) == list(range(400))


def count_claims(labels, train, probes):
    genuine = np.isin(labels[probes], labels[train]).sum()
    return genuine, len(probes) * len(set(labels[train])) - genuine


def test_papers_orl_split():
    ((train, *parts),) = protocols.orl_verification(LABELS)
    assert [count_claims(LABELS, train, part) for part in parts] == [(160, 6240), (240, 9360)]


@pytest.mark.parametrize(
    "configuration, trained, evaluated", [(1, [0, 2, 4], 600), (2, [0, 1, 2, 3], 400)]
)
def test_lausanne_has_the_published_claims(configuration, trained, evaluated):
    labels = np.repeat(np.arange(295), 8)
    ((train, *parts),) = protocols.lausanne(labels, configuration, range(25), range(25, 95))
    assert sorted(set(train % 8)) == trained
    # Lausanne counts only the impostors' claims as false ones, not clients claiming each other.
    counts = [(np.sum(labels[part] >= 95), np.sum(labels[part] < 95) * 200) for part in parts]
    assert counts == [(evaluated, 40_000), (400, 112_000)]
