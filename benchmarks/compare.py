"""How often `compare` calls equal versions different, and finds a real loss, with a simulated judge.

    python benchmarks/compare.py [--runs 1000] [--first-seed 0] [--only WORD]

Each run builds the two versions' joined table, and takes the command's own difference from it.
"""

import argparse
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import special

from voirdire.checks.ranking.scores import connected_groups
from voirdire.commands.compare.difference import Paired
from voirdire.commands.compare.pairing import NEW, OLD, OWN_SYSTEM
from voirdire.table import schema
from voirdire.table.scale import BINARY
from voirdire.table.table import Table


@dataclass(frozen=True)
class Setup:
    """The judge errs on 5% of rows, and passes a share, `flattery`, of the new responses outright."""

    items: int = 500
    criteria: int = 1
    labelled: int = 0  # responses of each version, picked apart
    flattery: float = 0.0
    loss: float = 0.0


SETUPS = {
    "equal, 30 items": Setup(30),
    "equal, 150 items of 3 criteria": Setup(150, 3),
    "equal, flattered, no labels": Setup(flattery=0.4),
    "equal, 100 labelled": Setup(labelled=100),
    "equal, flattered, 100 labelled": Setup(labelled=100, flattery=0.4),
    "equal, flattered, 100 labelled, 3 criteria": Setup(300, 3, 100, 0.4),
    "loss of 0.10, 150 items of 3 criteria": Setup(150, 3, loss=0.10),
    "loss of 0.10, 500 items": Setup(loss=0.10),
    "loss of 0.15, flattered, 100 labelled": Setup(labelled=100, flattery=0.4, loss=0.15),
    "loss of 0.15, flattered, 100 labelled, 3 criteria": Setup(300, 3, 100, 0.4, 0.15),
}


def simulated(setup: Setup, seed: int) -> Table:
    rng, shape = np.random.default_rng(seed), (2, setup.items, setup.criteria)
    chance = special.expit(rng.normal(0.7, 1, (1, setup.items, 1)) + rng.normal(0, 0.5, (2, setup.items, 1)))
    chance[1] *= 1 - setup.loss / 0.635  # which is the mean chance
    truth = rng.random(shape) < chance
    verdict = truth ^ (rng.random(shape) < 0.05)
    verdict[1] |= rng.random((setup.items, 1)) < setup.flattery
    picked = np.stack([rng.permutation(setup.items) < setup.labelled for _ in range(2)])
    version, item, criterion = (index.ravel() for index in np.indices(shape))
    rows = pl.DataFrame(
        {
            "system": np.array([OLD, NEW])[version],
            "item": item,
            "criterion_id": criterion,
            "verdict": verdict.ravel(),
            "label": truth.ravel(),
        }
    ).with_row_index("case")
    cases = rows.drop("verdict", "label").with_columns(
        pl.lit(None, pl.String).alias(OWN_SYSTEM),
        criterion="criterion_id",
        scale=pl.lit("binary"),
        weight=1.0,
    )
    verdicts = rows.select("case", "verdict", judge=pl.lit("simulated"), trial=0)
    labels = rows.filter(picked[version, item]).select("case", "label")
    frames = ((cases, schema.CASES), (verdicts, schema.VERDICTS), (labels, schema.LABELS))
    return Table(*(schema.conform(*each) for each in frames))


def called(setup: Setup, seed: int) -> int:
    """Return -1 where the new version is called worse, 1 where better, and else 0."""
    paired = Paired(connected_groups(simulated(setup, seed), "simulated", BINARY).largest[0])
    found = (paired.corrected().difference or paired.by_judge(paired.usable)).estimate()
    return (found.low > 0) - (found.high < 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default="")
    arguments = parser.parse_args()
    for name, setup in SETUPS.items():
        if arguments.only in name:
            seeds = range(arguments.first_seed, arguments.first_seed + arguments.runs)
            calls = np.array([called(setup, seed) for seed in seeds])
            print(f"{name}: different {np.mean(calls != 0):.1%}, worse {np.mean(calls < 0):.1%}", flush=True)
