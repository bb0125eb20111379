"""`traits` and `judge_sha256` pass through, and are never taken for anything else."""

import pytest

import voirdire
from tests.formats.reading import cells, read, said
from voirdire.formats import read_rubric
from voirdire.formats.rubrics.writing import write_rubric
from voirdire.table.view import cases_at
from voirdire.table.writing import SUFFIXES

RUBRIC = (
    "- {criterion: Is short., traits: [Length, form]}\n- {criterion: Is kind., traits: none}\n- Is true.\n"
)
TRAITS = ["length, form", "none", None]
HASHES = ["0" * 63 + "7", "12345e" + "1" * 58]


def test_traits_reach_the_cases_and_outlive_the_text():
    table = read("id,response\n1,r\n", rubric=RUBRIC)
    assert table.cases["traits"].to_list() == table.without_text().cases["traits"].to_list() == TRAITS
    assert "were not read" in said(read("id,response\n1,r\n", rubric="- {criterion: A., traits: lenght}\n"))


@pytest.mark.parametrize("suffix", [".yaml", ".json", ".jsonl", ".csv", ".md"])
def test_traits_are_written_back(suffix, tmp_path):
    rubric = read_rubric(read("id,response\n1,r\n", rubric=RUBRIC))
    write_rubric(rubric.criteria, [None] * 3, tmp_path / f"out{suffix}")
    again = read_rubric(tmp_path / f"out{suffix}").criteria
    assert [(c.text, c.traits) for c in again] == list(
        zip(["Is short.", "Is kind.", "Is true."], TRAITS, strict=True)
    )


def test_a_tables_own_traits_only_pass_through():
    table = read("id,tone,depth,traits,judge_sha256\n1,1,0,1,0\n2,0,1,0,1\n")
    assert set(table.cases["criterion"]) == {"tone", "depth"}
    assert table.without_text().cases["traits"].null_count() == 4
    assert cells(read([{"id": 1, "criterion": "c", "traits": ["order", "form"]}]), "traits") == [
        ("order, form",)
    ]


@pytest.mark.parametrize("judges", [1, 2])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_judges_fingerprint_stays_with_its_verdicts(suffix, judges):
    rows = "".join(f"1,r,j{n},1,0,{HASHES[n]}\n" for n in range(judges))
    table = read(f"item,response,judge,verdict,label,judge_sha256\n{rows}")
    table.without_text().save(f"saved{suffix}")
    for each in (table, voirdire.load(f"saved{suffix}")):
        assert each.verdicts["judge_sha256"].to_list() == HASHES[:judges]
        assert cases_at(each, [0])[0].extra == {}
