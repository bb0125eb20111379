"""The run's accounts: what it used, what it may still spend, what to tell the user and why it stopped."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from voirdire.findings import Usage
from voirdire.judges.call import Reply
from voirdire.judges.redact import Redactor
from voirdire.options import CallOptions

INTERRUPTED = "Interrupted. Run the same command again to go on."


@dataclass
class Tally:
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


class Ledger:
    def __init__(self, options: CallOptions) -> None:
        self.options = options
        self.used = Tally()
        self.planned = Tally()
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
