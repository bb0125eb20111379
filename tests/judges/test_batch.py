import asyncio
import json
import signal
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import pytest

import voirdire
from tests.judges.batch_server import CANCELLED, EXPIRED, LEFT_OUT, BatchServer, graded, right, rows
from tests.judges.helpers import number_in, toml, truth
from tests.server import HTML, RESET, Say, error
from voirdire.cli import flags
from voirdire.llm.protocols import protocol_of
from voirdire.llm.providers import PROVIDERS
from voirdire.options import Options

MODELS = ["openai/gpt-4o-mini", "anthropic/claude-haiku-4-5"]
both = pytest.mark.parametrize("model", MODELS)


@pytest.fixture
def server():
    with BatchServer() as running:
        yield running


@pytest.fixture
def grade(cli, server, monkeypatch):
    monkeypatch.setattr(flags, "Options", partial(Options, backoff=0.001))

    def run(judge, *more, count=6, batch=True):
        given = ["--judge", judge, "--base-url", server.url, "--out", "out.jsonl", "--json", *more]
        return cli("grade", rows(count), *given, *(["--batch"] if batch else []))

    return run


def creates(method, path):
    return method == "POST" and path.endswith("/batches")


@both
def test_a_batch_gives_the_live_verdicts_at_half_the_price_and_makes_live_calls_free(grade, server, model):
    batch = grade(model)
    assert (batch.status, graded(), server.sizes, server.requests) == (0, right(6), [6], [])
    assert (batch.json["usage"]["calls"], batch.json["usage"]["stored"]) == (6, 0)
    table = Path("out.jsonl").read_text()
    assert grade(model, batch=False).json["usage"]["stored"] == 6
    assert (grade(model).status, server.sizes, server.requests) == (0, [6], [])
    live = grade(model, "--store", "other.sqlite", batch=False)
    assert Path("out.jsonl").read_text() == table
    assert batch.json["usage"]["cost"] == pytest.approx(live.json["usage"]["cost"] / 2)
    sent = [line.get("body") or line["params"] for line in server.batches[0].lines]
    assert sorted(map(json.dumps, sent)) == sorted(json.dumps(request.body) for request in server.requests)


@both
def test_batches_keep_to_the_limits_on_requests_and_bytes(grade, server, model, monkeypatch):
    provider = model.partition("/")[0]
    monkeypatch.setattr(protocol_of(PROVIDERS[provider]), "batch_limits", (4, 10**6))
    assert (grade(model).status, graded(), server.sizes) == (0, right(6), [4, 2])
    size = len(json.dumps(server.batches[0].lines[0])) + 1
    monkeypatch.setattr(protocol_of(PROVIDERS[provider]), "batch_limits", (4, 3 * size - 1))
    assert (grade(model, "--store", "b").status, server.sizes[2:]) == (0, [2, 2, 2])
    monkeypatch.setattr(protocol_of(PROVIDERS[provider]), "batch_limits", (4, size - 1))
    grade(model, "--store", "c")
    assert (graded(), len(server.batches)) == (["too_long"] * 6, 5)


@pytest.mark.parametrize(
    ("model", "ending"), [(MODELS[0], "expired"), (MODELS[0], "cancelled"), (MODELS[1], "ended")]
)
def test_lines_that_failed_are_nulls_and_only_they_are_asked_again(grade, server, model, ending):
    faults = [EXPIRED, CANCELLED, error(500), LEFT_OUT, error(400, "prompt is too long")]
    server.ending = ending
    server.script = lambda request: faults[n] if (n := number_in(request)) < 5 else truth(request)
    first = grade(model, count=8)
    assert (first.status, graded()) == (0, ["failed"] * 4 + ["too_long"] + right(8)[5:])
    assert "5 calls in batch_0 failed" in " ".join(first.json["notes"])
    assert all(why in Path("out.jsonl").read_text() for why in ("expired before", "cancelled before"))
    server.script = truth
    assert (grade(model, count=8).status, graded(), server.sizes) == (0, right(8), [8, 5])


@pytest.mark.parametrize(
    ("model", "states"),
    [
        (MODELS[0], ["validating", "in_progress", "finalizing", "cancelling"]),
        (MODELS[1], ["in_progress", "canceling"]),
    ],
)
def test_no_wait_submits_once_and_a_later_run_collects(grade, server, model, states):
    for server.running in states:
        ran = grade(model, "--no-wait")
        assert (ran.status, server.sizes) == (3, [6])
        assert "6 calls in batch_0" in ran.json["stopped"]
    server.running = None
    assert (grade(model, "--no-wait", "--sample", 2).status, len(graded())) == (0, 2)
    assert (grade(model, count=8).status, graded(), server.sizes) == (0, right(8), [6, 2])


