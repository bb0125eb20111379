"""Choosing a set-up on one part of the items, and measuring the choice on the rest."""

from dataclasses import dataclass, field

import polars as pl

from voirdire.commands.scorecard import Scorecard
from voirdire.commands.tune.setups import Setups, common_unit
from voirdire.stats import racing
from voirdire.stats.estimate import Estimate

# A set-up is cheaper at this share of another's cost, or less.
_CHEAPER_RATIO = 0.8
# A lead that may be chance is not worth this many times today's cost.
_MAX_COST_RATIO = 2.0
# The finalists take turns on this many held-out items, so that a run cut short can still compare them.
_CHUNK_ITEMS = 40


@dataclass
class SearchResult:
    """The scores and costs of the set-ups, by name.

    `choosing` holds each set-up's score on the choosing items that it reached. Only the finalists (today's,
    `leader` and `cheaper`) are in `held_out`, and `gains` holds their scores minus today's.
    """

    today: str
    choosing: dict[str, Estimate] = field(default_factory=dict)
    leader: str | None = None  # the best of the other set-ups
    led_while_choosing: bool = False  # whether it was ahead of today's while choosing
    cheaper: str | None = None
    held_out: dict[str, Estimate] = field(default_factory=dict)
    gains: dict[str, Estimate] = field(default_factory=dict)
    missing: dict[str, int] = field(default_factory=dict)  # null verdicts on the held-out items
    unit: str = "calls"
    costs: dict[str, float] = field(default_factory=dict)  # for 1,000 verdicts

    @property
    def gain(self) -> Estimate:
        return self.gains.get(self.leader or "", Estimate(None))

    @property
    def is_significant(self) -> bool:
        return (self.gain.low or 0) > 0

    @property
    def winner(self) -> str:
        """The leader if it is really better, or was ahead on both parts at a similar cost. Else today's."""
        if self.leader is None or (self.gain.value or 0) <= 0:
            return self.today
        alike = self.costs[self.leader] < _MAX_COST_RATIO * self.costs[self.today]
        return self.leader if self.is_significant or (self.led_while_choosing and alike) else self.today


def search_setups(
    setups: Setups, scorecard: Scorecard, choosing: list[str], held_out: list[str], threshold: float
) -> SearchResult:
    """Race the set-ups on the `choosing` items, then score the finalists on the `held_out` ones."""
    result = SearchResult(setups.names[0])
    if _race(setups, scorecard, choosing, threshold, result):
        _hold_out(setups, scorecard, held_out, result)
    _update_costs(setups, result)
    return result


def _race(
    setups: Setups, scorecard: Scorecard, items: list[str], threshold: float, result: SearchResult
) -> bool:
    """Score the set-ups on ever more items, dropping the worse half each round. False if cut short."""

    def score_all(names: list[str], part: Scorecard) -> bool:
        for name in names:
            verdicts = setups.verdicts(name, part.rows["case"])
            if verdicts is None:
                return False
            result.choosing[name] = part.accuracy(verdicts)
        _update_costs(setups, result)
        return True

    def scores(names: list[str]) -> dict[str, float | None]:
        # Cheapest first, so that a tie goes to the cheaper.
        return {name: result.choosing[name].value for name in sorted(names, key=result.costs.__getitem__)}

    running = list(setups.names)
    ends = [len(items)] if setups.is_free else racing.round_ends(len(items))
    for end in ends:
        part = scorecard.on_items(items[:end])
        if not score_all(running, part):
            return False
        if end == ends[0]:
            combined = setups.combinations(racing.ranked(scores(running)))
            if not score_all(combined, part):
                return False
            running += [name for name in combined if not setups.is_redundant(name)]
        best = racing.ranked(scores(running))
        others = [name for name in best if name != result.today]
        cheaper = _cheapest(result, others[:1], threshold)
        running = list(dict.fromkeys([*racing.survivors(scores(running)), *filter(None, [cheaper])]))
    result.leader, result.led_while_choosing, result.cheaper = (
        next(iter(others), None),
        best[0] != result.today,
        cheaper,
    )
    return True


def _cheapest(result: SearchResult, leader: list[str], threshold: float) -> str | None:
    """Return the cheapest set-up that is surely accurate enough so far, or else the best that may be."""
    costs = result.costs
    limit = _CHEAPER_RATIO * max(costs[name] for name in [result.today, *leader])
    adequate = {
        name: s
        for name, s in result.choosing.items()
        if costs[name] <= limit and (s.value or -1) >= threshold
    }
    sure = [name for name, score in adequate.items() if (score.low or -1) >= threshold]
    best_first = racing.ranked({name: adequate[name].value for name in sure or adequate})
    found = min(best_first, key=costs.__getitem__) if sure else next(iter(best_first), None)
    # Dearer than today's is no saving where today's is accurate enough itself.
    if found is None or (result.today in adequate and costs[found] > _CHEAPER_RATIO * costs[result.today]):
        return None
    return found


def _hold_out(setups: Setups, scorecard: Scorecard, items: list[str], result: SearchResult) -> None:
    finalists = list(dict.fromkeys(filter(None, [result.today, result.leader, result.cheaper])))
    verdicts: dict[str, pl.DataFrame] = {}
    reached: list[str] = []
    chunk = len(items) if setups.is_free else _CHUNK_ITEMS
    for end in range(chunk, len(items) + chunk, chunk):
        cases = scorecard.on_items(items[:end]).rows["case"]
        found = {name: rows for name in finalists if (rows := setups.verdicts(name, cases)) is not None}
        if len(found) < len(finalists):
            break
        verdicts, reached = found, items[:end]
    part = scorecard.on_items(reached)
    for name, rows in verdicts.items():
        result.held_out[name] = part.accuracy(rows)
        result.missing[name] = rows.join(part.rows, on="case", how="semi")["verdict"].null_count()
        if name != result.today:
            result.gains[name] = part.gain(verdicts[result.today], rows)


def _update_costs(setups: Setups, result: SearchResult) -> None:
    costs = {name: setups.cost(name) for name in result.choosing}
    result.unit = common_unit(costs.values())
    result.costs = {name: 1000 * cost.amount(result.unit) for name, cost in costs.items()}
