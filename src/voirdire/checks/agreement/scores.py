"""Scores or probabilities against binary labels: their AUC, and the cut-off that suits the labels."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from voirdire.checks.builders import decide
from voirdire.checks.settings import Settings
from voirdire.findings import Chart, Finding, Metric, Point, Series, Status
from voirdire.spelling import option
from voirdire.stats.agreement import paired_difference
from voirdire.stats.cutoff import CutoffFit, auc, cross_validated_cutoff, recalls
from voirdire.table import schema
from voirdire.table.confidence import has_confidence
from voirdire.table.cutoffs import fitted_cutoffs, met_probability
from voirdire.table.scale import Scale
from voirdire.table.schema import SCORE
from voirdire.table.table import Table

_MOST_POINTS = 60


@dataclass(frozen=True)
class Scores:
    """A judge's labelled verdicts, each with its `SCORE`, and the cut-off fitted to them.

    `is_open` says that the judge has no cut-off of its own or of the user's.
    """

    rows: pl.DataFrame
    fit: CutoffFit | None
    is_open: bool

    def held_out(self, graded: pl.DataFrame) -> pl.DataFrame:
        """Return `graded` with an open judge's verdicts cut by cut-offs that never saw their items."""
        if not self.is_open or self.fit is None:
            return graded
        fresh = self.rows.select("case", fresh=pl.Series(self.fit.held_out)).group_by("case").mean()
        return (
            schema.looked_up(graded, fresh, "case")
            .with_columns(verdict=pl.coalesce("fresh", "verdict"))
            .drop("fresh")
        )


def scores_of(table: Table, judge: str, scale: Scale, graded: pl.DataFrame, seed: int) -> Scores | None:
    """Return the judge's scores beside the labels of `graded`, if it has some and those are binary."""
    if scale.kind == "binary" and SCORE not in table.verdicts.columns and not has_confidence(table.verdicts):
        return None
    labels = graded.drop_nulls("label").select("case", "cluster", "label", "label_probability").unique("case")
    if scale.kind == "binary":
        score = pl.col(SCORE) if SCORE in table.verdicts.columns else pl.lit(None, pl.Float64)
        if has_confidence(table.verdicts):
            score = pl.when(score.is_null().all()).then(met_probability()).otherwise(score)
    elif str(scale) == "0-1" and labels["label"].is_in([0.0, 1.0]).all():
        score = pl.col("verdict")
    else:
        return None
    rows = table.verdicts.filter(pl.col("verdict").is_not_null(), judge=judge)
    rows = (
        rows.join(labels, on="case", maintain_order="left").with_columns(score.alias(SCORE)).drop_nulls(SCORE)
    )
    if rows.is_empty():
        return None
    weight = 1 / pl.col("label_probability").fill_null(1) / pl.len().over("case")
    rows = rows.select("case", "cluster", "verdict", "label", SCORE, weight=weight)
    fit = cross_validated_cutoff(
        rows[SCORE], rows["label"], rows["cluster"], weights=rows["weight"], seed=seed
    )
    return Scores(rows, fit, scale.kind == "binary" and judge in fitted_cutoffs(table))


def add_scores(finding: Finding, scores: Scores, settings: Settings) -> None:
    """Add the AUC, the plot and the suggested cut-off, and advise that where it would help."""
    rows, fit, seed = scores.rows, scores.fit, settings.seed
    area = auc(rows[SCORE], rows["label"], rows["cluster"], weights=rows["weight"], seed=seed)
    finding.metrics.append(Metric.of("auc", area))
    if area.high is not None and area.high < 0.5:
        finding.summary += " Its scores run the wrong way: the higher ones go with unmet."
        finding.advice = "Check what a high score means to this judge, and what the labels mean by met."
        finding.next_step = None
        return  # No cut-off mends that.
    if fit is None:
        # With labels enough, it is the scores that hardly vary, and no cut-off would mend that.
        if (
            scores.is_open
            and rows.group_by("label").agg(pl.col("cluster").n_unique()).filter(pl.col("cluster") > 2).height
            < 2
        ):
            finding.summary += " The labels are too few to test a cut-off on items that it was not fitted to."
            finding.status, finding.next_step = Status.INCONCLUSIVE, settings.next_step("label")
            finding.advice = f"Label more cases of both kinds, or give {option('cutoff')}."
        return
    fitted = fit.metrics["balanced_accuracy"]
    finding.metrics += [
        Metric(name="cutoff", value=fit.cutoff, n=rows.height),
        *(
            Metric.of(f"cutoff_{name}", fit.metrics[name])
            for name in ("balanced_accuracy", "recall_met", "recall_unmet")
        ),
    ]
    finding.figures.append(_figure(rows, fit.cutoff))
    assert finding.judge and finding.threshold is not None
    step, setting = settings.cutoff_step(finding.judge, fit.cutoff), f"{fit.cutoff:.12g}"
    keep = f"Use {option('cutoff', fit.cutoff)}, or put `cutoff = {setting}` in the judge's TOML file."
    if scores.is_open:
        finding.summary += (
            f" That is with a cut-off of about {setting}, cross-validated by item (AUC {area.value:.2f})."
        )
        finding.notes.append(
            f"Here each item was cut by a cut-off fitted to other items. The disagreements and the other "
            f"checks use the one fitted to all. {keep}"
        )
        if finding.status is Status.PASS:
            finding.advice, finding.next_step = keep, step
        return
    says = f"a cut-off of {setting} gives a balanced accuracy of {fitted.value:.2f}, cross-validated by item"
    if finding.scale != "binary" or not _gains(rows, fit, seed):
        finding.notes.append(f"On its scores, {says}.")
        return
    finding.summary += f" On its scores, {says}."
    if finding.status is not Status.PASS and decide(fitted, finding.threshold, "above") is not Status.FAIL:
        finding.advice, finding.next_step, finding.more_items_in_advice = keep, step, False
    else:
        finding.notes.append(keep)


def _gains(rows: pl.DataFrame, fit: CutoffFit, seed: int) -> bool:
    """Whether fitting a cut-off clearly beats the judge's own verdicts."""
    columns = fit.held_out, rows["verdict"], rows["label"], rows["cluster"]
    return (paired_difference("balanced_accuracy", *columns, weights=rows["weight"], seed=seed).low or 0) > 0


def _figure(rows: pl.DataFrame, chosen: float) -> Chart:
    cutoffs = np.unique(rows[SCORE].to_numpy())
    if len(cutoffs) > _MOST_POINTS:
        spaced = np.linspace(cutoffs[0], cutoffs[-1], _MOST_POINTS // 2)
        cutoffs = np.union1d(np.quantile(cutoffs, np.linspace(0, 1, _MOST_POINTS // 2)), spaced)
    cutoffs = np.union1d(cutoffs, [chosen])
    met, unmet = recalls(rows[SCORE], rows["label"], cutoffs, weights=rows["weight"])
    at = np.searchsorted(cutoffs, chosen)
    lines = [
        Series(name=name, points=[Point(x=x, y=y) for x, y in zip(cutoffs, values, strict=True)], joined=True)
        for name, values in (('labelled "met"', met), ('labelled "unmet"', unmet))
    ]
    point = Point(x=chosen, y=(met[at] + unmet[at]) / 2, label=f"{chosen:.12g}")
    return Chart(
        title="Recalls by cut-off",
        caption="On all labels, so the suggested point looks better here than its cross-validated figures.",
        x_axis="cut-off: met from this score on",
        y_axis="share that it gets right",
        series=[*lines, Series(name="suggested", points=[point])],
    )
