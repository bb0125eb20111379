"""Running a probe's review: making its further calls, and writing its conclusions into the probe rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import polars as pl

from voirdire.checks.probing.alterations import Arm
from voirdire.checks.probing.combining import deciding_arms, is_parted
from voirdire.checks.probing.results import ProbeResults
from voirdire.checks.probing.review import Review, Row, Suspect, criterion_groups, is_set_aside
from voirdire.checks.traits import TRAITS
from voirdire.commands.audit.caller import ProbeCaller
from voirdire.commands.audit.sampling import ArmSampler
from voirdire.table.scale import Scale
from voirdire.table.schema import present
from voirdire.table.table import Table

_MOST_GRADED = 20_000
_ROW = ("case", "item", "weight", "order", "rationale", "verdict", "baseline", "label")


@dataclass
class Reviewed:
    """The table after a review, what was set aside, and whether any rows were suspect."""

    table: Table
    set_aside: list[Suspect] = field(default_factory=list)
    had_suspects: bool = False


@dataclass
class ProbeReviewer:
    """Reviews one judge's probe rows. Each review starts anew, since more has been graded by then."""

    table: Table  # for its cases, which a run never changes
    caller: ProbeCaller

    @cached_property
    def groups(self) -> pl.Series:
        return criterion_groups(self.table)

    def review(self, results: ProbeResults, baselines: pl.DataFrame) -> Reviewed:
        table, reviewer, scale = results.table, results.probe.reviewer, results.scale
        if reviewer is None or not results.rows.height:
            return Reviewed(table)
        deciding = [
            arm.variant for arm in deciding_arms(results.probe.arms, is_parted(results)) if not arm.parts
        ]
        rows = results.with_set_aside().usable().filter(pl.col("variant").is_in(deciding))
        rows = rows.with_columns(failing=reviewer.failing(scale)).drop_nulls("failing")
        rows = rows.select(*_ROW, "variant", "form", "repeated", "altered", "failing")
        review = Review(table, scale, [], [], partial(self._call, results.check, scale))
        if rows["failing"].any():
            review.rows = [row | {"traits": self.caller.traits.of(row)} for row in self._described(rows)]
            review.graded = self._described(baselines.head(_MOST_GRADED).select(_ROW))
        allowed = results.threshold if results.good == "below" else 1 - results.threshold
        suspects = list(reviewer.suspects(review, allowed))
        readings = [(each, reading) for each in suspects if (reading := reviewer.reading(review, each))]
        if suspects:
            table = table.with_probes(self.caller.new_rows())
        if readings or results.set_aside.len():
            table = self._marked(table, results, readings)
        return Reviewed(table, [suspect for suspect, _ in readings], bool(suspects))

    def _described(self, rows: pl.DataFrame) -> list[Row]:
        rows = self.table.attach(rows, "criterion", "criterion_id", *present(self.table.cases, TRAITS))
        return rows.with_columns(group=self.groups.gather(rows["case"])).to_dicts()

    def _call(self, probe: str, scale: Scale, arm: Arm, cases: Sequence[Row]) -> list[Row]:
        sampler = ArmSampler(arm, scale, False, None, self.caller.traits)
        drawn = sampler.draw_exactly(self.table, cases)
        verdicts = self.caller.verdicts(probe, drawn)
        return [
            row | {"sign": one.sign, "repeated": found[0], "altered": found[1]}
            for row, one, found in zip(cases, drawn, verdicts, strict=True)
            if found
        ]

    def _marked(self, table: Table, results: ProbeResults, readings: list[tuple[Suspect, str]]) -> Table:
        reasons = {
            f"{row['case']} {each.variant}": reading for each, reading in readings for row in each.rows
        }
        reason = pl.format("{} {}", "case", "variant").replace_strict(
            reasons, default=None, return_dtype=pl.String
        )
        mine = (
            (pl.col("judge") == results.judge)
            & (pl.col("probe") == results.check)
            & pl.col("case").is_in(results.rows["case"].implode())
            & (pl.col("discarded").is_null() | is_set_aside())
        )
        discarded = pl.when(mine).then(reason).otherwise("discarded")
        return replace(table, probes=table.probes.with_columns(discarded=discarded))
