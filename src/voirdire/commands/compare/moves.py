"""Where the difference comes from: the criteria and slices that moved, and the cases that changed."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from voirdire.checks.builders import MOST_EXAMPLES, across_items, example, excerpt
from voirdire.checks.responses import penalties_reversed
from voirdire.checks.slices import Slice, cut, slices
from voirdire.commands.compare.difference import Difference, Paired
from voirdire.commands.compare.pairing import OWN_SYSTEM
from voirdire.findings import Example, Listing
from voirdire.report.cases.lists import spelled
from voirdire.stats.estimate import Estimate
from voirdire.table import schema
from voirdire.table.chat import render
from voirdire.table.scale import Scale
from voirdire.text import clipped

WORSE, BETTER = "got worse", "got better"
_LISTED = 10
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Move:
    """The difference in one slice. The interval of its `estimate` holds for all slices at once."""

    slice: Slice
    difference: Difference
    estimate: Estimate

    @property
    def direction(self) -> str:
        low, high = self.estimate.low, self.estimate.high
        return "" if low is None or high is None else WORSE if high < 0 else BETTER if low > 0 else ""


def moves(paired: Paired, by: Sequence[str], notes: list[str]) -> list[Move]:
    """Return the judge's difference by criterion, category, system and `by`, the clearest losses first."""
    table, rows = paired.data.table, paired.usable
    parts = list(slices(table, rows, ["criterion"], notes))
    for column in dict.fromkeys(("category", OWN_SYSTEM, *by)):
        if column in by and not table.has(column):
            notes.append(
                f'The column "{column}" belongs to verdicts and not to cases, so it gives no slices.'
            )
        elif column != "criterion" and table.has(column):
            # Both versions of a case must fall in one slice, whatever each file says of it.
            own = rows.select("slot", value=table.cases[column].gather(rows["case"]))
            values = own.select(pl.col("value").drop_nulls().first().over("slot")).to_series()
            parts += cut(rows, "system" if column == OWN_SYSTEM else column, values, notes)
    found = [(part, difference) for part in parts if (difference := paired.by_judge(part.rows))]
    tested = sum(difference.items > 1 for _, difference in found)
    every = [Move(part, difference, difference.estimate(tested)) for part, difference in found]
    return sorted(every, key=lambda move: (not move.direction, move.difference.lead))


def changed_cases(paired: Paired, judge: str, scale: Scale, slice_moves: Sequence[Move]) -> pl.DataFrame:
    """Return a row for each item and criterion whose verdict changed, the greatest loss first.

    It has the columns of `diff`'s flips. Of several rollouts, it shows the two that differ most.
    """
    table, merit, is_new = paired.data.table, pl.col("value"), pl.col("is_new")
    rows = paired.usable.with_columns(penalties_reversed("value", "label"))
    fallen = [move.slice.rows["slot"] for move in slice_moves if move.direction == WORSE]

    def gain(column: str) -> pl.Expr:
        return pl.col(column).filter(is_new).mean() - pl.col(column).filter(~is_new).mean()

    def shown(version: pl.Expr, sign: int) -> pl.Expr:
        return pl.col("case").filter(version).sort_by((sign * merit * pl.col("gain")).filter(version)).last()

    found = (
        rows.with_columns(gain=gain("value").over("slot"))
        .filter(pl.col("gain").abs() > _ROUNDING, pl.col("weight") != 0)
        .group_by("slot", maintain_order=True)
        .agg(
            pl.col("cluster", "gain", "weight").first(),
            case=shown(~is_new, -1),
            second=shown(is_new, 1),
            by_labels=gain("label"),
        )
        .sort(
            pl.col("gain") > 0,
            # A loss that the labels deny is the judge's error, and one in a steady slice may be noise.
            (pl.col("by_labels") >= 0).fill_null(False),
            ~pl.col("slot").is_in(pl.concat([rows["slot"].clear(), *fallen]).implode()),
            pl.col("gain") * pl.col("weight").abs(),
            "slot",
        )
    )
    graded = table.graded(judge, scale).select(
        "case", "verdict", "rationale", "label", "response", "criterion"
    )
    old, new = (schema.looked_up(found.select(case=side), graded, "case") for side in ("case", "second"))
    cases = table.cases[found["case"]].with_columns(system=OWN_SYSTEM).drop("case", OWN_SYSTEM)
    labels = [spelled(side["label"].round(2), scale) for side in (old, new)]
    return cases.drop(schema.present(cases, "judge", "labels", "error_kind")).with_columns(
        judge=pl.lit(judge),
        verdict=spelled(old["verdict"].round(2), scale),
        second_verdict=spelled(new["verdict"].round(2), scale),
        rationale=old["rationale"],
        second_rationale=new["rationale"],
        altered_response=new["response"],
        labels=pl.concat_str(
            "old: " + labels[0], "new: " + labels[1], separator="; ", ignore_nulls=True
        ).replace("", None),
        error_kind=pl.when(found["gain"] < 0).then(pl.lit(WORSE)).otherwise(pl.lit(BETTER)),
    )


def worst_examples(worse: pl.DataFrame) -> list[Example]:
    """Return the first cases of `worse` as examples, with the new response as the altered one."""
    return [
        example(row | {"verdict": None}, f"Labelled {row['labels']}" if row["labels"] else "").model_copy(
            update={
                "verdict": row["verdict"],
                "altered": {"response": excerpt(render(text))} if (text := row["altered_response"]) else {},
                "altered_verdict": row["second_verdict"],
                "altered_rationale": row["second_rationale"] and excerpt(row["second_rationale"]),
            }
        )
        for row in across_items(worse.with_columns(cluster="item")).head(MOST_EXAMPLES).to_dicts()
    ]


def worst_listing(worse: pl.DataFrame, *, with_prompts: bool) -> Listing:
    """Return the first cases of `worse` as a table. An item may be known only by its prompt."""
    top = worse.head(_LISTED)
    prompts = [clipped(render(text), 80) if text and with_prompts else None for text in top["prompt"]]
    rows = top.select(
        "item",
        pl.Series("prompt", prompts, pl.String),
        "system",
        pl.coalesce("criterion", "criterion_id"),
        old="verdict",
        new="second_verdict",
        labels="labels",
    )
    rows = rows[[column.name for column in rows if column.count()]]
    part = f" ({_LISTED} of {worse.height:,})" if worse.height > _LISTED else ""
    return Listing(
        title="Cases that got worse" + part,
        caption="By the judge's verdicts.",
        quotes_text=any(prompts),
        columns=rows.columns,
        rows=[list(row) for row in rows.fill_null("").rows()],
    )
