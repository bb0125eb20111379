"""From moved metrics to findings that a gate can act on."""

from voirdire.checks.deciding import skipped
from voirdire.commands.diff.moves import NEVER_PAIRED, Move
from voirdire.commands.scorecard import possible
from voirdire.findings import Finding, Metric, Status
from voirdire.report.words import metric_name, number
from voirdire.stats.estimate import Estimate, negated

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
