"""What a tool's reader is made of: `Reader`, `Record` for its JSON, and helpers that build its rows."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from voirdire.errors import InputError
from voirdire.formats.containers.file import InputFile
from voirdire.formats.containers.raw import check_cells
from voirdire.options import ReadOptions
from voirdire.spelling import option
from voirdire.table.cells import cell_text, intern_long, safe_name, text_series
from voirdire.table.scale import PAIR, Scale, as_number
from voirdire.table.schema import COLUMNS, ROW, Null
from voirdire.table.source import Source
from voirdire.text import quoted

T = TypeVar("T")

_KINDS: dict[type, str] = {dict: "an object", list: "a list", str: "text", bool: "true or false"}


@dataclass(frozen=True)
class Record:
    """One JSON object, and where it stands. A field that is null counts as absent."""

    fields: dict[str, Any]
    file: str
    row: int | None = None
    inside: str = ""

    def error(self, cause: str, fix: str = "Mend or remove that record.") -> InputError:
        location = self.file if self.row is None else f"{self.file}, row {self.row}"
        return InputError(f"{location}: {cause}. {fix}")

    def raw(self, *keys: str) -> Any:
        """The first of those fields that is there, whatever its type."""
        return next((self.fields[key] for key in keys if self.fields.get(key) is not None), None)

    def get(self, key: str, kind: type[T]) -> T | None:
        value = self.fields.get(key)
        if value is not None and not isinstance(value, kind):
            raise self.error(f'"{self.inside}{key}" is not {_KINDS[kind]}')
        return value

    def number(self, key: str) -> float | None:
        """That field, if it is a finite number or spells one."""
        return as_number(self.text(key) or "")

    def text(self, *keys: str) -> str | None:
        """The first of those fields that is there, as a cell of the table."""
        return cell_text(self.raw(*keys))

    def need(self, *keys: str) -> str:
        """Like `text`, for what the format always has."""
        text = self.text(*keys)
        if text is None:
            raise self.error(f'"{self.inside}{keys[0]}" is missing')
        return text

    def child(self, key: str) -> "Record":
        """The object in that field; an empty one if it is absent."""
        return self._nested(self.get(key, dict) or {}, key)

    def unwrapped(self, key: str) -> "Record":
        """The object in that field, or this one where the field holds none."""
        return self.child(key) if isinstance(self.raw(key), dict) else self

    def children(self, key: str, *, needed: bool = False) -> list["Record"]:
        """The objects in that list. A null in the list gives an empty one."""
        entries = self.get(key, list)
        if entries is None and needed:
            raise self.error(f'"{self.inside}{key}" is missing')
        return [self._nested(entry, f"{key}[{index}]") for index, entry in enumerate(entries or [])]

    def rows(self, key: str) -> list["Record"]:
        """Like `children`, for the list in a document whose entries are the file's rows."""
        return [Record(c.fields, self.file, row) for row, c in enumerate(self.children(key, needed=True), 1)]

    def _nested(self, value: Any, name: str) -> "Record":
        if value is not None and not isinstance(value, dict):
            raise self.error(f'"{self.inside}{name}" is not an object')
        return Record(value or {}, self.file, self.row, f"{self.inside}{name}.")


def records_of(file: InputFile) -> Iterator[Record]:
    """The objects of a JSON list or of JSON lines."""
    if file.path.is_dir():
        raise file.error("is a folder, and this format is read from a file. Name the file.")
    return (Record(fields, str(file.path), row) for row, fields in file.stream())


def document_of(file: InputFile) -> Record:
    """The one object that a file holds."""
    if not isinstance(file.document, dict):
        raise file.error(f"not one JSON object. Check that the file is whole, or drop {option('format')}.")
    return Record(file.document, str(file.path))


@dataclass(frozen=True)
class Reader:
    """One format. `detects` looks at the content, and also sees folders."""

    name: str
    detects: Callable[[InputFile], bool]
    read: Callable[[InputFile, ReadOptions], list[Source]]
    # For files whose ids only count within each, so that they have to be read in view of each other.
    read_together: Callable[[Sequence[InputFile]], list[Source]] | None = None
    # Its files are plain tables too, and are read as such where the user names the verdict's column.
    is_table: bool = False


Row = dict[str, Any]

ORDERS = ("ab", "ba")
# A passed-through column with the one judge that a row's case is meant for.
LOGGED_GRADER = "logged_grader"


