"""Scores of systems, the differences between them, and ranks and tiers that hold for all at once.

Scores are either means (`system_means`, `paired_differences`) or Bradley-Terry win probabilities
(`BradleyTerry`, `bootstrap_differences`). Either way the item is the unit of error.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import scipy

from voirdire.stats.estimate import LEVEL, Bools, Estimate, Floats, Ints, drop_interval_if_one_item
from voirdire.stats.resampling import cluster_index, random_groups, t_margin
from voirdire.stats.strengths import Schedule

# Scores are sums of floats, so equal ones can differ by rounding.
TIED = 1e-9


@dataclass(frozen=True)
class Differences:
    """Pairwise differences, as systems × systems: the row's `lead`, its standard `error` and its `items`."""

    lead: Floats
    error: Floats
    items: Floats
    # No lead can be larger than the range of the scores.
    span: float = 1.0

    @property
    def pairs(self) -> int:
        return len(self.lead) * (len(self.lead) - 1) // 2

    def between(self, a: int, b: int) -> Estimate:
        """Return one difference with an interval of its own, not adjusted for the others."""
        lead, items = float(self.lead[a, b]), int(self.items[a, b])
        margin = float(t_margin(self.error[a, b], items))
        if not np.isfinite(margin):
            return Estimate(lead, n=items, items=items)
        return Estimate(lead, max(lead - margin, -self.span), min(lead + margin, self.span), items, items)

    def ahead(self, comparisons: int) -> Bools:
        """Return where the row significantly leads the column, Bonferroni-corrected for `comparisons`."""
        return np.asarray(self.lead > t_margin(self.error, self.items, comparisons))


def kendall_tau(one: Floats, other: Floats) -> float:
    """Return Kendall's tau-b, or NaN if either side is constant. scipy.stats is slow to import."""
    a, b = (np.sign(np.subtract.outer(each, each)).ravel() for each in (one, other))
    return float(a @ b / np.sqrt((a @ a) * (b @ b))) if a.any() and b.any() else float("nan")


def competition_ranks(scores: Floats) -> Ints:
    """Return each system's rank by its score. Equal scores share the better rank, as in 1, 2, 2, 4."""
    return np.asarray(1 + (scores[None, :] > scores[:, None] + TIED).sum(axis=1))


def rank_ranges(ahead: Bools) -> tuple[Ints, Ints]:
    """The best and the worst rank that each system can have, given who is clearly ahead of whom."""
    return 1 + ahead.sum(axis=0), len(ahead) - ahead.sum(axis=1)


def tiers(scores: Floats, ahead: Bools) -> Ints:
    """Number tiers from 1 down the ranking. A new one starts at a system clearly behind one in the last."""
    tier = np.zeros(len(scores), dtype=np.int64)
    current = 1
    for system in np.argsort(-scores, kind="stable"):
        current += bool(ahead[tier == current, system].any())
        tier[system] = current
    return tier


_Matrix: TypeAlias = "Floats | scipy.sparse.csr_array"


@dataclass(frozen=True)
class ItemTotals:
    """One entry per item and system: the score `won` out of `size` responses or games."""

    item: Ints
    system: Ints
    won: Floats
    size: Floats
    systems: int

    def by_system(self, values: Floats) -> Floats:
        return np.bincount(self.system, values, self.systems).astype(np.float64)

    def matrix(self, values: Floats) -> "_Matrix":
        """Return the entries as items × systems: dense where most cells are filled, as that is faster."""
        index, items = self._items
        if 2 * len(values) < items * self.systems:
            return scipy.sparse.csr_array((values, (index, self.system)), shape=(items, self.systems))
        cells = np.bincount(index * self.systems + self.system, values, items * self.systems)
        return cells.reshape(items, self.systems)

    @cached_property
    def _items(self) -> tuple[Ints, int]:
        return cluster_index(self.item)


def _products(left: "_Matrix", right: "_Matrix") -> Floats:
    products = left.T @ right
    return np.asarray(products if isinstance(products, np.ndarray) else products.toarray())


@np.errstate(divide="ignore", invalid="ignore")
def system_means(totals: ItemTotals) -> list[Estimate]:
    """Estimate each system's `won` over its `size`; None with no entry, and no interval from one item.

    The interval is that of `resampling.rate` in closed form, since a leaderboard and its slices need
    thousands: a Beta with the mean and variance of the Bayesian bootstrap, half an item at each end included.
    """
    items, size = totals.by_system(np.ones_like(totals.size)), totals.by_system(totals.size)
    value = totals.by_system(totals.won) / size
    # Penalties can take a score below 0, and the Beta's lower end goes with them.
    floor = np.zeros(totals.systems)
    np.minimum.at(floor, totals.system, totals.won / totals.size)
    span = 1 - floor
    centre = (items * (value - floor) / span + 0.5) / (items + 1)
    residuals = totals.won - (floor + span * centre)[totals.system] * totals.size
    squares = totals.by_system(residuals**2) / (span * size / items) ** 2
    variance = (squares + (centre**2 + (1 - centre) ** 2) / 2) / ((items + 1) * (items + 2))
    strength = np.maximum(centre * (1 - centre) / variance - 1, 1)
    low, high = (
        floor + span * scipy.special.betaincinv(centre * strength, (1 - centre) * strength, tail)
        for tail in ((1 - LEVEL) / 2, (1 + LEVEL) / 2)
    )
    return [
        drop_interval_if_one_item(
            Estimate(float(v), float(min(lo, v)), float(max(hi, v)), round(n), int(count))
        )
        if count
        else Estimate(None)
        for v, lo, hi, n, count in zip(value, low, high, size, items, strict=True)
    ]


