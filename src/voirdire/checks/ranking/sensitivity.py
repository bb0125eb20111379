"""The scores by category, criterion and `--by` column, and where the order turns round."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl
from scipy import stats

from voirdire.checks.ranking.leaderboard import Section, listed, per_system
from voirdire.checks.ranking.scores import Contest, Standing, standing
from voirdire.checks.responses import codes, lengths
from voirdire.findings import Listing, Metric
from voirdire.stats.estimate import Estimate, Floats
from voirdire.stats.ranking import TIED, BradleyTerry, groups, means, places, win_chances
from voirdire.stats.regression import Outcomes, length_controlled
from voirdire.text import counted


def missing_bounds(standing: Standing) -> Section:
    contest, points = standing.contest, standing.points
    gaps = contest.rows.filter(pl.col("value").is_null())
    if gaps.is_empty():
        return Section()
    sides = ["system", "versus"] if standing.model else ["system"]
    missing = sum(np.bincount(codes(gaps, side), minlength=len(points)) for side in sides)
    low, high = (
        _refitted(contest, standing.model, won) if standing.model else _filled(contest, won)
        for won in (False, True)
    )
    low, high = np.minimum(low, points), np.maximum(high, points)
    metrics = [
        Metric(name="score_bounds", value=points[s], low=low[s], high=high[s], n=n, where={"system": name})
        for s, (name, n) in enumerate(zip(standing.names, np.asarray(missing).tolist(), strict=True))
    ]
    count = gaps.select("case", pl.selectors.by_name("order", require_all=False)).n_unique()
    note = (
        f"The scores leave out {counted(count, 'missing verdict')}. At the extremes, a score could "
        f"move by up to {max((points - low).max(), (high - points).max()):.3f}"
    )
    open_pairs = np.argwhere(standing.outscores & (np.subtract.outer(low, high) < -TIED))
    if len(open_pairs):
        pairs = listed([f"{standing.names[b]} could pass {standing.names[a]}" for a, b in open_pairs])
        note += f", and {pairs}"
    elif len(points) > 1:
        note += ", which would not change the order"
    cells = [f"{lo:z.3f} to {hi:z.3f}" if m.n else "" for lo, hi, m in zip(low, high, metrics, strict=True)]
    wide = (high - low).max() >= 0.005
    return Section(metrics, [note + "."], columns={"with missing verdicts": cells} if wide else {})


def _strongest() -> pl.Expr:
    """A missing game may have been a strong preference, if the judge ever gives one."""
    return pl.when(pl.col("games").max() > 1).then(3.0).otherwise(1.0)


def _filled(contest: Contest, won: bool) -> Floats:
    helps = (pl.col("weight") > 0) == won
    rows = contest.rows.with_columns(pl.col("value").fill_null(helps.cast(pl.Float64)))
    if contest.is_pairs:
        rows = rows.with_columns(pl.col("games").fill_null(_strongest()))
    return np.array([score.value for score in means(contest.on(rows).totals)], dtype=np.float64)


def _refitted(contest: Contest, model: BradleyTerry, won: bool) -> Floats:
    """Each system's score with its own missing games all won or all lost, and the others' left out."""
    share = pl.col("weight") / pl.col("weight").sum().over("unit", "order")
    gaps = contest.rows.with_columns(games=share * _strongest()).filter(pl.col("value").is_null())
    against = np.zeros((len(contest.names),) * 2)
    np.add.at(against, (codes(gaps, "system"), codes(gaps, "versus")), gaps["games"].to_numpy())
    against += against.T
    scores = win_chances(model.strengths)
    for system in np.flatnonzero(against.any(axis=1)):
        scores[system] = win_chances(model.with_more(int(system), against[system], won=won))[system]
    return scores


def length_control(standing: Standing) -> Section:
    contest = standing.contest
    if not contest.table.has("response_a" if contest.is_pairs else "response"):
        return Section()
    if not contest.is_pairs and len(contest.names) < 2:
        return Section()
    rows = (_longer_than_opponent if contest.is_pairs else _longer_than_rivals)(contest)
    if rows.height < contest.outcomes.height / 2:
        return Section(notes=["No length-controlled scores: under half of the responses have their text."])
    outcomes = Outcomes(
        codes(rows, "cluster"),
        codes(rows, "system"),
        (rows["won"] / rows["size"]).to_numpy(),
        rows["size"].to_numpy(),
        rows["longer"].to_numpy(),
        len(contest.names),
        codes(rows, "versus") if standing.model else None,
    )
    fit = length_controlled(outcomes, logistic=contest.is_pairs)
    if fit is None:
        return Section(notes=["No length-controlled scores: length hardly varies but from system to system."])
    if contest.anchor is not None:
        fit.scores[contest.anchor] = Estimate(0.5)
    moves = [(e.value - standing.points[s], s) for s, e in enumerate(fit.scores) if e.value is not None]
    move, mover = max(moves, key=lambda pair: round(abs(pair[0]), 9))
    note = (
        f"At equal length the score of {standing.names[mover]} would move most, by {move:+z.3f}. This also "
        "takes away whatever real merit comes with length; the verbosity check tests the judge itself."
    )
    return Section(
        [
            *per_system("length_controlled_score", contest.names, fit.scores),
            Metric.of("length_slope", fit.slope),
        ],
        [note],
        columns={"at equal length": [score.value for score in fit.scores]},
    )


def _longer_than_rivals(contest: Contest) -> pl.DataFrame:
    """In doublings of length, against the other responses to the item."""
    doublings = (lengths(contest.table, "response", contest.outcomes["unit"]) + 1).log(2)
    rows = contest.outcomes.with_columns(longer=doublings).drop_nulls("longer")
    return rows.with_columns(pl.col("longer") - pl.col("longer").mean().over("cluster"))


def _longer_than_opponent(contest: Contest) -> pl.DataFrame:
    """The difference in length over the sum, from -1 to 1."""
    rows, table = contest.outcomes, contest.table
    a, b = (lengths(table, f"response_{side}", rows["unit"]) for side in "ab")
    own = pl.Series(contest.names).gather(rows["system"])
    is_a = table.cases["system_a"].gather(rows["unit"]).fill_null("response_a") == own
    return rows.with_columns(longer=(a - b) / (a + b).clip(1) * (2 * is_a.cast(pl.Int8) - 1)).drop_nulls(
        "longer"
    )


LABELS = "labels"


def against_others(
    judge: str, standings: Mapping[str, Standing], label_scores: Mapping[str, float]
) -> Section:
    """`standings` holds every judge's on this scale; `label_scores` is by system, from the labels alone."""
    own = standings[judge]
    others = {
        name: dict(zip(other.names, other.points.tolist(), strict=True))
        for name, other in standings.items()
        if name != judge
    }
    others[LABELS if LABELS not in standings else "the labels"] = dict(label_scores)
    section, columns = Section(), {}
    for name, scores in others.items():
        shared = [s for s in own.order if own.names[s] in scores]
        if len(shared) < 2:
            continue
        mine, theirs = own.points[shared].round(9), np.array([scores[own.names[s]] for s in shared]).round(9)
        tau = float(stats.kendalltau(mine, theirs).statistic) if np.ptp(mine) and np.ptp(theirs) else math.nan
        shift = int(np.abs(places(mine) - places(theirs)).max())
        swapped = int(((mine[:, None] > mine) & (theirs[:, None] < theirs)).sum())
        measured: dict[str, float] = {"rank_correlation": round(tau, 12), "largest_rank_shift": shift}
        note = (
            f"Against {name if name in standings else 'the labels alone'}, {swapped:,} of "
            f"{counted(math.comb(len(shared), 2), 'pair')} of systems change order"
        )
        if name in standings:
            measured["clear_reversals"] = _clear_reversals(own, standings[name], shared)
            note += f", {measured['clear_reversals']:,} of them beyond chance"
        if swapped:
            section.notes.append(f"{note}; a system moves by up to {counted(shift, 'place')}.")
        section.metrics += [
            Metric(name=metric, value=value, n=len(shared), where={"versus": name})
            for metric, value in measured.items()
        ]
        columns[name] = dict(zip(scores, places(np.array(list(scores.values()))).tolist(), strict=True))
    if columns:
        section.figures.append(
            Listing(
                title="Rank by judge",
                caption="Each ranks the systems that it scored. A few labels give a noisy order.",
                columns=["system", judge, *columns],
                rows=[
                    [
                        own.names[s],
                        int(own.places[s]),
                        *(ranks.get(own.names[s]) for ranks in columns.values()),
                    ]
                    for s in own.order
                ],
            )
        )
    return section


