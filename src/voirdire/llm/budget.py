"""The run's accounts: what it used, what it may still spend, what to tell the user and why it stopped."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from voirdire.findings import Usage
from voirdire.llm.calls import Call, Reply, estimate_tokens
from voirdire.llm.endpoints import Endpoint, Redactor
from voirdire.options import CallOptions

# What a dry run takes a reply's length to be.
USUAL_REPLY_TOKENS = 200
# Room for the roles and markers that a chat template adds to a message.
_MESSAGE_TOKENS = 32
# The share of the listed price that a batch costs.
_BATCH_SHARES = {"openai": 0.5, "anthropic": 0.5}


@cache
def is_priced(endpoint: Endpoint) -> bool:
    return _cost(endpoint, Reply(input_tokens=1)) is not None


def cost_of(endpoint: Endpoint, reply: Reply, *, batch: bool = False) -> float | None:
    """In US dollars; None where the price is not known."""
    cost = _cost(endpoint, reply) if is_priced(endpoint) else None
    if cost and batch and not endpoint.price:
        return cost * _BATCH_SHARES.get(endpoint.provider.price_list or "", 1.0)
    return cost


def likely_usage(call: Call) -> Reply:
    return Reply(input_tokens=estimate_tokens(call.text), output_tokens=min(call.limit, USUAL_REPLY_TOKENS))


def worst_case_cost(call: Call, *, batch: bool = False) -> float:
    """The most that it can cost: a token for every byte, all written to the cache, and a full reply."""
    tokens = len(call.text.encode(errors="replace")) + _MESSAGE_TOKENS * len(call.messages)
    written = tokens if call.messages[-1].shared else 0
    worst = Reply(input_tokens=tokens, cache_write_tokens=written, output_tokens=call.limit)
    return cost_of(call.endpoint, worst, batch=batch) or 0.0


def _cost(endpoint: Endpoint, reply: Reply) -> float | None:
    if price := endpoint.price:
        cached = reply.cached_tokens * (price.input if price.cached is None else price.cached)
        fresh = (reply.input_tokens - reply.cached_tokens) * price.input
        return (fresh + cached + reply.output_tokens * price.output) / 1e6
    if endpoint.provider.price_list is None:
        return None
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=reply.input_tokens,
        cache_read_tokens=reply.cached_tokens,
        cache_write_tokens=reply.cache_write_tokens,
        output_tokens=reply.output_tokens,
    )
    try:
        return float(calc_price(usage, endpoint.model, provider_id=endpoint.provider.price_list).total_price)
    except LookupError:
        return None


INTERRUPTED = "Interrupted. Run the same command again to go on."


@dataclass
class UsageCounter:
    calls: int = 0
    stored: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    dollars: float | None = None
    unpriced: bool = False

    def add(self, reply: Reply, cost: float | None) -> None:
        self.input_tokens += reply.input_tokens
        self.cached_tokens += reply.cached_tokens
        self.output_tokens += reply.output_tokens
        if cost is None:
            self.unpriced = True
        else:
            self.dollars = (self.dollars or 0.0) + cost

    def usage(self) -> Usage:
        return Usage(
            calls=self.calls,
            stored=self.stored,
            input_tokens=self.input_tokens,
            cached_tokens=self.cached_tokens,
            output_tokens=self.output_tokens,
            # A sum over only some of the models would pass for the whole.
            cost=None if self.unpriced else self.dollars,
        )


class RunState:
    def __init__(self, options: CallOptions) -> None:
        self.options = options
        self.used = UsageCounter()
        self.planned = UsageCounter()
        self.notes: list[str] = []
        self.stopped: str | None = None
        self.redactor = Redactor()
        self.wanted = 0  # for the progress bar: calls that were due, and those of them that have ended
        self.ended = 0
        self._spent = 0.0
        self._held: list[float] = []
        self._settled = asyncio.Event()
        self._halted = asyncio.Event()

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def stop(self, reason: str) -> None:
        """Start no more calls. The first reason stands."""
        self.stopped = self.stopped or reason
        self._halted.set()
        self._settled.set()

    async def pause(self, seconds: float) -> None:
        """Sleep, but no longer than the run goes on."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._halted.wait(), seconds)

    def take(self, wanted: int = 1) -> int:
        """Count as many of the `wanted` calls as may be made, and stop the run if that is not all."""
        if self.stopped:
            return 0
        most = self.options.max_calls
        granted = wanted if most is None else min(wanted, most - self.used.calls)
        self.used.calls += granted
        if granted < wanted:
            self.stop(f"--max-calls {most} is reached. Run again to go on; stored calls are not repeated.")
        return granted

    async def reserve(self, dollars: float) -> bool:
        """Count one call and set aside the most that it can cost. `settle` must follow a True."""
        most = self.options.max_cost
        while most is not None and not self.stopped and self._spent + sum(self._held) + dollars > most:
            if self._held:
                # The calls in flight will mostly cost less than was set aside for them.
                self._settled.clear()
                await self._settled.wait()
            else:
                # Once calls are stored, another limit on the reply would mean paying for them again.
                other = "" if self.used.calls or self.used.stored else ", or lower the judge's max_tokens,"
                self.stop(
                    f"--max-cost {most:g} is reached: ${self._spent:.4f} is spent, and the next call "
                    f"could cost ${dollars:.4f}. Raise it{other} to go on; stored calls are not repeated."
                )
        if not self.take():
            return False
        self._held.append(dollars)
        return True

    def settle(self, reserved: float, spent: float) -> None:
        self._held.remove(reserved)
        self._spent += spent
        self._settled.set()
