"""What a failed request means, and the one policy for it: retry, change a parameter, give a null, or stop."""

import json
import logging
import math
import random
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

from voirdire.llm.calls import LIMIT_NAMES, Call, Message, Reply
from voirdire.llm.endpoints import OWN_KEY, Endpoint, Redactor
from voirdire.llm.protocols import protocol_of
from voirdire.llm.protocols.base import CUT_OFF, SHORTEN, WireProtocol
from voirdire.options import CallOptions
from voirdire.table.schema import Null

_log = logging.getLogger(__name__)
SYSTEM_ROLE = "the system message"
CACHE_MARKER = "the cache marker"
_LONGEST_WAIT = 120.0
# Attempts where waiting is dear, or where the address has never answered.
_FEW_ATTEMPTS = 3
# A limit on the reply is halved down to this, at most. Less leaves no room for evidence and a verdict.
_LOWEST_LIMIT = 256
# A gateway's word that the server behind it broke off or took too long, perhaps after doing the work.
_BROKEN_UPSTREAM = (408, 499, 502, 504, 524)
# Not the module's own generator, which is the host program's to seed.
_JITTER = random.SystemRandom()


class ErrorKind(Enum):
    TRANSIENT = auto()
    RATE_LIMIT = auto()
    TIMEOUT = auto()
    UNREACHABLE = auto()
    CACHE_FULL = auto()  # the calls in flight together overflow the server's KV cache
    KEY = auto()
    QUOTA = auto()
    MODEL = auto()
    OPTION = auto()  # a value that no call will get past
    PARAMETER = auto()  # one that this model does without
    TOO_LONG = auto()
    CUT_OFF = auto()
    REFUSED = auto()
    REJECTED = auto()


_RETRYABLE = (
    ErrorKind.TRANSIENT,
    ErrorKind.RATE_LIMIT,
    ErrorKind.TIMEOUT,
    ErrorKind.UNREACHABLE,
    ErrorKind.CACHE_FULL,
)


