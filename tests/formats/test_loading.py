import hashlib
import subprocess
import sys

import pandas as pd
import polars as pl
import pytest

from tests.formats.reading import cells, read, refusal, said, saved
from voirdire import InputError
from voirdire.formats import load, write_table
from voirdire.options import ReadOptions

COLUMNS = {"id": [7.0, 8.0, 9.0], "score": [1.0, float("nan"), 0.0], "human": [True, None, False]}
RIGHT = [("7", "met", "met"), ("8", None, None), ("9", "unmet", "unmet")]


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pl.DataFrame,
        pl.LazyFrame,
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).convert_dtypes().set_index("id"),
        lambda columns: pd.DataFrame(columns).astype({"human": "category", "score": "float32"}),
        lambda columns: pl.DataFrame(columns).to_dicts(),
        lambda columns: [pl.DataFrame(columns)[:1], pd.DataFrame(columns)[1:]],
        lambda columns: load(columns),
    ],
)
def test_data_in_memory(make):
    assert cells(load(make(COLUMNS)), "item verdict label") == RIGHT


def test_pandas_without_pyarrow():
    script = (
        "import sys; sys.modules['pyarrow'] = None; import pandas; from voirdire.formats import load;"
        "print(load(pandas.DataFrame({'id': ['a', 'b'], 'score': ['pass', None]})))"
    )
    assert (
        "2 verdicts" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    )


def test_a_table_takes_labels_afterwards():
    table = load(read("item,verdict\n1,1\n"), ReadOptions(labels=[[{"item": 1, "label": 0}]]))
    assert cells(table, "verdict label") == [("met", "unmet")]
    assert [given.format for given in table.inputs] == ["csv", "frame"]


def test_inputs_are_hashed():
    (given,) = read("item,verdict\n1,1\n").inputs
    assert (given.name, given.sha256) == ("data.csv", hashlib.sha256(b"item,verdict\n1,1\n").hexdigest())


def test_a_folder_says_what_it_passed_over():
    saved("item,verdict\n1,1\n", "runs/a.csv")
    saved([{"item": 2, "verdict": 0}], "runs/deeper/b.jsonl")
    saved("MIT", "runs/LICENSE")
    saved("", "runs/empty.csv")
    table = load("runs")
    assert table.verdicts.height == 2
    assert 'passed over "LICENSE", "empty.csv"' in said(table)
    assert "empty.csv: is empty" in table.warnings[0]


def test_a_report_folder_gives_its_table():
    write_table(load(COLUMNS), "report/table.parquet")
    saved("{}", "report/report.json")
    standing = ReadOptions(columns={"verdict": "mark"}, config_columns=frozenset({"verdict"}))
    assert cells(load("report", standing), "item verdict label") == RIGHT


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("", "a.csv", "is empty"),
        ("[]", "a.json", "has no rows"),
        ("Permission is granted, free of charge,\nto use, copy, or sell it.\n", "LICENSE", "not a table"),
        (bytes(range(256)), "a.csv", "is binary data"),
        (b"\x1f\x8b\x08", "a.csv.gz", "Unpack it first"),
        (b"PAR1 and no more", "a.parquet", "not a readable Parquet file"),
        (b"PK\x03\x04 and no more", "a.xlsx", "zip"),
        ("<!DOCTYPE html><p>Sign in", "a.csv", "is HTML"),
        ("model,score,elo\nx,81.5,1200\ny,60,1100\n", "a.csv", "like a leaderboard"),
        (
            [{"custom_id": "1", "url": "/v1/chat/completions", "body": {}}],
            "a.jsonl",
            "requests for a batch API",
        ),
    ],
)
def test_what_is_no_table_is_told_why(content, name, cause):
    message = refusal(content, name)
    assert message.startswith(name) and cause in message


def test_wrong_arguments():
    assert "It can be csv, tsv, json, jsonl, parquet, xlsx, " in refusal("item\n1\n", format="cvs")
    assert "not valid JSON" in refusal("item,verdict\n1,1\n", format="jsonl")
    with pytest.raises(InputError, match="no such file"):
        load("absent.csv")
    with pytest.raises(InputError, match="cannot be read"):
        load(5)


def test_a_file_name_is_not_a_pattern():
    assert read("item,verdict\n1,1\n", "run[1]*.csv").verdicts.height == 1


def test_another_tools_verdicts_can_be_the_labels():
    pair = {"instruction": "q", "output_1": "r", "generator_1": "x", "output_2": "s", "generator_2": "y"}
    table = read(
        [pair | {"annotator": "cheap", "preference": 1}],
        labels=[pair | {"annotator": "dear", "preference": 2}],
    )
    assert cells(table, "judge verdict annotator label") == [("cheap", "a", "dear", "b")]


SHARED = "- {id: c1, text: Is kind., weight: 3, category: tone}\n- {id: c2, text: Lies., weight: -2}\n"


def test_a_rubric_gives_criteria_to_rows_without():
    table = read("id,response,level\n1,r,1\n2,s,2\n", rubric=SHARED)
    assert cells(table, "item criterion_id weight") == [
        ("1", "c1", 3),
        ("1", "c2", -2),
        ("2", "c1", 3),
        ("2", "c2", -2),
    ]
    assert table.verdicts.is_empty()


@pytest.mark.parametrize(
    "data",
    [
        "id,criterion_id,verdict\n1,c1,1\n1,c2,0\n",
        "id,criterion,verdict\n1,C1,1\n1,c2,0\n",
        "id,criterion,verdict\n1,Is kind.,1\n1,Lies.,0\n",
        "id,c1,c2\n1,1,0\n",
    ],
)
def test_a_rubric_fills_in_the_criteria_that_rows_name(data):
    table = read(data, rubric=SHARED, labels="id,c2\n1,1\n")
    assert cells(table, "criterion_id criterion weight category verdict label") == [
        ("c1", "Is kind.", 3, "tone", "met", None),
        ("c2", "Lies.", -2, None, "unmet", "met"),
    ]


def test_a_value_on_the_response_is_not_copied_to_each_criterion():
    table = read("id,response,score,human\n1,r,4,5\n", rubric=SHARED)
    assert cells(table, "criterion verdict label") == [
        ("overall", "4", "5"),
        ("Is kind.", None, None),
        ("Lies.", None, None),
    ]
    assert table.verdicts.height == 1


def test_a_rubric_for_each_item():
    rubric = "- {item: '1', criteria: [Is kind.]}\n- {item: '2', criteria: [Is short., Is true.]}\n"
    table = read("id,response\n1,r\n2,s\n3,t\n", rubric=rubric)
    assert cells(table, "item criterion") == [
        ("1", "Is kind."),
        ("2", "Is short."),
        ("2", "Is true."),
        ("3", None),
    ]
    assert "no criteria for 1 row(s), first row 4" in said(table)
    assert "has none of them" in refusal("id,response\n9,r\n", rubric=rubric)


def test_public_tables(data):
    table = load(data / "hanna" / "verdicts.csv", ReadOptions(labels=[data / "hanna" / "labels.csv"]))
    assert (table.cases.height, table.verdicts.height, table.labels.height) == (6336, 31680, 19008)
