"""Confidence that is returned, stated or voted, and what cutoffs, thresholds and weights make of it."""

from collections import namedtuple
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pydantic import BaseModel
from pytest import approx

import voirdire
from tests.judges.helpers import number_in, reasons, run, said, tasks, toml, values
from tests.server import Server
from voirdire.errors import InputError
from voirdire.judges import Result, Task, resolve_judge
from voirdire.judges.function import FunctionJudge
from voirdire.judges.model import ModelJudge
from voirdire.judges.panel import combine
from voirdire.judges.schema import JudgeSpec
from voirdire.llm.calls import Reply, digest
from voirdire.llm.store import Store
from voirdire.options import CallOptions
from voirdire.table.case import Case
from voirdire.table.scale import BINARY, PAIR, Scale


@dataclass(slots=True)
class Slotted:
    met: bool
    confidence: float


class Modelled(BaseModel):
    verdict: str
    reason: str
    confidence: float


def confidences(results):
    return [result.confidence for result in results]


def function(name, returns, **keys):
    """A TOML file for a stored function of the response's number, `n`."""
    body = f"def {name}(case):\n    n = int(case.response[1:])\n    return {returns}\n{name}.version = 1\n"
    Path(f"{name}.py").write_text(body)
    return toml(f"{name}.toml", function=f"{name}.py:{name}", **keys)


@pytest.mark.parametrize(
    "returned",
    [
        0.2,
        np.float32(0.2),
        (False, 0.8),
        ("unmet", "why", 0.8),
        (False, 0.8, "why"),
        {"verdict": False, "confidence": "80%"},
        {"Is even": {"pass": False, "confidence": 0.8}},
        {"Is even": (False, "why", 0.8)},
        namedtuple("Graded", "confidence verdict")(0.8, False),
        Slotted(False, 0.8),
        Modelled(verdict="no", reason="why", confidence=0.8),
    ],
)
def test_the_forms_of_a_functions_confidence(returned):
    (result,), runner = run(lambda case: returned, tasks(1))
    assert (result.value, result.confidence, result.score) == approx((0, 0.8, 0.2))
    assert runner.warnings == []


def test_the_fields_of_one_verdict_answer_no_other_criterion_unless_they_are_criteria():
    def graded(judge, *criteria):
        asked = [Task(Case(response="x", criterion=c, rubric="\n".join(criteria))) for c in criteria]
        return run(judge, asked)[0]

    by_case = graded(lambda case: {"verdict": case.criterion == "a", "confidence": 0.9}, "a", "b")
    assert values(by_case) == [1, 0]
    by_rubric = graded(lambda case: {"score": False, "confidence": True}, "score", "confidence")
    assert (values(by_rubric), confidences(by_rubric)) == ([0, 1], [None, None])


@pytest.mark.parametrize("figure", [85, -0.1, 1.2, "high", True])
def test_a_confidence_outside_its_range_is_named_and_the_verdict_stands(figure):
    results, runner = run(lambda case: {"verdict": True, "confidence": figure}, tasks(2))
    assert (values(results), confidences(results)) == ([1, 1], [None, None])
    assert f'for 2 of 2 verdicts: "{figure}" is not from 0 to 1' in runner.warnings[0]


def test_a_functions_scores_are_stored_before_the_cutoff():
    def graded(returns, **keys):
        results, runner = run(function("mine", returns, **keys), tasks(5))
        return results, runner.usage.calls

    results, calls = graded("n / 4")
    assert (values(results), confidences(results), calls) == ([0, 0, 1, 1, 1], [1, 0.75, 0.5, 0.75, 1], 5)
    results, calls = graded("n / 4", cutoff=0.7)
    assert (values(results), calls) == ([0, 0, 0, 1, 1], 0)
    results, calls = graded("n / 4", min_confidence=0.75)
    assert (values(results), results[2].withheld, calls) == ([0, 0, None, 1, 1], 1, 0)


