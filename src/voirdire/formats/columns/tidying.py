"""Cells as people type them: stray spaces, merged cells, decimal commas, a winner given by name."""

import re
import unicodedata
from collections.abc import Mapping

import polars as pl

from voirdire.formats.columns.mapping import ColumnMapper
from voirdire.formats.containers.raw import RawTable
from voirdire.spelling import option
from voirdire.table import schema
from voirdire.table.cells import map_distinct, safe_name
from voirdire.table.questions import AmbiguousInputError
from voirdire.table.scale import BINARY_WORDS, PAIR, PAIR_WORDS, as_number, tidy
from voirdire.table.schema import ROW
from voirdire.table.text import fewer_repeats
from voirdire.table.traits import traits_text
from voirdire.text import listed

_FREE_TEXT = {*schema.ALTERABLE, *schema.COUNTERFACTUALS, "rationale"}
_NAMES = {*schema.CASE_KEY, "criterion", "category", "judge", "annotator"}
_HALF_WIDTH = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}
_SHORT = 60
_TYPED = ("system", "criterion", "category", "judge", "annotator")
_IDS = ("item", "response_id", "criterion_id", "annotator")
_FEW_NAMES = 100
_COMMA_NUMBER = r"^[-+−]?[0-9]*,[0-9]+$"
_MAYBE_THOUSANDS = r"^[-+−]?[1-9][0-9]{0,2},[0-9]{3}$"


def trim(raw: RawTable) -> None:
    """Take the spaces off the column names, and drop the rows that hold nothing."""
    names = [name if name == ROW else safe_name(name.strip()) for name in raw.frame.columns]
    if len(set(names)) == len(names):
        raw.frame = pl.DataFrame(dict(zip(names, raw.frame, strict=True)))
    if raw.columns and (empty := raw.frame.select(pl.all_horizontal(pl.exclude(ROW).is_null()))[:, 0]).any():
        raw.frame = raw.frame.filter(~empty)


def fill_merged(mapper: ColumnMapper) -> None:
    """Merged cells, and lists that name the item only once, leave it blank on the rows below."""
    raw = mapper.raw
    owners = raw.present("item", "prompt")
    if not owners or not raw.is_grid or not mapper.has("criterion", "criterion_id", "system", "response"):
        return
    continued = raw.frame.select(pl.all_horizontal(pl.col(owners).is_null())).to_series()
    if not continued.any() or continued[0]:
        return
    inner = raw.present("system", "response_id", *schema.RESPONSE_TEXTS)
    for names in ([*owners, *raw.present("reference")], inner):
        if names:
            blank = continued & raw.frame.select(pl.all_horizontal(pl.col(names).is_null())).to_series()
            above = pl.when(~blank).then(pl.int_range(pl.len())).forward_fill()
            raw.assign(pl.col(names).gather(above))
    first = raw.frame[ROW].filter(continued)[0]
    raw.note(
        f"the {' and '.join(owners)} of {continued.sum():,} row(s), first row {first}, "
        "is blank, as under merged cells, and was taken from the row above."
    )


def fill_responses(mapper: ColumnMapper) -> None:
    """A response that is written once, on the first of its criteria's rows, is about the others too."""
    raw, frame = mapper.raw, mapper.raw.frame
    items, criteria = raw.present("item", "prompt"), raw.present("criterion", "criterion_id")
    if not (raw.is_grid and items and criteria and mapper.has("response") and frame["response"].has_nulls()):
        return
    owners = raw.present(items[0], "system", "response_id")
    response = pl.col("response")
    is_once = (response.count() == 1) & response.first().is_not_null() & pl.struct(criteria).is_unique().all()
    blank = frame.select(is_once.over(owners) & response.is_null()).to_series()
    if blank.any():
        raw.assign(pl.when(blank).then(response.first().over(owners)).otherwise(response))
        raw.note(
            f"the response of {blank.sum():,} row(s), first row {frame[ROW].filter(blank)[0]}, is blank, "
            "and was taken from the row of its first criterion."
        )


def numbered_sides(mapper: ColumnMapper) -> None:
    """Beside response_1 and response_2, the winner 1 is a. With a 0 about, 1 could be either side."""
    raw = mapper.raw
    if not any(mapper.renamed.get(side, "").endswith("1") for side in ("response_a", "system_a")):
        return
    names = raw.present("verdict", "label")
    numbers = {as_number(cell) for name in names for cell in raw.frame[name].drop_nulls().unique()} - {None}
    if numbers == {1, 2} and not mapper.values and not mapper.has("scale"):
        raw.assign(pl.col(names).replace({"1": "a", "1.0": "a", "2": "b", "2.0": "b"}))
        raw.note("read the winner 1 as a and 2 as b.")


def finish(raw: RawTable, values: Mapping[str, str], is_canonical: bool) -> None:
    """The last step, once the columns have the table's names."""
    raw.frame = pl.DataFrame([cells if cells.name == ROW else _cleaned(cells) for cells in raw.frame])
    for name in raw.columns:
        if name in ("verdict", "label", "weight", "label_probability"):
            raw.assign(_with_points(raw, _undecorated(raw.frame[name]), values))
        elif name in _NAMES and not is_canonical:
            raw.assign(_one_case(raw, _one_spelling(raw.frame[name])))
    if not is_canonical and {"system_a", "system_b"} <= set(raw.columns):
        raw.assign(_sides(raw, name, values) for name in raw.present("verdict", "label"))
    if schema.TRAITS in raw.columns:
        raw.assign(map_distinct(raw.frame[schema.TRAITS], lambda cell: traits_text(cell) or cell))


