"""`shorten = "split"`: grading a response that does not fit in parts, and combining their verdicts."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from math import floor, log

from voirdire.findings import JudgeInfo
from voirdire.judges.base import NOT_ASKED, Calls, Judge, Result, Task
from voirdire.judges.model import ModelJudge
from voirdire.judges.parts import Part, Passage, cut_response, located
from voirdire.judges.schema import JudgeSpec
from voirdire.judges.scope import RULES, Scope, scope_of
from voirdire.llm.calls import estimate_tokens
from voirdire.llm.endpoints import Endpoint
from voirdire.table.scale import Scale
from voirdire.table.schema import Null
from voirdire.text import clipped

# Tokens kept for a part's heading, and for the hash in its tags.
_HEADING = 60
# Tokens kept where a second call will follow, so that it can show a whole part beside the findings.
_FINDINGS = 250
_SMALLEST_PART = 50
_EMPTY = "[A part of a long response, with nothing in it]"
# The second call gets each reason at the greatest of these lengths, in characters, at which all of them fit.
_REASON_LENGTHS = (2000, 1000, 500, 250, 120)
_QUOTATION = re.compile(r"[\"“「«]([^\"“”「」«»\n]{8,})[\"”」»]")
# What a reply holds besides its reason.
_FORMALITY = re.compile(
    r"(?i)\b(?:verdict|evidence|score|rating|grade|answer|confidence|(?:un)?met|not|yes|no|true|false|"
    r"pass|fail|(?:in)?correct)\b|[\W\d_]"
)

# The parts of a response, by its text, its prompt and their size.
_Cuts = dict[tuple[str, str, int], list[Part]]


@dataclass(frozen=True)
class _Graded:
    part: Part
    result: Result

    @property
    def quoted(self) -> list[Passage]:
        """The passages that the judge's reason quotes."""
        quotations = _QUOTATION.findall(self.result.rationale or "")
        return [passage for passage in self.part.passages if any(q in passage.text for q in quotations)]


