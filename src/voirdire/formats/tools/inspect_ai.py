"""Inspect logs, `.eval` and `.json`, and folders of them. Each scorer is a judge."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from voirdire.errors import InputError
from voirdire.formats.containers.file import InputFile
from voirdire.formats.tools.base import (
    Reader,
    Record,
    Row,
    document_of,
    mark_graders,
    nothing_graded,
    null_verdict,
    source_of,
    warn,
    warn_of_ungraded,
)
from voirdire.formats.tools.grader_models import GraderModel
from voirdire.formats.tools.graders import LoggedCall, add_judge_spec
from voirdire.formats.tools.inspect_archive import HEADERS, header_of, samples_of
from voirdire.formats.tools.inspect_samples import FINAL_ANSWER, Call, Sample, sample_of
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
    addresses: dict[str, set[str]]  # by model, where the run names any
    reducers: list[str]  # how the run combines a sample's epochs, but for the mean
    ungraded: list[str]  # the errors of samples that no scorer saw, which `samples` leaves out

    @cached_property
    def judges(self) -> dict[str, str]:
        """Each scorer's name as a judge: with its model, where it called one."""
        models: dict[str, set[str]] = {
            name: set() for sample in self.samples for name in (*sample.scores, *sample.failed_scorers)
        }
        for sample in self.samples:
            for scorer in sample.calls.keys() & models.keys():
                models[scorer] |= {call.model or "unnamed model" for call in sample.calls[scorer]}
        return {
            name: f"{name} ({', '.join(sorted(used))})" if used else name for name, used in models.items()
        }


def _is_log(file: InputFile) -> bool:
    # Inspect writes its journal first, so even a cut-off log is known by its start.
    has_header = file.head[30:].startswith(tuple(name.encode() for name in HEADERS))
    if file.head.startswith(b"PK") and (file.path.suffix == ".eval" or has_header):
        return True
    is_object = '"eval"' in file.head_text and isinstance(file.document, dict)
    return is_object and isinstance(about := file.document.get("eval"), dict) and "task" in about


def _logs_in(folder: Path) -> Iterator[InputFile]:
    paths = sorted(path for path in folder.iterdir() if path.suffix in (".eval", ".json") and path.is_file())
    return filter(_is_log, map(InputFile, paths))


def _detects(file: InputFile) -> bool:
    return any(_logs_in(file.path)) if file.path.is_dir() else _is_log(file)


def _read_together(files: Sequence[InputFile]) -> list[Source]:
    found = [_open(log) for each in files for log in (_logs_in(each.path) if each.path.is_dir() else [each])]
    logs = [log for log in found if log.samples]
    if not logs and (broken := next((log for log in found if log.ungraded), None)):
        raise nothing_graded(broken.path, broken.ungraded)
    if not logs:
        status = f" (status: {found[0].status})" if len(found) == 1 else ""
        raise InputError(
            f"{files[0].path}: holds no Inspect samples{status}, so there is nothing to audit. Use a whole "
            "log, not its header alone, from a run with sample logging on."
        )
    scales = _scales(logs)
    runs = Counter((log.task, log.model) for log in logs)
    namesakes = len({log.path.name for log in logs}) < len({log.path for log in logs})
    sources = []
    for log in logs:
        rows = [row for sample in log.samples for row in _rows(log, sample, scales)]
        for row in rows:
            # Ids and epochs are counted within one log.
            if len({task for task, _ in runs}) > 1:
                row |= {"item": f"{log.task}/{row['item']}", "task": log.task}
            if runs[log.task, log.model] > 1:
                row["response_id"] = f"{log.path if namesakes else log.path.name}/{row['response_id']}"
        sources.append(source_of(log.path, rows, _notes(log)))
        warn_of_ungraded(sources[-1], len(log.ungraded), len(log.samples) + len(log.ungraded))
        if log.reducers:
            warn(
                sources[-1],
                f"Inspect combined each sample's epochs by {' and '.join(log.reducers)}. That reducer is not "
                "kept: each epoch is a response here, so a score is the mean and may differ from Inspect's.",
            )
    for log in (log for log in found if not log.samples):
        held = "only samples that ended in an error" if log.ungraded else "no samples"
        sources[0].notes.append(f"{log.path}: holds {held}, and was left out.")
    graders = {name: scorer for log in logs for scorer, name in log.judges.items() if name != scorer}
    for name, scorer in graders.items():
        used = [log for log in logs if log.judges.get(scorer) == name]
        _add_grader(sources[0], used, scorer, scales.get((scorer, None)))
    mark_graders(sources)
    return sources


