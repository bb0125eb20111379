"""Batches through a provider's API: submit each call once, even across runs, and collect the results."""

import asyncio
import json
import logging
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar
from urllib.parse import quote

import httpx2
from filelock import FileLock, Timeout

from voirdire.errors import InputError
from voirdire.llm.batch.base import BatchBackend, by_endpoint, parse_result, result_outcome
from voirdire.llm.budget import INTERRUPTED, RunState
from voirdire.llm.calls import Call, Message, Reply
from voirdire.llm.client import ClientPool
from voirdire.llm.endpoints import Endpoint
from voirdire.llm.protocols import PROTOCOLS, protocol_of
from voirdire.llm.protocols.base import BatchStatus, ResultLine, response_body
from voirdire.llm.retries import CallError, ErrorKind, ParameterAdapter, Retries, classify_error
from voirdire.llm.store import Store, StoreError
from voirdire.spelling import option
from voirdire.text import counted

T = TypeVar("T")
_log = logging.getLogger(__name__)
_FIRST_POLL_SECONDS = 0.1
_LAST_POLL_SECONDS = 60.0
_LOCK_POLL_SECONDS = 0.05
# How far our clock may be from the provider's.
_SKEW_SECONDS = 900
_GONE = BatchStatus("no longer known to the provider, or not to this key", ended=True)


@dataclass(eq=False)
class Batch:
    """One model's calls, as the provider has them in one batch."""

    endpoint: Endpoint
    tag: str  # our name for it, which is recorded before the provider hears of it
    id: str | None  # the provider's name; None until its answer is recorded
    size: int
    changes: dict[str, str | None]  # the refused parameters that its requests do without
    time: float
    keys: list[str] = field(default_factory=list)  # those of its calls that this run wants
    may_exist: bool = False  # a request to create it got no clear answer
    status: str = ""  # as the user was last told it


class BatchApiError(Exception):
    """A request to the batch API failed for good."""

    def __init__(self, error: CallError, status: int | None = None) -> None:
        self.error, self.status = error, status


class BatchClient(ClientPool):
    """Requests to one provider's batch API. They go one at a time, each under the run's retry policy."""

    def __init__(self, endpoint: Endpoint, state: RunState) -> None:
        super().__init__(endpoint, state.options.timeout)
        self._state, self._path, self._api = state, self._protocol.batch_path, self._all[0]
        # For each read and write, not for the whole: a large file may take long.
        self._api.timeout = self._timeout

    async def create(self, batch: Batch, lines: Collection[bytes], known: Collection[str]) -> str:
        """Create the batch at most once, and return its id."""
        request = await self._with_retries(lambda: self._protocol.prepare_batch(self._api, batch.tag, lines))

        async def attempt() -> str:
            # A request whose answer was lost may have made the batch all the same.
            if batch.may_exist and (batch_id := await self.find(batch, known)):
                return batch_id
            before, batch.may_exist = batch.may_exist, True
            try:
                response = await self._api.post(self._path, cast_to=httpx2.Response, **request)
            except self._sdk.APIStatusError as error:
                batch.may_exist = before or error.status_code >= 500 or error.status_code == 408
                raise
            return str(response_body(response)["id"])

        return await self._with_retries(attempt)

    async def find(self, batch: Batch, known: Collection[str]) -> str | None:
        """Return the id of a batch whose creation went unrecorded, if the provider has it."""
        protocol, candidates = self._protocol, []
        try:
            with self._classifying():
                async for listed in self._list(since=batch.time - _SKEW_SECONDS):
                    if listed["id"] not in known and protocol.batch_matches(listed, batch.tag, batch.size):
                        candidates.append((abs(protocol.batch_created_at(listed) - batch.time), listed["id"]))
        except BatchApiError as failure:
            if failure.error.kind is not ErrorKind.MODEL:  # That kind is a server with no list of batches.
                raise
        return str(min(candidates)[1]) if candidates else None

    async def status(self, batch_id: str) -> BatchStatus:
        path = f"{self._path}/{quote(batch_id, safe='')}"
        return await self._get(path, lambda response: self._protocol.batch_status(response_body(response)))

    async def results(self, path: str) -> list[ResultLine]:
        return await self._get(path, _parse_results)

    async def _list(self, since: float) -> AsyncIterator[Any]:
        """Providers list the newest first."""
        query: dict[str, Any] = {"limit": 100}
        cursor = self._protocol.batch_cursor
        while True:
            page = await self._get(self._path, response_body, **query)
            for listed in page["data"]:
                if self._protocol.batch_created_at(listed) < since:
                    return
                yield listed
            if not page.get("has_more") or query.get(cursor) == page["data"][-1]["id"]:
                return
            query[cursor] = page["data"][-1]["id"]

    async def _get(self, path: str, parse: Callable[[httpx2.Response], T], **query: Any) -> T:
        async def attempt() -> T:
            return parse(await self._api.get(path, cast_to=httpx2.Response, options={"params": query}))

        return await self._with_retries(attempt)

    async def _with_retries(self, attempt: Callable[[], Awaitable[T]]) -> T:
        retries = Retries(self._endpoint, self._state.options, self._state.redactor)
        while True:
            try:
                with self._classifying():
                    return await attempt()
            except BatchApiError as failure:
                if (delay := retries.delay_after(failure.error)) is None:
                    raise
            await asyncio.sleep(delay)

    @contextmanager
    def _classifying(self) -> Iterator[None]:
        try:
            yield
        except self._sdk.APIStatusError as error:
            response, blank = error.response, Call(self._endpoint, (Message("user", ""),), {})
            found = classify_error(blank, response.status_code, response_body(response), response.headers)
            raise BatchApiError(found, response.status_code) from None
        except (self._sdk.APIConnectionError, httpx2.HTTPError, OSError) as error:
            cause = error.__cause__ or error
            raise BatchApiError(
                CallError(ErrorKind.UNREACHABLE, str(cause) or type(cause).__name__)
            ) from None
        except (LookupError, TypeError, AttributeError, ValueError):
            message = "the server's reply is not in the batch API's form"
            raise BatchApiError(CallError(ErrorKind.TRANSIENT, message)) from None


