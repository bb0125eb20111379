"""How often `tune` finds the one better set-up among twenty, and how often it claims a gain among equals.

The set-ups are simulated judges on 300 items of five criteria, and go through the workflow behind
`voirdire tune --vary none`. Usage: python benchmarks/tune.py [RUNS]
"""

import sys
from dataclasses import dataclass

import numpy as np
import polars as pl

import voirdire
from voirdire.judges import LocalJudge, Result
from voirdire.table import schema
from voirdire.table.table import Table

SETUPS, ITEMS, CRITERIA = 20, 300, 5
ROWS = ITEMS * CRITERIA
ACCURACY = 0.80


@dataclass(frozen=True)
class World:
    """One set-up is `edge` better than the rest. On the `shared` part of the rows, all have the same luck."""

    name: str
    edge: float
    shared: float
    met: float = 0.5


WORLDS = [
    World("five points better, independent errors", 0.05, 0.0),
    World("five points better, 40% shared, 75% met", 0.05, 0.4, 0.75),
    World("all equal, independent errors", 0.0, 0.0),
]


class Simulated(LocalJudge):
    def __init__(self, name, verdicts):
        self.name, self._verdicts = name, verdicts.tolist()

    def judge(self, task):
        return Result(self._verdicts[int(task.case.response) * CRITERIA + int(task.case.criterion)])


def run(world, seed):
    """Whether the better set-up won, whether a gain was claimed, and the share of the full grid's calls."""
    rng = np.random.default_rng(seed)
    labels = (rng.random(ROWS) < world.met).astype(float)
    item, criterion = np.divmod(np.arange(ROWS), CRITERIA)
    cases = pl.DataFrame(
        {"item": item, "response": item, "criterion": criterion, "criterion_id": criterion, "scale": "binary"}
    ).with_row_index("case")
    table = Table(
        schema.conform(cases, schema.CASES),
        labels=schema.conform(cases.select("case", label=labels), schema.LABELS),
    )
    better = rng.integers(1, SETUPS)
    luck = np.where(rng.random(ROWS) < world.shared, rng.random(ROWS), rng.random((SETUPS, ROWS)))
    wrong = luck > ACCURACY + world.edge * (np.arange(SETUPS) == better)[:, None]
    judges = [Simulated(str(number), np.abs(labels - errors)) for number, errors in enumerate(wrong)]
    report = voirdire.tune(table, judges, vary=(), seed=seed, store=None)
    finding = report.findings[0]
    return finding.judge == str(better), finding.status == "pass", report.usage.calls / (SETUPS * ROWS)


def main(runs):
    for world in WORLDS:
        # A rate of a few percent takes more runs to measure.
        seeds = range(runs if world.edge else 5 * runs)
        won, claimed, calls = np.array([run(world, seed) for seed in seeds]).T
        found = f"wins {won.mean():.1%}, and is called really better {(won * claimed).mean():.1%}"
        result = found if world.edge else f"a gain is claimed {claimed.mean():.1%}"
        print(
            f"{world.name}, {len(seeds)} runs: {result}; at most {calls.max():.1%} of the calls", flush=True
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
