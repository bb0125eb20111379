"""What the exports of tracing tools share: rows in any container, and named scores from models and people."""

import csv
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from voirdire.errors import InputError
from voirdire.formats.containers import detection
from voirdire.formats.containers.file import InputFile
from voirdire.formats.tools.base import Record, Row, null_verdict, records_of, source_of, warn
from voirdire.table.cells import parse_nested
from voirdire.table.scale import tidy
from voirdire.table.schema import ROW, Null
from voirdire.table.source import Source
from voirdire.text import listed


def _page(file: InputFile) -> list[object] | None:
    """The rows of an API's reply, which holds them under `data`."""
    rows = file.first_record.get("data")
    return (
        rows
        if isinstance(rows, list) and file.first_record.keys() <= {"data", "meta", "next_cursor"}
        else None
    )


def field_names(file: InputFile) -> set[str]:
    """The names in the first row of JSON, CSV or Parquet, for detection; empty for anything else."""
    if file.is_json:
        first = (_page(file) or [file.first_record])[0]
        return set(first) if isinstance(first, dict) else set()
    try:
        if file.head.startswith(b"PAR1"):
            with file.path.open("rb") as stream:
                return set(pl.read_parquet_schema(stream))
        header = file.head_text.lstrip("\ufeff").splitlines()[:1]
        return {
            name for separator in ",;\t" for row in csv.reader(header, delimiter=separator) for name in row
        }
    except (csv.Error, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return set()


def exported_rows(file: InputFile) -> Iterator[Record]:
    """The rows of JSON, of pages from an API, of CSV or of Parquet."""
    if file.is_json or file.path.is_dir():
        for record in records_of(file):
            yield from record.rows("data") if _page(file) is not None else [record]
        return
    cells = detection.read_cells(file, detection.detect(file))
    for fields in cells.frame.iter_rows(named=True):
        row = fields.pop(ROW)
        yield Record(
            {name: None if cell == "" else cell for name, cell in fields.items()}, str(file.path), row
        )


def unpacked(record: Record, key: str) -> Record:
    """The object in that field, which a flat file spells as text; an empty one if it holds none."""
    value = record.raw(key)
    value = parse_nested(value) if isinstance(value, str) else value
    return replace(record, fields=value if isinstance(value, dict) else {}, inside=f"{record.inside}{key}.")


@dataclass(frozen=True)
class Annotation:
    """One named score on a case, from a `judge` or else an `annotator`: a number, a word or both."""

    case: Row
    name: str
    judge: str | None = None
    annotator: str | None = None
    score: str | None = None
    word: str | None = None
    explanation: str | None = None
    error: str | None = None
    lower_is_better: bool = False


def source_of_annotations(path: Path, annotations: Sequence[Annotation], notes: Sequence[str] = ()) -> Source:
    """Each name is a criterion. Judges give verdicts, and people give labels."""
    if not annotations:
        raise InputError(f"{path}: holds no scores to read. Export it again once the evaluators have run.")
    # People often pick only the word that an evaluator also gives a number for.
    numbers: dict[tuple[str, str], set[str]] = defaultdict(set)
    for each in annotations:
        if each.word and each.score:
            numbers[each.name, tidy(each.word)].add(each.score)
    penalties = {each.name for each in annotations if each.lower_is_better}
    rows = []
    for each in annotations:
        known = numbers.get((each.name, tidy(each.word or "")), set())
        value = each.score or (min(known) if len(known) == 1 else each.word)
        row = each.case | {"criterion": each.name, "weight": -1 if each.name in penalties else 1}
        if each.judge is None:
            row |= {"label": value, "annotator": each.annotator or "human"}
        else:
            reason = Null.FAILED if each.error else Null.MISSING
            verdict = null_verdict(reason, each.error) if value is None else {"verdict": value}
            row |= verdict | {"judge": each.judge, "rationale": each.explanation}
        rows.append(row)
    source = source_of(path, rows, notes)
    if penalties:
        source.notes.append(
            f"A low score is better on {listed(sorted(penalties))}, so the weight there is -1."
        )
    judged = {each.name for each in annotations if each.judge}
    if judged and (unmatched := {each.name for each in annotations if not each.judge} - judged):
        warn(
            source,
            f"people scored {listed(sorted(unmatched))}, which no judge did. A label counts only for the "
            f"score of the same name ({listed(sorted(judged))}), so rename those that mean the same.",
        )
    return source
