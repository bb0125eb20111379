"""Several judges on the same labelled cases: who is better, and whether they err alike."""

from collections.abc import Mapping
from itertools import combinations

import polars as pl

from voirdire.checks.agreement.rows import on_shared_cases, paired
from voirdire.findings import Finding, Metric
from voirdire.stats.agreement import error_overlap
from voirdire.stats.estimate import Estimate, among, negated
from voirdire.table.scale import Scale
from voirdire.text import clipped

# Pairs of judges grow with the square, so past this many each judge meets only the best ones.
_MOST_RIVALS = 12


def add_rivals(
    findings: Mapping[str, Finding], rows: Mapping[str, pl.DataFrame], scale: Scale, seed: int
) -> None:
    """Give each judge's finding its `difference` from, and `error_overlap` with, the other judges."""
    best = sorted(findings, key=lambda judge: -(findings[judge].metrics[0].value or 0))[:_MOST_RIVALS]
    leads: dict[str, dict[str, Estimate]] = {judge: {} for judge in findings}
    for one, other in combinations(findings, 2):
        if one not in best and other not in best:
            continue
        both = on_shared_cases(rows[one], rows[other])
        if both.is_empty():
            continue
        lead = paired(both, scale, seed)
        overlap = error_overlap(
            both["miss"], both["other_miss"], both["cluster"], weights=both["weight"], seed=seed
        )
        for judge, rival, estimate in ((one, other, lead), (other, one, negated(lead))):
            leads[judge][rival] = estimate
            findings[judge].metrics += [
                Metric.of("difference", estimate, {"versus": rival}),
                Metric.of("error_overlap", overlap, {"versus": rival}),
            ]
    for judge, finding in findings.items():
        finding.notes += _standing(leads[judge])
        if judge not in best:
            finding.notes.append(f"It is compared with the {_MOST_RIVALS} judges that agree best.")


def _standing(leads: Mapping[str, Estimate]) -> list[str]:
    groups: dict[str, list[str]] = {"better than": [], "worse than": [], "not clearly different from": []}
    for rival, lead in leads.items():
        wide = among(lead, len(leads))
        if wide.low is not None and wide.high is not None:
            standing = "better than" if wide.low > 0 else "worse than" if wide.high < 0 else None
            groups[standing or "not clearly different from"].append(clipped(rival, 60))
    said = "; ".join(f"{standing} {', '.join(rivals)}" for standing, rivals in groups.items() if rivals)
    return [f"On the cases that both graded, it is {said}."] if said else []