def _open(file: InputFile) -> _Log:
    if file.head.startswith(b"PK"):
        header, records = header_of(file.path), samples_of(file.path)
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
    addresses: dict[str, set[str]] = defaultdict(set)
    for model in named:
        if isinstance(model, dict) and model.get("base_url"):
            addresses[str(model.get("model"))].add(str(model["base_url"]))
    has_epochs = len({sample.case["response_id"] for sample in samples}) > 1
    reducers = about.child("config").get("epochs_reducer", list) or []
    return _Log(
        file.path,
        about.need("task"),
        about.text("model"),
        header.text("status"),
        options,
        samples=[sample for sample in samples if sample.was_graded],
        addresses=addresses,
        reducers=[str(name) for name in reducers if has_epochs and name != "mean"],
        ungraded=[sample.error or "" for sample in samples if not sample.was_graded],
    )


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
            for criterion, value in (
                {(s, None): None for s in sample.failed_scorers} | _values(sample)
            ).items():
                seen[criterion] |= set() if _is_unscored(value) else {str(value)}
                if criterion[0] in log.options and log.options[criterion[0]].raw("partial_credit"):
                    seen[criterion].add("P")
    keyed = {scorer for scorer, key in seen if key is not None}
    return {
        criterion: None if not values & _GRADES.keys() else "0-1" if "P" in values else "binary"
        for criterion, values in seen.items()
        if criterion[1] is not None or values or criterion[0] not in keyed
    }


def _target_column(scorer: str) -> str:
    return "criterion" if scorer.startswith("model_graded_qa") else "reference"


def _rows(log: _Log, sample: Sample, scales: dict[Criterion, str | None]) -> list[Row]:
    case = sample.case | {"system": log.model}
    values = _values(sample)
    rows = []
    for (scorer, key), scale in scales.items():
        failed = scorer in sample.failed_scorers
        # An error elsewhere in the sample kept this scorer from being asked.
        if scorer not in log.judges or (sample.error and not failed and scorer not in sample.scores):
            continue
        row = case | {"judge": log.judges[scorer], "scale": scale, "criterion": key}
        row[_target_column(scorer) if key is None else "reference"] = sample.target
        if len(scales) > 1:
            row["criterion_id"] = scorer if key is None else f"{scorer}/{key}"
        score = sample.scores.get(scorer)
        row["rationale"] = score and score.text("explanation")
        rows.append(
            row
            | _verdict(
                values.get((scorer, key)), scored=score is not None, error=sample.error if failed else None
            )
        )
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
        yield f"{log.path}: {errors:,} of the {len(log.samples):,} graded samples ended in an error."
    if plain := [scorer for scorer, judge in log.judges.items() if scorer == judge]:
        yield f"These scorers called no model, and are read as judges too: {', '.join(plain)}."


def _add_grader(source: Source, logs: list[_Log], scorer: str, scale: str | None) -> None:
    """Give `source` a judge spec that repeats the scorer, or a note on why none does."""
    log = logs[0]
    name = log.judges[scorer]
    graded = [(sample, sample.calls[scorer]) for sample in log.samples if scorer in sample.calls]
    if any(len(calls) > 1 or calls[0].user is None for _, calls in graded):
        source.notes.append(f'"{name}" makes several calls or uses tools, so no judge file repeats it.')
        return
    arguments = log.options.get(scorer, Record({}, str(log.path)))
    pattern = arguments.text("grade_pattern")
    first = graded[0][1][0]
    if scale is None or not (pattern or "GRADE" in (first.user or "").upper()):
        source.notes.append(f'The log does not show how "{name}" reads a reply, so no judge file repeats it.')
        return
    answer = FINAL_ANSWER if any(FINAL_ANSWER in sample.fields for sample in log.samples) else "response"
    shown = [
        LoggedCall(
            _with_code_of(first.user or "", call.user or ""),
            {_target_column(scorer): sample.target}
            | {answer if key == "response" else key: text for key, text in sample.fields.items()},
            call.system,
        )
        for sample, (call,) in graded
    ]
    meaning = {"C": "met", "I": "unmet"} if scale == "binary" else {"C": "1", "P": "0.5", "I": "0"}
    verdicts = {word: value for grade, value in meaning.items() for word in _WORDS[grade]}
    calls = [call for each in logs for sample in each.samples for call in sample.calls.get(scorer, [])]
    model = _grader_model(logs, scorer, first)
    # Where the raw request is logged, it may take options away.
    varies = any(
        call.options.get(key, value) != value for call in calls for key, value in model.options.items()
    )
    if add_judge_spec(source, name, model, shown, pattern=pattern or _PATTERN, verdicts=verdicts) and varies:
        source.notes.append(f'"{name}" ran with several settings. Its judge file has those of {log.path}.')


def _grader_model(logs: list[_Log], scorer: str, first: Call) -> GraderModel:
    """The judge grades the rows of all these logs, so they must agree on where its calls went."""
    calls = [[call for sample in log.samples for call in sample.calls.get(scorer, [])] for log in logs]
    hosted = all({call.hosted for call in each} - {None} == {True} for each in calls)
    addresses = {address for log in logs for address in log.addresses.get(first.model) or [None]}
    is_one = len(addresses) == 1 and all(call.model == first.model for each in calls for call in each)
    # The raw request is logged with the raw reply.
    logged = next((call for call in calls[0] if call.hosted is not None), first)
    address = addresses.pop() if is_one else None
    return GraderModel(first.model, hosted and is_one, address, logged.options, logged.dropped)


def _with_code_of(first: str, sent: str) -> str:
    """`sent` with its random code replaced by that of the first call, which the template keeps."""
    ours, theirs = _NONCE.search(first), _NONCE.search(sent)
    return sent.replace(theirs[1], ours[1]) if ours and theirs else sent


READER = Reader("inspect", _detects, lambda file, options: _read_together([file]), _read_together)
