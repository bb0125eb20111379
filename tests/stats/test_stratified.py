import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score

from voirdire.stats.agreement import quantile_distance
from voirdire.stats.stratified import mean_item_correlation, stratified_balanced_accuracy, stratified_spearman

GROUPS, ITEMS = np.tile(np.arange(4), 50), np.repeat(np.arange(50), 4)


def test_balanced_accuracy_is_the_mantel_haenszel_mean_of_the_groups():
    rng = np.random.default_rng(0)
    labels, weights = rng.random(200) < np.array([0.2, 0.5, 0.9, 1])[GROUPS], rng.integers(1, 4, 200)
    verdicts = labels ^ (rng.random(200) < 0.1 * (1 + GROUPS))
    parts = [
        (labels[kept], verdicts[kept], weights[kept]) for kept in (group == GROUPS for group in range(3))
    ]
    expected = np.average(
        [balanced_accuracy_score(y, v, sample_weight=w) for y, v, w in parts],
        weights=[w[y].sum() * w[~y].sum() / w.sum() for y, _, w in parts],
    )
    found = stratified_balanced_accuracy(verdicts, labels, GROUPS, ITEMS, weights=weights)
    assert found.value == pytest.approx(expected) and found.low < expected < found.high


def test_spearman_is_the_mean_of_equal_groups_without_ties():
    rng = np.random.default_rng(1)
    labels = 3 * GROUPS + rng.normal(size=200)
    verdicts = labels + rng.normal(size=200)
    each = [stats.spearmanr(verdicts[group == GROUPS], labels[group == GROUPS])[0] for group in range(4)]
    assert stratified_spearman(verdicts, labels, GROUPS, ITEMS).value == pytest.approx(np.mean(each))


@pytest.mark.parametrize(
    ("estimator", "chance"), [(stratified_balanced_accuracy, 0.5), (stratified_spearman, 0)]
)
def test_one_verdict_for_each_group_is_chance_and_one_label_for_each_is_undefined(estimator, chance):
    constant, varied = GROUPS % 2, ITEMS % 3 == 0
    found = estimator(constant, varied, GROUPS, ITEMS)
    assert found.low < found.value == chance < found.high
    assert estimator(varied, constant, GROUPS, ITEMS).value is None
    assert estimator([], [], [], []).value is None


@pytest.mark.parametrize(("ranks", "oracle"), [(True, stats.spearmanr), (False, stats.pearsonr)])
def test_the_mean_correlation_within_items_matches_scipy(ranks, oracle):
    first, reference = np.random.default_rng(2).random((2, 50, 4)).round(1) + np.arange(50)[:, None]
    first[0], reference[1] = 0.3, 0.7
    expected = [0, *(oracle(one, other)[0] for one, other in zip(first[2:], reference[2:], strict=True))]
    found = mean_item_correlation(first.ravel(), reference.ravel(), ITEMS, ranks=ranks)
    assert (found.value, found.n) == (pytest.approx(np.mean(expected), abs=1e-6), 49)
    assert mean_item_correlation([1, 2], [1, 2], [0, 0], ranks=ranks).value is None


def test_quantile_distance_matches_scipy():
    x, y, weights = np.random.default_rng(3).integers(1, 9, (3, 40)).astype(float)
    assert quantile_distance(x, y, weights) == pytest.approx(
        stats.wasserstein_distance(x, y, weights, weights)
    )
