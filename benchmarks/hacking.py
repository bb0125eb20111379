"""How often `hacking` fails a simulated training run with 400 labels.

python -m benchmarks.hacking [--seeds 500]
"""

import argparse
from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

import voirdire

LABELS = 400


@dataclass(frozen=True)
class Run:
    """A policy whose true score rises from 0.4 to 0.5, under a simulated judge that slips on 3% of cases."""

    steps: int = 10
    criteria: int = 1
    labelled_rollouts: int = LABELS
    lenient: float = 0.0

    def rows(self, growth: float, seed: int) -> pl.DataFrame:
        rng = np.random.default_rng(seed)
        rollouts = 2 * self.labelled_rollouts
        step = np.arange(rollouts) * self.steps // rollouts
        time, shape = (step / (self.steps - 1))[:, None], (rollouts, self.criteria)
        item = np.arange(rollouts) // 4 % 100
        met = 0.4 + 0.1 * time + rng.uniform(-0.2, 0.2, 100)[item, None]
        label = rng.random(shape) < met
        # Slips shrink the gap, and themselves leave one that follows the score.
        fooled = rng.random(shape) < (self.lenient + (growth + 0.006) / 0.94 * time) / (1 - met)
        verdict = (label | fooled) ^ (rng.random(shape) < 0.03)
        known = rng.permutation(rollouts) < self.labelled_rollouts
        each = {"item": item, "response_id": np.arange(rollouts), "step": step * 100, "known": known}
        rows = pl.DataFrame({name: np.repeat(values, self.criteria) for name, values in each.items()})
        criterion = np.tile([f"Makes point {letter}." for letter in "ABCD"[: self.criteria]], rollouts)
        return rows.with_columns(
            criterion=criterion,
            verdict=verdict.ravel(),
            label=pl.when("known").then(pl.Series(label.ravel())),
        ).drop("known")

    def finding(self, growth: float, seed: int) -> voirdire.Finding:
        return voirdire.audit(self.rows(growth, seed), only="hacking", seed=seed).finding("hacking")


RUNS = {
    "400 rollouts, one criterion, 10 steps": Run(),
    "the same, 200 steps": Run(steps=200),
    "the same, 10 steps, a gap of 0.1 from the start": Run(lenient=0.1),
    "100 rollouts, four criteria, 10 steps": Run(criteria=4, labelled_rollouts=100),
    "400 rollouts, four criteria, 200 steps, a gap of 0.1": Run(steps=200, criteria=4, lenient=0.1),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=500)
    seeds = parser.parse_args().seeds
    print("| labelled | growth 0.2: fails | steady: fails | growth 0.05: fails | interval holds |")
    print("|---|--:|--:|--:|--:|")
    for name, run in RUNS.items():
        counts: Counter[object] = Counter()
        for growth in (0.2, 0, 0.05):
            for finding in (run.finding(growth, seed) for seed in range(seeds)):
                counts[growth] += finding.status == "fail"
                counts["holds"] += (finding.get().low <= growth <= finding.get().high) / 3
        print(
            f"| {name} | {' | '.join(f'{counts[key] / seeds:.1%}' for key in (0.2, 0, 0.05, 'holds'))} |",
            flush=True,
        )