def shared_items(totals: ItemTotals) -> Floats:
    """Return how many items each two systems both answered, as systems × systems."""
    answered = totals.matrix(np.ones_like(totals.size))
    return _products(answered, answered)


def pairable(shared: Floats) -> Bools:
    """Where two systems share at least half of the items of the one that has fewer."""
    own = np.diag(shared)
    return np.asarray((shared > 0) & (2 * shared >= np.minimum.outer(own, own)))


@np.errstate(divide="ignore", invalid="ignore")
def paired_differences(totals: ItemTotals) -> Differences:
    """Differences of means on the items that both answered; on all of their items where not `pairable`."""
    shared = shared_items(totals)
    paired = pairable(shared)
    answered, won, size = (totals.matrix(v) for v in (np.ones_like(totals.size), totals.won, totals.size))

    def total(values: Floats) -> Floats:
        """For each pair, the sum of the row system's values over the items on which it is compared."""
        on_shared = shared if (values == 1).all() else _products(totals.matrix(values), answered)
        return np.where(paired, on_shared, totals.by_system(values)[:, None])

    items, games = total(np.ones_like(totals.size)), total(totals.size)
    mean = total(totals.won) / games
    # The sums of (won - mean × size) squared and crossed, multiplied out so that all pairs go at once.
    own = total(totals.won**2) - 2 * mean * total(totals.won * totals.size) + mean**2 * total(totals.size**2)
    mixed = _products(won, size) * mean.T
    cross = _products(won, won) - mixed - mixed.T + _products(size, size) * mean * mean.T
    half = own / games**2 - cross / (games * games.T)
    fewest = np.minimum(items, items.T)
    variance = np.maximum(half + half.T, 0) * fewest / np.maximum(fewest - 1, 1)
    span = 1 - float((totals.won / totals.size).min(initial=0))
    # The error is at least that of one item with a difference of 1, so it stays real when all items agree.
    return Differences(mean - mean.T, np.maximum(np.sqrt(variance), 1 / fewest), fewest, span)


FIT_DRAWS = 1000

# More items are dealt at random into this many groups, which are resampled whole. That adds about 0.5% of
# noise to a standard error, against the 2% of 1,000 draws.
MOST_CLUSTERS = 20_000

_NUMBERS_AT_ONCE = 2_000_000
# Arrays of this many numbers stay in the processor's cache.
_CACHED = 60_000
# The exponential of a strength within this of 0 neither overflows nor vanishes.
_SAFE_EXPONENT = 700


@dataclass(frozen=True)
class Battles:
    """One entry per meeting: system `a` took `won` of `games` games from system `b` on that item."""

    item: Ints
    a: Ints
    b: Ints
    won: Floats
    games: Floats
    systems: int
    items: int

    @cached_property
    def items_played(self) -> Floats:
        """For each system, on how many items it played."""
        indices = (np.concatenate([self.a, self.b]), np.tile(self.item, 2))
        played = scipy.sparse.csr_array((np.ones(len(indices[0])), indices), shape=(self.systems, self.items))
        return np.asarray(np.diff(played.indptr), dtype=np.float64)


def component_labels(a: Ints, b: Ints, systems: int, *, both_ways: bool = False) -> Ints:
    """Return each system's connected component in the graph of a → b; strongly connected if `both_ways`."""
    graph = scipy.sparse.csr_array((np.ones(len(a)), (a, b)), shape=(systems, systems))
    return np.asarray(
        scipy.sparse.csgraph.connected_components(graph, connection="strong" if both_ways else "weak")[1]
    )


