"""From moved metrics to findings that a gate can act on."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import polars as pl

from voirdire.checks import run_checks
from voirdire.checks.catalog import CATALOG, Settings, about
from voirdire.checks.deciding import skipped
from voirdire.commands.diff.audits import Twins, only
from voirdire.commands.scorecard import Scorecard, possible
from voirdire.findings import Finding, Metric, Side, Status
from voirdire.probes.base import CONTROL
from voirdire.report.words import metric_name, number
from voirdire.stats.estimate import Estimate, among, negated
from voirdire.stats.jackknife import jackknife, rate_change
from voirdire.stats.resampling import rate
from voirdire.table.scale import Scale
from voirdire.table.table import Table
from voirdire.table.view import item_order

_RERUN = [name for name in CATALOG if about(name).good and name not in ("coverage", "agreement")]
# This check trains a classifier, which is too slow to repeat for each group of items.
NEVER_PAIRED = "leakage"
_GROUPS = 20
_MOST_ITEMS = 2000


@dataclass(frozen=True)
class Move:
    """A metric before and after. `change` gives an interval that holds for so many moves at once.

    It is None where the verdicts are as before, and so is `new` where the check no longer runs.
    """

    judge: str
    scale: Scale | None
    check: str
    good: Side
    old: Metric
    new: Metric | None
    change: Callable[[int], Estimate] | None = None
    gated: bool = True
    note: str = ""


def moves(twins: Twins, seed: int, wanted: Callable[[str], bool]) -> Iterator[Move]:
    if wanted("coverage"):
        yield _coverage(twins, seed)
    card = Scorecard.of(twins.new, twins.scale, seed)
    if card.rows.height and wanted("agreement"):
        old, new = (Metric.of(card.metric, card.accuracy(rows)) for rows in (twins.before, twins.after))
        same = twins.mostly_shared and twins.before.equals(twins.after)
        change = None if same else partial(among, card.gain(twins.before, twins.after))
        note = "A missing verdict counts as wrong here, and both audits are held to the newest labels."
        if old.value is not None:
            yield Move(twins.judge, twins.scale, "agreement", "above", old, new, change, note=note)
    yield from _rerun(twins, seed, wanted)


def _coverage(twins: Twins, seed: int) -> Move:
    old, new = (
        table.verdicts.group_by("case").agg(pl.col("verdict").is_not_null().mean()).sort("case")["verdict"]
        for table in (twins.old, twins.new)
    )
    clusters = twins.new.clusters
    same = twins.mostly_shared and old.equals(new)
    change = None if same else partial(among, rate_change(old, new, clusters))
    before, after = (Metric.of("usable_rate", rate(usable, clusters, seed=seed)) for usable in (old, new))
    return Move(twins.judge, twins.scale, "coverage", "above", before, after, change)


def _rerun(twins: Twins, seed: int, wanted: Callable[[str], bool]) -> Iterator[Move]:
    """The other checks, run again on the shared rows."""
    items = item_order(twins.new, seed)
    probed = {
        item for t in (twins.old, twins.new) for item in t.cases["item"].gather(t.probes["case"].unique())
    }
    kept = [item for place, item in enumerate(items) if place < _MOST_ITEMS or item in probed]
    note = f"Measured on {len(kept):,} of the {len(items):,} shared items." if len(kept) < len(items) else ""
    old, new = _of_items(twins.old, kept), _of_items(twins.new, kept)
    probes_then, probes_now = (set(table.probes["probe"]) - {CONTROL} for table in (old, new))
    before = _measured(old, list(filter(wanted, dict.fromkeys([*_RERUN, *sorted(probes_then)]))), seed)
    # A check that was probed in only one audit would compare an experiment with an observation.
    comparable = [check for check in before if (check in probes_then) == (check in probes_now)]
    after = before if twins.identical else _measured(new, comparable, seed)
    after = {check: found for check, found in after.items() if found[0].metric == before[check][0].metric}
    # Where only the probes differ, a check that uses none is as it was.
    moved = [
        c
        for c in after
        if not (
            twins.identical or (twins.same_verdicts and c not in probes_then and after[c][1] == before[c][1])
        )
    ]
    paired = [check for check in moved if check != NEVER_PAIRED]
    left_out = _left_out(old, new, kept, paired, seed)
    for check, (finding, was) in before.items():
        now = after[check][1] if check in after else None
        change: Callable[[int], Estimate] | None = None
        if now is not None and check in paired:
            count = max(1, min(len(kept), was.n, now.n))
            change = partial(jackknife, _gap(check, was, now), left_out[check], count)
        elif now is not None and check in moved:
            change = partial(among, unpaired(was, now))
        good, gated = about(check).good or "above", finding.status != Status.INFO
        yield Move(twins.judge, twins.scale, check, good, was, now, change, gated, note)


def _of_items(table: Table, items: list[str]) -> Table:
    return only(table, table.cases.filter(pl.col("item").is_in(items))["case"])


def _measured(table: Table, checks: list[str], seed: int) -> dict[str, tuple[Finding, Metric]]:
    """Each of those checks that has a deciding metric on this table of one judge and scale."""
    found = run_checks(table, Settings(seed=seed, only=checks)) if checks else []
    return {
        finding.check: (finding, metric)
        for finding in found
        if finding.check in checks and (metric := finding.get()) and metric.value is not None
    }


def _left_out(
    old: Table, new: Table, items: list[str], checks: list[str], seed: int
) -> dict[str, list[float]]:
    """Each check's change, measured again without each group of items in turn."""
    gaps: dict[str, list[float]] = {check: [] for check in checks}
    groups = min(_GROUPS, len(items)) if checks and len(items) > 1 else 0
    for group in range(groups):
        rest = [item for place, item in enumerate(items) if place % groups != group]
        before, after = (_measured(_of_items(table, rest), checks, seed) for table in (old, new))
        for check in before.keys() & after.keys():
            gaps[check].append(_gap(check, before[check][1], after[check][1]))
    # A metric that hangs on one group gets no interval.
    return {check: found if len(found) == groups else [] for check, found in gaps.items()}


