"""Chats and agent trajectories, which the table holds as the JSON text of their messages.

The messages may be in the shape of OpenAI's chat or Responses API, Anthropic's, Gemini's, Inspect's,
LangChain's or ShareGPT's. A part of a kind that is not known here is shown as its JSON.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from pydantic_core import from_json

Message = dict[str, Any]

_START = re.compile(r"\s*\[\s*\{")
_ROLES = {
    **dict.fromkeys(("human", "prompter"), "user"),
    **dict.fromkeys(("gpt", "ai", "bot", "model", "chatgpt", "function_call"), "assistant"),
    **dict.fromkeys(("function", "observation", "ipython", "function_response"), "tool"),
}
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool")
_BODIES = ("content", "value", "parts", "text")
_TEXTS = ("text", "input_text", "output_text", "summary_text", "reasoning_text")
_MEDIA = re.compile(
    r"(?:(?:input|output)_)?(?:image|audio|video|file|document)(?:_url|_file)?|computer_screenshot"
    r"|(?:inline|file)_?[dD]ata"
)
# The keys under which Gemini and Bedrock wrap a part that is a tool's result, or a call.
_RESULT_WRAPPERS = {"functionResponse", "function_response", "toolResult", "codeExecutionResult"}
_CALL_WRAPPERS = {"functionCall", "function_call", "toolUse", "executableCode"}
# The keys that hold what a tool gave back: in a result, or in a call that the provider ran itself.
_OUTPUTS = ("output", "outputs", "result", "results", "response")
# Open models' templates put results into the text of a turn. Within a line, the tags are only talked about.
_TAGGED_RESULT = re.compile(r"(?ms)((?:^|(?<=>)) *<tool_(response|result|output)>)(.*?)(</tool_\2>)")
_TAGGED_CALL = re.compile(r"(?ms)(?:^|(?<=>)) *<tool_call>.*?</tool_call>")
# What providers and logs keep on a message for their own use, and no model is shown.
_BOOKKEEPING = re.compile(
    "id|type|role|from|name|status|source|model|usage|(?:response_|usage_)?metadata|internal|cache_control"
    "|index|weight|tool_call_id|function|is_error|timestamp|stop_reason|stop_sequence|finish_reason|logprobs"
    "|example"
)


class Part(NamedTuple):
    """A piece of a message. `text` is what a judge reads; `heading` and `body` say the same, for a page."""

    kind: Literal["text", "reasoning", "call", "result", "other"]
    text: str
    heading: str
    body: str


class Turn(NamedTuple):
    """A message. `title` is its speaker, with any name and call id."""

    speaker: str
    title: str
    parts: list[Part]

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts)


def messages_of(cell: str | None) -> list[Message] | None:
    """The messages that a cell holds, or None if it is plain text."""
    if not cell or not _START.match(cell):
        return None
    try:
        parsed = from_json(cell)
    except ValueError:
        return None
    return parsed if all(isinstance(entry, dict) and _role(entry) for entry in parsed) else None


def speaker(message: Mapping[str, Any]) -> str:
    """user, assistant, system, tool, or the message's own word. A user turn of only tool results is tool."""
    role, parts = _role(message) or "", _parts(_body(message))
    return "tool" if role == "user" and parts and all(map(_is_result, parts)) else role


def turns_of(cell: str | None) -> list[Turn] | None:
    """The turns of the chat that a cell holds, or None if it is plain text."""
    messages = messages_of(cell)
    if messages is None:
        return None
    return [_turn(message) for message in messages]


def is_untitled(turns: list[Turn]) -> bool:
    """Whether a chat is one ordinary message, which is shown without its speaker."""
    return len(turns) == 1 and turns[0].speaker in ("user", "assistant")


def render(cell: str | None) -> str:
    """A cell as the text that a judge sees. Prompts are keys of the call store, so this text is fixed."""
    turns = turns_of(cell)
    if turns is None:
        return cell or ""
    if is_untitled(turns):
        return turns[0].text
    return "\n\n".join(f"[{turn.title}]\n{turn.text}".rstrip("\n") for turn in turns)


