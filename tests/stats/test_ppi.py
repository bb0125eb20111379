import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.ranking import (
    FAVOURED,
    ORDERS,
    SETUPS,
    corrected_coverage,
    corrected_order,
    corrected_pairs_coverage,
    corrected_pairs_order,
)
from voirdire.stats.ppi import LabelledRows, corrected_mean


def simulated(rows, labels, errors, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.random(rows) < 0.4
    judged = (truth ^ (rng.random(rows) < errors)) * 1.0
    label = np.where(np.arange(rows) < labels, truth, np.nan)
    return LabelledRows(np.arange(rows), np.ones(rows), judged, label, np.ones(rows))


@pytest.mark.parametrize(("labels", "errors"), [(30, 0.1), (800, 0.02), (800, 0.3), (800, 0.9), (2500, 0.05)])
def test_agrees_with_ppi_python(labels, errors):
    from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    rows = simulated(4000, labels, errors)
    theirs = (rows.label[:labels], rows.judged[:labels], rows.judged[labels:])
    found = corrected_mean(rows).score
    assert found.value == pytest.approx(np.ravel(ppi_mean_pointestimate(*theirs))[0], abs=1e-9)
    if labels > 100:
        assert (found.low, found.high) == pytest.approx(np.ravel(ppi_mean_ci(*theirs, alpha=0.05)), abs=1e-3)


@pytest.mark.parametrize("setup", SETUPS, ids=lambda setup: setup.name)
def test_covers_the_truth_with_a_simulated_judge_that_favours_one_system(setup):
    found = corrected_coverage(setup, runs=25)
    assert found["coverage"] >= 0.93
    assert corrected_coverage(setup, runs=400, systems=[FAVOURED])["coverage"] >= 0.93
    assert found["judge alone, favoured"] < 0.1
    assert found["over labels alone"] < (1.05 if setup.errors == 0.5 else 0.85)


def test_bradley_terry_scores_are_corrected_too():
    found = corrected_pairs_coverage(runs=10)
    assert found["coverage"] >= 0.93
    assert found["over labels alone"] < 0.85


def test_the_labels_that_it_asks_for_reach_about_the_wanted_width():
    widths = []
    for seed in range(20):
        more = corrected_mean(simulated(5000, 100, 0.15, seed)).variance.more_labels(0.06)
        score = corrected_mean(simulated(5000, 100 + more, 0.15, seed)).score
        widths.append(score.high - score.low)
    assert np.mean(widths) == pytest.approx(0.06, rel=0.1)
    assert corrected_mean(simulated(200, 100, 0.15)).variance.more_labels(0.06) is None
    assert corrected_mean(simulated(200, 100, 0.15)).variance.more_labels(0.5) == 0


values = st.sampled_from([0.0, 0.25, 1.0])
some_rows = st.lists(
    st.tuples(
        st.sampled_from([-2.0, 0.5, 1.0]), values | st.just(np.nan), values, st.sampled_from([0.1, 1.0])
    ),
    min_size=6,
    max_size=20,
)


@given(some_rows, st.integers(3, 20))
@settings(max_examples=100, deadline=None, derandomize=True)
def test_the_interval_has_width_and_full_labels_give_their_own_score(extra, labelled):
    share, judged, truth, chance = (np.array(column) for column in zip(*extra, strict=True))
    share[:3] = 1
    item = np.arange(len(share)) % 3
    found = corrected_mean(
        LabelledRows(item, share, judged, np.where(np.arange(len(item)) < labelled, truth, np.nan), chance)
    )
    assert found.score.low <= found.score.value <= found.score.high
    assert found.score.high - found.score.low > 0.05
    whole = corrected_mean(LabelledRows(item, share, judged, truth, np.ones_like(share)))
    assert whole.score.value == pytest.approx(share @ truth / share.clip(0).sum())


@pytest.mark.parametrize(
    "name", ["2 equal, 15 and 300 labels", "2 equal, unequal chances", "2 equal, one skips hard items"]
)
def test_equal_systems_are_seldom_split_though_the_simulated_judge_flatters_one(name):
    assert corrected_order(runs=150, **ORDERS[name])["any false lead"] <= 0.08


def test_corrected_differences_cover_and_find_true_leads():
    found = corrected_order(runs=80, **ORDERS["4 spread, 100 labels each"])
    assert min(found["difference holds"], found["with the flattered"]) >= 0.93
    assert found["true leads found"] > 0.5
    assert corrected_pairs_order([0] * 4, 120, runs=15)["difference holds"] >= 0.9
