"""`split.csv`: which items `tune` chooses on and which it holds out, and how often it has looked at those."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from unicodedata import normalize

import polars as pl
from pydantic import BaseModel, ValidationError

from voirdire import files
from voirdire.commands.run import Run
from voirdire.errors import InputError
from voirdire.formats.containers import detection
from voirdire.formats.containers.file import InputFile, reading_from
from voirdire.formats.vocabulary import snake_case
from voirdire.spelling import option
from voirdire.stats.sequential import CHOOSING_SHARE, choosing_items
from voirdire.table.schema import RESPONSE_TEXTS, ROW
from voirdire.table.table import Table
from voirdire.table.text import text_hashes
from voirdire.table.view import sampled
from voirdire.table.writing import csv_text, unescape_formulas
from voirdire.text import counted, listed, quoted

SPLIT = "split.csv"
CHOOSE, HELD_OUT = "choose", "held_out"
# With fewer items in a part, a choice or an interval says nothing.
_FEWEST_IN_PART = 3
_HISTORY = ".voirdire-splits.json"
_PARTS = {
    **dict.fromkeys(("choose", "choosing", "train"), CHOOSE),
    **dict.fromkeys(("heldout", "holdout", "test"), HELD_OUT),
}


class History(BaseModel):
    """What earlier runs did with each item, whatever their folders. Items go by `_item_keys`.

    Attributes:
        parts: Each item's latest part.
        chosen_on: The items that have helped to choose a set-up.
        looks: For each comparison of set-ups, by its hash, the held-out items that it was scored on.
        written: For each split file that tune wrote, by `_hash`, the item that each id stood for.
    """

    parts: dict[str, str] = {}
    chosen_on: set[str] = set()
    looks: dict[str, set[str]] = {}
    written: dict[str, dict[str, str]] = {}


@dataclass
class Split:
    """Each item's part, and the record of it that later runs keep to.

    Attributes:
        parts: `CHOOSE` or `HELD_OUT`, by item.
        rows: The rows of `split.csv`. Those of a user's file keep their other columns and absent items.
        source: The file that was read, if any.
    """

    keys: dict[str, str]
    history: History
    history_path: Path | None
    parts: dict[str, str] = field(default_factory=dict)
    rows: list[dict[str, str | None]] = field(default_factory=list)
    source: Path | None = None
    _is_changed: bool = False  # `rows` differ from those of `source`
    _was_written: bool = False  # `source` is as tune wrote it

    @classmethod
    def read(cls, run: Run, table: Table, folder: Path | None = None) -> "Split":
        """Return the parts that the `split` option gives, or else the file in `folder`."""
        options = run.options
        own = folder / SPLIT if folder and (folder / SPLIT).exists() else None
        source = options.split.expanduser() if options.split else own
        source = source / SPLIT if source and source.is_dir() else source
        home = options.store.parent if options.store else source.parent if source else folder
        path = home / _HISTORY if home else None
        split = cls(_item_keys(table), _read_history(path, run), path, source=source)
        if source:
            split._adopt(source, run)
        return split

    def of(self, part: str, items: Collection[str]) -> list[str]:
        """Return those of `items` that are in that part, in their order."""
        return [item for item in items if self.parts.get(item) == part]

    def complete(self, used: Sequence[str]) -> int:
        """Give every item a part, and return how many had one from a file or an earlier run.

        With no earlier split, the first of the `used` items, which are in a random order, are chosen on.
        """
        listed_parts, before = set(self.parts.values()), dict(self.parts)
        if len(listed_parts) == 1:  # a file of just one part leaves the rest to the other
            earlier = dict.fromkeys(self.keys, CHOOSE if HELD_OUT in listed_parts else HELD_OUT)
        else:
            known = self.history.parts
            earlier = {item: known[key] for item, key in self.keys.items() if key in known}
        self.parts = earlier | self.parts
        kept = len(self.parts)
        if not any(item in self.parts for item in used):
            cut = choosing_items(len(used))
            self.parts |= dict.fromkeys(used[:cut], CHOOSE) | dict.fromkeys(used[cut:], HELD_OUT)
        for item, key in self.keys.items():
            # By the item alone, so that no seed and no other item can move it.
            self.parts.setdefault(
                item, CHOOSE if int(key, 16) < CHOOSING_SHARE * 16 ** len(key) else HELD_OUT
            )
            if item not in before:
                self.rows.append({"item": item, "part": self.parts[item]})
                self._is_changed = True
        return kept

    def sample(self, items: Sequence[str], count: int | None) -> list[str]:
        """Return `count` of the `items`, which are in a random order: each part's first, by its share."""
        if count is None:
            return list(items)
        choosing, held_out = self.of(CHOOSE, items), self.of(HELD_OUT, items)
        choosing = choosing[: max(choosing_items(count), count - len(held_out))]
        return choosing + held_out[: count - len(choosing)]

    def divide(self, run: Run, items: Sequence[str]) -> tuple[list[str], list[str]]:
        """Part the run's sample of `items` into those to choose on and to hold out, and record that."""
        if kept := self.complete(items[: run.options.sample]):
            new = len(self.parts) - kept
            run.notes.append(
                f"{counted(kept, 'item')} kept the part that {self.source or 'an earlier run'} gave"
                + (f", and {new:,} more got one at random." if new else ".")
            )
        items = self.sample(items, run.options.sample)
        choosing, held_out = self.of(CHOOSE, items), self.of(HELD_OUT, items)
        if min(len(choosing), len(held_out)) < _FEWEST_IN_PART:
            raise InputError(
                f"{self.source or 'An earlier run'} leaves {counted(len(choosing), 'labelled item')} "
                f"to choose on and {len(held_out):,} held out, and tune needs {_FEWEST_IN_PART} of each. "
                f"Use more labelled items, or give other parts with {option('split', 'FILE')}."
            )
        if spent := self.chosen_on_before(held_out):
            run.warnings.append(
                f"{spent:,} of the {len(held_out):,} held-out items helped an earlier run to choose. "
                "They flatter any set-up that came from that run."
            )
        self.record_choosing(choosing)
        return choosing, held_out

    def chosen_on_before(self, items: Collection[str]) -> int:
        """Count those of `items` that helped an earlier run to choose."""
        return sum(self.keys[item] in self.history.chosen_on for item in items)

    def record_choosing(self, items: Collection[str]) -> None:
        self.history.chosen_on |= {self.keys[item] for item in items}

    def record_look(self, comparison: str, items: Collection[str]) -> int:
        """Note that `comparison` was scored on `items`, and count the comparisons that any of them was in."""
        keys = {self.keys[item] for item in items}
        self.history.looks.setdefault(comparison, set()).update(keys)
        return sum(not keys.isdisjoint(seen) for seen in self.history.looks.values())

    def check(self, folder: Path) -> None:
        """Refuse to replace a `split.csv` of the user's that this split was not read from."""
        path = folder / SPLIT
        if path.exists() and not self._is_source(path):
            with suppress(InputError):
                if _hash(row for _, row in _read_rows(path)) in {*self.history.written, _hash(self.rows)}:
                    return
            raise InputError(
                f"{path} is another split than this run's, and would be overwritten. "
                f"Move it, or keep to it with {option('split', str(path))}."
            )

    def save(self, folder: Path | None) -> None:
        """Write `split.csv` into `folder`, and the history. With no folder, only go on with a history."""
        if folder:
            self.check(folder)
            self.history_path = self.history_path or folder / _HISTORY
            if self._is_changed or not self._is_source(folder / SPLIT):
                files.write_text(folder / SPLIT, self._text())
                # A file that holds the user's edits stays theirs.
                if not self._is_source(folder / SPLIT) or self._was_written:
                    self.history.written[_hash(row for _, row in _read_rows(folder / SPLIT))] = self.keys
        if self.history_path and (folder or self.source or self.history_path.exists()):
            self.history.parts |= {self.keys[item]: part for item, part in self.parts.items()}
            files.write_text(self.history_path, self.history.model_dump_json())

    def _is_source(self, path: Path) -> bool:
        return self.source is not None and files.is_same(self.source, path)

    def _text(self) -> str:
        columns = list(dict.fromkeys(["item", "part", *(self.rows[0] if self.rows else ())]))
        return csv_text(columns, ([row.get(column) for column in columns] for row in self.rows))

    def _adopt(self, path: Path, run: Run) -> None:
        rows = _read_rows(path)
        earlier = self.history.written.get(_hash(row for _, row in rows), {})
        self._was_written = bool(earlier)
        # Ids that only number the rows name other items once the rows are reordered.
        by_key = {key: item for item, key in self.keys.items()}
        moved = {old: by_key[key] for old, key in earlier.items() if key in by_key}
        taken, find, unknown = set(moved.values()), _finder(self.keys), []
        for number, row in rows:
            name, part = str(row["item"]), str(row["part"])
            item = moved.get(name) or find(name)
            self._is_changed |= name in moved and item != name
            if name not in moved and item in taken:
                self._is_changed = True
                continue
            if item is None:
                unknown.append(name)
            elif self.parts.setdefault(item, part) != part:
                raise InputError(f"{path}, row {number}: item {quoted(name)} is in both parts. Keep one row.")
            self.rows.append(row | {"item": item or name})
        if not self.parts and run.options.split:
            raise InputError(
                f"{path}: none of its items ({listed(unknown, 3)}) is in the data, which has "
                f"{listed(self.keys, 3)}. Give the split that tune wrote for this data."
            )
        if unknown and self.parts and not earlier:
            run.warnings.append(
                f"{path}: {counted(len(unknown), 'row')} named no item of the data: {listed(unknown, 3)}. "
                "If a spreadsheet changed those ids, mend them."
            )


