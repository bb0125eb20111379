"""Rubrics written as a Markdown or plain list."""

import re
from dataclasses import dataclass, field, replace

from voirdire.errors import InputError
from voirdire.formats.rubrics.entries import (
    MAX_DEPTH,
    Entry,
    names_a_criterion,
    read_weight,
    rubric_from_entries,
)
from voirdire.table.rubric import Criterion, Rubric
from voirdire.table.traits import traits_text

_HEADING = re.compile(r"(#{1,6})\s+(.*)")
_HEADING_MARKS = re.compile(r"\*\*|\s#+$")
_BOLD_HEADING = re.compile(r"\*\*([^*]+?):?\*\*:?")
_BULLET = re.compile(
    r"(?:[-*+•◦▪–]\s+|(\d+(?:\.\d+)+)[.)]?\s+|(?:\(?\d+[.)]|\(?[a-z]\)|[a-z]\.)\s+|\d+[、．]\s*|•)(.*)"
)
_BOX = re.compile(r"\[([ xX✓✔✗✘?])\]\s+(.*)")
_TICKS = {"x": "met", "X": "met", "✓": "met", "✔": "met", " ": "unmet", "✗": "unmet", "✘": "unmet"}
_NUMBER = r"[-+−–]?\d+(?:[.,]\d+)?"
# A bare number in round brackets is more often a year or a count than a weight, so it needs a sign or a word.
_WEIGHT = (
    rf"[(\[]\s*(?:weight|points?|importance|w)\s*[:= ]\s*({_NUMBER}\s*%?|[-+]?nan|[-+]?inf)\s*[)\]]"
    rf"|[(\[]\s*({_NUMBER})\s*(?:points?|pts?\.?|marks?)\s*[)\]]"
    rf"|[(\[]((?=[-+−–]){_NUMBER})[)\]]"
)
_WEIGHT_FIRST = re.compile(rf"^(?:{_WEIGHT}|\[({_NUMBER})\]):?\s+", re.IGNORECASE)
_WEIGHT_LAST = re.compile(rf"(?:{_WEIGHT}|(?<=\s)(?:weight|points)\s*[:=]\s*({_NUMBER}))\.?$", re.IGNORECASE)
_WEIGHT_INSIDE = re.compile(rf"\s?[(\[]weight\s*[:=]\s*({_NUMBER})[)\]]", re.IGNORECASE)
_SHARE_LAST = re.compile(rf"\(({_NUMBER})\s*%\)$")
_TRAITS = re.compile(r"(?i)\s*(?<!\\)[(\[]traits?\s*[:=]([^()\[\]]+)[)\]]")
_ITEM = re.compile(r"(?i)item(?::\s*|\s+(?=\S+$))(.+)")
_CATEGORY = re.compile(r"(?i)category:\s*(.+)")
_RULE = re.compile(r"([-*_=]\s*){3,}")


@dataclass
class _Line:
    text: str
    number: int
    indent: float = 0
    level: int = 0  # of a heading
    quote: list[str] = field(default_factory=list)
    inside: list["_Line"] = field(default_factory=list)


def rubric_from_list(text: str, name: str) -> Rubric:
    """Bullets, numbers or bare lines. Indenting makes a tree, and a heading names a category or an item."""
    if rows := _table_rows(text):
        return rubric_from_entries(rows, name, [f"{name}: the criteria are the rows of its table."])
    lines, prose = _scan(text)
    root = _Line("", 0)
    open_lines = [root]
    for line in lines:
        while len(open_lines) > 1 and not _holds(open_lines[-1], line):
            open_lines.pop()
        if len(open_lines) > MAX_DEPTH:
            raise InputError(f"{name}, line {line.number}: nested over {MAX_DEPTH} levels deep. Flatten it.")
        open_lines[-1].inside.append(line)
        open_lines.append(line)
    top = root.inside
    if len(top) == 1 and top[0].level == 1 and not _ITEM.fullmatch(top[0].text):
        top = top[0].inside  # the document's title
    criteria = [criterion for line in top for criterion in _criteria(line, name)]
    shown = ", ".join(map(str, prose[:8])) + (", ..." if len(prose) > 8 else "")
    notes = [f"{name}: text outside the list is not read as criteria (line {shown})."] if prose else []
    return Rubric.of(criteria, name, notes=notes)


