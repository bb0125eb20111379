"""The scores behind binary verdicts, as `tune` may use them."""

from dataclasses import replace

import polars as pl

from voirdire.table import schema
from voirdire.table.confidence import has_confidence
from voirdire.table.cutoffs import met_probability, refitted
from voirdire.table.table import Table


def unfitted(table: Table) -> pl.DataFrame:
    """Return the verdicts, with scores that had no cut-off cut in the middle of their scale.

    The table fits one to all its labels, which would let the held-out ones in.
    """
    return refitted(replace(table, labels=table.labels.clear()), table.verdicts)


def with_met_scores(verdicts: pl.DataFrame) -> pl.DataFrame:
    """Return `verdicts` with a `schema.SCORE`: for a judge that gave none, what its confidence implies."""
    implied = met_probability() if has_confidence(verdicts) else pl.lit(None, pl.Float64)
    rows = (
        verdicts if schema.SCORE in verdicts.columns else verdicts.with_columns(implied.alias(schema.SCORE))
    )
    score = pl.col(schema.SCORE)
    score = pl.when(score.is_null().all().over("judge")).then(implied).otherwise(score)
    return rows.with_columns(pl.when(~schema.is_abstention()).then(score).alias(schema.SCORE))
