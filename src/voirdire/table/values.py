"""From cells as spelled to the numbers that the table holds."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from voirdire.errors import InputError
from voirdire.spelling import option
from voirdire.table.inference import infer_scales
from voirdire.table.questions import AmbiguousInputError, pointer_to_init
from voirdire.table.scale import PAIR, Scale, as_number, read_by_scale, tidy
from voirdire.table.schema import BY_NAME, RECORDED, Null
from voirdire.table.source import FILE, FLIPPED, IS_VERDICT, first_row, list_locations, location
from voirdire.text import counted, listed, quoted

NULL_WORDS = {"", "null", "none", "nan", "na", "n/a", "#n/a", "<na>"}
_MOST_WORDS = 12


def map_values(rows: pl.DataFrame, values: Mapping[str, str]) -> pl.DataFrame:
    """`rows` with `--value` applied to verdicts and labels, and with the spellings of "nothing" as null."""

    def key(text: str) -> str | float:
        number = as_number(text)
        return tidy(text) if number is None else number

    wanted = {key(str(theirs)): str(ours) for theirs, ours in values.items() if ours != BY_NAME}
    for column in ("verdict", "label"):
        texts = rows[column].drop_nulls().unique()
        if not wanted:  # unrounded scores are all distinct, and none spells "nothing"
            texts = texts.filter(~texts.cast(pl.Float64, strict=False).is_finite().fill_null(False))
        spelled = {text: wanted.get(key(text), text) for text in texts}
        changes = {old: None if tidy(new) in NULL_WORDS else new for old, new in spelled.items()}
        changes = {old: new for old, new in changes.items() if old != new}
        if changes:
            rows = rows.with_columns(pl.col(column).replace(changes))
    return rows


def _without_false_errors(rows: pl.DataFrame) -> pl.DataFrame:
    """Scripts fill the error column of a good row with False, 0 or None."""
    if rows["error"].null_count() == rows.height:
        return rows
    is_none = pl.col("error").str.to_lowercase().is_in([*NULL_WORDS, "false", "no", "0"])
    return rows.with_columns(error=pl.when(~is_none).then("error"))


def resolve_scales(cases: pl.DataFrame, rows: pl.DataFrame, stated: str | None) -> tuple[pl.Series, bool]:
    """Each case's scale, and whether any had to be inferred."""
    names = {}
    for text in cases["scale"].drop_nulls().unique(maintain_order=True):
        try:
            names[text] = str(Scale.parse(text))
        except InputError as error:
            row = first_row(rows, pl.col("scale") == text)
            raise InputError(f"{location(row)}: {error}" if row else str(error)) from None
    is_pair = pl.any_horizontal(pl.col("system_a", "system_b", "response_a", "response_b").is_not_null())
    criterion = pl.coalesce("criterion", "criterion_id")
    given = pl.col("scale").replace(names) if names else pl.col("scale")
    if names and cases["scale"].null_count():
        # A scale may be written once for its criterion.
        given = given.fill_null(pl.when(given.min() == given.max()).then(given.min()).over(criterion))
    scales = cases.select(
        scale=pl.coalesce(
            given,
            pl.lit(stated and str(Scale.parse(stated)), pl.String),
            pl.when(is_pair).then(pl.lit(str(PAIR))),
        )
    ).to_series()
    if not scales.null_count():
        return scales, False
    about = cases.select("item", criterion=criterion)
    open_rows = rows.select("case", "verdict", "label").filter(scales.gather(rows["case"]).is_null())
    inferred = infer_scales(open_rows.hstack(about[open_rows["case"]]))
    return scales.scatter(open_rows["case"], inferred), True


