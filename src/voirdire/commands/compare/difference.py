"""New minus old, for one judge and scale: by the judge's verdicts, and corrected by the labels."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from voirdire.checks.ranking.correction import FEWEST_ROWS, has_enough_labels, labelled_rows, score_shares
from voirdire.checks.ranking.picking import rebalanced
from voirdire.checks.ranking.scores import RankingData
from voirdire.checks.responses import int_column
from voirdire.commands.compare.pairing import NEW, OLD, OWN_SYSTEM, SLOT
from voirdire.stats.balance import balance
from voirdire.stats.estimate import POWER_STRETCH, Estimate
from voirdire.stats.ppi import VarianceModel, corrected_differences, corrected_mean
from voirdire.stats.ranking import Differences, ItemTotals, paired_differences, system_means
from voirdire.stats.resampling import t_margin

_VALUE, _IS_NEW = pl.col("value"), pl.col("is_new")
_LABELLED = pl.col("label").is_not_null()
# As in the ranking, 1% of random samples are taken for picked ones.
_STRICTER = 5
_MOST_ITEMS = 100_000


@dataclass(frozen=True)
class Difference:
    """Both scores, and the new one's `lead`, with its standard `error` on that many `items`."""

    old: Estimate
    new: Estimate
    lead: float
    error: float
    items: int
    span: float

    @classmethod
    def of(cls, scores: list[Estimate], found: Differences) -> "Difference":
        lead, error, items = (float(matrix[1, 0]) for matrix in (found.lead, found.error, found.items))
        return cls(scores[0], scores[1], lead, error, int(items), found.span)

    def estimate(self, comparisons: int = 1) -> Estimate:
        """Return new minus old, with an interval that holds for that many `comparisons` at once."""
        # Verdicts move in whole steps, so the t interval gets a continuity correction of half an item.
        margin = float(t_margin(self.error, self.items, comparisons)) + 0.5 / self.items
        if not np.isfinite(margin):
            return Estimate(self.lead, n=self.items, items=self.items)
        low, high = max(self.lead - margin, -self.span), min(self.lead + margin, self.span)
        return Estimate(self.lead, low, high, self.items, self.items)


@dataclass(frozen=True)
class Corrected:
    """The `difference` that labels on all rows would give, or else the `refusal` that says why not."""

    difference: Difference | None = None
    refusal: str = ""
    warning: str = ""
    notes: list[str] = field(default_factory=list)
    variances: tuple[VarianceModel, ...] = ()

    def labels_to_detect(self, gap: float, least_error: float) -> int | None:
        """About how many more labels show a difference of `gap`, at 80% power; None if all would not."""
        assert self.difference
        growth = np.geomspace(1, max(model.rows / model.labelled for model in self.variances), 200)
        counts = [np.minimum(model.labelled * growth, model.rows) for model in self.variances]
        gained = sum(
            model.error(model.labelled) ** 2 - model.error(count) ** 2
            for model, count in zip(self.variances, counts, strict=True)
        )
        error = np.sqrt(np.maximum(self.difference.error**2 - gained, least_error**2))
        items = self.difference.items * growth
        enough = gap >= POWER_STRETCH * t_margin(error, items) + 0.5 / items
        more = np.sum(counts, axis=0)[enough] - sum(model.labelled for model in self.variances)
        return max(1, int(more[0])) if more.size else None


