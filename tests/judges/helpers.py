import re
from pathlib import Path

import tomli_w

from voirdire.judges import Runner, Task, resolve_judge
from voirdire.options import CallOptions
from voirdire.table.case import Case


def tasks(count, **fields):
    """Numbered responses. `truth` meets the even ones."""
    return [
        Task(Case(**{"prompt": "Count.", "response": f"#{n}", "criterion": "Is even", **fields}))
        for n in range(count)
    ]


def number_in(request):
    return int(re.search(r"#(\d+)", request.text)[1])


def truth(request):
    return "Verdict: unmet" if number_in(request) % 2 else "Verdict: met"


def evens(count):
    return [float(n % 2 == 0) for n in range(count)]


def values(results):
    return [result.value for result in results]


def reasons(results):
    return [result.error and result.error.partition(":")[0] for result in results]


def toml(file="judge.toml", /, **keys):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text(tomli_w.dumps(keys))
    return file


def run(judge, asked, server=None, **options):
    """The results and the runner of one whole run, with waits too short to notice."""
    with Runner(CallOptions(**{"backoff": 0.001, **options})) as runner:
        return runner.grade(resolve_judge(judge, server and server.url), asked), runner
