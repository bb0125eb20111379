"""One response with its criteria, from Python values to the cases that an audit would show the judge.

It makes no table, which would cost more than the call. A test holds the two ways to the same cases.
"""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import Any

from voirdire.errors import InputError
from voirdire.formats import read_rubric
from voirdire.formats.columns.nested import split_chat
from voirdire.formats.rubrics.entries import rubric_from_objects
from voirdire.formats.vocabulary import ALIASES, CHATS, FALLBACKS, snake_case
from voirdire.judges.base import Task
from voirdire.spelling import option
from voirdire.table import schema
from voirdire.table.cells import cell_text, parse_nested, safe_name, without_padding
from voirdire.table.chat import has_image
from voirdire.table.rubric import PATH_JOINT, Criterion, Rubric
from voirdire.table.scale import BINARY, PAIR, Scale, as_number, tidy
from voirdire.table.text import text_hash
from voirdire.table.view import case_of
from voirdire.text import listed, quoted

_log = logging.getLogger(__name__)
_TEXTS = ("prompt", *schema.RESPONSE_TEXTS, "reference")
_OTHER_NAMES: dict[str, Collection[str]] = {
    **{name: ALIASES[name] for name in ("item", *_TEXTS)},
    "rubric": ("rubrics", "rubric_items", "criteria", "criterion", "checklist", "requirements"),
}
# A table goes by all of a column's cells to tell whether these are what they sound like. One row cannot.
_DOUBTFUL_NAMES = {
    "prompt": FALLBACKS["prompt"],
    "reference": FALLBACKS["reference"] | {"answer", "solution", "references"},
}
_FILE_NAME = re.compile(r"\S+\.(?:ya?ml|jsonl?|md|txt|[ct]sv|xlsx|parquet)", re.IGNORECASE)
_WHOLE = Criterion("")


@dataclass(frozen=True)
class Submission:
    """A response, or a pair of them, and the criteria to grade it on.

    Attributes:
        texts: The prompt, the responses and the reference, as the table's cells.
        criteria: Each has its scale. One with no text asks about the response as a whole.
        extra: The other columns, which templates and judge functions can read.
    """

    item: str
    texts: dict[str, str | None]
    criteria: list[Criterion]
    extra: dict[str, str | None]

    @property
    def is_pair(self) -> bool:
        return self.texts["response"] is None

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """The cells of each criterion's case."""
        details = {
            "path": [PATH_JOINT.join(line.path) or None for line in self.criteria],
            schema.TRAITS: [line.traits for line in self.criteria],
        }
        rubric = "\n".join(line.text for line in self.criteria if not is_whole(line))
        return [
            {
                **self.extra,
                **{name: cells[index] for name, cells in details.items() if any(cells)},
                **self.texts,
                "criterion_id": line.id or None,
                "criterion": line.text or None,
                "weight": line.weight,
                "category": line.category,
                "scale": line.scale,
                "_rubric": rubric,
            }
            for index, line in enumerate(self.criteria)
        ]

    @cached_property
    def tasks(self) -> list[Task]:
        """A task for each criterion; for a pair two, with a shown first and then b."""
        cases = map(case_of, self.rows)
        return [Task(each) for case in cases for each in ((case, case.swapped()) if self.is_pair else [case])]


def tasks_of(submissions: Sequence[Submission]) -> list[Task]:
    return [task for submission in submissions for task in submission.tasks]


def is_whole(line: Criterion) -> bool:
    """Whether it asks for the verdict on the response as a whole."""
    return line.id in ("", schema.OVERALL)


