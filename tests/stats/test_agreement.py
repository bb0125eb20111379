import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from benchmarks import intervals
from voirdire.stats import agreement
from voirdire.stats.agreement import auc, placements
from voirdire.stats.estimate import Estimate, bonferroni_widen, negated
from voirdire.stats.resampling import (
    bootstrap_totals,
    bootstrap_with_prior,
    cluster_index,
    cluster_sums,
    pseudo_sizes,
    random_groups,
    rate,
    resample,
)

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)


def rows_of(values):
    row = st.tuples(values, values, st.integers(0, 5), st.integers(1, 4))
    return st.lists(row, min_size=1, max_size=30).map(lambda rows: np.array(rows, dtype=float).T)


def same(estimate, expected):
    if np.isnan(expected):
        assert estimate.value is None
    else:
        assert estimate.value == pytest.approx(expected, abs=1e-9)
        assert estimate.low <= estimate.value <= estimate.high


@quick
@given(rows_of(st.integers(0, 1)))
@pytest.mark.filterwarnings("ignore")
def test_binary_metrics_match_scikit_learn(rows):
    said, true, clusters, weights = rows
    found = agreement.binary_agreement(said, true, clusters, weights=weights)
    by_weight = {"sample_weight": weights}
    both = len(set(true)) == 2
    same(
        found["balanced_accuracy"],
        metrics.balanced_accuracy_score(true, said, **by_weight) if both else np.nan,
    )
    same(found["accuracy"], metrics.accuracy_score(true, said, **by_weight))
    same(found["kappa"], metrics.cohen_kappa_score(true, said, labels=[0, 1], **by_weight))
    same(found["f1"], metrics.f1_score(true, said, zero_division=np.nan, **by_weight))
    for name, side in (("recall_met", 1), ("recall_unmet", 0)):
        same(found[name], metrics.recall_score(true, said, pos_label=side, zero_division=np.nan, **by_weight))
    same(found["leniency"], np.average(said - true, weights=weights))


@quick
@given(rows_of(st.integers(1, 5)))
@pytest.mark.filterwarnings("ignore")
def test_numeric_metrics_match_scipy_on_repeated_rows(rows):
    said, true, clusters, weights = rows
    found = agreement.numeric_agreement(said, true, clusters, weights=weights, span=4)
    x, y = (np.repeat(column, 2 * weights.astype(int)) for column in (said, true))
    same(found["spearman"], stats.spearmanr(x, y).statistic)
    # On two equal points, scipy 1.14 gives 0 where there is no correlation to give.
    same(found["pearson"], stats.pearsonr(x, y).statistic if np.ptp(x) and np.ptp(y) else np.nan)
    same(
        found["quadratic_kappa"], metrics.cohen_kappa_score(x, y, labels=[1, 2, 3, 4, 5], weights="quadratic")
    )
    same(found["mae"], metrics.mean_absolute_error(y, x))
    same(found["leniency"], np.mean(x - y))


@quick
@given(rows_of(st.integers(0, 6)))
def test_auc_matches_scikit_learn(rows):
    scores, other, clusters, weights = np.hstack([rows, [[3, 3], [0, 6], [0, 0], [1, 1]]])
    truths = 1.0 * (other > 2)
    found = resample(placements(scores, truths, weights), clusters, weights).estimate(auc)
    same(found, metrics.roc_auc_score(truths, scores, sample_weight=weights))


def test_reweighting_moves_spearman_and_auc_as_computing_them_again_does():
    rng = np.random.default_rng(0)
    x = rng.integers(1, 6, 200).astype(float)
    y, ones = (x + rng.normal(size=200)).round(), np.ones(200)
    nudged = 1 + 1e-4 * rng.normal(size=200)
    for tally, statistic, target in (
        (agreement.rank_moments, agreement.spearman, y),
        (placements, auc, 1.0 * (y > 3)),
    ):
        before, predicted = statistic(np.array([ones, nudged]) @ tally(x, target, ones).rows)
        (again,) = statistic(nudged[None] @ tally(x, target, nudged).rows)
        assert predicted - before == pytest.approx(again - before, rel=0.01)


