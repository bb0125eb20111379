"""`label`: labelling a random sample of rows, in a browser or in a spreadsheet."""

import getpass
from dataclasses import dataclass, replace
from pathlib import Path

from voirdire.commands.label.sample import earlier_labels, write_sheet
from voirdire.commands.label.session import Session, default_file, open_session, sheet_session
from voirdire.commands.run import Run
from voirdire.findings import NextStep
from voirdire.formats import load
from voirdire.table.schema import RESPONSE_TEXTS
from voirdire.table.table import Table


@dataclass(frozen=True)
class Labelling:
    """A sample that is ready to be labelled."""

    session: Session
    file: Path  # the sheet, or the page's labels file
    carried_over: int  # how many earlier labels `file` already holds
    next_step: NextStep  # the audit that uses the labels


def start_labelling(run: Run, files: list[Path]) -> Labelling:
    """Draw the sample, and write it as a sheet if the run has `out`. Notes and warnings go to `run`."""
    options = run.options
    table, sheet, save = run.load(files), options.out, options.save or default_file()
    start = sheet_session if sheet else open_session
    session = start(table, save, options.annotator or _login(), options.budget, options.seed)
    earlier = _labels_to_carry_over(run, files, table, session)
    if earlier:
        session = replace(session, budget=max(session.budget, max(earlier) + 1))
    run.add_source(table)
    _warn(run, table, session)
    if sheet:
        run.warnings += write_sheet(session.sample, session.budget, sheet, options.annotator, earlier)
    elif earlier:
        session.adopt(earlier)
    finished = len(earlier) == session.budget if sheet else session.progress().next_index is None
    if finished and session.budget < len(session.sample):
        run.warnings.append(
            f"All {session.budget:,} rows of the sample are done. A larger --budget extends it."
        )
    file = sheet or save
    # A file that holds the earlier labels too replaces the files that they came from.
    labels = [] if earlier else list(options.labels)
    if not any(path.resolve() == file.resolve() for path in labels):
        labels.append(file)
    return Labelling(session, file, len(earlier), run.origin.then("audit", labels=list(map(str, labels))))


def _labels_to_carry_over(run: Run, files: list[Path], table: Table, session: Session) -> dict[int, str]:
    """Labels in the data itself would count twice if carried over, so they must all be in `--labels`."""
    others = [path for path in run.options.labels if path.resolve() != session.label_file.path.resolve()]
    earlier = earlier_labels(table, session.sample, run.options.annotator) if others else {}
    return {} if earlier and load(files, replace(run.options, labels=())).labels.height else earlier


def _warn(run: Run, table: Table, session: Session) -> None:
    warn, seed = run.warnings.append, session.sample.seed
    if seed != run.options.seed:
        warn(f"{session.label_file.path} was begun with --seed {seed}, so that sample goes on.")
    if not any(table.has(column) for column in RESPONSE_TEXTS):
        warn("The data has no response text to show. If it has such a column, add --column response=NAME.")
    if unweighted := table.labels["label_probability"].null_count():
        warn(
            f"The data already has {unweighted:,} labels with no label_probability. The sample is drawn from "
            "all rows, and estimates are unbiased only with its labels alone."
        )


def _login() -> str:
    try:
        name = getpass.getuser()
    except (OSError, KeyError):
        name = ""
    return name if name[:1].isalnum() else "me"
