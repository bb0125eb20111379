"""The ranking without the criteria that the check `criteria` flags."""

from voirdire.checks.builders import skipped
from voirdire.checks.criteria import flagged_cases
from voirdire.checks.ranking.check import ranking
from voirdire.checks.settings import Settings
from voirdire.checks.slices import criterion_names
from voirdire.findings import Finding, Listing, Metric
from voirdire.table.table import Table
from voirdire.text import counted, listed


def ranking_as_asked(table: Table, settings: Settings) -> list[Finding]:
    """Rank on all criteria, or with `without_flagged` on those that are flagged for no judge."""
    if not settings.without_flagged:
        return ranking(table, settings)
    flagged = flagged_cases(table)
    if flagged.all():
        return [skipped("ranking", None, None, "Every criterion is flagged, so none is left to rank by.")]
    names = criterion_names(table).filter(flagged).unique(maintain_order=True).to_list()
    findings = ranking(table.only_cases(~flagged), settings)
    for finding in findings:
        finding.metrics.append(Metric(name="criteria_left_out", value=len(names)))
        if not names:
            finding.notes.append("No criterion is flagged, so all were used.")
            continue
        count = counted(len(names), "flagged criterion", "flagged criteria")
        finding.summary = f"Without {count} ({listed(names, 2)}). {finding.summary}"
        finding.notes.append(
            "The criteria were picked on the same verdicts that are ranked, which the intervals do not allow "
            "for. Report this ranking beside the one on all criteria, not in its place."
        )
        finding.figures.append(
            Listing(title="Criteria left out", columns=["criterion"], rows=[[n] for n in names])
        )
    return findings
