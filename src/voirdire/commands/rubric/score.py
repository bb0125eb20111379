"""`rubric score`: the score of a graded tree, checklist or table, for each judge and for the labels."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from voirdire.commands.rubric import words
from voirdire.commands.rubric.inputs import as_path
from voirdire.commands.run import Run
from voirdire.errors import InputError
from voirdire.findings import Figure, Finding, Interval, Intervals, Listing, Metric, Status
from voirdire.formats.loading import input_info
from voirdire.formats.rubrics.reading import read_rubric_file
from voirdire.options import ReadOptions
from voirdire.report.report import Report
from voirdire.spelling import command_name, option
from voirdire.stats.estimate import Estimate
from voirdire.stats.resampling import rate
from voirdire.table.build import build_table
from voirdire.table.rubric import Rubric
from voirdire.table.scale import PAIR, as_number
from voirdire.table.schema import ROW
from voirdire.table.scoring import RESPONSE_KEY, is_overall, response_scores, unit_value
from voirdire.table.source import Source
from voirdire.table.table import Table
from voirdire.text import counted

CHECK = "rubric_score"
LABELS = "labels"

_SLICES = ("category", "system")
_MOST_SLICES = 200


def score(run: Run, graded: Any) -> Report:
    options, path = run.options, as_path(graded)
    run.save_to(options.out)
    graded, name = (path, str(path)) if path else (graded, "the data")
    # Any of these options asks for the reading that tables get.
    as_table = options.format or options.labels or options.rubric is not None or options.columns
    as_table = as_table or options.lower_is_better
    rubric = None if as_table or _is_table_data(graded) else read_rubric_file(graded)
    if rubric is None:
        table = run.load(graded.to_frame(grades=True) if isinstance(graded, Rubric) else graded)
    else:
        table = _checklist_table(rubric, name, path.stem if path else "response", options)
        table = replace(table, inputs=(input_info(graded).model_copy(update={"name": name}),))
    findings = [_finding(grader, rows, options.seed) for grader, rows in _graders(table) if rows.height]
    if not findings:
        raise _ungraded(name)
    run.add_source(table)
    return run.report(findings)


def _is_table_data(graded: Any) -> bool:
    """Whether only a table can be meant. A list with no dict holds no grades, but paths or cells."""
    if isinstance(graded, list | tuple):
        return not any(isinstance(entry, Mapping) for entry in graded)
    if isinstance(graded, Mapping):
        return all(isinstance(column, list | tuple) and _is_table_data(column) for column in graded.values())
    return isinstance(graded, Table | Report)


def _ungraded(name: str) -> InputError:
    return InputError(
        f"{name}: holds no grades on criteria. Give each a verdict (met or unmet), or tick a list with [x]. "
        f"To have a judge grade responses, run {command_name('grade')} with {option('rubric')}."
    )


def _checklist_table(rubric: Rubric, name: str, item: str, options: ReadOptions) -> Table:
    """Read a graded rubric as one response to `item`, where a table's rows would each be an item."""
    if not rubric.is_graded:
        raise _ungraded(name)
    if rubric.items and rubric.for_item(None):
        raise InputError(f"{name}: some criteria have an item and some have none. Give every one its item.")
    # One response's few grades cannot show where the scale ends.
    for criterion in (each for each in rubric.criteria if not (each.scale or options.scale)):
        grade = criterion.verdict or ""
        if not 0 <= (as_number(grade) or 0) <= 1 and grade not in options.values:
            location = f"{name}, {criterion.location}" if criterion.location else name
            raise InputError(
                f'{location}: the grade "{grade}" is on no known scale. Give {option("scale", "1-5")} or '
                "a scale column; or, for points earned, a max_points column."
            )
    numbers = [criterion.location.rpartition(" ")[2] for criterion in rubric.criteria]
    rows = [int(number) if number.isdigit() else index for index, number in enumerate(numbers, 1)]
    frame = rubric.to_frame(grades=True).with_columns(pl.col("item").fill_null(item), pl.Series(ROW, rows))
    frame = frame[[column for column in frame.columns if frame[column].count()]]
    return build_table([Source(name, frame, notes=list(rubric.notes))], options)


