"""Batches through a provider's API: submit each call once, even across runs, and collect the results."""

import asyncio
import json
import logging
import secrets
import time
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from filelock import FileLock, Timeout

from voirdire.errors import InputError
from voirdire.llm.batch.base import (
    BatchBackend,
    by_endpoint,
    request_line,
    result_outcome,
    split_into_batches,
)
from voirdire.llm.batch.client import Batch, BatchApiError, BatchClient
from voirdire.llm.budget import INTERRUPTED, RunState
from voirdire.llm.calls import Call, Reply
from voirdire.llm.endpoints import Endpoint
from voirdire.llm.protocols import PROTOCOLS, protocol_of
from voirdire.llm.protocols.base import BatchStatus, ResultLine
from voirdire.llm.retries import RETRYABLE, CallError, ErrorKind, ParameterAdapter, reason_to_stop
from voirdire.llm.store import Store, StoreError
from voirdire.spelling import option
from voirdire.text import counted

_log = logging.getLogger(__name__)
_FIRST_POLL_SECONDS = 0.1
_LAST_POLL_SECONDS = 60.0
_LOCK_POLL_SECONDS = 0.05
_GONE = BatchStatus("no longer known to the provider, or not to this key", ended=True)


class BatchRegistry:
    """The store's record of which call went into which batch. The tables call a batch's tag its `mark`.

    An answered call keeps its row, so that a second process finds its batch and makes no new one.
    """

    def __init__(self, store: Store) -> None:
        self._store = store

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        """While this is held, a batch with no id was left by a process that died."""
        lock = FileLock(f"{self._store.path}.lock")
        while self._store.path and not lock.is_locked:
            try:
                # Blocking here would keep Ctrl-C from reaching the event loop.
                lock.acquire(blocking=False)
            except Timeout:
                await asyncio.sleep(_LOCK_POLL_SECONDS)
            except OSError as error:
                raise StoreError(
                    f"{lock.lock_file}: cannot be written ({error.strerror}). "
                    f"Choose another path with {option('store')}."
                ) from error
        try:
            yield
        finally:
            lock.release()

    def batches_with(self, keys: Iterable[str]) -> list[Batch]:
        with self._store.transaction() as db:
            batches = {
                tag: Batch(tag, batch_id, size, json.loads(changes), when)
                for tag, batch_id, size, changes, when in db.execute("SELECT * FROM batches ORDER BY time")
            }
            for key in keys:
                for (tag,) in db.execute("SELECT mark FROM batch_calls WHERE key = ?", (key,)):
                    batches[tag].keys.append(key)
        return [batch for batch in batches.values() if batch.keys]

    def ids(self) -> set[str]:
        with self._store.transaction() as db:
            return {batch_id for (batch_id,) in db.execute("SELECT id FROM batches WHERE id IS NOT NULL")}

    def add(self, keys: Collection[str], changes: Mapping[str, str | None]) -> Batch:
        batch = Batch(secrets.token_hex(16), None, len(keys), dict(changes), time.time(), list(keys))
        with self._store.transaction() as db:
            row = (batch.tag, batch.size, json.dumps(changes), batch.time)
            db.execute("INSERT INTO batches VALUES (?, NULL, ?, ?, ?)", row)
            db.executemany("INSERT INTO batch_calls VALUES (?, ?)", ((key, batch.tag) for key in keys))
        return batch

    def confirm(self, batch: Batch, batch_id: str) -> None:
        with self._store.transaction() as db:
            db.execute("UPDATE batches SET id = ? WHERE mark = ?", (batch_id, batch.tag))
        batch.id = batch_id

    def release(self, batch: Batch, keys: Iterable[str]) -> None:
        """Let these calls be asked again."""
        with self._store.transaction() as db:
            rows = ((key, batch.tag) for key in keys)
            db.executemany("DELETE FROM batch_calls WHERE key = ? AND mark = ?", rows)

    def discard(self, batch: Batch) -> None:
        """Forget a batch that the provider does not have."""
        with self._store.transaction() as db:
            db.execute("DELETE FROM batch_calls WHERE mark = ?", (batch.tag,))
            db.execute("DELETE FROM batches WHERE mark = ?", (batch.tag,))


@dataclass(eq=False)
class _OpenBatch:
    endpoint: Endpoint
    batch: Batch
    status: str = ""  # as the user was last told it


