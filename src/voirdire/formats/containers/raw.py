"""A table as its file holds it, with every cell as text, before its columns have a meaning."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import polars as pl

from voirdire import limits
from voirdire.errors import InputError
from voirdire.table.cells import as_text, intern_long, safe_name, text_series
from voirdire.table.questions import pointer_to_init
from voirdire.table.schema import ROW, present
from voirdire.text import listed

NO_TABLE = "is text, but not a table: no row names columns such as prompt, response, verdict or label."
_BATCH = 20_000


@dataclass
class RawTable:
    """`frame` has `ROW` and String columns. A list or an object is its JSON text."""

    name: str
    frame: pl.DataFrame
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)  # the file's name for a column -> the table's
    roles: dict[str, str] = field(default_factory=dict)  # the same, also for columns that became rows
    is_grid: bool = False  # from a sheet or CSV, where cells can be merged
    decimal_comma: bool = False  # the file's own form shows that 1,234 is not a thousand

    @property
    def columns(self) -> list[str]:
        return [name for name in self.frame.columns if name != ROW]

    def present(self, *names: str) -> list[str]:
        """Return those of `names` that are columns."""
        return present(self.frame, *names)

    def assign(self, *columns: Any, **named: Any) -> None:
        """Add or replace columns, as `with_columns` does."""
        self.frame = self.frame.with_columns(*columns, **named)

    def note(self, text: str) -> None:
        self.notes.append(f"{self.name}: {text}")

    def doubt(self, text: str) -> None:
        """Warn of a guess that would change the headline if it were wrong."""
        self.warnings.append(f"{self.name}: {text}{pointer_to_init(self.name)}")

    def error(self, text: str, row: int | None = None) -> InputError:
        return InputError(f"{self.name}{'' if row is None else f', row {row}'}: {text}")


def from_records(name: str, records: Iterable[tuple[int, Mapping[Any, Any]]]) -> RawTable:
    """Objects with their row numbers. They are taken in batches, so that few are in memory at once."""
    records, parts = iter(records), []
    while batch := list(islice(records, _BATCH)):
        rows = [record for _, record in batch]
        keys = dict.fromkeys(chain.from_iterable(rows))
        limits.check_width(name, len(keys))
        columns = {
            safe_name(str(key)): intern_long(text_series("", [row.get(key) for row in rows])) for key in keys
        }
        parts.append(pl.DataFrame({**columns, ROW: [row for row, _ in batch]}))
    if not parts:
        raise InputError(f"{name}: has no rows.")
    return RawTable(name, pl.concat(parts, how="diagonal"))


def from_polars(name: str, frame: pl.DataFrame) -> RawTable:
    limits.check_width(name, frame.width)
    columns = {safe_name(series.name): as_text(series.alias("")) for series in frame}
    return RawTable(name, pl.DataFrame({**columns, ROW: pl.int_range(1, frame.height + 1, eager=True)}))


def from_pandas(name: str, frame: Any) -> RawTable:
    """Goes through Python values, because polars' own conversion of text columns needs pyarrow."""
    if named := [level for level in frame.index.names if level is not None and level not in frame.columns]:
        frame = frame.reset_index(named)
    elif (
        frame.index.inferred_type in ("string", "categorical")
        and frame.index.name is None
        and "id" not in frame
    ):
        frame = frame.reset_index(names="id")
    names = [" ".join(map(str, c)).strip() if isinstance(c, tuple) else str(c) for c in frame.columns]
    if repeated := [column for column in dict.fromkeys(names) if names.count(column) > 1]:
        raise InputError(f"{name}: has more than one column called {listed(repeated)}. Rename or drop one.")
    columns = {}
    for index, column in enumerate(names):
        series = frame.iloc[:, index]
        if str(series.dtype) in ("float32", "float64", "int64", "bool"):
            columns[column] = pl.Series(series.to_numpy())
        elif str(series.dtype) == "Float32":
            columns[column] = pl.Series(series.to_numpy("float32", na_value=math.nan))
        else:
            columns[column] = text_series("", series.astype(object).where(series.notna(), None).tolist())
    return from_polars(name, pl.DataFrame(columns))


def check_cells(name: str, frame: pl.DataFrame) -> None:
    for series in frame:
        if series.dtype == pl.String and (long := series.str.len_bytes() > limits.MAX_CELL_BYTES).any():
            at = long.arg_true()[0]
            raise InputError(
                f'{name}, row {frame[ROW][at] if ROW in frame.columns else at + 1}: "{series.name}" holds '
                f"over {limits.size_text(limits.MAX_CELL_BYTES)}, the limit for one cell. Shorten it."
            )
