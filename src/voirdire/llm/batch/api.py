"""Batches through a provider's API: submit once, wait, and keep what comes back."""

import asyncio
import json
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from importlib import import_module
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

import httpx2
from filelock import FileLock

from voirdire.errors import InputError
from voirdire.llm.batch.base import (
    CHAT_PATH,
    LIMITS,
    BatchBackend,
    ResultLine,
    by_endpoint,
    outcome_of,
    request_line,
    result_line,
    split_into_batches,
)
from voirdire.llm.budget import INTERRUPTED
from voirdire.llm.calls import Call, Message, Reply
from voirdire.llm.client import ClientPool, response_body
from voirdire.llm.endpoints import PROVIDERS, Endpoint
from voirdire.llm.live import reason_to_stop
from voirdire.llm.retries import CallError, ErrorKind, ParameterAdapter, classify_error
from voirdire.llm.store import Store, StoreError
from voirdire.options import CallOptions
from voirdire.text import counted


@dataclass
class Batch:
    mark: str  # our name for it, which is recorded before the provider hears of it
    id: str | None  # the provider's name; None until its answer is recorded
    size: int
    changes: dict[str, str | None]  # the refused parameters that its requests do without
    time: float
    keys: list[str] = field(default_factory=list)  # those of its calls that this run wants
    unsure: bool = False  # a request to create it got no clear answer


