"""How far the verdicts that are missing could move each score."""

import numpy as np
import polars as pl

from voirdire.checks.ranking.contest import Contest, codes
from voirdire.checks.ranking.section import Section, listed
from voirdire.checks.ranking.standing import Standing
from voirdire.findings import Metric
from voirdire.stats.bradley_terry import BradleyTerry, win_chances
from voirdire.stats.estimate import Floats
from voirdire.stats.paired_means import means
from voirdire.stats.ranks import TIED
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
