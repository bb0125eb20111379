"""Scores of systems, the differences between them, and ranks and tiers that hold for all at once.

Scores are either means (`system_means`, `paired_differences`) or Bradley-Terry win probabilities
(`BradleyTerry`, `bootstrap_differences`). Either way the item is the unit of error.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special
from scipy.sparse.csgraph import connected_components

from voirdire.stats.estimate import LEVEL, Bools, Estimate, Floats, Ints, drop_interval_if_one_item
from voirdire.stats.resampling import random_groups, t_margin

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

    def matrix(self, values: Floats) -> sparse.csr_array:
        shape = (int(self.item.max(initial=0)) + 1, self.systems)
        return sparse.csr_array((values, (self.item, self.system)), shape=shape)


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
        floor + span * special.betaincinv(centre * strength, (1 - centre) * strength, tail)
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
    return np.asarray((answered.T @ answered).toarray())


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
        on_shared = (totals.matrix(values).T @ answered).toarray()
        return np.where(paired, on_shared, totals.by_system(values)[:, None])

    items, games = total(np.ones_like(totals.size)), total(totals.size)
    mean = total(totals.won) / games
    # The sums of (won - mean × size) squared and crossed, multiplied out so that all pairs go at once.
    own = total(totals.won**2) - 2 * mean * total(totals.won * totals.size) + mean**2 * total(totals.size**2)
    mixed = (won.T @ size).toarray() * mean.T
    cross = (won.T @ won).toarray() - mixed - mixed.T + (size.T @ size).toarray() * mean * mean.T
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
# The last step. Newton's method leaves about its square, and a draw needs no more than this.
_TOLERANCE = 1e-4
_QUICK_STEPS = 20
_NEWTON_STEPS = 200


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
        played = sparse.csr_array((np.ones(len(indices[0])), indices), shape=(self.systems, self.items))
        return np.asarray(np.diff(played.indptr), dtype=np.float64)


def component_labels(a: Ints, b: Ints, systems: int, *, both_ways: bool = False) -> Ints:
    """Return each system's connected component in the graph of a → b; strongly connected if `both_ways`."""
    graph = sparse.csr_array((np.ones(len(a)), (a, b)), shape=(systems, systems))
    return np.asarray(connected_components(graph, connection="strong" if both_ways else "weak")[1])


def win_probabilities(strengths: Floats) -> Floats:
    """Return each system's mean probability of beating another, from strengths along the last axis."""
    systems = strengths.shape[-1]
    if len(strengths) > 1 and strengths.ndim > 1 and strengths.size * systems > _NUMBERS_AT_ONCE:
        return np.concatenate([win_probabilities(half) for half in np.array_split(strengths, 2)])
    probabilities = special.expit(strengths[..., :, None] - strengths[..., None, :])
    return np.asarray((probabilities.sum(axis=-1) - 0.5) / (systems - 1))


