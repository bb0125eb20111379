"""An annotator's session, and the labels file that holds all of its state."""

import csv
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from voirdire.commands.label.sample import DEFAULT_BUDGET, Sample, draw_sample
from voirdire.errors import InputError
from voirdire.files import write_text
from voirdire.table.scale import Scale
from voirdire.table.schema import CASE_KEY
from voirdire.table.table import Table
from voirdire.table.writing import csv_text

_OWN_COLUMNS = ["label", "annotator", "label_probability", "picked_by"]
_PICKED_BY = re.compile(r"voirdire seed=(\d+) budget=(\d+) sample=(\w+) place=(\d+)")
_LOCK_SECONDS = 30
_LONGEST_HEADER = 4096


@dataclass(frozen=True)
class LabelEntry:
    """One annotator's answer on one row of a sample. An empty `label` is a skip."""

    index: int
    annotator: str
    label: str
    seed: int
    budget: int
    fingerprint: str

    @property
    def picked_by(self) -> str:
        """The cell that ties this row to its sample. Released files hold it, so its form is fixed."""
        return f"voirdire seed={self.seed} budget={self.budget} sample={self.fingerprint} place={self.index}"


def read_entries(path: Path) -> list[LabelEntry]:
    """Return the answers so far, oldest first. A file that `label` did not write is refused."""
    foreign = (
        "is not a labels file as `voirdire label` writes it, and saving would overwrite it. "
        "Choose another file with --save."
    )
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            header, *rows = list(csv.reader(file)) or [_OWN_COLUMNS]
    except FileNotFoundError:
        return []
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} {foreign}") from error
    except OSError as error:
        raise InputError(
            f"{path}: cannot be read ({error.strerror}). Choose another file with --save."
        ) from error
    if header[-4:] != _OWN_COLUMNS or not set(header[:-4]) <= {*CASE_KEY, "scale"}:
        raise InputError(f"{path} {foreign}")
    entries = []
    for number, row in enumerate(rows, 2):
        picked_by = _PICKED_BY.fullmatch(row[-1]) if len(row) == len(header) else None
        if picked_by is not None:
            seed, budget, fingerprint, index = picked_by.groups()
            label, annotator = row[-4].removeprefix("'"), row[-3]
            entries.append(LabelEntry(int(index), annotator, label, int(seed), int(budget), fingerprint))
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
        columns = [*self.sample.key_columns, "scale"]
        keys = self.sample.cases[columns][[entry.index for entry in entries]].rows()
        rows = [
            [*key, e.label, e.annotator, probabilities[e.index] if e.label else None, e.picked_by]
            for key, e in zip(keys, entries, strict=True)
        ]
        return csv_text([*columns, *_OWN_COLUMNS], rows)


_USUAL_FILE = Path("labels.csv")
_SPARE_FILE = Path("voirdire-labels.csv")


class Progress(NamedTuple):
    """How far an annotator has got. `next_index` is None once every row is answered."""

    labelled: int
    skipped: int
    last_index: int | None
    next_index: int | None


@dataclass(frozen=True)
class Session:
    """One annotator's way through the first `budget` rows of a sample."""

    label_file: LabelFile
    annotator: str
    budget: int

    @property
    def sample(self) -> Sample:
        return self.label_file.sample

    def progress(self) -> Progress:
        mine = [entry for entry in self.label_file.read() if self._is_mine(entry)]
        done = {entry.index for entry in mine}
        skipped = sum(not entry.label for entry in mine)
        next_index = next((index for index in range(self.budget) if index not in done), None)
        return Progress(len(mine) - skipped, skipped, mine[-1].index if mine else None, next_index)

    def answer(self, index: int, shown: str | None) -> None:
        """Save a label, given for the row as the page showed it; None skips the row."""
        if not 0 <= index < self.budget:
            raise InputError("That row is not in the sample. Reload the page.")
        entry = self._entry(index, "" if shown is None else self._label(index, shown))
        with self.label_file.editing() as entries:
            entries[:] = [*(e for e in entries if not (self._is_mine(e) and e.index == index)), entry]

    def adopt(self, labels: Mapping[int, str]) -> None:
        """Save labels given elsewhere, by index, for the rows that this annotator has not answered here."""
        with self.label_file.editing() as entries:
            done = {entry.index for entry in entries if entry.annotator == self.annotator}
            entries.extend(self._entry(index, label) for index, label in labels.items() if index not in done)

    def undo(self, index: int) -> None:
        with self.label_file.editing() as entries:
            entries[:] = [e for e in entries if not (self._is_mine(e) and e.index == index)]

    def reopen_skipped(self) -> None:
        with self.label_file.editing() as entries:
            entries[:] = [e for e in entries if e.label or not self._is_mine(e)]

    def _entry(self, index: int, label: str) -> LabelEntry:
        sample = self.sample
        return LabelEntry(index, self.annotator, label, sample.seed, self.budget, sample.fingerprint)

    def _is_mine(self, entry: LabelEntry) -> bool:
        return entry.annotator == self.annotator and entry.index < self.budget

    def _label(self, index: int, shown: str) -> str:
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


def open_session(table: Table, path: Path, annotator: str, budget: int | None, seed: int) -> Session:
    """Start labelling, or go on with the sample that `path` already holds, whatever `seed` says."""
    if not (annotator[:1].isalnum() and annotator.isprintable() and annotator == annotator.strip()):
        raise InputError(f"--annotator {annotator!r} must be one line that starts with a letter or a digit.")
    entries = read_entries(path)
    sample = draw_sample(table, entries[0].seed if entries else seed)
    if entries and entries[0].fingerprint != sample.fingerprint:
        # The labelling may have begun before the rows were graded.
        sample = draw_sample(table, sample.seed, uniform=True)
    label_file = LabelFile(path, sample)
    with label_file.locked():  # finds a folder that cannot be written now, and not at the first label
        label_file.read()
    if budget is None:
        mine = [entry for entry in entries if entry.annotator == annotator]
        budget = max((entry.budget for entry in mine or entries), default=DEFAULT_BUDGET)
    return Session(label_file, annotator, min(budget, len(sample)))


def sheet_session(table: Table, path: Path, annotator: str, budget: int | None, seed: int) -> Session:
    """Open the session for a sheet: the page's, if `path` holds one for this table, or else a new one."""
    if path.is_file():
        with suppress(InputError):
            return open_session(table, path, annotator, budget, seed)
    sample = draw_sample(table, seed)
    return Session(LabelFile(path, sample), annotator, min(budget or DEFAULT_BUDGET, len(sample)))
