"""Map a file's columns to the table's: as the user stated, by their own name, or by a common alias."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

from voirdire.errors import InputError
from voirdire.formats import vocabulary
from voirdire.formats.containers.raw import RawTable
from voirdire.formats.vocabulary import read_heading, snake_case
from voirdire.options import ReadOptions
from voirdire.spelling import option
from voirdire.table import schema
from voirdire.table.cells import map_distinct, parse_nested
from voirdire.table.questions import AmbiguousInputError
from voirdire.table.scale import BINARY_WORDS, PAIR_WORDS, as_number, tidy
from voirdire.text import listed

_SAMPLE = 2_000
_BLANKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—", "?"})

Kind = Literal["empty", "binary", "pair", "number", "word", "text"]


@dataclass(frozen=True)
class ColumnProfile:
    """The kind of values in a column. `word` is a handful of short unknown ones, such as good and bad."""

    kind: Kind
    numbers: tuple[float, ...] = ()
    words: frozenset[str] = frozenset()

    @property
    def graded(self) -> bool:
        return self.kind in ("binary", "pair", "number")

    @property
    def two_valued(self) -> bool:
        return self.kind == "binary" or (self.kind == "number" and set(self.numbers) <= {0, 1})

    @property
    def top(self) -> float:
        """The size of the larger numbers, leaving out a few stray ones."""
        return sorted(map(abs, self.numbers))[len(self.numbers) * 9 // 10] if self.numbers else 1

    def resembles(self, other: "ColumnProfile") -> bool:
        """Whether both could be on one scale."""
        if self.two_valued and other.two_valued:
            return True
        if self.kind == other.kind == "number":
            return (self.top <= 1) == (other.top <= 1) and (self.top <= 10) == (other.top <= 10)
        shared = {word for word in self.words & other.words if as_number(word) is None}
        return self.kind == other.kind == "pair" or (bool(shared) and "text" not in (self.kind, other.kind))


def profile_column(cells: pl.Series, values: Mapping[str, str]) -> ColumnProfile:
    """Judged from a sample, by what most cells are. `values` is the user's `--value` mapping."""
    cells = cells.drop_nulls()
    # A stride that is even would see only one judge or criterion of a table that alternates them.
    sample = cells.gather_every(cells.len() // _SAMPLE | 1).str.head(60)
    mapped = {tidy(theirs): tidy(ours) for theirs, ours in values.items() if ours != schema.BY_NAME}
    counts: Counter[str] = Counter()
    for cell, count in Counter(sample).items():
        if (word := mapped.get(tidy(cell), tidy(cell))) not in _BLANKS:
            counts[word] += count
    if not counts:
        return ColumnProfile("empty")
    kinds: Counter[Kind] = Counter()
    numbers: list[float] = []
    for word, count in counts.items():
        number = as_number(word.partition("/")[0].replace(",", ".")) if word.count("/") < 2 else None
        if number is not None:
            numbers += [number] * count
            kinds["number"] += count
        elif word in BINARY_WORDS or word in PAIR_WORDS:
            kinds["binary" if word in BINARY_WORDS else "pair"] += count
    if kinds.total() >= 0.6 * counts.total():
        return ColumnProfile(kinds.most_common(1)[0][0], tuple(numbers), frozenset(counts))
    few = len(counts) <= 12 and all(len(word) <= 24 and word.count(" ") <= 2 for word in counts)
    return ColumnProfile("word" if few else "text", words=frozenset(counts))


# What `--column` takes besides the table's columns: each is a list of names.
LISTS = ("criteria", "judges", "annotators")
NONE = "none"

_WHO = ("judge", "annotator", "system")


def column_option(ours: str, theirs: str) -> str:
    return option("columns", {ours: theirs})


def validate_columns(columns: Mapping[str, str]) -> dict[str, str]:
    """`--column` with our side in its own spelling."""
    for ours, theirs in columns.items():
        if snake_case(ours) not in (*schema.COLUMNS, schema.CONFIDENCE, schema.STEP, *LISTS):
            other = snake_case(theirs)
            turned = f" Ours comes first: {column_option(other, ours)}." if other in schema.COLUMNS else ""
            raise InputError(
                f'{column_option(ours, theirs)}: "{ours}" is no column of the table.{turned} '
                f"It can be {', '.join((*LISTS, *schema.COLUMNS, schema.CONFIDENCE, schema.STEP))}."
            )
    return {snake_case(ours): str(theirs) for ours, theirs in columns.items()}


@dataclass
class ReadContext:
    """What the options and the other inputs say about how to read a file."""

    options: ReadOptions
    columns: Mapping[str, str]  # the part of `options.columns` that is about this file
    criteria: Mapping[str, str]  # snake_case name -> as the rubric or data spells it
    as_labels: bool = False


class ColumnMapper:
    """Renames one file's columns to the table's. `stated` is the user's `columns` option: ours to theirs."""

    def __init__(self, raw: RawTable, context: ReadContext) -> None:
        self.raw, self.stated, self.values = raw, context.columns, context.options.values
        self.from_config = context.options.config_columns
        self.matched: set[str] = set()  # the keys of `stated` that this file met
        self.renamed: dict[str, str] = {}  # ours -> theirs, for the note
        self.set_aside: set[str] = set()  # columns that only pass through
        self.profiles: dict[str, ColumnProfile] = {}  # to be cleared when columns are renamed or rebuilt

    def has(self, *names: str) -> bool:
        return bool(self.raw.present(*names))

    @property
    def unmapped(self) -> list[str]:
        """The columns that have no meaning yet."""
        taken = {
            *schema.COLUMNS,
            schema.TRAITS,
            *schema.OF_ONE_VERDICT,
            schema.LABELLED_AS,
            *schema.SCORE_COLUMNS,
            *self.set_aside,
        }
        return [name for name in self.raw.columns if name not in taken]

    def own_name(self, name: str) -> str:
        """The file's name for one of the frame's columns."""
        return self.renamed.get(name, name)

    def pass_through(self, name: str) -> None:
        """Take a column's meaning away, under a name that a saved table will not give it back."""
        new = self.unused_name(f"{name}_original")
        self.raw.frame = self.raw.frame.rename({name: new})
        self.raw.renamed[self.renamed.pop(name, name)] = new
        self.set_aside.add(new)

    def name_system_after_file(self) -> None:
        """`--column system=auto`: the file is one system."""
        if not self.is_auto("system"):
            return
        self.matched.add("system")
        if self.has("system"):
            # A voirdire.toml also meets saved tables, which name their systems.
            if "system" in self.from_config:
                return
            self.pass_through("system")
        name = re.sub(r"\.(?:csv|tsv|jsonl?|ndjson|parquet|xlsx|eval)$", "", self.raw.name)
        self.raw.assign(system=pl.lit(name))

    def is_disabled(self, ours: str) -> bool:
        return self.stated.get(ours, "").lower() == NONE

    def is_auto(self, ours: str) -> bool:
        return self.stated.get(ours, "").lower() == schema.AUTO and ours not in self.matched

    def profile(self, name: str) -> ColumnProfile:
        if name not in self.profiles:
            self.profiles[name] = profile_column(self.raw.frame[name], self.values)
        return self.profiles[name]

    def find(self, theirs: str) -> str | None:
        """The column that the user means, in whatever case and spacing."""
        if theirs in self.raw.columns:
            return theirs
        alike = [name for name in self.raw.columns if snake_case(name) == snake_case(theirs) != ""]
        return alike[0] if len(alike) == 1 else None

    def rename(self, theirs: str, ours: str) -> None:
        if theirs != ours:
            self.raw.frame = self.raw.frame.rename({theirs: ours})
            self.profiles.clear()
            theirs = self.renamed.pop(theirs, theirs)
            if snake_case(theirs) != ours:
                self.renamed[ours] = theirs

    def ambiguity_error(self, ours: str, names: Sequence[str], more: str = "") -> InputError:
        names = [self.own_name(name) for name in names]
        return AmbiguousInputError(
            f"{self.raw.name}: the columns {listed(names)} could each be the {ours}. "
            f"Say which with {' or '.join(column_option(ours, name) for name in names[:3])}{more}.",
            self.raw.name,
            [{"columns": {ours: name}} for name in names],
        )

    def apply_stated(self) -> None:
        """`--column`, all at once, so that two columns can trade names."""
        made: dict[str, pl.Series] = {}
        moved: set[str] = set()
        aside: dict[str, str] = {}
        for ours, theirs in self.stated.items():
            if ours in LISTS or ours in self.matched or self.is_disabled(ours):
                continue
            if (name := self.find(theirs)) is not None:
                made[ours] = self.raw.frame[name]
                moved.add(name)
            elif (cells := self._combined(theirs, "\n\n" if ours in schema.ALTERABLE else "+")) is not None:
                made[ours] = cells
                if ours in _WHO and "+" in theirs:
                    # In judge=model+prompt, those are the judge's model and prompt and not the case's.
                    parts = filter(None, (self.find(part.strip()) for part in theirs.split("+")))
                    aside |= {name: f"{name}_of_{ours}" for name in parts}
        displaced = [
            name for name in self.raw.columns if snake_case(name) in made or self._means_disabled(name)
        ]
        aside = {name: f"{name}_original" for name in displaced} | aside
        kept = {
            self.unused_name(aside[cells.name]) if cells.name in aside else cells.name: cells
            for cells in self.raw.frame
            if cells.name not in moved
        }
        self.raw.renamed.update({name: new for name, new in aside.items() if name not in moved})
        self.set_aside |= set(kept) - set(self.raw.frame.columns)
        self.raw.frame = pl.DataFrame(kept | made)
        self.profiles.clear()
        self.matched |= set(made)
        self.renamed |= {ours: self.stated[ours] for ours in made if self.stated[ours] != ours}

    def _means_disabled(self, name: str) -> bool:
        """Whether the name means a column that is to be none. Left as it is, a saved table would have it."""
        word = snake_case(name)
        tables = (vocabulary.ALIASES, vocabulary.FALLBACKS)
        meanings = [word, *(ours for table in tables for ours in table if word in table[ours])]
        heading = read_heading(name, True, {})
        if vocabulary.names_a_value(name) and heading.criterion is None:
            meanings.append(heading.role_or_verdict)
        return any(map(self.is_disabled, meanings))

    def unused_name(self, name: str) -> str:
        return self.unused_name(f"{name}_") if self.has(name) else name

    def _combined(self, theirs: str, joint: str) -> pl.Series | None:
        """Columns joined by `+`, or a field inside a column of objects, as in `metadata.topic`."""
        parts = [self._cells(part.strip()) for part in theirs.split("+")]
        if any(part is None for part in parts):
            return None
        frame = pl.DataFrame({str(index): part for index, part in enumerate(parts)})
        joined = pl.concat_str(pl.all(), separator=joint, ignore_nulls=True)
        return frame.select(pl.when(pl.any_horizontal(pl.all().is_not_null())).then(joined)).to_series()

    def _cells(self, theirs: str) -> pl.Series | None:
        if (name := self.find(theirs)) is not None:
            return self.raw.frame[name]
        outer, *path = theirs.split(".")
        if (name := self.find(outer)) is None:
            return None

        def inside(cell: str) -> object:
            value = parse_nested(cell)
            for key in path:
                value = value.get(key) if isinstance(value, dict) else None
            return value

        cells = map_distinct(self.raw.frame[name], inside)
        return cells if cells.null_count() < cells.len() else None

    def apply_own_names(self) -> None:
        for ours in schema.COLUMNS:
            if not self.has(ours):
                self._take(ours, [name for name in self.unmapped if snake_case(name) == ours])

    def apply_aliases(self) -> None:
        for table in (vocabulary.ALIASES, vocabulary.FALLBACKS):
            for ours, aliases in table.items():
                if not self.has(ours) and not self.is_disabled(ours):
                    names = [name for name in self.unmapped if snake_case(name) in aliases]
                    names = [name for name in names if self._fits(ours, name)]
                    if table is vocabulary.FALLBACKS and len(names) > 1:
                        names = [name for name in names if snake_case(name) == "id"]
                    self._take(ours, names)

    def _take(self, ours: str, names: Sequence[str]) -> None:
        if len(names) > 1:
            joins = ours in (*schema.CASE_KEY, "judge", "prompt") and not ours.startswith("criterion")
            raise self.ambiguity_error(
                ours, names, f", or join them: {column_option(ours, '+'.join(names))}" * joins
            )
        if names:
            self.rename(names[0], ours)

    def _fits(self, ours: str, name: str) -> bool:
        """Whether the cells and the other columns bear out what the name suggests."""
        word, profile = snake_case(name), self.profile(name)
        if ours.endswith(("_a", "_b")):
            other = ours[:-1] + ("b" if ours[-1] == "a" else "a")
            paired = self.has(other) or any(snake_case(n) in vocabulary.ALIASES[other] for n in self.unmapped)
            return paired and (
                ours.startswith("response") or not profile.graded or bool(self._value_columns(name))
            )
        if word in vocabulary.TRUTHS:
            return profile.kind != "empty" and not self.is_label(name)
        if ours in _WHO and "_" not in word:
            # "rater" may hold who rated or what they said. Numbers are ids only beside another value.
            return not profile.graded or (profile.kind != "binary" and bool(self._value_columns(name)))
        if word in vocabulary.FALLBACKS.get(ours, ()) and ours in schema.ALTERABLE:
            # A column called task or user often holds a kind or an id, and a prompt is a sentence.
            has_words = any(" " in cell or not cell.isascii() for cell in profile.words)
            is_prose = profile.kind == "text" and has_words
            said = is_prose or (ours != "prompt" and profile.kind in ("word", "text"))
            return said and not (ours == "response" and self.has("response_a"))
        if ours == "weight" and word == "points":
            are_bits = all(
                p.two_valued or p.kind == "empty" for p in map(self.profile, self._value_columns())
            )
            return self.has("criterion", "criterion_id") and profile.kind == "number" and are_bits
        if ours == "criterion_id" and not word.endswith("_id"):
            # Beside its text, a criterion's place in a list adds nothing.
            return not self.has("criterion") or word == "criterion_number"
        return ours != "criterion" or not profile.graded

    def _value_columns(self, besides: str | None = None) -> list[str]:
        """The columns whose names say that they hold grades."""
        return [name for name in self.raw.columns if name != besides and vocabulary.names_a_value(name)]

    def is_label(self, name: str) -> bool:
        """Whether a column such as `gold` holds trusted verdicts, and not the task's right answers."""
        profile, verdicts = self.profile(name), self._value_columns(name)
        if any(snake_case(n) == "label" for n in verdicts) or "label" in self.stated:
            return False
        if profile.kind == "pair":
            return any(snake_case(n).endswith(("_a", "_1")) for n in self.raw.columns) or any(
                self.profile(n).kind == "pair" for n in verdicts
            )
        if verdicts:
            return any(profile.resembles(self.profile(n)) for n in verdicts)
        return profile.graded and (profile.two_valued or snake_case(name) == "gold") and profile.top <= 10

    def satisfied(self, from_config: Iterable[str]) -> set[str]:
        """The keys of `stated` that are no mistake.

        Those in `from_config` come from a voirdire.toml, which describes the user's own tables. They do
        not bar a file that voirdire or another tool wrote, where the column is already there.
        """
        needless = {ours for ours in from_config if ours in LISTS or self.has(ours) or self.is_auto(ours)}
        return self.matched | needless | set(filter(self.is_disabled, self.stated))

    def describe(self) -> None:
        self.raw.renamed.update({theirs: ours for ours, theirs in self.renamed.items()})
        if self.renamed:
            pairs = (f'"{theirs}" as {ours}' for ours, theirs in self.renamed.items())
            self.raw.note(f"read {', '.join(pairs)}.")
