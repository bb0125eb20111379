"""The `step` column: the training step at which a rollout was made."""

import re

import polars as pl

from voirdire.table.cells import as_text
from voirdire.table.schema import STEP, has_values
from voirdire.table.scoring import RESPONSE_KEY
from voirdire.text import clipped

_HEADING = re.compile(r"(?i)\s*(?:(?:global|train|training|trainer)[\s_/-]*)*step\s*")
# As trainers name their checkpoints, and as a spreadsheet groups digits.
_BEFORE_NUMBER = r"(?i)^(?:global[ _-]?)?(?:step|checkpoint|ckpt|iter|iteration)[ _=-]*"
_GROUPED = r"^\d{1,3}(?:,\d{3})+$"


def step_column(rows: pl.DataFrame) -> str | None:
    """Return the name of the column of steps: `step`, or else one such as `Step` or `global_step`."""
    names = (STEP, *filter(_HEADING.fullmatch, rows.columns))
    return next((name for name in names if has_values(rows, name)), None)


def as_steps(cells: pl.Series) -> pl.Series | None:
    """Return the cells as numbers, or None if any is not one."""
    if cells.dtype.is_nested():
        return None
    numbers = _numbers(cells)
    return numbers if numbers.is_finite().sum() == cells.count() else None


def unreadable_step(rows: pl.DataFrame) -> str | None:
    """Return a clause that names the first step which is not a number, if there is one."""
    if (name := step_column(rows)) is None:
        return None
    cells = as_text(rows[name])
    odd = cells.filter(~_numbers(cells).is_finite().fill_null(False)).drop_nulls()
    return f'"{name}" holds "{clipped(odd[0], 40)}", which is not a number' if odd.len() else None


def _numbers(cells: pl.Series) -> pl.Series:
    texts = cells.cast(pl.String).str.strip_chars().str.replace(_BEFORE_NUMBER, "")
    texts = texts.str.replace_all(",", "").zip_with(texts.str.contains(_GROUPED).fill_null(False), texts)
    return texts.cast(pl.Float64, strict=False)


def _steps_in(rows: pl.DataFrame) -> pl.Series | None:
    return None if (name := step_column(rows)) is None else as_steps(rows[name].alias(STEP))


def training_steps(cases: pl.DataFrame) -> pl.Series | None:
    """Return each case's training step, or None where no column holds one number for each rollout."""
    if (steps := _steps_in(cases)) is None:
        return None
    # Steps that differ within a response are an agent's.
    spread = pl.col(STEP).max().over(RESPONSE_KEY) > pl.col(STEP).min().over(RESPONSE_KEY)
    return None if cases.select(*RESPONSE_KEY, steps).select(spread.any()).item() else steps


def with_steps_apart(rows: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Add its step to the id of a response that is graded at several steps, and return a note if any is.

    Logs number the rollouts anew at each step, and a policy may give the same text twice.
    """
    if not has_values(rows, "response_id") or (steps := _steps_in(rows)) is None:
        return rows, []
    grading = (*RESPONSE_KEY, "criterion_id", "judge", "trial", "order", "annotator")
    step, own = pl.col(STEP), pl.col("response_id")
    keys = rows.select(*grading, steps).with_columns(
        again=step.max().over(grading) > step.min().over(grading)
    )
    recurs = keys.select(pl.col("again").any().over(RESPONSE_KEY) & step.is_not_null() & own.is_not_null())
    if not recurs.to_series().any():
        return rows, []
    at = steps.cast(pl.String).str.strip_suffix(".0")
    note = "Responses that recur at several training steps are separate rollouts, with ids such as ID@STEP."
    return rows.with_columns(pl.when(recurs.to_series()).then(own + "@" + at).otherwise(own)), [note]
