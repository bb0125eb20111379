"""A benchmark's own score as an `agreement` finding, with what the originals lack."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from voirdire.checks.catalog import Settings
from voirdire.checks.composing import decided, examples_of
from voirdire.checks.deciding import skipped
from voirdire.commands.grading import grade_cases
from voirdire.errors import InputError
from voirdire.findings import Finding, Interval, Intervals, Metric, Status
from voirdire.formats.base import InputFile
from voirdire.formats.rubric_files import input_info
from voirdire.formats.tools.rows import Row, source_of
from voirdire.judges import Judge, Runner, Writer
from voirdire.judges.base import Result
from voirdire.options import CallOptions
from voirdire.stats.estimate import Estimate
from voirdire.stats.resampling import rate
from voirdire.table import schema
from voirdire.table.build import build_table
from voirdire.table.scale import Scale
from voirdire.table.schema import Null, null_reason
from voirdire.table.table import Table
from voirdire.table.view import item_order
from voirdire.text import counted

T = TypeVar("T")

# The start of the name of every file of predictions that a run writes.
PREDICTIONS = "predictions"
_LARGEST_BATCH = 256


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
class LiveJudge:
    """A judge to call. `model` is the same judge as a writer, where it is a single model."""

    judge: Judge
    runner: Runner
    writer: Writer | None
    model: Writer | None


@dataclass
class Predictions:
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
    def grade(self, live: LiveJudge) -> Predictions: ...

    @abstractmethod
    def read(self, files: Sequence[InputFile]) -> list[Predictions]:
        """The verdicts in files of the benchmark's own format."""

    @abstractmethod
    def score(self, graded: Predictions, settings: Settings) -> list[Finding]: ...

    @abstractmethod
    def write(self, graded: Predictions) -> dict[str, str]:
        """By name, the text of the files that `read` reads."""


def input_file(path: Path) -> InputFile:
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
    ranks = {item: rank for rank, item in enumerate(item_order(table, seed))}
    items = table.cases["item"].to_list()
    return sorted(range(len(items)), key=lambda case: ranks[items[case]])


def graded_in_order(table: Table, live: LiveJudge, cases: Sequence[int]) -> pl.DataFrame:
    """The judge's verdicts on those cases, asked in that order. A pair's two orders go together."""
    return grade_cases(table, live.judge, live.runner, cases).verdicts


def growing_batches(values: Sequence[T]) -> Iterator[Sequence[T]]:
    """Growing batches, for work in two steps: a small budget must not all go on the first."""
    start, size = 0, 2
    while start < len(values):
        yield values[start : start + size]
        start, size = start + size, min(2 * size, _LARGEST_BATCH)


def verdict_row(case: int, judge: str, result: Result) -> Row:
    return {
        "case": case,
        "judge": judge,
        "verdict": result.value,
        "rationale": result.rationale,
        "error": result.error,
    }


def recorded_row(case: int, judge: str, scale: Scale, cells: Row) -> Row:
    """The same, from a reader's cells."""
    value = None if cells["verdict"] is None else scale.read(cells["verdict"])
    result = Result(value, cells.get("rationale") or None, cells.get("error"))
    return verdict_row(case, judge, result) | {"order": cells.get("order")}


def verdict_frame(rows: Sequence[Row], *extras: str) -> pl.DataFrame:
    columns = pl.Schema([*schema.VERDICTS.items(), *((name, pl.String()) for name in extras)])
    return pl.DataFrame(rows, schema=columns).with_columns(trial=pl.lit(0, pl.Int64))


def was_asked() -> pl.Expr:
    return schema.null_reason().ne_missing(str(schema.Null.NOT_ASKED))


def check_known_cases(file: InputFile, predicted: int, known: int, request: Request) -> list[str]:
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


OFFICIAL = "official_score"
_RESUME_ADVICE = "Run it again, with a budget that lets it finish. Calls that are stored cost nothing."


@dataclass(frozen=True)
class ScoringRule:
    """How a benchmark scores. `score` takes the frame that `scored_cases` gives, and a seed."""

    title: str
    scale: Scale
    unit: str  # what one case is called
    measure: str
    score: Callable[[pl.DataFrame, int], Estimate]
    missing: str  # what becomes of a missing verdict
    published: Mapping[str, float]
    source: str


def accuracy(cases: pl.DataFrame, seed: int) -> Estimate:
    return rate(cases["right"], cases["cluster"], seed=seed)


def scored_cases(table: Table, verdicts: pl.DataFrame) -> pl.DataFrame:
    """A row for each case that the judge was asked in full.

    `verdict` is the sum over the orders, so a pair is `right` when they lean to the labelled side on balance.
    """
    cases = (
        verdicts.filter(was_asked().all().over("case"))
        .group_by("case")
        .agg(
            verdict=pl.when(pl.col("verdict").is_not_null().any()).then(pl.col("verdict").clip(-1, 1).sum()),
            rationale=pl.col("rationale").drop_nulls().first(),
            verdicts=pl.len(),
            reasons=null_reason().drop_nulls(),
        )
        .join(table.labels.select("case", "label"), on="case")
        .sort("case")
    )
    predicted, label = pl.col("verdict"), pl.col("label")
    right = pl.when(pl.col("scale") == "pair").then(predicted * label > 0).otherwise(predicted == label)
    return table.attach(cases, "cluster", "category", "scale", *table.extras).with_columns(
        verdict=predicted.clip(-1, 1), right=right.fill_null(False), missing=pl.col("reasons").list.len()
    )


