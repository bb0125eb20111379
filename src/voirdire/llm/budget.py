"""What calls cost, what a run may still spend, and why it stopped."""

import asyncio
import logging
from dataclasses import replace
from functools import cache

from voirdire.findings import Usage
from voirdire.llm.calls import Call, Reply
from voirdire.llm.endpoints import Endpoint, Redactor
from voirdire.llm.retries import CallError
from voirdire.options import CallOptions
from voirdire.spelling import option

_log = logging.getLogger(__name__)
INTERRUPTED = "Interrupted. Run the same command again to go on."
_NOT_REPEATED = "stored calls are not repeated"
# Room for the roles and markers that a chat template adds to a message.
_MESSAGE_TOKENS = 32


@cache
def is_priced(endpoint: Endpoint) -> bool:
    return _cost(endpoint, Reply(input_tokens=1)) is not None


def cost_of(endpoint: Endpoint, reply: Reply, *, batch: bool = False) -> float | None:
    """Return US dollars, by the user's `price` or the list of genai-prices, or None if neither has one."""
    cost = _cost(endpoint, reply) if is_priced(endpoint) else None
    if cost and batch and not endpoint.price:
        return cost * endpoint.provider.batch_price_share
    return cost


def _cost(endpoint: Endpoint, reply: Reply) -> float | None:
    if price := endpoint.price:
        cached = reply.cached_tokens * (price.input if price.cached is None else price.cached)
        written = reply.cache_write_tokens * (price.input if price.cache_write is None else price.cache_write)
        fresh = (reply.input_tokens - reply.cached_tokens - reply.cache_write_tokens) * price.input
        return (fresh + cached + written + reply.output_tokens * price.output) / 1e6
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


class UsageCounter(Usage):
    """Usage as it adds up. Here `cost` covers only the models that have a price."""

    unpriced: bool = False

    def add(self, reply: Reply, cost: float | None) -> None:
        self.input_tokens += reply.input_tokens
        self.cached_tokens += reply.cached_tokens
        self.output_tokens += reply.output_tokens
        if cost is None:
            self.unpriced = True
        else:
            self.cost = (self.cost or 0.0) + cost

    def usage(self) -> Usage:
        # A sum over only some of the models would pass for the whole.
        return Usage.model_validate(dict(self) | {"cost": None if self.unpriced else self.cost})


