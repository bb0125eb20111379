"""From one judge's verdicts on one scale to the systems' scores, ranks and tiers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from voirdire.checks.responses import int_column, penalties_reversed, requested_verdicts, weighted_scores
from voirdire.stats.estimate import (
    Bools,
    Estimate,
    Floats,
    Ints,
    drop_interval_if_one_item,
    percentile_interval,
)
from voirdire.stats.ranking import (
    FIT_DRAWS,
    TIED,
    Battles,
    BradleyTerry,
    Differences,
    ItemTotals,
    bootstrap_differences,
    competition_ranks,
    component_labels,
    paired_differences,
    system_means,
    tiers,
    win_probabilities,
)
from voirdire.stats.resampling import cluster_index
from voirdire.table.indexing import are_distinct, gathered, is_ascending, summed, with_matching
from voirdire.table.scale import Scale
from voirdire.table.scoring import is_overall
from voirdire.table.table import Table

# What a reader calls a baseline that the file does not name. It is a yardstick and gets no rank.
BASELINE = "baseline"
NO_SYSTEM = "(no system)"
MOST_GROUPS = 10

Method = Literal["rubric", "baseline", "head_to_head", "bradley_terry"]


@dataclass(frozen=True, eq=False)
class RankingData:
    """The verdicts on a group of systems that can be ranked together, and the `method` that scores them.

    `verdicts` has a row per case and order: `cluster`, `system` (an index into `names`), `unit` (the first
    case of the response or pair), `weight`, `value` and `label` (0 to 1), and `scored`. Pairs add `versus`,
    `games` and `label_games`, and their values are the share that `system` won. Against a baseline, `system`
    is the challenger; head to head, each game appears once from each side.
    """

    table: Table
    method: Method
    names: list[str]
    verdicts: pl.DataFrame
    baseline: str | None = None

    @property
    def is_pairs(self) -> bool:
        return self.method != "rubric"

    @property
    def anchor(self) -> int | None:
        """The baseline's index in `names`, if it is one of the ranked systems."""
        ranked = self.method == "baseline" and self.baseline in self.names
        return self.names.index(str(self.baseline)) if ranked else None

    @cached_property
    def rows(self) -> pl.DataFrame:
        """The verdicts that make up the score."""
        return self.verdicts if self.verdicts["scored"].all() else self.verdicts.filter("scored")

    @cached_property
    def outcomes(self) -> pl.DataFrame:
        """A row per response or game that has a score: `won` out of `size`."""
        if not self.is_pairs:
            # `value` is already rescaled, and `scored` has settled whether the overall verdict counts.
            rows = self.rows.select("unit", "cluster", "system", "weight", "value")
            scores = weighted_scores(rows, "value", "0-1", by=("unit", "cluster", "system"))
            return scores.rename({"score": "won"}).with_columns(size=pl.lit(1.0))
        games = pl.col("games") * pl.col("weight") / pl.col("weight").sum().over("unit", "order", "system")
        return (
            self.rows.drop_nulls("value")
            .with_columns(size=games, won=games * pl.col("value"))
            .group_by("unit", "order", "cluster", "system", "versus", maintain_order=True)
            .agg(pl.col("won", "size").sum())
        )

    @cached_property
    def items(self) -> int:
        return self.outcomes["cluster"].n_unique()

    @cached_property
    def totals(self) -> ItemTotals:
        """Each system's outcomes summed by item. A ranked baseline has half of every item."""
        sums = summed(self.outcomes, ("cluster", "system"), "won", "size")
        if self.anchor is not None:
            even = sums.select(pl.col("cluster").unique(maintain_order=True), system=self.anchor, won=0.5)
            sums = pl.concat([sums, even.with_columns(size=1.0)], how="vertical_relaxed")
        won, size = sums["won"].to_numpy(), sums["size"].to_numpy()
        return ItemTotals(int_column(sums, "cluster"), int_column(sums, "system"), won, size, len(self.names))

    @cached_property
    def battles(self) -> Battles:
        games = self.outcomes
        item, items = cluster_index(int_column(games, "cluster"))
        won, size = games["won"].to_numpy(), games["size"].to_numpy()
        return Battles(item, *game_sides(games), won, size, len(self.names), items)

    @property
    def sides(self) -> list[str]:
        """The columns that name the systems whose score a row bears on."""
        return ["system", "versus"] if self.method == "bradley_terry" else ["system"]

    def with_rows(self, rows: pl.DataFrame) -> "RankingData":
        """The same systems, scored on other rows."""
        return replace(self, verdicts=rows.with_columns(scored=True))


def game_sides(games: pl.DataFrame) -> tuple[Ints, Ints]:
    return int_column(games, "system"), int_column(games, "versus")


def is_connected(games: pl.DataFrame, systems: int) -> bool:
    """Return whether a chain of those games links each system to every other."""
    return not component_labels(*game_sides(games), systems).any()


@dataclass(frozen=True)
class ConnectedGroups:
    """The systems, split into the connected components of the graph of who was compared with whom.

    `largest` has the data of up to `MOST_GROUPS` of the `count` groups, largest first. `unlinked` names the
    systems of all groups but the first, and `unscored` those with no usable verdict.
    """

    largest: list[RankingData]
    count: int
    unlinked: list[str]
    unscored: list[str]