@dataclass(frozen=True, eq=False)
class Paired:
    """One judge's verdicts on one scale, where it was asked about both versions."""

    data: RankingData

    @cached_property
    def rows(self) -> pl.DataFrame:
        """The ranking's rows, with `is_new`, and ids for the `pair` (an item) and `slot` (its criterion)."""
        table = self.data.table
        rows = table.attach(self.data.rows, *SLOT).with_columns(
            is_new=table.cases["system"].gather(self.data.rows["case"]) == NEW,
            pair=pl.col("case").min().over("cluster", OWN_SYSTEM),
            slot=pl.col("case").min().over("cluster", *SLOT),
        )
        return rows.drop(SLOT).filter(_in_both("slot"))

    @cached_property
    def usable(self) -> pl.DataFrame:
        """The rows of the slots in which both versions have a verdict."""
        return self.rows.drop_nulls("value").filter(_in_both("slot"))

    def by_judge(self, rows: pl.DataFrame) -> Difference | None:
        """Return the difference in the verdicts of `rows`; None if they give no score."""
        if (sums := self._item_sums(rows)).is_empty():
            return None
        item, version = int_column(sums, "cluster"), int_column(sums, "is_new")
        totals = ItemTotals(item, version, sums["won"].to_numpy(), sums["size"].to_numpy(), 2)
        return Difference.of(system_means(totals), paired_differences(totals))

    def items_to_detect(self, judged: Difference, gap: float, comparisons: int) -> int | None:
        """About how many more items show a difference of `gap`, at 80% power; None if far too many.

        The interval's floor and continuity correction shrink much faster than the spread of the items.
        """
        residual = (pl.col("won") - judged.lead * pl.col("size") * _IS_NEW) * pl.when(_IS_NEW).then(
            1
        ).otherwise(-1)
        each = self._item_sums(self.usable).group_by("cluster").agg(residual.sum(), pl.col("size").mean())
        spread = each.select(pl.col("won").std() / pl.col("size").mean()).item()
        more = np.unique(np.geomspace(1, _MOST_ITEMS, 300).round())
        items = judged.items + more
        error = spread / np.sqrt(items)
        margin = t_margin(np.maximum(error, 1 / items), items, comparisons) + 0.5 / items
        enough = more[gap >= margin + (POWER_STRETCH - 1) * t_margin(error, items)]
        return int(enough[0]) if enough.size else None

    def corrected(self) -> Corrected:
        """Correct both versions' scores by PPI++, each from its own labels: the judge may flatter one."""
        shares = self._shares(self.rows)
        if not shares["label"].count():
            return Corrected()
        if short := [role for role in (OLD, NEW) if not has_enough_labels(shares.filter(is_new=role == NEW))]:
            whose = f"the {short[0]} version has" if len(short) == 1 else "both have"
            return Corrected(refusal=f"each version needs {FEWEST_ROWS} labelled rows, and {whose} fewer")
        picking = rebalanced(shares, self.data)
        if picking.uncorrectable:
            return Corrected(refusal="whole kinds of row have no label", notes=picking.notes)
        parts = [picking.rows.filter(is_new=is_new) for is_new in (False, True)]
        if any(map(self._labels_miss_changes, parts)):
            return Corrected(refusal="the labels are mostly on responses that did not change")
        scores = [corrected_mean(labelled_rows(part)) for part in parts]
        difference = Difference.of([each.score for each in scores], corrected_differences(scores))
        variances = tuple(each.variance for each in scores)
        return Corrected(difference, "", picking.warning, picking.notes, variances)

    def null_bounds(self) -> tuple[float, float] | None:
        """Return the difference if every null verdict went against the new version, and if for it."""
        helps_new = (pl.col("weight") > 0) == _IS_NEW
        low, high = (
            self.by_judge(self.rows.with_columns(_VALUE.fill_null(best.cast(pl.Float64))))
            for best in (~helps_new, helps_new)
        )
        return (low.lead, high.lead) if low and high else None

    def null_rates(self) -> Difference | None:
        return self.by_judge(self.rows.with_columns(value=_VALUE.is_null().cast(pl.Float64), weight=1.0))

    @cached_property
    def unchanged(self) -> pl.Series:
        """The slots in which both versions have the very same responses."""
        rows = self.data.table.attach(self.rows.select("case", "slot", "is_new"), "response").drop_nulls()
        texts = pl.col("response").hash()
        same = texts.filter(_IS_NEW).sum() == texts.filter(~_IS_NEW).sum()
        return rows.group_by("slot").agg(same=same).filter("same")["slot"]

    @cached_property
    def identical(self) -> bool:
        """Whether the versions have the same responses and verdicts, and no labels that say otherwise."""
        rows = self.data.table.attach(self.rows, "response")
        old, new = (rows.filter(is_new=is_new).sort("slot", "response", "value") for is_new in (False, True))
        same = ["slot", "response", "value"]
        if not old[same].equals(new[same]):
            return False
        if rows["response"].null_count():
            return old["label"].equals(new["label"])
        return not (old["label"] != new["label"]).any()

    def _item_sums(self, rows: pl.DataFrame) -> pl.DataFrame:
        return (
            self._shares(rows)
            .group_by("cluster", "is_new", maintain_order=True)
            .agg(won=(pl.col("share") * _VALUE).sum(), size=pl.col("pair").n_unique().cast(pl.Float64))
        )

    def _shares(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return `rows` with each one's share of its item's score, so that rollouts add no weight."""
        rows = score_shares(replace(self.data, verdicts=rows)).filter(_in_both("pair"))
        return rows.with_columns(pl.col("share") / pl.col("unit").n_unique().over("pair", "is_new"))

    def _labels_miss_changes(self, rows: pl.DataFrame) -> bool:
        """Labels from an earlier run still match the unchanged responses, and say nothing of the others."""
        changed = (~rows["slot"].is_in(self.unchanged.implode())).cast(pl.Float64).to_numpy()
        if changed.min() == changed.max():
            return False
        stands_for = rows.select(_LABELLED / pl.col("label_probability")).to_series().to_numpy()
        found = balance(changed, stands_for, int_column(rows, "cluster"), int_column(rows, "system"))
        return found.sample < found.whole / 2 and found.is_off(_STRICTER)


def _in_both(column: str) -> pl.Expr:
    return (_IS_NEW.any() & ~_IS_NEW.all()).over(column)
