import csv
from pathlib import Path

import openpyxl
import pytest

from tests.label.rows import CHAT, graded, pairs, read_csv, write
from voirdire.commands.label.session import open_session
from voirdire.formats import load
from voirdire.options import ReadOptions


@pytest.mark.parametrize(
    ("rows", "label"),
    [
        (graded(), "met"),
        (graded(response=CHAT), "met"),
        (graded(3, response="long " * 9000), "met"),
        (pairs(), "b"),
    ],
    ids=["plain", "chat", "long", "pairs"],
)
def test_a_half_filled_sheet_labels_the_rows_that_the_page_would_show(cli, rows, label):
    assert cli("label", write(rows), "--budget", 8, "--seed", 3, "--out", "sheet.csv").status == 0
    sheet = read_csv("sheet.csv")
    assert [row["label"] for row in sheet] == [""] * 8
    assert not {"verdict", "rationale", "judge"} & set(sheet[0])
    assert sum(1 / float(row["label_probability"]) for row in sheet) == pytest.approx(len(rows))
    with Path("sheet.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(sheet[0]))
        writer.writeheader()
        writer.writerows([*(row | {"label": label} for row in sheet[:4]), *sheet[4:]])
    table = load("data.jsonl", ReadOptions(labels=["sheet.csv"]))
    page = open_session(load("data.jsonl"), Path("labels.csv"), "ann", 8, 3)
    assert table.labels["case"].to_list() == sorted(page.sample.cases["case"][:4])
    assert table.cases.height == len(rows)


def test_a_workbook_holds_no_formula_hides_the_system_and_reads_back(cli):
    assert cli("label", write(graded()), "--budget", 8, "--out", "sheet.xlsx").status == 0
    book = openpyxl.load_workbook("sheet.xlsx")
    sheet = book.active
    header = {cell.value: cell for cell in sheet[1]}
    assert all(cell.data_type != "f" for row in sheet for cell in row)
    hidden = [range(c.min, c.max + 1) for c in sheet.column_dimensions.values() if c.hidden]
    assert any(header["system"].column in columns for columns in hidden)
    for row in (2, 3, 4):
        sheet.cell(row, header["label"].column, "yes")
    book.save("sheet.xlsx")
    assert load("data.jsonl", ReadOptions(labels=["sheet.xlsx"])).labels["label"].to_list() == [1.0] * 3


@pytest.mark.parametrize(("name", "message"), [("mine.csv", "may hold labels"), ("sheet.pdf", ".xlsx")])
def test_a_sheet_overwrites_nothing(cli, name, message):
    Path("mine.csv").write_text("precious")
    ran = cli("label", write(graded()), "--out", name)
    assert (ran.status, message in ran.err, Path("mine.csv").read_text()) == (2, True, "precious")
