"""Item analysis of a rubric's criteria: correlations, reliability, validity, and tests that flag outliers."""

from dataclasses import dataclass, replace

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from voirdire.stats.agreement import agreement, weighted_midranks
from voirdire.stats.estimate import Estimate, Floats, bonferroni_widen
from voirdire.stats.resampling import cluster_index, jackknife, random_groups

# Only the strongest pairs can hold the largest correlation, so only they get an interval.
_CANDIDATE_PAIRS = 10
_JACKKNIFE_GROUPS = 20
_NEARLY_ONE = 0.999


def _standardised(values: Floats) -> Floats:
    """Along the first axis, centred and of length one, so that products are correlations. NaN if constant."""
    centred = values - values.mean(axis=0)
    length = np.sqrt((centred**2).sum(axis=0))
    return np.asarray(centred / np.where(length > 1e-9, length, np.nan))


def rank_correlations(columns: Floats) -> Floats:
    """Spearman's correlation between each two columns; NaN where one is constant."""
    ranks = _standardised(
        np.array([weighted_midranks(column, np.ones(len(column))) for column in columns.T]).T
    )
    return np.clip(ranks.T @ ranks, -1, 1)


def _mean_off_diagonal(matrix: Floats) -> float:
    pairs = matrix[np.triu_indices(len(matrix), 1)]
    return float(np.nanmean(pairs)) if np.isfinite(pairs).any() else np.nan


def max_correlation(columns: Floats, clusters: ArrayLike, seed: int = 0) -> tuple[Estimate, tuple[int, int]]:
    """The largest size of a rank correlation between two columns, none constant, and which two have it.

    The largest of many estimates is too large, so the lower end allows for the number of pairs.
    """
    first, second = np.triu_indices(columns.shape[1], 1)
    pairs = rank_correlations(columns)[first, second]
    top = np.argsort(-np.abs(pairs), kind="stable")[:_CANDIDATE_PAIRS]
    aligned = ((columns[:, first[k]], np.copysign(1, pairs[k]) * columns[:, second[k]]) for k in top)
    found = [agreement("spearman", x, y, clusters, seed=seed) for x, y in aligned]
    low = max(0.0, *(_simultaneous_lower_bound(estimate, len(pairs)) for estimate in found))
    high = max(estimate.high or 0 for estimate in found)
    return replace(found[0], low=low, high=high), (int(first[top[0]]), int(second[top[0]]))


def _simultaneous_lower_bound(estimate: Estimate, count: int) -> float:
    """Return a correlation's lower bound, lowered to hold for `count` correlations at once.

    The lower arm already holds the pseudo-clusters' pull, so the upper arm, on Fisher's scale, is stretched.
    """
    if estimate.value is None or estimate.low is None or estimate.high is None:
        return 0.0
    value, high = np.arctanh(np.clip([estimate.value, estimate.high], -_NEARLY_ONE, _NEARLY_ONE))
    wide = bonferroni_widen(Estimate(value, 2 * value - high, high), count)
    return min(estimate.low, float(np.tanh(wide.low or 0)))


def mean_correlation(columns: Floats, clusters: ArrayLike, seed: int = 0) -> Estimate:
    """The mean rank correlation between two columns, with an interval from leaving out groups of clusters."""
    value = _mean_off_diagonal(rank_correlations(columns))
    index, items = cluster_index(clusters)
    if np.isnan(value):
        return Estimate(None, n=len(columns), items=items)
    group = random_groups(index, items, _JACKKNIFE_GROUPS, np.random.default_rng(seed))
    left_out = [_mean_off_diagonal(rank_correlations(columns[group != each])) for each in np.unique(group)]
    found = jackknife(value, left_out, items)
    if found.low is None or found.high is None:
        return replace(found, n=len(columns))
    return replace(found, low=max(-1.0, found.low), high=min(1.0, found.high), n=len(columns))


@dataclass(frozen=True)
class Reliability:
    """Cronbach's alpha, the heterotrait-monotrait ratio and the cross-loading ratio of each criterion.

    A value is NaN where it is undefined.
    """

    alpha: Floats
    htmt: Floats
    cross_loading: Floats

    def validity(self, unusable: Floats) -> Floats:
        """Combine the three from 0 to 1, discounted by each criterion's share of unusable verdicts."""
        reliable = np.clip((self.alpha - 0.70) / 0.25, 0, 1)
        loads, apart = np.clip(self.cross_loading - 1, 0, 1), np.clip(1 - self.htmt / 0.85, 0, 1)
        distinct = 2 * loads * apart / np.maximum(loads + apart, 1e-12)
        return (1 - unusable) * (reliable + distinct) / 2


def reliability(scores: Floats) -> Reliability:
    """From systems × items × criteria, with no gaps. Items on which all systems tie have no correlations."""
    items = scores.shape[1]
    totals = scores.sum(axis=1)
    unit = _standardised(scores)
    varying = [unit[:, np.isfinite(unit[0, :, k]), k] for k in range(scores.shape[2])]
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = np.where(np.ptp(totals, axis=0) > 1e-9, totals.var(axis=0), np.nan)
        alpha = items / (items - 1) * (1 - scores.var(axis=0).sum(axis=0) / spread)
        within = np.array([_mean_off_diagonal(np.abs(one.T @ one)) for one in varying])
        between = np.array([[_mean(np.abs(one.T @ other)) for other in varying] for one in varying])
        htmt = _largest_other(between / np.sqrt(np.outer(within, within)))
        loadings = np.array([(one.T @ _standardised(totals)).sum(axis=0) / one.shape[1] for one in varying])
        return Reliability(alpha, htmt, np.diag(loadings) / _largest_other(np.abs(loadings)))


def _mean(values: Floats) -> float:
    return float(values.mean()) if values.size else np.nan


def _largest_other(matrix: Floats) -> Floats:
    """Each row's largest defined value off the diagonal."""
    return np.asarray(np.fmax.reduce(np.where(np.eye(len(matrix), dtype=bool), np.nan, matrix), axis=1))


def benjamini_hochberg(pvalues: Floats, fdr: float = 0.05) -> NDArray[np.bool_]:
    """Return which p-values are significant at a false discovery rate of `fdr`."""
    ordered = np.sort(pvalues)
    small = ordered[ordered <= fdr * np.arange(1, ordered.size + 1) / max(ordered.size, 1)]
    return pvalues <= (small[-1] if small.size else -1)


def negative_correlation_pvalue(correlation: Floats, n: Floats, tied: Floats) -> Floats:
    """The one-sided p-value of a correlation among `n` rows, `tied` of which share one column's top value.

    The t test promises too much for a few yes-or-no values, so it is held to the least that a permutation
    test could give.
    """
    freedom = np.maximum(n - 2, 1)
    t = correlation * np.sqrt(freedom / np.maximum(1 - correlation**2, 1e-12))
    return np.asarray(
        np.maximum(scipy.special.stdtr(freedom, t), 1 / scipy.special.comb(n, np.clip(tied, 1, n)))
    )


def binomial_tail(count: Floats, n: Floats, rate: float) -> Floats:
    """Return the probability of `count` or more events in `n` tries. Neither need be whole."""
    return np.where(count > 0, scipy.special.betainc(np.maximum(count, 1e-9), n - count + 1, rate), 1.0)
