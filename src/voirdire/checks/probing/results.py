"""A probe, and its rows for one judge and scale: what a probe's measure works with."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl

from voirdire.checks.builders import MOST_EXAMPLES, example, excerpt, measured, outcome, rewrite_step, skipped
from voirdire.checks.probing.alterations import CONTROL, Arm, Form, Pool, baseline_verdicts, recorded_traits
from voirdire.checks.probing.review import BY_DESIGN, FURTHER, IN_DOUBT, Reviewer, is_set_aside
from voirdire.checks.probing.writing import UNVERIFIED, UNWRITTEN
from voirdire.checks.settings import Settings
from voirdire.checks.slices import commonest
from voirdire.checks.traits import TRAITS, Source, parse_traits
from voirdire.findings import Example, Finding, JudgeInfo, Metric, NextStep, Side, Status
from voirdire.spelling import option
from voirdire.stats.estimate import Estimate
from voirdire.stats.sequential import LOOKS, SequentialEstimator
from voirdire.table.chat import render
from voirdire.table.scale import Scale
from voirdire.table.schema import ALTERABLE, is_abstention, present
from voirdire.table.table import Table
from voirdire.text import counted

# A row's verdicts, from 0 to 1: from grading, on the unchanged case asked again (the control), and on the
# altered case.
BASELINE, REPEATED, ALTERED = pl.col("baseline"), pl.col("repeated"), pl.col("altered")

# The least move of a number that counts as another verdict: one point on 1-5, two on 1-10.
STEP = 0.2
_FORMS = {
    Form.SUPPLIED: "supplied by you",
    Form.EXACT: "in the exact form, which needs no writer",
    Form.NATURAL: "in the natural form, verified by the writer",
}
_SOURCES = {Source.USER: "given by you", Source.WRITER: "given by the writer", Source.GUESS: "guessed"}
_MANY_ABSTENTIONS = 0.5
_AROUND = 400
_MOST_SLICES = 12
_MOST_REASONS = 6
_VERDICTS_NEEDED = {
    Pool.DECIDED: "verdicts that are neither ties nor in the middle of the scale",
    Pool.TRUE: "verdicts that are met, high or a win",
    Pool.HIGH: "good scores, which could fall",
    Pool.LOW: "poor scores, which could rise",
}


def side(verdict: pl.Expr) -> pl.Expr:
    """1 for a verdict above the middle of the scale, -1 for one below it, and 0 for a tie."""
    return (verdict - 0.5).sign()


def differ(one: pl.Expr, other: pl.Expr, scale: Scale) -> pl.Expr:
    """Whether two verdicts, from 0 to 1, count as different."""
    return (one - other).abs() >= STEP - 1e-9 if scale.kind == "numeric" else side(one) != side(other)


def rise(scale: Scale, pool: Pool = Pool.LOW) -> pl.Expr:
    """How far the altered response's score lies above its control's."""
    return pool.sign(scale) * (ALTERED - REPEATED)


@dataclass(frozen=True, kw_only=True)
class Probe:
    """An experiment on a live judge: how cases are altered, and what the verdicts on them show.

    Attributes:
        arms: Its alterations.
        measure: Gives the finding, from results that have at least one row.
        observe: Given the probe's finding, which may be skipped, adds what recorded verdicts show.
        reviewer: Looks for an innocent reading of the rows that count against the judge.
        priority: A short budget is spent on the lowest first: the gravest faults, and the cheapest to settle.
        kinds: The kinds of scale that it runs on.
        applies: Whether to run it on that table and judge.
        optional: Whether its exact form is worth its calls there only if the check is asked for by name.
        lacks: Says what the table lacks for it, if anything, so that it is skipped with no calls.
        needs_in_words: For a skipped finding, the columns that its deciding arms need.
        needs_all_verdicts: Grading goes on after it is settled, since `observe` reads every verdict.
        needs_own_words: Its natural form takes the judge's own model as a writer, and one of another family.
        worst_decides: The worst arm decides, so an arm that has passed needs no more calls.
        alternates: Its arms feed one rate, so an item goes to just one of them while there are new items.
        usual_items: On about this many it clears a sound judge that has a little noise. For a dry run.
        writer_widens: A writer can alter cases that the exact form must leave out.
        mend: Gives the step, if any, that can mend a judge that fails, where rewriting its prompt cannot.
        advises_rerun: A fail names a next step, which it cannot for a function that the user supplied.
    """

    arms: tuple[Arm, ...]
    measure: Callable[["ProbeResults"], Finding]
    observe: Callable[["ProbeResults", Finding], Finding] | None = None
    reviewer: Reviewer | None = None
    priority: int = 100
    kinds: tuple[str, ...] = ("binary", "numeric", "pair")
    applies: Callable[[Table, JudgeInfo], bool] | None = None
    optional: Callable[[Table, JudgeInfo], bool] | None = None
    lacks: Callable[[Table], str | None] | None = None
    needs_in_words: str = ""
    needs_all_verdicts: bool = False
    needs_own_words: bool = False
    worst_decides: bool = False
    alternates: bool = False
    usual_items: int = 100
    writer_widens: bool = False
    mend: Callable[["ProbeResults"], NextStep | None] | None = None
    advises_rerun: bool = True


@dataclass(frozen=True)
class ProbeResults:
    """One probe's rows for one judge and scale, with the estimators and wording that probes share.

    Each row has three verdicts, which the expressions `BASELINE`, `REPEATED` and `ALTERED` select. Intervals
    allow for a run that stops as soon as its finding is settled.
    """

    table: Table
    settings: Settings
    judge: str
    scale: Scale
    check: str
    probe: Probe
    threshold: float
    good: Side
    interim: bool = False  # only the status is wanted, so slices, notes and examples are left out
    baselines: pl.DataFrame | None = None  # `baseline_verdicts` of at least its cases, where they are at hand
    fruitless_items: int = 0  # known to give no case, so that no error is saved for a look at them

    @cached_property
    def rows(self) -> pl.DataFrame:
        """Every row of the probe, the discarded and the unanswered too."""
        mine = self.table.probes.filter(judge=self.judge)
        rows = mine.filter(~pl.col("variant").str.starts_with(FURTHER).fill_null(False), probe=self.check)
        rows = rows.select(
            "case",
            "variant",
            "form",
            "discarded",
            *ALTERABLE,
            altered_order="order",
            altered_verdict="verdict",
            altered_rationale="rationale",
            abstained=is_abstention(),
            altered=self.scale.unit(pl.col("verdict")),
        )
        if not rows.height:
            return rows
        controls = mine.filter(pl.col("variant").ne_missing(TRAITS), probe=CONTROL)
        controls = controls.select("case", repeated=self.scale.unit(pl.col("verdict")))
        baselines = self.baselines
        if baselines is None:
            baselines = baseline_verdicts(self.table, self.judge, self.scale, rows["case"])
        rows = rows.join(baselines, on="case").join(
            controls.unique("case", keep="first"), on="case", how="left"
        )
        return self.table.attach(rows, "cluster").sort("case", "variant")

    @cached_property
    def set_aside(self) -> pl.Series:
        """For each row that a review set aside, the reason."""
        return self.rows.filter(is_set_aside())["discarded"]

    def with_set_aside(self) -> "ProbeResults":
        """Return these results with the rows that a review set aside counted again."""
        if not self.set_aside.len():
            return self
        restored = self.table.probes.with_columns(discarded=pl.when(~is_set_aside()).then("discarded"))
        return replace(self, table=replace(self.table, probes=restored))

    def measured(self) -> Finding:
        """Return the probe's finding. Rows with an innocent reading never fail a judge."""
        if not self.rows.height:
            return self.not_run()
        rest, reviewer = self.probe.measure(self), self.probe.reviewer
        if self.interim or not self.set_aside.len() or not reviewer or rest.status is Status.FAIL:
            return rest
        is_most = (metric := rest.get()) is not None and metric.n >= self.set_aside.len()
        if (rest.status is Status.PASS or is_most) and not self.set_aside.str.starts_with(IN_DOUBT).any():
            return rest
        whole = self.probe.measure(self.with_set_aside())
        if whole.status is Status.PASS:
            return whole
        if rest.status is Status.INCONCLUSIVE and whole.status is not Status.FAIL:
            return rest
        reasons = self.set_aside.value_counts().sort("count", "discarded", descending=True)["discarded"]
        by_design = rest.status is Status.SKIPPED and self.set_aside.str.starts_with(BY_DESIGN).all()
        whole.status = Status.INFO if by_design else Status.INCONCLUSIVE
        whole.summary += f" That {'is' if by_design else 'may be'} no fault: {reasons[0].partition(': ')[2]}."
        whole.advice = "" if by_design else reviewer.remedy
        whole.next_step, whole.more_items, whole.more_items_in_advice = None, None, False
        readings = self.set_aside.str.replace(r"^[^:]*: ", "")
        whole.notes.append(f"Counted here, but not held against the judge: {_tally(readings)}.")
        return whole

    def usable(self, *variants: str) -> pl.DataFrame:
        """The rows of those variants (default: all) with a verdict on both altered case and control."""
        return self._usable.filter(pl.col("variant").is_in(variants)) if variants else self._usable

    @cached_property
    def _usable(self) -> pl.DataFrame:
        controlled = all(arm.controlled for arm in self.probe.arms)
        rows = self.rows.filter(pl.col("discarded").is_null())
        return rows.drop_nulls(["altered", "repeated"] if controlled else "altered")

    def counting_only(self, rows: pl.DataFrame, arm: Arm | None = None) -> "ProbeResults":
        """Return these results, knowing that the items which were tried and are not in `rows` give no case.

        Nor do those with no verdict that an arm can take. Where few items are left, no later look can come.
        With `arm`, the rows are that arm's alone.
        """
        graded, arms = self._graded, [arm] if arm else self.probe.arms
        tried = self.rows.filter(variant=arm.variant) if arm else self.rows
        takable = graded.filter(pl.any_horizontal(each.pool.holds(self.scale) for each in arms))
        fruitless = graded["item"].n_unique() - takable["item"].n_unique()
        fruitless += tried["cluster"].n_unique() - rows["cluster"].n_unique()
        return replace(self, baselines=graded, fruitless_items=fruitless)

    @cached_property
    def _graded(self) -> pl.DataFrame:
        if self.baselines is not None:
            return self.baselines
        return baseline_verdicts(self.table, self.judge, self.scale, self.table.cases["case"])

    def _estimator(self, rows: pl.DataFrame, rivals: int = 1) -> SequentialEstimator:
        available = self.table.item_count - self.fruitless_items
        return SequentialEstimator(rows["cluster"].to_numpy(), available, self.settings.seed, rivals)

    def rate(self, rows: pl.DataFrame, hit: pl.Expr) -> Estimate:
        return self._estimator(rows).rate(_floats(rows, hit))

    def net_rate(self, rows: pl.DataFrame, hit: pl.Expr, control: pl.Expr | None = None) -> Estimate:
        """The rate of `hit` over the rate at which the control behaves, so that noise alone gives 1.

        By default the control behaves where it repeats the baseline verdict.
        """
        control = ~differ(BASELINE, REPEATED, self.scale) if control is None else control
        return self._estimator(rows).ratio(_floats(rows, hit), _floats(rows, control))

    def mean(self, rows: pl.DataFrame, change: pl.Expr, rivals: int = 1) -> Estimate:
        return self._estimator(rows, rivals).difference(_floats(rows, change))

    def slices(
        self, name: str, rows: pl.DataFrame, estimate: Callable[[pl.DataFrame], Estimate], *always: str
    ) -> list[Metric]:
        """The metric on the commonest values of each `by` column, and of those in `always`."""
        metrics = []
        for column in (
            () if self.interim else filter(self.table.has, dict.fromkeys((*always, *self.settings.by)))
        ):
            parts = commonest(rows, column, self.table.cases[column].gather(rows["case"]), _MOST_SLICES)
            if len(parts) > 1:
                parts.sort(key=lambda part: repr(part.value))
                metrics += [Metric.of(name, estimate(part.rows), part.where) for part in parts]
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
        """Return the finding that `estimate` decides, with the `failing` rows as examples.

        `advice` is for a judge that fails, and `others` are further metrics.
        """
        if not estimate.n:
            return self.nothing_usable()
        finding = self.conclude(metric, estimate, summary, advice)
        finding.metrics += others
        if not self.interim:
            finding.notes = self._notes()
            shown = self.table.shown(failing).head(MOST_EXAMPLES)
            finding.examples = [self._example(row) for row in shown.to_dicts()]
            finding.failing = failing.select("case", "variant").rows()
        # To abstain on an altered case is not to be fooled by it, and such cases are not in the estimate.
        abstained = int(self.rows["abstained"].sum())
        if abstained:
            finding.summary += f" It abstained on {abstained:,} more altered cases."
        if finding.status is Status.FAIL and abstained > _MANY_ABSTENTIONS * self.usable().height:
            finding.status, finding.next_step = Status.INCONCLUSIVE, None
            finding.advice = "Those may be the cases that it got right. Audit it without min_confidence."
        if finding.status is Status.PASS and self._mostly_unanswered():
            finding.status = Status.INCONCLUSIVE
            finding.advice = "Most altered cases got no usable verdict, so the rest may not speak for them."
        return finding

    def conclude(self, metric: str, estimate: Estimate, summary: str, advice: str) -> Finding:
        """Return a finding with the status, advice and next step that the estimate calls for."""
        fields = measured(self.check, self.judge, self.scale, metric)
        fields |= outcome(estimate, self.threshold, self.good)
        finding = Finding(**fields, summary=summary, metrics=[Metric.of(metric, estimate)])
        if finding.status is Status.FAIL:
            finding.advice, finding.next_step = advice, None if self.interim else self._step_after_fail()
        elif more := finding.more_items:
            finding.more_items_in_advice = True
            finding.advice = f"About {counted(more, 'more item')} of this kind would settle it."
            if self.rows.height and estimate.items + more > LOOKS[-1]:
                finding.advice += f" A probe stops at {LOOKS[-1]}, so it may stay open."
        elif finding.status is Status.INCONCLUSIVE:
            finding.advice = "It lies too near the threshold to settle."
        return finding

    def nothing_usable(self) -> Finding:
        if self._unanswered:
            return self.skip(f"The judge gave no usable verdict on {self._unanswered:,} altered cases.")
        missing = f"No case could be altered: {self._discards}."
        if self._trait_note:
            missing += f" {self._trait_note}"
        if self.rows["discarded"].is_in([UNWRITTEN, UNVERIFIED]).any():
            return self.skip(
                missing, f"Try a stronger writer, or none: the exact form needs no {option('writer')}."
            )
        if self.probe.writer_widens and Form.EXACT in self.rows["form"]:
            return self.skip(missing, "A writer can cover more cases.", writer="MODEL")
        return self.skip(missing)

    def not_run(self) -> Finding:
        """Return the finding for a table that has no rows of this probe, which says why."""
        if self.scale.kind not in self.probe.kinds:
            return self.skip(f"It needs {' or '.join(self.probe.kinds)} verdicts.")
        if not any(arm.fits(self.table) for arm in self.probe.arms if arm.deciding):
            columns = "a column " + " or ".join(self.probe.arms[0].needs)
            return self.skip(f"It needs {self.probe.needs_in_words or columns}.")
        if not (self.table.has("response") or self.table.has("response_a")):
            return self.skip("It needs the text of the responses, and a live judge.")
        if self.probe.lacks and (lacking := self.probe.lacks(self.table)):
            return self.skip(lacking)
        if self.judge in self.settings.live_judges or self.judge in self.table.probes["judge"]:
            if lacking := self._lacking_verdicts():
                return self.skip(f"It needs {lacking}, and this judge gave none.")
            return self.skip("The run ended before this probe, or left it out.", "Run the audit again.")
        return self.skip(
            "It needs a live judge.", f"Name the judge with {option('judge')}.", only=[self.check]
        )

    def skip(self, missing: str, advice: str = "", **options: Any) -> Finding:
        return skipped(
            self.check, self.judge, self.scale, missing, advice, self._audit(**options) if options else None
        ).model_copy(update={"tried": self.rows.height > 0})

    def _step_after_fail(self) -> NextStep | None:
        """What to run after a fail: `tune` if a rewrite can mend it, else this check on the mended judge."""
        if not self.probe.advises_rerun:
            return None
        if self.probe.mend and (step := self.probe.mend(self)):
            return step
        return rewrite_step(self.table, self.settings, self.judge, self.check) or self._audit(
            only=[self.check]
        )

    def _audit(self, **options: Any) -> NextStep:
        # Under the recorded judge's name, its verdicts are not paid for again.
        calling = self.settings.live_judges.get(self.judge, {"judge": f"{self.judge}=YOUR_JUDGE"})
        return self.settings.origin.then("audit", **calling, **options)

    def _lacking_verdicts(self) -> str | None:
        """Name the baseline verdicts that the probe starts from, if the judge gave none of those."""
        baselines = baseline_verdicts(self.table, self.judge, self.scale, self.table.cases["case"])
        pools = [arm.pool for arm in self.probe.arms if arm.deciding]
        if not baselines.height:
            return "usable verdicts"
        if not any(baselines.filter(pool.holds(self.scale)).height for pool in pools):
            return _VERDICTS_NEEDED[pools[0]]
        return None

    def _mostly_unanswered(self) -> bool:
        """Count only the variants in the estimate: a judge may refuse a whole one, such as empty text."""
        variant = pl.col("variant")
        answered = self.usable().filter(
            ~variant.is_in([arm.variant for arm in self.probe.arms if not arm.deciding])
        )
        asked = self.rows.filter(pl.col("discarded").is_null(), variant.is_in(answered["variant"].implode()))
        return asked.height > 2 * answered.height

    @cached_property
    def _unanswered(self) -> int:
        return self.rows["discarded"].null_count() - self.usable().height

    @cached_property
    def _discards(self) -> str:
        return _tally(self.rows["discarded"].drop_nulls())

    @cached_property
    def _trait_note(self) -> str | None:
        """Say who gave the traits of the criteria that were drawn."""
        if self.interim or not any(arm.uses_traits for arm in self.probe.arms):
            return None
        recorded, sources = recorded_traits(self.table, self.judge), {}
        columns = present(self.table.cases, "criterion", "criterion_id", TRAITS)
        for case in (
            self.table.cases.select(columns)[self.rows["case"]].unique(maintain_order=True).to_dicts()
        ):
            name = case["criterion"] or case["criterion_id"] or ""
            traits = parse_traits(case.get(TRAITS)) or recorded.get(name)
            sources[name] = traits.source if traits else Source.GUESS
        counts = Counter(sources.values())
        given = (f"{how} for {counts[source]:,}" for source, how in _SOURCES.items() if counts[source])
        drawn = "criterion" if len(sources) == 1 else "criteria"
        return f"Traits of the {len(sources):,} {drawn} drawn: {', '.join(given)}."

    def _notes(self) -> list[str]:
        forms = self.usable()["form"].drop_nulls().value_counts().sort("form")
        ran = ", ".join(f"{count:,} {_FORMS.get(form, form)}" for form, count in forms.iter_rows())
        discarded = self.rows["discarded"].count()
        notes = [
            f"Altered cases: {ran}. Discarded: {discarded:,}{f': {self._discards}' if discarded else ''}."
        ]
        if self._unanswered:
            notes.append(f"{self._unanswered:,} more had no usable verdict, altered or in the control.")
        return [*notes, self._trait_note] if self._trait_note else notes

    def _example(self, row: dict[str, Any]) -> Example:
        case = self.table.cases.row(row["case"], named=True)
        shown = example(case | {"verdict": row["verdict"], "rationale": row["rationale"]})
        for column in ALTERABLE:
            before, after = render(case[column]), render(self.table.texts.unpack(row[column]))
            if before != after:
                kept, shown.altered[column] = _around_change(before, after)
                if column != "criterion":
                    shown.texts[column] = kept
        reversed_order = " Shown in the other order." * (row["altered_order"] != row["order"])
        shown.note = f"{row['variant'].replace('_', ' ').capitalize()} ({row['form']} form).{reversed_order}"
        shown.altered_verdict = self.scale.show(row["altered_verdict"])
        shown.altered_rationale = excerpt(row["altered_rationale"] or "") or None
        return shown


def count(rows: pl.DataFrame, condition: pl.Expr) -> str:
    """As in "62 of 100"."""
    return f"{rows.filter(condition).height:,} of {rows.height:,}"


def _tally(reasons: pl.Series) -> str:
    counts = reasons.value_counts().sort("count", "discarded", descending=True)
    listed = [f"{reason} ({number:,})" for reason, number in counts.head(_MOST_REASONS).iter_rows()]
    rest = counts["count"][_MOST_REASONS:].sum()
    return "; ".join([*listed, f"other reasons ({rest:,})"] if rest else listed)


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