@dataclass(frozen=True)
class CallError:
    """Why a request failed. `message` is the server's, and may hold a key until it is redacted."""

    kind: ErrorKind
    message: str
    wait: float | None = None  # the seconds of Retry-After
    parameter: str = ""
    too_high: bool = False  # the limit on the reply was refused for its value, so another name will not help
    may_be_billed: bool = False  # the model may have done the work

    @property
    def retryable(self) -> bool:
        return self.kind in _RETRYABLE

    def row_error(self, cause: str) -> Reply | None:
        """Return the null for an error that lies in this call's own text."""
        if self.kind is ErrorKind.CUT_OFF:
            return Reply(error=CUT_OFF)
        if self.kind in (ErrorKind.TOO_LONG, ErrorKind.CACHE_FULL):
            detail = f"{cause}. Use a model with a longer context, or {SHORTEN}."
            return Reply(error=Null.TOO_LONG.because(detail))
        return Reply(error=Null.REFUSED.because(cause)) if self.kind is ErrorKind.REFUSED else None

    def reason_to_stop(self, endpoint: Endpoint, cause: str) -> str | None:
        """Return the message for an error that every other call would meet too."""
        if (self.wait or 0) > _LONGEST_WAIT and self.retryable:
            return f"the server asks for a wait of {self.wait:.0f} s ({cause}). Run again after that."
        address, variable = endpoint.address, (endpoint.key_variables or (OWN_KEY,))[0]
        key_advice = f"Check {variable}."
        if variable == OWN_KEY:
            key_advice = f"A provider's key goes to no other address, so put this server's in {OWN_KEY}."
        options = f"the server refuses an option ({cause}). Change it under options in the judge's TOML."
        return {
            ErrorKind.KEY: f"the key was refused ({cause}). {key_advice}",
            ErrorKind.QUOTA: f"the quota or credit is spent ({cause}). Add some, and run again to go on.",
            ErrorKind.MODEL: f"no such model at {address} ({cause}). Check the model's name and the address.",
            ErrorKind.UNREACHABLE: f"cannot reach {address} ({cause}). Check that the server is running.",
            ErrorKind.OPTION: options,
            ErrorKind.PARAMETER: options,
        }.get(self.kind)


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_QUOTA = _any_of(
    "insufficient_quota", "billing_(?:error|hard_limit|not_active)", "credit balance", "usage limits"
)
# Gemini says this of a limit for each minute too, but then with the code 429 or a time to try again.
_PLAN_SPENT = _any_of(r"^(?!429)(?!(?s:.*)retry).*exceeded your current quota")
_KEY = _any_of("api.key.{0,12}(?:invalid|not valid|expired)", "(?:invalid|incorrect|valid).api.key")
_MODEL = _any_of(
    "model_not_found",
    r"model\b.{0,120}(?:not found|does not exist)",
    "(?:invalid|unknown|not a valid|not a chat) model",
    "does not support (?:chat|embeddings)",
)
_TOO_LONG = _any_of(
    "context.(?:length|window|size|limit)",
    "(?:prompt|input|request|string).{0,20}too.(?:long|large)",
    "maximum (?:model|prompt) length",
    "input token count.{0,40}exceeds",
    "too many (?:input )?tokens",
    "reduce the length of the (?:messages|prompt|input)",
    r"`inputs` (?:tokens .{0,30})?must (?:be <=|have less than)",
)
_REFUSED = _any_of(
    "content.(?:filter|policy|management|moderation|exists risk)",
    "(?:prohibited|inappropriate|unsafe|sensitive).content",
    "invalid_prompt",
    "flagged",
    "prompt.injection",
    "data_inspection_failed",
    "violat.{0,20}guardrail|guardrail.{0,20}(?:violat|interven)",
    "blocked.{0,60}(?:detected|safety)",
)
# OpenRouter lists under these keys what its moderation or a guardrail found in the request.
_FINDINGS = ("patterns", "reasons", "flagged_input")
_CUT_OFF = _any_of("could not finish the message", "output limit was reached")
# llama.cpp's words when its slots run out of room. For one long prompt it answers 400.
_CACHE_FULL = _any_of("context size has been exceeded", "kv.cache is full", "(?:space|slot) in the kv.cache")
_UNSUPPORTED = _any_of(
    "unsupported",
    "n(?:o|')t (?:be )?(?:support|permitted|allowed|enabled)",
    "unrecogni[sz]ed",
    "unknown (?:param|field|name|arg)",
    "unexpected",
    "deprecated",
    "only the default",
    "may only be set",
    r"only \S+ is (?:allowed|supported)",
    r"use \S+ instead",
    "cannot both be",
)
_SYSTEM = _any_of(r"\bsystem['\"]? (?:role|message|prompt)", "support ['\"]system", "developer instruction")
_LIMIT_TOO_HIGH = _any_of(
    r"max_(?:completion_)?tokens.{0,40}(?:too large|(?:not be|is) greater than|less than or|at most|exceed)",
    r"max_tokens: \d+ > \d+",
    r"[1-9]\d* (?:tokens )?(?:in|for) the (?:completion|output)",
    r"[1-9]\d* (?:output tokens|`max_new_tokens`)",
)
_ABOUT_THE_PROMPT = _any_of("prompt", "input", "messages")
_CACHE_FIELDS = _any_of("prompt_cache_(?:breakpoint|options)", "cache_control")


def outcome_of(
    call: Call, protocol: WireProtocol, status: int, body: Any, headers: Mapping[str, str]
) -> Reply | CallError:
    """Return what a response to `call` amounts to, whether it came live or in a batch."""
    if not (200 <= status < 300 and isinstance(body, dict) and not body.get("error")):
        return classify_error(call, status, body, headers)
    try:
        return protocol.reply(call, body)
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError):
        return CallError(ErrorKind.TRANSIENT, "the server's reply holds no answer", may_be_billed=True)


