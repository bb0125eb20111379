"""Give rows their default ids, join inputs that identify cases differently, and turn pairs one way round."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import permutations

import polars as pl

from voirdire.errors import InputError
from voirdire.table import schema
from voirdire.table.schema import ROW
from voirdire.table.source import DEFINES_CASE, FILE, FLIPPED, IS_VERDICT, Source, first_row, location
from voirdire.table.text import fewer_repeats, id_of_hashes, interned, text_hashes
from voirdire.text import quoted

# Rows are matched on a long text's hash.
HASHES = {text: f"_{text}" for text in ("prompt", *schema.RESPONSE_TEXTS)}

_FREE_TEXT = (*schema.ALTERABLE, *schema.COUNTERFACTUALS)
_VERBATIM = {*_FREE_TEXT, "rationale"} - {"criterion"}
_RESERVED = ("case", "cluster", "annotators")


class KeyOrigin(IntEnum):
    """Where a key column's values come from. Where two files differ, the higher one names the case."""

    NONE = 0
    POSITION = 1
    TEXT = 2
    GIVEN = 3


@dataclass
class KeyedRows:
    """The rows of one or more sources that identify their cases in the same way."""

    rows: pl.DataFrame
    origins: dict[str, KeyOrigin]

    @property
    def has_values(self) -> bool:
        return any(self.holds(column) for column in ("verdict", "label")) or self.rows[IS_VERDICT].any()

    def holds(self, column: str) -> bool:
        return schema.has_values(self.rows, column)


def prepare(source: Source, files: pl.Enum, prefix: str) -> tuple[KeyedRows, pl.DataFrame]:
    """The source's ordinary rows, and its probe rows. `prefix` starts the ids of items named by position."""
    rows = _normalized(source, files)
    is_probe = rows["probe"].is_not_null()
    probes = rows.filter(is_probe)
    part = KeyedRows(rows.filter(~is_probe) if probes.height else rows, {})
    part.rows = part.rows.with_columns(
        text_hashes(part.rows[text]).alias(name) for text, name in HASHES.items() if part.holds(text)
    )
    part.origins = {key: KeyOrigin.GIVEN if part.holds(key) else KeyOrigin.NONE for key in schema.CASE_KEY}
    _name_items(part, prefix)
    hashes = (part.rows[HASHES[text] if part.holds(text) else text] for text in schema.RESPONSE_TEXTS)
    _default(part, "response_id", id_of_hashes(*hashes))
    _default(part, "criterion_id", part.rows["criterion"])
    return part, probes


def _normalized(source: Source, files: pl.Enum) -> pl.DataFrame:
    rows = source.frame.rename({name: f"{name}_" for name in _RESERVED}, strict=False)
    if ROW not in rows.columns:
        rows = rows.with_row_index(ROW, offset=1)
    given = schema.present(rows, *schema.COLUMNS)
    rows = rows.with_columns(pl.col(given).cast(pl.String))
    untidy = [
        c for c in given if c not in _VERBATIM and fewer_repeats(rows[c]).str.contains(r"^\s|\s$|^$").any()
    ]
    rows = rows.with_columns(pl.col(untidy).str.strip_chars().replace("", None))
    rows = rows.with_columns(interned(rows[column]) for column in _FREE_TEXT if column in given)
    is_filled = [pl.col(column).is_not_null() for column in ("verdict", "error", "judge") if column in given]
    if "verdict" not in given or source.labels_only:
        is_verdict = pl.lit(False)
    else:
        # With a judge column, a row without one holds only a label or an ungraded case.
        is_verdict = pl.any_horizontal(is_filled) if "judge" in given else pl.lit(True)
    absent = [c for c in (*schema.CASE_KEY, *schema.RESPONSE_TEXTS, "criterion", "probe") if c not in given]
    nulls = pl.Series(dtype=pl.String).clear(rows.height)
    return rows.with_columns(
        *(nulls.alias(column) for column in absent),
        pl.col(ROW).cast(pl.Int64),
        pl.lit(source.name, files).alias(FILE),
        is_verdict.alias(IS_VERDICT),
        pl.lit(not source.labels_only).alias(DEFINES_CASE),
        pl.lit(False).alias(FLIPPED),
    )


def _name_items(part: KeyedRows, prefix: str) -> None:
    if part.holds(HASHES["prompt"]):
        _default(part, "item", part.rows[HASHES["prompt"]])
    if part.origins["item"] is KeyOrigin.NONE:
        part.rows = part.rows.with_columns(item=prefix + pl.col(ROW).rank("dense").cast(pl.String))
        part.origins["item"] = KeyOrigin.POSITION
    elif row := first_row(part.rows, pl.col("item").is_null()):
        column = "item" if part.origins["item"] is KeyOrigin.GIVEN else "prompt"
        raise InputError(
            f"{location(row)}: the {column} is empty, so the row belongs to no item. "
            "Fill it in on every row (merged cells leave it empty), or remove the row."
        )


