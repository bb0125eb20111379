"""Signs, over a whole run, that a judge's verdicts are usable and yet do not mean what they seem to."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from voirdire.judges.base import Judge, Result, Task
from voirdire.judges.replies import thinking_in
from voirdire.spelling import option
from voirdire.table.scale import Scale
from voirdire.table.schema import RESPONSE_TEXTS, Null
from voirdire.text import listed

# Fewer low scores than this may be those of bad responses.
_FEWEST_SCORES = 5
_FEWEST_FRACTIONS = 2
# The top of a scale that a judge may use by mistake, and the lowest declared top at which that shows.
_SMALLER_SCALES = ((1, 3), (10, 50))


class Pitfalls:
    """Watches what judges are shown and what they answer. Probes' cases are altered, and do not count."""

    def __init__(self) -> None:
        self._scores: defaultdict[tuple[str, Scale], Counter[float]] = defaultdict(Counter)
        # For each panel and its members, how often each set of them gave the verdict.
        self._turnout: defaultdict[tuple[str, tuple[str, ...]], Counter[tuple[bool, ...]]]
        self._turnout = defaultdict(Counter)
        self._shown_thinking: dict[str, None] = {}
        # For each judge, how often each cause left a verdict without its confidence; None for no such fault.
        self._confidence_errors: defaultdict[str, Counter[str | None]] = defaultdict(Counter)

    def observe(self, judge: Judge, tasks: Sequence[Task], results: Sequence[Result]) -> None:
        responses: dict[str, Task] = {}
        for task, result in zip(tasks, results, strict=True):
            if task.repeat:
                continue
            responses.update((getattr(task.case, name), task) for name in RESPONSE_TEXTS)
            if result.error != Null.NOT_ASKED:
                self._count(judge.name, Scale.parse(task.case.scale), result)
        if judge.name not in self._shown_thinking:
            for response, task in responses.items():
                if (thinking := thinking_in(response)) and judge.is_shown(task, thinking):
                    self._shown_thinking[judge.name] = None
                    break

    def warnings(self) -> list[str]:
        return [*self._smaller_scales(), *self._silent_members(), *self._thinking(), *self._unsure()]

    def _count(self, judge: str, scale: Scale, result: Result) -> None:
        self._confidence_errors[judge][result.confidence_error] += 1
        # A mean would hide the one member that uses another scale.
        scores = [] if result.ballots else [(judge, result.value)]
        for panel, members, values in result.ballots:
            scores += zip(members, values, strict=True)
            if any(answered := tuple(value is not None for value in values)):
                self._turnout[panel, members][answered] += 1
        for name, value in scores if scale.kind == "numeric" else ():
            if value is not None:
                self._scores[name, scale][value] += 1

    def _smaller_scales(self) -> Iterator[str]:
        for (judge, scale), scores in self._scores.items():
            fractions = sum(count for value, count in scores.items() if 0 < value < 1)
            if min(scores) < 0 or (scores.total() < _FEWEST_SCORES and fractions < _FEWEST_FRACTIONS):
                continue
            for top, declared in _SMALLER_SCALES:
                if scale.low < top and max(scores) <= top and scale.high >= declared:
                    yield (
                        f'Every score from "{judge}" is at most {top}, on a scale of {scale}. If it answers '
                        f"from 0 to {top}, its scores are read far too low: mend its prompt, or give "
                        f"{option('scale', f'0-{top}')}."
                    )
                    break

    def _silent_members(self) -> Iterator[str]:
        for (panel, members), turnout in self._turnout.items():
            total = turnout.total()
            answers = [sum(n for who, n in turnout.items() if who[index]) for index in range(len(members))]
            alone = sum(n for who, n in turnout.items() if sum(who) == 1)
            advice = "Grade with each member by itself to see why."
            if len(members) > 1 and 2 * alone > total:
                deciders = sorted({members[who.index(True)] for who in turnout if sum(who) == 1})
                yield (
                    f'In the panel "{panel}", one member ({listed(deciders)}) decided {alone / total:.0%} of '
                    f"the verdicts alone, because the others gave none. {advice}"
                )
            elif silent := [name for name, count in zip(members, answers, strict=True) if not count]:
                yield f'In the panel "{panel}", no verdict ever came from {listed(silent)}. {advice}'

    def _unsure(self) -> Iterator[str]:
        for judge, causes in self._confidence_errors.items():
            if cause := next((cause for cause, _ in causes.most_common() if cause), None):
                yield (
                    f'"{judge}" gave no usable confidence for {causes.total() - causes[None]:,} of '
                    f"{causes.total():,} verdicts: {cause}."
                )

    def _thinking(self) -> Iterator[str]:
        if self._shown_thinking:
            yield (
                "Some responses still hold their model's thinking, in tags such as <think>, and it was shown "
                f"to {listed(self._shown_thinking)}. A judge may credit what the answer never says. Unless "
                "you mean to grade the thinking, remove it from the responses."
            )
