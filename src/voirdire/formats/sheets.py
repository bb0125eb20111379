"""Workbooks. `book.xlsx#Name` picks a sheet; otherwise it is the one that holds a table."""

import re
import zlib
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import BadZipFile, ZipFile

import numpy as np
import polars as pl

from voirdire import limits
from voirdire.errors import InputError
from voirdire.formats import grid
from voirdire.formats.raw import Raw
from voirdire.text import listed

if TYPE_CHECKING:
    from fastexcel import ExcelReader

_CELL = re.compile(rb"""\sr=["']([A-Za-z]+)(\d{1,12})["']""")
_SHEET = re.compile(rb'<(?:\w+:)?sheet\s[^<>]*?:id="([^"<>]+)"')
_LINK = re.compile(rb"<Relationship\s[^<>]*>")
_MERGE = re.compile(rb'mergeCell ref="([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})"')
_FILLED = re.compile(rb'[<:]c r="([A-Z]{1,3})\d+"[^<>]*(?<!/)><(?!/)')


def is_workbook(path: Path) -> bool:
    with limits.open_archive(path) as archive:
        return "xl/workbook.xml" in archive.namelist()


def read_workbook(path: Path, sheet: str | None = None) -> Raw:
    import fastexcel

    try:
        with limits.open_archive(path) as archive:
            _check_extents(path, archive)
        book = fastexcel.read_excel(path.read_bytes())
        if sheet is not None:
            return grid.from_grid(f"{path}#{sheet}", _cells(path, book, _named(path, book, sheet)))
        return _only_table(path, book)
    except (fastexcel.FastExcelError, BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path}: is not a readable workbook ({cause}). Save it again as .xlsx.") from error


def _check_extents(path: Path, archive: ZipFile) -> None:
    """The reader takes memory for the whole rectangle up to a sheet's furthest cell, however empty."""
    for member in archive.infolist():
        columns = rows = 0
        with archive.open(member) as content:
            rest = b""
            while block := content.read(1 << 22):
                if cells := _CELL.findall(rest + block):
                    letters, numbers = zip(*cells, strict=True)
                    columns = max(columns, *map(_column_number, set(letters)))
                    rows = max(rows, *map(int, set(numbers)))
                rest = block[-32:]
        if columns * rows > limits.MAX_SHEET_CELLS:
            raise InputError(
                f"{path}: a sheet reaches to row {rows:,} and column {columns:,}, over the limit of "
                f"{limits.MAX_SHEET_CELLS:,} cells. Delete the stray rows and columns, or save it as CSV."
            )


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters.upper()[::-1][:6]))


def _named(path: Path, book: "ExcelReader", wanted: str) -> str:
    for name in sorted(book.sheet_names, key=lambda name: name != wanted):
        if name.strip().lower() == wanted.strip().lower():
            return name
    raise InputError(f'{path}: has no sheet "{wanted}". Its sheets are {listed(book.sheet_names)}.')


def _only_table(path: Path, book: "ExcelReader") -> Raw:
    merits = {}
    for name in book.sheet_names:
        sheet = book.load_sheet(name, header_row=None, n_rows=grid.TOP, dtypes="string")
        top = sheet.to_polars().rows()
        place = grid.header_place(top)
        if place is not None and sheet.visible == "visible":
            merits[name] = grid.known_names(top[place]) if place + 1 < len(top) else 0
    if not merits:
        raise InputError(f"{path}: has no rows on any visible sheet.")
    best = [name for name, merit in merits.items() if merit > 2 or merit == max(merits.values())]
    if len(best) > 1:
        raise InputError(
            f"{path}: the sheets {listed(best)} could each be the table. Name the one to read, as in "
            f"'{path}#{best[0]}'. Give the file once for each sheet to read several."
        )
    raw = grid.from_grid(str(path), _cells(path, book, best[0]))
    if others := [name for name in merits if name != best[0]]:
        raw.note(f"read the sheet \"{best[0]}\" and not {listed(others)}. For another: '{path}#{others[0]}'.")
    return raw


def _cells(path: Path, book: "ExcelReader", sheet: str) -> pl.DataFrame:
    texts = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string").to_polars()
    numbers = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="float").to_polars()
    columns = []
    for text, number in zip(texts, numbers, strict=True):
        # As text, a number comes rounded to nine places.
        rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
        columns.append(number.cast(pl.String).zip_with(rounded, text))
    return _unmerged(pl.DataFrame(columns), _sheet_xml(path, book.sheet_names.index(sheet)))


def _sheet_xml(path: Path, place: int) -> bytes:
    """The part that holds that sheet; empty where the workbook is laid out in an unusual way."""
    with limits.open_archive(path) as archive, suppress(KeyError, IndexError):
        wanted = _SHEET.findall(archive.read("xl/workbook.xml"))[place]
        for link in _LINK.findall(archive.read("xl/_rels/workbook.xml.rels")):
            if b'Id="%s"' % wanted in link:
                target = re.findall(rb'Target="([^"]+)"', link)[0].decode(errors="replace")
                return archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    return b""


def _unmerged(cells: pl.DataFrame, xml: bytes) -> pl.DataFrame:
    """A cell that is merged over several rows shows on each, though only the first holds its value."""
    spans: dict[int, list[tuple[int, int]]] = {}
    for letters, top, bottom in _MERGE.findall(xml):
        if 0 < int(top) < int(bottom):
            spans.setdefault(_column_number(letters), []).append((int(top) - 1, int(bottom)))
    # The reader leaves out the columns before the first that holds anything.
    left = min(map(_column_number, set(_FILLED.findall(xml))), default=1) if spans else 1
    for number, merged in spans.items():
        if 0 <= number - left < cells.width:
            source = np.arange(cells.height)
            for top, bottom in merged:
                source[top:bottom] = top
            cells = cells.with_columns(cells.to_series(number - left).gather(source))
    return cells