def _default(part: KeyedRows, key: str, values: pl.Series) -> None:
    if values.null_count() < values.len():
        part.rows = part.rows.with_columns(
            pl.col(key).fill_null(values) if part.holds(key) else values.alias(key)
        )
        part.origins[key] = max(part.origins[key], KeyOrigin.TEXT)


_SIDES = (
    ("system_a", "system_b"),
    (HASHES["response_a"], HASHES["response_b"]),
    ("response_a", "response_b"),
)
_NAMING_SIDES = _SIDES[:2]


def _side_names(columns: Sequence[tuple[str, str]]) -> tuple[pl.Expr, pl.Expr]:
    """A name for side a and one for side b, from the first of those column pairs that tells them apart."""
    a, b = (
        pl.coalesce(
            *(pl.when(pl.col(two[0]).ne_missing(pl.col(two[1]))).then(two[side]) for two in columns),
            pl.lit(""),
        )
        for side in (0, 1)
    )
    return a, b


def _flipped(rows: pl.DataFrame, where: pl.Series) -> pl.DataFrame:
    """`rows`, with a and b exchanged on those rows."""
    if not where.any():
        return rows
    present = [two for two in _SIDES if set(two) <= set(rows.columns)]
    return rows.with_columns(
        *(
            rows[other].zip_with(where, rows[one]).alias(one)
            for a, b in present
            for one, other in ((a, b), (b, a))
        ),
        pl.col(FLIPPED) ^ where,
    )


def _oriented(rows: pl.DataFrame) -> pl.DataFrame:
    """`rows`, with each pair the way round in which it first appears."""
    columns = [two for two in _NAMING_SIDES if set(two) <= set(rows.columns)]
    if all(rows[column].null_count() == rows.height for two in columns for column in two):
        return rows
    a, b = _side_names(columns)
    named = rows.select("item", "response_id", a=a, low=pl.min_horizontal(a, b), high=pl.max_horizontal(a, b))
    lead = pl.col("a").first().over("item", "response_id", "low", "high")
    return _flipped(rows, named.select(pl.col("a") != lead).to_series())


# Each id column, and the text that can stand in for it.
_TEXT_OF = {"item": HASHES["prompt"], "response_id": HASHES["response"], "criterion_id": "criterion"}
_PLAIN = {"criterion_id": "criterion", "response_id": "response"}
_ON = "_on"
_SIDE = "_side"


def combine(parts: Sequence[KeyedRows]) -> pl.DataFrame:
    """All rows in one frame, in which rows about the same case have the same key and orientation."""
    alike: dict[object, list[KeyedRows]] = {}
    for part in parts:
        texts = tuple(part.holds(column) for column in (*HASHES.values(), "criterion"))
        kind = (tuple(part.origins.values()), texts, part.has_values, part.rows[DEFINES_CASE].any())
        alike.setdefault(kind, []).append(part)
    groups = [
        KeyedRows(
            _oriented(pl.concat([part.rows for part in same], how="diagonal_relaxed")), dict(same[0].origins)
        )
        for same in alike.values()
    ]
    if len(groups) == 1:
        return groups[0].rows
    for rubrics, responses in permutations(groups, 2):
        if _is_rubrics(rubrics) and not responses.has_values and not responses.holds("criterion_id"):
            _join_criteria(rubrics, responses)
    for target, donor in permutations(groups, 2):
        if target.rows.height and not target.has_values and _better_keys(target, donor, KeyOrigin.NONE):
            _join_context(target, donor)
    for target, donor in permutations(groups, 2):
        if target.rows.height and donor.rows.height:
            _adopt_keys(target, donor)
    groups.sort(key=lambda group: not group.rows[DEFINES_CASE].any())
    return _oriented(pl.concat([group.rows for group in groups], how="diagonal_relaxed"))


def _better_keys(target: KeyedRows, donor: KeyedRows, at_most: KeyOrigin = KeyOrigin.TEXT) -> list[str]:
    """Return the key columns for which the donor's values have a better origin than the target's."""
    return [
        key for key, origin in target.origins.items() if origin < donor.origins[key] and origin <= at_most
    ]


def _common(one: KeyedRows, other: KeyedRows) -> list[str]:
    """The identifying columns that both have, a pair's sides aside."""
    common = ["system"] if one.holds("system") and other.holds("system") else []
    for key, text in _TEXT_OF.items():
        low, high = sorted((one.origins[key], other.origins[key]))
        if low is KeyOrigin.GIVEN:
            common.append(key)
        elif one.holds(text) and other.holds(text):
            common.append(text)
        elif low and high is KeyOrigin.GIVEN and one.rows[key].is_in(other.rows[key].implode()).any():
            # One file spells out the ids that loading gave to the other, as a saved labels file does.
            common.append(key)
    return common


