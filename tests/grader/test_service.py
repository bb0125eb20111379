"""A grader in a long-lived program: threads, event loops, workers, budgets, outages and its end."""

import asyncio
import gc
import pickle
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path

import pytest

from tests.judges.helpers import evens, toml, truth
from tests.server import HANG, Server, error
from voirdire import Grader, JudgeSpec

PRICE = {"input": 1.0, "output": 1.0}


def until(holds):
    deadline = time.monotonic() + 10
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class CountingServer(Server):
    connections = 0

    def process_request(self, *arguments):
        self.connections += 1
        super().process_request(*arguments)


def test_threads_and_loops_share_one_limit_and_the_connections():
    def score(n):
        async def inside_a_loop():
            return grader.grade(f"#{n}") if n % 3 == 1 else (await grader.agrade_many([f"#{n}"]))[0]

        return (asyncio.run(inside_a_loop()) if n % 3 else grader.grade(f"#{n}")).score

    with CountingServer(truth, delay=0.005) as server, ThreadPoolExecutor(12) as pool:
        with Grader("any", base_url=server.url, concurrency=3) as grader:
            assert list(pool.map(score, range(60))) == evens(60)
        assert grader.usage.calls == len(server.requests) == 60
        assert 1 < server.peak <= 3 and server.connections <= 3


@pytest.mark.parametrize("cancelled", [0, 1])
def test_cancelling_one_caller_spares_another_that_waits_for_the_same_call(cancelled):
    async def main():
        callers = []
        for _ in range(3):
            callers.append(asyncio.create_task(grader.agrade("#0")))
            await asyncio.sleep(0.02)
            await asyncio.to_thread(until, lambda: server.requests)
        callers.pop(cancelled).cancel()
        await asyncio.sleep(0.05)
        go.set()
        return [grade.score for grade in await asyncio.gather(*callers)]

    go = threading.Event()
    with Server(lambda r: go.wait(10) and truth(r)) as server, Grader("any", base_url=server.url) as grader:
        assert asyncio.run(main()) == [1, 1]


def test_cancelling_frees_the_slot_sends_no_more_and_counts_against_the_budget():
    async def main():
        await grader.agrade("#1")
        many = asyncio.create_task(grader.agrade_many([f"hang {n}" for n in range(9)]))
        await asyncio.to_thread(until, lambda: len(server.requests) == 2)
        many.cancel()
        return await grader.agrade("#0")

    with Server(lambda request: HANG if "hang" in request.text else truth(request)) as server:
        judge = JudgeSpec(model="any", base_url=server.url, price=PRICE, options={"max_tokens": 10**6})
        with Grader(judge, concurrency=1, max_cost=2.5) as grader:
            assert asyncio.run(main()).score == 1 and len(server.requests) == 3
        server.requests.clear()
        with Grader(judge, concurrency=1, max_cost=1.5, store=None) as grader:
            assert "max_cost=1.5 is reached" in asyncio.run(main()).error


def test_the_budget_lasts_through_closing_and_pickling():
    with Server(truth) as server:
        with Grader("any", base_url=server.url, max_calls=3) as grader:
            grader.grade_many(["#0", "#1"])
        for each in (pickle.loads(pickle.dumps(grader)), grader):
            first = len(server.requests) * 2
            assert (each.grade(f"#{first}").score, each.stopped) == (1, None)
            assert "max_calls=3 is reached" in each.grade("#99").error
            assert "max_calls=3" in each.stopped and each.usage.calls == 3
            assert each.grade("#0").score == 1
            each.close()


def test_it_comes_back_after_a_stop():
    with Server(error(402, "no credit")) as server, Grader("any", base_url=server.url) as grader:
        assert all("credit is spent" in grade.error for grade in grader.grade_many(["#0", "#1"]))
        server.script = truth
        assert (grader.grade("#0").score, grader.stopped) == (1, None)


def test_without_a_store_nothing_is_kept():
    with Server(truth) as server, Grader("any", base_url=server.url, store=None) as grader:
        assert [grader.grade("#0").score for _ in range(2)] == [1, 1]
    assert len(server.requests) == 2 and not list(Path().iterdir())


def test_a_copy_needs_neither_the_folder_nor_the_judges_file():
    Path("mine.py").write_text("grade = lambda case: True\n")
    Path("elsewhere").mkdir()
    with Server(truth) as server:
        member = {"model": "any", "base_url": server.url, "template": "Even? {{ response }}"}
        with Grader(toml(members=[member, "mine.py:grade"]), ["Is even"]) as grader:
            grader.grade("#0")
            pickled = pickle.dumps(grader)
        Path("judge.toml").unlink()
        with chdir("elsewhere"), pickle.loads(pickled) as copy:
            assert copy.grade("#0").score == 1 and copy.usage.stored == 1


def test_closing_ends_the_calls_in_flight_and_the_threads():
    before = set(threading.enumerate())

    def ours():
        return [t for t in set(threading.enumerate()) - before if t.name.startswith("voirdire")]

    with Server(HANG) as server, ThreadPoolExecutor() as pool:
        grader = Grader("any", base_url=server.url)
        waiting = pool.submit(grader.grade, "#0")
        until(lambda: server.requests)
        grader.close()
        assert "was closed" in waiting.result(5).error and not ours()
    dropped = Grader(lambda case: True)
    assert dropped.grade("#0").score == 1 and ours()
    del dropped
    gc.collect()
    until(lambda: not ours())


PROGRAM = """
import multiprocessing, sys, threading, time, voirdire

def inherited(n):
    return grader.grade(f"#{n}").score

if __name__ == "__main__":
    grader = voirdire.Grader("any", base_url=sys.argv[1])
    grader.grade("#100")
    threading.Thread(target=grader.grade, args=["hang"], daemon=True).start()
    stuck = voirdire.Grader(lambda case: time.sleep(600), timeout=0.01)
    assert stuck.grade("#0").score is None
    with multiprocessing.get_context("fork").Pool(2) as pool:
        print(pool.map(inherited, range(4)), [g.score for g in pool.map(grader.grade, ["#4", "#5"])])
    print(inherited(5), inherited(6), grader.usage.stored)
"""


def test_forked_workers_share_the_store_and_the_program_ends_with_calls_hanging():
    Path("program.py").write_text(PROGRAM)
    with Server(lambda request: HANG if "\nhang" in request.text else truth(request)) as server:
        command = [sys.executable, "-W", "ignore::DeprecationWarning", "program.py", server.url]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.stdout == "[1.0, 0.0, 1.0, 0.0] [1.0, 0.0]\n0.0 1.0 1\n", done.stderr
    assert done.returncode == 0 and "Traceback" not in done.stderr
    assert [path.name for path in Path(".voirdire").iterdir()] == ["calls.sqlite"]
