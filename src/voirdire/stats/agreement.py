"""How well verdicts match labels: correlations, AUC and the metrics of a confusion matrix.

A metric is a pair of functions: one gives its `SufficientStats`, and one computes it from their totals. The
functions that return an `Estimate` take one value per row and no NaN. `clusters` names each row's item, and
`weights` is one over its probability of having been labelled. A binary value is 1 or 0; a fraction counts
partly as each.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from voirdire.stats.estimate import Estimate, Floats
from voirdire.stats.resampling import (
    BootstrapDraws,
    Statistic,
    SufficientStats,
    cluster_index,
    distinct_clusters,
    exact_totals,
    hit_counts,
    hit_rate,
    least_pseudo_size,
    pseudo_sizes,
    pseudo_weights,
    random_groups,
    rate,
    resample,
    row_weights,
)

# A variance this far below the mean square is rounding error: the column is constant.
_CONSTANT = 1e-12
_CORNERS = np.array([[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]])


def weighted_midranks(values: Floats, weights: Floats) -> Floats:
    """Return, for each value, the weight of those below it plus half the weight of its equals."""
    _, index = np.unique(values, return_inverse=True)
    equal = np.bincount(index, weights)
    return np.asarray((np.cumsum(equal) - equal / 2)[index])


def _centre(values: Floats, weights: Floats) -> tuple[float, float]:
    """Return the weighted mean and standard deviation."""
    if not values.size:
        return 0.0, 0.0
    if np.ptp(values) == 0:
        return float(values[0]), 0.0
    mean = np.average(values, weights=weights)
    return float(mean), float(np.sqrt(np.average((values - mean) ** 2, weights=weights)))


def _moments(x: Floats, y: Floats, last: Floats) -> Floats:
    return np.array([np.ones_like(x), x, y, x * x, y * y, x * y, last]).T


def moments(x: Floats, y: Floats, weights: Floats, span: float = 1.0) -> SufficientStats:
    """Return the terms for `pearson`, `quadratic_kappa`, `mean_absolute_error` and `mean_error`.

    Four pseudo-clusters stand one standard deviation above and below each mean, like the four cells of a
    confusion matrix. A constant column has none, so a quarter of the scale's `span` stands in.
    """
    (mean_x, spread_x), (mean_y, spread_y) = _centre(x, weights), _centre(y, weights)
    corner_x, corner_y = (_CORNERS * [spread_x or span / 4, spread_y or span / 4] + [mean_x - mean_y, 0]).T
    return SufficientStats(
        _moments(x - mean_y, y - mean_y, np.abs(x - y)),
        _moments(corner_x, corner_y, np.abs(corner_x - corner_y)),
    )


def rank_moments(x: Floats, y: Floats, weights: Floats) -> SufficientStats:
    """Return the terms for `spearman`.

    Ranks move when items are reweighted. The last quantity is each row's first-order effect on the
    correlation through the other rows' ranks, which saves ranking again for every draw.
    """
    share = weights / weights.sum()
    u, v = weighted_midranks(x, share), weighted_midranks(y, share)
    (mean_u, spread_u), (mean_v, spread_v) = _centre(u, share), _centre(v, share)
    spread_u, spread_v = spread_u or 1.0, spread_v or 1.0
    u, v = (u - mean_u) / spread_u, (v - mean_v) / spread_v
    rho = share @ (u * v)
    through_x = weighted_midranks(x, share * (rho * u - v)) / spread_u
    through_y = weighted_midranks(y, share * (rho * v - u)) / spread_v
    return SufficientStats(
        _moments(u, v, through_x + through_y), _moments(_CORNERS[:, 0], _CORNERS[:, 1], np.zeros(4))
    )


def _spreads(totals: Floats) -> tuple[Floats, Floats, Floats]:
    """Return both variances and the covariance."""
    x, y, xx, yy, xy = (totals[:, 1:6] / totals[:, :1]).T
    var_x, var_y = (
        np.where(sq - mean**2 > _CONSTANT * sq, sq - mean**2, 0) for mean, sq in ((x, xx), (y, yy))
    )
    return var_x, var_y, np.where(var_x * var_y > 0, xy - x * y, 0)


def pearson(totals: Floats) -> Floats:
    var_x, var_y, covariance = _spreads(totals)
    return np.clip(covariance / np.sqrt(var_x * var_y), -1, 1)


def spearman(totals: Floats) -> Floats:
    return np.clip(pearson(totals) + (totals[:, 6] / totals[:, 0]).round(12), -1, 1)


def quadratic_kappa(totals: Floats) -> Floats:
    """Cohen's kappa with squared-distance weights, in a form that also takes means of several scores."""
    var_x, var_y, covariance = _spreads(totals)
    return np.clip(2 * covariance / (var_x + var_y + mean_error(totals) ** 2), -1, 1)


