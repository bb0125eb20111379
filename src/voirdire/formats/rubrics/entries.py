"""Parse a rubric from lists and mappings: YAML, JSON, the rows of a table, or Python objects."""

import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Number
from typing import Any

from voirdire.errors import InputError
from voirdire.table.chat import render
from voirdire.table.rubric import PATH_JOINT, Criterion, Rubric
from voirdire.table.scale import Scale, as_number
from voirdire.table.text import text_hash
from voirdire.table.traits import TRAITS, traits_text
from voirdire.text import quoted

MAX_DEPTH = 100
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep. Flatten it."


class Entry(dict[str, Any]):
    """A mapping that knows where its file has it."""

    location = ""


class LocatedText(str):
    location = ""


class _EntryNumber(str):
    """A location that starts with a number in a list. A list inside it goes on as in `entry 2.1`."""


# For each field, its names in the order in which they are tried.
_NAMES = {
    "text": "criterion criterion_text requirement requirements criteria rubric rubric_item check text "
    "description statement point name title",
    "children": "criteria rubric rubrics rubric_items checklist sub_tasks subtasks children sub_criteria "
    "subcriteria requirements checks items categories sections groups",
    "id": "criterion_id id",
    "weight": "weight points pts importance marks max_points max_score weighting",
    "category": "category task_category axis dimension section group",
    "scale": "scale",
    "item": "item item_id prompt_id task_id question_id case_id",
    "prompt": "prompt instruction question task input",
    "quote": "quote",
    "replaces": "replaces",
    "verdict": "verdict met criteria_met passed pass score grade result",
    "label": "label human",
    "rationale": "rationale explanation reason",
    "path": "path",
    "traits": "traits",
}
_FIELDS = {field: names.split() for field, names in _NAMES.items()}
_KNOWN = {name for names in _FIELDS.values() for name in names} | {
    *("tags", "flag", "version", "error", "valid_score", "judge_metadata", "finegrained_task_category")
}
_LIKE_AN_ID = re.compile(r"\S*\d\S*")


def field_name(key: object) -> str:
    """A key or header, whatever its case, spaces and a unit in brackets."""
    return re.sub(r"[\s-]+", "_", re.sub(r"\(.*\)|[?:*]", "", str(key)).strip().lower())


def names_a_criterion(key: str) -> bool:
    return field_name(key) in _FIELDS["text"] + _FIELDS["children"]


def read_weight(value: object, where: str) -> float:
    """A weight as people write it: 2, -1, +3, 0,5, 25% or "5 points"."""
    text = unicodedata.normalize("NFKC", str(value)).strip().replace("–", "-")
    text = re.sub(r"(?i)\s*(%|points?|pts?\.?|marks?)$", "", text)
    is_decimal_comma = re.fullmatch(r"[-−+]?(0,\d+|\d+,(?!\d{3}$)\d+)", text)
    number = as_number(text.replace(",", ".") if is_decimal_comma else text)
    if number is None:
        raise InputError(f'{where}: weight "{value}" is not a finite number. Write one such as 2, 0.5 or -1.')
    return number


def rubric_from_entries(document: Any, name: str, notes: Sequence[str] = ()) -> Rubric:
    parser = _EntryParser(name)
    lines = parser.lines(document, "", 0)
    # A lone root, as in PaperBench, names the whole and says nothing about any leaf.
    if len(lines) == 1 and lines[0].children and lines[0].weight > 0:
        lines = [replace(lines[0], text="")]
    unread = ", ".join(f'"{key}"' for key in sorted(parser.unread)[:8])
    own = [*parser.notes, *([f"Not read: {unread}."] if unread else [])]
    if empty := parser.unweighted:
        own.append(f"An empty weight counts as 1 ({', '.join(empty[:5])}{', ...' * (len(empty) > 5)}).")
    return Rubric.of(lines, name, parser.prompts, [*notes, *(f"{name}: {note}" for note in own)])


def rubric_from_objects(given: Sequence[Any] | Mapping[str, Any], name: str) -> Rubric:
    """Parse a list of strings and dicts, or one dict, as if a JSON file held it."""
    for number, entry in enumerate(() if isinstance(given, Mapping) else given, 1):
        if not isinstance(entry, str | Mapping) or not entry:
            is_empty = isinstance(entry, str | Mapping | None)
            found = "is empty" if is_empty else f"its type is {type(entry).__name__}"
            raise InputError(
                f"{name}, entry {number}: {found}. "
                'Give a string, or a dict such as {"criterion": "Is rude.", "weight": -2}.'
            )
    return rubric_from_entries(_as_json(given, name, 0), name)


