"""Detect which form a rubric is in, and read it."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from voirdire.errors import InputError
from voirdire.formats.containers import detection
from voirdire.formats.containers.file import InputFile, reading_from
from voirdire.formats.containers.raw import RawTable
from voirdire.formats.rubrics.entries import (
    Entry,
    field_name,
    names_a_criterion,
    rubric_from_entries,
    rubric_from_objects,
)
from voirdire.formats.rubrics.markdown import rubric_from_list
from voirdire.formats.tools import READERS
from voirdire.formats.tools.paperbench import read_tree, tree_of
from voirdire.formats.vocabulary import ALIASES, snake_case
from voirdire.table.cells import parse_json
from voirdire.table.chat import render
from voirdire.table.rubric import PATH_JOINT, Criterion, Rubric
from voirdire.table.schema import ROW, TRAITS
from voirdire.table.scoring import is_overall
from voirdire.table.table import Table
from voirdire.table.traits import traits_text
from voirdire.text import listed

_LISTS = (".md", ".markdown", ".txt", ".text", "")
_OF_RESPONSES = ("response", "response_a", "response_id", "system", "judge", "annotator")
_RESPONSE_COLUMNS = frozenset(_OF_RESPONSES).union(*(ALIASES[column] for column in _OF_RESPONSES))


def rubric_name(given: Any) -> str:
    return str(Path(given)) if isinstance(given, str | PathLike) else "the rubric"


def read_rubric_file(given: Any) -> Rubric | None:
    """Read a path, a `Rubric`, a frame or a list of strings or dicts, with any grades that it holds.

    Returns None for a table of responses, a tool's log or a folder, which only `load` can read.
    """
    name = rubric_name(given)
    if isinstance(given, str | PathLike):
        with reading_from(path := Path(given)):
            return None if path.is_dir() else _from_file(InputFile(path), name)
    if isinstance(given, Rubric):
        return given
    if isinstance(given, Table):
        return None
    if isinstance(given, list | tuple | Mapping):
        first = given if isinstance(given, Mapping) else next(iter(given), None)
        is_responses = isinstance(first, Mapping) and _has_responses(map(str, first))
        return None if is_responses else rubric_from_objects(given, name)
    if not hasattr(type(given), "columns"):
        raise InputError(
            f"{name}: its type is {type(given).__name__}. Give a path, a frame, or a list of strings or "
            'dicts, such as ["Gives a date.", {"criterion": "Is rude.", "weight": -2}].'
        )
    return _from_cells(detection.read_object(given, name))


def _has_responses(columns: Iterable[str]) -> bool:
    return not _RESPONSE_COLUMNS.isdisjoint(map(snake_case, columns))


def _from_file(file: InputFile, name: str) -> Rubric | None:
    suffix = file.path.suffix.lower()
    if suffix in (".yaml", ".yml"):
        from voirdire.formats.rubrics.yaml_text import read_yaml  # few runs need PyYAML

        return rubric_from_entries(read_yaml(file.text, name), name)
    if tree_of(file):
        return read_tree(file)
    if any(reader.detects(file) for reader in READERS):
        return None
    format = detection.detect(file)
    # A list that starts "[2] ..." only looks like JSON.
    is_text = format not in ("xlsx", "parquet") and file.document is None and not file.first_record
    if suffix in _LISTS and is_text and not _starts_with_header(file):
        return rubric_from_list(file.text, name)
    if format not in ("json", "jsonl"):
        raw = detection.read_cells(file, format)
        return _from_cells(raw, None if format == "xlsx" else file)
    if _has_responses(file.first_record):
        return None
    document = [row for _, row in file.stream()] if file.document is None else file.document
    return rubric_from_entries(document, name)


def _starts_with_header(file: InputFile) -> bool:
    first = file.head_text.strip().partition("\n")[0]
    return any(
        separator in first and any(map(names_a_criterion, first.split(separator))) for separator in "\t,;"
    )


def _from_cells(raw: RawTable, text_file: InputFile | None = None) -> Rubric | None:
    if (_RESPONSE_COLUMNS | ALIASES["prompt"] | {"prompt"}) & set(map(snake_case, raw.columns)):
        return None
    if not any(map(names_a_criterion, raw.columns)):
        if raw.frame.width == 2 and " " in raw.columns[0] and text_file:
            return rubric_from_list(text_file.text, raw.name)  # one column with no header
        raise raw.error(f'has no column of criteria, only {listed(raw.columns)}. Call it "criterion".')
    entries = []
    for row in raw.frame.iter_rows(named=True):
        entry = Entry({name: _cell(name, cell) for name, cell in row.items() if name != ROW})
        entry.location = f"row {row[ROW]}"
        entries += [entry] if any(entry.values()) else []
    return rubric_from_entries(entries, raw.name, [*raw.notes, *raw.warnings])


def _cell(name: str, cell: str | None) -> object:
    """Parquet holds a list of criteria, or of tags, as JSON text."""
    if cell and cell.startswith(('["', "[{")) and (names_a_criterion(name) or field_name(name) == "tags"):
        try:
            return parse_json(cell)
        except ValueError:
            return cell
    return cell.replace("\r\n", "\n").strip() or None if cell else None


def rubric_of_table(table: Table, name: str) -> Rubric:
    """A table's criteria: shared where every item has the same ones, and otherwise per item."""
    rows = table.cases.filter(~is_overall()).with_columns(criterion=pl.coalesce("criterion", "criterion_id"))
    rows = rows.drop_nulls("criterion").unique(["item", "criterion_id"], keep="first", maintain_order=True)
    if not rows.height:
        raise InputError(
            f'{name}: holds no criteria. Give a rubric file, or a table with a "criterion" column.'
        )
    items = rows["item"].n_unique()
    distinct = rows.unique(["criterion_id", "criterion", "weight"], keep="first", maintain_order=True)
    is_shared = items > 1 and distinct.height * items == rows.height
    lines = [
        Criterion(
            row["criterion"],
            id=row["criterion_id"] or "",
            weight=row["weight"],
            category=row["category"],
            scale=None if row["scale"] == "pair" else row["scale"],
            item=None if is_shared else row["item"],
            path=tuple(row["path"].split(PATH_JOINT)) if row.get("path") else (),
            traits=traits_text(row.get(TRAITS)),
        )
        for row in (distinct if is_shared else rows).iter_rows(named=True)
    ]
    return Rubric.of(lines, name, prompts_of(table))


def prompts_of(table: Table) -> dict[str | None, str]:
    """Each item's instruction, as text."""
    rows = table.cases.select("item", "prompt").drop_nulls().unique("item", keep="first", maintain_order=True)
    return {item: render(prompt) for item, prompt in rows.iter_rows() if prompt.strip()}
