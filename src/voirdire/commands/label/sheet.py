"""The sample as a spreadsheet: writing one, and going on from a filled one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from voirdire.checks.builders import excerpt
from voirdire.commands.label.session import Session, shown_note
from voirdire.errors import InputError
from voirdire.files import replacing, write_text
from voirdire.table.chat import render
from voirdire.table.sampling import Sample
from voirdire.table.scale import Scale
from voirdire.table.schema import RESPONSE_TEXTS
from voirdire.table.writing import csv_text

# The column from which a later run learns how to go on.
DRAWN_WITH = "drawn_with"
_TEXTS = ("prompt", *RESPONSE_TEXTS, "reference", "criterion")
# A spreadsheet's cell holds 32,767 characters.
_LONGEST_CELL = 32_000
_LONGEST_GRADE = 20


def write_sheet(session: Session, path: Path, annotator: str | None, filled: Mapping[int, str]) -> list[str]:
    """Write the session's rows, with the labels in `filled`, and return any warnings."""
    sample, budget = session.sample, session.budget
    kind = path.suffix.lower()
    if kind not in (".csv", ".xlsx"):
        raise InputError(f"{path}: a sheet is a .csv or an .xlsx file. Give --out such a name.")
    if path.exists():
        raise InputError(f"{path} exists, and may hold labels. Delete it, or give --out another name.")
    cases = sample.cases.head(budget)
    texts = {c: [render(cell) for cell in cases[c]] for c in _TEXTS if cases[c].null_count() < budget}
    texts |= {name: _as_prose(cases[name]) for name in session.show}
    columns: dict[str, list[Any]] = {
        **dict(_shown(cases[name], column) for name, column in texts.items()),
        "scale": cases["scale"].to_list(),
        "label": [filled.get(index) for index in range(budget)],
        "annotator": [annotator] * budget,
        "label_probability": list(sample.probabilities(list(range(budget))).values()),
        **{name: cases[name].to_list() for name in sample.key_columns},
        **{name: [cell] * budget for name, cell in sample.marks.items()},
        DRAWN_WITH: [f"voirdire seed={sample.seed} budget={budget}{shown_note(session.show)}"] * budget,
    }
    if kind == ".csv":
        # The byte order mark tells a spreadsheet that the file is UTF-8.
        write_text(path, "\ufeff" + csv_text(list(columns), zip(*columns.values(), strict=True)))
    else:
        _write_workbook(columns, [*sample.key_columns, DRAWN_WITH], path)
    cut = sum(len(text) > _LONGEST_CELL for column in texts.values() for text in column)
    warning = f"{cut:,} texts are too long for a cell and lack their middle. The page shows them whole."
    return [warning] if cut else []


def _as_prose(cells: pl.Series) -> list[str]:
    """Return a further column's texts, led by its name where loading could take them for grades or rows."""
    texts = [render(cell) for cell in cells.cast(pl.String)]
    is_prose = all(len(text) > _LONGEST_GRADE and text.lstrip()[:1].isalpha() for text in texts if text)
    return texts if is_prose else [text and f"({cells.name}) {text}" for text in texts]


def _shown(cells: pl.Series, texts: list[str]) -> tuple[str, list[str]]:
    """Return a text column's name and cells.

    Only a text that is the table's own keeps its name. A further column never does, as a column that comes
    back in a file of labels is withheld from judges.
    """
    fitted = [excerpt(text, _LONGEST_CELL) for text in texts]
    is_own = cells.name in _TEXTS and fitted == cells.fill_null("").to_list()
    return cells.name if is_own else f"{cells.name}_shown", fitted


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
            width = 50 if name in _TEXTS or name.endswith("_shown") else 16
            # The keys name the system, which the annotator should not know.
            sheet.set_column(column, column, width, look, {"hidden": name in keys})
            sheet.write_string(0, column, name, bold)
            for row, cell in enumerate(cells, 1):
                if cell:
                    (sheet.write_string if isinstance(cell, str) else sheet.write_number)(row, column, cell)


def earlier_labels(labels: pl.DataFrame, sample: Sample, annotator: str | None) -> dict[int, str]:
    """Return this annotator's randomly picked labels by index, if they are the start of this sample."""
    labels = labels.filter(
        pl.col("label_probability").is_not_null(), pl.col("annotator").eq_missing(annotator)
    )
    indices = sample.cases.select("case", "scale").with_row_index("index")
    rows = indices.join(labels.select("case", "label"), on="case", maintain_order="left")
    # Some rows may have been left blank, but the labels of another seed would lie all over the order.
    if rows.is_empty() or 2 * rows.height <= rows["index"][-1]:
        return {}
    return {
        index: str(Scale.parse(scale).show(label))
        for index, scale, label in rows.select("index", "scale", "label").iter_rows()
    }
