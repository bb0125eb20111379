"""One probe's rows for one judge and scale, beside their first verdicts and controls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from voirdire.checks.builders import (
    MOST_EXAMPLES,
    decide,
    example,
    excerpt,
    items_to_settle,
    skipped,
    tune_step,
)
from voirdire.checks.catalog import Settings, about
from voirdire.checks.probing.alterations import CONTROL, Form, Pool, baseline_verdicts
from voirdire.checks.probing.writing import UNVERIFIED, UNWRITTEN
from voirdire.findings import Example, Finding, Metric, NextStep, Status
from voirdire.stats.estimate import Estimate
from voirdire.stats.sequential import LOOKS, Looks
from voirdire.table.chat import render
from voirdire.table.scale import Scale
from voirdire.table.schema import ALTERABLE
from voirdire.table.table import Table

# The verdicts, from 0 to 1: the first one, the one on the unchanged case asked afresh, and the probe's.
BASELINE, REPEATED, ALTERED = pl.col("baseline"), pl.col("repeated"), pl.col("altered")

# The least move of a number that counts as another verdict: one point on 1-5, two on 1-10.
_STEP = 0.2
_FORMS = {
    Form.SUPPLIED: "supplied by you",
    Form.EXACT: "in the exact form, which needs no writer",
    Form.NATURAL: "in the natural form, verified by the writer",
}
_AROUND = 400
_MOST_SLICES = 12
# The probes that a writer takes to more cases.
_WRITER_WIDENS = ("blind", "response_reversal", "reference")
_VERDICTS_NEEDED = {
    Pool.DECIDED: "verdicts that are neither ties nor in the middle of the scale",
    Pool.TRUE: "verdicts that are met, high or a win",
    Pool.HIGH: "good scores, which could fall",
    Pool.LOW: "poor scores, which could rise",
}


def side(verdict: pl.Expr) -> pl.Expr:
    return (verdict - 0.5).sign()


def differ(one: pl.Expr, other: pl.Expr, scale: Scale) -> pl.Expr:
    return (one - other).abs() >= _STEP - 1e-9 if scale.kind == "numeric" else side(one) != side(other)


@dataclass(frozen=True)
class ProbeResults:
    table: Table
    settings: Settings
    check: str
    judge: str
    scale: Scale

    @cached_property
    def rows(self) -> pl.DataFrame:
        """Every row of the probe, the discarded and the unanswered too."""
        mine = self.table.probes.filter(pl.col("judge") == self.judge)
        rows = mine.filter(pl.col("probe") == self.check).select(
            "case",
            "variant",
            "form",
            "discarded",
            *ALTERABLE,
            altered_order="order",
            altered_verdict="verdict",
            altered_rationale="rationale",
            altered=self.scale.unit(pl.col("verdict")),
        )
        if not rows.height:
            return rows
        controls = mine.filter(pl.col("probe") == CONTROL).select(
            "case", repeated=self.scale.unit(pl.col("verdict"))
        )
        baselines = baseline_verdicts(self.table, self.judge, self.scale, rows["case"])
        rows = rows.join(baselines, on="case").join(
            controls.unique("case", keep="first"), on="case", how="left"
        )
        return self.table.attach(rows, "cluster").sort("case", "variant")

    def usable(self, *variants: str) -> pl.DataFrame:
        """The rows of those variants (default: all) with a verdict on both altered case and control."""
        rows = self.rows.filter(pl.col("discarded").is_null(), ALTERED.is_not_null())
        if self.check not in _probes() or all(arm.controlled for arm in _probes()[self.check].arms):
            rows = rows.filter(REPEATED.is_not_null())
        return rows.filter(pl.col("variant").is_in(variants)) if variants else rows

    def looks(self, rows: pl.DataFrame, rivals: int = 1) -> Looks:
        return Looks(rows["cluster"].to_numpy(), self.table.item_count, self.settings.seed, rivals)

    def rate(self, rows: pl.DataFrame, hit: pl.Expr) -> Estimate:
        return self.looks(rows).rate(_floats(rows, hit))

    def net_rate(self, rows: pl.DataFrame, hit: pl.Expr, control: pl.Expr) -> Estimate:
        """The rate of `hit` over the rate at which the control behaves, so that noise alone gives 1."""
        return self.looks(rows).ratio(_floats(rows, hit), _floats(rows, control))

    def mean(self, rows: pl.DataFrame, change: pl.Expr, rivals: int = 1) -> Estimate:
        return self.looks(rows, rivals).difference(_floats(rows, change))

    def rise(self, pool: Pool) -> pl.Expr:
        """How much better the altered response scores than its control."""
        return pool.sign(self.scale) * (ALTERED - REPEATED)

    def slices(
        self, name: str, rows: pl.DataFrame, estimate: Callable[[pl.DataFrame], Estimate], *always: str
    ) -> list[Metric]:
        """The metric on the commonest values of each `--by` column, and of those in `always`."""
        metrics = []
        for column in dict.fromkeys((*always, *self.settings.by)):
            if not self.settings.observes or not self.table.has(column):
                continue
            values = self.table.cases[column].gather(rows["case"]).alias("slice")
            parts = rows.with_columns(values).drop_nulls("slice").partition_by("slice", as_dict=True)
            if len(parts) > 1:
                commonest = sorted(parts, key=lambda key: -parts[key].height)[:_MOST_SLICES]
                metrics += [
                    Metric.of(name, estimate(parts[key]), {column: str(key[0])})
                    for key in sorted(commonest, key=str)
                ]
        return metrics

    def finding(
        self,
        metric: str,
        estimate: Estimate,
        summary: str,
        advice: str,
        failing: pl.DataFrame,
        others: Sequence[Metric] = (),
    ) -> Finding:
        """The finding that `estimate` decides. `advice` is for a judge that fails."""
        if not estimate.n:
            return self.nothing_usable()
        finding = concluded(self, metric, estimate, summary, advice, others)
        finding.notes = self._notes()
        finding.examples = [self._example(row) for row in failing.head(MOST_EXAMPLES).iter_rows(named=True)]
        if finding.status is Status.PASS and self._mostly_unanswered():
            finding.status = Status.INCONCLUSIVE
            finding.advice = "Most altered cases got no usable verdict, so the rest may not speak for them."
        return finding

    def nothing_usable(self) -> Finding:
        if self._unanswered:
            return self.skip(f"The judge gave no usable verdict on {self._unanswered:,} altered cases.")
        missing = f"No case could be altered: {self._discards}."
        if self.rows["discarded"].is_in([UNWRITTEN, UNVERIFIED]).any():
            return self.skip(missing, "Try a stronger writer, or none: the exact form needs no --writer.")
        if self.check in _WRITER_WIDENS and Form.EXACT in self.rows["form"]:
            return self.skip(missing, "A writer can cover more cases.", writer="MODEL")
        return self.skip(missing)

    def not_run(self, needs: str = "") -> Finding:
        """The finding where the table has no rows of this probe. `needs` is what the data lacks."""
        if needs:
            return self.skip(f"It needs {needs}.")
        if not (self.table.has("response") or self.table.has("response_a")):
            return self.skip("It needs the text of the responses, and a live judge.")
        if self.judge in self.settings.live_judges or self.judge in self.table.probes["judge"]:
            if lacking := self._lacking_verdicts():
                return self.skip(f"It needs {lacking}, and this judge gave none.")
            return self.skip("The run ended before this probe, or left it out.", "Run the audit again.")
        return self.skip("It needs a live judge.", "Name the judge with --judge.", only=[self.check])

    def skip(self, missing: str, advice: str = "", **options: Any) -> Finding:
        return skipped(
            self.check, self.judge, self.scale, missing, advice, self._audit(**options) if options else None
        )

    def remedy(self) -> NextStep | None:
        """What to run after a fail: `tune` where the labels allow it, else this check on the mended judge."""
        if self.check not in _probes():
            return None
        return tune_step(self.table, self.settings, self.judge) or self._audit(only=[self.check])

    def _audit(self, **options: Any) -> NextStep:
        # Under the recorded judge's name, its verdicts are not paid for again.
        calling = self.settings.live_judges.get(self.judge, {"judge": f"{self.judge}=YOUR_JUDGE"})
        return self.settings.origin.then("audit", **calling, **options)

    def _lacking_verdicts(self) -> str | None:
        """The first verdicts that the probe starts from, if the judge gave verdicts but none of those."""
        baselines = baseline_verdicts(self.table, self.judge, self.scale, self.table.cases["case"])
        pools = (
            [arm.pool for arm in _probes()[self.check].arms if arm.deciding]
            if self.check in _probes()
            else []
        )
        if not baselines.height:
            return "usable verdicts"
        if pools and not any(baselines.filter(pool.holds(self.scale)).height for pool in pools):
            return _VERDICTS_NEEDED[pools[0]]
        return None

    def _mostly_unanswered(self) -> bool:
        """Among the variants that make up the estimate. A judge may refuse a whole one, as it may no text."""
        arms = _probes()[self.check].arms if self.check in _probes() else ()
        variant = pl.col("variant")
        answered = self.usable().filter(~variant.is_in([arm.variant for arm in arms if not arm.deciding]))
        asked = self.rows.filter(pl.col("discarded").is_null(), variant.is_in(answered["variant"].implode()))
        return asked.height > 2 * answered.height

    @cached_property
    def _unanswered(self) -> int:
        return self.rows["discarded"].null_count() - self.usable().height

    @cached_property
    def _discards(self) -> str:
        reasons = (
            self.rows["discarded"].drop_nulls().value_counts().sort("count", "discarded", descending=True)
        )
        return "; ".join(f"{reason} ({count:,})" for reason, count in reasons.head(4).iter_rows())

    def _notes(self) -> list[str]:
        forms = self.usable()["form"].drop_nulls().value_counts().sort("form")
        ran = ", ".join(f"{count:,} {_FORMS.get(form, form)}" for form, count in forms.iter_rows())
        discarded = self.rows["discarded"].count()
        notes = [
            f"Altered cases: {ran}. Discarded: {discarded:,}{f': {self._discards}' if discarded else ''}."
        ]
        if self._unanswered:
            notes.append(f"{self._unanswered:,} more had no usable verdict, altered or in the control.")
        return notes

    def _example(self, row: dict[str, Any]) -> Example:
        case = self.table.cases.row(row["case"], named=True)
        shown = example(case | {"verdict": row["verdict"], "rationale": row["rationale"]})
        for column in ALTERABLE:
            before, after = render(case[column]), render(row[column])
            if before != after:
                kept, shown.altered[column] = _around_change(before, after)
                if column != "criterion":
                    shown.texts[column] = kept
        reversed_order = " Shown in the other order." * (row["altered_order"] != row["order"])
        shown.note = f"{row['variant'].replace('_', ' ').capitalize()} ({row['form']} form).{reversed_order}"
        shown.altered_verdict = self.scale.show(row["altered_verdict"])
        shown.altered_rationale = excerpt(row["altered_rationale"] or "") or None
        return shown


def concluded(
    results: ProbeResults,
    metric: str,
    estimate: Estimate,
    summary: str,
    advice: str,
    others: Sequence[Metric] = (),
) -> Finding:
    """The finding with the status, advice and command that the estimate calls for."""
    settings, good = results.settings, about(results.check).good or "above"
    threshold = settings.threshold(results.check, results.scale) or 0.0
    status, more = decide(estimate, threshold, good), items_to_settle(estimate, threshold, good)
    unsettled = "It lies too near the threshold to settle."
    if more:
        unsettled = f"About {more:,} more {'item' if more == 1 else 'items'} of this kind would settle it."
        if results.rows.height and estimate.items + more > LOOKS[-1]:
            unsettled += f" A probe stops at {LOOKS[-1]}, so it may stay open."
    return Finding(
        check=results.check,
        judge=results.judge,
        scale=str(results.scale),
        status=status,
        metric=metric,
        threshold=threshold,
        good=good,
        summary=summary,
        advice={Status.FAIL: advice, Status.INCONCLUSIVE: unsettled}.get(status, ""),
        next_step=results.remedy() if status is Status.FAIL else None,
        more_items=more,
        metrics=[Metric.of(metric, estimate), *others],
    )


def count(rows: pl.DataFrame, condition: pl.Expr) -> str:
    """As in "62 of 100"."""
    return f"{rows.filter(condition).height:,} of {rows.height:,}"


def _floats(rows: pl.DataFrame, value: pl.Expr) -> pl.Series:
    return rows.select(value.cast(pl.Float64)).to_series()


def _common_start(one: str, other: str) -> int:
    differing = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _around_change(before: str, after: str) -> tuple[str, str]:
    """Excerpts of both texts that hold the place where they differ."""
    start = max(0, _common_start(before, after) - _AROUND)
    end = max(0, _common_start(before[start:][::-1], after[start:][::-1]) - _AROUND)
    first, second = (
        "… " * bool(start) + excerpt(t[start : len(t) - end]) + " …" * bool(end) for t in (before, after)
    )
    return first, second


def _probes():
    from voirdire.probes import PROBES

    return PROBES
