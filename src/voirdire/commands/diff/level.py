"""Whether a judge's numeric scores rose or fell as a whole, which a rank correlation cannot see."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from voirdire.commands.diff.audits import AlignedAudits
from voirdire.findings import Finding, Metric, Status
from voirdire.stats.agreement import mean_error, moments
from voirdire.stats.estimate import Estimate, bonferroni_widen
from voirdire.stats.resampling import paired_change, rate_change
from voirdire.table.scale import Scale

# A shift counts from this share of the scale.
_TOLERANCE = 0.05


@dataclass(frozen=True)
class LevelChange:
    """How far a judge's mean score moved, in points of the scale.

    `old` and `new` are the level in each audit. `distance` is the change in how far it is from the labels',
    and has no value without labels.
    """

    judge: str
    scale: Scale
    old: Metric
    new: Metric
    shift: Estimate
    distance: Estimate


def level_change(aligned: AlignedAudits) -> LevelChange:
    """Compare the two audits on the cases that have a score in both."""
    old, new = (
        rows.group_by("case").agg(pl.col("verdict").mean().alias(name))
        for rows, name in ((aligned.before, "old"), (aligned.after, "new"))
    )
    rows = aligned.new.attach(old.join(new, on="case").drop_nulls().sort("case"), "cluster")
    scale, span = aligned.scale, aligned.scale.high - aligned.scale.low
    before, after = rows.select(scale.unit(pl.col("old", "new")))
    share = rate_change(before, after, rows["cluster"])
    value, low, high = (None if end is None else end * span for end in (share.value, share.low, share.high))
    shift = replace(share, value=value, low=low, high=high)
    was, now = (
        Metric(name="mean_verdict", value=rows.select(pl.mean(name)).item(), n=rows.height)
        for name in ("old", "new")
    )
    return LevelChange(aligned.judge, scale, was, now, shift, _distance_change(rows, aligned))


def _distance_change(rows: pl.DataFrame, aligned: AlignedAudits) -> Estimate:
    rows = rows.join(aligned.new.consensus, on="case", maintain_order="left").drop_nulls("label")
    old, new, label = rows.select(aligned.scale.unit(pl.col("old", "new", "label"))).to_numpy().T
    weights = 1 / rows["label_probability"].fill_null(1).to_numpy()
    before, after = (moments(scores, label, weights) for scores in (old, new))
    return paired_change(before, after, lambda totals: np.abs(mean_error(totals)), rows["cluster"], weights)


def by_audit(old: Metric, new: Metric) -> list[Metric]:
    """Return both metrics, each marked with the audit that it is from."""
    return [each.model_copy(update={"where": {"audit": name}}) for name, each in (("old", old), ("new", new))]


def level_finding(level: LevelChange, tested: int) -> Finding:
    """Fail a shift that is surely beyond the tolerance, unless it brought the scores closer to the labels."""
    shift, distance = bonferroni_widen(level.shift, tested), level.distance
    tolerance = _TOLERANCE * (level.scale.high - level.scale.low)
    status, summary = (
        Status.INFO,
        "Too few cases have a score in both audits to tell whether the level moved.",
    )
    if shift.value is not None and shift.low is not None and shift.high is not None:
        least, most = max(shift.low, -shift.high), max(-shift.low, shift.high)
        if least > 0 and distance.high is not None and distance.high < 0:
            status, verdict = Status.PASS, "really closer to the labels"
        elif least > tolerance:
            away = distance.low is not None and distance.low > 0
            status = Status.FAIL
            verdict = "really further from the labels" if away else "old and new scores cannot be compared"
        elif least > 0 and abs(shift.value) > tolerance:
            status, verdict = Status.INCONCLUSIVE, f"a real shift, which may be over {tolerance:.3g} points"
        elif most <= tolerance:
            status, verdict = Status.PASS, f"a shift of over {tolerance:.3g} points is ruled out"
        else:
            verdict = "too small to act on" if least > 0 else "within noise"
        moved = f"{'rose' if shift.value > 0 else 'fell'} by {abs(shift.value):.3g} points"
        summary = f"The mean score {moved} (n = {shift.n:,}): {verdict}."
        if abs(shift.value) < 1e-9:
            summary = f"The mean score stayed the same (n = {shift.n:,})."
    advice = {
        Status.FAIL: "Undo the change, or make the new audit the baseline and reset any cut-off on scores.",
        Status.INCONCLUSIVE: "Audit more items both times to tell how large the shift is.",
    }
    return Finding(
        check="level",
        judge=level.judge,
        scale=str(level.scale),
        status=status,
        metric="change",
        summary=summary,
        advice=advice.get(status, ""),
        metrics=[Metric.of("change", shift), *by_audit(level.old, level.new)],
    )