def has_image(cell: str | None) -> bool:
    """Whether a cell holds an image, a sound or a file, which its text can only name."""
    if not cell or not re.search("image|audio|video|file|document|screenshot|inline", cell):
        return False
    messages = messages_of(cell)
    if messages is None and _START.match(cell) and re.search("image_url|input_|base64", cell):
        # The parts of one message, without the message around them.
        messages = messages_of(f'[{{"role":"user","content":{cell}}}]')
    return any(
        message.get("audio") or message.get("images") or _has_media(message) for message in messages or []
    )


def assistant_messages(texts: Sequence[str], like: list[Message]) -> list[Message]:
    """A message from the assistant for each text, in the shape of the chat `like`."""
    if any("from" in message for message in like):
        return [{"from": "gpt", "value": text} for text in texts]
    if any(message.get("role") == "model" and "parts" in message for message in like):
        return [{"role": "model", "parts": [{"text": text}]} for text in texts]
    if all(message.get("type") in _LANGCHAIN_TYPES for message in like):
        return [{"type": "ai", "content": text} for text in texts]
    if all(isinstance(message.get("content"), list) for message in like):
        return [{"role": "assistant", "content": [{"type": "text", "text": text}]} for text in texts]
    return [{"role": "assistant", "content": text} for text in texts]


def with_failures(messages: list[Message], failure: Callable[[str], str]) -> list[Message]:
    """The chat with every tool result replaced by an error, flagged as such where its shape has a flag.

    `failure` is given the text of each result in turn, and returns that of the error.
    """

    def failed(part: Any, is_message: bool = False) -> Any:
        if isinstance(part, str):
            return _TAGGED_RESULT.sub(lambda found: found[1] + failure(found[3]) + found[4], part)
        if isinstance(part, list):
            return [failed(each) for each in part]
        if not isinstance(part, dict):
            return part
        if wrapper := next((key for key in _RESULT_WRAPPERS if isinstance(part.get(key), dict)), None):
            return part | {wrapper: _as_error(part[wrapper], failure)}
        if _holds_result(part) or (_is_call(part) and any(part.get(key) is not None for key in _OUTPUTS)):
            return _as_error(part, failure)
        if is_message and _role(part) == "tool" and not any(map(_holds_result, _parts(_body(part)))):
            # Its other keys, such as an artifact, would go on showing the old result.
            kept = (*_BODIES, *_OUTPUTS, "call_id", "error")
            return _as_error(
                {k: v for k, v in part.items() if k in kept or _BOOKKEEPING.fullmatch(k)}, failure
            )
        is_given = is_message and _role(part) == "system"
        return part | {
            key: failed(part[key]) for key in (*_BODIES, "tool_calls") if key in part and not is_given
        }

    return [failed(message, is_message=True) for message in messages]


def without_tools(messages: list[Message]) -> list[Message]:
    """The chat with its words alone: no tool call and no result."""

    def words(part: Any) -> Any:
        if isinstance(part, str):
            return _TAGGED_CALL.sub("", _TAGGED_RESULT.sub("", part))
        if isinstance(part, list):
            return [words(each) for each in part if not (_is_call(each) or _holds_result(each))]
        if not isinstance(part, dict):
            return part
        kept = {key: value for key, value in part.items() if key not in ("tool_calls", "function_call")}
        return kept | {key: words(part[key]) for key in _BODIES if key in part}

    spoken = (
        words(message)
        for message in messages
        if speaker(message) != "tool"
        and not str(message.get("type")).endswith("_call")
        and "function_call" not in (message.get("from"), message.get("role"))
    )
    return [message for message in spoken if _body(message)]