def _read(rows: pl.DataFrame, column: str) -> pl.Series:
    """That column's values on each row's scale, speaking of the table's a and b; null where unreadable."""
    value = read_by_scale(rows, column)
    if row := first_row(rows, rows[FLIPPED] & (rows["scale"] != str(PAIR)) & value.is_not_null()):
        raise InputError(
            f"{location(row)}: this pair comes the other way round elsewhere, and a {column} on the scale "
            f"{row['scale']} cannot be mirrored. Map its values to a, b and tie with {option('values')} "
            f"and use {option('scale', 'pair')}, or list each pair one way round."
        )
    return (0.0 - value).zip_with(rows[FLIPPED], value)


def _unknown_words(rows: pl.DataFrame, *columns: str) -> list[str]:
    """Return each spelling in those columns that its row's scale lacks, once, the most common first."""
    words: dict[str, str] = {}
    for column in columns:
        cells = rows[column].filter(read_by_scale(rows, column).is_null()).drop_nulls()
        counts = cells.alias("word").value_counts().sort("count", "word", descending=[True, False])
        for word in counts["word"].head(1000):
            words.setdefault(tidy(word), " ".join(word.split()))
    return list(words.values())


def _how_to_map(words: list[str], scale: Scale) -> str:
    """Advice that names every unknown word and leaves its meaning to the user."""
    if len(words) > _MOST_WORDS or any(len(word) > 60 for word in words):
        return f"Unknown are {listed(words, 5)}. Map each with {option('values')}, or set {option('scale')}."
    meanings = {"pair": "a, b, tie", "numeric": "a number", "binary": "met, unmet, a number"}[scale.kind]
    mapping = option("values", dict.fromkeys(words, "VALUE"))
    advice = f"Say what each means with {mapping}, where VALUE is {meanings} or null"
    has_numbers = any(as_number(word) is not None for word in words)
    return advice + (f", or set the scale with {option('scale')}." if has_numbers else ".")


def _unknown(row: Mapping[str, Any], column: str, rows: pl.DataFrame, more: str = "") -> InputError:
    """The error for a value that cannot be read. It asks about the verdicts and the labels at once."""
    scale, words = Scale.parse(row["scale"]), _unknown_words(rows, "label", "verdict")
    if len(words) > _MOST_WORDS:
        words = _unknown_words(rows, column)
    advice = _how_to_map(words, scale)
    if len(words) == 1 and (rows[column] == row[column]).sum() == 1:
        advice += f" To leave this one out: {option('values', {words[0]: 'null'})}."
    return AmbiguousInputError(
        f"{location(row)}: {column} {quoted(row[column])} is not {scale.expects}{more}. "
        f"{advice} If it is the wrong column, use {option('columns', {column: 'NAME'})}.",
        row[FILE],
        words=words if len(words) <= _MOST_WORDS else (),
    )


