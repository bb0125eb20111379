"""OpenAI's and Anthropic's batch APIs behind one interface, over their SDKs' clients."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from importlib import import_module
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

import httpx2

from voirdire.judges.batch.book import Batch
from voirdire.judges.batch.lines import CHAT_PATH, Line, result_line
from voirdire.judges.call import Call, Message
from voirdire.judges.clients import Clients, body_in
from voirdire.judges.endpoints import Endpoint
from voirdire.judges.faults import Fault, Kind, fault_of
from voirdire.options import CallOptions

T = TypeVar("T")
TRANSIENT = (Kind.PASSING, Kind.RATE_LIMIT, Kind.UNREACHABLE)
# How far our clock may be from the provider's.
_SKEW_SECONDS = 900
_LONGEST_WAIT = 120.0


class Refusal(Exception):
    """A request to the batch API failed."""

    def __init__(self, fault: Fault, status: int | None = None) -> None:
        self.fault, self.status = fault, status


class State(NamedTuple):
    words: str
    ended: bool
    paths: tuple[str, ...] = ()  # where its results are
    error: str | None = None  # why the whole batch was rejected


class Service(ABC):
    path: str
    cursor: str

    def __init__(self, endpoint: Endpoint, options: CallOptions) -> None:
        self._endpoint, self._options = endpoint, options
        self._sdk: Any = import_module(endpoint.provider.protocol)
        self.clients = Clients(endpoint, options.timeout)
        # For each read and write, not for the whole: a large file may take long.
        self._timeout = endpoint.timeout or options.timeout

    @abstractmethod
    async def _creation(self, batch: Batch, lines: Collection[bytes]) -> dict[str, Any]:
        """The arguments of the request that creates the batch."""

    @abstractmethod
    def _state(self, found: Any) -> State: ...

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
                return str(body_in(await post)["id"])
            except self._sdk.APIStatusError as error:
                batch.unsure = before or error.status_code >= 500 or error.status_code == 408
                raise

        return await self._patiently(attempt)

    async def find(self, batch: Batch, known: Collection[str]) -> str | None:
        """The id of a batch whose creation went unrecorded, if the provider has it."""
        names = []
        try:
            with self._explaining():
                async for found in self._listed(since=batch.time - _SKEW_SECONDS):
                    if found["id"] not in known and self._may_be(found, batch):
                        names.append((abs(self._created(found) - batch.time), str(found["id"])))
        except Refusal as refusal:
            if refusal.fault.kind is not Kind.MODEL:  # That kind is a server with no list of batches.
                raise
        return min(names)[1] if names else None

    async def state(self, name: str) -> State:
        async def attempt() -> State:
            return self._state(body_in(await self._get(f"{self.path}/{quote(name, safe='')}")))

        return await self._patiently(attempt)

    async def results(self, path: str) -> list[Line]:
        async def attempt() -> list[Line]:
            content = (await self._get(path)).content
            lines = []
            for text in content.splitlines():
                with suppress(ValueError):  # The call is then one with no result.
                    lines.append(result_line(text))
            if content.strip() and not lines:
                raise ValueError("no results")
            return lines

        return await self._patiently(attempt)

    async def _listed(self, since: float) -> AsyncIterator[Any]:
        """Both providers list the newest first."""
        query: dict[str, Any] = {"limit": 100}
        while True:
            page = body_in(await self._patiently(lambda: self._get(self.path, query)))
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

    async def _patiently(self, attempt: Callable[[], Awaitable[T]]) -> T:
        retries = 0
        while True:
            try:
                with self._explaining():
                    return await attempt()
            except Refusal as refusal:
                fault = refusal.fault
                wait = max(fault.wait or 0, self._options.backoff * 2**retries)
                if fault.kind not in TRANSIENT or retries >= self._options.retries or wait > _LONGEST_WAIT:
                    raise
            retries += 1
            await asyncio.sleep(wait)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except self._sdk.APIStatusError as error:
            response, bare = error.response, Call(self._endpoint, (Message("user", ""),), {})
            fault = fault_of(bare, response.status_code, body_in(response), response.headers)
            raise Refusal(fault, response.status_code) from None
        except (self._sdk.APIConnectionError, httpx2.HTTPError, OSError) as error:
            cause = error.__cause__ or error
            raise Refusal(Fault(Kind.UNREACHABLE, str(cause) or type(cause).__name__)) from None
        except (LookupError, TypeError, AttributeError, ValueError):
            raise Refusal(Fault(Kind.PASSING, "the server's reply is not in the batch API's form")) from None


class OpenAI(Service):
    path, cursor = "/batches", "after"

    async def _creation(self, batch: Batch, lines: Collection[bytes]) -> dict[str, Any]:
        file = (f"voirdire-{batch.mark}.jsonl", b"\n".join([*lines, b""]))

        async def upload() -> str:
            files = self.clients.first.files.with_raw_response
            response = await files.create(file=file, purpose="batch", timeout=self._timeout)
            return str(body_in(response.http_response)["id"])

        body = {"endpoint": CHAT_PATH, "completion_window": "24h", "metadata": {"voirdire": batch.mark}}
        return {"body": {**body, "input_file_id": await self._patiently(upload)}}

    def _state(self, found: Any) -> State:
        status, counts = found["status"], found.get("request_counts") or {}
        if status not in ("completed", "expired", "cancelled", "failed"):
            done = (counts.get("completed") or 0) + (counts.get("failed") or 0)
            return State(f"{status}, {done:,} calls done" if done else str(status), ended=False)
        files = (found.get("output_file_id"), found.get("error_file_id"))
        paths = tuple(f"/files/{quote(file, safe='')}/content" for file in files if file)
        errors = (found.get("errors") or {}).get("data") or [{}]
        error = (errors[0].get("message") or "no explanation") if status == "failed" else None
        return State(status, True, paths, error)

    def _created(self, found: Any) -> float:
        return float(found["created_at"])

    def _may_be(self, found: Any, batch: Batch) -> bool:
        return bool((found.get("metadata") or {}).get("voirdire") == batch.mark)


class Anthropic(Service):
    path, cursor = "/v1/messages/batches", "after_id"

    async def _creation(self, batch: Batch, lines: Collection[bytes]) -> dict[str, Any]:
        return {"content": b'{"requests":[' + b",".join(lines) + b"]}"}

    def _state(self, found: Any) -> State:
        status = found["processing_status"]
        # Not its results_url, which would take the key to whatever address the server names.
        results = f"{self.path}/{quote(found['id'], safe='')}/results"
        return State(status, status == "ended", () if found.get("archived_at") else (results,))

    def _created(self, found: Any) -> float:
        return datetime.fromisoformat(found["created_at"]).timestamp()

    def _may_be(self, found: Any, batch: Batch) -> bool:
        # It has no metadata. A wrong guess gives no wrong verdict, since a custom_id is a request's hash.
        return bool(sum(found["request_counts"].values()) == batch.size)


def service_of(endpoint: Endpoint, options: CallOptions) -> Service:
    return (Anthropic if endpoint.provider.protocol == "anthropic" else OpenAI)(endpoint, options)
