"""Which scale each criterion is on, where nobody said."""

import math

import polars as pl

from voirdire.table.indexing import without_runs
from voirdire.table.scale import BINARY, BINARY_WORDS, PAIR, Scale, as_number, tidy

# From this many values on, a criterion's own range says more than its neighbours' does.
_MIN_VALUES = 20
# Fewer do where the criterion is asked of most items.
_MIN_VALUES_IF_COMMON = 8
# It takes more to tell a scale that ends at 2 or 3 from a criterion that is hard to meet.
_MIN_VALUES_FOR_SHORT_SCALE = 50
_BINARY_POOL = -1
USUAL_TOPS = (1, 5, 10, 100)
SHORT_TOPS = (2, 3, 4, 7)

_label = pl.col("is_label")
_count = pl.col("count")
_number = pl.col("number")


def usual_top(high: float) -> float:
    """Return the top of the smallest usual scale that holds `high`, or `high` if none does."""
    return next((top for top in USUAL_TOPS if high <= top), high)


def infer_scales(rows: pl.DataFrame) -> pl.Series:
    """For rows with `item`, `criterion`, and `verdict` and `label` as spelled: each row's criterion's scale.

    Numeric criteria of about the same range share one scale, so that a criterion which never got a 1 or
    a 5 is still on 1-5.
    """
    rows = rows.with_columns(pl.col("item", "criterion").fill_null("").hash())
    seen = _value_counts(rows)
    # Labels decide wherever a criterion has any.
    deciding = seen.filter(_label | ~_label.any().over("criterion"))
    words = pl.when(_number.is_in([0.0, 1.0])).then(pl.lit("bit")).otherwise("kind")
    counts = {kind: pl.when(words == kind).then(_count).otherwise(0) for kind in ("binary", "pair", "number")}
    tally = deciding.select("criterion", **counts).group_by("criterion").sum()
    by_words = tally.select(
        "criterion",
        scale=pl.when(pl.col("pair") > pl.col("binary") + pl.col("number"))
        .then(pl.lit(str(PAIR)))
        .when((pl.col("binary") > 0) & (pl.col("binary") >= pl.col("number")))
        .then(pl.lit(str(BINARY))),
    ).drop_nulls()
    numbers = seen.filter(_number.is_not_null()).join(by_words, on="criterion", how="anti")
    held = without_runs(rows.select("criterion", "item")).unique()
    items = held.group_by("criterion").len("items")
    items = items.with_columns(common=2 * pl.col("items") > held["item"].n_unique())
    known = pl.concat([by_words, _numeric_scales(numbers, _pools(numbers, items))])
    scales = rows.join(known, on="criterion", how="left", maintain_order="left")["scale"]
    return scales.fill_null(scales.drop_nulls().mode().min() or str(BINARY))


def _value_counts(rows: pl.DataFrame) -> pl.DataFrame:
    """How often each criterion has each recognisable value, as a verdict and as a label."""
    seen = pl.concat(
        rows.group_by("criterion", value=column).len("count").with_columns(is_label=column == "label")
        for column in ("verdict", "label")
    ).drop_nulls("value")
    kinds = pl.DataFrame(
        [(value, *_classify(value)) for value in seen["value"].unique()],
        schema={"value": pl.String, "kind": pl.String, "number": pl.Float64},
        orient="row",
    )
    return seen.join(kinds, on="value").drop_nulls("kind")


def _classify(value: str) -> tuple[str | None, float | None]:
    if (number := as_number(value)) is not None:
        return "number", number
    top, _, bottom = value.partition("/")
    if as_number(top) is not None and as_number(bottom):
        # 7/10 tells more by its 10 than by its 7.
        return "number", as_number(top) and as_number(bottom)
    if tidy(value) in BINARY_WORDS:
        return "binary", None
    return ("pair" if PAIR.read(value) is not None else None), None


