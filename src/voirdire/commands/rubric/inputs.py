"""The instructions that a rubric is written for, or rated against."""

from pathlib import Path

from voirdire import formats
from voirdire.commands.run import Run
from voirdire.errors import InputError
from voirdire.formats.rubric_documents import is_document, read_document
from voirdire.formats.rubric_files import input_info, prompts_of
from voirdire.table.view import item_order
from voirdire.text import counted


def read_tasks(source: Path, run: Run) -> dict[str | None, str]:
    """A document's text under None, or a table's instructions by item, in the order of the report's seed."""
    if is_document(source):
        text = read_document(source)
        run.inputs.append(input_info(source, "document"))
        return {None: text}
    table = formats.load(source, run.options)
    prompts = prompts_of(table)
    if not prompts:
        raise InputError(
            f"{source}: holds no instructions. Add a prompt column, or name yours with --column prompt=NAME."
        )
    if bare := table.cases["item"].n_unique() - len(prompts):
        run.warnings.append(f"{source}: left out {counted(bare, 'item')} with no instruction.")
    run.inputs += table.inputs
    run.warnings += table.warnings
    return {item: prompts[item] for item in item_order(table, run.options.seed) if item in prompts}