def mean_absolute_error(totals: Floats) -> Floats:
    return totals[:, 6] / totals[:, 0]


def mean_error(totals: Floats) -> Floats:
    return (totals[:, 1] - totals[:, 2]) / totals[:, 0]


def quantile_distance(x: Floats, y: Floats, weights: Floats) -> float:
    """Return the mean gap between `x` and `y` once each is sorted (the Wasserstein distance)."""
    values, index = np.unique(np.concatenate([x, y]), return_inverse=True)
    surplus = np.cumsum(np.bincount(index, np.concatenate([weights, -weights]))) / weights.sum()
    return float(np.abs(surplus[:-1]) @ np.diff(values))


# Under chance a row's placement is uniform, and this is its standard deviation.
_SPREAD = 12**-0.5


def placements(scores: Floats, truths: Floats, weights: Floats) -> SufficientStats:
    """Return the terms for `auc`. `truths` run from 0 to 1, and must include some of each class.

    A row's placement is the share of the other class that it is ranked rightly against (DeLong). The mean
    placement of either class is the AUC, and to first order the AUC moves by the sum of their moves.
    """
    positive, negative = truths * weights, (1 - truths) * weights
    beats = weighted_midranks(scores, negative) / negative.sum()
    beaten = 1 - weighted_midranks(scores, positive) / positive.sum()
    area = positive @ beats / positive.sum()
    rows = np.array([truths, truths * beats, 1 - truths, (1 - truths) * (beaten - area)]).T
    pseudo = [[1, 0.5 + step, 0, 0] for step in (-_SPREAD, _SPREAD)]
    pseudo += [[0, 0, 1, 0.5 + step - area] for step in (-_SPREAD, _SPREAD)]
    return SufficientStats(rows, np.array(pseudo))


def auc(totals: Floats) -> Floats:
    """Return the area under the ROC curve, from the totals of `placements`."""
    return np.clip(totals[:, 1] / totals[:, 0] + totals[:, 3] / totals[:, 2], 0, 1).round(12)


# Groups × rows stays small enough to hold when larger data is first summed into this many bundles of items.
_MOST_BUNDLES = 2000


def confusion(verdicts: ArrayLike, labels: ArrayLike) -> SufficientStats:
    """Return each row's cells: true positive, false negative, false positive and true negative."""
    predicted, true = np.asarray(verdicts, dtype=np.float64), np.asarray(labels, dtype=np.float64)
    cells = [predicted * true, (1 - predicted) * true, predicted * (1 - true), (1 - predicted) * (1 - true)]
    return SufficientStats.of_cells(np.array(cells).T)


def _recall_met(cells: Floats) -> Floats:
    return cells[..., 0] / (cells[..., 0] + cells[..., 1])


def _recall_unmet(cells: Floats) -> Floats:
    return cells[..., 3] / (cells[..., 2] + cells[..., 3])


