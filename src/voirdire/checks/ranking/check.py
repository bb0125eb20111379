"""The ranking check: it gathers the sections into one finding, with a summary and advice."""

from collections import defaultdict
from collections.abc import Mapping

from voirdire.checks.builders import measured, skipped
from voirdire.checks.ranking.correction import WANTED_WIDTH, correction
from voirdire.checks.ranking.judges import compare_judges
from voirdire.checks.ranking.lacking import Lacking, lacking_criteria
from voirdire.checks.ranking.leaderboard import (
    Section,
    and_list,
    detectable_gap_section,
    leaderboard,
    rank_metrics,
    separability,
)
from voirdire.checks.ranking.scores import (
    MOST_GROUPS,
    NO_SYSTEM,
    ConnectedGroups,
    Ranking,
    connected_groups,
    rank_systems,
)
from voirdire.checks.ranking.sensitivity import by_slice, length_control, missing_bounds
from voirdire.checks.ranking.summary import advice_on, summary_of
from voirdire.checks.ranking.upsets import upsets_and_cycles
from voirdire.checks.responses import int_column, other_scales
from voirdire.checks.settings import Settings
from voirdire.errors import InputError
from voirdire.findings import Finding, Metric
from voirdire.spelling import option
from voirdire.stats.estimate import Estimate, drop_interval_if_one_item
from voirdire.stats.resampling import rate
from voirdire.table.scale import Scale
from voirdire.table.schema import RESPONSE_TEXTS
from voirdire.table.table import Table
from voirdire.text import counted

# Every pair of systems is compared, and more than this is likelier to be a column of ids than a leaderboard.
MOST_SYSTEMS = 1000


def ranking(table: Table, settings: Settings) -> list[Finding]:
    """Which differences does the data support?"""
    width = settings.thresholds.get("ranking", WANTED_WIDTH)
    if not 0 < width <= 1:
        raise InputError(
            f"the ranking threshold ({width:g}) is the wanted width of a corrected score's interval. "
            f"Give one above 0 and at most 1, as in {option('thresholds', {'ranking': 0.05})}."
        )
    groups = {key: connected_groups(table, *key) for key in table.judges_and_scales()}
    skips = {key: _skip(table, *key, found) for key, found in groups.items()}
    rankings: dict[Scale, dict[str, Ranking]] = defaultdict(dict)
    lacking: dict[tuple[str, Scale], Lacking] = {}
    for (judge, scale), found in groups.items():
        if not skips[judge, scale]:
            own = rank_systems(found.largest[0], settings.seed)
            lacking[judge, scale] = lacking_criteria(own, settings.seed)
            rankings[scale][judge] = lacking[judge, scale].fair_ranking or own
    return [
        skips[judge, scale] or _finding(judge, scale, rankings[scale], found, lacking[judge, scale], settings)
        for (judge, scale), found in groups.items()
    ]


def _skip(table: Table, judge: str, scale: Scale, groups: ConnectedGroups) -> Finding | None:
    """Return the finding that says why nothing can be ranked, if that is so."""
    advice = ""
    if groups.largest:
        if (systems := len(groups.largest[0].names)) <= MOST_SYSTEMS:
            return None
        missing = f"{systems:,} systems are more than the {MOST_SYSTEMS:,} that can be ranked."
        advice = f"If that column holds ids, name the right one with {option('columns', {'system': 'NAME'})}."
    elif scale.kind != "pair":
        missing = "No response has a usable verdict of positive weight on this scale, so none has a score."
    elif table.has("system_a") or table.has("system_b"):
        missing = "There is no usable verdict on a pair of two different systems."
    else:
        missing = "The pairs name no systems."
        advice = "To rank the sides, name what wrote them in the columns system_a and system_b."
    return skipped("ranking", judge, scale, missing, advice)


