"""`voirdire label`."""

import getpass
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from voirdire.commands.label.sample import write_sheet
from voirdire.commands.label.session import default_file, open_session, session_warnings, sheet_session
from voirdire.commands.run import Run
from voirdire.options import Options

if TYPE_CHECKING:
    from voirdire.commands.label.session import Session
    from voirdire.report.terminal import Terminal
    from voirdire.table.table import Table


def label(run: Run, files: list[Path]) -> None:
    inputs = run.options
    budget, annotator, save, out, seed = inputs.budget, inputs.annotator, inputs.save, inputs.out, inputs.seed
    port, no_browser = inputs.port, inputs.no_browser
    from voirdire.report.terminal import Terminal

    table = run.load(files)
    save = save or default_file()
    session = (sheet_session if out else open_session)(table, save, annotator or _login(), budget, seed)
    earlier = _earlier(files, inputs, table, session, annotator)
    if earlier:
        # The new file holds these labels too, so it takes the place of the old ones.
        session = replace(session, budget=max(session.budget, max(earlier) + 1))
        inputs = replace(inputs, labels=())
    warnings = [*table.warnings, *session_warnings(table, session, seed)]
    if out:
        warnings += write_sheet(session.sample, session.budget, out, annotator, earlier)
    elif earlier:
        session.adopt(earlier)
    finished = len(earlier) == session.budget if out else session.progress().next_index is None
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
    if out or session.progress().labelled:
        own = any(path.resolve() == (out or save).resolve() for path in inputs.labels)
        labels = [*inputs.labels] if own else [*inputs.labels, out or save]
        terminal.say_whole(f"Then: {run.origin.then('audit', labels=[str(path) for path in labels])}", "cyan")


def _earlier(
    files: list[Path], inputs: Options, table: "Table", session: "Session", annotator: str | None
) -> dict[int, str]:
    """Labels to carry over. Those in the data itself would then count twice, so they must be in --labels."""
    from voirdire.commands.label.sample import earlier_labels
    from voirdire.formats import load

    others = [path for path in inputs.labels or () if path.resolve() != session.label_file.path.resolve()]
    earlier = earlier_labels(table, session.sample, annotator) if others else {}
    return {} if earlier and load(files, replace(inputs, labels=())).labels.height else earlier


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
            f"Each label of {session.annotator} is saved at once to {session.label_file.path}. Ctrl-C stops."
        )
        if open_browser:
            # Opening can block until the browser exits, and the browser waits for this server.
            threading.Thread(target=webbrowser.open, args=(server.url,), daemon=True).start()
        server.serve_forever()
    progress = session.progress()
    terminal.say()
    terminal.say(f"{progress.labelled:,} of {session.budget:,} labelled, {progress.skipped:,} skipped.")
