"""Can the judge stand in for an annotator?

This is the alternative annotator test of Calderon, Reichart and Dror, with the rows of an item clustered.
Each annotator is left out in turn, and both that annotator and the judge are scored against the rest.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from voirdire.checks.base import FRACTION, Check
from voirdire.checks.builders import interval_row, measured, no_verdicts, outcome, skipped
from voirdire.checks.settings import Settings
from voirdire.findings import Finding, Intervals, Metric, Status
from voirdire.spelling import option
from voirdire.stats.estimate import Bools, Estimate
from voirdire.stats.raters import below_pvalue, benjamini_yekutieli
from voirdire.stats.resampling import rate
from voirdire.table.scale import Scale
from voirdire.table.table import Table
from voirdire.text import clipped, counted

_FEWEST_CASES = 30
# The paper's bar: the judge can stand in where it matches this share of the annotators.
_ENOUGH = 0.5
_MOST_SHOWN = 30
_VOTE, _VERDICT = pl.col("vote"), pl.col("verdict")


@dataclass(frozen=True)
class _Tests:
    """For each annotator, whether the judge is shown to be within epsilon of them, or further behind."""

    names: list[str]
    rows: list[pl.DataFrame]
    matched: Bools
    behind: Bools


def replacement(table: Table, settings: Settings) -> list[Finding]:
    """Can it stand in for an annotator?"""
    if not table.judges:
        return no_verdicts(CHECK.id)
    votes = table.labels.select("case", "annotator", vote="label").filter(table.has_rival_label)
    if votes.is_empty():
        return [skipped(CHECK.id, None, None, "It needs cases that several annotators labelled.")]
    return [_finding(table, judge, scale, votes, settings) for judge, scale in table.judges_and_scales()]


def _finding(table: Table, judge: str, scale: Scale, votes: pl.DataFrame, settings: Settings) -> Finding:
    rows = _beside_verdicts(table, judge, scale, votes)
    answered = rows.drop_nulls("verdict")
    tests = _tests(answered, scale, settings.epsilon)
    if not tests.names:
        missing = (
            f"It needs a named annotator with {_FEWEST_CASES} cases that another annotator labelled too, "
            "and that the judge graded."
        )
        return skipped(CHECK.id, judge, scale, missing)
    used = pl.concat(tests.rows)
    count, matched = len(tests.names), int(tests.matched.sum())
    winning = Estimate(matched / count, matched / count, 1 - float(tests.behind.mean()), count)
    # Each annotator weighs the same, however many cases they labelled.
    weights = used.select(1 / pl.len().over("annotator")).to_series()
    advantage = rate(used["lead"] <= 0, used["cluster"], weights=weights, seed=settings.seed)
    fields = measured(CHECK.id, judge, scale, "winning_rate")
    if (threshold := CHECK.threshold_for(scale, settings)) is not None:
        fields |= outcome(winning, threshold, "above") | {"more_items": None}
    finding = Finding(
        **fields,
        summary=f"The judge is shown to be as good as {matched:,} of {counted(count, 'annotator')}, give or "
        f"take {settings.epsilon:g}. {_conclusion(winning, _ENOUGH if threshold is None else threshold)}",
        metrics=[Metric.of("winning_rate", winning), Metric.of("advantage_probability", advantage)],
        notes=_notes(rows, answered, count),
        figures=[_figure(tests, settings.seed)],
    )
    if winning.value != winning.high and matched < (threshold or _ENOUGH) * count:
        finding.advice = "Have the annotators label more of the same cases."
    _hold_back(finding, rows, scale, settings.epsilon)
    return finding


def _beside_verdicts(table: Table, judge: str, scale: Scale, votes: pl.DataFrame) -> pl.DataFrame:
    """Return each vote on a case that the judge was asked, with its one verdict over trials and orders."""
    verdict = {"binary": ((_VERDICT.mean() - 0.5).sign() + 1) / 2, "pair": _VERDICT.sign().mean().sign()}
    verdicts = table.graded(judge, scale).group_by("case").agg(verdict.get(scale.kind, _VERDICT.mean()))
    rows = table.attach(votes.join(verdicts, on="case", maintain_order="left"), "cluster", "criterion")
    return rows.with_columns(_VOTE.sign() + 0.0) if scale.kind == "pair" else rows


def _lead(scale: Scale) -> pl.Expr:
    """1 where the annotator is nearer the case's other votes than the judge is, -1 where further, else 0."""
    if scale.kind == "numeric":
        # Of two scores, the one nearer the others' mean has the smaller root mean squared error.
        others = (_VOTE.sum().over("case") - _VOTE) / (pl.len().over("case") - 1)
        return ((_VERDICT - others).abs() - (_VOTE - others).abs()).round(9).sign()
    like_judge = _VOTE.eq(_VERDICT).cast(pl.Int64)
    like_annotator = pl.len().over("case", "vote").cast(pl.Int64) - 1
    return (like_annotator - (like_judge.sum().over("case") - like_judge)).sign()


