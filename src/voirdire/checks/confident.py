"""A judge's verdicts with their confidence and labels, and whether labels were picked by confidence."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from voirdire.checks.builders import skipped
from voirdire.checks.settings import Settings
from voirdire.findings import Finding
from voirdire.spelling import option
from voirdire.stats.balance import balance
from voirdire.table import schema
from voirdire.table.confidence import has_confidence
from voirdire.table.cutoffs import confidence_at, fitted_cutoffs
from voirdire.table.scale import Scale
from voirdire.table.schema import CONFIDENCE, SCORE
from voirdire.table.table import Table

# One random sample in 400 is accused, and only where its mean rank is off by this much.
_STRICTER, _NOTABLE_GAP = 20, 0.05
_BANDS = (10, 5)
# Where bands with no label make up more than this, no weighting can stand in for them.
_MOST_UNSEEN = 0.05
_confidence = pl.col(CONFIDENCE)


@dataclass(frozen=True)
class Weighting:
    """Rows whose `label_probability` makes the labelled ones stand for all.

    `note` is empty unless they were visibly picked by confidence, and `mended` says if weights undo that.
    """

    rows: pl.DataFrame
    note: str = ""
    mended: bool = True


def by_confidence(rows: pl.DataFrame, table: Table) -> Weighting:
    """Compare the labelled `rows` with all on the judge's confidence, and reweight them where they differ."""
    if not has_confidence(rows):
        return Weighting(rows)
    known = _confidence.is_not_null() & pl.col("verdict").is_not_null()
    picked = known & pl.col("case").is_in(table.labels["case"].implode())
    ranked = rows.with_columns(
        rank=(pl.when(known).then(_confidence).rank() - 0.5) / known.sum(),
        stands_for=picked / pl.col("label_probability").fill_null(1),
    )
    rank, weight, cluster = ranked.filter(known).select("rank", "stands_for", "cluster").to_numpy().T
    if not weight.any() or weight.min() == weight.max():
        return Weighting(rows)
    found = balance(rank, weight, cluster.astype(np.int64), np.zeros(len(rank), dtype=np.int64))
    if found.gap < _NOTABLE_GAP or not found.is_off(_STRICTER):
        return Weighting(rows)
    how = "unsure" if found.sample < found.whole else "sure"
    note = f"The labels are not a random sample: they gather on rows where the judge is {how}."
    for bands in _BANDS:
        covered = pl.col("stands_for").mean().over((pl.col("rank") * bands).floor())
        if ranked.filter(known).select((covered == 0).mean()).item() <= _MOST_UNSEEN:
            chance = pl.col("label_probability").fill_null(1) * pl.when(picked).then(covered).otherwise(1)
            mended = ranked.with_columns(label_probability=chance).drop("rank", "stands_for")
            return Weighting(mended, f"{note} They were reweighted to match all rows in confidence.")
    return Weighting(rows, f"{note} Whole ranges of confidence have none.", mended=False)


def has_probabilities(table: Table, judge: str) -> bool:
    """Whether the judge gave only probabilities. Their confidence is about the verdict at a half."""
    if judge not in fitted_cutoffs(table):
        return False
    return bool(table.verdicts.filter(judge=judge)[SCORE].drop_nulls().is_between(0, 1).all())


def confident_verdicts(table: Table, judge: str, scale: Scale) -> pl.DataFrame:
    """Return each verdict that the judge was asked for, with `confidence`, `cluster` and the case's label.

    Trials and orders stay apart, as a threshold meets each on its own. It is empty with no confidence at all.
    """
    rows = table.verdicts.filter(schema.was_asked(), judge=judge)
    rows = rows.filter(table.cases["scale"].gather(rows["case"]) == str(scale))
    if scale.kind == "binary" and has_probabilities(table, judge):
        # The fitted cut-off has seen the labels.
        verdict = (pl.col(SCORE) >= 0.5).cast(pl.Float64)
        rows = rows.with_columns(confidence_at(0.5).alias(CONFIDENCE), verdict=verdict)
    if not has_confidence(rows):
        return rows.clear()
    rows = rows.select("case", "verdict", "rationale", CONFIDENCE, abstained=schema.is_abstention())
    return table.attach(schema.looked_up(rows, table.consensus, "case"), "cluster")


def labelled(rows: pl.DataFrame, wrong: pl.Expr) -> pl.DataFrame:
    """Return the `confident_verdicts` that can be set against a label, with `wrong` and `weight`."""
    return rows.drop_nulls(["verdict", CONFIDENCE, "label"]).with_columns(
        wrong=wrong, weight=1 / pl.col("label_probability").fill_null(1)
    )


def lacking(check: str, judge: str, scale: Scale, rows: pl.DataFrame, settings: Settings) -> Finding:
    """Return the finding for `confident_verdicts` of which none can be set against a label."""
    if rows.is_empty():
        missing = "It needs the judge's confidence: a confidence column, or the judge key `confidence`."
        return skipped(check, judge, scale, missing)
    if not rows["verdict"].count():
        missing = "The judge gave no verdict to set against its confidence."
        return skipped(check, judge, scale, missing, "Lower its min_confidence, if it has one.")
    advice = f"Label a random sample of rows, and audit again with {option('labels')}."
    missing = "No verdict with a confidence has a label."
    return skipped(check, judge, scale, missing, advice, settings.next_step("label"))