def source_of(path: Path, rows: Sequence[Row], notes: Iterable[str] = ()) -> Source:
    """The rows as a frame of text. Where a log repeats a verdict's key, the repeats become trials."""
    if not rows:
        raise InputError(f"{path}: holds no records to read. Check that the run which wrote it finished.")
    said = list(notes)
    if repeats := _number_repeats(rows):
        said.append(
            f"{repeats:,} verdicts repeat an earlier case and judge, and were read as further trials."
        )
    names = dict.fromkeys(name for row in rows for name in row)
    columns = (_column(name, [row.get(name) for row in rows]) for name in names)
    frame = pl.DataFrame([c for c in columns if c.name == "verdict" or c.null_count() < len(rows)])
    check_cells(str(path), frame)
    return Source(str(path), frame, notes=said)


def warn(source: Source, text: str) -> None:
    """Say something that bears on the headline."""
    source.warnings.append(f"{source.name}: {text}")


def warn_of_ungraded(source: Source, count: int, total: int) -> None:
    """Count the responses that were left out because their run failed before any judge was asked."""
    if count:
        warn(
            source,
            f"{count:,} of {total:,} responses ended in an error before they were graded. That is no fault "
            "of the judge, so they were left out. A system's score is that of its other responses.",
        )


def nothing_graded(path: Path, errors: Sequence[str]) -> InputError:
    return InputError(
        f"{path}: every response ended in an error before it was graded, such as {quoted(errors[0], 120)}, "
        "so there is no judge to audit. Mend that, and run the evaluation again."
    )


def mark_graders(sources: Sequence[Source]) -> None:
    """Where a log has several judges, say whose each row is, in a column that a saved table keeps."""
    judged = [source for source in sources if "judge" in source.frame.columns]
    if len({judge for source in judged for judge in source.frame["judge"].drop_nulls().unique()}) > 1:
        for source in judged:
            source.frame = source.frame.with_columns(pl.col("judge").alias(LOGGED_GRADER))


def passed_through(fields: Mapping[str, Any]) -> Row:
    """Fields that are text or numbers, as columns whose names give them no role, but for `category`."""
    taken = set(COLUMNS) - {"category"} | {"case", "cluster"}
    return {
        f"metadata_{key}" if key in taken or key.startswith("_") else safe_name(key): cell_text(value)
        for key, value in fields.items()
        if isinstance(value, str | int | float)
    }


def _column(name: str, values: list[Any]) -> pl.Series:
    if name == ROW:
        return pl.Series(name, values, dtype=pl.Int64)
    return intern_long(text_series(name, [None if value == "" else value for value in values]))


def _number_repeats(rows: Sequence[Row]) -> int:
    seen: Counter[tuple[Any, ...]] = Counter()
    judged = [(row, _verdict_key(row)) for row in rows if "verdict" in row]
    repeats = len(judged) - len({key for _, key in judged})
    for row, key in judged if repeats else ():
        row["trial"] = seen[key]
        seen[key] += 1
    return repeats


def _verdict_key(row: Row) -> tuple[Any, ...]:
    named = row.get("response_id")
    sides = [(row.get(f"system_{s}") or "", named or row.get(f"response_{s}") or "") for s in "ab"]
    # A pair that is listed the other way round and shown in the other order is the same request.
    shown = (*sorted(sides), row.get("order") and (row["order"] == "ab") == (sides == sorted(sides)))
    case = (row.get("item") or row.get("prompt"), row.get("system"), named or row.get("response"))
    return (*case, *shown, row.get("criterion_id") or row.get("criterion"), row.get("judge"))


def verdict_on(scale: Scale, spelled: Any) -> Row:
    """The `verdict` and `error` cells for a value as a log spells it."""
    if spelled is None:
        return null_verdict(Null.MISSING)
    value = scale.read(spelled)
    if value is None:
        numeric = isinstance(spelled, int | float) and scale.kind == "numeric"
        return null_verdict(Null.OUT_OF_SCALE if numeric else Null.UNREADABLE, str(spelled))
    return {"verdict": scale.show(value)}


def null_verdict(reason: Null, detail: str | None = None) -> Row:
    return {"verdict": None, "error": reason.because(detail[:200]) if detail else str(reason)}


def shown_preference(spelled: Any, order: str) -> Row:
    """The cells for a preference whose A is the response that the judge saw first."""
    value = PAIR.read(spelled)
    if value is None:
        return {"order": order, **verdict_on(PAIR, spelled)}
    return {"order": order, "verdict": PAIR.show(value if order == "ab" else -value)}


def sides(a: str, b: str) -> Row:
    """The two systems of a pair. One that meets itself gets a second name, so that it can be ranked."""
    return {"system_a": a, "system_b": f"{b} (against itself)" if a == b else b, "scale": str(PAIR)}