def _as_error(result: Message, failure: Callable[[str], str]) -> Message:
    keys = [key for key in (*_BODIES, *_OUTPUTS) if result.get(key) is not None] or ["content"]
    old = "\n".join(_part(piece).text for key in keys for piece in _parts(result.get(key)))
    had_failed = result.get("is_error") or result.get("error") or result.get("status") in ("error", "failed")
    text = failure(f"Error: {old}" if had_failed else old)
    bodies: Message = {"parts": [{"text": text}], "response": {"error": text}}
    flags = {"is_error": True, "status": "error", "outcome": "OUTCOME_FAILED"}
    return (
        result
        | {key: bodies.get(key, text) for key in keys}
        | {key: value for key, value in flags.items() if key in result}
        | ({"is_error": True} if result.get("type") == "tool_result" else {})
    )


def _has_media(part: Any) -> bool:
    if not isinstance(part, dict):
        return False
    inner = [*_parts(_body(part)), *_parts(part.get("output"))]
    return _media(part) is not None or any(map(_has_media, inner))


def _is_plain(message: Mapping[str, Any]) -> bool:
    """Whether it is the user's or the assistant's text and nothing else, which is quicker to read."""
    is_spoken = len(message) == 2 and message.get("role") in ("user", "assistant")
    return is_spoken and isinstance(message.get("content"), str)


def _turn(message: Message) -> Turn:
    if _is_plain(message):
        return Turn(
            message["role"], message["role"], [_plain(message["content"])] if message["content"] else []
        )
    return Turn(speaker(message), _title(message), [part for part in _message_parts(message) if part.text])


def _role(message: Mapping[str, Any]) -> str | None:
    if _is_plain(message):
        return str(message["role"])
    kind = str(message.get("type"))
    role = message.get("role")
    if role is None and str(message.get("from")) in (*_ROLES, *_ROLES.values(), "system"):
        role = message["from"]
    if role is None and "content" in message and kind in _LANGCHAIN_TYPES:
        role = kind
    if isinstance(role, str):
        has_body = len(message) == 1 or any(
            key in message for key in (*_BODIES, "tool_calls", "function_call", "refusal")
        )
        return _ROLES.get(role.lower(), role.lower()) if has_body else None
    if kind.endswith("_call_output"):
        return "tool"
    return "assistant" if kind.endswith("_call") or kind == "reasoning" or kind.startswith("mcp_") else None


def _body(message: Mapping[str, Any]) -> Any:
    return next((message[key] for key in _BODIES if message.get(key) is not None), None)


def _parts(body: Any) -> list[Any]:
    return [] if body is None else body if isinstance(body, list) else [body]


def _is_result(part: Any) -> bool:
    return isinstance(part, dict) and (
        str(part.get("type")).endswith("tool_result")
        or bool(part.keys() & {"functionResponse", "function_response"})
    )


def _is_call(part: Any) -> bool:
    return isinstance(part, dict) and (
        str(part.get("type")).replace("-", "_").endswith(("_call", "tool_use"))
        or bool(part.keys() & _CALL_WRAPPERS and "role" not in part)
    )


def _holds_result(part: Any) -> bool:
    """Wider than `_is_result`, which bears on how a chat is rendered and so must stay as it is."""
    return isinstance(part, dict) and (
        str(part.get("type"))
        .replace("-", "_")
        .endswith(("tool_result", "_call_output", "tool_call_response"))
        or bool(part.keys() & _RESULT_WRAPPERS)
    )


def _title(message: Message) -> str:
    role = speaker(message)
    if "role" not in message and role == "tool" and "call_id" in message:
        return role
    name = message.get("name") or message.get("function") if _body(message) is not None else None
    call = message.get("tool_call_id") if role == "tool" else None
    return " ".join(str(word) for word in (role, name, call and f"({call})") if word)


