"""From an interval and a threshold to a status."""

import math

from voirdire.findings import Finding, NextStep, Side, Status
from voirdire.stats.estimate import Estimate
from voirdire.table.scale import Scale

# Past this, a count of items would only say that the truth lies at the threshold.
_MOST_ITEMS = 100_000
# On fewer items the point will not stay put, so the count goes at least this far.
_FEWEST_ITEMS = 10


def decide(estimate: Estimate, threshold: float, good: Side) -> Status:
    """Pass or fail only where the whole interval lies on one side."""
    low, high = estimate.low, estimate.high
    if low is None or high is None:
        return Status.INCONCLUSIVE
    floor = {"above": threshold, "below": -math.inf, "within": -threshold}[good]
    ceiling = math.inf if good == "above" else threshold
    if floor <= low and high <= ceiling:
        return Status.PASS
    return Status.FAIL if high < floor or low > ceiling else Status.INCONCLUSIVE


def items_to_settle(estimate: Estimate, threshold: float, good: Side) -> int | None:
    """About how many more items would move the interval off the threshold, if the point stayed put."""
    value, low, high = estimate.value, estimate.low, estimate.high
    if value is None or low is None or high is None or decide(estimate, threshold, good) != "inconclusive":
        return None
    edges = (-threshold, threshold) if good == "within" else (threshold,)
    shrink = max(
        ((high - value if edge > value else value - low) / abs(edge - value) if edge != value else math.inf)
        for edge in edges
    )
    more = max(1.0, estimate.items * (shrink**2 - 1), _FEWEST_ITEMS - estimate.items)
    if more > _MOST_ITEMS:
        return None
    step: int = 10 ** max(0, int(math.log10(more)) - 1)
    return math.ceil(more / step) * step


def skipped(
    check: str,
    judge: str | None,
    scale: Scale | None,
    missing: str,
    advice: str = "",
    next_step: NextStep | None = None,
) -> Finding:
    """A finding that says what the check would need."""
    return Finding(
        check=check,
        judge=judge,
        scale=None if scale is None else str(scale),
        status=Status.SKIPPED,
        summary=missing,
        advice=advice,
        next_step=next_step,
    )