def _table_rows(text: str) -> list[Entry]:
    """The rows of the Markdown tables that have a column of criteria."""
    rows, header = [], list[str]()
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        cells = [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", line.strip("|"))]
        if not line.startswith("|") or not header:
            header = cells if line.startswith("|") else []
        elif line.strip("|-: ") and any(map(names_a_criterion, header)):
            rows.append(Entry({key: cell or None for key, cell in zip(header, cells, strict=False)}))
            rows[-1].location = f"line {number}"
    return rows


def _holds(outer: _Line, line: _Line) -> bool:
    if outer.level:
        return not line.level or line.level > outer.level
    return not line.level and line.indent > outer.indent


def _scan(text: str) -> tuple[list[_Line], list[int]]:
    """The headings and entries, and the numbers of the lines of prose between them."""
    text = re.sub(
        r"(?s)\A---\r?\n.*?\n---\s|(?<!\\)<!--.*?-->", lambda gone: "\n" * gone[0].count("\n"), text
    )
    rows = re.split(r"\r\n|\r|\n", text.replace("\u00a0", " ").replace("\u200b", ""))
    has_bullets = any(_BULLET.fullmatch(row.strip()) or _BOX.fullmatch(row.strip()) for row in rows)
    lines: list[_Line] = []
    prose: list[int] = []
    after_gap = True
    for number, row in enumerate(rows, 1):
        words, indent = row.strip(), len(row.expandtabs(4)) - len(row.expandtabs(4).lstrip())
        last = lines[-1] if lines and not lines[-1].level else None
        if not words.strip("-*+•") or _RULE.fullmatch(words) or words.startswith("```"):
            after_gap = True
            continue
        if heading := _HEADING.fullmatch(words):
            lines.append(_Line(_HEADING_MARKS.sub("", heading[2]), number, level=len(heading[1])))
        elif bullet := _BULLET.fullmatch(words):
            # 1.2 lies inside 1, even where it is not indented.
            lines.append(_Line(bullet[2].strip(), number, indent + (bullet[1] or "").count(".") / 100))
        elif not indent and ((bold := _BOLD_HEADING.fullmatch(words)) or words.endswith((":", "："))):
            lines.append(_Line(bold[1] if bold else words[:-1], number, level=7))
        elif words.startswith(">") and last:
            last.quote.append(words[1:].strip())
        elif not has_bullets or _BOX.fullmatch(words):
            lines.append(_Line(words, number, indent if _BOX.fullmatch(words) else 0))
        elif last and (not after_gap or indent > last.indent):
            last.text += " " + words
        else:
            prose.append(number)
        after_gap = False
    return lines, prose


def _weighed(line: _Line, text: str, name: str) -> tuple[str, float | None]:
    found = _WEIGHT_FIRST.search(text) or _WEIGHT_LAST.search(text) or _WEIGHT_INSIDE.search(text)
    found = found or (_SHARE_LAST.search(text) if line.inside else None)
    if found is None:
        return text, None
    weight = read_weight(next(filter(None, found.groups())), f"{name}, line {line.number}")
    return (text[: found.start()] + text[found.end() :]).strip(), weight


def _unescaped(text: str) -> str:
    return re.sub(r"\\([\\<\[#*])", r"\1", text.strip())


def _criteria(line: _Line, name: str) -> list[Criterion]:
    inside = tuple(criterion for inner in line.inside for criterion in _criteria(inner, name))
    if line.level and (item := _ITEM.fullmatch(line.text)):
        return [replace(criterion, item=_unescaped(item[1])) for criterion in inside]
    box, category = _BOX.fullmatch(line.text), _CATEGORY.fullmatch(line.text) if line.level else None
    text = box[2] if box else line.text
    if traits := None if line.level or not (found := _TRAITS.search(text)) else traits_text(found[1]):
        text = _TRAITS.sub("", text, count=1).strip()
    text, weight = (category[1], None) if category else _weighed(line, text, name)
    node = Criterion(
        _unescaped(text),
        weight=1.0 if weight is None else weight,
        children=inside,
        location=f"line {line.number}",
        traits=traits,
    )
    if not line.level:
        verdict = _TICKS.get(box[1], "?") if box else None
        return [replace(node, quote=_unescaped(" ".join(line.quote)) or None, verdict=verdict)]
    if weight is not None and inside:
        return [replace(node, category=node.text)]
    return [replace(criterion, category=criterion.category or node.text) for criterion in inside]
