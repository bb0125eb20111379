"""Agreement within groups of rows, such as the rows of one criterion.

Pooled over groups whose labels differ in level, verdicts agree with the labels even if they only tell the
groups apart. These estimators compare each row with the others of its own group. Arguments are as in
`stats.agreement`, and `groups` names each row's group.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from voirdire.stats.agreement import moments, pearson, weighted_midranks
from voirdire.stats.estimate import Estimate, Floats, Ints
from voirdire.stats.resampling import (
    BootstrapDraws,
    bootstrap_totals,
    cluster_index,
    cluster_sums,
    pseudo_weights,
    rate,
    resample,
    row_weights,
)

# Two rows always correlate at 1 or -1.
_FEWEST_ROWS = 3


def group_means(values: Floats, group: Ints, weights: Floats) -> Floats:
    """Return, for each row, the weighted mean of its group. Groups are numbered from 0, with no gaps."""
    return np.asarray((np.bincount(group, values * weights) / np.bincount(group, weights))[group])


def _centred(values: Floats, group: Ints, weights: Floats) -> Floats:
    # Rounding makes a group of equal values exactly zero.
    return (values - group_means(values, group, weights)).round(10)


def _centred_ranks(values: Floats, group: Ints, weights: Floats) -> Floats:
    """Return each value's midrank in its group, from -0.5 to 0.5."""
    level, levels = cluster_index(values.round(9))
    shares = weights / np.bincount(group, weights)[group]
    return (weighted_midranks(1.0 * group * levels + level, shares) - group - 0.5).round(7)


def _allow_for_means(estimate: Estimate, labels: Floats, group: Ints, lowest: float) -> Estimate:
    """Widen the interval for the row that each group's mean uses up, given the centred `labels`."""
    value, low, high = estimate.value, estimate.low, estimate.high
    if value is None or low is None or high is None:
        return estimate
    share = np.average(1 / np.bincount(group)[group], weights=labels**2)
    stretch = float((1 - share) ** -0.5)
    low, high = value - stretch * (value - low), value + stretch * (high - value)
    return replace(estimate, low=max(low, lowest), high=min(high, 1.0))


def stratified_balanced_accuracy(
    verdicts: ArrayLike,
    labels: ArrayLike,
    groups: ArrayLike,
    clusters: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    seed: int = 0,
) -> Estimate:
    """Estimate the mean of the groups' balanced accuracies, with Mantel-Haenszel weights.

    A group of n rows, of which the share p is labelled 1, has the weight n p (1 - p). So a group with one
    class has none, and one with a single rare label has little.
    """
    weight, (group, _) = row_weights(weights, np.size(labels)), cluster_index(groups)
    if not weight.size:
        return Estimate(None)
    x, y = (_centred(np.asarray(each, dtype=np.float64), group, weight) for each in (verdicts, labels))
    # The slope of the verdict on the label is the sum of the two recalls, minus one.
    sums = cluster_sums(np.column_stack([x * y, y * y]) * weight[:, None], clusters)
    if not y.any():
        return Estimate(None, n=weight.size, items=len(sums))
    rng = np.random.default_rng(seed)
    plain = bootstrap_totals(sums, rng)
    # One pseudo-cluster agrees and one disagrees, each as telling as the item of the average telling row.
    pseudo = np.array([[1, 1], [-1, 1]]) * np.average(sums[:, 1], weights=sums[:, 1])
    padded = plain + pseudo_weights(2, rng) @ pseudo
    drawn = BootstrapDraws(sums.sum(axis=0), plain, padded, weight.size, len(sums))
    found = drawn.estimate(lambda totals: np.clip((1 + totals[:, 0] / totals[:, 1]) / 2, 0, 1).round(9))
    return _allow_for_means(found, y, group, 0.0)


def stratified_spearman(
    verdicts: ArrayLike,
    labels: ArrayLike,
    groups: ArrayLike,
    clusters: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    seed: int = 0,
) -> Estimate:
    """Estimate the correlation of ranks that are taken within groups. One verdict for each group gives 0.

    A group whose labels are all the same has no order to match, and is left out.
    """
    weight, (group, _) = row_weights(weights, np.size(labels)), cluster_index(groups)
    if not weight.size:
        return Estimate(None)
    x, y = (_centred_ranks(np.asarray(each, dtype=np.float64), group, weight) for each in (verdicts, labels))
    kept = np.bincount(group, y * y)[group] > 0
    drawn = resample(moments(x[kept], y[kept], weight[kept]), np.asarray(clusters)[kept], weight[kept], seed)
    if not kept.any():
        return Estimate(None)
    return _allow_for_means(drawn.estimate(lambda totals: np.nan_to_num(pearson(totals))), y, group, -1.0)


def mean_item_correlation(
    first: ArrayLike, reference: ArrayLike, items: ArrayLike, *, ranks: bool, seed: int = 0
) -> Estimate:
    """Estimate the mean over items of the correlation within each: Spearman's with `ranks`, else Pearson's.

    An item counts if it has three rows that differ in `reference`. Where `first` does not tell them apart,
    its correlation is 0. `n` is the number of items that count.
    """
    item, count = cluster_index(items)
    if not count:
        return Estimate(None)
    centre = _centred_ranks if ranks else _centred
    x, y = (
        centre(np.asarray(each, dtype=np.float64), item, np.ones(item.size)) for each in (first, reference)
    )
    sums = cluster_sums(np.column_stack([x * x, y * y, x * y]), item)
    xx, yy, xy = sums[(sums[:, 1] > 0) & (np.bincount(item) >= _FEWEST_ROWS)].T
    each = np.divide(xy, np.sqrt(xx * yy), out=np.zeros(len(xy)), where=xx > 0).clip(-1, 1)
    share = rate((each + 1) / 2, np.arange(len(each)), seed=seed)
    value, low, high = (None if end is None else 2 * end - 1 for end in (share.value, share.low, share.high))
    return replace(share, value=value, low=low, high=high)
