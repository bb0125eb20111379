"""The `rubric_extrinsic` finding: whether two rubrics give the same responses the same scores."""

import numpy as np
import polars as pl

from voirdire.checks.composing import metrics_of
from voirdire.checks.deciding import skipped
from voirdire.findings import Chart, Figure, Finding, Listing, Metric, Point, Series, Status
from voirdire.stats.agreement import numeric_agreement
from voirdire.stats.estimate import Estimate
from voirdire.stats.resampling import rate
from voirdire.table.scoring import RESPONSE_KEY
from voirdire.text import counted

CHECK = "rubric_extrinsic"

_FEWEST = 3
_MOST_POINTS = 1000


def rubric_extrinsic(judge: str, scores: pl.DataFrame, seed: int = 0) -> Finding:
    """`scores` has a row per response, with its `generated` and `reference` score, and maybe `ceiling`."""
    both = scores.drop_nulls(["generated", "reference"]).sort(RESPONSE_KEY)
    if both.height < _FEWEST:
        missing = (
            f"Only {both.height} of {counted(scores.height, 'response')} have a score under both rubrics."
        )
        return skipped(
            CHECK, judge, None, missing, f"Give at least {_FEWEST}, and check that the judge answers."
        )
    found = _agreement(both, "generated", seed)
    flips, reversed_pairs = _rank_flips(both, seed)
    metrics = [*metrics_of(found), Metric.of("rank_flip_rate", flips)]
    if "ceiling" in both.columns and both["ceiling"].count() >= _FEWEST:
        metrics += metrics_of(_agreement(both.drop_nulls("ceiling"), "ceiling", seed), {"rubric": "ceiling"})
    systems = _systems(both)
    if systems.height > 1:
        moved = (systems["generated rank"] != systems["reference rank"]).sum()
        metrics.append(Metric(name="rank_changes", value=int(moved), n=systems.height))
    generosity = round(found["generosity"].value or 0.0, 2)
    level = f"{abs(generosity):.2f} {'higher' if generosity > 0 else 'lower'}" if generosity else "the same"
    order = (
        f", and reverses {reversed_pairs:,} of {counted(flips.n, 'pair')} on the same item" if flips.n else ""
    )
    left_out = scores.height - both.height
    return Finding(
        check=CHECK,
        judge=judge,
        status=Status.INFO,
        metric="spearman",
        summary=f"The generated rubric scores {both.height:,} responses {level} on average{order}.",
        advice="Do not compare scores across the two rubrics." if generosity or reversed_pairs else "",
        notes=[
            f"Intervals resample the {'items' if both['item'].n_unique() > 1 else 'responses'}. "
            "The judge's own errors are part of these figures.",
            *(
                [f"{counted(left_out, 'response')} with no score under one rubric left out."]
                if left_out
                else []
            ),
        ],
        metrics=metrics,
        figures=[*_ranking(systems), _scatter(both)],
    )


def _agreement(rows: pl.DataFrame, side: str, seed: int) -> dict[str, Estimate]:
    clusters = rows["item"].rank("dense") if rows["item"].n_unique() > 1 else np.arange(rows.height)
    wanted = ("spearman", "pearson", "leniency")
    found = numeric_agreement(rows[side], rows["reference"], clusters, seed=seed, only=wanted)
    return {"generosity" if name == "leniency" else name: estimate for name, estimate in found.items()}


def _rank_flips(rows: pl.DataFrame, seed: int) -> tuple[Estimate, int]:
    """Among an item's pairs of responses that the reference tells apart, those put the other way round."""
    counts = []
    for _, item in rows.group_by("item", maintain_order=True):
        ours, theirs = (
            np.subtract.outer(*[item[side].to_numpy()] * 2) for side in ("generated", "reference")
        )
        counts.append([((theirs > 0) & (ours < 0)).sum(), (theirs > 0).sum()])
    flips, pairs = np.array([count for count in counts if count[1]]).reshape(-1, 2).T
    found = rate(flips / pairs, np.arange(len(pairs)), weights=pairs, seed=seed)
    ends = (found.low, found.high) if len(pairs) > 1 else (None, None)
    return Estimate(found.value, *ends, n=int(pairs.sum()), items=len(pairs)), int(flips.sum())


def _systems(rows: pl.DataFrame) -> pl.DataFrame:
    sides = pl.col("reference", "generated")
    means = rows.drop_nulls("system").group_by("system").agg(sides.mean().round(9))
    return means.with_columns(sides.rank("min", descending=True).name.suffix(" rank")).sort(
        "reference rank", "system"
    )


def _ranking(systems: pl.DataFrame) -> list[Figure]:
    rows = list(map(list, systems.rows()))
    return (
        [Listing(title="Systems under each rubric", columns=systems.columns, rows=rows)]
        if len(rows) > 1
        else []
    )


def _scatter(rows: pl.DataFrame) -> Chart:
    shown = rows.gather_every(-(-rows.height // _MOST_POINTS)).select("reference", "generated")
    return Chart(
        title="Each response's two scores",
        x_axis="score under the reference",
        y_axis="score under the generated rubric",
        series=[Series(name="responses", points=[Point(x=x, y=y) for x, y in shown.iter_rows()])],
    )
