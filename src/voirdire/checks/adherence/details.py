"""What lies behind an `adherence` figure: the real weights, the contradictions, and what averaging hides."""

import numpy as np
import polars as pl

from voirdire.checks.adherence.design import Design
from voirdire.checks.composing import across_items, examples_of
from voirdire.checks.examples import MOST_EXAMPLES
from voirdire.checks.responses import by_system
from voirdire.findings import Finding, Interval, Intervals, Metric
from voirdire.stats.estimate import Floats, among
from voirdire.stats.regression import r2_in_sample, weight_shares
from voirdire.stats.resampling import rate
from voirdire.table.scale import Scale
from voirdire.table.table import Table
from voirdire.text import clipped, counted

# How far, as a share of the scale, an overall verdict lies outside all of its criteria to contradict them.
_OUTSIDE = 0.2
# Met on everything need not mean ten out of ten, so across scales it takes the other half.
_OUTSIDE_ACROSS_SCALES = 0.5
_NOTABLE_WEIGHT = 0.05
_FEWEST_SYSTEMS = 4
_MOST_LISTED = 12


def add_weights(finding: Finding, design: Design, seed: int) -> None:
    """The share of the overall verdict that each criterion carries, beside its stated share."""
    if design.shared is None or design.shared.height < 2:
        return
    stated = design.shared["weight"] / (design.shared["weight"].abs().sum() or 1)
    carried = weight_shares(design.columns, design.target, design.overall["cluster"], seed)
    rows, off = [], []
    for name, share, found in zip(design.shared["name"], stated, carried, strict=True):
        finding.metrics += [
            Metric.of("carried_weight", found, {"criterion": name}),
            Metric(name="stated_weight", value=share, n=found.n, where={"criterion": name}),
        ]
        rows.append(
            Interval(
                label=clipped(name),
                value=found.value,
                low=found.low,
                high=found.high,
                details={"stated": share},
            )
        )
        wide = among(found, len(carried))
        if found.value is None or wide.low is None or wide.high is None:
            continue
        if not wide.low <= share <= wide.high and abs(found.value - share) >= _NOTABLE_WEIGHT:
            off.append(f'"{clipped(name, 60)}" {found.value:z.0%} against {share:.0%}')
    if off:
        finding.notes.append(f"Share of the overall verdict against share of the weights: {'; '.join(off)}.")
    finding.figures.append(
        Intervals(
            title="The weight that each criterion carries",
            caption="Criteria that move together share their effect, which widens the intervals.",
            axis="share of the overall verdict",
            rows=rows,
            reference=0,
        )
    )


def add_contradictions(
    finding: Finding, table: Table, design: Design, predictions: Floats, scale: Scale, seed: int
) -> None:
    """Overall verdicts that no weighting of their criteria could give, then the least expected ones."""
    unit = pl.col("unit")
    least = _OUTSIDE if (design.criteria["scale"] == str(scale)).all() else _OUTSIDE_ACROSS_SCALES
    rows = design.overall.with_columns(
        contradicts=pl.max_horizontal(unit - pl.col("highest"), pl.col("lowest") - unit) >= least - 1e-9,
        surprise=np.abs(design.target - predictions),
    )
    finding.metrics.append(
        Metric.of("contradiction_rate", rate(rows["contradicts"], rows["cluster"], seed=seed))
    )
    if count := rows.filter("contradicts").height:
        finding.notes.append(
            f"On {counted(count, 'response')} the overall verdict lies well outside every one of "
            "its criteria."
        )
    odd = rows.filter(
        pl.col("contradicts") | (pl.col("surprise") >= (0.5 if scale.kind == "binary" else _OUTSIDE))
    )
    odd = across_items(odd.sort("contradicts", "surprise", descending=True, maintain_order=True)).head(
        MOST_EXAMPLES
    )
    notes = [_note(design.criteria, *row) for row in odd.select("response", "contradicts").iter_rows()]
    finding.examples = examples_of(table, odd.with_columns(note=pl.Series(notes, dtype=pl.String)))


def _note(criteria: pl.DataFrame, response: int, contradicts: bool) -> str:
    own = criteria.filter(response=response).drop_nulls("verdict").select("name", "scale", "verdict")
    listed = [
        f"{clipped(name, 40)}: {Scale.parse(scale).show(round(verdict, 2))}"
        for name, scale, verdict in own.head(_MOST_LISTED).iter_rows()
    ]
    more = f" and {own.height - _MOST_LISTED:,} more" if own.height > _MOST_LISTED else ""
    return f"{'Contradicts' if contradicts else 'Unexpected from'} its criteria ({'; '.join(listed)}{more})"


def add_aggregation(finding: Finding, table: Table, design: Design, predictions: Floats) -> None:
    """The same fit after averaging each system's responses, where the judge's noise cancels."""
    rows = by_system(table, design.overall.with_columns(predicted=predictions), "unit", "predicted")
    means = rows.group_by("system").agg(pl.col("unit", "predicted").mean()).sort("system")
    if means.height < _FEWEST_SYSTEMS:
        return
    after = r2_in_sample(means.select("predicted").to_numpy(), means["unit"].to_numpy())
    finding.metrics.append(Metric(name="r2_systems", value=after, n=means.height))
    before = finding.metrics[0].value
    if after is not None and before is not None and after > before:
        finding.notes.append(
            f"Averaged into {means.height:,} systems, the criteria explain {after:.1%}, against "
            f"{max(before, 0):.1%} on single responses: a leaderboard hides what is unexplained."
        )
