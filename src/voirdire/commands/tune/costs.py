"""What a set-up would cost with nothing stored, and asking each set-up nothing twice."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from voirdire.findings import JudgeInfo
from voirdire.judges import Judge, Result, Task
from voirdire.judges.base import NOT_ASKED
from voirdire.judges.call import Call, Job, Reply, digest
from voirdire.judges.endpoints import Endpoint
from voirdire.judges.judge import Calls
from voirdire.judges.prices import cost_of


@dataclass(frozen=True)
class Cost:
    """`tokens` and `dollars` are None once any part of them is not known."""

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


def common_unit(costs: Iterable[Cost]) -> str:
    """The best of dollars, tokens and calls that is known for all of them."""
    known = list(costs)
    for unit in ("dollars", "tokens"):
        if all(getattr(cost, unit) is not None for cost in known) and any(
            cost.amount(unit) for cost in known
        ):
            return unit
    return "calls"


class _Meter:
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

    async def invoke(self, groups: Sequence[Sequence[Job]]) -> list[list[Reply]]:
        self.cost += Cost(sum(map(len, groups)), None, None)
        return await self._calls.invoke(groups)

    def inline(self, judge: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        self.cost += Cost(len(tasks), None, None)
        return self._calls.inline(judge, tasks)

    def bill(self, cost: Cost) -> None:
        """Add what an answer from memory cost when it was first given."""
        self.cost += cost
        if isinstance(self._calls, _Meter):
            self._calls.bill(cost)


class Metered(Judge):
    """A judge that keeps its results and their cost for the run.

    Panels and votes made of it repeat none of its calls, even for a function that the store does not keep.
    """

    def __init__(self, judge: Judge, name: str) -> None:
        self.name = name
        self._judge = judge
        self._seen: dict[str, tuple[Result, Cost]] = {}
        self._total = Cost()
        self._verdicts = 0

    @property
    def cost(self) -> Cost:
        """For one verdict."""
        return self._total / max(1, self._verdicts)

    def info(self) -> JudgeInfo:
        return self._judge.info().model_copy(update={"name": self.name})

    def endpoints(self) -> list[Endpoint]:
        return self._judge.endpoints()

    def check(self, tasks: Sequence[Task]) -> None:
        self._judge.check(tasks)

    async def grade(self, tasks: Sequence[Task], calls: Calls) -> list[Result]:
        keys = [digest(vars(task.case), task.trial, task.repeat) for task in tasks]
        known = [self._seen.get(key) for key in keys]
        if isinstance(calls, _Meter):
            calls.bill(sum((seen[1] for seen in known if seen), Cost()))
        due = [place for place, seen in enumerate(known) if seen is None]
        meter = _Meter(calls)
        answers = await self._judge.grade([tasks[place] for place in due], meter) if due else []
        fresh = dict(zip(due, answers, strict=True))
        if NOT_ASKED not in answers:
            self._total += meter.cost
            self._verdicts += len(due)
        each = meter.cost / max(1, len(due))
        self._seen.update((keys[place], (result, each)) for place, result in fresh.items())
        return [seen[0] if seen else fresh[place] for place, seen in enumerate(known)]
