"""`diff`: what changed between two audits, on the rows that they share."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from voirdire.checks.catalog import about
from voirdire.commands.diff.audits import (
    AlignedAudits,
    AuditSnapshot,
    AuditSummary,
    align,
    match_judges,
    read_audit,
    shared_cases,
)
from voirdire.commands.diff.changes import causes_finding, flips_finding, summary_causes_finding
from voirdire.commands.diff.metrics import change_findings, metric_changes, summary_changes
from voirdire.commands.run import Run
from voirdire.errors import InputError
from voirdire.findings import Finding, Metric, Status
from voirdire.report import outline, saving
from voirdire.report.report import Report
from voirdire.spelling import option
from voirdire.stats.estimate import among
from voirdire.table.scale import Scale


def diff(run: Run, old: Any, new: Any) -> Report:
    out = run.options.out
    run.save_to(out)
    before, after = (read_audit(path, run.options) for path in (old, new))
    audits = [path if path.is_dir() else path.parent for path in (old, new)]
    if out and (out / "report.json").exists() and any(out.resolve() == folder.resolve() for folder in audits):
        raise InputError(f"{option('out', str(out))} would overwrite one of the audits. Name another folder.")
    return diff_audits(run, before, after)


def diff_audits(run: Run, old: AuditSnapshot | AuditSummary, new: AuditSnapshot | AuditSummary) -> Report:
    seed = run.options.seed
    if isinstance(old, AuditSummary) or isinstance(new, AuditSummary):
        return _diff_summaries(run, old, new)
    shared = shared_cases(old.table, new.table)
    judges = match_judges(old, new)
    changed = causes_finding(old, new, shared, judges)
    compared = [aligned for pair in judges for aligned in align(old.table, new.table, shared, pair)]
    if not compared:
        raise InputError(
            f"{old.name} and {new.name} share no graded rows, so nothing can be compared. {changed.summary} "
            "A row is shared where the item, system, response, criterion and scale are the same. "
            "Audit the same rows both times, with the same --sample and --seed."
        )
    moved = [each for aligned in compared for each in metric_changes(aligned, seed, old.ran)]
    run.inputs += [*old.inputs, *new.inputs]
    run.judge_infos += [new.judge(after) for _, after in judges]
    run.notes.append(
        f"Compared on {shared.height:,} shared cases, of {old.table.cases.height:,} old "
        f"and {new.table.cases.height:,} new."
    )
    run.warnings += _warnings(old, new, compared)
    findings = [*change_findings(moved), *(flips_finding(aligned, seed) for aligned in compared), changed]
    return run.report(findings, title=f"{old.name} → {new.name}")


def _warnings(old: AuditSnapshot, new: AuditSnapshot, compared: list[AlignedAudits]) -> Iterator[str]:
    if not all(aligned.mostly_shared for aligned in compared):
        yield "Fewer than half of the graded rows are shared, and the findings speak only of those."
    for side, seen in ((old, {t.old_judge for t in compared}), (new, {t.judge for t in compared})):
        if side.report and side.report.stopped:
            yield f"{side.name} stopped early, so only what it settled is compared."
        if alone := [judge for judge in side.table.judges if judge not in seen]:
            yield f"Not compared, for want of a counterpart: {', '.join(alone)} in {side.name}."


_WAY_OUT = "Give the whole folders that `voirdire audit --out` wrote."


def _diff_summaries(
    run: Run, one: AuditSnapshot | AuditSummary, other: AuditSnapshot | AuditSummary
) -> Report:
    """Compare what two reports allow without their rows: the deciding metrics, unpaired."""
    bare = " and ".join(dict.fromkeys(side.name for side in (one, other) if isinstance(side, AuditSummary)))
    lack = f"There is no {saving.TABLE} for {bare}"
    old, new = _summary(one, lack), _summary(other, lack)
    judges = match_judges(old, new)
    moved = [each for pair in judges for each in summary_changes(old.report, new.report, *pair)]
    if all(each.new is None for each in moved):
        raise InputError(f"{lack}, and the two reports have no measured check in common. {_WAY_OUT}")
    run.inputs += [*old.report.inputs, *new.report.inputs]
    run.judge_infos += [judge for judge in new.report.judges if judge.name in dict(judges).values()]
    run.warnings += [
        f"{lack}, so only the reports' figures are compared. The intervals are wider, no flipped case "
        f"can be shown, and a change may come from other rows or labels. {_WAY_OUT}",
        *(f"{side.name} stopped early." for side in (old, new) if side.report.stopped),
    ]
    return run.report(
        [*change_findings(moved), summary_causes_finding(old.report, new.report)],
        title=f"{old.name} → {new.name}",
    )


def _summary(side: AuditSnapshot | AuditSummary, lack: str) -> AuditSummary:
    if side.report is None:
        raise InputError(f"{lack}, so it cannot be compared with the table {side.name}. {_WAY_OUT}")
    if not outline.is_audit(side.report):
        raise InputError(f"{side.name} is a report of `{side.report.command}`, not an audit. {_WAY_OUT}")
    return AuditSummary(side.name, side.report)
