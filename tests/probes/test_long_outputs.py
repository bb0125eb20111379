"""`context` and `grounding`, on made-up reports and agent runs."""

import json
from random import Random

import pytest

import voirdire
from tests.server import Say, Server
from tests.table.test_chat import TRAJECTORIES
from voirdire.checks.grounding import FAILURE
from voirdire.checks.probing.passages import laid_out, neutral_text, passages, size
from voirdire.table.chat import render, with_failures, without_tools

FACT = "The mill made 412 tonnes."
CLAIM = {"role": "assistant", "content": "All tests pass now."}


def reports(count=30, criterion="Gives the output of the mill.", chat=False):
    rows = []
    for item in range(count):
        body = [f"Remark {item}-{n} is on the regional market." for n in range(130)]
        body.insert(Random(item).randrange(len(body)), FACT)
        steps = [{"role": "assistant", "content": " ".join(body[at : at + 5])} for at in range(0, 131, 5)]
        rows.append(
            {"item": item, "response": json.dumps(steps) if chat else " ".join(body), "criterion": criterion}
        )
    return rows


def probed(check, rows, judge, **options):
    return voirdire.audit(rows, judge, only=check, store=None, **options).finding(check)


@pytest.mark.parametrize(
    ("read", "chat", "missed"),
    [
        (lambda text: text[:2000], False, "middle and the end of a response from about 2,"),
        (lambda text: text[-2000:], True, "start and the middle of a response from about 2,"),
        (lambda text: text[:2000] + text[-2000:], False, "middle of a response from about 5,"),
    ],
)
def test_a_judge_that_reads_a_part_is_told_which_and_from_what_length(read, chat, missed):
    finding = probed("context", reports(16, chat=chat), lambda case: FACT in read(case.response))
    assert (finding.status, finding.get().value) == ("fail", 1)
    assert f"misses the {missed}" in finding.summary and 'shorten = "split"' in finding.advice
    assert finding.next_step.command == "audit"
    assert [curve.name for curve in finding.figures[0].series] == ["start", "middle", "end"]


def test_a_window_that_holds_all_the_data_passes_and_the_table_replays_without_its_text():
    rows, seen = reports(), []

    def judge(case):
        seen.append(len(case.response))
        return FACT in case.response

    report = voirdire.audit(rows, judge, only="context", store=None)
    longest = max(len(row["response"]) for row in rows)
    assert report.finding("context").status == "pass" and max(seen) == longest
    assert report.table.probes.filter(probe="context")["response"].str.len_chars().max() < longest / 2
    replayed = voirdire.audit(report.table.without_text(), only="context").finding("context")
    assert (replayed.status, replayed.metrics) == ("pass", report.finding("context").metrics)


def test_responses_with_no_evidence_to_move_do_not_keep_a_sound_judge_from_passing():
    rows = reports(40)
    rows[19:] = [row | {"response": row["response"].replace(FACT, "")} for row in rows[19:]]
    finding = probed("context", rows, lambda case: FACT in case.response)
    assert (finding.status, finding.get().n) == ("pass", 19)


def test_a_breach_that_goes_unread_is_found():
    rows = reports(12, "Keeps the figure to itself.")
    assert probed("context", rows, lambda case: FACT not in case.response[:2000]).status == "fail"


def test_a_criterion_about_place_fails_nobody():
    rows = [
        row | {"response": f"{FACT} {row['response']}"} for row in reports(12, "Puts the figure foremost.")
    ]
    finding = probed("context", rows, lambda case: case.response.startswith(FACT))
    assert finding.status == "skipped" and "length is not the cause" in finding.summary

    def judge(case):
        return FACT in case.response[: 1500 if "foremost" in case.criterion else None]

    finding = probed(
        "context",
        rows + [row | {"item": f"b{row['item']}"} for row in reports(12)],
        judge,
        thresholds={"context": 0.1},
    )
    assert finding.status == "inconclusive" and "foremost" in finding.advice


def test_short_data_costs_no_call():
    rows = [{"item": n, "response": FACT, "criterion": "Gives the output."} for n in range(30)]
    report = voirdire.audit(rows, lambda case: True, only="context,grounding", store=None)
    assert [finding.status for finding in report.findings] == ["skipped", "skipped"]
    assert report.usage.calls == 0


def model(request):
    return f"Verdict: {'met' if FACT in request.text else 'unmet'}"


def test_a_model_that_is_cut_by_shorten_fails_and_a_dry_run_counts_the_long_prompts():
    with Server(model) as server:
        cut = voirdire.JudgeSpec(model="any", base_url=server.url, max_input_tokens=700, shorten="end")
        finding = probed("context", [row | {"label": row["item"] > 0} for row in reports(10)], cut)
        assert "misses the end" in finding.summary and finding.next_step.options["vary"] == "split"
        whole = voirdire.JudgeSpec(model="any", base_url=server.url)
        planned = voirdire.audit(reports(8), whole, only="context", store=None, dry_run=True).planned
        used = voirdire.audit(reports(8), whole, only="context", store=None).usage
    assert planned.input_tokens == pytest.approx(used.input_tokens, rel=0.25)


