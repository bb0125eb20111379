"""An annotator's session, and the labels file that holds all of its state."""

import csv
import getpass
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from voirdire.decoding import read_text
from voirdire.errors import InputError
from voirdire.files import write_text
from voirdire.table.sampling import Sample, draw_sample
from voirdire.table.scale import Scale
from voirdire.table.schema import CASE_KEY, LABELLED_AS
from voirdire.table.table import Table
from voirdire.table.writing import csv_text

_OWN_COLUMNS = ["label", "annotator", "label_probability", "picked_by"]
_PICKED_BY = re.compile(r"voirdire seed=(\d+) budget=(\d+) sample=(\w+) place=(\d+)(?: show=\S+)*")
_LOCK_SECONDS = 30
_LONGEST_HEADER = 4096


class StaleAnswerError(InputError):
    """The row's answer on disk is not the one that the page showed."""


def shown_note(columns: Sequence[str]) -> str:
    """Return the end of a `picked_by` cell that records the further columns that the annotator saw."""
    return "".join(f" show={quote(column, safe='')}" for column in columns)


def read_shown_note(cell: str) -> tuple[str, ...]:
    return tuple(map(unquote, cell.split(" show=")[1:]))


@dataclass(frozen=True)
class LabelEntry:
    """One annotator's answer on one row of a sample. An empty `label` is a skip."""

    index: int
    annotator: str
    label: str
    seed: int
    budget: int
    fingerprint: str
    show: tuple[str, ...] = ()

    @property
    def picked_by(self) -> str:
        """The cell that ties this row to its sample. Released files hold it, so its form is fixed."""
        cell = f"voirdire seed={self.seed} budget={self.budget} sample={self.fingerprint} place={self.index}"
        return cell + shown_note(self.show)


def read_entries(path: Path) -> list[LabelEntry]:
    """Return the answers so far, oldest first. A file that `label` did not write is refused."""
    foreign = (
        "is not a labels file as `voirdire label` writes it, and saving would overwrite it. "
        "Choose another file with --save."
    )
    try:
        header, *rows = list(csv.reader(io.StringIO(read_text(path), newline=""))) or [_OWN_COLUMNS]
    except FileNotFoundError:
        return []
    except InputError as error:
        raise InputError(f"{error} Or choose another file with --save.") from error
    except csv.Error as error:
        raise InputError(f"{path} {foreign}") from error
    except OSError as error:
        raise InputError(
            f"{path}: cannot be read ({error.strerror}). Choose another file with --save."
        ) from error
    if header[-4:] != _OWN_COLUMNS or not set(header[:-4]) <= {*CASE_KEY, "scale", LABELLED_AS}:
        raise InputError(f"{path} {foreign}")
    entries = []
    for number, row in enumerate(rows, 2):
        picked_by = _PICKED_BY.fullmatch(row[-1]) if len(row) == len(header) else None
        if picked_by is not None:
            seed, budget, fingerprint, index = picked_by.groups()
            label, annotator = row[-4].removeprefix("'"), row[-3]
            show = read_shown_note(row[-1])
            entries.append(
                LabelEntry(int(index), annotator, label, int(seed), int(budget), fingerprint, show)
            )
        elif any(row):
            raise InputError(
                f"{path}, row {number}: `voirdire label` did not write this row, and saving would lose it. "
                "Move it to a file of its own, or choose another file with --save."
            )
    return entries


