"""`--rubric`: criteria for the rows that have none, and weights and texts for the rows that name one."""

from dataclasses import replace

import polars as pl

from voirdire.errors import InputError
from voirdire.spelling import option
from voirdire.table import schema
from voirdire.table.scale import Scale, as_number
from voirdire.table.source import Source
from voirdire.table.text import text_hashes
from voirdire.text import listed, quoted

_AT = "_at"
_LINE = "_line"
_REWORDED = "_reworded"
_OF_A_VALUE = (*schema.VERDICT_COLUMNS, "label", "annotator", "label_probability")
_DETAILS = ("weight", "category", "scale", "path", schema.TRAITS)


def apply_rubric(source: Source, lines: pl.DataFrame, rubric: str) -> tuple[Source, list[str]]:
    """Return the source with the rubric's criteria, and warnings. `lines` is `Rubric.to_frame()`."""
    lines = schema.conform(lines.cast(pl.String), schema.of_text("replaces")).with_row_index(_LINE)
    frame = source.frame.with_row_index(_AT)
    absent = [name for name in ("criterion", "criterion_id") if name not in frame.columns]
    frame = frame.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)
    frame = frame.with_columns(_item=_items(frame, lines))
    is_bare = pl.col("criterion").is_null() & pl.col("criterion_id").is_null()
    named, bare = frame.filter(~is_bare), frame.filter(is_bare)
    named, unknown, conflicts = _filled(named, lines)
    warnings = [f"{source.name} and {rubric} differ: {conflict}" for conflict in conflicts]
    named = _without_outdated_verdicts(named, f"{source.name}: {rubric}", warnings)
    if unknown:
        warnings.append(f"{source.name}: {rubric} does not have the criteria {listed(unknown, 5)}.")
    if bare.height and not source.labels_only:
        bare = _expanded(bare, lines, source.name, rubric, warnings)
        source = replace(source, notes=[*source.notes, f"{source.name}: the criteria come from {rubric}."])
    parts = [part for part in (named, bare) if part.height]
    rows = pl.concat(parts, how="diagonal_relaxed").sort(_AT, maintain_order=True) if parts else frame
    return replace(source, frame=rows.drop(_AT, "_item")), warnings


def _items(frame: pl.DataFrame, lines: pl.DataFrame) -> pl.Series:
    """Each row's item as the rubric knows it: by its id, or by the hash of its prompt."""
    known = lines["item"].drop_nulls().implode()
    options = [pl.repeat(None, frame.height, dtype=pl.String, eager=True)]
    if lines["item"].null_count() < lines.height:
        if "item" in frame.columns:
            options.append(frame["item"].cast(pl.String).str.strip_chars())
        if "prompt" in frame.columns:
            options.append(text_hashes(frame["prompt"]))
        elif "item" not in frame.columns and schema.ROW in frame.columns:
            options.append(frame[schema.ROW].rank("dense").cast(pl.String))
    return pl.select(pl.coalesce(pl.when(items.is_in(known)).then(items) for items in options)).to_series()


def _key(name: str) -> pl.Expr:
    text = pl.col(name).cast(pl.String).str.normalize("NFC")
    return text.str.to_lowercase().str.replace_all(r"[\s_]+", " ").str.strip_chars()


def _filled(rows: pl.DataFrame, lines: pl.DataFrame) -> tuple[pl.DataFrame, list[str], list[str]]:
    """The rows with what the rubric says of their criteria, the criteria that it lacks, and conflicts."""
    asked = rows.select("_item", "criterion", "criterion_id")
    distinct = asked.unique(maintain_order=True)
    found = []
    by_id, by_text = "criterion_id", "criterion"
    for mine, its in ((by_id, by_id), (by_text, by_text), (by_text, by_id), (by_text, "replaces")):
        offered = lines.select(_LINE, _item="item", key=_key(its)).unique(["_item", "key"], keep="none")
        for item in (pl.col("_item"), pl.lit(None, pl.String)):
            keys = distinct.select(_item=item, key=_key(mine))
            found.append(schema.looked_up(keys, offered.drop_nulls("key"), "_item", "key")[_LINE])
    distinct = distinct.with_columns(pl.coalesce(found).alias(_LINE))
    line = schema.looked_up(asked, distinct, *asked.columns)[_LINE]
    about = pl.DataFrame([column.gather(line) for column in lines])
    is_id = rows.with_columns(_id=about["criterion_id"]).select(_key("criterion") == _key("_id")).to_series()
    is_old = rows.select(_key("criterion")).to_series() == about.select(_key("replaces")).to_series()
    rows = rows.with_columns(
        is_old.fill_null(False).alias(_REWORDED),
        criterion=pl.when(is_id | is_old | pl.col("criterion").is_null())
        .then(about["criterion"])
        .otherwise("criterion"),
        criterion_id=pl.col("criterion_id").fill_null(about["criterion_id"]),
    )
    names = distinct.filter(pl.col(_LINE).is_null()).select(name=pl.coalesce("criterion", "criterion_id"))
    unknown = [name for name in names["name"].unique(maintain_order=True) if name.lower() != schema.OVERALL]
    has_weights = (lines["weight"].cast(pl.Float64) != 1).any()
    conflicts = [_conflict(rows, about, name) for name in ("weight", "scale")[not has_weights :]]
    return _with_details(rows, about), unknown, list(filter(None, conflicts))


