"""Write a table so that it appears whole or not at all, and reads back unchanged.

In CSV, a cell that a spreadsheet would take for a formula gets an apostrophe in front. So does one that
already has apostrophes before such a start, which makes the step reversible. A plain number stays as it is.
"""

import os
import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from typing import IO, Any, Protocol

import polars as pl
import tomli_w
from polars.io.plugins import register_io_source

from voirdire import files
from voirdire.errors import InputError
from voirdire.limits import check_width
from voirdire.table.cells import as_text, safe_name, text_series
from voirdire.table.packing import TextStore, in_slices, release_freed_memory

_RISKY = r"'*(?:[\t\r]|\s*[=+\-@])"
_NUMBER = r"^[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?$"
_BATCH = 50_000


class _Savable(Protocol):
    """A `Table`, whose module imports this one."""

    @property
    def graders(self) -> Sequence[dict[str, Any]]: ...

    @property
    def texts(self) -> TextStore: ...

    def packed_rows(self) -> pl.DataFrame: ...


def escape_formulas(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String:
        return cells
    if (risky := cells.str.contains(f"^{_RISKY}")).any():
        risky &= ~cells.str.contains(_NUMBER)
    return ("'" + cells).zip_with(risky.fill_null(False), cells).alias(cells.name) if risky.any() else cells


def unescape_formulas(cells: pl.Series) -> pl.Series:
    """Undo `escape_formulas`, and the `="007"` with which other programs keep leading zeros."""
    escaped = (cells.str.starts_with('="') | cells.str.starts_with("'")).arg_true()
    if not escaped.len():
        return cells
    # Only those cells are rewritten: the column may be most of a large file.
    bare = cells.gather(escaped).str.replace(r'^="([\w .\-]*)"$', "$1").str.replace(f"^'({_RISKY})", "$1")
    indices = pl.int_range(cells.len(), eager=True).scatter(
        escaped, pl.int_range(cells.len(), cells.len() + escaped.len(), eager=True)
    )
    return pl.concat([cells, bare], rechunk=True).gather(indices)


def write_csv(frame: pl.DataFrame, file: IO[bytes], separator: str = ",") -> None:
    file.write(_lines([pl.Series([name]) for name in frame.columns], separator).encode())
    for part in frame.iter_slices(_BATCH):
        file.write(_lines(part.get_columns(), separator).encode())


def csv_text(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A header and rows of Python values as CSV. None is an empty cell."""
    cells = list(zip(columns, *rows, strict=True))
    return _lines([text_series("", column) for column in cells], ",")


def _lines(columns: Sequence[pl.Series], separator: str) -> str:
    frame = pl.DataFrame({str(index): escape_formulas(cells) for index, cells in enumerate(columns)})
    return frame.write_csv(include_header=False, separator=separator)


def file_stem(name: str, otherwise: str) -> str:
    """Return a judge's name as the start of a file's."""
    return re.sub(r"[^\w.-]+", "-", name)[:80].strip("-.") or otherwise


def free_path(folder: Path, stem: str, suffix: str, text: str) -> Path:
    """Return the first of stem, stem-2 and so on that is no file yet, or one that holds just that text."""
    names = (folder / f"{stem}{f'-{n}' * (n > 1)}{suffix}" for n in count(1))
    return next(p for p in names if not p.exists() or (p.is_file() and p.read_bytes() == text.encode()))


def write_graders(table: _Savable, folder: str | Path) -> list[Path]:
    """Write each grader as a TOML. Where a file of that name says something else, it gets the next name."""
    paths: list[Path] = []
    for spec in table.graders:
        text = tomli_w.dumps(
            {k: v for k, v in spec.items() if v is not None}, multiline_strings="\\r" not in repr(spec)
        )
        path = free_path(Path(folder), file_stem(str(spec.get("name") or ""), "grader"), ".judge.toml", text)
        if not path.exists():
            files.write_text(path, text)
        if path not in paths:
            paths.append(path)
    return paths


SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".parquet", ".xlsx")

_XLSX_ROWS = 1_048_575
_XLSX_CELL = 32_767
_XLSX_NUMBER = re.compile(r"(?:0|-?[1-9][0-9]{0,8}|-?(?:0|[1-9][0-9]{0,5})\.[0-9]{0,8}[1-9])")
_INSTEAD = "Write .csv, .jsonl or .parquet instead."


def split_part(path: Path) -> tuple[Path, str | None]:
    """Return the file, and the sheet or key that follows it in `book.xlsx#Grades` or `results.json#test`."""
    found = None if path.exists() else re.fullmatch(r"(?is)(.+?\.(?:xlsx|json))#(.+)", str(path))
    return (Path(found[1]), found[2]) if found else (path, None)


def check_writable(path: str | Path, inputs: Iterable[object] = ()) -> None:
    """Refuse, before any work, a path that `write_table` could not write or that is one of `inputs`."""
    path = Path(path)
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(
            f"{path}: the name does not say which format to write. End it in {', '.join(SUFFIXES)}."
        )
    try:
        if path.is_dir():
            raise InputError(f"{path}: is a folder. Name a file to write.")
        for given in (given for given in inputs if isinstance(given, str | Path)):
            source = split_part(Path(given))[0]
            if source.exists() and path.exists() and path.samefile(source):
                raise InputError(f"{path}: is also an input, and would be overwritten. Choose another name.")
        parent = next(folder for folder in path.absolute().parents if folder.exists())
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror}). Choose another path.") from error
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(
            f"{path}: cannot be written, as {parent} is no writable folder. Choose another path."
        )


def write_table(data: _Savable | pl.DataFrame, path: str | Path) -> None:
    """Write in the format that the name's ending says."""
    path = Path(path)
    check_writable(path)
    frame, texts = (data, TextStore()) if isinstance(data, pl.DataFrame) else (data.packed_rows(), data.texts)
    suffix = path.suffix.lower()
    if suffix != ".parquet":
        frame = texts.unpacked(frame)
    if suffix in (".csv", ".tsv", ".xlsx"):
        check_width(str(path), frame.width)
        frame = pl.DataFrame({safe_name(cells.name): as_text(cells.alias("")) for cells in frame})
    with files.replacing(path) as scratch:
        if suffix == ".xlsx":
            _write_xlsx(frame, scratch, path)
            return
        try:
            with scratch.open("wb") as file:
                if suffix == ".parquet":
                    _write_parquet(frame, texts, file)
                elif suffix == ".jsonl":
                    frame.write_ndjson(file)
                elif suffix == ".json":
                    frame.write_json(file)
                else:
                    write_csv(frame, file, "," if suffix == ".csv" else "\t")
        except pl.exceptions.ComputeError as error:
            # polars reports a full disk under its own name.
            raise OSError(str(error).partition("\n")[0]) from error


def _write_parquet(frame: pl.DataFrame, texts: TextStore, file: IO[bytes]) -> None:
    """Write long texts a few rows at a time, since the writer copies each row's own."""
    slices = list(in_slices(frame))
    if len(slices) < 2:
        texts.unpacked(frame).write_parquet(file)
        return
    release_freed_memory()
    # Polars asks from any of its threads, and the allocator would keep freed texts for each of them.
    with ThreadPoolExecutor(1) as reader:
        parts = (reader.submit(texts.unpacked, part).result() for part in slices)
        rows = register_io_source(lambda *_: parts, schema=frame.schema)
        rows.sink_parquet(file, row_group_size=max(1, frame.height // len(slices)), statistics=False)


def _write_xlsx(frame: pl.DataFrame, scratch: Path, path: Path) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import XlsxFileError

    _check_fits_xlsx(frame, path)
    book = Workbook(scratch, {"use_zip64": True})
    sheet = book.add_worksheet("table")
    # The prefix keeps a cell text even after someone edits it.
    text = book.add_format({"quote_prefix": True})
    bold = book.add_format({"bold": True, "quote_prefix": True})
    sheet.freeze_panes(1, 0)
    for column, cells in enumerate(frame):
        sheet.write_string(0, column, cells.name, bold)
        for row, cell in enumerate(cells, 1):
            if cell is not None and _XLSX_NUMBER.fullmatch(cell):
                sheet.write_number(row, column, float(cell))
            elif cell is not None:
                sheet.write_string(row, column, cell, text)
    try:
        book.close()
    except XlsxFileError as error:
        raise OSError(str(error)) from error


def _check_fits_xlsx(frame: pl.DataFrame, path: Path) -> None:
    if frame.height > _XLSX_ROWS:
        raise InputError(f"{path}: {frame.height:,} rows are more than a sheet's {_XLSX_ROWS:,}. {_INSTEAD}")
    for cells in frame:
        # Excel counts UTF-16 units, of which an emoji takes two.
        length = cells.str.len_chars() + cells.str.count_matches(r"[\x{10000}-\x{10FFFF}]")
        has_escape = cells.str.contains("_x[0-9a-fA-F]{4}_x[0-9a-fA-F]{4}_")
        for unfit, cause in (
            (length > _XLSX_CELL, f"is longer than a cell's {_XLSX_CELL:,} characters"),
            (has_escape, "holds text that xlsx reads as an escape"),
        ):
            if unfit.any():
                raise InputError(f'{path}, row {unfit.arg_true()[0] + 2}: "{cells.name}" {cause}. {_INSTEAD}')
