"""The labels file: a CSV that `--labels` reads, and that several processes may write at once."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from voirdire.commands.label.sample import Sample
from voirdire.errors import InputError
from voirdire.files import write_text
from voirdire.formats.csv_out import csv_text
from voirdire.table.schema import CASE_KEY

_OWN_COLUMNS = ["label", "annotator", "label_probability", "picked_by"]
_MARK = re.compile(r"voirdire seed=(\d+) budget=(\d+) sample=(\w+) place=(\d+)")
_LOCK_SECONDS = 30
_LONGEST_HEADER = 4096


@dataclass(frozen=True)
class Entry:
    """One annotator's answer on one row of a sample. An empty `label` is a skip."""

    place: int
    annotator: str
    label: str
    seed: int
    budget: int
    fingerprint: str

    @property
    def mark(self) -> str:
        return f"voirdire seed={self.seed} budget={self.budget} sample={self.fingerprint} place={self.place}"


def is_foreign(path: Path) -> bool:
    """Whether a file is there that `label` did not begin. One that it began may have been edited since."""
    try:
        with path.open("rb") as file:
            header = file.readline(_LONGEST_HEADER)
    except OSError:
        return False
    return bool(header) and _OWN_COLUMNS[-1].encode() not in header


def read_entries(path: Path) -> list[Entry]:
    """The answers so far, oldest first. A file that `label` did not write is refused."""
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
        mark = _MARK.fullmatch(row[-1]) if len(row) == len(header) else None
        if mark is not None:
            label = row[-4].removeprefix("'")
            entries.append(Entry(int(mark[4]), row[-3], label, int(mark[1]), int(mark[2]), mark[3]))
        elif any(row):
            raise InputError(
                f"{path}, row {number}: `voirdire label` did not write this row, and saving would lose it. "
                "Move it to a file of its own, or choose another file with --save."
            )
    return entries


@dataclass(frozen=True)
class Ledger:
    """The labels file of one sample."""

    path: Path
    sample: Sample

    def read(self) -> list[Entry]:
        entries = read_entries(self.path)
        if any(e.fingerprint != self.sample.fingerprint or e.place >= len(self.sample) for e in entries):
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
            lock.acquire()
        except OSError as error:
            raise InputError(
                f"{self.path}: cannot be written ({error.strerror or error}). Give --save another file."
            ) from error
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def editing(self) -> Iterator[list[Entry]]:
        """Yield everybody's answers as they are on disk now, and put the changed list back."""
        with self.locked():
            entries = self.read()
            yield entries
            write_text(self.path.resolve(), self._text(entries))

    def _text(self, entries: list[Entry]) -> str:
        # The chances are of the rows labelled so far, so they hold whenever the labelling stops.
        chance = self.sample.probabilities([entry.place for entry in entries if entry.label])
        # Without the scale, loading would infer one from the first few labels.
        columns = [*self.sample.key_columns, "scale"]
        keys = self.sample.cases[columns][[entry.place for entry in entries]].rows()
        rows = [
            [
                *key,
                entry.label,
                entry.annotator,
                chance[entry.place] if entry.label else None,
                entry.mark,
            ]
            for key, entry in zip(keys, entries, strict=True)
        ]
        return csv_text([*columns, *_OWN_COLUMNS], rows)
