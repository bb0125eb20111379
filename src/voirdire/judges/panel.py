"""Judges made of judges: votes, panels and cascades."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import compress
from math import fsum
from statistics import median_low
from typing import NamedTuple

from voirdire.findings import JudgeInfo
from voirdire.judges.base import NOT_ASKED, Ballot, Calls, Judge, Result, Task
from voirdire.judges.confidence import abstaining, is_probability, with_probability
from voirdire.llm.calls import digest
from voirdire.llm.concurrency import gather
from voirdire.llm.endpoints import Endpoint
from voirdire.table.scale import Scale
from voirdire.table.schema import Null


def combine(
    results: Sequence[Result],
    scale: Scale,
    weights: Sequence[float] = (),
    cutoff: float | None = None,
    *,
    by_votes: bool = False,
) -> Result:
    """Return the majority of the usable results, or their mean for numbers, whatever their order.

    A majority here is more than half, and anything less is a `split` null. Among annotators' labels it is a
    plurality instead: the most common label wins.

    Args:
        weights: One for each result; by default they count alike.
        cutoff: On the binary scale, the `score` from which the verdict is met, in place of a majority. That
            is the voters' mean probability of met if each has a confidence, and else the share that say met.
        by_votes: The confidence is the share of all voters that gave the verdict. Otherwise it is their mean
            chance for the verdict, where each has a confidence.
    """
    if any(result.error == Null.NOT_ASKED for result in results):
        return NOT_ASKED
    weighed = [(r, w) for r, w in zip(results, weights or [1.0] * len(results), strict=True) if w]
    votes = [_Vote(result.value, weight, result) for result, weight in weighed if result.value is not None]
    ballots = tuple(ballot for result in results for ballot in result.ballots)
    if not votes:
        return replace(_without_votes([result for result, _ in weighed]), ballots=ballots)
    is_pooled = not by_votes and all(vote.result.confidence is not None for vote in votes)

    def chance(value: float) -> float:
        return _mean([_chance_of(value, vote, scale, is_pooled) for vote in votes], votes)

    score = chance(1.0) if scale.kind == "binary" else _expected_score(votes, scale)
    tally = "Votes: " + ", ".join(scale.show(result.value) or "null" for result in results) + "."
    if cutoff is not None and scale.kind == "binary":
        result = with_probability(Result(None), chance(1.0), cutoff)
    elif (majority := _majority(votes, scale)) is not None:
        result = Result(majority, confidence=chance(majority), score=score)
    else:
        error = Null.SPLIT.because("no majority")
        return Result(None, tally, error, doubtful=True, ballots=ballots, score=score)
    value = result.value or 0.0
    turnout = fsum(vote.weight for vote in votes) / fsum(weight for _, weight in weighed)
    nearest = min(votes, key=lambda vote: abs(vote.value - value)).result
    pooled = result.confidence if is_pooled else None
    fault = next(filter(None, (r.confidence_error for r in results)), None)
    return replace(
        result,
        rationale=f"{tally} {nearest.rationale or ''}".strip(),
        doubtful=len({_side(vote.value, scale) for vote in votes}) > 1,
        ballots=ballots,
        confidence=(result.confidence or 0) * turnout if by_votes else pooled,
        confidence_error=None if by_votes else fault,
    )


class _Vote(NamedTuple):
    value: float
    weight: float
    result: Result


def _without_votes(results: Sequence[Result]) -> Result:
    """Return the surest abstention, or else the same null whatever the order."""
    return min(results, key=lambda r: (r.withheld is None, -(r.confidence or 0), r.error or ""))


def _side(value: float, scale: Scale) -> float:
    return (value > 0) - (value < 0) if scale.kind == "pair" else value


def _mean(numbers: Sequence[float], votes: Sequence[_Vote]) -> float:
    """Exact, so that neither the voters' order nor rounding moves a verdict."""
    weights = [Fraction(vote.weight) for vote in votes]
    return float(sum(Fraction(n) * weight for n, weight in zip(numbers, weights, strict=True)) / sum(weights))


def _majority(votes: Sequence[_Vote], scale: Scale) -> float | None:
    if scale.kind == "numeric":
        return _mean([vote.value for vote in votes], votes)
    for side in (-1, 0, 1):
        is_on_it = [_side(vote.value, scale) == side for vote in votes]
        # Rounded, since weights of 0.1 and 0.2 tie with one of 0.3.
        if round(_mean(is_on_it, votes), 12) > 0.5:
            return side * median_low(abs(vote.value) for vote in compress(votes, is_on_it))
    return None


