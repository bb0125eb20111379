"""`grade`: only grade, live or in batches, and say how many verdicts are usable."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from voirdire import formats
from voirdire.checks.registry import run_checks
from voirdire.commands.grading import (
    grade_tasks,
    missing_tasks,
    preflight,
)
from voirdire.commands.recorded import without_foreign_verdicts
from voirdire.commands.run import Run
from voirdire.errors import InputError
from voirdire.findings import NextStep
from voirdire.options import Options
from voirdire.report.report import Report
from voirdire.spelling import option
from voirdire.table import schema
from voirdire.table.schema import was_asked
from voirdire.table.table import Table
from voirdire.table.view import sampled
from voirdire.text import counted


def grade(run: Run, data: Any) -> Report:
    options, out = run.options, run.options.out
    if not run.judges:
        raise InputError(f"grade needs a judge. Name it with {option('judge')}.")
    table = run.load(data)
    _check_batch_options(options)
    if out:
        formats.check_writable(out)
        run.check_output(out)
    if options.batch_requests:
        run.check_output(options.batch_requests)
    table = sampled(table, options.sample, options.seed)
    run.add_source(table)
    table = run.runner.run_rounds(partial(_grade_all, run, table))
    # That a batch's answers are not here yet says nothing of the judge.
    pending = (options.batch_requests and not options.batch_results) or (
        options.no_wait and run.runner.stopped
    )
    findings = [] if options.dry_run or pending else run_checks(table, run.settings(only=["coverage"]))
    for finding in findings:
        # A finding's next step is one for an audit; the way to go on grading is the same command again.
        finding.next_step = None
    run.record_judges(table)
    run.notes += _abstention_notes(run, table)
    report = run.report(findings, table)
    if out and not options.dry_run and not (report.in_vain and out.exists()):
        formats.write_table(table, out)
        run.written.append(out)
    return report


def _check_batch_options(options: Options) -> None:
    if options.no_wait and not options.batch:
        raise InputError(f"{option('no_wait')} is for batches. Add {option('batch', True)}.")
    if options.batch and (options.batch_requests or options.batch_results):
        raise InputError(
            f"{option('batch')} sends the calls itself. Leave it out to use request and result files."
        )
    if options.batch_results and options.dry_run:
        raise InputError(
            f"{option('batch_results')} sends nothing, so it has no dry run. Leave out {option('dry_run')}."
        )
    if options.batch_requests and options.out and options.batch_requests.resolve() == options.out.resolve():
        raise InputError(
            f"{options.batch_requests}: is also {option('out')}. Give the requests another name."
        )


def _abstention_notes(run: Run, table: Table) -> Iterator[str]:
    step = NextStep(command="label", data=[str(run.options.out)], options={"abstained": True})
    serve = f" To label them: {step}" if run.options.out else ""
    for judge in run.judges:
        asked = table.verdicts.filter(was_asked(), judge=judge.name)
        if left := asked.filter(schema.null_reason() == str(schema.Null.ABSTAINED)).height:
            yield (
                f'"{judge.name}" left {left:,} of {counted(asked.height, "row")} to a person, as it was less '
                f"sure than its min_confidence. Their verdict is empty, and their error is abstained.{serve}"
            )


def _grade_all(run: Run, table: Table) -> Table:
    preflight(table, run.judges, run.runner)
    table = without_foreign_verdicts(run, table)
    for judge in run.judges:
        table = grade_tasks(table, judge, run.runner, missing_tasks(table, judge.name, run.options.trials))
    return table