def _graders(table: Table) -> Iterator[tuple[str, pl.DataFrame]]:
    columns = ("case", *RESPONSE_KEY, "criterion", "criterion_id", "weight", "category", "scale")
    cases = table.cases.select(columns).filter(~is_overall(), pl.col("scale") != str(PAIR))
    graded = {judge: table.graded(judge).select("case", "verdict") for judge in table.judges}
    for name, values in [*graded.items(), (LABELS, table.consensus.select("case", verdict="label"))]:
        rows = cases.join(values, on="case", how="left", maintain_order="left")
        # A criterion with no row counts as missing, in each response that this grader saw at all.
        yield name, rows.filter(pl.col("case").is_in(values["case"].implode()).any().over(RESPONSE_KEY))


def _mean_score(scores: pl.DataFrame, seed: int) -> Estimate:
    """Estimate the mean of the responses' scores. With one item there is no interval."""
    scores = scores.drop_nulls("score")
    values, items = scores["score"].to_numpy(), scores["item"].rank("dense").to_numpy()
    if scores["item"].n_unique() < 2:
        return Estimate(float(values.mean()), n=values.size, items=1) if values.size else Estimate(None)
    floor = min(0.0, float(values.min()))  # penalties can take a score below 0
    found = rate((values - floor) / (1 - floor), items, seed=seed)
    value, low, high = (
        None if end is None else floor + end * (1 - floor) for end in (found.value, found.low, found.high)
    )
    return replace(found, value=value, low=low, high=high)


def _finding(grader: str, rows: pl.DataFrame, seed: int) -> Finding:
    scores = response_scores(rows)
    whole, missing = _mean_score(scores, seed), rows["verdict"].null_count()
    metrics = [Metric.of("score", whole)]
    figures: list[Figure] = []
    for column in _SLICES:
        if named := _scores_by(rows, column, seed).items():
            metrics += [Metric.of("score", e, {column: name}) for name, e in named]
            bars = [Interval(label=name, value=e.value, low=e.low, high=e.high) for name, e in named]
            figures.append(Intervals(title=f"Score by {column}", axis="score", rows=bars))
    metrics.append(Metric(name="usable_rate", value=1 - missing / rows.height, n=rows.height))
    summary = _summary(whole, scores.height, rows.height, missing)
    if missing:
        low, high = (_mean_score(response_scores(_fill_missing(rows, best)), seed) for best in (False, True))
        metrics += [Metric.of("score_at_worst", low), Metric.of("score_at_best", high)]
        if low.value is not None and high.value is not None:
            summary += f" Graded, they could put it anywhere from {low.value:.4g} to {high.value:.4g}."
    if scores.height > 1:
        shown = scores[[c for c in scores.columns if scores[c].count()]]
        cells = list(map(list, shown.rows()))
        figures.append(Listing(title="Score by response", columns=shown.columns, rows=cells))
    return Finding(
        check=CHECK,
        judge=grader,
        status=Status.INFO,
        metric="score",
        summary=summary,
        advice="Grade the missing criteria: they are left out of the score, not counted as unmet."
        if missing
        else "",
        notes=["Intervals resample the items."] if whole.items > 1 else [],
        metrics=metrics,
        figures=figures,
    )


def _fill_missing(rows: pl.DataFrame, best: bool) -> pl.DataFrame:
    """Give each missing grade the value that makes the score best, or worst."""
    value = unit_value(rows, "verdict").fill_null(((pl.col("weight") > 0) == best).cast(pl.Float64))
    return rows.with_columns(verdict=value, scale=pl.lit("0-1"))


def _summary(whole: Estimate, responses: int, criteria: int, missing: int) -> str:
    gaps = f", leaving out {missing:,} with no usable grade" if missing else ""
    if whole.value is None:
        return (
            f"There is no score: none of {words.criteria(criteria)} has both a grade and a positive weight."
        )
    if responses == 1:
        return f"The score is {whole.value:.6g} over {words.criteria(criteria)}{gaps}."
    grades = counted(criteria, "grade")
    return f"The mean score of {counted(whole.n, 'response')} is {whole.value:.4g}, from {grades}{gaps}."


def _scores_by(rows: pl.DataFrame, column: str, seed: int) -> dict[str, Estimate]:
    if not 0 < rows[column].drop_nulls().n_unique() <= _MOST_SLICES:
        return {}
    scores = response_scores(rows.drop_nulls(column), by=list(dict.fromkeys([*RESPONSE_KEY, column])))
    return {
        str(name): _mean_score(part, seed) for (name,), part in scores.group_by(column, maintain_order=True)
    }
