"""Peak memory of a live audit of long responses, with its report saved. The judges are simulated.

python benchmarks/memory.py [--responses 36] [--criteria 3] [--judges function model] [--shapes text chat]
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.server import Server

SIZE = 1_000_000
TOPICS = ("refund", "deadline", "warranty", "invoice", "discount", "courier", "deposit", "voucher")
FUNCTION = """
def judge(case):
    topic = case.criterion.split()[-1]
    return (topic in case.response) != ("not the case" in case.criterion), f'"We spoke of the {topic}."'
"""


def write_responses(path: Path, responses: int, criteria: int, shape: str) -> None:
    """Each response is 1 MB of made-up sentences, and mentions about half of the topics."""
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghijklmnop", k=rng.randint(2, 9))) for _ in range(5000)]
    with path.open("w") as file:
        for number in range(responses):
            sentences = [" ".join(rng.choices(words, k=15)).capitalize() + "." for _ in range(SIZE // 98)]
            met = [topic for topic in TOPICS[:criteria] if rng.random() < 0.5]
            for topic in met:
                sentences.insert(rng.randrange(len(sentences)), f"We spoke of the {topic}.")
            paragraphs = [" ".join(sentences[i : i + 20]) for i in range(0, len(sentences), 20)]
            chat = [{"role": ("assistant", "tool")[n % 2], "content": p} for n, p in enumerate(paragraphs)]
            response = chat if shape == "chat" else "\n\n".join(paragraphs)
            for topic in TOPICS[:criteria]:
                row = {"item": number, "prompt": f"Report {number}.", "response": response}
                row |= {"criterion": f"Mentions the {topic}", "label": "met" if topic in met else "unmet"}
                file.write(json.dumps(row) + "\n")


def reply(text: str) -> str:
    response, _, question = text.rpartition("<criterion>")
    topic = re.search(r"(\w+)\W*</criterion>", question)[1]
    met = (topic in response) != ("not the case" in question)
    return f'Evidence: "We spoke of the {topic}."\nVerdict: {"met" if met else "unmet"}'


def measured(*arguments: object) -> tuple[float, float]:
    """Seconds and peak megabytes of one command."""
    start = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, "-m", "voirdire", *map(str, arguments)], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"voirdire {arguments[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--responses", type=int, default=36)
    parser.add_argument("--criteria", type=int, default=3)
    parser.add_argument("--judges", nargs="+", default=["function", "model"])
    parser.add_argument("--shapes", nargs="+", default=["text", "chat"])
    given = parser.parse_args()
    print("| responses of 1 MB | criteria | judge | seconds | peak MB |\n|---|---|---|---|---|")
    # Audits start from a process of their own: a child's peak memory starts from that of its parent.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool, Server() as server:
        server.script = lambda request: server.requests.clear() or reply(request.text)
        for shape in given.shapes:
            for kind in given.judges:
                with tempfile.TemporaryDirectory() as scratch:
                    folder = Path(scratch)
                    write_responses(folder / "data.jsonl", given.responses, given.criteria, shape)
                    (folder / "judge.py").write_text(FUNCTION)
                    model = ["openai/simulated", "--base-url", server.url]
                    judge = [f"{folder}/judge.py:judge"] if kind == "function" else model
                    files = [folder / "data.jsonl", "--out", folder / "out", "--store", folder / "calls"]
                    seconds, peak = pool.submit(measured, "audit", *files, "--judge", *judge).result()
                row = f"{given.responses}, {shape} | {given.criteria} | {kind} | {seconds:.0f} | {peak:,.0f}"
                print(f"| {row} |", flush=True)


if __name__ == "__main__":
    main()
