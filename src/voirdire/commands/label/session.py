"""One annotator's way through a sample. All of its state is in the labels file."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from voirdire.commands.label.card import card
from voirdire.commands.label.ledger import Entry, Ledger, is_foreign, read_entries
from voirdire.commands.label.sample import DEFAULT_BUDGET, Sample, draw_sample
from voirdire.errors import InputError
from voirdire.table.scale import Scale
from voirdire.table.schema import RESPONSE_TEXTS
from voirdire.table.table import Table

_USUAL_FILE = Path("labels.csv")
_SPARE_FILE = Path("voirdire-labels.csv")


@dataclass(frozen=True)
class Session:
    ledger: Ledger
    annotator: str
    budget: int

    @property
    def sample(self) -> Sample:
        return self.ledger.sample

    def state(self) -> dict[str, Any]:
        """All that the page is told: the progress, and the first row still to do."""
        mine = [entry for entry in self.ledger.read() if self._is_mine(entry)]
        done = {entry.place for entry in mine}
        place = next((place for place in range(self.budget) if place not in done), None)
        skipped = sum(not entry.label for entry in mine)
        return {
            "annotator": self.annotator,
            "file": self.ledger.path.name,
            "budget": self.budget,
            "labelled": len(mine) - skipped,
            "skipped": skipped,
            "last": mine[-1].place if mine else None,
            "place": place,
            "card": None if place is None else card(self.sample.row(place), self.sample.swapped(place)),
        }

    def answer(self, place: int, shown: str | None) -> None:
        """Save a label, given for the row as the page showed it; None skips the row."""
        if not 0 <= place < self.budget:
            raise InputError("That row is not in the sample. Reload the page.")
        label = "" if shown is None else self._label(place, shown)
        entry = Entry(place, self.annotator, label, self.sample.seed, self.budget, self.sample.fingerprint)
        with self.ledger.editing() as entries:
            entries[:] = [*(e for e in entries if not (self._is_mine(e) and e.place == place)), entry]

    def adopt(self, labels: Mapping[int, str]) -> None:
        """Save labels given elsewhere, by place, for the rows that this annotator has not answered here."""
        sample = self.sample
        with self.ledger.editing() as entries:
            done = {entry.place for entry in entries if entry.annotator == self.annotator}
            entries.extend(
                Entry(place, self.annotator, label, sample.seed, self.budget, sample.fingerprint)
                for place, label in labels.items()
                if place not in done
            )

    def undo(self, place: int) -> None:
        with self.ledger.editing() as entries:
            entries[:] = [e for e in entries if not (self._is_mine(e) and e.place == place)]

    def reopen_skipped(self) -> None:
        with self.ledger.editing() as entries:
            entries[:] = [e for e in entries if e.label or not self._is_mine(e)]

    def _is_mine(self, entry: Entry) -> bool:
        return entry.annotator == self.annotator and entry.place < self.budget

    def _label(self, place: int, shown: str) -> str:
        scale = Scale.parse(self.sample.row(place)["scale"])
        value = scale.read(shown)
        if value is None:
            raise InputError(f'"{shown}" is not {scale.expects}.')
        mirrored = scale.kind == "pair" and self.sample.swapped(place)
        return str(scale.show(-value if mirrored else value))


def default_file() -> Path:
    """`labels.csv`, unless that is a file of the user's own, which is what many call theirs."""
    return _SPARE_FILE if is_foreign(_USUAL_FILE) else _USUAL_FILE


def open_session(table: Table, path: Path, annotator: str, budget: int | None, seed: int) -> Session:
    """Start labelling, or go on with the sample that `path` already holds, whatever `seed` says."""
    if not (annotator[:1].isalnum() and annotator.isprintable() and annotator == annotator.strip()):
        raise InputError(f"--annotator {annotator!r} must be one line that starts with a letter or a digit.")
    entries = read_entries(path)
    sample = draw_sample(table, entries[0].seed if entries else seed)
    if entries and entries[0].fingerprint != sample.fingerprint:
        # The labelling may have begun before the rows were graded.
        sample = draw_sample(table, sample.seed, uniform=True)
    ledger = Ledger(path, sample)
    with ledger.locked():  # finds a folder that cannot be written now, and not at the first label
        ledger.read()
    if budget is None:
        mine = [entry for entry in entries if entry.annotator == annotator]
        budget = max((entry.budget for entry in mine or entries), default=DEFAULT_BUDGET)
    return Session(ledger, annotator, min(budget, len(sample)))


def sheet_session(table: Table, path: Path, annotator: str, budget: int | None, seed: int) -> Session:
    """The sample for a sheet: that of the page where `path` holds one for this table, else a new one."""
    if path.is_file():
        with suppress(InputError):
            return open_session(table, path, annotator, budget, seed)
    sample = draw_sample(table, seed)
    return Session(Ledger(path, sample), annotator, min(budget or DEFAULT_BUDGET, len(sample)))


def cautions(table: Table, session: Session, seed: int) -> Iterator[str]:
    if session.sample.seed != seed:
        yield f"{session.ledger.path} was begun with --seed {session.sample.seed}, so that sample goes on."
    if not any(table.has(column) for column in RESPONSE_TEXTS):
        yield "The data has no response text to show. If it has such a column, add --column response=NAME."
    if unweighted := table.labels["label_probability"].null_count():
        yield (
            f"The data already has {unweighted:,} labels with no label_probability. The sample is drawn from "
            "all rows, and estimates are unbiased only with its labels alone."
        )