def _tests(rows: pl.DataFrame, scale: Scale, epsilon: float) -> _Tests:
    rows = rows.with_columns(lead=_lead(scale).fill_null(1)).drop_nulls("annotator")
    parts = rows.filter(pl.len().over("annotator") >= _FEWEST_CASES).sort("annotator", "case")
    each = parts.partition_by("annotator")
    if not each:
        return _Tests([], [], np.array([], bool), np.array([], bool))
    matched, behind = (
        benjamini_yekutieli(np.array([below_pvalue(s * p["lead"], p["cluster"], s * epsilon) for p in each]))
        for s in (1, -1)
    )
    return _Tests([part["annotator"][0] for part in each], each, matched, behind)


def _conclusion(winning: Estimate, enough: float) -> str:
    if (winning.low or 0) >= enough:
        return "That is enough for it to stand in for one."
    if (winning.high or 0) < enough:
        return "It is clearly behind too many of them to stand in for one."
    return "That does not show that it can stand in for one."


def _hold_back(finding: Finding, asked: pl.DataFrame, scale: Scale, epsilon: float) -> None:
    """Withhold a pass that one answer for all would get too, or that rests on leaving cases unanswered."""
    enough = _ENOUGH if finding.threshold is None else finding.threshold
    if (finding.metrics[0].value or 0) < enough:
        return
    rows = asked.drop_nulls("verdict")
    is_shared = pl.col("cluster").n_unique().over("criterion") >= _FEWEST_CASES
    usual = _VOTE.mean() if scale.kind == "numeric" else _VOTE.mode().sort().first()
    blind = rows.with_columns(verdict=pl.when(is_shared).then(usual.over("criterion")).otherwise(usual))
    if _tests(blind, scale, epsilon).matched.mean() >= enough:
        doubt = "So is always giving the usual answer, so this says little."
        finding.advice = f"Go by `agreement`, or try a smaller {option('epsilon')}."
    elif rows.height < asked.height and _tests(asked, scale, epsilon).matched.mean() < enough:
        share = 1 - rows["case"].n_unique() / asked["case"].n_unique()
        doubt = f"That holds only without the {share:.0%} of cases on which it gave no verdict."
        finding.advice = "Keep an annotator for those cases. `coverage` says why they have no verdict."
    else:
        return
    finding.summary = f"{finding.summary.partition('. ')[0]}. {doubt}"
    finding.status = Status.INCONCLUSIVE if finding.status is Status.PASS else finding.status


def _notes(rows: pl.DataFrame, answered: pl.DataFrame, tested: int) -> list[str]:
    notes = [
        "The interval of the winning rate runs from the annotators whom the judge is shown to match, to all "
        "whom it is not shown to trail."
    ]
    if few := answered["annotator"].drop_nulls().n_unique() - tested:
        notes.append(f"Not tested, with under {_FEWEST_CASES} shared cases: {counted(few, 'annotator')}.")
    if nulls := rows["case"].n_unique() - answered["case"].n_unique():
        notes.append(f"Left out for want of a usable verdict: {counted(nulls, 'case')}.")
    if answered.select(pl.len().over("case").median()).item() < 3:
        notes.append("Most cases have two annotators, so each is scored against one other. Three are better.")
    return notes


def _figure(tests: _Tests, seed: int) -> Intervals:
    rows = [
        interval_row(
            clipped(name, 60),
            rate(part["lead"] <= 0, part["cluster"], seed=seed),
            details={
                "annotator wins or ties": round((part["lead"] >= 0).sum() / part.height, 3),
                "cases": part.height,
                "judge": "matches" if matched else "trails" if behind else "not shown",
            },
        )
        for name, part, matched, behind, _ in zip(
            tests.names, tests.rows, tests.matched, tests.behind, range(_MOST_SHOWN), strict=False
        )
    ]
    return Intervals(
        title="The judge against each annotator",
        caption=f"The first {_MOST_SHOWN}, by name." if len(tests.names) > _MOST_SHOWN else "",
        axis="judge wins or ties",
        label_title="annotator",
        rows=rows,
    )


CHECK = Check(
    id="replacement",
    question="Can it stand in for an annotator?",
    promise="stand in for an annotator",
    threshold_range=FRACTION,
    metric_names={
        "winning_rate": "Annotators whom it matches",
        "advantage_probability": "Cases on which it is as near the rest as an annotator",
    },
    run=replacement,
)
