"""Confidence from log-probabilities. Each expected figure is worked out from the scripted chances."""

import json
import math
import sqlite3
from pathlib import Path

import pytest
from pytest import approx

from tests.judges.helpers import number_in, reasons, run, said, tasks, toml, values
from tests.server import Say, Server, error
from voirdire.errors import InputError
from voirdire.judges import Task, resolve_judge
from voirdire.table.case import Case

MODEL = {"model": "openai/m", "confidence": "logprobs"}
OWN = {"template": "{{ response }}{{ response_a }}{{ criteria }}"}
MET = {" met": 0.6, " Met": 0.1, " un": 0.15, " not": 0.05, " the": 0.1}  # 7 to 2
# What a reader of the wrong token would find.
DECOY = {" met": 0.1, " un": 0.9}
DECOY_A = {" A": 0.1, " B": 0.9}


@pytest.fixture(scope="module")
def server():
    with Server() as server:
        yield server


def graded(server, reply, scale="binary", criteria=("Is kind",), **keys):
    server.script = reply
    asked = [Task(Case(response="Hello", criterion=criterion, scale=scale)) for criterion in criteria]
    return run(toml(**MODEL, **keys), asked, server, store=None)[0]


@pytest.mark.parametrize(
    ("tokens", "keys"),
    [
        (["Evidence", ":", " it", " is", DECOY, " here", ".\n", "Verdict", ":", MET], {}),
        (["Verdict", ":", MET, "\n", "I", " have", DECOY, " worse", "."], {}),
        (["<think>", "Verdict", ":", DECOY, "</think>", "Verdict", ":", MET, "\n"], {}),
        (["Verdict", ":", MET, "\n", "It", " says", ' "', "Verdict", ":", DECOY, '"'], {}),
        (["Verdict", ":", MET, "\n", "Verdict", ":", DECOY], {}),
        (["Verdict", ":", MET, "\n", "The", " criterion", " is", DECOY, "."], {}),
        (["好", "\u200b", "\r\n", "**", "Verdict", ":**", MET], {}),
        (['{"', "met", '":', {" true": 0.7, " false": 0.2}, ', "', "reason", '":"', " true", '"}'], {}),
        (['{"', "verdict", '":', {' "met': 0.7, ' "un': 0.2}, '", "reason":"it is', DECOY, '"}'], {}),
        ([{"P": 0.7, "F": 0.2, "The": 0.1}, "ASS"], {}),
        (["GRADE", ":", {" C": 0.7, " I": 0.2}], {}),
        ([{"Yes": 0.5, " yes": 0.2, "No": 0.2, "I": 0.05, "In": 0.05}, ",", " yes"], {}),
        (
            ["Urteil", "\u200b:", " Ja", "\nUrteil:", {" Ja": 0.7, " Ne": 0.2}, ".", " Ja"],
            {"pattern": r"Urteil: (\w+)", "verdicts": {"Ja": "met", "Nein": "unmet"}},
        ),
        (
            ["判定：", {"是": 0.7, "否": 0.2}],
            {"pattern": "判定：(.)", "verdicts": {"是": "met", "否": "unmet"}},
        ),
    ],
)
def test_the_verdicts_own_token_is_read_and_its_spellings_add_up(server, tokens, keys):
    (result,) = graded(server, said(*tokens), **keys)
    assert (result.value, result.confidence, result.score) == approx((1, 7 / 9, 7 / 9), abs=1e-3)


def test_a_verdict_of_two_tokens_after_thinking_that_the_server_keeps_apart(server):
    tokens = ["Verdict", ":", DECOY, "</think>", "Verdict", ":", {" un": 0.8, " met": 0.2}]
    reply = said(*tokens, {"met": 0.75, "clear": 0.25}, "<|im_end|>", text="Verdict: unmet")
    (result,) = graded(server, reply)
    assert (result.value, result.confidence, result.score) == approx((0, 0.75, 0.25), abs=1e-3)


