"""What one score per system hides: upsets on single items, and intransitive preferences (cycles)."""

import numpy as np
import polars as pl
import scipy

from voirdire.checks.ranking.leaderboard import Section, compared_pairs
from voirdire.checks.ranking.scores import Ranking
from voirdire.checks.responses import column_rate, int_column
from voirdire.findings import Metric
from voirdire.stats.ranking import TIED, ItemTotals, system_means

# An item of k systems holds k² pairs and k³ triples, so past this many rows a sample of the items stands in.
_MOST_ROWS = 1_500_000

_MARGIN = pl.col("margin")


def upsets_and_cycles(ranking: Ranking, seed: int) -> Section:
    """Report how often the lower of two systems wins an item, and how often preferences form a cycle."""
    section = Section()
    margins = _item_margins(ranking, seed, section)
    if margins.is_empty():
        return section
    a, b, margin = int_column(margins, "a"), int_column(margins, "b"), margins["margin"].to_numpy()
    upset = (ranking.outscores[a, b] & (margin < -TIED)) | (ranking.outscores[b, a] & (margin > TIED))
    margins = margins.with_columns(upset=upset)
    upsets = column_rate(margins, "upset", seed)
    expected = ranking.points[a] - ranking.points[b]
    if ranking.model:
        expected = 2 * scipy.special.expit(ranking.model.strengths[a] - ranking.model.strengths[b]) - 1
    varied = float((margin**2).sum())
    explained = max(0.0, 1 - float(((margin - expected) ** 2).sum()) / varied) if varied > TIED else None
    section.metrics += [
        Metric.of("upset_rate", upsets),
        Metric(name="explained_variance", value=explained, n=len(margin)),
        *_upsets_by_pair(ranking, margins),
    ]
    if explained is not None:
        section.notes.append(
            f"The lower of two systems does better on {upsets.value:.0%} of the items that they share. The "
            f"leaderboard explains {explained:.0%} of the variance in how two systems differ on an item."
        )
    _majority_cycles(margins, len(ranking.names), section)
    if ranking.model:
        _item_cycles(ranking, seed, section)
    return section


def _sampled(rows: pl.DataFrame, power: float, seed: int, what: str, section: Section) -> pl.DataFrame:
    """Sample whole items of `rows`, as many as fit when an item of n rows costs n to that power."""
    sizes = rows["cluster"].value_counts().sort("cluster").sample(fraction=1, shuffle=True, seed=seed)
    cost = pl.col("count").cast(pl.Float64) ** power / 2
    kept = sizes.filter(cost.cum_sum() - cost < _MOST_ROWS)["cluster"]
    if kept.len() == sizes.height:
        return rows
    section.notes.append(f"{what} are counted on a random {kept.len():,} of the {sizes.height:,} items.")
    return rows.filter(pl.col("cluster").is_in(kept.implode()))


def _game_margins(games: pl.DataFrame, *key: str) -> pl.DataFrame:
    """For each item and two systems a < b, a's wins less b's, over their games."""
    side = (pl.col("versus") - pl.col("system")).sign()
    return (
        games.with_columns(
            a=pl.min_horizontal("system", "versus"),
            b=pl.max_horizontal("system", "versus"),
            margin=side * (2 * pl.col("won") - pl.col("size")),
        )
        .group_by("cluster", *key, "a", "b", maintain_order=True)
        .agg(_MARGIN.sum() / pl.col("size").sum())
    )


def _item_margins(ranking: Ranking, seed: int, section: Section) -> pl.DataFrame:
    """For each item and two systems a < b that it has, by how much a did better."""
    if ranking.model:
        return _game_margins(ranking.data.outcomes)
    totals = ranking.data.totals
    scores = pl.DataFrame({"cluster": totals.item, "a": totals.system, "score": totals.won / totals.size})
    scores = _sampled(scores.cast({"cluster": pl.UInt32, "a": pl.Int16}), 2, seed, "Upsets", section)
    return (
        scores.lazy()
        .join(scores.lazy().rename({"a": "b", "score": "other"}), on="cluster", maintain_order="left_right")
        .filter(pl.col("a") < pl.col("b"))
        .select("cluster", "a", "b", margin=pl.col("score") - pl.col("other"))
        .collect()
    )