@dataclass(frozen=True)
class SubmissionReader:
    """Reads rows that map column names to Python values.

    Attributes:
        rubric: The criteria of the rows that have none.
        scale: The scale of the criteria that state none.
        columns: Our names for columns, mapped to the user's.
    """

    rubric: Rubric | None
    scale: str | None
    columns: Mapping[str, str]
    _doubted: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        if self.scale:
            Scale.parse(self.scale)
        if unknown := [name for name in self.columns if name not in _OTHER_NAMES]:
            raise InputError(
                f"{option('columns')} names {listed(unknown)}. A grader reads {listed(_OTHER_NAMES)}."
            )

    def read_all(self, rows: Sequence[Mapping[str, Any]], noun: str) -> list[Submission]:
        """Read every row before any is graded. `noun` is what an error calls one."""
        submissions = []
        for number, row in enumerate(rows, 1):
            try:
                submissions.append(self.read(row))
            except InputError as error:
                raise InputError(f"{noun} {number}: {error}") from error
        return submissions

    def read(self, row: Mapping[str, Any]) -> Submission:
        row = self._renamed(row)
        texts = {name: _text(name, row.get(name)) for name in _TEXTS}
        given = [name for name in schema.RESPONSE_TEXTS if texts[name] is not None]
        if given not in (["response"], ["response_a", "response_b"]):
            raise InputError(
                f"there is {listed(given) or 'no response'} to grade. Give a response, or for a pair "
                'response_a and response_b. An empty response is "".'
            )
        item = (cell_text(row.get("item")) or "").strip()
        lines = self._lines(row, [item, text_hash(texts["prompt"] or "")])
        criteria = [self._completed(line, row, is_pair=len(given) == 2) for line in lines]
        extra = {
            safe_name(name): _extra(value)
            for name, value in row.items()
            if name not in schema.COLUMNS and name != "rubric"
        }
        return Submission(item or text_hash(texts["prompt"] or ""), texts, criteria, extra)

    def _renamed(self, given: Mapping[str, Any]) -> dict[str, Any]:
        row = {str(name): value for name, value in given.items()}
        for ours, theirs in self.columns.items():
            if theirs in row:
                row[ours] = row.pop(theirs)
            elif theirs == "none":
                row.pop(ours, None)
            elif ours not in row:
                raise InputError(
                    f'{option("columns", {ours: theirs})}, but there is no "{theirs}", only {listed(row)}.'
                )
        for ours, others in _OTHER_NAMES.items():
            if ours in row or ours in self.columns:
                continue
            # Beside a pair an "answer" is no response, and beside a response no "answer_1" is half a pair.
            if ours in schema.RESPONSE_TEXTS and ("response_a" if ours == "response" else "response") in row:
                continue
            found = [name for name in row if snake_case(name) == ours or snake_case(name) in others]
            if len(found) > 1:
                raise InputError(
                    f"each of {listed(found)} could be the {ours}. "
                    f"Give the grader {option('columns', {ours: found[0]})}."
                )
            if found:
                row[ours] = row.pop(found[0])
        chat = next((name for name in row if snake_case(name) in CHATS), None)
        if chat and not row.keys() & set(schema.RESPONSE_TEXTS):
            prompt, row["response"] = split_chat(cell_text(row.pop(chat)), has_prompt="prompt" in row)
            row.setdefault("prompt", prompt)
        self._mention_unread(row)
        return row

    def _mention_unread(self, row: Mapping[str, Any]) -> None:
        for ours in _DOUBTFUL_NAMES.keys() - row.keys() - self.columns.keys() - self._doubted:
            if name := next((name for name in row if snake_case(name) in _DOUBTFUL_NAMES[ours]), None):
                self._doubted.add(ours)
                fix = option("columns", {ours: name})
                _log.warning(
                    '"%s" is not read as the %s. If it is that, give the grader %s.', name, ours, fix
                )

    def _lines(self, row: Mapping[str, Any], items: list[str]) -> Sequence[Criterion]:
        if own := _own_rubric(row.get("rubric")):
            return [self._as_in_rubric(line, items) for line in own.criteria]
        if self.rubric is None:
            if "rubric" in row:
                raise InputError(
                    f"its rubric is empty. Fill it in, or give the grader a {option('rubric')} for such rows."
                )
            return [_WHOLE]
        if lines := self._shared(items):
            return lines
        raise InputError(
            f"{self.rubric.name} has criteria for the items {listed(self.rubric.items, 3)}, and none for "
            f"{quoted(items[0]) if items[0] else 'this prompt'}. Give one of them as the item."
        )

    def _shared(self, items: list[str]) -> list[Criterion]:
        """The grader's criteria for the first of `items` that has some of its own, or else for any item."""
        return max(map(self.rubric.for_item, items), key=len) if self.rubric else []

    def _as_in_rubric(self, line: Criterion, items: list[str]) -> Criterion:
        """A row that only names one of the grader's criteria gets its weight and scale, as in a table."""
        if (line.weight, line.scale) != (1, None):
            return line
        named = (
            known for known in self._shared(items) if tidy(line.text) in map(tidy, (known.text, known.id))
        )
        return next(named, line)

    def _completed(self, line: Criterion, row: Mapping[str, Any], is_pair: bool) -> Criterion:
        """Give it the scale, and the weight, that a row of a table would have."""
        stated = cell_text(row.get("scale")) or line.scale or self.scale
        scale = PAIR if is_pair else Scale.parse(stated) if stated else BINARY
        if scale == PAIR and not is_pair:
            raise InputError("the scale is pair, and there is one response. Give response_a and response_b.")
        # A weight beside a whole rubric is the sample's own, and no criterion's.
        is_alone = isinstance(row.get("rubric"), str) and parse_nested(row["rubric"]) is None
        weight = as_number(cell_text(row.get("weight")) or "") if is_alone else None
        line = replace(line, scale=str(scale), weight=line.weight if weight is None else weight)
        if tidy(line.text) == schema.OVERALL:
            return replace(line, text=schema.OVERALL, id=schema.OVERALL)
        return replace(line, id=schema.OVERALL) if tidy(line.id) == schema.OVERALL else line


