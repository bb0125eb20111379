"""The `adherence` finding for each judge and scale of overall verdict."""

import polars as pl

from voirdire.checks.adherence import details
from voirdire.checks.adherence.design import Design, design
from voirdire.checks.catalog import Settings
from voirdire.checks.composing import decided, no_verdicts
from voirdire.checks.deciding import skipped
from voirdire.checks.responses import by_response, criteria_of
from voirdire.findings import Finding, Metric, Status
from voirdire.stats import regression
from voirdire.table.scale import Scale
from voirdire.table.scoring import is_overall
from voirdire.table.table import Table
from voirdire.text import counted

FEWEST_ITEMS = 10


def adherence(table: Table, settings: Settings) -> list[Finding]:
    """How much of the overall verdict the verdicts on the criteria explain."""
    if not table.judges:
        return no_verdicts("adherence")
    has_overall = table.cases.select(is_overall().any()).item()
    findings = []
    for judge in table.judges:
        rows = by_response(table, judge) if has_overall else pl.DataFrame()
        if rows.is_empty() or not rows["overall"].any():
            advice = "If one criterion is the overall verdict, name it with --overall NAME."
            findings.append(skipped("adherence", judge, None, "The judge gave no overall verdict.", advice))
            continue
        for (name,), overall in rows.filter("overall").group_by("scale", maintain_order=True):
            findings.append(
                _adherence(table, judge, Scale.parse(str(name)), overall, criteria_of(rows), settings)
            )
    return findings


def _adherence(
    table: Table, judge: str, scale: Scale, overall: pl.DataFrame, criteria: pl.DataFrame, settings: Settings
) -> Finding:
    if not criteria["response"].is_in(overall["response"].implode()).any():
        return skipped(
            "adherence", judge, scale, "No response has both an overall verdict and verdicts on criteria."
        )
    notes: list[str] = []
    fitted = design(overall, criteria, settings.seed, notes)
    if missing := _unfit(fitted):
        return skipped("adherence", judge, scale, missing)

    held_out = regression.r2_held_out(fitted.columns, fitted.target, fitted.overall["cluster"], settings.seed)
    unit = "judgment" if scale.kind == "pair" else "response"
    finding = Finding(
        **decided("adherence", judge, scale, "r2_cv", held_out.r2, settings),
        summary=f"On {counted(fitted.overall.height, unit)}, the criteria explain "
        f"{max(held_out.r2.value or 0, 0):.0%} of the variation in the overall verdict.",
        notes=notes,
        metrics=[Metric.of("r2_cv", held_out.r2), *_in_sample(fitted)],
    )
    if scale.kind == "binary":
        finding.status, finding.threshold, finding.good, finding.more_items = Status.INFO, None, None, None
        finding.notes.append(
            "A yes-or-no overall verdict has no threshold: even a sound rule can reach only half."
        )
    elif finding.status != Status.PASS:
        finding.advice = (
            "The overall verdict may rest on something that the rubric does not name. Read the "
            "examples and add "
            "that as a criterion, or compute the overall score from the criteria."
        )
    details.add_weights(finding, fitted, settings.seed)
    details.add_contradictions(finding, table, fitted, held_out.predictions, scale, settings.seed)
    details.add_aggregation(finding, table, fitted, held_out.predictions)
    return finding


def _unfit(fitted: Design) -> str | None:
    items, needed = fitted.overall["cluster"].n_unique(), 2 * (fitted.columns.shape[1] + 1)
    if items < FEWEST_ITEMS or fitted.overall.height < needed:
        return (
            f"Every verdict is usable on {counted(fitted.overall.height, 'response')} of "
            f"{counted(items, 'item')}; "
            f"a fit takes at least {max(needed, FEWEST_ITEMS)} responses of {FEWEST_ITEMS} items."
        )
    if fitted.overall["unit"].round(9).n_unique() == 1:
        return "The overall verdict is the same on every response, so there is nothing to explain."
    return None


def _in_sample(fitted: Design) -> list[Metric]:
    """The figures of Feuer et al., which flatter a small sample."""
    linear, polynomial = regression.r2_in_sample(fitted.columns, fitted.target), None
    if fitted.columns.shape[1] <= regression.MOST_QUADRATIC:
        polynomial = regression.r2_in_sample(regression.quadratic(fitted.columns), fitted.target)
    unexplained = None if linear is None else 1 - max(linear, polynomial or 0)
    values = {"r2_linear": linear, "r2_polynomial": polynomial, "unexplained": unexplained}
    return [Metric(name=name, value=value, n=fitted.overall.height) for name, value in values.items()]
