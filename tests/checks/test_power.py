"""Counts of items, and detectable gaps, are for 80% power. benchmarks/power.py has the larger simulation."""

import numpy as np
import pytest
from scipy import stats

from tests.checks.ranking.helpers import answers, ranked
from voirdire.checks.builders import items_to_settle
from voirdire.stats.estimate import Estimate


@pytest.mark.parametrize(("value", "good"), [(0.85, "above"), (0.74, "above"), (0.74, "below")])
def test_that_many_items_settle_a_mean_in_four_runs_of_five(value, good):
    items, spread = 100, 0.4
    margin = 1.96 * spread / items**0.5
    total = items + items_to_settle(Estimate(value, value - margin, value + margin, items, items), 0.8, good)
    error = spread / total**0.5
    means = np.random.default_rng(0).normal(value, error, 20_000)
    assert 0.79 < np.mean(np.abs(means - 0.8) > 1.96 * error) < 0.82


def test_the_detectable_gap_and_the_items_to_tell_two_apart_have_that_power():
    x, y = np.random.default_rng(1).random((2, 200)) < [[0.55], [0.5]]
    finding, gaps = ranked(answers("x", x) + answers("y", y)), x.astype(float) - y

    def power(gap, items):
        shift = abs(gap) * items**0.5 / gaps.std(ddof=1)
        return stats.nct.sf(stats.t.ppf(0.975, items - 1), items - 1, shift)

    assert power(finding.get("detectable_difference").value, 200) == pytest.approx(0.8, abs=0.01)
    items = int(finding.advice.split("would take about ")[1].split()[0].replace(",", ""))
    assert 0.79 < power(gaps.mean(), items) < 0.84


def test_the_headline_is_the_corrected_score_where_there_is_one():
    rows = [row | {"label": "unmet"} for row in answers("x", np.ones(30, dtype=bool))]
    assert (ranked(rows).get().name, ranked(rows).get().value) == ("corrected_score", 0)
