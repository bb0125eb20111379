"""The sample of rows to label: drawing it, writing it as a spreadsheet, and going on from a filled one."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from voirdire.checks.builders import excerpt
from voirdire.errors import InputError
from voirdire.files import replacing, write_text
from voirdire.stats.estimate import Floats
from voirdire.stats.sequential import inclusion_probabilities, random_bits, stratified_order
from voirdire.table.chat import render
from voirdire.table.scale import Scale
from voirdire.table.schema import CASE_KEY, RESPONSE_TEXTS
from voirdire.table.scoring import unit_value
from voirdire.table.table import Table
from voirdire.table.writing import csv_text

DEFAULT_BUDGET = 100

# Guesses at how much likelier a verdict is to be wrong. A bad guess costs precision and adds no bias.
_DOUBTED = 3.0
_RARE = 4.0
# A binary verdict is rare where it makes up less than this share of the verdicts.
_RARE_BELOW = 0.25


@dataclass(frozen=True, eq=False)
class Sample:
    """Every case that may be labelled, in the order of labelling. A row is known by its index in that order.

    `risk` is each row's relative chance of being picked.
    """

    cases: pl.DataFrame
    risk: Floats
    seed: int

    def __len__(self) -> int:
        return self.cases.height

    @cached_property
    def key_columns(self) -> list[str]:
        return [column for column in CASE_KEY if self.cases[column].null_count() < len(self)]

    @cached_property
    def fingerprint(self) -> str:
        """A digest that changes whenever an index would come to mean another case."""
        keys = self.cases.select(*self.key_columns, "scale").write_csv(include_header=False)
        return blake2b(keys.encode(), digest_size=6).hexdigest()

    def describe(self, budget: int) -> str:
        if budget == len(self):
            return f"The sample is all {budget:,} rows, in random order."
        how = "mildly favouring those likely to be misjudged" if np.ptp(self.risk) else "all equally likely"
        return f"The sample is {budget:,} of {len(self):,} rows, picked at random, {how}."

    def row(self, index: int) -> dict[str, Any]:
        return self.cases.row(index, named=True)

    def probabilities(self, indices: list[int]) -> dict[int, float]:
        """Return, by index, the probability that each of these rows had of being picked among them."""
        picked = np.unique(np.array(indices, dtype=np.intp))
        return dict(zip(picked.tolist(), inclusion_probabilities(self.risk, picked).tolist(), strict=True))

    def is_swapped(self, index: int) -> bool:
        """Whether a pair is shown with b first, so that a side tells nothing of who wrote it."""
        return bool(random_bits(index + 1, self.seed + 1)[-1] & np.uint64(1))


def draw_sample(table: Table, seed: int, *, uniform: bool = False) -> Sample:
    """Order the table's cases for labelling. The order of the rows in the file plays no part."""
    cases = table.cases.sort(CASE_KEY)
    risk = np.ones(cases.height) if uniform else _risk(table)[cases["case"].to_numpy()]
    order = stratified_order(risk, seed)
    return Sample(cases[order], risk[order], seed)


def _risk(table: Table) -> Floats:
    """Weight each case: more where judges, trials or orders disagree, or a binary verdict is the rare one."""
    risk = np.ones(table.cases.height)
    verdicts = table.attach(table.verdicts.select("case", "verdict").drop_nulls(), "scale")
    if verdicts.is_empty():
        return risk
    unit = unit_value(verdicts, "verdict")
    by_case = verdicts.group_by("case").agg(
        doubted=unit.max() - unit.min() >= 0.5,
        met=pl.when(pl.col("scale").first() == "binary").then(unit.mean()),
    )
    share = by_case.select(pl.col("met").mean()).item()
    if share is not None and min(share, 1 - share) < _RARE_BELOW:
        risk[by_case.filter(pl.col("met") == float(share < 0.5))["case"].to_numpy()] = _RARE
    risk[by_case.filter("doubted")["case"].to_numpy()] = _DOUBTED
    return risk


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
        "label": [filled.get(index) for index in range(budget)],
        "annotator": [annotator] * budget,
        "label_probability": list(sample.probabilities(list(range(budget))).values()),
        **{name: cases[name].to_list() for name in sample.key_columns},
    }
    if kind == ".csv":
        # The byte order mark tells a spreadsheet that the file is UTF-8.
        write_text(path, "\ufeff" + csv_text(list(columns), zip(*columns.values(), strict=True)))
    else:
        _write_workbook(columns, sample.key_columns, path)
    cut = sum(len(text) > _LONGEST_CELL for column in texts.values() for text in column)
    warning = f"{cut:,} texts are too long for a cell and lack their middle. The page shows them whole."
    return [warning] if cut else []


def _shown(cells: pl.Series, texts: list[str]) -> tuple[str, list[str]]:
    """Return a text column's name and cells. If they differ from the table's, loading needs another name."""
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
            width = 50 if name.removesuffix("_shown") in _TEXTS else 16
            # The keys name the system, which the annotator should not know.
            sheet.set_column(column, column, width, look, {"hidden": name in keys})
            sheet.write_string(0, column, name, bold)
            for row, cell in enumerate(cells, 1):
                if cell:
                    (sheet.write_string if isinstance(cell, str) else sheet.write_number)(row, column, cell)


def earlier_labels(table: Table, sample: Sample, annotator: str | None) -> dict[int, str]:
    """Return the table's labels by index, if all are this annotator's and are the start of this sample."""
    labels = table.labels
    if labels["label_probability"].null_count() or labels["annotator"].ne_missing(annotator).any():
        return {}
    indices = sample.cases.select("case", "scale").with_row_index("index")
    rows = indices.join(labels.select("case", "label"), on="case", maintain_order="left")
    # Some rows may have been left blank, but the labels of another seed would lie all over the order.
    if rows.is_empty() or 2 * rows.height <= rows["index"][-1]:
        return {}
    return {
        index: str(Scale.parse(scale).show(label))
        for index, scale, label in rows.select("index", "scale", "label").iter_rows()
    }
