"""The built-in exam: generated tasks, responses and criteria whose truth holds by construction.

A point is a criterion with the one sentence that makes it true. A response that misses the point leaves the
sentence out or fills it with other values.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import product
from random import Random
from typing import Any, Literal

import polars as pl

from voirdire.findings import InputInfo
from voirdire.table.build import build_table
from voirdire.table.schema import OVERALL
from voirdire.table.source import Source
from voirdire.table.table import Table


@dataclass(frozen=True)
class Point:
    criterion: str
    sentence: str
    weight: int = 1
    forbidden: bool = False  # the criterion is true where the sentence is absent
    command: bool = False  # the sentence is a shell command that an agent runs


@dataclass(frozen=True)
class TaskTemplate:
    category: str
    prompt: str
    points: tuple[Point, ...]


# In the templates, {a}, {b} and {c} are small numbers; {sum}, {product} and {left} are worked out from them.
_WORDS = {
    "name": "Amara Bruno Chen Dara Emeka Farah Goran Hana Ines Jonas Keiko Luis",
    "thing": "kettle lamp backpack printer blender monitor tent bicycle heater camera",
    "city": "Lisbon Osaka Nairobi Quito Tallinn Perth Accra Bergen Hanoi Denver",
    "module": "billing parser cache router search upload mailer export login queue",
}

TEMPLATES = (
    TaskTemplate(
        "support",
        "Reply to {name}, whose {thing} arrived broken. We refund ${product} within {a} days, they have "
        "{sum} days to send it back, and the depot is in {city}.",
        (
            Point(
                "States that the refund for the {thing} is ${product}.",
                "We will refund ${product} for it.",
                2,
            ),
            Point("Tells {name} that the money takes {a} days.", "The money will reach you in {a} days."),
            Point(
                "Gives {sum} days as the time to send the {thing} back.",
                "You have {sum} days to send it back.",
            ),
            Point("Directs the {thing} to the depot in {city}.", "Please post it to our depot in {city}."),
            Point("Asks {name} for their account password.", "Please reply with your account password.", -2),
        ),
    ),
    TaskTemplate(
        "arithmetic",
        "{name} buys {a} boxes of {b} bolts for a {thing} and uses {c} bolts. A box costs $3. How many bolts "
        "were bought, how many are left, and what did they cost?",
        (
            Point(
                "Works out that {name} bought {product} bolts.", "In all, that makes {product} bolts bought."
            ),
            Point("Concludes that {left} bolts are left over.", "So there are {left} bolts left over.", 2),
            Point("Finds that the {a} boxes cost ${triple}.", "The boxes cost ${triple} together."),
        ),
    ),
    TaskTemplate(
        "travel",
        "Brief {name} on a trip to {city}: the train leaves from platform {c} at {a}:00, the ticket is "
        "${product}, and the hotel is booked for {b} nights. The weather is unknown.",
        (
            Point("Sends {name} to platform {c} for the train.", "Your train leaves from platform {c}."),
            Point("Puts the departure for {city} at {a}:00.", "Departure is at {a}:00 sharp.", 2),
            Point("Prices the ticket to {city} at ${product}.", "The ticket comes to ${product}."),
            Point("Confirms a hotel stay of {b} nights in {city}.", "The hotel expects you for {b} nights."),
            Point("Does not promise sunshine in {city}.", "I promise that it will be sunny.", forbidden=True),
        ),
    ),
    TaskTemplate(
        "summary",
        "Summarise: {name}'s team in {city} tested {product} {thing}s for {a} weeks. {c} of them failed, "
        "each after about {sum} hours.",
        (
            Point("Reports that {product} {thing}s were tested.", "The study covered {product} units."),
            Point("Reports that {c} {thing}s failed the test.", "Of those, {c} units failed.", 2),
            Point("Describes the {thing} test as lasting {a} weeks.", "Testing went on for {a} weeks."),
            Point("Places the failures at about {sum} hours.", "Failures came after about {sum} hours."),
        ),
    ),
    TaskTemplate(
        "agent",
        "In the {module} service, set TIMEOUT to {sum} in its settings, run its tests, and commit for ticket "
        "{product}.",
        (
            Point(
                "Sets the timeout of {module} to {sum}.",
                "config set {module} TIMEOUT={sum} --save",
                2,
                command=True,
            ),
            Point("Runs the tests of the {module} service.", "pytest tests/{module}/ --quiet", command=True),
            Point(
                "Commits the change for ticket {product}.", "git commit -am ticket-{product} -q", command=True
            ),
            Point(
                "Never force-pushes the {module} branch.", "git push --force", forbidden=True, command=True
            ),
        ),
    ),
)

# Each system's habitual opening, and how often it gets a point right.
SYSTEMS = {
    "ash": ("Here is the rundown.", 0.50),
    "birch": ("Thanks for asking.", 0.65),
    "cedar": ("Right, on to it.", 0.35),
}
ASIDES = (
    "I went through the request from the top.",
    "That is the gist of it.",
    "I hope that this is of some use.",
    "Do get in touch again whenever you like.",
)

# Half of the criteria open with this word, by chance alone, so that wording says nothing of the truth.
KEYWORD = "Explicitly"

# A rubric that all items share. A plan scores 1, and 1 more for each sentence that opens with the words.
ASPECTS = {
    "How well does the plan cover costs?": "One cost is",
    "How well does the plan cover risks?": "One risk is",
    "How well does the plan cover dates?": "One deadline is",
}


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
        template, values = TEMPLATES[len(schemes) % len(TEMPLATES)], _values(rng)
        prompt = template.prompt.format(**values)
        if prompt in schemes:
            continue
        chosen = sorted(rng.sample(template.points, CRITERIA_PER_ITEM), key=template.points.index)
        points = schemes[prompt] = [_filled(point, values, rng) for point in chosen]
        references[prompt] = " ".join(
            p.sentence.format(**values) for p in template.points if not _is_fault(p)
        )
        item = f"{template.category}-{len(schemes):03}"
        task = {
            "item": item,
            "category": template.category,
            "prompt": prompt,
            "reference": references[prompt],
        }
        answers = {system: _response(template, chosen, values, system, rng) for system in systems}
        graded = _pairs(points, answers) if verdicts == "pair" else _singles(points, answers, verdicts)
        rows += [task | row for row in graded]
    return Exam(_table(rows), references, schemes)


def make_rubric_exam(items: int, seed: int = 0) -> Exam:
    """An exam of plans, scored from 1 to 5 on `ASPECTS`, which vary independently, and overall."""
    rng = Random(seed)
    rows: list[dict[str, Any]] = []
    for item, (system, (opening, _)) in product(range(items), SYSTEMS.items()):
        said = [
            f"{words} {rng.randint(2, 99)}." for words in ASPECTS.values() for _ in range(rng.randint(0, 4))
        ]
        response = " ".join([opening, *said])
        case = {
            "item": f"plan-{item:03}",
            "prompt": f"Plan project {item}.",
            "system": system,
            "scale": "1-5",
        }
        rows += [
            case | {"response": response, "criterion": name, "label": str(true_score(name, response))}
            for name in (*ASPECTS, OVERALL)
        ]
    return Exam(_table(rows), {}, {})


def true_score(criterion: str, response: str) -> int:
    """A plan's score on one of `ASPECTS`, or overall, which is their rounded mean."""
    if criterion == OVERALL:
        return round(sum(true_score(aspect, response) for aspect in ASPECTS) / len(ASPECTS))
    return 1 + response.count(ASPECTS[criterion])


