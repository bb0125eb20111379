"""`audit`: grade what is not graded, probe the live judges, and run every check that the data allows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from voirdire.checks.base import Check
from voirdire.checks.custom import custom_check, rehearse
from voirdire.checks.probing.alterations import CONTROL
from voirdire.checks.registry import CHECKS, audit_checks, run_checks
from voirdire.checks.settings import Settings
from voirdire.commands.choices import column_to_slice_by, one_of
from voirdire.commands.held_out import sample_with_held_out
from voirdire.commands.run import Run
from voirdire.errors import InputError
from voirdire.findings import Finding, Status
from voirdire.report.methods import methods_paragraph
from voirdire.report.report import Report
from voirdire.report.saving import TABLE as TABLE
from voirdire.spelling import option
from voirdire.table.schema import Null
from voirdire.table.table import Table

# What only a live judge needs is imported where it is used, so that a recorded audit does not wait for it.
if TYPE_CHECKING:
    from voirdire.commands.audit.scheduler import ProbeScheduler
    from voirdire.judges import Judge, Writer


def audit(run: Run, data: Any) -> Report:
    run.save_to(run.options.out, extends_table=True)
    table = run.load(data)
    _check_input_kept(run, table)
    return audit_table(run, table)


def audit_table(run: Run, table: Table) -> Report:
    """Audit a table that is loaded already. All options are checked before any call is made."""
    options = run.options
    custom = [_custom_check(spec) for spec in options.probes]
    settings = _settings(run, table, custom)
    items = table.item_count
    table = sample_with_held_out(run, table)
    run.add_source(table)
    if run.judges:
        table = _grade_and_probe(run, table, settings, custom)
        if options.dry_run:
            run.judge_infos += [judge.info() for judge in run.judges]
            return run.report()
        if run.stopped and not table.verdicts["verdict"].count():
            # With no verdict at all, a page of skipped checks would only bury the reason.
            settings = replace(settings, only=["coverage"])
    elif (options.writer and not table.labels.height) or custom or options.trials != 1:
        needing = f"{option('writer')}, {option('probes')} and {option('trials')}"
        raise InputError(f"{needing} need a live judge. Name it with {option('judge')}.")
    elif not (table.verdicts.height or table.labels.height):
        raise _nothing_to_audit(table)
    run.record_judges(table)
    findings = run_checks(table, settings, custom)
    if run.writer:
        from voirdire.commands.audit.naming import name_patterns

        name_patterns(findings, run.writer, run.runner)
    if run.judges:
        from voirdire.commands.audit.certified import write_certified

        write_certified(run, findings, table)
    not_run = [check for check in settings.only if options.only and not _ran(check, findings, table, run)]
    run.warnings += [
        f"{check} was asked for by name and could not run, which trips a gate." for check in not_run
    ]
    report = run.report(findings, table)
    return report.model_copy(update={"not_run": not_run, "methods": methods_paragraph(report, table, items)})


def _ran(check: str, findings: Sequence[Finding], table: Table, run: Run) -> bool:
    """Whether a check gave a result for each judge under audit: the live ones, or else all."""
    ran = {f.judge for f in findings if f.check == check and f.status != Status.SKIPPED}
    return bool(ran) and (None in ran or ran >= set([judge.name for judge in run.judges] or table.judges))


def _check_input_kept(run: Run, table: Table) -> None:
    """Refuse to replace the table that is being read, which may have been paid for, by a part of it."""
    sample = run.options.sample
    if sample is not None and sample < table.item_count:
        run.refuse_loss(f"{option('sample')} would keep {sample:,} of its {table.item_count:,} items")
    if (
        run.options.no_text
        and run.rewrites_input
        and not table.without_text().to_polars().equals(table.to_polars())
    ):
        run.refuse_loss(f"{option('no_text')} would drop its text")


def _nothing_to_audit(table: Table) -> InputError:
    names = ", ".join(source.name for source in table.inputs[:3]) or "the data"
    others = f" Its other columns are {', '.join(table.extras[:12])}." if table.extras else ""
    return InputError(
        f"{names}: there are no verdicts to audit. Name their column with "
        f"{option('columns', {'verdict': 'NAME'})}, or have the rows graded with {option('judge')}.{others}"
    )


def _custom_check(spec: Any) -> Check:
    from voirdire.llm.user_code import load_function

    function = spec if callable(spec) else load_function(str(spec))
    name = getattr(function, "__name__", "own_probe")
    if name in (CONTROL, *(check.id for check in audit_checks())):
        raise InputError(f'probe "{name}" has the name of a built-in check. Rename the function.')
    return custom_check(name, function)


def _settings(run: Run, table: Table, custom: Sequence[Check]) -> Settings:
    if len({check.id for check in custom}) < len(custom):
        raise InputError("two probes have the same name. Give each function its own.")
    options = run.options
    checks = [check.id for check in audit_checks(table, custom)]
    server = {"base_url": options.base_url} if options.base_url else {}
    return run.settings(
        live_judges={
            judge.name: {"judge": str(spec), **server} if isinstance(spec, str | Path) else {"judge": None}
            for spec, judge in zip(options.judge, run.judges, strict=True)
        },
        prompted_judges=[judge.name for judge in run.judges if judge.info().kind == "model"],
        writer=options.writer
        and {"writer": str(options.writer) if isinstance(options.writer, str | Path) else None},
        only=[one_of("only", "check", name, checks) for name in options.only],
        max_error=options.max_error,
        epsilon=options.epsilon,
        without_flagged=options.without_flagged,
        by=[column_to_slice_by(table, name) for name in options.by],
        thresholds=run.thresholds(checks, ignored={check.id for check in CHECKS}.difference(checks)),
    )


def _grade_and_probe(run: Run, table: Table, settings: Settings, custom: Sequence[Check]) -> Table:
    """Return `table` with the live judges' verdicts and probe rows, as far as the run got."""
    from voirdire.commands.audit.caller import ProbeCaller
    from voirdire.commands.audit.scheduler import ProbeScheduler, run_rounds
    from voirdire.commands.grading import preflight
    from voirdire.commands.recorded import without_foreign_verdicts
    from voirdire.llm.budget import INTERRUPTED

    writer, runner = run.writer, run.runner
    preflight(table, run.judges, runner)
    runner.check([writer])
    for check in custom:
        rehearse(table, check)
    table = without_foreign_verdicts(run, table)
    checks = [check for check in audit_checks(custom=custom) if settings.wants(check.id)]
    schedulers = [
        ProbeScheduler(
            table, ProbeCaller(judge, runner, writer, _as_writer(run, spec, judge)), checks, settings
        )
        for spec, judge in zip(run.options.judge, run.judges, strict=True)
    ]
    try:
        for step in run_rounds(table, settings, schedulers, runner, run.options.trials):
            table = step
        run.stopped = runner.stopped
    except KeyboardInterrupt:
        # The runner catches it only while calls are out.
        run.stopped = runner.stopped or INTERRUPTED
    if run.options.dry_run:
        _note_further_calls(run, table, settings, schedulers)
    return table