class SplitJudge(Judge):
    """A model that grades a response over `max_input_tokens` in parts. One that fits is graded as usual."""

    def __init__(self, spec: JudgeSpec, values: Mapping[str, str] | None = None) -> None:
        assert spec.max_input_tokens
        self._limit = spec.max_input_tokens
        # Every call goes through a judge that sends nothing over the limit.
        self._judge = ModelJudge(spec.model_copy(update={"shorten": None}), values)
        self._info = ModelJudge(spec, values).info()
        self.name = self._judge.name

    def info(self) -> JudgeInfo:
        return self._info

    def endpoints(self) -> list[Endpoint]:
        return self._judge.endpoints()

    def check(self, tasks: Sequence[Task]) -> None:
        self._judge.check(tasks)

    def is_shown(self, task: Task, text: str) -> bool:
        return self._judge.is_shown(task, text)

    async def grade(self, tasks: Sequence[Task], calls: Calls) -> list[Result]:
        results, parts = self._plan(tasks)
        asked = {
            index: _on_parts(parts[index], task) if index in parts else [task]
            for index, task in enumerate(tasks)
            if index not in results
        }
        answers = iter(await self._judge.grade([task for each in asked.values() for task in each], calls))
        second: dict[int, Task] = {}
        for index, each in asked.items():
            own = list(islice(answers, len(each)))
            if index not in parts:
                results[index] = own[0]
                continue
            outcome = self._combine(tasks[index], parts[index], own, calls.dry_run)
            if isinstance(outcome, Task):
                second[index] = outcome
            else:
                results[index] = outcome
        if parts:
            calls.note(f"{self.name}: responses over {self._limit} tokens are graded in parts.")
        if second:
            calls.note(
                f"{self.name}: where no one part settles a criterion, a second call decides from the parts' "
                "findings. Their rationales say so."
            )
        for index, result in zip(second, await self._judge.grade(list(second.values()), calls), strict=True):
            results[index] = _marked(result, f"From the findings on {len(parts[index])} parts")
        return [results[index] for index in range(len(tasks))]

    def _plan(self, tasks: Sequence[Task]) -> tuple[dict[int, Result], dict[int, list[Part]]]:
        """Return, by index, the nulls of tasks that cannot be asked, and the parts of those to split."""
        nulls: dict[int, Result] = {}
        parts: dict[int, list[Part]] = {}
        cuts: _Cuts = {}
        for too_long in [request.indices for request in self._judge.plan(tasks) if not request.call]:
            indices = [index for index in too_long if scope_of(tasks[index].case) is not Scope.UNSPLITTABLE]
            cause = "parts cannot settle a pair or a criterion about length. Raise it"
            nulls |= {index: self._null(cause) for index in too_long if index not in indices}
            if indices and (cut := self._cut([tasks[index] for index in indices], cuts)):
                parts |= dict.fromkeys(indices, cut)
            else:
                nulls |= dict.fromkeys(indices, self._null("the task leaves no room for a part. Raise it"))
        return nulls, parts

    def _cut(self, tasks: Sequence[Task], cuts: _Cuts) -> list[Part]:
        """Return the parts for tasks that share a call, or none if the rest of the prompt leaves no room."""
        case = tasks[0].case
        room = self._room([_on(Part("", (), [] if case.messages else None), task) for task in tasks])
        has_rules = all(scope_of(task.case) in RULES for task in tasks)
        room -= _HEADING if has_rules else max(_HEADING, min(_FINDINGS, room // 2))
        # Sizes come from a fixed ladder, so that a response's criteria mostly share one cut, and so a prefix.
        rung = floor(log(max(room, 1), 1.1))
        while (size := int(1.1**rung)) >= _SMALLEST_PART:
            key = case.response, case.prompt, size
            parts = cuts[key] = cuts.get(key) or cut_response(case, size)
            if all(self._room([_on(part, task) for task in tasks]) >= 0 for part in parts):
                return parts
            rung -= 2  # A template may show the response twice, or escape it.
        return []

    def _room(self, tasks: Sequence[Task]) -> int:
        """Return the tokens that the call on these tasks leaves unused, or -1 if it is over the limit."""
        call = self._judge.plan(tasks)[0].call
        return self._limit - sum(estimate_tokens(m.content) for m in call.messages) if call else -1

    def _combine(
        self, task: Task, parts: Sequence[Part], results: Sequence[Result], dry_run: bool
    ) -> Result | Task:
        """Return the verdict on the whole, or the task of the second call that will give it.

        `results` answer the tasks of `_on_parts`.
        """
        scope, graded = scope_of(task.case), list(map(_Graded, parts, results))
        if scope is Scope.EITHER:
            on_empty = results[-1]
            if on_empty.value is None and len({each.result.value for each in graded}) > 1:
                return _marked(on_empty, f"In {len(graded)} parts, which differ; no verdict on an empty one")
            scope = Scope.ALL if on_empty.value else Scope.ANY
        has_rule, proof = scope in RULES, float(scope is Scope.ANY)
        if has_rule and (deciding := [each for each in graded if each.result.value == proof]):
            cited = [passage for each in deciding for passage in each.quoted or each.part.passages]
            surest = max((each.result for each in deciding), key=_sureness)
            return _marked(surest, f"In {len(graded)} parts; decided by {located(cited)}")
        if any(each.result.error == Null.NOT_ASKED for each in graded):
            # A dry run counts the second call too, at about the most that it may hold.
            return (dry_run and not has_rule and self._second_task(task, graded)) or NOT_ASKED
        if null := next((each for each in graded if each.result.value is None), None):
            return _marked(
                null.result, f"In {len(graded)} parts; no verdict on {located(null.part.passages)}"
            )
        if has_rule:
            least_sure = min((each.result for each in graded), key=_sureness)
            return _marked(least_sure, f"In {len(graded)} parts, which all agree")
        if scope is Scope.ACROSS and not any(_has_reason(each.result) for each in graded):
            return self._null(
                "the criterion may span parts, on which the judge gave no reasons to combine. "
                "Have it give reasons, or state the criterion's traits"
            )
        return self._second_task(task, graded) or self._null(
            f"the findings on its {len(graded)} parts do not fit in one call. Raise it"
        )

    def _second_task(self, task: Task, graded: Sequence[_Graded]) -> Task | None:
        """Return the task whose response is the parts' findings, and then such passages as still fit."""
        context = graded[0].part.context
        for length in _REASON_LENGTHS:
            findings = _findings(task, graded, length)
            if (room := self._room([_on(Part(findings, (), context), task)])) >= 0:
                break
        else:
            return None
        chosen: list[Passage] = []
        for passage in _most_telling(graded):
            if passage.tokens <= room and passage not in chosen:
                chosen.append(passage)
                room -= passage.tokens
        while True:
            second = _on(Part(findings, list(_excerpts(chosen)), context), task)
            if self._room([second]) >= 0:
                return second
            chosen.pop()

    def _null(self, cause: str) -> Result:
        detail = f"the prompt is over max_input_tokens ({self._limit}), and {cause}."
        return Result(None, error=Null.TOO_LONG.because(detail))


def _on(part: Part, task: Task) -> Task:
    return replace(task, case=part.shown_in(task.case))


def _on_parts(parts: Sequence[Part], task: Task) -> list[Task]:
    """Return a task for each part, and one on an empty part if that must say how they combine."""
    empty = [Part(_EMPTY, (), parts[0].context)] if scope_of(task.case) is Scope.EITHER else []
    return [_on(part, task) for part in (*parts, *empty)]


def _marked(result: Result, mark: str) -> Result:
    if result.error == Null.NOT_ASKED:
        return NOT_ASKED
    return replace(result, rationale=f"[{mark}] {result.rationale or ''}".strip())


def _sureness(result: Result) -> tuple[float, float]:
    """Orders results with one verdict: by confidence, or else by how far their scores lie on its side."""
    return result.confidence or 0, (result.score or 0) * (1 if result.value else -1)


def _has_reason(result: Result) -> bool:
    return len(_FORMALITY.sub("", result.rationale or "")) > 4


def _findings(task: Task, graded: Sequence[_Graded], length: int) -> str:
    scale = Scale.parse(task.case.scale)

    def finding(each: _Graded) -> str:
        reason = " ".join((each.result.rationale or "").split()) if _has_reason(each.result) else ""
        return f"{scale.show(each.result.value)}. {clipped(reason, length)}".strip()

    response = task.case.response
    lines = [
        f"[This response has {len(response.split())} words ({len(response)} characters), too many to show. "
        f"It was read in {len(graded)} parts, each graded alone on this same question. Their findings follow "
        "in order, then some excerpts. The verdict wanted is on the whole response: one part may hold what "
        "another lacks, or break what the others keep.]"
    ]
    for text, alike in groupby(graded, finding):
        lines.append(f"On {located([passage for each in alike for passage in each.part.passages])}: {text}")
    return "\n".join(lines)


def _most_telling(graded: Sequence[_Graded]) -> list[Passage]:
    """Return the passages that were quoted, the last one, and those of the part with the rarest verdict.

    That part goes before the last passage if it stands out and its reason quotes nothing.
    """
    values = [each.result.value for each in graded]
    ranked = sorted(graded, key=lambda each: values.count(each.result.value))
    quoted = [passage for each in ranked for passage in each.quoted]
    rarest, last = ranked[0].part.passages, graded[-1].part.passages[-1]
    is_unexplained = len(set(values)) > 1 and not ranked[0].quoted
    return [*quoted, *rarest, last] if is_unexplained else [*quoted, last, *rarest]


def _excerpts(passages: Sequence[Passage]) -> Iterator[Passage]:
    """Yield the passages in order, with its place before each that does not follow on from the last."""
    end = None
    for passage in sorted(passages, key=lambda passage: passage.first):
        heading = "" if passage.first - 1 == end else f"[Excerpt from {located([passage])}]\n"
        yield replace(passage, text=heading + passage.text)
        end = passage.last
