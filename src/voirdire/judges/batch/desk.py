"""What both ways of batching share: gathering the calls that are due, the budget, and keeping replies.

A batch run grades in rounds. Each round grades from the store and gathers the calls that it lacks; a desk
gets those answered; and the next round finds them stored, and may want more, as a cascade does.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from voirdire.errors import InputError
from voirdire.findings import Usage
from voirdire.judges.call import Call, Reply
from voirdire.judges.endpoints import Endpoint
from voirdire.judges.faults import Fault
from voirdire.judges.judge import Judge
from voirdire.judges.ledger import Ledger
from voirdire.judges.live import null_of_row
from voirdire.judges.prices import cost_of, most_cost
from voirdire.judges.runner import Runner
from voirdire.judges.store import Store
from voirdire.options import CallOptions
from voirdire.table.schema import Null


def require_models(judges: Iterable[Judge]) -> None:
    for judge in judges:
        require_models(getattr(judge, "members", ()))
        if not judge.endpoints():
            raise InputError(
                f"{judge.name} is a function, and a batch holds only calls to a model. Grade without the "
                "batch flags; --executor ray spreads a function over several machines."
            )


def by_endpoint(calls: Iterable[Call]) -> dict[Endpoint, dict[str, Call]]:
    """A batch is for one model."""
    groups: dict[Endpoint, dict[str, Call]] = {}
    for call in calls:
        groups.setdefault(call.endpoint, {})[call.key] = call
    return groups


class Desk(ABC):
    """Also the `Transport` of each round's runner."""

    def __init__(self, options: CallOptions) -> None:
        self.options = replace(options, batched=True)
        self.ledger = Ledger(self.options)
        self.store = Store(options.store)
        self.due: dict[str, Call] = {}
        self.failed: list[Call] = []  # not stored, and not asked again in this run
        self.over_budget: str | None = None
        self._failures: dict[str, Reply] = {}
        self._bought = 0

    def check(self, endpoint: Endpoint) -> None:
        """Raise what can be known to be wrong before the first round."""
        self.ledger.redactor.learn(endpoint)

    @abstractmethod
    def advance(self) -> bool:
        """Get answers to the calls that are `due`. False if another round would change nothing."""

    @abstractmethod
    def conclude(self) -> str | None:
        """After the last round: why the grading is not complete, if it is not."""

    def runner(self) -> Runner:
        """A runner for the next round."""
        self.due = {}
        return Runner(replace(self.options, progress=False), transport=lambda *_: self)

    async def send(self, calls: Sequence[Call], land: Callable[[Call, Reply], None]) -> None:
        for call in calls:
            if failure := self._failures.get(call.key):
                land(call, failure)
            else:
                self.due[call.key] = call

    async def close(self) -> None:
        self.store.close()

    def usage(self, last_round: Usage) -> Usage:
        used = self.ledger.used
        dollars = last_round.cost if used.dollars is None else used.dollars
        return replace(used, dollars=dollars, stored=max(0, last_round.stored - self._bought)).usage()

    def affordable(self, calls: Sequence[Call], *, made: int = 0, waiting: Iterable[Call] = ()) -> list[Call]:
        """As many of `calls` as the budget has room for, after `made` calls and those `waiting`."""
        most_calls, most_dollars = self.options.max_calls, self.options.max_cost
        self.over_budget = None
        if most_calls is not None and made + len(calls) > most_calls:
            calls = calls[: max(0, most_calls - made)]
            self.over_budget = (
                f"--max-calls {most_calls} is reached. Run again to go on; stored calls are not repeated."
            )
        if most_dollars is not None:
            spent = self.ledger.used.dollars or 0.0
            room = most_dollars - spent - sum(most_cost(call, batch=True) for call in waiting)
            for place, call in enumerate(calls):
                room -= (worst := most_cost(call, batch=True))
                if room < 0:
                    self.over_budget = (
                        f"--max-cost {most_dollars:g} is reached: ${spent:.4f} is spent, and each call could "
                        f"cost about ${worst:.4f}. Raise it to go on; stored calls are not repeated."
                    )
                    return list(calls[:place])
        return list(calls)

    def keep(self, outcomes: Mapping[Call, Reply | Fault], *, bought: bool = True) -> None:
        """Store one model's answers. `bought` is whether they count among this run's calls."""
        lasting: dict[str, Reply] = {}
        for call, outcome in outcomes.items():
            reply = self._reply(call, outcome)
            if reply.lasting:
                lasting[call.key] = reply
            else:
                self.failed.append(call)
                self._failures[call.key] = reply
        if lasting:
            self.store.put(next(iter(outcomes)).endpoint.identity, lasting)
            self._bought += len(lasting) if bought else 0

    def said(self, fault: Fault) -> str:
        return self.ledger.redactor.line(fault.message).rstrip(".")

    def say(self, text: str) -> None:
        if self.options.progress:
            print(self.ledger.redactor.line(text), file=sys.stderr, flush=True)

    def _reply(self, call: Call, outcome: Reply | Fault) -> Reply:
        if isinstance(outcome, Fault):
            said = self.said(outcome)
            return null_of_row(outcome, said) or Reply(error=Null.FAILED.because(said))
        self.ledger.used.add(outcome, cost_of(call.endpoint, outcome, batch=True))
        return replace(outcome, text=self.ledger.redactor.text(outcome.text))
