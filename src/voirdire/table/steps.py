"""The `step` column: the training step at which a rollout was made."""

import polars as pl

from voirdire.table.schema import STEP, has_values
from voirdire.table.scoring import RESPONSE_KEY


def as_steps(cells: pl.Series) -> pl.Series | None:
    """Return the cells as numbers, or None if any is not one."""
    if cells.dtype.is_nested():
        return None
    numbers = cells.cast(pl.String).str.strip_chars().cast(pl.Float64, strict=False)
    return numbers if numbers.is_finite().sum() == cells.count() else None


def training_steps(cases: pl.DataFrame) -> pl.Series | None:
    """Return each case's training step, or None where no column holds one number for each rollout."""
    if not has_values(cases, STEP) or (steps := as_steps(cases[STEP])) is None:
        return None
    # Steps that differ within a response are an agent's.
    spread = pl.col(STEP).max().over(RESPONSE_KEY) > pl.col(STEP).min().over(RESPONSE_KEY)
    return None if cases.select(*RESPONSE_KEY, steps).select(spread.any()).item() else steps


def with_steps_apart(rows: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Add its step to the id of a response that is graded at several steps, and return a note if any is.

    Logs number the rollouts anew at each step, and a policy may give the same text twice.
    """
    if not (has_values(rows, STEP) and has_values(rows, "response_id")):
        return rows, []
    if (steps := as_steps(rows[STEP])) is None:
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