def _as_json(value: Any, name: str, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise InputError(f"{name}: {TOO_DEEP}")
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _as_json(part, name, depth + 1) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(part, name, depth + 1) for part in value]
    if not isinstance(value, str | Number | None):
        raise InputError(
            f"{name}: holds a value of type {type(value).__name__}. Use text, numbers, lists and dicts."
        )
    return value


def _text(value: object) -> str | None:
    if value is None or isinstance(value, list | dict):
        return None
    # JSON can spell half of a surrogate pair, which no file or frame can hold.
    return str(value).encode(errors="replace").decode().replace("\u00a0", " ").strip() or None


def _get(entry: Mapping[str, Any], field: str) -> str | None:
    return next(filter(None, (_text(entry.get(key)) for key in _FIELDS[field])), None)


def _has_children(value: Any) -> bool:
    return isinstance(value, dict) and any(
        field_name(key) in _FIELDS["children"] and isinstance(held, list | dict)
        for key, held in value.items()
    )


class _EntryParser:
    def __init__(self, name: str) -> None:
        self.name = name
        self.prompts: dict[str | None, str] = {}
        self.notes: dict[str, None] = {}
        self.unread: set[str] = set()
        self.unweighted: list[str] = []

    def where(self, location: str) -> str:
        return f"{self.name}, {location}" if location else self.name

    def lines(self, value: Any, location: str, depth: int) -> list[Criterion]:
        if depth > MAX_DEPTH:
            raise InputError(f"{self.name}: {TOO_DEEP}")
        location = getattr(value, "location", "") or location
        if isinstance(value, list):
            is_numbered = isinstance(location, _EntryNumber)
            stem = f"{location}." if is_numbered else f"{location}, entry " if location else "entry "
            kind = _EntryNumber if is_numbered or not location else str
            inside = (self.lines(entry, kind(f"{stem}{n}"), depth + 1) for n, entry in enumerate(value, 1))
            return [line for lines in inside for line in lines]
        if not isinstance(value, dict):
            return [] if value is None else [Criterion(_text(value) or "", location=location)]
        entry = {field_name(key): held for key, held in value.items() if held is not None}
        nested = next((k for k in _FIELDS["children"] if entry.get(k) and _text(entry[k]) is None), None)
        if nested is None and not any(_text(entry.get(key)) for key in _FIELDS["text"]):
            if any(field_name(key) in _FIELDS["text"] + _FIELDS["weight"] for key in value if key != "title"):
                return [Criterion("", location=location)] if depth else []
            return self.keyed(value, location, depth, items=None if depth == 0 else False)
        self.unread |= entry.keys() - _KNOWN
        if _get(entry, "weight") is None and any(field_name(key) in _FIELDS["weight"] for key in value):
            self.unweighted.append(location)
        if nested is None:
            return [self.leaf(entry, location, depth)]
        return self.group(entry, nested, location, depth)

    def line(self, entry: Mapping[str, Any], location: str) -> Criterion:
        weights = {key: str(entry[key]) for key in _FIELDS["weight"] if entry.get(key, "") != ""}
        if len(set(weights.values())) > 1 and {"weight", "points"} <= weights.keys():
            raise InputError(f'{self.where(location)}: "weight" and "points" differ. Keep one of them.')
        weight, scale = next(iter(weights.values()), None), _get(entry, "scale")
        most = _text(entry.get("max_points") or entry.get("max_score"))
        if most and not scale and as_number(_get(entry, "verdict") or "") is not None:
            scale = f"0-{most}"  # the grade is the points earned
        try:
            scale = scale and str(Scale.parse(scale))
        except InputError as error:
            raise InputError(f"{self.where(location)}: {error}") from error
        tags = entry["tags"] if isinstance(entry.get("tags"), list) else []
        axis = next((str(tag)[5:] for tag in tags if str(tag).startswith("axis:")), None)
        return Criterion(
            text=_get(entry, "text") or "",
            id=_get(entry, "id") or "",
            weight=1.0 if weight is None else read_weight(weight, self.where(location)),
            category=_get(entry, "category") or axis,
            scale=scale,
            item=_get(entry, "item"),
            location=location,
            traits=self.traits(entry.get("traits")),
        )

    def traits(self, given: Any) -> str | None:
        if given and (text := traits_text(given)) is None:
            self.notes[f"The traits {quoted(given)} were not read. Each can be {', '.join(TRAITS)}."] = None
        return text if given else None

    def item_of(self, entry: Mapping[str, Any], item: str | None, depth: int) -> str | None:
        """The entry's item, which its task stands in for, as in a table. The task is kept."""
        task = next((entry[key] for key in _FIELDS["prompt"] if entry.get(key)), None)
        if task is not None:
            cell = task if isinstance(task, str) else json.dumps(task, ensure_ascii=False)
            item = item or (text_hash(cell) if depth else None)
            self.prompts[item] = render(cell)
        return item

    def leaf(self, entry: Mapping[str, Any], location: str, depth: int) -> Criterion:
        line, path = self.line(entry, location), _get(entry, "path")
        short_name = _text(entry.get("name"))
        invalid = str(entry.get("valid_score")).lower() == "false"
        return replace(
            line,
            id=line.id or (short_name if short_name and short_name != line.text else ""),
            item=self.item_of(entry, line.item, depth),
            quote=_get(entry, "quote"),
            replaces=_get(entry, "replaces"),
            verdict=None if invalid else _get(entry, "verdict"),
            label=_get(entry, "label"),
            rationale=_get(entry, "rationale"),
            error="failed: the tree marks this score as invalid" if invalid else _text(entry.get("error")),
            path=tuple(path.split(PATH_JOINT)) if path else (),
        )

    def group(self, entry: Mapping[str, Any], nested: str, location: str, depth: int) -> list[Criterion]:
        head = self.line(entry, location)
        if isinstance(entry[nested], dict) and nested in ("items", "categories"):
            inside = self.keyed(entry[nested], location, depth + 1, items=nested == "items")
        else:
            inside = self.lines(entry[nested], location, depth + 1)
        if nested != "items" and entry.get("items"):
            inside += self.lines({"items": entry["items"]}, location, depth + 1)
        has_task = any(entry.get(key) for key in _FIELDS["prompt"])
        is_weighted = _get(entry, "weight") is not None
        id_is_item = depth > 0 and (has_task or not (head.text or is_weighted or head.category))
        item = self.item_of(entry, head.item or (head.id if id_is_item and head.id else None), depth)
        if is_weighted or (head.text and depth > 0 and item is None):
            text = head.text or head.category or ""
            named = _text(entry.get("name")) if depth else None
            return [replace(head, text=text, category=head.category or named, item=item, children=(*inside,))]
        return [
            replace(
                line,
                item=line.item or item,
                category=line.category or head.category,
                scale=line.scale or head.scale,
                traits=line.traits or head.traits,
            )
            for line in inside
        ]

    def keyed(
        self, value: Mapping[str, Any], location: str, depth: int, items: bool | None
    ) -> list[Criterion]:
        """A mapping whose keys are the author's own: items, categories, ids or the criteria themselves."""
        if items is None:
            blocks = all(isinstance(held, list) or _has_children(held) for held in value.values())
            items = blocks and all(_LIKE_AN_ID.fullmatch(str(key)) for key in value)
            if blocks and value:
                kind, other = ("items", "categories") if items else ("categories", "items")
                note = f'The top keys are read as {kind}. If they are {other}, put them under "{other}:".'
                self.notes[note] = None
        found: list[Criterion] = []
        for key, held in value.items():
            here = getattr(key, "location", "") or type(location)(
                f'{location}, "{key[:40]}"'.removeprefix(", ")
            )
            key = _text(key) or ""
            if items:
                if isinstance(held, dict) and _has_children(held):
                    held = {**held, "item": key}
                found += [replace(line, item=key) for line in self.lines(held, here, depth + 1)]
            elif isinstance(held, list) or _has_children(held):
                block = {"criteria": held} if isinstance(held, list) else held
                found += self.lines({"category": key, **block}, here, depth + 1)
            elif isinstance(held, dict):
                entry = {field_name(name): inner for name, inner in held.items()}
                role = "id" if _get(entry, "text") else "criterion"
                found += self.lines({role: key, **held}, here, depth + 1)
            else:
                found.append(self.pair(key, held, here, alone=len(value) == 1))
        return found

    def pair(self, key: str, held: Any, location: str, alone: bool) -> Criterion:
        """`criterion: weight`, `id: criterion`, or one sentence that YAML cut at its colon."""
        text = _text(held)
        if text is None:
            return Criterion(key, location=location)
        if as_number(text) is not None or text.lower().lstrip("-+.") in ("nan", "inf"):
            self.notes["A number after a colon is read as a weight. To keep it as text, use quotes."] = None
            return Criterion(key, weight=read_weight(text, self.where(location)), location=location)
        if isinstance(held, bool) or text.lower() in ("true", "false", "met", "unmet"):
            return Criterion(key, verdict=text, location=location)
        return Criterion(f"{key}: {text}" if alone else text, id="" if alone else key, location=location)
