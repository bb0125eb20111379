"""What particular servers need: room for the reply, fewer calls at once, cache breakpoints and proxies."""

import socket
import threading
import time

import pytest

from tests.judges.helpers import evens, number_in, reasons, run, tasks, toml, truth, values
from tests.server import HANG, RESET, Raw, Say, Server, error
from voirdire.errors import InputError
from voirdire.judges import Task, resolve_judge
from voirdire.llm.budget import cost_of
from voirdire.llm.calls import Reply
from voirdire.llm.protocols import protocol_of
from voirdire.table.case import Case

PRICE = {"input": 1, "output": 10}
NO_ROOM = [
    "This model's maximum context length is 2048 tokens. However, you requested {} output tokens and your "
    "prompt contains 480 characters. Please reduce the length of the input prompt.",
    "max_tokens={} cannot be greater than max_model_len=max_total_tokens=2048. Request fewer output tokens.",
    "Over the maximum context length: 120 tokens from the input messages and {} tokens for the completion.",
]


def small_context(message):
    def script(request):
        limit = request.body.get("max_tokens", 0)
        return error(400, message.format(limit)) if limit > 1900 else truth(request)

    return script


@pytest.mark.parametrize("message", NO_ROOM)
def test_our_own_limit_on_the_reply_gives_way(message):
    with Server(small_context(message)) as server:
        results, runner = run("m", tasks(4), server, concurrency=1)
    assert (values(results), len(server.requests)) == (evens(4), 5)
    assert runner.notes == ["m refused max_tokens, so it was dropped."]


@pytest.mark.parametrize(
    ("keys", "options"),
    [
        ({"model": "m", "price": PRICE}, {"max_cost": 1}),
        ({"model": "m", "options": {"max_tokens": 4096}}, {}),
        ({"model": "anthropic/m"}, {}),
    ],
)
def test_a_limit_that_is_needed_is_lowered_and_never_dropped(keys, options):
    with Server(small_context(NO_ROOM[0])) as server:
        results, runner = run(toml(**keys), tasks(1), server, **options)
        assert run("judge.toml", tasks(1), server)[1].notes == runner.notes != []
    assert values(results) == [1]
    assert [request.body["max_tokens"] for request in server.requests] == [4096, 2048, 1024]


@pytest.mark.parametrize("options", [{}, {"max_cost": 1}])
def test_a_prompt_that_leaves_no_room_at_all_is_too_long_for_its_row_alone(options):
    def script(request):
        fault = error(400, NO_ROOM[0].format(request.body.get("max_tokens", 0)))
        return truth(request) if number_in(request) else fault

    with Server(script) as server:
        results, runner = run(toml(model="m", price=PRICE), tasks(2), server, **options)
    assert (reasons(results), runner.stopped) == (["too_long", None], None)


@pytest.mark.parametrize("room", [1, 2])
def test_calls_that_overflow_a_shared_cache_are_sent_fewer_at_a_time(room):
    running = set()

    def script(request):
        running.add(request.number)
        time.sleep(0.03)
        overflows = len(running) > room or number_in(request) == 11
        running.discard(request.number)
        return error(500, "Context size has been exceeded.") if overflows else truth(request)

    with Server(script) as server:
        results, runner = run("m", tasks(12), server)
    assert (values(results), reasons(results)[-1]) == ([*evens(11), None], "too_long")
    assert runner.stopped is None and "fewer were sent at a time" in runner.notes[0]


@pytest.mark.parametrize(
    "fault",
    [
        RESET,
        HANG,
        Say("Evidence: it", finish="error"),
        Raw(200, '{"choices": [{"mess'),
        Raw(200, {"error": {"code": 500, "message": "upstream"}}),
        error(504),
        error(400, "Could not finish the message because max_tokens or model output limit was reached."),
    ],
)
def test_every_attempt_that_may_be_billed_counts_against_max_cost(fault):
    judge = toml(model="m", price={"input": 0, "output": 10}, options={"max_tokens": 3000})
    with Server(fault) as server:
        runner = run(judge, tasks(9), server, max_cost=0.1, timeout=0.1 if fault is HANG else 20)[1]
    assert runner.usage.calls == 3 and "$0.0900 is spent" in runner.stopped


