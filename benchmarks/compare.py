"""How often `compare` calls equal versions different, and finds a real loss, with a simulated judge.

    python benchmarks/compare.py [--runs 1000] [--first-seed 0] [--only WORD] [--arrays]

Each run builds the two versions' joined table, and takes the command's own difference from it. With
--arrays it calls the same estimators without the table, and so without the guard against picked labels.
"""

import argparse
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import special

from voirdire.checks.ranking.scores import connected_groups
from voirdire.commands.compare.difference import Difference, Paired
from voirdire.commands.compare.pairing import NEW, OLD, OWN_SYSTEM
from voirdire.stats.estimate import Bools
from voirdire.stats.ppi import LabelledRows, corrected_differences, corrected_mean
from voirdire.stats.ranking import ItemTotals, paired_differences, system_means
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


def drawn(setup: Setup, seed: int) -> tuple[Bools, Bools, Bools]:
    """Return the truth and the verdicts, as versions × items × criteria, and which responses are labelled."""
    rng, shape = np.random.default_rng(seed), (2, setup.items, setup.criteria)
    chance = special.expit(rng.normal(0.7, 1, (1, setup.items, 1)) + rng.normal(0, 0.5, (2, setup.items, 1)))
    chance[1] *= 1 - setup.loss / 0.635  # which is the mean chance
    truth = rng.random(shape) < chance
    verdict = truth ^ (rng.random(shape) < 0.05)
    verdict[1] |= rng.random((setup.items, 1)) < setup.flattery
    picked = np.stack([rng.permutation(setup.items) < setup.labelled for _ in range(2)])
    return truth, verdict, picked


def from_arrays(truth: Bools, verdict: Bools, picked: Bools) -> Difference:
    if not picked.any():
        version, item = (index.ravel() for index in np.indices(picked.shape))
        totals = ItemTotals(item, version, verdict.mean(axis=2).ravel(), np.ones(len(item)), 2)
        return Difference.of(system_means(totals), paired_differences(totals))
    item = np.indices(truth.shape[1:])[0].ravel()
    labels, ones = np.where(picked[..., None], truth, np.nan), np.ones(len(item))
    scores = [
        corrected_mean(LabelledRows(item, ones / truth.shape[2], judged.ravel() * 1.0, label.ravel(), ones))
        for judged, label in zip(verdict, labels, strict=True)
    ]
    return Difference.of([each.score for each in scores], corrected_differences(scores))


def from_table(truth: Bools, verdict: Bools, picked: Bools) -> Difference:
    version, item, criterion = (index.ravel() for index in np.indices(truth.shape))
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
    table = Table(*(schema.conform(*each) for each in frames))
    paired = Paired(connected_groups(table, "simulated", BINARY).largest[0])
    return paired.corrected().difference or paired.by_judge(paired.usable)


def called(setup: Setup, seed: int, arrays: bool = False) -> int:
    """Return -1 where the new version is called worse, 1 where better, and else 0."""
    found = (from_arrays if arrays else from_table)(*drawn(setup, seed)).estimate()
    return (found.low > 0) - (found.high < 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default="")
    parser.add_argument("--arrays", action="store_true")
    arguments = parser.parse_args()
    for name, setup in SETUPS.items():
        calls = []
        for run in range(1, arguments.runs + 1) if arguments.only in name else ():
            calls.append(called(setup, arguments.first_seed + run - 1, arguments.arrays))
            if run == arguments.runs or not (arguments.arrays or run % 250):
                different, worse = (run - calls.count(0)) / run, calls.count(-1) / run
                print(f"{name}, {run} runs: different {different:.1%}, worse {worse:.1%}", flush=True)
