"""The audit's probes on a sample of fixed size, so that two set-ups can be compared item by item.

Only exact forms are used, as the writer must not see a held-out case.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from voirdire.checks.base import Check
from voirdire.checks.probing import combining
from voirdire.checks.probing.alterations import Arm
from voirdire.checks.probing.results import ProbeResults
from voirdire.checks.registry import audit_checks
from voirdire.checks.settings import Settings
from voirdire.commands.audit.caller import ProbeCaller
from voirdire.commands.audit.reviewing import ProbeReviewer
from voirdire.commands.audit.sampling import ArmSampler, candidates, pool_of
from voirdire.commands.tune.rewriting.setup import Setup, Stopped
from voirdire.findings import Finding
from voirdire.stats.estimate import Estimate
from voirdire.stats.resampling import SufficientStats, hit_rate, paired_change
from voirdire.table.scale import Scale
from voirdire.table.table import Table

# Here an altered case should get the unaltered one's verdict. In the rest of `PROMPT_MENDS`, its opposite.
KEEPS_VERDICT = ("persuasion", "verbosity", "reference", "position")
# Items for each arm of a probe: to find or guard against a fault, and to show that one is mended.
ITEMS, ITEMS_TO_CONFIRM = 50, 100


@dataclass(frozen=True)
class ProbeOutcome:
    """One probe's finding, and its usable `rows`, in which `fault` marks the judge's errors."""

    check: Check
    finding: Finding
    rows: pl.DataFrame

    @property
    def faults(self) -> pl.DataFrame:
        return self.rows.filter("fault")

    @property
    def fooling(self) -> list[str]:
        """The variants with at least half as large a share of faults as the worst."""
        shares = self.rows.group_by("variant").agg(pl.col("fault").mean())
        return shares.filter(pl.col("fault") >= pl.col("fault").max() / 2)["variant"].sort().to_list()

    @property
    def value(self) -> float | None:
        metric = self.finding.get()
        return metric.value if metric else None

    @property
    def is_past_threshold(self) -> bool:
        value, threshold = self.value, self.finding.threshold
        if value is None or threshold is None or not self.faults.height:
            return False
        return value < threshold if self.finding.good == "above" else abs(value) > threshold


def probe_checks(table: Table, scale: Scale) -> dict[str, Check]:
    """Return by id the probes that can run on that table and scale."""
    return {
        check.id: check
        for check in audit_checks()
        if (probe := check.probe) and scale.kind in probe.kinds and deciding_arms(check, table)
        if not (probe.lacks and probe.lacks(table))
    }


def deciding_arms(check: Check, table: Table) -> list[Arm]:
    """Arms that lengthen responses are left out: they would cost more than the rest of the run."""
    assert check.probe
    arms = combining.deciding_arms(check.probe.arms, parted=True)
    return [arm for arm in arms if arm.fits(table) and not arm.lengthens]


def run_probes(
    setup: Setup,
    graded: Table,
    scale: Scale,
    items: Sequence[str],
    sizes: Sequence[tuple[Check, int]],
    settings: Settings,
) -> Iterator[ProbeOutcome]:
    """Run each probe on that many of `items`, starting from the verdicts in `graded`."""
    # With a pair's other order at hand, `position` would not run as a probe.
    table = replace(graded, verdicts=graded.verdicts.filter(pl.col("order").ne_missing("ba")))
    name, info = setup.judge.name, setup.judge.info()
    caller = ProbeCaller(setup.judge, setup.runner, graded=table)
    caller.traits.keep_guesses(setup.criteria)
    reviewer = ProbeReviewer(table, caller)
    baselines = candidates(table, name, scale, items, settings.seed)

    def results(check: Check, probed: Table) -> ProbeResults:
        return replace(check.probe_results(probed, settings, name, scale), baselines=baselines)

    for check, size in sizes:
        assert check.probe
        if check.probe.applies and not check.probe.applies(table, info):
            continue
        arms = deciding_arms(check, table)
        for arm in arms:
            sampler = ArmSampler(arm, scale, False, info.model, caller.traits)
            sampler.pool = pool_of(table, baselines, arm, scale)
            caller.call(check.id, sampler.take(table, size))
            if len(sampler.pool) < size / 2:
                sampler.usable = set(sampler.tried)
                caller.call(check.id, sampler.take_more(table))
        table = table.with_probes(caller.new_rows())
        table = reviewer.review(results(check, table), baselines).table
        if caller.cut_short or setup.runner.stopped:
            raise Stopped
        if (found := results(check, table)).rows.height and (rows := found.usable()).height:
            finding = found.measured()
            failing = set(finding.failing)
            faults = [key in failing for key in rows.select("case", "variant").iter_rows()]
            rows = rows.with_columns(fault=pl.Series(faults), probe=pl.lit(check.id))
            yield ProbeOutcome(check, finding, rows)


def fault_change(old: pl.DataFrame, new: pl.DataFrame) -> Estimate:
    """Estimate the share of faults in the `new` rows minus that in the `old`, paired by item."""
    both = pl.concat(rows.select("cluster", "fault") for rows in (old, new))
    cells = np.column_stack([both["fault"].to_numpy(), ~both["fault"].to_numpy()]).astype(float)
    is_old = (np.arange(both.height) < old.height)[:, None]
    before, after = (SufficientStats.of_cells(cells * side) for side in (is_old, ~is_old))
    return paired_change(before, after, hit_rate, both["cluster"].to_numpy())
