"""RuVerBench: its folder, any one of its files, or a judge's predictions.

Each of its two parts is spread over files of criteria, labels, categories and responses.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from voirdire.errors import InputError
from voirdire.formats.containers.file import InputFile
from voirdire.formats.tools.base import (
    Reader,
    Record,
    Row,
    document_of,
    null_verdict,
    records_of,
    source_of,
    verdict_on,
)
from voirdire.options import ReadOptions
from voirdire.table.cells import cell_text
from voirdire.table.scale import BINARY
from voirdire.table.schema import RECORDED, ROW, Null
from voirdire.table.source import Source

RESEARCH, CODING = "research", "coding"
# The start of each part's file names.
STEMS = {RESEARCH: "deepresearch", CODING: "agenticcoding"}

_DATASETS = {RESEARCH: "dataset.json", CODING: "dataset.jsonl"}
_OUTPUTS = {RESEARCH: "responses.json", CODING: "trajectories.jsonl"}
_WORDS = {"positive": "met", "negative": "unmet"}

# An item, and a criterion's id within it.
Key = tuple[str, str]


@dataclass(frozen=True)
class Part:
    """The files that start with one prefix, such as `deepresearch_` or `deepresearch_subset_`."""

    name: str
    folder: Path
    prefix: str

    @property
    def dataset(self) -> Path:
        return self.folder / f"{self.prefix}{_DATASETS[self.name]}"

    @property
    def outputs(self) -> Path:
        """The reports or trajectories that are judged, which are a download of their own."""
        return self.folder / f"{self.prefix}{_OUTPUTS[self.name]}"

    def file(self, ending: str) -> InputFile | None:
        path = self.folder / f"{self.prefix}{ending}"
        return InputFile(path) if path.is_file() else None


def parts_in(folder: Path) -> list[Part]:
    """The parts in the repository's root, in its `data`, or in the folder that holds the files."""
    for candidate in (folder, folder / "benchmark", folder / "data" / "benchmark"):
        if parts := [
            Part(name, candidate, path.name.removesuffix(ending))
            for name, ending in _DATASETS.items()
            for path in sorted(candidate.glob(f"{STEMS[name]}_*{ending}"))[:1]
        ]:
            return parts
    return []


def part_of(path: Path) -> Part | None:
    """The part that a file is named as one of."""
    prefix, _, ending = path.name.rpartition("_")
    for name, stem in STEMS.items():
        endings = (_DATASETS[name], _OUTPUTS[name], "labels.json", "taxonomy.json")
        if prefix.startswith(stem) and ending in endings:
            return Part(name, path.parent, f"{prefix}_")
    return None


def cases_of(part: Part) -> dict[Key, Row]:
    """Every criterion, with its label, category and response where those files are there."""
    if not part.dataset.is_file():
        raise InputError(
            f"{part.dataset}: is missing, and holds RuVerBench's criteria. Put it beside the others."
        )
    criteria = _research_criteria if part.name == RESEARCH else _coding_criteria
    cases = {
        (row["item"], row["criterion_id"]): row | {ROW: record.row, "scale": str(BINARY), "part": part.name}
        for record in records_of(InputFile(part.dataset))
        for row in criteria(record)
    }
    if labels := part.file("labels.json"):
        # A coding label's "description" is the annotator's note, which gives the label away. It is not read.
        for key, entry, _ in grades_of(labels, part.name):
            if key not in cases:
                raise entry.error(f'"{key[1][:60]}" is no criterion of {key[0]} in {part.dataset.name}')
            if (label := BINARY.read(grade_in(entry))) is None:
                raise entry.error(f'the label of "{key[1][:60]}" is not met or unmet')
            cases[key]["label"] = BINARY.show(label)
    categories = dict(_categories(taxonomy, part.name)) if (taxonomy := part.file("taxonomy.json")) else {}
    responses = _responses(part) if part.outputs.is_file() else {}
    return {
        k: row | {"category": categories.get(k), "response": responses.get(k[0])} for k, row in cases.items()
    }


