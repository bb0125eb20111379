"""What each release stored opens whole."""

import json
import shutil
from pathlib import Path

import pytest

import voirdire
from voirdire.commands.label.session import open_session

RELEASES = sorted(path for path in Path(__file__).parent.iterdir() if path.name[0].isdigit())


@pytest.fixture(autouse=True, params=RELEASES, ids=lambda path: path.name)
def release(request, own_folder):
    shutil.copytree(request.param, ".", dirs_exist_ok=True)


def test_the_store_answers_without_a_call():
    report = voirdire.audit("data.csv", "judge.toml", only="coverage", store="calls.sqlite", max_calls=0)
    assert (report.stopped, report.usage.stored) == (None, 12)
    assert report.table.to_polars()["verdict"].to_list() == ["unmet", "met", "met"] * 4


def test_the_report_loses_nothing():
    def holds(new, old):
        if isinstance(old, dict):
            return all(key in new and holds(new[key], value) for key, value in old.items())
        return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old

    assert holds(voirdire.Report.read("report").to_dict(), json.loads(Path("report/report.json").read_text()))


@pytest.mark.parametrize("table", ["table.csv", "report"])
def test_the_table_keeps_its_texts_labels_and_probe_rows(table):
    loaded = voirdire.load(table)
    assert loaded.cases.select("item", "response").row(1) == ("001", "=1 coins")
    findings = voirdire.audit(loaded, only="agreement,criterion_reversal").findings
    assert [(finding.get().value, finding.get().n) for finding in findings] == [(1, 10), (1, 12)]


def test_labelling_resumes():
    session = open_session(voirdire.load("data.csv"), Path("labels.csv"), "script", 12, 0)
    session.answer(10, "met")
    assert voirdire.load("data.csv", labels="labels.csv").labels.height == 11


def test_it_can_be_compared_with_a_new_audit(cli):
    assert cli("audit", "table.csv", "--out", "new").status == 0
    assert cli("diff", "report", "new", "--fail-on", "fail").status == 0
