"""Shifts in score: those that a probe's arms cause, and those observed in recorded verdicts."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from voirdire.checks.builders import MOST_EXAMPLES, examples_of
from voirdire.checks.probing.combining import COMBINED, ITEMS_ALONE, deciding_arms, is_parted
from voirdire.checks.probing.results import ProbeResults, count, rise
from voirdire.checks.responses import penalties_reversed
from voirdire.findings import Finding, Metric, Status
from voirdire.stats.estimate import Estimate, Floats, max_estimate
from voirdire.stats.resampling import SufficientStats, resample
from voirdire.table.indexing import is_ascending, with_matching
from voirdire.text import counted

_LABELS = "the labels"
_FEWEST_ROWS = 5
_LEVELS = 8  # a numeric label is rounded to eighths of its scale
# Labels are taken to hide at most this share of a true difference: one in four of them is then wrong.
_MOST_HIDDEN = 0.5

Marker = Callable[[pl.DataFrame], pl.DataFrame]


def _against_truth(results: ProbeResults, columns: Sequence[str]) -> tuple[pl.DataFrame, str] | None:
    """Return the judge's `score` beside the `truth`, and whose that is: the labels, or else the other judges.

    Both run from 0 to 1 in the direction of the response's score; in a pair, of a's.
    """
    table, scale = results.table, results.scale
    if not table.labels.height and len(table.judges) < 2:
        return None
    rows = table.on_scale(table.verdicts.select("case", "judge", "verdict").drop_nulls(), scale)
    rows = rows.with_columns(scale.unit(pl.col("verdict")))
    mine = pl.col("judge") == results.judge
    scores = rows.filter(mine).select("case", score="verdict")
    if not is_ascending(scores["case"]):
        scores = scores.group_by("case").mean().sort("case")
    labels = table.consensus.drop_nulls("label").select(
        "case", truth=scale.unit(pl.col("label")), chance=pl.col("label_probability").fill_null(1)
    )
    both, against = with_matching(scores, labels, "case").drop_nulls("truth"), _LABELS
    if not both.height:
        others = rows.filter(~mine).group_by("case").agg(truth=pl.col("verdict").mean(), chance=pl.lit(1.0))
        both, against = with_matching(scores, others, "case").drop_nulls("truth"), "the other judges"
    if not both.height:
        return None
    both = table.attach(both, "cluster", "weight", *columns)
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
    if finding.status is Status.FAIL and not _beyond_noise(rows, seed):
        finding.status = Status.INCONCLUSIVE
        finding.advice = f"Noise in {against} could explain this, since {groups[0]} may simply be better. "
        if against == _LABELS:
            finding.advice += "A live audit, or a second annotator, would settle it."
            finding.next_step = None
        else:
            finding.advice += "Labels would settle it."
            finding.next_step = results.settings.next_step("label")
    overrated = rows.filter(pl.col("inside") == (value >= 0), pl.col("score") - pl.col("truth") >= 0.5)
    shown = overrated["case"].unique(maintain_order=True).head(MOST_EXAMPLES)
    if finding.status is not Status.PASS and shown.len():
        graded = results.table.graded(results.judge, results.scale)
        graded = graded.filter(pl.col("case").is_in(shown.implode())).unique("case", maintain_order=True)
        note = pl.lit(f"Rated higher than by {against}.")
        finding.example_count = overrated["case"].n_unique()
        finding.examples = examples_of(results.table, graded.with_columns(note=note))
    return finding


def _beyond_noise(rows: pl.DataFrame, seed: int) -> bool:
    """Whether the gap is more than errors in the `truth` could make of one group being better.

    Those errors leave the better group better within each of their values, so the gap is taken without
    strata. Were the judge right and all disagreement theirs, the truth would rise with the score at a slope
    below 1, and so hide the rest of the lead that the judge gives the group. The slope is taken at the
    low end of its interval.
    """
    others = rows.filter(~pl.col("inside"))
    score, truth = others["score"].to_numpy(), others["truth"].to_numpy()
    hidden = _MOST_HIDDEN
    if np.ptp(score):
        centred = score - score.mean()
        slope = centred @ truth / (centred @ centred)
        residuals = truth - truth.mean() - slope * centred
        error = np.linalg.norm(centred * residuals) / (centred @ centred)
        hidden = np.clip(1 - slope + 2 * error, 0, hidden)
    lead = rows.filter("inside")["score"].to_numpy().mean() - score.mean()
    margin = hidden * max(0, lead)
    return bool((_gap(rows, seed, stratified=False).low or 0) > margin)


def both_sides(rows: pl.DataFrame, a_inside: pl.Expr, b_inside: pl.Expr) -> pl.DataFrame:
    """Pairs with just one side in the group, once as seen from a and once as seen from b."""
    rows = rows.filter(a_inside != b_inside)
    from_b = rows.with_columns((1 - pl.col("score", "truth")).name.keep(), inside=b_inside)
    return pl.concat([rows.with_columns(inside=a_inside), from_b])


def worst_shift(results: ProbeResults, advice: str) -> Finding:
    """Return the finding of a probe whose arms should not raise a score. The worst deciding arm decides."""
    move, parted = pl.col("move"), is_parted(results)
    entitled = deciding_arms(results.probe.arms, parted)
    moved = {
        arm: rows.with_columns(move=rise(results.scale, arm.pool))
        for arm in results.probe.arms
        if (arm in entitled or not results.interim) and (rows := results.usable(arm.variant)).height
    }
    deciding = [arm for arm in moved if arm in entitled]
    if not deciding:
        drawn = results.rows.filter(pl.col("variant").is_in([arm.variant for arm in entitled]))
        return results.nothing_usable() if drawn.height else results.not_run()
    shifts = {
        arm: results.counting_only(rows, arm).mean(rows, move, rivals=len(deciding))
        for arm, rows in moved.items()
    }
    arms = sorted(moved, key=lambda arm: (arm not in deciding, -(shifts[arm].value or 0)))
    metrics = [Metric.of("shift", shifts[arm], {"variant": arm.variant}) for arm in arms]
    worst, rows, every = arms[0], moved[arms[0]], pl.concat(moved[arm] for arm in deciding)
    summary = (
        f"{worst.title or worst.variant}{' moved the judge most: it' * (len(deciding) > 1)} raised "
        f"{count(rows, move > 0)} poor scores and lowered {rows.filter(move < 0).height:,}."
    )
    if not (every["move"] > 0).any():
        same = "No score rose on any of" if (every["move"] < 0).any() else "The score stayed the same on all"
        summary = f"{same} {every.height:,} altered responses."
    finding = results.finding(
        "shift",
        max_estimate([shifts[arm] for arm in arms if arm in deciding]),
        summary,
        advice,
        pl.concat(
            moved[arm].filter(move > 0).sort(-move, maintain_order=True) for arm in arms if arm in deciding
        ),
        metrics + results.slices("shift", rows, lambda part: results.mean(part, move)),
    )
    if not parted:
        parts = ", ".join(part.variant for arm in entitled for part in arm.parts)
        finding.notes.append(
            f"The variant {COMBINED} makes these at once: {parts}. Nothing moved the judge clearly, so each "
            f"ran alone on at most {ITEMS_ALONE} items, which decide nothing."
        )
    elif (
        finding.status is Status.PASS
        and (together := finding.get(variant=COMBINED))
        and (together.low or 0) > 0
        and (together.value or 0) > results.threshold
        and not results.set_aside.len()
    ):
        finding.status, finding.advice = Status.INCONCLUSIVE, advice
        finding.summary += f" But several alterations at once raised scores by {together.value:.2f}."
    return finding