def _research_criteria(record: Record) -> Iterator[Row]:
    item = {"item": record.need("id"), "prompt": record.need("question")}
    # Labels and predictions name a point by its text. Its "weight" plays no part in the benchmark's score.
    for line in record.children("rubric", needed=True):
        yield item | {"criterion_id": line.need("point"), "criterion": line.need("point")}


def _coding_criteria(record: Record) -> Iterator[Row]:
    query = record.raw("user_query")
    prompt = "\n\n".join(map(str, query)) if isinstance(query, list) else record.need("user_query")
    checklist = record.child("checklist")
    for group in checklist.fields:
        for check in checklist.child(group).children("checks"):
            yield {
                "item": record.need("instance_id"),
                "prompt": prompt,
                "criterion_id": check.need("check_id"),
                "criterion": check.need("description"),
                "check_group": group,
            }


def grades_of(file: InputFile, part: str) -> Iterator[tuple[Key, Record, Record]]:
    """Each graded criterion in a file of labels or predictions, and the item that it stands in."""
    # The file is a list of items, or holds one under "results".
    items = document_of(file).rows("results") if "results" in file.first_record else list(records_of(file))
    for item in items:
        if part == RESEARCH:
            for point in item.child("result").children("coverage_results"):
                yield (item.need("id"), point.need("point")), point, item
            continue
        for group in (key for key, value in item.fields.items() if isinstance(value, dict)):
            for check in item.child(group).children("checks"):
                yield (item.need("instance_id"), check.need("check_id")), check, item


def grade_in(entry: Record) -> str | None:
    spelled = entry.text("covered", "result")
    return _WORDS.get(spelled or "", spelled)


def _categories(file: InputFile, part: str) -> Iterator[tuple[Key, str]]:
    taxonomy = document_of(file)
    if part == RESEARCH:
        for point in taxonomy.rows("points"):
            yield (point.need("question_id"), point.need("point")), point.need("category")
        return
    holder = taxonomy.unwrapped("assignments")
    for key in ["assignments"] if holder is taxonomy else holder.fields:
        for check in holder.rows(key):
            yield (check.need("instance_id"), check.need("check_id")), check.need("semantic_category")


def _responses(part: Part) -> dict[str, str | None]:
    records = records_of(InputFile(part.outputs))
    if part.name == RESEARCH:
        return {record.need("id"): record.text("response") for record in records}
    best: dict[str, tuple[tuple[bool, int], str | None]] = {}
    for record in records:
        # A session logs each request. The agent's own are those with tools, and the longest has them all.
        messages = record.get("messages", list) or []
        tools = record.text("tools") if record.raw("tools") else None
        rank, session = (tools is not None, len(messages)), record.child("meta").need("session_id")
        if session not in best or rank > best[session][0]:
            offered = [{"role": "system", "content": f"The tools on offer: {tools}"}] if tools else []
            best[session] = rank, cell_text([*offered, *messages]) if messages else None
    return {session: chat for session, (_, chat) in best.items()}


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
        raise file.error(
            'not RuVerBench predictions, whose items have "id" and "result.coverage_results" '
            '(research) or "instance_id" and groups of "checks" (coding).'
        )
    verdicts: dict[Key, Row] = {}
    judge = None
    for key, entry, item in grades_of(file, part):
        judge = judge or item.text("evaluator") or item.child("eval_result").text("model")
        rationale = entry.text("justification", "reasoning")
        verdict = {ROW: item.row, **verdict_on(BINARY, grade_in(entry)), "rationale": rationale}
        if verdicts.setdefault(key, verdict)["verdict"] != verdict["verdict"]:
            raise item.error(f'"{key[1][:60]}" of {key[0]} has two verdicts that differ', "Keep one.")
    return Predictions(part, judge or RECORDED, verdicts)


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
        raise file.error("holds no deepresearch_dataset.json or agenticcoding_dataset.jsonl.")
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
