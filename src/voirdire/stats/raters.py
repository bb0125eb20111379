"""Several raters of the same cases: whether one can stand in for another, and what their votes are worth."""

from dataclasses import replace

import numpy as np
import scipy
from numpy.typing import ArrayLike

from voirdire.stats.estimate import Bools, Estimate, Floats
from voirdire.stats.reliability import benjamini_hochberg
from voirdire.stats.resampling import cluster_index, cluster_sums, jackknife, random_groups

_JACKKNIFE_GROUPS = 50


def below_pvalue(values: ArrayLike, clusters: ArrayLike, bound: float) -> float:
    """Return the one-sided p-value that the mean of `values`, each at most 1, is below `bound`.

    It is a t-test with a cluster-robust variance, which is the usual one where each row is a cluster.
    """
    sums = cluster_sums(np.column_stack(np.broadcast_arrays(values, 1)), clusters)
    items, (total, rows) = len(sums), sums.sum(axis=0)
    mean, squares = total / rows, ((sums[:, 0] - total / rows * sums[:, 1]) ** 2).sum()
    if items < 2 or squares < 1e-12:
        # Items that all agree have no spread. This is the most chance that they would, at a mean of `bound`.
        return float(((1 - bound) / (1 - mean)) ** items) if mean < bound else 1.0
    error = np.sqrt(squares * items / (items - 1)) / rows
    return float(scipy.special.stdtr(items - 1, (mean - bound) / error))


def benjamini_yekutieli(pvalues: Floats, fdr: float = 0.05) -> Bools:
    """Return which p-values are significant at a false discovery rate of `fdr`, however they depend."""
    return benjamini_hochberg(pvalues, fdr / (1 / np.arange(1, pvalues.size + 1)).sum())


def effective_votes(errors: Floats, clusters: ArrayLike, seed: int = 0) -> Estimate:
    """Estimate how many independent voters some voters are worth, from their `errors` (rows × voters).

    That is k / (1 + (k − 1) r), where r is the mean correlation of their errors, taken as 0 at least. Voters
    who are always right, or always wrong, have no correlation, and do not enter the mean.
    """
    rows, voters = errors.shape
    index, items = cluster_index(clusters)
    groups = min(items, _JACKKNIFE_GROUPS)
    group = random_groups(index, items, groups, np.random.default_rng(seed))
    padded = np.column_stack([np.ones(rows), errors])
    products = np.array([(part := padded[group == each]).T @ part for each in range(groups)])
    whole = products.sum(axis=0)
    if np.isnan(mean := _mean_correlation(whole)):
        return Estimate(None, n=rows, items=items)
    correlation = jackknife(mean, [_mean_correlation(whole - each) for each in products], items)
    value, low, high = (
        None if r is None else voters / (1 + (voters - 1) * min(1.0, max(0.0, r)))
        for r in (mean, correlation.high, correlation.low)
    )
    return replace(correlation, value=value, low=low, high=high, n=rows)


def _mean_correlation(products: Floats) -> float:
    """The mean correlation of pairs of columns, from their cross products after a first column of ones."""
    rows, sums = products[0, 0], products[0, 1:]
    scatter = products[1:, 1:] - np.outer(sums, sums) / max(rows, 1)
    varies = np.diag(scatter) > 1e-9
    scatter = scatter[np.ix_(varies, varies)]
    spread = np.sqrt(np.diag(scatter))
    pairs = (scatter / np.outer(spread, spread))[np.triu_indices(len(spread), 1)]
    return float(pairs.mean()) if pairs.size else np.nan
