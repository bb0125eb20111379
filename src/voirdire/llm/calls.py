"""One call to a model or a function, its key in the store, its reply, and counting its tokens."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Any, NamedTuple

from voirdire.llm.endpoints import Endpoint
from voirdire.llm.logprobs import Token
from voirdire.table.schema import Null

LIMIT_NAMES = ("max_tokens", "max_completion_tokens")


def digest(*parts: object) -> str:
    """Return a hash that is the same in every release. Changing it would orphan every stored call."""
    return sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


class Message(NamedTuple):
    """Its content is `shared` and then `text`. Calls that start alike point at one copy of `shared`."""

    role: str
    text: str
    shared: str = ""

    @property
    def content(self) -> str:
        return self.shared + self.text


@dataclass(frozen=True, eq=False)
class Call:
    """A chat request; or, with `embeds`, a request for the embedding of each message.

    `trial` and `repeat` are never sent. They set apart the keys of calls that are otherwise the same.
    """

    endpoint: Endpoint
    messages: tuple[Message, ...]
    options: Mapping[str, Any]
    trial: int = 0
    repeat: str = ""
    embeds: bool = False
    has_default_limit: bool = False  # voirdire chose the limit on the reply, and not the user
    needs_logprobs: bool = False  # a reply without them is a failure

    @cached_property
    def key(self) -> str:
        messages = [(message.role, message.content) for message in self.messages]
        parts = (self.endpoint.identity, self.options, messages, self.trial, self.repeat, self.embeds)
        # A stored reply to the same options may lack them.
        return digest(*parts, "logprobs") if self.needs_logprobs else digest(*parts)

    @property
    def text(self) -> str:
        return "\n".join(message.content for message in self.messages)

    @property
    def limit(self) -> int:
        """The most tokens that the reply may have."""
        return max((int(self.options[name]) for name in LIMIT_NAMES if name in self.options), default=0)


@dataclass(frozen=True)
class Reply:
    """What came back. `error` is a `schema.Null`; `input_tokens` includes those of the cache."""

    text: str = ""
    error: str | None = None
    value: float | None = None  # a function's verdict
    input_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    notes: tuple[str, ...] = ()  # how the request had to be changed
    logprobs: tuple[Token, ...] = ()
    score: float | None = None  # a function's number on the binary scale, before any cutoff
    score_top: float | None = None  # the 10 of "7/10"
    confidence: str | None = None  # a function's own, as it was returned

    @property
    def cacheable(self) -> bool:
        """Whether it is the judge's answer, and so worth storing. An error may be gone by the next run."""
        return not (self.error or "").startswith((Null.FAILED, Null.TOO_LONG, Null.NOT_ASKED))


NO_REPLY = Reply(error=str(Null.NOT_ASKED))


@dataclass(frozen=True, eq=False)
class FunctionCall:
    """A call of a user's function. `read` turns what it returns into a reply."""

    name: str
    function: Callable[[Any], Any]
    argument: object
    read: Callable[[object], Reply]
    key: str | None  # None is never stored
    timeout: float | None = None  # in place of the run's
    # Whether what it returned answers the other calls of its group too.
    answers_group: Callable[[object], bool] = lambda returned: False
    former_key: str | None = None  # under which an earlier release would have stored it


# About one token each: part of a Latin word, two digits, a CJK character, part of another word, some signs.
_PIECE = re.compile(r"[A-Za-z]{1,8}|\d{1,2}|[\u2e80-\ud7ff]|[^\W\d_]{1,3}|\n+|(?:[^\w\s]|_){1,2}")
_CJK = re.compile(r"[\u2e80-\ud7ff]")
# No real context window is smaller. A lower count comes from a server that does not count.
_SMALLEST_WINDOW = 256
_USUAL_WINDOW = 2047  # Ollama's smallest default, less the token that it keeps for the reply


def estimate_tokens(text: str) -> int:
    """Count tokens roughly, without the model's tokenizer."""
    return _PIECE.subn("", text)[1]


def was_cut(text: str, counted: int, *, hosted: bool, ollama: bool = False) -> bool:
    """Whether a server that says it read `counted` tokens read less than `text`."""
    if counted < _SMALLEST_WINDOW:
        return False
    # Ollama cuts a long prompt to its window, a power of two, and still answers 200.
    fills_window = not hosted and counted >= 512 and 1 in (counted.bit_count(), (counted + 1).bit_count())
    # A prompt that fits can have such a count by chance, so a near miss counts only where cuts are usual.
    margin = 0.7 if ollama and counted >= _USUAL_WINDOW else 1.25
    if fills_window and estimate_tokens(text) > margin * counted:
        return True
    if counted >= len(text) / 5:
        return False
    # No tokenizer needs fewer tokens than this.
    return counted < 0.8 * len(text.split()) + _CJK.subn("", text)[1] / 5
