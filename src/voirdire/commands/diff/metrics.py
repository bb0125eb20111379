"""How far each check's deciding metric changed, with an interval, as findings that a gate can act on."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from voirdire.checks.builders import items_to_settle, skipped
from voirdire.checks.coverage import NEARLY_ALL
from voirdire.checks.probing.alterations import CONTROL
from voirdire.checks.registry import audit_checks, get_check, run_checks
from voirdire.checks.settings import Settings
from voirdire.commands.diff.audits import AlignedAudits
from voirdire.commands.diff.level import LevelChange, by_audit, level_change, level_finding
from voirdire.commands.scorecard import Scorecard, clip_change
from voirdire.findings import Finding, Metric, Status
from voirdire.report.report import Report
from voirdire.report.words import metric_name, number
from voirdire.spelling import option
from voirdire.stats.estimate import Estimate, bonferroni_widen, negated
from voirdire.stats.resampling import jackknife, rate, rate_change
from voirdire.table.scale import Scale
from voirdire.table.schema import is_abstention
from voirdire.table.table import Table
from voirdire.table.view import item_order
from voirdire.text import counted

# These are compared case by case. Every other check with a good side is run again.
_CASE_BY_CASE = ("coverage", "agreement")
_GROUPS = 20
_MOST_ITEMS = 2000
# A check passes where a loss larger than this is ruled out.
_TOLERANCE = 0.05
# On fewer rows, the same verdicts twice say too little to pass.
_FEWEST_ROWS = 10


@dataclass(frozen=True)
class MetricChange:
    """A check's deciding metric in the old audit and in the new one.

    `new` is None where the new audit cannot measure it. `change(n)` estimates the difference, with an
    interval that holds for n comparisons at once; it is None where the verdicts are as before. `gated` says
    whether the check can trip a gate.
    """

    judge: str
    scale: Scale | None
    check: str
    old: Metric
    new: Metric | None
    change: Callable[[int], Estimate] | None = None
    gated: bool = True
    note: str = ""


def metric_changes(
    aligned: AlignedAudits, seed: int, wanted: Callable[[str], bool]
) -> Iterator[MetricChange | LevelChange]:
    """Compare the `wanted` checks on the shared rows, pairing the two audits by item."""
    if wanted("coverage"):
        yield _coverage(aligned, seed)
    scorecard = Scorecard.from_table(aligned.new, aligned.scale, seed)
    # Both audits lose those cases, so neither gains by abstaining on the hard ones.
    scorecard = scorecard.where(~pl.col("case").is_in(aligned.left.implode()))
    if scorecard.rows.height and wanted("agreement"):
        old, new = (
            Metric.of(scorecard.metric, scorecard.accuracy(rows)) for rows in (aligned.before, aligned.after)
        )
        same = aligned.mostly_shared and aligned.before.equals(aligned.after)
        change = None if same else partial(bonferroni_widen, scorecard.gain(aligned.before, aligned.after))
        note = "A missing verdict counts as wrong here, and both audits are held to the newest labels."
        if left := aligned.left.len():
            note += f" Left out of both, for an abstention in either: {counted(left, 'case')}."
        if old.value is not None:
            yield MetricChange(aligned.judge, aligned.scale, "agreement", old, new, change, note=note)
    if aligned.scale.kind == "numeric" and wanted("agreement"):
        yield level_change(aligned)
    yield from _rerun(aligned, seed, wanted)


def _coverage(aligned: AlignedAudits, seed: int) -> MetricChange:
    old, new = (_usable_shares(table) for table in (aligned.old, aligned.new))
    clusters = aligned.new.clusters
    same = aligned.mostly_shared and old.equals(new)
    change = None if same else partial(bonferroni_widen, rate_change(old, new, clusters))
    before, after = (Metric.of("usable_rate", rate(usable, clusters, seed=seed)) for usable in (old, new))
    return MetricChange(aligned.judge, aligned.scale, "coverage", before, after, change)


def _usable_shares(table: Table) -> pl.Series:
    """Return each case's share of usable verdicts. An abstention is one, unless nearly all are such."""
    usable = pl.col("verdict").is_not_null() | (is_abstention() & (is_abstention().mean() < NEARLY_ALL))
    rows = table.verdicts.select("case", usable=usable)
    return rows.group_by("case").mean().sort("case")["usable"]


