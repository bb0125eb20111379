"""The random order in which cases are labelled. Labels files name rows by it, so it must never change."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Any

import numpy as np
import polars as pl

from voirdire.stats.estimate import Floats
from voirdire.stats.sequential import inclusion_probabilities, random_bits, stratified_order
from voirdire.table.schema import CASE_KEY, RESPONSE_TEXTS
from voirdire.table.scoring import unit_value
from voirdire.table.table import Table

DEFAULT_BUDGET = 100

# Guesses at how much likelier a verdict is to be wrong. A bad guess costs precision and adds no bias.
_DOUBTED = 3.0
_RARE = 4.0
# A binary verdict is rare where it makes up less than this share of the verdicts.
_RARE_BELOW = 0.25


@dataclass(frozen=True, eq=False)
class Sample:
    """Every case that may be labelled, in the order of labelling. A row is known by its index in that order.

    `risk` is each row's relative chance of being picked.
    """

    cases: pl.DataFrame
    risk: Floats
    seed: int

    def __len__(self) -> int:
        return self.cases.height

    @cached_property
    def key_columns(self) -> list[str]:
        return [column for column in CASE_KEY if self.cases[column].null_count() < len(self)]

    @cached_property
    def fingerprint(self) -> str:
        """A digest that changes whenever an index would come to mean another case."""
        keys = self.cases.select(*self.key_columns, "scale").write_csv(include_header=False)
        return blake2b(keys.encode(), digest_size=6).hexdigest()

    def describe(self, budget: int) -> str:
        if budget == len(self):
            return f"The sample is all {budget:,} rows, in random order."
        how = "mildly favouring those likely to be misjudged" if np.ptp(self.risk) else "all equally likely"
        return f"The sample is {budget:,} of {len(self):,} rows, picked at random, {how}."

    def row(self, index: int) -> dict[str, Any]:
        return self.cases.row(index, named=True)

    def probabilities(self, indices: list[int]) -> dict[int, float]:
        """Return, by index, the probability that each of these rows had of being picked among them."""
        picked = np.unique(np.array(indices, dtype=np.intp))
        return dict(zip(picked.tolist(), inclusion_probabilities(self.risk, picked).tolist(), strict=True))

    def is_swapped(self, index: int) -> bool:
        """Whether a pair is shown with b first, so that a side tells nothing of who wrote it."""
        return bool(random_bits(index + 1, self.seed + 1)[-1] & np.uint64(1))


def can_be_labelled(table: Table) -> bool:
    """Whether the table has responses for an annotator to read."""
    return any(table.has(column) for column in RESPONSE_TEXTS)


def draw_sample(table: Table, seed: int, *, uniform: bool = False) -> Sample:
    """Order the table's cases for labelling. The order of the rows in the file plays no part."""
    cases = table.cases.sort(CASE_KEY)
    risk = np.ones(cases.height) if uniform else _risk(table)[cases["case"].to_numpy()]
    order = stratified_order(risk, seed)
    return Sample(cases[order], risk[order], seed)


def _risk(table: Table) -> Floats:
    """Weight each case: more where judges, trials or orders disagree, or a binary verdict is the rare one."""
    risk = np.ones(table.cases.height)
    verdicts = table.attach(table.verdicts.select("case", "verdict").drop_nulls(), "scale")
    if verdicts.is_empty():
        return risk
    unit = unit_value(verdicts, "verdict")
    by_case = verdicts.group_by("case").agg(
        doubted=unit.max() - unit.min() >= 0.5,
        met=pl.when(pl.col("scale").first() == "binary").then(unit.mean()),
    )
    share = by_case.select(pl.col("met").mean()).item()
    if share is not None and min(share, 1 - share) < _RARE_BELOW:
        risk[by_case.filter(pl.col("met") == float(share < 0.5))["case"].to_numpy()] = _RARE
    risk[by_case.filter("doubted")["case"].to_numpy()] = _DOUBTED
    return risk