def official_finding(
    rule: ScoringRule, judge: str, table: Table, verdicts: pl.DataFrame, settings: Settings
) -> Finding:
    cases = scored_cases(table, verdicts)
    unasked = verdicts["case"].n_unique() - cases.height
    if verdicts.is_empty():
        missing = "None of the predictions is for a case in this sample."
        return skipped("agreement", judge, rule.scale, missing, "Leave out --sample.")
    if cases.is_empty():
        missing = f"The judge was asked about none of the {counted(unasked, rule.unit)} in full."
        return skipped("agreement", judge, rule.scale, missing, _RESUME_ADVICE)
    score = rule.score(cases, settings.seed)
    finding = Finding(
        **decided("agreement", judge, rule.scale, OFFICIAL, score, settings),
        summary=_summary(rule, cases, score, unasked),
        metrics=[Metric.of(OFFICIAL, score), *scores_by(rule, cases, "category", settings.seed)],
        examples=examples_of(table, cases.filter(~pl.col("right")).sort("missing", maintain_order=True)),
    )
    finding.figures = [scoreboard(rule, finding)]
    _count_missing(finding, rule, cases, settings.seed)
    if unasked:
        finding.metrics.append(Metric(name="not_asked", value=unasked, n=cases.height + unasked))
        finding.advice = _RESUME_ADVICE
    elif 2 * cases["missing"].sum() > cases["verdicts"].sum():
        finding.advice = "Most verdicts are missing, so this says little about how well the judge judges."
    elif finding.status == Status.FAIL:
        finding.advice = "Read the cases that it got wrong, then try a stronger model or another prompt."
    return finding


def scores_by(rule: ScoringRule, cases: pl.DataFrame, column: str, seed: int) -> list[Metric]:
    return [
        Metric.of(OFFICIAL, rule.score(part, seed), {column: str(name)})
        for (name,), part in cases.drop_nulls(column)
        .sort(column, "case")
        .group_by(column, maintain_order=True)
    ]


def _summary(rule: ScoringRule, cases: pl.DataFrame, score: Estimate, unasked: int) -> str:
    value = "undefined" if score.value is None else f"{score.value:.3f}"
    text = (
        f"The judge got {cases['right'].sum():,} of {counted(cases.height, rule.unit)} right, and its "
        f"{rule.title} score ({rule.measure}) is {value}"
    )
    if missing := int(cases["missing"].sum()):
        asked = counted(int(cases["verdicts"].sum()), "verdict")
        text += f"; {missing:,} of {asked} are missing and {rule.missing}"
    if unasked:
        text += f"; {unasked:,} more went unasked and are left out"
    return f"{text}."


def _count_missing(finding: Finding, rule: ScoringRule, cases: pl.DataFrame, seed: int) -> None:
    missing, asked = int(cases["missing"].sum()), int(cases["verdicts"].sum())
    usable = rate(
        1 - cases["missing"] / cases["verdicts"], cases["cluster"], weights=cases["verdicts"], seed=seed
    )
    finding.metrics += [
        Metric(name="missing", value=missing, n=asked),
        Metric.of("usable_rate", usable).model_copy(update={"n": asked}),
        Metric.of("answered_score", rule.score(cases.filter(missing=0), seed)),
    ]
    if not missing:
        return
    reasons = cases["reasons"].explode().drop_nulls().value_counts().sort("reasons").rows()
    listed = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in reasons)
    finding.notes.append(
        f"Verdicts that cannot be used: {listed}. The answered score leaves their cases out."
    )
    if dict(reasons).get(Null.MISSING, 0) > asked / 2:
        finding.notes.append("If the predictions come from a sample, give that run's --sample and --seed.")


def scoreboard(rule: ScoringRule, finding: Finding) -> Intervals:
    """The finding's score, whole and by slice, above the published figures."""
    mine = [
        Interval(
            label=next((f"{key}: {name}" for key, name in m.where.items()), finding.judge or ""),
            value=m.value,
            low=m.low,
            high=m.high,
            group="this run",
        )
        for m in sorted(finding.metrics, key=lambda m: (bool(m.where), "category" in m.where))
        if m.name == OFFICIAL and len(m.where) < 2
    ]
    theirs = [Interval(label=name, value=value, group="published") for name, value in rule.published.items()]
    return Intervals(
        title=f"{rule.title}: this run and published figures",
        caption=f"{rule.source} They are for the whole benchmark, under its authors' prompts.",
        axis="score",
        rows=[*mine, *theirs],
    )
