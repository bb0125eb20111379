"""What can be compared of two reports without their rows: the deciding metrics, unpaired."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from voirdire.checks.catalog import about
from voirdire.commands.diff.audits import Side, Summary, Twins, judge_pairs, read_side, shared_cases, twins
from voirdire.commands.diff.changes import causes, flips
from voirdire.commands.diff.metrics import Move, findings_of, moves, unpaired
from voirdire.commands.run import Run
from voirdire.errors import InputError
from voirdire.files import check_folder as check_folder
from voirdire.findings import Finding, Metric, Status
from voirdire.findings import NextStep as NextStep
from voirdire.options import Options as Options
from voirdire.report import outline, saving
from voirdire.report.report import Report
from voirdire.spelling import option
from voirdire.stats.estimate import among
from voirdire.table.scale import Scale


def diff(run: Run, old: Any, new: Any) -> Report:
    out = run.options.out
    run.save_to(out)
    before, after = (read_side(path, run.options) for path in (old, new))
    audits = [path if path.is_dir() else path.parent for path in (old, new)]
    if out and (out / "report.json").exists() and any(out.resolve() == folder.resolve() for folder in audits):
        raise InputError(f"{option('out', str(out))} would overwrite one of the audits. Name another folder.")
    return diff_sides(run, before, after)


def diff_sides(run: Run, old: Side | Summary, new: Side | Summary) -> Report:
    seed = run.options.seed
    if isinstance(old, Summary) or isinstance(new, Summary):
        return diff_summaries(run, old, new)
    shared = shared_cases(old.table, new.table)
    judges = judge_pairs(old, new)
    changed = causes(old, new, shared, judges)
    compared = [twin for pair in judges for twin in twins(old.table, new.table, shared, pair)]
    if not compared:
        raise InputError(
            f"{old.name} and {new.name} share no graded rows, so nothing can be compared. {changed.summary} "
            "A row is shared where the item, system, response, criterion and scale are the same. "
            "Audit the same rows both times, with the same --sample and --seed."
        )
    moved = [move for twin in compared for move in moves(twin, seed, old.ran)]
    run.inputs += [*old.inputs, *new.inputs]
    run.judge_infos += [new.judge(after) for _, after in judges]
    run.notes.append(
        f"Compared on {shared.height:,} shared cases, of {old.table.cases.height:,} old "
        f"and {new.table.cases.height:,} new."
    )
    run.warnings += _warnings(old, new, compared)
    findings = [*findings_of(moved), *(flips(twin, seed) for twin in compared), changed]
    return run.report(findings, title=f"{old.name} → {new.name}")


def _warnings(old: Side, new: Side, compared: list[Twins]) -> Iterator[str]:
    if not all(twin.mostly_shared for twin in compared):
        yield "Fewer than half of the graded rows are shared, and the findings speak only of those."
    for side, seen in ((old, {t.old_judge for t in compared}), (new, {t.judge for t in compared})):
        if side.report and side.report.stopped:
            yield f"{side.name} stopped early, so only what it settled is compared."
        if alone := [judge for judge in side.table.judges if judge not in seen]:
            yield f"Not compared, for want of a counterpart: {', '.join(alone)} in {side.name}."


_WAY_OUT = "Give the whole folders that `voirdire audit --out` wrote."


def diff_summaries(run: Run, one: Side | Summary, other: Side | Summary) -> Report:
    bare = " and ".join(dict.fromkeys(side.name for side in (one, other) if isinstance(side, Summary)))
    lack = f"There is no {saving.TABLE} for {bare}"
    old, new = _summary(one, lack), _summary(other, lack)
    judges = judge_pairs(old, new)
    moved = [move for pair in judges for move in _moves(old.report, new.report, *pair)]
    if all(move.new is None for move in moved):
        raise InputError(f"{lack}, and the two reports have no measured check in common. {_WAY_OUT}")
    run.inputs += [*old.report.inputs, *new.report.inputs]
    run.judge_infos += [judge for judge in new.report.judges if judge.name in dict(judges).values()]
    run.warnings += [
        f"{lack}, so only the reports' figures are compared. The intervals are wider, no flipped case "
        f"can be shown, and a change may come from other rows or labels. {_WAY_OUT}",
        *(f"{side.name} stopped early." for side in (old, new) if side.report.stopped),
    ]
    return run.report(
        [*findings_of(moved), _causes(old.report, new.report)], title=f"{old.name} → {new.name}"
    )


def _summary(side: Side | Summary, lack: str) -> Summary:
    if side.report is None:
        raise InputError(f"{lack}, so it cannot be compared with the table {side.name}. {_WAY_OUT}")
    if not outline.is_audit(side.report):
        raise InputError(f"{side.name} is a report of `{side.report.command}`, not an audit. {_WAY_OUT}")
    return Summary(side.name, side.report)


def _moves(old: Report, new: Report, old_judge: str, judge: str) -> Iterator[Move]:
    after = {(f.check, f.scale, f.metric): f.get() for f in new.findings if f.judge == judge}
    for finding in old.findings:
        was, good = finding.get(), about(finding.check).good
        if finding.judge != old_judge or good is None or was is None or was.value is None:
            continue
        now = after.get((finding.check, finding.scale, finding.metric))
        now = None if now is None or now.value is None else now
        change = None
        if now is not None and (now.value, now.n) != (was.value, was.n):
            ends = (_size(was), _size(now)) if good == "within" else (was, now)
            change = partial(among, unpaired(*ends))
        scale = Scale.parse(finding.scale) if finding.scale else None
        yield Move(judge, scale, finding.check, good, was, now, change, finding.status != Status.INFO)


def _size(shift: Metric) -> Metric:
    """Its distance from zero, for a metric that is bad in either direction."""
    if shift.low is None or shift.high is None:
        return Metric(name=shift.name, value=abs(shift.value or 0), n=shift.n)
    ends = {"low": max(0.0, shift.low, -shift.high), "high": max(-shift.low, shift.high)}
    return shift.model_copy(update={"value": abs(shift.value or 0), **ends})


def _causes(old: Report, new: Report) -> Finding:
    """Hashes tell that a file changed, but not whether its rubric, its rows or its verdicts did."""
    judges = {(j.name, j.sha256) for j in old.judges} != {(j.name, j.sha256) for j in new.judges}
    inputs = {source.sha256 for source in old.inputs} != {source.sha256 for source in new.inputs}
    judge = "The judges changed" if judges else "The judges have the same names and specs"
    files = "changed, in their rubric, data or recorded verdicts" if inputs else "are the same"
    return Finding(
        check="changes",
        status=Status.INFO,
        summary=f"{judge}; the input files {files}.",
        metrics=[
            Metric(name="judge_changed", value=float(judges)),
            *(Metric(name=f"{part}_changed", value=None if inputs else 0) for part in ("rubric", "data")),
        ],
    )
