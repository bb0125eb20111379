"""Langfuse exports. Scores say who gave them; traces and observations hold the text that was scored."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from voirdire.formats.containers.file import InputFile
from voirdire.formats.tools.base import Reader, Record, Row, source_of, warn
from voirdire.formats.tools.exports import (
    Annotation,
    exported_rows,
    field_names,
    source_of_annotations,
    unpacked,
)
from voirdire.formats.vocabulary import snake_case
from voirdire.table.cells import cell_text, parse_nested
from voirdire.table.schema import ROW
from voirdire.table.source import Source

# The lists on a trace that are not scores.
_OWN_LISTS = {"tags", "trace_tags", "comments", "observations", "scores", "input", "output", "metadata"}
_OWN_LISTS |= {"tool_calls", "tool_call_names", "tool_definitions"}

# A trace's id, and that of an observation in it.
Subject = tuple[str, str | None]


def _is_scores(names: set[str]) -> bool:
    return {"id", "name", "source", "data_type"} <= names and bool(
        names & {"trace_id", "subject", "project_id"}
    )


def _is_traces(names: set[str]) -> bool:
    is_trace = {"timestamp", "bookmarked"} <= names or "html_path" in names
    is_observation = {"trace_id", "start_time", "type", "level"} <= names
    # Someone who added verdicts or labels to an export has made a table of their own.
    is_edited = bool(names & {"verdict", "label"})
    return {"id", "input", "output"} <= names and (is_trace or is_observation) and not is_edited


def _is_download(file: InputFile) -> bool:
    """One trace with its observations and scores."""
    trace = file.first_record.get("trace")
    return isinstance(trace, dict) and "projectId" in trace and file.has_fields("observations")


def _detects(file: InputFile) -> bool:
    names = set(map(snake_case, field_names(file)))
    return _is_scores(names) or _is_traces(names) or _is_download(file)


def _snake_cased(record: Record) -> Record:
    """The interface and the API write `traceId`, and scheduled exports `trace_id`."""
    return replace(record, fields={snake_case(name): value for name, value in record.fields.items()})


def _records(file: InputFile) -> Iterator[tuple[bool, Record]]:
    """Each score, trace and observation, and whether it is a score."""
    is_scores = _is_scores(set(map(snake_case, field_names(file))))
    for record in exported_rows(file):
        if is_scores:
            yield True, record
            continue
        trace = record.unwrapped("trace")
        yield False, trace
        for holder in (record, trace) if trace is not record else (record,):
            for key in ("observations", "scores"):
                inner = holder.raw(key)
                # A list of traces has only their ids there.
                if isinstance(inner, list) and all(isinstance(entry, dict) for entry in inner):
                    yield from ((key == "scores", entry) for entry in holder.children(key))


def _read_together(files: Sequence[InputFile]) -> list[Source]:
    found = [entry for file in files for entry in _records(file)]
    # Exports overlap, and a score that was changed is exported again.
    scores = {_snake_cased(record).need("id"): _snake_cased(record) for is_score, record in found if is_score}
    traces = [record for is_score, record in found if not is_score]
    texts = _texts([_snake_cased(record) for record in traces])
    path = Path(next(iter(scores.values())).file) if scores else files[0].path
    if not scores:
        return [_without_scores(path, traces, texts)]
    annotations = []
    left_out: Counter[str] = Counter()
    for score in scores.values():
        subject = _subject(score)
        if score.raw("data_type") in ("TEXT", "CORRECTION"):
            left_out["are free text"] += 1
        elif subject is None:
            left_out["are on a session or a whole run"] += 1
        else:
            annotations.append(_annotation(score, _case(subject, texts, score.row)))
    notes = [f"{count:,} scores {why}, and were left out." for why, count in left_out.items()]
    if bare := sum(each.case.get("response") is None for each in annotations):
        notes.append(
            f"{bare:,} scores have no text. To add it, name the export of traces or observations too."
        )
    return [source_of_annotations(path, annotations, notes)]


def _own_subject(record: Record) -> Subject:
    trace = record.text("trace_id")
    return (trace, record.need("id")) if trace else (record.need("id"), None)


def _texts(records: Sequence[Record]) -> dict[Subject, Row]:
    """The input and output of each trace and observation. A trace without any has those of its root."""
    own = {_own_subject(r): {"prompt": r.text("input"), "response": r.text("output")} for r in records}
    for record in records:
        trace, observation = _own_subject(record)
        is_root = observation and not record.text("parent_observation_id")
        if is_root and not any(own.get((trace, None), {}).values()):
            own[trace, None] = own[trace, observation]
    return own


def _case(subject: Subject, texts: dict[Subject, Row], row: int | None) -> Row:
    trace, observation = subject
    return {ROW: row, "item": trace, "response_id": observation or "trace", **texts.get(subject, {})}


def _subject(score: Record) -> Subject | None:
    about = _snake_cased(unpacked(score, "subject"))
    if about.raw("kind") == "trace":
        return about.need("id"), None
    if about.raw("kind") == "observation":
        return about.text("trace_id") or about.need("id"), about.need("id")
    trace = score.text("trace_id")
    return (trace, score.text("observation_id") or None) if trace else None


def _annotation(score: Record, case: Row) -> Annotation:
    source, value = score.need("source"), score.text("value")
    if score.raw("data_type") == "CATEGORICAL":
        # Its number is 0 for every category unless the score has a configuration.
        value = score.text("string_value") or value
    elif score.raw("data_type") == "BOOLEAN":
        value = {"1": "true", "0": "false"}.get(cell_text(score.number("value")) or "", value)
    return Annotation(
        case,
        score.need("name"),
        judge=None if source == "ANNOTATION" else source,
        annotator=score.text("author_user_id"),
        word=value,
        explanation=score.text("comment"),
    )


def _without_scores(path: Path, traces: Sequence[Record], texts: dict[Subject, Row]) -> Source:
    """An export of traces has a list of values under each score's name, and not who gave them."""
    cases = [_case(_own_subject(_snake_cased(record)), texts, record.row) for record in traces]
    annotations = []
    for record, case in zip(traces, cases, strict=True):
        for name, cell in record.fields.items():
            values = parse_nested(cell) if isinstance(cell, str) else cell
            if isinstance(values, list) and snake_case(name) not in _OWN_LISTS:
                plain = (value for value in values if isinstance(value, str | int | float))
                annotations += [Annotation(case, name, judge="recorded", word=cell_text(v)) for v in plain]
    if not annotations:
        return source_of(path, cases)
    source = source_of_annotations(path, annotations)
    warn(
        source,
        "this export does not say which scores came from people, so all were read as a judge's. "
        "Name the export of scores too, which does.",
    )
    return source


READER = Reader(
    "langfuse", _detects, lambda file, options: _read_together([file]), _read_together, is_table=True
)
