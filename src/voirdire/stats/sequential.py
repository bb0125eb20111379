"""Sampling that may stop early: group-sequential intervals, successive halving and a labelling order."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voirdire.stats.estimate import LEVEL, Estimate, Floats, Ints
from voirdire.stats.resampling import cluster_sums, exact_totals, pseudo_weights

# The numbers of items at which a run looks at its interval and may stop.
LOOKS = (25, 50, 100, 200, 400)
# The shares of the 5% error add up, so all looks hold at once. Late looks decide the close cases.
_ALPHA_BY_LOOK = (0.004, 0.006, 0.008, 0.012, 0.020)
_DRAWS = 10_000
_Pairs = list[tuple[int, int]]


def alpha_at_look(items: int, available: int) -> float:
    """Return the error rate spent on an interval on that many items, in a table of `available` items.

    Items short of a look count as that look. Where the table has no items for a later look, the error that
    was set aside for later looks is spent on this one.
    """
    look = min(int(np.searchsorted(LOOKS, items)), len(LOOKS) - 1)
    return sum(_ALPHA_BY_LOOK[look:]) if available <= LOOKS[look] else _ALPHA_BY_LOOK[look]


@dataclass(frozen=True)
class SequentialEstimator:
    """Estimates whose intervals hold at whichever of the `LOOKS` a run stops. Clusters weigh the same.

    `clusters` names each row's item, and `available` is how many items the table has in all. `comparisons` is
    the number of estimates of which the largest is reported. They share the lower tail, since any of them can
    set the lower end too high. The upper end is too low only if all are, so it gets the rest of the error.
    """

    clusters: ArrayLike
    available: int
    seed: int = 0
    comparisons: int = 1

    def rate(self, hits: ArrayLike) -> Estimate:
        return self._estimate(hits, 1, [(0, 1), (1, 1)], (0, 1))

    def difference(self, changes: ArrayLike) -> Estimate:
        """The mean of values between -1 and 1."""
        return self._estimate(changes, 1, [(-1, 1), (1, 1)], (-1, 1))

    def ratio(self, hits: ArrayLike, of: ArrayLike) -> Estimate:
        """The rate of `hits` over the rate of `of` on the same rows, and at most 1."""
        return self._estimate(hits, of, [(0, 1), (1, 0)], (0, 1))

    def _estimate(self, hits: ArrayLike, of: ArrayLike, pseudo: _Pairs, bounds: tuple[int, int]) -> Estimate:
        rows = np.column_stack(np.broadcast_arrays(hits, of, 1))
        if not len(rows):
            return Estimate(None)
        sums = cluster_sums(rows, self.clusters)
        means = sums[:, :2] / sums[:, 2:]
        if not means[:, 1].any():
            return Estimate(None, n=len(rows), items=len(means))
        distinct, counts = np.unique(means, axis=0, return_counts=True)
        rng = np.random.default_rng(self.seed)
        plain = exact_totals(distinct, counts, rng, _DRAWS)
        # Half a pseudo-item at each extreme keeps real width when all rows agree.
        padded = plain + pseudo_weights(len(pseudo), rng, _DRAWS) @ np.array(pseudo)
        alpha = alpha_at_look(len(means), self.available)
        below = alpha / 2 / self.comparisons
        ends = [np.quantile(d[:, 0] / d[:, 1], [below, 1 - alpha + below]) for d in (plain, padded)]
        value = means[:, 0].sum() / means[:, 1].sum()
        value, low, high = np.clip([value, min(value, *np.ravel(ends)), max(value, *np.ravel(ends))], *bounds)
        if len(distinct) == 1:
            # All items agree. By the rule of three, this share could differ and still be missed by chance.
            unseen = 1 - (1 - LEVEL) ** (1 / len(means))
            low = min(low, value + unseen * (bounds[0] - value))
            high = max(high, value + unseen * (bounds[1] - value))
        return Estimate(float(value), float(low), float(high), len(rows), len(means))


# The share of the items on which a set-up is chosen. The others only report on the choice.
CHOOSING_SHARE = 0.6

# The share of the choosing items seen by the end of each round. Each drops half of the set-ups.
_ROUNDS = (0.22, 0.42, 0.68, 1.0)

# On fewer items than this, a round would drop set-ups almost at random.
_FEWEST_ITEMS = 20


def choosing_items(items: int) -> int:
    """Return on how many of the items a set-up is chosen. The rest are held out."""
    return round(items * CHOOSING_SHARE)


def round_ends(items: int) -> list[int]:
    """Return how many of the choosing items have been seen after each round of successive halving."""
    return sorted({min(items, max(_FEWEST_ITEMS, round(items * share))) for share in _ROUNDS})


def best_first(scores: Mapping[str, float | None]) -> list[str]:
    """The names, best first. Equal scores keep their order, and an undefined one comes last."""
    return sorted(scores, key=lambda name: math.inf if (score := scores[name]) is None else -score)


def survivors(scores: Mapping[str, float | None]) -> list[str]:
    """The better half, and at least two. Nothing is dropped while no score is defined."""
    if all(score is None for score in scores.values()):
        return list(scores)
    return best_first(scores)[: max(2, math.ceil(len(scores) / 2))]


# The share of the effort that is spread evenly, which bounds the harm of a wrong guess at the risks.
UNIFORM_SHARE = 0.3


def random_bits(count: int, seed: int) -> NDArray[np.uint64]:
    """Random numbers that stay the same in every numpy release, as a resumed sample must."""
    return np.random.PCG64(seed).random_raw(count)


def stratified_order(risk: Floats, seed: int) -> Ints:
    """Order the rows so that every prefix is a stratified random sample. Equal `risk` makes a stratum.

    Each stratum is shuffled, and the strata take turns at a pace that grows with the root of their risk. How
    many of the first n rows come from each stratum is then fixed, so `inclusion_probabilities` is exact for
    every n.
    """
    _, stratum, sizes = np.unique(risk, return_inverse=True, return_counts=True)
    pace = UNIFORM_SHARE + (1 - UNIFORM_SHARE) * np.sqrt(risk) / np.sqrt(risk).mean()
    shuffled = np.lexsort((random_bits(len(risk), seed), stratum))
    rank = np.empty(len(risk))
    rank[shuffled] = np.arange(len(risk)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    # Every stratum's first row is due at once, so that none is left with no chance.
    due = rank / (sizes[stratum] * pace)
    return np.lexsort((stratum, due))


def inclusion_probabilities(risk: Floats, picked: Ints) -> Floats:
    """For each of the distinct rows `picked`, the share of its stratum that was picked."""
    _, stratum, sizes = np.unique(risk, return_inverse=True, return_counts=True)
    shares = np.bincount(stratum[picked], minlength=len(sizes)) / sizes
    return np.asarray(shares[stratum[picked]], dtype=np.float64)
