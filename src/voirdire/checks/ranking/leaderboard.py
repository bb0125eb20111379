"""The leaderboard with its metrics and notes, and the `Section` by which other analyses add to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, pairwise

import numpy as np

from voirdire.checks.builders import interval_row
from voirdire.checks.ranking.scores import Ranking, RankingData, Standings
from voirdire.findings import Figure, Intervals, Metric
from voirdire.stats.estimate import POWER_STRETCH, Estimate
from voirdire.stats.ranking import pairable, rank_ranges, shared_items
from voirdire.stats.resampling import t_margin

_MOST_NAMED = 5


@dataclass
class Section:
    """What one analysis adds to the ranking's finding."""

    metrics: list[Metric] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    # Further columns of the leaderboard: by heading, a cell for each system.
    columns: dict[str, Sequence[str | float | None]] = field(default_factory=dict)
    # What the reader must know before acting on the ranking. It joins the summary, so it is short.
    warning: str = ""
    advice: str = ""


def per_system(name: str, names: Sequence[str], estimates: Sequence[Estimate], **where: str) -> list[Metric]:
    return [
        Metric.of(name, e, {"system": system, **where}) for system, e in zip(names, estimates, strict=True)
    ]


def and_list(names: Sequence[str]) -> str:
    """Join unquoted names or clauses, as in `a, b and c` or `a, b, c, d, e and 7 more`."""
    if len(names) > _MOST_NAMED:
        return f"{', '.join(names[:_MOST_NAMED])} and {len(names) - _MOST_NAMED:,} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def with_interval(estimate: Estimate) -> str:
    interval = "" if estimate.low is None else f" ({estimate.low:z.3f} to {estimate.high:z.3f})"
    return f"{estimate.value:z.3f}{interval}"


# Up to this many systems every pair's difference is given; past it, only those of neighbours.
ALL_PAIRS_UP_TO = 12


def compared_pairs(ranking: Standings) -> list[tuple[int, int]]:
    """The pairs that get metrics of their own, the higher score first."""
    few = len(ranking.order) <= ALL_PAIRS_UP_TO
    return list(combinations(ranking.order, 2) if few else pairwise(ranking.order))


def order_metrics(standings: Standings, prefix: str = "", **where: str) -> list[Metric]:
    """Return each system's rank and tier, and the differences between systems, with `prefix` on the names."""
    names, count, ranks = standings.names, len(standings.names), standings.ranks
    best, worst = rank_ranges(standings.ahead)
    metrics = []
    for s in standings.order:
        own = {"system": names[s], **where}
        metrics += [
            Metric(name=f"{prefix}rank", value=ranks[s], low=best[s], high=worst[s], n=count, where=own),
            Metric(name=f"{prefix}tier", value=standings.tiers[s], n=count, where=own),
        ]
    between = standings.differences.between
    return metrics + [
        Metric.of(f"{prefix}difference", between(a, b), {"system": names[a], "versus": names[b]})
        for a, b in compared_pairs(standings)
    ]


def separability(standings: Standings, prefix: str = "") -> Metric:
    pairs = standings.differences.pairs
    return Metric(
        name=f"{prefix}separability", value=standings.separated_pairs / pairs if pairs else None, n=pairs
    )


def detectable_gap(standings: Standings, comparisons: int = 1) -> float | None:
    """The true gap that the median pair of systems would show at 80% power; None if no gap would."""
    found = standings.differences
    upper = np.triu_indices(len(standings.names), 1)
    if not found.pairs:
        return None
    error, items = found.error[upper], found.items[upper]
    gap = float(np.median(t_margin(error, items, comparisons) + (POWER_STRETCH - 1) * t_margin(error, items)))
    return gap if gap <= found.span else None


def detectable_gap_section(standings: Standings) -> Section:
    """Say what gap the data behind `standings` can detect: in one pair, and as a line between tiers."""
    pairs = standings.differences.pairs
    if not pairs:
        return Section()
    alone, among_all = detectable_gap(standings), detectable_gap(standings, pairs)
    metrics = [Metric(name="detectable_difference", value=alone, n=pairs)]
    if alone is None:
        return Section(metrics, ["This data is too small to be likely to detect any gap between systems."])
    for_tiers = (
        f", and one of {among_all:.3f} among all pairs, as tiers need" if pairs > 1 and among_all else ""
    )
    note = f"At 80% power, this data detects a true gap of {alone:.3f} between two systems{for_tiers}."
    return Section(metrics, [note])


