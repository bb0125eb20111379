"""What do the judge's errors have in common?

False passes are sought among the cases that should fail, and false fails among those that should pass, so
that what merely marks a good or a bad response is no pattern.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import polars as pl

from voirdire.checks.agreement.metrics import FAR, GRADED, against_labels
from voirdire.checks.base import Check
from voirdire.checks.builders import (
    MOST_EXAMPLES,
    across_items,
    examples_of,
    interval_row,
    measured,
    no_verdicts,
    sample_items,
    skipped,
)
from voirdire.checks.error_patterns.features import (
    case_features,
    column_features,
    text_features,
    unsearched_columns,
)
from voirdire.checks.responses import int_column, penalties_reversed
from voirdire.checks.settings import Settings
from voirdire.findings import Finding, Intervals, Metric
from voirdire.stats.estimate import Bools, Estimate
from voirdire.stats.resampling import rate
from voirdire.stats.subgroups import Sample, confirmed_features, pvalues
from voirdire.table import schema
from voirdire.table.scale import Scale
from voirdire.table.table import Table
from voirdire.text import counted

_MOST_CASES = 5000
_MOST_PATTERNS = 3
_MOST_TWINS = 5
# With fewer errors of a kind, no pattern could hold on half of them.
_FEWEST_ERRORS = 6
# A feature that may follow the verdict must also tell wrong verdicts from right ones of the same value.
_TELLS_APART = 0.01
_LEVELS = 8
_KINDS = {"binary": ("false passes", "false fails"), "numeric": ("scores too high", "scores too low")}


@dataclass(frozen=True)
class _Pattern:
    """`inside` and `rest` are the rows that could have been an error of that kind, with `error` set.

    The `rest` are in no pattern of that kind.
    """

    errors: str
    names: list[str]  # of features that mark the same cases
    quotes: list[str]
    inside: pl.DataFrame
    rest: pl.DataFrame

    @property
    def name(self) -> str:
        return self.names[0]

    def rates(self, seed: int) -> list[Estimate]:
        return [
            rate(r["error"], r["cluster"], weights=r["weight"], seed=seed) for r in (self.inside, self.rest)
        ]


def error_patterns(table: Table, settings: Settings) -> list[Finding]:
    """What do its errors have in common?"""
    if not table.judges:
        return no_verdicts(CHECK.id)
    if table.labels.is_empty():
        return [skipped(CHECK.id, None, None, "It needs labels, to know which verdicts are errors.")]
    notes: list[str] = []
    cases = table.shown(table.consensus.select("case"))["case"]
    if cases.len() < table.consensus.height:
        notes.append("The held-out items were not searched.")
    of_all: Callable[[], pl.DataFrame] = cache(partial(case_features, table, cases))
    findings = []
    for judge, scale in table.judges_and_scales():
        rows = table.shown(against_labels(table.graded(judge, scale).select(GRADED), scale))
        own_notes, of_cases = list(notes), of_all
        if cases.len() > _MOST_CASES:
            rows = _sampled(rows, scale, settings.seed, own_notes)
            of_cases = partial(case_features, table, rows["case"])
        findings.append(_finding(table, judge, scale, rows, of_cases, own_notes, settings.seed))
    return findings


def _sampled(rows: pl.DataFrame, scale: Scale, seed: int, notes: list[str]) -> pl.DataFrame:
    """Sample errors and right verdicts apart, for low and high labels, so that a rare kind is kept whole."""
    if rows.height <= _MOST_CASES:
        return rows
    is_error = pl.col("miss") >= (0.5 if scale.kind != "numeric" else FAR) - 1e-9
    kinds = rows.drop_nulls("verdict").group_by(
        is_error, scale.unit(pl.col("label")) > 0.5, maintain_order=True
    )
    parts = []
    for _, part in kinds:
        kept = sample_items(part, seed, [], most=_MOST_CASES // 4)
        parts.append(kept.with_columns(pl.col("weight") * part.height / kept.height))
    sample = pl.concat([rows.clear(), *parts]).sort("case")
    notes.append(
        f"{sample.height:,} of the {rows.height:,} labelled cases were searched, with errors and rare labels "
        "kept first. Counts are of those, and rates are weighted to stand for all."
    )
    return sample


def _finding(
    table: Table,
    judge: str,
    scale: Scale,
    rows: pl.DataFrame,
    of_cases: Callable[[], pl.DataFrame],
    notes: list[str],
    seed: int,
) -> Finding:
    verdicts = table.verdicts.filter(pl.col("case").is_in(rows["case"].implode()), judge=judge)
    kinds = list(_kinds_of_error(table, rows.drop_nulls("verdict"), scale))
    errors = sum(int(own["error"].sum()) for _, own, _ in kinds)
    kinds = [kind for kind in kinds if kind[1]["error"].sum() >= _FEWEST_ERRORS]
    if not kinds:
        return skipped(
            CHECK.id, judge, scale, f"With {counted(errors, 'error')}, there is no pattern to seek."
        )
    # A column that the cases have too is among their features, and twice would spoil its test.
    left_out = (*schema.VERDICTS, *schema.OF_ONE_VERDICT, *unsearched_columns(table), *table.extras)
    own_columns = (c for c in verdicts.columns if c not in left_out)
    first = verdicts.unique("case", keep="first", maintain_order=True)
    features = pl.concat(
        [
            of_cases(),
            *text_features(rows["case"], "the judge's reasoning", rows["rationale"], downstream=True),
            *(
                part
                for c in own_columns
                for part in column_features(first["case"], first[c], downstream=True)
            ),
        ]
    )
    first_half = np.random.default_rng(seed).permutation(table.item_count) % 2 == 0
    patterns = [pattern for kind in kinds for pattern in _search(*kind, features, first_half)]
    patterns.sort(key=lambda pattern: -int(pattern.inside["error"].sum()))
    finding = Finding(
        **measured(CHECK.id, judge, scale),
        summary=f"Nothing that the {errors:,} errors have in common holds up on other items.",
        notes=[
            *notes,
            "Words, lengths and columns were searched. A cause that takes understanding can hide.",
        ],
        metrics=[Metric(name="patterns", value=len(patterns), n=errors)],
    )
    if patterns:
        _describe(finding, table, patterns, seed)
    return finding


def _kinds_of_error(
    table: Table, rows: pl.DataFrame, scale: Scale
) -> Iterator[tuple[str, pl.DataFrame, pl.DataFrame]]:
    """Yield each kind's name, the rows whose label leaves room for it, and those whose verdict does."""
    if scale.kind == "pair":
        rows = rows.with_columns(error=pl.col("miss") >= 0.5)
        by_label, by_verdict = (rows.with_columns(stratum=pl.col(c).sign() + 1) for c in ("label", "verdict"))
        yield "wrong picks", by_label, by_verdict
        return
    unit = table.attach(rows.select("case", scale.unit(pl.col("verdict", "label"))), "weight")
    unit = unit.select(penalties_reversed("verdict", "label"))
    far = (0.5 if scale.kind == "binary" else FAR) - 1e-9
    for name, (given, true) in zip(
        _KINDS[scale.kind], (unit, unit.select((1 - pl.all()).name.keep())), strict=True
    ):
        marked = rows.with_columns(error=given - true >= far)
        yield (
            name,
            marked.with_columns(stratum=(true * _LEVELS).round()).filter(1 - true >= far),
            marked.with_columns(stratum=(given * _LEVELS).round()).filter(given >= far),
        )


