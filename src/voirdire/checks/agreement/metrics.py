"""A judge's verdicts beside the labels, and the metrics of each kind of scale on such rows."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from voirdire.findings import Matrix
from voirdire.stats import agreement as stats
from voirdire.stats.estimate import Estimate
from voirdire.stats.resampling import rate
from voirdire.table.scale import Scale

DECIDING = {"binary": "balanced_accuracy", "numeric": "spearman", "pair": "accuracy"}
DECIDING_NAMES = {"binary": "balanced accuracy", "numeric": "rank correlation", "pair": "accuracy"}
# A score this far from the label, as a share of the scale, is an error: one point on 1-5.
FAR = 0.25
_LABEL = ("label", "label_probability")
GRADED = ("case", "cluster", "order", "verdict", "rationale", "abstained", *_LABEL)
# A confusion matrix has a row for each step of a short scale, and bands for any other.
_MOST_STEPS = 11
_BANDS = 5


def against_labels(graded: pl.DataFrame, scale: Scale, apart: Sequence[str] = ()) -> pl.DataFrame:
    """From a row per case and order to a row per labelled case, or per case and value of `apart`.

    The columns are `case`, `cluster`, `verdict`, `label`, `rationale`, `weight` (one over the chance of
    having been labelled), `miss` (from 0, right, to 1, wrong) and `orders`. A pair's verdict is the side that
    wins on net. It is null only where both orders were asked and neither gave one, which is a miss.
    An abstention is no miss: it is left out, as if it had not been asked.
    """
    rows = graded.filter(pl.col("label").is_not_null())
    rows = rows.filter(~pl.col("abstained")) if "abstained" in rows.columns else rows
    if scale.kind == "pair" or rows["order"].null_count() < rows.height:
        verdict = pl.col("verdict")
        rows = rows.group_by("case", *apart, maintain_order=True).agg(
            pl.col("cluster", *_LABEL).first(),
            pl.col("rationale").drop_nulls().first(),
            verdict=verdict.sign().mean().sign() if scale.kind == "pair" else verdict.mean(),
            orders=pl.col("order").drop_nulls().n_unique(),
        )
    else:
        rows = rows.with_columns(orders=pl.lit(0, pl.UInt32))
    return rows.filter(pl.col("verdict").is_not_null() | (pl.col("orders") == 2)).select(
        "case",
        "cluster",
        "verdict",
        "label",
        "rationale",
        "orders",
        *apart,
        # A row with no recorded chance was not drawn from the others, so it stands for itself alone.
        weight=1 / pl.col("label_probability").fill_null(1),
        miss=miss(pl.col("verdict"), pl.col("label"), scale),
    )


def miss(verdict: pl.Expr, label: pl.Expr, scale: Scale) -> pl.Expr:
    if scale.kind == "pair":
        return verdict.sign().ne_missing(label.sign()).cast(pl.Float64)
    gap = (verdict - label).abs()
    return gap if scale.kind == "binary" else (gap >= FAR * (scale.high - scale.low) - 1e-9).cast(pl.Float64)


def wrong_verdict(scale: Scale) -> pl.Expr:
    """The verdict that stands for a null where that counts as an error: the end away from the `label`."""
    label = pl.col("label")
    middle = label.mean() if scale.kind == "numeric" else pl.lit((scale.low + scale.high) / 2)
    return pl.when(label > middle).then(float(scale.low)).otherwise(float(scale.high))


def agreement_metrics(
    rows: pl.DataFrame, scale: Scale, seed: int, only: Sequence[str] = ()
) -> dict[str, Estimate]:
    """The scale's metrics on `against_labels` rows, or `only` some of them. The deciding one comes first."""
    if scale.kind == "pair":
        return {"accuracy": rate(1 - rows["miss"], rows["cluster"], weights=rows["weight"], seed=seed)}
    columns = rows["verdict"], rows["label"], rows["cluster"]
    if scale.kind == "binary":
        return stats.binary_agreement(*columns, weights=rows["weight"], seed=seed, only=only)
    return stats.numeric_agreement(
        *columns, weights=rows["weight"], seed=seed, only=only, span=scale.high - scale.low
    )


def paired_difference(rows: pl.DataFrame, scale: Scale, seed: int) -> Estimate:
    """One judge's deciding metric minus the other's, on rows with `other_verdict` and `other_miss`."""
    if scale.kind == "pair":
        hits = 1 - rows["miss"], 1 - rows["other_miss"]
        return stats.rate_difference(*hits, rows["cluster"], weights=rows["weight"], seed=seed)
    columns = rows["verdict"], rows["other_verdict"], rows["label"], rows["cluster"]
    return stats.paired_difference(DECIDING[scale.kind], *columns, weights=rows["weight"], seed=seed)


def confusion_matrix(rows: pl.DataFrame, scale: Scale) -> Matrix:
    """Unweighted counts of the `against_labels` rows, labels down and verdicts across."""
    caption = ""
    if scale.kind == "binary":
        names = ["met", "unmet"]
        counts = stats.confusion(rows["verdict"], rows["label"]).rows.sum(axis=0).reshape(2, 2)
        if (rows["verdict"] % 1 != 0).any():
            caption = "A case whose trials differ is shared between the two verdicts."
    else:
        rows = rows.drop_nulls("verdict")
        names, index, caption = _steps(scale)
        label, verdict = rows.select(index).select("label", "verdict").cast(pl.Int64).to_numpy().T
        counts = np.bincount(label * len(names) + verdict, minlength=len(names) ** 2).reshape(len(names), -1)
    return Matrix(
        title="Labels against verdicts",
        caption=caption,
        shows="counts",
        row_title="label",
        column_title="verdict",
        rows=names,
        columns=names,
        values=counts.round(2).tolist(),
    )


def _steps(scale: Scale) -> tuple[list[str], pl.Expr, str]:
    """The names of the matrix's rows, each value's index among them, and a caption."""
    value, span = pl.col("label", "verdict"), scale.high - scale.low
    if scale.kind == "pair":
        caption = "A pair whose two orders pick different winners is a tie."
        return ["a", "tie", "b"], -value.sign() + 1, caption
    if span % 1 == 0 and 2 <= span < _MOST_STEPS:
        names = [f"{scale.low + step:g}" for step in range(int(span) + 1)]
        return names, (value - scale.low + 0.5).floor(), "Scores are rounded to the nearest step."
    edges = np.linspace(scale.low, scale.high, _BANDS + 1)
    names = [f"{edges[band]:g} to {edges[band + 1]:g}" for band in range(_BANDS)]
    index = (scale.unit(value) * _BANDS + 1e-9).floor().clip(0, _BANDS - 1)
    return names, index, "A score on the edge of two bands is in the higher one."


def chance_level(rows: pl.DataFrame, scale: Scale) -> float:
    """The deciding metric if the judge's verdicts were dealt to the cases at random."""
    if scale.kind != "pair":
        return 0.5 if scale.kind == "binary" else 0.0

    def share(column: str, side: int) -> pl.Expr:
        return pl.col("weight").filter(pl.col(column).sign() == side).sum() / pl.col("weight").sum()

    return float(
        sum(rows.select(share("verdict", side) * share("label", side)).item() for side in (-1, 0, 1))
    )
