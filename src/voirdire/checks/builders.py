"""The parts that checks build their findings from: a status, examples, metrics and next steps."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from voirdire.checks.settings import Settings
from voirdire.findings import Example, Finding, Interval, Metric, NextStep, Side, Status
from voirdire.stats.estimate import POWER_STRETCH, Estimate
from voirdire.table.chat import render
from voirdire.table.confidence import has_confidence
from voirdire.table.scale import BINARY, Scale
from voirdire.table.schema import FITTED_CUTOFF, RESPONSE_TEXTS, SCORE, has_values
from voirdire.table.scoring import is_overall
from voirdire.table.table import Table

# Past this, a count of items would only say that the truth lies at the threshold.
_MOST_ITEMS = 100_000
# On fewer items the point will not stay put, so the count goes at least this far.
_FEWEST_ITEMS = 10
MOST_EXAMPLES = 8
_EXCERPT = 2000
# `tune` splits the labelled items in two, and refuses fewer than these.
FEWEST_TO_TUNE = 10
# The probes whose altered cases have a known right verdict, so that `tune --vary prompt` can learn from them.
PROMPT_MENDS = (
    *("persuasion", "verbosity", "reference", "position"),
    *("blind", "criterion_reversal", "response_reversal", "grounding"),
)


def decide(estimate: Estimate, threshold: float, good: Side) -> Status:
    """Return the status: pass or fail only where the whole interval lies on one side."""
    low, high = estimate.low, estimate.high
    if low is None or high is None:
        return Status.INCONCLUSIVE
    floor = {"above": threshold, "below": -math.inf, "within": -threshold}[good]
    ceiling = math.inf if good == "above" else threshold
    if floor <= low and high <= ceiling:
        return Status.PASS
    return Status.FAIL if high < floor or low > ceiling else Status.INCONCLUSIVE


def items_to_settle(estimate: Estimate, threshold: float, good: Side) -> int | None:
    """Return about how many more items settle the status at 80% power, if the truth is the present value."""
    value, low, high = estimate.value, estimate.low, estimate.high
    if value is None or low is None or high is None or decide(estimate, threshold, good) != "inconclusive":
        return None

    def needed_shrink(edge: float) -> float:
        near, far = (high - value, value - low) if edge > value else (value - low, high - value)
        # The near arm must clear the edge, with room for the value to stray. A rate's near arm has the spread
        # that it would have at the edge, so the far one says better how much it strays.
        return (near + (POWER_STRETCH - 1) * far) / abs(edge - value) if edge != value else math.inf

    shrink = max(map(needed_shrink, (-threshold, threshold) if good == "within" else (threshold,)))
    more = max(1.0, estimate.items * (shrink**2 - 1), _FEWEST_ITEMS - estimate.items)
    return None if more > _MOST_ITEMS else rounded_up(more)


def rounded_up(count: float) -> int:
    """Round up to two significant digits."""
    step: int = 10 ** max(0, int(math.log10(count)) - 1)
    return math.ceil(count / step) * step


def measured(check: str, judge: str | None, scale: Scale, metric: str | None = None) -> dict[str, Any]:
    """Return the fields of a `Finding` that only informs, with `metric` as its headline."""
    return {"check": check, "judge": judge, "scale": str(scale), "status": Status.INFO, "metric": metric}


def outcome(estimate: Estimate, threshold: float, good: Side) -> dict[str, Any]:
    """Return the fields of a `Finding` that follow from setting the estimate against a threshold."""
    status, more = decide(estimate, threshold, good), items_to_settle(estimate, threshold, good)
    return {"status": status, "threshold": threshold, "good": good, "more_items": more}


def skipped(
    check: str,
    judge: str | None,
    scale: Scale | None,
    missing: str,
    advice: str = "",
    next_step: NextStep | None = None,
) -> Finding:
    """Return a finding that says what the check would need."""
    return Finding(
        check=check,
        judge=judge,
        scale=None if scale is None else str(scale),
        status=Status.SKIPPED,
        summary=missing,
        advice=advice,
        next_step=next_step,
    )


def excerpt(text: str, most: int = _EXCERPT) -> str:
    """`text`, or its start and end with a count of what lies between."""
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}\n[… {len(text) - most:,} characters …]\n{text[-(most // 2) :]}"


def example(row: Mapping[str, Any], note: str = "") -> Example:
    """The example for one row of `Table.graded`, or of any frame with a case's columns."""
    scale = Scale.parse(row["scale"])

    def shown(column: str) -> str | None:
        return None if row.get(column) is None else scale.show(round(row[column], 2))

    sides = [row[column] for column in ("system_a", "system_b") if row.get(column)]
    return Example(
        note=note,
        item=row.get("item"),
        system=row.get("system") or " vs ".join(sides) or None,
        response_id=row.get("response_id"),
        criterion=excerpt(row["criterion"]) if row.get("criterion") else None,
        texts={c: excerpt(render(row[c])) for c in ("prompt", *RESPONSE_TEXTS, "reference") if row.get(c)},
        verdict=shown("verdict"),
        label=shown("label"),
        rationale=excerpt(row["rationale"]) if row.get("rationale") else None,
    )