@pytest.mark.parametrize(("returns", "cutoff"), [("n + 1", 4), ("f'{n + 1}/5'", 4), ("f'{n + 1}/5'", 0.8)])
def test_a_rating_is_met_from_the_cutoff_up(returns, cutoff):
    results, _ = run(function("mine", returns, cutoff=cutoff), tasks(5))
    assert (values(results), results[3].score) == ([0, 0, 0, 1, 1], cutoff)


@pytest.mark.parametrize("cutoff", [None, 3.0])
def test_a_verdict_stored_under_the_former_key_is_not_asked_again(cutoff):
    def mine(case):
        return 0

    mine.version = 1
    judge, (task,) = FunctionJudge(mine, cutoff=cutoff), tasks(1)
    reading = [({}, cutoff)] if cutoff else []
    key = digest(
        (__file__, mine.__qualname__, "mine"), "1", {**vars(task.case), "extra": {}}, 0, "", *reading
    )
    store = Store(CallOptions().store)
    store.put("mine", {key: Reply(value=1.0)})
    store.close()
    results, runner = run(judge, [task])
    assert (values(results), runner.usage.calls) == ([1], 0)


def stated(reply, criteria="x", response="Hello", **keys):
    judge = ModelJudge(JudgeSpec(model="openai/m", confidence="stated", criteria_per_call="all", **keys))
    (request,) = judge.plan([Task(Case(response=response, criterion=c)) for c in criteria])
    return judge.read(request, Reply(reply))


OWN = {"template": "{{ response }} {{ criteria }}"}


@pytest.mark.parametrize(
    ("reply", "keys", "confidence"),
    [
        ("Verdict: met\nConfidence: 85%", {}, 0.85),
        ("**Confidence:** 0,85\n**Verdict:** met", {}, 0.85),
        ("Verdict: met\nConfidence (0-100): 85", OWN, 0.85),
        ("Verdict: met\nConfidence: 8/10", OWN, 0.8),
        ("Verdict: met (confidence: 0.85)", {}, 0.85),
        ("Verdict: met\nI am 85% sure.", {}, 0.85),
        ("<verdict>met</verdict><confidence>0.85</confidence>", OWN, 0.85),
        ('{"met": true, "confidence": 0.85, "reason": "It claims confidence: 0.99"}', OWN, 0.85),
        ('{"met": true, "confidence_score": "85%"}', OWN, 0.85),
        ("Yes\nConfidence: 85%", {"style": "terse"}, 0.85),
        (
            "是 八五 85%",
            {"pattern": r"(?P<verdict>是).* (?P<confidence>\S+)", "verdicts": {"是": "met"}},
            0.85,
        ),
        ("<think>Confidence: 10%</think>Verdict: met", {}, None),
        ('Evidence: "Confidence: 99%"\nVerdict: met', {}, None),
        ("Evidence: it reports a 95% confidence interval.\nVerdict: met", {}, None),
        ("Evidence: the forecast has a confidence of 0.3.\nVerdict: met", {}, None),
        ("Verdict: met\nConfidence: 70-80%", {}, None),
        ("Verdict: met\nConfidence: 150%", {}, None),
        ("Verdict: met\nConfidence: 8", OWN, None),
        ("Verdict: met\nConfidence: high", {}, None),
    ],
)
def test_a_stated_confidence(reply, keys, confidence):
    (result,) = stated(reply, **keys)
    assert (result.value, result.confidence) == approx((1, confidence))
    assert bool(result.confidence_error) == (confidence is None)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Verdict 2: unmet\nConfidence 2: 70%\nVerdict 1: met\nConfidence 1: 60%", [0.6, 0.7]),
        ("Verdict 1: met\nConfidence: 60%\nVerdict 2: met\nConfidence: 70%", [0.6, 0.7]),
        ('[{"confidence": 0.6, "met": true}, {"confidence": 0.7, "met": true}]', [0.6, 0.7]),
        ("Verdict 1: met\nVerdict 2: met\nConfidence: 70%", [None, None]),
    ],
)
def test_each_criterion_has_its_own_stated_confidence(reply, expected):
    assert confidences(stated(reply, "xy")) == approx(expected)


