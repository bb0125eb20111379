"""Requests to one provider's batch API, each under the run's retry policy."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import quote

import httpx2

from voirdire.llm.batch.base import parse_result
from voirdire.llm.budget import RunState
from voirdire.llm.calls import Call, Message
from voirdire.llm.client import ClientPool
from voirdire.llm.endpoints import Endpoint
from voirdire.llm.protocols import protocol_of
from voirdire.llm.protocols.base import BatchStatus, ResultLine, response_body
from voirdire.llm.retries import CallError, ErrorKind, Retries, classify_error

T = TypeVar("T")
# How far our clock may be from the provider's.
_SKEW_SECONDS = 900


@dataclass
class Batch:
    tag: str  # our name for it, which is recorded before the provider hears of it
    id: str | None  # the provider's name; None until its answer is recorded
    size: int
    changes: dict[str, str | None]  # the refused parameters that its requests do without
    time: float
    keys: list[str] = field(default_factory=list)  # those of its calls that this run wants
    may_exist: bool = False  # a request to create it got no clear answer


class BatchApiError(Exception):
    """A request to the batch API failed for good."""

    def __init__(self, error: CallError, status: int | None = None) -> None:
        self.error, self.status = error, status


class BatchClient:
    def __init__(self, endpoint: Endpoint, state: RunState) -> None:
        self._endpoint, self._state = endpoint, state
        self._protocol = protocol_of(endpoint.provider)
        self._path = self._protocol.batch_path
        # For each read and write, not for the whole: a large file may take long.
        self._timeout = endpoint.timeout or state.options.timeout
        self._pool = ClientPool(endpoint, self._timeout)

    async def close(self) -> None:
        await self._pool.close()

    async def create(self, batch: Batch, lines: Collection[bytes], known_ids: Collection[str]) -> str:
        """Create the batch at most once, and return its id."""
        client, options = self._pool.first, {"timeout": self._timeout}
        arguments = await self._with_retries(
            lambda: self._protocol.prepare_batch(client, batch.tag, lines, self._timeout)
        )

        async def attempt() -> str:
            # A request whose answer was lost may have made the batch all the same.
            if batch.may_exist and (batch_id := await self.find(batch, known_ids)):
                return batch_id
            before, batch.may_exist = batch.may_exist, True
            try:
                response = await client.post(
                    self._path, cast_to=httpx2.Response, options=options, **arguments
                )
            except self._protocol.sdk.APIStatusError as error:
                batch.may_exist = before or error.status_code >= 500 or error.status_code == 408
                raise
            return str(response_body(response)["id"])

        return await self._with_retries(attempt)

    async def find(self, batch: Batch, known_ids: Collection[str]) -> str | None:
        """Return the id of a batch whose creation went unrecorded, if the provider has it."""
        protocol, candidates = self._protocol, []
        try:
            with self._classifying():
                async for listed in self._list(since=batch.time - _SKEW_SECONDS):
                    if listed["id"] not in known_ids and protocol.batch_matches(
                        listed, batch.tag, batch.size
                    ):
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
            options = {"timeout": self._timeout, "params": query}
            return parse(await self._pool.first.get(path, cast_to=httpx2.Response, options=options))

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
        sdk = self._protocol.sdk
        try:
            yield
        except sdk.APIStatusError as error:
            response, blank = error.response, Call(self._endpoint, (Message("user", ""),), {})
            found = classify_error(blank, response.status_code, response_body(response), response.headers)
            raise BatchApiError(found, response.status_code) from None
        except (sdk.APIConnectionError, httpx2.HTTPError, OSError) as error:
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