def sample_with_held_out(run: Run, table: Table) -> Table:
    """Return the run's sample of `table`, with held-out items marked so that no report shows them."""
    count, seed = run.options.sample, run.options.seed
    if run.options.split is None:
        return sampled(table, count, seed)
    split = Split.read(run, table)
    split.complete(())
    held_out = split.of(HELD_OUT, split.parts)
    run.notes.append(
        f"{split.source} holds out {counted(len(held_out), 'item')}. They count in every figure, and are "
        "left out of the examples and the lists of cases. The saved table still has them, so an audit of "
        f"it needs {option('split')} too."
    )
    return sampled(replace(table, held_out=tuple(held_out)), count, seed, split.sample)


def _item_keys(table: Table) -> dict[str, str]:
    """Name each item by a hash of its text, which outlasts a change of ids, or else of its id too."""
    column = next((name for name in ("prompt", *RESPONSE_TEXTS) if table.has(name)), "item")
    rows = table.cases.select("item", text=text_hashes(table.cases[column].fill_null("")))
    texts = dict(rows.group_by("item", maintain_order=True).agg(pl.col("text").min()).iter_rows())
    uses = Counter(texts.values())
    from voirdire.llm.calls import digest  # most audits have no split, and never load `llm`

    return {item: digest(text, item if uses[text] > 1 else "")[:12] for item, text in texts.items()}


