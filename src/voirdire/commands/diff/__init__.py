"""`diff`: what changed between two audits, on the rows that they share."""

from typing import Any

from voirdire.commands.diff.audits import (
    Audit,
    AuditSnapshot,
    AuditSummary,
    align,
    audit_folder,
    match_judges,
    read_audit,
    shared_cases,
)
from voirdire.commands.diff.changes import causes_finding, flips_finding, flips_frame, summary_causes_finding
from voirdire.commands.diff.metrics import change_findings, metric_changes, summary_changes
from voirdire.commands.run import Run
from voirdire.errors import InputError
from voirdire.findings import Finding
from voirdire.report import outline, saving
from voirdire.report.cases.lists import Flips
from voirdire.report.report import Report
from voirdire.spelling import in_shell, option


def diff(run: Run, old: Any, new: Any) -> Report:
    out = run.options.out
    run.save_to(out)
    before, after = read_audit(run, old, "old"), read_audit(run, new, "new")
    folders = [folder.resolve() for folder in map(audit_folder, (old, new)) if folder]
    if out and (out / saving.JSON).exists() and out.resolve() in folders:
        raise InputError(f"{option('out', str(out))} would overwrite one of the audits. Name another folder.")
    if isinstance(before, AuditSnapshot) and isinstance(after, AuditSnapshot):
        findings, flips = _diff_tables(run, before, after)
    else:
        findings, flips = _diff_summaries(run, before, after), None
    return run.report(findings, title=f"{before.name} → {after.name}").model_copy(update={"flipped": flips})


def _diff_tables(run: Run, old: AuditSnapshot, new: AuditSnapshot) -> tuple[list[Finding], Flips]:
    """Return the findings, and every case whose verdict changed."""
    seed = run.options.seed
    shared = shared_cases(old.table, new.table)
    judges = match_judges(old, new)
    causes = causes_finding(old, new, shared, judges)
    compared = [aligned for pair in judges for aligned in align(old.table, new.table, shared, pair)]
    if not compared:
        raise InputError(
            f"{old.name} and {new.name} share no graded rows, so nothing can be compared. {causes.summary} "
            "A row is shared where the item, system, response, criterion and scale are the same. "
            f"Audit the same rows both times, with the same {option('sample')} and {option('seed')}."
        )
    run.inputs += [*old.inputs, *new.inputs]
    run.judge_infos += [new.judge(after) for _, after in judges]
    run.notes.append(
        f"Compared on {shared.height:,} shared cases, of {old.table.cases.height:,} old "
        f"and {new.table.cases.height:,} new."
    )
    warn = run.warnings.append
    if not all(aligned.mostly_shared for aligned in compared):
        warn("Fewer than half of the graded rows are shared, and the findings speak only of those.")
    for audit, seen in ((old, {a.old_judge for a in compared}), (new, {a.judge for a in compared})):
        if audit.report and audit.report.stopped:
            warn(f"{audit.name} stopped early, so only what it settled is compared.")
        if alone := [judge for judge in audit.judges if judge not in seen]:
            warn(f"Not compared, for want of a counterpart: {', '.join(alone)} in {audit.name}.")
    changes = [change for aligned in compared for change in metric_changes(aligned, seed, old.ran)]
    flips = [flips_finding(aligned, seed) for aligned in compared]
    return [*change_findings(changes), *flips, causes], Flips(flips_frame(compared))


def _diff_summaries(run: Run, *audits: Audit) -> list[Finding]:
    """Compare what two reports allow without their rows: the deciding metrics, unpaired."""
    bare = " and ".join(dict.fromkeys(audit.name for audit in audits if isinstance(audit, AuditSummary)))
    lack = f"There is no {saving.TABLE} for {bare}"
    way_out = (
        f"Give the whole folders that `voirdire audit {option('out')}` wrote."
        if in_shell()
        else "Give the reports that voirdire.audit() returned, or the whole folders that they were saved in."
    )

    def summary(audit: Audit) -> AuditSummary:
        if audit.report is None:
            raise InputError(f"{lack}, so it cannot be compared with the table {audit.name}. {way_out}")
        if not outline.is_audit(audit.report):
            raise InputError(f"{audit.name} is a report of `{audit.report.command}`, not an audit. {way_out}")
        return AuditSummary(audit.name, audit.report)

    old, new = map(summary, audits)
    judges = match_judges(old, new)
    changes = [change for pair in judges for change in summary_changes(old.report, new.report, *pair)]
    if all(change.new is None for change in changes):
        raise InputError(f"{lack}, and the two reports have no measured check in common. {way_out}")
    run.inputs += [*old.report.inputs, *new.report.inputs]
    run.judge_infos += [judge for judge in new.report.judges if judge.name in dict(judges).values()]
    run.warnings += [
        f"{lack}, so only the reports' figures are compared. The intervals are wider, no flipped case "
        f"can be shown, and a change may come from other rows or labels. {way_out}",
        *(f"{audit.name} stopped early." for audit in (old, new) if audit.report.stopped),
    ]
    return [*change_findings(changes), summary_causes_finding(old.report, new.report)]