def _finding(
    judge: str,
    scale: Scale,
    rankings: Mapping[str, Ranking],
    groups: ConnectedGroups,
    lacking: Lacking,
    settings: Settings,
) -> Finding:
    main, seed = rankings[judge], settings.seed
    several = len(main.names) > 1
    corrected = correction(main, settings.thresholds.get("ranking", WANTED_WIDTH), seed)
    sections = [
        _headline(main, _whole_score(main, seed), scale),
        _unranked(groups, seed),
        rank_metrics(main),
        corrected,
        lacking,
        detectable_gap_section(corrected.standings if corrected.standings and corrected.leads else main),
        missing_bounds(main),
        length_control(main) if main.data.items > 1 else Section(),
        compare_judges(judge, rankings, corrected),
        upsets_and_cycles(main, seed) if several and main.data.items > 1 else Section(),
        by_slice(main, settings.by, seed),
    ]
    columns = {name: cells for part in sections for name, cells in part.columns.items()}
    figures = [
        leaderboard(main, main.data, columns),
        *(figure for part in sections for figure in part.figures),
    ]
    if corrected.leads:
        figures[0].title = "Leaderboard by the judge alone"
        figures.sort(key=lambda figure: figure is not corrected.figures[0])
        figures[0].title = "Leaderboard"
    metrics = [metric for part in sections for metric in part.metrics]
    if main.names == [NO_SYSTEM]:
        metrics = _without_system(metrics)
    headline = "separability" if several else "score"
    if corrected.leads and any(
        m.name == f"corrected_{headline}" and not m.where and m.value is not None for m in metrics
    ):
        headline = f"corrected_{headline}"
    can_label = any(main.data.table.has(column) for column in RESPONSE_TEXTS)
    return Finding(
        **measured("ranking", judge, scale, headline),
        summary=summary_of(main, corrected, groups.count, sections),
        advice=advice_on(main, corrected, groups.count, sections),
        next_step=settings.next_step("label") if corrected.label_request and can_label else None,
        notes=[note for part in sections for note in part.notes],
        metrics=metrics,
        figures=figures,
    )


def _without_system(metrics: list[Metric]) -> list[Metric]:
    """Drop `system` from the metrics of data that names none, so that they describe the whole."""
    kept: dict[tuple[str, ...], Metric] = {}
    for metric in metrics:
        where = {key: value for key, value in metric.where.items() if key != "system"}
        if metric.name not in ("rank", "tier"):
            kept.setdefault(
                (metric.name, *where, *where.values()), metric.model_copy(update={"where": where})
            )
    return list(kept.values())


def _whole_score(main: Ranking, seed: int) -> Estimate:
    """The mean over all responses, or the challengers' win rate. Among many it is half by construction."""
    data = main.data
    if main.model:
        return Estimate(None)
    challengers = [s for s, name in enumerate(main.names) if name != data.baseline]
    if len(challengers) == 1:
        return main.scores[challengers[0]]
    rows = data.outcomes
    value, size = (rows["won"] / rows["size"]).to_numpy(), rows["size"].to_numpy()
    return drop_interval_if_one_item(rate(value, int_column(rows, "cluster"), weights=size, seed=seed))


def _headline(main: Ranking, whole: Estimate, scale: Scale) -> Section:
    data, pairs = main.data, main.differences.pairs
    metrics = [separability(main), Metric.of("score", whole)]
    games = "A tie is half a win, a strong preference is three games, and each order is a game of its own."
    rescaled = f", with {scale} rescaled to 0 to 1" if scale.kind == "numeric" else ""
    source = "overall verdict" if data.rows["overall"].all() else "weight met over its positive weight"
    notes = {
        "rubric": f"A score is the mean of each response's {source}{rescaled}.",
        "baseline": f"A score is the win rate against {data.baseline}. {games}",
        "head_to_head": f"A score is a win rate; the whole score is that against {data.baseline}. {games}",
        "bradley_terry": f"A score is the mean chance of beating another system, by Bradley-Terry. {games}",
    }
    section = Section(metrics if pairs else metrics[::-1], [notes[data.method]])
    if mixed := other_scales(data.table, scale):
        section.notes.append(
            f"These scores use only the criteria on the scale {scale}. Those on {and_list(mixed)} are ranked "
            "apart, since scales are never pooled."
        )
    if data.items == 1:
        section.notes.append("One item says nothing of how items differ, so the scores have no intervals.")
    if not data.is_pairs and (lost := data.rows["unit"].n_unique() - data.outcomes.height):
        section.notes.append(
            f"Left out: {counted(lost, 'response')} with no usable verdict of positive weight."
        )
    return section


def _unranked(groups: ConnectedGroups, seed: int) -> Section:
    """Report the systems outside the main leaderboard: those with no score, and disconnected groups."""
    outside, unscored = groups.unlinked, groups.unscored
    section = Section(
        [
            Metric(name=metric, value=None, where={"system": name})
            for name in [*outside, *unscored][:MOST_SYSTEMS]
            for metric in ("score", "rank")
        ]
    )
    if unscored:
        section.notes.append(f"No score for {and_list(unscored)}: no usable verdict gives one.")
    if outside:
        shown = f"The {MOST_GROUPS} largest groups are" if groups.count > MOST_GROUPS else "Each group is"
        section.notes.append(
            f"The comparison graph is disconnected: no chain of games links {and_list(outside)} to the "
            f"largest group. {shown} ranked apart, and scores from two groups cannot be compared."
        )
    for number, data in enumerate(groups.largest[1:], start=2):
        own = rank_systems(data, seed)
        part = rank_metrics(own, group=str(number))
        section.metrics += part.metrics
        section.notes += part.notes
        section.figures.append(leaderboard(own, data, {}, f"Leaderboard of group {number}"))
    return section
