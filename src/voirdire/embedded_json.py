"""Finding the JSON that a model has put among its prose."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

# Strict enough that braces in prose, code and LaTeX are passed over.
_KEYED_OBJECT = re.compile(r"""(?:\[\s*)?\{\s*(?:"[^"\n]{0,300}"|'[^'\n]{0,300}'|[A-Za-z_]{2,30})\s*:""")
_OBJECT_OR_LIST = re.compile(r"""\{\s*["'}]|\{\s*\w+\s*:|\[\s*[\]\[{"]""")
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|[{}\[\]]', re.DOTALL)
_BRACKET = re.compile(r"[{}\[\]]")
# Each one costs a scan to the end of the reply.
_MOST_UNCLOSED = 5
# Repair is slow on long input, and no sound reply that needs it is longer.
_LONGEST_REPAIRED = 100_000


class JsonSpan(NamedTuple):
    start: int
    end: int
    closed: bool  # its brackets balance


def encodable(text: str) -> str:
    """Return `text` without the halves of surrogate pairs that JSON can spell, and no table or file hold."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def json_spans(text: str, opening: re.Pattern[str] = _KEYED_OBJECT) -> Iterator[JsonSpan]:
    """Yield where the outermost JSON values stand: by default, objects and lists of objects."""
    position = unclosed = 0
    while found := opening.search(text, position):
        start = found.start()
        end = _closing(text, start, _TOKEN) or _closing(text, start, _BRACKET)
        if end is None:
            # A fragment within a sentence is being talked about. On a line of its own it is the reply.
            unclosed += 1
            in_sentence = text[text.rfind("\n", 0, start) + 1 : start].strip() and unclosed < _MOST_UNCLOSED
            line_end = text.find("\n", found.end())
            position = line_end if in_sentence and line_end > 0 else len(text)
        else:
            position = end
        yield JsonSpan(start, position, end is not None)


def json_values(reply: str) -> Iterator[Any]:
    """Yield the JSON objects and lists in a reply. From where one is broken, the rest is repaired.

    Repair guesses, so verdicts are not read this way. A writer's `Answer` has already lost its thinking.
    """
    for start, end, _ in json_spans(reply, _OBJECT_OR_LIST):
        try:
            value = _encodable_value(json.loads(reply[start:end], strict=False))
        except (ValueError, RecursionError):
            from json_repair import loads

            try:
                value = _encodable_value(loads(reply[start:].rstrip()[:_LONGEST_REPAIRED]))
            except Exception:  # The library names no errors, and its input may be anything.
                return
            yield value
            return
        yield value


def _encodable_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {encodable(str(key)): _encodable_value(part) for key, part in value.items()}
    if isinstance(value, list):
        return [_encodable_value(part) for part in value]
    return encodable(value) if isinstance(value, str) else value


def _closing(text: str, start: int, tokens: re.Pattern[str]) -> int | None:
    depth = 0
    for token in tokens.finditer(text, start):
        depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
        if depth == 0:
            return token.end()
    return None
