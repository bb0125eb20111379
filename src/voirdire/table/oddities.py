"""Warnings about rows that can be read, but perhaps not as their author meant."""

from collections.abc import Iterator, Sequence

import polars as pl

from voirdire.table import schema
from voirdire.table.conflicts import how_to_tell_apart
from voirdire.table.places import places
from voirdire.table.scale import Scale
from voirdire.table.scoring import RESPONSE_KEY, is_overall
from voirdire.table.source import Source
from voirdire.text import quoted

_ENOUGH = 20


def of_weights(rows: pl.DataFrame, cases: pl.DataFrame) -> Iterator[str]:
    if cases["weight"].null_count() == cases.height:
        return
    scored = cases.select("case", "weight", "criterion", *schema.CASE_KEY).filter(~is_overall())
    no_positive = ~(pl.col("weight").fill_null(1) > 0).any().over(RESPONSE_KEY)
    for odd, what in (
        (pl.col("weight").is_null(), "The weight is empty or NaN, and counts as 1, in"),
        (no_positive, "A response whose weights are all zero or negative has no score:"),
    ):
        if (found := scored.filter(odd)["case"]).len():
            yield f"{what} {places(rows.filter(pl.col('case').is_in(found.implode())))}."


def of_label_files(sources: Sequence[Source]) -> Iterator[str]:
    for source in sources:
        if source.labels_only and "label" in source.frame.columns and not source.frame["label"].count():
            yield f"{source.name}: its label column is empty, so it adds no labels. Fill it in and save it."


def of_verdicts(verdicts: pl.DataFrame, key: Sequence[str]) -> Iterator[str]:
    whole = pl.struct(*key, "annotator")
    if (
        verdicts["case"].n_unique() < verdicts.height
        and (repeats := verdicts.filter(~whole.is_first_distinct())).height
    ):
        yield (
            f"Duplicate rows that repeat an earlier verdict count once: {places(repeats)}. "
            + how_to_tell_apart(verdicts, [*key, "annotator"])
        )
    if (both := verdicts.filter(pl.col("verdict").is_not_null() & pl.col("error").is_not_null())).height:
        yield (
            f"A verdict stands beside an error, and was used, in {places(both)}. "
            "If it is a fallback value, empty the cell so that it counts as missing."
        )


def of_inferred_scales(verdicts: pl.DataFrame) -> Iterator[str]:
    """Judges that seem to use another scale than the labels or the other judges do."""
    outside = pl.col("verdict").is_null() & pl.col("spelled").cast(pl.Float64, strict=False).is_not_null()
    judges = (
        verdicts.select("judge", "scale", "verdict", outside=outside)
        .group_by("judge", "scale")
        .agg(pl.len(), pl.col("outside").sum(), top=pl.col("verdict").max())
        .sort("judge", "scale")
    )
    for judge, name, count, out, top in judges.iter_rows():
        scale = Scale.parse(name)
        if 10 * out > count:
            yield (
                f"{out:,} of {count:,} verdicts of {quoted(judge)} are outside the inferred scale {name}. "
                "If it grades on another scale, those that happen to fit are misread too. Set the scale "
                "with --scale, or map the values with --value."
            )
        elif scale.high >= 10 and count >= _ENOUGH and top is not None and top <= scale.high / 2:
            yield (
                f"No verdict of {quoted(judge)} is above {top:g} on the inferred scale {name}. If it grades "
                "on another scale, audit it on its own, or map the values with --value."
            )
