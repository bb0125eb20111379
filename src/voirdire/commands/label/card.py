"""What an annotator is shown of a case. It is built from named columns, so nothing else can slip in."""

import json
from collections.abc import Mapping
from typing import Any

from voirdire.report.words import printable
from voirdire.table.chat import messages_of, render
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


def card(row: Mapping[str, Any], swapped: bool) -> dict[str, Any]:
    scale = Scale.parse(row["scale"])
    choices = _choices(scale)
    question, criterion = _question(scale, row["criterion"])
    return {
        "sections": _sections(row, scale, swapped),
        "question": question,
        "criterion": printable(criterion),
        "choices": [{"label": label, "text": text, "keys": list(keys)} for label, text, keys in choices],
        "range": None if choices else [scale.low, scale.high],
    }


def _choices(scale: Scale) -> list[tuple[str, str, str]]:
    """One key for each answer; none for a scale whose marks must be typed."""
    if scale.kind != "numeric":
        return _BINARY if scale.kind == "binary" else _PAIR
    whole = scale.low == int(scale.low) and scale.high == int(scale.high)
    if not whole or scale.low < 0 or scale.high - scale.low < 2 or scale.high > (10 if scale.low else 9):
        return []
    return [(str(mark), str(mark), str(mark % 10)) for mark in range(int(scale.low), int(scale.high) + 1)]


def _question(scale: Scale, criterion: str | None) -> tuple[str, str]:
    """A small lead-in, and the line that is to be answered."""
    marks = f"From {scale.low:g} to {scale.high:g}"
    specific, general = {
        "binary": ("Is this true of the response?", "Is the response acceptable?"),
        "pair": ("Which response is better on this?", "Which response is better?"),
        "numeric": (f"{marks}, how does the response do on this?", f"{marks}, how good is the response?"),
    }[scale.kind]
    return (specific, criterion) if criterion and criterion != OVERALL else ("Overall", general)


def _sections(row: Mapping[str, Any], scale: Scale, swapped: bool) -> list[dict[str, Any]]:
    first, second = ("response_b", "response_a") if swapped else ("response_a", "response_b")
    pair = scale.kind == "pair"
    shown = [("Prompt", row["prompt"], False) if row["prompt"] else ("Item", row["item"], False)]
    if pair:
        shown += [("Response A", row[first], True), ("Response B", row[second], True)]
    else:
        shown.append(("Response", row["response"], False))
    if row["reference"]:
        shown.append(("Reference answer", row["reference"], False))
    return [{"title": title, "side": side, "turns": _turns(cell)} for title, cell, side in shown]


def _turns(cell: str | None) -> list[dict[str, str]]:
    messages = messages_of(cell)
    if messages is None:
        return [{"role": "", "text": printable(render(cell))}]
    return [_turn(message) for message in messages]


def _turn(message: Mapping[str, Any]) -> dict[str, str]:
    role = str(message["role"])
    text = render(json.dumps([message])).removeprefix(f"[{role}]\n")
    return {"role": printable(role), "text": printable(text)}