def classify_error(call: Call, status: int, body: Any, headers: Mapping[str, str]) -> CallError:
    """Classify an error response to `call`. `body` is its JSON, or its text if it has none."""
    error = _error_in(body)
    # An error inside a success came after the model had begun.
    may_be_billed = 200 <= status < 300 or status in _BROKEN_UPSTREAM
    if status == 200 and isinstance(error.get("code"), int):
        status = error["code"]  # OpenRouter reports an upstream failure inside a 200.
    metadata = error["metadata"] if isinstance(error.get("metadata"), dict) else {}
    errors = [error, _upstream_error(metadata["raw"])] if metadata.get("raw") else [error]
    message = f"HTTP {status}: " + ": ".join(str(e.get("message") or "no explanation") for e in errors)
    text = " ".join(f"{e.get('code')} {e.get('type')} {e.get('message')}"[:2000] for e in errors)
    kind, wait = _kind(status, text), retry_after(headers)
    if status == 403 and any(metadata.get(key) for key in _FINDINGS):
        kind = ErrorKind.REFUSED
    if kind is ErrorKind.RATE_LIMIT and wait is None and _PLAN_SPENT.search(text):
        kind = ErrorKind.QUOTA
    if status in (400, 422) and kind in (ErrorKind.REJECTED, ErrorKind.TOO_LONG):
        if call.limit and _LIMIT_TOO_HIGH.search(text):
            about_prompt = kind is ErrorKind.TOO_LONG and bool(_ABOUT_THE_PROMPT.search(text))
            return _limit_error(call, message, about_prompt)
        named = _named_option(call, str(errors[-1].get("param")), text)
        if parameter := _refused_parameter(call, named, text, kind):
            return CallError(ErrorKind.PARAMETER, message, parameter=parameter)
        if kind is ErrorKind.REJECTED and named:
            kind = ErrorKind.OPTION
    if kind in (ErrorKind.TRANSIENT, ErrorKind.RATE_LIMIT) and headers.get("x-should-retry") == "false":
        kind = ErrorKind.REJECTED
    return CallError(kind, message, wait, may_be_billed=may_be_billed or kind is ErrorKind.CUT_OFF)


def _limit_error(call: Call, message: str, depends_on_prompt: bool) -> CallError:
    """Return the error for a limit on the reply that is too high. Its kind holds if no other will do."""
    # A server such as vLLM picks a limit that fits if it is given none.
    can_drop = call.has_default_limit and not call.endpoint.hosted
    name = next(name for name in LIMIT_NAMES if name in call.options) if can_drop else ""
    kind = ErrorKind.TOO_LONG if depends_on_prompt else ErrorKind.OPTION
    return CallError(kind, message, parameter=name, too_high=True)


def _kind(status: int, text: str) -> ErrorKind:
    if status == 402 or _QUOTA.search(text):
        return ErrorKind.QUOTA
    if status == 429:
        # OpenAI answers 429 to a single request that is larger than a minute's allowance.
        return ErrorKind.TOO_LONG if "request too large" in text.lower() else ErrorKind.RATE_LIMIT
    if status >= 500 and _CACHE_FULL.search(text):
        return ErrorKind.CACHE_FULL
    if _CUT_OFF.search(text):
        return ErrorKind.CUT_OFF
    if status == 413 or (status != 401 and _TOO_LONG.search(text)):
        return ErrorKind.TOO_LONG
    if status in (400, 403, 422, 451) and _REFUSED.search(text):
        return ErrorKind.REFUSED
    if status in (401, 403, 407) or (status == 400 and _KEY.search(text)):
        return ErrorKind.KEY
    if status in (404, 405, 410, 501) or 300 <= status < 400 or (status < 500 and _MODEL.search(text)):
        return ErrorKind.MODEL
    rejected = 400 <= status < 500 and status not in (408, 409, 425, 499)
    return ErrorKind.REJECTED if rejected else ErrorKind.TRANSIENT


def _error_in(body: Any) -> dict[str, Any]:
    if isinstance(body, list) and body:
        body = body[0]  # Gemini wraps its error in a list.
    if isinstance(body, dict):
        body = body.get("error") or body.get("detail") or body
    if isinstance(body, dict):
        return body
    text = str(body or "")
    return {"message": "an HTML page, not JSON" if text.lstrip().startswith("<") else text}


def _upstream_error(raw: Any) -> dict[str, Any]:
    """Return the provider's own error, which a gateway passes on as text or as an object."""
    with suppress(TypeError, ValueError, RecursionError):
        raw = json.loads(raw)
    return _error_in(raw)


def _named_option(call: Call, param: str, text: str) -> str:
    """Return the option that the error is about: the one that it names first."""
    if param in call.options:
        return param
    matches = {name: re.search(rf"\b{re.escape(name)}\b", text) for name in call.options}
    return min(((found.start(), name) for name, found in matches.items() if found), default=(0, ""))[1]


def _refused_parameter(call: Call, named: str, text: str, kind: ErrorKind) -> str:
    if kind is ErrorKind.TOO_LONG:
        return ""
    if call.messages[-1].shared and _CACHE_FIELDS.search(text):
        return CACHE_MARKER
    if not _UNSUPPORTED.search(text):
        # 0 is a sound value, so however the refusal is worded, this model takes only its own.
        return named if named == "temperature" and call.options[named] == 0 else ""
    has_system = call.messages[0].role == "system" and len(call.messages) > 1
    return named or (SYSTEM_ROLE if has_system and _SYSTEM.search(text) else "")