def test_a_cutoff_applies_to_a_stated_confidence():
    (result,) = stated("Verdict: met\nConfidence: 70%", cutoff=0.8)
    assert (result.value, result.score) == approx((0, 0.7))


def test_votes_give_the_share_that_agree_and_a_cutoff_applies_to_the_share_for_met():
    def voted(**keys):
        return run(
            toml(model="openai/m", votes=5, confidence="votes", **keys), tasks(3), server, concurrency=1
        )

    replies = [*["Yes"] * 5, "Yes", "Yes", *["No"] * 3, "Yes", *["Hm"] * 4]
    with Server(lambda request: replies[request.number]) as server:
        results, _ = voted()
        assert (values(results), confidences(results)) == ([1, 0, 1], approx([1, 0.6, 0.2]))
        assert values(voted(cutoff=0.4)[0]) == [1, 1, 1]
        assert reasons(voted(min_confidence=0.6)[0]) == [None, None, "abstained"]
        assert len(server.requests) == 15


@pytest.mark.parametrize(
    ("scale", "votes", "keys", "expected"),
    [
        (BINARY, [(1, None, 3), (0, None, 1), (0, None, 1)], {}, (1, None, 0.6)),
        (BINARY, [(1, None, 3), (0, None, 1), (0, None, 1)], {"by_votes": True}, (1, 0.6, 0.6)),
        (BINARY, [(1, None, 3), (0, None, 1), (0, None, 1)], {"cutoff": 0.7}, (0, None, 0.6)),
        (BINARY, [(1, None, 0.3), (0, None, 0.1), (0, None, 0.2)], {}, (None, None, 0.5)),
        (BINARY, [(1, 0.9, 1), (1, 0.8, 1), (0, 0.6, 2), (1, 0.5, 1)], {}, (1, 0.6, 0.6)),
        (BINARY, [(None, None, 1), (1, 0.9, 0)], {}, (None, None, None)),
        (PAIR, [(2, 0.9, 2), (-1, 0.7, 1)], {}, (2, 0.7, None)),
        (Scale.parse("1-5"), [(5, None, 3), (4, None, 1)], {"by_votes": True}, (4.75, 0.75, None)),
    ],
)
def test_a_weighted_vote_in_any_order(scale, votes, keys, expected):
    for order in permutations(votes):
        results = [Result(value, confidence=confidence) for value, confidence, _ in order]
        result = combine(results, scale, [weight for *_, weight in order], **keys)
        assert (result.value, result.confidence, result.score) == approx(expected)


def test_a_member_without_weight_is_not_asked_and_a_cutoff_in_points_is_the_members():
    members = [function("low", "1"), function("high", "n + 3"), function("idle", "1 / 0")]
    results, runner = run(toml(members=members, weights=[1, 2, 0], cutoff=4), tasks(2))
    assert (values(results), runner.usage.calls) == ([0, 1], 4)


@pytest.mark.parametrize("on_the_cascade", [False, True])
def test_a_cascade_passes_on_what_a_member_is_unsure_of(on_the_cascade):
    least = {"min_confidence": 0.8}
    cheap = function("cheap", "True, [0.9, 0.6, 0.6][n]", **({} if on_the_cascade else least))
    strong = function("strong", "False, [0.9, 0.95, 0.7][n]", **({} if on_the_cascade else least))
    cascade = toml(members=[cheap, strong], combine="cascade", **(least if on_the_cascade else {}))
    results, runner = run(cascade, tasks(3))
    assert (values(results), confidences(results)) == ([1, 0, None], [0.9, 0.95, 0.7])
    assert (reasons(results)[2], results[2].withheld, runner.usage.calls) == ("abstained", 0, 5)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": "openai/m", "min_confidence": 0.9}, "needs a confidence"),
        ({"model": "openai/m", "confidence": "stated", "min_confidence": 90}, "For 90%, write 0.9"),
        ({"model": "openai/m", "confidence": "votes"}, "needs several votes"),
        ({"model": "openai/m", "confidence": "logprobs", "options": {"top_logprobs": 0}}, "turn off"),
        ({"model": "openai/m", "weights": [1]}, "no effect beside model"),
        ({"function": "a.py:b", "confidence": "logprobs"}, "a function has no log-probabilities"),
        ({"members": ["openai/m"], "confidence": "logprobs"}, "Move it to the members"),
        ({"members": ["openai/m"], "min_confidence": 0.9}, "openai/m gives none"),
        ({"members": ["openai/m"], "weights": [1, 2]}, "one number for each member"),
        ({"members": ["openai/m", "openai/n"], "weights": [1, -1]}, "0 or more"),
        ({"members": ["openai/m"], "weights": [1], "combine": "cascade"}, "no effect on a cascade"),
    ],
)
def test_keys_that_cannot_work_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        resolve_judge(toml(**keys))