def balanced_accuracy(cells: Floats) -> Floats:
    """Return the mean of the two recalls, from the totals of `confusion`."""
    return (_recall_met(cells) + _recall_unmet(cells)) / 2


def _kappa(cells: Floats) -> Floats:
    tp, fn, fp, tn = cells.T
    return np.asarray(2 * (tp * tn - fn * fp) / ((tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)))


_BINARY: dict[str, Statistic] = {
    "balanced_accuracy": balanced_accuracy,
    "accuracy": lambda cells: (cells[:, 0] + cells[:, 3]) / cells.sum(axis=1),
    "kappa": _kappa,
    "f1": lambda cells: 2 * cells[:, 0] / (2 * cells[:, 0] + cells[:, 1] + cells[:, 2]),
    "recall_met": _recall_met,
    "recall_unmet": _recall_unmet,
    "leniency": lambda cells: (cells[:, 2] - cells[:, 1]) / cells.sum(axis=1),
}
_NUMERIC: dict[str, Statistic] = {
    "pearson": pearson,
    "quadratic_kappa": quadratic_kappa,
    "mae": mean_absolute_error,
    "leniency": mean_error,
}


def _sufficient_stats(
    metric: str, verdicts: ArrayLike, labels: ArrayLike, weights: Floats
) -> tuple[SufficientStats, Statistic]:
    if metric in _BINARY:
        return confusion(verdicts, labels), _BINARY[metric]
    predicted, true = np.asarray(verdicts, dtype=np.float64), np.asarray(labels, dtype=np.float64)
    if metric == "spearman":
        return rank_moments(predicted, true, weights), spearman
    return moments(predicted, true, weights), _NUMERIC[metric]


def agreement(
    metric: str,
    verdicts: ArrayLike,
    labels: ArrayLike,
    clusters: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    seed: int = 0,
) -> Estimate:
    """Estimate one metric of `binary_agreement` or `numeric_agreement`. `leniency` is the binary one."""
    weight = row_weights(weights, np.size(labels))
    stats, statistic = _sufficient_stats(metric, verdicts, labels, weight)
    return resample(stats, clusters, weight, seed).estimate(statistic)


def binary_agreement(
    verdicts: ArrayLike,
    labels: ArrayLike,
    clusters: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    seed: int = 0,
    only: Sequence[str] = (),
) -> dict[str, Estimate]:
    """`balanced_accuracy`, `accuracy`, `kappa`, `f1`, `recall_met`, `recall_unmet` and `leniency`."""
    drawn = resample(confusion(verdicts, labels), clusters, weights, seed)
    return {name: drawn.estimate(_BINARY[name]) for name in only or _BINARY}


def numeric_agreement(
    verdicts: ArrayLike,
    labels: ArrayLike,
    clusters: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    seed: int = 0,
    span: float = 1.0,
    only: Sequence[str] = (),
) -> dict[str, Estimate]:
    """`spearman`, `pearson`, `quadratic_kappa`, `mae` and `leniency`, on a scale that is `span` wide."""
    predicted, true = np.asarray(verdicts, dtype=np.float64), np.asarray(labels, dtype=np.float64)
    weight = row_weights(weights, true.size)
    drawn = resample(moments(predicted, true, weight, span), clusters, weight, seed)
    return {
        name: drawn.estimate(_NUMERIC[name])
        if name in _NUMERIC
        else agreement(name, predicted, true, clusters, weights=weight, seed=seed)
        for name in only or ("spearman", *_NUMERIC)
    }


