import json
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from tests.judges.helpers import evens, reasons, run, tasks, truth, values
from tests.server import HANG, Server
from voirdire.errors import InputError
from voirdire.judges import Runner, resolve_judge
from voirdire.llm import store
from voirdire.llm.calls import Reply, digest
from voirdire.options import CallOptions

STORE = Path(".voirdire/calls.sqlite")
PROGRAM = f"""
import json, signal, sys, time
sys.path.insert(0, {str(Path(__file__).parents[2])!r})
from tests.judges.helpers import *
signal.signal(signal.SIGINT, signal.default_int_handler)
def stuck(case):
    print("in", flush=True)
    time.sleep(600)
judge = stuck if sys.argv[1] == "stuck" else resolve_judge("m", sys.argv[1])
results, runner = run(judge, tasks(1 if judge is stuck else 40), concurrency=4)
print(json.dumps([values(results), runner.stopped]))
"""


@contextmanager
def started(argument):
    with subprocess.Popen([sys.executable, "-c", PROGRAM, argument], stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def sql(statement):
    with closing(sqlite3.connect(STORE, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_loses_only_the_calls_in_flight(how):
    window_full = threading.Event()

    def script(request):
        if request.number == 18:
            window_full.set()
        return HANG if request.number >= 15 else truth(request)

    with Server(script) as server, started(server.url) as process:
        assert window_full.wait(120)
        process.send_signal(how)
        printed = process.communicate(timeout=60)[0]
        server.script = truth
        results, runner = run("m", tasks(40), server)
    assert (values(results), runner.usage.stored, runner.usage.calls) == (evens(40), 15, 25)
    if how == signal.SIGINT:
        partial, stopped = json.loads(printed)
        assert partial.count(None) == 25 and stopped.startswith("Interrupted")


def test_ctrl_c_ends_a_run_whose_function_hangs():
    with started("stuck") as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert b"Interrupted" in process.communicate(timeout=60)[0]


def test_two_processes_share_a_store_and_agree_on_each_answer():
    both = threading.Barrier(2, timeout=120)

    def coin(request):
        if "#0" in request.text:
            both.wait()
        return f"Verdict: {request.number % 3 == 0}"

    with Server(coin) as server, started(server.url) as one, started(server.url) as two:
        first, second = (json.loads(process.communicate(timeout=120)[0]) for process in (one, two))
        results, runner = run("m", tasks(40), server)
    assert first == second == [values(results), None]
    assert runner.usage.calls == 0 and sql("PRAGMA integrity_check") == [("ok",)]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: STORE.write_text("my notes\n" * 200), "is damaged, or is not a store"),
        (lambda: STORE.write_bytes(STORE.read_bytes()[:4096] + b"\xff" * 8192), "is damaged"),
        (lambda: sql("UPDATE calls SET reply = '{'"), "is damaged"),
        (lambda: sql("PRAGMA user_version = 99"), "newer voirdire"),
        (lambda: sql("PRAGMA application_id = 0"), "another program's database"),
    ],
)
def test_an_unusable_store_is_refused_before_any_call_and_left_as_it_is(damage, message, shell):
    with Server() as server:
        run("m", tasks(2), server)
        damage()
        before = STORE.read_bytes()
        with pytest.raises(InputError, match=f"calls.sqlite: .*{message}.*--store"):
            run("m", tasks(4), server)
    assert (STORE.read_bytes(), len(server.requests)) == (before, 2)


@pytest.mark.parametrize("path", ["file/calls.sqlite", "."])
def test_a_store_that_cannot_be_created_is_refused_before_any_call(path):
    Path("file").touch()
    with Server() as server, pytest.raises(InputError, match="cannot be written"):
        run("m", tasks(1), server, store=Path(path))
    assert not server.requests


def test_a_full_disk_stops_the_run_and_keeps_what_was_stored(monkeypatch):
    connect = sqlite3.connect

    def on_a_small_disk(*arguments, **keys):
        db = connect(*arguments, **keys)
        db.execute("PRAGMA max_page_count = 6")
        return db

    with Server(lambda request: "Because. " * 200 + "\n" + truth(request)) as server:
        with monkeypatch.context() as patch:
            patch.setattr(sqlite3, "connect", on_a_small_disk)
            results, runner = run("m", tasks(30), server, concurrency=1)
        answered = reasons(results).count(None)
        assert "disk is full" in runner.stopped and 1 < answered == len(server.requests) < 30
        results, runner = run("m", tasks(30), server)
    assert (values(results), runner.usage.stored) == (evens(30), answered - 1)


def test_an_older_store_is_migrated_whole_or_not_at_all(monkeypatch):
    with Server() as server:
        run("m", tasks(2), server)
        released = store.MIGRATIONS
        monkeypatch.setattr(store, "MIGRATIONS", (*released, ("CREATE TABLE later (x)", "NOT SQL")))
        with pytest.raises(InputError):
            run("m", tasks(2), server)
        monkeypatch.setattr(store, "MIGRATIONS", (*released, ("CREATE TABLE later (x)",)))
        assert run("m", tasks(2), server)[1].usage.stored == 2
    assert sql("PRAGMA user_version") == [(len(released) + 1,)]


def test_a_reply_comes_back_as_it_went_in():
    replies = {
        "a": Reply("é\0", "cut_off", input_tokens=3, notes=("note",)),
        "b": Reply(value=0.0),
        "c": Reply(),
    }
    with closing(store.Store(STORE)) as kept:
        kept.put("source", replies)
        assert kept.get([*map(str, range(600)), *replies]) == replies


def test_keys_are_the_same_in_every_release():
    assert (
        digest("é", {"b": 1, "a": None}) == "975885201efe2051406f6d92d85d26c1cfa5b267bf36ab9374735e278f981750"
    )


def test_half_a_surrogate_pair_in_a_prompt_or_reply_does_no_harm():
    with Server("\ud83d\nVerdict: met") as server, Runner(CallOptions()) as runner:
        (result,) = runner.grade(resolve_judge("m", server.url), tasks(1, response="\udc00"))
    assert (result.value, result.rationale) == (1, "?\nVerdict: met")
