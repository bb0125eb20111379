"""What `voirdire label` prints, and serving its page until Ctrl-C."""

import sys
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

from voirdire.commands.label.advice import step_with_labels
from voirdire.commands.label.server import LabelServer
from voirdire.commands.label.session import Session
from voirdire.commands.label.start import start_labelling
from voirdire.commands.run import Run
from voirdire.report.terminal import Terminal


def label(run: Run, files: list[Path]) -> None:
    labelling = start_labelling(run, files)
    session, file, is_sheet = labelling.session, labelling.file, run.options.out is not None
    errors, terminal = Terminal(sys.stderr), Terminal(sys.stdout)
    for note in run.notes:
        errors.say(note, "dim")
    for warning in run.warnings:
        errors.say_whole(f"Warning: {warning}", "dim")  # it may end in a command
    terminal.say(session.sample.describe(session.budget))
    if labelling.carried_over:
        terminal.say_whole(f"The {labelling.carried_over:,} labels that you have are carried over to {file}.")
    if is_sheet:
        terminal.say_whole(f"Wrote {file}. Fill in its label column from the top down.")
    else:
        _serve(session, run.options.port, not run.options.no_browser, terminal)
    if going_on := labelling.going_on():
        purpose, step = going_on
        terminal.say_whole(f"{purpose}{', once it is filled' if is_sheet else ''}: {step}")
    if is_sheet or session.progress().labelled:
        terminal.say_whole(f"Then: {step_with_labels(labelling.next_step)}", "cyan")


def _serve(session: Session, port: int, open_browser: bool, terminal: Terminal) -> None:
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