def _pools(numbers: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
    """For each criterion, a `pool` that it shares with those on its scale; null with too little to go by."""
    # The top without its highest twentieth, so that one stray value does not set a criterion apart.
    bulk = _number.filter(_count.cum_sum() >= 0.95 * _count.sum()).first()
    top = (
        pl.when(_count.filter(_label).sum() >= _MIN_VALUES).then(_number.filter(_label).max()).otherwise(bulk)
    )
    ordered = numbers.sort("number")
    marked = ordered.with_columns(bits=_number.is_in([0.0, 1.0]), zero=_number == 0)
    criteria = marked.group_by("criterion").agg(
        _count.sum(), pl.col("bits").all(), pl.col("zero").any(), high=_number.max()
    )
    # A top is slow to find, and says nothing of a criterion that has only 0 and 1.
    wider = ordered.filter(pl.col("criterion").is_in(marked.filter(~pl.col("bits"))["criterion"].implode()))
    criteria = criteria.join(wider.group_by("criterion").agg(top=top), on="criterion", how="left")
    # One item's own criterion may be hard for every system, so its many values show no range.
    own = (pl.col("items") >= _MIN_VALUES) | (pl.col("common") & (_count >= _MIN_VALUES_IF_COMMON))
    criteria = criteria.join(items, on="criterion").with_columns(own=own)
    thin, bits = ~pl.col("own"), pl.col("bits")
    thin_suffice = _count.filter(thin).sum() >= _MIN_VALUES
    zero_elsewhere = (pl.col("zero") & ~bits & (thin | ~thin_suffice)).any()
    criteria = criteria.with_columns(binary=bits & pl.col("zero") & (~thin | ~zero_elsewhere))
    # The other criteria with few values speak together, as one.
    rest = ordered.join(criteria.filter(thin & ~pl.col("binary")), on="criterion", how="semi")
    rest_top = rest.sort("number").select(top).item() if rest["count"].sum() >= _MIN_VALUES else None
    if rest["number"].is_in([0.0, 1.0]).all():
        rest_top = None
    top = pl.when(thin).then(pl.lit(rest_top, pl.Float64)).when(~bits).then("top")
    is_short = ~thin & (_count >= _MIN_VALUES_FOR_SHORT_SCALE) & pl.col("high").is_in([2.0, 3.0])
    pool = (
        pl.when("binary")
        .then(_BINARY_POOL)
        .when(is_short)
        .then(-pl.col("high"))
        .when(top.is_not_null())
        .then(pl.sum_horizontal(top > usual for usual in USUAL_TOPS))
    )
    return criteria.select("criterion", pool=pool.cast(pl.Int32))


def _numeric_scales(numbers: pl.DataFrame, criteria: pl.DataFrame) -> pl.DataFrame:
    pools = numbers.join(criteria, on="criterion").partition_by("pool", as_dict=True)
    rest = pools.pop((None,), None)
    largest_first = sorted(pools.items(), key=lambda pool: (-pool[1]["count"].sum(), pool[0]))
    scales: dict[object, Scale] = {key: _fit(values) for (key,), values in largest_first}
    if rest is not None:
        holding = (scale for scale in scales.values() if not _share_outside(rest, scale))
        scales[None] = next(holding, None) or _fit(rest)
    names = pl.DataFrame(
        {"pool": list(scales), "scale": [str(scale) for scale in scales.values()]},
        schema={"pool": pl.Int32, "scale": pl.String},
    )
    return criteria.join(names, on="pool", nulls_equal=True).select("criterion", "scale")


def _is_stray(values: pl.DataFrame, top: float) -> pl.Expr:
    """Whether a number has no place among `values`, if their scale ends at `top`."""
    near = _count.filter(_number.is_between(top, 2 * top, closed="right")).sum()
    # A scale that went on would thin out by degrees, not drop from many at its top to one or two.
    is_cliff = (50 * near <= values["count"].sum()) & (10 * near <= _count.filter(_number == top).sum())
    return (_number < 0) | (_number > 2 * top) | (is_cliff & (_number > top))


def _without_stray_labels(values: pl.DataFrame) -> pl.DataFrame:
    """Leave out a few labels far from the rest, or one code such as -1 or 99 that no verdict has."""
    labels, verdicts = values.filter(_label), values.filter(~_label)
    for top in USUAL_TOPS if labels.height else ():
        is_stray = values.select(_is_stray(values, top)).to_series()
        stray, kept = values.filter(is_stray & _label), values.filter(~is_stray & _label)
        # Verdicts that go there too show that the scale does.
        judged = verdicts.filter((_number < 0) | (_number > top))["count"].sum()
        if not kept.height or (kept["number"] > top).any() or 20 * judged > verdicts["count"].sum():
            continue
        is_code = stray["number"].n_unique() == 1 and verdicts["number"].n_unique() > 1
        is_code = is_code and not (0 < stray["number"][0] <= 10 or stray["number"][0] == 100)
        is_rare = 20 * stray["count"].sum() <= labels["count"].sum()
        if is_rare or (is_code and verdicts["count"].sum() >= _MIN_VALUES_IF_COMMON):
            return values.filter(~(is_stray & _label))
    return values


def _fit(values: pl.DataFrame) -> Scale:
    values = _without_stray_labels(values)
    labels, verdicts = values.filter(_label), values.filter(~_label)
    if labels.height:
        scale = _smallest_scale(labels, values)
        # A handful of labels may simply have missed the top of the scale.
        if labels["count"].sum() >= _MIN_VALUES or _share_outside(verdicts, scale) <= 0.25:
            return scale
    if values.select(((_number == -1) | (_number >= 1)).all() & (_number.max() > 2)).item():
        # A scale that ran through -1 would have its 0 too: this is the code for a failed call.
        values = values.filter(_label | (_number != -1))
    total = values["count"].sum()
    for top in USUAL_TOPS:
        kept = values.filter(_label | ~_is_stray(values, top))
        if 20 * kept["count"].sum() >= 19 * total and (kept["number"] <= top).all():
            return _smallest_scale(kept, kept)
    return _smallest_scale(values, values)


def _smallest_scale(values: pl.DataFrame, everything: pl.DataFrame) -> Scale:
    """The usual scale that holds `values`. It ends below 5 or 10 only if `everything` does too."""
    if values["number"].is_in([0.0, 1.0]).all():
        return BINARY
    low, high = values.select(_number.min(), high=_number.max()).row(0)
    if low < 0 or high > USUAL_TOPS[-1]:
        return Scale("numeric", min(0, math.floor(low)), max(0, math.ceil(high)))
    top = next(top for top in USUAL_TOPS if high <= top)
    used = everything.filter(_number <= top)["number"]
    # A judge that gives nothing but 3s is sitting in the middle of its scale, not at the top of a short one.
    if used.max() in SHORT_TOPS and used.n_unique() > 1 and everything["count"].sum() >= _MIN_VALUES:
        top = SHORT_TOPS[SHORT_TOPS.index(used.max())]
    return Scale("numeric", 0 if low < 1 or top == 100 else 1, top)


def _share_outside(values: pl.DataFrame, scale: Scale) -> float:
    inside = _number.is_in([0.0, 1.0]) if scale == BINARY else _number.is_between(scale.low, scale.high)
    return float(values.filter(~inside)["count"].sum()) / max(1.0, float(values["count"].sum()))
