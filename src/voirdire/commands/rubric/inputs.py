"""What the rubric commands share of a run. Each input may be a path or an object in memory."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from voirdire.commands.run import Run
from voirdire.errors import InputError
from voirdire.findings import Finding, Usage
from voirdire.formats.loading import input_info, read_rubric
from voirdire.formats.rubrics.documents import is_document, read_document
from voirdire.formats.rubrics.reading import prompts_of
from voirdire.report.report import Report
from voirdire.spelling import option
from voirdire.table.rubric import Rubric
from voirdire.table.table import Table
from voirdire.table.view import item_order
from voirdire.text import counted


def as_path(given: Any) -> Path | None:
    """Return the path that the user gave, or None for an object."""
    return Path(given) if isinstance(given, str | PathLike) else None


def load_rubric(run: Run, given: Any, role: str = "the rubric") -> Rubric:
    """Read a rubric, and list it among the run's inputs. Messages call one that has no path by its `role`."""
    path = as_path(given)
    rubric = read_rubric(path or given)
    run.inputs.append(input_info(path or given).model_copy(update={"name": str(path or role)}))
    return rubric if path else replace(rubric, name=role)


def load_table(run: Run, data: Any) -> Table:
    """Read a table of prompts or responses. Its warnings reach the report, and its notes do not."""
    table = run.load(data)
    run.inputs += table.inputs
    run.warnings += table.warnings
    return table


def read_tasks(run: Run, source: Any) -> dict[str | None, str]:
    """Return a table's instructions by item, shuffled by the seed; or a document's text, under None."""
    path = as_path(source)
    if path and is_document(path):
        text = read_document(path)
        run.inputs.append(input_info(path, "document"))
        return {None: text}
    table, name = load_table(run, path or source), path or "the source"
    prompts = prompts_of(table)
    if not prompts:
        raise InputError(
            f"{name}: holds no instructions. Add a prompt column, or name yours with "
            f"{option('columns', {'prompt': 'NAME'})}."
        )
    if bare := table.cases["item"].n_unique() - len(prompts):
        run.warnings.append(f"{name}: left out {counted(bare, 'item')} with no instruction.")
    return {item: prompts[item] for item in item_order(table, run.options.seed) if item in prompts}


def report_with_plan(run: Run, findings: Sequence[Finding], title: str) -> Report:
    """Return the report of a command that may have needed no runner. A dry run then plans no call."""
    report = run.report(findings, title=title)
    if run.options.dry_run and report.planned is None:
        report.planned = Usage()
    return report
