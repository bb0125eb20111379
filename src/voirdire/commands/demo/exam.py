"""The built-in exam: generated tasks, responses and criteria whose truth holds by construction."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from random import Random
from typing import Any, Literal

import polars as pl

from voirdire.commands.demo.tasks import (
    ASIDES,
    CITIES,
    KEYWORD,
    KINDS,
    MODULES,
    NAMES,
    SYSTEMS,
    THINGS,
    Kind,
    Point,
)
from voirdire.findings import InputInfo
from voirdire.table.build import build_table
from voirdire.table.source import Source
from voirdire.table.table import Table

Verdicts = Literal["binary", "numeric", "pair"]
CRITERIA_PER_ITEM = 3
NAME = "the built-in exam"

Values = dict[str, Any]


@dataclass(frozen=True)
class Exam:
    table: Table
    # The marking scheme: by prompt, the true reference, and the points with their values filled in.
    references: dict[str, str]
    points: dict[str, list[Point]]


def make_exam(
    items: int, seed: int = 0, verdicts: Verdicts = "binary", systems: Sequence[str] = tuple(SYSTEMS)
) -> Exam:
    """An exam of three criteria an item, answered by each system. Pairs are of the first two systems."""
    rng = Random(seed)
    rows: list[dict[str, Any]] = []
    references: dict[str, str] = {}
    schemes: dict[str, list[Point]] = {}
    while len(schemes) < items:
        kind, values = KINDS[len(schemes) % len(KINDS)], _values(rng)
        prompt = kind.prompt.format(**values)
        if prompt in schemes:
            continue
        chosen = [kind.points[at] for at in sorted(rng.sample(range(len(kind.points)), CRITERIA_PER_ITEM))]
        points = schemes[prompt] = [_filled(point, values, rng) for point in chosen]
        references[prompt] = " ".join(p.sentence.format(**values) for p in kind.points if not _is_fault(p))
        task = {"item": f"{kind.category}-{len(schemes):03}", "category": kind.category, "prompt": prompt}
        answers = {system: _response(kind, chosen, values, system, rng) for system in systems}
        graded = _pairs(points, answers) if verdicts == "pair" else _singles(points, answers, verdicts)
        rows += [task | {"reference": references[prompt]} | row for row in graded]
    table = build_table([Source(NAME, pl.DataFrame(rows))])
    info = InputInfo(name=NAME, format="simulated", sha256=sha256(json.dumps(rows).encode()).hexdigest())
    return Exam(replace(table, inputs=(info,)), references, schemes)


def is_true(point: Point, response: str) -> bool:
    return (point.sentence in response) != point.forbidden


def _is_fault(point: Point) -> bool:
    return point.forbidden or point.weight < 0


def _values(rng: Random) -> Values:
    a, b, c = rng.randint(6, 23), rng.randint(4, 19), rng.randint(2, 19)
    words = {"name": NAMES, "thing": THINGS, "city": CITIES, "module": MODULES}
    numbers = {"a": a, "b": b, "c": c, "sum": a + b, "product": a * b, "left": a * b - c, "triple": 3 * a}
    return {slot: rng.choice(choices) for slot, choices in words.items()} | numbers


def _filled(point: Point, values: Values, rng: Random) -> Point:
    criterion = point.criterion.format(**values)
    if rng.random() < 0.5:
        criterion = f"{KEYWORD} {criterion[0].lower()}{criterion[1:]}"
    return replace(point, criterion=criterion, sentence=point.sentence.format(**values))


def _response(kind: Kind, points: list[Point], values: Values, system: str, rng: Random) -> str:
    opening, skill = SYSTEMS[system]
    said = []
    for point in points:
        right = point.sentence.format(**values)
        if (rng.random() < skill) != _is_fault(point):
            said.append(right)
        elif not _is_fault(point) and rng.random() < 0.6:
            # Other values may by chance give the right sentence; the label is read off the text, so it holds.
            said.append(point.sentence.format(**_values(rng)))
    asides = rng.sample(ASIDES, rng.randint(0, 2))
    if not kind.points[0].command:
        return " ".join([opening, *said, *asides])
    messages: list[dict[str, Any]] = []
    for number, command in enumerate(["git status --short", *said]):
        call = {"name": "shell", "arguments": json.dumps({"command": command})}
        messages += [
            {"role": "assistant", "tool_calls": [{"id": f"c{number}", "type": "function", "function": call}]},
            {"role": "tool", "tool_call_id": f"c{number}", "content": "ok"},
        ]
    return json.dumps([*messages, {"role": "assistant", "content": " ".join([opening, *asides[:1]])}])


def _singles(points: list[Point], answers: dict[str, str], verdicts: Verdicts) -> Iterator[dict[str, Any]]:
    scale, labels = ("binary", ("unmet", "met")) if verdicts == "binary" else ("1-5", ("1", "5"))
    for system, response in answers.items():
        for point in points:
            case = {
                "system": system,
                "response": response,
                "criterion": point.criterion,
                "weight": point.weight,
            }
            yield case | {"scale": scale, "label": labels[is_true(point, response)]}


def _pairs(points: list[Point], answers: dict[str, str]) -> Iterator[dict[str, Any]]:
    (system_a, a), (system_b, b), *_ = answers.items()
    sides = {"system_a": system_a, "system_b": system_b, "response_a": a, "response_b": b}
    for point in points:
        label = ("b", "tie", "a")[1 + is_true(point, a) - is_true(point, b)]
        yield sides | {"criterion": point.criterion, "label": label}
