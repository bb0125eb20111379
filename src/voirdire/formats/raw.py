"""A table as its file holds it, with every cell as text, before its columns have a meaning."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import polars as pl

from voirdire import limits
from voirdire.errors import InputError
from voirdire.formats import json_text
from voirdire.table.schema import ROW
from voirdire.table.text import shared
from voirdire.text import listed

NO_TABLE = "is text, but not a table: no row names columns such as prompt, response, verdict or label."
_BATCH = 20_000


@dataclass
class Raw:
    """`frame` has `ROW` and String columns. A list or an object is its JSON text."""

    name: str
    frame: pl.DataFrame
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)  # the file's name for a column -> the table's
    is_grid: bool = False  # from a sheet or CSV, where cells can be merged
    decimal_comma: bool = False  # the file's own form shows that 1,234 is not a thousand

    @property
    def columns(self) -> list[str]:
        return [name for name in self.frame.columns if name != ROW]

    def note(self, text: str) -> None:
        self.notes.append(f"{self.name}: {text}")

    def warn(self, text: str) -> None:
        self.warnings.append(f"{self.name}: {text}")

    def error(self, text: str, row: int | None = None) -> InputError:
        return InputError(f"{self.name}{'' if row is None else f', row {row}'}: {text}")


def safe_name(name: str) -> str:
    """A column's name, set apart from polars' patterns and from voirdire's own, which start with `_`."""
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        return f"({name})"
    return f"{name.lstrip('_') or 'unnamed'}_" if name.startswith("_") else name


def cell_text(value: Any) -> str | None:
    """One Python value as a cell: 7.0 is "7", NaN is null, and a list or an object is its JSON."""
    if value is None or isinstance(value, str):
        return value and value.encode(errors="replace").decode()
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        if math.isnan(value):
            return None
        return str(int(value)) if value.is_integer() and abs(value) < 1e21 else repr(float(value))
    if isinstance(value, dict | list | tuple):
        return json_text.dump(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if hasattr(value, "tolist"):
        return cell_text(value.tolist())
    return None if type(value).__name__ in ("NAType", "NaTType") else str(value)


def text_series(name: str, values: Sequence[Any]) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    try:
        if kinds <= {str}:
            return pl.Series(name, values, dtype=pl.String)
        if kinds in ({int}, {bool}):
            return pl.Series(name, values).cast(pl.String)
    except (UnicodeError, OverflowError, TypeError):
        pass  # half an emoji, or an integer of more than 128 bits
    return pl.Series(name, [cell_text(value) for value in values], dtype=pl.String)


def from_records(name: str, records: Iterable[tuple[int, Mapping[Any, Any]]]) -> Raw:
    """Objects with their row numbers. They are taken in batches, so that few are in memory at once."""
    records, parts = iter(records), []
    while batch := list(islice(records, _BATCH)):
        rows = [record for _, record in batch]
        keys = dict.fromkeys(chain.from_iterable(rows))
        check_width(name, len(keys))
        columns = {
            safe_name(str(key)): held_once(text_series("", [row.get(key) for row in rows])) for key in keys
        }
        parts.append(pl.DataFrame({**columns, ROW: [row for row, _ in batch]}))
    if not parts:
        raise InputError(f"{name}: has no rows.")
    return Raw(name, pl.concat(parts, how="diagonal"))


def from_polars(name: str, frame: pl.DataFrame) -> Raw:
    check_width(name, frame.width)
    columns = {safe_name(series.name): _as_text(series.alias("")) for series in frame}
    return Raw(name, pl.DataFrame({**columns, ROW: pl.int_range(1, frame.height + 1, eager=True)}))


def from_pandas(name: str, frame: Any) -> Raw:
    """Goes through Python values, because polars' own conversion of text columns needs pyarrow."""
    if named := [level for level in frame.index.names if level is not None and level not in frame.columns]:
        frame = frame.reset_index(named)
    elif _is_of_names(frame.index) and frame.index.name is None and "id" not in frame.columns:
        frame = frame.reset_index(names="id")
    names = [" ".join(map(str, c)).strip() if isinstance(c, tuple) else str(c) for c in frame.columns]
    if repeated := [column for column in dict.fromkeys(names) if names.count(column) > 1]:
        raise InputError(f"{name}: has more than one column called {listed(repeated)}. Rename or drop one.")
    columns = {}
    for place, column in enumerate(names):
        series = frame.iloc[:, place]
        if str(series.dtype) in ("float32", "float64", "int64", "bool"):
            columns[column] = pl.Series(series.to_numpy())
        elif str(series.dtype) == "Float32":
            columns[column] = pl.Series(series.to_numpy("float32", na_value=math.nan))
        else:
            columns[column] = text_series("", series.astype(object).where(series.notna(), None).tolist())
    return from_polars(name, pl.DataFrame(columns))


def _is_of_names(index: Any) -> bool:
    return index.inferred_type in ("string", "categorical")


def _as_text(series: pl.Series) -> pl.Series:
    if series.dtype.is_float():
        return series.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Binary, pl.Duration):
        return text_series(series.name, [_without_padding(value) for value in series.to_list()])
    return series.cast(pl.String)


def _without_padding(value: Any) -> Any:
    """A struct has every field that any row has, so its null fields were never there."""
    if isinstance(value, dict):
        return {key: _without_padding(part) for key, part in value.items() if part is not None}
    return [_without_padding(part) for part in value] if isinstance(value, list) else value


def held_once(texts: pl.Series) -> pl.Series:
    """Long texts that repeat down a column, as one copy each."""
    return shared(texts) if texts.str.len_bytes().cast(pl.Int64).sum() > 100 * texts.len() else texts


def per_distinct(cells: pl.Series, work: Callable[[list[str]], pl.Series]) -> pl.Series:
    """`work` gives a result for each distinct cell; here each row gets its cell's, and null stays null."""
    distinct, places = distinct_cells(cells)
    return work(distinct).gather(places)


def distinct_cells(cells: pl.Series) -> tuple[list[str], pl.Series]:
    """The distinct cells, and each row's place among them."""
    distinct = cells.drop_nulls().unique(maintain_order=True).to_frame("cell").with_row_index("place")
    places = cells.to_frame("cell").join(distinct, on="cell", how="left", maintain_order="left")["place"]
    return distinct["cell"].to_list(), places


def check_width(name: str, width: int) -> None:
    if width > limits.MAX_COLUMNS:
        raise InputError(
            f"{name}: has {width:,} columns, over the limit of {limits.MAX_COLUMNS:,}. "
            "Give it a row for each criterion instead of a column."
        )


def check_cells(name: str, frame: pl.DataFrame) -> None:
    for series in frame:
        if series.dtype == pl.String and (long := series.str.len_bytes() > limits.MAX_CELL_BYTES).any():
            at = long.arg_true()[0]
            raise InputError(
                f'{name}, row {frame[ROW][at] if ROW in frame.columns else at + 1}: "{series.name}" holds '
                f"over {limits.size_text(limits.MAX_CELL_BYTES)}, the limit for one cell. Shorten it."
            )
