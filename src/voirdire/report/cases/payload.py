"""The cases that fit on the page, packed for its script. Each distinct text is held once."""

import gzip
import json
from base64 import b64encode
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from itertools import zip_longest
from typing import Any

import polars as pl

from voirdire.checks.agreement.metrics import miss
from voirdire.report.cases.index import CaseIndex
from voirdire.report.cases.lists import ALTERED, CELL, LENGTH, VALUES, CaseList, Kind
from voirdire.report.cases.quotes import quotes_in
from voirdire.report.rendering import render_text
from voirdire.report.word_diff import word_diff
from voirdire.table import schema
from voirdire.table.cells import as_text
from voirdire.table.chat import render
from voirdire.table.indexing import with_matching
from voirdire.table.scale import Scale, map_by_scale


@dataclass(frozen=True)
class CaseLimits:
    """The most that a page holds.

    Attributes:
        characters: Of distinct texts. A case is held whole or not at all.
        formatted: Of the texts that are formatted, which takes time. The others are shown raw.
    """

    cases: int
    characters: int
    formatted: int


PAGE = CaseLimits(cases=10_000, characters=16_000_000, formatted=5_000_000)
# A notebook keeps a copy of every output.
FRAME = CaseLimits(cases=5000, characters=2_000_000, formatted=2_000_000)
_SOUND = (Kind.AGREEMENT, Kind.CONSISTENT)
# Cases on which the judge did well may take this share of the limits, if the others leave it.
_SOUND_SHARE = 0.2
# What a verdict or a field costs beside its text, in characters.
_OVERHEAD = 40
# After this many cases that were too long for the room left, the page counts as full.
_MOST_MISFITS = 50
# Up to this many rows are read faster one by one than as a frame.
_FEW_VERDICTS = 4
_PASSAGES = ("prompt", *schema.RESPONSE_TEXTS, "reference")
# A passed-through value that is longer than this is a text to read, not a slice to filter by.
_LONGEST_FIELD = 120

# A text's number, and the number of one of its renderings.
View = tuple[int, int]


class _Texts:
    """Distinct texts, each with its renderings: one for each set of quotations that is marked in it."""

    def __init__(self, limits: CaseLimits) -> None:
        self.numbers: dict[str, int] = {}
        self._limits = limits
        self._quotes: dict[int, dict[tuple[str, ...], int]] = {}
        self._wanted: list[tuple[bool, str, tuple[str, ...]]] = []
        self._repeated = 0

    def number(self, cell: str) -> int:
        return self.numbers.setdefault(cell, len(self.numbers))

    def view(self, cell: str, quotes: tuple[str, ...] = (), *, late: bool = False) -> View:
        """Ask for a rendering. Those that are `late` are the first to go without."""
        number = self.number(cell)
        known = self._quotes.setdefault(number, {})
        if known and quotes not in known:
            self._repeated += len(cell)
            # A long response that many judges quote would otherwise take the room of all the rest.
            quotes = quotes if self._repeated <= self._limits.formatted // 2 else ()
        if quotes not in known:
            known[quotes] = len(known)
            self._wanted.append((late, cell, quotes))
        return number, known[quotes]

    def packed(self) -> Iterator[tuple[str, dict[int, str]]]:
        """Each text as the judge saw it, beside its renderings, where compression finds what they share."""
        chosen: dict[str, list[tuple[str, ...]]] = {cell: [] for cell in self.numbers}
        room = self._limits.formatted
        for _, cell, quotes in sorted(self._wanted, key=lambda wanted: wanted[0]):
            if (cost := len(cell) + _OVERHEAD) <= room:
                room -= cost
                chosen[cell].append(quotes)
        for number, (cell, marked) in enumerate(chosen.items()):
            yield (
                render(cell),
                {self._quotes[number][each]: render_text(cell, evidence=each) for each in marked},
            )


