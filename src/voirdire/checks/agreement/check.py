"""The `agreement` finding for each judge and scale."""

import numpy as np
import polars as pl

from voirdire.checks.agreement import annotators, wording
from voirdire.checks.agreement.breakdown import add_slices
from voirdire.checks.agreement.confusion import chance_level, confusion_matrix
from voirdire.checks.agreement.rivals import add_rivals
from voirdire.checks.agreement.rows import DECIDING, GRADED, against_labels, measures
from voirdire.checks.agreement.unlabelled import without_labels, without_verdicts
from voirdire.checks.catalog import Settings
from voirdire.checks.composing import across_items, decided, examples_of, metrics_of, tune_command
from voirdire.findings import Example, Finding, Metric, Status
from voirdire.stats.agreement import macro_balanced_accuracy
from voirdire.stats.estimate import Estimate
from voirdire.table.scale import Scale
from voirdire.table.table import Table

# Past this many categories they are tags on single items, and a mean over them says nothing.
_MOST_CATEGORIES = 500


def agreement(table: Table, settings: Settings) -> list[Finding]:
    """Does the judge match the labels?"""
    if not table.judges:
        return [without_verdicts(table, settings)]
    findings: dict[tuple[str, Scale], Finding] = {}
    compared: dict[Scale, dict[str, pl.DataFrame]] = {}
    for judge, scale in table.judges_and_scales():
        graded = table.graded(judge, scale).select(GRADED)
        rows = against_labels(graded, scale)
        if rows.is_empty():
            findings[judge, scale] = without_labels(table, judge, scale, graded, settings)
        else:
            findings[judge, scale] = _finding(table, judge, scale, graded, rows, settings)
            compared.setdefault(scale, {})[judge] = rows.drop("rationale")
    for scale, by_judge in compared.items():
        add_rivals({judge: findings[judge, scale] for judge in by_judge}, by_judge, scale, settings.seed)
    return list(findings.values())


def _finding(
    table: Table, judge: str, scale: Scale, graded: pl.DataFrame, rows: pl.DataFrame, settings: Settings
) -> Finding:
    found = measures(rows, scale, settings.seed)
    name = DECIDING[scale.kind]
    if scale.kind == "binary":
        found = {
            name: found[name],
            "macro_balanced_accuracy": _macro(table, rows, found[name], settings),
        } | found
    elif scale.kind == "numeric" and found[name].value is None and rows["label"].n_unique() > 1:
        # A judge that gives one score to everything has no rank correlation, and must not escape for that.
        name = "quadratic_kappa"
        found = {name: found[name]} | found
    finding = Finding(
        **decided("agreement", judge, scale, name, found[name], settings),
        summary=wording.summary(rows, scale, found),
        notes=wording.notes(table, graded, rows, scale),
        metrics=[*metrics_of(found), Metric(name="chance", value=chance_level(rows, scale), n=rows.height)],
        examples=_failures(table, rows, scale, settings.seed),
        figures=[confusion_matrix(rows, scale)],
    )
    finding.advice, finding.next_step = wording.advice(
        finding, scale, settings, tune_command(table, settings, judge)
    )
    _add_annotators(finding, annotators.votes_of(table, graded, scale), scale, settings)
    add_slices(finding, table, rows.drop("rationale", "orders"), scale, settings)
    return finding


def _macro(table: Table, rows: pl.DataFrame, whole: Estimate, settings: Settings) -> Estimate:
    categories = table.cases["category"].gather(rows["case"])
    if (count := categories.n_unique()) == 1:
        return whole
    if count > _MOST_CATEGORIES:
        return Estimate(None)
    columns = rows["verdict"], rows["label"], categories.rank("dense").fill_null(0), rows["cluster"]
    return macro_balanced_accuracy(*columns, weights=rows["weight"], seed=settings.seed)


def _add_annotators(finding: Finding, votes: pl.DataFrame, scale: Scale, settings: Settings) -> None:
    finding.metrics += annotators.vote_accuracy(votes, scale, settings.seed, finding.notes)
    ceiling = annotators.ceiling(votes, scale, settings.seed)
    if ceiling is None:
        finding.metrics.append(Metric(name="annotator_agreement", value=None))
        return
    finding.metrics += metrics_of(
        {"annotator_agreement": ceiling.annotators, "lead_over_annotators": ceiling.lead}
    )
    if ceiling.annotators.value is None or ceiling.lead.value is None:
        return
    finding.notes.append(
        f"One annotator matches the others at {ceiling.annotators.value:.2f} ({wording.NAMES[scale.kind]}); "
        f"the judge, in that annotator's place, reaches {ceiling.annotators.value + ceiling.lead.value:.2f}."
    )
    if finding.status != Status.PASS and ceiling.excuses(finding.threshold or 0):
        finding.status, finding.more_items = Status.INCONCLUSIVE, None
        finding.summary = f"{finding.summary.removesuffix('.')}; the annotators match each other no better."
        finding.advice = (
            "The labels are too noisy to judge the judge by. Make the criteria more exact where "
            "the annotators "
            "differ, or have more of them label each case."
        )
        finding.next_step = settings.next_step("label")


def _failures(table: Table, rows: pl.DataFrame, scale: Scale, seed: int) -> list[Example]:
    """The largest errors in either direction by turns, spread over items."""
    wrong = rows.filter(pl.col("miss") >= 0.5)
    gap = pl.col("verdict") - pl.col("label")
    wrong = wrong[np.random.default_rng(seed).permutation(wrong.height)]
    wrong = across_items(wrong.sort(gap.abs(), descending=True, nulls_last=True, maintain_order=True))
    wrong = wrong.sort(pl.int_range(pl.len()).over(gap > 0), maintain_order=True)
    return examples_of(table, wrong.with_columns(note=wording.failure_note(scale)))