@pytest.mark.parametrize(
    ("scale", "tokens", "value", "confidence", "score"),
    [
        ("1-5", ["4 facts.\nScore: ", {"4": 0.5, "5": 0.3, "7": 0.2}, "/5"], 4, 5 / 8, 35 / 8),
        ("1-10", ["Score: ", {"1": 0.6, "9": 0.4}, {"0": 0.9, "\n": 0.1}], 10, 0.54, 5.4 + 3.6 + 0.06),
        ("1-10", ["Score: ", {"1": 0.6, "2": 0.4}, {".": 0.75, "0": 0.25}], 1, 0.45, 0.45 + 0.8 + 1.5),
        # The 1 that it did not write is the start of 10 beside a 9, and 1 beside a 2 or a whole "10".
        ("1-10", ["Score: ", {"9": 0.6, "1": 0.4}], 9, 0.6, 9.4),
        ("1-10", ["Score: ", {"2": 0.6, "1": 0.4}], 2, 0.6, 1.6),
        ("1-10", ["Score: ", {"9": 0.6, "10": 0.3, "1": 0.1}], 9, 0.6, 8.5),
        ("0-1", ['{"score": ', {"0": 0.8, "1": 0.2}, ".", {"5": 0.5, "9": 0.5}, "}"], 0.5, 0.4, 0.76),
        ("1-10", ["1", {"0": 0.5, "": 0.25, "<|im_end|>": 0.25}], 10, 0.5, 5.5),
        ("pair", ["Output", " (", {"b": 0.8, "a": 0.2}, ")"], -1, 0.8, None),
        ("0-100", ["Score: ", {"85": 0.5, "8": 0.5}], 85, 0.5, 46.5),
        ("-1 to 1", ["Score:", {" -": 0.6, " 1": 0.4}, "1"], -1, 0.6, -0.2),
        ("-1 to 1", ["Score:", {" 1": 0.6, " -": 0.4}], 1, 0.6, 0.2),
        ("0-100", ["[[", {"80": 0.5, "90": 0.5}, "]]"], 80, 0.5, 85),
        ("pair", ["So", DECOY_A, " wins.\nVerdict:", {" A": 0.6, " B": 0.3, " tie": 0.1}], 1, 0.6, None),
        ("pair", ["[[", {"B": 0.8, "A": 0.2}, {">>": 0.5, ">": 0.25, "=": 0.25}, "A", "]]"], -2, 0.6, None),
        ("pair", ["Winner:", {" Response": 0.9, " Tie": 0.1}, {" B": 0.7, " A": 0.3}], -1, 0.63, None),
    ],
)  # fmt: skip
def test_numbers_give_an_expected_score_and_pairs_the_chance_of_their_side(
    server, scale, tokens, value, confidence, score
):
    (result,) = graded(server, said(*tokens), scale)
    assert (result.value, result.confidence, result.score) == approx((value, confidence, score), abs=2e-3)


@pytest.mark.parametrize(
    ("form", "keys"),
    [
        (["Evidence 1: met\nVerdict 1:", "\nEvidence 2: met\nVerdict 2:", "\nVerdict 3:", ""], {}),
        (['{"verdicts": ["', '", "', '", "', '"]}'], {}),
        (["<", "> <", "> <", ">"], {"pattern": r"<( \w+)>"}),
    ],
)
def test_each_criterion_of_a_call_has_its_own_token(server, form, keys):
    verdicts = [{" met": chance, " un": 1 - chance} for chance in (0.6, 0.7, 0.8)]
    tokens = [token for pair in zip(form, verdicts, strict=False) for token in pair]
    results = graded(server, said(*tokens, form[-1]), criteria="xyz", criteria_per_call="all", **keys)
    assert [result.confidence for result in results] == approx([0.6, 0.7, 0.8], abs=1e-3)


def test_a_score_under_a_cutoff_is_as_sure_as_the_scores_on_its_side(server):
    (result,) = graded(server, said("Score: ", {"4": 0.5, "5": 0.2, "3": 0.3}), cutoff=4, **OWN)
    assert (result.value, result.confidence, result.score) == approx((1, 0.7, 4), abs=1e-3)


def by_number(request):
    """P(Yes) is 0.05, 0.15, ... for the responses #0, #1, ..."""
    yes = 0.05 + number_in(request) / 10
    return said(dict(sorted({"Yes": yes, "No": 1 - yes}.items(), key=lambda pair: -pair[1])))


def test_another_cutoff_or_threshold_needs_no_call(server):
    server.script = by_number

    def with_keys(**keys):
        results, runner = run(toml(**MODEL, style="terse", **keys), tasks(10), server)
        return results, runner.usage.calls

    plain, calls = with_keys()
    assert (values(plain), calls) == ([0] * 5 + [1] * 5, 10)
    assert server.requests[-1].body["top_logprobs"] == 20
    cut, calls = with_keys(cutoff=0.2)
    assert (values(cut), calls) == ([0] * 2 + [1] * 8, 0)
    assert [result.score for result in cut] == [result.score for result in plain]
    # Odds of 1 to 3 are 4/3 of the cutoff's 1 to 4.
    assert cut[2].confidence == approx(4 / 7, abs=1e-3)
    sure, calls = with_keys(min_confidence=0.8)
    assert (reasons(sure), calls) == ([None] * 2 + ["abstained"] * 6 + [None] * 2, 0)
    assert (sure[7].withheld, sure[7].confidence) == (1, plain[7].confidence)


@pytest.mark.parametrize(
    ("tokens", "value"),
    [(["Yes", ",", " the", " answer"], 1), (["No", " doubt", " it"], None), (["Yes", ",", " but"], None)],
)
def test_a_terse_judge_is_stopped_after_its_verdict(server, tokens, value):
    (result,) = graded(server, said(*tokens, finish="length"), style="terse")
    assert (result.value, reasons([result])) == (value, [None if value else "cut_off"])
    assert server.requests[-1].body["max_tokens"] < 10


