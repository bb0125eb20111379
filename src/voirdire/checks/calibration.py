"""Does the judge's confidence mean anything?"""

import numpy as np
import polars as pl

from voirdire.checks.agreement.metrics import FAR, miss
from voirdire.checks.base import FRACTION, Check
from voirdire.checks.builders import across_items, examples_of, measured, metrics_of, no_verdicts, outcome
from voirdire.checks.confident import by_confidence, confident_verdicts, has_probabilities, labelled, lacking
from voirdire.checks.settings import Settings
from voirdire.findings import Chart, Finding, Point, Series, Status
from voirdire.spelling import option
from voirdire.stats.calibration import Bin, calibration_error, reliability
from voirdire.stats.cutoff import auc
from voirdire.stats.estimate import Estimate
from voirdire.stats.resampling import rate
from voirdire.table.scale import Scale
from voirdire.table.schema import CONFIDENCE
from voirdire.table.table import Table
from voirdire.text import counted


def calibration(table: Table, settings: Settings) -> list[Finding]:
    """Set each judge's confidence against its verdicts being right."""
    if not table.judges:
        return no_verdicts(CHECK.id)
    return [_finding(table, judge, scale, settings) for judge, scale in table.judges_and_scales()]


def _finding(table: Table, judge: str, scale: Scale, settings: Settings) -> Finding:
    asked = confident_verdicts(table, judge, scale)
    weighting = by_confidence(asked, table)
    rows = (
        labelled(weighting.rows, miss(pl.col("verdict"), pl.col("label"), scale)) if asked.height else asked
    )
    if rows.is_empty():
        return lacking(CHECK.id, judge, scale, asked, settings)
    sure, wrong, clusters, weights = (rows[c].to_numpy() for c in (CONFIDENCE, "wrong", "cluster", "weight"))
    right, seed = 1 - wrong, settings.seed
    found = {
        "ece": calibration_error(sure, right, clusters, weights, seed),
        "brier": rate((sure - right) ** 2, clusters, weights=weights, seed=seed),
        "failure_auroc": auc(sure, right, clusters, weights=weights, seed=seed),
        "mean_confidence": rate(sure, clusters, weights=weights, seed=seed),
        "accuracy": rate(right, clusters, weights=weights, seed=seed),
    }
    fields = measured(CHECK.id, judge, scale, "ece")
    if (threshold := CHECK.threshold_for(scale, settings)) is not None:
        fields |= outcome(found["ece"], threshold, "below")
    errors = rows.filter(wrong=1).sort(CONFIDENCE, descending=True, maintain_order=True)
    note = pl.format("wrong, with a confidence of {}", pl.col(CONFIDENCE).round(3))
    finding = Finding(
        **fields,
        summary=_summary(found, rows.height),
        metrics=metrics_of(found),
        notes=[*filter(None, [weighting.note]), *_notes(table, judge, scale, asked)],
        examples=examples_of(table, across_items(errors).with_columns(note=note)),
        figures=[_figure(reliability(sure, right, clusters, weights, seed))],
    )
    if (found["ece"].low or 0) > (threshold or 0):
        finding.advice = "Do not read its confidence as a chance. " + (
            "Take a threshold from `automation`, which needs only that surer verdicts are more often right."
            if (found["failure_auroc"].low or 0) > 0.5
            else 'Try another source of it: the judge key `confidence` takes "logprobs", "stated" or "votes".'
        )
    if scale.kind == "binary" and _looks_like_p_met(asked):
        finding.summary += " The confidence looks like the chance of met: it is low wherever it says unmet."
        finding.advice = f"If so, give it as the verdict, with {option('columns', {'verdict': CONFIDENCE})}."
    if not weighting.mended:
        finding.summary += f" {weighting.note}"
        finding.status = Status.INFO if threshold is None else Status.INCONCLUSIVE
        finding.advice, finding.next_step = "Label a random sample of rows.", settings.next_step("label")
    return finding


def _summary(found: dict[str, Estimate], count: int) -> str:
    start = (
        f"On {counted(count, 'labelled verdict')} it is {found['mean_confidence'].value:.0%} sure on "
        f"average, and right on {found['accuracy'].value:.0%}. Its confidence is off by "
        f"{100 * (found['ece'].value or 0):.0f} points"
    )
    ranks = found["failure_auroc"]
    if ranks.value is None or ranks.low is None:
        return f"{start}."
    if ranks.low <= 0.5:
        return f"{start}, and is not shown to be lower on its errors."
    return f"{start}, and is higher on a right verdict than on a wrong one {ranks.value:.0%} of the time."


def _looks_like_p_met(rows: pl.DataFrame) -> bool:
    """No judge thinks that it is likely wrong nearly every time that it says unmet."""
    unmet, met = (rows.filter(verdict=value)[CONFIDENCE].drop_nulls().to_numpy() for value in (0, 1))
    return min(len(unmet), len(met)) >= 5 and bool(np.mean(unmet < 0.5) > 0.9 and np.mean(met >= 0.5) > 0.9)


def _notes(table: Table, judge: str, scale: Scale, asked: pl.DataFrame) -> list[str]:
    notes = []
    if scale.kind == "numeric":
        notes.append(
            f"A score is right if it is less than {FAR * (scale.high - scale.low):g} from the label."
        )
    if scale.kind == "binary" and has_probabilities(table, judge):
        notes.append("Its scores were read as the chance of met, and its verdicts as cut at 0.5.")
    if without := asked.drop_nulls("verdict")[CONFIDENCE].null_count():
        notes.append(f"Left out for want of a confidence: {counted(without, 'verdict')}.")
    if abstained := int(asked["abstained"].sum()):
        notes.append(f"Left out: {counted(abstained, 'abstention')}. The figures speak for the rest.")
    return notes


def _figure(bins: list[Bin]) -> Chart:
    points = [
        Point(x=b.confidence, y=b.accuracy.value, low=b.accuracy.low, high=b.accuracy.high) for b in bins
    ]
    start = np.floor(bins[0].confidence * 10) / 10
    return Chart(
        title="Reliability",
        caption="Verdicts in ten equal bins of confidence. Below the diagonal, the judge is too sure.",
        x_axis="confidence",
        y_axis="share right",
        series=[
            Series(name="the judge", points=points, joined=True),
            Series(name="calibrated", points=[Point(x=x, y=x) for x in (min(start, 0.9), 1)], joined=True),
        ],
    )


CHECK = Check(
    id="calibration",
    question="Does its confidence mean anything?",
    promise="know how sure it is",
    threshold_range=FRACTION,
    metric_names={
        "ece": "Calibration error (ECE)",
        "brier": "Brier score",
        "failure_auroc": "Surer when right than when wrong (AUROC)",
        "mean_confidence": "Mean confidence",
    },
    run=calibration,
)
