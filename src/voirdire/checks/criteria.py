"""Which criteria separate nothing, run backwards or split the judges?"""

import polars as pl

from voirdire.checks.agreement.metrics import miss
from voirdire.checks.base import Check
from voirdire.checks.builders import measured, no_verdicts, skipped
from voirdire.checks.responses import by_response, criteria_of, penalties_reversed
from voirdire.checks.settings import Settings
from voirdire.checks.slices import criterion_names
from voirdire.findings import Finding, Listing, Metric
from voirdire.stats.reliability import benjamini_hochberg, binomial_tail, negative_correlation_pvalue
from voirdire.table.scale import Scale
from voirdire.table.table import Table
from voirdire.text import counted

FEWEST_RESPONSES = 3
_FEWEST_TO_CORRELATE = 6
# A criterion that runs backwards this weakly does no harm, however certain that is.
_BACKWARDS = -0.1
_SUGGESTIVE = 0.01
# Judges are split on a criterion when they differ this much more often than on the rubric as a whole.
_SPLIT_BY = 0.1

_FLAGS = {
    "always_met": "met by every response",
    "never_met": "met by none",
    "always_tied": "always tied",
    "backwards": "running against the rest of the rubric",
    "disputed": "splitting the judges",
}
# The title and the caption of each list of criteria.
_LISTINGS = {
    "flat": (
        "Criteria whose verdict never changes",
        "They separate nothing among these responses, though they may among others.",
    ),
    "backwards": (
        "Criteria that run against the rest",
        "Responses that gain on these lose on the rest, so the weight's sign may be wrong. Only clear ones "
        "are counted: chance makes up to one unrelated criterion in a hundred look suggestive.",
    ),
    "disputed": (
        "Criteria that split the judges",
        "How often another judge differs from this one, here and on all criteria.",
    ),
}


def criteria(table: Table, settings: Settings) -> list[Finding]:
    """Counts and lists of the criteria that are worth rewriting."""
    if not table.judges:
        return no_verdicts(CHECK.id)
    findings = [finding for finding, _ in _findings_and_flagged(table)]
    if not settings.without_flagged and (table.cases["system"].n_unique() > 1 or table.has("system_a")):
        for finding in filter(lambda each: each.advice, findings):
            finding.advice += " Or see whether the ranking holds without the flagged criteria."
            finding.next_step = settings.next_step("audit", without_flagged=True)
            if finding.judge in settings.live_judges:
                finding.next_step = settings.next_step("audit", finding.judge, without_flagged=True)
    return findings


def flagged_cases(table: Table) -> pl.Series:
    """Return for each case whether its criterion is flagged for any judge."""
    names = criterion_names(table)
    flagged = [case for _, cases in _findings_and_flagged(table) for case in cases]
    return names.is_in(names.gather(flagged).implode()).fill_null(False)


def _findings_and_flagged(table: Table) -> list[tuple[Finding, list[int]]]:
    """Return each finding, with one case of each criterion that it flags."""
    means = None
    if len(table.judges) > 1:
        usable = table.verdicts.select("case", "judge", other="verdict").drop_nulls("other")
        means = usable.group_by("judge", "case", maintain_order=True).agg(pl.col("other").mean())
    return [_criteria(table, judge, scale, means) for judge, scale in table.judges_and_scales()]


