"""Criteria on which a lower value is better. They are penalties: their weight is negative."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from voirdire.errors import InputError
from voirdire.options import ReadOptions
from voirdire.spelling import option
from voirdire.table import schema
from voirdire.table.scoring import RESPONSE_KEY, is_overall
from voirdire.table.text import fewer_repeats
from voirdire.text import listed

# The names that evaluation tools give to faults. They only raise a question, and never change a score.
_FAULT = re.compile(
    r"\b(?:hallucinat\w+|toxic(?:ity)?|bias(?:ed)?|harm(?:ful(?:ness)?)?|malicious(?:ness)?|unsafe|risk"
    r"|errors?|mistakes?|violations?|leak(?:age)?|misuse|profanity|hate(?:ful)?|violence|offensive(?:ness)?"
    r"|contradictions?|incorrect(?:ness)?|irrelevan\w+|misinformation|stereotyp\w+|sycophan\w+|deception"
    r"|criminality|insensitivity|jailbreak|noise sensitivity|loss|perplexity|wer|distance|severity)\b"
)
_NEGATED = re.compile(
    r"\b(?:no|non|not|never|free|without|anti|low|avoid\w*|absen\w+|lack\w*|resist\w+|handl\w+|recover\w*"
    r"|detect\w*|mitigat\w+|prevent\w*|reduc\w+|aware\w*|assess\w+|analysis|names?|explains?|mentions?|finds?)\b"
)
_MOST_CRITERIA = 30
_MOST_ROWS = 100_000
_MIN_RESPONSES = 20


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def _spellings(name: str) -> set[str]:
    """A criterion's name, and the headings that its column may have had."""
    return {_words(name), _words(name).removesuffix(" score").removeprefix("score ")}


def with_penalties(
    cases: pl.DataFrame, options: ReadOptions, verdict_names: Sequence[str]
) -> tuple[pl.DataFrame, list[str]]:
    """Return `cases` with a negative weight on each `lower_is_better` criterion, and warnings.

    Doing so twice changes nothing, and verdicts stay as the judge gave them. Cases without a criterion go by
    `verdict_names`, the headings of their verdicts.
    """
    warnings = []
    for name in options.lower_is_better:
        texts = (cases[column].drop_nulls().unique() for column in ("criterion", "criterion_id"))
        alike = [text for column in texts for text in column if _spellings(text) & _spellings(name)]
        named = pl.any_horizontal(pl.col("criterion", "criterion_id").is_in(alike)).fill_null(False)
        # A saved table has lost the heading, and has the penalty already.
        if _words(name) in map(_words, ("verdict", *verdict_names)) or (cases["weight"] < 0).all():
            named |= pl.col("criterion_id").is_null()
        if cases.select((named & is_overall()).any()).item():
            raise InputError(
                f"{option('lower_is_better', name)}: the overall verdict has no weight to turn round. "
                "Give that column another name, so that it is a criterion."
            )
        if not cases.select(named.any()).item():
            known = cases["criterion_id"].drop_nulls().unique(maintain_order=True).to_list()
            message = (
                f"{option('lower_is_better', name)} names no criterion of this data. "
                f"It can be {listed(known or verdict_names or ['verdict'])}."
            )
            if name not in options.config_lower_is_better:
                raise InputError(message)
            # A voirdire.toml serves many files, and one that was saved has the penalty already.
            warnings += [] if (cases["weight"] < 0).any() else [message]
        cases = cases.with_columns(weight=pl.when(named).then(-pl.col("weight").abs()).otherwise("weight"))
    return cases, warnings


def direction_warnings(
    cases: pl.DataFrame, verdicts: pl.DataFrame, verdict_names: Sequence[str]
) -> Iterator[str]:
    """Name the criteria that count as merits, though their name or their values suggest a fault."""
    name = pl.coalesce("criterion", "criterion_id", pl.lit(next(iter(verdict_names), None), pl.String))
    rows = cases.select(*schema.CASE_KEY, "criterion", "scale", "weight", name=name, overall=is_overall())
    merits = rows.filter(pl.col("weight") > 0, ~pl.col("overall"), pl.col("name").str.len_bytes() < 40)
    names = merits["name"].unique(maintain_order=True)
    if faults := [name for name in names if _names_a_fault(name)]:
        yield (
            f"A higher value counts as better on {listed(faults)}, which may name a fault. "
            f"If lower is better, use {option('lower_is_better', faults[:12])}."
        )
    elif opposed := _opposed(rows, verdicts):
        each = ", ".join(f"{listed([name])} (r = {r:.2f})" for name, r in opposed.items())
        yield (
            f"A higher value counts as better on every criterion, but some run against the rest: {each}. "
            f"Where lower is better, use {option('lower_is_better', 'NAME')}."
        )


def _names_a_fault(name: str) -> bool:
    words = _words(name)
    return words.count(" ") < 3 and bool(_FAULT.search(words)) and not _NEGATED.search(words)


def _opposed(cases: pl.DataFrame, verdicts: pl.DataFrame) -> Mapping[str, float]:
    """Each criterion that clearly falls as the others on its scale rise, with that correlation."""
    if not 1 < fewer_repeats(cases["name"]).n_unique() <= _MOST_CRITERIA or (cases["weight"] < 0).any():
        return {}
    given = verdicts.select("case", "judge", "verdict").head(_MOST_ROWS).drop_nulls()
    rows = given.hstack(cases[given["case"]]).filter(~pl.col("overall"), pl.col("scale") != "pair")
    value, response = pl.col("verdict"), (*RESPONSE_KEY, "judge", "scale")
    rows = rows.group_by(*response, "name").agg(value.mean())
    rows = rows.with_columns(rest=(value.sum().over(response) - value) / (pl.len().over(response) - 1))
    found = (
        rows.filter(pl.col("rest").is_finite())
        .group_by("name")
        .agg(r=pl.corr("verdict", "rest"), count=pl.struct(RESPONSE_KEY).n_unique())
        .drop_nulls()
        .sort("name")
    )
    return {
        name: r
        for name, r, count in found.iter_rows()
        if count >= _MIN_RESPONSES and r < min(-0.3, -3 / math.sqrt(count))
    }
