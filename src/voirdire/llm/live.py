"""The transport that asks a model now: in what order, how fast, and when to give up on it."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from voirdire.llm.budget import RunState, cost_of
from voirdire.llm.calls import NO_REPLY, Call, Reply
from voirdire.llm.concurrency import ConcurrencyLimiter, wait_at_most
from voirdire.llm.endpoints import Endpoint
from voirdire.llm.host import gc_frozen
from voirdire.llm.logprobs import NO_LOGPROBS, NO_LOGPROBS_ADVICE
from voirdire.llm.retries import CallError, ErrorKind, ParameterAdapter, Retries, with_lower_limit
from voirdire.table.schema import Null

if TYPE_CHECKING:
    from voirdire.llm.client import ClientPool

_log = logging.getLogger(__name__)
_FAILURES_IN_A_ROW = 20
_FAILURES_FROM_THE_START = 8  # where every retry failed too, and the model has yet to answer
# Seconds, summed over the window, for which the first call to a model goes alone.
_HEAD_START = 4.0
# Seconds between the starts of calls, at most: a little more than one takes to send and read.
_SPACING = 0.003


class _Model:
    """What the run has learnt about one endpoint."""

    def __init__(self, endpoint: Endpoint, clients: "ClientPool", concurrency: int) -> None:
        self.adapter = ParameterAdapter(endpoint)
        self.clients = clients
        self.tried = False
        self.first_response = asyncio.Event()
        self.reached = False
        self.answered = False
        self.gave_logprobs = False
        self.failures = 0
        self.highest_cost = 0.0
        self.shortest_latency = math.inf
        self.concurrency = concurrency  # lowered where the server has no room for that many calls
        self._in_flight = 0
        self._call_ended = asyncio.Event()
        self._next_start = 0.0

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[int]:
        """Wait for room among this model's calls in flight, and yield how many were allowed."""
        while self._in_flight >= self.concurrency:
            self._call_ended.clear()
            await self._call_ended.wait()
        self._in_flight += 1
        try:
            yield self.concurrency
        finally:
            self._in_flight -= 1
            self._call_ended.set()

    async def space_start(self, concurrency: int) -> None:
        """Keep calls from starting in step, when each would wait for the event loop to serve all the others.

        The spacing always leaves room for a full window within the quickest reply, so it costs no throughput.
        """
        now = time.monotonic()
        start = max(now, self._next_start)
        self._next_start = start + min(_SPACING, 0.8 * self.shortest_latency / concurrency)
        if start > now:
            await asyncio.sleep(start - now)


def _lacks_logprobs(call: Call, outcome: Reply | CallError) -> bool:
    if isinstance(outcome, Reply):
        return outcome.error == NO_LOGPROBS
    # "top_logprobs" may only be too high, which the user can set.
    refused = outcome.kind is ErrorKind.OPTION and "top_logprobs" not in outcome.message
    return call.needs_logprobs and refused and "logprobs" in outcome.message


