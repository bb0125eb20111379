"""The sample as a spreadsheet with a blank label column."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from voirdire.checks.examples import excerpt
from voirdire.commands.label.sample import Sample
from voirdire.errors import InputError
from voirdire.files import replacing, write_text
from voirdire.formats.csv_out import csv_text
from voirdire.table.chat import render
from voirdire.table.schema import RESPONSE_TEXTS

_TEXTS = ("prompt", *RESPONSE_TEXTS, "reference", "criterion")
# A spreadsheet's cell holds 32,767 characters.
_LONGEST_CELL = 32_000


def write_sheet(
    sample: Sample, budget: int, path: Path, annotator: str | None, filled: Mapping[int, str]
) -> list[str]:
    """Write the first `budget` rows of the sample, with the labels in `filled`, and return any warnings."""
    kind = path.suffix.lower()
    if kind not in (".csv", ".xlsx"):
        raise InputError(f"{path}: a sheet is a .csv or an .xlsx file. Give --out such a name.")
    if path.exists():
        raise InputError(f"{path} exists, and may hold labels. Delete it, or give --out another name.")
    cases = sample.cases.head(budget)
    texts = {c: [render(cell) for cell in cases[c]] for c in _TEXTS if cases[c].null_count() < budget}
    columns: dict[str, list[Any]] = {
        **dict(_shown(cases[name], column) for name, column in texts.items()),
        "scale": cases["scale"].to_list(),
        "label": [filled.get(place) for place in range(budget)],
        "annotator": [annotator] * budget,
        "label_probability": list(sample.probabilities(list(range(budget))).values()),
        **{name: cases[name].to_list() for name in sample.key_columns},
    }
    if kind == ".csv":
        # The mark tells a spreadsheet that the file is UTF-8.
        write_text(path, "\ufeff" + csv_text(list(columns), zip(*columns.values(), strict=True)))
    else:
        _write_workbook(columns, sample.key_columns, path)
    cut = sum(len(text) > _LONGEST_CELL for column in texts.values() for text in column)
    return (
        [f"{cut:,} texts are too long for a cell and lack their middle. The page shows them whole."]
        if cut
        else []
    )


def _shown(cells: pl.Series, texts: list[str]) -> tuple[str, list[str]]:
    """A column of text. One that differs from the table's is renamed, or loading would see a conflict."""
    fitted = [excerpt(text, _LONGEST_CELL) for text in texts]
    return cells.name if fitted == cells.fill_null("").to_list() else f"{cells.name}_shown", fitted


def _write_workbook(columns: dict[str, list[Any]], keys: list[str], path: Path) -> None:
    from xlsxwriter import Workbook

    with replacing(path) as scratch, scratch.open("wb") as file, Workbook(file, {"in_memory": True}) as book:
        sheet = book.add_worksheet("labels")
        wrapped = book.add_format({"text_wrap": True, "valign": "top", "num_format": "@"})
        plain = book.add_format({"valign": "top"})
        bold = book.add_format({"bold": True})
        sheet.freeze_panes(1, 0)
        for column, (name, cells) in enumerate(columns.items()):
            look = plain if name == "label_probability" else wrapped
            # The keys name the system, which the annotator should not know.
            sheet.set_column(
                column,
                column,
                50 if name.removesuffix("_shown") in _TEXTS else 16,
                look,
                {"hidden": name in keys},
            )
            sheet.write_string(0, column, name, bold)
            for row, cell in enumerate(cells, 1):
                if cell:
                    (sheet.write_string if isinstance(cell, str) else sheet.write_number)(row, column, cell)