def _criteria(
    table: Table, judge: str, scale: Scale, means: pl.DataFrame | None
) -> tuple[Finding, list[int]]:
    rows = criteria_of(by_response(table, judge, scale)).drop_nulls("unit")
    rows = rows.select("case", "cluster", "response", "weight", "unit", name_hash=pl.col("name").hash())
    rows = rows.with_columns(id_hash=table.cases["criterion_id"].gather(rows["case"]).hash())
    found = _statistics(rows).filter(pl.col("responses") >= FEWEST_RESPONSES)
    if found.is_empty():
        missing = f"No criterion is graded on {FEWEST_RESPONSES} or more responses."
        return skipped(CHECK.id, judge, scale, missing), []

    flat = _flat(found, scale)
    suspects = _backwards(found)
    flagged = {name: flat.filter(flag=name) for name in _constant_flags(scale).values()}
    flagged["backwards"] = suspects.filter(evidence="clear")
    spelled = {"always_met": scale.show(scale.high), "never_met": scale.show(scale.low), "always_tied": "tie"}
    always = pl.col("flag").replace_strict(spelled, return_dtype=pl.String).alias("always")
    listings = [
        _listing(table, flat, "flat", always),
        _listing(table, suspects, "backwards", "weight", "correlation", "evidence"),
    ]
    if means is not None and (disputed := _disputed(rows, found, means, judge, scale)) is not None:
        flagged["disputed"] = disputed
        listings.append(_listing(table, disputed, "disputed", "judges_differ", "on_all_criteria"))
    counts = {name: part.height for name, part in flagged.items()}
    finding = Finding(
        **measured(CHECK.id, judge, scale),
        summary=_summary(found.height, counts, scale),
        advice=_advice(counts),
        notes=_notes(found),
        metrics=[Metric(name=name, value=count, n=found.height) for name, count in counts.items()],
        figures=[listing for listing in listings if listing.rows],
    )
    return finding, [case for part in flagged.values() for case in part["case"]]


def _statistics(rows: pl.DataFrame) -> pl.DataFrame:
    """For each criterion: its range, and how its credit correlates with the rest of each response's."""
    unit, size = pl.col("unit"), pl.col("weight").abs()
    (credit,) = penalties_reversed("unit")
    rest = ((credit * size).sum().over("response") - credit * size) / (size.sum().over("response") - size)
    # With two criteria there is no telling which of them has the wrong sign.
    has_rest = ((size > 0).sum().over("response") > 2) & (size > 0)
    if rows["response"].n_unique() == rows.height:
        rest, has_rest = unit, pl.lit(False)
    rows = rows.with_columns(
        credit=pl.when(has_rest).then(credit), rest=pl.when(has_rest).then(rest.round(9))
    )
    return (
        rows.group_by("name_hash")
        .agg(
            pl.col("case").min(),
            pl.col("weight").mean(),
            responses=pl.len(),
            has_one_id=pl.col("id_hash").min() == pl.col("id_hash").max(),
            items=pl.col("cluster").n_unique(),
            lowest=unit.min(),
            highest=unit.max(),
            paired=pl.col("rest").count(),
            at_top=(pl.col("credit") == pl.col("credit").max()).sum(),
            varies=(pl.col("credit").min() < pl.col("credit").max())
            & (pl.col("rest").min() < pl.col("rest").max()),
            correlation=pl.corr("credit", "rest"),
        )
        .sort("case")
    )


def _independent(count: str) -> pl.Expr:
    """How many of a criterion's rows count as independent: its items, or one item's responses if more."""
    return pl.min_horizontal(count, pl.max_horizontal("items", pl.col(count) / pl.col("items"))).cast(
        pl.Float64
    )


def _constant_flags(scale: Scale) -> dict[float, str]:
    """Return the flag of a criterion whose verdict, from 0 to 1, is always that value."""
    return {0.5: "always_tied"} if scale.kind == "pair" else {1.0: "always_met", 0.0: "never_met"}


def _flat(found: pl.DataFrame, scale: Scale) -> pl.DataFrame:
    flag = pl.col("lowest").replace_strict(_constant_flags(scale), default=None, return_dtype=pl.String)
    flat = found.filter(pl.col("lowest") == pl.col("highest")).with_columns(flag=flag).drop_nulls("flag")
    return flat.sort("responses", descending=True, maintain_order=True)


