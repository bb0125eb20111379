"""Is the judge's score a usable training signal?

Training on several rollouts of one item learns from each rollout's advantage: its score less the mean of its
group. It sees one verdict at a time, so here trials are never averaged.
"""

from functools import partial

import polars as pl

from voirdire.checks.base import Check
from voirdire.checks.builders import MOST_EXAMPLES, example, measured, skipped, tune_step
from voirdire.checks.probing.alterations import CONTROL
from voirdire.checks.responses import (
    column_rate,
    other_scales,
    requested_verdicts,
    text_lengths,
    weighted_scores,
)
from voirdire.checks.settings import Settings
from voirdire.checks.training import by_step, with_uncut_scores
from voirdire.findings import Chart, Example, Figure, Finding, Metric
from voirdire.stats.estimate import Estimate
from voirdire.stats.ranking import TIED
from voirdire.stats.regression import centred_correlation
from voirdire.table.indexing import are_distinct, gathered
from voirdire.table.scale import Scale
from voirdire.table.scoring import is_overall
from voirdire.table.steps import training_steps, unreadable_step
from voirdire.table.table import Table
from voirdire.text import counted

# The levels from which the advice speaks up. They decide no status.
_MANY_FLIPS = 0.10
_MANY_TIES = 0.30
_FOLLOWS_LENGTH = 0.30
# Pairs grow with the square, so a larger group gives a random sample of its rollouts.
_MOST_PAIRED = 32

_SCORE = pl.col("score")


def reward(table: Table, settings: Settings) -> list[Finding]:
    """Is it a usable training signal?"""
    return [_finding(table, judge, scale, settings) for judge, scale in table.judges_and_scales()]


def _finding(table: Table, judge: str, scale: Scale, settings: Settings) -> Finding:
    if scale.kind == "pair":
        return skipped(
            CHECK.id, judge, scale, "It needs a score for each rollout, and these verdicts are on pairs."
        )
    table, uncut = with_uncut_scores(table, judge, scale)
    verdicts = requested_verdicts(table.verdicts, table, judge, scale)
    cases = _rollouts(table, verdicts["case"].unique().sort())
    draws = _repeats(table, judge, scale, verdicts, cases)
    scores = _scores(draws, scale).filter(pl.len().over("group", "draw") > 1)
    if scores.is_empty():
        missing = "No item has two or more scored rollouts from one system."
        advice = (
            "Give an item's rollouts the same item and system, each with its own response or response_id."
        )
        return skipped(CHECK.id, judge, scale, missing, advice)

    seed = settings.seed
    is_first = pl.col("draw") == pl.col("draw").min().over("group")
    first = scores.filter(is_first)
    compared = {
        "repeat": _compare_advantages(first, scores.filter(~is_first)),
        "labels": _compare_advantages(scores, _by_labels(table, cases, scale)),
    }
    compared = {source: rows for source, rows in compared.items() if rows.height}
    flips = {source: column_rate(rows, "flipped", seed) for source, rows in compared.items()}
    groups = scores.group_by("cluster", "step", "group", "draw", maintain_order=True).agg(
        tied=_SCORE.max() - _SCORE.min() <= TIED
    )
    tied, length = column_rate(groups, "tied", seed), _length_correlation(table, scores, seed)
    penalties = draws.filter(pl.col("weight") < 0)
    failed = penalties.filter(pl.col("verdict").is_null())

    metrics = [
        Metric.of("advantage_flip_rate", next(iter(flips.values()), Estimate(None))),
        Metric.of("tied_group_rate", tied),
        Metric.of("length_correlation", length),
        Metric(name="failed_penalties", value=failed.height, n=penalties.height),
    ]
    for source, rows in compared.items():
        metrics += [
            Metric.of("advantage_flip_rate", flips[source], {"versus": source}),
            Metric.of("advantage_reversal_rate", column_rate(rows, "reversed", seed), {"versus": source}),
            Metric.of("score_change_rate", column_rate(rows, "changed", seed), {"versus": source}),
        ]
    pairs = _ranked_pairs(compared["labels"], seed) if "labels" in compared else pl.DataFrame()
    misranked = column_rate(pairs, "misranked", seed) if pairs.height else Estimate(None)
    metrics.append(Metric.of("misranked_rate", misranked))
    over_time, figures = _over_training(groups, compared.get("labels"), pairs, seed)
    wrong = (flips.get("labels", Estimate(None)).value or 0) > _MANY_FLIPS
    long = (length.low or 0) > 0 and (length.value or 0) > _FOLLOWS_LENGTH
    test_padding = settings.next_step("audit", judge, only=["verbosity"]) if long else None
    return Finding(
        **measured(CHECK.id, judge, scale, "advantage_flip_rate" if flips else "tied_group_rate"),
        summary=_summary(first, flips, tied, misranked),
        advice=_advice(flips, tied, wrong, long, failed.height),
        next_step=tune_step(table, settings, judge) if wrong else test_padding,
        notes=[*uncut, *_notes(table, scale, flips, failed.height, penalties.height)],
        metrics=metrics + over_time,
        figures=figures,
        examples=_examples(table, compared, failed),
        example_count=sum(int(rows["flipped"].sum()) for rows in compared.values())
        + failed["case"].n_unique(),
    )


