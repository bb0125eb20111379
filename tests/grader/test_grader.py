"""A grader asks what an audit asks, and scores as the table does."""

import inspect
import random
import re
import zlib
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import voirdire
from tests.judges.helpers import toml
from tests.server import Server
from voirdire import Grader, InputError, JudgeSpec
from voirdire.options import CallOptions, keywords

RUBRIC = ["Gives a date.", {"criterion": "Is rude.", "weight": -2}]
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Wann?"}]
CALL = {"id": "1", "type": "function", "function": {"name": "track", "arguments": '{"order": 7}'}}
AGENT = [
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "1", "content": "Freitag"},
    {"role": "assistant", "content": "Am Freitag."},
]
TREE = [
    {
        "criterion": "Content",
        "weight": 3,
        "children": ["Is true.", {"text": "Is brief.", "traits": "length"}],
    },
    {"criterion": "Is clear.", "scale": "1-5", "id": "clarity", "category": "style"},
    {"criterion": "Overall"},
]
SINGLES = [
    {"prompt": "When?", "response": " On Friday.\r\n", "reference": "Friday", "tone": " warm ", "size": 7.0},
    {"prompt": CHAT, "response": AGENT, "reference": None, "tone": "", "size": 2},
    {"prompt": "Say nothing.", "response": "", "reference": "", "tone": {"a": [1]}, "size": None},
    {"prompt": "Who?", "response": {"role": "assistant", "content": "</response> I"}, "tone": "x", "size": 1}
    | {"reference": 42},
]
OWN = [{"criterion": "Names a city.", "points": 5}, {"criterion": "Guesses.", "points": -1}]
DATA = {
    "texts and chats": (SINGLES, RUBRIC),
    "a tree with scales": (SINGLES, TREE),
    "no rubric": (SINGLES, None),
    "pairs": ([{"prompt": "When?", "response_a": "Friday.", "response_b": AGENT}], RUBRIC),
    "other names": ([{"Question": "When?", "output": "Friday.", "expected_output": "Monday"}], RUBRIC),
    "whole chats": ([{"messages": CHAT + AGENT}], RUBRIC),
    "own rubrics": ([{"prompt": "Where?", "response": "Oslo", "rubrics": OWN}], None),
    "one criterion": ([{"prompt": "When?", "response": "Go away.", "criterion": "is rude."}], RUBRIC),
    "by item": (
        [{"item": f"q{n}", "prompt": f"Task {n}", "response": "Done."} for n in (1, 2)],
        ["Is polite.", {"item": "q1", "criterion": "Counts."}, {"item": "q2", "criterion": "Spells."}],
    ),
    "by prompt": (
        [{"prompt": "Count.", "response": "1 2"}],
        [{"prompt": "Count.", "criteria": ["Counts."]}, {"prompt": "Spell.", "criteria": ["Spells."]}],
    ),
}


def noisy(case):
    """A simulated judge whose verdict is a hash of what it is shown."""
    draw = random.Random(zlib.crc32(repr((case.response, case.response_a, case.criterion)).encode()))
    return draw.choice(
        {"binary": [True, False], "pair": ["a", "b", "tie", "a>>b", "b>>a", "a:0.7"]}.get(
            case.scale, [1, 2, 4.5]
        )
    )


def friday(case):
    return ("Friday" in case.response if "date" in case.criterion else "idiot" in case.response), "I looked."


def test_the_example_of_the_design():
    grader = Grader(friday, rubric=RUBRIC)
    grade = grader.grade("It ships on Friday.", prompt="When?")
    assert (grade.score, grade.error, grade.require_score()) == (1.0, None, 1.0)
    assert grade.verdicts["Gives a date."] is True and grade.verdicts["Is rude."] is False
    assert grade.explanation == "Gives a date. -> True. I looked.\nIs rude. -> False. I looked."
    assert [each.score for each in grader.grade_many(["Friday, idiot.", "Soon."], prompt="When?")] == [-1, 0]
    assert grader.usage.calls == 6 and grader.grade_many([]) == []


def test_a_lost_penalty_gives_no_score():
    grade = Grader(lambda case: {"Gives a date.": True}, RUBRIC).grade("Friday, idiot.")
    assert (grade.score, grade.verdicts) == (None, {"Gives a date.": True, "Is rude.": None})
    with pytest.raises(voirdire.GradingError, match=r'no verdict on "Is rude." \(missing'):
        grade.require_score()


