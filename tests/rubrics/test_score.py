import json

import pytest

from tests.rubrics.helpers import metric, node, only, value
from voirdire import formats
from voirdire.options import ReadOptions


@pytest.mark.parametrize(("paper", "right"), [("rice", 0.185681), ("semantic-self-consistency", 0.91)])
def test_paperbench_scores(cli, data, paper, right):
    finding = only(cli("rubric", "score", data / "paperbench" / paper / "expected_result.json", "--json"))
    assert finding["check"] == "rubric_score"
    assert value(finding, "score") == pytest.approx(right, abs=1e-6)


def test_a_table_is_scored_by_system_with_intervals(cli, data):
    finding = cli("rubric", "score", data / "devai" / "verdicts.csv", "--json").json["findings"][0]
    found = [metric(finding, "score", system=name) for name in ("MetaGPT", "GPT-Pilot", "OpenHands")]
    assert [m["value"] for m in found] == pytest.approx([0.2371, 0.4770, 0.4315], abs=1e-4)
    assert all(m["low"] < m["value"] < m["high"] for m in found)


def tree(b=0, valid=True):
    code = node("Code", 3, node("a", score=1), node("b", 2, score=b, valid_score=valid), task_category="code")
    return json.dumps(node("All", 1, code, node("c", score=1, task_category="result")))


def test_a_tree_by_category(cli, put):
    finding = only(cli("rubric", "score", put("t.json", tree()), "--json"))
    assert value(finding, "score") == pytest.approx(0.5)
    assert value(finding, "score", category="code") == pytest.approx(1 / 3)
    assert metric(finding, "score")["low"] is None


@pytest.mark.parametrize("graded", [tree(0, valid=False), tree(None), tree(7), tree(float("nan"))])
def test_an_invalid_score_is_a_counted_null(cli, put, graded):
    finding = only(cli("rubric", "score", put("t.json", graded), "--json"))
    names = ("score", "usable_rate", "score_at_worst", "score_at_best")
    assert [value(finding, name) for name in names] == pytest.approx([1, 2 / 3, 0.5, 1])
    assert formats.load("t.json").verdicts["verdict"].to_list() == [1, None, 1]


def test_a_graded_tree_takes_another_as_labels(put):
    wrapped = put("run/grader_output.json", f'{{"graded_task_tree": {tree(1)}}}')
    rows = formats.load(
        wrapped, ReadOptions(labels=[put("people/expected_result.json", tree(0))])
    ).to_polars()
    assert rows.select("path", "weight", "verdict", "label").row(1) == ("Code", 0.5, "met", "unmet")


def test_a_folder_of_papers_loads(data):
    assert formats.load(data / "paperbench").verdicts.height == 361 + 79


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.md", "- [x] Is right (+3)\n- [ ] Is short\n- [X] Is rude (-1)\n"),
        ("c.csv", "Criterion;Points;Met?\nIs right;3;✓\nIs short;1;✗\nIs rude;-1;yes\n"),
        ("c.csv", "criterion,weight,scale,score\nIs right,3,1-5,4\nIs short,1,0-4,3\nIs rude,-1,binary,met"),
        ("c.csv", "criterion,max points,score\nIs right,6,4\nIs short,4,1\n"),
        ("c.yaml", "- {text: Is right, met: yes}\n- {text: Is short, met: no}"),
    ],
)  # fmt: skip
def test_a_checklist_is_one_response(cli, put, name, text):
    assert value(only(cli("rubric", "score", put(name, text), "--json")), "score") == pytest.approx(0.5)


def test_a_checklist_with_verdicts_and_labels_scores_both(cli, put):
    put("c.csv", "criterion,verdict,label\nIs right,met,unmet\nIs short,met,met\n")
    findings = cli("rubric", "score", "c.csv", "--json").json["findings"]
    assert {f["judge"]: value(f, "score") for f in findings} == {"recorded": 1, "labels": 0.5}


def test_marks_need_a_scale(cli, put):
    put("c.csv", "criterion,score\nIs right,3\nIs short,4\n")
    assert 'row 2: the grade "3" is on no known scale' in cli("rubric", "score", "c.csv").err
    assert value(
        only(cli("rubric", "score", "c.csv", "--scale", "0-10", "--json")), "score"
    ) == pytest.approx(0.35)


def test_an_ungraded_rubric_is_refused(cli, put):
    ran = cli("rubric", "score", put("r.md", "- Is right\n"))
    assert ran.status == 2
    assert "holds no grades" in ran.err
