"""A user's Python function as a judge or a writer."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from voirdire.findings import JudgeInfo
from voirdire.judges.base import Answer, Caller, Calls, Judge, Prompt, Result, Task, Writer, group_by_response
from voirdire.judges.replies import read_answer
from voirdire.judges.statements import off_scale_error
from voirdire.llm.calls import FunctionCall, Reply
from voirdire.llm.user_code import UserFunction
from voirdire.table.case import Case
from voirdire.table.scale import Scale, tidy
from voirdire.table.schema import OVERALL, Null


class _FunctionCaller(Caller):
    def __init__(self, function: Callable[[Any], Any], name: str | None = None) -> None:
        self._user = UserFunction(function, name)
        self.name = self._user.name

    def info(self) -> JudgeInfo:
        return self._user.info()


class FunctionWriter(_FunctionCaller, Writer):
    """A function from the prompt's text to text."""

    async def write(self, prompts: Sequence[Prompt], calls: Calls) -> list[Answer]:
        return [read_answer(reply) for (reply,) in await calls.invoke([[self._call(p)] for p in prompts])]

    def _call(self, prompt: Prompt) -> FunctionCall:
        text = "\n\n".join(text for _, text in prompt.messages)
        return FunctionCall(
            self.name, self._user.function, text, _read_text, self._user.key(text, prompt.trial)
        )


class FunctionJudge(_FunctionCaller, Judge):
    """A function from a `Case` to a verdict, in any of the forms that docs/judges.md lists."""

    async def grade(self, tasks: Sequence[Task], calls: Calls) -> list[Result]:
        groups = group_by_response(tasks)
        answered = await calls.invoke([[self._call(tasks[index]) for index in group] for group in groups])
        results = {
            index: Result(reply.value, reply.text or None, reply.error)
            for group, replies in zip(groups, answered, strict=True)
            for index, reply in zip(group, replies, strict=True)
        }
        return [results[index] for index in range(len(tasks))]

    def _call(self, task: Task) -> FunctionCall:
        key = self._user.key({**vars(task.case), "extra": dict(task.case.extra)}, task.trial, task.repeat)
        # A copy, since trials share their task's case, and a function may edit what it is given.
        return FunctionCall(
            self.name, self._user.function, replace(task.case), partial(read_returned, task.case), key
        )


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
    if getattr(value, "shape", None) in ((), (1,)):
        value = value.item()  # a NumPy or torch scalar
    value = getattr(value, "value", value)  # an enum's member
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
