"""Several responses to one prompt: listed in one cell, or on rows that nothing tells apart."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from voirdire.formats import json_text
from voirdire.formats.names import Naming
from voirdire.formats.raw import Raw, from_records
from voirdire.formats.vocabulary import plain
from voirdire.table import chat, schema
from voirdire.table.text import marks, response_hash
from voirdire.text import listed

_RESPONSES = ("responses", "completions", "rollouts", "generations", "outputs", "samples")
_IDENTITY = (*schema.CASE_KEY, *schema.ALTERABLE, "judge", "trial", "order", "annotator")


def spread(naming: Naming) -> None:
    """Give each response in a list its own row. Lists of the same length, such as rewards, go with it."""
    raw = naming.raw
    if not any(plain(name) in _RESPONSES for name in raw.columns):
        return
    lists = {name: cells for name in raw.columns if (cells := _lists(raw.frame[name]))}
    listing = next((name for name in lists if plain(name) in _RESPONSES), None)
    if listing is None or naming.has("response", "response_a"):
        return
    sizes = list(map(len, lists[listing]))
    beside = {name: cells for name, cells in lists.items() if name != listing and _goes_along(name)}
    for name, cells in beside.items():
        odd = (at for at, values in enumerate(cells) if len(values) != sizes[at])
        if plain(name) in ("rewards", "scores", "verdicts", "labels") and (at := next(odd, None)) is not None:
            raise raw.error(
                f'"{name}" lists {len(cells[at])} values for {sizes[at]} responses. Give one for each.',
                raw.frame[schema.ROW][at],
            )
    beside = {name: cells for name, cells in beside.items() if list(map(len, cells)) == sizes}
    found = from_records(raw.name, _responses(lists[listing], beside)).frame
    kept = (cells.gather(found[schema.ROW]) for cells in raw.frame if cells.name not in (listing, *beside))
    rows = {cells.name: cells for cells in (*kept, *found.drop(schema.ROW))}
    raw.frame = pl.DataFrame(rows)
    naming.forget()
    raw.note(f"each response in {listed([listing, *beside])} became a row.")


def _goes_along(name: str) -> bool:
    """A list of as many criteria as there are responses is still about each of them."""
    return plain(name) not in (
        "criteria",
        "rubric",
        "rubrics",
        "checklist",
        "requirements",
        "weights",
        "tags",
    )


def _lists(cells: pl.Series) -> list[list[Any]] | None:
    """The cells as lists, if each is one and they are no chats."""
    if (
        cells.null_count()
        or not cells.str.starts_with("[").all()
        or any(map(chat.messages_of, cells.head(20)))
    ):
        return None
    values = [json_text.nested(cell) for cell in cells]
    return [v for v in values if isinstance(v, list)] if any(values) and None not in values else None


def _responses(
    listing: list[list[Any]], beside: dict[str, list[list[Any]]]
) -> Iterator[tuple[int, dict[str, Any]]]:
    for at, responses in enumerate(listing):
        if not responses:
            yield at, {"response": None}
        for place, response in enumerate(responses):
            is_record = isinstance(response, dict) and "role" not in response
            row = dict(response) if is_record else {"response": response}
            if field := next((key for key in ("response", "text", "content") if key in row), None):
                row["response"] = row.pop(field)
            # Its own id would be taken for the item's.
            row["response_id"] = row.pop("id", row.get("response_id", place))
            yield at, row | {name.removesuffix("s"): cells[at][place] for name, cells in beside.items()}


def number_repeats(raw: Raw, column: str) -> None:
    """`--column response_id=auto` and `trial=auto`: the second row like an earlier one is a second one."""
    frame = raw.frame
    if not (identity := [name for name in _IDENTITY if name in frame.columns]):
        return
    alike = marks(frame.select(identity))
    count = alike.select(pl.int_range(pl.len()).over(alike.columns)).to_series().cast(pl.String)
    if column == "response_id":
        texts = schema.conform(frame, pl.Schema(dict.fromkeys((column, *schema.RESPONSE_TEXTS), pl.String())))
        base = texts[column].fill_null(response_hash(texts))
        count = pl.select(pl.concat_str(base, count, separator="-", ignore_nulls=True)).to_series()
    raw.frame = frame.with_columns(count.alias(column))
