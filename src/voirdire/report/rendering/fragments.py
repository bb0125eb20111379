"""The one way from users' text to HTML: escaping it, naming invisible characters and marking quotations."""

import html
import re
from array import array
from collections.abc import Iterator, Sequence
from itertools import groupby


class Tag(str):
    """HTML of our own. Any other string among `Fragments` is a user's text."""

    __slots__ = ()


Fragments = list[str]

# Controls, and Unicode's default-ignorable code points, which take in the direction marks and the tags.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f"
    "\u2028-\u202e\u2060-\u206f\u3164\ud800-\udfff\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\ufffe\uffff"
    "\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]+"
)
# These shape an emoji or a word of Persian or Hindi, where they follow a character of such a script.
_SHAPING = ("\u200c", "\u200d", "\ufe0f", "\ufe0f\u200d")
_FIRST_SHAPED = "\u0600"
# What may differ between a quotation and its source: spacing, escapes, quotation marks and Markdown's marks.
_LOOSE = re.compile(r"\\[nt]|^>+|[\s\\*_`#|~\"'“”‘’]+", re.MULTILINE)
_ELLIPSIS = re.compile(r"\[?(?:\.\.\.|…)\]?")
_BULLET = re.compile(r"^[ \t]*(?:[-+]|\d+[.)])[ \t]", re.MULTILINE)
_SHORTEST_PIECE = 8


def verbatim(fragments: Fragments) -> Fragments:
    return [Tag('<div class="vt-code">'), *fragments, Tag("</div>")]


def escaped(text: str) -> str:
    """Return `text` as HTML, with each invisible character shown as its code point."""
    return _INVISIBLE.sub(_code_points, html.escape(text, quote=False))


def _code_points(run: re.Match[str]) -> str:
    before, after = run.string[run.start() - 1 : run.start()], run.string[run.end() : run.end() + 1]
    if run[0] in _SHAPING and before >= _FIRST_SHAPED and (run[0] == "\ufe0f" or after >= _FIRST_SHAPED):
        return run[0]
    repeats = ((ord(character), len(list(same))) for character, same in groupby(run[0]))
    names = " ".join(f"U+{point:04X}" + f"×{count}" * (count > 1) for point, count in repeats)
    return f'<span class="vt-char">{names}</span>'


def _squashed(text: str) -> str:
    # One letter grows in lower case, which would shift every offset after it.
    return _LOOSE.sub("", text).replace("İ", "i").lower()


class Quotes:
    """Finds a judge's quotations in a text."""

    def __init__(self, evidence: Sequence[str]) -> None:
        wholes = {form for quote in evidence for form in (quote, _BULLET.sub("", quote))}
        pieces = {_squashed(piece) for whole in wholes for piece in _ELLIPSIS.split(whole)}
        self.needles = {*map(_squashed, wholes), *(p for p in pieces if len(p) >= _SHORTEST_PIECE)} - {""}

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Return where the quotations start and end, in order and without overlap."""
        squashed = _squashed(text) if self.needles else ""
        present = [needle for needle in self.needles if needle in squashed]
        if not present:
            return []
        offsets = array("L", _kept_offsets(text))
        found = sorted(
            (offsets[match.start()], offsets[match.end() - 1] + 1)
            for needle in present
            for match in re.finditer(re.escape(needle), squashed)
        )
        spans: list[tuple[int, int]] = []
        for start, end in found:
            if end - start < _SHORTEST_PIECE and (_inside_word(text, start) or _inside_word(text, end)):
                continue
            if spans and start <= spans[-1][1]:
                spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
            else:
                spans.append((start, end))
        return spans


def _kept_offsets(text: str) -> Iterator[int]:
    start = 0
    for loose in _LOOSE.finditer(text):
        yield from range(start, loose.start())
        start = loose.end()
    yield from range(start, len(text))


def _inside_word(text: str, offset: int) -> bool:
    around = text[max(offset - 1, 0) : offset + 1]
    return len(around) == 2 and around.isascii() and around.isalnum()


def to_html(fragments: Fragments, quotes: Quotes) -> str:
    """Join the fragments. A quotation that crosses tags is marked piece by piece."""
    spans = quotes.spans("".join(" " if isinstance(f, Tag) else f for f in fragments))[::-1]
    written, offset = [], 0
    for fragment in fragments:
        if isinstance(fragment, Tag):
            written.append(str(fragment))
            offset += 1
            continue
        done = 0
        while spans and spans[-1][0] < offset + len(fragment):
            start, end = max(spans[-1][0] - offset, 0), spans[-1][1] - offset
            written += [escaped(fragment[done:start]), f"<mark>{escaped(fragment[start:end])}</mark>"]
            done = end
            if end > len(fragment):
                break
            spans.pop()
        written.append(escaped(fragment[done:]))
        offset += len(fragment)
    return "".join(written)
