"""`init`: how one file is read, changes to that, and the `voirdire.toml` that keeps them."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import polars as pl
import tomli_w

from voirdire.decoding import read_text
from voirdire.errors import InputError
from voirdire.files import write_text
from voirdire.formats.columns.mapping import LISTS, NONE
from voirdire.formats.containers.file import reading_from
from voirdire.formats.loading import load, read_columns
from voirdire.formats.vocabulary import snake_case
from voirdire.options import ReadOptions
from voirdire.spelling import option
from voirdire.table import schema
from voirdire.table.questions import AmbiguousInputError, Choice, pointer_to_init
from voirdire.table.table import Table
from voirdire.text import clipped

IGNORED = "other"
# What a column can be made. Each of `LISTS` takes any number of columns.
ROLES = (*(role for role in schema.COLUMNS if role not in schema.PROBE_COLUMNS), *LISTS, IGNORED)
SETTINGS = ("scale", "cutoff", "overall", "encoding", "lower_is_better", "columns", "values")

_SAMPLES = 3
_SEAL = re.compile(r"# Written by `voirdire init` for (.*)\. Checksum: (\w+)\n")


@dataclass(frozen=True)
class Column:
    """One of the file's columns. `role` is as shown, such as `verdict on "tone"`; None passes through."""

    name: str
    samples: list[str]
    role: str | None

    @property
    def setting(self) -> str | None:
        """The key of the `columns` option that gives this role."""
        if self.role is None or self.role in schema.COLUMNS:
            return self.role
        role, _, about = self.role.partition(" ")
        if role not in ("verdict", "label"):
            return None
        if about.startswith("by "):
            return "judges" if role == "verdict" else "annotators"
        return role if about.startswith(f'on "{schema.OVERALL}"') else "criteria"


@dataclass(frozen=True)
class Reading:
    """A file under some options: its columns, and the table or else the reason why there is none."""

    path: Path
    options: ReadOptions
    columns: list[Column]
    table: Table | None
    error: InputError | None

    @classmethod
    def of(cls, path: Path, options: ReadOptions) -> "Reading":
        """Raises only where the file has no columns to show."""
        columns = [Column(cells.name, _samples(cells), role) for cells, role in read_columns(path, options)]
        try:
            return cls(path, options, columns, load(path, options), None)
        except InputError as error:
            return cls(path, options, columns, None, error)

    @property
    def problem(self) -> str | None:
        return None if self.error is None else self._own(str(self.error))

    @property
    def warnings(self) -> list[str]:
        return [self._own(warning) for warning in self.table.warnings] if self.table is not None else []

    def _own(self, message: str) -> str:
        return message.replace(pointer_to_init(str(self.path)), "")

    def with_choice(self, choice: Choice) -> "Reading":
        """Return the reading under further options. `columns` and `values` add to those that there are."""
        merged: dict[str, Any] = {
            name: {**getattr(self.options, name), **value} if isinstance(value, Mapping) else value
            for name, value in choice.items()
        }
        return Reading.of(self.path, replace(self.options, **merged))

    def with_role(self, column: Column, role: str) -> "Reading":
        """Return the reading in which that column has one of `ROLES`, and no longer its old one."""
        stated = dict(self.options.columns)
        for key in {column.setting, role} & set(LISTS):
            names = [c.name for c in self.columns if c.setting == key and c != column]
            names += [column.name] if key == role else []
            stated[str(key)] = ",".join(name.replace(",", " ") for name in names) or NONE
        stated = {
            key: theirs
            for key, theirs in stated.items()
            if key in LISTS or snake_case(theirs) != snake_case(column.name)
        }
        if role not in (*LISTS, IGNORED):
            stated[role] = column.name
        changed = Reading.of(self.path, replace(self.options, columns=stated))
        # A column that was given no role may be guessed into its old one again, or into another.
        guessed = next(c.setting for c in changed.columns if c.name == column.name)
        if guessed not in (None, role) and role in (*LISTS, IGNORED):
            if guessed in LISTS and guessed not in stated:
                return changed.with_role(next(c for c in changed.columns if c.name == column.name), role)
            return changed.with_choice({"columns": {guessed: stated.get(str(guessed), NONE)}})
        return changed


def _samples(cells: pl.Series) -> list[str]:
    return [
        clipped(cell, 24)
        for cell in cells.cast(pl.String).drop_nulls().unique(maintain_order=True)[:_SAMPLES]
    ]