def rank_metrics(ranking: Ranking, **where: str) -> Section:
    """Report the judge's score, rank and tier for each system, and the differences between systems."""
    names = ranking.names
    metrics = [Metric.of("score", ranking.scores[s], {"system": names[s], **where}) for s in ranking.order]
    metrics += order_metrics(ranking, **where)
    if ranking.strengths:
        metrics += per_system("strength", names, ranking.strengths, **where)
    notes = _unbeaten(ranking) if ranking.model else _different_items(ranking)
    return Section(metrics, notes)


def leaderboard(
    ranking: Standings,
    data: RankingData,
    columns: Mapping[str, Sequence[str | float | None]],
    title: str = "Leaderboard",
    first: Mapping[str, Sequence[str | float | None]] | None = None,
) -> Intervals:
    """Draw the standings. `first` and `columns` are further columns, before and after the ranks."""
    best, worst = rank_ranges(ranking.ahead)
    axis = {
        "rubric": "mean response score",
        "baseline": f"win rate against {data.baseline}",
        "head_to_head": "win rate",
        "bradley_terry": "chance of beating another system",
    }
    rows = [
        interval_row(
            ranking.names[s],
            ranking.scores[s],
            group=f"Tier {ranking.tiers[s]}",
            details={
                **{heading: cells[s] for heading, cells in (first or {}).items()},
                "rank": int(ranking.ranks[s]),
                "rank range": f"{best[s]} to {worst[s]}" if best[s] < worst[s] else str(best[s]),
                **{heading: cells[s] for heading, cells in columns.items()},
                "best rank": int(best[s]),
                "worst rank": int(worst[s]),
            },
        )
        for s in ranking.order
    ]
    caption = (
        "Each interval is for its own score; the rank ranges hold for all systems at once. No two systems of "
        "a tier can be told apart. A tier starts at a system that is clearly behind one in the tier above, "
        "so neighbours across that line may still be level."
    )
    return Intervals(
        title=title,
        label_title="system",
        caption=caption if len(rows) > 1 else "",
        axis=axis[data.method],
        rows=rows,
        reference=0.5 if data.is_pairs else None,
    )


def _unbeaten(ranking: Ranking) -> list[str]:
    if ranking.model is None or ranking.model.bounded:
        return []
    battles = ranking.data.battles
    sides, lost = np.concatenate([battles.a, battles.b]), battles.games - battles.won
    wins = np.bincount(sides, np.concatenate([battles.won, lost]))
    losses = np.bincount(sides, np.concatenate([lost, battles.won]))
    causes = [
        f"{and_list([ranking.names[s] for s in np.flatnonzero(games < 1e-9)])} never {verb} or tied a game"
        for games, verb in ((losses, "lost"), (wins, "won"))
        if (games < 1e-9).any()
    ]
    cause = ", and ".join(causes) or "Some systems never lost to any of the rest"
    return [
        f"{cause}, so the games set no limit on how large that gap is. Each system was given one more item "
        "of ties to keep the scores finite: trust the order, not the size of the gap."
    ]


def _different_items(ranking: Ranking) -> list[str]:
    shared = shared_items(ranking.data.totals)
    if shared.min() == shared.max():
        return []
    names, own = ranking.names, np.diag(shared)
    notes = [
        f"The systems were scored on different items: each has {own.min():,.0f} to {own.max():,.0f}, and "
        f"two share as few as {shared.min():,.0f}. A score is the mean on the system's own items; a "
        "difference is taken on the items that both have."
    ]
    if unpaired := int((~pairable(shared)).sum()) // 2:
        notes.append(
            f"{unpaired:,} of {ranking.differences.pairs:,} pairs share under half of their items, "
            "and are compared on all that each has. That is fair only if the items were dealt out at random."
        )
    against = np.argwhere(ranking.significant_leads & ~ranking.outscores)
    if len(against):
        pairs = and_list([f"{names[a]} beats {names[b]}" for a, b in against])
        notes.append(
            f"On the items that both have, {pairs}, although the scores say otherwise: their items differ in "
            "difficulty. Score the systems on the same items before you rank them."
        )
    return notes
