"""A judge's accuracy on labelled cases, where giving no verdict is as bad as giving a wrong one.

`tune` and `diff` compare judges case by case. If nulls were left out, as `agreement` leaves them out, a
judge would gain by abstaining on the hard cases.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from voirdire.checks.agreement.metrics import wrong_verdict
from voirdire.stats.agreement import agreement, balanced_accuracy, confusion, rank_moments, spearman
from voirdire.stats.estimate import Estimate, Floats, negated
from voirdire.stats.resampling import paired_change, rate, rate_change
from voirdire.table.scale import Scale
from voirdire.table.table import Table


@dataclass(frozen=True, eq=False)
class Scorecard:
    """Scores verdicts against the labelled cases of one scale.

    `rows` has the columns `case`, `item`, `cluster`, `label` and `weight`. `metric` names the score.
    """

    rows: pl.DataFrame
    scale: Scale
    metric: str
    seed: int

    @classmethod
    def from_table(cls, table: Table, scale: Scale, seed: int) -> "Scorecard":
        labelled = table.attach(table.consensus.drop_nulls("label"), "item", "cluster", "scale")
        rows = labelled.filter(pl.col("scale") == str(scale)).select(
            "case", "item", "cluster", "label", weight=1 / pl.col("label_probability").fill_null(1)
        )
        both_classes = scale.kind == "binary" and rows["label"].n_unique() == 2
        metric = (
            "spearman" if scale.kind == "numeric" else "balanced_accuracy" if both_classes else "accuracy"
        )
        return cls(rows, scale, metric, seed)

    def where(self, condition: pl.Expr) -> "Scorecard":
        return replace(self, rows=self.rows.filter(condition))

    def on_items(self, items: list[str]) -> "Scorecard":
        return self.where(pl.col("item").is_in(items))

    def accuracy(self, verdicts: pl.DataFrame) -> Estimate:
        """Score `verdicts`, which has the columns `case`, `order` and `verdict`."""
        predicted, clusters, weights = self._predictions(verdicts), self.rows["cluster"], self.rows["weight"]
        if self._is_constant(predicted):
            return Estimate(0.0, 0.0, 0.0, len(predicted), clusters.n_unique())
        if self.scale.kind == "pair":
            return rate(predicted, clusters, weights=weights, seed=self.seed)
        return agreement(
            self.metric, predicted, self.rows["label"], clusters, weights=weights, seed=self.seed
        )

    def gain(self, old: pl.DataFrame, new: pl.DataFrame) -> Estimate:
        """Return the score of `new` minus that of `old`, with a paired interval."""
        before, after = self._predictions(old), self._predictions(new)
        labels, clusters, weights = (self.rows[name].to_numpy() for name in ("label", "cluster", "weight"))
        if self._is_constant(before) or self._is_constant(after):
            return self.accuracy(new) if self._is_constant(before) else negated(self.accuracy(old))
        if self.scale.kind == "pair":
            return rate_change(before, after, clusters, weights)
        if self.metric == "accuracy":
            return rate_change(1 - abs(before - labels), 1 - abs(after - labels), clusters, weights)
        if self.metric == "spearman":
            one, other = (rank_moments(predicted, labels, weights) for predicted in (before, after))
            return paired_change(one, other, spearman, clusters, weights)
        one, other = (confusion(predicted, labels) for predicted in (before, after))
        return paired_change(one, other, balanced_accuracy, clusters, weights)

    def _is_constant(self, predicted: Floats) -> bool:
        """Whether every case got one score. That has no correlation and tells nothing, so it counts as 0."""
        return (
            self.metric == "spearman" and len(np.unique(predicted)) == 1 and self.rows["label"].n_unique() > 1
        )

    def _predictions(self, verdicts: pl.DataFrame) -> Floats:
        """Return each case's verdict, with the worst one for a null; for a pair, whether it is right."""
        rows = self.rows.join(
            verdicts.select("case", "verdict"), on="case", how="left", maintain_order="left"
        )
        verdict, label = pl.col("verdict"), pl.col("label")
        if self.scale.kind == "pair":
            side = verdict.sign().sum().sign()
            predicted = (verdict.is_not_null().any() & (side == label.first().sign())).cast(pl.Float64)
        else:
            rows = rows.with_columns(verdict.fill_null(wrong_verdict(self.scale)))
            predicted = verdict.mean()
        each = rows.group_by("case", maintain_order=True).agg(predicted=predicted)
        return np.asarray(each["predicted"].to_numpy(), dtype=np.float64)


def clip_change(change: Estimate, metric: str) -> Estimate:
    """Clip the interval of a change in a rate or a correlation to the range that is possible."""
    if change.low is None or change.high is None:
        return change
    reach = 2.0 if metric == "spearman" else 1.0
    return replace(change, low=max(change.low, -reach), high=min(change.high, reach))
