"""Does the judge match the labels?"""

from collections.abc import Mapping

import numpy as np
import polars as pl

from voirdire.checks.agreement.baseline import compare_with_blind, criterion_groups
from voirdire.checks.agreement.breakdown import add_annotators, add_rivals, add_slices, annotators_within
from voirdire.checks.agreement.guards import (
    abstention_objection,
    apply_objections,
    blind_objection,
    level_objection,
    null_objection,
)
from voirdire.checks.agreement.length import add_length_trends
from voirdire.checks.agreement.metrics import (
    DECIDING,
    GRADED,
    against_labels,
    agreement_metrics,
    chance_level,
    confusion_matrix,
)
from voirdire.checks.agreement.scores import add_scores, scores_of
from voirdire.checks.agreement.votes import add_effective_votes
from voirdire.checks.base import SIGNED, Check
from voirdire.checks.builders import across_items, examples_of, metrics_of, skipped, tune_step
from voirdire.checks.confident import Weighting, by_confidence
from voirdire.checks.settings import Settings
from voirdire.findings import Example, Finding, Listing, Metric, NextStep, Status
from voirdire.spelling import option
from voirdire.stats.agreement import macro_balanced_accuracy
from voirdire.stats.estimate import Estimate
from voirdire.table.chat import render
from voirdire.table.indexing import is_ascending
from voirdire.table.sampling import DEFAULT_BUDGET, draw_sample
from voirdire.table.scale import Scale
from voirdire.table.table import Table
from voirdire.text import clipped, counted

# Past this many categories they are tags on single items, and a mean over them says nothing.
_MOST_CATEGORIES = 500
# A gap between the judge's mean and the labels' of this share of the scale is worth acting on.
_LEANS = 0.05
_LEFT_OUT = "Labels on the rows that a judge left are no random sample, and were not used"
_IDENTITY = ("item", "system", "system_a", "system_b", "response_id", "criterion")
# An id may be a hash that the user has never seen, so the texts' first words help to find the row.
_OPENINGS = {"prompt": "prompt begins", "response": "response begins"}


def agreement(table: Table, settings: Settings) -> list[Finding]:
    """Does the judge match the labels?"""
    if not table.judges:
        return [_without_verdicts(table, settings)]
    findings: dict[tuple[str, Scale], Finding] = {}
    compared: dict[Scale, dict[str, pl.DataFrame]] = {}
    groups = criterion_groups(table) if table.labels.height else pl.Series()
    for judge, scale in table.judges_and_scales():
        weighting = by_confidence(table.graded(judge, scale), table)
        graded = weighting.rows.select(GRADED)
        scores = scores_of(table, judge, scale, graded, settings.seed)
        graded = scores.held_out(graded) if scores else graded
        rows = against_labels(graded, scale)
        if rows.is_empty():
            findings[judge, scale] = _without_labels(table, judge, scale, graded, settings)
        else:
            findings[judge, scale] = _finding(table, judge, scale, graded, rows, groups, settings)
            if scores:
                add_scores(findings[judge, scale], scores, settings)
            _add_picking(findings[judge, scale], weighting, settings)
            compared.setdefault(scale, {})[judge] = rows.drop("rationale")
    for scale, by_judge in compared.items():
        rivals = {judge: findings[judge, scale] for judge in by_judge}
        add_rivals(rivals, by_judge, scale, settings.seed)
        add_effective_votes(rivals, table, scale, settings.seed)
    return list(findings.values())


def _finding(
    table: Table,
    judge: str,
    scale: Scale,
    graded: pl.DataFrame,
    rows: pl.DataFrame,
    groups: pl.Series,
    settings: Settings,
) -> Finding:
    found = agreement_metrics(rows, scale, settings.seed)
    name = DECIDING[scale.kind]
    if scale.kind == "binary":
        macro = _macro(table, rows, found[name], settings)
        found = {name: found[name], "macro_balanced_accuracy": macro} | found
    elif scale.kind == "numeric" and found[name].value is None and rows["label"].n_unique() > 1:
        # A judge that gives one score to everything has no rank correlation, and must not escape for that.
        name = "quadratic_kappa"
        found = {name: found[name]} | found
    finding = Finding(
        **CHECK.decided(judge, scale, name, found[name], settings),
        summary=_summary(rows, scale, found),
        notes=_notes(table, graded, rows, scale),
        metrics=[*metrics_of(found), Metric(name="chance", value=chance_level(rows, scale), n=rows.height)],
        examples=_failures(table, rows, scale, settings.seed),
        figures=[confusion_matrix(rows, scale)],
    )
    if share := graded.select(pl.col("abstained").mean()).item():
        finding.summary += f" That leaves out the {share:.0%} of rows on which it abstained."
    if finding.status != Status.PASS:
        finding.advice = _advice(finding, scale)
        if finding.status == Status.FAIL:
            finding.next_step = tune_step(table, settings, judge)
        elif finding.more_items or finding.metrics[0].value is None:
            finding.next_step = settings.next_step("label")
    finding.more_items_in_advice = bool(finding.more_items)
    add_annotators(finding, table, graded, scale, settings)
    _add_guards(finding, table, graded, rows, groups, found, settings)
    add_slices(finding, table, rows.drop("rationale", "orders"), scale, settings)
    add_length_trends(finding, table, rows, scale, settings.seed)
    return finding