def _rerun(aligned: AlignedAudits, seed: int, wanted: Callable[[str], bool]) -> Iterator[MetricChange]:
    """Compare the other checks by running them again on the shared rows."""
    items = item_order(aligned.new, seed)
    probed = {
        item for t in (aligned.old, aligned.new) for item in t.cases["item"].gather(t.probes["case"].unique())
    }
    kept = [item for index, item in enumerate(items) if index < _MOST_ITEMS or item in probed]
    note = f"Measured on {len(kept):,} of the {len(items):,} shared items." if len(kept) < len(items) else ""
    old, new = aligned.old.only_items(kept), aligned.new.only_items(kept)
    probes_then, probes_now = (set(table.probes["probe"]) - {CONTROL} for table in (old, new))
    rerun = [check.id for check in audit_checks() if check.good and check.id not in _CASE_BY_CASE]
    before = _deciding_metrics(old, list(filter(wanted, dict.fromkeys([*rerun, *sorted(probes_then)]))), seed)
    # A check that was probed in only one audit would compare an experiment with an observation.
    comparable = [check for check in before if (check in probes_then) == (check in probes_now)]
    after = before if aligned.identical else _deciding_metrics(new, comparable, seed)
    after = {check: found for check, found in after.items() if found[0].metric == before[check][0].metric}
    # Where only the probes differ, a check that uses none is as it was.
    unprobed = {c for c in after if c not in probes_then and after[c][1] == before[c][1]}
    unchanged = set(after) if aligned.identical else unprobed if aligned.same_verdicts else set()
    moved = [check for check in after if check not in unchanged]
    paired = [check for check in moved if not get_check(check).slow]
    left_out = _leave_group_out(old, new, kept, paired, seed)
    for check, (finding, was) in before.items():
        now = after[check][1] if check in after else None
        change: Callable[[int], Estimate] | None = None
        if now is not None and check in paired:
            count = max(1, min(len(kept), was.n, now.n))
            change = partial(jackknife, _difference(check, was, now), left_out[check], count)
        elif now is not None and check in moved:
            change = partial(bonferroni_widen, unpaired_change(was, now))
        gated = finding.status != Status.INFO
        yield MetricChange(aligned.judge, aligned.scale, check, was, now, change, gated, note)


def _deciding_metrics(
    table: Table, checks: list[str], seed: int, *, value_only: bool = False
) -> dict[str, tuple[Finding, Metric]]:
    """Run `checks` on a table of one judge and scale, and return those that have a deciding metric."""
    found = run_checks(table, Settings(seed=seed, only=checks, value_only=value_only)) if checks else []
    return {
        finding.check: (finding, metric)
        for finding in found
        if finding.check in checks and (metric := finding.get()) and metric.value is not None
    }


def _leave_group_out(
    old: Table, new: Table, items: list[str], checks: list[str], seed: int
) -> dict[str, list[float]]:
    """Return each check's change, measured again without each group of items in turn."""
    differences: dict[str, list[float]] = {check: [] for check in checks}
    groups = min(_GROUPS, len(items)) if checks and len(items) > 1 else 0
    for group in range(groups):
        rest = [item for index, item in enumerate(items) if index % groups != group]
        before, after = (
            _deciding_metrics(table.only_items(rest), checks, seed, value_only=True) for table in (old, new)
        )
        for check in before.keys() & after.keys():
            differences[check].append(_difference(check, before[check][1], after[check][1]))
    # A metric that hangs on one group gets no interval.
    return {check: found if len(found) == groups else [] for check, found in differences.items()}


def _difference(check: str, old: Metric, new: Metric) -> float:
    """Return new minus old; where either direction is bad, in distance from zero."""
    before, after = old.value or 0.0, new.value or 0.0
    return abs(after) - abs(before) if get_check(check).good == "within" else after - before


def unpaired_change(old: Metric, new: Metric) -> Estimate:
    """Estimate the difference as if the two were independent, which gives a wider interval than pairing."""
    before, after = old.value or 0.0, new.value or 0.0
    if old.low is None or old.high is None or new.low is None or new.high is None:
        return Estimate(after - before, n=new.n)
    down, up = math.hypot(after - new.low, old.high - before), math.hypot(new.high - after, before - old.low)
    return Estimate(after - before, after - before - down, after - before + up, new.n)


def summary_changes(
    old: Report, new: Report, old_judge: str, judge: str
) -> Iterator[MetricChange | LevelChange]:
    after = {(f.check, f.scale, f.metric): f.get() for f in new.findings if f.judge == judge}
    for finding in old.findings:
        was, good = finding.get(), get_check(finding.check).good
        if finding.judge != old_judge or good is None or was is None or was.value is None:
            continue
        now = after.get((finding.check, finding.scale, finding.metric))
        now = None if now is None or now.value is None else now
        change = None
        if now is not None and (now.value, now.n) != (was.value, was.n):
            ends = (_magnitude(was), _magnitude(now)) if good == "within" else (was, now)
            change = partial(bonferroni_widen, unpaired_change(*ends))
        scale = Scale.parse(finding.scale) if finding.scale else None
        yield MetricChange(judge, scale, finding.check, was, now, change, finding.status != Status.INFO)
    yield from _summary_levels(old, new, old_judge, judge)


