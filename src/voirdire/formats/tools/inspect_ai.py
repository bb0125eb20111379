"""Inspect logs, `.eval` (a zip of JSON files) and `.json`, and folders of them. Each scorer is a judge."""

import math
import re
import struct
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import zstandard

from voirdire import limits
from voirdire.errors import InputError
from voirdire.formats.containers.file import InputFile
from voirdire.formats.tools.base import Reader, Record, Row, document_of, null_verdict, source_of
from voirdire.formats.tools.graders import LoggedCall, add_judge_spec
from voirdire.table import schema
from voirdire.table.cells import cell_text, dump_json, json_error, parse_json
from voirdire.table.schema import Null
from voirdire.table.source import Source

# A run that was killed has only the second.
_HEADERS = ("header.json", "_journal/start.json")
_ZSTANDARD = 93
# A member's local header, as far as the lengths of the name and the extra field that follow it.
_LOCAL_HEADER = struct.Struct("<26xHH")
_DAMAGE = (zipfile.BadZipFile, zstandard.ZstdError, zlib.error, struct.error, EOFError, OSError, RuntimeError)


def header_of(path: Path) -> Record:
    with limits.open_archive(path) as archive:
        name = next((name for name in _HEADERS if name in archive.namelist()), None)
        if name is None:
            raise InputError(f"{path}: has no header.json, so it is not an Inspect log.")
        return _member(path, archive, name)


def samples_of(path: Path) -> Iterator[Record]:
    """One at a time, since a sample's events are far larger than what is kept of it."""
    with limits.open_archive(path) as archive:
        # A sample that was scored again is appended under its old name, and the last one counts.
        names = dict.fromkeys(
            n for n in archive.namelist() if n.startswith("samples/") and n.endswith(".json")
        )
        for row, name in enumerate(names, 1):
            yield _member(path, archive, name, row)


def _member(path: Path, archive: zipfile.ZipFile, name: str, row: int | None = None) -> Record:
    member = archive.getinfo(name)
    try:
        if member.compress_type == _ZSTANDARD:
            content = _unpacked(path, member)
        else:
            with archive.open(member) as stream:
                content = stream.read(member.file_size)
    except _DAMAGE as error:
        raise InputError(f"{path}: its part {name} cannot be unpacked ({error}). Copy it again.") from error
    try:
        fields = parse_json(content.decode(errors="replace"))
    except ValueError as error:
        raise json_error(f"{path}, part {name}", error) from error
    if not isinstance(fields, dict):
        raise InputError(f"{path}: its part {name} is not a JSON object, so it is not an Inspect log.")
    return Record(fields, str(path), row)


def _unpacked(path: Path, member: zipfile.ZipInfo) -> bytes:
    """Before Python 3.14, zipfile lists a Zstandard member and cannot open it."""
    with path.open("rb") as file:
        file.seek(member.header_offset)
        file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), 1)
        packed = file.read(min(member.compress_size, path.stat().st_size))
    # The limits were checked against the stated size, so no more than that is unpacked.
    with zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True) as stream:
        content = stream.read(member.file_size)
    if zlib.crc32(content) != member.CRC:
        raise zipfile.BadZipFile("its size or checksum is not the one stated")
    return content


Message = dict[str, Any]

_ATTACHMENT = re.compile(r"(?:attachment|tc)://(\w+)")
# A scorer is shown the final answer, whereas the table keeps the whole trajectory.
_FINAL_ANSWER = "(messages[-1].content if messages else response)"
_MEDIA = ("image", "audio", "video", "document")
_OPTIONS = ("temperature", "top_p", "max_tokens", "seed", "reasoning_effort")


@dataclass(frozen=True)
class Call:
    """A request that a scorer made. `user` is None unless it was one plain message with no tools."""

    model: str
    user: str | None
    system: str | None = None
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Sample:
    case: Row
    target: str | None
    fields: dict[str, str | None]  # the texts that a scorer's template may hold, by their name in ours
    scores: dict[str, Record]
    calls: dict[str, list[Call]]
    error: str | None