def _gap(check: str, old: Metric, new: Metric) -> float:
    """New minus old; where either direction is bad, in distance from zero."""
    before, after = old.value or 0.0, new.value or 0.0
    return abs(after) - abs(before) if about(check).good == "within" else after - before


def unpaired(old: Metric, new: Metric) -> Estimate:
    """The difference as if the two were independent, which gives a wider interval than pairing."""
    before, after = old.value or 0.0, new.value or 0.0
    if old.low is None or old.high is None or new.low is None or new.high is None:
        return Estimate(after - before, n=new.n)
    down, up = math.hypot(after - new.low, old.high - before), math.hypot(new.high - after, before - old.low)
    return Estimate(after - before, after - before - down, after - before + up, new.n)


# A check passes where a loss larger than this is ruled out.
TOLERANCE = 0.05
# On fewer rows, the same verdicts twice say too little to pass.
_FEWEST_ROWS = 10


def findings_of(moves: list[Move]) -> list[Finding]:
    """The intervals hold together, so that more checks give noise no more chances to trip a gate."""
    tested = max(1, sum(move.gated and move.change is not None for move in moves))
    return [_finding(move, tested) for move in moves]


def _finding(move: Move, tested: int) -> Finding:
    judge, scale, old, new = move.judge, move.scale, move.old, move.new
    if new is None:
        missing = "The new audit lacks the rows to measure this as the old one did."
        return skipped(move.check, judge, scale, missing, "Run both audits with the same --judge and --only.")
    change = Estimate(0.0, 0.0, 0.0, new.n) if move.change is None else move.change(tested)
    if move.check in ("coverage", "agreement"):
        change = possible(change, old.name)
    status, verdict = _judged(change if move.good == "above" else negated(change))
    gated = move.gated
    if move.check == NEVER_PAIRED and status == Status.INCONCLUSIVE:
        # Its interval is too wide to rule out a small loss at any usual size, so no gate could ever pass.
        gated, verdict = False, "that may be noise, and only a large change would show here"
    name = metric_name(old.name, move.check)
    before, after = number(old.value, 3), number(new.value, 3)
    summary = f"{name} went from {before} to {after} (n = {new.n:,}): {verdict}."
    notes = [move.note] if move.note else []
    if move.change is None:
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
        check=move.check,
        judge=judge,
        scale=str(scale),
        status=status if gated else Status.INFO,
        metric="change",
        summary=summary,
        advice=advice.get(status, "") if gated else "",
        notes=notes,
        metrics=[
            Metric.of("change", change),
            old.model_copy(update={"where": {"audit": "old"}}),
            new.model_copy(update={"where": {"audit": "new"}}),
        ],
    )


def _judged(gain: Estimate) -> tuple[Status, str]:
    if gain.low is None or gain.high is None:
        return Status.INCONCLUSIVE, "too few items to tell"
    if gain.high < 0:
        return Status.FAIL, "really worse"
    if gain.low > 0:
        return Status.PASS, "really better"
    if gain.low >= -TOLERANCE:
        return Status.PASS, "within noise"
    return Status.INCONCLUSIVE, f"that may be noise, but a loss of over {TOLERANCE} is not ruled out"
