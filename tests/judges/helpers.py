import math
import re
from pathlib import Path

import tomli_w

from tests.server import Say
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


def said(*tokens, **fields):
    """A reply with log-probabilities. A token is a text, or the chance of each text, the written first."""
    entries = []
    for token in tokens:
        chances = {token: 1.0} if isinstance(token, str) else token
        top = [{"token": text, "logprob": math.log(chance)} for text, chance in chances.items()]
        entries.append({**top[0], "top_logprobs": top})
    return Say(**{"text": "".join(entry["token"] for entry in entries), "logprobs": entries, **fields})


def toml(file="judge.toml", /, **keys):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text(tomli_w.dumps(keys))
    return file


def run(judge, asked, server=None, **options):
    """The results and the runner of one whole run, with waits too short to notice."""
    with Runner(CallOptions(**{"backoff": 0.001, **options})) as runner:
        return runner.grade(resolve_judge(judge, server and server.url), asked), runner