def test_macro_is_the_mean_over_groups_with_both_classes():
    rng = np.random.default_rng(1)
    true, said, groups = rng.integers(2, size=300), rng.integers(2, size=300), rng.integers(4, size=300)
    true[groups == 3] = 1
    each = [metrics.balanced_accuracy_score(true[groups == g], said[groups == g]) for g in range(3)]
    found = agreement.macro_balanced_accuracy(said, true, groups, np.arange(300) // 3)
    same(found, np.mean(each))
    assert found.n == (groups < 3).sum()


def test_twenty_rows_that_all_agree_give_real_width():
    items, binary, scores = np.arange(20), np.arange(20) % 2, np.arange(20) % 5 + 1
    found = [
        agreement.agreement("balanced_accuracy", binary, binary, items),
        agreement.agreement("spearman", scores, scores, items),
        agreement.agreement("pearson", scores, scores, items),
        rate(np.ones(20), items),
    ]
    assert all(each.value == pytest.approx(1) and 0.6 < each.low < 0.92 for each in found)
    assert agreement.numeric_agreement([3] * 20, [3] * 20, items, span=4)["mae"].high > 0.1


def test_copies_of_a_row_within_its_item_add_no_certainty():
    hits = np.arange(40) % 4 > 0
    once, often = rate(hits, np.arange(40)), rate(np.repeat(hits, 50), np.repeat(np.arange(40), 50))
    assert (often.low, often.high) == pytest.approx((once.low, once.high), abs=0.015)


def test_a_pseudo_cluster_is_an_item_until_many_items_show_smaller_clumps():
    held = [(0, 0), (10, 1), (20, 1), (200, 1), (200, 6), (200, 20)]
    counts = np.array([(np.arange(200) < holders) * clump for holders, clump in held], dtype=float).T
    assert pseudo_sizes(counts, np.full(6, 20.0)).tolist() == [20, 20, 10, 1, 6, 20]


@pytest.mark.parametrize("errors", [0, 3])
def test_thirty_large_items_with_rare_errors_keep_the_width_of_one_item_wrong_throughout(errors):
    hits, items = np.arange(600) >= errors, np.arange(600) % 30
    assert rate(hits, items).low < 0.93


def test_a_few_heavy_rows_that_agree_leave_the_rate_open():
    found = rate(np.ones(1010), np.arange(1010), weights=[1] * 1000 + [900] * 10)
    assert found.low < 0.9


def test_a_paired_difference_is_narrower_than_either_interval_when_errors_are_shared():
    rng = np.random.default_rng(2)
    true, items = rng.integers(2, size=1000), np.arange(1000)
    first = true ^ (rng.random(1000) < 0.3)
    second = np.where(rng.random(1000) < 0.05, 1 - true, first)
    found = agreement.paired_difference("balanced_accuracy", first, second, true, items)
    same(found, metrics.balanced_accuracy_score(true, first) - metrics.balanced_accuracy_score(true, second))
    alone = agreement.agreement("balanced_accuracy", first, true, items)
    assert found.low > 0 and found.high - found.low < (alone.high - alone.low) / 2


def test_error_overlap_is_the_share_of_either_judges_errors_that_both_make():
    assert agreement.error_overlap([1, 1, 0, 0, 1], [1, 0, 1, 0, 0], range(5)).value == 0.25
    assert agreement.error_overlap([0, 0], [0, 0], range(2)).value is None


def test_no_rows_give_no_value():
    assert agreement.agreement("spearman", [], [], []) == Estimate(None)
    assert agreement.paired_difference("kappa", [], [], [], []) == Estimate(None)
    assert set(agreement.numeric_agreement([], [], []).values()) == {Estimate(None)}
    assert set(agreement.binary_agreement([], [], []).values()) == {Estimate(None)}
    assert agreement.paired_difference("spearman", [], [], [], []) == Estimate(None)
    assert agreement.rate_difference([], [], []) == rate([], []) == Estimate(None)


def test_draws_of_many_distinct_items_keep_their_spread_and_a_rare_count_stays_positive():
    rng = np.random.default_rng(3)
    sums = cluster_sums(np.column_stack([rng.random(9000), np.arange(9000) < 2]), np.arange(9000) % 3000)
    draws = bootstrap_totals(sums, rng)
    assert draws.mean(axis=0) == pytest.approx(sums.sum(axis=0), rel=0.05)
    assert draws.std(axis=0) == pytest.approx(np.sqrt((sums**2).sum(axis=0)), rel=0.08)
    assert draws.min() > 0


def test_intervals_turn_round_and_stretch():
    assert negated(Estimate(1, 0, 3)) == Estimate(-1, -3, 0)
    assert bonferroni_widen(Estimate(0, -1.96, 1.96), 10).high == pytest.approx(
        stats.norm.isf(0.0025), abs=1e-3
    )


@pytest.mark.parametrize(
    "name",
    [
        "binary, 20 rows, 3% of items all wrong",
        "binary, 10% error",
        "binary, weighted labels",
        "1-5, moderate judge",
    ],
)
def test_intervals_cover_the_truth_with_thirty_items(name, monkeypatch):
    monkeypatch.setattr(intervals, "TRUTH_ITEMS", 30_000)
    scenario = intervals.SCENARIOS[name]
    truths = scenario(np.random.default_rng(0), 30_000)
    # 150 runs put a true 95% above 0.90 all but once in 200 times.
    assert min(intervals.coverage(scenario, 30, 150, truths).values()) >= 0.90


def test_intervals_cover_the_truth_where_a_few_large_items_hold_most_rows_and_errors():
    def estimate(rng, items):
        verdicts, labels, clusters, _ = intervals.uneven_rows(rng, items)
        return {"found": agreement.agreement("balanced_accuracy", verdicts, labels, clusters)}

    # Pseudo-clusters of the mean item's size cover 87%.
    assert (
        intervals.coverage(estimate, 100, 300, estimate(np.random.default_rng(0), 100_000))["found"] >= 0.92
    )


def test_a_prior_adds_half_of_each_pseudo_cluster_to_the_totals():
    draws = bootstrap_with_prior(np.array([[3.0, 0], [1, 0]]), np.array([[0, 2.0]]), seed=0)
    assert draws.mean(axis=0) == pytest.approx([4, 1], rel=0.1)


def test_random_groups_keep_a_cluster_whole_and_are_of_equal_size():
    index, count = cluster_index(np.repeat(list("abcdef"), 2))
    group = random_groups(index, count, 3, np.random.default_rng(0))
    assert (group[::2] == group[1::2]).all() and np.bincount(group).tolist() == [4, 4, 4]
