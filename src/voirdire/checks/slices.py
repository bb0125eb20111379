"""Cutting rows into slices by category, system, length and the user's own columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from voirdire.stats.estimate import Estimate, bonferroni_widen
from voirdire.table.indexing import gathered, without_runs
from voirdire.table.schema import OVERALL, RESPONSE_TEXTS
from voirdire.table.table import Table
from voirdire.text import clipped

MOST_SLICES = 50
STANDARD = ("category", "system", "criterion", "length")
_THIRDS = ("short", "medium", "long")
# A criterion is shared, and so worth a slice, once this many items have it, or else all of them.
_SHARED_BY = 10


@dataclass(frozen=True)
class Slice:
    """The rows that have one value in one column."""

    column: str
    value: str
    rows: pl.DataFrame

    @property
    def where(self) -> dict[str, str]:
        return {self.column: self.value}

    def __str__(self) -> str:
        return f'{self.column} "{clipped(self.value, 60)}"'


def slices(table: Table, rows: pl.DataFrame, columns: Sequence[str], notes: list[str]) -> Iterator[Slice]:
    """The slices of `rows`, which have `case` and `cluster`, by each column. Omissions go to `notes`.

    A column is looked up among the cases. Give `cut` the values of any other.
    """
    for column in columns:
        if column == "system" and table.has("system_a") and not table.has("system"):
            sides = [table.cases[side].gather(rows["case"]) for side in ("system_a", "system_b")]
            values = pl.concat([sides[0], sides[1].set(sides[0].eq_missing(sides[1]), None)])
            yield from cut(pl.concat([rows, rows]), column, values, notes)
        elif column == "length" and column not in table.cases.columns:
            yield from cut(rows, column, _length_thirds(table, rows), notes)
        elif column == "criterion":
            yield from cut(rows, column, _shared_criteria(table, rows), notes)
        elif table.has(column):
            yield from cut(rows, column, table.cases[column].gather(rows["case"]), notes)


def cut(rows: pl.DataFrame, column: str, values: pl.Series, notes: list[str]) -> Iterator[Slice]:
    """A slice for each of the commonest values. One value for all rows gives none, as that is the whole."""
    if values.dtype.is_nested():
        notes.append(f'The column "{column}" holds lists or objects, so it gives no slices.')
        return
    if values.null_count() == values.len():
        return
    counts = _rows_by_value(values.cast(pl.String))
    if counts.height > MOST_SLICES and (numbers := _as_numbers(values)) is not None:
        yield from cut(rows, column, _ranges(numbers), notes)
        return
    if counts.height > MOST_SLICES:
        notes.append(
            f"Of the {counts.height:,} values of {column}, the {MOST_SLICES} with most rows are shown."
        )
    if counts.is_empty() or len(counts["rows"][0]) == rows.height:
        return
    parts = _largest(rows, column, counts.sort("value"), MOST_SLICES)
    yield from sorted(parts, key=lambda s: (_THIRDS.index(s.value) if s.value in _THIRDS else -1, s.value))


def commonest(rows: pl.DataFrame, column: str, values: pl.Series, most: int) -> list[Slice]:
    """Return a slice for each of the `most` commonest values. Among equals, the first to appear wins."""
    return _largest(rows, column, _rows_by_value(values), most)


def _rows_by_value(values: pl.Series) -> pl.DataFrame:
    numbered = values.to_frame("value").with_row_index("rows").drop_nulls("value")
    return numbered.group_by("value", maintain_order=True).agg("rows").with_row_index("first")


def _largest(rows: pl.DataFrame, column: str, found: pl.DataFrame, most: int) -> list[Slice]:
    kept = (
        found.sort(pl.col("rows").list.len(), descending=True, maintain_order=True).head(most).sort("first")
    )
    return [
        Slice(column, str(value), pl.DataFrame(gathered(rows.get_columns(), index)))
        for value, index in zip(kept["value"], kept["rows"], strict=True)
    ]


def clearly_below(
    found: Sequence[tuple[Slice, Estimate]], whole: float, by: float
) -> list[tuple[Slice, Estimate]]:
    """The slices at least `by` below the whole, worst first, allowing for how many slices were looked at."""
    weak = [
        (part, estimate)
        for part, estimate in found
        if estimate.value is not None
        and estimate.value <= whole - by
        and (high := bonferroni_widen(estimate, len(found)).high) is not None
        and estimate.items > 1
        and high < whole
    ]
    return sorted(weak, key=lambda pair: pair[1].value or 0)


def criterion_names(table: Table) -> pl.Series:
    """For each case, a name that is the same just where the criterion is. Null where it has none.

    A criterion is known by its text. One with only an id holds within its item, and is called `c1 of item
    7`, unless the id is a name such as `coherence`.
    """
    cases = table.cases.select("item", "criterion", "criterion_id")
    own = pl.col("criterion_id")
    if not cases.select((pl.col("criterion").is_null() & own.is_not_null()).any()).item():
        return cases["criterion"].alias("name")
    in_item = pl.when(own.is_in(_item_level_ids(cases).implode())).then(
        pl.format("{} of item {}", own, "item")
    )
    return cases.select(name=pl.coalesce("criterion", in_item, own)).to_series()


def _item_level_ids(cases: pl.DataFrame) -> pl.Series:
    """The ids that only number an item's criteria, or that stand for several texts."""
    ids = cases.group_by("criterion_id").agg(texts=pl.col("criterion").drop_nulls().n_unique()).drop_nulls()
    own = pl.col("criterion_id").str.to_lowercase()
    # No word is left of 0, 2.1, c1, (b) or iv; and check_1 and check_2 differ in their numbers alone.
    wordless = own.str.replace_all(r"[^\p{L}]", "").str.contains(r"^([a-z]?|[ivx]+)$")
    in_series = own.n_unique().over(own.str.replace_all(r"\p{N}+", "0")) > 1
    return ids.filter(wordless | in_series | (pl.col("texts") > 1), own != OVERALL)["criterion_id"]


