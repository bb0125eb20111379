"""Warnings about rows that were read, where the reading may still not be what their author meant."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from voirdire.spelling import command_name, option
from voirdire.table import schema
from voirdire.table.inference import SHORT_TOPS, USUAL_TOPS
from voirdire.table.questions import pointer_to_init
from voirdire.table.scale import Scale
from voirdire.table.source import DEFINES_CASE, FILE, list_locations
from voirdire.text import counted, listed, quoted

_MIN_VALUES = 20
_MOST_CRITERIA = 30
_value = pl.col("value")


def scale_warnings(cases: pl.DataFrame, verdicts: pl.DataFrame, labels: pl.DataFrame) -> Iterator[str]:
    """Where an inferred scale may be wrong, and with it every score."""
    yield from _judges_on_other_scales(verdicts)
    values = pl.concat(
        rows.select("case", "scale", FILE, schema.ROW, value=column, is_label=column == "label")
        for rows, column in ((verdicts, "verdict"), (labels, "label"))
    ).filter(_value.is_not_null(), ~pl.col("scale").is_in(["binary", "pair"]))
    for (name,), rows in values.group_by("scale", maintain_order=True):
        scale = Scale.parse(name)
        if doubt := _widened(rows, scale) or _merged(rows, cases, scale):
            yield doubt + pointer_to_init(rows[FILE][0])


def _judges_on_other_scales(verdicts: pl.DataFrame) -> Iterator[str]:
    outside = pl.col("verdict").is_null() & pl.col("spelled").cast(pl.Float64, strict=False).is_not_null()
    judges = (
        verdicts.select("judge", "scale", "verdict", outside=outside)
        .group_by("judge", "scale")
        .agg(pl.len(), pl.col("outside").sum(), top=pl.col("verdict").max())
        .sort("judge", "scale")
    )
    for judge, name, count, out, top in judges.iter_rows():
        scale = Scale.parse(name)
        half = scale.high / 2 if scale.high >= 10 else 1 if scale.high > 1 > scale.low else None
        if 10 * out > count:
            yield (
                f"{out:,} of {count:,} verdicts of {quoted(judge)} are outside the inferred scale {name}. "
                "If it grades on another scale, those that happen to fit are misread too. Set the scale "
                f"with {option('scale')}, or map the values with {option('values')}."
            )
        elif half and count >= _MIN_VALUES and top is not None and top <= half:
            yield (
                f"No verdict of {quoted(judge)} is above {top:g} on the inferred scale {name}. If it grades "
                f"on another scale, audit it on its own, or map the values with {option('values')}."
            )


def _widened(rows: pl.DataFrame, scale: Scale) -> str | None:
    """An end of the scale that rests on a few values, or on what may be a code for "no value"."""
    if rows.height < _MIN_VALUES:
        return None
    few = max(1, rows.height // 50)
    narrower = [replace(scale, high=top) for top in USUAL_TOPS if scale.low < top < scale.high][:-3:-1]
    if scale.low < 0 or (scale.low == 0 and 1 < scale.high < 100):
        narrower += [replace(scale, low=0 if scale.low < 0 else 1)] if scale.high > 0 else []
    for other in narrower:
        beyond, is_low = ~_value.is_between(other.low, other.high), other.low > scale.low
        stray, rest = rows.filter(beyond), rows.filter(~beyond)
        if not stray.height or not rest.height:
            continue
        edge = rest.filter(_value == (_value.min() if is_low else _value.max())).height
        # A scale that really goes on thins out by degrees.
        is_rare = stray.height <= few and edge >= 4 * stray.height
        is_one_sided = stray["is_label"].n_unique() < rows["is_label"].n_unique() and stray.height > 4 * few
        is_code = is_low and stray["value"].n_unique() == 1
        is_code &= is_one_sided or (stray["value"][0] < 0 and scale.low != -scale.high) or _is_trit(rows)
        if is_rare or is_code:
            shown = [f"{value:g}" for value in stray["value"].unique().sort().head(5)]
            is_few = stray["value"].n_unique() == len(shown)
            mend = option("values", dict.fromkeys(shown, "null")) if is_few else option("scale", str(other))
            return (
                f"The inferred scale is {scale} only because of {', '.join(shown)}{', ...' * (not is_few)} "
                f"in {list_locations(stray)}. If that is a slip or a code for no value, use {mend}; if not, "
                f"{option('scale', str(scale))}."
            )
    return None


def _is_trit(rows: pl.DataFrame) -> bool:
    """Among 0 and 1, a -1 is more often a failed call than a third grade."""
    return set(rows["value"].unique().head(4)) == {-1, 0, 1}


def _merged(rows: pl.DataFrame, cases: pl.DataFrame, scale: Scale) -> str | None:
    """A criterion or a file that was given the others' scale, though it seems to fill a shorter one."""
    rows = rows.filter(~pl.col("is_label"))
    rows = rows.with_columns(cases["criterion_id"].gather(rows["case"]))
    if not 1 < rows.select(FILE, "criterion_id").n_unique() <= _MOST_CRITERIA:
        return None
    parts = rows.group_by(FILE, "criterion_id", maintain_order=True).agg(
        pl.len(),
        low=_value.min(),
        high=_value.max(),
        at_low=(_value == _value.min()).mean(),
        at_high=(_value == _value.max()).mean(),
    )
    for file, criterion, count, low, high, at_low, at_high in parts.iter_rows():
        ends_early = high in (*SHORT_TOPS, 5) and high < scale.high and low <= 1 and at_high >= 0.1
        starts_late = (low, scale.low) == (1, 0) and 1 < high <= 10 and at_low >= 0.1
        if count >= _MIN_VALUES and (ends_early or starts_late):
            return (
                f"{file}: its verdicts{f' on {quoted(criterion)}' if criterion else ''} run from {low:g} to "
                f"{high:g}, but share the inferred scale {scale} with the others. If that is right, use "
                f"{option('scale', str(scale))}. If not, add a scale column, or a range to the heading, as "
                'in "Clarity (1-3)".'
            )
    return None


def system_warnings(rows: pl.DataFrame) -> Iterator[str]:
    """Files that answer the same items differently are usually one system each."""
    if rows[FILE].n_unique() < 2:
        return
    unnamed = pl.all_horizontal(pl.col("system", "system_a", "response_a").is_null())
    own = rows.select(FILE, "item", "response_id", "system", "system_a", "response_a", DEFINES_CASE)
    own = own.filter(DEFINES_CASE, unnamed, pl.col("response_id").is_not_null())
    # Items that are named by their position have their file's name in front.
    item = pl.col("item").str.strip_prefix(pl.col(FILE).cast(pl.String) + ":")
    answers = own.group_by(FILE, item).agg(responses=pl.col("response_id").unique().hash().sum())
    differing = answers.filter(pl.col("responses").n_unique().over("item") > 1)
    if differing.height and 2 * differing.height >= answers.height:
        files = differing[FILE].cast(pl.String).unique().sort()
        yield (
            f"{listed(files)} hold different responses to the same "
            f"{counted(differing['item'].n_unique(), 'item')} and name no system, so they were pooled into "
            f"one score. If one is a new version of the other, use {command_name('compare')}. To rank "
            "them, make each file a system: "
            f"{option('columns', {'system': schema.AUTO})}."
        )
