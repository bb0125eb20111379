"""No command overwrites what it reads or what the user edited, and it says so before any call."""

from pathlib import Path

import pytest

COUNTING = """
import json, pathlib
def grade(case):
    pathlib.Path("called").touch()
    return True
def write(prompt):
    pathlib.Path("called").touch()
    return json.dumps({"criteria": [{"criterion": "Gives a date.", "weight": 1, "quote": "ships"}]})
"""
GRADE = ["grade", "rows.csv", "--judge", "j.py:grade"]
AUDIT = ["audit", "rows.csv", "--judge", "j.py:grade"]
WRITE = ["rubric", "write", "task.md", "--writer", "j.py:write"]


@pytest.fixture(autouse=True)
def inputs(own_folder):
    Path("out").mkdir()
    Path("j.py").write_text(COUNTING)
    Path("rows.csv").write_text("item,response\n1,Friday\n")
    Path("task.md").write_text("Say when the order ships.")
    Path("r.csv").write_text("criterion\nGives a date.\n")
    Path("link.csv").symlink_to("r.csv")
    Path("out/report.md").write_text("- Gives a date.\n")
    Path("taken/report.html").mkdir(parents=True)


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ([*GRADE, "--rubric", "r.csv", "--out", "r.csv"], "is also an input"),
        ([*GRADE, "--rubric", "link.csv", "--out", "./r.csv"], "is also an input"),
        ([*GRADE, "--store", "calls.json", "--out", "calls.json"], "is also an input"),
        ([*GRADE, "--out", "j.py/graded.csv"], "cannot be written"),
        ([*AUDIT, "--rubric", "out/report.md", "--out", "out"], "is also an input"),
        ([*AUDIT, "--out", "taken"], "is a folder"),
        (["rubric", "lint", "out/report.md", "--out", "out"], "is also an input"),
        (["convert", "rows.csv", "--rubric", "r.csv", "--out", "r.csv"], "is also an input"),
        (["tune", "rows.csv", "--judge", "mine=j.toml", "--out", "j.toml"], "is also an input"),
        ([*WRITE, "--out", "task.md"], "is also an input"),
        ([*WRITE, "--out", "r.csv"], "not as voirdire wrote it"),
    ],
)
def test_an_output_is_refused_before_any_call(cli, command, complaint):
    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before, ran = contents(), cli(*command)
    assert ran.status == 2 and complaint in ran.err
    assert contents() == before


def test_a_written_rubric_is_replaced_only_while_it_is_unedited(cli):
    assert cli(*WRITE).status == cli(*WRITE).status == 0
    rubric = Path("generated-rubric.yaml")
    rubric.write_text(edited := rubric.read_text().replace("a date", "the day"))
    assert (cli(*WRITE).status, rubric.read_text()) == (2, edited)


def test_a_folder_audited_into_itself_loses_no_verdict_to_a_changed_judge(cli):
    again = ["audit", "voirdire-report", "--judge", "j.py:grade", "--only", "coverage"]
    assert cli(*AUDIT, "--only", "coverage").status == cli(*again).status == 0
    Path("j.py").write_text(COUNTING.replace("True", "False"))
    ran = cli(*again)
    assert ran.status == 2 and "would be replaced" in ran.err