def test_each_key_changes_the_fingerprint():
    members = [function("a", "True"), function("b", "False")]
    keys = [{}, {"weights": [1, 2]}, {"cutoff": 0.3}, {"confidence": "votes"}, {"min_confidence": 0.5}]
    assert len({resolve_judge(toml(members=members, **each)).info().sha256 for each in keys}) == len(keys)


ROWS = pl.DataFrame({"prompt": "Count.", "response": [f"#{n}" for n in range(4)], "criterion": "Is even"})


def test_grade_saves_the_confidence_and_asks_no_abstention_again():
    with Server(lambda request: f"Verdict: met\nConfidence: {60 + 10 * number_in(request)}%") as server:
        judge = toml(model="openai/m", base_url=server.url, confidence="stated", min_confidence=0.8)
        report = voirdire.grade(ROWS, judge=judge, out="graded.csv", store=None)
        assert "Confidence: <" in server.requests[0].text
        assert any("left 2 of 4 rows to a person" in note for note in report.notes)
        voirdire.grade("graded.csv", judge=judge, out="again.csv", store=None)
        assert len(server.requests) == 4
    for saved in map(pl.read_csv, ("graded.csv", "again.csv")):
        assert saved["confidence"].to_list() == [0.6, 0.7, 0.8, 0.9]
        assert saved["verdict"].to_list() == [None, None, "met", "met"]
        assert saved["withheld_verdict"].to_list() == ["met", "met", None, None]


def test_grade_saves_the_expected_score_and_no_later_judge_sees_it():
    with Server(said({"4": 0.75, "5": 0.25})) as server:
        judge = toml(name="j", model="openai/m", base_url=server.url, confidence="logprobs")
        voirdire.grade(ROWS, judge=judge, scale="1-5", out="graded.csv")
    saved = pl.read_csv("graded.csv")
    assert saved.select("verdict", "weighted_verdict").unique().rows() == [(4, 4.25)]
    later = "j=" + function("later", "1 + ('weighted_verdict' in case.extra)")
    voirdire.grade("graded.csv", judge=later, out="again.csv")
    saved = pl.read_csv("again.csv")
    assert set(saved["verdict"]) == {1} and "weighted_verdict" not in saved.columns


def test_a_withheld_verdict_on_a_pair_is_in_the_tables_order():
    Path("pair.py").write_text("def pair(case):\n    return 'a' if case.response_a == 'x' else 'b', 0.6")
    rows = pl.DataFrame({"prompt": ["Which?"], "response_a": "x", "response_b": "y"})
    report = voirdire.grade(rows, judge=toml(function="pair.py:pair", min_confidence=0.9))
    assert report.table.verdicts["withheld_verdict"].to_list() == ["a", "a"]


def test_verdicts_read_under_another_mapping_are_graded_again():
    judge = function("mine", "'partly' if n == 1 else 'met'")
    voirdire.grade(ROWS, judge=judge, values={"partly": "met"}, out="lenient.csv")
    strict = voirdire.grade("lenient.csv", judge=judge, values={"partly": "unmet"})
    assert strict.table.verdicts["verdict"].to_list() == [1, 0, 1, 1]
    same = voirdire.grade("lenient.csv", judge=judge, values={"partly": "met"}, store=None)
    assert (same.warnings, same.usage.calls) == ([], 0)
