"""The files of a report's folder: its cases as CSV, and each figure's data as CSV and plot as SVG."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import IO

import polars as pl

from voirdire.findings import Figure, Finding, Listing
from voirdire.report.cases.lists import CaseList, Kind, joined
from voirdire.report.own_files import OwnFiles
from voirdire.report.svg import to_svg
from voirdire.report.tabular import data_of
from voirdire.table.cells import as_text
from voirdire.table.packing import in_slices
from voirdire.table.text import text_hash
from voirdire.table.writing import csv_text, escape_formulas, unescape_formulas

PAGE = "report.html"
JSON = "report.json"
MARKDOWN = "report.md"
TABLE = "table.parquet"
FIGURES = "figures"
_LONGEST_PART = 44
_BATCH_BYTES = 8_000_000


def named_figures(findings: Iterable[Finding]) -> dict[str, tuple[Figure, str | None]]:
    """Each figure and its judge, under a file stem that is safe anywhere and the same in every run."""
    named: dict[str, tuple[Figure, str | None]] = {}
    uses: dict[str, int] = {}
    for finding in findings:
        for figure in finding.figures:
            parts = (finding.check, finding.judge, finding.scale, figure.title or figure.kind)
            stem = "_".join(_slug(part) for part in parts if part)
            uses[stem] = uses.get(stem, 0) + 1
            # No slug holds two hyphens in a row, so this can't be another figure's name.
            named[stem if uses[stem] == 1 else f"{stem}--{uses[stem]}"] = figure, finding.judge
    return named


def files_of(stem: str, figure: Figure, judge: str | None) -> dict[str, str]:
    """The text of each of a figure's files, by name."""
    texts = {f"{stem}.csv": csv_text(*data_of(figure))}
    if not isinstance(figure, Listing):
        texts[f"{stem}.svg"] = to_svg(figure, judge)
    return texts


def _slug(text: str) -> str:
    slug = "-".join(re.findall("[a-z0-9]+", text.lower().replace("'", "")))
    if slug and len(slug) <= _LONGEST_PART and not any(c.isalpha() and not c.isascii() for c in text):
        return slug
    # Names that differ only in what was cut must stay apart.
    return f"{slug[: _LONGEST_PART - 7].rstrip('-')}-{text_hash(text)[:6]}".lstrip("-")


def save_figures(findings: Iterable[Finding], own: OwnFiles) -> None:
    texts = {
        name: text
        for stem, each in named_figures(findings).items()
        for name, text in files_of(stem, *each).items()
    }
    own.replace({name: partial(_write_text, text) for name, text in texts.items()})


def save_cases(lists: Sequence[CaseList], own: OwnFiles) -> dict[Kind, str]:
    """Write a CSV file for each kind of case that there is, and return their names."""
    kinds = {f"{each.kind.stem}.csv": each.kind for each in lists if each.kind.stem}
    written = own.replace(
        {
            name: partial(_write_cases, [each for each in lists if each.kind is kind])
            for name, kind in kinds.items()
        }
    )
    return {kind: written[name] for name, kind in kinds.items()}


def read_flips(folder: Path) -> pl.DataFrame | None:
    """Return the flips that `diff` saved in that folder, unless they are gone or were edited."""
    path = OwnFiles(folder).find(f"{Kind.FLIP.stem}.csv")
    if path is None:
        return None
    return pl.DataFrame([unescape_formulas(c) for c in pl.read_csv(path.read_bytes(), infer_schema=False)])


def _write_text(text: str, file: IO[bytes]) -> None:
    file.write(text.encode(errors="replace"))


def _write_cases(lists: Sequence[CaseList], file: IO[bytes]) -> None:
    frame = joined(lists)
    # A row repeats its case's texts, so the file may be far larger than the table in memory.
    size = sum(int(c.str.len_bytes().cast(pl.Int64).sum()) for c in frame if c.dtype == pl.String)
    file.write(csv_text(frame.columns, []).encode())
    parts = frame.iter_slices(max(1, _BATCH_BYTES * frame.height // (size + 1)))
    # Lists of one kind come from one table, and so share its store.
    for part in (lists[0].texts.unpacked(few) for some in parts for few in in_slices(some)):
        safe = pl.DataFrame([escape_formulas(as_text(cells)) for cells in part])
        file.write(safe.write_csv(include_header=False).encode())