class Payload:
    """As many of a report's cases as the limits allow: its examples, then each list's by turns.

    Attributes:
        held: How many cases of each kind the page has.
        entries: Each held case's number in the script, by the number of its list and its row there.
    """

    def __init__(self, index: CaseIndex, limits: CaseLimits, seed: int) -> None:
        self._index, self._texts, self._spent = index, _Texts(limits), 0
        self._cases: dict[tuple[int, int], dict[str, Any]] = {}
        self._columns = {id(each.cases): _CaseTexts(each.cases) for each in index.lists}
        self._rows = [self._drawn(number, limits, seed) for number in range(len(index.lists))]
        self._found: dict[tuple[int, int], dict[str, Any]] = {}
        faults = [n for n, each in enumerate(index.lists) if each.kind not in _SOUND]
        self._fill(faults, limits.cases, limits.characters)
        self._fill(
            [n for n in range(len(index.lists)) if n not in faults],
            min(limits.cases, len(self._found) + int(limits.cases * _SOUND_SHARE)),
            min(limits.characters, self._spent + int(limits.characters * _SOUND_SHARE)),
        )
        self.entries = {place: number for number, place in enumerate(sorted(self._found))}
        self.held = Counter(index.lists[number].kind for number, _ in self._found)

    def encoded(self) -> str:
        """The script's data: JSON, gzipped, in base64. So no text can end the element that holds it."""
        data = {
            "lists": [self._list(each) for each in self._index.lists],
            "cases": list(self._cases.values()),
            "entries": [self._found[place] for place in self.entries],
        }
        buffer = BytesIO()
        with gzip.GzipFile(fileobj=buffer, mode="wb", compresslevel=4, mtime=0) as file:
            # The texts go one by one, so that no second copy of them all is made.
            file.write(_json(data).removesuffix(b"}") + b',"texts":[')
            for number, text in enumerate(self._texts.packed()):
                file.write(b"," * bool(number) + _json(text))
            file.write(b"]}")
        return b64encode(buffer.getvalue()).decode()

    def _list(self, each: CaseList) -> dict[str, Any]:
        return {
            "kind": each.kind,
            "noun": each.kind.noun,
            "check": each.check,
            "judge": each.judge,
            "sides": each.sides,
            "file": self._index.file(each.kind),
            "counts": each.counts.rows(),
        }

    def _drawn(self, number: int, limits: CaseLimits, seed: int) -> pl.DataFrame:
        """A list's rows in the order of taking: examples, then at random from each cell by turns."""
        each = self._index.lists[number]
        examples = [row for of, row in self._index.examples.values() if of == number]
        groups = schema.present(each.rows, "error_kind", *CELL)
        turn = pl.int_range(pl.len()).shuffle(seed)
        turn = (
            pl.when(pl.col("_at").is_in(examples)).then(-1).otherwise(turn.over(groups) if groups else turn)
        )
        turns = each.rows.with_row_index("_at").select("_at", turn=turn)
        most = int(limits.cases * _SOUND_SHARE) if each.kind in _SOUND else limits.cases
        chosen = turns.filter(pl.col("turn") < most).sort("turn", "_at").head(most)["_at"]
        return each.spelled(each.rows[chosen]).with_columns(chosen)

    def _by_turns(self, numbers: Sequence[int]) -> Iterator[tuple[int, dict[str, Any]]]:
        for turn in zip_longest(*(self._rows[n].iter_rows(named=True, buffer_size=4) for n in numbers)):
            yield from ((number, row) for number, row in zip(numbers, turn, strict=True) if row)

    def _fill(self, numbers: Sequence[int], most_cases: int, most_characters: int) -> None:
        misfits = 0
        for number, row in self._by_turns(numbers):
            if len(self._found) >= most_cases or misfits > _MOST_MISFITS:
                return
            each = self._index.lists[number]
            row |= {name: each.texts.unpack(row[name]) for name in ALTERED.values() if name in row}
            cells = self._columns[id(each.cases)].at(row["case"])
            case = {column: cell for column, cell in cells.items() if cell is not None}
            key = id(each.cases), row["case"]
            verdicts = self._verdicts_on(row["case"])
            texts = [*case.values(), *(cell for cell in row.values() if isinstance(cell, str))]
            if key not in self._cases:
                texts += [f"{verdict['rationale'] or ''}{verdict['error'] or ''}" for verdict in verdicts]
            cost = _OVERHEAD * len(texts) + sum(len(t) for t in set(texts) if t not in self._texts.numbers)
            if self._spent + cost > most_characters:
                misfits += 1
                continue
            self._spent += cost
            if key not in self._cases:
                self._cases[key] = self._case(case, verdicts)
            self._found[number, row["_at"]] = self._entry(number, row, case, verdicts) | {
                "case": self._cases[key]["number"]
            }

    def _case(self, case: dict[str, str], verdicts: list[dict[str, Any]]) -> dict[str, Any]:
        texts = self._texts
        return {
            "number": len(self._cases),
            "fields": {
                column: texts.number(cell) for column, cell in case.items() if not _is_passage(column, cell)
            },
            "verdicts": [
                {key: value for key, value in verdict.items() if value is not None and key != "case"}
                | ({"rationale": texts.view(verdict["rationale"])} if verdict["rationale"] else {})
                for verdict in verdicts
            ],
        }

    def _entry(
        self, number: int, row: dict[str, Any], case: dict[str, str], verdicts: list[dict[str, Any]]
    ) -> dict[str, Any]:
        each, texts = self._index.lists[number], self._texts
        reasons = {name: row[name] for name in ("rationale", "second_rationale") if row.get(name)}
        own = [verdict["rationale"] for verdict in verdicts if verdict["judge"] == each.judge]
        quotes = (
            quotes_in(row.get("rationale")) if each.kind is Kind.PROBE else quotes_in(*reasons.values(), *own)
        )
        entry: dict[str, Any] = {
            "list": number,
            **{
                name: row[name]
                for name in ("error_kind", *VALUES, "labels", "error", "note")
                if row.get(name)
            },
            **{name: texts.view(reason) for name, reason in reasons.items()},
            "passages": {
                column: texts.view(
                    cell, quotes if column in schema.RESPONSE_TEXTS else (), late=each.kind in _SOUND
                )
                for column, cell in case.items()
                if _is_passage(column, cell)
            },
        }
        if row.get(LENGTH):
            entry["length"] = row[LENGTH]
        if "_row" in row:
            entry["cell"] = [row.get(name) for name in CELL]
        for column, name in ALTERED.items():
            if row.get(name) is not None:
                marked = quotes_in(row["second_rationale"]) if column in schema.RESPONSE_TEXTS else ()
                sides = word_diff(render(case.get(column)), render(row[name]))
                entry.setdefault("changes", {})[column] = {
                    "whole": texts.view(row[name], marked, late=True),
                    "sides": [[(run.text, run.changed, run.folded) for run in side] for side in sides],
                }
        return entry

    def _verdicts_on(self, case: int) -> list[dict[str, Any]]:
        frame, places = self._verdicts
        start, length = places.get(case, (0, 0))
        if length > _FEW_VERDICTS:
            return frame.slice(start, length).to_dicts()
        return [frame.row(index, named=True) for index in range(start, start + length)]

    @cached_property
    def _verdicts(self) -> tuple[pl.DataFrame, dict[int, tuple[int, int]]]:
        """Every judge's verdicts on the cases that may be taken, and where each case's start and end."""
        table = self._index.table
        if table is None:
            return pl.DataFrame(), {}
        wanted = pl.concat([rows["case"] for rows in self._rows])
        rows = table.verdicts.select(*schema.VERDICTS).filter(
            pl.col("case").is_in(wanted.implode()),
            schema.was_asked(),
        )
        rows = with_matching(table.attach(rows, "scale"), table.consensus.select("case", "label"), "case")
        verdict, label = pl.col("verdict"), pl.col("label")
        wrong = pl.coalesce(
            pl.when(pl.col("scale") == str(scale), verdict.is_not_null(), label.is_not_null()).then(
                miss(verdict, label, scale) >= 0.5
            )
            for scale in table.scales
        )
        rows = rows.with_columns(map_by_scale(rows, "verdict", Scale.show, pl.String), wrong=wrong)
        rows = rows.drop("scale", "label").sort("case", maintain_order=True)
        places = rows.with_row_index().group_by("case").agg(pl.col("index").first(), pl.len())
        return rows, {case: (start, length) for case, start, length in places.iter_rows()}


def _json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def _filled(cases: pl.DataFrame) -> list[pl.Series]:
    """The columns that say something of a case."""
    unshown = {"case", "scale", *schema.COUNTERFACTUALS}
    if "weight" in cases and (cases["weight"].cast(pl.Float64) == 1).all():
        unshown.add("weight")
    if "criterion" in cases and "criterion_id" in cases and cases["criterion_id"].equals(cases["criterion"]):
        unshown.add("criterion_id")
    return [cells for cells in cases if cells.name not in unshown and cells.count()]


class _CaseTexts:
    """Reads one case at a time, since only some fit the page, and their texts may be long."""

    def __init__(self, cases: pl.DataFrame) -> None:
        self._frame = pl.DataFrame(_filled(cases))
        self._names = self._frame.columns
        self._others = [cells for cells in self._frame if cells.dtype != pl.String]

    def at(self, case: int) -> dict[str, str | None]:
        cells = dict(zip(self._names, self._frame.row(case), strict=True)) if self._names else {}
        return cells | {each.name: as_text(each.slice(case, 1))[0] for each in self._others}


def _is_passage(column: str, cell: str) -> bool:
    return column in _PASSAGES or (column not in schema.CASES and len(cell) > _LONGEST_FIELD)