def _clear_reversals(own: Standing, other: Standing, shared: list[int]) -> int:
    """The pairs that each of the two judges tells apart, in opposite directions."""
    theirs = [other.names.index(own.names[s]) for s in shared]
    return int((own.ahead[np.ix_(shared, shared)] & other.ahead[np.ix_(theirs, theirs)].T).sum())


MOST_SLICES = 12
_SLICE_DRAWS = 250


def by_slice(whole: Standing, by: Sequence[str], seed: int) -> Section:
    section, table = Section(), whole.contest.table
    for column in dict.fromkeys([*by, "category", "criterion"]):
        if table.has(column) and not column.startswith("system"):
            parts = {
                value: standing(part, seed, _SLICE_DRAWS)
                for value, part in _slices(whole.contest, column, column in by, section)
                if _can_rank(part)
            }
            if parts:
                _add_slices(whole, column, parts, section)
    return section


def _slices(contest: Contest, column: str, wanted: bool, section: Section) -> Iterator[tuple[str, Contest]]:
    # By criterion, those that are no part of the score are shown too, such as the overall verdict.
    rows = contest.verdicts if column == "criterion" else contest.rows
    values = contest.table.cases[column].gather(rows["case"]).alias("value")
    if column == "criterion" and not wanted and values.head(100_000).n_unique() > MOST_SLICES:
        return
    values = values.cast(pl.String)
    sizes = values.drop_nulls().value_counts().sort("count", "value", descending=[True, False])
    if sizes.height < 2:
        return
    if sizes.height > MOST_SLICES:
        section.notes.append(
            f"Scores by {column} cover its {MOST_SLICES} commonest of {sizes.height:,} values."
        )
    for value in sorted(sizes["value"].head(MOST_SLICES)):
        yield value, contest.on(rows.filter(values == value))


