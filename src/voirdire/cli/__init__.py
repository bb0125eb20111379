"""The command line: parse, call, print."""

import sys
from typing import Annotated

import typer

from voirdire.cli.commands import app
from voirdire.cli.flags import Verbose, logging_shown
from voirdire.errors import InputError
from voirdire.spelling import shell_spelling
from voirdire.version import __version__

__all__ = ["app", "main"]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"voirdire {__version__}")
        raise typer.Exit


@app.callback()
def voirdire(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
    verbose: Verbose = False,
) -> None:
    """Find out whether your LLM judge, rubric and ranking can be trusted, and what to change."""
    context.with_resource(logging_shown(verbose))


def main(arguments: list[str] | None = None) -> None:
    """Run a command, and turn its errors into exit statuses."""
    try:
        with shell_spelling():
            app(arguments, prog_name="voirdire")
    except InputError as error:
        from voirdire.report.words import printable

        print(f"voirdire: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
