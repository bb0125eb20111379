"""Gathering, grouping and looking up rows by whole numbers, such as a case's.

Most tables have one row for each case, in order. Each function here gives what the plain polars operation
would, and spares it the hashing or the copy where the numbers show that there is nothing to do.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl


def is_ascending(numbers: pl.Series) -> bool:
    """Return whether these are whole numbers, each above the one before, so that none is there twice."""
    if not numbers.dtype.is_integer() or numbers.has_nulls():
        return False
    values = numbers.to_numpy()
    return bool((values[1:] > values[:-1]).all())


def gathered(columns: Sequence[pl.Series], index: pl.Series) -> list[pl.Series]:
    """Return those rows of columns of one length. A column that is null throughout is not copied."""
    count = index.len()
    if columns and count == columns[0].len() > 0 and index[-1] == count - 1 and is_ascending(index):
        return list(columns)
    return [
        column.head(count) if column.null_count() == column.len() >= count else column.gather(index)
        for column in columns
    ]


def with_matching(rows: pl.DataFrame, other: pl.DataFrame, key: str) -> pl.DataFrame:
    """Return `rows` with the other columns of the row of `other` that has their `key`, or else with nulls.

    `other` has each key once, and neither has a null one.
    """
    if rows[key].equals(other[key]):
        return rows.with_columns(other.drop(key).get_columns())
    wanted, held = rows[key].to_numpy(), other[key].to_numpy()
    found = np.full(int(max(wanted.max(initial=0), held.max(initial=0))) + 1, -1)
    found[held] = np.arange(held.size)
    index = pl.Series(found[wanted])
    return rows.with_columns(gathered(other.drop(key).get_columns(), index.set(index < 0, None)))


def summed(rows: pl.DataFrame, by: Sequence[str], *columns: str) -> pl.DataFrame:
    """Return the sums of those float columns for each group, in the order of the groups' first rows."""
    if are_distinct(rows, by):
        # A sum is never null, nor -0.
        return rows.select(*by, pl.col(columns).fill_null(0.0) + 0.0)
    return rows.group_by(by, maintain_order=True).agg(pl.col(columns).sum())


def without_runs(rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` less those that repeat the row above: a cheap first step to finding the distinct ones."""
    return rows.filter(run_starts(rows))


def run_starts(rows: pl.DataFrame) -> pl.Series:
    """Return for each row whether it is the first, or differs from the one above."""
    differs = pl.any_horizontal(pl.all().ne_missing(pl.all().shift()))
    return rows.select(differs | (pl.int_range(pl.len()) == 0)).to_series()


def are_distinct(rows: pl.DataFrame, by: Sequence[str]) -> bool:
    """Return True if it is quick to see that no two rows are alike in those columns, and else False."""
    if any(is_ascending(rows[column]) for column in by):
        return True
    keys = _combined(rows, by)
    if keys is None:
        return False
    keys.sort()
    return bool((keys[1:] != keys[:-1]).all())


def _combined(rows: pl.DataFrame, by: Sequence[str]) -> np.ndarray | None:
    """Return one number for each row's values, if those are whole and small enough."""
    keys, room = np.zeros(rows.height, dtype=np.int64), 2**62
    for column in (rows[name] for name in by):
        if not column.dtype.is_integer() or column.has_nulls() or column.is_empty():
            return None
        values = column.to_numpy()
        low, high = int(values.min()), int(values.max())
        if high >= 2**62 or not (room := room // (high - low + 1)):
            return None
        keys = keys * (high - low + 1) + (values.astype(np.int64) - low)
    return keys