def _add_picking(finding: Finding, weighting: Weighting, settings: Settings) -> None:
    """Say if the labels were picked by the judge's confidence. Unmended, they prove neither pass nor fail."""
    if weighting.note:
        finding.summary += f" {weighting.note}"
    if not weighting.mended:
        finding.status, finding.more_items = Status.INCONCLUSIVE, None
        finding.advice, finding.next_step = "Label a random sample of rows.", settings.next_step("label")


def _add_guards(
    finding: Finding,
    table: Table,
    graded: pl.DataFrame,
    rows: pl.DataFrame,
    groups: pl.Series,
    found: Mapping[str, Estimate],
    settings: Settings,
) -> None:
    """Add the guards' metrics, and fail the finding or withhold its pass where a guard objects."""
    assert finding.judge and finding.scale and finding.metric and finding.threshold is not None
    judge, scale, seed = finding.judge, Scale.parse(finding.scale), settings.seed
    blind = compare_with_blind(rows, graded, groups, scale, found[finding.metric], seed)
    finding.metrics += metrics_of({"baseline": blind.baseline, "within_criterion": blind.within_shared})
    tune = tune_step(table, settings, judge)
    # A stricter threshold asks more of the whole, and does not make a judge any blinder.
    bar = min(finding.threshold, CHECK.threshold_for(scale, Settings()) or 0)
    annotators = annotators_within(table, graded, groups, scale, seed)
    nulls, strict = null_objection(graded, rows.height, scale, finding.threshold, seed)
    if strict:
        finding.metrics.append(Metric.of("nulls_as_wrong", strict))
    objections = [
        blind_objection(
            finding, blind, annotators, scale, bar, tune, _to_settle(table, judge, rows, scale, settings)
        ),
        nulls,
        abstention_objection(graded),
        level_objection(rows, found["leniency"], scale) if scale.kind == "numeric" else None,
    ]
    apply_objections(finding, [each for each in objections if each])


def _to_settle(
    table: Table, judge: str, rows: pl.DataFrame, scale: Scale, settings: Settings
) -> tuple[str, NextStep | None]:
    """Return advice, and its step, that would tell the judge from one that never sees the response."""
    if scale.kind == "pair" and (rows["orders"] < 2).any():
        step = settings.next_step("audit", judge) if table.has("response_a") else None
        return "Have it judge each pair in both orders, so that always picking one place earns nothing.", step
    return (
        "Label more cases, above all those where the right answer is not the usual one.",
        settings.next_step("label"),
    )


def _macro(table: Table, rows: pl.DataFrame, whole: Estimate, settings: Settings) -> Estimate:
    categories = table.attach(rows.select("case"), "category")["category"]
    names = categories.unique().sort()
    if (count := names.len()) == 1:
        return whole
    if count > _MOST_CATEGORIES:
        return Estimate(None)
    numbers = categories.replace_strict(names, names.rank("dense").fill_null(0))
    columns = rows["verdict"], rows["label"], numbers, rows["cluster"]
    return macro_balanced_accuracy(*columns, weights=rows["weight"], seed=settings.seed)


def _failures(table: Table, rows: pl.DataFrame, scale: Scale, seed: int) -> list[Example]:
    """The largest errors in either direction by turns, spread over items."""
    wrong = rows.filter(pl.col("miss") >= 0.5)
    gap = pl.col("verdict") - pl.col("label")
    wrong = wrong[np.random.default_rng(seed).permutation(wrong.height)]
    wrong = across_items(wrong.sort(gap.abs(), descending=True, nulls_last=True, maintain_order=True))
    wrong = wrong.sort(pl.int_range(pl.len()).over(gap > 0), maintain_order=True)
    return examples_of(table, wrong.with_columns(note=_failure_note(scale)))


