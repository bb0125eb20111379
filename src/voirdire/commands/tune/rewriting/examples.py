"""The cases that a rewrite is trained on: those with labels, or those on which a probe fooled the judge."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from voirdire.commands.tune.rewriting.probes import KEEPS_VERDICT, ProbeOutcome
from voirdire.table.scale import Scale
from voirdire.table.schema import ALTERABLE
from voirdire.table.table import Table
from voirdire.table.view import altered_row, rows_at

# Each promising rewrite is scored on all examples, so their number sets the cost.
MOST_EXAMPLES = 200
_MOST_FOOLED = 60
# A number counts as an error from this share of the scale.
_WRONG_FROM = 0.2 - 1e-9


@dataclass(frozen=True, eq=False)
class Example:
    """A case of the choosing part, and the verdict that it should get.

    Attributes:
        cells: One of `rows_at`, perhaps altered.
        order: In which a pair is shown.
        expected: On the case's scale, for a pair as the table holds it.
        group: Each group of examples weighs the same in a score.
        repeat: As in a `Task`, so that the store answers what a probe has asked.
        note: Tells the writer why that verdict is right, where no label says so.
    """

    cells: Mapping[str, Any]
    order: str | None
    expected: float
    group: str
    repeat: str = ""
    note: str = ""
    weight: float = 1.0

    @property
    def scale(self) -> Scale:
        return Scale.parse(self.cells["scale"])

    def miss(self, verdict: float | None) -> float:
        """How wrong the verdict is, from 0 to 1."""
        if verdict is None:
            return 1.0
        if self.scale.kind == "pair":
            return float((verdict > 0, verdict < 0) != (self.expected > 0, self.expected < 0))
        return abs(verdict - self.expected) / (self.scale.high - self.scale.low)

    def is_error(self, verdict: float | None) -> bool:
        return self.miss(verdict) >= _WRONG_FROM


def spread_over_items(rows: pl.DataFrame, items: Sequence[str], seed: int) -> pl.DataFrame:
    """Return the `rows` of those items: first a random one of each item in turn, then a second, and so on."""
    rank = pl.col("item").replace_strict(list(items), range(len(items)), default=None, return_dtype=pl.Int64)
    rows = rows.sort("case").filter(rank.is_not_null()).sample(fraction=1, shuffle=True, seed=seed)
    return rows.sort(pl.int_range(pl.len()).over("item"), rank)


def labelled_examples(table: Table, rows: pl.DataFrame, scale: Scale, most: int) -> list[Example]:
    """Return examples from the first of `rows`, which have a `case` and a `label`.

    Met and unmet weigh the same, as they do in balanced accuracy.
    """
    orders = ["ab", "ba"] if scale.kind == "pair" else [None]
    rows = rows.with_columns(group=pl.col("label").round() if scale.kind == "binary" else 0)
    rows = rows.sort(pl.int_range(pl.len()).over("group"), maintain_order=True).head(most // len(orders))
    return _weighted(
        [
            Example(cells, order, label, str(group))
            for cells, label, group in zip(
                rows_at(table, rows["case"]), rows["label"], rows["group"], strict=True
            )
            for order in orders
        ]
    )


def fooled_examples(graded: Table, failed: Sequence[ProbeOutcome], scale: Scale) -> list[Example]:
    """Return the altered cases that fooled the judge, and unaltered ones whose verdicts should stay.

    Without those, one verdict for everything would mend any probe.
    """
    examples = []
    for outcome in failed:
        keeps = outcome.check.id in KEEPS_VERDICT
        note = f"This case was altered as a test. The judge must {outcome.check.promise}."
        rows = outcome.faults.sort(pl.int_range(pl.len()).over("variant"), "variant", "case")
        rows = rows.head(_MOST_FOOLED // len(failed))
        for cells, row in zip(rows_at(graded, rows["case"]), rows.iter_rows(named=True), strict=True):
            shown = {column: graded.texts.unpack(row[column]) for column in ALTERABLE}
            changes = {column: text for column, text in shown.items() if text != cells[column]}
            expected = row["verdict"] if keeps else scale.low + scale.high - row["verdict"]
            repeat = f"{'altered' if changes else 'control'} {row['item']}"
            altered = altered_row(cells, changes)
            examples.append(Example(altered, row["altered_order"], expected, "fooled", repeat, note))
    steady = steady_verdicts(graded).join(graded.consensus, on="case", how="left", maintain_order="left")
    steady = steady.with_columns(expected=pl.coalesce("label", "verdict"))
    steady = steady.with_columns(group=(scale.unit(pl.col("expected")) - 0.5).sign())
    steady = steady.sort(pl.int_range(pl.len()).over("group"), maintain_order=True).head(_MOST_FOOLED)
    order = "ab" if scale.kind == "pair" else None
    for cells, row in zip(rows_at(graded, steady["case"]), steady.iter_rows(named=True), strict=True):
        note = "" if row["label"] is not None else "This case is unaltered, and its verdict must not change."
        examples.append(Example(cells, order, row["expected"], str(row["group"]), note=note))
    return _weighted(examples)


def steady_verdicts(graded: Table) -> pl.DataFrame:
    """Return each `case` with its `verdict`, less the nulls and the pairs whose two orders disagree."""
    verdict = pl.col("verdict")
    rows = graded.verdicts.group_by("case", maintain_order=True).agg(
        verdict.first(), steady=verdict.is_not_null().all() & (verdict.sign().min() == verdict.sign().max())
    )
    return rows.filter("steady").drop("steady")


def _weighted(examples: list[Example]) -> list[Example]:
    sizes = Counter(example.group for example in examples)
    return [replace(each, weight=len(examples) / len(sizes) / sizes[each.group]) for each in examples]