def _as_writer(run: Run, spec: Any, judge: "Judge") -> "Writer | None":
    """The judge's own model as a writer, for the natural forms that need its words."""
    from voirdire.judges import Judge, resolve_writer

    is_model = not isinstance(spec, Judge) and judge.info().kind == "model"
    return resolve_writer(spec, run.options.base_url) if run.writer and is_model else None


def _note_further_calls(
    run: Run, table: Table, settings: Settings, schedulers: "list[ProbeScheduler]"
) -> None:
    from voirdire.commands.audit.scheduler import grades_all

    unasked = table.verdicts.filter(pl.col("error") == str(Null.NOT_ASKED))["judge"]
    more = sum(each.most_calls(table, ungraded=each.judge.name in unasked) for each in schedulers)
    planned = run.runner.planned
    if more:
        usual = min(more, sum(each.usual_calls(table) for each in schedulers))
        usual_cost, cost = (
            f" (about ${planned.cost * calls / planned.calls:,.2f})" if planned.cost and planned.calls else ""
            for calls in (usual, more)
        )
        run.notes.append(
            f"Probes depend on the verdicts and stop once settled. On a sound judge they are likely to take "
            f"about {usual:,} calls{usual_cost}. They may add up to about {more:,} judge "
            f"calls{cost}{', and two or three writer calls for each' if run.writer else ''}; "
            f"{option('max_calls')} and {option('max_cost')} set a limit."
        )
    for each in schedulers:
        for probe, cases, usage, most in each.plan_long_prompts(table, ungraded=each.judge.name in unasked):
            tokens = f" and {usage.input_tokens:,} input tokens" if usage.input_tokens else ""
            cost = f" (about ${usage.cost:,.2f})" if usage.cost else ""
            beyond = f" A close call may take up to about {most:.1f} times that." if most > 1 else ""
            run.notes.append(
                f"The probe {probe} sends long prompts. The estimate includes {usage.calls:,} calls{tokens}"
                f"{cost} for it, on {cases:,} cases. A clear fault takes less.{beyond}"
            )
    if unasked.len() and not grades_all(settings):
        run.notes.append(
            "Only probes are asked for, so grading stops once they are settled, and may take far less."
        )
