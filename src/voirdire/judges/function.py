"""A user's Python function as a judge or a writer."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from voirdire.judges.base import Answer, Calls, Judge, Prompt, Result, Task, Writer, group_by_response
from voirdire.judges.replies import read_answer
from voirdire.judges.statements import off_scale_error
from voirdire.llm.calls import FunctionCall, Reply
from voirdire.llm.user_code import UserFunction, unboxed
from voirdire.table.case import Case
from voirdire.table.scale import Scale, tidy
from voirdire.table.schema import OVERALL, Null


class FunctionWriter(UserFunction, Writer):
    """A function from the prompt's text to text."""

    async def write(self, prompts: Sequence[Prompt], calls: Calls) -> list[Answer]:
        asked = [("\n\n".join(text for _, text in prompt.messages), prompt.trial) for prompt in prompts]
        groups = [[self._call(text, _read_text, text, trial)] for text, trial in asked]
        return [read_answer(reply) for (reply,) in await calls.invoke(groups)]


class FunctionJudge(UserFunction, Judge):
    """A function from a `Case` to a verdict, in any of the forms that docs/judges.md lists."""

    async def grade(self, tasks: Sequence[Task], calls: Calls) -> list[Result]:
        groups = group_by_response(tasks)
        answered = await calls.invoke([[self._call_for(tasks[i]) for i in group] for group in groups])
        results = {
            index: Result(reply.value, reply.text or None, reply.error)
            for group, replies in zip(groups, answered, strict=True)
            for index, reply in zip(group, replies, strict=True)
        }
        return [results[index] for index in range(len(tasks))]

    def _call_for(self, task: Task) -> FunctionCall:
        case = task.case
        shown = {**vars(case), "extra": dict(case.extra)}
        # A copy, since trials share their task's case, and a function may edit what it is given.
        return self._call(replace(case), partial(read_returned, case), shown, task.trial, task.repeat)


def read_returned(case: Case, returned: object) -> Reply:
    """Return what a function's return value says of one case."""
    value, rationale = _with_rationale(returned, "")
    if isinstance(value, Mapping):
        wanted = case.criterion or OVERALL
        keys = [wanted] if wanted in value else [key for key in value if tidy(str(key)) == tidy(wanted)]
        if len(keys) != 1:
            return Reply(
                rationale, Null.MISSING.because("the function's mapping has no key for this criterion")
            )
        value, rationale = _with_rationale(value[keys[0]], rationale)
    value = unboxed(value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return Reply(rationale, Null.MISSING.because("the function gave no verdict"))
    scale = Scale.parse(case.scale)
    number = scale.read(value)
    return Reply(rationale, None if number is not None else off_scale_error(str(value), scale), number)


def _with_rationale(returned: Any, otherwise: str) -> tuple[Any, str]:
    if isinstance(returned, tuple | list) and len(returned) == 2:
        return returned[0], otherwise if returned[1] is None else str(returned[1])
    return returned, otherwise


def _read_text(returned: object) -> Reply:
    if isinstance(returned, str | None):
        return Reply(returned or "")
    return Reply(error=Null.FAILED.because(f"the function returned a {type(returned).__name__}, not text"))
