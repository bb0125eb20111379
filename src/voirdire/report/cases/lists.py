"""The cases that one check has to show for one judge and scale."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

import polars as pl

from voirdire.findings import Finding
from voirdire.table import schema
from voirdire.table.packing import TextStore
from voirdire.table.scale import Scale


class Kind(StrEnum):
    """Why a case is worth reading."""

    DISAGREEMENT = "disagreement"
    PATTERN = "pattern"
    NULL = "null"
    PROBE = "probe"
    FLIP = "flip"
    SPLIT = "split"
    # The rest of a matrix, so that any of its cells can be opened.
    AGREEMENT = "agreement"
    CONSISTENT = "consistent"
    # The examples of a finding that has no list of its own, so that they can be opened whole.
    EXAMPLE = "example"

    @property
    def noun(self) -> str:
        return _NOUNS[self]

    @property
    def stem(self) -> str | None:
        """The name of the CSV file that holds all such cases, if there is one."""
        return _STEMS.get(self)


_NOUNS = {
    Kind.DISAGREEMENT: "disagreement",
    Kind.PATTERN: "patterned error",
    Kind.NULL: "null verdict",
    Kind.PROBE: "probe failure",
    Kind.FLIP: "flip",
    Kind.SPLIT: "split label",
    Kind.AGREEMENT: "agreement",
    Kind.CONSISTENT: "consistent pair",
    Kind.EXAMPLE: "other example",
}
_STEMS = {
    Kind.DISAGREEMENT: "disagreements",
    Kind.PATTERN: "error_patterns",
    Kind.NULL: "nulls",
    Kind.PROBE: "probe_failures",
    Kind.FLIP: "flips",
    Kind.SPLIT: "split_labels",
}
VALUES = ("verdict", "label", "control_verdict", "second_verdict")
ALTERED = {column: f"altered_{column}" for column in schema.ALTERABLE}
# What a list may say of a case, in the order in which it is written.
COLUMNS = (
    *VALUES,
    "rationale",
    "second_rationale",
    "error_kind",
    "labels",
    "trial",
    "order",
    "error",
    *ALTERED.values(),
)
# A case's place in its finding's matrix of counts. One whose trials differ is `_shared` by its whole row.
CELL = ("_row", "_column", "_shared")
# The slice by length that a case is in, which is no column of the table.
LENGTH = "_length"


@dataclass(frozen=True, eq=False)
class CaseList:
    """Cases of one kind, for one check, judge and scale.

    Attributes:
        cases: The frame that `case` points into. Texts stay there until they are needed.
        rows: `case`, and some of `COLUMNS` and `CELL`. Values are floats, or spelled already.
        sides: What to call `verdict` and `second_verdict`, where there are two.
        texts: Holds the long altered texts, for which `rows` has references.
    """

    kind: Kind
    check: str
    judge: str | None
    scale: Scale
    cases: pl.DataFrame
    rows: pl.DataFrame
    sides: tuple[str, ...] = ()
    texts: TextStore = field(default_factory=TextStore)

    def __len__(self) -> int:
        return self.rows.height

    def belongs_to(self, finding: Finding) -> bool:
        same_judge = self.judge in (None, finding.judge)
        return self.check == finding.check and same_judge and finding.scale in (None, str(self.scale))

    @cached_property
    def counts(self) -> pl.DataFrame:
        """`n`, the number of cases, for each kind of error and cell, commonest first."""
        keys = ["error_kind", *CELL]
        rows = self.rows.with_columns(pl.lit(None).alias(k) for k in keys if k not in self.rows.columns)
        found = rows.group_by(keys, maintain_order=True).len("n")
        return found.sort("n", descending=True, maintain_order=True)

    def spelled(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return some of `rows` with verdicts and labels as a reader would write them."""
        floats = [column for column in schema.present(rows, *VALUES) if rows[column].dtype.is_float()]
        return rows.with_columns(spelled(rows[column], self.scale) for column in floats)

    def whole(self, rows: pl.DataFrame | None = None) -> pl.DataFrame:
        """Return the rows, or some of them, with their cases' ids and whole texts."""
        rows = self.spelled(self.rows if rows is None else rows)
        taken = {"case", "check", "judge", *rows.columns}
        own = [c for c in self.cases.columns if c not in taken and schema.has_values(self.cases, c)]
        named = {"judge": self.judge} if self.judge is not None else {}
        if self.kind in (Kind.PROBE, Kind.FLIP):
            named["check"] = self.check
        return rows.select(
            *(pl.lit(value, pl.String).alias(name) for name, value in named.items()),
            *(self.cases[column].gather(rows["case"]) for column in own),
            *schema.present(rows, *COLUMNS),
        )


@dataclass(frozen=True)
class Flips:
    """The frame of `diff`'s flips. A bare frame cannot be compared with `==`, and a report can."""

    frame: pl.DataFrame = field(compare=False)


def spelled(values: pl.Series, scale: Scale) -> pl.Series:
    distinct = values.drop_nulls().unique()
    shown = pl.Series([scale.show(value) for value in distinct], dtype=pl.String)
    return values.replace_strict(distinct, shown, default=None, return_dtype=pl.String)


def joined(lists: Sequence[CaseList]) -> pl.DataFrame:
    """Return the lists' whole rows as one frame. Its texts are views of the table's, not copies."""
    return pl.concat([each.whole() for each in lists], how="diagonal_relaxed", rechunk=False)
