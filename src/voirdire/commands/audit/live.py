"""The calls of an audit: grading and probing the live judges."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from voirdire.checks.catalog import Settings
from voirdire.commands.audit.probing import Examination, grades_all, rounds
from voirdire.commands.grading import preflight, recorded_name_notes
from voirdire.commands.run import Run
from voirdire.judges import Judge, Writer, resolve_writer
from voirdire.judges.ledger import INTERRUPTED
from voirdire.probes import PROBES
from voirdire.probes.base import Probe
from voirdire.probes.custom import rehearse
from voirdire.spelling import option
from voirdire.table.schema import Null
from voirdire.table.table import Table


def grade_and_probe(run: Run, table: Table, settings: Settings, own_probes: Sequence[Probe]) -> Table:
    """Return `table` with the live judges' verdicts and probe rows, as far as the run got."""
    writer, runner = run.writer, run.runner
    preflight(table, run.judges, runner)
    runner.check([writer])
    for probe in own_probes:
        rehearse(table, probe)
    if not run.options.dry_run:
        run.notes += recorded_name_notes(table, run.judges)
    probes = [probe for probe in (*PROBES.values(), *own_probes) if settings.wants(probe.name)]
    examinations = [
        Examination(table, judge, probes, settings, runner, writer, _as_writer(run, spec, judge))
        for spec, judge in zip(run.options.judge, run.judges, strict=True)
    ]
    try:
        for step in rounds(table, settings, examinations, runner, run.options.trials):
            table = step
        run.stopped = runner.stopped
    except KeyboardInterrupt:
        # The runner catches it only while calls are out.
        run.stopped = runner.stopped or INTERRUPTED
    if run.options.dry_run:
        _note_further_calls(run, table, settings, examinations)
    return table


def _as_writer(run: Run, spec: Any, judge: Judge) -> Writer | None:
    """The judge's own model as a writer, for the natural forms that need its words."""
    is_model = not isinstance(spec, Judge) and judge.info().kind == "model"
    return resolve_writer(spec, run.options.base_url) if run.writer and is_model else None


def _note_further_calls(run: Run, table: Table, settings: Settings, examinations: list[Examination]) -> None:
    unasked = table.verdicts.filter(pl.col("error") == str(Null.NOT_ASKED))["judge"]
    more = sum(each.most_calls(table, ungraded=each.judge.name in unasked) for each in examinations)
    planned = run.runner.planned
    if more:
        cost = (
            f" (about ${planned.cost * more / planned.calls:,.2f})" if planned.cost and planned.calls else ""
        )
        run.notes.append(
            f"Probes depend on the verdicts and stop once settled. They may add up to about {more:,} judge "
            f"calls{cost}{', and two or three writer calls for each' if run.writer else ''}; "
            f"{option('max_calls')} and {option('max_cost')} set a limit."
        )
    if unasked.len() and not grades_all(settings):
        run.notes.append(
            "Only probes are asked for, so grading stops once they are settled, and may take far less."
        )
