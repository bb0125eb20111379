"""Judges made of judges: votes, panels and cascades."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import mean, median_low

from voirdire.findings import JudgeInfo
from voirdire.judges.base import NOT_ASKED, Ballot, Calls, Judge, Result, Task
from voirdire.llm.calls import digest
from voirdire.llm.concurrency import gather
from voirdire.llm.endpoints import Endpoint
from voirdire.table.scale import Scale
from voirdire.table.schema import Null


def combine(results: Sequence[Result], scale: Scale) -> Result:
    """Return the majority of the usable results, or their mean for numbers, whatever their order.

    A majority here is more than half, and anything less is a `split` null. Among annotators' labels it is a
    plurality instead: the most common label wins.
    """
    if any(result.error == Null.NOT_ASKED for result in results):
        return NOT_ASKED
    ballots = tuple(ballot for result in results for ballot in result.ballots)
    return replace(_majority(results, scale), ballots=ballots)


def _majority(results: Sequence[Result], scale: Scale) -> Result:
    values = [result.value for result in results if result.value is not None]
    if not values:
        return min(results, key=lambda result: result.error or "")
    sides = [(value > 0) - (value < 0) if scale.kind == "pair" else value for value in values]
    side, count = Counter(sides).most_common(1)[0]
    tally = ", ".join(scale.show(result.value) or "null" for result in results)
    if scale.kind == "numeric":
        value = float(mean(values))
    elif 2 * count > len(values):
        strength = median_low(abs(value) for value, own in zip(values, sides, strict=True) if own == side)
        value = strength * side
    else:
        return Result(None, f"Votes: {tally}.", Null.SPLIT.because("no majority"), doubtful=True)
    nearest = min((r for r in results if r.value is not None), key=lambda r: abs((r.value or 0) - value))
    return Result(value, f"Votes: {tally}. {nearest.rationale or ''}".strip(), doubtful=count < len(values))


class _Composite(Judge):
    kind: str
    joiner: str

    def __init__(self, members: Sequence[Judge], name: str | None = None) -> None:
        self.members = list(members)
        self.name = name or self.joiner.join(member.name for member in members)

    def info(self) -> JudgeInfo:
        infos = [member.info() for member in self.members]
        sha256 = digest(self.kind, [info.sha256 or info.name for info in infos])
        own_prompt = all(info.own_prompt is not False for info in infos)
        return JudgeInfo(name=self.name, kind=self.kind, sha256=sha256, own_prompt=own_prompt)

    def endpoints(self) -> list[Endpoint]:
        return [endpoint for member in self.members for endpoint in member.endpoints()]

    def check(self, tasks: Sequence[Task]) -> None:
        for member in self.members:
            member.check(tasks)

    def is_shown(self, task: Task, text: str) -> bool:
        return any(member.is_shown(task, text) for member in self.members)


class Votes(_Composite):
    """One judge asked several times. The first vote is its plain call, so more votes reuse fewer."""

    kind, joiner = "votes", ""

    def __init__(self, judge: Judge, votes: int) -> None:
        super().__init__([judge])
        self.votes = votes
        # A panel's second round must not be answered by the second vote of one of its members.
        self._repeat_name = "round" if isinstance(judge, _Composite) else "vote"

    def info(self) -> JudgeInfo:
        info = self.members[0].info()
        return info.model_copy(update={"sha256": digest(info.sha256, self.votes)})

    async def grade(self, tasks: Sequence[Task], calls: Calls) -> list[Result]:
        asked = [
            replace(task, repeat=f"{task.repeat}#{self._repeat_name} {vote}") if vote else task
            for task in tasks
            for vote in range(self.votes)
        ]
        results = await self.members[0].grade(asked, calls)
        return [
            combine(results[index * self.votes : (index + 1) * self.votes], Scale.parse(task.case.scale))
            for index, task in enumerate(tasks)
        ]


class Panel(_Composite):
    """Every member grades every case."""

    kind, joiner = "panel", "+"

    async def grade(self, tasks: Sequence[Task], calls: Calls) -> list[Result]:
        self.check(tasks)
        graded = await gather(member.grade(tasks, calls) for member in self.members)
        names, combined = tuple(member.name for member in self.members), []
        for task, *results in zip(tasks, *graded, strict=True):
            result = combine(results, Scale.parse(task.case.scale))
            ballot = Ballot(self.name, names, tuple(each.value for each in results))
            combined.append(replace(result, ballots=(*result.ballots, ballot)))
        return combined


class Cascade(_Composite):
    """Each member grades the cases that the one before it left null or doubtful."""

    kind, joiner = "cascade", ">"

    async def grade(self, tasks: Sequence[Task], calls: Calls) -> list[Result]:
        self.check(tasks)
        results: dict[int, Result] = {}
        waiting = list(range(len(tasks)))
        for member in self.members:
            graded = await member.grade([tasks[index] for index in waiting], calls)
            for index, result in zip(waiting, graded, strict=True):
                if index not in results or results[index].error != Null.NOT_ASKED:
                    results[index] = result
            # A case that was not asked moves on only so that a dry run counts the most that it may cost.
            waiting = [
                index
                for index, r in zip(waiting, graded, strict=True)
                if (r.value is None or r.doubtful) and (calls.dry_run or r.error != Null.NOT_ASKED)
            ]
        return [results[index] for index in range(len(tasks))]