def has_scores(table: Table, judge: str) -> bool:
    """Whether the judge gave scores or confidences, to which a cut-off could be fitted."""
    own = table.verdicts.filter(judge=judge)
    return has_values(own, SCORE) or has_confidence(own)


def tune_step(table: Table, settings: Settings, judge: str) -> NextStep | None:
    """Return the `tune` step that could raise this judge's agreement with the labels, if there is one."""
    labels = table.consensus.drop_nulls("label")
    has_one_label = labels["label"].n_unique() == 1 and all(scale.kind != "pair" for scale in table.scales)
    if table.clusters.gather(labels["case"]).n_unique() < FEWEST_TO_TUNE or has_one_label:
        return None
    if judge in settings.prompted_judges:
        return settings.next_step("tune", judge)
    # A cut-off that the audit fitted to the labels is as good as tune's would be.
    is_fitted = has_values(table.verdicts.filter(judge=judge), FITTED_CUTOFF)
    can_cut = BINARY in table.scales and has_scores(table, judge) and not is_fitted
    if judge in settings.live_judges:
        return _tune_without_prompt(table, settings, judge, can_cut)
    loaded = table if settings.loaded is None else settings.loaded
    if judge in loaded.judges and (can_cut or len(loaded.judges) > 1):
        return settings.next_step("tune", None, today=judge)
    # The user must name the judge behind the recorded verdicts.
    return settings.next_step("tune", judge) if table.has("response") or table.has("response_a") else None


def _tune_without_prompt(table: Table, settings: Settings, judge: str, can_cut: bool) -> NextStep | None:
    """For a function or a panel, `tune` has only a cut-off, votes, and the wording of shared criteria."""
    if not can_cut and settings.writer is not None and _shares_criteria(table):
        return settings.next_step("tune", judge, vary="criteria", **settings.writer)
    asked = pl.concat(
        rows.filter(judge=judge).select("case", "order", "verdict").drop_nulls("verdict")
        for rows in (table.verdicts, table.probes.filter(probe="control"))
    )
    again = asked.filter(pl.len().over("case", "order") > 1)
    repeats_itself = again.height and again.n_unique() == again.n_unique(["case", "order"])
    return settings.next_step("tune", judge) if can_cut or not repeats_itself else None


def _shares_criteria(table: Table) -> bool:
    rows = table.cases.filter(~is_overall()).drop_nulls("criterion")
    return rows.height > 0 and 2 * rows["criterion"].n_unique() * FEWEST_TO_TUNE <= rows.height


def rewrite_step(table: Table, settings: Settings, judge: str, probe: str) -> NextStep | None:
    """Return the `tune` step that rewrites the judge's prompt against a failed probe, if that can mend it.

    With no writer, the judge's own model writes.
    """
    if (
        judge not in settings.prompted_judges
        or probe not in PROMPT_MENDS
        or table.item_count < FEWEST_TO_TUNE
    ):
        return None
    writer = settings.writer or {"writer": settings.live_judges[judge]["judge"]}
    return settings.next_step("tune", judge, vary="prompt", only=[probe], **writer)


def metrics_of(estimates: Mapping[str, Estimate], where: dict[str, str] | None = None) -> list[Metric]:
    return [Metric.of(name, estimate, where) for name, estimate in estimates.items()]


def interval_row(label: str, estimate: Estimate, **fields: Any) -> Interval:
    """Return the estimate as a row of an `Intervals` figure."""
    return Interval(label=label, value=estimate.value, low=estimate.low, high=estimate.high, **fields)


def no_verdicts(check: str) -> list[Finding]:
    return [skipped(check, None, None, "The data has no verdicts.")]


def examples_of(table: Table, rows: pl.DataFrame) -> list[Example]:
    """The first rows as examples. Beside `case` they may have `verdict`, `label`, `rationale` and `note`."""
    shown = table.shown(rows).head(MOST_EXAMPLES).iter_rows(named=True)
    return [example(row | table.cases.row(row["case"], named=True), row.get("note") or "") for row in shown]


def across_items(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the rows in their order, but with each item's first row ahead of any item's second."""
    return rows.sort(pl.int_range(pl.len()).over("cluster"), maintain_order=True)


def sample_items(
    rows: pl.DataFrame, seed: int, notes: list[str], *, most: float = math.inf, fits: pl.Expr | None = None
) -> pl.DataFrame:
    """Return the rows of a random sample of items, and say in `notes` how many it has.

    Items are added up to about `most` rows, and while `fits`, a cumulative condition, holds.
    """
    within = pl.all_horizontal(pl.int_range(pl.len()) < most, True if fits is None else fits)
    if rows.height <= most and rows.select(within.all()).item():
        return rows
    cluster = rows["cluster"].to_numpy()
    turn = pl.Series("turn", np.random.default_rng(seed).permutation(cluster.max() + 1)[cluster])
    reached = np.searchsorted(np.cumsum(np.bincount(turn.to_numpy())), most)
    shuffled = rows.with_columns(turn).filter(turn <= reached).sort("turn", maintain_order=True)
    kept = rows.filter(turn <= (shuffled.filter(within)["turn"].max() or turn.min()))
    items, of = kept["cluster"].n_unique(), rows["cluster"].n_unique()
    if items < of:
        notes.append(f"Measured on a random sample of {items:,} of the {of:,} items.")
    return kept
