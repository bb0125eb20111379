"""Reasons to doubt a high deciding metric: it needs no reading, hides nulls or ignores the level."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from voirdire.checks.agreement.baseline import BlindComparison
from voirdire.checks.agreement.metrics import (
    DECIDING,
    DECIDING_NAMES,
    against_labels,
    agreement_metrics,
    wrong_verdict,
)
from voirdire.checks.builders import decide
from voirdire.checks.coverage import LOWER_MIN_CONFIDENCE, NEARLY_ALL
from voirdire.findings import Finding, NextStep, Status
from voirdire.stats.agreement import agreement, quantile_distance
from voirdire.stats.estimate import Estimate
from voirdire.table.indexing import is_ascending
from voirdire.table.scale import Scale
from voirdire.text import counted

# Agreement within criteria is poor below the first share of the way from chance to the threshold, and as
# good as none below the second.
_POOR, _NEGLIGIBLE = 1 / 2, 1 / 6
# Nulls gather in a class where their rate is surely this much higher than in the rest.
_GATHERED = 0.03
# As shares of the scale: a gap in mean, and between the sorted scores and labels, that withholds a pass.
_FAR_IN_MEAN, _FAR_IN_SPREAD = 0.15, 0.20


@dataclass(frozen=True)
class Objection:
    """Why a finding cannot pass: one sentence, what to do about it, and whether it proves a failure."""

    reason: str
    advice: str
    next_step: NextStep | None = None
    proven: bool = False


def apply_objections(finding: Finding, objections: Sequence[Objection]) -> None:
    """Fail the finding on a proven objection, or else withhold its pass, and say why."""
    if finding.status == Status.FAIL:
        objections = [each for each in objections if each.proven]
    if not objections:
        return
    first = objections[0]
    lead = "" if first.proven else "No pass: " if finding.status == Status.PASS else "Also, "
    reason = lead + first.reason if lead else first.reason[0].upper() + first.reason[1:]
    finding.summary = " ".join(
        [finding.summary, reason, *(f"Also, {each.reason}" for each in objections[1:])]
    )
    if finding.status != Status.FAIL:
        finding.status = Status.FAIL if first.proven else Status.INCONCLUSIVE
        finding.advice, finding.next_step = first.advice, first.next_step
        finding.more_items, finding.more_items_in_advice = None, False


def blind_objection(
    finding: Finding,
    blind: BlindComparison,
    annotators: Estimate,
    scale: Scale,
    threshold: float,
    tune: NextStep | None,
    to_settle: tuple[str, NextStep | None],
) -> Objection | None:
    """Object unless the data shows that the judge reads the response.

    A sound judge can trail the baseline where the criteria are lopsided enough, so good agreement within
    criteria clears it too. `annotators` is their own agreement within criteria, `tune` is the step for a
    poor judge, and `to_settle` the advice and step where the data cannot tell.
    """
    within, baseline = blind.within, blind.baseline.value
    if baseline is None or blind.lead.low is None:
        return None
    chance = 0.0 if scale.kind == "numeric" else 0.5
    poor, negligible = (chance + share * (threshold - chance) for share in (_POOR, _NEGLIGIBLE))
    ahead = blind.lead.low > 0
    habit = "gives one answer for each criterion" if blind.groups > 1 else "always gives the same answer"
    rival = f"a judge that never sees the response and {habit} (baseline {baseline:.2f})"
    unproven = Objection(f"it is not clearly better than {rival}.", *to_settle)
    if within.value is None or within.low is None or within.high is None:
        return None if ahead or finding.status != Status.PASS else unproven
    inside = "within a criterion" if blind.groups > 1 else "with both sides counted equally"
    reaches = f"{inside} it reaches {within.value:.2f}, where chance is {chance:g}"
    if within.high < poor:
        mend = "Check that the response reaches the judge, and then try other prompts and models."
        if annotators.value is not None and annotators.value < poor:
            reason = f"{reaches}, and the annotators reach only {annotators.value:.2f} against each other."
            advice = "Label responses that differ more in quality, or make the criteria more exact."
            return Objection(reason, advice)
        behind = (blind.lead.high or 0) < 0
        at_chance = within.low <= chance or (within.value if behind else within.high) < negligible
        if at_chance and not ahead:
            return Objection(f"it is no better than {rival}: {reaches}.", mend, tune, proven=True)
        advice = "Read the cases where the label is not the usual one: the judge or the label is wrong there."
        reason = f"its agreement comes mostly from giving the usual answer: {reaches}."
        return Objection(reason, advice, tune) if finding.status == Status.PASS else None
    good_within = within.value >= threshold and within.low > poor
    # Wrong labels swamp a criterion's rare class, which hides a sound judge's lead and lowers it within.
    likely_ahead = (blind.lead.value or 0) > 0 and within.value >= poor and within.low > negligible
    return None if ahead or good_within or likely_ahead or finding.status != Status.PASS else unproven


def null_objection(
    graded: pl.DataFrame, compared: int, scale: Scale, threshold: float, seed: int
) -> tuple[Objection | None, Estimate | None]:
    """Object where nulls gather in one class of labels, and the judge would not pass with them as errors.

    `compared` is how many cases have a verdict and a label. Also return the deciding metric with the nulls as
    errors, if there are any.
    """
    # A judge is meant to abstain on the hard cases, and a person then decides them.
    labelled = graded.drop_nulls("label").filter(~pl.col("abstained"))
    if labelled["case"].n_unique() == compared:
        return None, None
    silent = labelled["verdict"].is_null()
    if not is_ascending(labelled["case"]):
        silent = labelled.select(pl.col("verdict").is_null().all().over("case")).to_series()
    filled = labelled.with_columns(verdict=pl.when(silent).then(wrong_verdict(scale)).otherwise("verdict"))
    rows = against_labels(filled, scale)
    (strict,) = agreement_metrics(rows, scale, seed, [DECIDING[scale.kind]]).values()
    if strict.value is None or decide(strict, threshold, "above") == Status.PASS:
        return None, strict
    null = rows["case"].is_in(labelled["case"].filter(silent).implode())
    for name, holds in _classes(scale).items():
        member = rows.select(holds).to_series()
        # Half of one plus the gap between the rates of nulls in the class and outside it.
        gap = agreement("balanced_accuracy", null, member, rows["cluster"], weights=rows["weight"], seed=seed)
        if gap.low is not None and 2 * gap.low - 1 > _GATHERED:
            size = int(member.sum())
            reason = (
                f"it gave no verdict on {(null & member).sum():,} of the {counted(size, 'case')} "
                f"labelled {name}, against {(null & ~member).sum():,} of the other {rows.height - size:,}, "
                f"and with those counted as wrong its {DECIDING_NAMES[scale.kind]} is {strict.value:.2f}."
            )
            advice = (
                "Find out why those cases get no verdict; `coverage` lists the reasons. Until then, do not "
                "let a missing verdict count as a good one."
            )
            return Objection(reason, advice), strict
    return None, strict


def abstention_objection(graded: pl.DataFrame) -> Objection | None:
    """Object where the judge leaves nearly every row to a person."""
    if graded.select(pl.col("abstained").mean()).item() < NEARLY_ALL:
        return None
    return Objection("it decides too few rows for that to say much.", LOWER_MIN_CONFIDENCE)


def _classes(scale: Scale) -> dict[str, pl.Expr]:
    label = pl.col("label")
    if scale.kind == "binary":
        return {'"unmet"': label < 0.5, '"met"': label >= 0.5}
    if scale.kind == "pair":
        return {'"a"': label > 0, '"b"': label < 0, '"tie"': label == 0}
    return {
        "in the lowest quarter of the scale": scale.unit(label) <= 0.25,
        "in the highest quarter of the scale": scale.unit(label) >= 0.75,
        "below average": label < label.mean(),
        "above average": label > label.mean(),
    }


def level_objection(rows: pl.DataFrame, leniency: Estimate, scale: Scale) -> Objection | None:
    """Object where scores are far from the labels in level, which a rank correlation cannot see."""
    if leniency.value is None or leniency.low is None or leniency.high is None:
        return None
    span = scale.high - scale.low
    verdict, label, weight = (rows[name].to_numpy() for name in ("verdict", "label", "weight"))
    advice = (
        "Use its scores to order responses, not as marks. To mend the level, say in the prompt what each "
        "score means, with an example."
    )
    if abs(leniency.value) >= _FAR_IN_MEAN * span and not leniency.low <= 0 <= leniency.high:
        mean = np.average(label, weights=weight)
        reason = (
            f"it scores {abs(leniency.value):.3g} points too {'high' if leniency.value > 0 else 'low'}, "
            f"with a mean of {mean + leniency.value:.3g} against the labels' {mean:.3g}."
        )
        return Objection(reason, advice)
    # Against labels of two values, scores in between are a judge's honest doubt.
    if len(np.unique(label)) > 2 and quantile_distance(verdict, label, weight) >= _FAR_IN_SPREAD * span:
        (low, high), (least, most) = (np.quantile(each, [0.1, 0.9]) for each in (verdict, label))
        reason = (
            f"it uses the scale otherwise than the labels do: most of its scores lie from {low:.3g} to "
            f"{high:.3g}, and most labels from {least:.3g} to {most:.3g}."
        )
        return Objection(reason, advice)
    return None
