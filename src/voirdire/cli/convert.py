"""`voirdire convert`."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from voirdire.cli.flags import Files, InputFlags, Json
from voirdire.cli.groups import grouped


@grouped
def convert(
    files: Files,
    out: Annotated[
        Path, Option("--out", metavar="FILE", help="A .csv, .tsv, .jsonl, .json, .parquet or .xlsx file.")
    ],
    read: InputFlags,
    as_json: Json = False,
) -> None:
    """Write tables, logs or benchmarks as one long table."""
    from voirdire.commands import convert as workflow
    from voirdire.report.terminal import Terminal

    report, counts = workflow.convert(files, out, read.options())
    aside = Terminal(sys.stderr)
    for note in report.notes:
        aside.say_whole(note, "dim")
    for warning in report.warnings:
        aside.say_whole(f"Warning: {warning}", "yellow")
    held = ", ".join(f"{count:,} {name[:-1] if count == 1 else name}" for name, count in counts.items())
    Terminal(sys.stderr if as_json else sys.stdout).say_whole(f"Wrote {out}: {held}.")
    if as_json:
        print(json.dumps(report.to_dict(), indent=1))
