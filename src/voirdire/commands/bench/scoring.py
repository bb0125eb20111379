"""A benchmark's own score as an `agreement` finding, with what the originals lack."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import polars as pl

from voirdire.checks.catalog import Settings
from voirdire.checks.composing import decided, examples_of
from voirdire.checks.deciding import skipped
from voirdire.commands.bench.base import was_asked
from voirdire.findings import Finding, Interval, Intervals, Metric, Status
from voirdire.stats.estimate import Estimate
from voirdire.stats.resampling import rate
from voirdire.table.scale import Scale
from voirdire.table.schema import Null, null_reason
from voirdire.table.table import Table
from voirdire.text import counted

OFFICIAL = "official_score"
_GO_ON = "Run it again, with a budget that lets it finish. Calls that are stored cost nothing."


@dataclass(frozen=True)
class Protocol:
    """How a benchmark scores. `score` takes the frame that `scored_cases` gives, and a seed."""

    title: str
    scale: Scale
    unit: str  # what one case is called
    measure: str
    score: Callable[[pl.DataFrame, int], Estimate]
    missing: str  # what becomes of a missing verdict
    published: Mapping[str, float]
    source: str


def accuracy(cases: pl.DataFrame, seed: int) -> Estimate:
    return rate(cases["right"], cases["cluster"], seed=seed)


def scored_cases(table: Table, verdicts: pl.DataFrame) -> pl.DataFrame:
    """A row for each case that the judge was asked in full.

    `verdict` is the sum over the orders, so a pair is `right` when they lean to the labelled side on balance.
    """
    cases = (
        verdicts.filter(was_asked().all().over("case"))
        .group_by("case")
        .agg(
            verdict=pl.when(pl.col("verdict").is_not_null().any()).then(pl.col("verdict").clip(-1, 1).sum()),
            rationale=pl.col("rationale").drop_nulls().first(),
            verdicts=pl.len(),
            reasons=null_reason().drop_nulls(),
        )
        .join(table.labels.select("case", "label"), on="case")
        .sort("case")
    )
    said, label = pl.col("verdict"), pl.col("label")
    right = pl.when(pl.col("scale") == "pair").then(said * label > 0).otherwise(said == label)
    return table.attach(cases, "cluster", "category", "scale", *table.extras).with_columns(
        verdict=said.clip(-1, 1), right=right.fill_null(False), missing=pl.col("reasons").list.len()
    )


def official(
    protocol: Protocol, judge: str, table: Table, verdicts: pl.DataFrame, settings: Settings
) -> Finding:
    cases = scored_cases(table, verdicts)
    unasked = verdicts["case"].n_unique() - cases.height
    if verdicts.is_empty():
        missing = "None of the predictions is for a case in this sample."
        return skipped("agreement", judge, protocol.scale, missing, "Leave out --sample.")
    if cases.is_empty():
        missing = f"The judge was asked about none of the {counted(unasked, protocol.unit)} in full."
        return skipped("agreement", judge, protocol.scale, missing, _GO_ON)
    score = protocol.score(cases, settings.seed)
    finding = Finding(
        **decided("agreement", judge, protocol.scale, OFFICIAL, score, settings),
        summary=_summary(protocol, cases, score, unasked),
        metrics=[Metric.of(OFFICIAL, score), *sliced(protocol, cases, "category", settings.seed)],
        examples=examples_of(table, cases.filter(~pl.col("right")).sort("missing", maintain_order=True)),
    )
    finding.figures = [scoreboard(protocol, finding)]
    _count_missing(finding, protocol, cases, settings.seed)
    if unasked:
        finding.metrics.append(Metric(name="not_asked", value=unasked, n=cases.height + unasked))
        finding.advice = _GO_ON
    elif 2 * cases["missing"].sum() > cases["verdicts"].sum():
        finding.advice = "Most verdicts are missing, so this says little about how well the judge judges."
    elif finding.status == Status.FAIL:
        finding.advice = "Read the cases that it got wrong, then try a stronger model or another prompt."
    return finding


def sliced(protocol: Protocol, cases: pl.DataFrame, column: str, seed: int) -> list[Metric]:
    return [
        Metric.of(OFFICIAL, protocol.score(part, seed), {column: str(name)})
        for (name,), part in cases.drop_nulls(column)
        .sort(column, "case")
        .group_by(column, maintain_order=True)
    ]


def _summary(protocol: Protocol, cases: pl.DataFrame, score: Estimate, unasked: int) -> str:
    value = "undefined" if score.value is None else f"{score.value:.3f}"
    text = (
        f"The judge got {cases['right'].sum():,} of {counted(cases.height, protocol.unit)} right, and its "
        f"{protocol.title} score ({protocol.measure}) is {value}"
    )
    if missing := int(cases["missing"].sum()):
        asked = counted(int(cases["verdicts"].sum()), "verdict")
        text += f"; {missing:,} of {asked} are missing and {protocol.missing}"
    if unasked:
        text += f"; {unasked:,} more went unasked and are left out"
    return f"{text}."


def _count_missing(finding: Finding, protocol: Protocol, cases: pl.DataFrame, seed: int) -> None:
    missing, asked = int(cases["missing"].sum()), int(cases["verdicts"].sum())
    usable = rate(
        1 - cases["missing"] / cases["verdicts"], cases["cluster"], weights=cases["verdicts"], seed=seed
    )
    finding.metrics += [
        Metric(name="missing", value=missing, n=asked),
        Metric.of("usable_rate", usable).model_copy(update={"n": asked}),
        Metric.of("answered_score", protocol.score(cases.filter(missing=0), seed)),
    ]
    if not missing:
        return
    reasons = cases["reasons"].explode().drop_nulls().value_counts().sort("reasons").rows()
    spelled = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in reasons)
    finding.notes.append(
        f"Verdicts that cannot be used: {spelled}. The answered score leaves their cases out."
    )
    if dict(reasons).get(Null.MISSING, 0) > asked / 2:
        finding.notes.append("If the predictions come from a sample, give that run's --sample and --seed.")


def scoreboard(protocol: Protocol, finding: Finding) -> Intervals:
    """The finding's score, whole and by slice, above the published figures."""
    mine = [
        Interval(
            label=next((f"{key}: {name}" for key, name in m.where.items()), finding.judge or ""),
            value=m.value,
            low=m.low,
            high=m.high,
            group="this run",
        )
        for m in sorted(finding.metrics, key=lambda m: (bool(m.where), "category" in m.where))
        if m.name == OFFICIAL and len(m.where) < 2
    ]
    theirs = [
        Interval(label=name, value=value, group="published") for name, value in protocol.published.items()
    ]
    return Intervals(
        title=f"{protocol.title}: this run and published figures",
        caption=f"{protocol.source} They are for the whole benchmark, under its authors' prompts.",
        axis="score",
        rows=[*mine, *theirs],
    )