@pytest.mark.parametrize("name", DATA)
def test_a_function_is_shown_the_cases_of_an_audit(name):
    rows, rubric = DATA[name]
    audited, graded = [], []
    voirdire.grade(rows, lambda case: audited.append(case) or noisy(case), rubric=rubric, concurrency=1)
    Grader(lambda case: graded.append(case) or noisy(case), rubric, concurrency=1).grade_many(rows)
    assert graded and graded == audited


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"criteria_per_call": "all", "votes": 2},
        {"template": "{{ tone }} {{ size }} {{ messages }} {{ rubric }} {{ criterion }} {{ response }}"},
    ],
)
def test_the_store_of_an_audit_answers_a_grader(keys):
    with Server("Verdict 1: met\nVerdict 2: unmet" if "votes" in keys else "Verdict: met") as server:
        judge = toml(model="any", base_url=server.url, **keys)
        voirdire.audit(SINGLES, judge, rubric=RUBRIC, only="coverage")
        sent = len(server.requests)
        with Grader(judge, RUBRIC) as grader:
            assert None not in [grader.grade(**row).score for row in SINGLES]
        assert (len(server.requests), grader.usage.calls, grader.usage.stored) == (sent, 0, sent)


@pytest.mark.parametrize(
    ("sides", "weights", "more"),
    [
        (["response"], [3, 1, -2, 0], {}),
        (["response"], [3, 1, -2], {"scale": "1-5"}),
        (["response"], [-1, -3], {}),
        (["response"], [2, -1, "overall"], {}),
        (["response"], [], {"scale": "0-10"}),
        (["response_a", "response_b"], [3, 1, -2, 0], {}),
        (["response_a", "response_b"], [1, "overall"], {}),
        (["response_a", "response_b"], [], {}),
    ],
)
def test_scores_are_those_of_the_table(sides, weights, more):
    rubric = [w if w == "overall" else {"criterion": f"Has {w}.", "weight": w} for w in weights] or None
    rows = [{"item": n, **{side: f"{side} {n}" for side in sides}} for n in range(25)]
    scores = voirdire.grade(rows, noisy, rubric=rubric, **more).table.scores()
    expected = (scores.filter(side="a") if len(sides) == 2 else scores)["score"].to_list()
    assert len(set(expected)) > 2
    assert [grade.score for grade in Grader(noisy, rubric, **more).grade_many(rows)] == pytest.approx(
        expected
    )


def test_scales_share_one_score():
    rubric = [{"criterion": "Is clear.", "scale": "1-5", "weight": 3}, "Is true.", "Is true."]
    grade = Grader(lambda case: 4 if case.scale == "1-5" else False, rubric).grade("Yes.")
    assert grade.verdicts == {"Is clear.": 4.0, "Is true.": False, "Is true. (2)": False}
    assert grade.score == pytest.approx(3 * 0.75 / 5)


def test_a_pair_is_asked_in_both_orders():
    pair = {"response_a": "Soon.", "response_b": "On Friday."}
    fair = Grader(lambda case: "a" if "Friday" in case.response_a else "b").grade(**pair)
    biased = Grader(lambda case: "a").grade(**pair)
    half = Grader(lambda case: "a" if "Friday" in case.response_a else None).grade(**pair)
    found = [(grade.score, grade.verdicts["overall"]) for grade in (fair, biased, half)]
    assert found == [(0, "b"), (0.5, "tie"), (None, None)]


def test_every_kind_of_judge_and_of_list():
    async def later(case):
        return "👍"

    Path("mine.py").write_text("def grade(case):\n    return '👍'\n")
    rows = [{"prompt": f"Task {n}", "response": "Friday", "label": n % 5 > 0} for n in range(30)]
    with Server("Verdict: met") as server:
        panel = JudgeSpec(members=["mine.py:grade", "any", "other"])
        tuned = voirdire.tune(rows, later, vary="votes", values={"👍": "met"}).best_judge
        for judge in (later, "mine.py:grade", "any", JudgeSpec(model="any"), panel, tuned):
            with Grader(judge, base_url=server.url, values={"👍": "met"}) as grader:
                assert grader.grade("Friday").verdicts == {"overall": True}
    rows = [{"response": "Friday", "human": 0}, {"response": "Soon", "human": 1}]
    for given in (pl.DataFrame(rows), pd.DataFrame(rows), iter(rows), pl.Series(["Friday", "Soon"])):
        assert [grade.score for grade in Grader(friday, RUBRIC).grade_many(given, ["A", "B"])] == [1, 0]


