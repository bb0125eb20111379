"""What a judge call costs voirdire and its peers, against one loopback server in another process.

    uv venv peer && uv pip install --python peer/bin/python autorubric
    python benchmarks/calls.py --peer-python peer/bin/python

CPU is the client process's, for each call, once the imports and connections are made. voirdire's store and
autorubric's cache are on. Each client runs at concurrency 8 and 64, and the ratio compares their better runs.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from calls_peers import CONCURRENCY, CRITERION, MODEL, PROMPT, WARM_UP, response
from calls_server import LATENCY, SLOW, SLOW_LATENCY

from voirdire.judges import Runner, Task, resolve_judge
from voirdire.options import CallOptions
from voirdire.spelling import shell_spelling
from voirdire.table.case import Case

HERE = Path(__file__).absolute().parent
WINDOWS = (8, CONCURRENCY)
# A peer gets no other variable, and so no key or proxy. LiteLLM would otherwise download its lists.
PEER_ENVIRONMENT = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "LITELLM_MODE": "PRODUCTION",
    "PYTHON_DOTENV_DISABLED": "1",
    "HF_HUB_OFFLINE": "1",
}


def tasks(numbers, slow=()):
    return [Task(Case(PROMPT, response(n), SLOW if n in slow else CRITERION)) for n in numbers]


def totals(url):
    """The calls that the server has had, and the CPU seconds that it has used."""
    connection = HTTPConnection(urlsplit(url).netloc)
    connection.request("GET", "/")
    found = json.load(connection.getresponse())
    connection.close()
    return found["calls"], found["cpu"]


def measure(judge, asked, concurrency=CONCURRENCY, warm_up=WARM_UP):
    """CPU milliseconds for a call, seconds in all, and the usage."""
    with tempfile.TemporaryDirectory() as folder:
        options = CallOptions(concurrency=concurrency, store=Path(folder, "calls.sqlite"))
        # As on the command line, which freezes the garbage collector during calls.
        with shell_spelling(), Runner(options) as runner:
            runner.grade(judge, tasks(range(-warm_up, 0)))
            cpu, wall = time.process_time(), time.perf_counter()
            results = runner.grade(judge, asked)
            cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    assert all(result.value == 1 for result in results)
    assert runner.usage.calls == warm_up + len(asked)
    return 1000 * cpu / len(asked), wall, runner.usage


def peer(python, name, url, calls, concurrency):
    """The peer's version, and its CPU milliseconds for a call."""
    before = totals(url)[0]
    command = [python, HERE / "calls_peers.py", name, url, str(calls), str(concurrency)]
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            command, cwd=folder, env=PEER_ENVIRONMENT, stdout=subprocess.PIPE, text=True, check=True
        )
    assert totals(url)[0] - before == WARM_UP + calls
    return json.loads(done.stdout.splitlines()[-1])


def cpu_for_a_call(url, calls, peer_python):
    def row(name, figures):
        print(f"  {name:34}" + "".join(f"{figure:8.2f}" for figure in figures), flush=True)
        return min(figures)

    def ours(name, judge):
        return row(f"voirdire, {name}", [measure(judge, tasks(range(calls)), size)[0] for size in WINDOWS])

    def theirs(python, name):
        runs = [peer(python, name, url, calls, size) for size in WINDOWS]
        return row(f"{name} {runs[0][0]}", [cpu for _, cpu in runs])

    print(f"{'CPU ms for a call, at concurrency':36}" + "".join(f"{size:8}" for size in WINDOWS))
    best = ours("OpenAI's protocol", resolve_judge(f"openai/{MODEL}", url))
    ours("Anthropic's protocol", resolve_judge("anthropic/claude-sonnet-4-5", url))
    ours("a function", resolve_judge(lambda case: True))
    theirs(sys.executable, "openai")
    if peer_python:
        print(f"  voirdire over autorubric: {best / theirs(peer_python.absolute(), 'autorubric'):.2f}")
    else:
        print("  autorubric was not run: give --peer-python.")


def throughput(url, calls):
    print(f"Share of the ideal throughput, at {LATENCY * 1000:.0f} ms and concurrency {CONCURRENCY}")
    # No slow call comes near the end, where any client would have to wait for it.
    for slow in (range(0), range(0, calls * 2 // 3, 100)):
        ideal = ((calls - len(slow)) * LATENCY + len(slow) * SLOW_LATENCY) / CONCURRENCY
        before = totals(url)[1]
        wall = measure(resolve_judge("distant", url), tasks(range(calls), slow))[1]
        print(
            f"  {len(slow)} of {calls} calls take {SLOW_LATENCY:g} s: {ideal / wall:.3f} "
            f"(the server used {(totals(url)[1] - before) / wall:.0%} of a core)",
            flush=True,
        )


def cached_prefix(url):
    print("Share of the input that a simulated prefix cache had, with ten criteria on 20,000 characters")
    for protocol in ("openai", "anthropic"):
        texts = [f"{protocol} {response(n, 770)}" for n in range(40)]
        # Criterion by criterion, so that the order of the calls is the runner's doing.
        asked = [Task(Case(PROMPT, text, f"Makes point {c}")) for c in range(10) for text in texts]
        usage = measure(resolve_judge(f"{protocol}/caching", url), asked, warm_up=0)[2]
        print(f"  {protocol}: {usage.cached_tokens / usage.input_tokens:.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peer-python", type=Path, help="the Python of an environment with autorubric")
    parser.add_argument(
        "--calls", type=int, default=1600, help="for each CPU figure; throughput takes 3 times"
    )
    arguments = parser.parse_args()
    command = [sys.executable, HERE / "calls_server.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        url = server.stdout.readline().strip()
        cpu_for_a_call(url, arguments.calls, arguments.peer_python)
        throughput(url, 3 * arguments.calls)
        cached_prefix(url)


if __name__ == "__main__":
    main()
