"""The run's `values` and a judge's `cutoff`, for models and functions alike."""

from pathlib import Path

import pytest

from tests.judges.helpers import reasons, tasks, toml, values
from tests.server import Server
from voirdire.errors import InputError
from voirdire.judges import Runner, resolve_judge
from voirdire.judges.replies import ReplyReader
from voirdire.table.case import Case

FIVE_IS_MET = {"5": "met", "1": "unmet", "0": "null"}


def graded(spec, mapping=None, url=None, **fields):
    with Runner() as runner:
        return runner.grade(resolve_judge(spec, url, values=mapping), tasks(1, **fields))


def read(reply, scale="binary", **keys):
    return ReplyReader(**keys).read(reply, [Case(scale=scale)])[0]


@pytest.mark.parametrize(
    ("returned", "value", "reason"),
    [
        (5, 1, None),
        (1.0, 0, None),
        (("1", "why"), 0, None),
        ({"Is even": 5}, 1, None),
        (True, 1, None),
        (0, None, "missing"),
        (3, None, "out_of_scale"),
    ],
)
def test_values_map_what_a_function_returns(returned, value, reason):
    results = graded(lambda case: returned, FIVE_IS_MET)
    assert (values(results), reasons(results)) == ([value], [reason])


@pytest.mark.parametrize("form", ["{}", "Score: {}", "Verdict: {}.0", '{{"score": {}}}', "Fine. [[{}]]"])
def test_values_map_what_a_model_replies(form):
    assert [read(form.format(n), values=FIVE_IS_MET).value for n in (5, 1, 0, 3)] == [1, 0, None, None]


def test_values_reach_other_scales_and_patterns():
    assert read("Score: 0/10", "0-10", values={"0": "null"}).value is None
    assert read("[[2]]", "pair", values={"1": "a", "2": "b"}).value == -1
    assert read("[[C]]", "pair", values={"C": "null"}).value is None
    assert read("<1>", pattern="<(.)>", values=FIVE_IS_MET).value == 0


def test_a_judges_own_verdicts_come_first_and_are_not_mapped_again():
    assert read("Verdict: 1", verdicts={"1.0": "met"}, values=FIVE_IS_MET).value == 1
    assert read("Verdict: good", verdicts={"good": 1}, values=FIVE_IS_MET).value == 1


def test_values_reach_every_member_of_a_panel():
    Path("mine.py").write_text("def one(case): return 1")
    panel = toml(members=["mine.py:one", {"model": "m", "votes": 2}])
    with Server("Verdict: 1") as server:
        assert [graded(panel, given, server.url)[0].value for given in (None, FIVE_IS_MET)] == [1, 0]


def test_a_stored_verdict_is_reused_only_under_the_same_reading():
    Path("mine.py").write_text(
        "def one(case):\n    with open('calls', 'a') as f: f.write('.')\n    return 1\none.version = 1"
    )
    strict = toml(function="mine.py:one", cutoff=3)
    readings = [("mine.py:one", None), ("mine.py:one", FIVE_IS_MET), (strict, None)]
    assert [graded(*reading)[0].value for reading in readings * 2] == [1, 0, 0] * 2
    assert Path("calls").read_text() == ".."  # A cutoff needs no call of its own.
    assert resolve_judge(strict).info().sha256 != resolve_judge("mine.py:one").info().sha256


@pytest.mark.parametrize(
    ("reply", "cutoff", "value"),
    [
        ("0.7", 0.7, 1),
        ("It is thin.\nScore: 0.69\nThat is all.", 0.7, 0),
        ("Score: 1", 3, 0),
        ("Rating: [[4]]", 3, 1),
        ("Score: 6/10", 0.7, 0),
        ("I would rate this 7 out of 10.", 7, 1),
        ("Verdict: met", 3, 1),
        ('{"score": 0.8}', 0.8, 1),
        ('{"score": 0.7, "pass": true}', 0.8, 0),
        ('{"score": 0.9, "pass": true}', 0.8, 1),
        ('{"score": 0.9, "pass": false}', 0.8, 0),
        ('{"score": 0, "pass": true}', 0, 1),
        ('{"score": 4, "max_score": 10}', 0.5, 0),
        ('{"pass": true}', 0.8, 1),
        ('{"score": "high", "pass": true}', 0.8, None),
        ('{"score": 0.9, "pass": true, "met": false}', 0.8, None),
        ("Verdict: met\nScore: 0.3", 0.5, None),
        ("Style score: 9\nFacts: 1", 5, None),
    ],
)
def test_a_score_is_met_from_the_cutoff_up(reply, cutoff, value):
    assert read(reply, cutoff=cutoff).value == value


def test_a_cutoff_in_a_file_holds_on_the_binary_scale_alone():
    Path("mine.py").write_text("def score(case): return 0.6")
    with Server('{"score": 0.6}') as server:
        for keys in ({"function": "mine.py:score"}, {"model": "m"}):
            found = [
                graded(toml(**keys, cutoff=cutoff), url=server.url, scale=scale)[0].value
                for cutoff, scale in [(0.6, "binary"), (0.61, "binary"), (0.61, "0-1")]
            ]
            assert found == [1, 0, 0.6]


@pytest.mark.parametrize("keys", [{"model": "openai/m", "cutoff": True}, {"members": ["a"], "cutoff": "1"}])
def test_a_cutoff_that_cannot_apply_is_refused(keys):
    with pytest.raises(InputError, match="cutoff"):
        resolve_judge(toml(**keys))
