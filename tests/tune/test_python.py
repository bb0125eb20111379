"""`voirdire.tune`. Every judge is simulated."""

import runpy
from pathlib import Path

import polars as pl
import pytest

import voirdire
from tests.server import Server
from tests.tune.test_live import script, write_data
from tests.tune.test_recorded import judged
from voirdire import InputError, JudgeSpec
from voirdire.commands.tune.report import TuneReport
from voirdire.judges.spec import spec_of


def files():
    return sorted(str(path) for path in Path().rglob("*") if path.is_file())


def right(case):
    return "good" in case.response


def lenient(case):
    return True


def accuracy(judge):
    report = voirdire.audit("data.csv", judge, only="agreement", store=None)
    return next(finding for finding in report.findings if finding.check == "agreement")


def test_a_spec_gets_the_variants_of_a_name_or_a_file_and_the_winner_can_be_audited():
    write_data(30)
    with Server(script(lambda request: "explicit and complete" in request.text)) as server:
        Path("mine.toml").write_text('model = "openai/m"')
        forms = ("openai/m", "mine.toml", Path("mine.toml"), JudgeSpec(model="openai/m"))
        first, *others = (voirdire.tune("data.csv", j, vary="style", base_url=server.url) for j in forms)
        assert (type(first), first.best_judge.style, first.cheaper_judge) == (TuneReport, "strict", None)
        assert [(r.findings, r.best_judge) for r in others] == [(first.findings, first.best_judge)] * 3
        assert accuracy(first.best_judge).get().value == 1
    assert "best_judge" not in first.to_dict()


@pytest.mark.parametrize("form", [pl.DataFrame.clone, pl.DataFrame.to_dicts], ids=["frame", "rows"])
def test_a_function_wins_as_itself_and_no_file_is_written_or_named(form):
    write_data(40)
    before = files()
    report = voirdire.tune(form(pl.read_csv("data.csv")), [lenient, right], vary="none", store=None)
    best = report.findings[0]
    assert (report.best_judge, best.status, best.advice) == (right, "pass", "Switch to `report.best_judge`.")
    assert str(best.next_step) == "voirdire.audit(data, judge=judge)"
    assert (files(), ".toml" in str(report.to_dict())) == (before, False)


def test_a_panel_of_functions_can_be_audited_and_leaves_no_earlier_judge_file():
    write_data(500)
    voirdire.tune("data.csv", "judges.py:first", vary="none", sample=20, store=None, out="tuned")
    assert Path("tuned/judge.toml").exists()
    functions = runpy.run_path("judges.py")
    judges = [functions["first"], functions["second"], "judges.py:third"]
    report = voirdire.tune("data.csv", judges, vary="panel", store=None, out="tuned")
    assert (Path("tuned/judge.toml").exists(), "No judge.toml" in report.notes[-1]) == (False, True)
    assert report.findings[0].advice == "Switch to `report.best_judge`."
    audited = accuracy(report.best_judge)
    assert audited.judge == report.findings[0].judge
    assert audited.get().value > accuracy(judges[0]).get().value + 0.05


def test_votes_of_a_function_can_be_audited_under_their_own_name():
    write_data(120)
    asked = {}

    def shaky(case):
        """Wrong on a third of the cases, but only the first time that it sees them."""
        call = object()
        is_new = asked.setdefault(case.response, call) is call
        return right(case) != (is_new and int(case.response[6:-1]) % 3 == 0)

    report = voirdire.tune("data.csv", shaky, vary="votes", store=None)
    assert "missing" not in str(report.findings[0].notes)  # no call of the function failed
    asked.clear()
    audited = accuracy(report.best_judge)
    assert (audited.judge, audited.get().value) == (report.findings[0].judge, 1)
    assert audited.judge.endswith("shaky, 3 votes")


def test_save_writes_both_judges_and_overwrites_no_edited_file():
    write_data(50, ("is right", "is complete", "is clear"))
    with Server(script(lambda request: True)) as server:
        mine = JudgeSpec(model="openai/m", base_url=server.url, price={"input": 1, "output": 1})
        report = voirdire.tune("data.csv", mine, vary=["batch"], store=None)
    assert report.findings[1].advice == "`report.cheaper_judge` holds it."
    assert report.save("kept") == report.save("kept") == Path("kept/report.html")
    assert (spec_of("kept/judge.toml"), spec_of("kept/cheaper.toml")) == (mine, report.cheaper_judge)
    assert TuneReport.read("kept").findings == report.findings
    edited = Path("kept/cheaper.toml").read_text() + "# mine\n"
    Path("kept/cheaper.toml").write_text(edited)
    with pytest.raises(InputError, match=r"would be overwritten\. Move it, or save to another folder"):
        report.save("kept")
    with pytest.raises(InputError, match="give `out=` another name"):
        voirdire.tune("data.csv", mine, out="kept")
    assert Path("kept/cheaper.toml").read_text() == edited


def test_with_out_the_next_step_names_the_file():
    write_data(40)
    report = voirdire.tune("data.csv", [lenient, "judges.py:first"], vary="none", store=None, out="best.toml")
    assert (
        str(report.findings[0].next_step)
        == 'voirdire.audit("data.csv", split="voirdire-tune/split.csv", judge="best.toml")'
    )
    report.save("copy")
    assert {"best.toml", "copy/judge.toml"} == {name for name in files() if name.endswith(".toml")}


def test_a_dry_run_advises_no_judge():
    write_data(20)
    report = voirdire.tune("data.csv", [lenient, "judges.py:first"], dry_run=True, store=None, out="tuned")
    assert (report.best_judge, report.planned.calls > 0, Path("tuned").exists()) == (lenient, True, False)
    assert "`max_calls=` or `max_cost=`" in report.findings[0].advice


def test_recorded_judges_give_a_spec_and_python_advice():
    report = voirdire.tune(pl.concat([judged("a", 0.3, 1), judged("b", 0.05, 2)]))
    assert (report.best_judge, files()) == (JudgeSpec(name="b", model="b"), [])
    assert report.notes[-1].startswith('today="NAME" makes another')


def test_python_messages_name_keywords():
    write_data(20)
    alone = voirdire.tune("data.csv", right, vary="none", store=None)
    assert alone.findings[0].advice.startswith("Add other judges to the list in `judge=`")
    for options, message in [
        ({"judge": right, "today": "a"}, "`today=` picks among recorded judges. With `judge=`"),
        ({"judge": right, "sample": 5}, "Raise `sample=`"),
        ({"judge": [right, right]}, "two judges are called"),
        ({"judge": 3.14}, "not a float"),
    ]:
        with pytest.raises(InputError, match=message):
            voirdire.tune("data.csv", store=None, **options)
