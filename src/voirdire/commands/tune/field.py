"""What the contest needs of the set-ups, whether they are called or recorded."""

from typing import Protocol

import polars as pl

from voirdire.commands.tune.costs import Cost
from voirdire.findings import JudgeInfo
from voirdire.judges import JudgeSpec


class Field(Protocol):
    """Set-ups by name. The first of `names` is today's."""

    names: list[str]
    # Whether verdicts cost nothing, so that no set-up need be dropped early.
    free: bool

    def verdicts(self, name: str, cases: pl.Series) -> pl.DataFrame | None:
        """`case`, `order` and `verdict` for at least those cases; None if the run stopped short of them."""

    def combinations(self, ranked: list[str]) -> list[str]:
        """Add the votes, panels and cascades worth trying, given the set-ups so far, best first."""

    def redundant(self, name: str) -> bool:
        """Whether it has turned out to be another set-up at a higher price."""

    def cost(self, name: str) -> Cost:
        """For one verdict."""

    def spec(self, name: str) -> JudgeSpec | None:
        """None for a Python object, which no file can name."""

    def info(self, name: str) -> JudgeInfo: ...
