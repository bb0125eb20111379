"""Choosing a set-up on one part of the items, and measuring the choice on the rest."""

from dataclasses import dataclass, field

import polars as pl

from voirdire.commands.scorecard import Scorecard
from voirdire.commands.tune.setups import Field, common_unit
from voirdire.stats import racing
from voirdire.stats.estimate import Estimate

# A set-up is cheaper at this share of another's cost, or less.
_CHEAPER = 0.8
# A lead that may be chance is not worth this many times today's cost.
_DEARER = 2.0
# The finalists take turns on this many held-out items, so that a run cut short can still compare them.
_TURN = 40


@dataclass
class Outcome:
    """`choosing` holds each set-up's score on the items that it reached. Only finalists are `held_out`."""

    today: str
    choosing: dict[str, Estimate] = field(default_factory=dict)
    leader: str | None = None  # the best of the other set-ups
    led: bool = False  # whether it was ahead of today's while choosing
    cheap: str | None = None
    held_out: dict[str, Estimate] = field(default_factory=dict)
    gains: dict[str, Estimate] = field(default_factory=dict)
    missing: dict[str, int] = field(default_factory=dict)  # null verdicts on the held-out items
    unit: str = "calls"
    costs: dict[str, float] = field(default_factory=dict)  # for 1,000 verdicts

    @property
    def gain(self) -> Estimate:
        return self.gains.get(self.leader or "", Estimate(None))

    @property
    def proven(self) -> bool:
        return (self.gain.low or 0) > 0

    @property
    def winner(self) -> str:
        """The leader if it is really better, or was ahead on both parts at a like cost. Else today's."""
        if self.leader is None or (self.gain.value or 0) <= 0:
            return self.today
        alike = self.costs[self.leader] < _DEARER * self.costs[self.today]
        return self.leader if self.proven or (self.led and alike) else self.today


def contest(
    setups: Field, card: Scorecard, choosing: list[str], held_out: list[str], enough: float
) -> Outcome:
    outcome = Outcome(setups.names[0])
    if _race(setups, card, choosing, enough, outcome):
        _hold_out(setups, card, held_out, outcome)
    _price(setups, outcome)
    return outcome


def _race(setups: Field, card: Scorecard, items: list[str], enough: float, outcome: Outcome) -> bool:
    """Fill in the choosing part, and say whether it was finished."""

    def scored(names: list[str], part: Scorecard) -> bool:
        for name in names:
            verdicts = setups.verdicts(name, part.rows["case"])
            if verdicts is None:
                return False
            outcome.choosing[name] = part.accuracy(verdicts)
        _price(setups, outcome)
        return True

    def scores(names: list[str]) -> dict[str, float | None]:
        # Cheapest first, so that a tie goes to the cheaper.
        return {name: outcome.choosing[name].value for name in sorted(names, key=outcome.costs.__getitem__)}

    running = list(setups.names)
    ends = [len(items)] if setups.free else racing.round_ends(len(items))
    for end in ends:
        part = card.on(items[:end])
        if not scored(running, part):
            return False
        if end == ends[0]:
            combined = setups.combinations(racing.ranked(scores(running)))
            if not scored(combined, part):
                return False
            running += [name for name in combined if not setups.redundant(name)]
        best = racing.ranked(scores(running))
        others = [name for name in best if name != outcome.today]
        cheap = _cheapest(outcome, others[:1], enough)
        running = list(dict.fromkeys([*racing.survivors(scores(running)), *filter(None, [cheap])]))
    outcome.leader, outcome.led, outcome.cheap = next(iter(others), None), best[0] != outcome.today, cheap
    return True


def _cheapest(outcome: Outcome, leader: list[str], enough: float) -> str | None:
    """The cheapest set-up that is surely accurate enough so far; failing that, the best that may be."""
    costs = outcome.costs
    limit = _CHEAPER * max(costs[name] for name in [outcome.today, *leader])
    fit = {
        name: s for name, s in outcome.choosing.items() if costs[name] <= limit and (s.value or -1) >= enough
    }
    sure = [name for name, score in fit.items() if (score.low or -1) >= enough]
    best_first = racing.ranked({name: fit[name].value for name in sure or fit})
    found = min(best_first, key=costs.__getitem__) if sure else next(iter(best_first), None)
    # Dearer than today's is no saving where today's is accurate enough itself.
    if found is None or (outcome.today in fit and costs[found] > _CHEAPER * costs[outcome.today]):
        return None
    return found


def _hold_out(setups: Field, card: Scorecard, items: list[str], outcome: Outcome) -> None:
    finalists = list(dict.fromkeys(filter(None, [outcome.today, outcome.leader, outcome.cheap])))
    verdicts: dict[str, pl.DataFrame] = {}
    reached: list[str] = []
    turn = len(items) if setups.free else _TURN
    for end in range(turn, len(items) + turn, turn):
        cases = card.on(items[:end]).rows["case"]
        found = {name: rows for name in finalists if (rows := setups.verdicts(name, cases)) is not None}
        if len(found) < len(finalists):
            break
        verdicts, reached = found, items[:end]
    part = card.on(reached)
    for name, rows in verdicts.items():
        outcome.held_out[name] = part.accuracy(rows)
        outcome.missing[name] = rows.join(part.rows, on="case", how="semi")["verdict"].null_count()
        if name != outcome.today:
            outcome.gains[name] = part.gain(verdicts[outcome.today], rows)


def _price(setups: Field, outcome: Outcome) -> None:
    costs = {name: setups.cost(name) for name in outcome.choosing}
    outcome.unit = common_unit(costs.values())
    outcome.costs = {name: 1000 * cost.amount(outcome.unit) for name, cost in costs.items()}
