"""Does the error that `automation` certifies hold on fresh items, and how much does it automate?

    python benchmarks/automation.py [--seeds 1000] [--first-seed 0] [--agent-steps verdicts.parquet]

The judges are simulated: a verdict is wrong with a chance that falls with its confidence, so the error at a
threshold is known. Rows of one item err together through a Gaussian copula. "binomial" is the same fixed
sequence with a bound for independent rows, begun at the first threshold with enough rows to pass; "best" is
that bound at whichever threshold is laxest, which keeps no guarantee and shows what is left on the table.
"""

import argparse
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import special

import voirdire
from voirdire.stats import automation


@dataclass(frozen=True)
class World:
    """A simulated judge. At a uniform confidence c, it errs with chance floor + slope × (1 − c)²."""

    name: str
    items: int
    rows: int
    floor: float = 0.005
    slope: float = 0.4
    shared: float = 0.0  # the correlation of the latent errors within an item
    sure_by_item: bool = False
    uneven_labels: bool = False

    def error_from(self, threshold: float) -> float:
        return self.floor + self.slope * (1 - threshold) ** 2 / 3

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        item = np.repeat(np.arange(self.items), self.rows)

        def latent(shared: float) -> np.ndarray:
            own = rng.normal(size=len(item))
            return special.ndtr(shared**0.5 * rng.normal(size=self.items)[item] + (1 - shared) ** 0.5 * own)

        confidence = latent(0.8 * self.sure_by_item)
        wrong = 1.0 * (latent(self.shared) < self.floor + self.slope * (1 - confidence) ** 2)
        chance = np.where(confidence < 0.6, 1, 0.3) if self.uneven_labels else np.ones(len(item))
        kept = rng.random(len(item)) < chance
        return confidence, confidence[kept], wrong[kept], item[kept], 1 / chance[kept]


WORLDS = [
    World("independent, 300 rows", 300, 1),
    World("independent, 1,000 rows", 1000, 1),
    World("independent, 100 items of 10", 100, 10),
    World("labels weighted", 2000, 1, uneven_labels=True),
    World("clustered, 100 items of 20", 100, 20, shared=0.64),
    World("clustered, sure by item", 200, 20, shared=0.55, sure_by_item=True),
    World("whole items wrong, 5.5%", 200, 6, floor=0.055, slope=0, shared=1),
]


def binomial(curve: automation.ErrorCurve, max_error: float) -> tuple[int | None, int | None]:
    """Return the index that the binomial sequence certifies, and the laxest that passes its test at all."""
    errors = (curve.error * curve.rows).round()
    passes = special.bdtr(errors, curve.rows, max_error) <= 0.05
    start = np.argmax(curve.rows >= automation.fewest_items(max_error))
    run = int(np.cumprod(passes[start:]).sum())
    return start + run - 1 if run else None, np.flatnonzero(passes)[-1] if passes.any() else None


def simulate(world: World, seeds: range, max_error: float = 0.05) -> dict[str, float]:
    """Return how often each rule's promise held, the mean share that it automates, and the design effect."""
    runs, rates = [], []
    for seed in seeds:
        every, confidence, wrong, item, weights = world.draw(np.random.default_rng(seed))
        curve = automation.error_curve(automation.thresholds_of(every), confidence, wrong, item, weights)
        chosen = (automation.certify(curve, max_error), *binomial(curve, max_error))
        runs.append([1.0 if index is None else curve.thresholds[index] for index in chosen])
        rates.append(wrong.mean())
    least = np.array(runs)
    held, share = (
        ((least == 1) | (world.error_from(least) <= max_error)).mean(axis=0),
        (1 - least).mean(axis=0),
    )
    effect = np.var(rates) * len(wrong) / (np.mean(rates) * (1 - np.mean(rates)))
    names = ("held", "held_binomial", "share", "share_binomial", "share_best", "design_effect")
    return dict(zip(names, (*held[:2], *share, effect), strict=True))


def panel_votes(path: str) -> pl.DataFrame:
    """Return the majority of the recorded judges on each step, with its share of the votes as confidence."""
    table = voirdire.load(path)
    met = table.verdicts.group_by("case").agg(met=pl.col("verdict").mean()).drop_nulls().sort("case")
    rows = table.attach(
        met.join(table.consensus.drop_nulls("label"), on="case", maintain_order="left"), "cluster"
    )
    return rows.select(
        "cluster",
        confidence=pl.max_horizontal("met", 1 - pl.col("met")),
        wrong=((pl.col("met") >= 0.5) != (pl.col("label") == 1)).cast(pl.Float64),
    )


def split_by_task(rows: pl.DataFrame, seeds: range, max_error: float) -> dict[str, float]:
    """Certify on half of the tasks, and measure the error on the other half, and on all tasks."""
    item, confidence, wrong = (rows[name].to_numpy() for name in rows.columns)
    runs = []
    for seed in seeds:
        seen = np.random.default_rng(seed).permutation(item.max() + 1)[item] % 2 == 0
        thresholds = automation.thresholds_of(confidence[seen])
        curve = automation.error_curve(
            thresholds, confidence[seen], wrong[seen], item[seen], np.ones(seen.sum())
        )
        run = []
        for index in (automation.certify(curve, max_error), binomial(curve, max_error)[0]):
            taken = confidence >= (2 if index is None else thresholds[index])
            run += [wrong[part].sum() <= max_error * part.sum() for part in (taken & ~seen, taken)]
            run.append(taken[~seen].mean())
        runs.append(run)
    names = (f"{what}{rule}" for rule in ("", "_binomial") for what in ("held_fresh", "held_all", "share"))
    return dict(zip(names, np.mean(runs, axis=0), strict=True))


def show(name: str, found: dict[str, float]) -> None:
    print(f"{name:32}", *(f"{key} {value:.3f}" for key, value in found.items()), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--agent-steps", help="AgentProcessBench as a table, in place of the simulation")
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.seeds)
    if given.agent_steps:
        votes = panel_votes(given.agent_steps)
        for limit in (0.05, 0.1, 0.15, 0.2):
            show(f"agent steps, max error {limit}", split_by_task(votes, seeds, limit))
    else:
        for each in WORLDS:
            show(each.name, simulate(each, seeds))
