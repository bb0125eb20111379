"""The `comparison` finding: its status, what could explain the difference, and what would settle it."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from voirdire.checks.builders import interval_row, measured, outcome, rounded_up, skipped
from voirdire.checks.ranking.leaderboard import and_list, with_interval
from voirdire.checks.settings import Settings
from voirdire.commands.compare import moves as moved
from voirdire.commands.compare.difference import Corrected, Difference, Paired
from voirdire.commands.compare.pairing import NEW, OLD
from voirdire.findings import Finding, Intervals, Metric, Status
from voirdire.spelling import command_name, option
from voirdire.stats.estimate import POWER_STRETCH, Estimate
from voirdire.table.scale import Scale
from voirdire.text import counted, quoted

CHECK = "comparison"
# 100 of each version. They also show how often the judge errs, from which the next count follows.
_FIRST_LABELS = 200
_FEWEST_MORE_LABELS = 20
_MOST_NAMED = 2


@dataclass
class Comparison:
    """A finding, its changed `cases`, and how many `more_labels` its advice asks for."""

    finding: Finding
    cases: pl.DataFrame | None = None
    more_labels: int = 0
    # Whether the data could not have shown a loss, so that no gate may pass on it.
    is_void: bool = False


def comparison(
    paired: Paired | None, judge: str, scale: Scale, settings: Settings, rivals: int, two_judges: bool
) -> Comparison:
    """Compare the versions by one judge on one scale.

    Args:
        paired: The verdicts; None where one version has none.
        rivals: The number of such comparisons in the run. Their intervals hold together.
        two_judges: Whether each version had a judge of its own, which only labels can make up for.
    """
    judged = paired.by_judge(paired.usable) if paired else None
    if paired is None or judged is None:
        missing = "No item has a usable verdict on both versions."
        way_out = f"Grade both with {option('judge')}, or map their values with {option('values')}."
        return Comparison(skipped(CHECK, judge, scale, missing, way_out), is_void=True)
    threshold = settings.thresholds.get(CHECK, 0.0)
    corrected = Corrected() if paired.identical else paired.corrected()
    deciding = corrected.difference or judged
    estimate = deciding.estimate(rivals)
    same_responses = paired.unchanged.len() == paired.rows["slot"].n_unique()
    if paired.identical and same_responses:
        estimate = Estimate(0.0, 0.0, 0.0, estimate.n, estimate.items)
    finding = Finding(
        **measured(CHECK, judge, scale, "difference") | outcome(estimate, threshold, "above"),
        summary=_headline(deciding, estimate, judged.items, corrected, paired),
        metrics=_metrics(deciding, estimate, judged, rivals),
        notes=list(corrected.notes),
    )
    result = Comparison(finding, is_void=estimate.low is None)
    if finding.status == Status.INCONCLUSIVE and deciding is judged and not result.is_void:
        more = paired.items_to_detect(judged, abs(judged.lead - threshold), rivals)
        finding.more_items = more and rounded_up(more)
    if rivals > 1:
        finding.notes.append(f"The interval is widened to hold for all {rivals} judges and scales at once.")
    if two_judges and not corrected.difference:
        finding.summary = (
            f"The score went from {judged.old.value:z.3f} to {judged.new.value:z.3f}, but each version had "
            "another judge, so that says nothing of which is better."
        )
        finding.advice = f"Grade both versions with one {option('judge')}."
        finding.status, finding.more_items, result.is_void = Status.INCONCLUSIVE, None, True
    elif not paired.identical:
        if same_responses:
            finding.summary += " But the responses are the same in both files, so only the judge changed."
            finding.notes.append(f"{command_name('diff')} shows how a judge changed.")
        _add_judge_errors(result, paired, judged, corrected, rivals)
        _add_nulls(finding, paired, is_corrected=bool(corrected.difference))
    _add_moves(result, paired, judged, corrected, scale, settings.by, rivals)
    return result


def _direction(estimate: Estimate) -> str:
    low, high = estimate.low, estimate.high
    return "" if low is None or high is None else "worse" if high < 0 else "better" if low > 0 else ""


def _headline(
    deciding: Difference, estimate: Estimate, items: int, corrected: Corrected, paired: Paired
) -> str:
    on = counted(items, "item")
    if paired.identical:
        same = "responses and verdicts" if paired.unchanged.len() else "verdicts"
        return f"The two versions have the same {same} on all {on}, and score {deciding.new.value:z.3f}."
    direction = _direction(estimate)
    claim = f"the new version is {direction}" if direction else "the versions cannot be told apart"
    return (
        f"{'Corrected by the labels' if corrected.difference else 'By the judge'}, {claim}: the score went "
        f"from {deciding.old.value:z.3f} to {deciding.new.value:z.3f} on {on}, a difference of "
        f"{with_interval(estimate)}."
    )


def _metrics(deciding: Difference, estimate: Estimate, judged: Difference, rivals: int) -> list[Metric]:
    metrics = [Metric.of("difference", estimate), Metric.of("judge_difference", judged.estimate(rivals))]
    for name, each in (("score", judged), ("corrected_score", deciding))[: 1 + (deciding is not judged)]:
        metrics += [Metric.of(name, each.old, {"version": OLD}), Metric.of(name, each.new, {"version": NEW})]
    if estimate.low is not None and estimate.low != estimate.high:
        margin = max(deciding.lead - estimate.low, (estimate.high or 0) - deciding.lead)
        metrics.append(Metric(name="detectable_difference", value=POWER_STRETCH * margin, n=estimate.n))
    return metrics


def _add_judge_errors(
    result: Comparison, paired: Paired, judged: Difference, corrected: Corrected, rivals: int
) -> None:
    """Say whether the judge's errors could explain the difference, and how many labels would tell."""
    finding, alone, rows = result.finding, judged.estimate(rivals), paired.rows
    unlabelled, claim = rows["label"].null_count(), _direction(alone)
    if corrected.difference is None:
        if corrected.refusal:
            finding.summary += f" The labels cannot correct that: {corrected.refusal}."
        if claim:
            margin = max(min(abs(alone.low or 0), abs(alone.high or 0)), 0.001)
            errors = rows.select((pl.col("value") - pl.col("label")).abs().mean()).item()
            seen = "" if errors is None else f", and it is off by {errors:.3f} on the average labelled row"
            finding.summary += (
                f" The judge's errors could explain it if they favour one version by {margin:.3f}{seen}."
            )
        else:
            finding.notes.append("No labels correct the judge, whose errors could also hide a difference.")
        if claim or corrected.refusal:
            result.more_labels = min(_FIRST_LABELS, unlabelled)
        return
    direction = _direction(corrected.difference.estimate(rivals))
    if claim and claim != direction:
        reading = "the labels show it wrong" if direction else "its errors could explain that"
        finding.summary += f" The judge alone calls it {claim}, by {abs(judged.lead):.3f}, but {reading}."
    elif direction and not claim:
        finding.summary += f" The judge alone misses that, with {with_interval(alone)}."
    finding.summary += f" {corrected.warning}" if corrected.warning else ""
    if not unlabelled:
        return
    finding.notes.append(
        f"The correction assumes that the {rows['label'].count():,} labelled rows were picked at random, "
        "evenly or with the chances in label_probability."
    )
    if finding.status == Status.INCONCLUSIVE:
        # The corrected point is the noisier guess at the truth, so the judge's serves where it is larger.
        gap = max(abs(each.lead - (finding.threshold or 0)) for each in (judged, corrected.difference))
        more, finding.more_items = corrected.labels_to_detect(gap, judged.error), None
        if more is None:
            finding.advice = "Even with every row labelled, so small a difference may stay open: add items."
        if more or claim:
            result.more_labels = min(rounded_up(max(more or unlabelled, _FEWEST_MORE_LABELS)), unlabelled)


