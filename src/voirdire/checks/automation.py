"""What share of the verdicts can the judge decide alone, within the error that the user allows?"""

from dataclasses import replace

import numpy as np
import polars as pl

from voirdire.checks.agreement.metrics import FAR, miss
from voirdire.checks.base import FRACTION, Check
from voirdire.checks.builders import measured, no_verdicts, outcome, rounded_up, skipped
from voirdire.checks.confident import by_confidence, confident_verdicts, has_probabilities, labelled, lacking
from voirdire.checks.settings import Settings
from voirdire.findings import Chart, Finding, Metric, Point, Series, Status
from voirdire.spelling import option
from voirdire.stats import automation as stats
from voirdire.stats.estimate import Estimate, Floats
from voirdire.stats.resampling import rate
from voirdire.table.cutoffs import fitted_cutoffs
from voirdire.table.sampling import can_be_labelled
from voirdire.table.scale import Scale
from voirdire.table.schema import CONFIDENCE
from voirdire.table.table import Table
from voirdire.text import counted

DEFAULT_MAX_ERROR = 0.05
_LAXER_ERRORS = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3)
# A count of labels is worth giving only for a threshold that automates this share.
_WORTHWHILE = 0.1


def automation(table: Table, settings: Settings) -> list[Finding]:
    """Certify for each judge the confidence from which its error is within `max_error`."""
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
        finding = lacking(CHECK.id, judge, scale, asked, settings)
        finding.tried = settings.max_error is not None
        return finding
    if not weighting.mended:
        step = settings.next_step("label")
        return skipped(CHECK.id, judge, scale, weighting.note, "Label a random sample of rows.", step)
    cutoff = fitted_cutoffs(table).get(judge) if scale.kind == "binary" else None
    if cutoff is not None and not has_probabilities(table, judge):
        step = settings.cutoff_step(judge, cutoff)
        return skipped(CHECK.id, judge, scale, "Its verdicts have no fixed cut-off yet.", "Give one.", step)

    max_error = settings.max_error or DEFAULT_MAX_ERROR
    # A row with no verdict, or no confidence, always goes to a person.
    sure = asked.select(pl.when(pl.col("verdict").is_not_null()).then(CONFIDENCE).fill_null(-1)).to_numpy()[
        :, 0
    ]
    thresholds = stats.thresholds_of(sure[sure >= 0])
    shares = 1 - np.searchsorted(np.sort(sure), thresholds) / len(sure)
    curve = stats.error_curve(
        thresholds, *(rows[c].to_numpy() for c in (CONFIDENCE, "wrong", "cluster", "weight"))
    )
    index = stats.certify(curve, max_error)
    share = Estimate(0.0, 0.0, 0.0, len(sure), asked["cluster"].n_unique())
    if index is not None:
        share = rate(sure >= thresholds[index], asked["cluster"], seed=settings.seed)
    # With more labels, any threshold whose error is not shown to be too high may yet be certified.
    within_reach = shares[curve.lower() <= max_error].max(initial=0)
    share = replace(share, high=max(share.high or 0, float(within_reach)))
    fields = measured(CHECK.id, judge, scale, "automated_share")
    if (threshold := CHECK.threshold_for(scale, settings)) is not None:
        fields |= outcome(share, threshold, "above") | {"more_items": None}
    finding = Finding(
        **fields,
        summary="",
        metrics=[Metric.of("automated_share", share), Metric(name="max_error", value=max_error)],
        notes=[*filter(None, [weighting.note]), *_notes(scale, asked)],
        figures=[_figure(curve, shares, max_error, index)],
    )
    if index is None:
        _explain_nothing(finding, curve, shares, max_error, settings)
    else:
        _explain_threshold(finding, curve, index, max_error, at_half=cutoff is not None)
        loaded = settings.loaded or table
        if shares[index] < 1 and can_be_labelled(loaded) and loaded.judges == [judge]:
            finding.next_step = settings.next_step("label", min_confidence=float(thresholds[index]))
    if finding.status in (Status.INFO, Status.PASS):
        # Advice is shown only for a finding that is in trouble, and here it is a part of the answer.
        finding.summary += f" {finding.advice}"
        finding.advice = "Have a person label the rows that it leaves." * bool(
            finding.next_step and index is not None
        )
    return finding