def macro_balanced_accuracy(
    verdicts: ArrayLike,
    labels: ArrayLike,
    groups: ArrayLike,
    clusters: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    seed: int = 0,
) -> Estimate:
    """Estimate the mean balanced accuracy of the groups whose labels include both classes."""
    weight = row_weights(weights, np.size(labels))
    if not weight.size:
        return Estimate(None)
    (group, group_count), (item, items) = cluster_index(groups), cluster_index(clusters)
    rng = np.random.default_rng(seed)
    bundles = min(items, _MOST_BUNDLES)
    index = random_groups(item, items, bundles, rng) * group_count + group
    cells = confusion(verdicts, labels).rows.T
    sums, counts = (
        np.stack([np.bincount(index, cell * by, bundles * group_count) for cell in cells], axis=-1)
        .reshape(bundles, group_count, 4)
        .astype(np.float64)
        for by in (weight, 1)
    )
    kept = (sums[..., :2].sum(axis=(0, 2)) > 0) & (sums[..., 2:].sum(axis=(0, 2)) > 0)
    if not kept.any():
        return Estimate(None, n=weight.size, items=items)
    by_bundle = sums[:, kept].reshape(bundles, -1)
    plain = exact_totals(by_bundle, 1, rng)
    # For a group, an item is as large as its part of an item that has it.
    item_counts = np.bincount(distinct_clusters(item * group_count + group) % group_count)
    rows = np.bincount(group)
    sizes = pseudo_sizes(counts[:, kept].reshape(bundles, -1), np.repeat((rows / item_counts)[kept], 4))
    parts = zip(*(each[:, kept].sum(axis=2).T for each in (counts, sums)), strict=True)
    least = [least_pseudo_size(held[held > 0], weighs[held > 0]) for held, weighs in parts]
    sizes = np.maximum(sizes, np.repeat(least, 4))
    mean_weight = np.repeat((np.bincount(group, weight) / rows)[kept], 4)
    pseudo = sizes * mean_weight * pseudo_weights(len(sizes), rng)
    # Small groups say little in either direction, so the upper end gets the pseudo-clusters that agree.
    optimistic = plain + pseudo * np.tile([1, 0, 0, 1], kept.sum())
    drawn = BootstrapDraws(by_bundle.sum(axis=0), optimistic, plain + pseudo, int(kept[group].sum()), items)
    return drawn.estimate(lambda totals: balanced_accuracy(totals.reshape(len(totals), -1, 4)).mean(axis=1))


def difference(
    first: SufficientStats,
    second: SufficientStats,
    statistic: Statistic,
    clusters: ArrayLike,
    weights: ArrayLike | None,
    seed: int,
) -> Estimate:
    """Estimate the statistic of `first` minus that of `second`, on the same rows and bootstrap weights."""
    width = first.rows.shape[1]
    drawn = resample(first.beside(second), clusters, weights, seed)
    return drawn.estimate(lambda totals: statistic(totals[:, :width]) - statistic(totals[:, width:]))


def paired_difference(
    metric: str,
    first: ArrayLike,
    second: ArrayLike,
    labels: ArrayLike,
    clusters: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    seed: int = 0,
) -> Estimate:
    """The `agreement` of the `first` verdicts minus that of the `second`, on the same rows."""
    weight = row_weights(weights, np.size(labels))
    one, statistic = _sufficient_stats(metric, first, labels, weight)
    other, _ = _sufficient_stats(metric, second, labels, weight)
    return difference(one, other, statistic, clusters, weight, seed)


def rate_difference(
    first: ArrayLike,
    second: ArrayLike,
    clusters: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    seed: int = 0,
) -> Estimate:
    """The rate of the `first` hits minus that of the `second`, on the same rows."""
    return difference(hit_counts(first), hit_counts(second), hit_rate, clusters, weights, seed)


def error_overlap(
    first: ArrayLike,
    second: ArrayLike,
    clusters: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    seed: int = 0,
) -> Estimate:
    """Of the rows that either judge gets wrong (1 is wrong), the share that both get wrong."""
    errors = np.array([first, second], dtype=np.float64)
    either, both = errors.max(axis=0), errors.min(axis=0)
    some = either > 0
    weight = (row_weights(weights, either.size) * either)[some]
    return rate(both[some] / either[some], np.asarray(clusters)[some], weights=weight, seed=seed)
