"""Scores corrected by the labels (PPI++): what the labels would have given on all the data."""

import math
from dataclasses import dataclass, field

import polars as pl

from voirdire.checks.builders import interval_row, rounded_up
from voirdire.checks.ranking.leaderboard import Section, and_list, with_interval
from voirdire.checks.ranking.scores import Ranking, RankingData, game_sides, is_connected
from voirdire.checks.responses import int_column
from voirdire.findings import Interval, Intervals, Metric
from voirdire.stats.ppi import CorrectedScore, LabelledRows, corrected_mean, corrected_win_probabilities
from voirdire.text import counted

# The interval's whole width, so ±0.05: about what tells apart systems that are a tenth of the scale apart.
WANTED_WIDTH = 0.10
FEWEST_ROWS = 10
FEWEST_ITEMS = 3

_LABELLED = pl.col("label").is_not_null()


@dataclass
class Correction(Section):
    """The section on corrected scores, with what the other parts of the finding need from it."""

    # Which labels to add. It is empty where more labels would not help.
    label_request: str = ""
    # By system, the score from the labels alone.
    label_scores: dict[str, float] = field(default_factory=dict)


def correction(ranking: Ranking, width: float, seed: int) -> Correction:
    """Correct each system's score, and say how many more labels give intervals of that `width`."""
    data = ranking.data
    if data.rows["label"].null_count() == data.rows.height:
        return Correction(
            label_request="These are the judge's scores: label a random sample of rows to correct them for "
            "its errors."
        )
    rows = _shares(data)
    found, refusal = _bradley_terry(rows, data.names, seed) if ranking.model else _means(rows, data)
    section = Correction(notes=[refusal] if refusal else [])
    labelled = dict(_by_side(rows, ranking.model is not None)["system"].value_counts().iter_rows())
    for s in ranking.order:
        if s != data.anchor:
            section.metrics += _metrics(found.get(s), labelled.get(s, 0), width, {"system": data.names[s]})
    if not ranking.model:
        if data.method == "head_to_head":
            rows = rows.filter(pl.col("system") != data.names.index(str(data.baseline)))
        whole = corrected_mean(_arrays(rows)) if _enough(rows) else None
        # Among several systems, the labels that the pooled score needs would read as all that are needed.
        several = rows["system"].n_unique() > 1
        pooled = _metrics(whole, rows["label"].count(), width, {})
        section.metrics += [metric for metric in pooled if not (several and metric.name == "more_labels")]
    if found:
        alone = {data.names[s]: each.labels_alone.value for s, each in found.items()}
        section.label_scores = {name: x for name, x in alone.items() if x is not None and math.isfinite(x)}
        section.notes.append(_assumption(data.rows))
        section.figures.append(_figure(ranking, found, width))
        section.columns["corrected"] = [
            found[s].score.value if s in found else None for s in range(len(data.names))
        ]
    if rows["label"].null_count():
        shared = data.method in ("head_to_head", "bradley_terry")
        section.label_request = _label_request(found, width, bool(refusal), shared, section.notes)
    return section


def _shares(data: RankingData) -> pl.DataFrame:
    """A row per case and system, with its share of its response's or pair's score."""
    rows = data.rows
    if data.is_pairs:
        # A label speaks of the pair, so it counts once however many orders were judged.
        rows = (
            rows.group_by("case", "system", maintain_order=True)
            .agg(
                pl.exclude("value", "games").first(),
                value=(pl.col("value") * pl.col("games")).mean() / pl.col("games").mean(),
                games=pl.col("games").mean(),
            )
            .with_columns(pl.col("games", "label_games").fill_null(1))
        )
    possible = pl.col("weight").clip(lower_bound=0).sum().over("unit", "system")
    # Beside labels with a known chance, one that has none stands for its own row only.
    rows = rows.with_columns(pl.col("label_probability").fill_null(1), share=pl.col("weight") / possible)
    return rows.filter(pl.col("share").is_finite(), pl.col("share") != 0)


def _arrays(rows: pl.DataFrame) -> LabelledRows:
    columns = ["share", "value", "label", "label_probability", "games", "label_games"]
    return LabelledRows(
        int_column(rows, "cluster"), *(rows[c].to_numpy() for c in columns if c in rows.columns)
    )


def _enough(rows: pl.DataFrame) -> bool:
    labelled = rows.select(pl.col("cluster").filter(_LABELLED)).to_series()
    return labelled.len() >= FEWEST_ROWS and labelled.n_unique() >= FEWEST_ITEMS