def _search(
    errors: str, by_label: pl.DataFrame, by_verdict: pl.DataFrame, features: pl.DataFrame, first_half: Bools
) -> Iterator[_Pattern]:
    # Features that mark the same cases are one. The plainest names it, and a few others are its twins.
    kind, digest = pl.col("kind"), pl.col("digest")
    is_word = kind.str.starts_with("words") & pl.col("name").str.contains(r'\p{L}"$')
    # A word in the response is nearer the cause than the judge's quotation of it.
    length = pl.col("name").str.len_chars().cast(pl.Int64)
    plainest = (kind != "column", ~is_word, kind != "shape", pl.col("downstream"), -length)
    alike = (
        features.with_columns(own=pl.when(pl.col("case").is_in(by_label["case"].implode())).then("case"))
        .group_by("kind", "name", "quote", "downstream", maintain_order=True)
        .agg("case", size=pl.col("own").count(), digest=pl.col("own").drop_nulls().hash().sum())
        .filter(pl.col("size").is_between(_FEWEST_ERRORS, by_label.height - _FEWEST_ERRORS))
        .sort(*plainest, maintain_order=True)
    )
    known = alike.filter(digest.is_first_distinct()).with_columns(rivals=pl.len().over("kind"))
    known = known.with_row_index("feature")
    sample, control = (_sample(rows, known) for rows in (by_label, by_verdict))
    follows = known["downstream"].to_numpy() & (
        pvalues(control, np.ones(by_verdict.height, bool)) > _TELLS_APART
    )
    penalty = np.where(follows, np.inf, known["rivals"].to_numpy())
    found = confirmed_features(sample, first_half[sample.cluster], penalty, _MOST_PATTERNS)
    marked = [sample.having(feature) for feature in found]
    for feature, inside in zip(found, marked, strict=True):
        twins = alike.filter(digest == known["digest"][feature]).head(_MOST_TWINS)
        quotes = twins["quote"].drop_nulls().to_list()
        # With a worse pattern among the rest, a lesser one would look no different from it.
        rest = by_label.filter(~np.any(marked, axis=0))
        yield _Pattern(errors, twins["name"].to_list(), quotes, by_label.filter(inside), rest)


