"""Sheets and frames as people fill them in."""

import pandas as pd
import polars as pl
import pytest
from xlsxwriter import Workbook

from tests.formats.reading import cells, read, refusal, said, saved
from voirdire import InputError
from voirdire.formats import load
from voirdire.formats.containers import grids


@pytest.mark.parametrize("left", [0, 2])
def test_a_merged_cell_holds_for_each_of_its_rows(left):
    with Workbook("book.xlsx") as book:
        book.add_worksheet("empty")
        sheet = book.add_worksheet()
        sheet.write_row(1, left, ["criterion", "weight", "item", "verdict"])
        for column, value in enumerate(("Tone", "3")):
            sheet.merge_range(2, left + column, 3, left + column, value)
        sheet.write_row(2, left + 2, [1, "met"])
        sheet.write_row(3, left + 2, [2, "unmet"])
    assert cells(load("book.xlsx"), "item criterion weight") == [("1", "Tone", 3), ("2", "Tone", 3)]


def test_a_response_written_once_is_about_all_of_its_criteria():
    table = read("item,response,criterion,verdict\n1,Hi,a,met\n1,,b,unmet\n2,Yo,a,met\n2,,a,unmet\n")
    assert cells(table, "response") == [("Hi",), ("Hi",), ("Yo",), (None,)]


def test_criteria_with_a_measurements_word_in_their_name():
    table = read("id,gives_date,no_hallucination,tone,turn_id,total\n1,1,0,1,0,2\n2,0,1,1,1,2\n")
    assert set(table.cases["criterion"]) == {"gives_date", "no_hallucination", "tone"}
    assert '"total" through, as measurements' in said(table)


@pytest.mark.parametrize(
    ("heading", "flag"),
    [("Final grade", "Final grade"), ("total", "total"), ("score", "score"), ("all_in_all", "All in all")],
)
def test_overall_names_a_column_by_its_heading(heading, flag):
    table = read(f"id,clarity,tone,{heading}\n1,4,2,3\n2,1,5,4\n", overall=flag)
    assert sorted(cells(table, "criterion_id verdict"))[2:4] == [("overall", "3"), ("overall", "4")]


@pytest.mark.usefixtures("shell")
def test_percentages_and_numbered_winners():
    assert cells(read("id,score\n1,80%\n2,55 %\n"), "verdict scale") == [("80", "0-100"), ("55", "0-100")]
    pairs = "id,response_1,response_2,winner\n1,x,y,1\n2,x,z,{}\n"
    assert cells(read(pairs.format(2)), "verdict") == [("a",), ("b",)]
    assert "--value 0=VALUE --value 1=VALUE" in refusal(pairs.format(0))


def test_false_in_the_error_column_is_no_error():
    assert not read("id,verdict,error\n1,met,False\n2,unmet,None\n").warnings


def test_odd_pandas_objects():
    assert cells(
        load(pd.Series(pd.array([0.1, 0.7], dtype="Float32"), index=["x", "y"], name="score")), "item verdict"
    ) == [
        ("x", "0.1"),
        ("y", "0.7"),
    ]


def test_rows_that_span_the_blocks_of_a_large_file(monkeypatch):
    rows = "\ufeffid,response,verdict\n" + "\n".join(f'{i},"é {i},\n""x""",met' for i in range(12))
    for size in (7, 19, 64):
        monkeypatch.setattr(grids, "_BLOCK", size)
        monkeypatch.setattr(grids, "_irregular", None)
        assert cells(read(rows), "response") == [(f'é {i},\n"x"',) for i in range(12)]


def test_a_damaged_parquet_file_prints_nothing_of_its_own(capfd, shell):
    pl.DataFrame({"item": ["a", "b"] * 9, "verdict": [1, 0] * 9}).write_parquet(
        path := saved("", "t.parquet"), compression="uncompressed"
    )
    whole, panicked = path.read_bytes(), False
    for at in range(4, len(whole) - 8, 3):
        try:
            load(saved(whole[:at] + b"\x7f" + whole[at + 1 :], "t.parquet"))
        except InputError as error:
            if panicked := isinstance(error.__cause__, pl.exceptions.PanicException):
                break
    assert panicked
    assert not capfd.readouterr().err