def without_stray_labels(rows: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Leave out the odd number that lies outside an inferred scale, with a warning. More are an error."""
    labels = rows["label"]
    if labels.null_count() == rows.height:
        return rows, []
    is_number = labels.cast(pl.Float64, strict=False).is_not_null() & (rows["scale"] != str(PAIR))
    is_stray = is_number & read_by_scale(rows, "label").is_null()
    if not 0 < 20 * is_stray.sum() <= labels.count():
        return rows, []
    stray = rows.filter(is_stray)
    warning = (
        f"Left out {counted(stray.height, 'label')} outside the inferred scale {stray['scale'][0]}: "
        f"{listed(stray['label'].unique(maintain_order=True), 5)} in {list_locations(stray)}. "
        f"Correct the file, or set the scale with {option('scale')}."
    )
    return rows.with_columns(label=pl.when(~is_stray).then("label")), [warning]


def read_labels(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows that hold a label, with `label` and `label_probability` as numbers."""
    everything, rows = rows, rows.filter(pl.col("label").is_not_null())
    label = _read(rows, "label")
    if row := first_row(rows, label.is_null()):
        raise _unknown(row, "label", everything)
    chance = rows["label_probability"].cast(pl.Float64, strict=False)
    is_chance = ((chance > 0) & (chance <= 1)).fill_null(False)
    if row := first_row(rows, rows["label_probability"].is_not_null() & ~is_chance):
        raise InputError(
            f"{location(row)}: label_probability {quoted(row['label_probability'])} is not above 0 and at "
            "most 1. Give the chance that the row was picked for labelling, or leave the cell empty."
        )
    return rows.with_columns(label=label, label_probability=chance)


def read_verdicts(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows that hold a verdict, with it as a number or a counted null, and with the rest of its key."""
    rows = _without_false_errors(rows if rows[IS_VERDICT].all() else rows.filter(IS_VERDICT))
    text, value = pl.col("verdict"), _read(rows, "verdict")
    cause = (
        pl.when(text.is_null())
        .then(pl.lit(str(Null.MISSING)))
        .when(text.cast(pl.Float64, strict=False).is_not_null())
        .then(f"{Null.OUT_OF_SCALE}: " + text)
        .otherwise(f"{Null.UNREADABLE}: " + text)
    )
    return rows.with_columns(
        spelled=text,
        verdict=value,
        error=pl.col("error").fill_null(pl.when(value.is_null()).then(cause)),
        judge=pl.col("judge").fill_null(RECORDED),
        trial=_trials(rows["trial"]),
        order=_orders(rows),
    )


def require_readable(verdicts: pl.DataFrame, rows: pl.DataFrame) -> None:
    """Refuse a file that has verdicts, of which not one could be read. `rows` are all rows, as spelled."""
    unread = pl.col("spelled").is_not_null() & pl.col("verdict").is_null().all().over(FILE)
    if row := first_row(verdicts, unread):
        raise _unknown(row | {"verdict": row["spelled"]}, "verdict", rows, ", nor is any other in the file")


def unknown_word_warnings(verdicts: pl.DataFrame) -> Iterator[str]:
    """A word that keeps coming is a grade. As a null it would leave the score to the other grades."""
    spelled = pl.col("spelled")
    is_word = spelled.cast(pl.Float64, strict=False).is_null() & (spelled.str.len_chars() <= 30)
    unread = verdicts.filter(pl.col("verdict").is_null() & is_word)
    if unread["spelled"].is_duplicated().any() or 10 * unread.height > verdicts.height:
        advice = _how_to_map(_unknown_words(unread, "spelled"), Scale.parse(unread["scale"][0]))
        yield (
            f"{unread.height:,} of {verdicts.height:,} verdicts are unknown words, and count as null: "
            f"{list_locations(unread)}. {advice}{pointer_to_init(unread[FILE][0])}"
        )


def _trials(trials: pl.Series) -> pl.Series:
    numbers = trials.cast(pl.Int64, strict=False)
    named = numbers.null_count() > trials.null_count()
    return (trials.rank("dense").cast(pl.Int64) if named else numbers).fill_null(0)


def _orders(rows: pl.DataFrame) -> pl.Expr:
    order = pl.col("order").str.to_lowercase().fill_null("ab")
    is_pair = pl.col("scale") == str(PAIR)
    if row := first_row(rows, is_pair & ~order.is_in(["ab", "ba"])):
        raise InputError(
            f"{location(row)}: order {quoted(row['order'])} is not ab or ba. "
            "Write ab where the judge saw a first."
        )
    return pl.when(is_pair).then(pl.when(FLIPPED).then(order.str.reverse()).otherwise(order))


def read_weights(rows: pl.DataFrame) -> pl.DataFrame:
    weight = rows["weight"].str.replace("−", "-").cast(pl.Float64, strict=False)
    if row := first_row(rows, rows["weight"].is_not_null() & ~weight.is_finite().fill_null(False)):
        raise InputError(
            f"{location(row)}: weight {quoted(row['weight'])} is not a finite number. "
            "Give a number, negative for a penalty."
        )
    if (weight == 0).all() and not weight.null_count():
        raise InputError(
            f"{location(rows.row(0, named=True))}: this weight and all others are zero, so no response can "
            "have a score. Give at least one criterion a positive weight, or remove the column."
        )
    return rows.with_columns(weight=weight)
