import json
from pathlib import Path

from voirdire.formats import load
from voirdire.options import ReadOptions

HARBOUR = Path(__file__).with_name("harbour.eval")


def write(name, content):
    """`content` as JSON lines or JSON, by the name's ending."""
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = content if path.suffix == ".jsonl" else [content]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")
    return path


def rows(path, *columns, **options):
    return load(path, ReadOptions(**options)).to_polars().select(columns).rows()


def said(table):
    return "\n".join([*table.notes, *table.warnings])
