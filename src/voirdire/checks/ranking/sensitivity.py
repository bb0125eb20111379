"""Sensitivity analyses: would the ranking change with missing verdicts, length or the slice?"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from voirdire.checks.ranking.leaderboard import Section, and_list, per_system
from voirdire.checks.ranking.scores import Ranking, RankingData, game_sides, is_connected, rank_systems
from voirdire.checks.responses import int_column, text_lengths
from voirdire.checks.slices import criterion_names, cut
from voirdire.findings import Listing, Metric
from voirdire.stats.estimate import Estimate, Floats
from voirdire.stats.ranking import TIED, BradleyTerry, system_means
from voirdire.stats.regression import LengthData, length_controlled
from voirdire.text import counted

MOST_SLICES = 12
_SLICE_DRAWS = 250


def missing_bounds(ranking: Ranking) -> Section:
    """Bound each score by its values with all missing verdicts against the system, and all for it."""
    data, points = ranking.data, ranking.points
    gaps = data.rows.filter(pl.col("value").is_null())
    if gaps.is_empty():
        return Section()
    missing = sum(np.bincount(int_column(gaps, side), minlength=len(points)) for side in data.sides)
    low, high = (
        _refitted(data, ranking.model, won) if ranking.model else _filled(data, won) for won in (False, True)
    )
    low, high = np.minimum(low, points), np.maximum(high, points)
    metrics = [
        Metric(name="score_bounds", value=points[s], low=low[s], high=high[s], n=n, where={"system": name})
        for s, (name, n) in enumerate(zip(ranking.names, np.asarray(missing).tolist(), strict=True))
    ]
    count = gaps.select("case", pl.selectors.by_name("order", require_all=False)).n_unique()
    note = (
        f"The scores leave out {counted(count, 'missing verdict')}. At the extremes, a score could "
        f"move by up to {max((points - low).max(), (high - points).max()):.3f}"
    )
    open_pairs = np.argwhere(ranking.outscores & (np.subtract.outer(low, high) < -TIED))
    if len(open_pairs):
        pairs = and_list([f"{ranking.names[b]} could pass {ranking.names[a]}" for a, b in open_pairs])
        note += f", and {pairs}"
    elif len(points) > 1:
        note += ", which would not change the order"
    cells = [f"{lo:z.3f} to {hi:z.3f}" if m.n else "" for lo, hi, m in zip(low, high, metrics, strict=True)]
    wide = (high - low).max() >= 0.005
    return Section(metrics, [note + "."], columns={"with missing verdicts": cells} if wide else {})


def _strongest() -> pl.Expr:
    """Return the games that a missing verdict may be worth: three, if the judge ever prefers strongly."""
    return pl.when(pl.col("games").max() > 1).then(3.0).otherwise(1.0)


def _filled(data: RankingData, won: bool) -> Floats:
    """Return each system's mean score with its missing verdicts all won or all lost."""
    helps = (pl.col("weight") > 0) == won
    rows = data.rows.with_columns(pl.col("value").fill_null(helps.cast(pl.Float64)))
    if data.is_pairs:
        rows = rows.with_columns(pl.col("games").fill_null(_strongest()))
    return np.array([score.value for score in system_means(data.with_rows(rows).totals)], dtype=np.float64)


def _refitted(data: RankingData, model: BradleyTerry, won: bool) -> Floats:
    """Each system's score with its own missing games all won or all lost, and the others' left out."""
    share = pl.col("weight") / pl.col("weight").sum().over("unit", "order")
    gaps = data.rows.with_columns(games=share * _strongest()).filter(pl.col("value").is_null())
    against = np.zeros((len(data.names),) * 2)
    np.add.at(against, game_sides(gaps), gaps["games"].to_numpy())
    return model.scores_with_more(against + against.T, won=won)


def length_control(ranking: Ranking) -> Section:
    """Report the scores as they would be if every system wrote at the same length."""
    data = ranking.data
    if not data.table.has("response_a" if data.is_pairs else "response"):
        return Section()
    if not data.is_pairs and len(data.names) < 2:
        return Section()
    rows = (_longer_than_opponent if data.is_pairs else _longer_than_others)(data)
    if rows.height < data.outcomes.height / 2:
        return Section(notes=["No length-controlled scores: under half of the responses have their text."])
    outcomes = LengthData(
        int_column(rows, "cluster"),
        int_column(rows, "system"),
        (rows["won"] / rows["size"]).to_numpy(),
        rows["size"].to_numpy(),
        rows["longer"].to_numpy(),
        len(data.names),
        int_column(rows, "versus") if ranking.model else None,
    )
    fit = length_controlled(outcomes, logistic=data.is_pairs)
    if fit is None:
        return Section(notes=["No length-controlled scores: length hardly varies but from system to system."])
    if data.anchor is not None:
        fit.scores[data.anchor] = Estimate(0.5)
    moves = [(e.value - ranking.points[s], s) for s, e in enumerate(fit.scores) if e.value is not None]
    move, mover = max(moves, key=lambda pair: round(abs(pair[0]), 9))
    note = (
        f"At equal length the score of {ranking.names[mover]} would move most, by {move:+z.3f}. This also "
        "takes away whatever real merit comes with length; the verbosity check tests the judge itself."
    )
    metrics = per_system("length_controlled_score", data.names, fit.scores)
    metrics.append(Metric.of("length_slope", fit.slope))
    return Section(metrics, [note], columns={"at equal length": [score.value for score in fit.scores]})