def _without_outdated_verdicts(rows: pl.DataFrame, where: str, warnings: list[str]) -> pl.DataFrame:
    """A label holds for a criterion's new wording, but a verdict on the old one says nothing of the new."""
    if "verdict" not in rows.columns:
        return rows.drop(_REWORDED)
    outdated = rows[_REWORDED] & rows["verdict"].is_not_null()
    if outdated.any():
        warnings.append(f"{where} rewords the criteria of {outdated.sum():,} verdicts, which are left out.")
        error = pl.col("error") if "error" in rows.columns else None
        rows = rows.with_columns(
            pl.when(~outdated).then(pl.col(schema.present(rows, "verdict", "rationale"))).name.keep(),
            error=pl.when(outdated).then(pl.lit(str(schema.Null.NOT_ASKED))).otherwise(error),
        )
    return rows.drop(_REWORDED)


def _conflict(rows: pl.DataFrame, about: pl.DataFrame, name: str) -> str | None:
    """Say where the rows' own weight or scale is not the rubric's, since the score follows the rows."""
    if name not in rows.columns:
        return None
    both = pl.DataFrame(
        {"criterion": about["criterion"], "own": rows[name].cast(pl.String), "its": about[name]}
    )
    differing = [
        (criterion, own, its)
        for criterion, own, its in both.drop_nulls().unique(maintain_order=True).iter_rows()
        if _meaning(own) != _meaning(its)
    ]
    if not differing:
        return None
    criterion, own, its = differing[0]
    more = f", and {len(differing) - 1:,} more differ" if len(differing) > 1 else ""
    return (
        f"{quoted(criterion)} has the {name} {own} in the data and {its.removesuffix('.0')} in the "
        f"rubric{more}. The data's were used. For the rubric's, use {option('columns', {name: 'none'})}."
    )


def _meaning(cell: str) -> object:
    """A weight or a scale, however it is spelled."""
    if (number := as_number(cell)) is not None:
        return round(number, 6)
    try:
        return Scale.parse(cell)
    except InputError:
        return cell


def _with_details(rows: pl.DataFrame, about: pl.DataFrame) -> pl.DataFrame:
    """What the rows say themselves stands, but for traits: a saved table holds an older rubric's."""
    for name in _DETAILS:
        if schema.has_values(about, name):
            given = [rows[name].cast(pl.String)] if name in rows.columns else []
            both = [about[name], *given] if name == schema.TRAITS else [*given, about[name]]
            rows = rows.with_columns(both[0].fill_null(both[-1]))
    return rows


def _expanded(
    rows: pl.DataFrame, lines: pl.DataFrame, name: str, rubric: str, warnings: list[str]
) -> pl.DataFrame:
    """A row for each criterion. A value that a row already has is about the response as a whole."""
    keys = rows.select("_item").with_row_index("row")
    own = keys.join(lines.select(_LINE, _item="item"), on="_item")
    common = keys.join(lines.filter(pl.col("item").is_null()).select(_LINE), how="cross")
    links = pl.concat([own, common]).sort("row", _LINE)
    if not links.height:
        items = listed(lines["item"].unique(maintain_order=True), 3)
        raise InputError(
            f"{rubric}: its criteria are for the items {items}, and {name} has none of them. "
            "Use the same item ids in both."
        )
    left = rows.filter(~keys["row"].is_in(links["row"].implode()))
    if left.height:
        where = f", first row {left[schema.ROW][0]}" if schema.ROW in left.columns else ""
        warnings.append(f"{name}: {rubric} has no criteria for {left.height:,} row(s){where}.")
    about = lines[links[_LINE]]
    grown = _with_details(rows[links["row"]].with_columns(about["criterion"], about["criterion_id"]), about)
    values = schema.present(rows, "verdict", "label")
    has_value = values and rows.select(pl.any_horizontal(pl.col(values).is_not_null()).any()).item()
    if not has_value or links["row"].is_unique().all():
        return pl.concat([grown, left], how="diagonal_relaxed")
    whole = rows.with_columns(criterion=pl.lit(schema.OVERALL))
    if "verdict" in values and "judge" not in rows.columns:
        whole = whole.with_columns(judge=pl.lit(schema.RECORDED))
    warnings.append(
        f"{name}: its {' and '.join(f'{v}s' for v in values)} name no criterion, so they count as overall."
    )
    return pl.concat([whole, grown.drop(_OF_A_VALUE, strict=False)], how="diagonal_relaxed")
