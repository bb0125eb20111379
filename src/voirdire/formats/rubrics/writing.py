"""Writing a flat rubric in a form that reads back."""

import json
import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import yaml

from voirdire.errors import InputError
from voirdire.files import write_text
from voirdire.spelling import option
from voirdire.table.rubric import PATH_JOINT, Criterion
from voirdire.table.writing import csv_text

Rows = list[dict[str, Any]]

_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl", ".csv", ".md")
_ABOUT = ("weight", "category", "scale", "traits", "path")
_COLUMNS = ("item", "id", "criterion", "replaces", *_ABOUT, "quote", "flag")
_NUMBERING = re.compile(r"(?: \(\d+\))?")


def check_rubric_path(path: Path, keyword: str = "out", criteria: Sequence[Criterion] = ()) -> None:
    """Refuse a path, given for the option `keyword`, that cannot hold a rubric, or all of these criteria."""
    if path.suffix.lower() == ".md" and any(own_id(line) or line.scale for line in criteria):
        raise InputError(
            f"{option(keyword, str(path))}: Markdown cannot hold ids or scales. Use .yaml or .csv."
        )
    if path.suffix.lower() not in _SUFFIXES or path.is_dir():
        raise InputError(f"{option(keyword, str(path))}: name a file that ends in {', '.join(_SUFFIXES)}.")


def write_rubric(criteria: Sequence[Criterion], flags: Sequence[str | None], path: Path) -> None:
    """`flags` says for each criterion what is wrong with its quote."""
    check_rubric_path(path)
    rows = [_row(line, own_id(line), flag) for line, flag in zip(criteria, flags, strict=True)]
    write_text(path, _text(rows, path.suffix.lower()))


def rubric_yaml(criteria: Sequence[Criterion]) -> str:
    """Return YAML that keeps numbered ids too, for criteria that a table already knows by their ids."""
    return _text([_row(line, None if line.id == line.text else line.id) for line in criteria], ".yaml")


def own_id(line: Criterion) -> str | None:
    """The id, unless it is the default: the text, numbered where that repeats."""
    is_default = line.id.startswith(line.text) and _NUMBERING.fullmatch(line.id, len(line.text))
    return None if is_default else line.id or None


def _row(line: Criterion, name: str | None, flag: str | None = None) -> dict[str, Any]:
    about = (line.weight, line.category, line.scale, line.traits, PATH_JOINT.join(line.path) or None)
    cells = (line.item, name, line.text, line.replaces, *about, line.quote, flag)
    return {column: cell for column, cell in zip(_COLUMNS, cells, strict=True) if cell is not None}


def _text(rows: Rows, suffix: str) -> str:
    if suffix in (".yaml", ".yml"):
        return yaml.safe_dump({"criteria": rows}, allow_unicode=True, sort_keys=False, width=110)
    if suffix == ".json":
        return json.dumps({"criteria": rows}, ensure_ascii=False, indent=1) + "\n"
    if suffix == ".jsonl":
        return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    if suffix == ".md":
        return _markdown(rows)
    columns = [name for name in _COLUMNS if any(name in row for row in rows)]
    return csv_text(columns, ([row.get(name) for name in columns] for row in rows))


def _escaped(text: str) -> str:
    """Text that a Markdown viewer shows as it is, and that the list reader takes for nothing else."""
    return " ".join(text.split()).translate({ord(char): f"\\{char}" for char in "\\<[#*"})


def _markdown(rows: Rows) -> str:
    lines = ["# Rubric"]
    for item, own in groupby(rows, lambda row: row.get("item")):
        lines += [] if item is None else ["", f"## Item: {_escaped(item)}"]
        by_category: dict[str, Rows] = {"": []}
        for row in own:
            by_category.setdefault(row.get("category", ""), []).append(row)
        for category, group in by_category.items():
            lines += ["", f"### Category: {_escaped(category)}"] if category else []
            lines += [""] if group else []
            for row in group:
                flag = f" <!-- {row['flag']} -->" if "flag" in row else ""
                traits = f" (traits: {row['traits']})" if "traits" in row else ""
                lines.append(f"- (weight: {row['weight']:g}) {_escaped(row['criterion'])}{traits}{flag}")
                lines += [f"  > {_escaped(row['quote'])}"] if "quote" in row else []
    return "\n".join(lines) + "\n"
