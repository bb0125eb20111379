"""Parts that the checks on recorded verdicts build their findings from."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from voirdire.checks.catalog import Settings, about
from voirdire.checks.deciding import decide, items_to_settle, skipped
from voirdire.checks.examples import MOST_EXAMPLES, example
from voirdire.findings import Example, Finding, Metric, NextStep
from voirdire.stats.estimate import Estimate
from voirdire.table.scale import Scale
from voirdire.table.table import Table

# A command can only name a judge that the run knows; this name gives the placeholder.
ANY_JUDGE = "\0"
# `tune` parts the labelled items in two, and refuses fewer than these.
FEWEST_TO_TUNE = 10


def tune_command(table: Table, settings: Settings, judge: str) -> NextStep | None:
    """The `tune` command that this data allows, if any."""
    if table.clusters.gather(table.labels["case"]).n_unique() < FEWEST_TO_TUNE:
        return None
    if table.has("response") or table.has("response_a"):
        return settings.next_step("tune", judge)
    # With no text to grade again, only a panel of the recorded judges can be tried.
    return settings.next_step("tune", None, today=judge) if len(table.judges) > 1 else None


def metrics_of(estimates: Mapping[str, Estimate], where: dict[str, str] | None = None) -> list[Metric]:
    return [Metric.of(name, estimate, where) for name, estimate in estimates.items()]


def decided(
    check: str, judge: str, scale: Scale, metric: str, estimate: Estimate, settings: Settings
) -> dict[str, Any]:
    """The fields of a finding that follow from its deciding metric and the check's threshold."""
    threshold, good = settings.threshold(check, scale), about(check).good
    assert threshold is not None and good is not None
    return {
        "check": check,
        "judge": judge,
        "scale": str(scale),
        "status": decide(estimate, threshold, good),
        "metric": metric,
        "threshold": threshold,
        "good": good,
        "more_items": items_to_settle(estimate, threshold, good),
    }


def no_verdicts(check: str) -> list[Finding]:
    return [skipped(check, None, None, "The data has no verdicts.")]


def examples_of(table: Table, rows: pl.DataFrame) -> list[Example]:
    """The first rows as examples. Beside `case` they may have `verdict`, `label`, `rationale` and `note`."""
    shown = rows.head(MOST_EXAMPLES).iter_rows(named=True)
    return [example(row | table.cases.row(row["case"], named=True), row.get("note") or "") for row in shown]


def across_items(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows in their order, but with each item's first row ahead of any item's second."""
    return rows.sort(pl.int_range(pl.len()).over("cluster"), maintain_order=True)


def sample_items(rows: pl.DataFrame, fits: pl.Expr, seed: int, notes: list[str]) -> pl.DataFrame:
    """The rows of as many random items as `fits`, a running condition, allows; `notes` says how many."""
    if rows.select(fits.all()).item():
        return rows
    cluster = rows["cluster"].to_numpy()
    turn = pl.Series("turn", np.random.default_rng(seed).permutation(cluster.max() + 1)[cluster])
    shuffled = rows.with_columns(turn).sort("turn", maintain_order=True)
    kept = rows.filter(turn <= (shuffled.filter(fits)["turn"].max() or turn.min()))
    items, of = kept["cluster"].n_unique(), rows["cluster"].n_unique()
    if items < of:
        notes.append(f"Measured on a random sample of {items:,} of the {of:,} items.")
    return kept