def _text(name: str, value: Any) -> str | None:
    if isinstance(value, Mapping) and "content" in value:
        value = [dict(value)]
    if name != "reference" and isinstance(value, list | tuple) and value and isinstance(value[0], str):
        raise InputError(f"the {name} is a list of texts. Give one, or give grade_many a list of {name}s.")
    for part in value if isinstance(value, list | tuple) else [value]:
        # An SDK's message or completion would be graded as its repr.
        if hasattr(part, "__dict__") and not isinstance(part, str | dict) and cell_text(part) is not None:
            raise InputError(
                f"the {name} is a {type(part).__name__}. Give its text, or chat messages as dicts."
            )
    cell = cell_text(value)
    # Text that only spells an attachment may be a policy's output, which must not end a training run.
    if not isinstance(value, str) and has_image(cell):
        raise InputError(
            f"the {name} holds an image or another attachment, and voirdire grades text only. "
            "Replace it with a description."
        )
    return cell if name in schema.RESPONSE_TEXTS else cell or None


def _extra(value: Any) -> str | None:
    cell = cell_text(value)
    # The table takes the spaces off short cells, which are names and numbers.
    return (cell.strip() if cell and len(cell) <= 60 and "\n" not in cell else cell) or None


def _own_rubric(given: Any) -> Rubric | None:
    """Read a row's own rubric. Text is a cell, and never a path: data must not choose files to open."""
    if isinstance(given, Rubric | PathLike):
        return read_rubric(given)
    given = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(given, str):
        if _FILE_NAME.fullmatch(given):
            raise InputError(
                f"the rubric {quoted(given)} would be read as the text of a criterion. "
                "For a file, give a Path, or give it to the Grader."
            )
        nested = parse_nested(given)
        given = [given] if nested is None else nested
    if isinstance(given, Mapping) and _is_columns(given):
        given = [dict(zip(given, cells, strict=True)) for cells in zip(*given.values(), strict=True)]
    if isinstance(given, list | tuple):
        given = [entry for entry in without_padding(list(given)) if entry and str(entry).strip()]
    elif isinstance(given, Mapping):
        given = without_padding(dict(given))
    elif cell_text(given) is None:
        return None
    else:
        return read_rubric(given)
    return rubric_from_objects(given, "the rubric") if given else None


def _is_columns(given: Mapping[str, Any]) -> bool:
    """Whether it is a list of criteria turned round, as a Hugging Face `Sequence` of dicts hands it over."""
    sizes = {len(cells) if isinstance(cells, list) else -1 for cells in given.values()}
    has_text = not {"criterion", "text", "description", "requirement", "title"}.isdisjoint(given)
    return has_text and len(sizes) == 1 and -1 not in sizes
