"""Detect which general format a file is in, and read its cells. JSON and Parquet are read here."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import polars as pl

from voirdire import limits
from voirdire.errors import InputError
from voirdire.formats.containers.file import InputFile
from voirdire.formats.containers.grids import is_workbook, read_delimited, read_workbook
from voirdire.formats.containers.raw import RawTable, from_pandas, from_polars, from_records
from voirdire.formats.vocabulary import ALIASES, CHATS, CRITERIA_LISTS, RESPONSE_LISTS, is_known, snake_case
from voirdire.spelling import in_shell
from voirdire.table.cells import intern_long, safe_name
from voirdire.table.packing import LONG
from voirdire.table.questions import SeveralTablesError
from voirdire.table.schema import ROW
from voirdire.text import listed

FORMATS = ("csv", "tsv", "json", "jsonl", "parquet", "xlsx")

_BATCH_CHARACTERS = 8_000_000
_FLAT_OBJECT = r'^\{(?:[^"\[{}]|"(?:[^"\\]|\\[^u]|\\u(?:[^dD]|[dD][0-7]))*")*\}$'
_OF_A_ROW = {"item", "response", *ALIASES["response"], *ALIASES["item"]}
_OF_ONE_ROW = {*CHATS, *CRITERIA_LISTS, *RESPONSE_LISTS}
_OTHER_FILES = {
    b"\x1f\x8b": "is compressed with gzip. Unpack it first.",
    b"\x28\xb5\x2f\xfd": "is compressed with zstd. Unpack it first.",
    b"\xd0\xcf\x11\xe0": "is an old or password-protected Office file. Save it as plain .xlsx or as CSV.",
    b"%PDF": "is a PDF, not a table. Export the table as CSV.",
    b"SQLite format 3": "is a SQLite database, not a table. Export the table as CSV.",
    b"version https://git-lfs": "is a Git LFS pointer, not the data. Fetch that with: git lfs pull",
}


def detect(file: InputFile) -> str:
    """One of `FORMATS`, or an error that says what the file is instead."""
    for magic, cause in _OTHER_FILES.items():
        if file.head.startswith(magic):
            raise file.error(f"{cause}")
    if file.head.startswith(b"PAR1"):
        return "parquet"
    if file.head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        if is_workbook(file.path):
            return "xlsx"
        raise file.error("is a zip archive, but no .xlsx workbook or known log. Unpack it first.")
    start = file.head_text[:2000]
    if not file.head_text.strip():
        raise file.error("is empty.")
    if sum(letter < " " and letter not in "\t\n\r\x0c\x1b" for letter in start) > max(2, len(start) / 20):
        raise file.error(f"is binary data, not a table. Tables are {', '.join(FORMATS)}.")
    if start.lstrip().lower().startswith(("<!doctype", "<html", "<?xml")):
        raise file.error("is HTML or XML, not a table. Export the table as CSV.")
    if start.lstrip().startswith("```"):
        raise file.error("starts with a code fence (```). Remove the first and the last line.")
    if file.is_json or re.match(r"(?:\s*+(?://|#).*+)++\s*[\[{]", start):
        return "jsonl" if file.is_json_lines else "json"
    return "tsv" if "\t" in start.partition("\n")[0] else "csv"


def read_cells(file: InputFile, format: str, part: str | None = None) -> RawTable:
    """`part` is a workbook's sheet, or the key of the rows in a JSON object."""
    if format == "xlsx":
        return read_workbook(file.path, part)
    if part is not None:
        return _read_json_part(file, part)
    if format == "parquet":
        return _read_parquet(file)
    if format in ("csv", "tsv"):
        return read_delimited(file)
    if file.is_json_lines:
        return _read_lines(file)
    if isinstance(file.document, dict):
        return _read_json_object(str(file.path), file.document)
    if isinstance(file.document, list) and file.document and all(isinstance(r, list) for r in file.document):
        return _from_lists(str(file.path), file.document[0], file.document[1:])
    return from_records(str(file.path), file.stream())


def _read_lines(file: InputFile) -> RawTable:
    name, parts = str(file.path), []
    for batch in _batches(file.lines()):
        flat = _flat_lines(batch)
        parts.append(from_records(name, file.stream(batch)).frame if flat is None else flat)
    frame = pl.concat(parts, how="diagonal")
    limits.check_width(name, frame.width - 1)
    return RawTable(name, frame)


