"""Do the criteria explain the overall verdict?"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from voirdire.checks import responses
from voirdire.checks.base import SIGNED, Check
from voirdire.checks.builders import (
    MOST_EXAMPLES,
    across_items,
    examples_of,
    interval_row,
    no_verdicts,
    outcome,
    sample_items,
    skipped,
)
from voirdire.checks.settings import Settings
from voirdire.findings import Finding, Intervals, Metric, Status
from voirdire.spelling import option
from voirdire.stats import regression
from voirdire.stats.attenuation import retained_variance
from voirdire.stats.estimate import Estimate, Floats, bonferroni_widen
from voirdire.table.scale import Scale
from voirdire.table.scoring import is_overall
from voirdire.table.table import Table
from voirdire.text import clipped, counted

MOST_RESPONSES = 20_000
# Below this share of the verdicts, the shared criteria are not the rubric, and the rubric's score stands in.
_SHARED = 0.9
FEWEST_ITEMS = 10
# How far, as a share of the scale, an overall verdict lies outside all of its criteria to contradict them.
_OUTSIDE = 0.2
# Met on everything need not mean ten out of ten, so across scales it takes the other half.
_OUTSIDE_ACROSS_SCALES = 0.5
_NOTABLE_WEIGHT = 0.05
_FEWEST_SYSTEMS = 4
_MOST_LISTED = 12
# A miss within this part of one step of the scale, or of the whole scale, is what rounding does.
_ROUNDING_STEPS, _ROUNDING = 0.6, 0.05
# How far the labels' R² may lie above the judge's by the chance of a small labelled sample.
_LABEL_SLACK = 0.15
_BETTER = (Status.FAIL, Status.INCONCLUSIVE, Status.PASS)


@dataclass(frozen=True)
class Design:
    """`overall` has a row for each row of `columns`, with summaries of its criteria such as `lowest`.

    `shared` names the columns. It is None where each item has its own rubric and the one column is its score.
    It is None too where the shared rubric `is_too_long` for a weight to be fitted to each criterion.
    """

    overall: pl.DataFrame
    criteria: pl.DataFrame
    columns: Floats
    shared: pl.DataFrame | None
    is_too_long: bool = False

    @property
    def target(self) -> Floats:
        return self.overall["unit"].to_numpy()


def _design(overall: pl.DataFrame, criteria: pl.DataFrame, seed: int, notes: list[str]) -> Design:
    """Keep the responses on which every verdict is usable, and say in `notes` what was dropped."""
    graded = pl.col("response").is_in(criteria.drop_nulls("unit")["response"].implode())
    whole = overall.drop_nulls("unit").filter(graded)
    ungraded = overall.height - whole.height
    overall = sample_items(whole, seed, notes, most=MOST_RESPONSES)
    criteria = criteria.filter(pl.col("response").is_in(overall["response"].implode()))
    unit, weight = pl.col("unit"), pl.col("weight")
    (as_credit,) = responses.penalties_reversed("unit")
    summary = criteria.group_by("response").agg(
        lowest=as_credit.min(),
        highest=as_credit.max(),
        median=as_credit.median(),
        score=pl.when(unit.null_count() == 0).then((as_credit * weight.abs()).sum() / weight.abs().sum()),
    )
    overall = overall.join(summary, on="response", how="left", maintain_order="left")
    shared = responses.shared_criteria(criteria)
    is_one_rubric = shared.height > 0 and shared["rows"].sum() >= _SHARED * criteria.height
    by_criterion = is_one_rubric and shared.height <= responses.MOST_CRITERIA
    if by_criterion:
        columns = responses.response_matrix(criteria, overall["response"], shared["name"])
    else:
        columns = overall.select("score").to_numpy()
        notes.append(
            "The responses do not share one short rubric, so the overall verdict is set against each "
            "response's weighted score, not against single criteria."
        )
    usable = np.isnan(columns).sum(axis=1) == 0
    if dropped := ungraded + int((~usable).sum()):
        notes.append(f"Left out for a missing or unusable verdict: {counted(dropped, 'response')}.")
    too_long = is_one_rubric and not by_criterion
    return Design(
        overall.filter(usable), criteria, columns[usable], shared if by_criterion else None, too_long
    )


def adherence(table: Table, settings: Settings) -> list[Finding]:
    """How much of the overall verdict the verdicts on the criteria explain."""
    if not table.judges:
        return no_verdicts(CHECK.id)
    has_overall = table.cases.select(is_overall().any()).item()
    findings = []
    for judge in table.judges:
        rows = responses.by_response(table, judge) if has_overall else pl.DataFrame()
        if rows.is_empty() or not rows["overall"].any():
            advice = f"If one criterion is the overall verdict, name it with {option('overall', 'NAME')}."
            findings.append(skipped(CHECK.id, judge, None, "The judge gave no overall verdict.", advice))
            continue
        criteria = responses.criteria_of(rows)
        for (name,), overall in rows.filter("overall").group_by("scale", maintain_order=True):
            findings.append(_adherence(table, judge, Scale.parse(str(name)), overall, criteria, settings))
    return findings


def _adherence(
    table: Table, judge: str, scale: Scale, overall: pl.DataFrame, criteria: pl.DataFrame, settings: Settings
) -> Finding:
    if not criteria["response"].is_in(overall["response"].implode()).any():
        return skipped(
            CHECK.id, judge, scale, "No response has both an overall verdict and verdicts on criteria."
        )
    notes: list[str] = []
    fitted = _design(overall, criteria, settings.seed, notes)
    if missing := _why_unfit(fitted):
        return skipped(CHECK.id, judge, scale, missing)

    held_out = regression.r2_held_out(fitted.columns, fitted.target, fitted.overall["cluster"], settings.seed)
    unit = "judgment" if scale.kind == "pair" else "response"
    finding = Finding(
        **CHECK.decided(judge, scale, "r2_cv", held_out.r2, settings),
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
        labels = Estimate(None) if settings.value_only else _of_labels(overall, criteria, settings.seed)
        _allow_for_sound_judges(finding, fitted, held_out, labels, scale, settings)
    if settings.value_only:
        return finding
    _add_weights(finding, fitted, settings.seed)
    _add_contradictions(finding, table, fitted, held_out.predictions, scale, settings.seed)
    _add_aggregation(finding, table, fitted, held_out.predictions)
    return finding


def _of_labels(overall: pl.DataFrame, criteria: pl.DataFrame, seed: int) -> Estimate:
    """How much of the overall label the labels on the criteria explain."""
    overall, criteria = (rows.with_columns(unit="label_unit") for rows in (overall, criteria))
    overall = overall.drop_nulls("unit")
    if not criteria["response"].is_in(overall["response"].implode()).any():
        return Estimate(None)
    design = _design(overall, criteria, seed, [])
    if _why_unfit(design):
        return Estimate(None)
    return regression.r2_held_out(design.columns, design.target, design.overall["cluster"], seed).r2


def _by_rule(design: Design, seed: int) -> regression.HeldOutFit | None:
    """Fit the rules that a weighted sum misses: the worst or best criterion decides, or the majority."""
    rules = design.overall.select(
        "score", "lowest", "highest", "median", side=(pl.col("score").round(9) - 0.5).sign()
    )
    if not np.isfinite(columns := rules.to_numpy()).all() or rules.height < 2 * (rules.width + 1):
        return None
    return regression.r2_held_out(columns, design.target, design.overall["cluster"], seed)


def _allow_for_sound_judges(
    finding: Finding,
    design: Design,
    best: regression.HeldOutFit,
    labels: Estimate,
    scale: Scale,
    settings: Settings,
) -> None:
    """Settle a finding that has not passed: a sound judge too can leave much unexplained."""
    assert finding.threshold is not None
    if rule := _by_rule(design, settings.seed):
        finding.metrics.append(Metric.of("r2_rule", rule.r2))
        decided = outcome(rule.r2, finding.threshold, "above")
        closer = (rule.r2.value or 0) > (best.r2.value or 0)
        if closer and _BETTER.index(decided["status"]) > _BETTER.index(finding.status):
            finding.status, finding.more_items = decided["status"], decided["more_items"]
            finding.metric = "r2_rule"
            finding.summary += f' A rule such as "the worst decides" explains {rule.r2.value:.0%}.'
        best = rule if closer else best
    if labels.value is not None:
        finding.metrics.append(Metric.of("label_r2_cv", labels))
    if finding.status == Status.PASS or settings.value_only:
        return
    finding.advice = (
        "The overall verdict may rest on something that the rubric does not name. Read the "
        "examples and add that as a criterion, or compute the overall score from the criteria."
    )
    # A threshold of the user's own is a demand, whatever keeps the judge from meeting it.
    if finding.status != Status.FAIL or CHECK.id in settings.thresholds:
        return
    if reading := _innocent_reading(design, best, labels, scale, finding.threshold):
        reason, advice = reading
        finding.status, finding.advice = Status.INCONCLUSIVE, advice or finding.advice
        finding.summary += f" That is no fail: {reason}."


def _innocent_reading(
    design: Design, best: regression.HeldOutFit, labels: Estimate, scale: Scale, threshold: float
) -> tuple[str, str] | None:
    """Return why a sound judge could fall this short, and how to settle it."""
    reach = best.r2.high or 0
    if (
        labels.value is not None
        and labels.low is not None
        and reach >= max(labels.low, labels.value - _LABEL_SLACK)
    ):
        return f"in the labels they explain {max(labels.value, 0):.0%}, so the gap is the rubric's", ""
    if design.is_too_long:
        advice = f"Give the criteria the weights that you mean, or audit at most {responses.MOST_CRITERIA}."
        return "the judge may follow a few of these many criteria, and the score weighs them all", advice
    if scale.kind == "numeric":
        whole = (design.overall["verdict"] % 1 == 0).all() and scale.high - scale.low > 1
        step = 1 / (scale.high - scale.low) if whole else 0
        miss = np.sqrt(np.mean((design.target - best.predictions) ** 2))
        if miss <= max(_ROUNDING_STEPS * step, _ROUNDING):
            advice = "Audit on responses that differ more in quality."
            return "the overall verdict varies so little that rounding accounts for the rest", advice
    grades = design.criteria.drop_nulls("unit").partition_by("scale" if design.shared is None else "name")
    kept = [share for part in grades if (share := retained_variance(part["unit"].to_numpy()))]
    ceiling = retained_variance(design.target) * float(np.mean(kept or [1]))
    if reach >= threshold * ceiling:
        advice = "Grade on a finer scale, or compute the overall score from the criteria."
        return f"on scales this coarse, a sound judge may reach only about {ceiling:.0%}", advice
    return None


def _why_unfit(fitted: Design) -> str | None:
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


def _add_weights(finding: Finding, design: Design, seed: int) -> None:
    """The share of the overall verdict that each criterion carries, beside its stated share."""
    if design.shared is None or design.shared.height < 2:
        return
    stated = design.shared["weight"] / (design.shared["weight"].abs().sum() or 1)
    carried = regression.weight_shares(design.columns, design.target, design.overall["cluster"], seed)
    rows, off = [], []
    for name, share, found in zip(design.shared["name"], stated, carried, strict=True):
        finding.metrics += [
            Metric.of("carried_weight", found, {"criterion": name}),
            Metric(name="stated_weight", value=share, n=found.n, where={"criterion": name}),
        ]
        rows.append(interval_row(name, found, details={"stated": share}))
        wide = bonferroni_widen(found, len(carried))
        if found.value is None or wide.low is None or wide.high is None:
            continue
        if not wide.low <= share <= wide.high and abs(found.value - share) >= _NOTABLE_WEIGHT:
            off.append(f'"{clipped(name, 60)}" {found.value:z.0%} against {share:.0%}')
    if off:
        finding.notes.append(f"Share of the overall verdict against share of the weights: {'; '.join(off)}.")
    finding.figures.append(
        Intervals(
            title="The weight that each criterion carries",
            caption="Criteria that move together share their effect, which widens the intervals.",
            axis="share of the overall verdict",
            rows=rows,
            reference=0,
        )
    )


def _add_contradictions(
    finding: Finding, table: Table, design: Design, predictions: Floats, scale: Scale, seed: int
) -> None:
    """Overall verdicts that no weighting of their criteria could give, then the least expected ones."""
    unit = pl.col("unit")
    least = _OUTSIDE if (design.criteria["scale"] == str(scale)).all() else _OUTSIDE_ACROSS_SCALES
    rows = design.overall.with_columns(
        contradicts=pl.max_horizontal(unit - pl.col("highest"), pl.col("lowest") - unit) >= least - 1e-9,
        surprise=np.abs(design.target - predictions),
    )
    finding.metrics.append(Metric.of("contradiction_rate", responses.column_rate(rows, "contradicts", seed)))
    if count := rows.filter("contradicts").height:
        finding.notes.append(
            f"On {counted(count, 'response')} the overall verdict lies well outside every one of "
            "its criteria."
        )
    odd = rows.filter(
        pl.col("contradicts") | (pl.col("surprise") >= (0.5 if scale.kind == "binary" else _OUTSIDE))
    )
    finding.example_count = odd.height
    odd = across_items(odd.sort("contradicts", "surprise", descending=True, maintain_order=True)).head(
        MOST_EXAMPLES
    )
    notes = [_note(design.criteria, *row) for row in odd.select("response", "contradicts").iter_rows()]
    finding.examples = examples_of(table, odd.with_columns(note=pl.Series(notes, dtype=pl.String)))


def _note(criteria: pl.DataFrame, response: int, contradicts: bool) -> str:
    own = criteria.filter(response=response).drop_nulls("verdict").select("name", "scale", "verdict")
    listed = [
        f"{clipped(name, 40)}: {Scale.parse(scale).show(round(verdict, 2))}"
        for name, scale, verdict in own.head(_MOST_LISTED).iter_rows()
    ]
    more = f" and {own.height - _MOST_LISTED:,} more" if own.height > _MOST_LISTED else ""
    return f"{'Contradicts' if contradicts else 'Unexpected from'} its criteria ({'; '.join(listed)}{more})"


def _add_aggregation(finding: Finding, table: Table, design: Design, predictions: Floats) -> None:
    """The same fit after averaging each system's responses, where the judge's noise cancels."""
    rows = responses.by_system(table, design.overall.with_columns(predicted=predictions), "unit", "predicted")
    means = rows.group_by("system").agg(pl.col("unit", "predicted").mean()).sort("system")
    if means.height < _FEWEST_SYSTEMS:
        return
    after = regression.r2_in_sample(means.select("predicted").to_numpy(), means["unit"].to_numpy())
    finding.metrics.append(Metric(name="r2_systems", value=after, n=means.height))
    before = finding.metrics[0].value
    if after is not None and before is not None and after > before:
        finding.notes.append(
            f"Averaged into {means.height:,} systems, the criteria explain {after:.1%}, against "
            f"{max(before, 0):.1%} on single responses: a leaderboard hides what is unexplained."
        )


CHECK = Check(
    id="adherence",
    question="Do the criteria explain the overall verdict?",
    promise="base its overall verdict on the criteria",
    good="above",
    threshold=0.70,
    threshold_range=SIGNED,
    metric_names={
        "carried_weight": "Weight really carried",
        "contradiction_rate": "Overall verdicts that contradict their criteria",
        "label_r2_cv": "Share explained in the labels, held out (R²)",
        "r2_cv": "Share explained, held out (R²)",
        "r2_linear": "Share explained, linear fit (R²)",
        "r2_polynomial": "Share explained, polynomial fit (R²)",
        "r2_rule": "Share explained by a rule, held out (R²)",
        "unexplained": "Share left unexplained",
    },
    run=adherence,
)
