"""Writing a small file and reading it, in one step."""

import json
from pathlib import Path

import pytest

from voirdire import InputError
from voirdire.formats import load
from voirdire.options import ReadOptions


def saved(content, name="data.csv"):
    """Text and bytes are written as they are, and a list of rows as JSON lines."""
    if isinstance(content, list):
        content, name = "".join(json.dumps(row) + "\n" for row in content), name.replace(".csv", ".jsonl")
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(name)


def read(content, name="data.csv", labels=None, rubric=None, **options):
    return load(
        saved(content, name),
        ReadOptions(
            labels=() if labels is None else (saved(labels, "labels.csv"),),
            rubric=None if rubric is None else saved(rubric, "rubric.yaml"),
            **options,
        ),
    )


def refusal(*arguments, **options):
    with pytest.raises(InputError) as caught:
        read(*arguments, **options)
    return str(caught.value)


def cells(table, columns):
    """Those columns of the long table, a tuple for each row."""
    return table.to_polars().select(columns.split()).rows()


def said(table):
    return "\n".join((*table.notes, *table.warnings))
