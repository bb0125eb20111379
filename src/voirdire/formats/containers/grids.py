"""CSV files and workbooks, whose header may stand under a title and whose rows may end in totals.

A regular CSV file goes to polars; any other is split here, so that an error can name its row.
`book.xlsx#Name` picks a sheet; otherwise it is the one that holds a table.
"""

import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import BadZipFile, ZipFile

import numpy as np
import polars as pl

from voirdire import limits
from voirdire.errors import InputError
from voirdire.formats.containers.file import InputFile
from voirdire.formats.containers.raw import NO_TABLE, RawTable
from voirdire.formats.vocabulary import is_known
from voirdire.table.cells import intern_long, safe_name
from voirdire.table.questions import SeveralTablesError
from voirdire.table.scale import as_number
from voirdire.table.schema import ROW
from voirdire.table.writing import unescape_formulas
from voirdire.text import listed

_HEADER_ROWS = 30
_TOTAL = re.compile(r"(?:grand )?(?:totals?|averages?|avg|mean|sum)(?: scores?)?:?", re.IGNORECASE)

Row = Sequence[str | None]


def _filled(row: Row) -> list[str]:
    return [cell.strip() for cell in row if cell and cell.strip()]


def _known_names(row: Row) -> int:
    return len({cell for cell in _filled(row) if is_known(cell)})


def _header_index(rows: Sequence[Row]) -> int | None:
    """Which of the first rows is the header. Titles above it are narrower, or name no column."""
    cells = [_filled(row) for row in rows]
    widest = max(map(len, cells), default=0)
    if not widest:
        return None
    known = [0 if any(as_number(c) is not None for c in row) else _known_names(row) for row in cells]
    first = next(at for at, row in enumerate(cells) if len(row) > widest / 2 or _known_names(row) > 1)
    below = cells[first + 1] if first + 1 < len(cells) else []
    if len(below) > len(cells[first]) and known[first + 1] and len(set(below)) < len(below):
        # The upper row of a header in two rows, such as Judge and Human over the same criteria.
        return first + 1
    best = known.index(max(known))
    is_title = best < first or len(cells[first]) < len(cells[best]) or not _known_names(cells[first])
    # Further down, a lone known word is more likely a cell, such as a system called Human.
    return best if is_title and known[best] > (0 if best < first else 1) else first


def _from_grid(name: str, grid: pl.DataFrame) -> RawTable:
    """`grid` has a String column for each of the file's, and a row for each of its rows."""
    limits.check_width(name, grid.width)
    grid = grid.with_row_index(ROW, 1)
    blank = grid if grid.width > 1 else grid.clear()
    for column in grid.drop(ROW).columns:
        blank = blank.filter(~blank[column].str.contains(r"\S").fill_null(False))
    if blank.height:
        grid = grid.filter(~pl.col(ROW).is_in(blank[ROW].implode()))
    top = grid.head(_HEADER_ROWS).drop(ROW).rows()
    index = _header_index(top)
    if index is None:
        raise InputError(f"{name}: has no rows.")
    raw = RawTable(name, grid.slice(index + 1), is_grid=True)
    if not _known_names(top[index]) and (graded := [c for c in _filled(top[index]) if _is_grade(c)]):
        raise raw.error(
            f"holds values ({listed(graded, 3)}) where column names should be. "
            "Add a header row, such as item,verdict,label.",
            grid[ROW][index],
        )
    if index:
        raw.note(f"the header is row {grid[ROW][index]}; the rows above it were passed over.")
    _drop_repeated_headers(raw, top[index])
    _drop_footer(raw)
    _name_columns(raw, _headings(top[index], top[index - 1] if index else ()))
    return raw


def _is_grade(cell: str) -> bool:
    return as_number(cell) is not None or cell.lower() in ("met", "unmet", "yes", "true", "false", "fail")


def _headings(header: Row, above: Row) -> list[str]:
    """The header's cells. Where they repeat under merged cells such as Judge and Human, those go in front."""
    names = [" ".join((cell or "").replace("\ufeff", "").replace("\u200b", "").split()) for cell in header]
    repeated = {name for name in names if name and names.count(name) > 1}
    if not repeated or len(_filled(above)) < 2:
        return names
    group, grouped = "", []
    for name, over in zip(names, above, strict=True):
        group = (over or "").strip() or group
        grouped.append(f"{group}: {name}" if group and name in repeated else name or (over or "").strip())
    return grouped


