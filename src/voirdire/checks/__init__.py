"""Pure functions from a table to findings."""

from collections.abc import Callable, Iterator

import polars as pl

from voirdire.checks.adherence import adherence
from voirdire.checks.agreement import agreement
from voirdire.checks.catalog import CATALOG, Settings
from voirdire.checks.coverage import coverage
from voirdire.checks.criteria import criteria
from voirdire.checks.leakage import leakage
from voirdire.checks.position import position
from voirdire.checks.probed import PROBE_CHECKS, probe_finding
from voirdire.checks.probing.alterations import CONTROL
from voirdire.checks.probing.results import ProbeResults
from voirdire.checks.psychometrics import psychometrics
from voirdire.checks.ranking import ranking
from voirdire.checks.reward import reward
from voirdire.findings import Finding
from voirdire.table.scale import Scale
from voirdire.table.table import Table

Check = Callable[[Table, Settings], list[Finding]]

# The checks on ordinary rows. Those on probe rows are in `probed`.
CHECKS: dict[str, Check] = {
    check.__name__: check
    for check in (coverage, agreement, leakage, position, adherence, psychometrics, criteria, ranking, reward)
}


def run_checks(table: Table, settings: Settings) -> list[Finding]:
    """The findings that `settings` asks for: the catalog's checks in order, then the user's own probes."""
    names = dict.fromkeys([*CATALOG, *settings.probes, *own_probes(table)])
    return [finding for name in names if settings.wants(name) for finding in _findings(name, table, settings)]


def own_probes(table: Table) -> list[str]:
    """The names of the user's own probes that have rows in the table."""
    names = table.probes["probe"].unique(maintain_order=True)
    return [name for name in names if name != CONTROL and name not in CATALOG]


def _findings(name: str, table: Table, settings: Settings) -> Iterator[Finding]:
    if name not in CHECKS:
        for judge, scale in table.judges_and_scales():
            yield probe_finding(ProbeResults(table, settings, name, judge, scale))
        return
    # A check of both kinds, as `position` is, goes by its probe rows for a judge that has them.
    probed = set(table.probes.filter(pl.col("probe") == name)["judge"]) if name in PROBE_CHECKS else set()
    for finding in CHECKS[name](table, settings):
        if finding.judge in probed and finding.scale:
            yield probe_finding(
                ProbeResults(table, settings, name, str(finding.judge), Scale.parse(finding.scale))
            )
        else:
            yield finding
