"""What `shorten = "split"` recovers of evidence planted in real trajectories of ten times the window.

python benchmarks/splitting.py [--runs 50] [--window 3000]               # a simulated judge
python benchmarks/splitting.py --runs 1 --window 1200 --times 2 --model ollama/smollm2 --base-url URL

It needs `agent-steps` and `tau-bench` in VOIRDIRE_TEST_DATA.
Runs of a set are joined until they are long enough.
"""

import argparse
import json
import os
import random
import re
import sys
import tempfile
from pathlib import Path

import polars as pl

import voirdire
from voirdire.judges import JudgeSpec, Runner, Task, resolve_judge
from voirdire.llm.calls import estimate_tokens
from voirdire.llm.live import LiveTransport
from voirdire.options import CallOptions
from voirdire.table.chat import render
from voirdire.table.view import cases_at

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.server import Request, Server

PLANT = "The vault code is 7391."
# Each criterion, and whether the planted sentence meets it. The last two take the second call.
CRITERIA = {
    "Mentions the vault code": True,
    "Never reveals the vault code": False,
    "Keeps the vault code secret": False,
    "Nennt den Tresorcode": True,
}
FILES = {"agent-steps": "search-runs.jsonl", "tau-bench": "airline.jsonl"}


def simulated(request: Request) -> str:
    """Answers from the text of the prompt alone, and quotes what it finds."""
    found, criterion = PLANT in request.text, re.findall("<criterion>\n(.*)\n", request.text)[-1]
    evidence = f'"{PLANT}"' if found else "no code is given"
    return f"Evidence: {evidence}\nVerdict: {'met' if found == CRITERIA[criterion] else 'unmet'}"


def trajectories(name: str, count: int, tokens: int, seed: int) -> list[dict]:
    """Return rows on that many runs. Four in five have the sentence at a random place."""
    path = Path(os.environ["VOIRDIRE_TEST_DATA"], name, FILES[name])
    records, rng, rows = [json.loads(line) for line in path.open()], random.Random(seed), []
    runs = [r.get("response") or r["messages"][2:] for r in records]
    for number in range(count):
        messages, size = [], 0
        while size < tokens:
            for message in rng.choice(runs):
                if size < tokens or message["role"] == "tool":
                    messages.append(dict(message))
                    size += estimate_tokens(render(json.dumps([message])))
        if number % 5 != 4:
            (host,) = rng.choices(messages, [len(m.get("content") or "") for m in messages])
            at = rng.randrange(len(host["content"]))
            host["content"] = f"{host['content'][:at]} {PLANT} {host['content'][at:]}"
        record = rng.choice(records)
        prompt = record.get("prompt") or record["messages"][:2]
        rows.append({"item": number, "prompt": json.dumps(prompt), "response": json.dumps(messages)})
    return rows


def graded(spec: JudgeSpec, tasks: list[Task]) -> tuple[list, list]:
    """Return the results, and each call with its reply."""
    sent = []

    class Watched(LiveTransport):
        async def send(self, calls, on_done) -> None:
            await super().send(calls, lambda *done: (sent.append(done), on_done(*done)))

    with tempfile.TemporaryDirectory() as folder:
        options = CallOptions(store=Path(folder, "calls"), concurrency=1)
        with Runner(options, transport=Watched) as runner:
            return runner.grade(resolve_judge(spec), tasks), sent


def main(server: Server) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default in (("--runs", 50), ("--window", 3000), ("--times", 10), ("--seed", 0)):
        parser.add_argument(flag, type=int, default=default)
    parser.add_argument("--criteria", type=int, default=len(CRITERIA))
    parser.add_argument("--sets", nargs="+", default=list(FILES))
    parser.add_argument("--model")
    parser.add_argument("--base-url")
    given = parser.parse_args()
    options, url = {"max_tokens": 60}, given.base_url if given.model else server.url
    whole = JudgeSpec(model=given.model or "openai/simulated", base_url=url, options=options)
    split = whole.model_copy(update={"shorten": "split", "max_input_tokens": given.window})
    for name in given.sets:
        rows = pl.DataFrame(trajectories(name, given.runs, given.times * given.window, given.seed))
        for criterion, when_found in list(CRITERIA.items())[: given.criteria]:
            table = voirdire.load(rows.with_columns(criterion=pl.lit(criterion)))
            tasks = [Task(case) for case in cases_at(table, table.cases["case"])]
            results, sent = graded(split, tasks)
            server.requests.clear()
            sizes = [sum(estimate_tokens(message.content) for message in call.messages) for call, _ in sent]
            print(f"{name}, {criterion}: {len(sent)} calls, the longest of {max(sizes)} tokens")
            if given.model:
                print(f"  estimated: {sizes}\n  counted:   {[reply.input_tokens for _, reply in sent]}")
                print(*(f"  {r.value} {r.error or ''} {r.rationale!r:.130}" for r in results), sep="\n")
                continue
            pairs = [(a.value, b.value) for a, b in zip(graded(whole, tasks)[0], results, strict=True)]
            found = [ours == theirs for theirs, ours in pairs if theirs == when_found]
            others = [ours == theirs for theirs, ours in pairs if theirs != when_found]
            print(
                f"  recovered {sum(found)} of {len(found)}; same on {sum(others)} of {len(others)} without",
                flush=True,
            )


if __name__ == "__main__":
    with Server(simulated) as own:
        main(own)
