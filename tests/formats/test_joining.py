"""Files that are about the same cases, and columns that the user names."""

import json

import pytest

from tests.formats.reading import cells, read, refusal, said, saved
from voirdire import InputError
from voirdire.formats import load, write_table
from voirdire.options import ReadOptions


def test_labels_without_ids_go_by_order_and_never_by_an_items_number():
    table = read("item,verdict\n2,met\n1,unmet\n", labels="label\nmet\nunmet\n")
    assert cells(table, "item label") == [("2", "met"), ("1", "unmet")]
    assert "by their order" in said(table)
    table = read("response,verdict\nx,met\ny,met\n", labels="label\nunmet\nmet\n")
    assert cells(table, "response label") == [("x", "unmet"), ("y", "met")]
    assert "another number of rows" in refusal("verdict\nmet\nmet\nmet\n", labels="label\nmet\nunmet\n")


def test_names_in_another_letter_case_are_the_same():
    data = "item,system,criterion,verdict\n1,GPT-4,Tone,met\n2,gpt-4,tone,met\n3,GPT-4,Tone,met\n"
    table = read(data, labels="item,system,criterion,label\n2,Gpt-4,TONE,unmet\n")
    assert cells(table, "system criterion label") == [("GPT-4", "Tone", v) for v in (None, "unmet", None)]


def test_a_file_of_rubrics_and_a_file_of_responses_give_every_case():
    rubrics = [{"id": i, "rubric": [{"criterion": f"Says {i}"}, {"criterion": "Is kind"}]} for i in (1, 2)]
    responses = saved("id,model,response\n1,x,one\n1,y,uno\n2,x,two\n", "responses.csv")
    assert cells(load([saved(rubrics), responses]), "response criterion") == [
        (response, criterion)
        for response, i in (("one", 1), ("uno", 1), ("two", 2))
        for criterion in (f"Says {i}", "Is kind")
    ]


@pytest.mark.parametrize("given", [["a/log.json", "b/log.json"], ["a", "b"], ["."]])
def test_two_inspect_runs_of_one_model_and_task_stay_apart(given):
    for folder, grade in (("a", "C"), ("b", "I")):
        sample = {"id": 1, "epoch": 1, "input": "q", "target": "t", "scores": {"match": {"value": grade}}}
        log = {"status": "success", "eval": {"task": "t", "model": "m"}, "samples": [sample]}
        saved(json.dumps(log), f"{folder}/log.json")
    assert cells(load(given), "item verdict") == [("1", "met"), ("1", "unmet")]


@pytest.mark.usefixtures("shell")
def test_a_misspelt_column_is_refused_in_a_saved_table_too():
    write_table(read("id,verdict,mark\n1,met,unmet\n"), "saved.csv")
    with pytest.raises(InputError, match="verdict=mrak: no such column"):
        load("saved.csv", ReadOptions(columns={"verdict": "mrak"}))


def test_a_column_that_was_refused_stays_so_in_the_saved_table():
    table = read("id,model,verdict,human\n1,m,met,unmet\n", columns={"system": "none", "label": "none"})
    write_table(table, "saved.csv")
    assert load("saved.csv").to_polars().equals(table.to_polars())
    assert not table.has("system")
    assert not table.labels.height


def test_by_takes_the_files_own_name_for_a_column(cli):
    saved("id,Model,score\n" + "".join(f"{i},{m},pass\n" for i in range(3) for m in "xy") + "3,y,\n")
    result = cli("audit", "data.csv", "--by", "model", "--only", "coverage", "--json")
    (finding,) = json.loads(result.out)["findings"]
    assert {"system": "y"} in [metric["where"] for metric in finding["metrics"]]