def _summary(rows: pl.DataFrame, scale: Scale, found: Mapping[str, Estimate]) -> str:
    right = round(rows.height - rows["miss"].sum())
    cases = counted(rows.height, "labelled pair" if scale.kind == "pair" else "labelled case")
    if scale.kind == "pair":
        return f"The judge's choice matches the label on {right:,} of {cases}."
    if scale.kind == "binary":
        met, unmet = found["recall_met"].value, found["recall_unmet"].value
        start = f"The judge matches the label on {right:,} of {cases}"
        if met is None or unmet is None:
            only = "unmet" if met is None else "met"
            return (
                f'{start}, but among those every label is "{only}", so a judge that always says so would '
                "match them all."
            )
        return f'{start}: {met:.0%} of the "met" ones and {unmet:.0%} of the "unmet" ones.'
    off = f"{found['mae'].value:.2f} points off on average"
    if rows["label"].n_unique() == 1:
        return f"On {cases} the judge is {off}, but every label is the same, so there is no order to match."
    if found["spearman"].value is None:
        return f"The judge gave the same score to all {cases}, and is {off}."
    return (
        f"On {cases} the judge is {off}, and its order matches the labels' at "
        f"{found['spearman'].value:.2f} (0 is chance, 1 is perfect)."
    )


def _advice(finding: Finding, scale: Scale) -> str:
    """Return what to do about a finding that did not pass."""
    if finding.status == Status.FAIL:
        mend = "Read the failing cases, then try other prompts and models against these labels."
        return _lean(finding, scale) + mend
    if finding.metrics[0].value is None:
        return "Label more cases, until the labels hold both good and bad responses."
    if finding.more_items:
        return f"Label cases from about {counted(finding.more_items, 'more item')} to settle it."
    return "It is too close to the threshold for more labels to settle soon; treat it as borderline."


def _lean(finding: Finding, scale: Scale) -> str:
    leniency = finding.get("leniency")
    if leniency is None or leniency.value is None or leniency.low is None or leniency.high is None:
        return ""
    if leniency.low <= 0 <= leniency.high or abs(leniency.value) < _LEANS * (scale.high - scale.low):
        return ""
    if scale.kind == "binary":
        return f'It says "met" too {"often" if leniency.value > 0 else "seldom"}. '
    return f"It scores {abs(leniency.value):.2g} points too {'high' if leniency.value > 0 else 'low'}. "


def _notes(table: Table, graded: pl.DataFrame, rows: pl.DataFrame, scale: Scale) -> list[str]:
    """What was left out of the comparison, and which rules applied."""
    labelled = graded.filter(pl.col("case").is_in(table.consensus["case"].implode()), ~pl.col("abstained"))
    cases = labelled if is_ascending(labelled["case"]) else labelled.unique("case")
    split = cases["label"].null_count()
    unusable = cases.height - split - rows.height
    said = []
    if unusable:
        said.append(f"Left out for want of a usable verdict: {counted(unusable, 'labelled case')}.")
    if split:
        said.append(f"Left out because the annotators are evenly split: {counted(split, 'case')}.")
    if table.decisions.height:
        said.append(f"{_LEFT_OUT}: {counted(table.decisions.height, 'label')}.")
    if both := rows.filter(orders=2).height:
        said.append(
            f"For {counted(both, 'pair')} judged in both orders, each order counts +1 for the "
            "labelled response, −1 for the other and 0 for a tie or no verdict. The pair is right when the "
            "sum is above 0 (for a labelled tie: when it is 0)."
        )
    if (rows["weight"] != 1).any():
        said.append(
            "Rates are weighted by 1 / label_probability, so they speak for all rows; counts are not."
        )
        if alone := cases.drop_nulls("label")["label_probability"].null_count():
            said[-1] += f" A label with no probability stands for its own row alone ({alone:,} of them)."
    return said


def _failure_note(scale: Scale) -> pl.Expr:
    """What went wrong in an `against_labels` row."""
    if scale.kind != "pair":
        higher, lower = (
            ("wrongly met", "wrongly unmet") if scale.kind == "binary" else ("too high", "too low")
        )
        return pl.when(pl.col("verdict") > pl.col("label")).then(pl.lit(higher)).otherwise(pl.lit(lower))
    return (
        pl.when(pl.col("verdict").is_null())
        .then(pl.lit("no verdict in either order"))
        .when((pl.col("verdict") == 0) & (pl.col("orders") == 2))
        .then(pl.lit("no winner across the two orders"))
        .otherwise(pl.lit("differs from the label"))
    )