def _chance_of(value: float, vote: _Vote, scale: Scale, is_pooled: bool) -> float:
    """Return the chance that a voter gives to `value`. Unless `is_pooled`, each is taken to be sure."""
    confidence = (vote.result.confidence or 0.0) if is_pooled else 1.0
    if scale.kind == "numeric":
        # A mean is seldom a number that anyone gave. An eighth of the scale is half a point on 1-5.
        return confidence if abs(vote.value - value) <= (scale.high - scale.low) / 8 else 0.0
    if _side(vote.value, scale) == _side(value, scale):
        return confidence
    # What a voter on a pair holds back is taken to go to the other side, and not to a tie.
    return 1 - confidence if scale.kind == "binary" or value else 0.0


def _expected_score(votes: Sequence[_Vote], scale: Scale) -> float | None:
    scores = [vote.result.score for vote in votes if vote.result.score is not None]
    return _mean(scores, votes) if scale.kind == "numeric" and len(scores) == len(votes) else None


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

    def __init__(
        self, judge: Judge, votes: int, cutoff: float | None = None, *, by_votes: bool = False
    ) -> None:
        super().__init__([judge])
        self.cutoff = judge.cutoff
        self.votes, self._cutoff, self._by_votes = votes, cutoff, by_votes
        # A panel's second round must not be answered by the second vote of one of its members.
        self._repeat_name = "round" if isinstance(judge, _Composite) else "vote"

    def info(self) -> JudgeInfo:
        info = self.members[0].info()
        counting = [self._cutoff] if self._by_votes else []
        return info.model_copy(update={"sha256": digest(info.sha256, self.votes, *counting)})

    async def grade(self, tasks: Sequence[Task], calls: Calls) -> list[Result]:
        asked = [
            replace(task, repeat=f"{task.repeat}#{self._repeat_name} {vote}") if vote else task
            for task in tasks
            for vote in range(self.votes)
        ]
        results = await self.members[0].grade(asked, calls)
        return [
            self._combine(
                results[index * self.votes : (index + 1) * self.votes], Scale.parse(task.case.scale)
            )
            for index, task in enumerate(tasks)
        ]

    def _combine(self, results: Sequence[Result], scale: Scale) -> Result:
        scores = [result.score for result in results if result.score is not None]
        if scale.kind == "binary" and scores:
            # Each vote's own score was held against the cutoff, so the middle one decides.
            result = combine(results, scale, by_votes=self._by_votes)
            return result if result is NOT_ASKED else replace(result, score=median_low(scores))
        cutoff = self._cutoff if self._by_votes and is_probability(self._cutoff) else None
        return combine(results, scale, cutoff=cutoff, by_votes=self._by_votes)


class Panel(_Composite):
    """Every member grades every case, but for one with a weight of 0. See `combine` for the arguments."""

    kind, joiner = "panel", "+"

    def __init__(
        self,
        members: Sequence[Judge],
        name: str | None = None,
        weights: Sequence[float] = (),
        cutoff: float | None = None,
        *,
        by_votes: bool = False,
    ) -> None:
        super().__init__(list(compress(members, weights)) if weights else members, name)
        self._weights, self._cutoff, self._by_votes = list(filter(None, weights)), cutoff, by_votes

    def info(self) -> JudgeInfo:
        info, counting = super().info(), (self._weights, self._cutoff, self._by_votes)
        if counting == ([], None, False):
            return info
        return info.model_copy(update={"sha256": digest(info.sha256, *counting)})

    async def grade(self, tasks: Sequence[Task], calls: Calls) -> list[Result]:
        self.check(tasks)
        graded = await gather(member.grade(tasks, calls) for member in self.members)
        names, combined = tuple(member.name for member in self.members), []
        for task, *results in zip(tasks, *graded, strict=True):
            scale = Scale.parse(task.case.scale)
            result = combine(results, scale, self._weights, self._cutoff, by_votes=self._by_votes)
            given = tuple(each.withheld if each.value is None else each.value for each in results)
            ballot = Ballot(self.name, names, given)
            combined.append(replace(result, ballots=(*result.ballots, ballot)))
        return combined


class Abstaining(_Composite):
    """A judge that gives no verdict where its confidence is below `min_confidence`."""

    kind, joiner = "abstaining", ""

    def __init__(self, judge: Judge, min_confidence: float) -> None:
        super().__init__([judge])
        self.min_confidence = min_confidence

    def info(self) -> JudgeInfo:
        info = self.members[0].info()
        return info.model_copy(update={"sha256": digest(info.sha256, self.kind, self.min_confidence)})

    async def grade(self, tasks: Sequence[Task], calls: Calls) -> list[Result]:
        # It says how much disagreement is too much, so a cascade passes on no case that reaches it.
        return [
            abstaining(replace(result, doubtful=False), self.min_confidence)
            for result in await self.members[0].grade(tasks, calls)
        ]


class Cascade(_Composite):
    """Each member grades the cases that the one before it left null or doubtful, or abstained on."""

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
