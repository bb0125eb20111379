"""Naming the rows of users' files in messages."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from voirdire.table.schema import ROW

FILE = "_file"


def place(row: Mapping[str, Any]) -> str:
    return f"{row[FILE]}, row {row[ROW]}"


def beside(row: Mapping[str, Any], other: Mapping[str, Any]) -> str:
    """The place of `other`, in a sentence that has just named `row`."""
    return f"row {other[ROW]}" if row[FILE] == other[FILE] else place(other)


def places(rows: pl.DataFrame, most: int = 5) -> str:
    """The first few rows by file and number, and a count of the rest."""
    distinct = rows.select(FILE, ROW).unique(maintain_order=True)
    files = distinct.head(most).group_by(FILE, maintain_order=True).agg(ROW)
    named = "; ".join(
        f"{file}, row{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
        for file, numbers in files.iter_rows()
    )
    return named + (f" and {distinct.height - most:,} more" if distinct.height > most else "")


def first(rows: pl.DataFrame, condition: pl.Expr | pl.Series) -> dict[str, Any] | None:
    """The first row that meets the condition."""
    found = rows.select(pl.arg_where(condition).head(1)).to_series()
    return rows.row(found[0], named=True) if found.len() else None