@pytest.mark.parametrize(
    ("token", "scale", "value"),
    [("No", "binary", 0), ("1", "1-5", 1), ("1", "1-10", None), ("0", "0-1", None)],
)
def test_a_limit_of_one_token_is_enough_unless_a_number_may_go_on(server, token, scale, value):
    assert values(graded(server, said(token, finish="length"), scale, options={"max_tokens": 1})) == [value]


def test_one_reply_without_logprobs_fails_alone(server):
    server.script = lambda request: "Yes" if number_in(request) == 1 else by_number(request)
    results, runner = run(toml(**MODEL), tasks(3), server, concurrency=1)
    assert (reasons(results), runner.stopped) == ([None, "failed", None], None)


@pytest.mark.parametrize(
    "refusal", [None, "logprobs is not supported with this model", "invalid value for logprobs"]
)
def test_a_server_without_logprobs_stops_the_run_at_once_and_nothing_is_stored(server, refusal):
    server.script = lambda request: error(400, refusal) if refusal and "logprobs" in request.body else "Yes"
    results, runner = run(toml(**MODEL), tasks(30), server, concurrency=1)
    assert "returns no log-probabilities" in runner.stopped and '"stated"' in runner.stopped
    assert set(reasons(results)) == {"not_asked"} and runner.usage.calls <= 2
    server.script = by_number
    assert run(toml(**MODEL), tasks(1), server)[0][0].confidence == approx(0.95, abs=1e-3)


def test_a_protocol_without_logprobs_is_refused_before_any_call():
    with pytest.raises(InputError, match="the anthropic protocol has no log-probabilities"):
        resolve_judge(toml(model="anthropic/m", confidence="logprobs"))


def test_logprobs_among_the_options_are_read_or_their_lack_is_named(server):
    judge = toml(model="openai/m", cutoff=0.01, options={"logprobs": True, "top_logprobs": 5}, **OWN)
    server.script = lambda request: "No" if number_in(request) else by_number(request)
    results, runner = run(judge, tasks(2), server)
    assert (values(results), results[0].confidence) == ([0, 0], approx(0.95, abs=1e-3))
    assert "no usable confidence for 1 of 2 verdicts: the reply has no log-prob" in runner.warnings[0]


def test_the_store_keeps_rare_alternatives_only_at_a_verdict_and_no_secret(server, monkeypatch):
    monkeypatch.setenv("SOME_KEY", "sk-123456789")
    prose = {" word": 0.99} | {f" rare{n}": 1e-4 for n in range(19)}
    verdict = {" met": 1 - 1e-6, " un": 1e-6}
    server.script = lambda r: said("I", *[prose] * 50, " sk-123456789" * number_in(r), "\nVerdict:", verdict)
    results, runner = run(toml(**MODEL), tasks(2), server)
    assert 1 - results[0].confidence == approx(1e-6, rel=0.01)
    with sqlite3.connect(runner.options.store) as db:
        stored = [reply for (reply,) in db.execute("SELECT reply FROM calls")]
    db.close()
    assert max(map(len, stored)) < 2500 and "123456789" not in "".join(stored)


# SmolLM2-1.7B behind Ollama 0.24 and llama.cpp b9222, less most alternatives to the tokens of its reasoning.
REAL = [
    json.loads(line) for line in Path(__file__).with_name("real_logprobs.jsonl").read_bytes().splitlines()
]


@pytest.mark.parametrize("real", REAL, ids=lambda real: f"{real['server']} {real['reply']}")
def test_replies_of_real_servers(server, real):
    def chances(entry, *words):
        top = [(each["token"].strip().lower(), math.exp(each["logprob"])) for each in entry["top_logprobs"]]
        return [sum(chance for token, chance in top if token == word) for word in words]

    is_score = real["reply"] in ("one digit", "nine", "ten")
    (result,) = graded(server, Say(real["text"], logprobs=real["logprobs"]), "1-10" if is_score else "binary")
    *earlier, last = (entry for entry in real["logprobs"] if entry["token"].strip().isalnum())
    if not is_score:
        yes, no = chances(last, "yes", "no")
        assert (result.value, result.score) == approx((int(yes > no), yes / (yes + no)), rel=1e-3)
    elif real["reply"] == "ten":
        first = chances(earlier[-1], *"123456789")
        assert (result.value, result.confidence) == approx(
            (10, first[0] * chances(last, "0")[0] / sum(first)), abs=0.01
        )
    else:
        first, following = chances(last, *"123456789"), real["logprobs"][real["logprobs"].index(last) + 1 :]
        ends = 1 - sum(sum(chances(entry, *"0123456789")) for entry in following)
        assert result.value == int(last["token"])
        assert result.confidence == approx(first[int(last["token"]) - 1] * ends / sum(first), abs=0.01)
