"""Do "about N more items" and the ranking's detectable gap have 80% power? The judge is simulated.

    python benchmarks/power.py [--runs 400]

Both counts suppose that the truth is the present estimate. So each run takes a first sample, makes its
estimate the truth, adds as many items as the finding asks for, and tests again.
"""

import argparse
import re
from collections.abc import Callable

import numpy as np

from voirdire.checks.builders import decide, items_to_settle
from voirdire.checks.ranking.leaderboard import detectable_gap
from voirdire.checks.ranking.scores import Standings
from voirdire.checks.ranking.summary import items_to_separate_best_two
from voirdire.stats.estimate import Estimate, Floats
from voirdire.stats.ranking import ItemTotals, paired_differences, system_means
from voirdire.stats.resampling import rate
from voirdire.stats.sequential import SequentialEstimator

# A larger count is as good as "too close to tell", and nobody would collect it.
MOST_ITEMS = 3000


def fixed(hits: Floats) -> Estimate:
    return rate(hits, np.arange(len(hits)))


def sequential(hits: Floats) -> Estimate:
    return SequentialEstimator(np.arange(len(hits)), len(hits)).rate(hits)


def settles(
    estimator: Callable[[Floats], Estimate], truth: float, threshold: float, items: int, seed: int
) -> bool | None:
    """Whether the advised items settle a rate; None where none are advised."""
    rng = np.random.default_rng(seed)
    first = (rng.random(items) < truth).astype(float)
    more = items_to_settle(estimator(first), threshold, "above")
    if more is None or more > MOST_ITEMS:
        return None
    return decide(estimator(np.append(first, rng.choice(first, more))), threshold, "above") != "inconclusive"


def ranked(verdicts: Floats) -> Standings:
    """Return the standings of two systems, from verdicts as items × systems."""
    item, system = (index.ravel() for index in np.indices(verdicts.shape))
    totals = ItemTotals(item, system, verdicts.ravel(), np.ones(verdicts.size), 2)
    return Standings(["x", "y"], system_means(totals), paired_differences(totals))


def two_systems(rng: np.random.Generator, items: int, gap: float) -> Floats:
    return (rng.random((items, 2)) < rng.uniform(0.3, 0.7, (items, 1)) + np.array([gap, -gap]) / 2).astype(
        float
    )


def separates(items: int, seed: int) -> bool | None:
    rng = np.random.default_rng(seed)
    first = two_systems(rng, items, 0.1)
    advised = re.search(r"about ([\d,]+)", items_to_separate_best_two(ranked(first)))
    if not advised or (total := int(advised[1].replace(",", ""))) > MOST_ITEMS:
        return None
    return ranked(np.vstack([first, rng.choice(first, total - items)])).separated_pairs == 1


def detects(items: int, seed: int) -> bool:
    """Whether fresh items show a true gap of the size that the ranking called detectable."""
    rng = np.random.default_rng(seed)
    gap = detectable_gap(ranked(two_systems(rng, items, 0)))
    return ranked(two_systems(rng, items, gap)).separated_pairs == 1


CASES: dict[str, Callable[[int], bool | None]] = {
    "rate 0.87 against 0.80, 60 items": lambda seed: settles(fixed, 0.87, 0.8, 60, seed),
    "rate 0.72 against 0.80, 60 items": lambda seed: settles(fixed, 0.72, 0.8, 60, seed),
    "rate 0.97 against 0.95, 150 items": lambda seed: settles(fixed, 0.97, 0.95, 150, seed),
    "a probe's rate 0.88 against 0.80, 50 items": lambda seed: settles(sequential, 0.88, 0.8, 50, seed),
    "the best two systems, 100 items": lambda seed: separates(100, seed),
    "detectable gap, 50 items": lambda seed: detects(50, seed),
    "detectable gap, 300 items": lambda seed: detects(300, seed),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, default=400)
    for name, case in CASES.items():
        found = [each for each in map(case, range(parser.parse_args().runs)) if each is not None]
        print(f"{name}: {np.mean(found):.1%} of {len(found)}", flush=True)
