"""The random order in which cases are labelled. Labels files name rows by it, so it must never change."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from typing import Any

import numpy as np
import polars as pl

from voirdire.stats.estimate import Floats
from voirdire.stats.sequential import inclusion_probabilities, random_bits, stratified_order
from voirdire.table.confidence import has_confidence
from voirdire.table.cutoffs import confidence_at, fitted_cutoffs
from voirdire.table.schema import (
    CASE_KEY,
    CONFIDENCE,
    LABELLED_AS,
    LEFT,
    RESPONSE_TEXTS,
    SCORE,
    is_abstention,
)
from voirdire.table.scoring import unit_value
from voirdire.table.table import Table
from voirdire.text import counted

DEFAULT_BUDGET = 100
_IS_LEFT = "_is_left"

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
    is_left: bool = False  # its rows are those that a judge left, and stand for no others

    def __len__(self) -> int:
        return self.cases.height

    @cached_property
    def key_columns(self) -> list[str]:
        return [column for column in CASE_KEY if self.cases[column].null_count() < len(self)]

    @cached_property
    def fingerprint(self) -> str:
        """A digest that changes whenever an index would come to mean another case."""
        keys = self.cases.select(*self.key_columns, "scale").write_csv(include_header=False)
        return blake2b((keys + LEFT * self.is_left).encode(), digest_size=6).hexdigest()

    def describe(self, budget: int) -> str:
        if self.is_left:
            return (
                f"These are {budget:,} of the {counted(len(self), 'row')} that the judge left. They are no "
                "random sample, so an audit keeps their labels and does not measure by them."
            )
        if budget == len(self):
            return f"The sample is all {budget:,} rows, in random order."
        how = "mildly favouring those likely to be misjudged" if np.ptp(self.risk) else "all equally likely"
        return f"The sample is {budget:,} of {len(self):,} rows, picked at random, {how}."

    def row(self, index: int) -> dict[str, Any]:
        return self.cases.row(index, named=True)

    def probabilities(self, indices: list[int]) -> Mapping[int, float | None]:
        """Return, by index, the probability that each of these rows had of being picked among them."""
        if self.is_left:
            return dict.fromkeys(indices)
        picked = np.unique(np.array(indices, dtype=np.intp))
        return dict(zip(picked.tolist(), inclusion_probabilities(self.risk, picked).tolist(), strict=True))

    @property
    def marks(self) -> dict[str, str]:
        """The cells that every row of a labels file or a sheet carries, by column."""
        return {LABELLED_AS: LEFT} if self.is_left else {}

    @property
    def usual_budget(self) -> int:
        return len(self) if self.is_left else DEFAULT_BUDGET

    def is_swapped(self, index: int) -> bool:
        """Whether a pair is shown with b first, so that a side tells nothing of who wrote it."""
        return bool(random_bits(index + 1, self.seed + 1)[-1] & np.uint64(1))


def can_be_labelled(table: Table) -> bool:
    """Whether the table has responses for an annotator to read."""
    return any(table.has(column) for column in RESPONSE_TEXTS)


def left_rows(table: Table, min_confidence: float | None) -> Table | None:
    """Return the table set up so that samples are of the rows that a judge left; None if it left none.

    Those are its abstentions, and with `min_confidence` every row on which it would have no verdict with
    that key. The table's labels are then the earlier ones on such rows.
    """
    verdicts, left = table.verdicts, is_abstention()
    if min_confidence is not None:
        if fitted_cutoffs(table) and not has_confidence(verdicts):
            verdicts = verdicts.with_columns(
                pl.when(pl.col(SCORE) <= 1).then(confidence_at(0.5)).alias(CONFIDENCE)
            )
        if has_confidence(verdicts):
            is_sure = pl.col("verdict").is_not_null() & (pl.col(CONFIDENCE) >= min_confidence).fill_null(
                False
            )
            left |= ~is_sure & (pl.col(CONFIDENCE).count().over("judge") > 0)
    if (cases := verdicts.filter(left)["case"]).is_empty():
        return None
    marked = table.cases.with_columns(pl.col("case").is_in(cases.implode()).alias(_IS_LEFT))
    return replace(table, cases=marked, labels=table.decisions.with_columns(label_probability=1.0))


def draw_sample(table: Table, seed: int, *, uniform: bool = False) -> Sample:
    """Order the table's cases for labelling. The order of the rows in the file plays no part."""
    cases = table.cases.sort(CASE_KEY)
    if _IS_LEFT in cases.columns:
        cases = cases.filter(_IS_LEFT)
        risk = np.ones(cases.height)
        return Sample(cases[stratified_order(risk, seed)], risk, seed, is_left=True)
    risk = np.ones(cases.height) if uniform else _risk(table)[cases["case"].to_numpy()]
    order = stratified_order(risk, seed)
    return Sample(cases[order], risk[order], seed)


def _risk(table: Table) -> Floats:
    """Weight each case: more where judges, trials or orders disagree, or a binary verdict is the rare one."""
    risk = np.ones(table.cases.height)
    # A fitted cut-off moves with each new label, and the order must not.
    settled = table.verdicts.filter(~pl.col("judge").is_in(list(fitted_cutoffs(table))))
    verdicts = table.attach(settled.select("case", "verdict").drop_nulls(), "scale")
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