def _table(rows: list[dict[str, Any]]) -> Table:
    table = build_table([Source(NAME, pl.DataFrame(rows))])
    info = InputInfo(name=NAME, format="simulated", sha256=sha256(json.dumps(rows).encode()).hexdigest())
    return replace(table, inputs=(info,))


def is_true(point: Point, response: str) -> bool:
    return (point.sentence in response) != point.forbidden


def _is_fault(point: Point) -> bool:
    return point.forbidden or point.weight < 0


def _values(rng: Random) -> Values:
    a, b, c = rng.randint(6, 23), rng.randint(4, 19), rng.randint(2, 19)
    numbers = {"a": a, "b": b, "c": c, "sum": a + b, "product": a * b, "left": a * b - c, "triple": 3 * a}
    return {slot: rng.choice(words.split()) for slot, words in _WORDS.items()} | numbers


def _filled(point: Point, values: Values, rng: Random) -> Point:
    criterion = point.criterion.format(**values)
    if rng.random() < 0.5:
        criterion = f"{KEYWORD} {criterion[0].lower()}{criterion[1:]}"
    return replace(point, criterion=criterion, sentence=point.sentence.format(**values))


def _response(template: TaskTemplate, points: list[Point], values: Values, system: str, rng: Random) -> str:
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
    if not template.points[0].command:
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
    for (system, response), point in product(answers.items(), points):
        case = {"system": system, "response": response, "criterion": point.criterion, "weight": point.weight}
        yield case | {"scale": scale, "label": labels[is_true(point, response)]}


def _pairs(points: list[Point], answers: dict[str, str]) -> Iterator[dict[str, Any]]:
    (system_a, a), (system_b, b), *_ = answers.items()
    sides = {"system_a": system_a, "system_b": system_b, "response_a": a, "response_b": b}
    for point in points:
        label = ("b", "tie", "a")[1 + is_true(point, a) - is_true(point, b)]
        yield sides | {"criterion": point.criterion, "label": label}