@pytest.mark.parametrize(
    ("model", "stop", "moment"),
    [
        (MODELS[0], signal.SIGKILL, "POST"),
        (MODELS[1], signal.SIGKILL, "POST"),
        (MODELS[0], signal.SIGINT, "GET"),
    ],
)
def test_a_killed_run_is_picked_up_even_if_it_never_heard_the_id(grade, server, model, stop, moment):
    given = ["grade", rows(6), "--judge", model, "--base-url", server.url, "--out", "out.jsonl", "--batch"]
    server.running = "in_progress"

    def kill(method, path):
        if method == moment and "/batches" in path:
            process.send_signal(stop)
            process.wait(120)

    server.after = kill
    # A shell starts its background jobs with Ctrl-C ignored.
    code = "import signal, voirdire.cli; signal.signal(2, signal.default_int_handler); voirdire.cli.main()"
    with subprocess.Popen([sys.executable, "-c", code, *given], stderr=subprocess.PIPE, text=True) as process:
        said = process.communicate()[1]
    assert process.returncode == (3 if stop == signal.SIGINT else -stop), said
    server.after, server.running = lambda *_: None, None
    grade(model, "--store", "someone-else", count=3)
    assert (grade(model).status, graded(), server.sizes) == (0, right(6), [6, 3])


@both
def test_a_creation_whose_answer_is_lost_is_not_repeated(grade, server, model):
    server.after = lambda method, path: RESET if creates(method, path) else None
    assert (grade(model).status, graded(), server.sizes) == (0, right(6), [6])


@both
def test_every_request_outlasts_a_flaky_server(grade, server, model):
    faults = iter([error(500), error(429), HTML, None, None] * 20)
    server.before = lambda *_: next(faults)
    assert (grade(model).status, graded(), server.sizes) == (0, right(6), [6])


@both
def test_a_creation_that_never_arrived_is_made_by_the_next_run(grade, server, model):
    server.before = lambda method, path: error(503) if creates(method, path) else None
    assert (grade(model).status, graded()) == (3, ["not_asked"] * 6)
    server.before = lambda *_: None
    assert (grade(model).status, graded(), server.sizes) == (0, right(6), [6])


def test_an_outage_does_not_end_the_wait(grade, server):
    server.running, looks = "in_progress", iter([None, *[error(503)] * 8])

    def look(method, path):
        if method == "GET" and (reply := next(looks, "over")) != "over":
            return reply
        server.running = None if method == "GET" else server.running
        return None

    server.before = look
    ran = grade(MODELS[0])
    assert (ran.status, graded(), server.sizes) == (0, right(6), [6]) and "still trying" in ran.err


def test_two_runs_at_once_make_one_batch(server):
    from voirdire import grade, load

    table, stops = load(rows(6)), []

    def run():
        stops.append(grade(table, "m", base_url=server.url, batch=True).stopped)

    second = threading.Thread(target=run)

    def start_second(method, path):
        if second.ident is None:
            second.start()
            second.join(0.5)

    server.before = start_second
    run()
    second.join()
    assert (stops, server.sizes) == ([None, None], [6])


@both
def test_a_batch_that_the_provider_has_dropped_is_asked_again(grade, server, model):
    server.before = lambda method, path: error(404) if "batch_0" in path else None
    assert (grade(model).status, graded()) == (0, ["failed"] * 6)
    assert (grade(model).status, graded(), server.sizes) == (0, right(6), [6, 6])


def test_a_rejected_batch_stops_the_run_with_the_reason(grade, server):
    server.rejection = "Enqueued token limit reached"
    ran = grade(MODELS[0])
    assert (ran.status, graded()) == (3, ["failed"] * 6) and server.rejection in ran.json["stopped"]
    server.rejection = None
    assert (grade(MODELS[0]).status, graded()) == (0, right(6))


@both
def test_a_refused_parameter_is_dropped_in_a_second_batch(grade, server, model):
    refusal = error(400, "Unsupported parameter: 'top_p'")
    server.script = lambda request: refusal if "top_p" in request.body else truth(request)
    judge = toml(model=model, options={"top_p": 0.5})
    assert (grade(judge).status, graded(), server.sizes) == (0, right(6), [6, 6])
    assert "refused top_p, so it was dropped" in " ".join(grade(judge, batch=False).json["notes"])
    assert not server.requests


def test_a_parameter_that_is_refused_whatever_we_do_ends_the_run(grade, server):
    server.script = lambda request: error(400, "Unsupported parameter: 'max_tokens'")
    assert (grade(MODELS[1]).status, graded(), server.sizes) == (3, ["failed"] * 6, [6])


@both
def test_keys_are_checked_and_never_kept(grade, server, model, monkeypatch):
    monkeypatch.setenv("VOIRDIRE_API_KEY", key := "sk-own-0123456789")
    monkeypatch.setenv(f"{model.partition('/')[0].upper()}_API_KEY", "sk-provider-0123456789")
    server.before = lambda *_: error(401, f"Incorrect API key: {key}")
    refused = grade(model)
    assert (refused.status, len(server.headers)) == (3, 1) and "key was refused" in refused.err
    server.before, server.script = lambda *_: None, lambda request: f"I saw {key}.\n{truth(request)}"
    ran = grade(model)
    assert (graded(), server.sizes) == (right(6), [6])
    assert all(key in str(headers) and "sk-provider" not in str(headers) for headers in server.headers)
    assert key not in refused.out + refused.err + ran.out + ran.err
    assert not [path for path in Path().rglob("*") if path.is_file() and key.encode() in path.read_bytes()]


