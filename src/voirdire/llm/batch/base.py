"""What both ways of batching share: gathering the calls that are due, the budget, and keeping replies.

A batch run grades in rounds. Each round grades from the store and gathers the calls that it lacks; a desk
gets those answered; and the next round finds them stored, and may want more, as a cascade does.
"""

import json
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from voirdire.errors import InputError
from voirdire.findings import Usage
from voirdire.judges.base import Judge
from voirdire.judges.runner import Runner
from voirdire.llm.budget import RunState, cost_of, worst_case_cost
from voirdire.llm.calls import Call, Reply
from voirdire.llm.endpoints import Endpoint
from voirdire.llm.live import null_of_row
from voirdire.llm.protocols.base import MalformedReply, body_of, reply_of
from voirdire.llm.retries import CallError, ErrorKind, classify_error
from voirdire.llm.store import Store
from voirdire.options import CallOptions
from voirdire.table.schema import Null

CHAT_PATH = "/v1/chat/completions"
# The most requests and bytes in a batch. The bytes leave room for what wraps the lines.
LIMITS = {"openai": (50_000, 199_000_000), "anthropic": (100_000, 255_000_000)}

_ANTHROPIC_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
}
_EXPIRED = "the batch expired before this call was made"
_CANCELLED = "the batch was cancelled before this call was made"
_UNMADE = {
    "expired": _EXPIRED,
    "batch_expired": _EXPIRED,
    "canceled": _CANCELLED,
    "batch_cancelled": _CANCELLED,
}


class ResultLine(NamedTuple):
    """A result: the status and body that a live call would have had, or why the call was never made."""

    key: str
    protocol: Literal["openai", "anthropic"]
    status: int
    body: Any
    unmade: str | None = None

    @property
    def succeeded(self) -> bool:
        return self.status == 200 and isinstance(self.body, dict) and not self.body.get("error")


def request_line(key: str, call: Call) -> bytes:
    """The store's key is the custom_id: its 64 hex digits are just within Anthropic's rule for one."""
    if call.endpoint.provider.protocol == "anthropic":
        return json.dumps({"custom_id": key, "params": body_of(call)}).encode()
    return json.dumps({"custom_id": key, "method": "POST", "url": CHAT_PATH, "body": body_of(call)}).encode()


def split_into_batches(lines: Iterable[tuple[str, bytes]], protocol: str) -> Iterator[dict[str, bytes]]:
    """The lines by key, in as few batches as the provider's limits allow."""
    most_lines, most_bytes = LIMITS[protocol]
    part: dict[str, bytes] = {}
    size = 0
    for key, line in lines:
        if part and (len(part) == most_lines or size + len(line) + 1 > most_bytes):
            yield part
            part, size = {}, 0
        part[key] = line
        size += len(line) + 1
    if part:
        yield part


def result_line(text: bytes) -> ResultLine:
    """Raises a ValueError that says what the text is instead."""
    try:
        row = json.loads(text)
    except (ValueError, RecursionError):
        raise ValueError("is not JSON") from None
    if not isinstance(row, dict) or not isinstance(row.get("custom_id"), str):
        raise ValueError("has no custom_id")
    if isinstance(row.get("result"), dict):
        return _anthropic(row["custom_id"], row["result"])
    if isinstance(row.get("response"), dict) or row.get("error"):
        return _openai(row["custom_id"], row.get("response"), row.get("error"))
    raise ValueError("is a request, not a result" if row.keys() & {"body", "params"} else "holds no result")


def _anthropic(key: str, result: dict[str, Any]) -> ResultLine:
    if result.get("type") == "succeeded":
        return ResultLine(key, "anthropic", 200, result.get("message"))
    error = _unwrapped(result.get("error"))
    status = _ANTHROPIC_STATUSES.get(str(error.get("type")), 500)
    return ResultLine(key, "anthropic", status, {"error": error}, _UNMADE.get(str(result.get("type"))))


def _openai(key: str, response: Any, error: Any) -> ResultLine:
    response = response if isinstance(response, dict) else {}
    given = response.get("status_code")
    status = given if isinstance(given, int) else 500 if error else 200
    if error:
        error = _unwrapped(error)
        return ResultLine(key, "openai", status, {"error": error}, _UNMADE.get(str(error.get("code"))))
    # Early releases of vLLM put the completion itself under `response`.
    return ResultLine(key, "openai", status, response.get("body", response))


def _unwrapped(error: Any) -> dict[str, Any]:
    """vLLM's error may be plain text. Its other errors, and Anthropic's, lie inside a second one."""
    if not isinstance(error, dict):
        return {"message": error}
    return error["error"] if isinstance(error.get("error"), dict) else error