@dataclass(frozen=True)
class LabelFile:
    """The labels of one sample, in a CSV that `--labels` reads and several processes may write at once."""

    path: Path
    sample: Sample

    def read(self) -> list[LabelEntry]:
        entries = read_entries(self.path)
        if any(e.fingerprint != self.sample.fingerprint or e.index >= len(self.sample) for e in entries):
            raise InputError(
                f"{self.path} holds labels for another sample: the rows or their verdicts have changed. "
                "Give the data and flags that you started with, or start a new file with --save."
            )
        return entries

    @contextmanager
    def locked(self) -> Iterator[None]:
        # The system releases this lock when its process dies, so a crash never blocks the others.
        target = self.path.resolve()
        from filelock import FileLock  # slow to import, and every command reads this module

        lock = FileLock(target.with_name(f".{target.name}.lock"), timeout=_LOCK_SECONDS)
        try:
            held = lock.acquire()
        except OSError as error:
            raise InputError(
                f"{self.path}: cannot be written ({error.strerror or error}). Give --save another file."
            ) from error
        with held:
            yield

    @contextmanager
    def editing(self) -> Iterator[list[LabelEntry]]:
        """Yield everybody's answers as they are on disk now, and put the changed list back."""
        with self.locked():
            entries = self.read()
            yield entries
            write_text(self.path.resolve(), self._text(entries))

    def _text(self, entries: list[LabelEntry]) -> str:
        # The chances are of the rows labelled so far, so they hold whenever the labelling stops.
        probabilities = self.sample.probabilities([entry.index for entry in entries if entry.label])
        # Without the scale, loading would infer one from the first few labels.
        columns, marks = [*self.sample.key_columns, "scale"], self.sample.marks
        keys = self.sample.cases[columns][[entry.index for entry in entries]].rows()
        rows = [
            [
                *key,
                *marks.values(),
                e.label,
                e.annotator,
                probabilities[e.index] if e.label else None,
                e.picked_by,
            ]
            for key, e in zip(keys, entries, strict=True)
        ]
        return csv_text([*columns, *marks, *_OWN_COLUMNS], rows)


_USUAL_FILE = Path("labels.csv")
_SPARE_FILE = Path("voirdire-labels.csv")


class Progress(NamedTuple):
    """How far an annotator has got. `next_index` is None once every row is answered."""

    answers: dict[int, str]  # by index, oldest first, in the table's terms; "" is a skip
    next_index: int | None

    @property
    def skipped(self) -> int:
        return list(self.answers.values()).count("")

    @property
    def labelled(self) -> int:
        return len(self.answers) - self.skipped

    @property
    def last_index(self) -> int | None:
        return next(reversed(self.answers), None)


@dataclass(frozen=True)
class Session:
    """One annotator's way through the first `budget` rows of a sample, with the further columns in `show`.

    Labels come and go as the page shows them, which for a swapped pair is the mirror of the saved one.
    """

    label_file: LabelFile
    annotator: str
    budget: int
    show: tuple[str, ...] = ()

    @property
    def sample(self) -> Sample:
        return self.label_file.sample

    def progress(self) -> Progress:
        answers = {entry.index: entry.label for entry in self.label_file.read() if self._is_mine(entry)}
        return Progress(answers, next((index for index in range(self.budget) if index not in answers), None))

    def as_shown(self, index: int, saved: str | None) -> str | None:
        """Return a saved answer as the page shows it. A skip stays "", and no answer stays None."""
        return saved and self._mirrored(index, saved)

    def answer(self, index: int, shown: str | None, was: str | None = None) -> None:
        """Save a label; None skips the row. An earlier answer is replaced only if `was` names it."""
        if not 0 <= index < self.budget:
            raise InputError("That row is not in the sample. Reload the page.")
        entry = self._entry(index, "" if shown is None else self._mirrored(index, shown))
        with self.label_file.editing() as entries:
            self._take_out(entries, index, (was, self.as_shown(index, entry.label)))
            entries.append(entry)

    def adopt(self, labels: Mapping[int, str]) -> None:
        """Save labels given elsewhere, by index, for the rows that this annotator has not answered here."""
        with self.label_file.editing() as entries:
            done = {entry.index for entry in entries if entry.annotator == self.annotator}
            entries.extend(self._entry(index, label) for index, label in labels.items() if index not in done)

    def undo(self, index: int, was: str | None = None) -> None:
        """Remove a row's answer. With `was`, only if that is still its answer."""
        with self.label_file.editing() as entries:
            self._take_out(entries, index, () if was is None else (was,))

    def reopen_skipped(self) -> None:
        with self.label_file.editing() as entries:
            entries[:] = [e for e in entries if e.label or not self._is_mine(e)]

    def _entry(self, index: int, label: str) -> LabelEntry:
        sample = self.sample
        return LabelEntry(
            index, self.annotator, label, sample.seed, self.budget, sample.fingerprint, self.show
        )

    def _take_out(self, entries: list[LabelEntry], index: int, expected: Sequence[str | None]) -> None:
        held = [entry for entry in entries if self._is_mine(entry) and entry.index == index]
        if held and expected:
            # Values are compared, since 7 may have been typed as 7.0.
            read = Scale.parse(self.sample.row(index)["scale"]).read
            if read(self.as_shown(index, held[-1].label)) not in [read(e) for e in expected if e is not None]:
                raise StaleAnswerError(
                    "This row was answered in another tab or window, and that answer stands."
                )
        entries[:] = [entry for entry in entries if entry not in held]

    def _is_mine(self, entry: LabelEntry) -> bool:
        return entry.annotator == self.annotator and entry.index < self.budget

    def _mirrored(self, index: int, shown: str) -> str:
        scale = Scale.parse(self.sample.row(index)["scale"])
        value = scale.read(shown)
        if value is None:
            raise InputError(f'"{shown}" is not {scale.expects}.')
        mirrored = scale.kind == "pair" and self.sample.is_swapped(index)
        return str(scale.show(-value if mirrored else value))


