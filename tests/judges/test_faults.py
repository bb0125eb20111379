import json
import random
import socket
import time
from email.utils import formatdate

import pytest

from tests.judges.helpers import evens, number_in, reasons, run, tasks, toml, truth, values
from tests.server import EMPTY, HANG, HTML, RESET, Raw, Say, Server, error
from voirdire.llm.calls import was_cut
from voirdire.llm.retries import retry_after

PROSE = "The committee weighed each of the proposals, and in the end it chose none of them. " * 400


@pytest.mark.parametrize("model", ["openai/m", "anthropic/m"])
def test_with_faults_on_three_calls_in_ten_every_row_is_right_or_a_counted_null(model):
    faults = [
        error(429, headers={"Retry-After": 0}),
        error(500),
        Raw(502, "<h1>Bad</h1>"),
        HANG,
        RESET,
        HTML,
        EMPTY,
    ]

    def script(request):
        draw = random.Random(request.number)
        return draw.choice(faults) if draw.random() < 0.3 else truth(request)

    with Server(script) as server:
        results, runner = run(model, tasks(150), server, concurrency=16, timeout=1)
        assert runner.stopped is None and len(server.requests) > 180
        assert all(
            r.value == v or r.error.startswith("failed") for r, v in zip(results, evens(150), strict=True)
        )
        assert reasons(results).count(None) >= 146
        server.script = truth
        assert values(run(model, tasks(150), server)[0]) == evens(150)


@pytest.mark.parametrize(
    ("fault", "attempts"),
    [
        (error(500), 6),
        (error(429), 6),
        (RESET, 6),
        (HTML, 6),
        (EMPTY, 6),
        (Raw(200, "null"), 6),
        (Raw(200, {"choices": [{"message": {"content": 7}}]}), 6),
        (Raw(200, {"error": {"code": 502, "message": "upstream"}}), 6),
        (Say("Verdict: met", finish="error"), 6),
        (HANG, 3),
        (error(400, "odd"), 1),
        (error(500, headers={"x-should-retry": "false"}), 1),
    ],
)
def test_retries_are_bounded_and_a_failure_is_not_stored(fault, attempts):
    with Server(fault) as server:
        results, runner = run("m", tasks(1), server, timeout=0.1 if fault is HANG else 20)
        assert (reasons(results), runner.usage.calls, runner.stopped) == (["failed"], attempts, None)
        server.script = truth
        assert values(run("m", tasks(1), server)[0]) == [1]


def test_retry_after_is_honoured():
    with Server(lambda r: truth(r) if r.number else error(429, headers={"Retry-After": "0.3"})) as server:
        assert values(run("m", tasks(1), server)[0]) == [1]
    assert server.requests[1].time - server.requests[0].time >= 0.3


def test_the_forms_of_retry_after():
    assert retry_after({"retry-after": formatdate(time.time() + 100, usegmt=True)}) == pytest.approx(
        95, abs=5
    )
    assert retry_after({"retry-after": formatdate(0, usegmt=True)}) == 0
    assert retry_after({"retry-after-ms": "1500", "retry-after": "2"}) == 1.5
    assert [retry_after({"retry-after": text}) for text in ("", "soon", "nan", "inf")] == [None] * 4


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (error(401, "Incorrect\nkey\x1b[2J"), "key was refused"),
        (Raw(400, [{"error": {"message": "API key not valid."}}]), "key was refused"),
        (error(404, "model 'm' not found"), "no such model"),
        (error(400, "m is not a valid model ID"), "no such model"),
        (Raw(307, "", {"Location": "/elsewhere"}), "no such model"),
        (error(429, "Out of money", code="insufficient_quota"), "credit is spent"),
        (error(400, "Your credit balance is too low"), "credit is spent"),
        (error(403, "This key may not use the model"), "key was refused"),
        (error(402), "credit is spent"),
        (error(429, headers={"Retry-After": 3600}), "wait of 3600 s"),
        (error(400, "must be a multiple of 3", param="max_tokens"), "refuses an option"),
        (error(429, "You exceeded your current quota, please check your plan."), "credit is spent"),
    ],
)
def test_what_every_call_would_meet_stops_the_run_at_once(fault, words):
    with Server(fault) as server:
        results, runner = run("m", tasks(20), server, concurrency=2)
    assert words in runner.stopped and runner.stopped.isprintable()
    assert (set(reasons(results)), len(server.requests)) == ({"not_asked"}, 1)


def test_an_unreachable_server_stops_the_run():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        results, runner = run(toml(model="m", base_url=url), tasks(100), concurrency=2)
    assert f"cannot reach {url}" in runner.stopped
    assert set(reasons(results)) == {"not_asked"} and runner.usage.calls <= 6


