"""Systems that were not graded on criteria that others were, and the ranking on those that all have."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from voirdire.checks.ranking.correction import WANTED_WIDTH, correction
from voirdire.checks.ranking.leaderboard import Section, and_list, per_system
from voirdire.checks.ranking.scores import Ranking, RankingData, Standings, is_connected, rank_systems
from voirdire.checks.responses import int_column
from voirdire.checks.slices import criterion_names
from voirdire.findings import Metric
from voirdire.text import quoted

# A system that lacks less of its items' criteria gets a note, and a warning only if that changes the order.
_NOTABLE_SHARE = 0.02
# Failing on a criterion in this many items, and never giving a verdict on it, is as good as skipping it.
_ALWAYS_FAILED = 5

_SLOT = ("cluster", "criterion")


@dataclass
class Lacking(Section):
    """The section on lacking criteria."""

    # The ranking on the criteria that all have, where it overturns a clear lead and so takes the board.
    fair_ranking: Ranking | None = None


def lacking_criteria(ranking: Ranking, seed: int) -> Lacking:
    """Report who lacks criteria that another system has on the same item, and compare on the rest.

    That comparison is corrected by the labels, where they suffice.
    """
    data = ranking.data
    if len(data.names) < 2 or not data.table.has("criterion_id"):
        return Lacking()
    names = criterion_names(data.table)
    rows = data.rows.with_columns(criterion=names.gather(data.rows["case"]).hash()).filter(
        pl.col("weight") != 0
    )
    if _is_complete(rows, data):
        return Lacking()
    had = _graded(rows, data)
    present = had.group_by("cluster").agg(systems=pl.col("system").n_unique())
    slots = had.group_by(_SLOT).agg(pl.col("case").min(), holders=pl.len()).join(present, on="cluster")
    uneven = slots.filter(pl.col("holders") < pl.col("systems"))
    if uneven.is_empty():
        return Lacking()

    in_item = slots.group_by("cluster").agg(of=pl.len())
    counts = (
        had.group_by("system", "cluster")
        .len()
        .join(in_item, on="cluster")
        .group_by("system")
        .agg(pl.col("of").sum(), lacks=(pl.col("of") - pl.col("len")).sum())
        .with_columns(share=pl.col("lacks") / pl.col("of"))
        .sort("share", "system", descending=[True, False])
    )
    section = Lacking(
        [
            Metric(name="lacking_criteria", value=lacks, n=of, where={"system": data.names[system]})
            for system, of, lacks, _ in counts.iter_rows()
        ],
        advice="Grade every system on the same criteria.",
    )
    worst, of, lacks, share = counts.row(0)
    own = had.filter(system=worst)
    missed = uneven.join(own, on="cluster", how="semi").join(own, on=_SLOT, how="anti")
    commonest = missed.sort(pl.len().over("criterion"), "case", descending=[True, False])["case"][0]
    example = f", such as {quoted(names[commonest], 40)}" if names[commonest] else ""
    lacking = and_list([data.names[s] for s in counts.filter(pl.col("lacks") > 0)["system"]])
    section.notes.append(
        f"Some criteria were graded for other systems and not for {lacking}. {data.names[worst]} lacks most: "
        f"{lacks:,} of the {of:,} on its items{example}."
    )

    shared = rows.join(uneven, on=_SLOT, how="anti", maintain_order="left").drop("criterion")
    common = _ranked(data.with_rows(shared), seed)
    outcome, reordered = "No criteria are left on which to compare them all.", False
    if common is not None:
        section.metrics += per_system("common_score", common.names, common.scores)
        reordered = bool(
            (common.ahead & ~ranking.outscores).any() or (ranking.ahead & ~common.outscores).any()
        )
        heading, other = ("on own criteria", ranking) if reordered else ("on common criteria", common)
        section.columns[heading] = [score.value for score in other.scores]
        by_labels = correction(common, WANTED_WIDTH, seed)
        standings = by_labels.standings if by_labels.leads else None
        outcome = f"On the criteria that all have, {_best_two(standings or common)}."
    lack = f"{data.names[worst]} lacks {share:.0%} of the criteria that others have{example}"
    if reordered:
        section.fair_ranking = common
        section.metrics += per_system("own_criteria_score", ranking.names, ranking.scores)
        section.warning = (
            f"Scores on each system's own criteria are not comparable, and are not used: {lack}. {outcome}"
        )
        return section
    section.notes[-1] += " A score covers the system's own criteria only."
    if share >= _NOTABLE_SHARE:
        section.warning = f"But the scores are not comparable: {lack}. {outcome}"
    else:
        section.advice = ""
    return section


def _is_complete(rows: pl.DataFrame, data: RankingData) -> bool:
    """Return True if it is quick to see that each system of an item was graded on all of its criteria."""
    if len(data.sides) > 1 or rows.is_empty():
        return False
    failed = rows.filter(pl.col("value").is_null()).group_by("system", "criterion").len()
    if (failed["len"] >= _ALWAYS_FAILED).any():
        return False
    cluster, criterion = int_column(rows, "cluster"), rows["criterion"].to_numpy()
    of_item = np.zeros(cluster.max() + 1, dtype=criterion.dtype)
    of_item[cluster] = criterion
    return bool((of_item[cluster] == criterion).all())


def _graded(rows: pl.DataFrame, data: RankingData) -> pl.DataFrame:
    """A row for each item, criterion and system that was graded on it. A stray failed verdict counts."""
    sides = pl.concat([rows.select(*_SLOT, "case", "value", system=side) for side in data.sides])
    failed = sides.group_by("system", "criterion").agg(
        usable=pl.col("value").count(), items=pl.col("cluster").n_unique()
    )
    failed = failed.filter(pl.col("usable") == 0, pl.col("items") >= _ALWAYS_FAILED)
    sides = sides.join(failed, on=["system", "criterion"], how="anti")
    return sides.group_by(*_SLOT, "system").agg(pl.col("case").min())


def _ranked(data: RankingData, seed: int) -> Ranking | None:
    """Return the ranking, if every system has a score."""
    if data.outcomes.is_empty():
        return None
    if data.method == "bradley_terry" and not is_connected(data.outcomes, len(data.names)):
        return None
    found = rank_systems(data, seed)
    return None if any(score.value is None for score in found.scores) else found


def _best_two(standings: Standings) -> str:
    a, b = standings.order[:2]
    relation = "is ahead of" if standings.ahead[a, b] else "cannot be told apart from"
    scores = f"{standings.points[a]:z.3f} against {standings.points[b]:z.3f}"
    return f"{standings.names[a]} {relation} {standings.names[b]}, {scores}"
