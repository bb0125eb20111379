"""Intervals from resampling clusters of rows: the Bayesian bootstrap and the jackknife.

Rows of one item are not independent, so the item is the cluster. A statistic is written as a function of a
few totals (`SufficientStats`), and resampling reweights each cluster's sums without touching rows. A
bootstrap cannot see an outcome that the sample lacks, so draws are also made with pseudo-clusters: imagined
clusters that act as a prior. docs/intervals.md has the method, and docs/validation.md its coverage.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy
from numpy.typing import ArrayLike

from voirdire.stats.estimate import LEVEL, Estimate, Floats, Ints, interval_hull, percentile_interval

DRAWS = 2000

# Past this many distinct items the bootstrap totals are normal to within the noise of the draws.
_EXACT_UP_TO = 500
_RARE = 100
# Until more items than this hold a cell, they say little about how large its clumps can be.
_FEW_CLUSTERS = 10
# How far the pseudo-clusters grow with uneven items; chosen by simulation.
_UNEVEN = 1.25

# From totals (draws × quantities) to one number for each draw.
Statistic = Callable[[Floats], Floats]


def cluster_index(clusters: ArrayLike) -> tuple[Ints, int]:
    """Return each row's cluster as a number from 0, and how many clusters there are."""
    ids = np.asarray(clusters)
    if ids.dtype.kind in "iu" and ids.ndim == 1 and ids.size and ids.min() >= 0 and ids.max() < 20 * ids.size:
        # Marking the numbers that occur is several times faster than sorting them.
        ids = ids.astype(np.intp, copy=False)
        occurs = np.zeros(ids.max() + 1, dtype=bool)
        occurs[ids] = True
        numbers = np.cumsum(occurs, dtype=np.intp) - 1
        return ids if occurs.all() else numbers[ids], int(numbers[-1]) + 1
    names, index = np.unique(ids, return_inverse=True)
    return index, len(names)


def distinct_clusters(clusters: Ints) -> Ints:
    """Return the clusters that occur, in ascending order."""
    index, count = cluster_index(clusters)
    found = np.empty(count, dtype=clusters.dtype)
    found[index] = clusters
    return found


def cluster_sums(values: ArrayLike, clusters: ArrayLike) -> Floats:
    """Sum the rows of `values` (rows × quantities) within each cluster, giving clusters × quantities."""
    return _sums(np.asarray(values, dtype=np.float64), cluster_index(clusters)[0])


def _sums(rows: Floats, index: Ints, weight: Floats | None = None) -> Floats:
    # Column by column in memory, where sums over the clusters are several times faster.
    sums = [np.bincount(index, each if weight is None else each * weight) for each in rows.T]
    return np.array(sums, dtype=np.float64).T


def random_groups(index: Ints, clusters: int, groups: int, rng: np.random.Generator) -> Ints:
    """Deal the clusters at random into groups of equal size, and return each row's group."""
    return np.asarray(rng.permutation(clusters)[index] % groups)


def exact_totals(rows: Floats, counts: ArrayLike, rng: np.random.Generator, draws: int = DRAWS) -> Floats:
    """Draw Bayesian bootstrap totals (draws × quantities), where each row stands for `counts` clusters."""
    size = (draws, len(rows))
    # A shape of one is the same distribution, drawn several times faster.
    ones = np.all(np.equal(counts, 1))
    weights = rng.standard_exponential(size) if ones else rng.standard_gamma(np.asarray(counts), size)
    return np.asarray(weights @ rows)


def pseudo_weights(count: int, rng: np.random.Generator, draws: int = DRAWS) -> Floats:
    """Draw the weights (draws × count) of pseudo-clusters, each worth half a cluster (Jeffreys' prior)."""
    return rng.standard_gamma(0.5, (draws, count))


def bootstrap_totals(sums: Floats, rng: np.random.Generator) -> Floats:
    """Draw the totals (draws × quantities) of `sums` under one exponential weight per cluster.

    Past a few hundred distinct clusters, the totals come from their normal limit.
    """
    distinct, counts = _distinct(sums)
    if len(distinct) <= _EXACT_UP_TO:
        return exact_totals(distinct, counts, rng)
    # A quantity that few clusters hold, such as a rare error, is far from normal: those keep exact weights.
    held = distinct != 0
    rare = held[:, held.sum(axis=0) <= _RARE].any(axis=1)
    if rare.sum() > _EXACT_UP_TO:
        rare[:] = False
    exact = exact_totals(distinct[rare], counts[rare], rng)
    rest, times = distinct[~rare], counts[~rare]
    spreads, axes = np.linalg.eigh((rest.T * times) @ rest)
    noise = rng.standard_normal((DRAWS, len(spreads))) * np.sqrt(spreads.clip(min=0))
    return np.asarray(exact + times @ rest + noise @ axes.T)


