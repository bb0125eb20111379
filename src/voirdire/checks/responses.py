"""A judge's verdicts gathered by response, for the checks on criteria, rankings and rewards."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from voirdire.checks.slices import criterion_names
from voirdire.stats.estimate import Estimate, Floats, Ints
from voirdire.stats.resampling import rate
from voirdire.table.indexing import gathered
from voirdire.table.scale import Scale
from voirdire.table.schema import CASE_KEY, was_asked
from voirdire.table.scoring import group_scores, is_overall, unit_value
from voirdire.table.table import Table

MOST_CRITERIA = 40
_RESPONSE = [*(column for column in CASE_KEY if column != "criterion_id"), "order"]


def by_response(table: Table, judge: str, scale: Scale | None = None) -> pl.DataFrame:
    """The graded rows with a `response` id and the criterion's `name`. Each order of a pair is a response.

    `unit` and `label_unit` are the verdict and the label on 0..1, with a pair's strength kept.
    """
    rows = table.graded(judge, scale)

    def unit(column: str) -> pl.Expr:
        of_pair = (pl.col(column) + 2) / 4
        return pl.when(pl.col("scale") == "pair").then(of_pair).otherwise(unit_value(rows, column))

    return rows.select(
        "case",
        "cluster",
        "scale",
        "weight",
        "verdict",
        "label",
        "rationale",
        response=pl.struct(_RESPONSE).hash(),
        name=gathered([criterion_names(table)], rows["case"])[0],
        overall=is_overall(),
        unit=unit("verdict"),
        label_unit=unit("label"),
    )


def criteria_of(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows that are verdicts on a criterion."""
    return rows.filter(~pl.col("overall"), pl.col("name").is_not_null())


def shared_criteria(criteria: pl.DataFrame) -> pl.DataFrame:
    """`name`, mean `weight` and `rows` of each criterion that most responses have, in the table's order."""
    found = criteria.group_by(pl.col("name").hash().alias("name_hash"), maintain_order=True).agg(
        pl.col("name").first(),
        pl.col("weight").mean(),
        rows=pl.len(),
        in_several_items=pl.col("cluster").min() < pl.col("cluster").max(),
    )
    most = pl.col("rows") > criteria["response"].n_unique() / 2
    return found.filter(most, "in_several_items").select("name", "weight", "rows")


def response_matrix(
    criteria: pl.DataFrame, responses: pl.Series, names: pl.Series, column: str = "unit"
) -> Floats:
    """Return that column as responses × names, NaN where it is null or there is no row."""

    def index(key: str, values: pl.Series) -> pl.Expr:
        return pl.col(key).replace_strict(values, range(len(values)), default=None, return_dtype=pl.Int64)

    cells = criteria.select(index("response", responses), index("name", names), value=column).drop_nulls()
    grid = np.full((len(responses), len(names)), np.nan)
    grid[cells["response"].to_numpy(), cells["name"].to_numpy()] = cells["value"].to_numpy()
    return grid


def by_system(table: Table, rows: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """The rows with their `system`. A pair gives one row to each side, with b's `columns` seen from b.

    A baseline that is in every pair is left out: it is the yardstick, not one of the systems.
    """
    rows = table.attach(rows, "system", "system_a", "system_b")
    single = rows.filter(pl.col("scale") != "pair")
    pairs = rows.filter(pl.col("scale") == "pair")
    from_b = pairs.with_columns((1 - pl.col(columns)).name.keep(), system="system_b")
    sides = pl.concat([pairs.with_columns(system="system_a"), from_b])
    return pl.concat([single, sides.filter(pl.len().over("system") < pairs.height)]).drop_nulls("system")


def requested_verdicts(verdicts: pl.DataFrame, table: Table, judge: str, scale: Scale) -> pl.DataFrame:
    """Return the verdict or probe rows that this judge was asked for on this scale, failed ones included."""
    rows = verdicts.select("case", "trial", "order", "verdict", "judge", "error").filter(
        pl.col("judge") == judge, was_asked()
    )
    return table.on_scale(rows.drop("judge", "error"), scale)


def int_column(frame: pl.DataFrame, column: str) -> Ints:
    return frame[column].cast(pl.Int64).to_numpy()


def text_lengths(table: Table, column: str, cases: pl.Series) -> pl.Series:
    """The length in characters of that text of those cases."""
    return table.cases[column].gather(cases).str.len_chars().cast(pl.Float64)


def column_rate(rows: pl.DataFrame, column: str, seed: int) -> Estimate:
    """Return the share of rows in which the column is true, with an interval over `cluster`."""
    return rate(rows[column].to_numpy(), int_column(rows, "cluster"), seed=seed)


def penalties_reversed(*columns: str) -> list[pl.Expr]:
    """Return those 0-1 columns with x as 1 - x where the weight is negative, so that high is always good."""
    return [pl.when(pl.col("weight") < 0).then(1 - pl.col(c)).otherwise(c).alias(c) for c in columns]


def weighted_scores(rows: pl.DataFrame, column: str, scale: str, by: Sequence[str]) -> pl.DataFrame:
    """Return the `score` of each `by` group that has one. Every row counts, even an overall verdict."""
    return group_scores(rows, Scale.parse(scale).unit(pl.col(column)), by).drop_nulls("score")


def other_scales(table: Table, scale: Scale) -> list[str]:
    """Return the other scales whose criteria a response's score on `scale` leaves out."""
    return [str(other) for other in table.scales if other != scale and "pair" not in (scale.kind, other.kind)]
