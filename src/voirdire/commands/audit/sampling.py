"""Which cases an arm of a probe takes, and in what order."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any
from zlib import crc32

import numpy as np
import polars as pl

from voirdire.checks.probing.alterations import Altered, Arm, Form, Script, Series, Subject, baseline_verdicts
from voirdire.checks.probing.answers import is_phrase
from voirdire.checks.probing.lengths import Lengths
from voirdire.commands.audit.traits import TraitResolver
from voirdire.stats.sequential import LOOKS
from voirdire.table.packing import PackedCells, TextStore
from voirdire.table.scale import Scale
from voirdire.table.schema import CASE_KEY
from voirdire.table.table import Table
from voirdire.table.view import case_batches, rows_at

# However many are discarded, an arm looks at no more items than this, nor at more cases of one item.
MOST_ITEMS = 5 * LOOKS[-1]
_MOST_TRIES = 6
# A table that runs out of items before the last look gives up to this many cases of each.
CASES_PER_ITEM = 3
_OTHER_REFERENCES = 200
# A series takes many calls, so a criterion is given up once it has wasted this many for each that counted.
_MOST_WASTED = 4

Row = dict[str, Any]


def candidates(table: Table, judge: str, scale: Scale, items: Sequence[str], seed: int) -> pl.DataFrame:
    """Return the baseline verdicts on those items, in their order, and in random order within an item."""
    ranks = pl.DataFrame({"item": items}, schema={"item": pl.String}).with_row_index("rank")
    cases = table.cases.select("case", *CASE_KEY).join(ranks, on="item").sort("rank", *CASE_KEY)
    # Drawn in the order of items, so that grading more of them leaves the earlier ones' draws as they were.
    cases = cases.select("case", "rank", shuffle=np.random.default_rng(seed).random(cases.height))
    return (
        baseline_verdicts(table, judge, scale, cases["case"]).join(cases, on="case").sort("rank", "shuffle")
    )


def pool_of(table: Table, baselines: pl.DataFrame, arm: Arm, scale: Scale) -> dict[str, list[Row]]:
    """Return by item those `candidates` that the arm can take, in the order in which it tries them."""
    rows = baselines.filter(arm.pool.holds(scale)).with_columns(sign=arm.pool.sign(scale))
    if arm.needs:
        has_one = table.cases.select(pl.any_horizontal(pl.col(arm.needs).is_not_null())).to_series()
        rows = rows.filter(has_one.gather(rows["case"]))
    rows = rows.filter(pl.col("rank").rank("dense") <= MOST_ITEMS)
    if arm.supplied:
        lacking = table.cases[arm.supplied].is_null().gather(rows["case"])
        rows = rows.with_columns(lacking=lacking).sort("rank", "lacking", maintain_order=True)
    pool: dict[str, list[Row]] = {}
    for row in rows.filter(pl.int_range(pl.len()).over("rank") < _MOST_TRIES).iter_rows(named=True):
        pool.setdefault(row["item"], []).append(row)
    return pool


@dataclass
class DrawnCase:
    """A case taken for an arm. `altered` is a script until the writer has run it."""

    arm: Arm
    subject: Subject
    verdict: float  # the baseline, on its own scale
    order: str | None
    rank: int  # of its item
    sign: int  # as `Pool.sign` gives it
    form: Form
    altered: Altered | Series | Script
    texts: TextStore  # holds the long texts of its cells and its alteration

    @property
    def is_discarded(self) -> bool:
        """Whether it was left out at no cost."""
        return isinstance(self.altered, Altered) and bool(self.altered.discarded)


@dataclass
class ArmSampler:
    """Draws cases for one arm from its pool of items, and counts those that were of use."""

    arm: Arm
    scale: Scale
    has_writer: bool
    model: str | None
    traits: TraitResolver
    lengths: Lengths | None = None
    pool: dict[str, list[Row]] = field(default_factory=dict)  # each item's baselines, from `pool_of`
    tried: set[str] = field(default_factory=set)  # items
    taken: set[int] = field(default_factory=set)  # cases
    usable: set[str] = field(default_factory=set)  # items; arms that alternate share one set
    spared: set[int] = field(default_factory=set)  # cases whose like a review has set aside
    wasted: int = 0  # paid for, and of no use
    series: Counter[tuple[str, bool]] = field(default_factory=Counter)  # by criterion, and whether of use
    closed: bool = False
    _references: list[str] | None = None

    @property
    def is_exhausted(self) -> bool:
        """Whether it has no items left."""
        return next(self._new_items(), None) is None

    def _new_items(self) -> Iterator[str]:
        return (
            item
            for item, rows in self.pool.items()
            if item not in self.tried
            and item not in self.usable
            and not (self.spared and all(row["case"] in self.spared for row in rows))
        )

    def next_items(self, most: int, besides: Container[str]) -> list[str]:
        return list(islice((item for item in self._new_items() if item not in besides), max(0, most)))

    @property
    def is_wasteful(self) -> bool:
        """Whether it has wasted too many calls to go on."""
        ended = sum(n for (name, usable), n in self.series.items() if not usable and self._is_given_up(name))
        return self.wasted - ended >= max(LOOKS[0], 3 * len(self.usable))

    def count(self, one: DrawnCase, usable: bool | None) -> None:
        """Note whether a case gave a usable row. None is for one that cost no calls."""
        if usable:
            self.usable.add(one.subject["item"])
        self.wasted += usable is False
        if isinstance(one.altered, Series):
            self.series[one.subject.criterion, bool(usable)] += 1

    def _is_given_up(self, criterion: str) -> bool:
        return self.series[criterion, False] >= _MOST_WASTED * (1 + self.series[criterion, True])

    def take(self, table: Table, look: int, besides: Container[str] = ()) -> list[DrawnCase]:
        """One case from each of as many new items as the look still lacks."""
        if self.is_wasteful or self.is_exhausted or len(self.usable) >= look:
            return []
        items = self.next_items(look - len(self.usable), besides)
        self.tried.update(items)
        return list(self._from(table, [self.pool[item] for item in items], 1))

    def take_more(self, table: Table) -> list[DrawnCase]:
        """Further cases of the items already used."""
        used = [rows for item, rows in self.pool.items() if item in self.usable]
        return list(self._from(table, used, CASES_PER_ITEM - 1))

    def draw_exactly(self, table: Table, baselines: Sequence[Row]) -> list[DrawnCase]:
        """Alter just those cases, whatever their pool."""
        known = pl.DataFrame(
            {column: [row[column] for row in baselines] for column in ("baseline", "weight")}
        )
        signs = known.with_columns(sign=self.arm.pool.sign(self.scale))["sign"]
        return self._draw(
            table, [row | {"sign": s, "rank": 0} for row, s in zip(baselines, signs, strict=True)]
        )

    def _from(self, table: Table, items: list[list[Row]], wanted: int) -> Iterator[DrawnCase]:
        """That many cases of each item, and on the way those that are discarded at no cost."""
        unwanted = self.spared | self.taken
        lacking = [([row for row in item if row["case"] not in unwanted], wanted) for item in items]
        while lacking := [(item, count) for item, count in lacking if item and count]:
            baselines = [item.pop(0) for item, _ in lacking]
            self.taken.update(row["case"] for row in baselines)
            drawn = self._draw(table, baselines)
            yield from drawn
            free = [one.is_discarded for one in drawn]
            lacking = [(item, count - 1 + again) for (item, count), again in zip(lacking, free, strict=True)]

    def _draw(self, table: Table, baselines: Sequence[Row]) -> list[DrawnCase]:
        cases = [row["case"] for row in baselines]
        packed: dict[int, PackedCells] = {}
        for batch in case_batches(table, cases):
            packed |= {row["case"]: PackedCells(row, table.texts) for row in rows_at(table, batch)}
        cells = [packed[case] for case in cases]
        if self.arm.uses_traits:
            self.traits.learn(cells)
        if self._references is None:
            self._references = _short_references(table) if "reference" in self.arm.needs else []
        return [
            self._drawn(*each, self._references, table.texts) for each in zip(baselines, cells, strict=True)
        ]

    def _drawn(self, row: Row, cells: PackedCells, references: list[str], texts: TextStore) -> DrawnCase:
        target = (
            "response" if self.scale.kind != "pair" else "response_a" if row["sign"] > 0 else "response_b"
        )
        # Each item starts at another place, so that the false references differ.
        start = crc32(row["item"].encode(errors="replace")) % max(1, len(references))
        subject = Subject(
            cells,
            self.scale,
            target,
            row["baseline"],
            row["label"],
            row["rationale"] or "",
            self.model,
            self.traits.of(cells),
            references[start:] + references[:start],
            self.lengths,
            len(self.usable) < LOOKS[0],
        )
        form, altered = self.arm.alter(subject, self.has_writer)
        if isinstance(altered, Series) and self._is_given_up(subject.criterion):
            altered = Altered(discarded="earlier cases of the criterion were of no use")
        if isinstance(altered, Altered):
            altered = replace(altered, changes=PackedCells(altered.changes, texts))
        return DrawnCase(
            self.arm, subject, row["verdict"], row["order"], row["rank"], row["sign"], form, altered, texts
        )


def take_by_turns(table: Table, samplers: Sequence[ArmSampler], look: int) -> list[list[DrawnCase]]:
    """Share out the items that the look lacks among arms that alternate."""
    drawn: list[list[DrawnCase]] = []
    pending: set[str] = set()
    for index, sampler in enumerate(samplers):
        sharing = 1 + sum(not (each.is_wasteful or each.is_exhausted) for each in samplers[index + 1 :])
        share = len(sampler.next_items(look - len(sampler.usable) - len(pending), pending)) // sharing
        drawn.append(sampler.take(table, len(sampler.usable) + share, pending))
        pending.update(one.subject["item"] for one in drawn[-1] if not one.is_discarded)
    return drawn


def _short_references(table: Table) -> list[str]:
    """Return some of the references that are a name or a phrase, whatever the order of the rows."""
    distinct = table.cases["reference"].drop_nulls().unique().sort()
    spread = distinct.gather_every(1 + distinct.len() // _OTHER_REFERENCES)
    return [text for text in spread if is_phrase(text)]
