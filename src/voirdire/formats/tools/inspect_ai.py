"""Inspect logs, `.eval` and `.json`, and folders of them. Each scorer is a judge."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from voirdire.errors import InputError
from voirdire.formats.base import InputFile, Reader
from voirdire.formats.tools import inspect_archive
from voirdire.formats.tools.graders import Shown, repeat_grader
from voirdire.formats.tools.inspect_samples import Sample, final_answer_only, has_trajectory, sample_of
from voirdire.formats.tools.record import Record, document_of
from voirdire.formats.tools.rows import Row, null_verdict, source_of
from voirdire.options import ReadOptions
from voirdire.table.schema import Null
from voirdire.table.source import Source

# N is a grade: the response gave no answer, and Inspect scores that 0.
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_PATTERN = r"(?i)\bGRADE[*_`]*\s*[:=：][\s*_`\[(]*([a-z]+)"
_WORDS = {"C": ("C", "CORRECT"), "P": ("P", "PARTIAL"), "I": ("I", "INCORRECT")}
# Inspect puts a random code in the marks around each field of its default prompts.
_NONCE = re.compile(r"\(([0-9a-f]{8})\)\]")

# A scorer, and the key within its value where that is a dict or a list.
Criterion = tuple[str, str | None]


@dataclass(frozen=True)
class _Log:
    path: Path
    task: str
    model: str | None
    status: str | None
    options: dict[str, Record]  # each scorer's arguments
    samples: list[Sample]
    own_server: set[str]  # the models that the run reached at an address of its own


def _is_log(file: InputFile) -> bool:
    if inspect_archive.is_eval(file.path, file.head):
        return True
    is_object = '"eval"' in file.head_text and isinstance(file.document, dict)
    return is_object and isinstance(about := file.document.get("eval"), dict) and "task" in about


def _logs_in(folder: Path) -> Iterator[InputFile]:
    paths = sorted(path for path in folder.iterdir() if path.suffix in (".eval", ".json") and path.is_file())
    return filter(_is_log, map(InputFile, paths))


def _detects(file: InputFile) -> bool:
    return any(_logs_in(file.path)) if file.path.is_dir() else _is_log(file)


def _read(file: InputFile, options: ReadOptions) -> list[Source]:
    return _read_together([file])


def _read_together(files: Sequence[InputFile]) -> list[Source]:
    file = files[0]
    found = [_open(log) for each in files for log in (_logs_in(each.path) if each.path.is_dir() else [each])]
    logs = [log for log in found if log.samples]
    if not logs:
        status = f" (status: {found[0].status})" if len(found) == 1 else ""
        raise InputError(
            f"{file.path}: holds no Inspect samples{status}, so there is nothing to audit. Use a whole log, "
            "not its header alone, from a run with sample logging on."
        )
    scales = _scales(logs)
    judges = [_judges(log) for log in logs]
    runs = Counter((log.task, log.model) for log in logs)
    namesakes = len({log.path.name for log in logs}) < len({log.path for log in logs})
    sources = []
    for log, names in zip(logs, judges, strict=True):
        rows = [row for sample in log.samples for row in _rows(log, sample, names, scales)]
        for row in rows:
            # Ids and epochs are counted within one log.
            if len({task for task, _ in runs}) > 1:
                row |= {"item": f"{log.task}/{row['item']}", "task": log.task}
            if runs[log.task, log.model] > 1:
                row["response_id"] = f"{log.path if namesakes else log.path.name}/{row['response_id']}"
        sources.append(source_of(log.path, rows, _notes(log)))
    sources[0].notes += [
        f"{log.path}: holds no samples, and was left out." for log in found if not log.samples
    ]
    repeated = set()
    for log, names, source in zip(logs, judges, sources, strict=True):
        for scorer in (s for s in names if names[s] != s and names[s] not in repeated):
            repeated.add(names[scorer])
            specs, notes = _grader(log, scorer, names[scorer], scales.get((scorer, None)))
            source.graders += specs
            source.notes += notes
    return sources


def _open(file: InputFile) -> _Log:
    if file.head.startswith(b"PK"):
        header, records = inspect_archive.header_of(file.path), inspect_archive.samples_of(file.path)
    else:
        header = document_of(file)
        records = iter(header.rows("samples") if header.raw("samples") else [])
    about = header.child("eval")
    options: dict[str, Record] = {}
    for scorer in about.children("scorers"):
        # A second scorer of one name has a count after it in the samples' scores.
        names = (
            f"{scorer.need('name').rpartition('/')[2]}{count or ''}" for count in range(len(options) + 1)
        )
        options[next(name for name in names if name not in options)] = scorer.child("options")
    samples = [sample_of(record) for record in records]
    named = [
        model for held in (about.child("model_roles"), *options.values()) for model in held.fields.values()
    ]
    named.append({"model": about.raw("model"), "base_url": about.raw("model_base_url")})
    own_server = {str(m.get("model")) for m in named if isinstance(m, dict) and m.get("base_url")}
    status = header.text("status")
    return _Log(file.path, about.need("task"), about.text("model"), status, options, samples, own_server)


def _values(sample: Sample) -> dict[Criterion, Any]:
    found: dict[Criterion, Any] = {}
    for scorer, score in sample.scores.items():
        value = score.raw("value")
        parts = dict(enumerate(value, 1)) if isinstance(value, list) else value
        if isinstance(parts, dict):
            found |= {(scorer, str(key)): part for key, part in parts.items()}
        else:
            found[scorer, None] = value
    return found


def _is_unscored(value: Any) -> bool:
    return value in (None, "NaN") or (isinstance(value, float) and math.isnan(value))


def _scales(logs: list[_Log]) -> dict[Criterion, str | None]:
    """Every criterion, with its scale where letters show it. That of numbers is left to be inferred."""
    seen: dict[Criterion, set[str]] = defaultdict(set)
    for log in logs:
        for sample in log.samples:
            for criterion, value in _values(sample).items():
                seen[criterion] |= set() if _is_unscored(value) else {str(value)}
                if criterion[0] in log.options and log.options[criterion[0]].raw("partial_credit"):
                    seen[criterion].add("P")
    keyed = {scorer for scorer, key in seen if key is not None}
    return {
        criterion: None if not values & _GRADES.keys() else "0-1" if "P" in values else "binary"
        for criterion, values in seen.items()
        if criterion[1] is not None or values or criterion[0] not in keyed
    }


def _judges(log: _Log) -> dict[str, str]:
    """Each scorer's name as a judge: with its model, where it called one."""
    models: dict[str, set[str]] = {name: set() for sample in log.samples for name in sample.scores}
    for sample in log.samples:
        for scorer in sample.calls.keys() & models.keys():
            models[scorer] |= {call.model or "unnamed model" for call in sample.calls[scorer]}
    return {name: f"{name} ({', '.join(sorted(used))})" if used else name for name, used in models.items()}