def _upsets_by_pair(ranking: Ranking, margins: pl.DataFrame) -> list[Metric]:
    pairs = compared_pairs(ranking)
    indexed = pl.DataFrame(
        [(min(pair), max(pair), index) for index, pair in enumerate(pairs)],
        schema={"a": margins["a"].dtype, "b": margins["b"].dtype, "pair": pl.Int64},
        orient="row",
    )
    rows = margins.join(indexed, on=["a", "b"], maintain_order="left")
    upsets = rows["upset"].cast(pl.Float64).to_numpy()
    rates = system_means(
        ItemTotals(
            int_column(rows, "cluster"), int_column(rows, "pair"), upsets, np.ones_like(upsets), len(pairs)
        )
    )
    return [
        Metric.of("upset_rate", found, {"system": ranking.names[a], "versus": ranking.names[b]})
        for (a, b), found in zip(pairs, rates, strict=True)
        if found.items
    ]


def _majority_cycles(margins: pl.DataFrame, systems: int, section: Section) -> None:
    """Triples in which a wins more items than b between them, b more than c, and c more than a."""
    net = np.zeros((systems, systems))
    winner = margins.select((_MARGIN > TIED).cast(pl.Float64) - (_MARGIN < -TIED)).to_series()
    np.add.at(net, (int_column(margins, "a"), int_column(margins, "b")), winner.to_numpy())
    beats = (net - net.T > 0).astype(np.float64)
    decided = beats + beats.T
    cycles = round(np.trace(beats @ beats @ beats) / 3)
    triples = round(np.trace(decided @ decided @ decided) / 6)
    if triples:
        section.metrics.append(Metric(name="intransitive_triples", value=cycles, n=triples))
    if cycles:
        section.notes.append(
            f"In {cycles:,} of {triples:,} triples of systems the head-to-head results run in a circle, "
            "which no single order can show. Among close systems, chance alone does that."
        )


def _item_cycles(ranking: Ranking, seed: int, section: Section) -> None:
    """Count cycles among the responses to one item, where a consistent judge has none."""
    games = ranking.data.table.attach(ranking.data.outcomes.with_columns(case="unit"), "response_id")
    # Where two systems meet more than once on an item, only the same turn has the same three responses.
    pair = pl.struct(
        "cluster", a=pl.min_horizontal("system", "versus"), b=pl.max_horizontal("system", "versus")
    )
    repeated = games.select((pl.col("unit").n_unique().over(pair) > 1).any()).item()
    games = games.with_columns(turn=pl.col("response_id").fill_null("") if repeated else 0)
    margins = _game_margins(games, "turn").filter(_MARGIN.abs() > TIED).with_columns(_MARGIN > 0)
    margins = _sampled(margins.filter(pl.len().over("cluster") > 2), 1.5, seed, "Circles", section)
    triples = margins.join(
        margins.rename({"a": "b", "b": "c", "margin": "second"}), on=["cluster", "turn", "b"]
    ).join(margins.rename({"b": "c", "margin": "third"}), on=["cluster", "turn", "a", "c"])
    cyclic = triples.select((pl.col("second") == _MARGIN) & (pl.col("third") != _MARGIN)).to_series()
    if cyclic.len():
        found = column_rate(triples.with_columns(cyclic=cyclic), "cyclic", seed)
        section.metrics.append(Metric.of("intransitive_rate", found))
        section.notes.append(
            f"Within single items, {cyclic.sum():,} of {cyclic.len():,} triples of responses are judged in a "
            "circle. A consistent judge has none, and a coin has a quarter."
        )