def _distinct(sums: Floats) -> tuple[Floats, Ints]:
    """Return the distinct rows and their counts. Sorting a projection is far faster than sorting rows."""
    direction = np.random.default_rng(0).uniform(1, 2, sums.shape[1])
    _, first, counts = np.unique((sums * direction).sum(axis=1), return_index=True, return_counts=True)
    return sums[first], counts


def pseudo_sizes(counts: Floats, item_size: Floats) -> Floats:
    """Return the rows in each cell's pseudo-cluster, given the items' counts of rows (items × cells).

    If few items have rows in a cell, the next item could lie wholly in it. As more do, the size falls in
    proportion, down to the size of the clump in which the cell's average row is found.
    """
    nonzero = np.count_nonzero(counts, axis=0)
    clump = np.divide(
        (counts**2).sum(axis=0), counts.sum(axis=0), out=np.ones(len(nonzero)), where=nonzero > 0
    )
    unseen = item_size * _FEW_CLUSTERS / np.maximum(nonzero, 1)
    return np.asarray(np.clip(np.maximum(clump, unseen), 1, item_size))


def least_pseudo_size(rows: Floats, weights: Floats) -> float:
    """Return the fewest rows of a pseudo-cluster, given each item's count of rows and its total weight.

    Where a few large items hold most rows, a sample may lack the large items that go wrong, and then looks
    both better and surer than it is. The size follows the gap between the item of the average row and the
    average item, which is zero for equal items, and for weights that make them equal.
    """
    unevenness = min(each.var() / each.mean() ** 2 for each in (rows, weights))
    return float(_UNEVEN * unevenness * rows.mean())


@dataclass(frozen=True)
class SufficientStats:
    """The terms whose totals determine a statistic, such as the four cells of a confusion matrix.

    `rows` (rows × quantities) is what each row adds to the totals, and `pseudo` (pseudo-clusters ×
    quantities) what one row of each pseudo-cluster adds. With `cells`, the quantities are counts of rows, and
    each has one pseudo-cluster.
    """

    rows: Floats
    pseudo: Floats
    cells: bool = False

    @classmethod
    def of_cells(cls, rows: Floats) -> "SufficientStats":
        return cls(rows, np.eye(rows.shape[1]), cells=True)

    def beside(self, other: "SufficientStats") -> "SufficientStats":
        """Join the quantities of both, on the same rows. Each keeps its own pseudo-clusters."""
        above = np.pad(self.pseudo, ((0, 0), (0, other.pseudo.shape[1])))
        below = np.pad(other.pseudo, ((0, 0), (self.pseudo.shape[1], 0)))
        return SufficientStats(
            np.hstack([self.rows, other.rows]), np.vstack([above, below]), self.cells and other.cells
        )


@dataclass(frozen=True)
class BootstrapDraws:
    """The observed totals, and their draws without (`plain`) and with (`padded`) the pseudo-clusters."""

    totals: Floats
    plain: Floats
    padded: Floats
    n: int
    items: int

    def estimate(self, statistic: Statistic) -> Estimate:
        """Return the statistic, with an interval that spans the central 95% of both kinds of draws.

        Pseudo-clusters pull towards chance. Alone, they would leave out the truth for a very good judge.
        """
        with np.errstate(divide="ignore", invalid="ignore"):
            value = float(statistic(self.totals[None])[0])
            plain, padded = (
                percentile_interval(value, statistic(draws), self.n, self.items)
                for draws in (self.plain, self.padded)
            )
        return interval_hull(padded, plain)


def bootstrap_with_prior(sums: Floats, pseudo: Floats, seed: int) -> Floats:
    """Draw the totals of `sums` (clusters × quantities) with the rows of `pseudo` as pseudo-clusters."""
    rng = np.random.default_rng(seed)
    return pseudo_weights(len(pseudo), rng) @ pseudo + bootstrap_totals(sums, rng)


def row_weights(weights: ArrayLike | None, n: int) -> Floats:
    return np.ones(n) if weights is None else np.asarray(weights, dtype=np.float64)