def _summary_levels(old: Report, new: Report, old_judge: str, judge: str) -> Iterator[LevelChange]:
    """Without rows, the level shows only against the labels, as `leniency`."""
    before, after = (
        {f.scale: f.get("leniency") for f in report.findings if (f.check, f.judge) == ("agreement", name)}
        for report, name in ((old, old_judge), (new, judge))
    )
    for name, was in before.items():
        if name and was and (now := after.get(name)) and (scale := Scale.parse(name)).kind == "numeric":
            distance = unpaired_change(_magnitude(was), _magnitude(now))
            yield LevelChange(judge, scale, was, now, unpaired_change(was, now), distance)


def _magnitude(shift: Metric) -> Metric:
    """Return the metric's distance from zero, for one that is bad in either direction."""
    size = Metric(name=shift.name, value=abs(shift.value or 0), n=shift.n)
    if shift.low is not None and shift.high is not None:
        size.low, size.high = max(0.0, shift.low, -shift.high), max(-shift.low, shift.high)
    return size


def change_findings(changes: Sequence[MetricChange | LevelChange]) -> list[Finding]:
    """Return a finding for each change.

    The intervals hold together, so that more checks give noise no more chances to trip a gate.
    """
    metrics = [each for each in changes if isinstance(each, MetricChange)]
    # A level fails only beyond a tolerance, which noise does not reach, so it takes no share of the error.
    tested = max(1, sum(each.gated and each.change is not None for each in metrics))
    return [
        (_finding(each, tested) if isinstance(each, MetricChange) else level_finding(each, tested))
        for each in changes
    ]


def _finding(compared: MetricChange, tested: int) -> Finding:
    check, judge, scale, old, new = compared.check, compared.judge, compared.scale, compared.old, compared.new
    if new is None:
        missing = "The new audit lacks the rows to measure this as the old one did."
        way_out = f"Run both audits with the same {option('judge')} and {option('only')}."
        return skipped(check, judge, scale, missing, way_out)
    change = Estimate(0.0, 0.0, 0.0, new.n) if compared.change is None else compared.change(tested)
    if check in _CASE_BY_CASE:
        change = clip_change(change, old.name)
    gain = negated(change) if get_check(check).good in ("below", "within") else change
    status, verdict = _decide(gain)
    gated = compared.gated
    if get_check(check).slow and status == Status.INCONCLUSIVE:
        # Its interval is too wide to rule out a small loss at any usual size, so no gate could ever pass.
        gated, verdict = False, "that may be noise, and only a large change would show here"
    name = metric_name(old.name, check)
    before, after = number(old.value, 3), number(new.value, 3)
    summary = f"{name} went from {before} to {after} (n = {new.n:,}): {verdict}."
    notes = [compared.note] if compared.note else []
    if compared.change is None:
        summary = f"{name} stayed at {after} (n = {new.n:,})."
        if new.n < _FEWEST_ROWS:
            gated, change = False, Estimate(0.0, n=new.n)
            summary += " That is too few rows to rule out a loss."
    elif tested > 1:
        notes.append(f"The change's interval is widened to hold for all {tested} comparisons at once.")
    advice = {
        Status.FAIL: "Read the flipped cases, then undo the change or make the new audit the baseline.",
        Status.INCONCLUSIVE: "Audit more items both times to tell a loss from noise.",
    }
    return Finding(
        check=check,
        judge=judge,
        scale=str(scale),
        status=status if gated else Status.INFO,
        metric="change",
        summary=summary,
        advice=advice.get(status, "") if gated else "",
        more_items=_items_to_decide(gain) if gated and status == Status.INCONCLUSIVE else None,
        notes=notes,
        metrics=[Metric.of("change", change), *by_audit(old, new)],
    )


def _items_to_decide(gain: Estimate) -> int | None:
    """About how many more items show the loss, or rule out one beyond the tolerance, whichever is first."""
    if gain.value is None or not gain.items:
        return None
    edges = [0.0] * (gain.value < 0) + [-_TOLERANCE] * (gain.value > -_TOLERANCE)
    return min(filter(None, (items_to_settle(gain, edge, "above") for edge in edges)), default=None)


def _decide(gain: Estimate) -> tuple[Status, str]:
    if gain.low is None or gain.high is None:
        return Status.INCONCLUSIVE, "too few items to tell"
    if gain.high < 0:
        return Status.FAIL, "really worse"
    if gain.low > 0:
        return Status.PASS, "really better"
    if gain.low >= -_TOLERANCE:
        return Status.PASS, "within noise"
    return Status.INCONCLUSIVE, f"that may be noise, but a loss of over {_TOLERANCE} is not ruled out"
