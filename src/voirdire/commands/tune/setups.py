"""What a search needs of the set-ups that it compares, whether they are called or recorded."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import polars as pl

from voirdire.commands.scorecard import Scorecard
from voirdire.commands.tune.costs import Cost
from voirdire.findings import JudgeInfo
from voirdire.judges import Judge, JudgeSpec
from voirdire.table.case import Case

# A set-up in a form that `audit` takes: a spec wherever there is one, else the user's function, else the
# votes, panel or cascade that was built around such functions.
TunedJudge: TypeAlias = JudgeSpec | Callable[[Case], Any] | Judge


class Setups(Protocol):
    """The candidates of a search, called or recorded, by name. The first of `names` is today's."""

    names: list[str]
    # Whether verdicts cost nothing, so that no set-up need be dropped early.
    is_free: bool

    def trial(self, name: str, part: Scorecard) -> pl.DataFrame | None:
        """Return the verdicts by which the set-up is chosen, as `verdicts` does. It may learn from `part`."""

    def verdicts(self, name: str, cases: pl.Series) -> pl.DataFrame | None:
        """Return `case`, `order` and `verdict` for at least `cases`, or None if the run stopped first."""

    def combinations(self, ranked: list[str]) -> list[str]:
        """Add the votes, panels and cascades worth trying, and return their names. `ranked` is best first."""

    def is_redundant(self, name: str) -> bool:
        """Whether the set-up has turned out to give another's verdicts at a higher cost."""

    def cost(self, name: str) -> Cost:
        """Return the mean cost of one verdict."""

    def judge(self, name: str) -> TunedJudge:
        """Return the set-up for use after the run."""

    def info(self, name: str) -> JudgeInfo: ...
