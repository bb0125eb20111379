"""Finding out by a few calls what a model's server allows: log-probabilities, and how long a prompt."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from voirdire.judges import JudgeSpec, Runner, Task
from voirdire.judges.model import ModelJudge, endpoint_of
from voirdire.judges.spec import judge_from_spec
from voirdire.llm.calls import estimate_tokens
from voirdire.llm.logprobs import LOGPROB_OPTIONS
from voirdire.llm.protocols import protocol_of
from voirdire.table.schema import Null

_HALVINGS = 4


def lacks_logprobs(
    spec: JudgeSpec, tasks: Sequence[Task], runner: Runner, values: Mapping[str, str] | None
) -> str | None:
    """Return why the model gives no probability for its verdict, or None if it does."""
    if not protocol_of(endpoint_of(spec).provider).has_logprobs:
        return "its provider has no log-probabilities"
    if runner.options.dry_run:
        return None
    # As mere options, so that a reply without them is stored, and a second run pays for no call.
    judge = ModelJudge(spec.model_copy(update={"options": LOGPROB_OPTIONS | spec.options}), values)
    for task in tasks:
        with runner.trying():
            # A repeat is none of the judge's own verdicts, so nothing warns that it lacks a confidence.
            (result,) = runner.grade(judge, [replace(task, repeat="logprobs")])
        if result.confidence is not None:
            return None
        if result.value is not None or (result.error or "").startswith((Null.NOT_ASKED, Null.FAILED)):
            return "its server gave no log-probabilities"
    return "its first replies held no verdict whose probability could be read"


def is_cut_short(spec: JudgeSpec, tasks: Sequence[Task]) -> bool:
    """Whether `max_input_tokens` shortens any of these tasks, or keeps one from being sent."""
    return any(request.shortened or not request.call for request in ModelJudge(spec).plan(tasks))


def longest_prompt(
    spec: JudgeSpec, refused: Sequence[Task], runner: Runner, values: Mapping[str, str] | None
) -> int | None:
    """Return a `max_input_tokens` at which the server takes the parts of the tasks that it `refused`."""
    model = ModelJudge(spec.model_copy(update={"max_input_tokens": None, "shorten": None}))
    sizes = {
        sum(estimate_tokens(message.content) for message in request.call.messages): request.indices[0]
        for request in model.plan(refused)
        if request.call
    }
    limit = min(sizes)
    task = refused[sizes[limit]]
    for _ in range(_HALVINGS):
        limit //= 2
        judge = judge_from_spec(spec.model_copy(update={"max_input_tokens": limit, "shorten": "end"}), values)
        if not (runner.grade(judge, [task])[0].error or "").startswith(Null.TOO_LONG):
            return limit
    return None
