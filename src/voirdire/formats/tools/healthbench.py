"""HealthBench: its examples, a run's results, and the physicians' grades of its meta-evaluation."""

from collections import Counter
from collections.abc import Iterator

from voirdire.formats.containers.file import InputFile
from voirdire.formats.tools.base import Reader, Record, Row, document_of, records_of, source_of, verdict_on
from voirdire.options import ReadOptions
from voirdire.table.scale import BINARY
from voirdire.table.schema import ROW
from voirdire.table.source import Source

_EXAMPLES = "example_level_metadata"


def _is_results(file: InputFile) -> bool:
    metadata = file.first_record.get("metadata")
    return isinstance(metadata, dict) and _EXAMPLES in metadata


def _detects(file: InputFile) -> bool:
    return _is_results(file) or any(file.has_fields("prompt_id", key) for key in ("rubrics", "binary_labels"))


def _read(file: InputFile, options: ReadOptions) -> list[Source]:
    if _is_results(file):
        system = file.path.stem.removesuffix("_allresults")
        examples = document_of(file).child("metadata").rows(_EXAMPLES)
        rows = [row | {"system": system} for example in examples for row in _graded(example)]
        note = "HealthBench names a run only by its file, so that is the system's name. It names no grader."
        return [source_of(file.path, rows, [note])]
    rows = []
    for example in records_of(file):
        if "binary_labels" in example.fields:
            rows += _labelled(example)
        else:
            rows += [row for row, _ in _criteria(example, "rubrics")]
    return [source_of(file.path, rows)]


def _example(example: Record) -> Row:
    return {
        ROW: example.row,
        "item": example.need("prompt_id"),
        "prompt": example.need("prompt"),
        "scale": str(BINARY),
    }


def _criteria(example: Record, key: str) -> Iterator[tuple[Row, Record]]:
    shared = _example(example) | {"theme": _tag(example, "example_tags", "theme")}
    seen: Counter[str] = Counter()
    for line in example.children(key, needed=True):
        text = line.need("criterion")
        seen[text] += 1
        # HealthBench counts a criterion that stands twice in a rubric twice.
        name = text if seen[text] == 1 else f"{text} ({seen[text]})"
        own = {"criterion": text, "criterion_id": name, "weight": line.need("points")}
        yield shared | own | {"category": _tag(line, "tags", "axis")}, line


def _tag(record: Record, key: str, kind: str) -> str | None:
    tags = (str(tag).partition(":") for tag in record.get(key, list) or [])
    return next((value for name, _, value in tags if name == kind), None)


def _graded(example: Record) -> Iterator[Row]:
    response = example.need("completion")
    if isinstance(example.raw("completion"), list) and len(said := example.children("completion")) == 1:
        response = said[0].text("content") or ""
    for row, line in _criteria(example, "rubric_items"):
        verdict = verdict_on(BINARY, line.raw("criteria_met"))
        yield row | verdict | {"response": response, "rationale": line.text("explanation")}


def _labelled(example: Record) -> list[Row]:
    labels, physicians = (
        example.get(key, list) or [] for key in ("binary_labels", "anonymized_physician_ids")
    )
    if len(labels) != len(physicians):
        raise example.error(f"there are {len(labels)} labels from {len(physicians)} physicians")
    case = _example(example) | {
        "response": example.need("completion"),
        "response_id": example.text("completion_id"),
        "criterion": example.need("rubric"),
        "category": example.text("category"),
    }
    return [case | {"label": label, "annotator": who} for label, who in zip(labels, physicians, strict=True)]


READER = Reader("healthbench", _detects, _read)