def connected_groups(table: Table, judge: str, scale: Scale) -> ConnectedGroups:
    """Group the systems that the judge scored on this scale. Rubric scores always form one group."""
    rows = _mean_of_trials(requested_verdicts(table.verdicts, table, judge, scale), table, scale)
    if scale.kind == "pair":
        return _groups_of_pairs(table, *_pairs(rows, table))
    rows, names = _responses(rows, table)
    data = RankingData(table, "rubric", names, rows)
    scored = np.unique(int_column(data.outcomes, "system"))
    if len(scored) < len(names):
        rows, kept = _subset(rows, names, scored)
        data = RankingData(table, "rubric", kept, rows)
    return ConnectedGroups([data] if data.names else [], 1, [], sorted(set(names) - set(data.names)))


def _groups_of_pairs(table: Table, rows: pl.DataFrame, names: list[str]) -> ConnectedGroups:
    met = rows.select("system", "versus").filter(rows["scored"] & rows["value"].is_not_null()).unique()
    group = component_labels(*game_sides(met), len(names))
    sizes = Counter(group.tolist())
    linked = [g for g, size in sizes.most_common() if size > 1]
    return ConnectedGroups(
        [_pair_data(table, *_subset(rows, names, np.flatnonzero(group == g))) for g in linked[:MOST_GROUPS]],
        len(linked),
        unlinked=[name for name, g in zip(names, group, strict=True) if sizes[g] > 1 and g != linked[0]],
        unscored=[name for name, g in zip(names, group, strict=True) if sizes[g] == 1],
    )


def _mean_of_trials(rows: pl.DataFrame, table: Table, scale: Scale) -> pl.DataFrame:
    def games(column: str) -> pl.Expr:
        """A strong preference is three games."""
        return 1 + 2 * (pl.col(column).abs() - 1).clip(0, 1)

    # Wins and games are averaged apart. The mean of `a>>b` and `b` is a win of 1.5 in 2, which the mean
    # verdict of 0.5 would turn into 0.75 in 1.
    size = games("verdict") if scale.kind == "pair" else pl.col("verdict") * 0 + 1
    repeated = rows["trial"].n_unique() > 1
    rows = rows.select("case", "order", games=size, won=size * scale.unit(pl.col("verdict")))
    if not is_ascending(rows["case"]):
        rows = (rows.group_by("case", "order").mean() if repeated else rows).sort("case", "order")
    return (
        with_matching(rows, table.consensus.drop("annotators"), "case")
        .with_columns(
            value=pl.col("won") / pl.col("games"),
            label=scale.unit(pl.col("label")),
            label_games=games("label"),
        )
        .drop("won")
    )


def _with_ids(rows: pl.DataFrame, table: Table, sides: dict[str, pl.Expr]) -> tuple[pl.DataFrame, list[str]]:
    """Return `rows` with their item, unit, weight and systems as numbers, and the systems' names."""
    cases = table.cases.select("response_id", "weight", overall=is_overall(), **sides)
    cases = pl.DataFrame(gathered(cases.get_columns(), rows["case"]))
    names = sorted({name for side in sides for name in cases[side].unique()})
    numbered = cases.with_columns(pl.col(*sides).cast(pl.Enum(names)).to_physical().cast(pl.Int32))
    rows = table.attach(rows, "cluster").with_columns(numbered)
    unit = pl.col("case")
    if not are_distinct(rows, ["cluster", *sides]):
        unit = unit.min().over("cluster", *sides, "response_id")
    weight = pl.when("overall").then(1.0).otherwise("weight")
    return rows.with_columns(unit=unit, weight=weight).drop("response_id"), names


def _responses(rows: pl.DataFrame, table: Table) -> tuple[pl.DataFrame, list[str]]:
    rows = rows.drop("order", "games", "label_games")
    rows, names = _with_ids(rows, table, {"system": pl.col("system").fill_null(NO_SYSTEM)})
    return rows.with_columns(scored=~pl.col("overall") | pl.col("overall").all()), names


def _pairs(rows: pl.DataFrame, table: Table) -> tuple[pl.DataFrame, list[str]]:
    a, b = (pl.col(f"system_{side}").fill_null(f"response_{side}") for side in "ab")
    # Two sides with no name are positions in the table, not systems.
    named = table.cases.select(pl.any_horizontal(pl.col("system_a", "system_b").is_not_null())).to_series()
    rows, names = _with_ids(rows.filter(named.gather(rows["case"])), table, {"system": a, "versus": b})
    rows = rows.filter(pl.col("system") != pl.col("versus"), pl.col("weight") != 0)
    # On a penalty, the response of which the sentence is more true loses.
    return rows.with_columns(
        *penalties_reversed("value", "label"),
        weight=pl.col("weight").abs(),
        scored=pl.col("overall") | ~pl.col("overall").any().over("unit"),
    ), names