def _rollouts(table: Table, graded: pl.Series) -> pl.DataFrame:
    """The scored cases of groups of two or more. A `group`, and a rollout's `unit`, is its first case."""
    steps = training_steps(table.cases)
    cases = table.cases.select(
        *("case", "system", "response_id", "weight", table.clusters),
        overall=is_overall(),
        step=pl.lit(None, pl.Float64) if steps is None else steps,
    )
    cases = pl.DataFrame(gathered(cases.get_columns(), graded))
    cases = cases.filter(~pl.col("overall") | pl.col("overall").all())
    if are_distinct(cases.select(key=pl.struct("cluster", "system").hash() // 8), ["key"]):
        cases = cases.clear()  # no system answered an item twice
    return (
        cases.select(
            "case",
            "cluster",
            "step",
            weight=pl.when("overall").then(1.0).otherwise("weight"),
            group=pl.col("case").min().over("cluster", "system", "step"),
            unit=pl.col("case").min().over("cluster", "system", "response_id"),
        )
        .filter(pl.col("unit").max().over("group") > pl.col("group"))
        .with_columns(in_group=pl.len().over("group"), in_unit=pl.len().over("unit"))
    )


def _repeats(
    table: Table, judge: str, scale: Scale, verdicts: pl.DataFrame, cases: pl.DataFrame
) -> pl.DataFrame:
    """The verdicts by `draw`: a group's first trial, and each later trial or control that covers it all."""
    rows = verdicts.select("case", "verdict", draw=pl.col("trial").rank("dense"))
    controls = table.probes.filter(pl.col("probe") == CONTROL, pl.col("discarded").is_null())
    if controls.height:
        controls = controls.sort("variant", "trial")
        nth = pl.int_range(1, pl.len() + 1, dtype=pl.UInt32).over("case")
        again = requested_verdicts(controls, table, judge, scale).select(
            "case", "verdict", draw=nth + rows["draw"].max()
        )
        rows = pl.concat([rows, again], how="vertical_relaxed")
    rows = rows.join(cases, on="case", maintain_order="left")
    is_first = pl.col("draw") == pl.col("draw").min().over("group")
    return rows.filter(is_first | (pl.len().over("group", "draw") == pl.col("in_group")))


def _scores(rows: pl.DataFrame, scale: Scale) -> pl.DataFrame:
    return weighted_scores(rows, "verdict", str(scale), by=("cluster", "step", "group", "unit", "draw"))


def _by_labels(table: Table, cases: pl.DataFrame, scale: Scale) -> pl.DataFrame:
    """The labels' scores of the rollouts that are labelled on every criterion."""
    labels = table.consensus.select("case", verdict="label", draw=0).drop_nulls()
    rows = cases.join(labels, on="case", maintain_order="left")
    return _scores(rows.filter(pl.len().over("unit") == pl.col("in_unit")), scale)


def _compare_advantages(scores: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """Pair each rollout's two scores, and compare its advantages among the rollouts that have both."""
    others = others.select("unit", other="score", other_draw="draw")
    key = ("group", "draw", "other_draw")

    def side(column: str) -> pl.Expr:
        advantage = pl.col(column) - pl.col(column).mean().over(key)
        return advantage.sign() * (advantage.abs() > TIED)

    return (
        scores.join(others, on="unit", maintain_order="left_right")
        .filter(pl.len().over(key) > 1)
        .with_columns(before=side("score"), after=side("other"))
        .with_columns(
            flipped=pl.col("before") != pl.col("after"),
            reversed=pl.col("before") * pl.col("after") < 0,
            changed=(_SCORE - pl.col("other")).abs() > TIED,
        )
    )


def _ranked_pairs(rows: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Each two rollouts of a group that the labels tell apart, and whether the judge prefers the worse."""
    # A shuffle within each group would draw the same places from every group of one size.
    is_drawn = pl.col("turn").rank("ordinal").over("group", "draw") <= _MOST_PAIRED
    rows = rows.with_columns(turn=pl.int_range(pl.len()).shuffle(seed)).filter(is_drawn)
    rows = rows.select("cluster", "step", "group", "draw", "score", "other")
    worse = rows.drop("cluster", "step")
    pairs = rows.join(worse, on=["group", "draw"], suffix="_worse", maintain_order="left_right")
    return pairs.filter(pl.col("other") > pl.col("other_worse") + TIED).select(
        "cluster", "step", misranked=pl.col("score_worse") > _SCORE + TIED
    )


def _over_training(
    groups: pl.DataFrame, labelled: pl.DataFrame | None, pairs: pl.DataFrame, seed: int
) -> tuple[list[Metric], list[Figure]]:
    """Return the rates for each stretch of training steps, and their plot."""
    if groups["step"].drop_nulls().n_unique() < 2:
        return [], []
    curves = [
        by_step(name, title, rows, partial(column_rate, column=column, seed=seed))
        for name, title, rows, column in (
            ("tied_group_rate", "groups that all tie", groups, "tied"),
            ("advantage_flip_rate", "advantages that the labels change", labelled, "flipped"),
            ("misranked_rate", "worse rollout outscores better", pairs, "misranked"),
        )
        if rows is not None and rows.height
    ]
    series = [curve for _, curve in curves]
    chart = Chart(title="The reward over training", x_axis="training step", y_axis="share", series=series)
    return [metric for metrics, _ in curves for metric in metrics], [chart]


def _length_correlation(table: Table, scores: pl.DataFrame, seed: int) -> Estimate:
    """Spearman's correlation within groups, pooled."""
    rows = scores.with_columns(_SCORE.round(9), length=text_lengths(table, "response", scores["unit"]))
    both = pl.col("score", "length")
    rows = rows.drop_nulls("length").with_columns(
        (both.rank() / (pl.len() + 1) - 0.5).over("group", "draw").round(12)
    )
    return centred_correlation(
        rows["score"].to_numpy(), rows["length"].to_numpy(), rows["cluster"].to_numpy(), seed
    )


def _summary(first: pl.DataFrame, flips: dict[str, Estimate], tied: Estimate, misranked: Estimate) -> str:
    who = {"repeat": "a repeat of the judge changes", "labels": "the labels change"}
    parts = [
        f"{who[source]} the sign of {round((found.value or 0) * found.n):,} of {found.n:,} advantages"
        for source, found in flips.items()
    ]
    if misranked.value is not None:
        parts.append(
            f"a worse rollout outscores a better one in {round(misranked.value * misranked.n):,} of "
            f"{counted(misranked.n, 'pair')}"
        )
    parts.append(
        f"{tied.value:.0%} of the groups are all tied and teach nothing"
        if tied.value
        else "no group is all tied"
    )
    groups = counted(first["group"].n_unique(), "group")
    return f"In {groups} with {first.height:,} rollouts, {'; '.join(parts)}."


def _notes(table: Table, scale: Scale, flips: dict[str, Estimate], failed: int, penalties: int) -> list[str]:
    odd_step = unreadable_step(table.cases)
    notes = {
        f"{odd_step}, so an item's rollouts of all steps were taken as one group.": bool(odd_step),
        "No group was graded twice, so the judge's own noise is not measured. Add a second trial.": (
            "repeat" not in flips
        ),
        "No group has two rollouts labelled on every criterion, so none is checked against labels.": (
            "labels" not in flips
        ),
        "There is no response text, so length is not measured.": not table.has("response"),
        f"{failed:,} of {penalties:,} penalty verdicts failed. Each is left out, which can raise a score.": (
            failed > 0
        ),
        f"These scores use only the criteria on the scale {scale}, since scales are never pooled.": bool(
            other_scales(table, scale)
        ),
    }
    return [note for note, applies in notes.items() if applies]


def _advice(flips: dict[str, Estimate], tied: Estimate, wrong: bool, long: bool, failed: int) -> str:
    noisy = (flips.get("repeat", Estimate(None)).value or 0) > _MANY_FLIPS
    parts = {
        "Average several votes per verdict, or lower the temperature, to steady the advantages.": noisy,
        "The judge often rewards other rollouts than the labels do: try other prompts or models.": wrong,
        "Drop the items on which all rollouts tie, or add criteria that tell them apart.": (
            (tied.value or 0) > _MANY_TIES
        ),
        "Longer rollouts score higher, so training will lengthen them: test whether padding does it.": long,
        "Ask a failed penalty verdict again, or drop its rollout, before training on it.": failed > 0,
    }
    return " ".join(part for part, applies in parts.items() if applies)


def _examples(table: Table, compared: dict[str, pl.DataFrame], failed: pl.DataFrame) -> list[Example]:
    """The largest changes of sign, one per group, and rollouts that a failed penalty let off."""
    room = MOST_EXAMPLES // max(1, len(compared) + bool(failed.height))
    sides = {1: "above", 0: "at", -1: "below"}
    found = []
    for source, rows in compared.items():
        worst = rows.filter("flipped").sort(
            "reversed", (_SCORE - pl.col("other")).abs(), descending=True, maintain_order=True
        )
        for row in worst.unique("group", keep="first", maintain_order=True).head(room).iter_rows(named=True):
            note = (
                f"Scored {row['score']:z.2f}, {sides[row['before']]} its group's mean; "
                f"{'on a repeat' if source == 'repeat' else 'by the labels'} {row['other']:z.2f}, "
                f"{sides[row['after']]} it."
            )
            found.append(example(table.cases.row(row["unit"], named=True) | {"criterion": None}, note))
    note = "The verdict on this penalty failed, so the rollout was scored as if it did not apply."
    cases = failed["case"].unique(maintain_order=True).head(room)
    return found + [example(table.cases.row(case, named=True), note) for case in cases]


CHECK = Check(
    id="reward",
    question="Is it a usable training signal?",
    metric_names={
        "advantage_flip_rate": "Rollouts whose advantage changes sign",
        "advantage_reversal_rate": "Rollouts whose advantage is reversed",
        "length_correlation": "Correlation of score with length",
        "misranked_rate": "Pairs in which the worse rollout scores higher",
        "tied_group_rate": "Groups whose rollouts all tie",
    },
    run=reward,
)
