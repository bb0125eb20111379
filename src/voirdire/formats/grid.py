"""From the cells of a sheet or a CSV file to a table: finds the header and drops what surrounds the rows."""

import re
from collections.abc import Sequence

import polars as pl

from voirdire.errors import InputError
from voirdire.formats.raw import Raw, check_width, safe_name
from voirdire.formats.vocabulary import is_known
from voirdire.table.scale import as_number
from voirdire.table.schema import ROW
from voirdire.text import listed

TOP = 30
_TOTAL = re.compile(r"(?:grand )?(?:totals?|averages?|avg|mean|sum)(?: scores?)?:?", re.IGNORECASE)

Row = Sequence[str | None]


def _filled(row: Row) -> list[str]:
    return [cell.strip() for cell in row if cell and cell.strip()]


def known_names(row: Row) -> int:
    return len({cell for cell in _filled(row) if is_known(cell)})


def header_place(rows: Sequence[Row]) -> int | None:
    """Which of the first rows is the header. Titles above it are narrower, or name no column."""
    cells = [_filled(row) for row in rows]
    widest = max(map(len, cells), default=0)
    if not widest:
        return None
    known = [0 if any(as_number(c) is not None for c in row) else known_names(row) for row in cells]
    first = next(at for at, row in enumerate(cells) if len(row) > widest / 2 or known_names(row) > 1)
    below = cells[first + 1] if first + 1 < len(cells) else []
    if len(below) > len(cells[first]) and known[first + 1] and len(set(below)) < len(below):
        # The upper row of a header in two rows, such as Judge and Human over the same criteria.
        return first + 1
    best = known.index(max(known))
    is_title = best < first or len(cells[first]) < len(cells[best]) or not known_names(cells[first])
    # Further down, a lone known word is more likely a cell, such as a system called Human.
    return best if is_title and known[best] > (0 if best < first else 1) else first


def from_grid(name: str, grid: pl.DataFrame) -> Raw:
    """`grid` has a String column for each of the file's, and a row for each of its rows."""
    check_width(name, grid.width)
    grid = grid.with_row_index(ROW, 1)
    blank = pl.all_horizontal(~pl.exclude(ROW).str.contains(r"\S").fill_null(False))
    if grid.width > 1 and (drop := grid.select(blank).to_series()).any():
        grid = grid.filter(~drop)
    top = grid.head(TOP).drop(ROW).rows()
    place = header_place(top)
    if place is None:
        raise InputError(f"{name}: has no rows.")
    raw = Raw(name, grid.slice(place + 1), is_grid=True)
    if not known_names(top[place]) and (graded := [c for c in _filled(top[place]) if _is_grade(c)]):
        raise raw.error(
            f"holds values ({listed(graded, 3)}) where column names should be. "
            "Add a header row, such as item,verdict,label.",
            grid[ROW][place],
        )
    if place:
        raw.note(f"the header is row {grid[ROW][place]}; the rows above it were passed over.")
    _drop_repeated_headers(raw, top[place])
    _drop_footer(raw)
    _name_columns(raw, _headings(top[place], top[place - 1] if place else ()))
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


def _name_columns(raw: Raw, names: list[str]) -> None:
    columns: dict[str, pl.Series] = {}
    for place, (name, old) in enumerate(zip(names, raw.columns, strict=True), 1):
        cells = raw.frame[old]
        if not name and not cells.str.contains(r"\S").any():
            continue
        name = safe_name(name) or f"unnamed_{place}"
        if name in columns and not cells.equals(columns[name]):
            raise raw.error(
                f'column {place} is called "{name}", as an earlier one is, and holds other cells. '
                "Rename or delete one."
            )
        columns[name] = cells
    raw.frame = pl.DataFrame({**columns, ROW: raw.frame[ROW]})


def _drop_repeated_headers(raw: Raw, header: Row) -> None:
    """Files that were joined end to end."""
    named = [(old, cell) for old, cell in zip(raw.columns, header, strict=True) if cell]
    again = raw.frame.select(
        pl.all_horizontal(pl.col(old).is_in([cell, f"\ufeff{cell}"]).fill_null(False) for old, cell in named)
    ).to_series()
    if len(named) > 1 and again.any():
        raw.note(f"the header comes again in row {raw.frame[ROW].filter(again)[0]}; repeats were left out.")
        raw.frame = raw.frame.filter(~again)


def _drop_footer(raw: Raw) -> None:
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