def _add_nulls(finding: Finding, paired: Paired, *, is_corrected: bool) -> None:
    """Null verdicts that gather in one version may hide its failures, as when its responses are too long."""
    if not paired.rows["value"].null_count():
        return
    rates, bounds = paired.null_rates(), paired.null_bounds()
    if rates is None or bounds is None:
        return
    finding.metrics += [
        Metric.of("null_rate", rates.old, {"version": OLD}),
        Metric.of("null_rate", rates.new, {"version": NEW}),
    ]
    shares = f"{rates.old.value:.1%} of the old version's verdicts and {rates.new.value:.1%} of the new one's"
    if is_corrected:
        finding.notes.append(f"{shares} are null. The labels correct those rows too.")
        return
    low, high = bounds
    reach = f"With those, the difference could be {low:z.3f} to {high:z.3f}."
    if not _direction(rates.estimate()):
        finding.notes.append(f"{shares} are null, and their cases are left out of both. {reach}")
        return
    finding.summary += f" But {shares} are null. {reach}"
    if low < (finding.threshold or 0) <= high:
        finding.status, finding.more_items = Status.INCONCLUSIVE, None
        finding.advice = f"Grade the null rows again with {option('judge')}, or label them."


def _add_moves(
    result: Comparison,
    paired: Paired,
    judged: Difference,
    corrected: Corrected,
    scale: Scale,
    by: Sequence[str],
    rivals: int,
) -> None:
    finding = result.finding
    moves = moved.moves(paired, by, finding.notes)
    finding.metrics += [Metric.of("judge_difference", move.estimate, move.slice.where) for move in moves]
    for direction in (moved.WORSE, moved.BETTER) if not result.is_void else ():
        clear = sorted((m for m in moves if m.direction == direction), key=lambda m: -abs(m.difference.lead))
        names = [f"{m.slice.column} {quoted(m.slice.value.rstrip('.'), 30)}" for m in clear[:_MOST_NAMED]]
        if clear:
            rest = [f"{len(clear) - len(names):,} more"] if len(clear) > len(names) else []
            by_whom = "By the judge alone, it" if corrected.difference else "It"
            finding.summary += f" {by_whom} {direction} on {and_list([*names, *rest])}."
    wholes = [("all, corrected by the labels", corrected.difference), ("all, by the judge", judged)]
    rows = [
        (label, each, each.estimate(rivals), _direction(each.estimate(rivals)))
        for label, each in wholes
        if each
    ]
    if (whole := finding.get()) and whole.low == whole.high == 0:
        rows, moves = [("all", judged, Estimate(0.0, 0.0, 0.0), "")], []
    rows += [(str(m.slice), m.difference, m.estimate, m.direction.removeprefix("got ")) for m in moves]
    finding.figures.append(
        Intervals(
            title="New minus old",
            caption="Criteria and slices are by the judge alone, and their intervals hold for all of them at "
            "once. Above 0 is better, on a penalty too." * bool(moves),
            axis="difference",
            label_title="where",
            reference=0,
            rows=[
                interval_row(
                    label, estimate, details={OLD: each.old.value, NEW: each.new.value, "moved": way}
                )
                for label, each, estimate, way in rows
            ],
        )
    )
    cases = result.cases = moved.changed_cases(paired, str(finding.judge), scale, moves)
    worse, slots = cases.filter(error_kind=moved.WORSE), paired.usable["slot"].n_unique()
    finding.metrics += [
        Metric(name="worse_cases", value=worse.height, n=slots),
        Metric(name="better_cases", value=cases.height - worse.height, n=slots),
    ]
    if worse.height:
        finding.examples, finding.example_count = moved.worst_examples(worse), worse.height
    if noise := cases.filter(pl.col("response") == pl.col("altered_response")).height:
        finding.notes.append(
            f"In {noise:,} of the {counted(cases.height, 'changed case')} the response is the same in both "
            "versions, so it is the judge that changed its verdict."
        )
    if finding.status == Status.FAIL:
        finding.advice = "Read the cases that got worse."
