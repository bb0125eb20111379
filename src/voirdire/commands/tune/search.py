"""Choosing a set-up on one part of the items, and measuring the choice on the rest."""

from dataclasses import dataclass, field

import polars as pl

from voirdire.checks.builders import decide
from voirdire.commands.scorecard import Scorecard
from voirdire.commands.tune.costs import common_unit
from voirdire.commands.tune.fitting import FittedSetups
from voirdire.findings import Status
from voirdire.stats import sequential
from voirdire.stats.estimate import Estimate

# A set-up is cheaper at this share of another's cost, or less.
_CHEAPER_RATIO = 0.8
# A lead that may be chance is not worth this many times today's cost.
_MAX_COST_RATIO = 2.0
# The finalists take turns on this many held-out items, so that a run cut short can still compare them.
_CHUNK_ITEMS = 40


@dataclass
class Search:
    """A race among the set-ups, and its result: their scores and costs, by name.

    `choosing` holds each set-up's score on the choosing items that it reached. Only the finalists (today's,
    `leader` and `cheaper`) are in `held_out`, and `gains` holds their scores minus today's. `threshold` is
    the score that counts as accurate enough.
    """

    setups: FittedSetups
    scorecard: Scorecard
    threshold: float
    choosing_items: list[str]
    held_out_items: list[str]
    leader: str | None = None  # the best of the other set-ups
    cheaper: str | None = None
    choosing: dict[str, Estimate] = field(default_factory=dict)
    held_out: dict[str, Estimate] = field(default_factory=dict)
    gains: dict[str, Estimate] = field(default_factory=dict)
    missing: dict[str, int] = field(default_factory=dict)  # null verdicts on the held-out items
    unit: str = "calls"
    costs: dict[str, float] = field(default_factory=dict)  # in `unit`, for 1,000 verdicts
    _led_while_choosing: bool = False

    def run(self) -> None:
        """Race the set-ups on the choosing items, then score the finalists on the held-out ones."""
        if self._race(self.choosing_items):
            self._hold_out(self.held_out_items)
        self._update_costs()

    @property
    def today(self) -> str:
        return self.setups.names[0]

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
        return self.leader if self.is_significant or (self._led_while_choosing and alike) else self.today

    def status(self, name: str) -> Status:
        """Decide whether the set-up is accurate enough on the held-out items."""
        return decide(self.held_out.get(name, Estimate(None)), self.threshold, "above")

    def _race(self, items: list[str]) -> bool:
        """Score the set-ups on ever more items, dropping the worse half each round. False if cut short."""
        setups, running = self.setups, list(self.setups.names)
        ends = [len(items)] if setups.is_free else sequential.round_ends(len(items))
        for end in ends:
            part = self.scorecard.on_items(items[:end])
            if not self._score(running, part):
                return False
            if end == ends[0]:
                combined = setups.combinations(sequential.best_first(self._scores(running)))
                if not self._score(combined, part):
                    return False
                running += [name for name in combined if not setups.is_redundant(name)]
            best = sequential.best_first(self._scores(running))
            leader = next((name for name in best if name != self.today), None)
            cheaper = self._cheapest(leader or self.today)
            survivors = sequential.survivors(self._scores(running))
            running = list(dict.fromkeys(filter(None, [*survivors, cheaper])))
        self.leader, self.cheaper, self._led_while_choosing = leader, cheaper, best[0] != self.today
        return True

    def _score(self, names: list[str], part: Scorecard) -> bool:
        for name in names:
            verdicts = self.setups.trial(name, part)
            if verdicts is None:
                return False
            self.choosing[name] = part.accuracy(verdicts)
        self._update_costs()
        return True

    def _scores(self, names: list[str]) -> dict[str, float | None]:
        # Cheapest first, so that a tie goes to the cheaper.
        return {name: self.choosing[name].value for name in sorted(names, key=self.costs.__getitem__)}

    def _cheapest(self, leader: str) -> str | None:
        """Return the cheapest set-up that is surely accurate enough so far, or else the best that may be."""
        costs, threshold = self.costs, self.threshold
        limit = _CHEAPER_RATIO * max(costs[self.today], costs[leader])
        affordable = {name: score for name, score in self.choosing.items() if costs[name] <= limit}
        adequate = [name for name, score in affordable.items() if (score.value or -1) >= threshold]
        sure = [name for name in adequate if (affordable[name].low or -1) >= threshold]
        best_first = sequential.best_first({name: affordable[name].value for name in sure or adequate})
        found = min(best_first, key=costs.__getitem__) if sure else next(iter(best_first), None)
        # Dearer than today's is no saving where today's is accurate enough itself.
        if found is None or (self.today in adequate and costs[found] > _CHEAPER_RATIO * costs[self.today]):
            return None
        return found

    def _hold_out(self, items: list[str]) -> None:
        setups = self.setups
        finalists = list(dict.fromkeys(filter(None, [self.today, self.leader, self.cheaper])))
        verdicts: dict[str, pl.DataFrame] = {}
        reached: list[str] = []
        chunk = len(items) if setups.is_free else _CHUNK_ITEMS
        for end in range(chunk, len(items) + chunk, chunk):
            cases = self.scorecard.on_items(items[:end]).rows["case"]
            found = {name: rows for name in finalists if (rows := setups.verdicts(name, cases)) is not None}
            if len(found) < len(finalists):
                break
            verdicts, reached = found, items[:end]
        part = self.scorecard.on_items(reached)
        for name, rows in verdicts.items():
            self.held_out[name] = part.accuracy(rows)
            self.missing[name] = rows.join(part.rows, on="case", how="semi")["verdict"].null_count()
            if name != self.today:
                self.gains[name] = part.gain(verdicts[self.today], rows)

    def _update_costs(self) -> None:
        costs = {name: self.setups.cost(name) for name in self.choosing}
        self.unit = common_unit(costs.values())
        self.costs = {name: 1000 * cost.amount(self.unit) for name, cost in costs.items()}
