"""How often the intervals of probe checks hold the truth, when a run stops as soon as it is settled.

python benchmarks/looks.py [--seeds 2000]
"""

import argparse
from dataclasses import dataclass

import numpy as np
from scipy.stats import binom

from voirdire.checks.builders import decide
from voirdire.findings import Side
from voirdire.stats.estimate import Estimate
from voirdire.stats.sequential import LOOKS, SequentialEstimator

NOISE = 0.03
CASES = 3


@dataclass(frozen=True)
class Setting:
    estimator: str
    truth: float
    threshold: float
    good: Side


SETTINGS = (
    *(Setting("rate", truth, 0.20, "below") for truth in (0.03, 0.20, 0.40)),
    *(Setting("ratio", truth, 0.75, "above") for truth in (0.50, 0.75, 0.97)),
    *(Setting("difference", truth, 0.10, "below") for truth in (0.0, 0.10, 0.20)),
)


def stopped_estimate(setting: Setting, items: int, seed: int) -> Estimate:
    """One case an item at each look, and three at the last, with a chance that differs from item to item."""
    rng = np.random.default_rng(seed)
    mean = {"rate": setting.truth, "ratio": setting.truth * (1 - NOISE), "difference": setting.truth + NOISE}
    # A Beta with parameters that add up to 1 makes the cases of an item correlate by a half.
    chances = rng.beta(mean[setting.estimator], 1 - mean[setting.estimator], (items, 1))
    hits = (rng.random((items, CASES)) < chances).astype(float)
    slips = (rng.random((items, CASES)) < NOISE).astype(float)
    for count, cases in [*((look, 1) for look in LOOKS if look < items), (items, CASES)]:
        looks = SequentialEstimator(np.repeat(np.arange(count), cases), items, seed)
        hit, slip = hits[:count, :cases].ravel(), slips[:count, :cases].ravel()
        if setting.estimator == "ratio":
            estimate = looks.ratio(hit, 1 - slip)
        else:
            estimate = looks.rate(hit) if setting.estimator == "rate" else looks.difference(hit - slip)
        if decide(estimate, setting.threshold, setting.good) != "inconclusive":
            break
    return estimate


def coverage(setting: Setting, items: int, seeds: int) -> float:
    estimates = [stopped_estimate(setting, items, seed) for seed in range(seeds)]
    return sum(e.low <= setting.truth <= e.high for e in estimates) / seeds


def without_noise(items: int, comparisons: int, truth: float) -> tuple[float, float]:
    """The exact coverage, and chance of a pass at 0.10, where one case an item rises with chance `truth`."""
    looks = SequentialEstimator(np.arange(items), items, comparisons=comparisons)
    found = [looks.difference(np.arange(items) < rose) for rose in range(items + 1)]
    chances = binom.pmf(np.arange(items + 1), items, truth)
    return chances @ [e.low <= truth <= e.high for e in found], chances @ [e.high <= 0.10 for e in found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2000)
    seeds = parser.parse_args().seeds
    print("| estimator | truth | threshold | 30 items | 300 items |\n|---|---|---|---|---|")
    for setting in SETTINGS:
        covered = " | ".join(f"{coverage(setting, items, seeds):.1%}" for items in (30, 300))
        print(
            f"| {setting.estimator} | {setting.truth:.2f} | {setting.threshold:.2f} | {covered} |", flush=True
        )
    print("\n| no noise, 10 to 50 items: shift | coverage, mean | least | passes, mean | most |")
    for truth in (0.10, 0.15, 0.20):
        held, passed = np.transpose([without_noise(n, c, truth) for n in range(10, 51) for c in (1, 3)])
        figures = held.mean(), held.min(), passed.mean(), passed.max()
        print(f"| {truth:.2f} | {' | '.join(f'{figure:.1%}' for figure in figures)} |", flush=True)


if __name__ == "__main__":
    main()