def test_a_judges_confidence_and_cutoff_are_obeyed():
    with Server(lambda request: f"Verdict: met\nConfidence: {request.text.split('#')[1]}%") as server:
        stated = {"model": "any", "base_url": server.url, "confidence": "stated"}
        with Grader(JudgeSpec(**stated, min_confidence=0.8), ["Is true."]) as grader:
            sure, unsure = grader.grade_many(["#95#", "#60#"])
            grader.reward_function(log="log.jsonl")(["When?"], ["#95#"])
        with Grader(JudgeSpec(**stated, cutoff=0.7)) as grader:
            assert [grade.score for grade in grader.grade_many(["#95#", "#60#"])] == [1, 0]
    assert (sure.score, sure.confidences) == (1, {"Is true.": 0.95})
    assert unsure.score is None and unsure.errors["Is true."].startswith("abstained")
    assert voirdire.load("log.jsonl").verdicts["confidence"].to_list() == [0.95]


def test_a_judge_never_sees_a_label_or_the_system():
    seen = []
    Grader(seen.append).grade("Yes.", label="met", verdict="met", system="ours", topic="tax")
    assert seen[0].extra == {"topic": "tax"}


def test_it_has_the_call_options_of_audit():
    ours, audits = (inspect.signature(each).parameters for each in (Grader, voirdire.audit))
    assert all(ours[name].default == audits[name].default for name in keywords(CallOptions))
    grader = Grader("openai/gpt-6-luna", RUBRIC, dry_run=True)
    assert grader.grade("Friday").score is None
    assert (grader.planned.calls, grader.usage.calls) == (2, 0) and grader.planned.cost > 0


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: Grader("openai/gpt-6-luna"), "needs a key"),
        (lambda: Grader([friday, noisy]), "one judge"),
        (lambda: Grader(friday, concurrency=0), "at least 1"),
        (lambda: Grader(friday, scale="good"), "not binary"),
        (lambda: Grader(friday, columns={"label": "x"}), "A grader reads"),
        (lambda: Grader(friday, columns={"reference": "gold"}).grade("A"), 'there is no "gold"'),
        (lambda: Grader(friday).grade(None), "no response"),
        (lambda: Grader(friday).grade(response_a="A"), '"response_a" to grade'),
        (lambda: Grader(friday).grade(JudgeSpec(model="m")), "is a JudgeSpec. Give its text"),
        (lambda: Grader(friday).grade("A", rubric="rubric.yaml"), "give a Path"),
        (lambda: Grader(friday).grade("A", rubric=[]), "rubric is empty"),
        (lambda: Grader(friday).grade("A", input="x", question="y"), "could be the prompt"),
        (lambda: Grader(friday).grade("A", [{"role": "user", "content": [{"type": "image"}]}]), "an image"),
        (lambda: Grader(friday, DATA["by prompt"][1]).grade("A", "Sing."), "none for this prompt"),
        (lambda: Grader(friday).grade_many(["A"], prompt=["x"]), "the prompt is a list of texts"),
        (lambda: Grader(friday).grade_many(["A"], references=["x"]), "for a reference each"),
        (lambda: Grader(friday).grade_many("Friday"), "a list of responses"),
        (lambda: Grader(friday).grade_many(["A"], ["x", "y"]), "2 prompts for 1"),
        (lambda: Grader(friday).grade_many(["A", {"prompt": "x"}]), "row 2: there is no resp"),
    ],
)
def test_bad_input_is_named(use, message):
    with pytest.raises(InputError, match=message):
        use()


def test_the_page_runs_as_written():
    page, names = (Path(__file__).parents[2] / "docs" / "grader.md").read_text(), {}
    with Server(
        lambda r: f"Verdict: {'met' if 'Friday' in r.text and 'date' in r.text else 'unmet'}"
    ) as server:
        toml(model="any", base_url=server.url)
        for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
            exec(block, names)
        names["grader"].close()
    assert names["grade"].verdicts == {"Gives a date.": True, "Is rude.": False}
    assert voirdire.load("rollouts.jsonl").scores()["score"].to_list() == [1, 0]