def _parse_results(response: httpx2.Response) -> list[ResultLine]:
    lines = []
    for text in response.content.splitlines():
        with suppress(ValueError):  # The call is then one with no result.
            lines.append(parse_result(text))
    if response.content.strip() and not lines:
        raise ValueError("no results")
    return lines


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

    def batches_with(self, endpoint: Endpoint, keys: Iterable[str]) -> list[Batch]:
        with self._store.transaction() as db:
            batches = {
                tag: Batch(endpoint, tag, batch_id, size, json.loads(changes), when)
                for tag, batch_id, size, changes, when in db.execute("SELECT * FROM batches ORDER BY time")
            }
            for key in keys:
                for (tag,) in db.execute("SELECT mark FROM batch_calls WHERE key = ?", (key,)):
                    batches[tag].keys.append(key)
        return [batch for batch in batches.values() if batch.keys]

    def ids(self) -> set[str]:
        with self._store.transaction() as db:
            return {batch_id for (batch_id,) in db.execute("SELECT id FROM batches WHERE id IS NOT NULL")}

    def add(self, endpoint: Endpoint, keys: Collection[str], changes: Mapping[str, str | None]) -> Batch:
        batch = Batch(
            endpoint, secrets.token_hex(16), None, len(keys), dict(changes), time.time(), list(keys)
        )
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


