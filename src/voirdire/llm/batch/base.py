"""What both ways of batching share: gathering the calls that are due, JSON lines, and storing replies."""

import json
import logging
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from voirdire.llm.budget import RunState
from voirdire.llm.calls import Call, Reply
from voirdire.llm.endpoints import Endpoint
from voirdire.llm.protocols import PROTOCOLS, protocol_of
from voirdire.llm.protocols.base import ResultLine
from voirdire.llm.retries import CallError, ErrorKind, outcome_of
from voirdire.llm.store import Store
from voirdire.spelling import in_shell
from voirdire.table.schema import Null

_log = logging.getLogger(__name__)


class BatchBackend(ABC):
    """A `Transport` that only gathers calls. `Session.run_rounds` then has it get them answered."""

    def __init__(self, state: RunState, store: Store) -> None:
        state.batched = True
        self._state = state
        self._store = store
        self.due: dict[str, Call] = {}
        self.newly_stored = 0  # replies that this run paid for, and that a later round finds in the store
        self._failed: dict[str, tuple[Call, Reply]] = {}  # not stored, and not asked again in this run
        self._over_budget: str | None = None

    @abstractmethod
    async def advance(self) -> bool:
        """Get answers to the calls that are `due`. Return False if another round would change nothing."""

    @abstractmethod
    def conclude(self) -> str | None:
        """After the last round, return why the work is not complete, if it is not."""

    def check(self, endpoint: Endpoint) -> None:  # noqa: B027
        """Raise if this model's calls cannot be batched."""

    def interrupt(self) -> bool:
        """Handle Ctrl-C, or return False to leave it to the session."""
        return False

    async def send(self, calls: Sequence[Call], on_done: Callable[[Call, Reply], None]) -> None:
        for call in calls:
            if call.key in self._failed:
                on_done(call, self._failed[call.key][1])
            else:
                self.due[call.key] = call

    async def close(self) -> None:  # noqa: B027
        """No connection outlasts a round."""

    def _batches(self, calls: Iterable[Call]) -> Iterator[tuple[Endpoint, dict[str, bytes]]]:
        """Yield each model's request lines by key, in as few batches as the provider's limits allow."""
        for endpoint, group in by_endpoint(calls).items():
            most_lines, most_bytes = protocol_of(endpoint.provider).batch_limits
            batch: dict[str, bytes] = {}
            size = 0
            for key, call in group.items():
                if not (line := self._request_line(key, call)):
                    continue
                if batch and (len(batch) == most_lines or size + len(line) + 1 > most_bytes):
                    yield endpoint, batch
                    batch, size = {}, 0
                batch[key] = line
                size += len(line) + 1
            if batch:
                yield endpoint, batch

    def _request_line(self, key: str, call: Call) -> bytes:
        """The store's key is the custom_id: its 64 hex digits are just within Anthropic's rule for one."""
        request = protocol_of(call.endpoint.provider).batch_request(call)
        return json.dumps({"custom_id": key, **request}).encode()

    def _keep(self, outcomes: Mapping[Call, Reply | CallError], *, paid_now: bool = True) -> None:
        """Store one model's answers. `paid_now` is whether they count among this run's calls."""
        cacheable: dict[str, Reply] = {}
        for call, outcome in outcomes.items():
            if isinstance(outcome, CallError):
                self._state.charge(outcome, self._state.worst_cost(call))
                cause = self._state.explain(outcome)
                reply = outcome.row_error(cause) or Reply(error=Null.FAILED.because(cause))
            else:
                reply = self._state.record(call, outcome)
            if reply.cacheable:
                cacheable[call.key] = reply
            else:
                self._failed[call.key] = call, reply
        if cacheable:
            self._store.put(next(iter(outcomes)).endpoint.identity, cacheable)
            self.newly_stored += len(cacheable) if paid_now else 0

    def _report(self, text: str) -> None:
        line = self._state.redactor.line(text)
        _log.info("%s", line)
        if self._state.options.progress:
            print(line, file=sys.stderr, flush=True)


def batch_options() -> str:
    """Name them all, for a message."""
    return f"the batch {'flags' if in_shell() else 'options'}"


def by_endpoint(calls: Iterable[Call]) -> dict[Endpoint, dict[str, Call]]:
    """Group calls by model, since a batch is for one."""
    groups: dict[Endpoint, dict[str, Call]] = {}
    for call in calls:
        groups.setdefault(call.endpoint, {})[call.key] = call
    return groups


def parse_result(text: bytes) -> ResultLine:
    """Parse a result in any protocol's shape, or raise a ValueError that says what the text is instead."""
    try:
        row = json.loads(text)
    except (ValueError, RecursionError):
        raise ValueError("is not JSON") from None
    if not isinstance(row, dict) or not isinstance(row.get("custom_id"), str):
        raise ValueError("has no custom_id")
    # The first protocol's shape is the loosest, so it is tried last.
    for protocol in reversed(PROTOCOLS):
        if line := protocol.batch_result(row):
            return line
    raise ValueError("is a request, not a result" if row.keys() & {"body", "params"} else "holds no result")


def result_outcome(sent: Call, line: ResultLine) -> Reply | CallError:
    if line.batch_ending:
        return CallError(ErrorKind.TRANSIENT, f"the batch {line.batch_ending} before this call was made")
    return outcome_of(sent, line.protocol, line.status, line.body, {})
