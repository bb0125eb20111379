"""Scores corrected by the labels (PPI++): what the labels would have given on all the data."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from voirdire.checks.builders import rounded_up
from voirdire.checks.ranking.leaderboard import (
    Section,
    and_list,
    leaderboard,
    order_metrics,
    separability,
    with_interval,
)
from voirdire.checks.ranking.picking import pooled, rebalanced
from voirdire.checks.ranking.scores import Ranking, RankingData, Standings, game_sides, is_connected
from voirdire.checks.responses import int_column
from voirdire.findings import Interval, Intervals, Metric
from voirdire.stats.estimate import Estimate
from voirdire.stats.ppi import (
    FEWEST_ITEMS,
    CorrectedScore,
    LabelledRows,
    corrected_differences,
    corrected_mean,
    corrected_mean_differences,
    corrected_win_probabilities,
)
from voirdire.stats.ranking import Differences
from voirdire.table.indexing import is_ascending
from voirdire.table.scoring import possible_weight
from voirdire.text import counted

# The interval's whole width, so ±0.05: about what tells apart systems that are a tenth of the scale apart.
WANTED_WIDTH = 0.10
FEWEST_ROWS = 10

_LABELLED = pl.col("label").is_not_null()


@dataclass
class Correction(Section):
    """The section on corrected scores, with what the other parts of the finding need from it."""

    # Which labels to add. It is empty where more labels would not help.
    label_request: str = ""
    # By system, the score from the labels alone.
    label_scores: dict[str, float] = field(default_factory=dict)
    # The systems that have a corrected score.
    standings: Standings | None = None
    # Whether those are enough of the systems for the finding to lead with them.
    leads: bool = False


def correction(ranking: Ranking, width: float, seed: int) -> Correction:
    """Correct the scores and their order, and say how many more labels give intervals of that `width`."""
    data = ranking.data
    if data.rows["label"].null_count() == data.rows.height:
        return Correction(
            label_request="These are the judge's scores: label a random sample of rows to correct them for "
            "its errors."
        )
    picking = rebalanced(score_shares(data), data)
    rows = picking.rows
    section = Correction(notes=picking.notes, warning=picking.warning)
    estimate = _bradley_terry if ranking.model else _means
    found, differences, refusal = estimate(rows, data, picking.uncorrectable, seed)
    section.notes += [refusal] if refusal else []
    labelled = dict(_by_side(rows, data).filter(_LABELLED)["system"].value_counts().iter_rows())
    for s in ranking.order:
        if s != data.anchor:
            section.metrics += _metrics(found.get(s), labelled.get(s, 0), width, {"system": data.names[s]})
    if not ranking.model:
        section.metrics += _whole(rows, data, width, possible=not picking.uncorrectable)
    if differences is not None:
        alone = {data.names[s]: each.labels_alone.value for s, each in found.items()}
        section.label_scores = {name: x for name, x in alone.items() if x is not None and math.isfinite(x)}
        section.notes += [] if picking.warning else [_assumption(data.rows)]
        _add_standings(section, ranking, found, differences, width)
    if picking.warning:
        section.label_request = (
            "Label a random sample of rows, or give each label's chance in label_probability."
        )
    elif rows["label"].null_count():
        shared = data.method in ("head_to_head", "bradley_terry")
        section.label_request = _label_request(found, width, bool(refusal), shared, section.notes)
    return section


def _whole(rows: pl.DataFrame, data: RankingData, width: float, *, possible: bool) -> list[Metric]:
    """Return the metrics of the whole score."""
    if data.method == "head_to_head":
        rows = rows.filter(pl.col("system") != data.names.index(str(data.baseline)))
    weighted = pooled(rows) if possible and has_enough_labels(rows) else None
    whole = None if weighted is None else corrected_mean(labelled_rows(weighted))
    # Among several systems, the labels that the pooled score needs would read as all that are needed.
    several = rows["system"].n_unique() > 1
    metrics = _metrics(whole, rows["label"].count(), width, {})
    return [metric for metric in metrics if not (several and metric.name == "more_labels")]


def _add_standings(
    section: Correction,
    ranking: Ranking,
    found: dict[int, CorrectedScore],
    differences: Differences,
    width: float,
) -> None:
    data = ranking.data
    systems, scores = list(found), [each.score for each in found.values()]
    if data.anchor is not None:
        systems, scores = [*systems, data.anchor], [*scores, Estimate(0.5)]
        differences = _with_baseline(differences, list(found.values()))
    standings = section.standings = Standings([data.names[s] for s in systems], scores, differences)
    section.leads = len(systems) >= min(2, len(data.names)) and 2 * len(systems) >= len(data.names)
    if len(systems) > 1:
        section.metrics += [separability(standings, "corrected_"), *order_metrics(standings, "corrected_")]
    section.columns["corrected"] = [
        found[s].score.value if s in found else None for s in range(len(data.names))
    ]
    section.figures.append(_figure(ranking, standings, systems, found, width))


def _with_baseline(among: Differences, scores: list[CorrectedScore]) -> Differences:
    """Add a last system whose score is a half by definition, so that a lead over it is as sure as a score."""
    lead = np.array([score.score.value for score in scores], dtype=np.float64) - 0.5
    error = np.array([float(score.variance.error(score.variance.labelled)) for score in scores])
    matrices = [np.pad(matrix, (0, 1)) for matrix in (among.lead, among.error, among.items)]
    for matrix, own, sign in zip(matrices, (lead, error, np.diag(among.items)), (-1, 1, 1), strict=True):
        matrix[:-1, -1], matrix[-1, :-1] = own, sign * own
    return replace(among, lead=matrices[0], error=matrices[1], items=matrices[2])


def score_shares(data: RankingData) -> pl.DataFrame:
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
    possible = pl.col("possible")
    if not is_ascending(rows["unit"]):
        possible = possible.sum().over("unit", "system")
    rows = rows.with_columns(possible=possible_weight())
    # Beside labels with a known chance, one that has none stands for its own row only.
    rows = rows.with_columns(pl.col("label_probability").fill_null(1), share=pl.col("weight") / possible)
    return rows.filter(pl.col("share").is_finite(), pl.col("share") != 0).drop("possible")


def labelled_rows(rows: pl.DataFrame) -> LabelledRows:
    columns = ["share", "value", "label", "label_probability", "games", "label_games"]
    return LabelledRows(
        int_column(rows, "cluster"), *(rows[c].to_numpy() for c in columns if c in rows.columns)
    )


def has_enough_labels(rows: pl.DataFrame) -> bool:
    labelled = rows.select(pl.col("cluster").filter(_LABELLED)).to_series()
    return labelled.len() >= min(FEWEST_ROWS, rows.height) and labelled.n_unique() >= FEWEST_ITEMS


def _by_side(rows: pl.DataFrame, data: RankingData) -> pl.DataFrame:
    return pl.concat([rows.select("cluster", "label", system=side) for side in data.sides])


def _too_few(names: list[str]) -> str:
    return (
        f"{and_list(names)}: a system needs {FEWEST_ROWS} labelled rows on at least {FEWEST_ITEMS} items, "
        f"and {'it has' if len(names) == 1 else 'these have'} fewer."
    )


# By system, the corrected scores; their differences, in that order; and why labels are too few for the rest.
_Estimates = tuple[dict[int, CorrectedScore], Differences | None, str]


def _means(rows: pl.DataFrame, data: RankingData, uncorrectable: set[int], seed: int) -> _Estimates:
    parts = sorted(rows.partition_by("system", as_dict=True).items())
    enough = {system: labelled_rows(part) for (system,), part in parts if has_enough_labels(part)}
    short = [name for s, name in enumerate(data.names) if s not in enough and s != data.anchor]
    refusal = f"No corrected score for {_too_few(short)}" if short else ""
    found = {system: corrected_mean(own) for system, own in enough.items() if system not in uncorrectable}
    if not found:
        return {}, None, refusal
    scores = list(found.values())
    differences = corrected_mean_differences([enough[system] for system in found], scores)
    if data.method == "head_to_head":
        # What one gains the other loses, also by an error that the labels miss.
        model = scores[0].variance
        differences = replace(
            differences, error=np.full_like(differences.error, 2 * model.error(model.labelled))
        )
    return found, differences, refusal


def _bradley_terry(rows: pl.DataFrame, data: RankingData, uncorrectable: set[int], seed: int) -> _Estimates:
    names, parts = data.names, _by_side(rows, data).partition_by("system", as_dict=True)
    short = [name for s, name in enumerate(names) if (s,) not in parts or not has_enough_labels(parts[s,])]
    if short:
        reason = f"Too few labels for {_too_few(short)}"
        return {}, None, f"No corrected scores, since each depends on all systems. {reason}"
    if not is_connected(rows.filter(_LABELLED), len(names)):
        return {}, None, "No corrected scores: the labelled pairs do not link every system to the rest."
    if uncorrectable:
        return {}, None, ""
    found = corrected_win_probabilities(labelled_rows(rows), *game_sides(rows), len(names), seed)
    return dict(enumerate(found)), corrected_differences(found), ""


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


def _figure(
    ranking: Ranking, standings: Standings, systems: list[int], found: dict[int, CorrectedScore], width: float
) -> Intervals:
    """The corrected leaderboard of `systems`, and below it the others with the judge's score alone."""

    def more_labels(own: CorrectedScore) -> str:
        more = own.variance.more_labels(width)
        return "needs more items" if more is None else f"{more:,}"

    corrected = [found.get(s) for s in systems]
    columns: dict[str, list[str | float | None]] = {
        "judge's rank": [int(ranking.ranks[s]) for s in systems],
        "labels alone": [with_interval(own.labels_alone) if own else None for own in corrected],
        "labelled rows": [own.score.n if own else None for own in corrected],
        f"more labels for ±{width / 2:g}": [more_labels(own) if own else None for own in corrected],
    }
    judged = {"judge": [ranking.scores[s].value for s in systems]}
    figure = leaderboard(standings, ranking.data, columns, "Scores corrected by the labels", judged)
    figure.axis = "corrected score"
    figure.caption = f"What the labels would have said on all the data. {figure.caption}".strip()
    figure.rows += [
        Interval(
            label=ranking.names[s],
            value=None,
            group="Not corrected",
            details={"judge": ranking.scores[s].value, "judge's rank": int(ranking.ranks[s])},
        )
        for s in ranking.order
        if s not in systems
    ]
    return figure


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
