"""What a judge could reach without seeing the response, and what this one reaches within criteria."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from voirdire.checks.agreement.metrics import DECIDING, agreement_metrics, miss, paired_difference
from voirdire.checks.slices import criterion_names
from voirdire.stats.agreement import weighted_midranks
from voirdire.stats.estimate import Estimate
from voirdire.stats.resampling import cluster_index
from voirdire.stats.stratified import group_means, stratified_balanced_accuracy, stratified_spearman
from voirdire.table.scale import Scale
from voirdire.table.table import Table

# Fewer than for a slice: these estimates pool the criteria, so each needs few rows of its own.
_SHARED_BY = 3


@dataclass(frozen=True)
class BlindComparison:
    """A judge beside the best one that never sees a response.

    Attributes:
        baseline: The blind judge's deciding metric.
        lead: The judge's deciding metric minus that.
        within_shared: The judge's agreement within the shared criteria.
        within: The same, with all other rows as one more group.
        groups: How many answers the blind judge has: one for each shared criterion, and one for the rest.
    """

    baseline: Estimate
    lead: Estimate
    within_shared: Estimate
    within: Estimate
    groups: int


def criterion_groups(table: Table) -> pl.Series:
    """For each case, a number from 1 for its shared criterion, or 0 where few items have the criterion."""
    name = pl.col("name")
    named = pl.DataFrame({"name": criterion_names(table), "cluster": table.clusters})
    named = named.with_columns(pl.when(name.is_not_null()).then(name.hash()).alias("name"))
    shared = pl.col("cluster").n_unique().over("name") >= _SHARED_BY
    return named.select(group=pl.when(shared).then(name.rank("dense")).fill_null(0)).to_series()


def compare_with_blind(
    rows: pl.DataFrame, graded: pl.DataFrame, groups: pl.Series, scale: Scale, whole: Estimate, seed: int
) -> BlindComparison:
    """Compare on `against_labels` rows, whose deciding metric is `whole`. `groups` is `criterion_groups`."""
    rows = rows.with_columns(groups.gather(rows["case"]))
    count, shared = rows["group"].n_unique(), rows.filter(pl.col("group") > 0)
    if count == 1 and scale.kind != "pair":
        chance = None if whole.value is None else 0.5 if scale.kind == "binary" else 0.0
        own = whole if shared.height else Estimate(None)
        return BlindComparison(Estimate(chance, n=rows.height), Estimate(None), own, whole, count)
    answers = _blind_sides(rows, graded) if scale.kind == "pair" else _blind_verdicts(rows, scale)
    rows = rows.with_columns(other_verdict=answers).with_columns(
        other_miss=miss(pl.col("other_verdict"), pl.col("label"), scale)
    )
    blind = rows.with_columns(verdict="other_verdict", miss="other_miss")
    (baseline,) = agreement_metrics(blind, scale, seed, [DECIDING[scale.kind]]).values()
    lead = paired_difference(rows, scale, seed)
    if baseline.value is None and whole.value is not None:
        # The criteria's labels are level with each other, so the blind judge has one score for all.
        baseline, lead = Estimate(0.0, n=rows.height), whole
    within = within_groups(rows, scale, seed)
    own = within if shared.height == rows.height else within_groups(shared, scale, seed)
    return BlindComparison(baseline, lead, own, within, count)


def within_groups(rows: pl.DataFrame, scale: Scale, seed: int) -> Estimate:
    """Estimate agreement within each `group` of the rows.

    For pairs, plain accuracy would reward always picking the usual winner. So the two sides count equally,
    labelled ties are left out, and the judge's tie is half right.
    """
    if scale.kind == "pair":
        sides = pl.col("verdict", "label").fill_null(0).sign()
        rows = rows.filter(pl.col("label") != 0).with_columns((sides + 1) / 2)
    estimator = stratified_spearman if scale.kind == "numeric" else stratified_balanced_accuracy
    columns = rows["verdict"], rows["label"], rows["group"], rows["cluster"]
    return estimator(*columns, weights=rows["weight"], seed=seed)


def _blind_verdicts(rows: pl.DataFrame, scale: Scale) -> pl.Series:
    """For each row, the one verdict for its group that does best on these labels."""
    label, weight = rows["label"].to_numpy(), rows["weight"].to_numpy()
    group, _ = cluster_index(rows["group"])
    if scale.kind == "numeric":
        return pl.Series(group_means(weighted_midranks(label, weight / weight.sum()), group, weight).round(9))
    # Both classes count equally, so "met" pays wherever it is commoner than in the whole.
    return pl.Series(1.0 * (group_means(label, group, weight) > np.average(label, weights=weight) + 1e-9))


def _blind_sides(rows: pl.DataFrame, graded: pl.DataFrame) -> pl.Series:
    """For each pair, the verdict of the best habit for its group: the first shown, the second, or a tie."""
    swapped = pl.col("case").is_in(graded.filter(order="ba")["case"].implode())
    # Across both orders, a habit of place cancels out into a tie.
    first = pl.when(pl.col("orders") == 2).then(0.0).when(swapped).then(-1.0).otherwise(1.0)
    habits = rows.select(first=first, second=-first, tie=0.0).to_numpy()
    label, weight = np.sign(rows["label"].to_numpy()), rows["weight"].to_numpy()
    group, _ = cluster_index(rows["group"])
    best = np.argmax([group_means(1.0 * (habit == label), group, weight) for habit in habits.T], axis=0)
    return pl.Series(habits[np.arange(rows.height), best])
