"""The command line: parse, call, print."""

import atexit
import gc
import sys
import traceback
from contextlib import suppress
from typing import Annotated, NoReturn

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
    if arguments is None:
        _collect_less()
    try:
        with shell_spelling():
            app(arguments, prog_name="voirdire")
    except SystemExit as stop:
        # Status 1 means a tripped gate and nothing else, but typer also gives it for a closed pipe.
        sys.exit(2 if stop.code == 1 and not isinstance(stop.__context__, typer.Exit) else stop.code)
    except (InputError, OSError) as error:
        from voirdire.report.words import printable

        _fail(2, printable(str(error)))
    except KeyboardInterrupt:
        raise
    except BaseException:  # A panic in polars is no Exception.
        _fail(4, f"an internal error. Stored calls are kept. Please report this:\n{traceback.format_exc()}")


def _collect_less() -> None:
    """Spare a short command the collector's passes over the modules, as they load and at the exit."""

    def collect_as_usual(*_: object) -> None:
        gc.set_threshold(20_000, 2, 10)

    # The first pass waits for more objects than the imports make.
    gc.set_threshold(250_000)
    gc.callbacks.append(collect_as_usual)
    atexit.register(gc.freeze)


def _fail(status: int, message: str) -> NoReturn:
    with suppress(OSError):
        print(f"voirdire: {message}", file=sys.stderr)
    sys.exit(status)
