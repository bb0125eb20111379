"""Doing without the parameters that a model refuses."""

import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

from voirdire.llm.calls import LIMIT_NAMES, Call, Message
from voirdire.llm.endpoints import Endpoint

SYSTEM_ROLE = "the system message"


class ErrorKind(Enum):
    TRANSIENT = auto()
    RATE_LIMIT = auto()
    TIMEOUT = auto()
    UNREACHABLE = auto()
    KEY = auto()
    QUOTA = auto()
    MODEL = auto()
    OPTION = auto()  # a value that no call will get past
    PARAMETER = auto()  # one that this model does without
    TOO_LONG = auto()
    REFUSED = auto()
    REJECTED = auto()


@dataclass(frozen=True)
class CallError:
    kind: ErrorKind
    message: str
    wait: float | None = None
    parameter: str = ""
    too_high: bool = False  # the parameter's value was refused, so another name will not help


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
_REFUSED = _any_of("content.(?:filter|policy|management)", "invalid_prompt", "flagged")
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
_LIMIT_TOO_HIGH = _any_of(r"max_(?:completion_)?tokens.{0,40}too large", r"[1-9]\d* in the completion")


def classify_error(call: Call, status: int, body: Any, headers: Mapping[str, str]) -> CallError:
    """The meaning of an error response to `call`. `body` is its JSON, or its text if it has none."""
    error = _error_in(body)
    if status == 200 and isinstance(error.get("code"), int):
        status = error["code"]  # OpenRouter reports an upstream failure inside a 200.
    message = f"HTTP {status}: {error.get('message') or 'no explanation'}"
    words = f"{error.get('code')} {error.get('type')} {error.get('message')}"[:2000]
    kind = _kind(status, words)
    if kind is ErrorKind.RATE_LIMIT and retry_after(headers) is None and _PLAN_SPENT.search(words):
        kind = ErrorKind.QUOTA
    if status in (400, 422) and kind in (ErrorKind.REJECTED, ErrorKind.TOO_LONG):
        if parameter := _refused_parameter(call, str(error.get("param")), words, kind):
            return CallError(
                ErrorKind.PARAMETER,
                message,
                parameter=parameter,
                too_high=bool(_LIMIT_TOO_HIGH.search(words)),
            )
        if kind is ErrorKind.REJECTED and _named_option(call, str(error.get("param")), words):
            kind = ErrorKind.OPTION
    if kind in (ErrorKind.TRANSIENT, ErrorKind.RATE_LIMIT) and headers.get("x-should-retry") == "false":
        kind = ErrorKind.REJECTED
    return CallError(kind, message, retry_after(headers))


def _kind(status: int, words: str) -> ErrorKind:
    if status == 402 or _QUOTA.search(words):
        return ErrorKind.QUOTA
    if status == 429:
        # OpenAI answers 429 to a single request that is larger than a minute's allowance.
        return ErrorKind.TOO_LONG if "request too large" in words.lower() else ErrorKind.RATE_LIMIT
    if status == 413 or (status != 401 and _TOO_LONG.search(words)):
        return ErrorKind.TOO_LONG
    if status in (400, 403) and _REFUSED.search(words):
        return ErrorKind.REFUSED
    if status in (401, 403, 407) or (status == 400 and _KEY.search(words)):
        return ErrorKind.KEY
    if status in (404, 405, 410, 501) or 300 <= status < 400 or (status < 500 and _MODEL.search(words)):
        return ErrorKind.MODEL
    return (
        ErrorKind.TRANSIENT
        if status in (408, 409, 425, 499) or not 400 <= status < 500
        else ErrorKind.REJECTED
    )


def _error_in(body: Any) -> dict[str, Any]:
    if isinstance(body, list) and body:
        body = body[0]  # Gemini wraps its error in a list.
    if isinstance(body, dict):
        body = body.get("error") or body.get("detail") or body
    if isinstance(body, dict):
        return body
    text = str(body or "")
    return {"message": "an HTML page, not JSON" if text.lstrip().startswith("<") else text}


def _named_option(call: Call, param: str, words: str) -> str:
    """The option that the error is about: the one that it names first."""
    if param in call.options:
        return param
    places = {name: re.search(rf"\b{re.escape(name)}\b", words) for name in call.options}
    return min(((found.start(), name) for name, found in places.items() if found), default=(0, ""))[1]


def _refused_parameter(call: Call, param: str, words: str, kind: ErrorKind) -> str:
    if _LIMIT_TOO_HIGH.search(words) and not call.endpoint.hosted:
        # vLLM refuses a limit that does not fit beside the prompt, and picks one itself if given none.
        return next((name for name in LIMIT_NAMES if name in call.options), "")
    if kind is ErrorKind.TOO_LONG:
        return ""
    if not _UNSUPPORTED.search(words):
        # 0 is a sound value, so however the refusal is worded, this model takes only its own.
        is_zero = _named_option(call, param, words) == "temperature" and call.options["temperature"] == 0
        return "temperature" if is_zero else ""
    has_system = call.messages[0].role == "system" and len(call.messages) > 1
    return _named_option(call, param, words) or (SYSTEM_ROLE if has_system and _SYSTEM.search(words) else "")


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that the server asked us to wait."""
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


class ParameterAdapter:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.changes: dict[str, str | None] = {}  # a refused parameter's new name, or None to drop it

    def adapted(self, call: Call) -> tuple[Call, tuple[str, ...]]:
        """`call` without what the model has refused, and a note on each change."""
        if not self.changes:
            return call, ()
        options, messages, notes = dict(call.options), call.messages, []
        for name, new in self.changes.items():
            if name in options:
                value = options.pop(name)
                options |= {new: value} if new else {}
                notes.append(f"{name}, so it was " + (f"renamed to {new}" if new else "dropped"))
            elif name == SYSTEM_ROLE and messages[0].role == "system":
                system, first, *rest = messages
                messages = (Message("user", f"{system.content}\n\n{first.content}"), *rest)
                notes.append(f"{name}, so it was put before the user's")
        changed = replace(call, options=options, messages=messages)
        return changed, tuple(f"{self.endpoint.label} refused {note}." for note in notes)

    def learn(self, fault: CallError, *, keep_limit: bool) -> bool:
        """Do without the refused parameter from now on. False if no call can."""
        name = fault.parameter
        if name in self.changes:
            return True
        if name not in LIMIT_NAMES:
            self.changes[name] = None
            return True
        (other,) = set(LIMIT_NAMES) - {name}
        if self.endpoint.provider.protocol == "anthropic":
            return False
        if other not in self.changes and not fault.too_high:
            self.changes[name] = other
        elif not keep_limit:
            self.changes[name] = None
        return name in self.changes
