"""Data and rubrics that are Python objects, and messages in Python's spelling."""

import json
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import voirdire
from tests.formats.reading import refusal, saved
from voirdire import InputError
from voirdire.formats import input_info, read_rubric

MIXED = ["Gives a date.", {"criterion": "Is rude.", "weight": -2}]
ENTRIES = [{"criterion": "Gives a date.", "weight": 1}, MIXED[1]]
ROWS = [{"prompt": "When?", "response": "Friday."}]
LOOP = {"criteria": []}
LOOP["criteria"].append(LOOP)


@pytest.mark.parametrize(
    "rubric",
    [
        MIXED,
        tuple(MIXED),
        {"criteria": MIXED},
        pl.DataFrame(ENTRIES),
        pl.LazyFrame(ENTRIES),
        pd.DataFrame(ENTRIES),
        read_rubric(MIXED),
        [ROWS[0] | entry for entry in ENTRIES],
        pl.DataFrame([ROWS[0] | entry for entry in ENTRIES]),
    ],
)
def test_a_rubric_may_be_an_object(rubric):
    table = voirdire.load(ROWS, rubric=rubric)
    assert table.cases.select("criterion", "weight").rows() == [("Gives a date.", 1), ("Is rude.", -2)]
    assert table.inputs[0] == input_info(rubric)
    assert (table.inputs[0].name, table.inputs[0].format) == ("the rubric", "rubric")


def test_a_list_is_read_as_its_json_is():
    tree = [{"name": "tone", "points": 3, "criteria": ("Is kind.", {"Is short.": 2})}, *MIXED]
    assert read_rubric(tree).criteria == read_rubric(saved(json.dumps(tree), "r.json")).criteria
    assert input_info(tree).sha256 != input_info(MIXED).sha256


def test_an_audit_grades_by_a_listed_rubric():
    report = voirdire.audit(
        ROWS, lambda case: "date" in case.criterion, rubric=MIXED, only="coverage", store=None
    )
    assert voirdire.load(report).scores()["score"].to_list() == [1]


@pytest.mark.parametrize(
    ("rubric", "cause"),
    [
        (3.14, "its type is float. Give a path"),
        ({"Is kind."}, "its type is set"),
        ([], "holds no criteria"),
        ({}, "holds no criteria"),
        (["Is kind.", 3], "entry 2: its type is int"),
        ([["Is kind."]], "entry 1: its type is list"),
        (["Is kind.", None], "entry 2: is empty"),
        (["Is kind.", {}], "entry 2: is empty"),
        ([{"criterion": ["Is kind."]}], "entry 1: the criterion has no text"),
        ([{"criterion": "Is kind.", "weight": [1]}], "not a finite number"),
        ([{"criterion": object()}], "value of type object"),
        ([LOOP], "levels deep"),
        (pl.DataFrame({"x": [1]}), "no column of criteria"),
    ],
)
def test_anything_else_is_no_rubric(rubric, cause):
    with pytest.raises(InputError, match=f"^the rubric.*{cause}"):
        voirdire.load(ROWS, rubric=rubric)


@pytest.mark.parametrize("data", [3.14, [3.14], None, b"a,b"])
def test_anything_else_is_no_data(data):
    with pytest.raises(InputError, match=r"cannot be read\. Give a path"):
        voirdire.load(data)


def test_a_folder_has_one_hash(data):
    folder = data / "ruverbench"
    assert input_info(folder).sha256 == voirdire.load(folder).inputs[0].sha256


def test_a_hidden_file_does_not_change_the_hash_of_a_folder():
    saved("criterion\nIs kind.\n", "folder/r.csv")
    before = input_info("folder")
    Path("folder/.DS_Store").write_text("x")
    assert input_info("folder") == before


@pytest.mark.parametrize(
    ("content", "options", "advice"),
    [
        ("item,label,score,grade\n1,1,1,1\n", {}, 'columns={"verdict": "score"}'),
        ("item,verdict,label\n1,met,met\n2,met,maybe\n", {}, 'values={"maybe": "null"}'),
        ("item,verdict\n1,met\n1,unmet\n", {}, 'columns={"trial": "auto"}'),
        ("item,verdict\n1,met\n", {"format": "x"}, '`format=` "x" is not known'),
    ],
)
def test_advice_is_spelled_for_python(content, options, advice):
    message = refusal(content, **options)
    assert advice in message and "--" not in message
