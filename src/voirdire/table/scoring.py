"""From verdicts on criteria to a response's score."""

from collections.abc import Sequence

import polars as pl

from voirdire.table.indexing import summed
from voirdire.table.scale import Scale
from voirdire.table.schema import OVERALL

RESPONSE_KEY = ("item", "system", "response_id")


def is_overall() -> pl.Expr:
    return pl.col("criterion").eq_missing(OVERALL) | pl.col("criterion_id").eq_missing(OVERALL)


def unit_value(rows: pl.DataFrame, column: str) -> pl.Expr:
    """That column rescaled to 0..1, each row by its own `scale`."""
    each = [
        pl.when(pl.col("scale") == name).then(Scale.parse(name).unit(pl.col(column)))
        for name in rows["scale"].unique()
    ]
    return pl.coalesce(each) if each else pl.col(column)


def response_scores(
    rows: pl.DataFrame, column: str = "verdict", by: Sequence[str] = RESPONSE_KEY
) -> pl.DataFrame:
    """The weight met over the positive weight, among usable values and without the overall verdict.

    `score` is not clipped, and is null where no positive weight is usable.
    """
    rows = rows.filter(~is_overall())
    return group_scores(rows, unit_value(rows, column), by)


def group_scores(rows: pl.DataFrame, unit: pl.Expr, by: Sequence[str]) -> pl.DataFrame:
    """Return the `score` of each group, where every row counts and `unit` is its value on 0..1."""
    terms = rows.select(
        *by, _met=unit * pl.col("weight"), _possible=pl.when(unit.is_not_null()).then(possible_weight())
    )
    possible = pl.col("_possible")
    score = pl.when(possible > 0).then(pl.col("_met") / possible)
    return summed(terms, by, "_met", "_possible").select(*by, score=score)


def possible_weight() -> pl.Expr:
    """What each row adds to its score's denominator: its weight, if that is positive.

    Where every criterion is a penalty, as with a lone toxicity score, their sizes count instead. Scores then
    run from -1 to 0.
    """
    weight = pl.col("weight")
    return pl.when((weight > 0).any()).then(weight.clip(lower_bound=0)).otherwise(weight.abs())


def _weighted_score(value: pl.Expr) -> pl.Expr:
    possible = pl.when(value.is_not_null()).then("_possible").sum()
    return pl.when(possible > 0).then((value * pl.col("weight")).sum() / possible)


def score_table(verdicts: pl.DataFrame) -> pl.DataFrame:
    """Return `Table.scores` for these verdicts, which have their cases' keys, criterion, weight and scale."""
    verdict, is_pair = pl.col("verdict"), pl.col("scale") == "pair"
    # A strong preference is three games. Wins and games are averaged apart, as in the ranking.
    games = pl.when(is_pair).then(1 + 2 * (verdict.abs() - 1).clip(0, 1)).otherwise(verdict * 0 + 1)
    rows = (
        verdicts.group_by("case", "judge", "order", maintain_order=True)
        .agg(
            pl.col(*RESPONSE_KEY, "system_a", "system_b", "scale", "weight").first(),
            overall=is_overall().first(),
            games=games.mean(),
            won=(games * unit_value(verdicts, "verdict")).mean(),
            verdicts=verdict.count(),
            nulls=verdict.null_count(),
        )
        .sort("case", maintain_order=True)
        .with_columns(weight=pl.when("overall").then(1.0).otherwise("weight"))
    )
    scores = _single_scores(rows.filter(~is_pair))
    if (pairs := rows.filter(is_pair)).height:
        scores = pl.concat([scores, _pair_scores(pairs)], how="diagonal")
    return scores


def _single_scores(rows: pl.DataFrame) -> pl.DataFrame:
    counts = ~pl.col("overall") | pl.col("overall").all().over("judge", "scale")
    return (
        rows.with_columns(pl.when(counts).then(pl.col("won", "verdicts", "nulls")))
        .with_columns(_possible=possible_weight().over("judge", "scale", "overall"))
        .group_by(*RESPONSE_KEY, "judge", "scale", maintain_order=True)
        .agg(_weighted_score(pl.col("won")).alias("score"), pl.col("verdicts", "nulls").sum())
    )


def _pair_scores(rows: pl.DataFrame) -> pl.DataFrame:
    key = ("item", "system_a", "system_b", "response_id", "judge", "scale")
    weight, won, games = pl.col("weight"), pl.col("won"), pl.col("games")
    usable = pl.when(won.is_not_null()).then(weight.abs())
    share = usable / usable.sum().over(*key, "order")
    pairs = (
        rows.filter(weight != 0, pl.col("overall") | ~pl.col("overall").any().over(key))
        # On a penalty, the response of which the sentence is more true loses.
        .with_columns(won=share * pl.when(weight < 0).then(games - won).otherwise(won), games=share * games)
        .group_by(key, maintain_order=True)
        .agg(pl.col("won", "games", "verdicts", "nulls").sum())
        .with_columns(score=pl.when(games > 0).then(won / games))
        .with_row_index("pair")
    )
    a = pairs.with_columns(system="system_a", opponent="system_b", side=pl.lit("a"))
    b = pairs.with_columns(
        system="system_b", opponent="system_a", side=pl.lit("b"), score=1 - pl.col("score")
    )
    columns = (*RESPONSE_KEY, "judge", "scale", "score", "verdicts", "nulls", "side", "opponent", "games")
    return pl.concat([a, b]).sort("pair", "side").select(columns)