class LiveTransport:
    def __init__(self, state: RunState, limiter: ConcurrencyLimiter) -> None:
        self._state = state
        self._options = state.options
        self._limiter = limiter
        self._models: dict[Endpoint, _Model] = {}

    async def send(self, calls: Sequence[Call], on_done: Callable[[Call, Reply], None]) -> None:
        from voirdire.llm.client import ClientPool

        for endpoint in {call.endpoint for call in calls} - self._models.keys():
            _log.debug("Calling %s at %s.", endpoint.label, self._state.redactor.line(endpoint.address))
            clients = ClientPool(endpoint, self._options.timeout)
            self._models[endpoint] = _Model(endpoint, clients, self._options.concurrency)
        # A provider caches a prefix once it has answered a call with it, so the others wait for that one.
        groups: dict[object, list[Call]] = {}
        for call in calls:
            groups.setdefault(call.messages[-1].shared or call, []).append(call)

        async def work(group: list[Call]) -> list[list[Call]]:
            on_done(group[0], await self._ask(group[0]))
            return [[call] for call in group[1:]]

        with gc_frozen():
            await self._limiter.map(groups.values(), work)

    async def close(self) -> None:
        for model in self._models.values():
            await model.clients.close()

    async def _ask(self, call: Call) -> Reply:
        model = self._models[call.endpoint]
        if model.tried and not model.first_response.is_set():
            # A bad key or a refused parameter then costs one request, not a window of them.
            await wait_at_most(model.first_response, _HEAD_START / self._options.concurrency)
            model.first_response.set()
        model.tried = True
        retries = Retries(call.endpoint, self._options, self._state.redactor)
        label = call.endpoint.label
        notes: tuple[str, ...] = ()
        while True:
            async with model.slot() as allowed:
                outcome = await self._attempt(model, call)
            if isinstance(outcome, CallError) and model.adapter.learn(outcome, self._options):
                continue
            model.first_response.set()
            model.gave_logprobs |= isinstance(outcome, Reply) and bool(outcome.logprobs)
            # A gateway may hand one call to a provider without them. That call alone fails.
            if not model.gave_logprobs and _lacks_logprobs(call, outcome):
                self._state.stop(f"{label}: the server returns no log-probabilities. {NO_LOGPROBS_ADVICE}")
                return NO_REPLY
            if isinstance(outcome, Reply):
                return (
                    replace(outcome, notes=outcome.notes + notes) if notes and outcome.cacheable else outcome
                )
            if outcome.too_high and (shorter := with_lower_limit(call)):
                call, notes = (
                    shorter,
                    (f"{label} had no room for max_tokens, so some calls got a lower one.",),
                )
                continue
            if outcome.kind is ErrorKind.CACHE_FULL and allowed > 1:
                # Only a call that fails alone is too long, so this attempt is not one of its retries.
                model.concurrency = min(model.concurrency, allowed // 2)
                self._state.note(
                    f"{label} ran out of context with several calls at once, so fewer were sent at a time. "
                    "Give the server a longer context to go faster."
                )
                continue
            if (delay := retries.delay_after(outcome, reached=model.reached)) is None:
                return self._give_up(call.endpoint, outcome, len(retries.failures))
            await wait_at_most(self._state.halted, delay)

    async def _attempt(self, model: _Model, call: Call) -> Reply | CallError:
        state = self._state
        await model.space_start(self._options.concurrency)
        reserved = max(state.worst_cost(call), model.highest_cost)
        if not await state.reserve(call, reserved):
            return NO_REPLY
        try:
            sent, notes = model.adapter.adapted(call)
            started = time.monotonic()
            outcome = await model.clients.send(sent)
            if isinstance(outcome, CallError):
                model.reached |= outcome.kind is not ErrorKind.UNREACHABLE
                state.charge(outcome, reserved)
                return outcome
            model.failures = 0
            model.reached = model.answered = True
            model.shortest_latency = min(model.shortest_latency, time.monotonic() - started)
            if reserved and (cost := cost_of(call.endpoint, outcome) or 0.0) > reserved:
                model.highest_cost = cost  # The server bills more than the request allows for.
            return replace(state.record(call, outcome), notes=notes)
        except asyncio.CancelledError:
            state.spent += reserved  # The provider may bill a call that nobody waits for.
            raise
        finally:
            state.release(call)

    def _give_up(self, endpoint: Endpoint, error: CallError, attempts: int) -> Reply:
        model, cause = self._models[endpoint], self._state.explain(error)
        if null := error.row_error(cause):
            return null
        if reason := error.reason_to_stop(endpoint, cause):
            self._state.stop(f"{endpoint.label}: {reason}")
            return NO_REPLY
        model.failures += 1
        is_down = error.retryable and not model.answered
        if model.failures >= (_FAILURES_FROM_THE_START if is_down else _FAILURES_IN_A_ROW):
            self._state.stop(
                f"{endpoint.label}: {model.failures} calls in a row failed ({cause}). "
                f"Check the server at {endpoint.address}, and run again to go on."
            )
        return Reply(error=Null.FAILED.because(cause + (f" ({attempts} attempts)" if attempts > 1 else "")))