def _name_columns(raw: RawTable, names: list[str]) -> None:
    columns: dict[str, pl.Series] = {}
    for index, (name, old) in enumerate(zip(names, raw.columns, strict=True), 1):
        cells = raw.frame[old]
        if not name and not cells.str.contains(r"\S").any():
            continue
        name = safe_name(name) or f"unnamed_{index}"
        if name in columns and not cells.equals(columns[name]):
            raise raw.error(
                f'column {index} is called "{name}", as an earlier one is, and holds other cells. '
                "Rename or delete one."
            )
        columns[name] = cells
    raw.frame = pl.DataFrame({**columns, ROW: raw.frame[ROW]})


def _drop_repeated_headers(raw: RawTable, header: Row) -> None:
    """Files that were joined end to end."""
    named = [(old, cell) for old, cell in zip(raw.columns, header, strict=True) if cell]
    again = raw.frame.select(
        pl.all_horizontal(pl.col(old).is_in([cell, f"\ufeff{cell}"]).fill_null(False) for old, cell in named)
    ).to_series()
    if len(named) > 1 and again.any():
        raw.note(f"the header comes again in row {raw.frame[ROW].filter(again)[0]}; repeats were left out.")
        raw.frame = raw.frame.filter(~again)


def _drop_footer(raw: RawTable) -> None:
    """A row of totals, or a remark set off by an empty row, would count as one more item."""
    left_out: list[str] = []
    while raw.frame.height > 1 and len(left_out) < 5:
        before, row = raw.frame[ROW].tail(2)
        last = raw.frame.drop(ROW).row(-1)
        first, *rest = _filled(last)
        figures = all(as_number(cell.rstrip("% ").replace(",", ".")) is not None for cell in rest)
        apart = row > before + 1 or len(rest) + 1 < len(last) or not first.islower()
        is_total = bool(_TOTAL.fullmatch(first)) and figures and apart
        is_remark = not rest and len(last) > 2 and row > before + 1 and " " in first
        if not is_total and not is_remark:
            break
        left_out.append(f"row {row} ({listed([first])})")
        raw.frame = raw.frame.head(-1)
    if left_out:
        raw.note(f"left out as totals or remarks below the table: {', '.join(reversed(left_out))}.")


_SEPARATORS = (",", "\t", ";", "|")
_SEP_LINE = re.compile(r'"?sep=([,;|\t])"?[,;\t]*(?:\r\n|\n|\r)', re.IGNORECASE)
_BATCH = 20_000
_BLOCK = 16 << 20
_WIDEST_CHECKED = 100
_LONGEST_ROW = 64 << 20


def read_delimited(file: InputFile) -> RawTable:
    name = str(file.path)
    stated = _SEP_LINE.match(file.head_text)
    separator = stated[1] if stated else _separator(file.head_text)
    short: list[int] = []
    cells = None if stated else _regular(file, separator)
    if cells is None:
        text = file.text[stated.end() if stated else 0 :].rstrip("\x1a")
        cells = _irregular(name, text, separator, short)
    if cells.width > 2 and all(cell and cell.startswith(" ") for cell in cells.row(0)[1:]):
        # Typed with a space after each separator.
        cells = cells.select(pl.first(), pl.nth(range(1, cells.width)).str.strip_prefix(" "))
    raw = _from_grid(name, pl.DataFrame([unescape_formulas(column) for column in cells]))
    raw.decimal_comma = separator == ";"
    if row := _swallowing_row(cells, separator):
        raw.warnings.append(
            f"{name}, row {row}: a quote opens a cell that runs over several lines, each of which looks like "
            "a row. They were read as one row. If the quotes are part of the text, write each as two "
            '(""), and put quotes around its cell.'
        )
    if short := raw.frame[ROW].filter(raw.frame[ROW].is_in(short)).to_list():
        raw.warnings.append(
            f"{name}: {len(short):,} row(s) have fewer cells than the header, first row {short[0]}. The rest "
            "were read as empty. If a cell there holds a line break, put it in double quotes."
        )
    return raw


