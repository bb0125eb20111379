"""`voirdire diff`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from voirdire.cli.flags import FailOn, InputFlags, Json, NoText, Seed
from voirdire.cli.groups import grouped
from voirdire.cli.output import check_out, finish
from voirdire.errors import InputError


@grouped
def diff(
    old: Annotated[
        Path, Argument(metavar="OLD", help="A report's folder, its report.json, or a graded table.")
    ],
    new: Annotated[Path, Argument(metavar="NEW", help="The same, after the change.")],
    inputs: InputFlags,
    out: Annotated[
        Path | None, Option("--out", metavar="DIR", help="A folder for the diff's own report.")
    ] = None,
    fail_on: FailOn = None,
    no_text: NoText = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Show what really changed between two audits."""
    from voirdire.commands import diff as workflow

    check_out(out)
    before, after = (workflow.read_side(path, inputs.options()) for path in (old, new))
    audits = [path if path.is_dir() else path.parent for path in (old, new)]
    if out and (out / "report.json").exists() and any(out.resolve() == folder.resolve() for folder in audits):
        raise InputError(f"--out {out} would overwrite one of the audits. Name another folder.")
    finish(workflow.diff(before, after, seed), out=out, as_json=as_json, fail_on=fail_on, no_text=no_text)