def _without_verdicts(table: Table, settings: Settings) -> Finding:
    labelled = table.consensus.height
    missing = (
        f"The data has labels on {counted(labelled, 'case')}, but no verdicts to compare with them."
        if labelled
        else "The data has neither verdicts nor labels."
    )
    command = settings.next_step("audit", judge=None)
    return skipped(CHECK.id, None, None, missing, "Name a judge to grade it.", command)


def _without_labels(
    table: Table, judge: str, scale: Scale, graded: pl.DataFrame, settings: Settings
) -> Finding:
    """Why no case has both a verdict and a label, and which rows to label where that would help."""
    usable = graded.drop_nulls("verdict").unique("case", keep="first", maintain_order=True)
    if usable.is_empty():
        return skipped(CHECK.id, judge, scale, "The judge gave no usable verdict to compare with labels.")
    if usable["case"].is_in(table.labels["case"].implode()).any():
        missing = "The annotators are evenly split on every labelled case that the judge graded."
        advice = "Have one more annotator label those cases."
        return skipped(CHECK.id, judge, scale, missing, advice, settings.next_step("label", annotator=None))
    picked = _first_rows(table if settings.loaded is None else settings.loaded, settings.seed)
    finding = skipped(
        CHECK.id,
        judge,
        scale,
        f"None of the judge's {counted(usable.height, 'graded case')} has a label, so nothing "
        "shows that it is right.",
        f"Label {counted(picked.height, 'case')} picked at random, without looking at the verdicts. "
        f"Then audit again with {option('labels')}.",
        settings.next_step("label"),
    )
    if table.decisions.height:
        finding.summary += f" {_LEFT_OUT}: {counted(table.decisions.height, 'label')}."
    if table.labels["label_probability"].count():
        return finding  # `label` goes on from those labels, and so serves later rows
    finding.figures.append(
        Listing(
            title="Rows to label",
            caption="A random sample: the rows that `voirdire label` serves, in its order.",
            columns=picked.columns,
            quotes_text=any(column in picked.columns for column in _OPENINGS.values()),
            rows=[[cell or "" for cell in row] for row in picked.iter_rows()],
        )
    )
    return finding


def _first_rows(table: Table, seed: int) -> pl.DataFrame:
    """Return the cases that `label` serves first, in its order."""
    cases = draw_sample(table, seed).cases.head(DEFAULT_BUDGET)
    cases = cases.with_columns(criterion=pl.coalesce("criterion", "criterion_id"))
    openings = [
        pl.Series(name, [clipped(render(cell), 60) for cell in cases[column]])
        for column, name in _OPENINGS.items()
        if cases[column].count()
    ]
    return cases.select(*openings, *(column for column in _IDENTITY if cases[column].count()))


CHECK = Check(
    id="agreement",
    question="Does it match the labels?",
    promise="match the labels",
    good="above",
    threshold=0.80,
    threshold_by_kind={"numeric": 0.60, "pair": 0.75},
    threshold_range=SIGNED,
    metric_names={
        "annotator_agreement": "Agreement among the annotators",
        "auc": "Met cases that outscore unmet ones (AUC)",
        "baseline": "What a judge could reach without seeing the response",
        "chance": "What guessing would reach",
        "cutoff": "Suggested cut-off",
        "cutoff_balanced_accuracy": "Balanced accuracy with a fitted cut-off, cross-validated",
        "cutoff_recall_met": 'Recall of "met" with a fitted cut-off, cross-validated',
        "cutoff_recall_unmet": 'Recall of "unmet" with a fitted cut-off, cross-validated',
        "effective_votes": "Independent votes that the judges are worth together",
        "error_overlap": "Errors in common",
        "lead_over_annotators": "Lead over a single annotator",
        "length_trend": "Change in accuracy, shortest to longest",
        "macro_balanced_accuracy": "Balanced accuracy, mean of categories",
        "nulls_as_wrong": "With missing verdicts counted as wrong",
        "steps_trend": "Change in accuracy, fewest steps to most",
        "vote_accuracy": "Accuracy against single annotators",
        "weak_criteria": "Criteria on which it is weak",
        "within_criterion": "Agreement within shared criteria",
    },
    run=agreement,
    always_shown=True,
)