def _shared_criteria(table: Table, rows: pl.DataFrame) -> pl.Series:
    named = rows.select("cluster", name=criterion_names(table).gather(rows["case"]))
    least = max(2, min(_SHARED_BY, rows["cluster"].n_unique()))
    named = named.with_columns(digest=pl.col("name").hash())
    holders = without_runs(named.select("cluster", "digest")).unique()["digest"].value_counts()
    shared = holders.filter(pl.col("count") >= least)["digest"].implode()
    return named.select(pl.when(pl.col("digest").is_in(shared)).then("name")).to_series()


def _length_thirds(table: Table, rows: pl.DataFrame) -> pl.Series:
    texts = [pl.col(column).str.len_chars() for column in RESPONSE_TEXTS if table.has(column)]
    if not texts:
        return pl.Series(dtype=pl.String)
    lengths = table.cases.select(length=pl.sum_horizontal(texts)).to_series().gather(rows["case"])
    third = (lengths.rank() - 0.5) * 3 / lengths.len()
    return pl.Series(_THIRDS).gather(third.floor().cast(pl.UInt32))


def _as_numbers(values: pl.Series) -> pl.Series | None:
    numbers = values.cast(pl.String).cast(pl.Float64, strict=False)
    return numbers.fill_nan(None) if numbers.null_count() == values.null_count() else None


def _ranges(numbers: pl.Series) -> pl.Series:
    """For each number, the quarter that it falls in, named by its ends."""
    number = pl.col("number")
    frame = numbers.to_frame("number").with_columns(
        quarter=((number.rank() - 0.5) * 4 / number.count()).floor()
    )
    ends = frame.drop_nulls().group_by("quarter").agg(low=number.min(), high=number.max())
    names = {quarter: f"{low:.10g} to {high:.10g}" for quarter, low, high in ends.iter_rows()}
    return frame["quarter"].replace_strict(names, default=None, return_dtype=pl.String)
