"""The JSON that goes to a provider and comes back. Pure, so that any transport can carry it."""

import json
from dataclasses import replace
from typing import Any

from voirdire.llm.calls import Call, Message, Reply, estimate_tokens, was_cut
from voirdire.table.schema import Null

SHORTEN = "set shorten and max_input_tokens in the judge's TOML"
_CUT_OFF = Null.CUT_OFF.because("the reply reached its token limit. Raise max_tokens in the judge's options.")
_REFUSED = Null.REFUSED.because("the model or its provider declined to answer")
_ENDINGS = {
    "length": _CUT_OFF,
    "max_tokens": _CUT_OFF,
    "pause_turn": Null.CUT_OFF.because("the provider paused the reply"),
    "content_filter": _REFUSED,
    "refusal": _REFUSED,
    "model_context_window_exceeded": Null.TOO_LONG.because(
        f"the prompt and reply filled the model's context. Use a model with a longer one, or {SHORTEN}."
    ),
    "schema_enforcement_failed": Null.FAILED.because("the provider could not keep the reply to its schema"),
}
# Servers that break off a reply give one of these, and answer 200 all the same.
_BROKEN = ("error", "abort", "insufficient_system_resource")


class MalformedReply(ValueError):
    """The body is not an answer in the provider's protocol."""


def path_of(call: Call) -> str:
    if call.embeds:
        return "/embeddings"
    return "/v1/messages" if call.endpoint.provider.protocol == "anthropic" else "/chat/completions"


def body_of(call: Call) -> dict[str, Any]:
    body = {"model": call.endpoint.model, **call.options}
    if call.embeds:
        return {**body, "input": [message.content for message in call.messages]}
    anthropic = call.endpoint.provider.protocol == "anthropic"
    # OpenRouter passes cache markers on to Anthropic, which caches nothing without them.
    marks = anthropic or (call.endpoint.hosted and call.endpoint.model.startswith("anthropic/"))
    system = [message.content for message in call.messages if anthropic and message.role == "system"]
    turns = [message for message in call.messages if not (anthropic and message.role == "system")]
    body["messages"] = [{"role": turn.role, "content": _content(turn, marks)} for turn in turns]
    return {**body, "system": "\n\n".join(system)} if system else body


def _content(message: Message, marks: bool) -> str | list[dict[str, Any]]:
    if not (marks and message.shared):
        return message.content
    return [
        {"type": "text", "text": message.shared, "cache_control": {"type": "ephemeral"}},
        {"type": "text", "text": message.text},
    ]


def reply_of(call: Call, body: Any) -> Reply:
    """The reply in a successful response's JSON."""
    try:
        if call.embeds:
            return _embeddings(call, body)
        reply = _anthropic(body) if call.endpoint.provider.protocol == "anthropic" else _openai(body)
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError) as error:
        raise MalformedReply("the server's reply holds no answer") from error
    if not reply.input_tokens:
        # A server that reports no usage must not make its calls look free.
        return replace(
            reply, input_tokens=estimate_tokens(call.text), output_tokens=estimate_tokens(reply.text)
        )
    if was_cut(call.text, reply.input_tokens, hosted=call.endpoint.hosted, ollama=call.endpoint.is_ollama):
        detail = (
            f"the server cut the prompt to {reply.input_tokens} tokens. "
            f"Raise its context length (Ollama: OLLAMA_CONTEXT_LENGTH), or {SHORTEN}."
        )
        return replace(reply, text="", error=Null.TOO_LONG.because(detail))
    return reply


def _openai(body: Any) -> Reply:
    choice = body["choices"][0]
    message, ending = choice["message"], choice.get("finish_reason")
    if ending in _BROKEN or choice.get("error"):
        raise ValueError(ending)
    usage = body.get("usage") or {}
    details = usage.get("prompt_tokens_details") or {}
    read = _count(usage, "prompt_tokens")
    # A judge whose options force a tool gives its verdict as that tool's arguments.
    arguments = [call["function"]["arguments"] for call in message.get("tool_calls") or ()]
    cached = min(read, _count(details, "cached_tokens"))
    return Reply(
        # `reasoning` and `reasoning_content` are the model's drafts, and never its verdict.
        text="\n".join([_text(message.get("refusal") or message.get("content")), *arguments]).strip("\n"),
        error=_REFUSED if message.get("refusal") else _ENDINGS.get(ending),
        input_tokens=read,
        cached_tokens=cached,
        cache_write_tokens=min(read - cached, _count(details, "cache_write_tokens")),
        # Gemini bills thinking as output, and counts it only in the total.
        output_tokens=max(_count(usage, "completion_tokens"), _count(usage, "total_tokens") - read),
    )


def _anthropic(body: Any) -> Reply:
    usage = body.get("usage") or {}
    cached, written = _count(usage, "cache_read_input_tokens"), _count(usage, "cache_creation_input_tokens")
    error = _ENDINGS.get(body.get("stop_reason"))
    if not body["content"] and not error:
        raise ValueError("no content")
    return Reply(
        text=_text(body["content"]),
        error=error,
        input_tokens=_count(usage, "input_tokens") + cached + written,
        cached_tokens=cached,
        cache_write_tokens=written,
        output_tokens=_count(usage, "output_tokens"),
    )


def _embeddings(call: Call, body: Any) -> Reply:
    rows = sorted(body["data"], key=lambda row: row.get("index") or 0)
    vectors = [[float(number) for number in row["embedding"]] for row in rows]
    if len(vectors) != len(call.messages) or not all(vectors):
        raise ValueError("a vector is missing")
    tokens = _count(body.get("usage") or {}, "prompt_tokens") or estimate_tokens(call.text)
    return Reply(json.dumps(vectors), input_tokens=tokens)


def _text(content: Any) -> str:
    if isinstance(content, str | None):
        return content or ""
    said = "".join(block["text"] for block in content if block.get("type") == "text")
    arguments = [json.dumps(block["input"]) for block in content if block.get("type") == "tool_use"]
    return "\n".join([said, *arguments]).strip("\n")


def _count(usage: Any, name: str) -> int:
    return max(0, int(usage.get(name) or 0))
