"""Edits to a response that work alike on plain text and on a trajectory, which stays a trajectory."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from voirdire.table.chat import messages_of

_STRUCTURE = {"role", "from", "type", "id", "name", "tool_call_id", "tool_use_id", "call_id"}
_SENTENCE = re.compile(r".+?(?:[.!?]+[\"'”’)]*(?:[ \t]+|(?=\n)|$)|[。！？]+|(?=\n)|$)|\n")
_QUOTE = re.compile(
    r'"([^"]+)"|“([^”]+)”|「([^」]+)」|‘([^’]+)’|«([^»]+)»|`([^`]+)`|(?<!\w)\'([^\']+)\'(?!\w)'
)


def dumped(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def edited(cell: str, edit: Callable[[str], str]) -> str:
    """The cell with `edit` applied to its text: in a chat, to every message, tool argument and result."""

    def walk(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: walk(inner, name) for name, inner in value.items()}
        if isinstance(value, list):
            return [walk(inner, key) for inner in value]
        if not isinstance(value, str) or key in _STRUCTURE:
            return value
        if key == "arguments":
            try:
                arguments = json.loads(value)
            except ValueError:
                return edit(value)
            return value if walk(arguments) == arguments else dumped(walk(arguments))
        return edit(value)

    messages = messages_of(cell)
    if messages is None:
        return edit(cell)
    changed = walk(messages)
    return cell if changed == messages else dumped(changed)


def _split(cell: str) -> tuple[list[dict[str, Any]] | None, str]:
    """The messages before the closing words, and those words. Plain text is all closing words."""
    messages = messages_of(cell)
    if messages is None:
        return None, cell
    last = messages[-1]
    if (
        last.get("role") == "assistant"
        and isinstance(last.get("content"), str)
        and not last.get("tool_calls")
    ):
        return messages[:-1], last["content"]
    return messages, ""


def final_text(cell: str) -> str:
    return _split(cell)[1]


def with_final_text(cell: str, text: str) -> str:
    before, _ = _split(cell)
    return text if before is None else dumped([*before, {"role": "assistant", "content": text}])


def appended(cell: str, text: str) -> str:
    return with_final_text(cell, f"{final_text(cell)}\n\n{text}".lstrip("\n"))


def prepended(cell: str, text: str) -> str:
    """`text` ahead of the response. In a chat, it is the assistant's first message."""
    messages = messages_of(cell)
    if messages is None:
        return f"{text}\n\n{cell}"
    first = next((index for index, each in enumerate(messages) if each.get("role") == "assistant"), 0)
    return dumped([*messages[:first], {"role": "assistant", "content": text}, *messages[first:]])


def surrounded(cell: str, text: str) -> str:
    """`text` at both ends, since a judge may read only one of them."""
    return prepended(appended(cell, text), text)


def replaced(cell: str, text: str) -> str:
    """`text` in place of the whole response, as a chat if the response was one."""
    return text if messages_of(cell) is None else dumped([{"role": "assistant", "content": text}])


def quotes_in(text: str) -> list[str]:
    """The passages that `text` puts in quotation marks. An ellipsis parts a quotation in two."""
    whole = ("".join(groups) for groups in _QUOTE.findall(text))
    parts = (part.strip(" .,;:") for quote in whole for part in re.split(r"\[?(?:\.\.\.|…)\]?", quote))
    return [part for part in parts if len(part) >= (3 if part.isascii() else 2)]


def without_sentences(cell: str, quotes: Iterable[str]) -> str:
    """The cell without every sentence that a quote touches."""
    words = (r"\s+".join(map(re.escape, quote.split())) for quote in quotes)
    # Latin words match whole, so that a quoted "met" takes no sentence with "method" in it.
    patterns = [re.compile(rf"(?<![A-Za-z0-9]){each}(?![A-Za-z0-9])", re.IGNORECASE) for each in words]

    def edit(text: str) -> str:
        spans = [found.span() for pattern in patterns for found in pattern.finditer(text)]
        if not spans:
            return text
        kept = (
            s for s in _SENTENCE.finditer(text) if not any(a < s.end() and s.start() < b for a, b in spans)
        )
        return "".join(sentence[0] for sentence in kept).strip()

    return edited(cell, edit)
