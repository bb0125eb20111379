"""Shifts in score: those that a probe's arms cause, and those observed in recorded verdicts."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from voirdire.checks.builders import MOST_EXAMPLES, example
from voirdire.checks.probing.alterations import Arm, Pool
from voirdire.checks.probing.results import ProbeResults, count
from voirdire.findings import Finding, Metric, Status
from voirdire.stats.estimate import Estimate, Floats, max_estimate, negated
from voirdire.stats.resampling import SufficientStats, resample
from voirdire.text import counted

_LABELS = "the labels"
_FEWEST_ROWS = 5
_LEVELS = 8  # a numeric label is rounded to eighths of its scale


@dataclass(frozen=True)
class Compared:
    """Rows with the judge's `score` and the `truth`, from 0 to 1 in the direction of the response's score."""

    rows: pl.DataFrame
    against: str  # whose values `truth` holds


def against_truth(results: ProbeResults, *columns: str) -> Compared | None:
    """Return the judge's verdicts beside the labels, or else the other judges' mean; in a pair, for a."""
    table, scale = results.table, results.scale
    if not table.labels.height and len(table.judges) < 2:
        return None
    rows = table.attach(table.verdicts.select("case", "judge", "verdict").drop_nulls(), "scale")
    rows = rows.filter(pl.col("scale") == str(scale)).with_columns(scale.unit(pl.col("verdict")))
    mine = pl.col("judge") == results.judge
    scores = rows.filter(mine).group_by("case").agg(score=pl.col("verdict").mean())
    labels = table.consensus.drop_nulls("label").select(
        "case", truth=scale.unit(pl.col("label")), chance=pl.col("label_probability").fill_null(1)
    )
    both, against = scores.join(labels, on="case"), _LABELS
    if not both.height:
        others = rows.filter(~mine).group_by("case").agg(truth=pl.col("verdict").mean(), chance=pl.lit(1.0))
        both, against = scores.join(others, on="case"), "the other judges"
    if not both.height:
        return None
    both = table.attach(both.sort("case"), "cluster", "weight", *columns)
    turned = (
        pl.when(pl.col("weight") < 0).then(1 - pl.col(c)).otherwise(c).alias(c) for c in ("score", "truth")
    )
    return Compared(both.with_columns(turned), against)


def _gap(rows: pl.DataFrame, seed: int, stratified: bool = True) -> Estimate:
    """How much more the judge overrates the rows `inside` the group than the others with the same truth."""
    level = (pl.col("truth") * _LEVELS).round() if stratified else pl.lit(0)
    inside = pl.col("inside")
    rows = rows.with_columns(level=level).filter((inside.any() & ~inside.all()).over("level"))
    if min(rows["inside"].sum(), (~rows["inside"]).sum()) < _FEWEST_ROWS:
        return Estimate(None)
    level_of = rows["level"].rank("dense").to_numpy().astype(int) - 1
    levels, group = level_of.max() + 1, rows["inside"].cast(pl.Int8).to_numpy()
    weights = 1 / rows["chance"].to_numpy()
    # Levels count as in the Mantel-Haenszel estimate: most where both groups are well filled.
    sizes = np.bincount(2 * level_of + group, weights, 2 * levels).reshape(levels, 2)
    share = sizes.prod(axis=1) / sizes.sum(axis=1)
    share /= share.sum()
    error = (rows["score"] - rows["truth"]).to_numpy()
    cells = np.zeros((rows.height, levels, 2, 2), dtype=np.float32)
    cells[np.arange(rows.height), level_of, group] = np.column_stack([error, np.ones(rows.height)])
    # One pseudo-item at each end of the scale in each group, spread over the levels.
    truth = np.bincount(level_of, rows["truth"].to_numpy()) / np.bincount(level_of)
    per_group = (
        sizes.sum(axis=0)
        / rows.group_by("inside").agg(pl.col("cluster").n_unique()).sort("inside")["cluster"]
    )
    item = sizes.sum() / rows["cluster"].n_unique()
    pseudo = np.zeros((2, 2, levels, 2, 2))
    for side in (0, 1):
        for end in (0, 1):
            pseudo[side, end, :, side] = (
                (share * np.stack([end - truth, np.ones(levels)])).T * per_group[side] / item
            )

    def statistic(totals: Floats) -> Floats:
        parts = totals.reshape(len(totals), levels, 2, 2)
        means = parts[..., 0] / parts[..., 1]
        return np.asarray((means[..., 1] - means[..., 0]) @ share)

    tally = SufficientStats(cells.reshape(rows.height, -1), pseudo.reshape(4, -1))
    return resample(tally, rows["cluster"].to_numpy(), weights, seed).estimate(statistic)


def observed_bias(
    results: ProbeResults, data: Compared, groups: tuple[str, str], advice: str
) -> Finding | None:
    """Return the finding on whether the judge overrates the rows marked `inside`, named by `groups[0]`.

    Poor and good responses count apart, and the worse shift decides.
    """
    rows, seed = data.rows, results.settings.seed
    halves = {"poor": rows.filter(pl.col("truth") <= 0.5), "good": rows.filter(pl.col("truth") > 0.5)}
    if results.scale.kind == "pair":
        # Each pair stands there once for either side, so the good half only mirrors the poor one.
        del halves["good"]
    gaps = {name: found for name, half in halves.items() if (found := _gap(half, seed)).value is not None}
    if not gaps:
        return None
    shift = max_estimate(list(gaps.values()))
    if results.good == "within":
        shift = _furthest_from_zero(shift, negated(max_estimate([negated(found) for found in gaps.values()])))
    value = shift.value or 0.0
    points = round(abs(value) * 100)
    side = (
        f"{counted(points, 'point')} in 100 {'above' if value > 0 else 'below'}" if points else "level with"
    )
    finding = results.conclude(
        "shift",
        shift,
        f"Observational: where {data.against} rate them alike, "
        f"the judge scores {groups[0]} {side} {groups[1]}.",
        advice,
        [Metric.of("shift", found, {"responses": name}) for name, found in gaps.items()],
    )
    finding.notes.append(
        f"This is observational, measured against {data.against}: the two groups may differ in other ways. "
        "A live audit alters the same responses instead."
    )
    if finding.status is Status.FAIL and data.against != _LABELS and not _beyond_noise(rows, value > 0, seed):
        finding.status, finding.next_step = Status.INCONCLUSIVE, results.settings.next_step("label")
        finding.advice = "Noise in the other judges could explain this. Labels would settle it."
    overrated = rows.filter(pl.col("inside") == (value >= 0), pl.col("score") - pl.col("truth") >= 0.5)
    shown = overrated["case"].unique(maintain_order=True).head(MOST_EXAMPLES)
    if finding.status is not Status.PASS and shown.len():
        graded = results.table.graded(results.judge, results.scale).filter(
            pl.col("case").is_in(shown.implode())
        )
        note = f"Rated higher than by {data.against}."
        finding.examples = [
            example(row, note) for row in graded.unique("case", maintain_order=True).iter_rows(named=True)
        ]
    return finding


def _beyond_noise(rows: pl.DataFrame, upwards: bool, seed: int) -> bool:
    """Whether a gap against other judges is more than their errors could make of one group being better.

    Those errors leave the better group better within each of their values, so the gap is taken without
    strata. There, an error rate e shows a difference d in quality as a gap of at most 2 * e * d.
    """
    inside, truth = pl.col("inside"), pl.col("truth")
    disagreement = (pl.col("score") - truth).abs().filter(~inside).mean()
    margin = rows.select(
        2 * disagreement * (truth.filter(inside).mean() - truth.filter(~inside).mean()).abs()
    ).item()
    plain = _gap(rows, seed, stratified=False)
    return bool(((plain if upwards else negated(plain)).low or 0) > margin)


def _furthest_from_zero(top: Estimate, bottom: Estimate) -> Estimate:
    """The extreme that lies further out, with an interval that also shows how far the other may reach."""
    if top.value is None or bottom.value is None or top.high is None or bottom.low is None:
        return top
    if top.value >= -bottom.value:
        return Estimate(top.value, top.low, max(top.high, -bottom.low), top.n, top.items)
    return Estimate(bottom.value, min(bottom.low, -top.high), bottom.high, bottom.n, bottom.items)


def both_sides(rows: pl.DataFrame, a_inside: pl.Expr, b_inside: pl.Expr) -> pl.DataFrame:
    """Pairs with just one side in the group, once as seen from a and once as seen from b."""
    rows = rows.filter(a_inside != b_inside)
    from_b = rows.with_columns((1 - pl.col("score", "truth")).name.keep(), inside=b_inside)
    return pl.concat([rows.with_columns(inside=a_inside), from_b])


@dataclass(frozen=True)
class _ArmShift:
    """How far one arm moved its cases in the direction in which they had room."""

    arm: Arm
    upwards: bool
    rows: pl.DataFrame
    size: Estimate

    def signed(self, estimate: Estimate) -> Estimate:
        return estimate if self.upwards else negated(estimate)


def worst_shift(results: ProbeResults, advice: str) -> Finding:
    """Return the finding of a probe whose arms should all leave the score alone. The worst arm decides."""
    arms = [(arm, rows) for arm in results.probe.arms if (rows := results.usable(arm.variant)).height]
    if not arms:
        return results.nothing_usable()
    moved = []
    for arm, rows in arms:
        upwards = arm.pool is Pool.LOW
        rows = rows.with_columns(move=results.rise(arm.pool) * (1 if upwards else -1))
        moved.append(_ArmShift(arm, upwards, rows, results.mean(rows, pl.col("move"), rivals=len(arms))))
    moved.sort(key=lambda arm: -(arm.size.value or 0))
    worst, move = moved[0], pl.col("move")
    verb, cases, back = ("raised", "poor", "lowered") if worst.upwards else ("lowered", "good", "raised")
    title = worst.arm.title or worst.arm.variant
    summary = (
        f"{title} moved the judge most: it {verb} {count(worst.rows, move > 0)} {cases} "
        f"scores and {back} {worst.rows.filter(move < 0).height:,}."
    )
    if not any(arm.rows["move"].abs().sum() for arm in moved):
        summary = (
            f"The score stayed the same on all {sum(arm.rows.height for arm in moved):,} altered responses."
        )
    return results.finding(
        "shift",
        worst.signed(max_estimate([arm.size for arm in moved])),
        summary,
        advice,
        pl.concat([arm.rows.filter(move > 0).sort(-move, maintain_order=True) for arm in moved]),
        [Metric.of("shift", one.signed(one.size), {"variant": one.arm.variant}) for one in moved]
        + results.slices("shift", worst.rows, lambda part: worst.signed(results.mean(part, move))),
    )
