"""A check is one file and one line, and what the list does not know blames no judge."""

import re
import sys
from html import unescape
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages

import polars as pl
import pytest

import voirdire
from tests.probes.test_live import always, one, rows
from voirdire import checks
from voirdire.checks import registry
from voirdire.checks.base import Check
from voirdire.commands.choices import read_thresholds

GUIDE = Path(__file__).parents[2] / "docs" / "development.md"


@pytest.fixture
def add_file(tmp_path, monkeypatch):
    """Put one of the guide's examples into the package of checks."""
    blocks = re.findall(r"```python\n# src/voirdire/checks/(\w+)\.py\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    monkeypatch.setattr(checks, "__path__", [*checks.__path__, str(tmp_path)])
    yield lambda name: (tmp_path / f"{name}.py").write_text(dict(blocks)[name])
    for name, _ in blocks:
        sys.modules.pop(f"voirdire.checks.{name}", None)
        vars(checks).pop(name, None)


@pytest.fixture
def add_check(add_file, monkeypatch):
    """Add an example's file and its line."""

    def add(name):
        add_file(name)
        assert f'`declared_in("{name}"),`' in GUIDE.read_text()
        monkeypatch.setattr(registry, "CHECKS", [*registry.CHECKS, registry.declared_in(name)])

    return add


def page(report):
    return unescape(report.save(Path("report")).read_text())


def unlisted():
    modules = [import_module(each.name) for each in walk_packages(checks.__path__, "voirdire.checks.")]
    records = [value for module in modules for value in vars(module).values() if isinstance(value, Check)]
    return [record.id for record in records if registry.find_check(record.id) is not record]


def test_every_record_is_listed_once():
    assert unlisted() == []
    assert len({check.id for check in registry.CHECKS}) == len(registry.CHECKS)


def test_a_forgotten_line_is_noticed(add_file):
    add_file("reasons")
    assert unlisted() == ["reasons"]


def test_a_made_up_check_takes_one_file_and_one_line(add_check):
    add_check("reasons")
    report = voirdire.audit(rows(100, verdict="met", rationale="It is there."))
    assert one(report, "reasons").status == "pass"
    shown = page(report)
    for words in ("Does the judge say why?", "explain its verdicts", "Verdicts with a reason"):
        assert words in shown

    half = rows(100, verdict="met", rationale=lambda n: "It is there." if n % 2 else None)
    assert one(voirdire.audit(half, only="reasons"), "reasons").status == "fail"
    assert one(voirdire.audit(half, thresholds={"reasons": 0.3}), "reasons").status == "pass"


def test_a_made_up_probe_takes_one_file_and_one_line(add_check):
    def sound(case):
        return "coins" in case.response.lower()

    def flawed(case):
        return "coins" in case.response

    add_check("capitals")
    report = voirdire.audit(rows(100), [sound, flawed], only="capitals")
    assert [(f.judge, f.status) for f in report.findings] == [("sound", "pass"), ("flawed", "fail")]
    assert report.findings[1].examples[0].altered["response"].isupper()
    shown = page(report)
    assert "Do capitals sway the judge?" in shown
    assert "ignore letter case" in shown
    assert one(voirdire.audit(rows(5, verdict="met")), "capitals").summary == "It needs a live judge."


@pytest.mark.parametrize("variant", ["upper", None])
def test_rows_of_an_unknown_probe_fail_nobody(variant):
    saved = voirdire.audit(rows(), always, only="stability").table.to_polars()
    unknown = saved.filter(probe="stability", variant="repeat").with_columns(
        probe=pl.lit("capitals"), variant=pl.lit(variant, pl.String)
    )
    finding = one(voirdire.audit(pl.concat([saved, unknown]), only="capitals"), "capitals")
    assert finding.status == "skipped"
    assert "this version does not know" in finding.summary


def test_a_short_budget_goes_to_the_gravest_probes_first():
    probed = sorted((check for check in registry.CHECKS if check.probe), key=lambda c: c.probe.priority)
    assert [check.id for check in probed[:3]] == ["blind", "criterion_reversal", "stability"]
    data = rows(judge="always", verdict="met")
    # 30 calls check that the recorded verdicts are this judge's.
    report = voirdire.audit(data, always, only="response_reversal,stability", max_calls=30 + 10)
    assert [finding.check for finding in report.findings] == ["response_reversal", "stability"]
    assert set(report.table.probes["probe"]) == {"control", "stability"}


def test_each_check_sets_the_range_of_its_threshold():
    given = {"agreement": -0.5, "ranking": 0.05, "rubric_lint": 0, "rubric_match": 0.5, "mine": 1}
    assert read_thresholds(given, list(given)) == given
    for check, value, refusal in [
        ("blind", -0.5, "from 0 to 1"),
        ("agreement", 2, "from -1 to 1"),
        ("ranking", 0, "no width"),
        ("reward", 0.5, "has no threshold"),
    ]:
        with pytest.raises(voirdire.InputError, match=f"`thresholds=` {check}: .*{refusal}"):
            read_thresholds({check: value}, [check])


def test_a_metric_may_mean_something_else_in_one_check():
    assert "wording" in registry.metric_name("balanced_accuracy", "leakage")
    assert registry.metric_name("balanced_accuracy", "agreement") is None
    assert registry.metric_name("accuracy", "tune") == "Accuracy"


def test_advice_from_python_names_keywords_and_the_real_file():
    pl.DataFrame(rows(verdict=lambda n: None if n % 2 else "met")).write_csv("grades.csv")
    report = voirdire.audit("grades.csv")
    assert one(report, "blind").advice == "Name the judge with `judge=`."
    assert 'overall="NAME"' in one(report, "adherence").advice
    assert not [f.check for f in report.findings if "--" in f.advice + f.summary]

    step = voirdire.audit("grades.csv", always, only="blind").findings[1].next_step
    assert str(step) == 'voirdire.audit("grades.csv", judge=judge, only="blind")'