def _by_side(rows: pl.DataFrame, both_sides: bool) -> pl.DataFrame:
    sides = ["system", "versus"] if both_sides else ["system"]
    return pl.concat([rows.filter(_LABELLED).select("cluster", "label", system=side) for side in sides])


def _too_few(names: list[str]) -> str:
    return (
        f"{and_list(names)}: a system needs {FEWEST_ROWS} labelled rows on at least {FEWEST_ITEMS} items, "
        f"and {'it has' if len(names) == 1 else 'these have'} fewer."
    )


def _means(rows: pl.DataFrame, data: RankingData) -> tuple[dict[int, CorrectedScore], str]:
    parts = rows.partition_by("system", as_dict=True)
    found = {system: corrected_mean(_arrays(part)) for (system,), part in parts.items() if _enough(part)}
    short = [name for s, name in enumerate(data.names) if s not in found and s != data.anchor]
    return found, f"No corrected score for {_too_few(short)}" if short else ""


def _bradley_terry(rows: pl.DataFrame, names: list[str], seed: int) -> tuple[dict[int, CorrectedScore], str]:
    parts = _by_side(rows, True).partition_by("system", as_dict=True)
    short = [name for s, name in enumerate(names) if (s,) not in parts or not _enough(parts[s,])]
    if short:
        reason = f"Too few labels for {_too_few(short)}"
        return {}, f"No corrected scores, since each depends on all systems. {reason}"
    if not is_connected(rows.filter(_LABELLED), len(names)):
        return {}, "No corrected scores: the labelled pairs do not link every system to the rest."
    found = corrected_win_probabilities(_arrays(rows), *game_sides(rows), len(names), seed)
    return dict(enumerate(found)), ""


def _metrics(
    found: CorrectedScore | None, labelled: int, width: float, where: dict[str, str]
) -> list[Metric]:
    if found is None:
        return [Metric(name="corrected_score", value=None, n=labelled, where=where)]
    return [
        Metric.of("corrected_score", found.score, where),
        Metric.of("label_score", found.labels_alone, where),
        Metric(name="more_labels", value=found.variance.more_labels(width), n=labelled, where=where),
    ]


def _assumption(rows: pl.DataFrame) -> str:
    labelled = rows.filter(_LABELLED)
    if labelled.height == rows.height:
        return "Every scored row has a label, so the corrected score is the labels' own."
    unknown = labelled.filter(pl.col("label_probability").is_null())["case"].n_unique()
    how = ", with the chances in label_probability" if labelled["label_probability"].count() else ""
    mixed = f" The {unknown:,} without one stand for their own rows only." if how and unknown else ""
    return (
        f"Corrected scores assume that the {labelled['case'].n_unique():,} labelled rows were picked at "
        f"random{how}. If they were picked for looking hard or wrong, the correction is biased.{mixed}"
    )


def _figure(ranking: Ranking, found: dict[int, CorrectedScore], width: float) -> Intervals:
    def row(system: int) -> Interval:
        score, more = found[system].score, found[system].variance.more_labels(width)
        details: dict[str, str | int | float | None] = {
            "judge": ranking.scores[system].value,
            "labels alone": with_interval(found[system].labels_alone),
            "labelled rows": score.n,
            f"more labels for ±{width / 2:g}": "needs more items" if more is None else f"{more:,}",
        }
        return interval_row(ranking.names[system], score, details=details)

    return Intervals(
        title="Scores corrected by the labels",
        caption="What the labels would have said on all the data, in the order of the judge's ranking.",
        axis="corrected score",
        rows=[row(system) for system in ranking.order if system in found],
    )


def _label_request(
    found: dict[int, CorrectedScore], width: float, refused: bool, shared: bool, notes: list[str]
) -> str:
    """Say how many labels to add. A width that no labels can reach is not advice, and goes to `notes`."""
    if refused:
        return f"Label at least {FEWEST_ROWS} random rows of each system, to correct its score."
    variances = [each.variance for each in found.values()]
    narrowest = max(2 * float(variance.margin(variance.rows)) for variance in variances)
    if narrowest > width:
        notes.append(
            f"Even with every row labelled, a corrected score would have about ±{narrowest / 2:.3f}: "
            f"±{width / 2:g} takes more items."
        )
        # The last of the width takes most of the labels, so the count is for an aim somewhat short of it.
        width = math.ceil(narrowest * 1.25 * 50) / 50
    total = sum(variance.more_labels(width) or 0 for variance in variances)
    # Head to head or among several, a labelled pair serves both of its systems.
    about = counted(rounded_up(total / 2 if shared else total), "more random label") if total else ""
    return about and f"About {about} would bring every corrected score to ±{width / 2:g}."
