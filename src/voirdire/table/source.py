"""One input's rows: as a reader hands them over, their locations for messages, and their default ids."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import polars as pl

from voirdire.errors import InputError
from voirdire.table import schema
from voirdire.table.schema import ROW
from voirdire.table.text import id_of_hashes, interned, text_hashes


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
    graders: list[dict[str, Any]] = field(default_factory=list)  # judge specs that repeat a log's graders


FILE = "_file"


def location(row: Mapping[str, Any]) -> str:
    return f"{row[FILE]}, row {row[ROW]}"


def relative_location(row: Mapping[str, Any], other: Mapping[str, Any]) -> str:
    """The location of `other`, without its file if that is the file of `row`."""
    return f"row {other[ROW]}" if row[FILE] == other[FILE] else location(other)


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

# Rows are matched on a long text's hash.
HASHES = {text: f"_{text}" for text in ("prompt", *schema.RESPONSE_TEXTS)}

_FREE_TEXT = (*schema.ALTERABLE, *schema.COUNTERFACTUALS)
_VERBATIM = {*_FREE_TEXT, "rationale"} - {"criterion"}
_RESERVED = ("case", "cluster", "annotators")


class KeyOrigin(IntEnum):
    """Where a key column's values come from. Where two files differ, the higher one names the case."""

    NONE = 0
    POSITION = 1
    TEXT = 2
    GIVEN = 3


@dataclass
class KeyedRows:
    """The rows of one or more sources that identify their cases in the same way."""

    rows: pl.DataFrame
    origins: dict[str, KeyOrigin]

    @property
    def has_values(self) -> bool:
        return any(self.holds(column) for column in ("verdict", "label")) or self.rows[IS_VERDICT].any()

    def holds(self, column: str) -> bool:
        return schema.has_values(self.rows, column)


def prepare(source: Source, files: pl.Enum, prefix: str) -> tuple[KeyedRows, pl.DataFrame]:
    """The source's ordinary rows, and its probe rows. `prefix` starts the ids of items named by position."""
    rows = _normalized(source, files)
    is_probe = (
        rows["probe"].is_not_null() if "probe" in rows.columns else pl.repeat(False, rows.height, eager=True)
    )
    probes = rows.filter(is_probe)
    part = KeyedRows(rows.filter(~is_probe) if probes.height else rows, {})
    part.rows = part.rows.with_columns(
        text_hashes(part.rows[text]).alias(name) for text, name in HASHES.items() if part.holds(text)
    )
    part.origins = {key: KeyOrigin.GIVEN if part.holds(key) else KeyOrigin.NONE for key in schema.CASE_KEY}
    _name_items(part, prefix)
    hashes = (part.rows[HASHES[text] if part.holds(text) else text] for text in schema.RESPONSE_TEXTS)
    _default(part, "response_id", id_of_hashes(*hashes))
    _default(part, "criterion_id", part.rows["criterion"])
    return part, probes


def _normalized(source: Source, files: pl.Enum) -> pl.DataFrame:
    rows = source.frame.rename({name: f"{name}_" for name in _RESERVED}, strict=False)
    if ROW not in rows.columns:
        rows = rows.with_row_index(ROW, offset=1)
    given = [column for column in schema.COLUMNS if column in rows.columns]
    rows = rows.with_columns(pl.col(given).cast(pl.String))
    untidy = [c for c in given if c not in _VERBATIM and rows[c].str.contains(r"^\s|\s$|^$").any()]
    rows = rows.with_columns(pl.col(untidy).str.strip_chars().replace("", None))
    rows = rows.with_columns(interned(rows[column]) for column in _FREE_TEXT if column in given)
    is_filled = [pl.col(column).is_not_null() for column in ("verdict", "error", "judge") if column in given]
    if "verdict" not in given or source.labels_only:
        is_verdict = pl.lit(False)
    else:
        # With a judge column, a row without one holds only a label or an ungraded case.
        is_verdict = pl.any_horizontal(is_filled) if "judge" in given else pl.lit(True)
    absent = [c for c in (*schema.CASE_KEY, *schema.RESPONSE_TEXTS, "criterion") if c not in given]
    nulls = pl.Series(dtype=pl.String).clear(rows.height)
    return rows.with_columns(
        *(nulls.alias(column) for column in absent),
        pl.col(ROW).cast(pl.Int64),
        pl.lit(source.name, files).alias(FILE),
        is_verdict.alias(IS_VERDICT),
        pl.lit(not source.labels_only).alias(DEFINES_CASE),
        pl.lit(False).alias(FLIPPED),
    )


def _name_items(part: KeyedRows, prefix: str) -> None:
    if part.holds(HASHES["prompt"]):
        _default(part, "item", part.rows[HASHES["prompt"]])
    if part.origins["item"] is KeyOrigin.NONE:
        part.rows = part.rows.with_columns(item=prefix + pl.col(ROW).rank("dense").cast(pl.String))
        part.origins["item"] = KeyOrigin.POSITION
    elif row := first_row(part.rows, pl.col("item").is_null()):
        column = "item" if part.origins["item"] is KeyOrigin.GIVEN else "prompt"
        raise InputError(
            f"{location(row)}: the {column} is empty, so the row belongs to no item. "
            "Fill it in on every row (merged cells leave it empty), or remove the row."
        )


def _default(part: KeyedRows, key: str, values: pl.Series) -> None:
    if values.null_count() < values.len():
        part.rows = part.rows.with_columns(
            pl.col(key).fill_null(values) if part.holds(key) else values.alias(key)
        )
        part.origins[key] = max(part.origins[key], KeyOrigin.TEXT)
