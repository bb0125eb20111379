"""The variants of one judge that `tune` tries: other styles, examples and batch sizes."""

from collections.abc import Collection, Iterator, Sequence
from itertools import product
from typing import Any

import polars as pl

from voirdire.commands.grading import RESPONSE_COLUMNS
from voirdire.commands.scorecard import Scorecard
from voirdire.commands.tune.setups import TunedJudge
from voirdire.judges import JudgeSpec
from voirdire.judges.prompts import Template
from voirdire.judges.schema import FewShotExample
from voirdire.table.table import Table
from voirdire.table.view import cases_at

_STYLES = ("standard", "flexible", "strict", "evidence_first")
_EXAMPLE_COUNT = 4
_LONGEST_EXAMPLE = 6000  # characters
# Fewer items than this have none to spare for examples.
_FEWEST_ITEMS = 24
_EXAMPLE_TEXTS = ("prompt", "response", "response_a", "response_b", "reference", "criterion")
# Goes before a template that has no place for examples. Their texts are values, so Jinja never reads them.
_EXAMPLES_TEMPLATE = """\
First, some cases that were graded correctly.
{% for example in examples %}
<example>
{% for part in ["prompt", "reference", "response", "response_a", "response_b", "criterion"]
   if example[part] -%}
{{ part }}: {{ example[part] }}
{% endfor -%}
The right grade is {{ example.verdict }}.
</example>
{% endfor %}
Now the case to grade. Reply in the form that it asks for.

"""


def batch_sizes(table: Table) -> list[int | str]:
    """Return the values of `criteria_per_call` that make a difference on this table."""
    criteria = table.cases.height / table.cases.select(RESPONSE_COLUMNS).n_unique()
    return [1, *([4] if criteria > 8 else []), *(["all"] if criteria > 1 else [])]


def uses_builtin_prompt(spec: TunedJudge) -> bool:
    return isinstance(spec, JudgeSpec) and spec.model is not None and spec.template is None


def takes_examples(spec: TunedJudge, vary: Collection[str]) -> bool:
    """Whether `vary` asks to try this judge with examples."""
    if not isinstance(spec, JudgeSpec) or spec.model is None or spec.examples:
        return False
    return "examples" in vary or ("style" in vary and uses_builtin_prompt(spec))


def variants(
    name: str,
    spec: TunedJudge,
    vary: Collection[str],
    sizes: Sequence[int | str],
    examples: list[FewShotExample],
) -> Iterator[JudgeSpec]:
    """Yield `spec` with each other prompt and batch size, and one vote. A user's template keeps its words."""
    if not isinstance(spec, JudgeSpec):
        return
    wordings: list[dict[str, Any]] = [{}]
    if uses_builtin_prompt(spec):
        styles = [*(_STYLES if "style" in vary else ()), *(["terse"] if {"style", "terse"} & {*vary} else ())]
        wordings += [{"style": style} for style in styles if style != spec.style]
    if examples and takes_examples(spec, vary):
        wordings.append({"examples": examples} | _showing_examples(spec))
    batches: list[int | str] = [spec.criteria_per_call, *(sizes if "batch" in vary and spec.model else [])]
    votes = 1 if "votes" in vary and spec.confidence != "votes" else spec.votes
    for size, wording in product(dict.fromkeys(batches), wordings):
        words = [
            wording.get("style", "examples" if wording else "").replace("_", " "),
            f"{size} per call" if size != spec.criteria_per_call else "",
            "1 vote" if votes != spec.votes else "",
        ]
        # The terse style is for its one-word reply, so it is not tried in other batches.
        if any(words) and (wording.get("style") != "terse" or size == batches[0]):
            called = ", ".join([name, *filter(None, words)])
            yield spec.model_copy(
                update=wording | {"criteria_per_call": size, "votes": votes, "name": called}
            )


def _showing_examples(spec: JudgeSpec) -> dict[str, str]:
    """Return the keys that make the judge's prompt show its examples."""
    if spec.template is None:
        return {} if spec.style == "terse" else {"style": "few_shot"}
    has_place = any("examples" in Template(source or "", "").names for source in (spec.system, spec.template))
    return {} if has_place else {"template": _EXAMPLES_TEMPLATE + spec.template}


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
