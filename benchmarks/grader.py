"""What a Grader adds to a call, in CPU and in memory, against the loopback server of calls.py.

    python benchmarks/grader.py cpu
    python benchmarks/grader.py memory [--judge model|function] [--no-store] [--calls N]

CPU is this process's, for each call, once imports and connections are made: the median of several rounds.
The baseline sends the same request with OpenAI's SDK alone. Memory is the resident size, which needs Linux.
"""

import argparse
import asyncio
import gc
import os
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path
from statistics import median

import openai

from voirdire import Case, Grader, JudgeSpec
from voirdire.judges import prompts

PROMPT, CRITERION = "When does my order ship?", "Gives a date."
NUMBERS = count()


def responses(size):
    return [f"Order {next(NUMBERS)} ships on Friday. " + "Thank you for waiting. " * 40 for _ in range(size)]


def function(case):
    return True, "It says Friday."


function.version = 1


def cpu(url, store, calls=100, rounds=10):
    spec = JudgeSpec(model="quick", base_url=url)
    client = openai.OpenAI(base_url=url, api_key="none")
    async_client, loop = openai.AsyncOpenAI(base_url=url, api_key="none"), asyncio.Runner()
    model, local = (Grader(judge, [CRITERION], store=store) for judge in (spec, function))
    reward = model.reward_function(log=store.with_name("rollouts.jsonl"))

    def request(response):
        text = prompts.built_in([Case(PROMPT, response, CRITERION)], spec)
        messages = [{"role": "system", "content": prompts.SYSTEM}, {"role": "user", "content": text}]
        return {"model": "quick", "messages": messages}

    def sdk(texts):
        return [
            "MET" in client.chat.completions.create(**request(t)).choices[0].message.content for t in texts
        ]

    async def async_sdk(texts):
        replies = [await async_client.chat.completions.create(**request(text)) for text in texts]
        return ["MET" in reply.choices[0].message.content for reply in replies]

    async def awaited(texts):
        return [(await model.agrade(text, PROMPT)).score for text in texts]

    ways = {
        "the SDK alone": sdk,
        "the async SDK alone": lambda texts: loop.run(async_sdk(texts)),
        "grade": lambda texts: [model.grade(text, PROMPT).score for text in texts],
        "agrade": lambda texts: loop.run(awaited(texts)),
        "grade_many": lambda texts: [grade.score for grade in model.grade_many(texts, prompt=PROMPT)],
        "the reward, with a log": lambda texts: reward([PROMPT] * len(texts), texts),
        "grade, with a function": lambda texts: [local.grade(text, PROMPT).score for text in texts],
    }
    times = {name: [] for name in ways}
    with client, model, local, loop:
        # Each round takes every way in turn, so that a busy spell of the machine falls on all of them.
        for name, way in [*ways.items()] * (rounds + 1):
            texts, start = responses(calls), time.process_time()
            assert way(texts) == [1] * calls
            times[name].append(1000 * (time.process_time() - start) / calls)
        loop.run(async_client.close())
    for name, each in times.items():
        print(f"{name}: {median(each[1:]):.2f} ms ({min(each[1:]):.2f} to {max(each[1:]):.2f})")


def memory(judge, store, calls):
    with Grader(judge, [CRITERION], store=store) as grader:
        for _ in range(10):
            for _ in range(calls // 1000):
                # A tenth come one at a time, and the rest together.
                grades = [grader.grade(text, PROMPT) for text in responses(10)]
                assert all(g.score == 1 for g in grades + grader.grade_many(responses(90), prompt=PROMPT))
            gc.collect()
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            print(
                f"{grader.usage.calls:,} calls: {pages * os.sysconf('SC_PAGESIZE') / 1e6:.1f} MB", flush=True
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("what", choices=["cpu", "memory"])
    parser.add_argument("--judge", choices=["model", "function"], default="model")
    parser.add_argument("--no-store", action="store_true")
    parser.add_argument("--calls", type=int, default=100_000)
    arguments = parser.parse_args()
    command = [sys.executable, Path(__file__).with_name("calls_server.py")]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server,
        tempfile.TemporaryDirectory() as folder,
    ):
        url, store = server.stdout.readline().strip(), Path(folder, "calls.sqlite")
        if arguments.what == "cpu":
            cpu(url, store)
        else:
            judge = function if arguments.judge == "function" else JudgeSpec(model="quick", base_url=url)
            memory(judge, None if arguments.no_store else store, arguments.calls)
