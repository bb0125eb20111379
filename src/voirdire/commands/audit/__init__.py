"""An audit: grade what is not graded, probe the live judges, and run every check that the data allows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from voirdire.checks import run_checks
from voirdire.checks.catalog import Settings
from voirdire.commands.audit.probing import Examination, grades_all, rounds
from voirdire.commands.grading import ask, preflight, still_to_ask
from voirdire.findings import JudgeInfo
from voirdire.judges import Judge, Runner, Writer
from voirdire.judges.ledger import INTERRUPTED
from voirdire.probes import PROBES
from voirdire.probes.base import Probe
from voirdire.probes.custom import rehearse
from voirdire.report.report import Report
from voirdire.table.schema import RECORDED, Null
from voirdire.table.table import Table


@dataclass(frozen=True)
class Live:
    """Who is called in an audit."""

    judges: Sequence[Judge] = ()
    writer: Writer | None = None
    own_writers: Sequence[Writer | None] = ()  # for each judge, its model as a writer
    probes: Sequence[Probe] = ()  # the user's own
    trials: int = 1


def audit_recorded(table: Table, settings: Settings) -> Report:
    return Report(
        seed=settings.seed,
        inputs=list(table.inputs),
        judges=[JudgeInfo(name=name, kind="recorded") for name in table.judges],
        findings=run_checks(table, settings),
        notes=list(table.notes),
        warnings=list(table.warnings),
        table=table,
    )


def audit_live(table: Table, settings: Settings, live: Live, runner: Runner) -> Report:
    preflight(table, live.judges, runner)
    runner.check([live.writer])
    for probe in live.probes:
        rehearse(table, probe)
    notes = _naming_notes(table, live.judges)
    probes = [probe for probe in (*PROBES.values(), *live.probes) if settings.wants(probe.name)]
    own_writers = live.own_writers or [None] * len(live.judges)
    examinations = [
        Examination(table, judge, probes, settings, runner, live.writer, own)
        for judge, own in zip(live.judges, own_writers, strict=True)
    ]
    try:
        for step in rounds(table, settings, examinations, runner, live.trials):
            table = step
        stopped = runner.stopped
    except KeyboardInterrupt:
        # The runner catches it only while calls are out.
        stopped = runner.stopped or INTERRUPTED
    if runner.options.dry_run:
        report = _dry_run(table, settings, live, runner, examinations)
    else:
        if stopped and not table.verdicts["verdict"].count():
            # With no verdict at all, a page of skipped checks would only bury the reason.
            settings = replace(settings, only=["coverage"])
        report = called(audit_recorded(table, settings), live.judges, runner, notes)
    return report.model_copy(update={"stopped": stopped})


def grade_all(table: Table, judges: Sequence[Judge], runner: Runner, trials: int = 1) -> Report:
    """Only grade. The report holds the table, and says how many verdicts are usable."""
    preflight(table, judges, runner)
    notes = _naming_notes(table, judges)
    for judge in judges:
        table = ask(table, judge, runner, still_to_ask(table, judge.name, trials))
    report = called(audit_recorded(table, Settings(only=["coverage"])), judges, runner, notes)
    # A finding's command is one for an audit; the way to go on grading is the same command again.
    findings = (
        [] if runner.options.dry_run else [f.model_copy(update={"command": None}) for f in report.findings]
    )
    return report.model_copy(update={"command": "grade", "findings": findings})


def called(report: Report, judges: Sequence[Judge], runner: Runner, notes: Sequence[str] = ()) -> Report:
    """`report`, with what the live judges are and what their calls used."""
    infos = {info.name: info for info in (*report.judges, *(judge.info() for judge in judges))}
    return report.model_copy(
        update={
            "judges": list(infos.values()),
            "usage": runner.usage,
            "planned": runner.planned if runner.options.dry_run else None,
            "notes": [*report.notes, *notes, *runner.notes],
            "stopped": runner.stopped,
        }
    )


def _naming_notes(table: Table, judges: Sequence[Judge]) -> list[str]:
    names = {judge.name for judge in judges}
    notes = [
        f'"{name}" continues the recorded verdicts of that name: they were not asked for again.'
        for name in table.judges
        if name in names
    ]
    if RECORDED in table.judges and RECORDED not in names:
        notes.append(
            "The recorded verdicts count as another judge's. If the live judge gave them, "
            f"--judge {RECORDED}=SPEC saves grading them again."
        )
    return notes


def _dry_run(
    table: Table, settings: Settings, live: Live, runner: Runner, examinations: list[Examination]
) -> Report:
    unasked = table.verdicts.filter(pl.col("error") == str(Null.NOT_ASKED))["judge"]
    more = sum(
        examination.most_calls(table, ungraded=judge.name in unasked)
        for judge, examination in zip(live.judges, examinations, strict=True)
    )
    planned, notes = runner.planned, []
    if more:
        cost = (
            f" (about ${planned.cost * more / planned.calls:,.2f})" if planned.cost and planned.calls else ""
        )
        notes.append(
            f"Probes depend on the verdicts and stop once settled. They may add up to about {more:,} judge "
            f"calls{cost}{', and two or three writer calls for each' if live.writer else ''}; "
            "--max-calls and --max-cost set a limit."
        )
    if unasked.len() and not grades_all(settings):
        notes.append(
            "Only probes are asked for, so grading stops once they are settled, and may take far less."
        )
    report = Report(
        seed=settings.seed, inputs=list(table.inputs), notes=list(table.notes), warnings=list(table.warnings)
    )
    return called(report, live.judges, runner, notes)
