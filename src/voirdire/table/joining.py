"""Join inputs that identify their cases by different columns, and turn each pair one way round."""

from collections.abc import Sequence
from itertools import permutations

import polars as pl

from voirdire.errors import InputError
from voirdire.table import schema
from voirdire.table.source import (
    DEFINES_CASE,
    FILE,
    FLIPPED,
    HASHES,
    KeyedRows,
    KeyOrigin,
    first_row,
    location,
)
from voirdire.text import quoted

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
        origins = sorted((one.origins[key], other.origins[key]))
        if origins[0] is KeyOrigin.GIVEN:
            common.append(key)
        elif one.holds(text) and other.holds(text):
            common.append(text)
        elif (
            origins[0]
            and origins[1] is KeyOrigin.GIVEN
            and one.rows[key].is_in(other.rows[key].implode()).any()
        ):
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
    found = (
        keys[1]
        .select(_ON)
        .with_row_index("_at")
        .join(offered, on=_ON, how="left", maintain_order="left_right")
    )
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
    found = keys[1].join(offered, on=_ON, how="left", maintain_order="left")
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
    if (
        target.origins["item"] is donor.origins["item"] is KeyOrigin.POSITION
        and not target.rows[DEFINES_CASE].any()
    ):
        wanted.append("item")
    if not wanted or (keys := _keys(target, donor)) is None:
        return
    offered = keys[1].hstack(donor.rows.select(*wanted, FILE)).unique([_ON, *wanted], maintain_order=True)
    if target.origins["criterion_id"] is KeyOrigin.NONE and "criterion_id" in wanted:
        # A value on no criterion is about the response as a whole.
        overall = pl.col("criterion_id").str.to_lowercase() == schema.OVERALL
        offered = offered.filter(overall | ~overall.any().over(_ON))
    several = offered.filter(pl.col(_ON).is_duplicated())
    if target.has_values and (row := first_row(target.rows, keys[0][_ON].is_in(several[_ON].implode()))):
        at = keys[0].filter(pl.col(_ON).is_in(several[_ON].implode()))[_ON][0]
        raise _ambiguous(location(row), several.filter(pl.col(_ON) == at), wanted)
    found = keys[0].join(offered.filter(pl.col(_ON).is_unique()), on=_ON, how="left", maintain_order="left")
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