class BatchRegistry:
    """An answered call keeps its row, so that a second process finds its batch and makes no new one."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @contextmanager
    def alone(self) -> Iterator[None]:
        """While this is held, a batch with no id was left by a process that died."""
        path = self._store.path
        try:
            held = FileLock(f"{path}.lock").acquire() if path else nullcontext()
        except OSError as error:
            raise StoreError(
                f"{path}.lock: cannot be written ({error.strerror}). Choose another path with --store."
            ) from error
        with held:
            yield

    def holding(self, keys: Iterable[str]) -> list[Batch]:
        with self._store.transaction() as db:
            batches = {
                mark: Batch(mark, name, size, json.loads(changes), when)
                for mark, name, size, changes, when in db.execute("SELECT * FROM batches ORDER BY time")
            }
            for key in keys:
                for (mark,) in db.execute("SELECT mark FROM batch_calls WHERE key = ?", (key,)):
                    batches[mark].keys.append(key)
        return [batch for batch in batches.values() if batch.keys]

    def ids(self) -> set[str]:
        with self._store.transaction() as db:
            return {name for (name,) in db.execute("SELECT id FROM batches WHERE id IS NOT NULL")}

    def open(self, keys: Collection[str], changes: Mapping[str, str | None]) -> Batch:
        batch = Batch(secrets.token_hex(16), None, len(keys), dict(changes), time.time(), list(keys))
        with self._store.transaction() as db:
            row = (batch.mark, batch.size, json.dumps(changes), batch.time)
            db.execute("INSERT INTO batches VALUES (?, NULL, ?, ?, ?)", row)
            db.executemany("INSERT INTO batch_calls VALUES (?, ?)", ((key, batch.mark) for key in keys))
        return batch

    def confirm(self, batch: Batch, name: str) -> None:
        with self._store.transaction() as db:
            db.execute("UPDATE batches SET id = ? WHERE mark = ?", (name, batch.mark))
        batch.id = name

    def release(self, batch: Batch, keys: Iterable[str]) -> None:
        """Let these calls be asked again."""
        with self._store.transaction() as db:
            rows = ((key, batch.mark) for key in keys)
            db.executemany("DELETE FROM batch_calls WHERE key = ? AND mark = ?", rows)

    def discard(self, batch: Batch) -> None:
        """Forget a batch that the provider does not have."""
        with self._store.transaction() as db:
            db.execute("DELETE FROM batch_calls WHERE mark = ?", (batch.mark,))
            db.execute("DELETE FROM batches WHERE mark = ?", (batch.mark,))


T = TypeVar("T")
TRANSIENT = (ErrorKind.TRANSIENT, ErrorKind.RATE_LIMIT, ErrorKind.UNREACHABLE)
# How far our clock may be from the provider's.
_SKEW_SECONDS = 900
_LONGEST_BATCH_WAIT = 120.0


class BatchApiError(Exception):
    """A request to the batch API failed."""

    def __init__(self, fault: CallError, status: int | None = None) -> None:
        self.fault, self.status = fault, status


class BatchStatus(NamedTuple):
    words: str
    ended: bool
    paths: tuple[str, ...] = ()  # where its results are
    error: str | None = None  # why the whole batch was rejected


class BatchClient(ABC):
    path: str
    cursor: str

    def __init__(self, endpoint: Endpoint, options: CallOptions) -> None:
        self._endpoint, self._options = endpoint, options
        self._sdk: Any = import_module(endpoint.provider.protocol)
        self.clients = ClientPool(endpoint, options.timeout)
        # For each read and write, not for the whole: a large file may take long.
        self._timeout = endpoint.timeout or options.timeout

    @abstractmethod
    async def _creation(self, batch: Batch, lines: Collection[bytes]) -> dict[str, Any]:
        """The arguments of the request that creates the batch."""

    @abstractmethod
    def _state(self, found: Any) -> BatchStatus: ...

    @abstractmethod
    def _created(self, found: Any) -> float: ...

    @abstractmethod
    def _may_be(self, found: Any, batch: Batch) -> bool: ...

    async def create(self, batch: Batch, lines: Collection[bytes], known: Collection[str]) -> str:
        creation = await self._creation(batch, lines)

        async def attempt() -> str:
            # A request whose answer was lost may have made the batch all the same.
            if batch.unsure and (name := await self.find(batch, known)):
                return name
            before, batch.unsure = batch.unsure, True
            options = {"timeout": self._timeout}
            post = self.clients.first.post(self.path, cast_to=httpx2.Response, options=options, **creation)
            try:
                return str(response_body(await post)["id"])
            except self._sdk.APIStatusError as error:
                batch.unsure = before or error.status_code >= 500 or error.status_code == 408
                raise

        return await self._with_retries(attempt)

    async def find(self, batch: Batch, known: Collection[str]) -> str | None:
        """The id of a batch whose creation went unrecorded, if the provider has it."""
        names = []
        try:
            with self._explaining():
                async for found in self._listed(since=batch.time - _SKEW_SECONDS):
                    if found["id"] not in known and self._may_be(found, batch):
                        names.append((abs(self._created(found) - batch.time), str(found["id"])))
        except BatchApiError as refusal:
            if refusal.fault.kind is not ErrorKind.MODEL:  # That kind is a server with no list of batches.
                raise
        return min(names)[1] if names else None

    async def state(self, name: str) -> BatchStatus:
        async def attempt() -> BatchStatus:
            return self._state(response_body(await self._get(f"{self.path}/{quote(name, safe='')}")))

        return await self._with_retries(attempt)

    async def results(self, path: str) -> list[ResultLine]:
        async def attempt() -> list[ResultLine]:
            content = (await self._get(path)).content
            lines = []
            for text in content.splitlines():
                with suppress(ValueError):  # The call is then one with no result.
                    lines.append(result_line(text))
            if content.strip() and not lines:
                raise ValueError("no results")
            return lines

        return await self._with_retries(attempt)

    async def _listed(self, since: float) -> AsyncIterator[Any]:
        """Both providers list the newest first."""
        query: dict[str, Any] = {"limit": 100}
        while True:
            page = response_body(await self._with_retries(lambda: self._get(self.path, query)))
            for found in page["data"]:
                if self._created(found) < since:
                    return
                yield found
            if not page.get("has_more") or query.get(self.cursor) == page["data"][-1]["id"]:
                return
            query[self.cursor] = page["data"][-1]["id"]

    async def _get(self, path: str, query: dict[str, Any] | None = None) -> httpx2.Response:
        options = {"timeout": self._timeout, "params": query or {}}
        response: httpx2.Response = await self.clients.first.get(
            path, cast_to=httpx2.Response, options=options
        )
        return response

    async def _with_retries(self, attempt: Callable[[], Awaitable[T]]) -> T:
        retries = 0
        while True:
            try:
                with self._explaining():
                    return await attempt()
            except BatchApiError as refusal:
                fault = refusal.fault
                wait = max(fault.wait or 0, self._options.backoff * 2**retries)
                if (
                    fault.kind not in TRANSIENT
                    or retries >= self._options.retries
                    or wait > _LONGEST_BATCH_WAIT
                ):
                    raise
            retries += 1
            await asyncio.sleep(wait)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except self._sdk.APIStatusError as error:
            response, bare = error.response, Call(self._endpoint, (Message("user", ""),), {})
            fault = classify_error(bare, response.status_code, response_body(response), response.headers)
            raise BatchApiError(fault, response.status_code) from None
        except (self._sdk.APIConnectionError, httpx2.HTTPError, OSError) as error:
            cause = error.__cause__ or error
            raise BatchApiError(
                CallError(ErrorKind.UNREACHABLE, str(cause) or type(cause).__name__)
            ) from None
        except (LookupError, TypeError, AttributeError, ValueError):
            raise BatchApiError(
                CallError(ErrorKind.TRANSIENT, "the server's reply is not in the batch API's form")
            ) from None


class OpenAI(BatchClient):
    path, cursor = "/batches", "after"

    async def _creation(self, batch: Batch, lines: Collection[bytes]) -> dict[str, Any]:
        file = (f"voirdire-{batch.mark}.jsonl", b"\n".join([*lines, b""]))

        async def upload() -> str:
            files = self.clients.first.files.with_raw_response
            response = await files.create(file=file, purpose="batch", timeout=self._timeout)
            return str(response_body(response.http_response)["id"])

        body = {"endpoint": CHAT_PATH, "completion_window": "24h", "metadata": {"voirdire": batch.mark}}
        return {"body": {**body, "input_file_id": await self._with_retries(upload)}}

    def _state(self, found: Any) -> BatchStatus:
        status, counts = found["status"], found.get("request_counts") or {}
        if status not in ("completed", "expired", "cancelled", "failed"):
            done = (counts.get("completed") or 0) + (counts.get("failed") or 0)
            return BatchStatus(f"{status}, {done:,} calls done" if done else str(status), ended=False)
        files = (found.get("output_file_id"), found.get("error_file_id"))
        paths = tuple(f"/files/{quote(file, safe='')}/content" for file in files if file)
        errors = (found.get("errors") or {}).get("data") or [{}]
        error = (errors[0].get("message") or "no explanation") if status == "failed" else None
        return BatchStatus(status, True, paths, error)

    def _created(self, found: Any) -> float:
        return float(found["created_at"])

    def _may_be(self, found: Any, batch: Batch) -> bool:
        return bool((found.get("metadata") or {}).get("voirdire") == batch.mark)


class Anthropic(BatchClient):
    path, cursor = "/v1/messages/batches", "after_id"

    async def _creation(self, batch: Batch, lines: Collection[bytes]) -> dict[str, Any]:
        return {"content": b'{"requests":[' + b",".join(lines) + b"]}"}

    def _state(self, found: Any) -> BatchStatus:
        status = found["processing_status"]
        # Not its results_url, which would take the key to whatever address the server names.
        results = f"{self.path}/{quote(found['id'], safe='')}/results"
        return BatchStatus(status, status == "ended", () if found.get("archived_at") else (results,))

    def _created(self, found: Any) -> float:
        return datetime.fromisoformat(found["created_at"]).timestamp()

    def _may_be(self, found: Any, batch: Batch) -> bool:
        # It has no metadata. A wrong guess gives no wrong verdict, since a custom_id is a request's hash.
        return bool(sum(found["request_counts"].values()) == batch.size)


def service_of(endpoint: Endpoint, options: CallOptions) -> BatchClient:
    return (Anthropic if endpoint.provider.protocol == "anthropic" else OpenAI)(endpoint, options)


_FIRST_POLL_SECONDS = 0.1
_LAST_POLL_SECONDS = 60.0
_FILES = "Grade without --batch, or write the calls to a file with --batch-requests."
_GONE = BatchStatus("no longer known to the provider, or not to this key", ended=True)


@dataclass(eq=False)
class _OpenBatch:
    """A batch that this run waits for."""

    endpoint: Endpoint
    batch: Batch
    words: str = ""


class ApiBackend(BatchBackend):
    def __init__(self, options: CallOptions, *, wait: bool = True) -> None:
        super().__init__(options)
        self._wait = wait
        self._book = BatchRegistry(self.store)
        self._adapters: dict[Endpoint, ParameterAdapter] = {}
        self._services: dict[Endpoint, BatchClient] = {}
        self._open: list[_OpenBatch] = []
        self._submitted: set[str] = set()
        self._made: dict[str, int] = {}  # by batch, those of earlier runs too: the budget covers them
        self._changed = False

    def check(self, endpoint: Endpoint) -> None:
        super().check(endpoint)
        if endpoint.provider not in (PROVIDERS["openai"], PROVIDERS["anthropic"]):
            raise InputError(f"{endpoint.label}: --batch is for openai/ and anthropic/ models. {_FILES}")
        self._adapters[endpoint] = ParameterAdapter(endpoint)

    def advance(self) -> bool:
        self._changed = False
        if not self.state.stopped:
            try:
                asyncio.run(self._round())
            except KeyboardInterrupt:
                self.state.stop("Interrupted." if self._open else INTERRUPTED)
            except StoreError as error:
                if not self._made:
                    raise
                self.state.stop(str(error))
        return self._changed

    def conclude(self) -> str | None:
        reasons = [self.state.stopped or (self.over_budget if self.due else None)]
        if self._open:
            names = ", ".join(str(each.batch.id) for each in self._open)
            calls = counted(sum(len(each.batch.keys) for each in self._open), "call")
            reasons.append(
                f"The provider has {calls} in {self.state.redactor.line(names)}. "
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
                for part in split_into_batches(self._lines(endpoint, calls), endpoint.provider.protocol):
                    await self._submit(endpoint, part)
        except BatchApiError as refusal:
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
                self.keep(
                    {call: CallError(ErrorKind.TOO_LONG, "the request is larger than a whole batch may be")}
                )

    async def _submit(self, endpoint: Endpoint, part: dict[str, bytes]) -> None:
        batch = self._book.open(part, self._adapters[endpoint].changes)
        try:
            name = await self._services[endpoint].create(batch, part.values(), self._book.ids())
        except BatchApiError:
            if not batch.unsure:
                self._book.discard(batch)
            raise
        self._book.confirm(batch, name)
        self._submitted.add(batch.mark)
        self.state.used.calls += len(part)
        self._watch(endpoint, batch, "Submitted")

    def _watch(self, endpoint: Endpoint, batch: Batch, verb: str) -> None:
        self._open.append(_OpenBatch(endpoint, batch))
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
                except BatchApiError as refusal:
                    # An outage is no reason to give up a wait of hours.
                    if not (self._wait and refusal.fault.kind in TRANSIENT and each.words):
                        self._stop(each.endpoint, refusal.fault)
                        return
                    self._tell(each, f"no answer ({self.said(refusal.fault)}), still trying")
            if not (self._open and self._wait) or self.state.stopped:
                return
            await asyncio.sleep(delay)
            delay = min(1.5 * delay, _LAST_POLL_SECONDS)

    async def _look(self, each: _OpenBatch) -> None:
        service = self._services[each.endpoint]
        lines: dict[str, ResultLine] = {}
        try:
            state = await service.state(str(each.batch.id))
        except BatchApiError as refusal:
            if refusal.status != 404:
                raise
            state = _GONE
        for path in state.paths if state.ended else ():
            try:
                found = await service.results(path)
                lines |= {line.key: line for line in found if line.succeeded or line.key not in lines}
            except BatchApiError as refusal:
                if refusal.status != 404:
                    raise
                state = state._replace(words=f"{state.words}, but its results were deleted")
        self._tell(each, state.words)
        if state.ended:
            self._collect(each, state, lines)

    def _tell(self, each: _OpenBatch, words: str) -> None:
        if words != each.words:
            each.words = words
            self.say(f"{each.batch.id}: {words}.")

    def _collect(self, each: _OpenBatch, state: BatchStatus, lines: dict[str, ResultLine]) -> None:
        endpoint, batch = each.endpoint, each.batch
        as_sent = ParameterAdapter(endpoint)
        as_sent.changes = batch.changes
        absent = CallError(ErrorKind.TRANSIENT, f"no result in {batch.id}: {state.error or state.words}")
        outcomes: dict[Call, Reply | CallError] = {}
        for key in batch.keys:
            sent, notes = as_sent.adapted(self.due[key])
            outcome = outcome_of(sent, lines[key]) if key in lines else absent
            if isinstance(outcome, Reply):
                outcomes[self.due[key]] = replace(outcome, notes=notes)
            elif not self._mended(each, outcome):
                outcomes[self.due[key]] = outcome
                if reason := reason_to_stop(endpoint, outcome, self.said(outcome)):
                    self.state.stop(f"{endpoint.label}: {reason}")
        self.keep(outcomes, bought=batch.mark in self._submitted)
        stored = self.store.get(batch.keys)
        self._book.release(batch, (key for key in batch.keys if key not in stored))
        self._open.remove(each)
        self._changed = True
        if state.error:
            self.state.stop(
                f"{endpoint.label}: the batch was rejected ({self.said(absent)}). Mend that and run again; "
                "for a limit on queued tokens, send less at once with --max-calls."
            )
        elif failed := sum(call.key not in stored for call in outcomes):
            name = self.state.redactor.line(str(batch.id))
            self.state.note(f"{counted(failed, 'call')} in {name} failed. The next run asks again.")

    def _mended(self, each: _OpenBatch, fault: CallError) -> bool:
        """Whether the next round can ask again without the parameter that was refused."""
        adapter = self._adapters[each.endpoint]
        return (
            fault.kind is ErrorKind.PARAMETER
            and adapter.learn(fault, keep_limit=self.options.max_cost is not None)
            and adapter.changes != each.batch.changes
        )

    def _stop(self, endpoint: Endpoint, fault: CallError) -> None:
        said = self.said(fault)
        if fault.kind is ErrorKind.MODEL:
            reason = f"{endpoint.address} takes no batches for this model ({said}). {_FILES}"
        else:
            reason = (
                reason_to_stop(endpoint, fault, said) or f"the batch API failed ({said}). Run again later."
            )
        self.state.stop(f"{endpoint.label}: {reason}")
