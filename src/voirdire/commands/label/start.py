"""Starting `label`: its session or sheet, the labels that it carries over, and the commands that follow."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from voirdire.commands.label.advice import larger_budget, session_step, unused_name
from voirdire.commands.label.columns import columns_to_show
from voirdire.commands.label.session import Session, default_file, login_name, open_session, sheet_session
from voirdire.commands.label.sheet import earlier_labels, write_sheet
from voirdire.commands.run import Run
from voirdire.errors import InputError
from voirdire.findings import NextStep
from voirdire.formats import load
from voirdire.options import Options
from voirdire.spelling import option
from voirdire.table.sampling import can_be_labelled, left_rows
from voirdire.table.table import Table

_LEFT_FILE, _DECIDED_FILE = Path("left-labels.csv"), Path("decided.csv")


@dataclass(frozen=True)
class Labelling:
    """A sample that is ready to be labelled."""

    session: Session
    file: Path  # the sheet, or the page's labels file
    carried_over: int  # how many earlier labels `file` already holds
    next_step: NextStep  # the command that uses the labels
    options: Options

    def going_on(self) -> tuple[str, NextStep] | None:
        """Return the `label` command that serves the next rows, with its purpose, if there are any."""
        session, options = self.session, self.options
        changes: dict[str, Any]
        left = left_options(options)
        if options.out is None:
            # The page's own file goes by `save` alone: it may not exist yet, and then could not be loaded.
            labels = [p for p in self.next_step.options["labels"] if Path(p).resolve() != self.file.resolve()]
            changes = {"labels": labels, "port": options.port, "no_browser": options.no_browser} | left
            if session.progress().next_index is not None:
                return "To go on", session_step(self.next_step, session, **changes)
        else:
            save = options.save and str(options.save)
            changes = {"save": save, "annotator": options.annotator, "out": unused_name(self.file)} | left
        if session.budget == len(session.sample):
            return None
        budget = larger_budget(session, session.budget)
        return "To label more", session_step(self.next_step, session, budget=budget, **changes)


def start_labelling(run: Run, files: list[Path]) -> Labelling:
    """Draw the sample, and write it as a sheet if the run has `out`. Notes and warnings go to `run`."""
    options = run.options
    table, sheet, left = run.load(files), options.out, left_options(options)
    save = options.save or (_LEFT_FILE if left else default_file())
    show = columns_to_show(table, options.show)
    table = _served(table, options)
    start = sheet_session if sheet else open_session
    session = start(table, save, options.annotator or login_name(), options.budget, options.seed)
    earlier, replaced = _labels_to_carry_over(options, files, table, session)
    session = replace(session, show=show, budget=max(session.budget, max(earlier, default=0) + 1))
    run.add_source(table)
    _warn(run, table, session)
    if sheet:
        run.warnings += write_sheet(session, sheet, options.annotator, earlier)
    elif earlier:
        session.adopt(earlier)
    file = sheet or save
    labels = [path for path in options.labels if path not in replaced]
    if not any(path.resolve() == file.resolve() for path in labels):
        labels.append(file)
    seed = {"seed": session.sample.seed} if session.sample.seed else {}
    audit = run.origin.then("audit", labels=list(map(str, labels)), **seed)
    if left:
        decided = unused_name(_DECIDED_FILE) if _DECIDED_FILE.exists() else str(_DECIDED_FILE)
        audit = run.origin.then("convert", labels=list(map(str, labels)), out=decided)
    labelling = Labelling(session, file, len(earlier), audit, options)
    finished = len(earlier) == session.budget if sheet else session.progress().next_index is None
    if finished and (more := labelling.going_on()):
        done = f"All {session.budget:,} rows of the sample are done."
        run.warnings.append(f"{done} A larger {option('budget')} extends it: {more[1]}")
    return labelling


def left_options(options: Options) -> dict[str, Any]:
    """Return the options that ask for the rows that a judge left, if any do."""
    if options.min_confidence is not None:
        return {"min_confidence": options.min_confidence}
    return {"abstained": True} if options.abstained else {}


def _served(table: Table, options: Options) -> Table:
    """Return the table from which the sample is drawn."""
    if not left_options(options):
        return table
    if (left := left_rows(table, options.min_confidence)) is None:
        below = (
            "" if options.min_confidence is None else f", or has a confidence below {options.min_confidence}"
        )
        raise InputError(
            f"no row was left: no verdict in the data is an abstention{below}. Give a table that was "
            f"graded with min_confidence, or one with a confidence column and {option('min_confidence')}."
        )
    return left


def _labels_to_carry_over(
    options: Options, files: list[Path], table: Table, session: Session
) -> tuple[dict[int, str], list[Path]]:
    """Return the annotator's labels in other files by index, and those files, which the new one replaces.

    A file that holds anything else stays, and so does the data: their labels would count twice.
    """
    own = session.label_file.path.resolve()
    others = [path for path in options.labels if options.out or path.resolve() != own]
    annotator = options.annotator
    names = [annotator] if annotator else [None, session.annotator]
    if not others or not any(earlier_labels(table.labels, session.sample, name) for name in names):
        return {}, []
    in_data = _served(load(files, replace(options, labels=())), options).labels
    earlier: dict[int, str] = {}
    replaced = []
    for path in others:
        labels = (
            table.labels
            if len(options.labels) == 1
            else _served(load(files, replace(options, labels=(path,))), options).labels
        )
        added = labels.join(in_data, on=["case", "annotator"], how="anti", nulls_equal=True)
        found = max((earlier_labels(added, session.sample, name) for name in names), key=len)
        if found and len(found) == added.height:
            earlier |= found
            replaced.append(path)
    return earlier, replaced


def _warn(run: Run, table: Table, session: Session) -> None:
    warn, seed = run.warnings.append, session.sample.seed
    if seed != run.options.seed:
        warn(f"{session.label_file.path} was begun with {option('seed', seed)}, so that sample goes on.")
    if not can_be_labelled(table):
        naming = option("columns", {"response": "NAME"})
        warn(f"The data has no response text to show. If it has such a column, add {naming}.")
    if unweighted := table.labels["label_probability"].null_count():
        warn(
            f"The data already has {unweighted:,} labels with no label_probability. The sample is drawn from "
            "all rows, and estimates are unbiased only with its labels alone."
        )
