"""`rubric score`: the score of a graded tree, checklist or table."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from voirdire import formats
from voirdire.commands.rubric.scores import rubric_scores
from voirdire.commands.run import Run
from voirdire.errors import InputError
from voirdire.formats.rubric_files import input_info, read_rubric_file
from voirdire.options import ReadOptions
from voirdire.report.report import Report
from voirdire.table.build import build_table
from voirdire.table.rubric import Rubric
from voirdire.table.scale import as_number
from voirdire.table.schema import ROW
from voirdire.table.source import Source
from voirdire.table.table import Table


def score(run: Run, path: Path) -> Report:
    reading, seed = run.options, run.options.seed
    run.save_to(run.options.out)
    # Any of these flags asks for the reading that tables get.
    as_table = reading.format or reading.labels or reading.rubric or reading.columns
    rubric = None if as_table else read_rubric_file(path)
    table = formats.load(path, reading) if rubric is None else _one_response(rubric, path, reading)
    findings = rubric_scores(table, seed)
    if not findings:
        raise _ungraded(path)
    run.add_source(table)
    return run.report(findings)


def _ungraded(path: Path) -> InputError:
    return InputError(
        f"{path}: holds no grades on criteria. Give each a verdict (met or unmet), or tick a list with [x]. "
        f"To have a judge grade responses, run voirdire grade with --rubric."
    )


def _one_response(rubric: Rubric, path: Path, reading: ReadOptions) -> Table:
    """A checklist's lines are of one response, where a table's rows would each be an item."""
    if not rubric.is_graded:
        raise _ungraded(path)
    if rubric.items and rubric.for_item(None):
        raise InputError(f"{path}: some criteria have an item and some have none. Give every one its item.")
    # One response's few marks cannot show where the scale ends.
    for line in (line for line in rubric.criteria if not (line.scale or reading.scale)):
        if not 0 <= (as_number(line.verdict or "") or 0) <= 1 and line.verdict not in reading.values:
            raise InputError(
                f'{path}, {line.place}: the grade "{line.verdict}" is on no known scale. Give --scale 1-5 or '
                "a scale column; or, for points earned, a max_points column."
            )
    places = [line.place.rpartition(" ")[2] for line in rubric.criteria]
    rows = [int(place) if place.isdigit() else at for at, place in enumerate(places, 1)]
    frame = rubric.to_frame(grades=True).with_columns(
        pl.col("item").fill_null(path.stem), pl.Series(ROW, rows)
    )
    frame = frame[[column for column in frame.columns if frame[column].count()]]
    table = build_table([Source(str(path), frame, notes=list(rubric.notes))], reading)
    return replace(table, inputs=(input_info(path),))