def outcome_of(sent: Call, line: ResultLine) -> Reply | CallError:
    if line.unmade:
        return CallError(ErrorKind.TRANSIENT, line.unmade)
    if not line.succeeded:
        return classify_error(sent, line.status, line.body, {})
    if (provider := sent.endpoint.provider).protocol != line.protocol:
        # The user ran the requests through a service of the other kind.
        endpoint = replace(sent.endpoint, provider=replace(provider, protocol=line.protocol))
        sent = replace(sent, endpoint=endpoint)
    try:
        return reply_of(sent, line.body)
    except MalformedReply as error:
        return CallError(ErrorKind.TRANSIENT, str(error))


def require_models(judges: Iterable[Judge]) -> None:
    for judge in judges:
        require_models(getattr(judge, "members", ()))
        if not judge.endpoints():
            raise InputError(
                f"{judge.name} is a function, and a batch holds only calls to a model. Grade without the "
                "batch flags; --executor ray spreads a function over several machines."
            )


def by_endpoint(calls: Iterable[Call]) -> dict[Endpoint, dict[str, Call]]:
    """A batch is for one model."""
    groups: dict[Endpoint, dict[str, Call]] = {}
    for call in calls:
        groups.setdefault(call.endpoint, {})[call.key] = call
    return groups


class BatchBackend(ABC):
    """Also the `Transport` of each round's runner."""

    def __init__(self, options: CallOptions) -> None:
        self.options = replace(options, batched=True)
        self.state = RunState(self.options)
        self.store = Store(options.store)
        self.due: dict[str, Call] = {}
        self.failed: list[Call] = []  # not stored, and not asked again in this run
        self.over_budget: str | None = None
        self._failures: dict[str, Reply] = {}
        self._bought = 0

    def check(self, endpoint: Endpoint) -> None:
        """Raise what can be known to be wrong before the first round."""
        self.state.redactor.learn(endpoint)

    @abstractmethod
    def advance(self) -> bool:
        """Get answers to the calls that are `due`. False if another round would change nothing."""

    @abstractmethod
    def conclude(self) -> str | None:
        """After the last round: why the grading is not complete, if it is not."""

    def runner(self) -> Runner:
        """A runner for the next round."""
        self.due = {}
        return Runner(replace(self.options, progress=False), transport=lambda *_: self)

    async def send(self, calls: Sequence[Call], on_done: Callable[[Call, Reply], None]) -> None:
        for call in calls:
            if failure := self._failures.get(call.key):
                on_done(call, failure)
            else:
                self.due[call.key] = call

    async def close(self) -> None:
        self.store.close()

    def usage(self, last_round: Usage) -> Usage:
        used = self.state.used
        dollars = last_round.cost if used.dollars is None else used.dollars
        return replace(used, dollars=dollars, stored=max(0, last_round.stored - self._bought)).usage()

    def affordable(self, calls: Sequence[Call], *, made: int = 0, waiting: Iterable[Call] = ()) -> list[Call]:
        """As many of `calls` as the budget has room for, after `made` calls and those `waiting`."""
        most_calls, most_dollars = self.options.max_calls, self.options.max_cost
        self.over_budget = None
        if most_calls is not None and made + len(calls) > most_calls:
            calls = calls[: max(0, most_calls - made)]
            self.over_budget = (
                f"--max-calls {most_calls} is reached. Run again to go on; stored calls are not repeated."
            )
        if most_dollars is not None:
            spent = self.state.used.dollars or 0.0
            room = most_dollars - spent - sum(worst_case_cost(call, batch=True) for call in waiting)
            for place, call in enumerate(calls):
                room -= (worst := worst_case_cost(call, batch=True))
                if room < 0:
                    self.over_budget = (
                        f"--max-cost {most_dollars:g} is reached: ${spent:.4f} is spent, and each call could "
                        f"cost about ${worst:.4f}. Raise it to go on; stored calls are not repeated."
                    )
                    return list(calls[:place])
        return list(calls)

    def keep(self, outcomes: Mapping[Call, Reply | CallError], *, bought: bool = True) -> None:
        """Store one model's answers. `bought` is whether they count among this run's calls."""
        cacheable: dict[str, Reply] = {}
        for call, outcome in outcomes.items():
            reply = self._reply(call, outcome)
            if reply.cacheable:
                cacheable[call.key] = reply
            else:
                self.failed.append(call)
                self._failures[call.key] = reply
        if cacheable:
            self.store.put(next(iter(outcomes)).endpoint.identity, cacheable)
            self._bought += len(cacheable) if bought else 0

    def said(self, fault: CallError) -> str:
        return self.state.redactor.line(fault.message).rstrip(".")

    def say(self, text: str) -> None:
        if self.options.progress:
            print(self.state.redactor.line(text), file=sys.stderr, flush=True)

    def _reply(self, call: Call, outcome: Reply | CallError) -> Reply:
        if isinstance(outcome, CallError):
            said = self.said(outcome)
            return null_of_row(outcome, said) or Reply(error=Null.FAILED.because(said))
        self.state.used.add(outcome, cost_of(call.endpoint, outcome, batch=True))
        return replace(outcome, text=self.state.redactor.text(outcome.text))
