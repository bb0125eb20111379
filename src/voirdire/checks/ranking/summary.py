"""The ranking's summary and advice. Where the labels suffice, both speak of the corrected scores."""

import math
from collections.abc import Sequence

import numpy as np

from voirdire.checks.builders import rounded_up
from voirdire.checks.ranking.correction import Correction
from voirdire.checks.ranking.leaderboard import Section, and_list, detectable_gap, with_interval
from voirdire.checks.ranking.scores import NO_SYSTEM, Ranking, RankingData, Standings
from voirdire.stats.estimate import POWER_STRETCH
from voirdire.stats.resampling import t_margin
from voirdire.text import counted


def summary_of(main: Ranking, corrected: Correction, groups: int, sections: Sequence[Section]) -> str:
    """Say who leads, then where the judge alone says otherwise, and then the sections' warnings."""
    start = f"The systems form {groups:,} groups that never met; in the largest, " if groups > 1 else ""
    standings = corrected.standings
    if standings and corrected.leads:
        start += "corrected by the labels, " if start else "Corrected by the labels, "
        parts = [
            start + _standing(standings, main.data),
            _judge_alone(main, standings),
            _left_out(main, standings),
        ]
    else:
        lead = start + _standing(main, main.data)
        parts = [
            lead.replace("the", "The", 1) if main.names == [NO_SYSTEM] else lead,
            _uncorrected(main, corrected),
        ]
    return " ".join(filter(None, [*parts, *(section.warning for section in sections)]))


def _standing(standings: Standings, data: RankingData) -> str:
    best, names, items = standings.order[0], standings.names, counted(data.items, "item")
    name, score = names[best], with_interval(standings.scores[best])
    if len(names) == 1:
        if data.is_pairs:
            return f"{name} has a win rate of {score} against the baseline on {items}."
        return f"{'the responses score' if name == NO_SYSTEM else f'{name} scores'} {score} on {items}."
    if len(names) == 2:
        a, b = standings.order
        lead = with_interval(standings.differences.between(a, b))
        relation = "is ahead of" if standings.ahead[a, b] else "cannot be told apart from"
        if standings.significant_leads[b, a]:
            relation = "trails, on the items that both have,"
        return f"{name}, at {score}, {relation} {names[b]} on {items}: the difference is {lead}."
    top, tiers, pairs = (
        int((standings.tiers == 1).sum()),
        int(standings.tiers.max()),
        standings.differences.pairs,
    )
    singly = f"tested one at a time, {standings.separated_pairs:,} of {pairs:,} pairs differ"
    if tiers == 1:
        return f"{top:,} systems on {items} share one tier, headed by {name} at {score}; {singly}."
    lead = f"{name} leads with" if top == 1 else f"{top:,} share the top one, headed by {name} at"
    return f"{len(names):,} systems on {items} fall into {tiers:,} tiers, and {lead} {score}; {singly}."


def _judge_alone(main: Ranking, standings: Standings) -> str:
    """Say how the judge's own order differs from the corrected one."""
    if len(main.names) == 1:
        return f"The judge alone gives {with_interval(main.scores[0])}."
    names = [standings.names[s] for s in standings.order]
    judged, corrected = main.grid(names), standings.grid(names)
    swapped = main.outscores[judged] & standings.outscores[corrected].T
    refuted = swapped & standings.ahead[corrected].T
    if swapped.any():
        # The pair to name: one with the corrected leader, else a clear one, and the highest of those.
        points = main.points[judged[0].ravel()]
        a, b = min(
            np.argwhere(swapped).tolist(), key=lambda p: (p[1] > 0, not refuted[*p], p[1], -points[p[0]])
        )
        claim = f"it puts {names[a]} above {names[b]}, {points[a]:z.3f} against {points[b]:z.3f}"
        if len(names) > 2:
            clear = f"{refuted.sum():,} of them clearly" if refuted.any() else "none of them clearly"
            claim += (
                f". The labels turn round {swapped.sum():,} of {math.comb(len(names), 2):,} pairs, {clear}"
            )
        elif not refuted.any():
            claim += ", which the labels neither confirm nor rule out"
        return f"The judge alone gives another order: {claim}."
    unconfirmed = main.ahead[judged] & ~standings.ahead[corrected]
    if unconfirmed.any():
        a, b = min(np.argwhere(unconfirmed).tolist(), key=sorted)
        return f"The judge alone has {names[a]} clearly ahead of {names[b]}, which the labels do not confirm."
    return ""


def _left_out(main: Ranking, standings: Standings) -> str:
    others = [main.names[s] for s in main.order if main.names[s] not in standings.names]
    if not others:
        return ""
    first = f"; the judge alone puts {others[0]} first" if others[0] == main.names[main.order[0]] else ""
    return f"That leaves out {and_list(others)}, for want of labels{first}."


def _uncorrected(main: Ranking, corrected: Correction) -> str:
    """Where there are labels and the judge's scores lead all the same, say so."""
    if not main.data.rows["label"].count():
        return ""
    standings = corrected.standings
    if standings is None:
        return "That is by the judge alone" + (
            "." if corrected.warning else ": the labels are too few to correct it."
        )
    share = f"{len(standings.names):,} of the {len(main.names):,} systems"
    text = f"That is by the judge alone: the labels correct only {share}"
    refuted = np.argwhere(standings.ahead & main.outscores[main.grid(standings.names)].T)
    if len(refuted):
        a, b = refuted[0]
        text += f", and give another order, with {standings.names[a]} ahead of {standings.names[b]}"
    return f"{text}."


def advice_on(main: Ranking, corrected: Correction, groups: int, sections: Sequence[Section]) -> str:
    parts = ["Judge some pairs across the groups, to rank them together."] if groups > 1 else []
    parts += [section.advice for section in sections]
    leading = corrected.standings if corrected.standings and corrected.leads else main
    if leading is not main and (main.outscores[main.grid(leading.names)] & leading.ahead.T).any():
        parts.append("Report the corrected order, not the judge's.")
    if len(leading.names) > leading.tiers.max():
        # What a corrected difference lacks is labels as a rule, and those are counted apart.
        more = items_to_separate_best_two(leading) if leading is main or not corrected.label_request else ""
        gap = detectable_gap(leading)
        reach = f" This data can detect a gap of about {gap:.3f}." if gap else ""
        parts.append(f"Report tiers and rank ranges, not the bare order.{reach}{more}")
    return " ".join(filter(None, [*parts, corrected.label_request]))


def items_to_separate_best_two(standings: Standings) -> str:
    """About how many items tell the best two apart at 80% power, if their difference is the true one."""
    a, b = standings.order[:2]
    gap = standings.differences.between(a, b)
    if not gap.value or gap.low is None or gap.low > 0 or gap.value < 0:
        return ""
    # A few items have a far larger t than the many that it would take, so that of the answer is used.
    ratio = POWER_STRETCH * standings.differences.error[a, b] * gap.items**0.5 / gap.value
    items = float(t_margin(ratio, max(gap.items, (2 * ratio) ** 2, 10))) ** 2
    items = max(items, gap.items + 1)
    if items >= 1e5:
        return ""
    kind = "items" if isinstance(standings, Ranking) else "labelled items"
    return f" Telling the best two apart would take about {rounded_up(items):,} {kind}."