def sample_of(record: Record) -> Sample:
    attachments = record.child("attachments").fields
    kept = {key: value for key, value in record.fields.items() if key not in ("events", "attachments")}
    sample = replace(record, fields=_resolved(kept, attachments))
    prompt, question = _prompt(sample)
    output = sample.child("output")
    choices = output.children("choices")
    answer = output.text("completion") or (_text(choices[0].child("message")) if choices else "")
    passed = _metadata(sample) | ({} if prompt == question else {"input_text": question})
    response = _trajectory(sample, answer) or answer
    target = sample.raw("target")
    scores = sample.child("scores")
    return Sample(
        case={
            schema.ROW: sample.row,
            "item": sample.need("id"),
            "response_id": sample.text("epoch") or "1",
            "prompt": prompt,
            "response": response,
            **passed,
        },
        target="\n".join(map(str, target)) if isinstance(target, list) else cell_text(target),
        fields={
            "response" if response == answer else _FINAL_ANSWER: answer,
            "prompt": prompt,
            **{f"extra[{dump_json(key)}]": passed[key] for key in passed if key != "category"},
        },
        scores={name: _kept(scores.child(name)) for name in scores.fields},
        calls=_calls(sample, record.children("events"), attachments),
        error=sample.child("error").text("message"),
    )


def _kept(score: Record) -> Record:
    return replace(score, fields={key: score.raw(key) for key in ("value", "explanation")})


def _resolved(value: Any, attachments: dict[str, Any]) -> Any:
    """Inspect stores a long text once, and refers to it by its hash."""
    if isinstance(value, dict):
        return {key: _resolved(part, attachments) for key, part in value.items()}
    if isinstance(value, list):
        return [_resolved(part, attachments) for part in value]
    link = _ATTACHMENT.fullmatch(value) if isinstance(value, str) else None
    return attachments.get(link[1], value) if link else value


def _text(message: Record) -> str:
    if not isinstance(message.raw("content"), list):
        return message.text("content") or ""
    return "\n".join(p.text("text") or "" for p in message.children("content") if p.raw("type") == "text")


def _message(message: Record) -> Message:
    """In OpenAI's form. Media stay as bare parts, so that nothing is graded as if they were not there."""
    parts = message.children("content") if isinstance(message.raw("content"), list) else []
    media = [{"type": part.raw("type")} for part in parts if part.raw("type") in _MEDIA]
    text = _text(message) or message.child("error").text("message") or ""
    found = {
        "role": message.need("role"),
        "content": [{"type": "text", "text": text}, *media] if media else text,
    }
    calls = [
        {
            "id": call.text("id"),
            "type": "function",
            "function": {"name": call.text("function"), "arguments": call.text("arguments")},
        }
        for call in message.children("tool_calls")
    ]
    answers = message.text("tool_call_id") if found["role"] == "tool" else None
    return found | ({"tool_calls": calls} if calls else {}) | ({"tool_call_id": answers} if answers else {})


def _prompt(sample: Record) -> tuple[str | None, str | None]:
    """The input as a cell, and the one message of it that Inspect's scorers take for the question."""
    if not isinstance(sample.raw("input"), list):
        return sample.text("input"), sample.text("input")
    said = sample.children("input")
    question = next((_text(m) for m in reversed(said) if m.raw("role") == "user"), None)
    chat = [_message(message) for message in said]
    return question if chat == [{"role": "user", "content": question}] else cell_text(chat), question


def _trajectory(sample: Record, answer: str) -> str | None:
    """Everything from the model's first turn on, ending with its answer; None if that is all there is."""
    said = sample.children("messages")
    turns = (i for i, m in enumerate(said) if m.raw("role") == "assistant" and m.raw("source") != "input")
    chat = [_message(message) for message in said[next(turns, len(said)) :]]
    last = {"role": "assistant", "content": answer}
    if chat in ([], [last]):
        return None
    return cell_text(chat if chat[-1] == last else [*chat, last])


def _metadata(sample: Record) -> Row:
    taken = set(schema.COLUMNS) - {"category"} | {"case", "cluster"}
    return {
        f"metadata_{key}" if key in taken or key.startswith("_") else key: cell_text(value)
        for key, value in sample.child("metadata").fields.items()
        if isinstance(value, str | int | float)
    }