def resample(
    stats: SufficientStats, clusters: ArrayLike, weights: ArrayLike | None = None, seed: int = 0
) -> BootstrapDraws:
    """Bootstrap the totals of `stats` over `clusters`. With no rows, every estimate from them is None."""
    if not len(stats.rows):
        undefined = np.full((1, stats.rows.shape[1]), np.nan)
        return BootstrapDraws(undefined[0], undefined, undefined, 0, 0)
    weight = row_weights(weights, len(stats.rows))
    index, items = cluster_index(clusters)
    is_even = bool((weight == 1).all())
    sums = _sums(stats.rows, index, None if is_even else weight)
    rng = np.random.default_rng(seed)
    plain = bootstrap_totals(sums, rng)
    sizes = np.full(len(stats.pseudo), len(weight) / items)
    if stats.cells:
        sizes = pseudo_sizes(sums if is_even else _sums(stats.rows, index), sizes)
    counts = np.bincount(index).astype(np.float64)
    totals = counts if is_even else np.bincount(index, weight).astype(np.float64)
    sizes = np.maximum(sizes, least_pseudo_size(counts, totals))
    pseudo = (pseudo_weights(len(sizes), rng) * sizes) @ stats.pseudo
    # A row that was not seen is more likely a heavy one, so pseudo-rows have the weighted mean weight.
    padded = plain + pseudo * (weight @ weight) / weight.sum()
    return BootstrapDraws(sums.sum(axis=0), plain, padded, len(weight), items)


def hit_counts(hits: ArrayLike) -> SufficientStats:
    """Return the terms for `hit_rate`: hits and misses, from values between 0 and 1."""
    share = np.asarray(hits, dtype=np.float64)
    return SufficientStats.of_cells(np.array([share, 1 - share]).T)


def hit_rate(totals: Floats) -> Floats:
    """Return the share of hits, from the totals of `hit_counts`."""
    return np.asarray(totals[:, 0] / totals.sum(axis=1))


def rate(
    hits: ArrayLike, clusters: ArrayLike, *, weights: ArrayLike | None = None, seed: int = 0
) -> Estimate:
    """Estimate the weighted mean of `hits`, each between 0 and 1, resampling clusters."""
    return resample(hit_counts(hits), clusters, weights, seed).estimate(hit_rate)


def t_margin(error: ArrayLike, items: ArrayLike, comparisons: int = 1) -> Floats:
    """Return half the width of a t interval over that many items, Bonferroni-corrected for `comparisons`.

    One item says nothing of the spread, so its margin is infinite.
    """
    freedom = np.asarray(items, dtype=np.float64) - 1
    # The quantile is slow, and most pairs of systems share their number of items.
    distinct, index = np.unique(np.maximum(freedom, 1), return_inverse=True)
    quantile = scipy.special.stdtrit(distinct, 1 - (1 - LEVEL) / 2 / max(comparisons, 1))[index]
    return np.where(freedom > 0, quantile * np.asarray(error), np.inf)


def jackknife(
    value: float, left_out: ArrayLike, items: int, comparisons: int = 1, influence: float | None = None
) -> Estimate:
    """Return the t interval around `value`, from its values with each equal group of items left out.

    It holds for `comparisons` such intervals at once. The variance gains that of one more item, which moves
    the value by `influence` (default: as far as an item can move a rate), so that a handful of changes that
    all go one way do not count as proof.
    """
    values = np.asarray(left_out, dtype=np.float64)
    if len(values) < 2 or not np.isfinite(values).all():
        return Estimate(value, n=items, items=items)
    variance = (len(values) - 1) * values.var() + (influence or 1 / items) ** 2
    margin = float(t_margin(np.sqrt(variance), len(values), comparisons))
    return Estimate(value, value - margin, value + margin, items, items)


@np.errstate(divide="ignore", invalid="ignore")
def paired_change(
    old: SufficientStats,
    new: SufficientStats,
    statistic: Statistic,
    clusters: ArrayLike,
    weights: ArrayLike | None = None,
) -> Estimate:
    """Estimate the statistic of `new` minus that of `old`, on the same rows, by the jackknife.

    The added item is as influential as the most influential one seen. A whole item swinging from end to end,
    as the bootstrap's pseudo-clusters do, would hide a clear change in a few dozen large items.
    """
    rows = len(new.rows)
    if not rows:
        return Estimate(None)

    def values(stats: SufficientStats) -> np.ndarray:
        """On all items, and then without each."""
        sums = cluster_sums(stats.rows * row_weights(weights, rows)[:, None], clusters)
        return statistic(sums.sum(axis=0) - np.vstack([np.zeros(sums.shape[1]), sums]))

    changes = values(new) - values(old)
    value, left_out = float(changes[0]), changes[1:]
    if not np.isfinite(value):
        return Estimate(None, n=rows, items=len(left_out))
    largest_move = float(np.abs(left_out - value).max())
    influence = max(largest_move, 1 / rows) if largest_move > 1e-12 else None
    return replace(jackknife(value, left_out, len(left_out), influence=influence), n=rows)


def rate_change(
    old: ArrayLike, new: ArrayLike, clusters: ArrayLike, weights: ArrayLike | None = None
) -> Estimate:
    """Estimate the mean of `new` minus that of `old`, on the same rows, by the jackknife."""
    return paired_change(hit_counts(old), hit_counts(new), hit_rate, clusters, weights)
