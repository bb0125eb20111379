"""What lies behind the metrics' changes: flipped verdicts, and changes to the judge, rubric or data."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Literal

import polars as pl

from voirdire.checks.builders import MOST_EXAMPLES, example
from voirdire.checks.probing.results import differ
from voirdire.checks.registry import get_check
from voirdire.commands.diff.audits import AlignedAudits, AuditSnapshot, case_keys
from voirdire.findings import Example, Finding, Listing, Metric, Status
from voirdire.report.cases.lists import CaseList, Kind, joined
from voirdire.report.report import Report
from voirdire.spelling import command_name
from voirdire.stats.estimate import bonferroni_widen
from voirdire.stats.resampling import rate, rate_change
from voirdire.table.schema import looked_up
from voirdire.table.scoring import response_scores
from voirdire.table.table import Table

_MOVE = (
    pl.when(pl.col("new").is_null())
    .then(pl.lit("verdict lost"))
    .when(pl.col("old").is_null())
    .then(pl.lit("verdict gained"))
    .when(pl.col("harm") > 0)
    .then(pl.lit("away from the label"))
    .when(pl.col("harm") < 0)
    .then(pl.lit("towards the label"))
    .otherwise(pl.lit("changed"))
)


def flips_finding(aligned: AlignedAudits, seed: int) -> Finding:
    """Say how many cases got another verdict, and whether the scores moved with them."""
    rows = _side_by_side(aligned)
    usable = rows.drop_nulls(["old", "new"])
    before, after = usable.select(aligned.scale.unit(pl.col("old", "new")))
    flip_rate = rate(rows["flipped"], rows["cluster"], seed=seed)
    shift = rate_change(before, after, usable["cluster"])
    count, labelled = int(rows["flipped"].sum()), rows["label"].is_not_null().any()
    summary = f"{count:,} of {rows.height:,} shared cases got another verdict"
    if labelled and count:
        harm = rows.filter("flipped")["harm"]
        summary += f": {(harm > 0).sum():,} moved away from their label and {(harm < 0).sum():,} towards it"
    shifted = shift.low is not None and shift.high is not None and not shift.low <= 0 <= shift.high
    if shifted and aligned.scale.kind != "pair":
        summary += f", and the judge is really {'more lenient' if (shift.value or 0) > 0 else 'stricter'}"
    # With no labels, a change beyond a judge's usual noise cannot be called better or worse.
    unexplained = not labelled and (shifted or (flip_rate.low or 0) > (get_check("stability").threshold or 0))
    advice = f"Only labels can tell which audit is right. Get some with `{command_name('label')}`."
    return Finding(
        check="flips",
        judge=aligned.judge,
        scale=str(aligned.scale),
        status=Status.INCONCLUSIVE if unexplained else Status.INFO,
        metric="changed_rate",
        summary=summary + ".",
        advice=advice if unexplained else "",
        metrics=[
            Metric.of("changed_rate", flip_rate),
            Metric.of("mean_verdict_change", shift),
            *_score_changes(aligned, usable),
        ],
        examples=_examples(aligned, rows),
        example_count=count,
    )


def flips_frame(compared: Sequence[AlignedAudits]) -> pl.DataFrame:
    """Return every flipped case, most harmful first, with its texts and both verdicts and their reasons."""
    lists = []
    for aligned in compared:
        rows = _flipped(_side_by_side(aligned))
        for table, name in ((aligned.old, "rationale"), (aligned.new, "second_rationale")):
            reasons = table.verdicts.select("case", pl.col("rationale").alias(name)).drop_nulls()
            rows = looked_up(rows, reasons.unique("case", keep="first"), "case")
        rows = rows.select(
            "case",
            "label",
            "rationale",
            "second_rationale",
            verdict="old",
            second_verdict="new",
            error_kind=_MOVE,
        )
        lists.append(CaseList(Kind.FLIP, "flips", aligned.judge, aligned.scale, aligned.new.cases, rows))
    return joined(lists).drop("check")


def _flipped(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.filter("flipped").sort("harm", descending=True, maintain_order=True)


def _side_by_side(aligned: AlignedAudits) -> pl.DataFrame:
    """One row per case: `old`, `new`, `label`, `flipped`, and `harm`, its move away from the label."""
    old, new = (
        rows.group_by("case").agg(pl.col("verdict").mean().alias(name))
        for rows, name in ((aligned.before, "old"), (aligned.after, "new"))
    )
    rows = old.join(new, on="case").join(aligned.new.consensus.select("case", "label"), on="case", how="left")
    before, after, label = (aligned.scale.unit(pl.col(name)) for name in ("old", "new", "label"))
    moved = differ(before, after, aligned.scale)
    harm = (after - label).abs().fill_null(1) - (before - label).abs().fill_null(1)
    harm = pl.when(pl.col("case").is_in(aligned.left.implode())).then(0.0).otherwise(harm)
    rows = rows.with_columns(flipped=moved.fill_null(before.is_null() != after.is_null()), harm=harm)
    return aligned.new.attach(rows.sort("case"), "cluster")


def _score_changes(aligned: AlignedAudits, usable: pl.DataFrame) -> Iterator[Metric]:
    if aligned.scale.kind == "pair" or not aligned.new.has("system"):
        return
    rows = aligned.new.attach(usable, "system", "response_id", "criterion", "criterion_id", "scale")
    by = ("system", "cluster", "response_id")
    # Each audit's own weights, so that a reweighted rubric shows here.
    old, new = (
        response_scores(table.attach(rows, "weight"), name, by).rename({"score": name})
        for table, name in ((aligned.old, "old"), (aligned.new, "new"))
    )
    systems = old.with_columns(new["new"]).drop_nulls(["system", "old", "new"]).partition_by("system")
    for part in systems:
        change = bonferroni_widen(rate_change(part["old"], part["new"], part["cluster"]), len(systems))
        yield Metric.of("score_change", change, {"system": part["system"][0]})


def _examples(aligned: AlignedAudits, rows: pl.DataFrame) -> list[Example]:
    worst = _flipped(rows).head(MOST_EXAMPLES)
    reasons = aligned.new.verdicts.drop_nulls("rationale").join(worst, on="case", how="semi")
    rationale = dict(reasons.select("case", "rationale").iter_rows())

    def shown(value: float | None) -> str:
        return "no verdict" if value is None else str(aligned.scale.show(round(value, 2)))

    return [
        example(
            aligned.new.cases.row(case, named=True)
            | {"verdict": new, "label": label, "rationale": rationale.get(case)},
            f"Was {shown(old)}, now {shown(new)}.",
        )
        for case, old, new, label in worst.select("case", "old", "new", "label").iter_rows()
    ]


_PARTS = ("judge", "rubric", "data")
_RESPONSE = ["item", "system", "low", "high"]
# Past this many pairs of texts, criteria are only counted as added and removed.
_MOST_COMPARISONS = 20_000
# Each kind of change, with its instances.
_Changes = Iterator[tuple[str, list[str]]]


def causes_finding(
    old: AuditSnapshot, new: AuditSnapshot, shared: pl.DataFrame, judges: list[tuple[str, str]]
) -> Finding:
    """Say whether the judge, the rubric or the data changed, and how."""
    # A row for each kind of change: the part, what changed in it, how often, and an instance.
    found = [("judge", what, len(each), ", ".join(each)) for what, each in _judges(old, new, judges) if each]
    found += [("rubric", what, len(each), each[0]) for what, each in _rubric(old.table, new.table) if each]
    data = _data(old.table, new.table, shared)
    found += [("data", what, rows.height, f"item {rows['item'][0]}") for what, rows in data if rows.height]
    unknown = any(old.judge(a).sha256 is None or new.judge(b).sha256 is None for a, b in judges)
    clauses = []
    for part in _PARTS:
        changes = ", ".join(f"{what}: {count:,}" for of, what, count, _ in found if of == part)
        same = "has the same name" if part == "judge" and unknown else "is the same"
        clauses.append(f"the {part} changed ({changes})" if changes else f"the {part} {same}")
    caveat = "Recorded verdicts carry no spec, so a change of prompt or model under one name cannot be seen."
    listing = Listing(
        title="What changed",
        columns=["part", "change", "count", "for instance"],
        rows=[list(row) for row in found],
    )
    return Finding(
        check="changes",
        status=Status.INFO,
        summary="T" + "; ".join(clauses)[1:] + ".",
        notes=[caveat] if unknown else [],
        metrics=[
            *(Metric(name=f"{p}_changed", value=float(any(of == p for of, *_ in found))) for p in _PARTS),
            *(Metric(name=what.replace(" ", "_"), value=count) for _, what, count, _ in found),
        ],
        figures=[listing] if found else [],
    )


def _judges(old: AuditSnapshot, new: AuditSnapshot, pairs: list[tuple[str, str]]) -> _Changes:
    infos = [(old.judge(before), new.judge(after)) for before, after in pairs]
    yield "judges renamed", [f"{a.name} → {b.name}" for a, b in infos if a.name != b.name]
    models = [(a.model, b.model) for a, b in infos]
    yield "models changed", [f"{was} → {now}" for was, now in models if was and now and was != now]
    specs = [(b.name, a.sha256, b.sha256) for a, b in infos]
    yield "specs changed", [f"{name}: {a[:8]} → {b[:8]}" for name, a, b in specs if a and b and a != b]
    yield "judges added", [judge for judge in new.judges if judge not in dict(pairs).values()]
    yield "judges removed", [judge for judge in old.judges if judge not in dict(pairs)]


def _rubric(old: Table, new: Table) -> _Changes:
    """Criteria are compared within the items that both have, and counted once however many items use them."""
    columns = ("item", "criterion_id", "criterion", "weight", "scale")
    before, after = (
        one.cases.select(columns)
        .unique(["item", "criterion_id"], keep="first", maintain_order=True)
        .filter(pl.col("item").is_in(other.cases["item"].implode()))
        for one, other in ((old, new), (new, old))
    )
    key = ["item", "criterion_id"]
    both = before.join(after, on=key, nulls_equal=True, maintain_order="left", suffix="_new")

    def differing(column: str) -> list[tuple[object, ...]]:
        rows = both.filter(pl.col(column) != pl.col(f"{column}_new"))
        return rows.select("criterion_id", column, f"{column}_new").unique(maintain_order=True).rows()

    def only_in(one: pl.DataFrame, other: pl.DataFrame) -> list[str]:
        texts = _join(one, other, key, "anti").select(pl.coalesce("criterion", "criterion_id")).to_series()
        return texts.drop_nulls().unique(maintain_order=True).to_list()

    removed, added = only_in(before, after), only_in(after, before)
    reworded = [row[1:] for row in differing("criterion")] + _take_reworded(removed, added)
    yield "criteria added", added
    yield "criteria removed", removed
    yield "criteria reworded", [f"{was} → {now}" for was, now in reworded]
    yield "criteria reweighted", [f"{name}: {was:g} → {now:g}" for name, was, now in differing("weight")]
    yield "criteria rescaled", [f"{name}: {was} → {now}" for name, was, now in differing("scale")]


def _take_reworded(removed: list[str], added: list[str]) -> list[tuple[str, str]]:
    """Move look-alikes out of both lists. A criterion with no id of its own is known only by its text."""
    pairs = []
    for text in list(removed) if len(removed) * len(added) <= _MOST_COMPARISONS else []:
        for match in get_close_matches(text, added, n=1, cutoff=0.7):
            pairs.append((text, match))
            removed.remove(text)
            added.remove(match)
    return pairs


def _data(old: Table, new: Table, shared: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    before, after = case_keys(old, new), case_keys(new, old)

    def only_in(one: pl.DataFrame, other: pl.DataFrame, key: list[str]) -> pl.DataFrame:
        return _join(one.select(key).unique(maintain_order=True), other, key, "anti")

    yield "items added", only_in(after, before, ["item"])
    yield "items removed", only_in(before, after, ["item"])
    common = pl.col("item").is_in(before["item"].implode()) & pl.col("item").is_in(after["item"].implode())
    before, after = before.filter(common), after.filter(common)
    yield "prompts changed", only_in(after, before, ["item", "prompt"])
    key = [*_RESPONSE, "response_id", "text"]
    added, removed = only_in(after, before, key), only_in(before, after, key)
    yield "responses changed", _join(added, removed, _RESPONSE, "semi")
    yield "responses added", _join(added, removed, _RESPONSE, "anti")
    yield "responses removed", _join(removed, added, _RESPONSE, "anti")

    cases = shared.with_columns(new.cases["item"].gather(shared["new"]))
    if old.has("reference") and new.has("reference"):
        was, now = old.cases["reference"].gather(shared["old"]), new.cases["reference"].gather(shared["new"])
        yield "references changed", cases.filter(was.ne_missing(now)).unique("item", maintain_order=True)
    for table, side in ((old, "old"), (new, "new")):
        labels = table.consensus.select(pl.col("case").alias(side), pl.col("label").alias(f"{side}_label"))
        cases = cases.join(labels, on=side, how="left", maintain_order="left")
    earlier, later = pl.col("old_label") * pl.col("sign"), pl.col("new_label")
    yield "labels added", cases.filter(earlier.is_null() & later.is_not_null())
    yield "labels removed", cases.filter(earlier.is_not_null() & later.is_null())
    yield "labels changed", cases.filter((earlier - later).abs() > 1e-9)


def _join(
    one: pl.DataFrame, other: pl.DataFrame, key: list[str], how: Literal["semi", "anti"]
) -> pl.DataFrame:
    return one.join(other, on=key, how=how, nulls_equal=True, maintain_order="left")


def summary_causes_finding(old: Report, new: Report) -> Finding:
    """Say what changed, by the reports' hashes. These cannot tell a file's rubric from its rows."""
    judges = {(j.name, j.sha256) for j in old.judges} != {(j.name, j.sha256) for j in new.judges}
    inputs = {source.sha256 for source in old.inputs} != {source.sha256 for source in new.inputs}
    judge = "The judges changed" if judges else "The judges have the same names and specs"
    files = "changed, in their rubric, data or recorded verdicts" if inputs else "are the same"
    return Finding(
        check="changes",
        status=Status.INFO,
        summary=f"{judge}; the input files {files}.",
        metrics=[
            Metric(name="judge_changed", value=float(judges)),
            *(Metric(name=f"{part}_changed", value=None if inputs else 0) for part in ("rubric", "data")),
        ],
    )
