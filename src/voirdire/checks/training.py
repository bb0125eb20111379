"""A training run cut into stretches of steps, for the checks that follow it over time."""

from collections.abc import Callable

import polars as pl

from voirdire.findings import Metric, Point, Series
from voirdire.stats.estimate import Estimate

_MOST_STRETCHES = 10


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
