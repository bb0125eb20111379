"""`Estimate`, the result of every estimator, and operations on its interval."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

LEVEL = 0.95
# Every count of items or labels that a finding asks for has this chance of settling it.
POWER = 0.80
# A true gap must be this many times an interval's margin for the interval to exclude 0 with that chance.
POWER_STRETCH = 1 + NormalDist().inv_cdf(POWER) / NormalDist().inv_cdf((1 + LEVEL) / 2)


@dataclass(frozen=True)
class Estimate:
    """A point estimate with its 95% interval, from `low` to `high`.

    `n` counts the rows behind it, and `items` the independent clusters that they fall into. What is undefined
    is None, never NaN.
    """

    value: float | None
    low: float | None = None
    high: float | None = None
    n: int = 0
    items: int = 0


def percentile_interval(value: float | None, draws: Floats, n: int, items: int) -> Estimate:
    """Return `value` with the central 95% of `draws`, widened where needed to contain it."""
    if value is None or not np.isfinite(value):
        return Estimate(None, n=n, items=items)
    finite = draws[np.isfinite(draws)]
    if not finite.size:
        return Estimate(float(value), n=n, items=items)
    low, high = np.quantile(finite, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return Estimate(float(value), float(min(low, value)), float(max(high, value)), n, items)


def interval_hull(first: Estimate, second: Estimate) -> Estimate:
    """Return `first`, with its interval widened to contain that of `second`."""
    if first.low is None or first.high is None or second.low is None or second.high is None:
        return first
    return replace(first, low=min(first.low, second.low), high=max(first.high, second.high))


def drop_interval_if_one_item(estimate: Estimate) -> Estimate:
    """Remove the interval of an estimate from one item, which says nothing of how items differ."""
    return replace(estimate, low=None, high=None) if estimate.items == 1 else estimate


def negated(estimate: Estimate) -> Estimate:
    """Return the estimate of minus the same quantity."""
    value, low, high = (None if x is None else 0.0 - x for x in (estimate.value, estimate.high, estimate.low))
    return replace(estimate, value=value, low=low, high=high)


def bonferroni_widen(estimate: Estimate, count: int) -> Estimate:
    """Widen the interval to hold for `count` estimates at once, taking each of its arms to be normal."""
    value, low, high = estimate.value, estimate.low, estimate.high
    if value is None or low is None or high is None:
        return estimate
    tail, quantile = (1 - LEVEL) / 2, NormalDist().inv_cdf
    stretch = quantile(tail / count) / quantile(tail)
    return replace(estimate, low=value - stretch * (value - low), high=value + stretch * (high - value))


def max_estimate(estimates: Sequence[Estimate]) -> Estimate:
    """Estimate the largest of several quantities.

    The largest of many estimates is too large, so their lower ends should already allow for their number, as
    with `SequentialEstimator(comparisons=...)`.
    """
    known = [e for e in estimates if None not in (e.value, e.low, e.high)]
    if not known:
        return Estimate(None)
    value, low, high = np.array([(e.value, e.low, e.high) for e in known]).max(axis=0).tolist()
    top = next(estimate for estimate in known if estimate.value == value)
    return Estimate(value, low, high, top.n, top.items)