def _subset(rows: pl.DataFrame, names: list[str], kept: Ints) -> tuple[pl.DataFrame, list[str]]:
    """Return the rows about the `kept` systems, renumbered from 0, and their names."""
    sides = pl.selectors.by_name("system", "versus", require_all=False)
    fresh = dict(zip(kept.tolist(), range(len(kept)), strict=True))
    rows = rows.with_columns(sides.replace_strict(fresh, default=None, return_dtype=pl.Int32))
    return rows.drop_nulls(sides), [names[code] for code in kept]


def _sides_swapped(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns((1 - pl.col("value", "label")).name.keep(), system="versus", versus="system")


def _pair_data(table: Table, rows: pl.DataFrame, names: list[str]) -> RankingData:
    """Choose how to score a connected group: against a baseline, head to head, or by Bradley-Terry."""
    first = (rows["system"][0], rows["versus"][0])
    always = [code for code in first if ((rows["system"] == code) | (rows["versus"] == code)).all()]
    if not always:
        return RankingData(table, "bradley_terry", names, rows)
    base = next((code for code in always if names[code] == BASELINE), always[0])
    if len(names) == 2 and names[base] != BASELINE:
        return RankingData(table, "head_to_head", names, pl.concat([rows, _sides_swapped(rows)]), names[base])
    leads = pl.col("system") == base
    rows = pl.concat([rows.filter(~leads), _sides_swapped(rows.filter(leads))])
    if names[base] != BASELINE:
        return RankingData(table, "baseline", names, rows, names[base])
    rows = rows.with_columns(pl.col("system") - (pl.col("system") > base), versus=-1)
    return RankingData(table, "baseline", [name for name in names if name != BASELINE], rows, BASELINE)


@dataclass(frozen=True, eq=False)
class Standings:
    """Systems' scores and pairwise differences, with the ranks and tiers that follow from them.

    Everything is indexed like `names`.
    """

    names: list[str]
    scores: list[Estimate]
    differences: Differences

    @cached_property
    def points(self) -> Floats:
        return np.array([score.value for score in self.scores], dtype=np.float64)

    @cached_property
    def order(self) -> list[int]:
        """The systems from the best score to the worst."""
        return [int(system) for system in np.argsort(-self.points, kind="stable")]

    @cached_property
    def outscores(self) -> Bools:
        """Where the row's score is above the column's, significantly or not."""
        return np.asarray(np.subtract.outer(self.points, self.points) > TIED)

    @cached_property
    def significant_leads(self) -> Bools:
        """The leads that hold for all pairs at once. On shared items, one can run against the scores."""
        return self.differences.ahead(self.differences.pairs)

    @cached_property
    def ahead(self) -> Bools:
        """Where the row both outscores the column and leads it significantly."""
        return self.significant_leads & self.outscores

    @cached_property
    def ranks(self) -> Ints:
        return competition_ranks(self.points)

    @cached_property
    def tiers(self) -> Ints:
        return tiers(self.points, self.ahead)

    @cached_property
    def separated_pairs(self) -> int:
        """How many pairs have an unadjusted interval that excludes zero."""
        return int(self.differences.ahead(1).sum())

    def grid(self, names: Sequence[str]) -> tuple[Ints, ...]:
        """Return the index that takes those systems' rows and columns from a matrix such as `ahead`."""
        index = {name: s for s, name in enumerate(self.names)}
        kept = np.array([index[name] for name in names], dtype=np.int64)
        return np.ix_(kept, kept)


@dataclass(frozen=True, eq=False)
class Ranking(Standings):
    """The standings by the judge's verdicts. `model` and `strengths` are set for Bradley-Terry only."""

    data: RankingData
    model: BradleyTerry | None = None
    strengths: tuple[Estimate, ...] = ()


def rank_systems(data: RankingData, seed: int, draws: int = FIT_DRAWS) -> Ranking:
    """Score and compare the systems. `seed` and `draws` are for the Bradley-Terry bootstrap."""
    if data.method != "bradley_terry":
        scores = system_means(data.totals)
        responses = np.bincount(int_column(data.outcomes, "system"), minlength=len(scores))
        scores = [replace(score, n=int(n)) for score, n in zip(scores, responses, strict=True)]
        if data.anchor is not None:
            # Half by definition, so it has no interval.
            scores[data.anchor] = Estimate(0.5, n=data.outcomes.height)
        return Ranking(data.names, scores, paired_differences(data.totals), data)
    battles = data.battles
    model = BradleyTerry(battles)
    drawn = model.draws(seed, draws)
    points, probabilities = win_probabilities(model.strengths), win_probabilities(drawn)
    played, items = np.bincount(np.concatenate([battles.a, battles.b])), battles.items_played

    def estimates(values: Floats, draws: Floats) -> list[Estimate]:
        found = (
            percentile_interval(v, draws[:, s], int(played[s]), int(items[s])) for s, v in enumerate(values)
        )
        return [drop_interval_if_one_item(each) for each in found]

    differences = bootstrap_differences(points, probabilities, items)
    strengths = tuple(estimates(model.strengths, drawn))
    return Ranking(data.names, estimates(points, probabilities), differences, data, model, strengths)
