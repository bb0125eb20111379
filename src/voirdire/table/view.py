"""The table's cases as a judge sees them, and the order in which a run takes items."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from hashlib import blake2b
from typing import Any, TypeVar

import polars as pl

from voirdire.errors import InputError
from voirdire.spelling import option
from voirdire.table import schema
from voirdire.table.case import Case
from voirdire.table.chat import has_image, messages_of, render
from voirdire.table.packing import LONG, in_batches, long_sizes
from voirdire.table.scoring import is_overall
from voirdire.table.table import Table
from voirdire.table.text import distinct_rows
from voirdire.text import quoted

T = TypeVar("T")

_SHOWN = ("prompt", *schema.RESPONSE_TEXTS, "reference")
_NOT_EXTRA = {*schema.CASES, *schema.OF_ONE_VERDICT, *schema.SCORE_COLUMNS, "_rubric"}
_RESPONSE = [column for column in schema.CASE_KEY if column != "criterion_id"]


def item_order(table: Table, seed: int) -> list[str]:
    """The items in a random order that depends on the seed and on their ids, not on the order of rows."""
    salt = f"{seed}\0".encode()
    return sorted(
        table.cases["item"].unique(),
        key=lambda item: blake2b(salt + item.encode(errors="replace"), digest_size=8).digest(),
    )


def sampled(
    table: Table, count: int | None, seed: int, pick: Callable[[list[str], int], list[str]] | None = None
) -> Table:
    """The first `count` items in that order, or those that `pick` takes, with a note; all for None."""
    if count is None or count >= table.item_count:
        return table
    note = f"Used a random sample of {count:,} of the {table.item_count:,} items."
    order = item_order(table, seed)
    return replace(
        table.only_items(pick(order, count) if pick else order[:count]), notes=(*table.notes, note)
    )


def require_gradable(table: Table) -> None:
    """Refuse a table that a judge cannot be shown."""
    names = ", ".join(source.name for source in table.inputs[:3]) or "the data"
    if not (table.has("response") or (table.has("response_a") and table.has("response_b"))):
        raise InputError(
            f"{names}: there is no response text for a judge to read. Add a response column (or response_a "
            f"and response_b), or name yours with {option('columns', {'response': 'NAME'})}."
        )
    for column in _SHOWN:
        cells = table.cases.select("item", column).filter(pl.col(column).str.contains(r"^\s*(\[|\{|data:)"))
        for item, cell in cells[distinct_rows(cells.select(column))[0]].iter_rows(buffer_size=4):
            if has_image(cell):
                raise InputError(
                    f"{names}, item {quoted(item)}: the {column} holds an image or another attachment, and "
                    "voirdire grades text only. Replace it with a description, or leave the item out."
                )


def case_batches(table: Table, indices: Iterable[int]) -> Iterator[list[int]]:
    """Yield those case numbers in batches whose long texts fit in memory. A response is never parted."""
    rows = table.cases[pl.Series(list(indices), dtype=pl.UInt32)]
    if not rows.select(pl.any_horizontal(pl.col(_SHOWN).str.len_bytes() > LONG).any()).item():
        yield rows["case"].to_list()
        return
    rows = rows.select("case", *_RESPONSE, size=long_sizes(rows.select(_SHOWN)))
    responses = rows.group_by(_RESPONSE, maintain_order=True).agg("case", pl.col("size").max())
    for batch in in_batches(responses["case"].to_list(), responses["size"]):
        yield [case for cases in batch for case in cases]


def rows_at(table: Table, indices: Iterable[int]) -> list[dict[str, Any]]:
    """The cells of the cases with those numbers. `_rubric` holds all criteria of the case's response."""
    rows = table.cases[pl.Series(list(indices), dtype=pl.UInt32)].drop(pl.selectors.by_name(table.withheld))
    siblings = table.cases.select(*schema.CASE_KEY, "criterion").filter(
        pl.col("item").is_in(rows["item"].implode()) & ~is_overall()
    )
    lines = pl.coalesce("criterion", "criterion_id").drop_nulls().str.join("\n")
    rubrics = siblings.group_by(_RESPONSE).agg(_rubric=lines)
    rows = schema.looked_up(rows, rubrics, *_RESPONSE)
    held: dict[str, str] = {}
    return [
        row | {name: held.setdefault(row[name], row[name]) for name in (*_SHOWN, "_rubric") if row[name]}
        for row in rows.iter_rows(named=True, buffer_size=4)
    ]


def case_of(row: Mapping[str, Any]) -> Case:
    """What a judge sees of one of `rows_at`."""
    return Case(
        **{column: _rendered(row[column]) for column in _SHOWN},
        criterion=row["criterion"] or row["criterion_id"] or "",
        rubric=row["_rubric"] or "",
        scale=row.get(schema.SCORE_SCALE) or row["scale"],
        messages=_chat(row["prompt"], row["response"]),
        extra={name: value for name, value in row.items() if name not in _NOT_EXTRA},
    )


def altered_row(row: Mapping[str, Any], changes: Mapping[str, str]) -> dict[str, Any]:
    """One of `rows_at` with some cells changed. A changed criterion changes in the rubric too."""
    altered = {**row, **changes}
    is_reworded = "criterion" in changes and not changes["criterion"].endswith(f": {row['criterion']}")
    if is_reworded and schema.TRAITS in row:
        # They describe the old words, and a judge that grades in parts would combine the new ones by them.
        altered[schema.TRAITS] = None
    if "criterion" in changes and row["_rubric"]:
        old = row["criterion"] or row["criterion_id"]
        lines = f"\n{row['_rubric']}\n".replace(f"\n{old}\n", f"\n{changes['criterion']}\n", 1)
        altered["_rubric"] = lines[1:-1]
    return altered


def cases_at(table: Table, indices: Iterable[int]) -> list[Case]:
    """The cases with those numbers. A response's criteria share one copy of its text."""
    return [case_of(row) for row in rows_at(table, indices)]


def _cached(function: Callable[..., T]) -> Callable[..., T]:
    """Cache a function of texts: many of its results on short ones, and the last few on long ones."""
    many, few = lru_cache(maxsize=1024)(function), lru_cache(maxsize=2)(function)
    return lambda *texts: (few if any(text and len(text) > LONG for text in texts) else many)(*texts)


_rendered = _cached(render)


@_cached
def _chat(prompt: str | None, response: str | None) -> list[dict[str, Any]]:
    """The prompt and the response as one chat, if either is one. `Case` copies the cached list."""
    asked, answered = messages_of(prompt), messages_of(response)
    if asked is None and answered is None:
        return []
    return [
        *(asked or ([{"role": "user", "content": prompt}] if prompt else [])),
        *(answered or ([{"role": "assistant", "content": response}] if response else [])),
    ]
