"""`voirdire label`."""

import getpass
import shlex
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from voirdire.cli.echo import data_arguments
from voirdire.cli.flags import Files, InputFlags, Seed
from voirdire.cli.groups import grouped

if TYPE_CHECKING:
    from voirdire.commands.label.session import Session
    from voirdire.report.terminal import Terminal
    from voirdire.table.table import Table


@grouped
def label(
    files: Files,
    inputs: InputFlags,
    budget: Annotated[
        int | None,
        Option("--budget", min=1, metavar="N", help="Rows to label: 100, or as many as last time."),
    ] = None,
    annotator: Annotated[
        str | None,
        Option("--annotator", metavar="NAME", help="Who is labelling; your login name by default."),
    ] = None,
    save: Annotated[
        Path | None,
        Option("--save", metavar="FILE", help="The page saves to this CSV; labels.csv by default."),
    ] = None,
    out: Annotated[
        Path | None,
        Option("--out", metavar="FILE", help="Write the sample as a .csv or .xlsx sheet, and exit."),
    ] = None,
    port: Annotated[int, Option("--port", min=0, max=65535, metavar="N", help="0 picks a free port.")] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the page's address.")] = False,
    seed: Seed = 0,
) -> None:
    """Label a random sample of rows, in a browser or in a spreadsheet."""
    from voirdire.commands.label.session import cautions, default_file, open_session, sheet_session
    from voirdire.commands.label.sheet import write_sheet
    from voirdire.formats import load
    from voirdire.report.terminal import Terminal

    table = load(files, inputs.options())
    save = save or default_file()
    session = (sheet_session if out else open_session)(table, save, annotator or _login(), budget, seed)
    earlier = _earlier(files, inputs, table, session, annotator)
    if earlier:
        # The new file holds these labels too, so it takes the place of the old ones.
        session, inputs = (
            replace(session, budget=max(session.budget, max(earlier) + 1)),
            replace(inputs, labels=None),
        )
    warnings = [*table.warnings, *cautions(table, session, seed)]
    if out:
        warnings += write_sheet(session.sample, session.budget, out, annotator, earlier)
    elif earlier:
        session.adopt(earlier)
    finished = len(earlier) == session.budget if out else session.state()["place"] is None
    if finished and session.budget < len(session.sample):
        warnings.append(f"All {session.budget:,} rows of the sample are done. A larger --budget extends it.")
    errors, terminal = Terminal(sys.stderr), Terminal(sys.stdout)
    for line in (*table.notes, *(f"Warning: {warning}" for warning in warnings)):
        errors.say(line, "dim")
    terminal.say(session.sample.describe(session.budget))
    if earlier:
        terminal.say_whole(f"The {len(earlier):,} labels that you have are carried over to {out or save}.")
    if out:
        terminal.say_whole(f"Wrote {out}. Fill in its label column from the top down.")
    else:
        _serve(session, port, not no_browser, terminal)
    if out or session.state()["labelled"]:
        own = inputs.labels and any(path.resolve() == (out or save).resolve() for path in inputs.labels)
        added = "" if own else f" --labels {shlex.quote(str(out or save))}"
        terminal.say_whole(f"Then: voirdire audit {data_arguments(files, inputs)}{added}", "cyan")


def _earlier(
    files: list[Path], inputs: InputFlags, table: "Table", session: "Session", annotator: str | None
) -> dict[int, str]:
    """Labels to carry over. Those in the data itself would then count twice, so they must be in --labels."""
    from voirdire.commands.label.earlier import earlier_labels
    from voirdire.formats import load

    others = [path for path in inputs.labels or () if path.resolve() != session.ledger.path.resolve()]
    earlier = earlier_labels(table, session.sample, annotator) if others else {}
    return {} if earlier and load(files, replace(inputs, labels=None).options()).labels.height else earlier


def _login() -> str:
    try:
        name = getpass.getuser()
    except (OSError, KeyError):
        name = ""
    return name if name[:1].isalnum() else "me"


def _serve(session: "Session", port: int, open_browser: bool, terminal: "Terminal") -> None:
    import threading
    import webbrowser

    from voirdire.commands.label.server import LabelServer

    with LabelServer(session, port) as server, suppress(KeyboardInterrupt):
        terminal.say_whole(f"Label at {server.url}", "bold")
        terminal.say_whole(
            f"Each label of {session.annotator} is saved at once to {session.ledger.path}. Ctrl-C stops."
        )
        if open_browser:
            # Opening can block until the browser exits, and the browser waits for this server.
            threading.Thread(target=webbrowser.open, args=(server.url,), daemon=True).start()
        server.serve_forever()
    state = session.state()
    terminal.say()
    terminal.say(f"{state['labelled']:,} of {session.budget:,} labelled, {state['skipped']:,} skipped.")
