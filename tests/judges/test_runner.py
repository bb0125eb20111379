import io
import sys
import threading
from pathlib import Path

import pytest

from tests.judges.helpers import evens, number_in, reasons, run, tasks, toml, truth, values
from tests.server import Raw, Say, Server, embedding, error
from voirdire.errors import InputError
from voirdire.judges import Prompt, Runner, Task, resolve_judge, resolve_writer
from voirdire.llm.protocols.openai import OpenAIProtocol
from voirdire.options import CallOptions

PRICE = {"input": 10, "output": 100, "cached": 1}


@pytest.mark.parametrize("model", ["openai/m", "anthropic/m"])
def test_a_rerun_costs_nothing(model):
    with Server(truth) as server:
        first, runner = run(model, tasks(6), server)
        again, rerun = run(model, tasks(6), server)
    assert values(first) == evens(6) and again == first
    assert (runner.usage.calls, rerun.usage.calls, rerun.usage.stored, len(server.requests)) == (6, 0, 6, 6)
    assert runner.usage.input_tokens == sum(len(request.text) // 4 + 1 for request in server.requests)
    assert (runner.usage.cost, rerun.usage.input_tokens) == (None, 0)


def test_any_edit_is_a_new_call_and_a_new_name_is_not():
    (task,) = tasks(1)
    edits = [{"model": "n"}, {"style": "strict"}, {"system": "Be fair."}, {"options": {"seed": 1}}]
    with Server() as server, Server() as other:
        assert (
            run("m", [task, Task(task.case, trial=1), Task(task.case, repeat="1")], server)[1].usage.calls
            == 3
        )
        assert [run(toml(**{"model": "m", **edit}), [task], server)[1].usage.calls for edit in edits] == [
            1
        ] * 4
        assert run("m", [task], other)[1].usage.calls == 1
        assert run("renamed=m", [task], server)[1].usage.calls == 0


def test_with_no_store_calls_are_kept_for_the_run_only():
    with Server() as server, Runner(CallOptions(store=None)) as runner:
        for _ in range(2):
            runner.grade(resolve_judge("m", server.url), tasks(2))
    assert (runner.usage.calls, runner.usage.stored, list(Path().iterdir())) == (2, 2, [])


def test_a_slow_call_holds_up_only_its_own_slot():
    last_arrived = threading.Event()

    def script(request):
        if number_in(request) == 29:
            last_arrived.set()
        assert number_in(request) != 1 or last_arrived.wait(20)
        return truth(request)

    with Server(script, delay=0.005) as server:
        assert values(run("m", tasks(30), server, concurrency=3)[0]) == evens(30)
    assert 2 <= server.peak <= 3


def test_max_calls_holds_under_concurrency_and_counts_retries(shell):
    with Server(lambda request: error(500) if request.number % 4 == 1 else truth(request)) as server:
        results, runner = run("m", tasks(60), server, concurrency=32, max_calls=20)
        assert len(server.requests) == runner.usage.calls == 20
        assert (reasons(results).count(None), reasons(results).count("not_asked")) == (15, 45)
        assert "--max-calls 20" in runner.stopped
        server.script = truth
        results, runner = run("m", tasks(60), server, max_calls=45)
    assert (values(results), runner.stopped) == (evens(60), None)


@pytest.mark.parametrize("written", [50, 5])
def test_max_cost_is_never_passed_and_is_mostly_used(written, shell):
    judge = toml(model="m", price=PRICE, options={"max_tokens": 50})
    each = (150 * 10 + written * 100) / 1e6
    with Server(Say("Verdict: met", input_tokens=150, output_tokens=written), delay=0.01) as server:
        _, runner = run(judge, tasks(80), server, concurrency=32, max_cost=0.1)
    assert runner.usage.cost == pytest.approx(each * len(server.requests))
    assert 0.085 < runner.usage.cost <= 0.1
    assert "--max-cost 0.1" in runner.stopped


def test_max_cost_is_refused_without_a_price():
    with Server() as server, pytest.raises(InputError, match="price of openai/mine is not known"):
        run(toml(members=[{"model": "m", "price": PRICE}, "openai/mine"]), tasks(1), server, max_cost=1)
    assert not server.requests


def test_cost_comes_from_the_price_list_or_the_users_price():
    from genai_prices import Usage, calc_price

    listed = calc_price(Usage(input_tokens=200, cache_read_tokens=50, output_tokens=10), "claude-sonnet-4-5")
    with Server(Say("Verdict: met", input_tokens=200, cached_tokens=50, output_tokens=10)) as server:
        assert run("anthropic/claude-sonnet-4-5", tasks(1), server)[1].usage.cost == float(listed.total_price)
        assert run(toml(model="m", price=PRICE), tasks(1), server)[1].usage.cost == pytest.approx(0.00255)
        assert run("judge.toml", tasks(1), server)[1].usage.cost == 0
        assert run(toml("both.toml", members=["judge.toml", "n"]), tasks(2), server)[1].usage.cost is None


def test_a_server_that_reports_no_usage_is_not_free():
    with Server(Raw(200, {"choices": [{"message": {"content": "met"}}]})) as server:
        assert run(toml(model="m", price=PRICE), tasks(1), server)[1].usage.cost > 0.001


def test_a_dry_run_counts_what_is_not_stored_and_sends_and_writes_nothing():
    judge = toml(model="m", price=PRICE)
    with Server(truth) as server:
        run(judge, tasks(5), server, dry_run=True)
        assert not Path(".voirdire").exists()
        _, live = run(judge, tasks(2), server)
        results, dry = run(judge, tasks(4) * 2, server, dry_run=True, max_calls=1)
    assert values(results) == [1, 0, None, None] * 2
    assert (dry.planned.calls, dry.planned.stored, dry.usage.calls, dry.stopped) == (2, 2, 0, None)
    assert dry.planned.input_tokens == pytest.approx(live.usage.input_tokens, rel=0.25)
    assert dry.planned.cost > 0 and len(server.requests) == 2


def test_a_model_can_write():
    replies = {"a": "<think>hm</think> text", "b": Say("te", finish="max_tokens"), "c": "<think>hm"}
    prompts = [Prompt((("system", "Write."), ("user", name)), max_tokens=77) for name in replies]
    with Server(lambda request: replies[request.text[-1]]) as server, Runner() as runner:
        answers = runner.write(resolve_writer("anthropic/m", server.url), prompts)
    assert (answers[0].text, reasons(answers)) == ("text", [None, "cut_off", "cut_off"])
    assert (server.requests[0].body["system"], server.requests[0].body["max_tokens"]) == ("Write.", 77)


def test_embeddings_come_in_order_and_are_stored():
    texts = [f"text {n}" for n in range(70)]
    with Server() as server, Runner(CallOptions(base_url=server.url)) as runner:
        assert runner.embed("m", texts) == runner.embed("m", texts) == [embedding(text) for text in texts]
        assert len(server.requests) == 2
        server.script = error(400, "no")
        assert runner.embed("m", ["new"]) == [[]]
    assert "gave no embeddings" in runner.stopped


def test_the_transport_can_be_replaced():
    protocol = OpenAIProtocol()

    class Files:
        def __init__(self, state, limiter):
            pass

        async def send(self, calls, on_done):
            for call in calls[:2]:
                text = "met" if "#0" in protocol.body(call)["messages"][-1]["content"] else "unmet"
                on_done(call, protocol.reply(call, {"choices": [{"message": {"content": text}}]}))

        async def close(self):
            pass

    with Server() as server:
        with Runner(transport=Files) as runner:
            assert values(runner.grade(resolve_judge("m", server.url), tasks(3))) == [1, 0, None]
        assert run("m", tasks(3), server)[1].usage.stored == 2


@pytest.mark.parametrize(("terminal", "progress"), [(True, True), (False, True), (True, False)])
def test_the_bar_counts_the_whole_run_and_shows_only_on_a_terminal(monkeypatch, terminal, progress):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    with Server() as server, Runner(CallOptions(progress=progress)) as runner:
        judge = resolve_judge(toml(model="m", price=PRICE), server.url)
        runner.grade(judge, tasks(2))
        server.delay = 0.7
        runner.grade(judge, tasks(3))
    if terminal and progress:
        assert all(words in screen.getvalue() for words in ("2/3 calls", "$0.00", " left"))
    else:
        assert screen.getvalue() == ""