class ApiBackend(BatchBackend):
    """Without `wait`, a round polls each batch once."""

    def __init__(self, state: RunState, store: Store, *, wait: bool) -> None:
        super().__init__(state, store)
        self._wait = wait
        self._registry = BatchRegistry(store)
        self._adapters: dict[Endpoint, ParameterAdapter] = {}
        self._clients: dict[Endpoint, BatchClient] = {}
        self._open: list[Batch] = []
        self._budgeted: dict[str, bool] = {}  # by tag: whether this run submitted it, and not an earlier one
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
            ids = ", ".join(str(batch.id) for batch in self._open)
            calls = counted(sum(len(batch.keys) for batch in self._open), "call")
            reasons.append(
                f"The provider has {calls} in {self._state.redactor.line(ids)}. "
                "Run the same command again to collect them; they are not submitted twice."
            )
        return " ".join(filter(None, reasons)) or None

    async def _submit_and_poll(self) -> None:
        groups = by_endpoint(self.due.values())
        self._adapters = {endpoint: ParameterAdapter(endpoint) for endpoint in groups} | self._adapters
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
            waiting = {key for batch in self._open for key in batch.keys}
            new = [call for key, call in self.due.items() if key not in waiting]
            new, self._over_budget = self._state.affordable(new)
            for endpoint, lines in self._batches(new):
                await self._submit(endpoint, lines)
        except BatchApiError as failure:
            self._stop_on(endpoint, failure.error)

    async def _pick_up(self, endpoint: Endpoint, calls: dict[str, Call]) -> None:
        for batch in self._registry.batches_with(endpoint, calls):
            if batch.id is None:
                if not (batch_id := await self._clients[endpoint].find(batch, self._registry.ids())):
                    self._registry.discard(batch)
                    continue
                self._registry.confirm(batch, batch_id)
            self._adapters[endpoint].changes = batch.changes | self._adapters[endpoint].changes
            self._track(batch, submitted=False)

    def _request_line(self, key: str, call: Call) -> bytes:
        """Return nothing for a call that no batch can hold, and give it its null."""
        line = super()._request_line(key, self._adapters[call.endpoint].adapted(call)[0])
        if len(line) < protocol_of(call.endpoint.provider).batch_limits[1]:
            return line
        self._changed = True
        self._keep({call: CallError(ErrorKind.TOO_LONG, "the request is larger than a whole batch may be")})
        return b""

    async def _submit(self, endpoint: Endpoint, lines: dict[str, bytes]) -> None:
        batch = self._registry.add(endpoint, lines, self._adapters[endpoint].changes)
        try:
            batch_id = await self._clients[endpoint].create(batch, lines.values(), self._registry.ids())
        except BatchApiError:
            if not batch.may_exist:
                self._registry.discard(batch)
            raise
        self._registry.confirm(batch, batch_id)
        self._state.used.calls += len(lines)
        self._track(batch, submitted=True)

    def _track(self, batch: Batch, *, submitted: bool) -> None:
        self._open.append(batch)
        self._state.reserved[batch.tag] = sum(self._state.worst_cost(self.due[key]) for key in batch.keys)
        if batch.tag not in self._budgeted:
            self._budgeted[batch.tag] = submitted
            verb = "Submitted" if submitted else "Picked up"
            self._state.calls += len(batch.keys)
            self._report(f"{verb} {batch.id}: {counted(len(batch.keys), 'call')} to {batch.endpoint.label}.")

    async def _poll_all(self) -> None:
        """Even in a run that has stopped, poll once: what has ended is paid for."""
        delay = _FIRST_POLL_SECONDS
        while True:
            for batch in list(self._open):
                try:
                    await self._poll(batch)
                except BatchApiError as failure:
                    # An outage is no reason to give up a wait of hours.
                    if not (self._wait and failure.error.retryable and batch.status):
                        self._stop_on(batch.endpoint, failure.error)
                        return
                    self._update(batch, f"no answer ({self._state.explain(failure.error)}), still trying")
            if not (self._open and self._wait) or self._stopped:
                return
            _log.debug("Polling %s again in %.1f s.", counted(len(self._open), "batch", "batches"), delay)
            await asyncio.sleep(delay)
            delay = min(1.5 * delay, _LAST_POLL_SECONDS)

    async def _poll(self, batch: Batch) -> None:
        client = self._clients[batch.endpoint]
        lines: dict[str, ResultLine] = {}
        try:
            status = await client.status(str(batch.id))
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
        self._update(batch, status.text)
        if status.ended:
            self._collect(batch, status, lines)
            self._open.remove(batch)

    def _update(self, batch: Batch, status: str) -> None:
        if status != batch.status:
            batch.status = status
            self._report(f"{batch.id}: {status}.")

    def _collect(self, batch: Batch, status: BatchStatus, lines: dict[str, ResultLine]) -> None:
        state, endpoint = self._state, batch.endpoint
        as_sent, adapter = ParameterAdapter(endpoint, batch.changes), self._adapters[endpoint]
        absent = CallError(ErrorKind.TRANSIENT, f"no result in {batch.id}: {status.error or status.text}")
        outcomes: dict[Call, Reply | CallError] = {}
        for key in batch.keys:
            sent, notes = as_sent.adapted(self.due[key])
            outcome = result_outcome(sent, lines[key]) if key in lines else absent
            if isinstance(outcome, Reply):
                outcomes[self.due[key]] = replace(outcome, notes=notes)
            # Unless the next round can ask again without a parameter that was refused.
            elif not (adapter.learn(outcome, state.options) and adapter.changes != batch.changes):
                outcomes[self.due[key]] = outcome
                if reason := outcome.reason_to_stop(endpoint, state.explain(outcome)):
                    self._stop(f"{endpoint.label}: {reason}")
        self._keep(outcomes, paid_now=self._budgeted[batch.tag])
        del state.reserved[batch.tag]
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

    def _stop_on(self, endpoint: Endpoint, error: CallError) -> None:
        cause = self._state.explain(error)
        reason = error.reason_to_stop(endpoint, cause) or f"the batch API failed ({cause}). Run again later."
        if error.kind is ErrorKind.MODEL:
            reason = f"{endpoint.address} takes no batches for this model ({cause}). {_alternatives()}"
        self._stop(f"{endpoint.label}: {reason}")

    def _stop(self, reason: str) -> None:
        self._stopped = self._stopped or reason


def _alternatives() -> str:
    return f"Grade without {option('batch')}, or write the calls to a file with {option('batch_requests')}."
