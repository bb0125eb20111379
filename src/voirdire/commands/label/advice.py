"""The `label` command that goes on from the labels so far."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import polars as pl

from voirdire.commands.label.session import (
    LabelEntry,
    LabelFile,
    Session,
    default_file,
    login_name,
    read_entries,
    read_shown_note,
    resumed_sample,
)
from voirdire.commands.label.sheet import DRAWN_WITH, earlier_labels
from voirdire.errors import InputError
from voirdire.findings import NextStep
from voirdire.table.sampling import DEFAULT_BUDGET, can_be_labelled, draw_sample
from voirdire.table.table import Table

_DRAWN_WITH = re.compile(r"voirdire seed=(\d+) budget=(\d+)")
_OWN_OPTIONS = ("save", "out", "annotator", "budget", "seed", "show")
# Added to the name of a file of rows to label, for the file that holds the command which wants the labels.
THEN = ".then"


def label_step(table: Table, origin: NextStep) -> NextStep | None:
    """Return a `label` command that serves new rows, or None if there are none or they have no text.

    It goes on with the labels file or the sheet among the `labels` of `origin`: the same annotator, seed and
    shown columns, and a larger budget.

    Args:
        table: The data as it was loaded, since verdicts that a run added are not there for `label`.
        origin: The data and its reading options. Its `seed` seeds a new sample, and its `annotator` asks
            for that person; None there stands for one more person, whom the user must name.
    """
    if not can_be_labelled(table):
        return None
    if "min_confidence" in origin.options:
        return origin  # the rows that a judge leaves have a file of their own
    given = [Path(path) for path in origin.options.get("labels", ()) if path]
    for path in reversed(given):
        if session := _session_in(path, table, origin):
            return _with_new_rows(session, origin)
    seed = origin.options.get("seed", 0)
    if step := _from_sheet(table, origin, given, seed):
        return step
    # `label` would open this file, although the run was not given it.
    session = _session_in(default_file(), table, origin)
    if session and session.sample.fingerprint == draw_sample(table, seed).fingerprint:
        return _with_new_rows(session, origin)
    return origin.then("label", **_own_file())


def step_with_labels(usual: NextStep) -> NextStep:
    """Return the comparison that wrote the rows, with the labels of `usual`; for any other rows, `usual`."""
    with suppress(OSError, ValueError):
        (rows,) = usual.data
        step = NextStep.model_validate_json(Path(f"{rows}{THEN}").read_bytes())
        labels = dict.fromkeys([*step.options.get("labels", ()), *usual.options["labels"]])
        return step.then("compare", labels=list(labels)) if usual.command == "audit" else usual
    return usual


def session_step(origin: NextStep, session: Session, /, **changes: Any) -> NextStep:
    """Return the command that opens `session`. A change to None leaves that option out."""
    own = {
        "save": str(session.label_file.path),
        "annotator": session.annotator,
        "budget": session.budget,
        "seed": session.sample.seed,
        "show": list(session.show),
    }
    reading = {name: value for name, value in origin.options.items() if name not in _OWN_OPTIONS}
    options = {
        name: value
        for name, value in (reading | own | changes).items()
        if value or name == "rubric" or isinstance(value, float)
    }
    return NextStep(command="label", data=origin.data, options=options)


def larger_budget(session: Session, done: int) -> int:
    return min(len(session.sample), max(session.budget, done + DEFAULT_BUDGET))


def unused_name(path: Path) -> str:
    """Return a name like sheet-2.csv, which no file has yet."""
    stem = re.sub(r"-\d\d?$", "", path.stem)
    names = (path.with_name(f"{stem}-{number}{path.suffix}") for number in count(2))
    return str(next(name for name in names if name != path and not name.exists()))


def _own_file() -> dict[str, str]:
    """Return the option that keeps a new sample out of a default file that holds another."""
    return {"save": unused_name(default_file())} if default_file().exists() else {}


def _entries_in(path: Path) -> list[LabelEntry]:
    with suppress(InputError):
        return read_entries(path)
    return []


def _session_in(path: Path, table: Table, origin: NextStep) -> Session | None:
    """Return the session that a labels file holds for this table: the user's own, or else the latest."""
    entries = _entries_in(path)
    if not entries:
        return None
    sample = resumed_sample(table, entries[0])
    if any(entry.fingerprint != sample.fingerprint or entry.index >= len(sample) for entry in entries):
        return None
    wanted = origin.options.get("annotator", login_name())
    latest = ([entry for entry in entries if entry.annotator == wanted] or entries)[-1]
    annotator = origin.options.get("annotator", latest.annotator) or ""
    budget = max(entry.budget for entry in entries if entry.annotator == latest.annotator)
    return Session(LabelFile(path, sample), annotator, budget, tuple(filter(table.has, latest.show)))


def _with_new_rows(session: Session, origin: NextStep) -> NextStep | None:
    done = len(replace(session, budget=len(session.sample)).progress().answers)
    if done == len(session.sample):
        return None
    # Someone who has not begun is there to label the same rows as the others.
    step = session_step(origin, session, budget=larger_budget(session, done) if done else session.budget)
    return step if session.annotator else step.then("label", annotator=None)


def _from_sheet(table: Table, origin: NextStep, given: list[Path], seed: int) -> NextStep | None:
    """Return the command that carries a filled sheet over to a longer one."""
    sheets = [path for path in given if path.suffix.lower() in (".csv", ".xlsx") and not _entries_in(path)]
    picked = table.labels.filter(pl.col("label_probability").is_not_null())
    if not sheets or picked.is_empty() or origin.options.get("annotator", "") is None:
        return None
    annotators = picked["annotator"].unique(maintain_order=True).to_list()
    annotator = login_name() if login_name() in annotators else annotators[-1]
    for drawn_seed, budget, show in _draws(table, seed):
        sample = draw_sample(table, drawn_seed)
        if done := len(earlier_labels(picked, sample, annotator)):
            session = Session(LabelFile(default_file(), sample), annotator or "", budget, show)
            changes = {"save": None, "budget": larger_budget(session, done), "out": unused_name(sheets[-1])}
            return session_step(origin, session, **changes | _own_file())
    return None


def _draws(table: Table, seed: int) -> Iterator[tuple[int, int, tuple[str, ...]]]:
    """Yield the seed, budget and shown columns that the sheets record, and guesses for one that does not."""
    for frame in (table.cases, table.labels):
        cells = (
            frame[DRAWN_WITH].drop_nulls().unique(maintain_order=True) if DRAWN_WITH in frame.columns else ()
        )
        for cell in cells:
            if found := _DRAWN_WITH.match(cell):
                yield int(found[1]), int(found[2]), tuple(filter(table.has, read_shown_note(cell)))
    yield from ((guess, 0, ()) for guess in dict.fromkeys((seed, 0)))
