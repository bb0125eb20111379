"""What a set-up costs: its calls, tokens and dollars, counted as if nothing were stored."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from voirdire.findings import JudgeInfo
from voirdire.judges import Judge, Result, Task
from voirdire.judges.base import NOT_ASKED, Calls
from voirdire.llm.budget import cost_of
from voirdire.llm.calls import Call, FunctionCall, Reply, digest
from voirdire.llm.endpoints import Endpoint


@dataclass(frozen=True)
class Cost:
    """Calls, tokens and dollars. `tokens` and `dollars` are None once any part of them is unknown."""

    calls: float = 0.0
    tokens: float | None = 0.0
    dollars: float | None = 0.0

    def __add__(self, other: "Cost") -> "Cost":
        tokens = None if self.tokens is None or other.tokens is None else self.tokens + other.tokens
        dollars = None if self.dollars is None or other.dollars is None else self.dollars + other.dollars
        return Cost(self.calls + other.calls, tokens, dollars)

    def __truediv__(self, count: int) -> "Cost":
        return Cost(
            self.calls / count, self.tokens and self.tokens / count, self.dollars and self.dollars / count
        )

    def amount(self, unit: str) -> float:
        return float(getattr(self, unit) or 0.0)


def common_unit(costs: Collection[Cost]) -> str:
    """Return the first of dollars, tokens and calls that is known for all of `costs`."""
    total = sum(costs, Cost())
    return "dollars" if total.dollars else "tokens" if total.tokens else "calls"


class _CostMeter:
    """Passes calls on, and adds up what they cost whether they were sent or stored."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self.note = calls.note
        self.dry_run = calls.dry_run
        self.cost = Cost()

    async def ask(self, calls: Sequence[Call]) -> list[Reply]:
        replies = await self._calls.ask(calls)
        for call, reply in zip(calls, replies, strict=True):
            tokens = reply.input_tokens + reply.output_tokens
            # A server that reports no usage is not free.
            unknown = not tokens and not reply.error
            self.cost += Cost(1, None, None) if unknown else Cost(1, tokens, cost_of(call.endpoint, reply))
        return replies

    async def invoke(self, groups: Sequence[Sequence[FunctionCall]]) -> list[list[Reply]]:
        self.cost += Cost(sum(map(len, groups)), None, None)
        return await self._calls.invoke(groups)

    def inline(self, judge: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        self.cost += Cost(len(tasks), None, None)
        return self._calls.inline(judge, tasks)

    def add_cost(self, cost: Cost) -> None:
        """Add what a cached result cost when it was first given."""
        self.cost += cost
        if isinstance(self._calls, _CostMeter):
            self._calls.add_cost(cost)


class MeteredJudge(Judge):
    """A judge that caches its results for the run, and records what they cost with nothing stored.

    Panels and votes made of it repeat none of its calls, even for a function that the store does not keep.
    """

    def __init__(self, judge: Judge, name: str) -> None:
        self.name, self.cutoff = name, judge.cutoff
        self._judge = judge
        self._cache: dict[str, tuple[Result, Cost]] = {}
        self._total = Cost()
        self._verdicts = 0

    @property
    def cost(self) -> Cost:
        """The mean cost of one verdict."""
        return self._total / max(1, self._verdicts)

    def info(self) -> JudgeInfo:
        return self._judge.info().model_copy(update={"name": self.name})

    def endpoints(self) -> list[Endpoint]:
        return self._judge.endpoints()

    def check(self, tasks: Sequence[Task]) -> None:
        self._judge.check(tasks)

    async def grade(self, tasks: Sequence[Task], calls: Calls) -> list[Result]:
        keys = [digest(vars(task.case), task.trial, task.repeat) for task in tasks]
        known = [self._cache.get(key) for key in keys]
        if isinstance(calls, _CostMeter):
            calls.add_cost(sum((cached[1] for cached in known if cached), Cost()))
        pending = [index for index, cached in enumerate(known) if cached is None]
        meter = _CostMeter(calls)
        answers = await self._judge.grade([tasks[index] for index in pending], meter) if pending else []
        fresh = dict(zip(pending, answers, strict=True))
        if NOT_ASKED not in answers:
            self._total += meter.cost
            self._verdicts += len(pending)
        each = meter.cost / max(1, len(pending))
        self._cache.update((keys[index], (result, each)) for index, result in fresh.items())
        return [cached[0] if cached else fresh[index] for index, cached in enumerate(known)]