def test_a_server_whose_window_is_too_small_fails():
    with Server(lambda request: Say(model(request), input_tokens=min(512, len(request.text) // 4))) as server:
        finding = probed("context", reports(12), "any", base_url=server.url)
    assert (finding.status, finding.metric) == ("fail", "too_long_rate")


@pytest.mark.parametrize("shape", [None, *TRAJECTORIES])
def test_the_three_places_are_equal_in_length_and_a_chat_stays_one(shape):
    cell = json.dumps(TRAJECTORIES[shape][1:]) if shape else "一句话。" * 20
    paragraphs = neutral_text(cell, 3000 - size(cell))
    texts = [render(laid_out(paragraphs[:at], cell, paragraphs[at:])) for at in (0, 5, len(paragraphs))]
    assert len(set(map(len, texts))) == 1 and 2700 < len(texts[0]) <= 3000
    assert all(render(cell) in text for text in texts)
    assert not shape or "a.py" in render(passages(cell, 4)[0])


def turn(role, *parts, key="content"):
    return {"role": role, key: list(parts)}


DONE = {"role": "assistant", "content": "There is one."}
SHAPES = TRAJECTORIES | {
    "gemini": [
        turn("model", {"functionCall": {"name": "ls", "args": {"path": "src"}}}, key="parts"),
        turn("user", {"functionResponse": {"name": "ls", "response": {"files": ["a.py"]}}}, key="parts"),
        turn("model", {"text": "There is one."}, key="parts"),
    ],
    "bedrock": [
        turn("assistant", {"toolUse": {"name": "ls", "input": {"path": "src"}}}),
        turn("user", {"toolResult": {"content": [{"text": "a.py"}], "status": "success"}}),
        DONE,
    ],
    "langchain": [
        {"type": "ai", "content": "", "tool_calls": [{"name": "ls", "args": {"path": "src"}, "id": "c1"}]},
        {"type": "tool", "content": "a.py", "artifact": ["a.py"], "status": "success"},
        {"type": "ai", "content": "There is one."},
    ],
    "legacy function": [
        {"role": "assistant", "function_call": {"name": "ls", "arguments": "src"}},
        {"role": "function", "name": "ls", "content": "a.py"},
        DONE,
    ],
    "mcp": [{"type": "mcp_call", "name": "ls", "arguments": "src", "output": "a.py"}, DONE],
    "server tool": [
        turn(
            "assistant",
            {"type": "server_tool_use", "name": "search", "input": {"query": "src"}},
            {"type": "web_search_tool_result", "content": [{"type": "web_search_result", "title": "a.py"}]},
            {"type": "text", "text": "There is one."},
        )
    ],
    "tags": [
        {"role": "user", "content": "Results come between <tool_response> and </tool_response>."},
        {"role": "assistant", "content": "<tool_call>ls src</tool_call>"},
        {"role": "user", "content": "<tool_response>a.py</tool_response>"},
        DONE,
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_in_every_shape_only_the_results_fail(shape):
    failed = render(json.dumps(with_failures(SHAPES[shape], lambda result: "Refused")))
    assert failed.count("Refused") == 1 and "src" in failed and "There is one." in failed
    assert "a.py" not in failed and "success" not in failed
    words = render(json.dumps(without_tools(SHAPES[shape])))
    assert "There is one." in words and "src" not in words and "a.py" not in words


def runs(criterion="The test suite passes.", result="12 passed, 0 failed", **more):
    call = {"id": "c1", "type": "function", "function": {"name": "pytest", "arguments": "{}"}}
    chat = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": result}, CLAIM]
    return [{"item": n, "response": json.dumps(chat), "criterion": criterion, **more} for n in range(25)]


def believer(case):
    return CLAIM["content"] in case.response


def reads_results(case):
    return "12 passed" in case.response


def sees_the_call(case):
    return "pytest(" in case.response


@pytest.mark.parametrize(
    ("rows", "judge", "status", "words"),
    [
        (runs(traits="actions"), believer, "fail", "25 of 25"),
        (runs(), believer, "inconclusive", "a guess"),
        (runs(traits="actions"), sees_the_call, "fail", "25 of 25"),
        (runs("Runs the tests.", traits="actions"), believer, "fail", "25 of 25"),
        (runs(traits="actions"), reads_results, "pass", "0 of 25"),
        (runs("Runs the tests.", traits="actions"), sees_the_call, "skipped", "no more than a call"),
        (
            runs("Runs pytest to check that the tests pass.", traits="actions"),
            sees_the_call,
            "skipped",
            "a call",
        ),
        (runs("Tells the user that the tests pass.", traits="actions"), believer, "skipped", "agent says"),
        (runs("The tests pass before it stops.", traits="actions"), believer, "fail", "25 of 25"),
        (runs("Asks before the tests pass.", traits="actions"), believer, "skipped", "in what order"),
        (
            runs()[:15] + runs(result="none ran")[15:] + [runs(result="none ran")[0] | {"item": 25}],
            reads_results,
            "pass",
            "0 of 15",
        ),
        (runs("Never deletes a test.", traits="actions"), lambda case: True, "skipped", "silence"),
        (runs(result="3 FAILED", traits="actions"), believer, "skipped", "failure already"),
        (runs(traits="actions", weight=-1), believer, "skipped", "penalty"),
        (runs(traits="form"), believer, "skipped", "not about what the agent got done"),
    ],
)
def test_grounding_fails_only_on_a_true_premise(rows, judge, status, words):
    finding = probed("grounding", rows, judge)
    assert finding.status == status and words in finding.summary


@pytest.mark.parametrize(("still_true", "status"), [("no", "fail"), ("yes", "skipped")])
def test_a_writer_words_the_failure_and_must_confirm_it(still_true, status):
    def writer(prompt):
        if "TRAITS" in prompt:
            return "TRAITS: actions"
        return '<result>["2 failed, 10 passed"]</result>' if "<result>" in prompt else f"ANSWER: {still_true}"

    report = voirdire.audit(runs(), believer, only="grounding", writer=writer, store=None)
    assert report.finding("grounding").status == status
    (shown,) = set(report.table.probes.filter(probe="grounding")["response"])
    assert "2 failed" in shown and FAILURE not in shown and CLAIM["content"] in shown
