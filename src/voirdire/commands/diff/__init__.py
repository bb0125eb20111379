"""What changed between two audits, on the rows that they share."""

from collections.abc import Iterator
from typing import Any

from voirdire.commands.diff.causes import causes
from voirdire.commands.diff.flips import flips
from voirdire.commands.diff.moves import moves
from voirdire.commands.diff.sides import Side, Summary, read_side
from voirdire.commands.diff.summaries import diff_summaries
from voirdire.commands.diff.twins import Twins, judge_pairs, shared_cases, twins
from voirdire.commands.diff.wording import findings_of
from voirdire.commands.run import Run
from voirdire.errors import InputError
from voirdire.files import check_folder as check_folder
from voirdire.findings import NextStep as NextStep
from voirdire.options import Options as Options
from voirdire.report.report import Report
from voirdire.spelling import option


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