def _swallowing_row(cells: pl.DataFrame, separator: str) -> int | None:
    """The first row in which two stray quotes may have joined whole rows into one cell."""
    if not 1 < cells.width <= _WIDEST_CHECKED:
        return None
    # In prose, a space follows a comma.
    text, further = rf"[^{separator}\n]*", rf"(?:[{separator}](?:[^ {separator}\n][^{separator}\n]*)?)"
    found: list[int] = []
    for index, column in enumerate(cells):
        if column.str.contains("\n", literal=True).any():
            first, whole, last = (
                f"{text}{further}{{{n}}}" for n in (cells.width - 1 - index, cells.width - 1, index)
            )
            found += (
                column.str.contains(rf"^{first}\n(?:(?:{whole}|\r?)\n)*{last}$").arg_true().head(1).to_list()
            )
    return min(found) + 1 if found else None


def _top(text: str, separator: str) -> list[Row]:
    """The first records, as far as they can be read."""
    found: list[Row] = []
    with suppress(InputError):
        found.extend(islice(_records("", text, separator), 4 * _HEADER_ROWS))
    return found


def _separator(head: str) -> str:
    """The one that gives a header of known names, and then rows of one width."""

    def score(separator: str) -> tuple[int, int]:
        rows = _top(head, separator)
        index = _header_index(rows)
        if index is None or len(rows[index]) < 2:
            return 0, 0
        return _known_names(rows[index]), sum(len(row) == len(rows[index]) for row in rows[index:])

    return max(_SEPARATORS, key=score)


def _regular(file: InputFile, separator: str) -> pl.DataFrame | None:
    """The cells, if the file is strict CSV of one width. polars would misread stray quotes in silence."""
    top = _top(file.head_text, separator)
    if not top or not file.encoding.startswith("utf-8"):
        return None
    limits.check_width(str(file.path), len(top[0]))
    cell = rf'(?:"[^"]*+(?:""[^"]*+)*+"|[^"\r\n{separator}]*+)'
    row = rf"{cell}(?:[{separator}]{cell}){{{len(top[0]) - 1}}}"
    # Without the branch that never matches, Python 3.11.2 keeps part of the row that failed.
    whole_rows, parts, rest = re.compile(rf"(?:{row}\r?\n|(?!))*+".encode()), [], b""
    # In blocks, so that the file is never in memory beside its cells.
    with file.path.open("rb") as opened:
        opened.seek(3 if file.encoding == "utf-8-sig" else 0)
        while block := opened.read(_BLOCK):
            content = rest + block + b"\n" * (not opened.peek(1) and not block.endswith(b"\n"))
            end = _plain_rows_end(content, separator, len(top[0]))
            end = whole_rows.match(content, end).end()  # type: ignore[union-attr]
            content, rest = content[:end], content[end:]
            if len(rest) > _LONGEST_ROW:
                return None
            try:
                parts += [_block(content, separator, len(top[0]))] if content else []
            except pl.exceptions.PolarsError:
                return None
    return pl.concat(parts) if parts and not rest.strip(b"\r\n") else None


