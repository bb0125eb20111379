"""How often `tune` finds the one better set-up among twenty, and how often it claims a gain among equals.

The set-ups are simulated judges on 300 items of five criteria, and go through the workflow behind
`voirdire tune --vary none`. Two more worlds have recorded scores on which fitting can gain nothing, and go
through `--vary cutoff,panel`. Usage: python benchmarks/tune.py [RUNS] [--first-seed N] [--only WORDS]
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

import voirdire
from voirdire.commands.scorecard import Scorecard
from voirdire.commands.tune.fitting import FittedSetups
from voirdire.commands.tune.recorded import RecordedSetups
from voirdire.judges import LocalJudge, Result
from voirdire.stats.sequential import choosing_items
from voirdire.table import schema
from voirdire.table.table import Table
from voirdire.table.view import item_order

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


def run_fitted(skill, seed):
    """Whether a gain was claimed, and whether a fitted set-up was the finalist, where none can be better.

    Five judges give probabilities on 100 items of three criteria. Today's is the best possible: its cut-off
    is right, and the others add noise to it. With a `skill` of 0, all know nothing.
    """
    rng = np.random.default_rng(seed)
    labels = rng.random(300) < 0.6
    signal = skill * (2 * labels - 1) + rng.normal(size=300)
    rows = pl.DataFrame({"item": np.arange(300) // 3, "criterion": ["a", "b", "c"] * 100, "label": labels})
    noises = [0, *[0.3 if skill else 3] * 4]
    frames = [
        rows.with_columns(
            judge=pl.lit(str(number)), verdict=1 / (1 + np.exp(-signal - noise * rng.normal(size=300)))
        )
        for number, noise in enumerate(noises)
    ]
    finding = voirdire.tune(pl.concat(frames), vary="cutoff,panel", seed=seed, store=None).findings[0]
    return finding.status == "pass", any("fitted" in note for note in finding.notes)


def measure_weights(path, seeds):
    """Print what a weighted panel of a table's recorded judges gains on the best one, over random splits.

    The best judge is the best on all items, which favours it.
    """
    table = voirdire.load(path)
    card = Scorecard.from_table(table, table.scales[0], 0)
    recorded = RecordedSetups(table, card.scale, card.rows["case"], None, ())
    setups = FittedSetups(recorded, card.scale, ["panel"])
    (panel,) = setups.combinations(recorded.names)
    best = max(recorded.names, key=lambda name: card.accuracy(setups.trial(name, card)).value)
    gains = []
    for seed in seeds:
        items = item_order(table, seed)
        setups.trial(panel, card.on_items(items[: choosing_items(len(items))]))
        part = card.on_items(items[choosing_items(len(items)) :])
        verdicts = [setups.verdicts(name, part.rows["case"]) for name in (best, panel)]
        gains.append([each.gain(*verdicts).value for each in (part, replace(part, metric="accuracy"))])
    for metric, each in zip((card.metric, "accuracy"), 100 * np.array(gains).T, strict=True):
        print(
            f"{metric} over {best}, {len(each)} splits: {each.mean():+.1f} points "
            f"({each.min():+.1f} to {each.max():+.1f}), ahead in {(each > 0).sum()}"
        )


FITTED_WORLDS = {"fitted, today's is the best possible": 0.8, "fitted, no judge knows anything": 0.0}


def main(runs, first, only):
    for world in (world for world in WORLDS if only in world.name):
        won, claimed, calls = np.array([run(world, seed) for seed in range(first, first + runs)]).T
        found = f"wins {won.sum():.0f}, and is called really better {(won * claimed).sum():.0f}"
        result = found if world.edge else f"a gain is claimed {claimed.sum():.0f}"
        print(f"{world.name}, {runs} runs: {result}; at most {calls.max():.1%} of the calls", flush=True)
    for name in (name for name in FITTED_WORLDS if only in name):
        results = [run_fitted(FITTED_WORLDS[name], seed) for seed in range(first, first + runs)]
        claimed, fitted = np.sum(results, axis=0)
        print(f"{name}, {runs} runs: a gain is claimed {claimed}; a fitted finalist in {fitted}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("runs", type=int, nargs="?", default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default="", help="Words in the names of the worlds to run.")
    parser.add_argument("--weights", metavar="TABLE", help="Measure fitted weights on this table instead.")
    given = parser.parse_args()
    if given.weights:
        measure_weights(given.weights, range(given.first_seed, given.first_seed + given.runs))
    else:
        main(given.runs, given.first_seed, given.only)
