"""Set-ups made of the verdicts that the table holds, which take no calls."""

from collections.abc import Collection
from itertools import combinations

import polars as pl

from voirdire.checks.builders import has_scores
from voirdire.commands.scorecard import Scorecard
from voirdire.commands.tune.costs import Cost
from voirdire.commands.tune.scores import unfitted, with_met_scores
from voirdire.errors import InputError
from voirdire.findings import JudgeInfo
from voirdire.judges import JudgeSpec
from voirdire.spelling import option
from voirdire.table import schema
from voirdire.table.scale import Scale
from voirdire.table.schema import was_asked
from voirdire.table.table import Table

# Panels are drawn from this many of the best judges, which makes at most 120 of them.
_MOST_MEMBERS = 7
# A judge takes part if it was asked this share of the labelled cases that today's was.
_MIN_ASKED_SHARE = 0.8


class RecordedSetups:
    """The judges whose verdicts are in the table, and panels of them.

    Each judge counts with its first trial, as one call would give it.
    """

    is_free = True

    def __init__(
        self, table: Table, scale: Scale, labelled: pl.Series, today: str | None, vary: Collection[str]
    ) -> None:
        if len(table.judges) < 2 and not (
            scale.kind == "binary" and table.judges and has_scores(table, table.judges[0])
        ):
            raise InputError(
                f"There is nothing to compare: name your judge with {option('judge')}, "
                "or give the recorded verdicts of two or more judges, or one judge's scores or confidences."
            )
        today = today or table.judges[0]
        if today not in table.judges:
            raise InputError(
                f'{option("today")} "{today}" is no judge of this data. It has: {", ".join(table.judges)}.'
            )
        asked = with_met_scores(unfitted(table)).filter(pl.col("case").is_in(labelled.implode()), was_asked())
        rows = asked.sort("trial", maintain_order=True).unique(["judge", "case", "order"], keep="first")
        rows = rows.filter(pl.col("judge").eq(today).any().over("case"))
        counts = dict(rows.group_by("judge").agg(pl.col("case").n_unique()).iter_rows())
        fewest = max(1, _MIN_ASKED_SHARE * counts.get(today, 0))
        self.names = [today, *(j for j in table.judges if j != today and counts.get(j, 0) >= fewest)]
        self.left_out = [judge for judge in table.judges if judge not in self.names]
        rows = rows.filter(pl.col("judge").is_in(self.names))
        self._rows = rows.filter(pl.col("judge").n_unique().over("case") == len(self.names))
        self._scale, self._vary = scale, vary
        self._members = {name: [name] for name in self.names}

    @property
    def cases(self) -> pl.Series:
        """The labelled cases that every judge was asked."""
        return self._rows["case"].unique()

    def trial(self, name: str, part: Scorecard) -> pl.DataFrame:
        return self.verdicts(name, part.rows["case"])

    def scored(self, name: str, cases: pl.Series) -> pl.DataFrame:
        # No confidence: a panel's file cannot say how to ask for one, so it counts votes.
        return self._rows.filter(judge=name).select("case", "order", "verdict", schema.SCORE)

    def verdicts(self, name: str, cases: pl.Series) -> pl.DataFrame:
        wanted = pl.col("judge").is_in(self._members[name]) & pl.col("case").is_in(cases.implode())
        return panel_verdicts(self._rows.filter(wanted), self._scale)

    def combinations(self, ranked: list[str]) -> list[str]:
        best = sorted(ranked[:_MOST_MEMBERS]) if "panel" in self._vary else []
        panels = (some for size in range(2, len(best) + 1) for some in combinations(best, size))
        new = {name: list(some) for some in panels if (name := " + ".join(some)) not in self._members}
        self._members |= new
        return list(new)

    def takes_cutoff(self, name: str) -> bool:
        return self._rows.filter(judge=name)[schema.SCORE].count() > 0

    def with_cutoff(self, name: str, cutoff: float, new_name: str) -> JudgeSpec:
        return JudgeSpec(name=new_name, model=name, cutoff=cutoff)

    def panel_members(self, ranked: list[str]) -> list[str]:
        return sorted(ranked)

    def weighted(self, weights: dict[str, float], cutoff: float | None, name: str) -> JudgeSpec:
        members = [self.judge(member) for member in weights]
        return JudgeSpec(name=name, members=[*members], weights=[*weights.values()], cutoff=cutoff)

    def is_redundant(self, name: str) -> bool:
        return False

    def cost(self, name: str) -> Cost:
        return Cost(len(self._members[name]), None, None)

    def judge(self, name: str) -> JudgeSpec:
        members = [JudgeSpec(name=member, model=member) for member in self._members[name]]
        return members[0] if len(members) == 1 else JudgeSpec(name=name, members=[*members])

    def info(self, name: str) -> JudgeInfo:
        return JudgeInfo(name=name, kind="recorded" if len(self._members[name]) == 1 else "panel")


def panel_verdicts(rows: pl.DataFrame, scale: Scale) -> pl.DataFrame:
    """Combine verdicts as a live panel does, for all cases at once. A pair keeps only its side."""
    usable = pl.col("verdict").drop_nulls()
    if scale.kind == "numeric":
        # Sorted and rounded, so that neither the members' order nor rounding error breaks a tie of ranks.
        verdict = usable.sort().mean().round(9)
    else:
        sides = (-1.0, 0.0, 1.0)
        verdict = pl.coalesce(
            pl.when(2 * (usable.sign() == side).sum() > usable.len()).then(side) for side in sides
        )
    return rows.group_by("case", "order").agg(verdict=verdict).sort("case", "order")