def _batches(lines: Iterator[tuple[int, str]]) -> Iterator[list[tuple[int, str]]]:
    batch, size = [], 0
    for line in lines:
        batch.append(line)
        # Reading makes several copies of a batch, and long lines gain nothing from a large one.
        size += len(line[1]) * (4 if len(line[1]) > 10 * LONG else 1)
        if size > _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _flat_lines(batch: list[tuple[int, str]]) -> pl.DataFrame | None:
    """The fast way, only for plain values: polars has no limit on nesting, and names no line."""
    lines = pl.Series([line for _, line in batch])
    if len(batch) < 1000 or not lines.str.contains(_FLAT_OBJECT).all():
        return None
    content = lines.str.join("\n").item().encode()
    try:
        names = pl.scan_ndjson(content, infer_schema_length=None).collect_schema().names()
        if not names or len(names) > limits.MAX_COLUMNS or any(name != safe_name(name) for name in names):
            return None
        frame = pl.read_ndjson(content, schema=dict.fromkeys(names, pl.String))
    except pl.exceptions.PolarsError:
        return None
    return pl.DataFrame([*map(intern_long, frame), pl.Series(ROW, [row for row, _ in batch])])


@contextmanager
def _without_panic_text() -> Iterator[None]:
    """On a damaged file polars' Rust code prints its own report, past `sys.stderr`, before it raises.

    Only the command line silences it: in Python, descriptor 2 belongs to the host and its other threads.
    """
    with ExitStack() as undo:
        with suppress(OSError):
            kept = os.dup(2)
            undo.callback(os.close, kept)
            undo.callback(os.dup2, kept, 2)
            with Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), 2)
        yield


def _read_parquet(file: InputFile) -> RawTable:
    try:
        with file.path.open("rb") as opened, _without_panic_text() if in_shell() else nullcontext():
            rows = pl.scan_parquet(opened).select(pl.len()).collect().item()
            if rows > limits.MAX_ROWS:
                raise file.error(f"has {rows:,} rows, over the limit of {limits.MAX_ROWS:,}. Take a sample.")
            opened.seek(0)
            frame = pl.read_parquet(opened)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise file.error(f"is not a readable Parquet file ({cause}). Write it again.") from error
    return from_polars(str(file.path), frame)


def _read_json_part(file: InputFile, part: str) -> RawTable:
    """The rows under one key of a JSON object. Dots lead further in, as in `results.test`."""
    name, document = f"{file.path}#{part}", file.document
    if not isinstance(document, dict):
        raise file.error(f'is no workbook and no JSON object, so it has no part "{part}". Drop the #{part}.')
    value: Any = document
    for key in [part] if part in document else part.split("."):
        if not isinstance(value, dict) or key not in value:
            keys = listed(value) if isinstance(value, dict) else "none"
            raise file.error(f'has no key "{key}". The keys there are {keys}.')
        value = value[key]
    if isinstance(value, dict):
        return _read_json_object(name, value)
    if _is_rows(value):
        return _with_shared(name, value, document)
    if isinstance(value, list) and value and all(isinstance(row, list) for row in value):
        return _from_lists(name, value[0], value[1:])
    raise InputError(f"{name}: holds no rows. Name a list of objects.")


