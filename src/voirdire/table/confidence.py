"""The `confidence` column: the judge's chance that its own verdict is right.

A verdict holds it as a float from 0 to 1. The cells also pass through as they were typed, like those of any
other column. Where one frame must hold both, the typed ones go under the name `PASSED`.
"""

import re

import polars as pl

from voirdire.table import schema
from voirdire.table.schema import CONFIDENCE
from voirdire.table.source import FILE, first_row, list_locations, location
from voirdire.table.values import NULL_WORDS
from voirdire.text import counted, quoted

PASSED = f"{CONFIDENCE}_"
# While a file is read: the cells that are about each row's own judge.
_CELLS = "_confidence"
_HEADING = re.compile(r"(?:(.+) )?confidence(?: score| level)?(?: (.+))?")
# Up to here, numbers above 1 are more likely a rating of sureness than percentages.
_MOST_POINTS = 10
_MOST_STRAYS = 0.2


def _numbers(cells: pl.Expr) -> pl.Expr:
    text = cells.cast(pl.String).str.strip_chars()
    number = text.str.strip_suffix("%").str.strip_chars().str.replace(",", ".").cast(pl.Float64, strict=False)
    return pl.when(text.str.ends_with("%")).then((number / 100).round(12)).otherwise(number)


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))


def with_cells(rows: pl.DataFrame) -> pl.DataFrame:
    """Note each row's confidence as typed: under any spelling of the name, or under its judge's name too."""
    headings = {name: _HEADING.fullmatch(_words(name)) for name in rows.columns if name != PASSED}
    whose = {name: found[1] or found[2] for name, found in headings.items() if found}
    if not whose:
        return rows
    judges = {_words(judge): judge for judge in rows["judge"].drop_nulls().unique()}
    own = [pl.when(judge=judges[who]).then(name) for name, who in whose.items() if who in judges]
    # A row of a wide file holds several judges' verdicts, and one confidence cannot be that of them all.
    is_one = pl.col("judge").drop_nulls().n_unique().over(FILE, schema.ROW) <= 1
    plain = [
        pl.when(is_one | (pl.col(name).n_unique().over(FILE, schema.ROW) > 1)).then(name)
        for name in sorted(whose, key=lambda name: name != CONFIDENCE)
        if whose[name] in (None, "judge", "llm", "grader", "verdict")
    ]
    cells = [each.cast(pl.String) for each in (*own, *plain[:1])]
    return rows.with_columns(pl.coalesce(cells).alias(_CELLS)) if cells else rows


def read_confidence(verdicts: pl.DataFrame) -> tuple[pl.Series | None, list[str], list[str]]:
    """Return each verdict's confidence, or None if the cells are not such, and then notes and warnings.

    Each judge of each file is read on its own: from 0 to 1, or in percent. Words and ratings pass through.
    """
    if not schema.has_values(verdicts, _CELLS):
        return None, [], []
    cell, number, own = pl.col(_CELLS), pl.col("number"), (FILE, "judge")
    rows = verdicts.select(
        *own,
        schema.ROW,
        cell=pl.when(~cell.str.strip_chars().str.to_lowercase().is_in(NULL_WORDS)).then(cell),
        number=_numbers(cell).fill_nan(None),
        bare=~cell.str.contains("%"),
    )
    in_percent = pl.col("bare") & (number.median() > _MOST_POINTS).over(own)
    # Among percentages, 0.9 could be either.
    percent = pl.when(~number.is_between(0, 1, "none")).then((number / 100).round(12))
    chance = pl.when(in_percent).then(percent).otherwise(number)
    # A sum of probabilities can pass 1 by a rounding error.
    rows = rows.with_columns(
        in_percent=in_percent, chance=pl.when(chance.is_between(0, 1 + 1e-6)).then(chance.clip(0, 1))
    )
    given = pl.col("cell").count()
    rows = rows.with_columns(
        fits=(pl.col("chance").count() >= (1 - _MOST_STRAYS) * given).over(own),
        numeric=(2 * number.count() > given).over(own),
        stray=pl.col("cell").is_not_null() & pl.col("chance").is_null(),
    )
    notes, warnings = [], []
    if row := first_row(rows, pl.col("fits") & pl.col("in_percent")):
        notes.append(f"{row[FILE]}: confidence runs up to 100, and was read in percent.")
    mend = "Give the chance that the verdict is right, as in 0.85 or 85%."
    if (strays := rows.filter("fits", "stray")).height:
        warnings.append(
            f"Left out {counted(strays.height, 'confidence')} outside the range 0 to 1 (0% to 100%), such as "
            f"{quoted(strays['cell'][0])}: {list_locations(strays)}. The verdicts still count. {mend}"
        )
    if row := first_row(rows, ~pl.col("fits") & pl.col("stray")):
        (warnings if row["numeric"] else notes).append(
            f"{location(row)}: confidence {quoted(row['cell'])} is not a number from 0 to 1, so the column "
            f"only passes through, and `calibration` and `automation` do not use it. {mend}"
        )
    found = rows.select(pl.when("fits").then("chance").alias(CONFIDENCE)).to_series()
    return (found if found.count() else None), notes, warnings


def has_confidence(verdicts: pl.DataFrame) -> bool:
    """Whether the frame's `confidence` is the judges' own, and not text that passes through."""
    return schema.has_values(verdicts, CONFIDENCE) and verdicts[CONFIDENCE].dtype == pl.Float64


def with_confidence(verdicts: pl.DataFrame, confidence: pl.Series | None) -> pl.DataFrame:
    """Return `verdicts` with that confidence. Passed-through cells that it does not stand for are kept."""
    if confidence is None:
        return verdicts
    if CONFIDENCE in verdicts.columns and verdicts[CONFIDENCE].count() > confidence.count():
        verdicts = verdicts.with_columns(pl.col(CONFIDENCE).alias(PASSED))
    return verdicts.with_columns(confidence)


def set_apart(frame: pl.DataFrame, verdicts: pl.DataFrame) -> pl.DataFrame:
    """Return cases or labels ready to be written beside `verdicts`, as one table.

    A `confidence` of theirs that is not the judges' is renamed, so that reading does not take it for that.
    """
    if CONFIDENCE not in frame.columns or PASSED in frame.columns or verdicts.is_empty():
        return frame
    cells = frame.select("case", CONFIDENCE, number=_numbers(pl.col(CONFIDENCE))).drop_nulls(CONFIDENCE)
    if not has_confidence(verdicts):
        is_chance = pl.col("number").is_between(0, 1) | (pl.col("number").median() > _MOST_POINTS)
        return (
            frame.rename({CONFIDENCE: PASSED})
            if cells.select(is_chance.sum() > pl.len() / 2).item()
            else frame
        )
    both = cells.join(verdicts.select("case", own=CONFIDENCE), on="case", how="left")
    number, own = pl.col("number"), pl.col("own")
    same = ((number - own).abs() < 1e-6) | ((number / 100 - own).abs() < 1e-6)
    is_theirs = both.group_by("case").agg(same=same.any())["same"].all()
    return frame.drop(CONFIDENCE) if is_theirs else frame.rename({CONFIDENCE: PASSED})


def restored(cases: pl.DataFrame) -> pl.DataFrame:
    """Undo `set_apart` on cases that were read again."""
    if PASSED not in cases.columns:
        return cases
    return cases.drop(CONFIDENCE, strict=False).rename({PASSED: CONFIDENCE})