def test_a_missing_key_is_an_error_before_any_batch(grade, server):
    ran = grade(MODELS[0], "--judge", toml(model="other", api_key_env="NO_SUCH_KEY"))
    assert (ran.status, server.headers) == (2, []) and "Set NO_SUCH_KEY" in ran.err


def test_max_calls_covers_the_batches_that_are_still_open(grade, server):
    server.running = "in_progress"
    for _ in range(2):
        assert (grade(MODELS[0], "--max-calls", 4, "--no-wait").status, server.sizes) == (3, [4])
    server.running = None
    assert "--max-calls 4" in grade(MODELS[0], "--max-calls", 4).json["stopped"]
    assert graded() == right(4) + ["not_asked"] * 2
    assert (grade(MODELS[0], "--max-calls", 2).status, graded(), server.sizes) == (0, right(6), [4, 2])


def test_max_cost_holds_at_batch_prices(grade, server):
    # A full reply is $0.06 live and $0.03 in a batch.
    server.script = lambda request: Say(truth(request), output_tokens=100_000)
    judge = toml(model=MODELS[0], options={"max_tokens": 100_000})
    ran = grade(judge, "--max-cost", 0.1)
    assert (ran.status, server.sizes) == (3, [3]) and 0.09 < ran.json["usage"]["cost"] <= 0.1
    server.script = truth
    assert (grade(judge, "--max-cost", 0.07).status, graded(), server.sizes) == (0, right(6), [3, 2, 1])
    assert grade("unpriced", "--max-cost", 1).status == 2


def test_a_dry_run_sends_nothing_and_gives_the_batch_price(grade, server):
    live, batch = (grade(MODELS[0], "--dry-run", batch=flag).json["planned"] for flag in (False, True))
    assert (batch["calls"], server.headers) == (6, [])
    assert batch["cost"] == pytest.approx(live["cost"] / 2)
    assert not Path(".voirdire").exists()


def test_votes_panels_and_several_judges_are_all_submitted_before_any_wait(grade, server):
    panel = toml(members=[{"model": MODELS[0], "votes": 3}, MODELS[1]])
    server.running = "in_progress"
    grade(panel, "--judge", "third", "--no-wait")
    assert server.sizes == [18, 6, 6]
    server.running = None
    assert (grade(panel).status, graded(), server.sizes) == (0, right(6), [18, 6, 6])


def test_a_cascade_sends_only_the_open_cases_in_a_second_round(grade, server):
    server.script = lambda request: (
        "Hm." if request.model == "a" and number_in(request) < 2 else truth(request)
    )
    cascade = toml(members=["a", "b"], combine="cascade")
    server.running = "in_progress"
    assert (grade(cascade, "--no-wait").status, server.sizes) == (3, [6])
    server.running = None
    assert (grade(cascade).status, graded(), server.sizes) == (0, right(6), [6, 2])


def test_what_cannot_be_batched_is_refused(grade, server):
    Path("mine.py").write_text("def grade(case): return True")
    for judge in ("mine.py:grade", toml(members=["m", "mine.py:grade"])):
        ran = grade(judge)
        assert ran.status == 2 and "grade is a function" in ran.err
    assert "--batch is for openai/ and anthropic/" in grade("ollama/m").err
    assert "Add --batch" in grade("m", "--no-wait", batch=False).err
    assert not server.headers
    server.before = lambda *_: error(404, "Not Found")
    assert "takes no batches" in grade("m").json["stopped"]


def test_a_batch_from_python_works_inside_a_running_loop_and_names_keywords(server):
    async def notebook():
        return voirdire.grade(rows(6), "m", base_url=server.url, batch=True, max_calls=4)

    report = asyncio.run(notebook())
    assert (server.sizes, report.usage.calls, report.usage.stored) == ([4], 4, 0)
    assert report.stopped.startswith("max_calls=4 is reached")
    with pytest.raises(voirdire.InputError, match='without the batch options; executor="ray" spreads'):
        voirdire.grade(rows(6), bool, batch=True)


def test_a_live_run_does_not_pay_again_for_an_open_batch(grade, cli, server):
    server.running = "in_progress"
    assert grade(MODELS[0], "--no-wait", count=4).status == 3
    live = grade(MODELS[0], batch=False)
    assert (live.status, sorted(map(number_in, server.requests))) == (3, [4, 5])
    assert server.batches[0].id in live.json["stopped"] and "--batch" in live.json["stopped"]
    audit = cli("audit", rows(6), "--judge", MODELS[0], "--base-url", server.url, "--json")
    assert (audit.status, len(server.requests)) == (3, 2)
    server.running = None
    assert (grade(MODELS[0]).status, server.sizes) == (0, [4])
    assert (grade(MODELS[0], batch=False).status, graded(), len(server.requests)) == (0, right(6), 2)