class RunState:
    """What all the calls of one run share: usage, budget, notes for the user, and the reason to stop."""

    def __init__(self, options: CallOptions) -> None:
        self.options = options
        self.batched = False  # calls are gathered for a batch, so they need no key yet and have its price
        # What counts against `max_calls` and `max_cost`, for live calls and batches alike. Unlike the usage,
        # it also covers earlier runs' open batches, and calls that broke off or timed out.
        self.calls = 0
        self.spent = 0.0
        self.reserved: dict[object, float] = {}  # dollars, by call in flight or open batch
        self.used = UsageCounter()
        self.planned = UsageCounter()
        self.notes: list[str] = []
        self.stopped: str | None = None
        self.redactor = Redactor()
        self.wanted = 0  # for the progress bar: calls that were due, and those of them that have ended
        self.ended = 0
        self._released = asyncio.Event()
        self.halted = asyncio.Event()

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def explain(self, error: CallError) -> str:
        """Return the server's words, fit to stand in a message."""
        return self.redactor.line(error.message).rstrip(".")

    def record(self, call: Call, reply: Reply) -> Reply:
        """Add a reply's tokens and cost to the usage and the budget, and return it redacted."""
        cost = cost_of(call.endpoint, reply, batch=self.batched)
        self.used.add(reply, cost)
        self.spent += cost or 0.0
        text = self.redactor.text(reply.text)
        # Tokens are known by their place in the text.
        return replace(reply, text=text, logprobs=reply.logprobs if len(text) == len(reply.text) else ())

    def charge(self, error: CallError, reserved: float) -> None:
        """Count a failed attempt at what was reserved for it, if the provider may have billed it."""
        if reserved and error.may_be_billed:
            self.spent += reserved
            self.note(
                f"A reply that broke off or timed out counts against {option('max_cost')} at the most that "
                "it could have cost. The report's cost leaves it out, so the bill may be higher than that."
            )

    def stop(self, reason: str) -> None:
        """Start no more calls. The first reason stands."""
        if not self.stopped:
            self.stopped = reason
            _log.info("Stopping: %s", self.redactor.text(reason))
        self.halted.set()
        self._released.set()

    def resume(self) -> None:
        """Take back a stop, unless the user asked for it. A cause that lasts stops the next call again."""
        if self.stopped != INTERRUPTED:
            self.stopped = None
            self.halted.clear()

    def _calls_allowed(self, wanted: int) -> tuple[int, str | None]:
        """Return how many of `wanted` more calls may be made, and why if that is not all."""
        most = self.options.max_calls
        if most is None or wanted <= (left := max(0, most - self.calls)):
            return wanted, None
        return left, f"{option('max_calls', most)} is reached. Run again to go on; {_NOT_REPEATED}."

    def _covers(self, dollars: float) -> bool:
        most = self.options.max_cost
        return most is None or self.spent + sum(self.reserved.values()) + dollars <= most

    def _cost_reached(self, next_cost: str, advice: str = "Raise it") -> str:
        most = float(f"{self.options.max_cost:g}")
        limit = option("max_cost", int(most) if most.is_integer() else most)
        return (
            f"{limit} is reached: ${self.spent:.4f} is spent, and {next_cost}. "
            f"{advice} to go on; {_NOT_REPEATED}."
        )

    def take(self, wanted: int = 1) -> int:
        """Count as many of the `wanted` calls as may be made, and stop the run if that is not all."""
        if self.stopped:
            return 0
        granted, refusal = self._calls_allowed(wanted)
        self.calls += granted
        self.used.calls += granted
        if refusal:
            self.stop(refusal)
        return granted

    def worst_cost(self, call: Call) -> float:
        """Return what `max_cost` reserves: a token a byte, all written to the cache, and a full reply."""
        if self.options.max_cost is None:
            return 0.0
        tokens = len(call.text.encode(errors="replace")) + _MESSAGE_TOKENS * len(call.messages)
        # Some models write to the cache unasked, and a user's price may make that the cheaper case.
        cases = (
            Reply(input_tokens=tokens, cache_write_tokens=written, output_tokens=call.limit)
            for written in (0, tokens)
        )
        return max(cost_of(call.endpoint, reply, batch=self.batched) or 0.0 for reply in cases)

    async def reserve(self, call: Call, dollars: float) -> bool:
        """Count one live call and set aside `dollars` for it. `release` must follow a True."""
        while not (self.stopped or self._covers(dollars)):
            if self.reserved:
                # The calls in flight will mostly cost less than was set aside for them.
                self._released.clear()
                await self._released.wait()
            else:
                # Once calls are stored, another limit on the reply would mean paying for them again.
                other = "" if self.used.calls or self.used.stored else ", or lower the judge's max_tokens,"
                self.stop(self._cost_reached(f"the next call could cost ${dollars:.4f}", f"Raise it{other}"))
        if not self.take():
            return False
        self.reserved[call] = dollars
        return True

    def release(self, call: Call) -> None:
        del self.reserved[call]
        self._released.set()

    def affordable(self, calls: list[Call]) -> tuple[list[Call], str | None]:
        """Return as many of `calls` as the budget allows in one go, and why if that is not all."""
        count, refusal = self._calls_allowed(len(calls))
        total = 0.0
        for index, call in enumerate(calls[:count]):
            total += (worst := self.worst_cost(call))
            if not self._covers(total):
                return calls[:index], self._cost_reached(f"each call could cost about ${worst:.4f}")
        return calls[:count], refusal
