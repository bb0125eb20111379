"""What every benchmark shares: its table and sample, a judge's predictions, and the official score."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Any, ClassVar

import polars as pl

from voirdire.checks.builders import examples_of, skipped
from voirdire.checks.registry import get_check
from voirdire.checks.settings import Settings
from voirdire.commands.run import Run
from voirdire.errors import InputError
from voirdire.findings import Finding, Interval, Intervals, Metric, Status
from voirdire.formats.containers.file import InputFile
from voirdire.formats.loading import input_info
from voirdire.formats.tools.base import Row, source_of
from voirdire.judges import Judge, Writer
from voirdire.judges.base import Result
from voirdire.spelling import option
from voirdire.stats.estimate import Estimate
from voirdire.stats.resampling import rate
from voirdire.table import schema
from voirdire.table.build import build_table
from voirdire.table.scale import Scale
from voirdire.table.schema import Null, null_reason, was_asked
from voirdire.table.table import Table
from voirdire.table.view import item_order
from voirdire.text import counted

# The start of the name of every file of predictions that a run writes.
PREDICTIONS = "predictions"
OFFICIAL = "official_score"
_RESUME_ADVICE = "Run it again, with a budget that lets it finish. Calls that are stored cost nothing."
_LARGEST_BATCH = 256


@dataclass
class Predictions:
    """One judge's verdicts on the benchmark's table, read from files or made live, with warnings."""

    judge: str
    verdicts: pl.DataFrame
    notes: list[str] = field(default_factory=list)


class Benchmark(ABC):
    """A published benchmark, loaded from `path` and cut down to any sample.

    A subclass reads the data, grades it with a live judge, reads and writes predictions in the benchmark's
    own format, and scores them. `rows` are the cases of this run, in the order of `table.cases`.
    """

    title: str
    scale: Scale
    unit: str  # what one case is called
    measure: str
    missing: str  # what becomes of a missing verdict
    published_scores: ClassVar[Mapping[str, float]]
    published_in: str
    uses_writer = False
    judge_can_write = False  # with no writer, a judge that is a single model stands in for one
    holds_verdicts = False  # `path` itself may be a file of predictions
    rows: list[Row]
    table: Table
    known: Collection[Any]  # the keys of all cases, also of those outside the sample

    def __init__(self, run: Run, path: Path, predictions: Sequence[Path]) -> None:
        self.run, self.path, self.predictions = run, path, predictions
        self.seed = run.options.seed
        self.load()

    @abstractmethod
    def load(self) -> None:
        """Read the data, and set `rows`, `table` and `known`."""

    def prompt(self) -> dict[str, Any]:
        """Return the judge-spec keys that the protocol sets for a model with no template of its own."""
        return {}

    @abstractmethod
    def grade(self, judge: Judge, writer: Writer | None) -> Predictions: ...

    @abstractmethod
    def read(self, files: Sequence[InputFile]) -> list[Predictions]:
        """Read files of predictions in the benchmark's own format."""

    @abstractmethod
    def write(self, graded: Predictions) -> dict[str, str]:
        """Return the text of the files that `read` reads, by name."""

    def set_cases(self, rows: list[Row], files: Sequence[Path], name: str, notes: Sequence[str] = ()) -> None:
        """Set `rows` and `table` from labelled rows that are one case each, or from `sample` items."""
        seen = set()
        for row in rows:
            key = tuple(str(row.get(column)).strip() for column in ("item", "criterion_id"))
            if key in seen or row.get("label") is None:
                cause = "stands twice" if key in seen else "has no label"
                raise InputError(
                    f'{files[0]}: "{row["item"]}" {cause}. A benchmark needs each case once, labelled.'
                )
            seen.add(key)
        table, size = build_table([source_of(files[0], rows)]), self.run.options.sample
        items = item_order(table, self.seed)
        if size is not None and size < len(items):
            rows = list(compress(rows, table.cases["item"].is_in(items[:size])))
            table = build_table([source_of(self.path, rows)])
            notes = [*notes, f"A sample of {size:,} of {len(items):,} items, drawn with seed {self.seed}."]
        self.rows = rows
        self.table = replace(table, inputs=tuple(input_info(f, name) for f in files), notes=tuple(notes))

    def shuffled_cases(self) -> list[int]:
        """Return the cases by item in random order, so that a run which stops early has a fair sample."""
        ranks = {item: rank for rank, item in enumerate(item_order(self.table, self.seed))}
        items = self.table.cases["item"].to_list()
        return sorted(range(len(items)), key=lambda case: ranks[items[case]])

    def check_keys(self, file: InputFile, keys: Collection[Any]) -> list[str]:
        """Return a warning about predictions that are for no case of the benchmark. Raise if all are."""
        unknown = sum(key not in self.known for key in keys)
        if unknown == len(keys):
            raise InputError(
                f"{file.path}: none of its {len(keys):,} predictions is for a case in {self.path}. "
                "Give the data that they were made on."
            )
        note = f"{file.path}: {unknown:,} predictions are for no case of the benchmark, and were not used."
        return [note] if unknown else []

    def recorded_row(self, case: int, judge: str, cells: Row) -> Row:
        """Return a `verdict_row` from the cells that a reader found in a file of predictions."""
        value = None if cells["verdict"] is None else self.scale.read(cells["verdict"])
        result = Result(value, cells.get("rationale") or None, cells.get("error"))
        return verdict_row(case, judge, result) | {"order": cells.get("order")}

    def official_score(self, cases: pl.DataFrame) -> Estimate:
        """Return the `measure` on these `scored_cases`."""
        return rate(cases["right"], cases["cluster"], seed=self.seed)

    def score(self, graded: Predictions, settings: Settings) -> list[Finding]:
        """Score a judge's verdicts by the benchmark's rule, as an `agreement` finding with intervals."""
        judge, cases = graded.judge, self.scored_cases(graded.verdicts)
        unasked = graded.verdicts["case"].n_unique() - cases.height
        if graded.verdicts.is_empty():
            why = "None of the predictions is for a case in this sample."
            return [skipped("agreement", judge, self.scale, why, f"Leave out {option('sample')}.")]
        if cases.is_empty():
            why = f"The judge was asked about none of the {counted(unasked, self.unit)} in full."
            return [skipped("agreement", judge, self.scale, why, _RESUME_ADVICE)]
        score = self.official_score(cases)
        missing, asked = int(cases["missing"].sum()), int(cases["verdicts"].sum())
        answered = 1 - cases["missing"] / cases["verdicts"]
        usable = rate(answered, cases["cluster"], weights=cases["verdicts"], seed=self.seed)
        value = "undefined" if score.value is None else f"{score.value:.3f}"
        wrong = cases.filter(~pl.col("right")).sort("missing", maintain_order=True)
        finding = Finding(
            **get_check("agreement").decided(judge, self.scale, OFFICIAL, score, settings),
            summary=f"The judge got {cases['right'].sum():,} of {counted(cases.height, self.unit)} right, "
            f"and its {self.title} score ({self.measure}) is {value}",
            metrics=[
                Metric.of(OFFICIAL, score),
                *self.scores_by(cases, "category"),
                Metric(name="missing", value=missing, n=asked),
                Metric.of("usable_rate", usable).model_copy(update={"n": asked}),
                Metric.of("answered_score", self.official_score(cases.filter(missing=0))),
            ],
            examples=examples_of(self.table, wrong),
        )
        if missing:
            finding.summary += f"; {missing:,} of {counted(asked, 'verdict')} are missing and {self.missing}"
            finding.notes += _missing_notes(cases, asked)
        if unasked:
            finding.summary += f"; {unasked:,} more went unasked and are left out"
            finding.metrics.append(Metric(name="not_asked", value=unasked, n=cases.height + unasked))
            finding.advice = _RESUME_ADVICE
        elif 2 * missing > asked:
            finding.advice = "Most verdicts are missing, so this says little about how well the judge judges."
        elif finding.status == Status.FAIL:
            finding.advice = "Read the cases that it got wrong, then try a stronger model or another prompt."
        finding.summary += "."
        self.add_details(finding, cases)
        finding.figures = [self.scoreboard(finding)]
        return [finding]

    def add_details(self, finding: Finding, cases: pl.DataFrame) -> None:  # noqa: B027
        """Add the benchmark's own metrics and notes to the finding on these `scored_cases`."""

    def published(self, finding: Finding) -> Mapping[str, float]:
        """Return the published figures that bear on the finding, by name."""
        return self.published_scores

    def scored_cases(self, verdicts: pl.DataFrame) -> pl.DataFrame:
        """Return a row for each case that the judge was asked in full.

        `verdict` is the sum over the orders, so a pair is `right` when they lean to the label on balance.
        """
        predicted, label = pl.col("verdict"), pl.col("label")
        by_case = verdicts.filter(was_fully_asked()).group_by("case")
        cases = by_case.agg(
            verdict=pl.when(predicted.is_not_null().any()).then(predicted.clip(-1, 1).sum()),
            rationale=pl.col("rationale").drop_nulls().first(),
            verdicts=pl.len(),
            reasons=null_reason().drop_nulls(),
        )
        cases = cases.join(self.table.labels.select("case", "label"), on="case").sort("case")
        right = pl.when(pl.col("scale") == "pair").then(predicted * label > 0).otherwise(predicted == label)
        return self.table.attach(cases, "cluster", "category", "scale", *self.table.extras).with_columns(
            verdict=predicted.clip(-1, 1), right=right.fill_null(False), missing=pl.col("reasons").list.len()
        )

    def scores_by(self, cases: pl.DataFrame, column: str) -> list[Metric]:
        parts = cases.drop_nulls(column).sort(column, "case").group_by(column, maintain_order=True)
        return [
            Metric.of(OFFICIAL, self.official_score(part), {column: str(name)}) for (name,), part in parts
        ]

    def scoreboard(self, finding: Finding) -> Intervals:
        """Draw the finding's score, whole and by slice, above the published figures."""
        rows = []
        for m in sorted(finding.metrics, key=lambda m: (bool(m.where), "category" in m.where)):
            if m.name == OFFICIAL and len(m.where) < 2:
                label = next((f"{key}: {name}" for key, name in m.where.items()), finding.judge or "")
                rows.append(Interval(label=label, value=m.value, low=m.low, high=m.high, group="this run"))
        for name, value in self.published(finding).items():
            rows.append(Interval(label=name, value=value, group="published"))
        return Intervals(
            title=f"{self.title}: this run and published figures",
            caption=f"{self.published_in} They are for the whole benchmark, under its authors' prompts.",
            axis="score",
            rows=rows,
        )


def input_file(path: Path) -> InputFile:
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path}: no such file or folder. Check the path.")
    return InputFile(path)


def growing_batches(values: Sequence[int]) -> Iterator[Sequence[int]]:
    """Yield ever larger batches, so that work in two steps does not spend a small budget on the first."""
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


def verdict_frame(rows: Sequence[Row], *extras: str) -> pl.DataFrame:
    columns = pl.Schema([*schema.VERDICTS.items(), *((name, pl.String()) for name in extras)])
    return pl.DataFrame(rows, schema=columns).with_columns(trial=pl.lit(0, pl.Int64))


def was_fully_asked() -> pl.Expr:
    """Whether the run reached every verdict of the row's case."""
    return was_asked().all().over("case")


def _missing_notes(cases: pl.DataFrame, asked: int) -> Iterator[str]:
    reasons = cases["reasons"].explode().drop_nulls().value_counts().sort("reasons").rows()
    listed = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in reasons)
    yield f"Verdicts that cannot be used: {listed}. The answered score leaves their cases out."
    if dict(reasons).get(Null.MISSING, 0) > asked / 2:
        sample, seed = option("sample"), option("seed")
        yield f"If the predictions come from a sample, give that run's {sample} and {seed}."
