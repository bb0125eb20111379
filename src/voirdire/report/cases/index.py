"""Which cases stand behind each finding, each of its examples and each cell of its matrix."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import polars as pl

from voirdire.checks.builders import example
from voirdire.findings import Example, Finding, Matrix
from voirdire.report.cases.lists import LENGTH, CaseList, Kind
from voirdire.report.saving import TABLE
from voirdire.table.scale import Scale
from voirdire.table.table import Table

# What the browser is to show, by the names that its script knows.
Selection = dict[str, Any]
# The kinds that a finding's own examples are drawn from.
_FAULTS = (Kind.DISAGREEMENT, Kind.PATTERN, Kind.NULL, Kind.PROBE, Kind.FLIP)
# Past this many of one item, an example is not looked for among its cases.
_MOST_OF_ITEM = 5000


@dataclass(frozen=True)
class Count:
    """A number of cases, in words that follow it, and what opens them."""

    n: int
    noun: str
    selection: Selection
    parts: Sequence["Count"] = ()


class CaseIndex:
    """A report's lists of cases, and the way from its findings to them.

    Args:
        table: The table that the lists came from, if any. It gives the other judges' verdicts.
        files: The name of the CSV file that holds all the cases of a kind, where it is not the usual one.
    """

    def __init__(
        self,
        lists: Sequence[CaseList] = (),
        findings: Sequence[Finding] = (),
        table: Table | None = None,
        files: Mapping[Kind, str] | None = None,
    ) -> None:
        self.lists, self.table = [each for each in lists if len(each)], table
        self._files = files or {}
        # For each example, by its identity: the number of a list, and a row of it.
        self.examples: dict[int, tuple[int, int]] = {}
        for finding in findings:
            self._place_examples(finding)

    def of(self, finding: Finding) -> dict[int, CaseList]:
        """The finding's lists, by their numbers."""
        return {number: each for number, each in enumerate(self.lists) if each.belongs_to(finding)}

    def file(self, kind: Kind) -> str:
        """The file in the report's folder that holds all the cases of that kind."""
        return self._files.get(kind) or (f"{kind.stem}.csv" if kind.stem else TABLE)

    def totals(self) -> dict[Kind, int]:
        found: Counter[Kind] = Counter()
        for each in self.lists:
            found[each.kind] += len(each)
        return dict(found)

    def counts(self, finding: Finding) -> list[Count]:
        """How many cases of each kind stand behind the finding, and how many of each kind of error."""
        found = []
        for number, each in self.of(finding).items():
            errors = each.counts.drop_nulls("error_kind").group_by("error_kind").agg(pl.col("n").sum())
            parts = [
                Count(n, error, {"lists": [number], "error": error})
                for error, n in errors.sort("n", "error_kind", descending=True).head(6).iter_rows()
            ]
            if each.kind is not Kind.EXAMPLE:
                found.append(
                    Count(len(each), each.kind.noun, {"lists": [number]}, parts if parts[1:] else ())
                )
        return found

    def sampled_from(self, finding: Finding) -> Count | None:
        """The cases that the finding's examples are a sample of, if they are known."""
        for number, each in self.of(finding).items():
            if each.kind in _FAULTS:
                return Count(len(each), each.kind.noun, {"lists": [number]})
        return None

    def cells(self, finding: Finding, figure: Matrix) -> dict[tuple[int, int], Selection]:
        """What each cell of a matrix of counts opens. Nothing, unless the cases add up to those counts."""
        lists = {n: each for n, each in self.of(finding).items() if "_row" in each.rows.columns}
        if figure.shows != "counts" or not lists:
            return {}
        whole: Counter[tuple[int, int]] = Counter()
        shared: Counter[int] = Counter()
        for each in lists.values():
            for _, row, column, is_shared, n in each.counts.iter_rows():
                if is_shared:
                    shared[row] += n
                else:
                    whole[row, column] += n
        found = {}
        for (row, values), column in product(enumerate(figure.values), range(len(figure.columns))):
            value = (values[column] if column < len(values) else None) or 0
            if not whole[row, column] <= value <= whole[row, column] + shared[row]:
                return {}
            if value:
                names = (figure.row_title, figure.rows[row], figure.column_title, figure.columns[column])
                name = "{}: {}, {}: {}".format(*names)
                found[row, column] = {"lists": list(lists), "cell": [row, column], "name": name}
        return found

    def slice(self, finding: Finding, where: Mapping[str, str]) -> Selection | None:
        """What opens the finding's faults on one slice, where that is a value of one column."""
        faults = self.sampled_from(finding)
        if faults is None or len(where) != 1:
            return None
        ((column, value),) = where.items()
        each = self.lists[faults.selection["lists"][0]]
        if column == "length" and LENGTH in each.rows.columns:
            values = each.rows[LENGTH].cast(pl.String)
        elif column in each.cases.columns and each.cases[column].dtype == pl.String:
            values = each.cases[column].gather(each.rows["case"])
        else:
            return None
        return faults.selection | {"where": [column, value]} if (values == value).any() else None

    def _place_examples(self, finding: Finding) -> None:
        """Find each example in the finding's list, or else give them a list of their own."""
        faults = self.sampled_from(finding)
        if faults is not None:
            number = faults.selection["lists"][0]
            each = self.lists[number]
            free = each.rows.select("case").with_row_index("row")
            for shown, cases in zip(finding.examples, _cases_of(each.cases, finding), strict=True):
                row = free.filter(pl.col("case").is_in(cases))["row"].first()
                if isinstance(row, int):
                    self.examples[id(shown)] = number, row
                    free = free.filter(pl.col("row") != row)
        elif self.table is not None and finding.scale:
            found = zip(finding.examples, _cases_of(self.table.cases, finding), strict=True)
            if placed := [(shown, cases[0]) for shown, cases in found if cases]:
                self.examples |= {id(shown): (len(self.lists), row) for row, (shown, _) in enumerate(placed)}
                self.lists.append(_example_list(self.table, finding, placed))


def _cases_of(cases: pl.DataFrame, finding: Finding) -> list[list[int]]:
    """For each of the finding's examples, the cases that it could have been made from."""
    if not finding.examples or "item" not in cases.columns:
        return [[] for _ in finding.examples]
    keys = [c for c in ("item", "system", "system_a", "system_b", "response_id", "criterion") if c in cases]
    near = cases.select("case", "scale", *keys).filter(
        pl.col("item").is_in([shown.item for shown in finding.examples if shown.item])
    )
    if finding.scale:
        near = near.filter(scale=finding.scale)

    def fits(shown: Example, row: dict[str, Any]) -> bool:
        made = example(row)
        return made.system == shown.system and shown.criterion in (None, made.criterion)

    def candidates(shown: Example) -> list[int]:
        same = [pl.col(c).eq_missing(getattr(shown, c)) for c in ("item", "response_id") if c in keys]
        rows = near.filter(*same).head(_MOST_OF_ITEM)
        return [row["case"] for row in rows.iter_rows(named=True) if fits(shown, row)]

    return [candidates(shown) for shown in finding.examples]


def _example_list(table: Table, finding: Finding, placed: Sequence[tuple[Example, int]]) -> CaseList:
    rows = pl.DataFrame(
        [(case, shown.verdict, shown.label, shown.note) for shown, case in placed],
        schema={"case": pl.UInt32, **dict.fromkeys(("verdict", "label", "note"), pl.String)},
        orient="row",
    )
    return CaseList(Kind.EXAMPLE, finding.check, finding.judge, Scale.parse(finding.scale), table.cases, rows)
