"""What the labelling page is told of a session and of a case."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from voirdire.commands.label.session import Session
from voirdire.report.rendering import render_text
from voirdire.report.words import heading, printable
from voirdire.table.chat import turns_of
from voirdire.table.scale import Scale
from voirdire.table.schema import OVERALL

# Each choice: the label, its button, and the keys that pick it.
_BINARY = [("met", "Met", "ym1"), ("unmet", "Unmet", "nu0")]
_PAIR = [
    ("a>>b", "A by far", "1"),
    ("a", "A", "2a"),
    ("tie", "Tie", "3t"),
    ("b", "B", "4b"),
    ("b>>a", "B by far", "5"),
]


_SIDE = re.compile(r"(?<=[_ ])[abAB12]$")
_OTHER_SIDE = str.maketrans("abAB12", "baBA21")


def page_state(session: Session, index: int | None = None) -> dict[str, Any]:
    """Return the body of `/state`, which is all that the page is told. Its keys are public.

    It shows the row at `index`, or else the next one to label.
    """
    progress, sample = session.progress(), session.sample
    answers, last = progress.answers, progress.last_index
    if index is None or not 0 <= index < session.budget:
        index = progress.next_index
    here = session.budget if index is None else index
    reached = [each for each in (*answers, progress.next_index) if each is not None]
    return {
        "annotator": session.annotator,
        "file": session.label_file.path.name,
        "budget": session.budget,
        "labelled": progress.labelled,
        "skipped": progress.skipped,
        "last": last,
        "last_answer": None if last is None else session.as_shown(last, answers[last]),
        "next": progress.next_index,
        "place": index,
        "answer": session.as_shown(here, answers.get(here)),
        "before": max((each for each in reached if each < here), default=None),
        "after": min((each for each in reached if each > here), default=None),
        "card": None if index is None else card(sample.row(index), sample.is_swapped(index), session.show),
    }


def card(row: Mapping[str, Any], is_swapped: bool, show: Sequence[str] = ()) -> dict[str, Any]:
    """Return what an annotator sees of a case. It is built from named columns, so nothing else slips in."""
    scale = Scale.parse(row["scale"])
    choices = _choices(scale)
    question, criterion = _question(scale, row["criterion"])
    return {
        "sections": _sections(row, scale, is_swapped and scale.kind == "pair", show),
        "question": question,
        "criterion": printable(criterion),
        "criterion_html": render_text(criterion),
        "choices": [{"label": label, "text": text, "keys": list(keys)} for label, text, keys in choices],
        "range": None if choices else [scale.low, scale.high],
    }


def _choices(scale: Scale) -> list[tuple[str, str, str]]:
    """Return the answers and their keys; none for a scale whose scores must be typed."""
    if scale.kind != "numeric":
        return _BINARY if scale.kind == "binary" else _PAIR
    whole = scale.low == int(scale.low) and scale.high == int(scale.high)
    if not whole or scale.low < 0 or scale.high - scale.low < 2 or scale.high > (10 if scale.low else 9):
        return []
    return [(str(score), str(score), str(score % 10)) for score in range(int(scale.low), int(scale.high) + 1)]


def _question(scale: Scale, criterion: str | None) -> tuple[str, str]:
    """Return a small lead-in, and the line that is to be answered."""
    score_range = f"From {scale.low:g} to {scale.high:g}"
    specific, general = {
        "binary": ("Is this true of the response?", "Is the response acceptable?"),
        "pair": ("Which response is better on this?", "Which response is better?"),
        "numeric": (
            f"{score_range}, how does the response do on this?",
            f"{score_range}, how good is the response?",
        ),
    }[scale.kind]
    return (specific, criterion) if criterion and criterion != OVERALL else ("Overall", general)


def _sections(
    row: Mapping[str, Any], scale: Scale, is_swapped: bool, show: Sequence[str]
) -> list[dict[str, Any]]:
    shown = [_section("Prompt", row["prompt"]) if row["prompt"] else _section("Item", row["item"])]
    for title in show:
        # In a swapped pair, context_a must go with the response that is shown as A.
        other = _SIDE.sub(lambda side: side[0].translate(_OTHER_SIDE), title) if is_swapped else title
        title, cell = (title, row[other]) if other in show else (other, row[title])
        shown.append(_section(heading(title), None if cell is None else str(cell)))
    if scale.kind == "pair":
        a, b = ("response_b", "response_a") if is_swapped else ("response_a", "response_b")
        shown += [_section("Response A", row[a], "side"), _section("Response B", row[b], "side")]
    else:
        shown.append(_section("Response", row["response"], "response"))
    if row["reference"]:
        shown.append(_section("Reference answer", row["reference"]))
    return shown


def _section(title: str, cell: str | None, kind: str = "context") -> dict[str, Any]:
    turns = [(turn.speaker, turn.text) for turn in turns_of(cell) or ()] or [("", cell or "")]
    return {
        "title": printable(title),
        "side": kind == "side",
        "graded": kind != "context",
        "turns": [{"role": printable(role), "text": printable(text)} for role, text in turns],
        "html": render_text(cell),
    }
