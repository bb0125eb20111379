"""Which cases got another verdict, and whether the scores moved with them."""

from collections.abc import Iterator

import polars as pl

from voirdire.checks.catalog import CATALOG
from voirdire.checks.examples import MOST_EXAMPLES, example
from voirdire.checks.probed.trials import differ
from voirdire.commands.diff.twins import Twins
from voirdire.findings import Example, Finding, Metric, Status
from voirdire.stats.estimate import among
from voirdire.stats.jackknife import rate_change
from voirdire.stats.resampling import rate
from voirdire.table.scoring import response_scores


def flips(twins: Twins, seed: int) -> Finding:
    rows = _side_by_side(twins)
    usable = rows.drop_nulls(["old", "new"])
    before, after = usable.select(twins.scale.unit(pl.col("old", "new")))
    flip_rate = rate(rows["flipped"], rows["cluster"], seed=seed)
    shift = rate_change(before, after, usable["cluster"])
    count, labelled = int(rows["flipped"].sum()), rows["label"].is_not_null().any()
    summary = f"{count:,} of {rows.height:,} shared cases got another verdict"
    if labelled and count:
        flipped = rows.filter("flipped")["harm"]
        summary += (
            f": {(flipped > 0).sum():,} moved away from their label and {(flipped < 0).sum():,} towards it"
        )
    shifted = shift.low is not None and shift.high is not None and not shift.low <= 0 <= shift.high
    if shifted and twins.scale.kind != "pair":
        summary += f", and the judge is really {'more lenient' if (shift.value or 0) > 0 else 'stricter'}"
    # With no labels, a change beyond a judge's usual noise cannot be called better or worse.
    unexplained = not labelled and (shifted or (flip_rate.low or 0) > (CATALOG["stability"].threshold or 0))
    return Finding(
        check="flips",
        judge=twins.judge,
        scale=str(twins.scale),
        status=Status.INCONCLUSIVE if unexplained else Status.INFO,
        metric="changed_rate",
        summary=summary + ".",
        advice="Only labels can tell which audit is right. Get some with `voirdire label`."
        if unexplained
        else "",
        metrics=[
            Metric.of("changed_rate", flip_rate),
            Metric.of("mean_verdict_change", shift),
            *_score_changes(twins, usable),
        ],
        examples=_examples(twins, rows),
    )


def _side_by_side(twins: Twins) -> pl.DataFrame:
    """One row per case: `old`, `new`, `label`, `flipped`, and `harm`, its move away from the label."""
    old, new = (
        rows.group_by("case").agg(pl.col("verdict").mean().alias(name))
        for rows, name in ((twins.before, "old"), (twins.after, "new"))
    )
    rows = old.join(new, on="case").join(twins.new.consensus.select("case", "label"), on="case", how="left")
    before, after, label = (twins.scale.unit(pl.col(name)) for name in ("old", "new", "label"))
    moved = differ(before, after, twins.scale)
    harm = (after - label).abs().fill_null(1) - (before - label).abs().fill_null(1)
    rows = rows.with_columns(flipped=moved.fill_null(before.is_null() != after.is_null()), harm=harm)
    return twins.new.attach(rows.sort("case"), "cluster")


def _score_changes(twins: Twins, usable: pl.DataFrame) -> Iterator[Metric]:
    if twins.scale.kind == "pair" or not twins.new.has("system"):
        return
    rows = twins.new.attach(usable, "system", "response_id", "criterion", "criterion_id", "scale")
    by = ("system", "cluster", "response_id")
    # Each audit's own weights, so that a reweighted rubric shows here.
    old, new = (
        response_scores(table.attach(rows, "weight"), name, by).rename({"score": name})
        for table, name in ((twins.old, "old"), (twins.new, "new"))
    )
    systems = old.with_columns(new["new"]).drop_nulls(["system", "old", "new"]).partition_by("system")
    for part in systems:
        change = among(rate_change(part["old"], part["new"], part["cluster"]), len(systems))
        yield Metric.of("score_change", change, {"system": part["system"][0]})


def _examples(twins: Twins, rows: pl.DataFrame) -> list[Example]:
    worst = rows.filter("flipped").sort("harm", descending=True, maintain_order=True).head(MOST_EXAMPLES)
    reasons = twins.new.verdicts.drop_nulls("rationale").join(worst, on="case", how="semi")
    rationale = dict(reasons.select("case", "rationale").iter_rows())

    def shown(value: float | None) -> str:
        return "no verdict" if value is None else str(twins.scale.show(round(value, 2)))

    return [
        example(
            twins.new.cases.row(case, named=True)
            | {"verdict": new, "label": label, "rationale": rationale.get(case)},
            f"Was {shown(old)}, now {shown(new)}.",
        )
        for case, old, new, label in worst.select("case", "old", "new", "label").iter_rows()
    ]