def first_reading(path: Path, options: ReadOptions) -> Reading:
    """Read the file under the flags, and under what an earlier voirdire.toml says that fits it."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder. Name one of its files; the settings then hold for all.")
    given: dict[str, Any] = {name: getattr(options, name) for name in SETTINGS}
    reading = Reading.of(path, ReadOptions(**given))
    names = {snake_case(column.name) for column in reading.columns} | {NONE, schema.AUTO}
    fitting = {
        ours: theirs
        for ours, theirs in options.columns.items()
        if ours not in options.config_columns
        or snake_case(re.split("[+,.]", theirs)[0]) in names
        or snake_case(theirs) in names
    }
    if reading.error and fitting != options.columns:
        return Reading.of(path, replace(reading.options, columns=fitting))
    return reading


def settings_text(reading: Reading, confirmed: bool, thresholds: Mapping[str, float]) -> str:
    """Return the TOML under which the file reads just as it does in `reading`.

    A guess is written as a setting, so that it holds for later files too. Unless the user `confirmed` it,
    one that voirdire warns of stays a comment, because a setting would end the warning.
    """
    options, guesses = reading.options, _guesses(reading)
    pinned = _harmless(reading, guesses, confirmed)
    lines = ["# Flags win over these settings. `voirdire init` never overwrites a file that you edited.", ""]
    for column in reading.columns:
        lines.append(
            _comment(f"{column.name}: {column.role or 'passed through'} ({', '.join(column.samples)})")
        )
    lines.append("")
    for text in filter(None, (reading.problem, *reading.warnings)):
        lines += [_comment(f"{'To settle' if reading.error else 'Warning'}: {text}"), ""]
    scales = [] if reading.table is None else [str(scale) for scale in reading.table.scales]
    examples = {"scale": scales[0] if len(scales) == 1 else "1-5", "lower_is_better": ["NAME"]}
    for name in SETTINGS[:-2]:
        if (value := getattr(options, name)) not in (None, "", ()):
            lines.append(_entry(name, list(value) if isinstance(value, tuple) else value))
        else:
            offered = _offered(reading, name) or ([examples[name]] if name in examples else [])
            lines += [f"# {_entry(name, each)}" for each in offered]
    lines += ["", "[columns]", *(_entry(*two) for two in options.columns.items())]
    lines += [
        f"{'' if key in pinned else '# '}{_entry(key, name)}  # a guess" for key, name in guesses.items()
    ]
    lines += [f"# {_entry(*two)}" for each in _offered(reading, "columns") for two in each.items()]
    lines += ["", "[values]", *(_entry(*two) for two in options.values.items())]
    lines += [f"# {_entry(*two)}" for each in _offered(reading, "values") for two in each.items()]
    words = reading.error.words if isinstance(reading.error, AmbiguousInputError) else ()
    lines += [f"# {_entry(word, '?')}" for word in words]
    if thresholds:
        lines += ["", "[thresholds]", *(_entry(*two) for two in thresholds.items())]
    return "\n".join(lines) + "\n"


def _comment(text: str) -> str:
    return "# " + "".join(letter if letter.isprintable() else " " for letter in text)


def _entry(key: str, value: object) -> str:
    """One line of TOML."""
    if isinstance(value, list):
        return f"{key} = [{', '.join(_entry(key, each).partition(' = ')[2] for each in value)}]"
    return tomli_w.dumps({key: value}).strip()


def _offered(reading: Reading, name: str) -> list[Any]:
    """The values of one option among the answers to the open question."""
    choices = reading.error.choices if isinstance(reading.error, AmbiguousInputError) else ()
    return [choice[name] for choice in choices if name in choice]


def _guesses(reading: Reading) -> dict[str, str]:
    """The `columns` settings that would state what was guessed. A column of our own name needs none."""
    found: dict[str, list[str]] = {}
    stated = set(map(snake_case, reading.options.columns.values()))
    for column in reading.columns:
        key = column.setting
        if key and key not in reading.options.columns and snake_case(column.name) not in {key, *stated}:
            found.setdefault(key, []).append(column.name.replace(",", " ") if key in LISTS else column.name)
        elif key is None and snake_case(column.name) == "label" and "label" not in reading.options.columns:
            # It was taken for the judge's own.
            found.setdefault("label", [NONE])
    return {key: ",".join(names) for key, names in found.items()}


def _harmless(reading: Reading, guesses: Mapping[str, str], confirmed: bool) -> dict[str, str]:
    """Those guesses that, stated together, give the same table. A refused file has none to compare."""
    if reading.table is None:
        return {}
    rows = reading.table.to_polars()

    def holds(columns: Mapping[str, str]) -> bool:
        other = reading.with_choice({"columns": columns})
        if other.table is None or not (confirmed or other.warnings == reading.warnings):
            return False
        theirs = other.table.to_polars()
        return set(theirs.columns) == set(rows.columns) and theirs[rows.columns].equals(rows)

    if not guesses or holds(guesses):
        return dict(guesses)
    kept: dict[str, str] = {}
    for key, name in guesses.items():
        kept |= {key: name} if holds({**kept, key: name}) else {}
    return kept


def destination(out: Path, source: Path) -> Path:
    """Return `out` if it is free, or holds just what `init` wrote for `source`; else a name beside it."""
    if out.suffix.lower() != ".toml" or out.is_dir():
        raise InputError(f"{option('out', str(out))}: name a file that ends in .toml.")
    return next(path for path in _names(out) if not path.exists() or _is_untouched(path, source))


def _names(out: Path) -> Iterator[Path]:
    yield out
    yield from (out.with_name(f"{out.stem}.new{n if n > 1 else ''}.toml") for n in count(1))


def _is_untouched(path: Path, source: Path) -> bool:
    with reading_from(path):
        text = read_text(path).replace("\r\n", "\n") if path.is_file() else ""
    seal = _SEAL.match(text)
    return seal is not None and seal[0] == _seal(source, text[seal.end() :])


def _seal(source: Path, text: str) -> str:
    checksum = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
    return _comment(f"Written by `voirdire init` for {source.name}. Checksum: {checksum}") + "\n"


def write_settings(text: str, out: Path, source: Path) -> Path:
    """Write the settings under a line that shows later edits, and return where."""
    path = destination(out, source)
    write_text(path, _seal(source, text) + text)
    return path
