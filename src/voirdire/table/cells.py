"""Python values and JSON as text cells, and back."""

import ast
import math
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import polars as pl
from pydantic_core import PydanticSerializationError, from_json, to_json

from voirdire.errors import InputError
from voirdire.limits import MAX_NESTING
from voirdire.table.text import distinct_texts, interned

_ESCAPE = re.compile(r"\\(?:ud[89ab]\w\w\\ud[c-f]\w\w|(ud[89a-f]\w\w)|.)", re.IGNORECASE)
_POSITION = re.compile(r"(.*) at line (\d+) column (\d+)")


def parse_json(text: str) -> Any:
    """The value of JSON text. Raises ValueError."""
    try:
        return from_json(text)
    except ValueError:
        # Logs that cut a text by length can cut an emoji in half, which UTF-8 cannot hold.
        mended = _ESCAPE.sub(lambda escape: r"\ufffd" if escape[1] else escape[0], text)
        if mended == text:
            raise
        return from_json(mended)


def parse_nested(cell: str | None) -> list[Any] | dict[str, Any] | None:
    """The list or object that a cell spells, in JSON or as pandas writes it to CSV; otherwise None."""
    text = (cell or "").strip()
    if text[:1] + text[-1:] not in ("[]", "{}"):
        return None
    try:
        value = parse_json(text)
    except ValueError:
        try:
            with warnings.catch_warnings(action="ignore"):
                value = parse_json(dump_json(ast.literal_eval(text)))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return None
    return value if isinstance(value, list | dict) else None


def json_error(name: str, error: ValueError, first_line: int = 1) -> InputError:
    """The message for an error of `parse_json`, on text that starts at that line of the file."""
    position = _POSITION.match(str(error))
    cause, line, column = position.groups() if position else (str(error), "1", "1")
    where = f"{name}, line {first_line + int(line) - 1}"
    if "recursion" in cause:
        return InputError(f"{where}: the JSON is nested over {MAX_NESTING} levels deep. Flatten it.")
    if cause.startswith("EOF"):
        return InputError(f"{where}: the JSON ends too early. If it was cut off, write or copy it again.")
    return InputError(f"{where}: not valid JSON ({cause}, at character {column}). Mend that line.")


def dump_json(value: Any) -> str:
    """Compact JSON. A chat has the same text, and so the same hash, whichever format it came in."""
    try:
        return to_json(value, fallback=_plain, bytes_mode="base64", inf_nan_mode="null").decode()
    except (PydanticSerializationError, UnicodeError) as error:
        raise InputError(
            f"a cell is nested too deeply, holds itself or is not valid text ({error}). Flatten or remove it."
        ) from error


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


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
        return dump_json(value)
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


def as_text(series: pl.Series) -> pl.Series:
    if series.dtype.is_float():
        return series.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Binary, pl.Duration):
        return text_series(series.name, [without_padding(value) for value in series.to_list()])
    return series.cast(pl.String)


def without_padding(value: Any) -> Any:
    """A struct has every field that any row has, so its null fields were never there."""
    if isinstance(value, dict):
        return {key: without_padding(part) for key, part in value.items() if part is not None}
    return [without_padding(part) for part in value] if isinstance(value, list) else value


def intern_long(texts: pl.Series) -> pl.Series:
    """Long texts that repeat down a column, as one copy each."""
    return interned(texts) if texts.str.len_bytes().cast(pl.Int64).sum() > 100 * texts.len() else texts


def map_distinct(cells: pl.Series, function: Callable[[str], Any]) -> pl.Series:
    """Apply `function` once to each distinct cell, and return the results as text. Null stays null."""
    distinct, indices = distinct_texts(cells)
    return text_series(cells.name, [None if cell is None else function(cell) for cell in distinct]).gather(
        indices
    )
