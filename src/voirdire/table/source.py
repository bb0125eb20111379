"""One input's rows as a reader hands them over, and their locations for messages."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from voirdire.table.schema import ROW


@dataclass
class Source:
    """The rows of one file, long and under the table's own column names.

    Values are still as spelled (`met`, `4`, `a>>b`) and an empty cell is null. A chat is the JSON text of
    its list of messages. `schema.ROW`, where present, is the row's number in the file.
    """

    name: str
    frame: pl.DataFrame
    labels_only: bool = False  # given with --labels: it adds labels to cases and no cases of its own
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    graders: list[dict[str, Any]] = field(default_factory=list)  # judge specs that repeat a log's graders
    verdict_name: str | None = None  # the file's own heading for its verdicts


FILE = "_file"


def location(row: Mapping[str, Any]) -> str:
    return f"{row[FILE]}, row {row[ROW]}"


def list_locations(rows: pl.DataFrame, most: int = 5) -> str:
    """The first few rows by file and number, and a count of the rest."""
    distinct = rows.select(FILE, ROW).unique(maintain_order=True)
    files = distinct.head(most).group_by(FILE, maintain_order=True).agg(ROW)
    named = "; ".join(
        f"{file}, row{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
        for file, numbers in files.iter_rows()
    )
    return named + (f" and {distinct.height - most:,} more" if distinct.height > most else "")


def first_row(rows: pl.DataFrame, condition: pl.Expr | pl.Series) -> dict[str, Any] | None:
    """The first row that meets the condition."""
    found = rows.select(pl.arg_where(condition).head(1)).to_series()
    return rows.row(found[0], named=True) if found.len() else None


IS_VERDICT = "_is_verdict"
DEFINES_CASE = "_own"  # False on a --labels row, which is no reason for a case to exist
FLIPPED = "_flipped"  # the row's a and b were exchanged, and its values are still to be mirrored
