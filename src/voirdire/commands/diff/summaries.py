"""What can be compared of two reports without their rows: the deciding metrics, unpaired."""

from collections.abc import Iterator
from functools import partial

from voirdire.checks.catalog import about
from voirdire.commands.diff.moves import Move, unpaired
from voirdire.commands.diff.sides import Side, Summary
from voirdire.commands.diff.twins import judge_pairs
from voirdire.commands.diff.wording import findings_of
from voirdire.commands.run import Run
from voirdire.errors import InputError
from voirdire.findings import Finding, Metric, Status
from voirdire.report import outline, saving
from voirdire.report.report import Report
from voirdire.stats.estimate import among
from voirdire.table.scale import Scale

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
