"""What the rubric commands share: the instructions of a source, and the account of a run's calls."""

from pathlib import Path

from voirdire import formats
from voirdire.checks.composing import counted
from voirdire.errors import InputError
from voirdire.formats.rubric_documents import is_document, read_document
from voirdire.formats.rubric_files import input_info, prompts_of
from voirdire.judges import Runner
from voirdire.report.report import Report
from voirdire.table.source import ReadOptions
from voirdire.table.view import item_order


def read_tasks(source: Path, options: ReadOptions, report: Report) -> dict[str | None, str]:
    """A document's text under None, or a table's instructions by item, in the order of the report's seed."""
    if is_document(source):
        text = read_document(source)
        report.inputs.append(input_info(source, "document"))
        return {None: text}
    table = formats.load(source, options)
    prompts = prompts_of(table)
    if not prompts:
        raise InputError(
            f"{source}: holds no instructions. Add a prompt column, or name yours with --column prompt=NAME."
        )
    if bare := table.cases["item"].n_unique() - len(prompts):
        report.warnings.append(f"{source}: left out {counted(bare, 'item')} with no instruction.")
    report.inputs += table.inputs
    report.warnings += table.warnings
    return {item: prompts[item] for item in item_order(table, report.seed) if item in prompts}


def account(report: Report, runner: Runner) -> Report:
    """`report`, with what the runner used, or in a dry run would use."""
    report.usage, report.stopped = runner.usage, runner.stopped or report.stopped
    report.notes += runner.notes
    if runner.options.dry_run:
        report.planned = runner.planned
    return report
