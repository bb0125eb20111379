"""The transport that asks a model now: ordering, budget, retries, and when to give up."""

import asyncio
import gc
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from voirdire.llm.budget import RunState, cost_of, worst_case_cost
from voirdire.llm.calls import NO_REPLY, Call, Reply
from voirdire.llm.concurrency import ConcurrencyLimiter
from voirdire.llm.endpoints import OWN_KEY, Endpoint
from voirdire.llm.protocols.base import SHORTEN
from voirdire.llm.retries import CallError, ErrorKind, ParameterAdapter
from voirdire.table.schema import Null

if TYPE_CHECKING:
    from voirdire.llm.client import ClientPool

_LONGEST_WAIT = 120.0
_FAILURES_IN_A_ROW = 20
_FAILURES_FROM_THE_START = 8  # where every retry failed too, and the model has yet to answer
# Attempts where waiting is dear, or where the address has never answered.
_FEW_ATTEMPTS = 3
# Seconds, summed over the window, for which the first call to a model goes alone.
_HEAD_START = 4.0
# Seconds between the starts of calls, at most: a little more than one takes to send and read.
_SPACING = 0.003
_RETRIED = (ErrorKind.TRANSIENT, ErrorKind.RATE_LIMIT, ErrorKind.TIMEOUT, ErrorKind.UNREACHABLE)


@contextmanager
def _short_collections() -> Iterator[None]:
    """Keep the garbage collector off what already exists: a pass over the SDK's classes stalls every call."""
    if gc.get_freeze_count():
        yield
        return
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


class _Model(ParameterAdapter):
    """What the run has learnt about one endpoint."""

    def __init__(self, endpoint: Endpoint, clients: "ClientPool") -> None:
        super().__init__(endpoint)
        self.clients = clients
        self.tried = False
        self.heard = asyncio.Event()
        self.reached = False
        self.answered = False
        self.failures = 0
        self.dearest = 0.0
        self.quickest = math.inf
        self._next_start = 0.0

    async def take_turn(self, concurrency: int) -> None:
        """Keep calls from starting in step, when each would wait for the event loop to serve all the others.

        The spacing always leaves room for a full window within the quickest reply, so it costs no throughput.
        """
        now = time.monotonic()
        start = max(now, self._next_start)
        self._next_start = start + min(_SPACING, 0.8 * self.quickest / concurrency)
        if start > now:
            await asyncio.sleep(start - now)


