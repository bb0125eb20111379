"""Were the labelled rows picked at random? Where they visibly were not, they are reweighted."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from voirdire.checks.ranking.leaderboard import and_list
from voirdire.checks.ranking.scores import NO_SYSTEM, RankingData
from voirdire.checks.responses import int_column
from voirdire.checks.slices import criterion_names
from voirdire.stats.balance import Balance, balance
from voirdire.stats.estimate import Ints
from voirdire.table.confidence import has_confidence
from voirdire.table.schema import CONFIDENCE, looked_up
from voirdire.text import quoted

# Each of the four families of tests gets this part of the usual 5%, so that 1% of random samples are accused.
_STRICTER = 20
# A smaller gap does no harm, however certain it is.
_NOTABLE_GAP = 0.02
_MOST_VALUES = 12
# Where kinds of row that have no label make up more than this, no weighting can stand in for them.
_MOST_UNSEEN = 0.05
# The methods paragraph looks for this in a finding's notes.
REWEIGHTED = "They were reweighted to match."

_VALUE = pl.col("value")
_LABELLED = pl.col("label").is_not_null()
# A row's kind of verdict: the nearest of the scale's bottom, middle and top, or -1 for none.
_VERDICT_KIND = ((_VALUE > 1 / 3).cast(pl.Int8) + (_VALUE > 2 / 3).cast(pl.Int8)).fill_null(-1)
_VERDICT_FEATURES = {
    "the judge's mean verdict is": _VALUE.fill_null(_VALUE.mean().over("system")).fill_null(0.5),
    "the share with no usable verdict is": _VALUE.is_null(),
    "the share with a verdict in the middle is": pl.col("verdict_kind") == 1,
}


@dataclass
class Picking:
    """The `rows` to correct by, and the systems whose labels leave out too much for any correction."""

    rows: pl.DataFrame
    uncorrectable: set[int] = field(default_factory=set)
    warning: str = ""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Imbalance:
    """A feature of `column` on which the labelled rows differ, for one `system` or for None, all."""

    column: str
    system: int | None
    feature: str
    found: Balance


def rebalanced(rows: pl.DataFrame, data: RankingData) -> Picking:
    """Compare the labelled rows with all on verdict, confidence, criterion and category, and mend that."""
    # A row on which the annotators split has no label, but it was picked.
    picked = pl.col("case").is_in(data.table.labels["case"].implode())
    if rows.select(picked.all()).item():
        return Picking(rows)
    described = data.table.attach(rows, "category").with_columns(
        criterion=criterion_names(data.table).gather(rows["case"]),
        verdict_kind=_VERDICT_KIND,
        stands_for=picked / pl.col("label_probability"),
    )
    described = _with_confidence_rank(described, data)
    found = list(_imbalances(described.filter(picked.any().over("system")), data))
    if not found:
        return Picking(rows)
    uncorrectable: set[int] = set()
    for column in dict.fromkeys(each.column for each in found):
        systems = [each.system for each in found if each.column == column]
        affected = pl.lit(True) if None in systems else pl.col("system").is_in(systems)
        described = _reweighted(described, column, affected, data, uncorrectable)
    rows = rows.with_columns(described["label_probability"])
    return Picking(rows, uncorrectable, *_wording(found, uncorrectable, data))


def _with_confidence_rank(rows: pl.DataFrame, data: RankingData) -> pl.DataFrame:
    """Add `sureness`, the rank of the judges' confidence from 0 to 1, and its fifth as `sureness_band`."""
    verdicts = data.table.verdicts
    if not has_confidence(verdicts):
        return rows.with_columns(sureness=None)
    sure = pl.col(CONFIDENCE).fill_null(0)
    rows = looked_up(rows, verdicts.group_by("case").agg(pl.col(CONFIDENCE).mean()), "case")
    rows = rows.with_columns(sureness=(sure.rank() - 0.5) / pl.len())
    return rows.with_columns(sureness_band=(pl.col("sureness") * 5).floor())


def _imbalances(rows: pl.DataFrame, data: RankingData) -> Iterator[_Imbalance]:
    if rows.is_empty():
        return
    yield from _tested(rows, "verdict_kind", _VERDICT_FEATURES)
    if rows["system"].n_unique() > 1:
        yield from _tested(rows, "verdict_kind", _VERDICT_FEATURES, by_system=True)
    if rows["sureness"].count():
        yield from _tested(rows, "sureness_band", {"the mean rank in confidence is": pl.col("sureness")})
    for column in ("criterion", "category"):
        counts = rows[column].drop_nulls().value_counts().sort("count", column, descending=[True, False])
        common = counts.filter(pl.col("count") >= _NOTABLE_GAP * rows.height)[column].head(_MOST_VALUES)
        features = {
            f"the share of {column} {quoted(value, 40)} is": pl.col(column).eq_missing(value)
            for value in common
        }
        yield from _tested(rows, column, features)


