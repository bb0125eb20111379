"""The record that says all there is to know about a check."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import polars as pl

from voirdire.checks.builders import measured, outcome
from voirdire.checks.probing.results import Probe, ProbeResults
from voirdire.checks.settings import Settings
from voirdire.findings import Finding, Side
from voirdire.stats.estimate import Estimate
from voirdire.table.scale import Scale
from voirdire.table.table import Table


@dataclass(frozen=True)
class ThresholdRange:
    """The thresholds that a user may set. `refusal` completes the error for any other: `"80" is ...`."""

    allows: Callable[[float], bool]
    refusal: str


FRACTION = ThresholdRange(lambda value: 0 <= value <= 1, "not a number from 0 to 1. Write 80% as 0.8.")
SIGNED = ThresholdRange(lambda value: -1 <= value <= 1, "not a number from -1 to 1. Write 80% as 0.8.")


@dataclass(frozen=True, kw_only=True)
class Check:
    """One question about a judge: how it is answered, what passes, and how a report words it.

    A check's module declares it as `CHECK`, and `registry.CHECKS` lists it.

    Attributes:
        id: Its name in findings, options and saved tables. It never changes.
        question: What it asks, for the report.
        promise: Completes "This judge can be trusted to ...".
        good: The side of the threshold that passes. None where the check only measures.
        threshold: The default threshold on the deciding metric.
        threshold_by_kind: Other defaults, for the kinds of scale that need them.
        threshold_range: What a user may set, if not 0 to 1. With it, a check that has no default takes one.
        metric_names: Plain words for its metrics. Those that checks share are in the registry.
        run: Gives the findings from recorded verdicts and labels.
        probe: Alters cases for a live judge, and measures the answers. Where a check has both, a judge's
            probe rows take the place of what `run` found.
        table_is_answer: Its first table is the answer itself, so even short outputs show it.
        slow: It is too slow for `diff` to repeat on each group of items, so its change is not paired.
        always_shown: The terminal never folds it away among the passes.
    """

    id: str
    question: str = ""
    promise: str = ""
    good: Side | None = None
    threshold: float | None = None
    threshold_by_kind: Mapping[str, float] = field(default_factory=dict)
    threshold_range: ThresholdRange | None = None
    metric_names: Mapping[str, str] = field(default_factory=dict)
    run: Callable[[Table, Settings], list[Finding]] | None = None
    probe: Probe | None = None
    table_is_answer: bool = False
    slow: bool = False
    always_shown: bool = False

    def __post_init__(self) -> None:
        if (self.good is None) != (self.threshold is None) or (self.probe and self.good is None):
            raise ValueError(f"check {self.id}: give both `good` and `threshold`, or with no probe, neither")

    def threshold_for(self, scale: Scale | None, settings: Settings) -> float | None:
        """Return the user's threshold, or else the default on that scale."""
        default = self.threshold_by_kind.get(scale.kind if scale else "", self.threshold)
        return settings.thresholds.get(self.id, default)

    def decided(
        self, judge: str, scale: Scale, metric: str, estimate: Estimate, settings: Settings
    ) -> dict[str, Any]:
        """Return the fields of a `Finding` that follow from its deciding metric and the threshold."""
        threshold = self.threshold_for(scale, settings)
        assert threshold is not None and self.good
        return measured(self.id, judge, scale, metric) | outcome(estimate, threshold, self.good)

    def findings(self, table: Table, settings: Settings) -> list[Finding]:
        """Return the check's findings on `table`: as a rule, one for each judge and scale."""
        if self.run is None:
            # Nothing is graded where no probe that was asked for can run, and each must still say why.
            judged = [*table.judges_and_scales()] or product(settings.live_judges, table.scales)
            return [self.probe_finding(table, settings, *each) for each in judged]
        probed = set(table.probes.filter(pl.col("probe") == self.id)["judge"]) if self.probe else set()
        return [
            self.probe_finding(table, settings, str(finding.judge), Scale.parse(finding.scale))
            if finding.judge in probed and finding.scale
            else finding
            for finding in self.run(table, settings)
        ]

    def probe_results(
        self, table: Table, settings: Settings, judge: str, scale: Scale, *, interim: bool = False
    ) -> ProbeResults:
        """Return the probe's rows. `interim` ones only serve to say whether to make more calls."""
        probe, threshold = self.probe, self.threshold_for(scale, settings)
        assert probe and threshold is not None and self.good
        return ProbeResults(table, settings, judge, scale, self.id, probe, threshold, self.good, interim)

    def probe_finding(self, table: Table, settings: Settings, judge: str, scale: Scale) -> Finding:
        """Return the probe's finding, with what recorded verdicts add to it."""
        results = self.probe_results(table, settings, judge, scale)
        finding, observe = results.measured(), results.probe.observe
        return observe(results, finding) if observe else finding
