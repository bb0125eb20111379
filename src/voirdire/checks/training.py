"""What the checks on a training run share: the score that it learns from, and its stretches of steps."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from voirdire.findings import Metric, Point, Series
from voirdire.stats.estimate import Estimate
from voirdire.table.inference import usual_top
from voirdire.table.scale import Scale
from voirdire.table.schema import FITTED_CUTOFF, SCORE, SCORE_SCALE, has_values
from voirdire.table.table import Table

_MOST_STRETCHES = 10


def with_uncut_scores(table: Table, judge: str, scale: Scale) -> tuple[Table, list[str]]:
    """Undo a cut-off that was only fitted to the labels, and return a note if there was one.

    Training saw the scores, which can drift or differ without crossing it. They are rescaled to 0..1.
    """
    if scale.kind != "binary" or not has_values(table.verdicts, FITTED_CUTOFF):
        return table, []
    score, mine = pl.col(SCORE), pl.col("judge") == judge
    cut = table.verdicts.filter(mine, pl.col(FITTED_CUTOFF).is_not_null()).drop_nulls(SCORE)
    if cut.is_empty():
        return table, []
    low, high = cut.select(score.min(), high=score.max()).row(0)
    low, high = min(low, float(high > 1)), usual_top(high)
    if table.has(SCORE_SCALE) and (names := table.cases[SCORE_SCALE].gather(cut["case"]).drop_nulls()).len():
        stated = Scale.parse(names[0])
        low, high = min(low, stated.low), stated.high
    is_cut = mine & pl.col(FITTED_CUTOFF).is_not_null() & pl.col("verdict").is_not_null()
    verdict = pl.when(is_cut).then((score - low) / (high - low)).fill_null(pl.col("verdict"))
    # Probe rows keep no scores, so a control would differ from the first verdict by the cut alone.
    table = replace(table, verdicts=table.verdicts.with_columns(verdict=verdict), probes=table.probes.clear())
    return table, [f"This is by the judge's own scores, from {low:g} to {high:g}, with no cut-off."]


def stretches(rows: pl.DataFrame) -> list[pl.DataFrame]:
    """Cut the rows that have a `step` into at most ten stretches, each of about as many distinct steps."""
    step = pl.col("step")
    rows = rows.drop_nulls("step").sort("step", maintain_order=True)
    stretch = (step.rank("dense") - 1) * _MOST_STRETCHES // step.n_unique()
    return rows.with_columns(stretch=stretch).partition_by("stretch", include_key=False)


def by_step(
    name: str, title: str, rows: pl.DataFrame, estimate: Callable[[pl.DataFrame], Estimate]
) -> tuple[list[Metric], Series]:
    """Return an estimate for each of the `stretches`, as metrics called `name` and as a curve."""
    metrics, points = [], []
    for part in stretches(rows):
        steps, found = part["step"].to_numpy(), estimate(part)
        label = " to ".join(dict.fromkeys(f"{step:.12g}" for step in (steps[0], steps[-1])))
        metrics.append(Metric.of(name, found, {"step": label}))
        points.append(Point(x=steps.mean(), y=found.value, low=found.low, high=found.high))
    return metrics, Series(name=title, points=points, joined=True)