def _tested(
    rows: pl.DataFrame, column: str, features: dict[str, pl.Expr], *, by_system: bool = False, tests: int = 1
) -> Iterator[_Imbalance]:
    """Test the features on all rows, or on each system's. `tests` counts the like of this that could run."""
    values = {
        name: rows.select(each.cast(pl.Float64)).to_series().to_numpy() for name, each in features.items()
    }
    weight = rows["stands_for"].to_numpy()
    item, stratum = int_column(rows, "cluster"), int_column(rows, "system")
    parts: dict[int | None, Ints | slice] = {None: slice(None)}
    if by_system:
        indices = rows.select("system").with_row_index().group_by("system", maintain_order=True).agg("index")
        parts = {system: own.to_numpy() for system, own in zip(*indices, strict=True)}
    for system, part in parts.items():
        varying = {name: feature[part] for name, feature in values.items() if np.ptp(feature[part]) > 0}
        for name, feature in varying.items():
            found = balance(feature, weight[part], item[part], stratum[part])
            if found.gap >= _NOTABLE_GAP and found.is_off(_STRICTER * len(varying) * len(parts) * tests):
                yield _Imbalance(column, system, name, found)


def _coverage(*cell: str) -> pl.Expr:
    """How many rows the labelled ones of each cell stand for, over how many it has."""
    return (_LABELLED / pl.col("label_probability")).sum().over(cell) / pl.len().over(cell)


def _reweighted(
    rows: pl.DataFrame, column: str, affected: pl.Expr, data: RankingData, uncorrectable: set[int]
) -> pl.DataFrame:
    """Post-stratify: give each value of `column` its true share of a system's labelled weight."""
    rows = rows.with_columns(covered=_coverage("system", column) / _coverage("system"))
    unseen = (pl.col("covered") == 0).mean()
    # Bradley-Terry is fitted to all games at once.
    unseen = unseen if data.method == "bradley_terry" else unseen.over("system")
    lost = rows.filter(affected, unseen > _MOST_UNSEEN, _LABELLED.any().over("system"))
    uncorrectable.update(lost["system"].unique())
    factor = pl.when(affected & _LABELLED).then("covered").otherwise(1)
    return rows.with_columns(pl.col("label_probability") * factor)


def pooled(rows: pl.DataFrame) -> pl.DataFrame | None:
    """Return the rows weighted for one score of all systems, or None if too many systems have no label.

    Labelling one system more than another is sound for their own scores, but it tilts the whole.
    """
    rows = rows.with_columns(covered=_coverage("system"), stands_for=_LABELLED / pl.col("label_probability"))
    by_coverage = rows.group_by("system").agg(pl.col("covered").first()).sort("covered", "system")["system"]
    extremes = {str(s): pl.col("system") == s for s in (by_coverage[0], by_coverage[-1])}
    features = rows.select("cluster", "stands_for", system=0, **extremes)
    tests = _tested(features, "system", {name: pl.col(name) for name in extremes}, tests=len(by_coverage))
    if not any(tests):
        return rows
    if rows.select((pl.col("covered") == 0).mean()).item() > _MOST_UNSEEN:
        return None
    return rows.with_columns(pl.col("label_probability") * pl.when(_LABELLED).then("covered").otherwise(1))


def _wording(found: list[_Imbalance], uncorrectable: set[int], data: RankingData) -> tuple[str, list[str]]:
    def evidence(each: _Imbalance) -> str:
        whose = "" if each.system is None else f"for {data.names[each.system]}, "
        return f"{whose}{each.feature} {each.found.sample:.2f} on them and {each.found.whole:.2f} on all rows"

    found = sorted(found, key=lambda each: -each.found.gap)
    effect = (
        "so corrected scores may be biased" if not uncorrectable else "and leave out too much to correct by"
    )
    notes = [
        f"The labelled rows differ from the rest by more than chance: {'; '.join(map(evidence, found[:3]))}. "
        f"{REWEIGHTED} That mends picking by what the table shows, and not picking rows "
        "because they looked wrong."
    ]
    if uncorrectable:
        names = [data.names[s] for s in sorted(uncorrectable)]
        whose = "" if names == [NO_SYSTEM] else f" for {and_list(names)}"
        notes.append(f"No corrected score{whose}: whole kinds of row have no label.")
    return f"The labelled rows are visibly not random ({evidence(found[0])}), {effect}.", notes
