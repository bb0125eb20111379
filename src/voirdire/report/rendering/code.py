"""Source code, JSON and the arguments of tool calls."""

import json
import re
from functools import cache
from itertools import groupby
from typing import Any

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, String

from voirdire.report.rendering.fragments import Fragments, Tag, verbatim

# Lexers are regular expressions, and some take minutes on odd input. So a text may choose only among these,
# and only so much of it is coloured.
_LEXERS = {
    name: names.split()[0]
    for names in (
        "python py python3", "bash sh shell zsh", "javascript js jsx mjs", "typescript ts tsx", "json jsonl",
        "c h", "cpp c++ cc hpp", "java", "csharp cs c#", "go golang", "rust rs", "ruby rb", "php",
        "kotlin kt", "swift", "sql", "r", "html", "xml svg", "css", "yaml yml", "toml", "diff patch", "lua",
    )
    for name in names.split()
}  # fmt: skip
_LONGEST_BLOCK = 12_000
_MOST_LINES = 400
_MOST_PER_CELL = 40_000
_AWKWARD = re.compile(r"^.{400}|\s{120}|\r|\ufeff", re.MULTILINE)
_COLOURS = (
    (Comment, "c"),
    (Keyword, "k"),
    (Name.Tag, "k"),
    (String, "s"),
    (Generic.Inserted, "s"),
    (Generic.Deleted, "d"),
    (Number, "n"),
    (Name.Function, "f"),
    (Name.Class, "f"),
    (Name.Builtin, "f"),
)

_PYTHON_LINE = re.compile(
    r"\s*(?:(?:async )?def \w+\(|class \w+[(:]|import [\w.]+(?: as \w+)?$|from [\w.]+ import )"
)
_CODE_LINE = re.compile(
    r"\s*(?:(?:if|elif|else|for|while|try|except|with)\b.*:$|return\b|#include\b|[\w.\[\]]+ [-+*]?= "
    r"|[\w.]+\(.*\)$)|.*(?:[{}]|[\])];)$"
)
_ARGUMENT_LANGUAGES = {"command": "bash", "cmd": "bash", "sql": "sql", "patch": "diff", "diff": "diff"}
_PATH_ARGUMENTS = ("path", "file_path", "filename", "file")
_DEEPEST_JSON = 24
_WIDEST_JSON = 80


class Highlighter:
    """Colours the code of one cell, until its allowance is spent."""

    def __init__(self) -> None:
        self.left = _MOST_PER_CELL

    def highlight(self, code: str, language: str) -> Fragments:
        name = _LEXERS.get(language.lower())
        is_long = len(code) > min(self.left, _LONGEST_BLOCK) or code.count("\n") > _MOST_LINES
        if name is None or is_long or _AWKWARD.search(code):
            return [code]
        self.left -= len(code)
        fragments: Fragments = []
        # Lexers end a comment only at a line break.
        for colour, tokens in groupby(_lexer(name).get_tokens(code + "\n"), lambda token: _colour(token[0])):
            text = "".join(text for _, text in tokens)
            fragments += [Tag(f'<i class="vt-{colour}">'), text, Tag("</i>")] if colour else [text]
        is_whole = "".join(f for f in fragments if not isinstance(f, Tag)) == code + "\n"
        return fragments if is_whole else [code]


@cache
def _lexer(name: str) -> Lexer:
    return get_lexer_by_name(name, stripnl=False, ensurenl=False)


@cache
def _colour(token: Any) -> str:
    return next((colour for kind, colour in _COLOURS if token in kind), "")


def unfenced_language(text: str) -> str | None:
    """Return the language of a text that is bare code ("" if it is not known), or None for any other."""
    if "```" in text:
        return None
    lines = [line.rstrip()[:200] for line in text.split("\n", 200)[:200] if line.strip()]
    python = sum(bool(_PYTHON_LINE.match(line)) for line in lines)
    code = python + sum(bool(_CODE_LINE.match(line)) for line in lines)
    if code < 2 or (code < 0.4 * len(lines) and not _PYTHON_LINE.match(lines[0])):
        return None
    return "python" if python else ""


class _Object(list[tuple[str, Any]]):
    """A JSON object that keeps repeated keys."""


class _Number(str):
    """A JSON number as it was written."""

    __slots__ = ()


def _parse(text: str) -> list[Any] | None:
    if text.lstrip()[:1] not in ("{", "["):
        return None
    try:
        parsed: list[Any] = json.loads(
            text, object_pairs_hook=_Object, parse_int=_Number, parse_float=_Number, parse_constant=_Number
        )
    except (ValueError, RecursionError):
        return None
    level = [parsed]
    for _ in range(_DEEPEST_JSON):
        values = [entry[1] if isinstance(each, _Object) else entry for each in level for entry in each]
        level = [value for value in values if isinstance(value, list)]
    return None if level else parsed


def _indented(value: Any, indent: str = "") -> str:
    """Return JSON laid out for reading, with the escapes in its strings undone."""
    if not isinstance(value, list):
        if isinstance(value, str):
            return value if isinstance(value, _Number) else f'"{value}"'
        return json.dumps(value)
    inner = indent + "  "
    if isinstance(value, _Object):
        (opening, closing), entries = "{}", [f'"{key}": {_indented(each, inner)}' for key, each in value]
    else:
        (opening, closing), entries = "[]", [_indented(each, inner) for each in value]
    line = ", ".join(entries)
    if len(line) <= _WIDEST_JSON and "\n" not in line:
        return opening + line + closing
    return f"{opening}\n{inner}" + f",\n{inner}".join(entries) + f"\n{indent}{closing}"


def json_view(text: str) -> Fragments | None:
    """Return a JSON object or list laid out for reading, or None if the text is none or needs no layout."""
    parsed = _parse(text)
    return None if parsed is None or (shown := _indented(parsed)) == text else verbatim([shown])


def arguments_view(text: str, highlighter: Highlighter) -> Fragments | None:
    """Return a tool call's arguments by name, with real line breaks."""
    arguments = _parse(text)
    if arguments is None and "\\n" in text and text.startswith("{"):
        # JSON that was cut off, or is otherwise broken.
        return verbatim([re.sub(r"\\.", lambda escape: "\n" if escape[0] == "\\n" else escape[0], text)])
    if not isinstance(arguments, _Object) or not arguments:
        return json_view(text)
    path = next((value for name, value in arguments if name in _PATH_ARGUMENTS), "")
    suffix = path.rpartition(".")[2] if isinstance(path, str) else ""
    fragments: Fragments = [Tag("<dl>")]
    for name, value in arguments:
        shown = [_indented(value)]
        # A string keeps its quotes where it could be taken for a number or for nothing.
        if type(value) is str and value.strip() and not re.fullmatch(r"[-\d.]+|true|false|null", value):
            language = _ARGUMENT_LANGUAGES.get(name) or (
                "\n" in value and (suffix or unfenced_language(value))
            )
            shown = highlighter.highlight(value, language or "")
        look = ' class="vt-wide"' if isinstance(value, str) and "\n" in value else ""
        fragments += [Tag("<dt>"), f"{name}:", Tag(f"</dt><dd{look}>"), *shown, Tag("</dd>")]
    return [*fragments, Tag("</dl>")]
