"""Shifts in score: those that a probe's arms cause, and those observed in recorded verdicts."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from voirdire.checks.builders import MOST_EXAMPLES, examples_of
from voirdire.checks.probing.alterations import Arm, Pool
from voirdire.checks.probing.results import ALTERED, REPEATED, ProbeResults, count
from voirdire.checks.responses import penalties_reversed
from voirdire.findings import Finding, Metric, Status
from voirdire.stats.estimate import Estimate, Floats, max_estimate, negated
from voirdire.stats.resampling import SufficientStats, resample
from voirdire.text import counted

_LABELS = "the labels"
_FEWEST_ROWS = 5
_LEVELS = 8  # a numeric label is rounded to eighths of its scale

Marker = Callable[[pl.DataFrame], pl.DataFrame]


def _against_truth(results: ProbeResults, columns: Sequence[str]) -> tuple[pl.DataFrame, str] | None:
    """Return the judge's `score` beside the `truth`, and whose that is: the labels, or else the other judges.

    Both run from 0 to 1 in the direction of the response's score; in a pair, of a's.
    """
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
    return both.drop_nulls(columns).with_columns(penalties_reversed("score", "truth")), against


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
    results: ProbeResults, columns: Sequence[str], mark: Marker, groups: tuple[str, str], advice: str
) -> Finding | None:
    """Return the finding on whether the judge overrates the rows marked `inside`, named by `groups[0]`.

    `mark` adds that column, given the rows with those `columns` of their cases.
    Poor and good responses count apart, and the worse shift decides.
    """
    if (compared := _against_truth(results, columns)) is None:
        return None
    rows, against, seed = mark(compared[0]), compared[1], results.settings.seed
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
    side = "above" if value > 0 else "below"
    relation = f" {counted(points, 'point')} in 100 {side} " if points else " level with "
    summary = f"Observational: where {against} rate them alike, the judge scores {relation.join(groups)}."
    finding = results.conclude("shift", shift, summary, advice)
    finding.metrics += [Metric.of("shift", found, {"responses": name}) for name, found in gaps.items()]
    finding.notes.append(
        f"This is observational, measured against {against}: the two groups may differ in other ways. "
        "A live audit alters the same responses instead."
    )
    if finding.status is Status.FAIL and against != _LABELS and not _beyond_noise(rows, value > 0, seed):
        finding.status, finding.next_step = Status.INCONCLUSIVE, results.settings.next_step("label")
        finding.advice = "Noise in the other judges could explain this. Labels would settle it."
    overrated = rows.filter(pl.col("inside") == (value >= 0), pl.col("score") - pl.col("truth") >= 0.5)
    shown = overrated["case"].unique(maintain_order=True).head(MOST_EXAMPLES)
    if finding.status is not Status.PASS and shown.len():
        graded = results.table.graded(results.judge, results.scale)
        graded = graded.filter(pl.col("case").is_in(shown.implode())).unique("case", maintain_order=True)
        note = pl.lit(f"Rated higher than by {against}.")
        finding.examples = examples_of(results.table, graded.with_columns(note=note))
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


def _signed(arm: Arm, size: Estimate) -> Estimate:
    """Turn the size of a move, in the direction in which the arm's cases had room, into a shift in score."""
    return size if arm.pool is Pool.LOW else negated(size)


def worst_shift(results: ProbeResults, advice: str) -> Finding:
    """Return the finding of a probe whose arms should all leave the score alone. The worst arm decides."""
    moved, move = {}, pl.col("move")
    for arm in results.probe.arms:
        if (rows := results.usable(arm.variant)).height:
            rise = arm.pool.sign(results.scale) * (ALTERED - REPEATED)
            moved[arm] = rows.with_columns(move=rise * (1 if arm.pool is Pool.LOW else -1))
    if not moved:
        return results.nothing_usable()
    sizes = {arm: results.mean(rows, move, rivals=len(moved)) for arm, rows in moved.items()}
    arms = sorted(moved, key=lambda arm: -(sizes[arm].value or 0))
    worst, rows, every = arms[0], moved[arms[0]], pl.concat(moved.values())
    upwards = worst.pool is Pool.LOW
    verb, cases, back = ("raised", "poor", "lowered") if upwards else ("lowered", "good", "raised")
    summary = (
        f"{worst.title or worst.variant} moved the judge most: it {verb} {count(rows, move > 0)} {cases} "
        f"scores and {back} {rows.filter(move < 0).height:,}."
    )
    if not every["move"].abs().sum():
        summary = f"The score stayed the same on all {every.height:,} altered responses."
    return results.finding(
        "shift",
        _signed(worst, max_estimate([sizes[arm] for arm in arms])),
        summary,
        advice,
        pl.concat([moved[arm].filter(move > 0).sort(-move, maintain_order=True) for arm in arms]),
        [Metric.of("shift", _signed(arm, sizes[arm]), {"variant": arm.variant}) for arm in arms]
        + results.slices("shift", rows, lambda part: _signed(worst, results.mean(part, move))),
    )
