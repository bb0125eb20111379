"""What a wire protocol must define, and the parts of a reply that servers of any protocol have in common."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import replace
from importlib import import_module
from typing import Any, NamedTuple

from voirdire.llm.calls import Call, Message, Reply, estimate_tokens, was_cut
from voirdire.llm.endpoints import Provider
from voirdire.table.schema import Null

CACHE_CONTROL = {"cache_control": {"type": "ephemeral"}}
SHORTEN = 'set shorten = "split" and max_input_tokens in the judge\'s TOML'
REFUSED = Null.REFUSED.because("the model or its provider declined to answer")
CUT_OFF = Null.CUT_OFF.because("the reply reached its token limit. Raise max_tokens in the judge's options.")
# One table for all protocols, since a gateway may pass on the finish reason of the provider behind it.
_FINISH_ERRORS = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length"), CUT_OFF),
    "pause_turn": Null.CUT_OFF.because("the provider paused the reply"),
    **dict.fromkeys(("content_filter", "content_filtered", "refusal", "guardrail_intervened"), REFUSED),
    **dict.fromkeys(
        ("safety", "recitation", "prohibited_content", "blocklist", "spii", "sensitive"), REFUSED
    ),
    "model_context_window_exceeded": Null.TOO_LONG.because(
        f"the prompt and reply filled the model's context. Use a model with a longer one, or {SHORTEN}."
    ),
    "schema_enforcement_failed": Null.FAILED.because("the provider could not keep the reply to its schema"),
}


class ResultLine(NamedTuple):
    """One result of a batch: the status and body that a live call would have had."""

    key: str
    protocol: "WireProtocol"  # not the call's own, if the user ran the requests through another service
    status: int
    body: Any
    batch_ending: str | None = None  # "expired" or "was cancelled", if that came before the call was made

    @property
    def succeeded(self) -> bool:
        return self.status == 200 and isinstance(self.body, dict) and not self.body.get("error")


class BatchStatus(NamedTuple):
    text: str
    ended: bool
    result_paths: tuple[str, ...] = ()
    error: str | None = None  # why the whole batch was rejected


class WireProtocol(ABC):
    """All that is particular to one wire format, live and in batches. It holds no state and never retries."""

    name: str  # also its SDK's module and its provider's prefix, and part of every key in the store
    provider: Provider  # the service that defines it
    chat_path: str
    embeddings_path = ""  # empty if it has no embeddings
    has_temperature = False
    has_logprobs = False
    requires_max_tokens = False
    account_headers: tuple[str, ...] = ()  # what its SDK takes from the environment, for its provider alone
    usual_prefix = ""  # the path to try where an address without one gives 404
    batch_path: str
    batch_cursor: str  # the query parameter that turns the page in the list of batches
    batch_limits: tuple[int, int]  # the most requests and bytes, leaving room for what wraps the lines

    @property
    def sdk(self) -> Any:
        """The official SDK, which is slow to import."""
        return import_module(self.name)

    def base_path(self, path: str) -> str:
        """Return the path of a user's base URL as the SDK wants it."""
        return path

    @abstractmethod
    def client(self, settings: dict[str, Any]) -> Any:
        """Return the SDK's async client."""

    @abstractmethod
    def key_headers(self, key: str, url: str) -> dict[str, str]:
        """Return the headers that carry the key, besides `Authorization`."""

    @abstractmethod
    def body(self, call: Call) -> dict[str, Any]: ...

    def reply(self, call: Call, body: Any) -> Reply:
        """Return the reply in a successful response's JSON. A body of the wrong shape may raise anything."""
        reply, endpoint = self._parse_reply(call, body), call.endpoint
        if call.embeds:
            return reply
        if not reply.input_tokens:
            # A server that reports no usage must not make its calls look free.
            return replace(
                reply, input_tokens=estimate_tokens(call.text), output_tokens=estimate_tokens(reply.text)
            )
        if was_cut(call.text, reply.input_tokens, hosted=endpoint.hosted, ollama=endpoint.is_ollama):
            detail = (
                f"the server cut the prompt to {reply.input_tokens} tokens. "
                f"Raise its context length (Ollama: OLLAMA_CONTEXT_LENGTH), or {SHORTEN}."
            )
            return replace(reply, text="", error=Null.TOO_LONG.because(detail))
        return reply

    @abstractmethod
    def _parse_reply(self, call: Call, body: Any) -> Reply:
        """May trust the body's shape: `outcome_of` catches what a wrong one raises."""

    @abstractmethod
    def batch_request(self, call: Call) -> dict[str, Any]:
        """Return the call's line in a batch, without its `custom_id`."""

    @abstractmethod
    def batch_result(self, row: dict[str, Any]) -> ResultLine | None:
        """Parse a line of a batch's output, or return None if it is not in this protocol's shape."""

    @abstractmethod
    async def prepare_batch(self, client: Any, tag: str, lines: Collection[bytes]) -> dict[str, Any]:
        """Upload whatever must go first, and return the arguments of the POST that creates the batch."""

    @abstractmethod
    def batch_status(self, batch: Any) -> BatchStatus: ...

    @abstractmethod
    def batch_created_at(self, batch: Any) -> float: ...

    @abstractmethod
    def batch_matches(self, batch: Any, tag: str, size: int) -> bool:
        """Whether a batch in the provider's list may be the one that we created with that tag and size."""


def response_body(response: Any) -> Any:
    """Return an HTTP response's JSON, or its text if it has none."""
    try:
        return json.loads(response.content)
    except (ValueError, RecursionError):
        return response.text


def finish_error(reason: object) -> str | None:
    """Return the null for a finish reason. Gemini adds a detail, as in `content_filter: RECITATION`."""
    return _FINISH_ERRORS.get(str(reason).partition(":")[0].strip().lower())


def message_content(message: Message, marker: Mapping[str, Any]) -> str | list[dict[str, Any]]:
    """The prefix that the message shares with other calls gets the fields of a cache `marker`, if any."""
    if not (marker and message.shared):
        return message.content
    return [{"type": "text", "text": message.shared, **marker}, {"type": "text", "text": message.text}]


def content_text(content: Any) -> str:
    """Return the text of a reply's content, which is a string or a list of blocks."""
    if isinstance(content, str | None):
        return content or ""
    text = "".join(block["text"] for block in content if block.get("type") == "text")
    arguments = [json.dumps(block["input"]) for block in content if block.get("type") == "tool_use"]
    return "\n".join([text, *arguments]).strip("\n")


def token_count(usage: Any, name: str) -> int:
    return max(0, int(usage.get(name) or 0))


def inner_error(error: Any) -> dict[str, Any]:
    """vLLM's error may be plain text. Its other errors, and Anthropic's, lie inside a second one."""
    if not isinstance(error, dict):
        return {"message": error}
    return error["error"] if isinstance(error.get("error"), dict) else error