def _explain_threshold(
    finding: Finding, curve: stats.ErrorCurve, index: int, max_error: float, at_half: bool
) -> None:
    least, count, error = float(curve.thresholds[index]), int(curve.rows[index]), float(curve.error[index])
    finding.summary = (
        f"It can decide {finding.metrics[0].value:.0%} of the rows alone: from a confidence of {least!r} on, "
        f"at most {_percent(max_error)} of its verdicts are wrong, with 95% confidence. Of the {count:,} "
        f"labelled ones there, {error:.1%} were."
    )
    if at_half:
        finding.summary += " That reads its scores as the chance of met, cut at 0.5, and at no other cut-off."
    finding.advice = to_toml_advice(least)
    if (curve.lower()[:index] > max_error).any():
        finding.summary += (
            " Its very surest verdicts are wrong more often, so a higher threshold is not safer."
        )
    low, high = float(curve.lower()[index]), float(curve.upper()[index])
    finding.metrics[1:1] = [
        Metric(name="min_confidence", value=least, n=count),
        Metric(name="automated_error", value=error, low=low, high=high, n=count),
    ]


def to_toml_advice(least: float) -> str:
    return f"Put `min_confidence = {least!r}` in the judge's TOML file."


def _explain_nothing(
    finding: Finding, curve: stats.ErrorCurve, shares: Floats, max_error: float, settings: Settings
) -> None:
    count, items, fewest = int(curve.rows[-1]), int(curve.items[-1]), stats.fewest_items(max_error)
    finding.metrics.insert(1, Metric(name="min_confidence", value=None, n=count))
    finding.summary = (
        f"Nothing can be certified at an error of {_percent(max_error)}, on "
        f"{counted(count, 'labelled verdict')} from {counted(items, 'item')}."
    )
    worthwhile = (shares >= min(_WORTHWHILE, shares[-1])) & (curve.rows > 0)
    hopeful = np.flatnonzero(worthwhile & (curve.error < max_error))
    if times := stats.times_needed(curve, max_error, hopeful):
        more = rounded_up(count * (times - 1) + 1)
        finding.metrics.append(Metric(name="more_labels", value=more))
        finding.advice = (
            f"If its error stays as it is, that takes about {counted(more, 'more label')}, from "
            f"{counted(rounded_up(items * (times - 1) + 1), 'more item')}."
        )
        finding.next_step = settings.next_step("label")
    else:
        least = curve.error[worthwhile].min()
        finding.advice = (
            f"Even on its surest rows it errs on {least:.0%}, so more labels are unlikely to help. "
            if least
            else ""
        ) + f"With no error at all, it takes labels from {counted(fewest, 'item')} above the threshold."
    laxer = (each for each in _LAXER_ERRORS if each > max_error and stats.certify(curve, each) is not None)
    if allowed := next(laxer, None):
        finding.advice += f" These labels do certify a threshold with {option('max_error', allowed)}."


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _notes(scale: Scale, asked: pl.DataFrame) -> list[str]:
    notes = [
        "It holds for new items like these, graded by this very judge, if the labels are a random sample. "
        "After a change of prompt, model or cut-off, certify again."
    ]
    if scale.kind == "numeric":
        notes.append(f"A score is wrong if it is {FAR * (scale.high - scale.low):g} or more from the label.")
    if abstained := int(asked["abstained"].sum()):
        notes.append(
            f"It abstained on {counted(abstained, 'row')}, so no threshold below its own was tried. "
            "To try those, audit it without min_confidence."
        )
    return notes


def _figure(curve: stats.ErrorCurve, shares: Floats, max_error: float, index: int | None) -> Chart:
    # The first few rows' bound is near 1, and would flatten the rest.
    shown = np.flatnonzero(curve.rows >= min(20, curve.rows[-1]))

    def line(name: str, values: Floats) -> Series:
        return Series(name=name, points=[Point(x=shares[i], y=values[i]) for i in shown], joined=True)

    series = [
        line("error on the labels", curve.error),
        line("95% upper bound", curve.upper()),
        Series(name="allowed", points=[Point(x=x, y=max_error) for x in (0, 1)], joined=True),
    ]
    if index is not None:
        point = Point(x=shares[index], y=curve.error[index], label=f"from {float(curve.thresholds[index])!r}")
        series.append(Series(name="certified", points=[point]))
    return Chart(
        title="Error against share",
        caption="The judge decides its surest rows alone. The bound allows for errors that cluster by item.",
        x_axis="share decided alone",
        y_axis="error among those",
        series=series,
    )


CHECK = Check(
    id="automation",
    question="What share can it decide alone?",
    promise="decide enough rows alone",
    threshold_range=FRACTION,
    metric_names={
        "automated_share": "Share that it can decide alone",
        "automated_error": "Error among those",
        "max_error": "Error allowed",
        "min_confidence": "Confidence from which it decides",
        "more_labels": "More labels that it would take",
    },
    run=automation,
    slow=True,
)
