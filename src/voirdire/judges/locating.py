"""Where in a reply each verdict stands, and the confidence that the reply states for it."""

import re
from collections.abc import Sequence

from voirdire.judges.replies import Reading, ReplyReader, after_thinking
from voirdire.judges.statements import Passage
from voirdire.table.case import Case
from voirdire.table.scale import as_number, tidy

Span = tuple[int, int]
_OPPOSITES = {"true": "false", "false": "true", "met": "unmet"}
_STATED = re.compile(
    r"\b(?:confidence|certainty)(?:[ _](?:level|score))?(?:[ _#]*(?P<number>\d{1,3})(?=[*_\"' ]*[:=]))?"
    r"(?: ?\([^()\n]{0,30}\))?[*_\"' ]*(?:[:：=>]|is\b|of\b)[\s*_\"'\[<~≈]*"
    r"(?P<figure>[-−]?(?:\d+(?:[.,]\d+)?|\.\d+)(?:e-?\d+)?(?: ?(?:[%％]|percent|(?:/|out of) ?\d+))?)"
    r"(?![\d.]*\s?(?:[-–]|to|or) ?\d)"
    r"|(?P<percentage>\b\d+(?:\.\d+)? ?%) (?:confiden(?:t|ce)|sure|certain)\b(?! interval)",
    re.IGNORECASE,
)
_REASON = re.compile(r"\W*(?:evidence|quotes|reasoning|reason)[ \d*_]*:(?!.*\bverdict\b)", re.IGNORECASE)
_OWN_LEAD_IN = re.compile(r"(?:[.,;:(\[<|—–-]|\b(?:my|I am|I['’]m|with(?: a)?))[\s*_]*\Z", re.IGNORECASE)


def verdict_spans(
    reader: ReplyReader, reply: str, cases: Sequence[Case], readings: Sequence[Reading]
) -> list[Span | None]:
    """Return where the words of each verdict stand in `reply`; None where there is no verdict.

    The same words may also stand in the reasoning, in a quotation or for another criterion. The verdict's own
    are those that change what is read when they are changed, whatever form the reply has.
    """
    spans: list[Span | None] = []
    for index, reading in enumerate(readings):
        if reading.span or reading.result.value is None:
            spans.append(reading.span)
            continue
        # The likeliest come first, since each is a fresh reading: the last, or the next after the one before.
        found = _occurrences(reading.words, reply)
        after = max((span[1] for span in spans if span), default=0)
        found.sort(key=lambda span: -span[0] if len(cases) == 1 else (span[0] - after) % len(reply))
        spans.append(_own(reader, reply, cases, index, reading, found))
    return spans


def _occurrences(words: str, reply: str) -> list[Span]:
    # JSON may give a verdict under two keys, a score's top under another, and its own spelling of a number.
    first = words.split(" and ")[0].strip()
    for spelled in (words.strip(), first, first.partition("/")[0]):
        if not spelled:
            continue
        pattern = r"[*_`\s()]+".join(map(re.escape, spelled.split()))
        if as_number(spelled) is not None:
            pattern = rf"(?<!\d\.){pattern}{'0*' if '.' in spelled else ''}(?!\.\d)"
        # "a" is also English, and JSON's true was read as True.
        flags = re.IGNORECASE if len(spelled) > 1 else 0
        if found := list(re.finditer(rf"(?<![A-Za-z\d]){pattern}(?![A-Za-z\d])", reply, flags)):
            return [match.span() for match in found]
    return []


def _own(
    reader: ReplyReader, reply: str, cases: Sequence[Case], index: int, reading: Reading, found: list[Span]
) -> Span | None:
    if len(found) == 1:
        return found[0]
    contested = []
    for start, end in found:
        other = _other_verdict(reply[start:end], cases[index])
        changed = reader.readings(reply[:start] + other + reply[end:], cases)[index]
        if changed.words != reading.words and tidy(changed.words).startswith(tidy(other)):
            return start, end
        if changed.words != reading.words or changed.result.value != reading.result.value:
            contested.append((start, end))
    # A verdict that is given twice was decided the first time.
    return min(contested, default=None)


def _other_verdict(words: str, case: Case) -> str:
    if words[:1].isdigit():
        return ("2" if words[0] == "1" else "1") + words[1:]
    if case.scale == "pair":
        return "B" if re.match(r"(?i)(?:\w+ )?a\b", words) else "A"
    return _OPPOSITES.get(tidy(words), "met")


def stated_confidences(reply: str, cases: Sequence[Case], spans: Sequence[Span | None]) -> list[str | None]:
    """Return the figure that `reply` states as its confidence in each verdict, if it states just one."""
    passage = Passage(answer := after_thinking(reply) or "")
    offset = reply.rfind(answer)
    figures = [figure for figure in _STATED.finditer(answer) if _is_its_own(passage, figure)]
    chosen: list[re.Match[str] | None]
    if len(cases) == 1:
        chosen = [figures[-1] if figures else None]
    elif figures and all(figure["number"] for figure in figures):
        numbered = {int(figure["number"]): figure for figure in figures}
        chosen = [numbered.get(number) for number in range(1, len(cases) + 1)]
    else:
        # Each verdict has its figure after it, or each before it.
        placed = sorted(span for span in spans if span)
        is_each = len(placed) == len(figures) and _alternate(
            [start for start, _ in placed], [figure.start() + offset for figure in figures]
        )
        chosen = [figures[placed.index(span)] if span and is_each else None for span in spans]
    return [(figure["figure"] or figure["percentage"]) if figure else None for figure in chosen]


def _is_its_own(passage: Passage, figure: re.Match[str]) -> bool:
    """Whether the figure is a field of the reply or the judge's word on itself, and not part of a reason."""
    start = figure.start()
    if passage.prose[start] == "§":
        is_key = re.search(r"""[{,]\s*["']?\Z""", passage.text[max(0, start - 40) : start])
        return bool(is_key and figure["figure"])
    before = passage.line_before(start)
    if passage.is_quoted(start) or _REASON.match(before):
        return False
    return passage.starts_line(start) or figure[0][0].isupper() or bool(_OWN_LEAD_IN.search(before))


def _alternate(one: list[int], other: list[int]) -> bool:
    merged = sorted([*one, *other])
    return one in (merged[::2], merged[1::2])
