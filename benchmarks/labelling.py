"""Are estimates from the rows that `label` picks unbiased, and how many labels do they need?

Simulated judges grade 400 items on five criteria. Each run labels the first rows of the sample and passes
them to the estimators behind `agreement` and `corrected_score`. Usage: python benchmarks/labelling.py [RUNS]
"""

import sys
from dataclasses import dataclass

import numpy as np
import polars as pl

from voirdire.stats.agreement import agreement
from voirdire.stats.ppi import LabelledRows, corrected_mean
from voirdire.table import schema
from voirdire.table.sampling import draw_sample
from voirdire.table.table import Table

ITEMS, CRITERIA = 400, 5
HARD_SHARE = 0.25
METRICS = ("balanced_accuracy", "corrected_score")


@dataclass(frozen=True)
class World:
    """`errors` holds each judge's error rate on easy and on hard items. The first judge is audited."""

    name: str
    met: float
    errors: tuple[tuple[float, float], ...]

    @property
    def truth(self):
        easy, hard = self.errors[0]
        return np.array([1 - easy - HARD_SHARE * (hard - easy), self.met])


USUAL = (0.05, 0.35)
WORLDS = [
    World("one judge, 50% met", 0.5, (USUAL,)),
    World("one judge, 70% met", 0.7, (USUAL,)),
    World("one judge, 90% met", 0.9, (USUAL,)),
    World("one good judge, 90% met", 0.9, ((0.02, 0.14),)),
    World("two judges, 50% met", 0.5, (USUAL,) * 2),
    World("three judges, 50% met", 0.5, (USUAL,) * 3),
    World("three judges, 90% met", 0.9, (USUAL,) * 3),
    World("a second judge that guesses", 0.5, (USUAL, (0.5, 0.5))),
]
ITEM = np.repeat(np.arange(ITEMS), CRITERIA)
CASES = schema.conform(
    pl.DataFrame({"item": ITEM, "criterion_id": np.tile(np.arange(CRITERIA), ITEMS), "scale": "binary"})
    .with_columns(weight=1.0)
    .with_row_index("case"),
    schema.CASES,
)


def draw(world, rng):
    """A graded table, the true labels, and the first judge's verdicts."""
    labels = (rng.random(len(ITEM)) < world.met).astype(float)
    hard = (rng.random(ITEMS) < HARD_SHARE)[ITEM]
    said = [np.abs(labels - (rng.random(len(ITEM)) < np.where(hard, b, a))) for a, b in world.errors]
    verdicts = pl.concat(
        pl.DataFrame({"case": CASES["case"], "judge": str(judge), "trial": 0, "verdict": values})
        for judge, values in enumerate(said)
    )
    return Table(CASES, schema.conform(verdicts, schema.VERDICTS)), labels, said[0]


def estimates(sample, count, labels, said):
    """Value, low and high of each metric, from the sample's first `count` rows."""
    picked = sample.cases["case"].to_numpy()[:count]
    chance = np.array(list(sample.probabilities(list(range(count))).values()))
    known, probability = np.full(len(ITEM), np.nan), np.ones(len(ITEM))
    known[picked], probability[picked] = labels[picked], chance
    found = (
        agreement("balanced_accuracy", said[picked], labels[picked], ITEM[picked], weights=1 / chance),
        corrected_mean(LabelledRows(ITEM, np.ones(len(ITEM)), said, known, probability)).score,
    )
    return [[estimate.value, estimate.low, estimate.high] for estimate in found]


def measure(world, count, runs, seed=0):
    """For each metric: the bias, the coverage, and the labels needed over those of uniform picking."""
    rng = np.random.default_rng(seed)
    found = np.empty((2, runs, len(METRICS), 3))
    for run in range(runs):
        table, labels, said = draw(world, rng)
        for way, uniform in enumerate((False, True)):
            found[way, run] = estimates(draw_sample(table, run, uniform=uniform), count, labels, said)
    errors = found[..., 0] - world.truth
    covered = (found[0, ..., 1] <= world.truth) & (world.truth <= found[0, ..., 2])
    ours, uniform = np.nanmean(errors**2, axis=1)
    return np.nanmean(errors[0], axis=0), covered.mean(axis=0), ours / uniform


def main(runs):
    print(f"{runs} runs each. Per metric: bias, coverage, labels needed over uniform picking.")
    print(f"{'':40}{METRICS[0]:24}{METRICS[1]}")
    for world in WORLDS:
        for count in (100, 300):
            cells = (
                f"{b:+.3f} {c:6.1%} {r:5.2f}" for b, c, r in zip(*measure(world, count, runs), strict=True)
            )
            print(f"{world.name:30}{count:4} rows {'     '.join(cells)}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
