"""How the ranking moves from judge to judge, and against the labels."""

import math
from collections.abc import Mapping

import numpy as np
from scipy import stats

from voirdire.checks.ranking.section import Section
from voirdire.checks.ranking.standing import Standing
from voirdire.findings import Listing, Metric
from voirdire.stats.ranks import places
from voirdire.text import counted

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
