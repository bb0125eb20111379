"""The ways in which one judge's spec can be varied."""

from collections.abc import Collection, Iterator, Sequence
from itertools import product
from typing import Any

import polars as pl

from voirdire.commands.scorecard import Scorecard
from voirdire.judges import JudgeSpec
from voirdire.judges.schema import Example
from voirdire.table.schema import CASE_KEY
from voirdire.table.table import Table
from voirdire.table.view import cases_at

RESPONSE = [column for column in CASE_KEY if column != "criterion_id"]

_STYLES = ("standard", "flexible", "strict", "evidence_first")
_SHOTS = 4
_LONGEST_SHOT = 6000  # characters
# Fewer items than this have none to spare for examples.
_FEWEST_ITEMS = 24
_EXAMPLE_TEXTS = ("prompt", "response", "response_a", "response_b", "reference", "criterion")


def batch_sizes(table: Table) -> list[int | str]:
    """The numbers of criteria per call that differ on this table."""
    criteria = table.cases.height / table.cases.select(RESPONSE).n_unique()
    return [1, *([4] if criteria > 8 else []), *(["all"] if criteria > 1 else [])]


def takes_styles(spec: JudgeSpec | None) -> bool:
    return spec is not None and spec.model is not None and spec.template is None


def variants(
    name: str, spec: JudgeSpec, vary: Collection[str], sizes: Sequence[int | str], shots: list[Example]
) -> Iterator[JudgeSpec]:
    """Every other style and batch size, with one vote. A user's own prompt is never replaced."""
    styles: list[str] = [spec.style]
    if "style" in vary and takes_styles(spec):
        styles += [*_STYLES, *(["few_shot"] if shots and not spec.examples else [])]
    batches: list[int | str] = [spec.criteria_per_call, *(sizes if "batch" in vary and spec.model else [])]
    votes = 1 if "votes" in vary else spec.votes
    for size, style in product(dict.fromkeys(batches), dict.fromkeys(styles)):
        changes: dict[str, tuple[Any, str]] = {
            "style": (style, style.replace("_", " ")),
            "criteria_per_call": (size, f"{size} per call"),
            "votes": (votes, "1 vote"),
        }
        changes = {key: change for key, change in changes.items() if change[0] != getattr(spec, key)}
        if changes:
            yield spec.model_copy(
                update={key: value for key, (value, _) in changes.items()}
                | {"name": ", ".join([name, *(words for _, words in changes.values())])}
                | ({"examples": shots} if style == "few_shot" and not spec.examples else {})
            )


def pick_shots(table: Table, card: Scorecard, choosing: list[str]) -> tuple[list[Example], list[str]]:
    """A few short labelled cases, spread over the labels, and their items, on which nothing may be scored."""
    if len(choosing) < _FEWEST_ITEMS:
        return [], []
    place = pl.col("item").replace_strict(choosing, range(len(choosing)))
    size = pl.sum_horizontal(pl.col(_EXAMPLE_TEXTS).str.len_chars())
    rows = table.attach(card.on(choosing).rows, *_EXAMPLE_TEXTS).filter(size <= _LONGEST_SHOT)
    level = (
        pl.col("label").sign()
        if card.scale.kind == "pair"
        else (card.scale.unit(pl.col("label")) * 3).round()
    )
    rows = rows.sort(place, "criterion", "response").unique("item", keep="first", maintain_order=True)
    rows = rows.sort(pl.int_range(pl.len()).over(level), maintain_order=True).head(_SHOTS)
    # Our prompt offers A, B or tie, and a mean of annotators need not be a mark that anyone gave.
    labels = rows["label"].sign() if card.scale.kind == "pair" else rows["label"].round(1)
    shots = [
        Example(**{text: getattr(case, text) for text in _EXAMPLE_TEXTS}, verdict=str(card.scale.show(label)))
        for case, label in zip(cases_at(table, rows["case"]), labels, strict=True)
    ]
    return shots, rows["item"].to_list()