def _backwards(found: pl.DataFrame) -> pl.DataFrame:
    """The criteria whose credit falls as the rest rises, with the `evidence` for that."""
    tested = found.filter("varies", pl.col("paired") >= _FEWEST_TO_CORRELATE).with_columns(
        n=_independent("paired")
    )
    correlation, n = tested["correlation"].to_numpy(), tested["n"].to_numpy()
    pvalues = negative_correlation_pvalue(
        correlation, n, (tested["at_top"] * tested["n"] / tested["paired"]).to_numpy()
    )
    clear = pl.Series(benjamini_hochberg(pvalues))
    tested = tested.with_columns(
        pvalue=pvalues, evidence=pl.when(clear).then(pl.lit("clear")).otherwise(pl.lit("suggestive"))
    )
    suspects = tested.filter(clear | (pl.col("pvalue") < _SUGGESTIVE), pl.col("correlation") <= _BACKWARDS)
    return suspects.sort("pvalue", "case")


def _disputed(
    rows: pl.DataFrame, found: pl.DataFrame, means: pl.DataFrame, judge: str, scale: Scale
) -> pl.DataFrame | None:
    """The criteria on which the other judges differ from this one unusually often. None with no overlap."""
    own = means.filter(judge=judge).select("case", own="other")
    pairs = means.filter(pl.col("judge") != judge).join(own, on="case", maintain_order="left")
    by_case = pairs.group_by("case").agg(differs=miss(pl.col("own"), pl.col("other"), scale).mean())
    cases = rows.select("case", "name_hash").unique("case").join(by_case, on="case").sort("case")
    if cases.is_empty():
        return None
    usual = cases.select(pl.col("differs").mean()).item()
    rates = cases.group_by("name_hash").agg(judges_differ=pl.col("differs").mean(), compared=pl.len())
    rates = found.join(rates, on="name_hash", maintain_order="left").with_columns(
        on_all_criteria=usual, n=_independent("compared")
    )
    pvalues = binomial_tail((rates["judges_differ"] * rates["n"]).to_numpy(), rates["n"].to_numpy(), usual)
    split = rates.filter(pl.Series(benjamini_hochberg(pvalues)), pl.col("judges_differ") >= usual + _SPLIT_BY)
    return split.sort("judges_differ", descending=True, maintain_order=True)


def _listing(table: Table, found: pl.DataFrame, flag: str, *columns: str | pl.Expr) -> Listing:
    title, caption = _LISTINGS[flag]
    shown = table.attach(found, "item", "criterion", "criterion_id").select(
        pl.coalesce("criterion", "criterion_id"),
        pl.when(pl.col("items") == 1).then("item").otherwise(pl.format("{} items", "items")),
        "responses",
        *columns,
        pl.when("has_one_id").then("criterion_id"),
    )
    # Where the data gives no ids, each is a copy of the text.
    if (shown["criterion_id"] == shown["criterion"]).all():
        shown = shown.drop("criterion_id")
    return Listing(
        title=title,
        caption=caption,
        columns=[column.replace("_", " ") for column in shown.columns],
        rows=[list(row) for row in shown.iter_rows()],
    )


def _summary(total: int, counts: dict[str, int], scale: Scale) -> str:
    words = dict(_FLAGS)
    if scale.kind == "numeric":
        words |= {"always_met": "always at the top score", "never_met": "always at the bottom"}
    flagged = ", ".join(f"{count:,} {words[name]}" for name, count in counts.items() if count)
    return f"Of {counted(total, 'criterion', 'criteria')} graded often enough: {flagged or 'none flagged'}."


def _advice(counts: dict[str, int]) -> str:
    if counts["backwards"]:
        return "Check the sign of the weight on the criteria that run against the rest."
    return "Make the criteria that split the judges more exact." if counts.get("disputed") else ""


def _notes(found: pl.DataFrame) -> list[str]:
    untested = found.filter(pl.col("paired") < _FEWEST_TO_CORRELATE).height
    if not untested:
        return []
    return [
        f"Not tested for running backwards: {counted(untested, 'criterion', 'criteria')}. That takes "
        f"{_FEWEST_TO_CORRELATE} responses, each graded on three criteria or more."
    ]


CHECK = Check(
    id="criteria",
    question="Which criteria separate nothing, run backwards or split the judges?",
    metric_names={
        "always_met": "Criteria that every response meets",
        "backwards": "Criteria that run against the rest",
        "disputed": "Criteria that split the judges",
        "never_met": "Criteria that no response meets",
    },
    run=criteria,
)