class LiveTransport:
    def __init__(self, state: RunState, window: ConcurrencyLimiter) -> None:
        self._state = state
        self._options = state.options
        self._limiter = window
        self._models: dict[Endpoint, _Model] = {}
        self._jitter = random.Random()

    async def send(self, calls: Sequence[Call], on_done: Callable[[Call, Reply], None]) -> None:
        from voirdire.llm.client import ClientPool

        for endpoint in {call.endpoint for call in calls} - self._models.keys():
            self._models[endpoint] = _Model(endpoint, ClientPool(endpoint, self._options.timeout))
        # A provider caches a prefix once it has answered a call with it, so the others wait for that one.
        groups: dict[object, list[Call]] = {}
        for call in calls:
            groups.setdefault(call.messages[-1].shared or call, []).append(call)

        async def work(group: list[Call]) -> list[list[Call]]:
            on_done(group[0], await self._ask(group[0]))
            return [[call] for call in group[1:]]

        with _short_collections():
            await self._limiter.map(groups.values(), work)

    async def close(self) -> None:
        for model in self._models.values():
            await model.clients.close()

    async def _ask(self, call: Call) -> Reply:
        model = self._models[call.endpoint]
        if model.tried and not model.heard.is_set():
            # A bad key or a refused parameter then costs one request, not a window of them.
            with suppress(TimeoutError):
                await asyncio.wait_for(model.heard.wait(), _HEAD_START / self._options.concurrency)
            model.heard.set()
        model.tried = True
        faults: list[ErrorKind] = []
        while True:
            outcome = await self._attempt(model, call)
            if isinstance(outcome, Reply):
                model.heard.set()
                return outcome
            if outcome.kind is ErrorKind.PARAMETER and model.learn(
                outcome, keep_limit=self._options.max_cost is not None
            ):
                continue
            model.heard.set()
            faults.append(outcome.kind)
            if not self._worth_retrying(model, outcome, faults):
                return self._give_up(model, outcome, len(faults))
            await self._state.pause(self._delay(outcome, len(faults)))

    async def _attempt(self, model: _Model, call: Call) -> Reply | CallError:
        state = self._state
        await model.take_turn(self._options.concurrency)
        reserved = 0.0 if self._options.max_cost is None else max(worst_case_cost(call), model.dearest)
        if not await state.reserve(reserved):
            return NO_REPLY
        spent = 0.0
        try:
            sent, notes = model.adapted(call)
            started = time.monotonic()
            outcome = await model.clients.send(sent)
            if isinstance(outcome, CallError):
                model.reached |= outcome.kind is not ErrorKind.UNREACHABLE
                # A call that timed out may have been billed in full.
                spent = reserved if outcome.kind is ErrorKind.TIMEOUT else 0.0
                return outcome
            cost = cost_of(call.endpoint, outcome)
            state.used.add(outcome, cost)
            spent, model.failures = cost or 0.0, 0
            model.reached = model.answered = True
            model.quickest = min(model.quickest, time.monotonic() - started)
            if spent > reserved:
                model.dearest = spent  # The server bills more than the request allows for.
            return replace(outcome, text=state.redactor.text(outcome.text), notes=notes)
        finally:
            state.settle(reserved, spent)

    def _worth_retrying(self, model: _Model, fault: CallError, faults: list[ErrorKind]) -> bool:
        if (
            fault.kind not in _RETRIED
            or len(faults) > self._options.retries
            or (fault.wait or 0) > _LONGEST_WAIT
        ):
            return False
        return faults.count(ErrorKind.TIMEOUT) < _FEW_ATTEMPTS and (
            model.reached or len(faults) < _FEW_ATTEMPTS
        )

    def _delay(self, fault: CallError, attempts: int) -> float:
        backoff = self._options.backoff * 2.0 ** (attempts - 1) * self._jitter.uniform(0.5, 1)
        if fault.wait is not None:
            return max(fault.wait, backoff)
        # Rate limits are mostly by the minute, so these waits must add up to about one.
        return 5 * backoff if fault.kind is ErrorKind.RATE_LIMIT else backoff

    def _give_up(self, model: _Model, fault: CallError, attempts: int) -> Reply:
        endpoint, said = model.endpoint, self._state.redactor.line(fault.message).rstrip(".")
        if null := null_of_row(fault, said):
            return null
        if reason := reason_to_stop(endpoint, fault, said):
            self._state.stop(f"{endpoint.label}: {reason}")
            return NO_REPLY
        model.failures += 1
        is_down = fault.kind in _RETRIED and not model.answered
        if model.failures >= (_FAILURES_FROM_THE_START if is_down else _FAILURES_IN_A_ROW):
            self._state.stop(
                f"{endpoint.label}: {model.failures} calls in a row failed ({said}). "
                f"Check the server at {endpoint.address}, and run again to go on."
            )
        return Reply(error=Null.FAILED.because(said + (f" ({attempts} attempts)" if attempts > 1 else "")))


def null_of_row(fault: CallError, said: str) -> Reply | None:
    """The null for a fault that lies in this call's own text."""
    if fault.kind is ErrorKind.TOO_LONG:
        return Reply(error=Null.TOO_LONG.because(f"{said}. Use a model with a longer context, or {SHORTEN}."))
    return Reply(error=Null.REFUSED.because(said)) if fault.kind is ErrorKind.REFUSED else None


def reason_to_stop(endpoint: Endpoint, fault: CallError, said: str) -> str | None:
    """The line for a fault that every other call would meet too."""
    if (fault.wait or 0) > _LONGEST_WAIT and fault.kind in _RETRIED:
        return f"the server asks for a wait of {fault.wait:.0f} s ({said}). Run again after that."
    variable = (endpoint.key_variables or (OWN_KEY,))[0]
    key_advice = f"Check {variable}."
    if variable == OWN_KEY:
        key_advice = f"A provider's key goes to no other address, so put this server's in {OWN_KEY}."
    options = f"the server refuses an option ({said}). Change it under options in the judge's TOML."
    return {
        ErrorKind.KEY: f"the key was refused ({said}). {key_advice}",
        ErrorKind.QUOTA: f"the quota or credit is spent ({said}). Add some, and run again to go on.",
        ErrorKind.MODEL: f"no such model at {endpoint.address} ({said}). Check the model's name and the address.",
        ErrorKind.UNREACHABLE: f"cannot reach {endpoint.address} ({said}). Check that the server is running.",
        ErrorKind.OPTION: options,
        ErrorKind.PARAMETER: options,
    }.get(fault.kind)