def _cleaned(cells: pl.Series) -> pl.Series:
    """Free text keeps its spaces. An empty response is an answer; any other empty cell is no value."""
    if cells.name in schema.RESPONSE_TEXTS:
        return cells
    is_text = cells.name in _FREE_TEXT or (cells.str.len_bytes() > _SHORT).any()
    few = cells if is_text else fewer_repeats(cells)
    if not is_text and few.str.contains(r"^\s|\s$").any() and not few.str.contains("\n").any():
        cells = cells.str.strip_chars()
    return cells.replace("", None) if (cells == "").any() else cells


def _one_spelling(cells: pl.Series) -> pl.Series:
    """Accents as one character, and whole ids without the .0 that pandas gives a column with gaps."""
    few = fewer_repeats(cells)
    if cells.name in _IDS and few.str.contains(r"^[0-9]+\.0$").all():
        return cells.str.strip_suffix(".0")
    return cells.str.normalize("NFC") if few.str.contains(r"\p{M}").any() else cells


def _one_case(raw: RawTable, cells: pl.Series) -> pl.Series:
    """`GPT-4` and `gpt-4` as one system. Ids, and the many criteria of per-item rubrics, stay as they are."""
    if cells.name not in _TYPED or fewer_repeats(cells).n_unique() > _FEW_NAMES:
        return cells
    spellings: dict[str, str] = {}
    counted = cells.drop_nulls().alias("name").value_counts().sort("count", "name", descending=[True, False])
    changes = {name: spellings.setdefault(fold_name(name), name) for name in counted["name"]}
    changes = {old: new for old, new in changes.items() if old.strip() != new.strip()}
    if not changes:
        return cells
    old, new = next(iter(changes.items()))
    raw.note(
        f"{cells.name} names that differ only in letter case, spaces or a full stop are one, "
        f"as {listed([old, new])}."
    )
    return cells.replace(changes)


def fold_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".")


def _undecorated(cells: pl.Series) -> pl.Series:
    """`Pass.`, `**4**`, `80%` and full-width letters as the values that they plainly are."""
    changes = {}
    for cell in cells.filter(cells.str.contains(r"[^ -~]|[.*%]$")).unique():
        bare = re.sub(r"\x1b\[[0-9;]*m", "", cell.translate(_HALF_WIDTH)).rstrip(".").strip("*\0 ")
        if cells.name in ("verdict", "label"):
            bare = bare.removesuffix("%").rstrip()
        if bare != cell and (tidy(bare) in BINARY_WORDS | PAIR_WORDS or as_number(bare) is not None):
            changes[cell] = bare
    return cells.replace(changes) if changes else cells


def _with_points(raw: RawTable, cells: pl.Series, values: Mapping[str, str]) -> pl.Series:
    """Decimal commas as points."""
    has_comma = (cells.str.contains(_COMMA_NUMBER) & ~cells.is_in(list(values))).fill_null(False)
    if not has_comma.any():
        return cells
    if not raw.decimal_comma and cells.filter(has_comma).str.contains(_MAYBE_THOUSANDS).all():
        at = has_comma.arg_true()[0]
        raise raw.error(
            f'{cells.name} "{cells[at]}" could have a decimal comma or a thousands separator. '
            f"Write it as {cells[at].replace(',', '.')} or as {cells[at].replace(',', '')}.",
            raw.frame[ROW][at],
        )
    return cells.str.replace(",", ".", literal=True).zip_with(has_comma, cells).alias(cells.name)


def _sides(raw: RawTable, name: str, values: Mapping[str, str]) -> pl.Expr:
    """A winner that is given by its system's name, as a or b."""
    value, rivals = pl.col(name), pl.col("system_a") != pl.col("system_b")
    a, b = (pl.when(rivals & (value == pl.col(f"system_{side}"))).then(pl.lit(side)) for side in "ab")
    winners = raw.frame.select(value=value, by_name=pl.coalesce(a, b)).drop_nulls("value").unique()
    mapped = {tidy(theirs): ours for theirs, ours in values.items()}
    # Systems that are called A and B, or 1 and 2, read as sides too.
    unclear = sorted(
        word
        for word in winners.drop_nulls()["value"].unique()
        if (PAIR.read(word) or as_number(word) is not None) and mapped.get(tidy(word)) != schema.BY_NAME
    )
    is_open = [word for word in unclear if tidy(word) not in mapped and PAIR.read(word)]
    if is_open and _are_names(raw, name, winners, is_open):
        unclear = [word for word in unclear if word not in is_open]
    return pl.when(value.is_in(unclear)).then(value).otherwise(pl.coalesce(a, b, value)).alias(name)


def _are_names(raw: RawTable, name: str, winners: pl.DataFrame, words: list[str]) -> bool:
    """Whether those winners, each both a side and a system, are meant as systems."""
    rows = winners.rows()
    if all(PAIR.read(word) == PAIR.read(side) for word, side in rows if side and word in words):
        return False
    are_names = any(side and not PAIR.read(word) for word, side in rows)
    are_sides = any(side is None and PAIR.read(word) for word, side in rows)
    if are_names != are_sides:
        if are_names:
            raw.note(f"read {listed(words)} as the names of the systems that won, and not as sides.")
        return are_names
    as_names = dict.fromkeys(words, schema.BY_NAME)
    as_sides = {word: PAIR.show(PAIR.read(word)) for word in words}
    raise AmbiguousInputError(
        f"{raw.name}: the {name}s {listed(words)} could each name the system that won, or its side. For "
        f"systems, use {option('values', as_names)}; for sides, {option('values', as_sides)}.",
        raw.name,
        [{"values": as_names}, {"values": as_sides}],
    )