def _calls(sample: Record, events: list[Record], attachments: dict[str, Any]) -> dict[str, list[Call]]:
    """Scorers run one after another, so a model event belongs to the last scorer that began."""
    calls: dict[str, list[Call]] = {}
    pool = sample.child("events_data").children("messages")
    scorer = None
    for event in events:
        kind = event.raw("event")
        if kind in ("span_begin", "step") and event.raw("type") == "scorer":
            scorer = event.text("name")
        elif kind == "model" and scorer is not None:
            request = replace(event, fields=_resolved(event.fields, attachments))
            calls.setdefault(scorer, []).append(_call(request, _input(request, pool)))
    scores = sample.child("scores")
    for name in scores.fields.keys() - calls.keys():
        metadata = scores.child(name).child("metadata")
        grading = metadata.raw("grading")
        if isinstance(grading, list) and grading and all(isinstance(message, dict) for message in grading):
            *sent, reply = metadata.children("grading")
            calls[name] = [_call(reply, sent)]
    return calls


def _input(event: Record, pool: list[Record]) -> list[Record]:
    """Newer logs hold each message once, and an event has ranges of them."""
    try:
        pooled = [
            message for start, end in event.get("input_refs", list) or [] for message in pool[start:end]
        ]
    except (TypeError, ValueError) as error:
        raise event.error(f'"{event.inside}input_refs" is not a list of ranges') from error
    return event.children("input") or pooled


def _call(event: Record, sent: list[Record]) -> Call:
    model, roles = event.text("model") or "", [message.raw("role") for message in sent]
    if event.raw("tools") or roles not in (["user"], ["system", "user"]):
        return Call(model, None)
    config = event.child("config")
    options = {name: config.raw(name) for name in _OPTIONS if config.raw(name) is not None}
    return Call(model, _text(sent[-1]), _text(sent[0]) if len(sent) > 1 else None, options)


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

    @cached_property
    def judges(self) -> dict[str, str]:
        """Each scorer's name as a judge: with its model, where it called one."""
        models: dict[str, set[str]] = {name: set() for sample in self.samples for name in sample.scores}
        for sample in self.samples:
            for scorer in sample.calls.keys() & models.keys():
                models[scorer] |= {call.model or "unnamed model" for call in sample.calls[scorer]}
        return {
            name: f"{name} ({', '.join(sorted(used))})" if used else name for name, used in models.items()
        }


def _is_log(file: InputFile) -> bool:
    # Inspect writes its journal first, so even a cut-off log is known by its start.
    has_header = file.head[30:].startswith(tuple(name.encode() for name in _HEADERS))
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
    sources[0].notes += [
        f"{log.path}: holds no samples, and was left out." for log in found if not log.samples
    ]
    repeated = set()
    for log, source in zip(logs, sources, strict=True):
        for scorer, name in log.judges.items():
            if name != scorer and name not in repeated:
                repeated.add(name)
                _add_grader(source, log, scorer, scales.get((scorer, None)))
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


def _target_column(scorer: str) -> str:
    return "criterion" if scorer.startswith("model_graded_qa") else "reference"


def _rows(log: _Log, sample: Sample, scales: dict[Criterion, str | None]) -> list[Row]:
    case = sample.case | {"system": log.model}
    values = _values(sample)
    rows = []
    for (scorer, key), scale in scales.items():
        if scorer not in log.judges:
            continue
        row = case | {"judge": log.judges[scorer], "scale": scale, "criterion": key}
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
    if plain := [scorer for scorer, judge in log.judges.items() if scorer == judge]:
        yield f"These scorers called no model, and are read as judges too: {', '.join(plain)}."


def _add_grader(source: Source, log: _Log, scorer: str, scale: str | None) -> None:
    """Give `source` a judge spec that repeats the scorer, or a note on why none does."""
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
    answer = _FINAL_ANSWER if any(_FINAL_ANSWER in sample.fields for sample in log.samples) else "response"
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
    keys = {"pattern": pattern or _PATTERN, "verdicts": verdicts, "options": first.options}
    add_judge_spec(source, name, first.model, shown, own_server=first.model in log.own_server, **keys)


def _with_code_of(first: str, sent: str) -> str:
    """`sent` with its random code replaced by that of the first call, which the template keeps."""
    ours, theirs = _NONCE.search(first), _NONCE.search(sent)
    return sent.replace(theirs[1], ours[1]) if ours and theirs else sent


READER = Reader("inspect", _detects, lambda file, options: _read_together([file]), _read_together)
