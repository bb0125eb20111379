"""Markdown that hides nothing.

Only the syntax that lays text out is read. HTML, links, images, reference definitions, entities and
backslashes stay as they were written, and a block that would lose anything else is shown as it stands.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from voirdire.report.rendering.code import Highlighter
from voirdire.report.rendering.fragments import Fragments, Tag, verbatim

# The parser's time grows faster than its input on some texts, so longer ones are shown plain.
_MOST_LINES = 6000
_LONGEST_PARAGRAPH = 5000
_MOST_MARKS = 30_000
_STEPS_PER_LINE = 12
_MOST_STEPS = 25_000

_INLINE_SYNTAX = re.compile(r"[*`]|~~|\b_")
_SYNTAX = re.compile(r"[ \t\n*_~`#>|:+=.)\\-]+")
_CELL_BORDER = re.compile(r"(?<!\\)\|")
_OPERAND = re.compile(r"[A-Za-z0-9)\]/]")


def _keep_backslash(state: StateInline, silent: bool) -> bool:
    """A backslash stops the next character from being syntax, and stays: it may be LaTeX's or a path's."""
    if state.src[state.pos] != "\\":
        return False
    pair = state.src[state.pos : min(state.pos + 2, state.posMax)]
    if not silent:
        state.pending += pair
    state.pos += len(pair)
    return True


class _TooSlowError(Exception):
    """The parser has used up its steps."""


def _count_step(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A rule that matches nothing. Quotes that alternate with other lines are scanned again and again."""
    state.env["steps"] -= 1
    if state.env["steps"] < 0:
        raise _TooSlowError
    return False


_BLOCKS = MarkdownIt("zero", {"maxNesting": 12}).enable(
    ["table", "code", "fence", "blockquote", "hr", "list", "heading"]
)
_BLOCKS.disable(["inline", "text_join"])
_BLOCKS.block.ruler.before("table", "count", _count_step, {"alt": ["paragraph", "blockquote", "list"]})
_INLINE = MarkdownIt("zero").enable(["escape", "backticks", "emphasis", "strikethrough"])
_INLINE.inline.ruler.at("escape", _keep_backslash)


def markdown_view(text: str, highlighter: Highlighter) -> Fragments | None:
    """Return `text` formatted, or None where it is best shown as it stands."""
    # The parser would replace a NUL or a carriage return.
    if "\0" in text or "\r" in text:
        return None
    lines = text.split("\n")
    if len(lines) > _MOST_LINES or sum(map(text.count, "*_~`|>")) > _MOST_MARKS or _too_many_cells(lines):
        return None
    try:
        tokens = _BLOCKS.parse(text, {"steps": min(_STEPS_PER_LINE * (len(lines) + 1), _MOST_STEPS)})
    except _TooSlowError:
        return None
    starts = [(i, token.map[0]) for i, token in enumerate(tokens) if token.level == 0 and token.map]
    fragments: Fragments = []
    for (first, top), (last, bottom) in pairwise([*starts, (len(tokens), len(lines))]):
        block, source = tokens[first:last], "\n".join(lines[top:bottom]).rstrip("\n")
        is_whole = _keeps_all(block, source) and not _has_surplus_cells(block, lines)
        fragments += _block(block, highlighter) if is_whole else verbatim([source])
    is_plain = all(f in ('<p dir="auto">', "</p>") for f in fragments if isinstance(f, Tag))
    return None if is_plain else fragments


def _too_many_cells(lines: Sequence[str]) -> bool:
    """Whether tables could grow huge, as the parser fills each short row up to the header's width."""
    cells = width = 0
    for line in lines:
        width = max(width, line.count("|")) if line.strip() else 0
        cells += width
    return cells > _MOST_MARKS


def _keeps_all(block: Sequence[Token], source: str) -> bool:
    kept = _SYNTAX.sub("", "".join(token.info + token.content for token in block))
    # An item that is only a number, as in "42.", is an answer and not a list.
    has_empty_item = any(a.type == "list_item_open" and b.nesting < 0 for a, b in pairwise(block))
    return kept == _SYNTAX.sub("", source) and not has_empty_item


def _has_surplus_cells(block: Sequence[Token], lines: Sequence[str]) -> bool:
    rows = [token for token in block if token.type in ("table_open", "tr_open")]
    width = 0
    for token in rows:
        line = lines[token.map[0]] if token.map else ""
        cells = len(_CELL_BORDER.split(line.strip(" \t>").removeprefix("|").removesuffix("|")))
        if token.type == "table_open":
            width = cells
        elif cells > width:
            return True
    return False


def _block(tokens: Sequence[Token], highlighter: Highlighter) -> Iterator[str]:
    for token in tokens:
        if token.type == "inline":
            yield from _inline(token.content)
        elif token.type in ("fence", "code_block"):
            info = token.info.strip()
            code = highlighter.highlight(token.content.removesuffix("\n"), info.partition(" ")[0])
            yield from verbatim([Tag("<small>"), info, Tag("</small>"), *code] if info else code)
        elif not token.hidden:
            yield Tag(_tag(token))


def _tag(token: Token) -> str:
    if token.type.startswith("heading"):
        # A response's headings are no part of the page's own outline.
        return f'<p class="vt-{token.tag}" dir="auto">' if token.nesting > 0 else "</p>"
    if token.tag == "table":
        return '<div class="vt-table"><table>' if token.nesting > 0 else "</table></div>"
    if token.nesting < 0:
        return f"</{token.tag}>"
    if token.tag == "li" and token.info:
        return f'<li value="{int(token.info)}">'
    if token.tag == "li" and token.markup == "+":
        return '<li class="vt-plus">'
    if alignment := str(token.attrs.get("style", "")).removeprefix("text-align:"):
        return f'<{token.tag} class="vt-{alignment}">'
    return f'<{token.tag} dir="auto">' if token.tag in ("p", "ul", "ol") else f"<{token.tag}>"


def _inline(text: str) -> Fragments:
    if len(text) > _LONGEST_PARAGRAPH or not _INLINE_SYNTAX.search(text):
        return [text]
    tokens = _INLINE.parseInline(text)[0].children or []
    fragments: Fragments = []
    opened: list[tuple[int, str]] = []
    for index, token in enumerate(tokens):
        if token.nesting > 0:
            opened.append((len(fragments), tokens[index - 1].content[-1:] if index else ""))
            fragments.append(token.markup)
        elif token.nesting < 0:
            start, before = opened.pop()
            after = tokens[index + 1].content[:1] if index + 1 < len(tokens) else ""
            # The marks in 2*3*4, x**2 + y**2, src/*/*.py and __init__ are not emphasis.
            if token.markup == "__" or _OPERAND.match(before) or (after.isascii() and after.isalnum()):
                fragments.append(token.markup)
            else:
                fragments[start] = Tag(f"<{token.tag}>")
                fragments.append(Tag(f"</{token.tag}>"))
        elif token.type == "code_inline":
            fragments += [Tag("<code>"), token.content, Tag("</code>")]
        else:
            fragments.append(token.content)
    return fragments