class ApiBackend(BatchBackend):
    """Without `wait`, a round polls each batch once."""

    def __init__(self, state: RunState, store: Store, *, wait: bool) -> None:
        super().__init__(state, store)
        self._wait = wait
        self._registry = BatchRegistry(store)
        self._adapters: dict[Endpoint, ParameterAdapter] = {}
        self._clients: dict[Endpoint, BatchClient] = {}
        self._open: list[_OpenBatch] = []
        self._submitted: set[str] = set()  # tags
        self._budgeted: set[str] = set()  # tags, those of earlier runs' batches too
        self._changed = False
        self._round: asyncio.Task[Any] | None = None
        # Not yet the run's own reason to stop: one more round must read what has come back.
        self._stopped: str | None = None

    def check(self, endpoint: Endpoint) -> None:
        if endpoint.provider is not protocol_of(endpoint.provider).provider:
            providers = " and ".join(f"{protocol.name}/" for protocol in PROTOCOLS)
            raise InputError(
                f"{endpoint.label}: {option('batch')} is for {providers} models. {_alternatives()}"
            )

    def interrupt(self) -> bool:
        return self._round is not None and self._round.cancel()

    async def advance(self) -> bool:
        self._changed, self._round = False, asyncio.current_task()
        try:
            if not self._stopped:
                await self._submit_and_poll()
        except asyncio.CancelledError:
            self._stop("Interrupted." if self._open else INTERRUPTED)
        except StoreError as error:
            if not self._budgeted:
                raise
            self._stop(str(error))
        return self._changed

    def conclude(self) -> str | None:
        reasons = [self._stopped or (self._over_budget if self.due else None)]
        if self._open:
            ids = ", ".join(str(each.batch.id) for each in self._open)
            calls = counted(sum(len(each.batch.keys) for each in self._open), "call")
            reasons.append(
                f"The provider has {calls} in {self._state.redactor.line(ids)}. "
                "Run the same command again to collect them; they are not submitted twice."
            )
        return " ".join(filter(None, reasons)) or None

    async def _submit_and_poll(self) -> None:
        groups = by_endpoint(self.due.values())
        for endpoint in groups.keys() - self._adapters.keys():
            self._adapters[endpoint] = ParameterAdapter(endpoint)
        self._clients = {endpoint: BatchClient(endpoint, self._state) for endpoint in groups}
        try:
            async with self._registry.locked():
                await self._submit_all(groups)
            await self._poll_all()
        finally:
            for client in self._clients.values():
                await client.close()

    async def _submit_all(self, groups: dict[Endpoint, dict[str, Call]]) -> None:
        self._open = []
        try:
            for endpoint, calls in groups.items():
                await self._pick_up(endpoint, calls)
            waiting = {key for each in self._open for key in each.batch.keys}
            new = [call for key, call in self.due.items() if key not in waiting]
            new, self._over_budget = self._state.affordable(new)
            for endpoint, calls in by_endpoint(new).items():
                for lines in split_into_batches(self._request_lines(endpoint, calls), endpoint):
                    await self._submit(endpoint, lines)
        except BatchApiError as failure:
            self._stop_on(endpoint, failure.error)

    async def _pick_up(self, endpoint: Endpoint, calls: dict[str, Call]) -> None:
        for batch in self._registry.batches_with(calls):
            if batch.id is None:
                if not (batch_id := await self._clients[endpoint].find(batch, self._registry.ids())):
                    self._registry.discard(batch)
                    continue
                self._registry.confirm(batch, batch_id)
            self._adapters[endpoint].changes = batch.changes | self._adapters[endpoint].changes
            self._track(endpoint, batch, "Picked up")

    def _request_lines(self, endpoint: Endpoint, calls: dict[str, Call]) -> Iterator[tuple[str, bytes]]:
        for key, call in calls.items():
            line = request_line(key, self._adapters[endpoint].adapted(call)[0])
            if len(line) < protocol_of(endpoint.provider).batch_limits[1]:
                yield key, line
            else:
                self._changed = True
                message = "the request is larger than a whole batch may be"
                self._keep({call: CallError(ErrorKind.TOO_LONG, message)})

    async def _submit(self, endpoint: Endpoint, lines: dict[str, bytes]) -> None:
        batch = self._registry.add(lines, self._adapters[endpoint].changes)
        try:
            batch_id = await self._clients[endpoint].create(batch, lines.values(), self._registry.ids())
        except BatchApiError:
            if not batch.may_exist:
                self._registry.discard(batch)
            raise
        self._registry.confirm(batch, batch_id)
        self._submitted.add(batch.tag)
        self._state.used.calls += len(lines)
        self._track(endpoint, batch, "Submitted")

    def _track(self, endpoint: Endpoint, batch: Batch, verb: str) -> None:
        self._open.append(_OpenBatch(endpoint, batch))
        budget = self._state.budget
        budget.reserved[batch.tag] = sum(self._state.worst_cost(self.due[key]) for key in batch.keys)
        if batch.tag not in self._budgeted:
            self._budgeted.add(batch.tag)
            budget.calls += len(batch.keys)
            self._report(f"{verb} {batch.id}: {counted(len(batch.keys), 'call')} to {endpoint.label}.")

    async def _poll_all(self) -> None:
        """Even in a run that has stopped, poll once: what has ended is paid for."""
        delay = _FIRST_POLL_SECONDS
        while True:
            for each in list(self._open):
                try:
                    await self._poll(each)
                except BatchApiError as failure:
                    # An outage is no reason to give up a wait of hours.
                    if not (self._wait and failure.error.kind in RETRYABLE and each.status):
                        self._stop_on(each.endpoint, failure.error)
                        return
                    self._update(each, f"no answer ({self._state.explain(failure.error)}), still trying")
            if not (self._open and self._wait) or self._stopped:
                return
            _log.debug("Polling %s again in %.1f s.", counted(len(self._open), "batch", "batches"), delay)
            await asyncio.sleep(delay)
            delay = min(1.5 * delay, _LAST_POLL_SECONDS)

    async def _poll(self, each: _OpenBatch) -> None:
        client = self._clients[each.endpoint]
        lines: dict[str, ResultLine] = {}
        try:
            status = await client.status(str(each.batch.id))
        except BatchApiError as failure:
            if failure.status != 404:
                raise
            status = _GONE
        for path in status.result_paths if status.ended else ():
            try:
                found = await client.results(path)
                lines |= {line.key: line for line in found if line.succeeded or line.key not in lines}
            except BatchApiError as failure:
                if failure.status != 404:
                    raise
                status = status._replace(text=f"{status.text}, but its results were deleted")
        self._update(each, status.text)
        if status.ended:
            self._collect(each.endpoint, each.batch, status, lines)
            self._open.remove(each)

    def _update(self, each: _OpenBatch, status: str) -> None:
        if status != each.status:
            each.status = status
            self._report(f"{each.batch.id}: {status}.")

    def _collect(
        self, endpoint: Endpoint, batch: Batch, status: BatchStatus, lines: dict[str, ResultLine]
    ) -> None:
        state, as_sent = self._state, ParameterAdapter(endpoint, batch.changes)
        absent = CallError(ErrorKind.TRANSIENT, f"no result in {batch.id}: {status.error or status.text}")
        outcomes: dict[Call, Reply | CallError] = {}
        for key in batch.keys:
            sent, notes = as_sent.adapted(self.due[key])
            outcome = result_outcome(sent, lines[key]) if key in lines else absent
            if isinstance(outcome, Reply):
                outcomes[self.due[key]] = replace(outcome, notes=notes)
            elif not self._can_resubmit(endpoint, batch, outcome):
                outcomes[self.due[key]] = outcome
                if reason := reason_to_stop(endpoint, outcome, state.explain(outcome)):
                    self._stop(f"{endpoint.label}: {reason}")
        self._keep(outcomes, paid_now=batch.tag in self._submitted)
        del state.budget.reserved[batch.tag]
        stored = self._store.get(batch.keys)
        self._registry.release(batch, (key for key in batch.keys if key not in stored))
        self._changed = True
        if status.error:
            self._stop(
                f"{endpoint.label}: the batch was rejected ({state.explain(absent)}). Mend that and run "
                f"again; for a limit on queued tokens, send less at once with {option('max_calls')}."
            )
        elif failed := sum(call.key not in stored for call in outcomes):
            batch_id = state.redactor.line(str(batch.id))
            state.note(f"{counted(failed, 'call')} in {batch_id} failed. The next run asks again.")

    def _can_resubmit(self, endpoint: Endpoint, batch: Batch, error: CallError) -> bool:
        """Whether the next round can ask again without a parameter that was refused."""
        adapter = self._adapters[endpoint]
        return adapter.learn(error, self._state.options) and adapter.changes != batch.changes

    def _stop_on(self, endpoint: Endpoint, error: CallError) -> None:
        cause = self._state.explain(error)
        reason = reason_to_stop(endpoint, error, cause) or f"the batch API failed ({cause}). Run again later."
        if error.kind is ErrorKind.MODEL:
            reason = f"{endpoint.address} takes no batches for this model ({cause}). {_alternatives()}"
        self._stop(f"{endpoint.label}: {reason}")

    def _stop(self, reason: str) -> None:
        self._stopped = self._stopped or reason


def _alternatives() -> str:
    return f"Grade without {option('batch')}, or write the calls to a file with {option('batch_requests')}."