def default_file() -> Path:
    """Return `labels.csv`, or another name where the user has a file of their own called that."""
    with suppress(OSError), _USUAL_FILE.open("rb") as file:
        # Only the header tells: a file that `label` began may have been edited since.
        header = file.readline(_LONGEST_HEADER)
        if header and _OWN_COLUMNS[-1].encode() not in header:
            return _SPARE_FILE
    return _USUAL_FILE


def login_name() -> str:
    try:
        name = getpass.getuser()
    except (OSError, KeyError):
        name = ""
    return name if name[:1].isalnum() else "me"


def resumed_sample(table: Table, first: LabelEntry) -> Sample:
    """Return the sample that an answer is from. Its fingerprint differs if the table has changed since."""
    sample = draw_sample(table, first.seed)
    # The labelling may have begun before the rows were graded.
    return sample if sample.fingerprint == first.fingerprint else draw_sample(table, first.seed, uniform=True)


def open_session(table: Table, path: Path, annotator: str, budget: int | None, seed: int) -> Session:
    """Start labelling, or go on with the sample that `path` already holds, whatever `seed` says."""
    if not (annotator[:1].isalnum() and annotator.isprintable() and annotator == annotator.strip()):
        raise InputError(f"--annotator {annotator!r} must be one line that starts with a letter or a digit.")
    entries = read_entries(path)
    sample = resumed_sample(table, entries[0]) if entries else draw_sample(table, seed)
    label_file = LabelFile(path, sample)
    with label_file.locked():  # finds a folder that cannot be written now, and not at the first label
        label_file.read()
    if budget is None:
        mine = [entry for entry in entries if entry.annotator == annotator]
        budget = max((entry.budget for entry in mine or entries), default=sample.usual_budget)
    return Session(label_file, annotator, min(budget, len(sample)))


def sheet_session(table: Table, path: Path, annotator: str, budget: int | None, seed: int) -> Session:
    """Open the session for a sheet: the page's, if `path` holds one for this table, or else a new one."""
    if path.is_file():
        with suppress(InputError):
            return open_session(table, path, annotator, budget, seed)
    sample = draw_sample(table, seed)
    return Session(LabelFile(path, sample), annotator, min(budget or sample.usual_budget, len(sample)))
