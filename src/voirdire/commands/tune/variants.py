"""The variants of one judge that `tune` tries: other styles, examples and batch sizes."""

from collections.abc import Collection, Iterator, Sequence
from itertools import product
from typing import Any

import polars as pl

from voirdire.commands.grading import RESPONSE_COLUMNS
from voirdire.commands.scorecard import Scorecard
from voirdire.commands.tune.setups import TunedJudge
from voirdire.judges import JudgeSpec
from voirdire.judges.schema import FewShotExample
from voirdire.table.table import Table
from voirdire.table.view import cases_at

_STYLES = ("standard", "flexible", "strict", "evidence_first")
_EXAMPLE_COUNT = 4
_LONGEST_EXAMPLE = 6000  # characters
# Fewer items than this have none to spare for examples.
_FEWEST_ITEMS = 24
_EXAMPLE_TEXTS = ("prompt", "response", "response_a", "response_b", "reference", "criterion")


def batch_sizes(table: Table) -> list[int | str]:
    """Return the values of `criteria_per_call` that make a difference on this table."""
    criteria = table.cases.height / table.cases.select(RESPONSE_COLUMNS).n_unique()
    return [1, *([4] if criteria > 8 else []), *(["all"] if criteria > 1 else [])]


def uses_builtin_prompt(spec: TunedJudge) -> bool:
    return isinstance(spec, JudgeSpec) and spec.model is not None and spec.template is None


def variants(
    name: str,
    spec: TunedJudge,
    vary: Collection[str],
    sizes: Sequence[int | str],
    examples: list[FewShotExample],
) -> Iterator[JudgeSpec]:
    """Yield `spec` in every other style and batch size, with one vote. A user's own prompt is kept."""
    if not isinstance(spec, JudgeSpec):
        return
    styles: list[str] = [spec.style]
    if "style" in vary and uses_builtin_prompt(spec):
        styles += [*_STYLES, *(["few_shot"] if examples and not spec.examples else [])]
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
                | ({"examples": examples} if style == "few_shot" and not spec.examples else {})
            )


def pick_examples(
    table: Table, scorecard: Scorecard, choosing: list[str]
) -> tuple[list[FewShotExample], list[str]]:
    """Pick a few short labelled cases, spread over the labels, as few-shot examples.

    Returns the examples and their items, on which no set-up may be scored.
    """
    if len(choosing) < _FEWEST_ITEMS:
        return [], []
    index = pl.col("item").replace_strict(choosing, range(len(choosing)))
    size = pl.sum_horizontal(pl.col(_EXAMPLE_TEXTS).str.len_chars())
    rows = table.attach(scorecard.on_items(choosing).rows, *_EXAMPLE_TEXTS).filter(size <= _LONGEST_EXAMPLE)
    label, is_pair = pl.col("label"), scorecard.scale.kind == "pair"
    level = label.sign() if is_pair else (scorecard.scale.unit(label) * 3).round()
    rows = rows.sort(index, "criterion", "response").unique("item", keep="first", maintain_order=True)
    rows = rows.sort(pl.int_range(pl.len()).over(level), maintain_order=True).head(_EXAMPLE_COUNT)
    # Our prompt offers A, B or tie, and a mean of annotators need not be a score that anyone gave.
    labels = rows["label"].sign() if is_pair else rows["label"].round(1)
    examples = [
        FewShotExample(
            **{text: getattr(case, text) for text in _EXAMPLE_TEXTS}, verdict=str(scorecard.scale.show(value))
        )
        for case, value in zip(cases_at(table, rows["case"]), labels, strict=True)
    ]
    return examples, rows["item"].to_list()