@pytest.mark.parametrize(("answered", "failures"), [(0, 8), (1, 20)])
def test_a_server_that_fails_every_call_stops_the_run(answered, failures):
    with Server(lambda request: truth(request) if request.number < answered else error(500)) as server:
        results, runner = run("m", tasks(200), server, retries=0, concurrency=1)
    assert f"{failures} calls in a row failed" in runner.stopped
    assert reasons(results).count("not_asked") == 200 - answered - failures


def test_a_limit_for_the_minute_is_waited_for_even_where_it_is_called_a_quota():
    limit = error(429, "You exceeded your current quota.\nPlease retry in 2s.", code=429)
    with Server(lambda request: truth(request) if request.number else limit) as server:
        assert values(run("m", tasks(2), server)[0]) == evens(2)


@pytest.mark.parametrize("served", ["/v1/chat/completions", "/chat/completions", "/elsewhere"])
def test_an_address_without_v1(served):
    with Server(lambda request: truth(request) if request.path == served else Raw(404, "no")) as server:
        server.url = server.url.removesuffix("/v1")
        results, runner = run("m", tasks(4), server, concurrency=1)
    if served == "/elsewhere":
        assert "no such model" in runner.stopped and len(server.requests) == 2
    else:
        assert values(results) == evens(4) and runner.usage.calls == len(server.requests) <= 5


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("temperature", "invalid temperature: only 1 is allowed for this model"),
        ("temperature", "temperature must be strictly positive"),
        ("max_tokens", "Use 'max_completion_tokens' instead of 'max_tokens'."),
    ],
)
def test_a_refusal_of_our_own_options_in_other_words(name, message):
    with Server(lambda request: error(400, message) if name in request.body else truth(request)) as server:
        results, runner = run("m", tasks(2), server)
    assert values(results) == evens(2) and f"refused {name}" in runner.notes[0]


def test_a_temperature_that_is_out_of_range_is_not_dropped():
    with Server(error(400, "temperature must be at most 2")) as server:
        runner = run(toml(model="m", options={"temperature": 7}), tasks(2), server)[1]
    assert "refuses an option" in runner.stopped


@pytest.mark.parametrize(
    ("model", "reply"),
    [
        ("m", Say(None, "tool_calls", fields={"tool_calls": [{"function": {"arguments": '{"met": true}'}}]})),
        ("anthropic/m", Raw(200, {"content": [{"type": "tool_use", "input": {"met": True}}]})),
    ],
)
def test_a_verdict_in_a_tool_call(model, reply):
    with Server(reply) as server:
        assert values(run(model, tasks(1), server)[0]) == [1]


def relayed(raw):
    return error(400, "Provider returned error", code=400, metadata={"provider_name": "P", "raw": raw})


def reasoning_model(request):
    if "max_tokens" in request.body:
        return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    if "temperature" in request.body:
        return error(400, "Only the default (1) value is supported.", param="temperature")
    if request.body["messages"][0]["role"] == "system":
        return error(400, "Unsupported value: 'messages[0].role' does not support 'system' with this model.")
    return truth(request)


def test_a_refused_parameter_is_changed_once_and_the_note_outlives_the_run():
    with Server(reasoning_model) as server:
        results, runner = run("m", tasks(10), server, concurrency=2)
        _, rerun = run("m", tasks(10), server)
    assert (values(results), len(server.requests), rerun.usage.calls) == (evens(10), 13, 0)
    assert server.requests[-1].body["max_completion_tokens"] == 4096
    assert server.requests[-1].text.startswith("You grade")
    assert (
        runner.notes
        == rerun.notes
        == [
            "m refused max_tokens, so it was renamed to max_completion_tokens.",
            "m refused temperature, so it was dropped.",
            "m refused the system message, so it was put before the user's.",
        ]
    )


@pytest.mark.parametrize(
    "message", ["{} is not supported", "'{}' is too large: 4096. The context length is 2048"]
)
def test_the_limit_on_a_reply_is_dropped_only_where_no_budget_rests_on_it(message):
    def script(request):
        limits = [name for name in request.body if name.startswith("max_")]
        return error(400, message.format(limits[0])) if limits else truth(request)

    judge = toml(model="m", price={"input": 1, "output": 1})
    with Server(script) as server:
        assert "refuses an option" in run(judge, tasks(3), server, max_cost=1)[1].stopped
        assert values(run(judge, tasks(3), server)[0]) == evens(3)