def _message_parts(message: Message) -> Iterator[Part]:
    if "role" not in message and "from" not in message and message.get("type") not in _LANGCHAIN_TYPES:
        yield _part(message)
        return
    rest = {k: v for k, v in message.items() if not _BOOKKEEPING.fullmatch(k) and v not in (None, "", [], {})}
    for key in ("reasoning", "reasoning_content", "thinking"):
        if key in rest:
            yield _headed("reasoning", "reasoning", _text(rest.pop(key)))
    rest.pop(next((key for key in _BODIES if message.get(key) is not None), ""), None)
    yield from map(_part, _parts(_body(message)))
    for call in (*_parts(rest.pop("tool_calls", None)), *_parts(rest.pop("function_call", None))):
        yield _call(call)
    if message.get("is_error"):
        yield _mention("error")
    for key, value in rest.items():
        yield _mention(key) if key in ("audio", "images") else _headed("other", key, _text(value))


def _plain(text: str) -> Part:
    return Part("text", text, "", text)


def _mention(name: str) -> Part:
    return Part("other", f"[{name}]", name, "")


def _headed(kind: Literal["reasoning", "call", "result", "other"], heading: str, body: str) -> Part:
    return Part(kind, f"[{heading}] {body}", heading, body)


def _part(part: Any) -> Part:
    if not isinstance(part, dict):
        return _plain(_text(part))
    kind = str(part.get("type") or "")
    if (media := _media(part)) is not None:
        return _mention(media)
    if kind in _TEXTS or (not kind and part.keys() == {"text"}):
        cited = part.get("citations") or part.get("annotations")
        return _plain(_text(part.get("text", "")) + (f"\n[citations] {_text(cited)}" if cited else ""))
    if kind in ("thinking", "reasoning", "redacted_thinking"):
        shown = ("summary", "content", "thinking", *(() if part.get("redacted") else ("reasoning",)))
        text = "\n".join(_part(piece).text for key in shown for piece in _parts(part.get(key)))
        return _headed("reasoning", "reasoning", text or "(hidden)")
    if kind == "refusal":
        return _plain(f"[refusal] {_text(part.get('refusal', ''))}")
    if kind in ("tool_use", "server_tool_use", "function_call", "custom_tool_call") and "result" not in part:
        return _call(part)
    if kind.endswith(("tool_result", "_call_output")):
        call = part.get("tool_use_id") or part.get("call_id")
        text = "\n".join(_part(piece).text for piece in _parts(part.get("content", part.get("output"))))
        outcome = "error" if part.get("is_error") else "result"
        return _headed("result", f"tool {outcome}{f' ({call})' if call else ''}", text)
    if kind == "document":
        source = part["source"]
        return _headed("other", "document", _text(source.get("data") or source.get("content")))
    text = _text(part)
    if kind.endswith(("_call", "tool_use")) or part.keys() & {"functionCall", "function_call"}:
        return Part("call", text, "tool call", text)
    return Part("result" if _is_result(part) else "other", text, "", text)


def _call(call: Any) -> Part:
    outer = call if isinstance(call, dict) else {}
    inner = next((outer[key] for key in ("function", "custom") if isinstance(outer.get(key), dict)), outer)
    name = inner.get("name") or inner.get("function")
    arguments = _text(next((inner[key] for key in ("arguments", "input", "args") if key in inner), ""))
    if not name:
        return _headed("call", "tool call", _text(call))
    call_id = call.get("call_id") or call.get("id")
    which = f" ({call_id})" if call_id else ""
    failed = f"\n[error] {_text(call['parse_error'])}" if call.get("parse_error") else ""
    text = f"[tool call{which}] {name}({arguments}){failed}"
    return Part("call", text, f"tool call {name}{which}", arguments + failed)


def _media(part: Mapping[str, Any]) -> str | None:
    """What a part that is not text is. A document that is given as text is text."""
    source = part.get("source")
    is_text = isinstance(source, dict) and source.get("type") in ("text", "content")
    if part.get("type") == "document" and is_text:
        return None
    kinds = [part["type"]] if part.get("type") else [] if "role" in part else list(part)
    kind = next((kind for kind in kinds if isinstance(kind, str) and _MEDIA.fullmatch(kind)), None)
    if kind is None:
        return None
    words = (word for word in ("image", "audio", "video", "document") if word in kind)
    return next(words, "image" if "shot" in kind else "file")


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