def _hash(rows: Iterable[Mapping[str, str | None]]) -> str:
    """Name a split by its cells, which outlast being saved again or sorted."""
    cells = sorted(sorted((name, cell) for name, cell in row.items() if cell) for row in rows)
    return sha256(ascii(cells).encode()).hexdigest()[:16]


def _finder(items: Collection[str]) -> Callable[[str], str | None]:
    """Return a function from an id to its item, also where a spreadsheet made 7 of 007."""

    def bare(name: str) -> str:
        return re.sub(r"^\+?0*(\d+)(?:[.,]0+)?$", r"\1", normalize("NFKC", name).strip().casefold())

    uses = Counter(map(bare, items))
    alike = {bare(item): item for item in items if uses[bare(item)] == 1}
    return lambda name: name if name in items else alike.get(bare(name))


def _read_rows(path: Path) -> list[tuple[int, dict[str, str | None]]]:
    """Return each row that has a part, with its number."""
    if not path.is_file():
        raise InputError(f"{path}: no such file. Give the {SPLIT} that tune wrote.")
    with reading_from(path):
        file = InputFile(path)
        cells = detection.read_cells(file, detection.detect(file))
    names = {snake_case(name): name for name in cells.columns}
    if not {"item", "part"} <= names.keys():
        raise cells.error(
            f"a split needs the columns item and part, and this has {listed(cells.columns)}. "
            "Name them in the first row."
        )
    frame = cells.frame.rename({names["item"]: "item", names["part"]: "part"})
    frame = frame.with_columns(unescape_formulas(frame["item"])).drop_nulls("item")
    rows = []
    for row in frame.iter_rows(named=True):
        number, word = row.pop(ROW), row["part"] or ""
        if (part := _PARTS.get(re.sub(r"[\W_]", "", word.lower()))) is None:
            raise cells.error(f"the part is {quoted(word)}. Write {CHOOSE} or {HELD_OUT}.", number)
        rows.append((number, row | {"part": part}))
    return rows


def _read_history(path: Path | None, run: Run) -> History:
    if path is None or not path.is_file():
        return History()
    try:
        return History.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        run.warnings.append(f"{path} cannot be read, so earlier looks at the held-out items are not counted.")
        return History()
