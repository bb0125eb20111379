"""A user's Python function as a judge or a writer."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Number
from typing import Any

from voirdire.findings import JudgeInfo
from voirdire.judges.base import Answer, Calls, Judge, Prompt, Result, Task, Writer, group_by_response
from voirdire.judges.replies import read_answer
from voirdire.judges.vocabulary import Vocabulary
from voirdire.llm.calls import FunctionCall, Reply, digest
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
    """A function from a `Case` to a verdict, in any of the forms that docs/judges.md lists.

    `values` and `cutoff` are those of a `Vocabulary`.
    """

    def __init__(
        self,
        function: Callable[[Any], Any],
        name: str | None = None,
        timeout: float | None = None,
        values: Mapping[str, str] | None = None,
        cutoff: float | None = None,
    ) -> None:
        super().__init__(function, name, timeout)
        self._values = {str(theirs): str(ours) for theirs, ours in (values or {}).items()}
        self._cutoff = cutoff

    def info(self) -> JudgeInfo:
        info = super().info()
        if self._cutoff is None:
            return info
        return info.model_copy(update={"sha256": digest(info.sha256, self._cutoff)})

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
        read = partial(
            read_returned, case, Vocabulary(Scale.parse(case.scale), {}, self._values, self._cutoff)
        )
        # The store holds the verdict as it was read, so another way of reading needs another key.
        reading = [(self._values, self._cutoff)] if self._values or self._cutoff is not None else []
        # A copy, since trials share their task's case, and a function may edit what it is given.
        return self._call(replace(case), read, shown, task.trial, task.repeat, *reading)


def read_returned(case: Case, vocabulary: Vocabulary, returned: object) -> Reply:
    """Return what a function's return value says of one case."""
    if _is_two_verdicts(returned, case, vocabulary):
        advice = "Return a mapping from criterion to verdict, or one verdict and its reason as text"
        return Reply(error=Null.UNREADABLE.because(f"the function returned two verdicts. {advice}"))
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
    number = _value_of(value, vocabulary)
    return Reply(rationale, None if number is not None else vocabulary.error_for(str(value)), number)


def _value_of(value: object, vocabulary: Vocabulary) -> float | None:
    mapped = vocabulary.mapped(str(value))
    return vocabulary.on_scale(str(value) if mapped is None else mapped)


def _is_two_verdicts(returned: object, case: Case, vocabulary: Vocabulary) -> bool:
    """Whether the second of two things may be another criterion's verdict, and not the first one's reason."""
    if not (isinstance(returned, tuple | list) and len(returned) == 2):
        return False
    first, second = map(unboxed, returned)
    is_list, has_two = isinstance(returned, list), len(case.rubric.splitlines()) == 2
    if first is None or second is None:
        return is_list and has_two and not isinstance(first, Mapping)
    if isinstance(first, bool) or isinstance(second, bool):
        return type(first) is type(second)
    # A tuple may as well be a score and its confidence, or a verdict and the model's one-word reply.
    if not (is_list or has_two):
        return False
    if isinstance(first, str) and isinstance(second, str):
        other = _value_of(second, vocabulary)
        return other is not None and (is_list or other != _value_of(first, vocabulary))
    return isinstance(first, Number) and isinstance(second, Number)


def _with_rationale(returned: Any, otherwise: str) -> tuple[Any, str]:
    if isinstance(returned, tuple | list) and len(returned) == 2:
        return returned[0], otherwise if returned[1] is None else str(returned[1])
    return returned, otherwise


def _read_text(returned: object) -> Reply:
    if isinstance(returned, str | None):
        return Reply(returned or "")
    return Reply(error=Null.FAILED.because(f"the function returned a {type(returned).__name__}, not text"))