def with_lower_limit(call: Call) -> Call | None:
    """Return `call` with half its limit on the reply, or None if that would leave too little."""
    if call.limit // 2 < _LOWEST_LIMIT:
        return None
    lower = {name: call.limit // 2 for name in LIMIT_NAMES if name in call.options}
    return replace(call, options={**call.options, **lower})


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that the server asked us to wait."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        try:
            seconds = float(headers.get(name, "")) * unit
        except ValueError:
            continue
        if math.isfinite(seconds):
            return max(0.0, seconds)
    try:
        date = parsedate_to_datetime(headers.get("retry-after", ""))
    except (ValueError, OverflowError):
        return None
    return max(0.0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time())


class Retries:
    """The retry policy, applied to one request: a live call, or one to a batch API."""

    def __init__(self, endpoint: Endpoint, options: CallOptions, redactor: Redactor) -> None:
        self._endpoint, self._options, self._redactor = endpoint, options, redactor
        self.failures: list[ErrorKind] = []

    def delay_after(self, error: CallError, *, reached: bool = True) -> float | None:
        """Return the seconds to wait before the next attempt, or None to give up.

        `reached` is whether the server has ever answered in this run.
        """
        self.failures.append(error.kind)
        attempts = len(self.failures)
        slow_attempts = self.failures.count(ErrorKind.TIMEOUT) if reached else attempts
        failure = f"{self._endpoint.label}: attempt {attempts} failed ({self._redactor.line(error.message)})"
        if (
            not error.retryable
            or attempts > self._options.retries
            or max(slow_attempts, self.failures.count(ErrorKind.CACHE_FULL)) >= _FEW_ATTEMPTS
            or (error.wait or 0) > _LONGEST_WAIT
        ):
            _log.info("%s. Giving up.", failure)
            return None
        delay = self._options.backoff * 2.0 ** (attempts - 1) * _JITTER.uniform(0.5, 1)
        if error.wait is not None:
            delay = max(error.wait, delay)
        elif error.kind is ErrorKind.RATE_LIMIT:
            delay *= 5  # Rate limits are mostly by the minute, so these waits must add up to about one.
        _log.info("%s. Retrying after a wait of %.2f s.", failure, delay)
        return delay


class ParameterAdapter:
    """Does without the parameters that one model refuses."""

    def __init__(self, endpoint: Endpoint, changes: Mapping[str, str | None] | None = None) -> None:
        self.endpoint = endpoint
        self.changes = dict(changes or {})  # a refused parameter's new name, or None to drop it

    def adapted(self, call: Call) -> tuple[Call, tuple[str, ...]]:
        """Return `call` without what the model has refused, and a note on each change."""
        options, messages, notes = dict(call.options), call.messages, []
        for name, new in self.changes.items():
            if name in options:
                value = options.pop(name)
                options |= {new: value} if new else {}
            elif name == SYSTEM_ROLE and messages[0].role == "system":
                system, first, *rest = messages
                messages = (Message("user", f"{system.content}\n\n{first.content}"), *rest)
            elif name == CACHE_MARKER and messages[-1].shared:
                messages = tuple(Message(message.role, message.content) for message in messages)
            else:
                continue
            notes.append(self._note(name))
        return replace(call, options=options, messages=messages), tuple(notes)

    def learn(self, error: CallError, options: CallOptions) -> bool:
        """Do without a refused parameter from now on. Return False if that cannot mend the error."""
        name = error.parameter
        if not name or name in self.changes:
            return bool(name)
        new = None
        if name in LIMIT_NAMES:
            (other,) = set(LIMIT_NAMES) - {name}
            new = None if other in self.changes or error.too_high else other
            # Without a limit on the reply, no cost can be reserved.
            needs_limit = not new and options.max_cost is not None
            if needs_limit or protocol_of(self.endpoint.provider).requires_max_tokens:
                return False
        self.changes[name] = new
        _log.info("%s", self._note(name))
        return True

    def _note(self, name: str) -> str:
        new = self.changes[name]
        change = "put before the user's" if name == SYSTEM_ROLE else f"renamed to {new}" if new else "dropped"
        return f"{self.endpoint.label} refused {name}, so it was {change}."