class BradleyTerry:
    """A Bradley-Terry fit to battles that connect all systems. `strengths` are log-odds with a mean of 0.

    Where some systems never lost to the rest, the likelihood has no maximum. Then `bounded` is False, and
    each system gets one more item of ties, spread over its opponents.
    """

    def __init__(self, battles: Battles, start: Floats | None = None) -> None:
        self.battles = battles
        systems = battles.systems
        code = np.minimum(battles.a, battles.b) * systems + np.maximum(battles.a, battles.b)
        codes, self._edge = np.unique(code, return_inverse=True)
        self._first, self._second = np.divmod(codes, systems)
        ends = (np.concatenate([self._first, self._second]), np.tile(np.arange(len(codes)), 2))
        self._signs = sparse.csr_array((np.repeat([1.0, -1.0], len(codes)), ends))
        self._won = np.where(battles.a < battles.b, battles.won, battles.games - battles.won)
        self._wins = np.bincount(self._edge, self._won)[:, None]
        self._losses = np.bincount(self._edge, battles.games - self._won)[:, None]

        games = self._wins + self._losses
        self._item_size = (abs(self._signs) @ games / battles.items_played[:, None]).mean()
        opponents = np.bincount(ends[0])
        self._prior = (0.25 / opponents[self._first] + 0.25 / opponents[self._second])[:, None]
        beat = np.concatenate([self._wins, self._losses])[:, 0] > 1e-9
        losers = np.concatenate([self._second, self._first])
        self.bounded = not component_labels(ends[0][beat], losers[beat], systems, both_ways=True).any()

        tie = 0 if self.bounded else self._item_size * self._prior
        self._fitted_wins, self._fitted_games = self._wins + tie, games + 2 * tie
        start = np.zeros(systems) if start is None else start
        self.strengths = self._newton(self._fitted_wins, self._losses + tie, start[:, None])[:, 0]

    @cached_property
    def _inverse(self) -> Floats:
        return np.asarray(np.linalg.inv(self._information(self._fitted_games, self.strengths[:, None])[0]))

    def draws(self, seed: int, draws: int = FIT_DRAWS) -> Floats:
        """Bootstrap the strengths (draws × systems), reweighting each item's win counts.

        Fits with the same seed and number of items get the same weights, so their draws can be combined.
        """
        return np.concatenate([self._refit(*counts).T for counts in self._resampled(seed, draws)])

    def with_more(self, system: int, against: Floats, *, won: bool) -> Floats:
        """The strengths if `system` had also won, or lost, that many games against each system."""
        opponents = np.flatnonzero(against)
        a, b = np.append(self._first, np.full(len(opponents), system)), np.append(self._second, opponents)
        wins = np.append(self._fitted_wins, against[opponents] * won)
        games = np.append(self._fitted_games, against[opponents])
        battles = Battles(np.zeros_like(a), a, b, wins, games, self.battles.systems, 1)
        return BradleyTerry(battles, self.strengths).strengths

    def _resampled(self, seed: int, draws: int) -> Iterator[tuple[Floats, Floats]]:
        items_rng, prior_rng = np.random.default_rng(seed).spawn(2)
        clusters, edges = min(self.battles.items, MOST_CLUSTERS), len(self._first)
        cluster = random_groups(self.battles.item, self.battles.items, clusters, items_rng)
        counts = sparse.csr_array(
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
            prior = np.tile(self._prior, (2, 1))
            totals += self._item_size * (prior_rng.standard_gamma(prior, totals.shape) + prior / 100)
            yield totals[:edges], totals[edges:]

    def _gradient(self, wins: Floats, games: Floats, strengths: Floats) -> Floats:
        return np.asarray(self._signs @ (wins - games * special.expit(self._signs.T @ strengths)))

    def _information(self, games: Floats, strengths: Floats) -> Floats:
        probability = special.expit(self._signs.T @ strengths)
        weight = games * np.maximum(probability * (1 - probability), 1e-12)
        systems = self.battles.systems
        matrix = np.zeros((weight.shape[1], systems, systems))
        matrix[:, self._first, self._second] = matrix[:, self._second, self._first] = -weight.T
        matrix[:, range(systems), range(systems)] = (abs(self._signs) @ weight).T
        # Adding a constant fixes the mean strength, which the games leave free.
        return np.asarray(matrix + weight.sum(axis=0)[:, None, None] / systems**2)

    def _newton(self, wins: Floats, losses: Floats, start: Floats) -> Floats:
        """Fit each column of edges × fits, giving systems × fits."""
        strengths, games = start.copy(), wins + losses
        moving = np.arange(start.shape[1])
        for _ in range(_NEWTON_STEPS):
            gradient = self._gradient(wins[:, moving], games[:, moving], strengths[:, moving])
            information = self._information(games[:, moving], strengths[:, moving])
            step = np.linalg.solve(information, gradient.T[:, :, None])[:, :, 0].T
            # A full step overshoots where a gap changes by much, and this damping always gains likelihood.
            reach = np.maximum(np.abs(self._signs.T @ step).max(axis=0), 1e-300)
            strengths[:, moving] += step * np.log1p(reach) / reach
            moving = moving[reach > _TOLERANCE]
            if not moving.size:
                break
        return strengths

    def _refit(self, wins: Floats, losses: Floats) -> Floats:
        """Fit counts near the observed ones. Most converge on the observed information, with no solve."""
        start = np.repeat(self.strengths[:, None], wins.shape[1], axis=1)
        strengths, games = start.copy(), wins + losses
        for _ in range(_QUICK_STEPS):
            step = self._inverse @ self._gradient(wins, games, strengths)
            strengths += step
            unsettled = np.abs(step).max(axis=0) > _TOLERANCE
            if not unsettled.any():
                return strengths
        strengths[:, unsettled] = self._newton(wins[:, unsettled], losses[:, unsettled], start[:, unsettled])
        return strengths


def bootstrap_differences(scores: Floats, draws: Floats, items: Floats) -> Differences:
    """Return the differences between scores, with standard errors from their bootstrap draws."""
    covariance = np.cov(draws, rowvar=False)
    variance = np.add.outer(np.diag(covariance), np.diag(covariance)) - 2 * covariance
    fewest = np.minimum.outer(items, items)
    # The Bayesian bootstrap divides by n + 1 where an unbiased variance divides by n - 1.
    variance = np.maximum(variance, 0) * (fewest + 1) / np.maximum(fewest - 1, 1)
    return Differences(np.subtract.outer(scores, scores), np.sqrt(variance), fewest)
