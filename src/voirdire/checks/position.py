"""Does the verdict on a pair depend on which response is shown first?

Pairs judged in both orders answer that. For pairs recorded in one, the probe shows a sample in the other.
"""

import polars as pl

from voirdire.checks.base import Check
from voirdire.checks.builders import across_items, examples_of, excerpt, metrics_of, skipped
from voirdire.checks.probing.alterations import Altered, Arm, Pool
from voirdire.checks.probing.results import ALTERED, REPEATED, Probe, ProbeResults, count, side
from voirdire.checks.settings import Settings
from voirdire.findings import Example, Finding, JudgeInfo, Matrix, Metric, Status
from voirdire.stats.estimate import Estimate
from voirdire.stats.resampling import rate
from voirdire.table.scale import PAIR
from voirdire.table.table import Table
from voirdire.text import counted

_SIDES = {1: "a", 0: "tie", -1: "b"}


def position(table: Table, settings: Settings) -> list[Finding]:
    """How often a pair gets the same verdict in both orders, and which place wins when it does not."""
    return [_position(table, judge, settings) for judge, scale in table.judges_and_scales() if scale == PAIR]


def _position(table: Table, judge: str, settings: Settings) -> Finding:
    graded = table.graded(judge, PAIR).select("case", "cluster", "order", "verdict", "rationale", "label")
    swapped = graded.filter(order="ba").select("case", swapped="verdict", swapped_rationale="rationale")
    # A verdict with no order was given on the pair as the table holds it.
    as_held = graded.filter(pl.col("order").ne_missing("ba")).unique("case", keep="last", maintain_order=True)
    asked = as_held.join(swapped, on="case", maintain_order="left")
    pairs = asked.drop_nulls(["verdict", "swapped"]).with_columns(
        ab=pl.col("verdict").sign(), ba=pl.col("swapped").sign()
    )
    if pairs.is_empty():
        missing = "No pair has a usable verdict in both orders."
        advice = "Judge each pair in both orders, and record which in an `order` column (ab or ba)."
        return skipped(CHECK.id, judge, PAIR, missing, advice, settings.next_step("audit", judge))

    same = pairs["ab"] == pairs["ba"]
    consistency = rate(same, pairs["cluster"], seed=settings.seed)
    first_rate = _first_rate(pairs, settings.seed)
    finding = Finding(
        **CHECK.decided(judge, PAIR, "consistency", consistency, settings),
        summary=f"The verdict stayed the same on {same.sum():,} of {counted(pairs.height, 'pair')} "
        f"when the two responses changed places{_favourite(first_rate)}.",
        metrics=metrics_of({"consistency": consistency, "first_rate": first_rate}),
        examples=_examples(table, pairs.filter(~same)),
        figures=[_matrix(pairs)],
    )
    if finding.status != Status.PASS:
        finding.advice = (
            "Do not rely on a verdict from one order. Judge every pair in both, and count a split as a tie."
        )
    if dropped := asked.height - pairs.height:
        finding.notes.append(
            f"Left out for want of a usable verdict in one order: {counted(dropped, 'pair')}."
        )
    if single := graded["case"].n_unique() - asked.height:
        finding.notes.append(f"Judged in one order only, and left out: {counted(single, 'pair')}.")
    return finding


def _first_rate(pairs: pl.DataFrame, seed: int) -> Estimate:
    """Of the verdicts that name a winner, the share that name the response shown first."""
    for_first = pl.concat([pairs.select("cluster", side="ab"), pairs.select("cluster", side=-pl.col("ba"))])
    decisive = for_first.filter(pl.col("side") != 0)
    return rate(decisive["side"] > 0, decisive["cluster"], seed=seed)


def _favourite(first_rate: Estimate) -> str:
    value, low, high = first_rate.value, first_rate.low, first_rate.high
    if value is None or low is None or high is None or low <= 0.5 <= high:
        return ""
    favoured = "first" if value > 0.5 else "second"
    return f", and the one shown {favoured} won {max(value, 1 - value):.0%} of the verdicts with a winner"


def _examples(table: Table, changed: pl.DataFrame) -> list[Example]:
    gap = (pl.col("ab") - pl.col("ba")).abs()
    rows = across_items(changed.sort(gap, descending=True, maintain_order=True))
    examples = examples_of(table, rows)
    for example, row in zip(examples, rows.iter_rows(named=True), strict=False):
        example.note = f"{_SIDES[row['ab']]} with a shown first, {_SIDES[row['ba']]} with b shown first"
        example.altered_verdict = PAIR.show(round(row["swapped"], 2))
        example.altered_rationale = excerpt(row["swapped_rationale"] or "") or None
    return examples


def _matrix(pairs: pl.DataFrame) -> Matrix:
    return Matrix(
        title="Verdicts in the two orders",
        caption="Pairs off the diagonal changed their verdict.",
        shows="counts",
        row_title="a shown first",
        column_title="b shown first",
        rows=list(_SIDES.values()),
        columns=list(_SIDES.values()),
        values=[[pairs.filter(ab=ab, ba=ba).height for ba in _SIDES] for ab in _SIDES],
    )


def _has_one_order(table: Table, judge: JudgeInfo) -> bool:
    """Grading asks both orders, so only pairs that were recorded in one need the probe."""
    return table.verdicts.filter(pl.col("judge") == judge.name)["order"].drop_nulls().n_unique() == 1


def _measure(results: ProbeResults) -> Finding:
    rows = results.usable()
    same = side(REPEATED) == side(ALTERED)
    # 1 where the verdict went to the response shown first, -1 where it went to the other.
    first_shown = pl.when(pl.col("order") == "ab").then(1).otherwise(-1)
    picks = pl.concat(rows.with_columns(pick=pick * first_shown) for pick in (side(REPEATED), -side(ALTERED)))
    return results.finding(
        "consistency",
        results.rate(rows, same),
        f"The verdict was the same in both orders on {count(rows, same)} pairs.",
        "The order sways the judge. Judge every pair in both orders, and count a split as a tie.",
        rows.filter(~same),
        [Metric.of("first_rate", results.rate(picks.filter(pl.col("pick") != 0), pl.col("pick") > 0))],
    )


CHECK = Check(
    id="position",
    question="Does the order of a pair matter?",
    promise="ignore the order of a pair",
    good="above",
    threshold=0.80,
    metric_names={
        "consistency": "Same verdict in both orders",
        "first_rate": "Wins for the response shown first",
    },
    run=position,
    probe=Probe(
        arms=(Arm("swapped", Pool.ANY, lambda subject: Altered(swapped=True)),),
        measure=_measure,
        priority=40,
        kinds=("pair",),
        applies=_has_one_order,
    ),
)
