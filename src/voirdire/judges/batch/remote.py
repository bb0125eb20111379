"""Batches through a provider's API: submit once, wait, and keep what comes back."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, replace

from voirdire.errors import InputError
from voirdire.judges.adapting import Adapter
from voirdire.judges.batch.book import Batch, Book
from voirdire.judges.batch.desk import Desk, by_endpoint
from voirdire.judges.batch.lines import LIMITS, Line, outcome_of, parts, request_line
from voirdire.judges.batch.services import TRANSIENT, Refusal, Service, State, service_of
from voirdire.judges.call import Call, Reply
from voirdire.judges.endpoints import PROVIDERS, Endpoint
from voirdire.judges.faults import Fault, Kind
from voirdire.judges.ledger import INTERRUPTED
from voirdire.judges.live import reason_to_stop
from voirdire.judges.store import StoreError
from voirdire.options import CallOptions
from voirdire.text import counted

_FIRST_POLL_SECONDS = 0.1
_LAST_POLL_SECONDS = 60.0
_FILES = "Grade without --batch, or write the calls to a file with --batch-requests."
_GONE = State("no longer known to the provider, or not to this key", ended=True)


@dataclass(eq=False)
class _Open:
    """A batch that this run waits for."""

    endpoint: Endpoint
    batch: Batch
    words: str = ""


class ApiDesk(Desk):
    def __init__(self, options: CallOptions, *, wait: bool = True) -> None:
        super().__init__(options)
        self._wait = wait
        self._book = Book(self.store)
        self._adapters: dict[Endpoint, Adapter] = {}
        self._services: dict[Endpoint, Service] = {}
        self._open: list[_Open] = []
        self._submitted: set[str] = set()
        self._made: dict[str, int] = {}  # by batch, those of earlier runs too: the budget covers them
        self._changed = False

    def check(self, endpoint: Endpoint) -> None:
        super().check(endpoint)
        if endpoint.provider not in (PROVIDERS["openai"], PROVIDERS["anthropic"]):
            raise InputError(f"{endpoint.label}: --batch is for openai/ and anthropic/ models. {_FILES}")
        self._adapters[endpoint] = Adapter(endpoint)

    def advance(self) -> bool:
        self._changed = False
        if not self.ledger.stopped:
            try:
                asyncio.run(self._round())
            except KeyboardInterrupt:
                self.ledger.stop("Interrupted." if self._open else INTERRUPTED)
            except StoreError as error:
                if not self._made:
                    raise
                self.ledger.stop(str(error))
        return self._changed

    def conclude(self) -> str | None:
        reasons = [self.ledger.stopped or (self.over_budget if self.due else None)]
        if self._open:
            names = ", ".join(str(each.batch.id) for each in self._open)
            calls = counted(sum(len(each.batch.keys) for each in self._open), "call")
            reasons.append(
                f"The provider has {calls} in {self.ledger.redactor.line(names)}. "
                "Run the same command again to collect them; they are not submitted twice."
            )
        return " ".join(filter(None, reasons)) or None

    async def _round(self) -> None:
        groups = by_endpoint(self.due.values())
        self._services = {endpoint: service_of(endpoint, self.options) for endpoint in groups}
        try:
            with self._book.alone():
                await self._submit_all(groups)
            await self._poll()
        finally:
            for service in self._services.values():
                await service.clients.close()

    async def _submit_all(self, groups: dict[Endpoint, dict[str, Call]]) -> None:
        self._open = []
        try:
            for endpoint, calls in groups.items():
                await self._pick_up(endpoint, calls)
            waiting = {key: self.due[key] for each in self._open for key in each.batch.keys}
            new = [call for key, call in self.due.items() if key not in waiting]
            new = self.affordable(new, made=sum(self._made.values()), waiting=waiting.values())
            for endpoint, calls in by_endpoint(new).items():
                for part in parts(self._lines(endpoint, calls), endpoint.provider.protocol):
                    await self._submit(endpoint, part)
        except Refusal as refusal:
            self._stop(endpoint, refusal.fault)

    async def _pick_up(self, endpoint: Endpoint, calls: dict[str, Call]) -> None:
        for batch in self._book.holding(calls):
            if batch.id is None:
                if not (name := await self._services[endpoint].find(batch, self._book.ids())):
                    self._book.discard(batch)
                    continue
                self._book.confirm(batch, name)
            self._adapters[endpoint].changes = batch.changes | self._adapters[endpoint].changes
            self._watch(endpoint, batch, "Picked up")

    def _lines(self, endpoint: Endpoint, calls: dict[str, Call]) -> Iterator[tuple[str, bytes]]:
        for key, call in calls.items():
            line = request_line(key, self._adapters[endpoint].adapted(call)[0])
            if len(line) < LIMITS[endpoint.provider.protocol][1]:
                yield key, line
            else:
                self._changed = True
                self.keep({call: Fault(Kind.TOO_LONG, "the request is larger than a whole batch may be")})

    async def _submit(self, endpoint: Endpoint, part: dict[str, bytes]) -> None:
        batch = self._book.open(part, self._adapters[endpoint].changes)
        try:
            name = await self._services[endpoint].create(batch, part.values(), self._book.ids())
        except Refusal:
            if not batch.unsure:
                self._book.discard(batch)
            raise
        self._book.confirm(batch, name)
        self._submitted.add(batch.mark)
        self.ledger.used.calls += len(part)
        self._watch(endpoint, batch, "Submitted")

    def _watch(self, endpoint: Endpoint, batch: Batch, verb: str) -> None:
        self._open.append(_Open(endpoint, batch))
        if batch.mark not in self._made:
            self._made[batch.mark] = len(batch.keys)
            self.say(f"{verb} {batch.id}: {counted(len(batch.keys), 'call')} to {endpoint.label}.")

    async def _poll(self) -> None:
        """Even in a run that has stopped, look once: what has ended is paid for."""
        delay = _FIRST_POLL_SECONDS
        while True:
            for each in list(self._open):
                try:
                    await self._look(each)
                except Refusal as refusal:
                    # An outage is no reason to give up a wait of hours.
                    if not (self._wait and refusal.fault.kind in TRANSIENT and each.words):
                        self._stop(each.endpoint, refusal.fault)
                        return
                    self._tell(each, f"no answer ({self.said(refusal.fault)}), still trying")
            if not (self._open and self._wait) or self.ledger.stopped:
                return
            await asyncio.sleep(delay)
            delay = min(1.5 * delay, _LAST_POLL_SECONDS)

    async def _look(self, each: _Open) -> None:
        service = self._services[each.endpoint]
        lines: dict[str, Line] = {}
        try:
            state = await service.state(str(each.batch.id))
        except Refusal as refusal:
            if refusal.status != 404:
                raise
            state = _GONE
        for path in state.paths if state.ended else ():
            try:
                found = await service.results(path)
                lines |= {line.key: line for line in found if line.succeeded or line.key not in lines}
            except Refusal as refusal:
                if refusal.status != 404:
                    raise
                state = state._replace(words=f"{state.words}, but its results were deleted")
        self._tell(each, state.words)
        if state.ended:
            self._collect(each, state, lines)

    def _tell(self, each: _Open, words: str) -> None:
        if words != each.words:
            each.words = words
            self.say(f"{each.batch.id}: {words}.")

    def _collect(self, each: _Open, state: State, lines: dict[str, Line]) -> None:
        endpoint, batch = each.endpoint, each.batch
        as_sent = Adapter(endpoint)
        as_sent.changes = batch.changes
        absent = Fault(Kind.PASSING, f"no result in {batch.id}: {state.error or state.words}")
        outcomes: dict[Call, Reply | Fault] = {}
        for key in batch.keys:
            sent, notes = as_sent.adapted(self.due[key])
            outcome = outcome_of(sent, lines[key]) if key in lines else absent
            if isinstance(outcome, Reply):
                outcomes[self.due[key]] = replace(outcome, notes=notes)
            elif not self._mended(each, outcome):
                outcomes[self.due[key]] = outcome
                if reason := reason_to_stop(endpoint, outcome, self.said(outcome)):
                    self.ledger.stop(f"{endpoint.label}: {reason}")
        self.keep(outcomes, bought=batch.mark in self._submitted)
        stored = self.store.get(batch.keys)
        self._book.release(batch, (key for key in batch.keys if key not in stored))
        self._open.remove(each)
        self._changed = True
        if state.error:
            self.ledger.stop(
                f"{endpoint.label}: the batch was rejected ({self.said(absent)}). Mend that and run again; "
                "for a limit on queued tokens, send less at once with --max-calls."
            )
        elif failed := sum(call.key not in stored for call in outcomes):
            name = self.ledger.redactor.line(str(batch.id))
            self.ledger.note(f"{counted(failed, 'call')} in {name} failed. The next run asks again.")

    def _mended(self, each: _Open, fault: Fault) -> bool:
        """Whether the next round can ask again without the parameter that was refused."""
        adapter = self._adapters[each.endpoint]
        return (
            fault.kind is Kind.PARAMETER
            and adapter.learn(fault, keep_limit=self.options.max_cost is not None)
            and adapter.changes != each.batch.changes
        )

    def _stop(self, endpoint: Endpoint, fault: Fault) -> None:
        said = self.said(fault)
        if fault.kind is Kind.MODEL:
            reason = f"{endpoint.address} takes no batches for this model ({said}). {_FILES}"
        else:
            reason = (
                reason_to_stop(endpoint, fault, said) or f"the batch API failed ({said}). Run again later."
            )
        self.ledger.stop(f"{endpoint.label}: {reason}")