def _read_json_object(name: str, document: dict[str, Any]) -> RawTable:
    """One JSON object: columns, a wrapper around the rows, rows under their ids, or a single row."""
    values = list(document.values())
    if any(isinstance(cell, str) and snake_case(key) in _OF_A_ROW for key, cell in document.items()) or (
        name.lower().endswith((".jsonl", ".ndjson"))
    ):
        return from_records(name, [(1, document)])
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return _from_lists(name, document["columns"], document["data"])
    if _is_columns(document):
        return _from_columns(name, document)
    if values and all(isinstance(value, dict) for value in values):
        if any(map(is_known, document)):
            rows = dict.fromkeys(row for column in values for row in column)
            return _from_lists(name, list(document), [[column.get(r) for column in values] for r in rows])
        return from_records(name, enumerate(({"id": key, **row} for key, row in document.items()), 1))
    lists = [key for key, value in document.items() if _is_rows(value) and "role" not in value[0]]
    if len(lists) > 1:
        lists.sort(key=lambda key: (-sum(map(is_known, document[key][0])), -len(document[key])))
        paths = [f"{name}{'.' if '.json#' in name else '#'}{key}" for key in lists]
        raise SeveralTablesError(
            f"{name}: holds several lists of rows ({listed(lists)}). "
            f"Name the one to read: {' or '.join(map(shlex.quote, paths[:5]))}.",
            paths,
        )
    if lists:
        table = _with_shared(name, document[lists[0]], document)
        table.note(f'the rows are the list "{lists[0]}".')
        return table
    columns = {key: value for key, value in document.items() if isinstance(value, list) and value}
    if len(columns) < 2 or _OF_ONE_ROW.intersection(map(snake_case, columns)):
        return from_records(name, [(1, document)])
    return _from_annotated_columns(name, columns, document)


def _shared(document: Mapping[str, Any]) -> dict[str, str]:
    """What stands beside the rows and holds for each, such as the judge's name."""
    return {k: v for k in ("judge", "model", "system", "scale") if isinstance(v := document.get(k), str)}


def _with_shared(name: str, rows: list[Any], document: Mapping[str, Any]) -> RawTable:
    shared = _shared(document)
    return from_records(name, enumerate(({**shared, **row} for row in rows), 1))


def _from_annotated_columns(name: str, lists: dict[str, list[Any]], document: Mapping[str, Any]) -> RawTable:
    """Columns with other things beside them, such as a description or a list of class names."""
    height = max(map(len, lists.values()))
    columns = {key: cells for key, cells in lists.items() if len(cells) == height}
    if len(columns) < 2:
        lengths = ", ".join(f'"{key}" has {len(cells):,}' for key, cells in lists.items())
        raise InputError(f"{name}: its lists differ in length ({lengths}). Give each an entry for every row.")
    columns |= {key: [value] * height for key, value in _shared(document).items()}
    table = _from_columns(name, columns)
    if others := [key for key in document if key not in columns]:
        said = table.warnings if any(key in lists and is_known(key) for key in others) else table.notes
        said.append(
            f"{name}: the columns are its lists of {height:,} entries; {listed(others)} was left out."
        )
    return table


def _is_rows(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(row, dict) for row in value)


def _is_columns(data: Mapping[Any, Any]) -> bool:
    columns = list(data.values())
    lengths = {len(column) if isinstance(column, list | tuple) else -1 for column in columns}
    return len(lengths) == 1 and -1 not in lengths and not all(map(_is_rows, columns))


def _from_columns(name: str, columns: Mapping[Any, Any]) -> RawTable:
    return _from_lists(name, list(columns), list(zip(*columns.values(), strict=True)))


def _from_lists(name: str, header: list[Any], rows: list[Any]) -> RawTable:
    names = [str(cell) for cell in header]
    if len(set(names)) < len(names):
        raise InputError(f"{name}: the header ({listed(names)}) repeats a name. Rename one.")
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list | tuple) or len(row) != len(names):
            raise InputError(f"{name}, row {number}: is not a list of {len(names)} cells, as the header is.")
    return from_records(name, enumerate((dict(zip(names, row, strict=True)) for row in rows), 1))


def read_object(data: Any, name: str) -> RawTable:
    """Return the cells of a frame, of a list of dicts, or of a dict of columns."""
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    if isinstance(data, pl.DataFrame):
        return from_polars(name, data)
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        return from_pandas(name, data)
    if isinstance(data, Mapping) and _is_columns(data):
        return _from_columns(name, data)
    if isinstance(data, Mapping | list | tuple):
        return from_records(name, enumerate([data] if isinstance(data, Mapping) else data, 1))
    if hasattr(data, "to_frame"):
        return read_object(data.to_frame(), name)
    if hasattr(data, "__arrow_c_stream__"):
        return from_polars(name, pl.DataFrame(data))
    raise InputError(
        f"{name}: a {type(data).__name__} cannot be read. "
        "Give a path, a polars or pandas frame, or a list of dicts."
    )
