"""Files given with `--labels`: whatever they grade is a label, and they add no cases."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from voirdire.errors import InputError
from voirdire.formats import vocabulary
from voirdire.formats.columns.tidying import fold_name
from voirdire.formats.vocabulary import snake_case
from voirdire.spelling import option
from voirdire.table import schema
from voirdire.table.source import Source

_NAMING = (*schema.CASE_KEY, "prompt", *schema.RESPONSE_TEXTS, "criterion")


def as_labels(source: Source, data: Sequence[Source], warnings: list[str]) -> Source:
    frame = source.frame
    if "probe" in frame.columns:
        frame = frame.filter(pl.col("probe").is_null())
    notes = list(source.notes)
    if "label" not in frame.columns or (frame["label"].is_null().all() and "verdict" in frame.columns):
        frame = _verdicts_as_labels(source.name, frame)
        notes.append(f"{source.name}: its verdicts were taken as the labels.")
    frame = _by_row_id(source.name, frame.drop(schema.VERDICT_COLUMNS, strict=False), data, warnings)
    frame = _respelled(_by_position(source.name, frame, data, warnings), data)
    return replace(source, frame=frame, labels_only=True, notes=notes, graders=[])


def _verdicts_as_labels(name: str, frame: pl.DataFrame) -> pl.DataFrame:
    if "verdict" not in frame.columns:
        raise InputError(f"{name}: is given as labels, but holds no labels or verdicts. Give a graded file.")
    # Each repeat and each order is one more vote, where under one name they would conflict.
    varying = [column for column in schema.present(frame, "trial", "order") if frame[column].n_unique() > 1]
    if voter := [*schema.present(frame, "judge"), *varying]:
        frame = frame.with_columns(annotator=pl.concat_str(voter, separator=" ", ignore_nulls=True))
    return frame.with_columns(label="verdict")


def _respelled(frame: pl.DataFrame, data: Sequence[Source]) -> pl.DataFrame:
    """Names that a person typed again, in another letter case or spacing, as the data spells them."""
    for column in {"system", "system_a", "system_b", "criterion", "criterion_id"} & set(frame.columns):
        held = [
            s.frame[column].cast(pl.String).drop_nulls().unique() for s in data if column in s.frame.columns
        ]
        theirs = frame[column].drop_nulls().unique()
        if not held or theirs.is_in((ours := pl.concat(held).unique()).implode()).all():
            continue
        spellings: dict[str, list[str]] = {}
        for name in ours:
            spellings.setdefault(fold_name(name), []).append(name)
        changes = {name: alike[0] for name in theirs if len(alike := spellings.get(fold_name(name), [])) == 1}
        frame = frame.with_columns(pl.col(column).replace(changes)) if changes else frame
    return frame


def _by_position(name: str, frame: pl.DataFrame, data: Sequence[Source], warnings: list[str]) -> pl.DataFrame:
    """Labels that name no item or text can only be matched by their order, and only one for one."""
    if not data or {"item", "response_id", "prompt", *schema.RESPONSE_TEXTS} & set(frame.columns):
        return frame
    position = pl.col(schema.ROW).rank("dense").cast(pl.String)
    count, rows = frame[schema.ROW].n_unique(), data[0].frame
    if len(data) > 1 or schema.ROW not in rows.columns or rows[schema.ROW].n_unique() != count:
        raise InputError(
            f"{name}: no column says which row of the data each of its {count:,} rows is about, and the data "
            "has another number of rows. Add an item, prompt or response column, or name it with "
            f"{option('columns')}."
        )
    if not {"item", "prompt"} & set(rows.columns):
        rows = rows.with_columns(item=position)
    keys = rows.select(*(c for c in _NAMING if c in rows.columns and c not in frame.columns), _id=position)
    keys = _constant_per_id(keys)
    warnings.append(
        f"{name}: it has no item, prompt or response column, so its rows were matched to the data's by their "
        "order. If either was sorted since, the labels are wrong."
    )
    return frame.with_columns(_id=position).join(keys, on="_id", maintain_order="left").drop("_id")


def _by_row_id(name: str, frame: pl.DataFrame, data: Sequence[Source], warnings: list[str]) -> pl.DataFrame:
    """Where the data's `id` only numbers its rows, labels that carry just that id get those rows' keys."""
    ids = vocabulary.FALLBACKS["item"]
    own = next((c for c in frame.columns if snake_case(c) in ids), "item")
    if own not in frame.columns or "prompt" in frame.columns or (own != "item" and "item" in frame.columns):
        return frame
    offered = [
        source.frame.select(*schema.present(source.frame, *_NAMING), _id=pl.col(column))
        for source in data
        for column in [c for c in source.frame.columns if snake_case(c) in ids][:1]
    ]
    if not offered:
        return frame
    keys = pl.concat(offered, how="diagonal_relaxed")
    are_items = "item" in keys.columns and frame[own].is_in(keys["item"].cast(pl.String).implode()).any()
    is_known = frame[own].is_in(keys["_id"].implode()).fill_null(False)
    if are_items or not is_known.any():
        return frame
    borrowed = [c for c in keys.columns if c != "_id" and (c == "item" or c not in frame.columns)]
    keys = _constant_per_id(keys.select("_id", *borrowed))
    if (lost := frame.filter(~is_known & pl.col("label").is_not_null())).height:
        warnings.append(
            f"{name}: {lost.height:,} label(s) match no row's id and were not used, "
            f"first row {lost[schema.ROW][0]}."
        )
    return frame.filter(is_known).rename({own: "_id"}).join(keys, on="_id", maintain_order="left").drop("_id")


def _constant_per_id(keys: pl.DataFrame) -> pl.DataFrame:
    """Return a row per `_id`, with the columns that never differ within one."""
    varies = keys.group_by("_id").agg(pl.all().n_unique() > 1)
    return keys.select(c for c in keys.columns if c == "_id" or not varies[c].any()).unique("_id")