def _plain_rows_end(content: bytes, separator: str, width: int) -> int:
    """Where the whole rows end, if none has a quote or a carriage return and all have that width; else 0."""
    if b'"' in content or b"\r" in content or len(mark := separator.encode()) > 1:
        return 0
    marks = content.translate(None, bytes(set(range(256)) - {*mark, *b"\n"}))
    marks = marks[: marks.rfind(b"\n") + 1]
    return content.rfind(b"\n") + 1 if marks == (mark * (width - 1) + b"\n") * (len(marks) // width) else 0


def _block(content: bytes, separator: str, width: int) -> pl.DataFrame:
    # Under a header of its own, a first row that is blank or starts with a byte order mark stays as it is.
    header = separator.join(map(str, range(width))).encode() + b"\n"
    cells = pl.read_csv(header + content, infer_schema=False, separator=separator)
    return pl.DataFrame([intern_long(column) for column in cells])


def _irregular(name: str, text: str, separator: str, short: list[int]) -> pl.DataFrame:
    """The cells of any file. The numbers of rows that end early are added to `short`."""
    top = _top(text, separator)
    index = _header_index(top)
    width = len(top[index]) if index is not None else None
    records, parts = enumerate(_records(name, text, separator), 1), []
    while batch := list(islice(records, _BATCH)):
        for row, record in batch:
            if width is None or row <= (index or 0):
                continue
            if len(record) < width:
                short.append(row)
            elif any(cell and cell.strip() for cell in record[width:]):
                if not _known_names(top[index or 0]):
                    raise InputError(f"{name}: {NO_TABLE}")
                shown = "a tab" if separator == "\t" else f'"{separator}"'
                raise InputError(
                    f"{name}, row {row}: has {len(record)} cells where the header has {width}. "
                    f"Put double quotes around any cell that holds {shown}."
                )
        limits.check_width(name, width or max(len(record) for _, record in batch))
        columns = zip_longest(*(record[:width] for _, record in batch))
        texts = (pl.Series(str(at), cells, dtype=pl.String) for at, cells in enumerate(columns))
        parts.append(pl.DataFrame([intern_long(cells) for cells in texts]))
    return pl.concat(parts, how="diagonal") if parts else pl.DataFrame()


def _records(name: str, text: str, separator: str) -> Iterator[Row]:
    """Unlike the csv module's, this keeps stray quotes, has no global limit, and tells "" from no value."""
    end = rf"([{separator}]|\r\n|\n|\r|\Z)"
    cell = re.compile(rf'(?: *"([^"]*+(?:""[^"]*+)*+)" *|([^\r\n{separator}]*+)){end}')
    simple_line = re.compile(r'([^"\r\n]*+)(?:\r\n|\n|\r|\Z)')
    at, row = 0, 0
    while at < len(text):
        row += 1
        if line := simple_line.match(text, at):
            at = line.end()
            yield [part or None for part in line[1].split(separator)]
            continue
        record: list[str | None] = []
        for match in cell.finditer(text, at):
            quoted, bare, after = match.groups()
            if bare and bare.lstrip(" ").startswith('"') and bare.count('"') % 2:
                raise InputError(
                    f"{name}, row {row}: the quote that opens cell {len(record) + 1} ({bare[:30]}) is not "
                    'closed at the end of a cell. Close it, and write a quote inside a cell as two ("").'
                )
            record.append(quoted.replace('""', '"') if quoted is not None else bare or None)
            if after != separator:
                at = match.end()
                break
        yield record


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


def read_workbook(path: Path, sheet: str | None = None) -> RawTable:
    import fastexcel

    try:
        with limits.open_archive(path) as archive:
            _check_extents(path, archive)
        book = fastexcel.read_excel(path.read_bytes())
        if sheet is not None:
            return _from_grid(f"{path}#{sheet}", _cells(path, book, _named(path, book, sheet)))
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
    return sum((letter - 64) * 26**index for index, letter in enumerate(letters.upper()[::-1][:6]))


def _named(path: Path, book: "ExcelReader", wanted: str) -> str:
    for name in sorted(book.sheet_names, key=lambda name: name != wanted):
        if name.strip().lower() == wanted.strip().lower():
            return name
    raise InputError(f'{path}: has no sheet "{wanted}". Its sheets are {listed(book.sheet_names)}.')


def _only_table(path: Path, book: "ExcelReader") -> RawTable:
    scores = {}
    for name in book.sheet_names:
        sheet = book.load_sheet(name, header_row=None, n_rows=_HEADER_ROWS, dtypes="string")
        top = sheet.to_polars().rows()
        index = _header_index(top)
        if index is not None and sheet.visible == "visible":
            scores[name] = _known_names(top[index]) if index + 1 < len(top) else 0
    if not scores:
        raise InputError(f"{path}: has no rows on any visible sheet.")
    best = [name for name, score in scores.items() if score > 2 or score == max(scores.values())]
    if len(best) > 1:
        raise SeveralTablesError(
            f"{path}: the sheets {listed(best)} could each be the table. Name the one to read, as in "
            f"'{path}#{best[0]}'. Give the file once for each sheet to read several.",
            [f"{path}#{name}" for name in sorted(best, key=lambda name: -scores[name])],
        )
    raw = _from_grid(str(path), _cells(path, book, best[0]))
    if others := [name for name in scores if name != best[0]]:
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


def _sheet_xml(path: Path, index: int) -> bytes:
    """The part that holds that sheet; empty where the workbook is laid out in an unusual way."""
    with limits.open_archive(path) as archive, suppress(KeyError, IndexError):
        wanted = _SHEET.findall(archive.read("xl/workbook.xml"))[index]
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