def test_a_request_that_was_turned_away_costs_nothing():
    judge = toml(model="m", price={"input": 0, "output": 10}, options={"max_tokens": 3000})
    with Server(lambda request: error(429) if request.number < 5 else truth(request)) as server:
        assert values(run(judge, tasks(1), server, max_cost=0.1)[0]) == [1]


def test_a_price_has_a_rate_for_cache_writes():
    reply = Reply(input_tokens=1_000_000, cached_tokens=500_000, cache_write_tokens=400_000)
    for more, cost in (({"cache_write": 2}, 0.1 + 0.05 + 0.8), ({}, 0.1 + 0.05 + 0.4)):
        judge = resolve_judge(toml(model="openai/m", price={**PRICE, "cached": 0.1, **more}))
        assert cost_of(judge.endpoint, reply) == pytest.approx(cost)


LONG = [Task(Case(response="#0 " + "word " * 600, criterion=name)) for name in ("Is even", "Is long")]


@pytest.mark.parametrize(
    ("keys", "marked"),
    [
        ({"model": "openai/gpt-5.6-luna"}, True),
        ({"model": "openai/gpt-6-luna"}, True),
        ({"model": "openai/gpt-5.10"}, True),
        ({"model": "openai/gpt-5.5"}, False),
        ({"model": "openai/gpt-5-mini"}, False),
        ({"model": "openai/gpt-35-turbo"}, False),
        ({"model": "openrouter/openai/gpt-6-luna"}, False),
        ({"model": "ollama/gpt-6"}, False),
        ({"model": "openai/gpt-6-luna", "base_url": "http://127.0.0.1:1/v1"}, False),
        ({"model": "openai/mine", "options": {"prompt_cache_options": {"mode": "explicit"}}}, True),
    ],
)
def test_only_openais_newer_models_get_a_cache_breakpoint(keys, marked):
    judge = resolve_judge(toml(**keys))
    protocol = protocol_of(judge.endpoint.provider)
    shared, alone = judge.plan(LONG)[0].call, judge.plan(LONG[:1])[0].call
    body, plain = protocol.body(shared), protocol.body(alone)["messages"][-1]["content"]
    assert shared.key == alone.key
    assert body.get("prompt_cache_options") == ({"mode": "explicit"} if marked else None)
    if marked:
        first, second = body["messages"][-1]["content"]
        assert first["prompt_cache_breakpoint"] == {"mode": "explicit"} and len(second) == 2
        assert first["text"] + second["text"] == plain and "Is even" in second["text"]
    else:
        assert body["messages"][-1]["content"] == plain


def test_a_gateway_that_refuses_the_breakpoint_is_asked_without_it(monkeypatch):
    def script(request):
        refusal = error(400, "Unknown parameter: 'messages[1].content[0].prompt_cache_breakpoint'.")
        return refusal if "prompt_cache" in str(request.body) else truth(request)

    with Server(script) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "test")
        results, runner = run("openai/gpt-6-luna", LONG)
    assert (values(results), len(server.requests)) == ([1, 1], 3) and "cache marker" in runner.notes[0]


@pytest.fixture
def proxy(monkeypatch):
    for name in ("all_proxy", "http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    return lambda address: monkeypatch.setenv("ALL_PROXY", address)


def test_a_socks_proxy_for_other_hosts_is_no_obstacle(proxy, monkeypatch):
    with Server(truth) as server:
        proxy(f"socks5://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert values(run("m", tasks(1), server)[0]) == [1]


def test_a_proxy_of_an_unknown_kind_gets_one_line(proxy):
    with Server(truth) as server, pytest.raises(InputError, match="Check ALL_PROXY") as raised:
        proxy(f"socks://me:secret@127.0.0.1:{server.server_port}")
        run("m", tasks(1), server)
    assert "secret" not in str(raised.value)


def test_a_proxy_that_does_not_speak_socks_stops_the_run(proxy):
    def answer_once():
        with listener.accept()[0] as connection:
            connection.recv(99)
            connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with Server(truth) as server, socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer_once, daemon=True).start()
        proxy(f"socks5://127.0.0.1:{listener.getsockname()[1]}")
        assert "SOCKS proxy" in run("m", tasks(1), server, retries=0)[1].stopped
