"""What a benchmark is, and the steps that all of them share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from voirdire.checks.catalog import Settings
from voirdire.commands.grading import grade_cases
from voirdire.errors import InputError
from voirdire.findings import Finding
from voirdire.formats.base import InputFile
from voirdire.formats.rubric_files import input_info
from voirdire.formats.tools.rows import Row, source_of
from voirdire.judges import Judge, Runner, Writer
from voirdire.judges.base import Result
from voirdire.options import CallOptions
from voirdire.table import schema
from voirdire.table.build import build_table
from voirdire.table.scale import Scale
from voirdire.table.table import Table
from voirdire.table.view import item_order

T = TypeVar("T")

# The start of the name of every file of predictions that a run writes.
PREDICTIONS = "predictions"
_LARGEST_WAVE = 256


@dataclass(frozen=True)
class Request:
    """What the user asked for."""

    path: Path
    judges: Sequence[str] = ()
    predictions: Sequence[Path] = ()
    writer: str | None = None
    prompt: str | None = None
    sample: int | None = None
    seed: int = 0
    thresholds: Mapping[str, float] = field(default_factory=dict)
    run: CallOptions = field(default_factory=CallOptions)


@dataclass(frozen=True)
class Live:
    """A judge to call. `model` is the same judge as a writer, where it is a single model."""

    judge: Judge
    runner: Runner
    writer: Writer | None
    model: Writer | None


@dataclass
class Graded:
    """One judge's verdicts on the benchmark's table."""

    judge: str
    verdicts: pl.DataFrame
    notes: list[str] = field(default_factory=list)


class Benchmark(ABC):
    """`rows` are the benchmark's cases in this run, in the order of `table.cases`."""

    title: str
    uses_writer = False
    holds_verdicts = False  # PATH itself may be a file of predictions
    rows: list[Row]
    table: Table

    @abstractmethod
    def __init__(self, request: Request) -> None: ...

    def prompt(self) -> dict[str, Any]:
        """The keys of a judge spec that the protocol sets for a model that has no template of its own."""
        return {}

    @abstractmethod
    def grade(self, live: Live) -> Graded: ...

    @abstractmethod
    def read(self, files: Sequence[InputFile]) -> list[Graded]:
        """The verdicts in files of the benchmark's own format."""

    @abstractmethod
    def score(self, graded: Graded, settings: Settings) -> list[Finding]: ...

    @abstractmethod
    def write(self, graded: Graded) -> dict[str, str]:
        """By name, the text of the files that `read` reads."""


def opened(path: Path) -> InputFile:
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path}: no such file or folder. Check the path.")
    return InputFile(path)


def table_from(rows: Sequence[Row], files: Sequence[Path], name: str, notes: Sequence[str] = ()) -> Table:
    """The table of labelled rows that are one case each."""
    seen = set()
    for row in rows:
        key = tuple(str(row.get(column)).strip() for column in ("item", "criterion_id"))
        if key in seen or row.get("label") is None:
            cause = "stands twice" if key in seen else "has no label"
            raise InputError(
                f'{files[0]}: "{row["item"]}" {cause}. A benchmark needs each case once, labelled.'
            )
        seen.add(key)
    table = build_table([source_of(files[0], rows)])
    return replace(table, inputs=tuple(input_info(path, name) for path in files), notes=tuple(notes))


def sampled(rows: list[Row], table: Table, request: Request) -> tuple[list[Row], Table]:
    """The rows and table of the `--sample` items."""
    items = item_order(table, request.seed)
    if request.sample is None or request.sample >= len(items):
        return rows, table
    chosen = table.cases["item"].is_in(items[: request.sample])
    rows = [row for row, kept in zip(rows, chosen, strict=True) if kept]
    note = f"A sample of {request.sample:,} of {len(items):,} items, drawn with seed {request.seed}."
    part = build_table([source_of(request.path, rows)])
    return rows, replace(part, inputs=table.inputs, notes=(*table.notes, note))


def cases_in_order(table: Table, seed: int) -> list[int]:
    """By item, in random order, so that a run which stops early has graded a fair sample."""
    place = {item: rank for rank, item in enumerate(item_order(table, seed))}
    items = table.cases["item"].to_list()
    return sorted(range(len(items)), key=lambda case: place[items[case]])


def graded_in_order(table: Table, live: Live, cases: Sequence[int]) -> pl.DataFrame:
    """The judge's verdicts on those cases, asked in that order. A pair's two orders go together."""
    return grade_cases(table, live.judge, live.runner, cases).verdicts


def waves(things: Sequence[T]) -> Iterator[Sequence[T]]:
    """Growing batches, for work in two steps: a small budget must not all go on the first."""
    start, size = 0, 2
    while start < len(things):
        yield things[start : start + size]
        start, size = start + size, min(2 * size, _LARGEST_WAVE)


def verdict_row(case: int, judge: str, result: Result) -> Row:
    return {
        "case": case,
        "judge": judge,
        "verdict": result.value,
        "rationale": result.rationale,
        "error": result.error,
    }


def recorded_row(case: int, judge: str, scale: Scale, spelled: Row) -> Row:
    """The same, from a reader's cells."""
    value = None if spelled["verdict"] is None else scale.read(spelled["verdict"])
    result = Result(value, spelled.get("rationale") or None, spelled.get("error"))
    return verdict_row(case, judge, result) | {"order": spelled.get("order")}


def verdict_frame(rows: Sequence[Row], *extras: str) -> pl.DataFrame:
    columns = pl.Schema([*schema.VERDICTS.items(), *((name, pl.String()) for name in extras)])
    return pl.DataFrame(rows, schema=columns).with_columns(trial=pl.lit(0, pl.Int64))


def was_asked() -> pl.Expr:
    return schema.null_reason().ne_missing(str(schema.Null.NOT_ASKED))


def strays(file: InputFile, predicted: int, known: int, request: Request) -> list[str]:
    """A note on the predictions that are for no case of the benchmark; an error if they all are."""
    if not known:
        raise InputError(
            f"{file.path}: none of its {predicted:,} predictions is for a case in {request.path}. "
            "Give the data that they were made on."
        )
    stray = predicted - known
    return (
        [f"{file.path}: {stray:,} predictions are for no case of the benchmark, and were not used."]
        if stray
        else []
    )
