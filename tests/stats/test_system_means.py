import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.stats import kendalltau

from benchmarks.ranking import pairs_run, rank_errors, rubric_run, totals_of
from voirdire.stats.ranking import (
    ItemTotals,
    competition_ranks,
    kendall_tau,
    paired_differences,
    rank_ranges,
    system_means,
    tiers,
)
from voirdire.stats.resampling import rate


def without_gaps(scores):
    item, system = np.nonzero(~np.isnan(scores))
    return ItemTotals(item, system, scores[item, system], np.ones(len(item)), scores.shape[1])


@pytest.mark.parametrize("met", [0, 7, 30])
def test_on_yes_or_no_items_the_interval_is_jeffreys(met):
    (found,) = system_means(totals_of((np.arange(30) < met)[:, None] * 1.0))
    low, high = stats.beta.interval(0.95, met + 0.5, 30.5 - met)
    assert (found.low, found.high) == pytest.approx((min(low, met / 30), max(high, met / 30)))


def test_the_closed_form_matches_the_bootstrap_on_uneven_items():
    rng = np.random.default_rng(0)
    share, size = rng.beta(1, 3, 80), rng.integers(1, 7, 80) * 1.0
    (found,) = system_means(ItemTotals(np.arange(80), np.zeros(80, dtype=int), share * size, size, 1))
    drawn = rate(share, np.arange(80), weights=size)
    assert (found.value, found.low, found.high) == pytest.approx(
        (drawn.value, drawn.low, drawn.high), abs=0.004
    )


def test_a_difference_is_the_paired_t_interval_on_the_shared_items():
    scores = np.random.default_rng(0).random((60, 3))
    scores[:15, 1] = np.nan
    found = paired_differences(without_gaps(scores)).between(0, 1)
    assert (found.low, found.high) == pytest.approx(stats.ttest_rel(*scores[15:, :2].T).confidence_interval())


def test_systems_that_share_no_item_are_compared_unpaired():
    scores = np.random.default_rng(0).random((80, 2))
    scores[:40, 0] = scores[40:, 1] = np.nan
    a, b = scores[40:, 0], scores[:40, 1]
    found = paired_differences(without_gaps(scores))
    assert found.lead[0, 1] == pytest.approx(a.mean() - b.mean())
    assert found.error[0, 1] == pytest.approx(np.hypot(stats.sem(a), stats.sem(b)))


def test_uneven_items_give_the_error_of_a_ratio():
    rng = np.random.default_rng(0)
    size = rng.integers(1, 7, (50, 2)) * 1.0
    won = size * rng.random((50, 2))
    pulls = (won - won.sum(axis=0) / size.sum(axis=0) * size) / size.sum(axis=0)
    item, system = (index.ravel() for index in np.indices(size.shape))
    found = paired_differences(ItemTotals(item, system, won.ravel(), size.ravel(), 2))
    assert found.error[0, 1] ** 2 == pytest.approx(((pulls[:, 0] - pulls[:, 1]) ** 2).sum() * 50 / 49)


@pytest.mark.parametrize(("run", "runs"), [(rubric_run, 400), (pairs_run, 40)])
def test_identical_systems_are_seldom_split_and_ranks_hold_together(run, runs):
    found = rank_errors(run, 100, runs)
    assert found["split"] <= 0.05
    assert found["all ranks hold"] >= 0.95
    assert found["scores hold"] >= 0.92


@given(st.integers(1, 40), st.lists(st.floats(-1, 1), min_size=2, max_size=8), st.sampled_from([0, 0.3]))
@settings(max_examples=60, deadline=None, derandomize=True)
def test_ranks_and_tiers_are_consistent(items, levels, noise):
    scores = np.minimum(levels + np.random.default_rng(0).normal(0, noise, (items, len(levels))), 1)
    estimates, differences = system_means(totals_of(scores)), paired_differences(totals_of(scores))
    if items == 1:
        assert all(e.low is None and e.high is None for e in estimates)
    else:
        assert all(e.low <= e.value <= e.high and e.low < e.high for e in estimates)
    points, ahead = scores.mean(axis=0), differences.ahead(differences.pairs)
    best, worst = rank_ranges(ahead)
    assert ((best <= competition_ranks(points)) & (competition_ranks(points) <= worst)).all()
    tier = tiers(points, ahead)
    assert not (ahead & (tier[:, None] >= tier)).any()
    assert all(ahead[np.ix_(tier == t, tier == t + 1)].any() for t in range(1, tier.max()))


@pytest.mark.parametrize("seed", range(5))
def test_kendalls_tau_matches_scipy_with_ties(seed):
    one, other = np.random.default_rng(seed).integers(4, size=(2, 9)).astype(float)
    assert kendall_tau(one, other) == pytest.approx(kendalltau(one, other).statistic)
    assert np.isnan(kendall_tau(one, np.ones(9)))