def _sample(rows: pl.DataFrame, known: pl.DataFrame) -> Sample:
    held = (
        known.select("feature", "case")
        .explode("case")
        .join(rows.select("case").with_row_index("row"), on="case")
    )
    columns = (
        int_column(rows, "cluster"),
        int_column(rows, "stratum"),
        int_column(held, "row"),
        int_column(held, "feature"),
    )
    return Sample(rows["error"].to_numpy(), *columns, known.height)


def _describe(finding: Finding, table: Table, patterns: Sequence[_Pattern], seed: int) -> None:
    sentences, bars = [], []
    for number, pattern in enumerate(patterns, 1):
        inside, rest = pattern.rates(seed)
        where = {"errors": pattern.errors, "pattern": pattern.name}
        finding.metrics += [Metric.of("error_rate", inside, where), Metric.of("rest_error_rate", rest, where)]
        wrong = across_items(pattern.inside.filter("error"))
        has_siblings = sum(other.errors == pattern.errors for other in patterns) > 1
        elsewhere = "of those in no such pattern" if has_siblings else "of the rest"
        sentences.append(
            f"{pattern.errors.capitalize()} gather where {pattern.name}: {inside.value:.0%} of "
            f"{counted(inside.n, 'such case')}, against {rest.value:.0%} {elsewhere}."
        )
        bars += [
            interval_row(
                f"{number}. {pattern.errors.capitalize()} where {pattern.name}",
                inside,
                group=str(number),
                details={"cases": inside.n},
            ),
            interval_row("elsewhere", rest, group=str(number), details={"cases": rest.n}),
        ]
        finding.failing += [(case, pattern_tag(number)) for case in wrong["case"]]
        shown = wrong.head(max(2, MOST_EXAMPLES // len(patterns)))
        note = pl.lit(f"{pattern_tag(number).capitalize()}: {pattern.name}.")
        finding.examples += examples_of(table, shown.with_columns(note=note))
        finding.quotes += pattern.quotes
        if twins := pattern.names[1:]:
            finding.notes.append(f"In just the cases of {pattern_tag(number)}, also {'; '.join(twins)}.")
    finding.summary = " ".join(sentences[:_MOST_PATTERNS])
    finding.example_count = len(finding.failing)
    finding.advice = "Read those cases. If their labels are right, give the judge a rule for them."
    finding.notes.append(
        "Each pattern was found on one half of the items, and held on the other. It may only mark the cause, "
        "and its rate, which is on all items, is likely a little high."
    )
    if any((table.cases["weight"].gather(pattern.inside["case"]) < 0).any() for pattern in patterns):
        finding.notes.append(
            "Penalties are turned round: a penalty that is wrongly unmet lets the response off, so it counts "
            "as a false pass, or a score too high."
        )
    finding.figures.append(
        Intervals(
            title="Error rates inside and outside each pattern",
            axis="error rate",
            label_title="pattern",
            rows=bars,
        )
    )


def pattern_tag(number: int) -> str:
    """Return what `Finding.failing` calls the pattern of that number, from 1."""
    return f"pattern {number}"


CHECK = Check(
    id="error_patterns",
    question="What do its errors have in common?",
    metric_names={
        "error_rate": "Error rate in the pattern",
        "patterns": "Patterns found",
        "rest_error_rate": "Error rate elsewhere",
    },
    run=error_patterns,
    slow=True,
)
