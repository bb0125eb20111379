"""The probes of one judge, each taken from look to look until its finding is settled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from voirdire.checks.catalog import Settings
from voirdire.checks.deciding import decide
from voirdire.checks.probed import probe_finding
from voirdire.checks.probed.trials import Trials
from voirdire.commands.audit.probing.drawing import CASES_PER_ITEM, Draw, Drawn, candidates
from voirdire.commands.audit.probing.hearing import Hearing
from voirdire.findings import Finding, Status
from voirdire.judges import Judge, Runner, Writer
from voirdire.probes.base import Probe
from voirdire.stats.estimate import Estimate
from voirdire.stats.sequential import LOOKS
from voirdire.table.families import family
from voirdire.table.scale import Scale
from voirdire.table.table import Table

# An arm that decides nothing only adds a measurement, which is not worth the late looks.
_MOST_FOR_A_MEASUREMENT = 50


@dataclass
class _Line:
    """One probe on one scale."""

    probe: Probe
    scale: Scale
    draws: list[Draw]
    look: int = 0
    done: bool = False
    cut_short: bool = False

    def target(self, draw: Draw) -> int:
        return LOOKS[self.look] if draw.arm.deciding else min(LOOKS[self.look], _MOST_FOR_A_MEASUREMENT)


class Examination:
    def __init__(
        self,
        table: Table,
        judge: Judge,
        probes: Sequence[Probe],
        settings: Settings,
        runner: Runner,
        writer: Writer | None = None,
        own_writer: Writer | None = None,
    ) -> None:
        self._settings = replace(settings, observes=False)
        self._hearing = Hearing(judge, runner, writer, own_writer)
        self.judge, self._model = judge, judge.info().model
        self._lines = [
            _Line(probe, scale, draws)
            for probe in probes
            for scale in table.scales
            if (draws := self._draws(table, probe, scale))
        ]

    def _draws(self, table: Table, probe: Probe, scale: Scale) -> list[Draw]:
        writer, own_writer = self._hearing.writer, self._hearing.own_writer
        natural = writer is not None
        if probe.name == "self_preference":
            if self._model is None:
                return []
            # Its natural form compares the judge's own words with those of another family.
            natural = bool(writer and own_writer and family(writer.info().model or "") != family(self._model))
        orders = table.verdicts.filter(pl.col("judge") == self.judge.name)["order"].drop_nulls().n_unique()
        # Grading asks both orders, so only pairs that were recorded in one need this probe.
        if scale.kind not in probe.kinds or (probe.name == "position" and orders != 1):
            return []
        arms = [arm for arm in probe.arms if not arm.needs or any(map(table.has, arm.needs))]
        return [Draw(arm, scale, natural, self._model) for arm in arms]

    @property
    def is_open(self) -> bool:
        return not all(line.done for line in self._lines)

    def without_old_rows(self, table: Table) -> Table:
        """`table` less this judge's earlier rows of the probes to be run, which came from another draw."""
        names = [line.probe.name for line in self._lines]
        old = (pl.col("judge") == self.judge.name) & pl.col("probe").is_in(names)
        return replace(table, probes=table.probes.filter(~old))

    def most_calls(self, table: Table, ungraded: bool) -> int:
        """A bound on the judge calls of the probes that a dry run could not follow to their end."""
        items = table.item_count
        cases = min(table.cases.height, LOOKS[-1] if items > LOOKS[-1] else items * CASES_PER_ITEM)
        arms = [draw.arm for line in self._lines if line.cut_short or ungraded for draw in line.draws]
        return len(arms) * cases + min(table.cases.height, len({arm.pool for arm in arms}) * cases)

    def advance(self, table: Table, complete: bool) -> Table:
        """Take each open probe towards its next look. `complete` says that nothing more will be graded."""
        for line in self._lines:
            if not line.done and not self._hearing.runner.stopped:
                table = self._advance(line, table, complete)
        return table

    def refill(self, table: Table, graded: Sequence[str]) -> None:
        """Let the open probes draw on the verdicts that `table` has for those items."""
        lines = [line for line in self._lines if not line.done]
        for scale in dict.fromkeys(line.scale for line in lines):
            firsts = candidates(table, self.judge.name, scale, graded, self._settings.seed)
            for draw in (draw for line in lines if line.scale == scale for draw in line.draws):
                draw.refill(table, firsts)

    def _advance(self, line: _Line, table: Table, complete: bool) -> Table:
        draws = [draw for draw in line.draws if not draw.closed]
        while not line.cut_short and any(drawn := [draw.take(table, line.target(draw)) for draw in draws]):
            self._hear(line, draws, drawn)
        ending = [d for d in draws if d.is_wasteful or (complete and d.is_spent)]
        if not line.cut_short:
            deepened = [draw for draw in ending if draw.arm.deciding and not draw.is_wasteful]
            self._hear(line, deepened, [draw.take_more(table) for draw in deepened])
        for draw in ending:
            draw.closed = True
        table = table.with_probes(self._hearing.new_rows())
        deciding = [draw for draw in draws if draw.arm.deciding and not draw.closed]
        if line.cut_short or not deciding:
            line.done = True
        elif all(len(draw.usable) >= line.target(draw) for draw in deciding):
            self._look(
                line,
                probe_finding(Trials(table, self._settings, line.probe.name, self.judge.name, line.scale)),
            )
        return table

    def _hear(self, line: _Line, draws: list[Draw], drawn: list[list[Drawn]]) -> None:
        # In the order of the draw, so that a budget that ends midway leaves a random sample for every arm.
        each = [(draw, one) for draw, ones in zip(draws, drawn, strict=True) for one in ones]
        each.sort(key=lambda pair: pair[1].rank)
        self._hearing.cut_short = False
        outcomes = self._hearing.hear(line.probe.name, [one for _, one in each])
        line.cut_short = self._hearing.cut_short
        for (draw, one), usable in zip(each, outcomes, strict=True):
            if usable:
                draw.usable.add(one.subject["item"])
            draw.wasted += usable is False

    def _look(self, line: _Line, finding: Finding) -> None:
        line.look += 1
        line.done = finding.status in (Status.PASS, Status.FAIL) or line.look == len(LOOKS)
        if line.probe.worst_decides and finding.threshold is not None and finding.good is not None:
            for draw in line.draws:
                if own := finding.get(variant=draw.arm.variant):
                    status = decide(Estimate(own.value, own.low, own.high), finding.threshold, finding.good)
                    draw.closed |= status is Status.PASS
