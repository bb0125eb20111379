"""A user's Python function as a judge or a writer."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from numbers import Number
from typing import Any

from voirdire.findings import JudgeInfo
from voirdire.judges.base import Answer, Calls, Judge, Prompt, Result, Task, Writer, group_by_response
from voirdire.judges.confidence import as_confidence, is_probability, with_confidence, with_probability
from voirdire.judges.objects import REASON_KEYS
from voirdire.judges.replies import read_answer
from voirdire.judges.vocabulary import Vocabulary
from voirdire.llm.calls import FunctionCall, Reply, digest
from voirdire.llm.user_code import UserFunction, fields_of, unboxed
from voirdire.table.case import Case
from voirdire.table.scale import Scale, tidy
from voirdire.table.schema import OVERALL, Null

# The first of these that a returned dict or object has is its verdict.
_VERDICT_FIELDS = ("verdict", "met", "pass", "passed", "winner", "label", "value", "score", "probability")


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
        *,
        needs_confidence: bool = False,
    ) -> None:
        super().__init__(function, name, timeout)
        self.values = self._values = {str(theirs): str(ours) for theirs, ours in (values or {}).items()}
        self.cutoff = cutoff
        self._needs_confidence = needs_confidence
        # Until it has returned one between them, 0 and 1 are only its words for unmet and met.
        self._gives_probabilities = False

    def info(self) -> JudgeInfo:
        info = super().info()
        if self.cutoff is None:
            return info
        return info.model_copy(update={"sha256": digest(info.sha256, self.cutoff)})

    async def grade(self, tasks: Sequence[Task], calls: Calls) -> list[Result]:
        groups = group_by_response(tasks)
        answered = await calls.invoke([[self._call_for(tasks[i]) for i in group] for group in groups])
        replies = dict(zip(chain(*groups), chain(*answered), strict=True))
        self._gives_probabilities |= any(0 < (reply.score or 0) < 1 for reply in replies.values())
        if self._gives_probabilities and self.cutoff is None:
            calls.note(f"{self.name} returns probabilities, which are met from 0.5 up unless cutoff is set.")
        return [self._result(replies[index], task.case) for index, task in enumerate(tasks)]

    def _result(self, reply: Reply, case: Case) -> Result:
        """The store holds a score as it was returned, so that another cutoff needs no call."""
        result, cutoff, score = Result(reply.value, reply.text or None, reply.error), self.cutoff, reply.score
        if score is not None:
            if cutoff is not None and cutoff <= 1:
                score /= reply.score_top or 1
            if self._gives_probabilities and is_probability(score) and is_probability(cutoff or 0):
                result = with_probability(result, score, cutoff)
            elif cutoff is not None:
                result = replace(result, value=float(score >= cutoff), error=None, score=score)
            elif result.value is None:
                result = replace(result, score=score)
        if result.value is None:
            return result
        if reply.confidence is not None:
            try:
                return with_confidence(
                    result, as_confidence(reply.confidence), Scale.parse(case.scale), cutoff
                )
            except ValueError as error:
                return replace(result, confidence=None, confidence_error=str(error))
        if self._needs_confidence and result.confidence is None:
            if score in (0, 1) and is_probability(cutoff or 0):
                return with_probability(result, score or 0.0, cutoff)
            advice = 'Return a probability, or {"verdict": ..., "confidence": 0.9}'
            return replace(result, confidence_error=f"the function returned none. {advice}")
        return result

    def _call_for(self, task: Task) -> FunctionCall:
        case = task.case
        asked = ({**vars(case), "extra": dict(case.extra)}, task.trial, task.repeat)
        read = partial(read_returned, case, Vocabulary(Scale.parse(case.scale), {}, self._values))
        # A copy, since trials share their task's case, and a function may edit what it is given.
        # The store holds the verdict as it was read, so another mapping needs another key.
        call = self._call(replace(case), read, *asked, self._values, "before any cutoff")
        former = [(self._values, self.cutoff)] if self._values or self.cutoff is not None else []
        return replace(
            call, answers_group=partial(_is_by_criterion, case), former_key=self._key(*asked, *former)
        )


def read_returned(case: Case, vocabulary: Vocabulary, returned: object) -> Reply:
    """Return what a function's return value says of one case."""
    returned = fields_of(returned)
    if _is_two_verdicts(returned, case, vocabulary):
        advice = "Return a mapping from criterion to verdict, or one verdict and its reason as text"
        return Reply(error=Null.UNREADABLE.because(f"the function returned two verdicts. {advice}"))
    if _is_by_criterion(case, returned):
        mapping, rationale, _ = _parts(returned, "", by_criterion=True)
        wanted = case.criterion or OVERALL
        keys = [wanted] if wanted in mapping else [key for key in mapping if tidy(str(key)) == tidy(wanted)]
        if len(keys) != 1:
            return Reply(
                rationale, Null.MISSING.because("the function's mapping has no key for this criterion")
            )
        value, rationale, confidence = _parts(fields_of(mapping[keys[0]]), rationale)
    else:
        value, rationale, confidence = _parts(returned, "")
    value = unboxed(value)
    if _is_nothing(value):
        return Reply(rationale, Null.MISSING.because("the function gave no verdict"))
    number = _value_of(value, vocabulary)
    points, share = (replace(vocabulary, cutoff=cutoff).score(str(value)) for cutoff in (None, 1))
    return Reply(
        rationale,
        None if number is not None else vocabulary.error_for(str(value)),
        number,
        score=points,
        score_top=points / share if points and share and points != share else None,
        confidence=None if _is_nothing(confidence) else str(confidence),
    )


def _is_nothing(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _is_by_criterion(case: Case, returned: object) -> bool:
    """Whether it is a mapping from criterion to verdict, and not the fields of one verdict."""
    first = returned[0] if isinstance(returned, tuple | list) and returned else returned
    if not isinstance(first, Mapping):
        return False
    keys = {tidy(str(key)) for key in first}
    criteria = {tidy(line) for line in (case.criterion or OVERALL, *case.rubric.splitlines())}
    return first is not returned or keys.isdisjoint(_VERDICT_FIELDS) or not keys.isdisjoint(criteria)


def _parts(returned: Any, rationale: str, *, by_criterion: bool = False) -> tuple[Any, str, object]:
    """Return the verdict, its reason (or else `rationale`) and its confidence."""
    if isinstance(returned, Mapping) and not by_criterion:
        fields = {tidy(str(key)): value for key, value in returned.items()}
        verdict = next((fields[key] for key in _VERDICT_FIELDS if key in fields), returned)
        reason = next((str(fields[key]) for key in REASON_KEYS if fields.get(key)), rationale)
        return verdict, reason, unboxed(fields.get("confidence"))
    if isinstance(returned, tuple | list) and len(returned) == 2:
        verdict, second = returned
        confidence = unboxed(second) if isinstance(unboxed(second), float) else None
        return verdict, rationale if second is None else str(second), confidence
    if isinstance(returned, tuple) and len(returned) == 3:
        verdict, reason, confidence = map(unboxed, returned)
        if isinstance(reason, Number):
            reason, confidence = confidence, reason
        is_figure = isinstance(confidence, Number | None) and not isinstance(confidence, bool)
        # Three verdicts in a row, some of them None, are not this.
        if is_figure and (isinstance(reason, str) or (reason is None and isinstance(confidence, float))):
            return verdict, reason or rationale, confidence
    return returned, rationale, None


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


def _read_text(returned: object) -> Reply:
    if isinstance(returned, str | None):
        return Reply(returned or "")
    return Reply(error=Null.FAILED.because(f"the function returned a {type(returned).__name__}, not text"))
