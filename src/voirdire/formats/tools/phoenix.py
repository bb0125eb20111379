"""Phoenix: evaluated data frames, span annotations and experiments. Each evaluator's score is a criterion."""

import re
from collections.abc import Iterator
from dataclasses import replace

from voirdire.formats.containers.file import InputFile
from voirdire.formats.tools.base import Reader, Record, Row, nothing_graded, passed_through, warn_of_ungraded
from voirdire.formats.tools.exports import (
    Annotation,
    exported_rows,
    field_names,
    source_of_annotations,
    unpacked,
)
from voirdire.formats.vocabulary import ALIASES, snake_case
from voirdire.options import ReadOptions
from voirdire.table.cells import cell_text
from voirdire.table.schema import ROW
from voirdire.table.source import Source

_DETAILS = "_execution_details"
_SPAN_IDS = ("span_id", "context.span_id")
_SPAN_TEXTS = {"prompt": "attributes.input.value", "response": "attributes.output.value"}
_FLAT_ANNOTATION = re.compile(r"annotation_(.+)_annotator_kind")


def _is_experiment(names: set[str]) -> bool:
    return {"example_id", "repetition_number", "reference_output"} <= names


def _is_annotations(names: set[str]) -> bool:
    return "annotator_kind" in names and bool(names & {"annotation_name", "name"} and names & {*_SPAN_IDS})


def _evaluators(names: set[str]) -> list[str]:
    return sorted(name.removesuffix(_DETAILS) for name in names if name.endswith(_DETAILS))


def _detects(file: InputFile) -> bool:
    names = field_names(file)
    return _is_experiment(names) or _is_annotations(names) or bool(_evaluators(names))


def _read(file: InputFile, options: ReadOptions) -> list[Source]:
    names, records = field_names(file), list(exported_rows(file))
    errors: list[str] = []
    if _is_experiment(names):
        errors = [record.need("error") for record in records if record.raw("error")]
        annotations = [each for record in records if not record.raw("error") for each in _of_run(record)]
    elif _is_annotations(names):
        annotations = [
            _of_span(record) for record in records if record.raw("annotation_name", "name") != "note"
        ]
    else:
        annotations = _of_frame(records, _evaluators(names))
    if errors and not annotations:
        raise nothing_graded(file.path, errors)
    if _is_experiment(names):
        annotations = [replace(each, case=each.case | {"system": file.path.stem}) for each in annotations]
    source = source_of_annotations(file.path, _with_judges_of_failures(annotations))
    warn_of_ungraded(source, len(errors), len(records))
    return [source]


def _annotation(case: Row, name: str, score: Record) -> Annotation:
    """`label` is a word from whoever gave the score. Only `kind` tells whether that was a person."""
    kind = (score.text("annotator_kind", "kind", "source") or "LLM").upper()
    about, result = unpacked(score, "metadata"), unpacked(score, "result")

    def part(key: str) -> str | None:
        return result.text(key) or score.text(key, f"result.{key}")

    number = Record({"score": part("score")}, score.file).number("score")
    return Annotation(
        case,
        name,
        judge=None if kind == "HUMAN" else about.text("model") or ("LLM" if kind == "LLM" else "code"),
        annotator=score.text("user_id", "identifier"),
        score=cell_text(number),
        word=part("label"),
        explanation=part("explanation"),
        error=score.text("error"),
        lower_is_better=(score.text("direction") or about.text("direction")) == "minimize",
    )


def _of_span(record: Record) -> Annotation:
    texts = {ours: record.text(theirs) for ours, theirs in _SPAN_TEXTS.items()}
    case = {ROW: record.row, "item": record.need(*_SPAN_IDS), **texts}
    return _annotation(case, record.need("annotation_name", "name"), record)


def _text(record: Record, key: str) -> str | None:
    """Inputs and outputs are objects, and mostly have one field."""
    fields = unpacked(record, key).fields
    text = (
        cell_text(*fields.values()) if len(fields) == 1 else cell_text(fields) if fields else record.text(key)
    )
    return None if text == "{}" else text


def _of_run(record: Record) -> Iterator[Annotation]:
    case = {
        ROW: record.row,
        "item": record.need("example_id"),
        "response_id": record.text("repetition_number"),
        "prompt": _text(record, "input"),
        "response": _text(record, "output"),
        "reference": _text(record, "reference_output"),
    }
    for score in record.children("annotations"):
        yield _annotation(case, score.need("name"), score)
    for column in filter(None, map(_FLAT_ANNOTATION.fullmatch, record.fields)):
        if record.raw(column[0]):
            prefix = f"annotation_{column[1]}_"
            own = {k.removeprefix(prefix): v for k, v in record.fields.items() if k.startswith(prefix)}
            yield _annotation(case, column[1], replace(record, fields=own, inside=prefix))


def _of_frame(records: list[Record], evaluators: list[str]) -> list[Annotation]:
    """What `evaluate_dataframe` returns: the user's columns, and an object in `NAME_score` for each score."""
    columns = dict.fromkeys(
        name
        for record in records
        for name in record.fields
        if name.endswith("_score") and "name" in unpacked(record, name).fields
    )
    names = [column.removesuffix("_score") for column in columns]
    # An evaluator that always failed has no column of scores.
    names += [
        name
        for name in evaluators
        if name not in names
        and all(unpacked(record, name + _DETAILS).raw("exceptions") for record in records)
    ]
    annotations = []
    for record in records:
        case = _frame_case(
            record, {*(f"{name}_score" for name in names), *(e + _DETAILS for e in evaluators)}
        )
        for name in names:
            score = unpacked(record, f"{name}_score")
            raised = unpacked(record, name + _DETAILS).get("exceptions", list) or [None]
            annotations.append(replace(_annotation(case, name, score), error=cell_text(raised[-1])))
        if len(names) == 1 and record.text("label"):
            annotations.append(_users_label(case, names[0], record))
    return annotations


def _with_judges_of_failures(annotations: list[Annotation]) -> list[Annotation]:
    """A score that failed does not name its model, and must still count against it."""
    judges = {each.name: each.judge for each in annotations if each.judge and (each.score or each.word)}
    return [
        replace(each, judge=judges.get(each.name, each.judge))
        if each.judge and not (each.score or each.word)
        else each
        for each in annotations
    ]


def _users_label(case: Row, name: str, record: Record) -> Annotation:
    """The evaluator's own label is inside its score, so this column was there before."""
    return Annotation(case, name, word=record.text("label"))


def _frame_case(record: Record, taken: set[str]) -> Row:
    rest = {name: value for name, value in record.fields.items() if name not in taken}
    case: Row = {ROW: record.row}
    for role in ("item", "system", "prompt", "response", "reference"):
        spellings = (
            role,
            _SPAN_TEXTS.get(role),
            *(_SPAN_IDS if role == "item" else ()),
            *ALIASES.get(role, ()),
        )
        found = (name for spelling in spellings for name in rest if spelling in (name, snake_case(name)))
        if name := next(found, None):
            case[role] = cell_text(rest.pop(name))
    # Two rows may differ only in a column such as the context.
    return passed_through(rest) | case | {"item": case.get("item") or record.row}


READER = Reader("phoenix", _detects, _read, is_table=True)
