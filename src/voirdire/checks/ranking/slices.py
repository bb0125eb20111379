"""The scores by category, criterion and `--by` column, and where the order turns round."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from voirdire.checks.ranking.contest import Contest, codes
from voirdire.checks.ranking.section import Section, listed
from voirdire.checks.ranking.standing import Standing, standing
from voirdire.findings import Listing, Metric
from voirdire.stats.bradley_terry import groups
from voirdire.text import counted

MOST_SLICES = 12
_DRAWS = 250


def by_slice(whole: Standing, by: Sequence[str], seed: int) -> Section:
    section, table = Section(), whole.contest.table
    for column in dict.fromkeys([*by, "category", "criterion"]):
        if table.has(column) and not column.startswith("system"):
            parts = {
                value: standing(part, seed, _DRAWS)
                for value, part in _slices(whole.contest, column, column in by, section)
                if _can_rank(part)
            }
            if parts:
                _describe(whole, column, parts, section)
    return section


def _slices(contest: Contest, column: str, wanted: bool, section: Section) -> Iterator[tuple[str, Contest]]:
    # By criterion, those that are no part of the score are shown too, such as the overall verdict.
    rows = contest.verdicts if column == "criterion" else contest.rows
    values = contest.table.cases[column].gather(rows["case"]).alias("value")
    if column == "criterion" and not wanted and values.head(100_000).n_unique() > MOST_SLICES:
        return
    values = values.cast(pl.String)
    sizes = values.drop_nulls().value_counts().sort("count", "value", descending=[True, False])
    if sizes.height < 2:
        return
    if sizes.height > MOST_SLICES:
        section.notes.append(
            f"Scores by {column} cover its {MOST_SLICES} commonest of {sizes.height:,} values."
        )
    for value in sorted(sizes["value"].head(MOST_SLICES)):
        yield value, contest.on(rows.filter(values == value))


def _can_rank(part: Contest) -> bool:
    games = part.outcomes
    if part.method != "bradley_terry" or games.is_empty():
        return not games.is_empty()
    return not groups(codes(games, "system"), codes(games, "versus"), len(part.names)).any()


def _describe(whole: Standing, column: str, parts: dict[str, Standing], section: Section) -> None:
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
    claims, turned = whole.differences.pairs * len(parts), []
    for value, part in parts.items():
        pairs = np.argwhere(part.differences.ahead(claims) & whole.outscores.T)
        section.metrics.append(
            Metric(name="reversals", value=len(pairs), n=whole.differences.pairs, where={column: value})
        )
        turned += [(part.differences.lead[a, b], f"{names[a]} beats {names[b]} on {value}") for a, b in pairs]
    if turned:
        largest = [text for _, text in sorted(turned, reverse=True)]
        section.notes.append(
            f"By {column}, the order clearly turns round {counted(len(turned), 'time')}: {listed(largest)}."
        )
