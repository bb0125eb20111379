"""The responses that have an overall verdict, with their criteria as columns."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from voirdire.checks import responses
from voirdire.checks.composing import sample_items
from voirdire.stats.estimate import Floats
from voirdire.text import counted

MOST_RESPONSES = 20_000
# Below this share of the verdicts, the shared criteria are not the rubric, and the rubric's score stands in.
_SHARED = 0.9


@dataclass(frozen=True)
class Design:
    """`overall` has a row for each row of `columns`, with the `lowest` and `highest` of its criteria.

    `shared` names the columns. It is None where each item has its own rubric and the one column is its score.
    """

    overall: pl.DataFrame
    criteria: pl.DataFrame
    columns: Floats
    shared: pl.DataFrame | None

    @property
    def target(self) -> Floats:
        return self.overall["unit"].to_numpy()


def design(overall: pl.DataFrame, criteria: pl.DataFrame, seed: int, notes: list[str]) -> Design:
    """Keep the responses on which every verdict is usable, and say in `notes` what was dropped."""
    overall = sample_items(overall, pl.int_range(pl.len()) < MOST_RESPONSES, seed, notes)
    criteria = criteria.filter(pl.col("response").is_in(overall["response"].implode()))
    unit, weight = pl.col("unit"), pl.col("weight")
    as_credit = pl.when(weight < 0).then(1 - unit).otherwise(unit)
    summary = criteria.group_by("response").agg(
        lowest=as_credit.min(),
        highest=as_credit.max(),
        score=pl.when(unit.null_count() == 0).then((as_credit * weight.abs()).sum() / weight.abs().sum()),
    )
    overall = overall.join(summary, on="response", how="left", maintain_order="left")
    shared = responses.shared_criteria(criteria)
    by_criterion = (
        shared["rows"].sum() >= _SHARED * criteria.height and shared.height <= responses.MOST_CRITERIA
    )
    if by_criterion:
        columns = responses.spread(criteria, overall["response"], shared["name"])
    else:
        columns = overall.select("score").to_numpy()
        notes.append(
            "The responses do not share one short rubric, so the overall verdict is set against each "
            "response's weighted score, not against single criteria."
        )
    usable = np.isfinite(columns).all(axis=1) & overall["unit"].is_not_null().to_numpy()
    if dropped := int((~usable).sum()):
        notes.append(f"Left out for a missing or unusable verdict: {counted(dropped, 'response')}.")
    return Design(overall.filter(usable), criteria, columns[usable], shared if by_criterion else None)
