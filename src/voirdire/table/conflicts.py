"""One value per key: repeats are folded, and rows that contradict each other are an error."""

import shlex
from collections.abc import Sequence

import numpy as np
import polars as pl

from voirdire.errors import InputError
from voirdire.table import schema
from voirdire.table.places import beside, first, place
from voirdire.table.scale import Scale
from voirdire.text import quoted

_APART = {
    "verdict": "For different systems or judges, add a system or judge column.",
    "label": "If different people gave them, add an annotator column; if they are about different "
    "responses, a system or response_id column.",
    "criterion": "Give each criterion of an item its own criterion_id.",
    "prompt": "Give each prompt its own item, or each turn its own response_id.",
    "response": "Give each response its own response_id.",
}


def per_case(rows: pl.DataFrame, column: str, count: int) -> tuple[pl.Series, pl.Series]:
    """Each case's first value in that column, and for each row whether it holds another."""
    values = rows[column]
    case = rows["case"].to_numpy()
    filled = np.flatnonzero(values.is_not_null().to_numpy())
    earliest = np.full(count, rows.height)
    np.minimum.at(earliest, case[filled], filled)
    firsts = values.gather(pl.Series(earliest).replace(rows.height, None))
    return firsts, (values != firsts.gather(rows["case"])).fill_null(False)


def agreed(rows: pl.DataFrame, column: str, count: int) -> pl.Series:
    """Each case's value in a column that must not differ within a case."""
    firsts, differs = per_case(rows, column, count)
    for row in rows.filter(differs).iter_rows(named=True):
        earlier = firsts[row["case"]]
        if str(row[column]).split() != str(earlier).split():
            other = first(rows, (pl.col("case") == row["case"]) & pl.col(column).is_not_null()) or row
            fix = _APART.get(column.removesuffix("_a").removesuffix("_b"), "")
            raise InputError(
                f"{place(row)}: {column} {quoted(row[column])} conflicts with {quoted(earlier)} in "
                f"{beside(row, other)}, which is about the same case. {fix or 'Correct one of them.'}"
            )
    return firsts


def folded(rows: pl.DataFrame, key: Sequence[str], column: str) -> pl.DataFrame:
    """One row per key. A row with a value stands for one without."""
    if rows["case"].n_unique() == rows.height or not rows.select(key).is_duplicated().any():
        return rows
    value = pl.col(column)
    slim = rows.select(*key, column).with_row_index("at")
    kept = slim.sort(value.is_null(), maintain_order=True).unique(key, keep="first")
    both = slim.join(kept, on=key, nulls_equal=True, maintain_order="left")
    if clash := first(both, value != pl.col(f"{column}_right")):
        row, other = (rows.row(clash[at], named=True) for at in ("at", "at_right"))
        apart = f"{how_to_tell_apart(rows, key)} " * (column == "verdict") + _APART[column]
        show = Scale.parse(row["scale"]).show
        raise InputError(
            f"{place(row)}: {column} {quoted(show(row[column]))} conflicts with "
            f"{quoted(show(other[column]))} in {beside(row, other)}, a duplicate with the same item, "
            f"response and criterion. {apart} Otherwise remove one."
        )
    return rows[kept["at"].sort()]


def how_to_tell_apart(rows: pl.DataFrame, key: Sequence[str]) -> str:
    """The flags that make verdicts under one key distinct: by a column that numbers them, else by order."""
    repeats = rows.filter(pl.struct(key).is_duplicated()).head(10_000)
    own = [c for c in rows.columns if c not in (*schema.COLUMNS, *key, "spelled") and c[:1] != "_"]
    numbering = (
        column
        for column in own
        if repeats[column].cast(pl.String).str.contains(r"^[0-9]{1,3}$").all()
        and not repeats.select(*key, column).is_duplicated().any()
    )
    by = next(numbering, schema.AUTO)
    rollouts, trials = (shlex.quote(f"{ours}={by}") for ours in ("response_id", "trial"))
    return (
        f"If they are separate rollouts, use --column {rollouts}; if repeats by the judge, --column {trials}."
    )