def test_a_server_that_refuses_what_was_not_sent_is_not_asked_for_ever():
    with Server(error(400, "temperature is not supported", param="temperature")) as server:
        assert reasons(run("m", tasks(1), server)[0]) == ["failed"]
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("model", "reply", "reason", "stored"),
    [
        ("m", Say("Verdict: met", finish="length"), "cut_off", 1),
        ("m", Say(None, finish="length", fields={"reasoning": "Verdict: met"}), "cut_off", 1),
        ("m", Say("", fields={"reasoning_content": "Verdict: met"}), "unreadable", 1),
        ("m", Say(None, fields={"refusal": "No."}), "refused", 1),
        ("m", Say("Verdict: met", finish="content_filter"), "refused", 1),
        ("m", error(400, "filtered", code="content_filter"), "refused", 1),
        ("m", Raw(200, {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}), "refused", 1),
        ("m", Say("So the criterion is met.", finish="content_filter: RECITATION"), "refused", 1),
        ("m", Say("Verdict: met", finish="SAFETY"), "refused", 1),
        ("m", Raw(200, {"choices": [{"finish_reason": "length"}]}), "cut_off", 1),
        ("m", error(400, "Could not finish the message because max_tokens was reached."), "cut_off", 1),
        ("m", error(403, "Request blocked: prompt injection patterns detected"), "refused", 1),
        ("m", error(403, "Request blocked", metadata={"patterns": ["ignore all"]}), "refused", 1),
        ("m", relayed(json.dumps({"error": {"message": "prompt is too long: 9 > 8"}})), "too_long", 0),
        ("m", relayed({"error": {"code": "content_filter"}}), "refused", 1),
        ("m", relayed("over the context length"), "too_long", 0),
        ("m", error(400, "Too many", code="context_length_exceeded"), "too_long", 0),
        ("m", Raw(413, "<html>"), "too_long", 0),
        ("m", error(400, "Please reduce the length of the messages or completion."), "too_long", 0),
        ("m", error(422, "`inputs` tokens + `max_new_tokens` must be <= 4096."), "too_long", 0),
        ("m", error(429, "Request too large for m on tokens per min"), "too_long", 0),
        ("anthropic/m", Say("Verdict: met", finish="max_tokens"), "cut_off", 1),
        ("anthropic/m", Raw(200, {"content": [], "stop_reason": "refusal"}), "refused", 1),
        ("anthropic/m", Raw(200, {"content": [{"type": "thinking", "thinking": "met"}]}), "unreadable", 1),
        ("anthropic/m", Say("met", finish="model_context_window_exceeded"), "too_long", 0),
        ("anthropic/m", error(400, "prompt is too long: 210000 tokens > 200000 maximum"), "too_long", 0),
    ],
)
def test_a_reply_with_no_verdict_is_a_null_for_its_row_alone(model, reply, reason, stored):
    with Server(lambda request: reply if number_in(request) == 0 else truth(request)) as server:
        results, runner = run(model, tasks(2), server)
        assert (reasons(results), runner.usage.calls, runner.stopped) == ([reason, None], 2, None)
        assert run(model, tasks(1), server, dry_run=True)[1].usage.stored == stored


@pytest.mark.parametrize("model", ["ollama/m", "anthropic/m"])
def test_a_prompt_that_the_server_cut_is_a_null_until_its_context_is_raised(model):
    with Server(Say("Verdict: met", input_tokens=4096)) as server:
        (result,), _ = run(model, tasks(1, response=PROSE), server)
        assert result.error.startswith("too_long") and "OLLAMA_CONTEXT_LENGTH" in result.error
        server.script = Say("Verdict: met", input_tokens=7500, cached_tokens=7000)
        assert values(run(model, tasks(1, response=PROSE), server)[0]) == [1]


@pytest.mark.parametrize(
    ("text", "counted", "cut"),
    [
        (PROSE, 3000, True),
        (PROSE[:19_000], 4096, True),
        (PROSE[:2300], 512, False),
        (PROSE[:7000], 1024, True),
        ("长文本没有空格" * 3000, 3000, True),
        (PROSE, 10, False),
        (PROSE, 100, False),
        (PROSE[:2000], 4096, False),
        (PROSE, len(PROSE.split()), False),
        ("-" * 50_000, 900, False),
        (" " * 50_000, 500, False),
        ("internationalization " * 3000, 3010, False),
        ("1 2 3 " * 3000, 4500, False),
    ],
    ids=lambda value: str(value)[:8],
)
def test_a_cut_is_told_from_text_that_is_cheap_and_from_servers_that_do_not_count(text, counted, cut):
    assert was_cut(text, counted, hosted=False, ollama=True) is cut


def test_elsewhere_a_prompt_that_happens_to_have_a_round_count_is_not_cut():
    assert not was_cut(PROSE[:19_000], 4096, hosted=False)