def _target_column(scorer: str) -> str:
    return "criterion" if scorer.startswith("model_graded_qa") else "reference"


def _rows(
    log: _Log, sample: Sample, judges: dict[str, str], scales: dict[Criterion, str | None]
) -> list[Row]:
    case = sample.case | {"system": log.model}
    values = _values(sample)
    rows = []
    for (scorer, key), scale in scales.items():
        if scorer not in judges:
            continue
        row = case | {"judge": judges[scorer], "scale": scale, "criterion": key}
        row[_target_column(scorer) if key is None else "reference"] = sample.target
        if len(scales) > 1:
            row["criterion_id"] = scorer if key is None else f"{scorer}/{key}"
        score = sample.scores.get(scorer)
        row["rationale"] = score and score.text("explanation")
        rows.append(row | _verdict(values.get((scorer, key)), scored=score is not None, error=sample.error))
    return rows or [case | {"reference": sample.target}]


def _verdict(value: Any, *, scored: bool, error: str | None) -> Row:
    if not _is_unscored(value):
        return {"verdict": _GRADES.get(value, value) if isinstance(value, str) else value}
    if error:
        return null_verdict(Null.FAILED, error)
    return null_verdict(Null.UNREADABLE if scored else Null.MISSING)


def _notes(log: _Log) -> Iterator[str]:
    if log.status != "success":
        yield f"{log.path}: the run's status is {log.status or 'started'}, so samples may be missing."
    if errors := sum(sample.error is not None for sample in log.samples):
        yield f"{log.path}: {errors:,} of {len(log.samples):,} samples ended in an error."
    if plain := [scorer for scorer, judge in _judges(log).items() if scorer == judge]:
        yield f"These scorers called no model, and are read as judges too: {', '.join(plain)}."


def _grader(log: _Log, scorer: str, name: str, scale: str | None) -> tuple[list[dict[str, Any]], list[str]]:
    graded = [(sample, sample.calls[scorer]) for sample in log.samples if scorer in sample.calls]
    if any(len(calls) > 1 or calls[0].user is None for _, calls in graded):
        return [], [f'"{name}" makes several calls or uses tools, so no judge file repeats it.']
    arguments = log.options.get(scorer, Record({}, str(log.path)))
    pattern = arguments.text("grade_pattern")
    first = graded[0][1][0]
    if scale is None or not (pattern or "GRADE" in (first.user or "").upper()):
        return [], [f'The log does not show how "{name}" reads a reply, so no judge file repeats it.']
    trajectories = any(map(has_trajectory, log.samples))
    shown = [
        Shown(
            _with_code_of(first.user or "", call.user or ""),
            {_target_column(scorer): sample.target}
            | (final_answer_only(sample) if trajectories else sample.fields),
            call.system,
        )
        for sample, (call,) in graded
    ]
    meaning = {"C": "met", "I": "unmet"} if scale == "binary" else {"C": "1", "P": "0.5", "I": "0"}
    verdicts = {word: value for grade, value in meaning.items() for word in _WORDS[grade]}
    return repeat_grader(
        name,
        first.model,
        shown,
        own_server=first.model in log.own_server,
        pattern=pattern or _PATTERN,
        verdicts=verdicts,
        options=first.options,
    )


def _with_code_of(first: str, sent: str) -> str:
    """`sent` with its random code replaced by that of the first call, which the template keeps."""
    ours, theirs = _NONCE.search(first), _NONCE.search(sent)
    return sent.replace(theirs[1], ours[1]) if ours and theirs else sent


READER = Reader("inspect", _detects, _read, _read_together)