def win_probabilities(strengths: Floats) -> Floats:
    """Return each system's mean probability of beating another, from strengths along the last axis."""
    systems = strengths.shape[-1]
    fits = strengths.reshape(-1, systems)
    parts = np.array_split(fits, min(len(fits), -(-fits.size * systems // _CACHED)))
    wins = np.concatenate([_expected_wins(part) for part in parts])
    return np.asarray((wins.reshape(strengths.shape) - 0.5) / (systems - 1))


def _expected_wins(fits: Floats) -> Floats:
    """For fits × systems, the wins in one game against each system, itself included."""
    if np.abs(fits).max() > _SAFE_EXPONENT:
        return np.asarray(scipy.special.expit(fits[:, :, None] - fits[:, None, :]).sum(axis=-1))
    # One exponential for each system, and not for each pair.
    odds = np.exp(fits)
    both = odds[:, :, None] + odds[:, None, :]
    return np.asarray(odds * np.reciprocal(both, out=both).sum(axis=-1))


def _schedule(a: Ints, b: Ints, systems: int) -> tuple[Schedule, Ints]:
    """Return the pairs that met, the lower number first, and the edge of each meeting."""
    codes, edge = np.unique(np.minimum(a, b) * systems + np.maximum(a, b), return_inverse=True)
    return Schedule(codes // systems, codes % systems, systems), edge


class BradleyTerry:
    """A Bradley-Terry fit to battles that connect all systems. `strengths` are log-odds with a mean of 0.

    Where some systems never lost to the rest, the likelihood has no maximum. Then `bounded` is False, and
    each system gets one more item of ties, spread over its opponents.
    """

    def __init__(self, battles: Battles) -> None:
        self.battles = battles
        self._schedule, self._edge = _schedule(battles.a, battles.b, battles.systems)
        first, second = self._schedule.first, self._schedule.second
        self._won = np.where(battles.a < battles.b, battles.won, battles.games - battles.won)
        wins, losses = (
            np.asarray(np.bincount(self._edge, counts), dtype=np.float64)
            for counts in (self._won, battles.games - self._won)
        )

        self._item_size = (self._schedule.by_system(wins + losses) / battles.items_played).mean()
        winners, losers = np.concatenate([first, second]), np.concatenate([second, first])
        opponents = np.bincount(winners)
        self._prior = 0.25 / opponents[first] + 0.25 / opponents[second]
        beat = np.concatenate([wins, losses]) > 1e-9
        self.bounded = not component_labels(
            winners[beat], losers[beat], battles.systems, both_ways=True
        ).any()

        tie = 0 if self.bounded else self._item_size * self._prior
        self._wins, self._games = wins + tie, wins + losses + 2 * tie
        self.strengths = self._schedule.fit(self._wins, self._games)

    def draws(self, seed: int, draws: int = FIT_DRAWS) -> Floats:
        """Bootstrap the strengths (draws × systems), reweighting each item's win counts.

        Fits with the same seed and number of items get the same weights, so their draws can be combined.
        """
        refit = self._schedule.refitter(self._games, self.strengths)
        return np.concatenate([refit(wins, wins + losses).T for wins, losses in self._resampled(seed, draws)])

    def scores_with_more(self, against: Floats, *, won: bool) -> Floats:
        """Return each system's score if it alone had also won, or lost, the games in its row of `against`."""
        system, opponent = np.nonzero(against)
        known = len(self._wins)
        schedule, edge = _schedule(
            np.append(self._schedule.first, system), np.append(self._schedule.second, opponent), len(against)
        )
        wins, games = np.zeros((2, len(schedule.first)))
        wins[edge[:known]], games[edge[:known]] = self._wins, self._games
        refit = schedule.refitter(games, self.strengths)
        scores = win_probabilities(self.strengths)
        affected, at_once = np.unique(system), max(1, _CACHED // len(games))
        for start in range(0, len(affected), at_once):
            batch = affected[start : start + at_once, None]
            as_first = (schedule.first == batch) * against[schedule.first, schedule.second]
            as_second = (schedule.second == batch) * against[schedule.second, schedule.first]
            fits = refit((wins + (as_first if won else as_second)).T, (games + as_first + as_second).T)
            scores[batch] = np.take_along_axis(win_probabilities(fits.T), batch, axis=1)
        return scores

    def _resampled(self, seed: int, draws: int) -> Iterator[tuple[Floats, Floats]]:
        items_rng, prior_rng = np.random.default_rng(seed).spawn(2)
        clusters, edges = min(self.battles.items, MOST_CLUSTERS), len(self._wins)
        cluster = random_groups(self.battles.item, self.battles.items, clusters, items_rng)
        counts = scipy.sparse.csr_array(
            (
                np.concatenate([self._won, self.battles.games - self._won]),
                (np.concatenate([self._edge, self._edge + edges]), np.tile(cluster, 2)),
            ),
            shape=(2 * edges, clusters),
        )
        counts.eliminate_zeros()
        at_once = max(1, _NUMBERS_AT_ONCE // max(clusters, self.battles.systems**2))
        for start in range(0, draws, at_once):
            size = min(at_once, draws - start)
            totals = counts @ items_rng.standard_exponential((size, clusters)).T
            # Half an item won and half an item lost per system keep the draws apart when all items agree.
            # A sliver of them is fixed, because a draw of next to nothing would leave the fit unbounded.
            prior = np.tile(self._prior, 2)[:, None]
            totals += self._item_size * (prior_rng.standard_gamma(prior, totals.shape) + prior / 100)
            yield totals[:edges], totals[edges:]


def bootstrap_differences(scores: Floats, draws: Floats, items: Floats) -> Differences:
    """Return the differences between scores, with standard errors from their bootstrap draws."""
    covariance = np.cov(draws, rowvar=False)
    variance = np.add.outer(np.diag(covariance), np.diag(covariance)) - 2 * covariance
    fewest = np.minimum.outer(items, items)
    # The Bayesian bootstrap divides by n + 1 where an unbiased variance divides by n - 1.
    variance = np.maximum(variance, 0) * (fewest + 1) / np.maximum(fewest - 1, 1)
    return Differences(np.subtract.outer(scores, scores), np.sqrt(variance), fewest)