def _longer_than_others(data: RankingData) -> pl.DataFrame:
    """Add `longer`: the doublings of length over the mean of the item's responses."""
    doublings = (text_lengths(data.table, "response", data.outcomes["unit"]) + 1).log(2)
    rows = data.outcomes.with_columns(longer=doublings).drop_nulls("longer")
    return rows.with_columns(pl.col("longer") - pl.col("longer").mean().over("cluster"))


def _longer_than_opponent(data: RankingData) -> pl.DataFrame:
    """Add `longer`: the difference in length over the sum, from -1 to 1."""
    rows, table = data.outcomes, data.table
    a, b = (text_lengths(table, f"response_{side}", rows["unit"]) for side in "ab")
    own = pl.Series(data.names).gather(rows["system"])
    is_a = table.cases["system_a"].gather(rows["unit"]).fill_null("response_a") == own
    longer = (a - b) / (a + b).clip(1) * (2 * is_a.cast(pl.Int8) - 1)
    return rows.with_columns(longer=longer).drop_nulls("longer")


def by_slice(whole: Ranking, by: Sequence[str], seed: int) -> Section:
    """Report the scores by category, criterion and each column of `by`, and where the order reverses."""
    section, table = Section(), whole.data.table
    for column in dict.fromkeys([*by, "category", "criterion"]):
        if table.has("criterion_id" if column == "criterion" else column) and not column.startswith("system"):
            parts = {
                value: rank_systems(part, seed, _SLICE_DRAWS)
                for value, part in _slices(whole.data, column, column in by, section.notes).items()
                if _can_rank(part)
            }
            if parts:
                _add_slices(whole, column, parts, section)
    return section


def _slices(data: RankingData, column: str, wanted: bool, notes: list[str]) -> dict[str, RankingData]:
    # By criterion, those that are no part of the score are shown too, such as the overall verdict.
    rows = data.verdicts if column == "criterion" else data.rows
    values = criterion_names(data.table) if column == "criterion" else data.table.cases[column]
    values = values.gather(rows["case"]).alias("value")
    if column == "criterion" and not wanted and values.head(100_000).n_unique() > MOST_SLICES:
        return {}
    if not values.dtype.is_nested():
        # Each slice is a ranking of its own, so far fewer are kept than `cut` would keep.
        values = values.cast(pl.String)
        sizes = values.drop_nulls().value_counts().sort("count", "value", descending=[True, False])
        if sizes.height < 2:
            return {}
        if sizes.height > MOST_SLICES:
            notes.append(f"Scores by {column} cover its {MOST_SLICES} commonest of {sizes.height:,} values.")
            values = values.set(values.is_in(sizes["value"][MOST_SLICES:].implode()).fill_null(False), None)
    parts = sorted(cut(rows, column, values, notes), key=lambda part: part.value)
    return {part.value: data.with_rows(part.rows) for part in parts}


def _can_rank(part: RankingData) -> bool:
    games = part.outcomes
    return not games.is_empty() and (part.method != "bradley_terry" or is_connected(games, len(part.names)))


def _add_slices(whole: Ranking, column: str, parts: dict[str, Ranking], section: Section) -> None:
    names = whole.names
    section.metrics += [
        Metric.of("score", part.scores[s], {"system": names[s], column: value})
        for value, part in parts.items()
        for s in whole.order
        if part.scores[s].value is not None
    ]
    rows: list[list[str | int | float | None]] = [
        [names[s], *(part.scores[s].value for part in parts.values())] for s in whole.order
    ]
    section.figures.append(Listing(title=f"Scores by {column}", columns=["system", *parts], rows=rows))
    if len(names) < 2:
        return
    comparisons, reversals = whole.differences.pairs * len(parts), []
    for value, part in parts.items():
        pairs = np.argwhere(part.differences.ahead(comparisons) & whole.outscores.T)
        section.metrics.append(
            Metric(name="reversals", value=len(pairs), n=whole.differences.pairs, where={column: value})
        )
        reversals += [
            (part.differences.lead[a, b], f"{names[a]} beats {names[b]} on {value}") for a, b in pairs
        ]
    if reversals:
        largest = and_list([text for _, text in sorted(reversals, reverse=True)])
        section.notes.append(
            f"By {column}, the order clearly turns round {counted(len(reversals), 'time')}: {largest}."
        )