def _keys(one: KeyedRows, other: KeyedRows) -> tuple[pl.DataFrame, pl.DataFrame] | None:
    """For the rows of each: what they are matched on, and the name of side a. None if nothing is common."""
    common = [pl.col(column) for column in _common(one, other)]
    sides = [two for two in _NAMING_SIDES if all(part.holds(c) for part in (one, other) for c in two)]
    for a, b in sides:
        common += [pl.min_horizontal(a, b), pl.max_horizontal(a, b)]
    if not common:
        return None
    on = pl.concat_str([column.fill_null("") for column in common], separator="\0").alias(_ON)
    side = _side_names(sides)[0].alias(_SIDE)
    return one.rows.select(on, side), other.rows.select(on, side)


def _is_rubrics(part: KeyedRows) -> bool:
    about_responses = any(map(part.holds, ("system", "system_a", "response_id")))
    return part.holds("criterion_id") and not about_responses and not part.has_values


def _join_criteria(rubrics: KeyedRows, responses: KeyedRows) -> None:
    """Give each response a row for each of its item's criteria, which another file lists."""
    if (keys := _keys(rubrics, responses)) is None:
        return
    borrowed = [c for c in rubrics.rows.columns if rubrics.holds(c) and not responses.holds(c)]
    if rubrics.origins["item"] > responses.origins["item"]:
        borrowed.append("item")
    offered = keys[0].select(_ON).hstack(rubrics.rows.select(borrowed))
    asked = keys[1].select(_ON).with_row_index("_at")
    found = asked.join(offered, on=_ON, how="left", maintain_order="left_right")
    if not found["criterion_id"].is_not_null().any():
        return
    rows = responses.rows[found["_at"]]
    responses.rows = rows.with_columns(
        found[c].fill_null(rows[c]) if c == "item" else found[c] for c in borrowed
    )
    responses.origins |= {key: rubrics.origins[key] for key in borrowed if key in responses.origins}
    rubrics.rows = rubrics.rows.filter(~keys[0][_ON].is_in(keys[1][_ON].implode()))


def _join_context(context: KeyedRows, other: KeyedRows) -> None:
    """Copy the columns of a coarser, ungraded file, such as one of responses, to the matching rows."""
    if (keys := _keys(context, other)) is None:
        return
    borrowed = [c for c in context.rows.columns if context.holds(c) and not other.holds(c)]
    offered = keys[0].hstack(context.rows.select(borrowed)).with_columns(_owned=context.rows[DEFINES_CASE])
    offered = offered.filter(pl.col(_ON).is_unique())
    found = schema.looked_up(keys[1], offered, _ON)
    if not found["_owned"].is_not_null().any():
        return
    rows = _flipped(other.rows, (found[_SIDE] != found[f"{_SIDE}_right"]).fill_null(False))
    other.rows = rows.with_columns(
        *found.select(borrowed), pl.col(DEFINES_CASE) | found["_owned"].fill_null(False)
    )
    other.origins |= {key: context.origins[key] for key in borrowed if key in other.origins}
    used = found.filter(pl.col("_owned").is_not_null())[_ON]
    context.rows = context.rows.filter(~keys[0][_ON].is_in(used.implode()))


def _adopt_keys(target: KeyedRows, donor: KeyedRows) -> None:
    """Give the target's rows the key of the one case of the donor that each of them matches."""
    wanted = _better_keys(target, donor)
    by_position = target.origins["item"] is donor.origins["item"] is KeyOrigin.POSITION
    if by_position and not target.rows[DEFINES_CASE].any():
        wanted.append("item")
    if not wanted or (keys := _keys(target, donor)) is None:
        return
    offered = keys[1].hstack(donor.rows.select(*wanted, FILE)).unique([_ON, *wanted], maintain_order=True)
    if target.origins["criterion_id"] is KeyOrigin.NONE and "criterion_id" in wanted:
        # A value on no criterion is about the response as a whole.
        overall = pl.col("criterion_id").str.to_lowercase() == schema.OVERALL
        offered = offered.filter(overall | ~overall.any().over(_ON))
    is_ambiguous = keys[0][_ON].is_in(offered.filter(pl.col(_ON).is_duplicated())[_ON].implode())
    if target.has_values and (row := first_row(target.rows, is_ambiguous)):
        at = keys[0][_ON].filter(is_ambiguous)[0]
        raise _ambiguous(location(row), offered.filter(pl.col(_ON) == at), wanted)
    found = schema.looked_up(keys[0], offered.filter(pl.col(_ON).is_unique()), _ON)
    rows = _flipped(target.rows, (found[_SIDE] != found[f"{_SIDE}_right"]).fill_null(False))
    target.rows = rows.with_columns(found[key].fill_null(rows[key]) for key in wanted)


def _ambiguous(where: str, matches: pl.DataFrame, wanted: list[str]) -> InputError:
    key = next(key for key in wanted if matches[key].n_unique() > 1)
    name = _PLAIN.get(key, key)
    column = key if key == name else f"{name} or {key}"
    examples = " and ".join(quoted(value, 30) for value in matches[key].unique(maintain_order=True).head(2))
    return InputError(
        f"{where}: it matches {matches.height} cases of {matches[FILE][0]}, which differ in {name} "
        f"({examples}). Add a {column} column that says which one it is about."
    )
