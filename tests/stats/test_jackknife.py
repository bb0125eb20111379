import numpy as np
import pytest
from scipy import stats

from voirdire.stats.resampling import jackknife, rate_change


def of_mean(values, comparisons=1):
    left_out = (values.sum() - values) / (len(values) - 1)
    return jackknife(values.mean(), list(left_out), len(values), comparisons)


def test_for_a_mean_it_is_the_t_interval():
    values = np.random.default_rng(0).normal(0, 10, 40)
    found = of_mean(values)
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval(), abs=1e-3
    )
    wide = stats.ttest_1samp(values, 0).confidence_interval(0.99)
    assert of_mean(values, comparisons=5).low == pytest.approx(wide.low, abs=1e-3)


def test_a_few_changes_one_way_are_no_proof():
    assert of_mean(np.repeat([-1.0, 0.0], [4, 96])).high > 0
    assert of_mean(np.repeat([-1.0, 0.0], [12, 88])).high < 0


def test_a_small_loss_in_most_of_a_few_large_items_is_seen():
    rng = np.random.default_rng(0)
    old = np.ones(50 * 20)
    change = rate_change(old, old - (rng.random(old.size) < 0.04), np.repeat(np.arange(50), 20))
    assert change.low < -0.04 < change.high < -0.02


@pytest.mark.parametrize(("items", "size"), [(15, 1), (30, 5), (120, 1)])
def test_a_paired_change_is_covered_when_errors_come_in_items(items, size):
    rng = np.random.default_rng(1)
    item = np.repeat(np.arange(items), size)
    covered = 0
    for _ in range(400):
        old, new = (
            rng.random(item.size) < rng.beta(mean * 4, (1 - mean) * 4, items)[item] for mean in (0.8, 0.85)
        )
        change = rate_change(old, new, item)
        covered += change.low <= 0.05 <= change.high
    assert covered / 400 >= 0.93