def _can_rank(part: Contest) -> bool:
    games = part.outcomes
    if part.method != "bradley_terry" or games.is_empty():
        return not games.is_empty()
    return not groups(codes(games, "system"), codes(games, "versus"), len(part.names)).any()


def _add_slices(whole: Standing, column: str, parts: dict[str, Standing], section: Section) -> None:
    names = whole.names
    section.metrics += [
        Metric.of("score", part.scores[s], {"system": names[s], column: value})
        for value, part in parts.items()
        for s in whole.order
        if part.scores[s].value is not None
    ]
    rows: list[list[str | int | float | None]] = [
        [names[s], *(part.scores[s].value for part in parts.values())] for s in whole.order
    ]
    section.figures.append(Listing(title=f"Scores by {column}", columns=["system", *parts], rows=rows))
    if len(names) < 2:
        return
    claims, turned = whole.differences.pairs * len(parts), []
    for value, part in parts.items():
        pairs = np.argwhere(part.differences.ahead(claims) & whole.outscores.T)
        section.metrics.append(
            Metric(name="reversals", value=len(pairs), n=whole.differences.pairs, where={column: value})
        )
        turned += [(part.differences.lead[a, b], f"{names[a]} beats {names[b]} on {value}") for a, b in pairs]
    if turned:
        largest = [text for _, text in sorted(turned, reverse=True)]
        section.notes.append(
            f"By {column}, the order clearly turns round {counted(len(turned), 'time')}: {listed(largest)}."
        )
