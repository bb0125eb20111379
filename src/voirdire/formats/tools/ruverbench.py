"""RuVerBench: its folder, any one of its files, or a judge's predictions."""

from dataclasses import dataclass
from pathlib import Path

from voirdire.errors import InputError
from voirdire.formats.base import InputFile, Reader
from voirdire.formats.tools.record import Record
from voirdire.formats.tools.rows import Row, null_verdict, source_of, verdict_on
from voirdire.formats.tools.ruverbench_files import (
    CODING,
    RESEARCH,
    Key,
    Part,
    cases_of,
    grade_in,
    grades_of,
    part_of,
    parts_in,
)
from voirdire.options import ReadOptions
from voirdire.table.scale import BINARY
from voirdire.table.schema import RECORDED, ROW, Null
from voirdire.table.source import Source

# From data/predictions/RUN/PART/FILE up to `data`.
_LEVELS_UP = 4


@dataclass(frozen=True)
class Predictions:
    part: str
    judge: str
    verdicts: dict[Key, Row]


def predicted_part(file: InputFile) -> str | None:
    """The part that a file of grades is for; None if it is no such file."""
    first = file.first_record
    if isinstance(results := first.get("results"), list) and results and isinstance(results[0], dict):
        first = results[0]
    if "id" in first and isinstance(first.get("result"), dict) and "coverage_results" in first["result"]:
        return RESEARCH
    has_checks = any(isinstance(group, dict) and "checks" in group for group in first.values())
    return CODING if "instance_id" in first and (has_checks or "eval_result" in first) else None


def read_predictions(file: InputFile) -> Predictions:
    part = predicted_part(file)
    if part is None:
        raise InputError(
            f'{file.path}: not RuVerBench predictions, whose items have "id" and "result.coverage_results" '
            '(research) or "instance_id" and groups of "checks" (coding).'
        )
    verdicts: dict[Key, Row] = {}
    judge = None
    for key, entry, item in grades_of(file, part):
        judge = judge or item.text("evaluator") or item.child("eval_result").text("model")
        verdict = {ROW: item.row, **_verdict(entry)}
        if verdicts.setdefault(key, verdict)["verdict"] != verdict["verdict"]:
            raise item.error(f'"{key[1][:60]}" of {key[0]} has two verdicts that differ', "Keep one.")
    return Predictions(part, judge or RECORDED, verdicts)


def _verdict(entry: Record) -> Row:
    return verdict_on(BINARY, grade_in(entry)) | {"rationale": entry.text("justification", "reasoning")}


def parts_at(path: Path) -> list[Part]:
    """The parts of a folder, or the one that a file belongs to."""
    return parts_in(path) if path.is_dir() else [part] if (part := part_of(path)) else []


def benchmark_near(predictions: Path, name: str) -> Part | None:
    """That part of the benchmark, where the predictions lie within its repository."""
    near = (part for folder in predictions.resolve().parents[:_LEVELS_UP] for part in parts_in(folder))
    return next((part for part in near if part.name == name), None)


def _detects(file: InputFile) -> bool:
    return bool(parts_at(file.path) or predicted_part(file))


def _read(file: InputFile, options: ReadOptions) -> list[Source]:
    if parts := parts_at(file.path):
        return [source_of(part.dataset, list(cases_of(part).values()), _lacks(part)) for part in parts]
    if file.path.is_dir():
        raise InputError(f"{file.path}: holds no deepresearch_dataset.json or agenticcoding_dataset.jsonl.")
    return [_predicted(file)]


def _lacks(part: Part) -> list[str]:
    wanted = {
        "labels": part.folder / f"{part.prefix}labels.json",
        "categories": part.folder / f"{part.prefix}taxonomy.json",
        "responses": part.outputs,
    }
    return [
        f"{path.name} is absent, so {part.name} has no {what}."
        for what, path in wanted.items()
        if not path.is_file()
    ]


def _predicted(file: InputFile) -> Source:
    found = read_predictions(file)
    part = benchmark_near(file.path, found.part)
    cases = cases_of(part) if part else {}
    items = {item for item, _ in found.verdicts}
    keys = dict.fromkeys([*(key for key in cases if key[0] in items), *found.verdicts])
    rows = [
        cases.get(key, {"item": key[0], "criterion_id": key[1], "scale": str(BINARY)})
        | {"judge": found.judge, ROW: None}
        | (found.verdicts.get(key) or null_verdict(Null.MISSING))
        for key in keys
    ]
    if part is None:
        note = f"{file.path}: holds verdicts only. Name RuVerBench's folder too, for its criteria and labels."
    else:
        note = f"{file.path}: the criteria and labels of its {len(items):,} items come from {part.folder}."
    return source_of(file.path, rows, [note])


READER = Reader("ruverbench", _detects, _read)
