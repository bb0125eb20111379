"""How a command's report is printed, and its exit status."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import typer

if TYPE_CHECKING:
    from voirdire.commands.run import Run
    from voirdire.report.report import Report


_WARNINGS_PER_CODE = 10


def finish(run: "Run", report: "Report", as_json: bool, fail_on: str | None = None) -> None:
    """Save and print the report, and exit: with 3 if the run stopped early, 1 if `fail_on` trips, else 0."""
    from voirdire.report.outline import status_counts
    from voirdire.report.terminal import Terminal

    for path in run.written:
        Terminal(sys.stderr).say_whole(f"Wrote {path}.")
    stream = sys.stderr if as_json else sys.stdout
    terminal = Terminal(stream)
    try:
        page = run.save(report)
    finally:
        # Findings that were paid for are shown even where the disk is full.
        with until_closed(stream):
            terminal.show(report)
        if as_json:
            with until_closed(sys.stdout):
                print(json.dumps(report.to_dict(), indent=1, allow_nan=False))
    if page is not None:
        with until_closed(stream):
            if report.table is not None and report.table.graders:
                terminal.say_whole(f"The graders found in the input are in {page.parent}, as *.judge.toml.")
            for note in report.save_notes:
                terminal.say_whole(note, "yellow")
            terminal.say_whole(f"Open {page} for the full report; its other files are beside it.", "bold")
    if report.stopped:
        Terminal(sys.stderr).say_whole(f"voirdire: stopped early. {' '.join(report.stopped.split())}")
        raise typer.Exit(3)
    if report.trips(fail_on):
        causes = [status_counts(report.findings), *(f"{check} could not run" for check in report.not_run)]
        Terminal(sys.stderr).say_whole(
            f"voirdire: --fail-on {fail_on} tripped ({'; '.join(filter(None, causes))})."
        )
        raise typer.Exit(1)
    raise typer.Exit(0)


def show_lint_warnings(report: "Report") -> None:
    """The summary's tables cut long cells short, and a rewrite is of no use unless it is whole."""
    from itertools import groupby

    from voirdire.commands.rubric.lint import WARNINGS
    from voirdire.findings import Listing
    from voirdire.report.terminal import Terminal

    terminal = Terminal(sys.stdout)
    listings = [f for f in report.findings[0].figures if isinstance(f, Listing) and f.title == WARNINGS]
    for code, group in groupby((row for listing in listings for row in listing.rows), lambda row: row[0]):
        rows = list(group)
        for _, item, place, criterion, reason, rewrite in rows[:_WARNINGS_PER_CODE]:
            where = ", ".join(str(part) for part in (item and f"item {item}", place) if part)
            terminal.say(f"{code} {where}", "bold yellow")
            terminal.say(str(criterion), indent=2)
            terminal.say(str(reason), "dim", 2)
            terminal.say(f"Try: {rewrite}", "cyan", 2)
            terminal.say()
        if len(rows) > _WARNINGS_PER_CODE:
            terminal.say(
                f"{len(rows) - _WARNINGS_PER_CODE:,} more of {code}: see --out DIR or --json.", "dim"
            )
            terminal.say()


@contextmanager
def until_closed(stream: TextIO) -> Iterator[None]:
    """A reader such as `head` that leaves early must not change the exit status."""
    try:
        yield
        stream.flush()
    except BrokenPipeError:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
