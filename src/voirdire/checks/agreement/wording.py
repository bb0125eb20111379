"""The sentences of an `agreement` finding."""

from collections.abc import Mapping

import polars as pl

from voirdire.checks.catalog import Settings
from voirdire.findings import Finding, NextStep, Status
from voirdire.stats.estimate import Estimate
from voirdire.table.scale import Scale
from voirdire.table.table import Table
from voirdire.text import counted

NAMES = {"binary": "balanced accuracy", "numeric": "rank correlation", "pair": "accuracy"}
# A gap between the judge's mean and the labels' of this share of the scale is worth acting on.
_LEANS = 0.05


def summary(rows: pl.DataFrame, scale: Scale, found: Mapping[str, Estimate]) -> str:
    right = round(rows.height - rows["miss"].sum())
    cases = counted(rows.height, "labelled pair" if scale.kind == "pair" else "labelled case")
    if scale.kind == "pair":
        return f"The judge's choice matches the label on {right:,} of {cases}."
    if scale.kind == "binary":
        met, unmet = found["recall_met"].value, found["recall_unmet"].value
        start = f"The judge matches the label on {right:,} of {cases}"
        if met is None or unmet is None:
            only = "unmet" if met is None else "met"
            return (
                f'{start}, but every label is "{only}", so a judge that always says so would match them all.'
            )
        return f'{start}: {met:.0%} of the "met" ones and {unmet:.0%} of the "unmet" ones.'
    off = f"{found['mae'].value:.2f} points off on average"
    if rows["label"].n_unique() == 1:
        return f"On {cases} the judge is {off}, but every label is the same, so there is no order to match."
    if found["spearman"].value is None:
        return f"The judge gave the same score to all {cases}, and is {off}."
    return (
        f"On {cases} the judge is {off}, and its order matches the labels' at "
        f"{found['spearman'].value:.2f} (0 is chance, 1 is perfect)."
    )


def advice(
    finding: Finding, scale: Scale, settings: Settings, tune: NextStep | None
) -> tuple[str, NextStep | None]:
    """What to do about the status, and the command that does it."""
    if finding.status == Status.PASS:
        return "", None
    if finding.metrics[0].value is None:
        return "Label more cases, until the labels hold both good and bad responses.", settings.next_step(
            "label"
        )
    if finding.status == Status.INCONCLUSIVE:
        more = (
            f"Label cases from about {counted(finding.more_items, 'more item')} to settle it."
            if finding.more_items
            else "It is too close to the threshold for more labels to settle soon; treat it as borderline."
        )
        return more, settings.next_step("label")
    mend = "Read the failing cases, then try other prompts and models against these labels."
    return f"{_lean(finding, scale)}{mend}", tune


def _lean(finding: Finding, scale: Scale) -> str:
    leniency = finding.get("leniency")
    if leniency is None or leniency.value is None or leniency.low is None or leniency.high is None:
        return ""
    if leniency.low <= 0 <= leniency.high or abs(leniency.value) < _LEANS * (scale.high - scale.low):
        return ""
    if scale.kind == "binary":
        return f'It says "met" too {"often" if leniency.value > 0 else "seldom"}. '
    return f"It scores {abs(leniency.value):.2g} points too {'high' if leniency.value > 0 else 'low'}. "


def notes(table: Table, graded: pl.DataFrame, rows: pl.DataFrame, scale: Scale) -> list[str]:
    """What was left out of the comparison, and which rules applied."""
    labelled = graded.filter(pl.col("case").is_in(table.consensus["case"].implode()))
    cases = labelled.unique("case")
    split = cases["label"].null_count()
    unusable = cases.height - split - rows.height
    said = []
    if unusable:
        said.append(f"Left out for want of a usable verdict: {counted(unusable, 'labelled case')}.")
    if split:
        said.append(f"Left out because the annotators are evenly split: {counted(split, 'case')}.")
    if both := rows.filter(orders=2).height:
        said.append(
            f"For {counted(both, 'pair')} judged in both orders, each order counts +1 for the "
            "labelled response, "
            "−1 for the other and 0 for a tie or no verdict. The pair is right when the sum is above 0 "
            "(for a labelled tie: when it is 0)."
        )
    if (rows["weight"] != 1).any():
        said.append(_weighting(cases.drop_nulls("label")["label_probability"].null_count()))
    return said


def _weighting(without_chance: int) -> str:
    weighted = "Rates are weighted by 1 / label_probability, so they speak for all rows; counts are not."
    if not without_chance:
        return weighted
    return (
        f"{weighted} A label with no probability stands for its own row alone ({without_chance:,} of them)."
    )


def failure_note(scale: Scale) -> pl.Expr:
    """What went wrong in a `compared` row."""
    if scale.kind != "pair":
        higher, lower = (
            ("wrongly met", "wrongly unmet") if scale.kind == "binary" else ("too high", "too low")
        )
        return pl.when(pl.col("verdict") > pl.col("label")).then(pl.lit(higher)).otherwise(pl.lit(lower))
    return (
        pl.when(pl.col("verdict").is_null())
        .then(pl.lit("no verdict in either order"))
        .when((pl.col("verdict") == 0) & (pl.col("orders") == 2))
        .then(pl.lit("no winner across the two orders"))
        .otherwise(pl.lit("differs from the label"))
    )
