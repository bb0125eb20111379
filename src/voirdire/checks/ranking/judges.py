"""Does the conclusion depend on the judge? Its ranking beside the other judges' and the labels'."""

import math
from collections.abc import Mapping

import numpy as np

from voirdire.checks.ranking.correction import Correction
from voirdire.checks.ranking.leaderboard import Section, and_list
from voirdire.checks.ranking.scores import Ranking, Standings
from voirdire.findings import Listing, Metric
from voirdire.stats.estimate import Bools
from voirdire.stats.ranking import TIED, competition_ranks, kendall_tau
from voirdire.stats.resampling import t_margin
from voirdire.text import clipped, counted

# With one system, judges whose scores are closer than this come to the same conclusion.
_NOTABLE_GAP = 0.05


def compare_judges(judge: str, rankings: Mapping[str, Ranking], corrected: Correction) -> Section:
    """Compare the judge's ranking with each other judge's on this scale, and with that of the labels."""
    own = rankings[judge]
    others = {
        name: dict(zip(other.names, other.points.tolist(), strict=True))
        for name, other in rankings.items()
        if name != judge
    }
    others["the labels" if "labels" in rankings else "labels"] = dict(corrected.label_scores)
    section, columns = Section(), {}
    for name, scores in others.items():
        shared = [s for s in own.order if own.names[s] in scores]
        if len(shared) < 2:
            continue
        mine, theirs = own.points[shared].round(9), np.array([scores[own.names[s]] for s in shared]).round(9)
        tau = kendall_tau(mine, theirs)
        shift = int(np.abs(competition_ranks(mine) - competition_ranks(theirs)).max())
        swapped = int(((mine[:, None] > mine) & (theirs[:, None] < theirs)).sum())
        measured: dict[str, float] = {"rank_correlation": round(tau, 12), "largest_rank_shift": shift}
        note = (
            f"Against {name if name in rankings else 'the labels alone'}, {swapped:,} of "
            f"{counted(math.comb(len(shared), 2), 'pair')} of systems change order"
        )
        if name in rankings:
            names, other = [own.names[s] for s in shared], rankings[name]
            opposed = own.ahead[own.grid(names)] & other.ahead[other.grid(names)].T
            measured["clear_reversals"] = int(opposed.sum())
            note += f", {measured['clear_reversals']:,} of them beyond chance"
        if swapped:
            section.notes.append(f"{note}; a system moves by up to {counted(shift, 'place')}.")
        section.metrics += [
            Metric(name=metric, value=value, n=len(shared), where={"versus": name})
            for metric, value in measured.items()
        ]
        ranks = dict(zip(scores, competition_ranks(np.array(list(scores.values()))).tolist(), strict=True))
        columns[name] = [ranks.get(system) for system in own.names]
    if dependence := _dependence(judge, rankings, section):
        section.warning = f"{'Uncorrected, the' if corrected.leads else 'The'} {dependence}."
        section.advice = "" if corrected.leads else "Do not report one judge's result alone."
    if columns:
        section.figures.append(
            Listing(
                title="Rank by judge",
                caption="Each ranks the systems that it scored. A few labels give a noisy order.",
                columns=["system", judge, *columns],
                rows=[
                    [own.names[s], int(own.ranks[s]), *(c[s] for c in columns.values())] for s in own.order
                ],
            )
        )
    return section


def contested(one: Standings, other: Standings, names: list[str]) -> Bools:
    """Where, among `names`, `one` has the row clearly ahead of the column and `other` contradicts that.

    To contradict is more than to be unsure: `other` has no lead at all, or an unclear one whose interval
    lies wholly below that of `one`.
    """
    mine, theirs = one.grid(names), other.grid(names)
    lead, lesser = one.differences.lead[mine], other.differences.lead[theirs]
    margins = sum(
        t_margin(each.differences.error[index], each.differences.items[index])
        for each, index in ((one, mine), (other, theirs))
    )
    return np.asarray(one.ahead[mine] & ~other.ahead[theirs] & ((lesser <= TIED) | (lead - lesser > margins)))


def _dependence(judge: str, rankings: Mapping[str, Ranking], section: Section) -> str:
    """Count the pairs on which each other judge comes to another conclusion, and word the highest."""
    own, disputes = rankings[judge], []
    for name, other in rankings.items():
        names = [own.names[s] for s in own.order if own.names[s] in other.names]
        if name == judge or len(names) < 2:
            continue
        mine, theirs = contested(own, other, names), contested(other, own, names)
        count, pairs = int(np.triu(mine | mine.T | theirs | theirs.T).sum()), math.comb(len(names), 2)
        section.metrics.append(Metric(name="contested_pairs", value=count, n=pairs, where={"versus": name}))
        for found, sure, unsure in ((mine, judge, name), (theirs, name, judge)):
            if found.any():
                a, b = min(np.argwhere(found).tolist(), key=sorted)
                against = rankings[unsure]
                reversed_ = against.outscores[against.grid([names[b], names[a]])][0, 1]
                doubt = f"scores {names[b]} higher" if reversed_ else "cannot tell them apart"
                claim = (
                    f"{clipped(sure, 40)} has {names[a]} clearly ahead of {names[b]}, "
                    f"and {clipped(unsure, 40)} {doubt}"
                )
                disputes.append((sorted((a, b)), not reversed_, claim, name))
    if disputes:
        differing = and_list(list(dict.fromkeys(name for *_, name in disputes)))
        section.notes.append(
            f"On some pair of systems, {judge} comes to another conclusion than {differing}."
        )
        return f"order depends on the judge: {min(disputes)[2]}"
    return _other_level(own, rankings) if len(own.names) == 1 else ""


def _other_level(own: Ranking, rankings: Mapping[str, Ranking]) -> str:
    """With one system the score is the conclusion, so name the judge whose score is clearly farthest."""
    (mine,) = own.scores
    apart = [
        (abs(other.points[0] - own.points[0]), name, other.points[0])
        for name, other in rankings.items()
        if other.names == own.names
        if any(
            a.high is not None and b.low is not None and a.high < b.low
            for a, b in ((mine, other.scores[0]), (other.scores[0], mine))
        )
    ]
    gap, name, score = max(apart, default=(0.0, "", 0.0))
    if gap < _NOTABLE_GAP:
        return ""
    return f"score depends on the judge: {clipped(name, 40)} gives {score:z.3f}"
