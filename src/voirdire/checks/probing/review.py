"""Looking for an innocent reading of the rows that count against a judge.

A review takes those rows one criterion at a time, and weighs the judge's other verdicts, the labels and
further control calls. What it concludes is written into the rows' `discarded`, so a saved table replays to
the same finding with no calls and no text.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from voirdire.checks.probing.alterations import Altered, Arm, Form, Pool, Subject
from voirdire.checks.traits import Hint, Traits
from voirdire.table.scale import Scale
from voirdire.table.table import Table

# How a `discarded` starts where the row has a verdict, and a review set it aside.
EXCUSED = "excused: "  # the data supports the innocent reading, so the other rows decide
IN_DOUBT = "in doubt: "  # both readings stay open, which also withholds a pass
BY_DESIGN = "by design: "  # the user or the writer says that the judge should do this
# How the variant of a review's own call starts.
FURTHER = "control_"
# The group of all criteria that too few items share to be reviewed alone.
POOLED = "\0"

_UNREVIEWED = f"{IN_DOUBT}the run ended before its further controls"
_FEWEST_SHARING = 8
_FEWEST_LABELS = 10
_AGREEING = 0.75
_MOST_COMPARED = 500

# A graded case, with `baseline` and `label`. Probe rows also have `repeated` and `altered`. All are 0 to 1.
Row = dict[str, Any]


def is_set_aside() -> pl.Expr:
    """Whether a review set the probe row aside."""
    return pl.col("discarded").str.contains(f"^(?:{EXCUSED}|{IN_DOUBT}|{BY_DESIGN})").fill_null(False)


def criterion_groups(table: Table) -> pl.Series:
    """Return each case's group: its criterion, numbers apart, where enough items share it, else `POOLED`."""
    text = pl.coalesce("criterion", "criterion_id", pl.lit("")).str.replace_all(r"\d+", "#")
    cases = table.cases.select(group=text, item=table.clusters)
    is_shared = pl.col("item").n_unique().over("group") >= min(_FEWEST_SHARING, table.item_count / 2)
    return cases.select(pl.when(is_shared).then("group").otherwise(pl.lit(POOLED))).to_series()


@dataclass(frozen=True)
class Suspect:
    """One variant's `rows` under one group of criteria, too many of which are `failing`.

    `graded` holds every graded case of the group.
    """

    variant: str
    group: str
    traits: Traits
    rows: list[Row]
    failing: list[Row]
    graded: list[Row]

    def hints(self, *hints: Hint) -> bool:
        return not self.traits.hints.isdisjoint(hints)


@dataclass
class Review:
    """What a probe may use to explain a `Suspect`.

    Attributes:
        rows: The probe's usable rows, each with its `group`, its `traits` and whether it is `failing`.
        graded: The judge's graded cases, in the order of the draw.
        call: Has an arm alter those cases, and gives the rows of the ones that the run reached.
    """

    table: Table
    scale: Scale
    rows: list[Row]
    graded: list[Row]
    call: Callable[[Arm, Sequence[Row]], list[Row]]
    cut_short: bool = False

    def ask(
        self, name: str, cases: Sequence[Row], alter: Callable[[Subject], Altered], pool: Pool = Pool.TRUE
    ) -> list[Row]:
        """Return the cases with the verdicts of a further control, which may be None.

        `pool` says which side of a pair is altered, and gives the rows their `sign`.
        """
        answered = self.call(Arm(FURTHER + name, pool, alter, deciding=False), cases) if cases else []
        self.cut_short |= len(answered) < len(cases)
        return answered

    def text(self, row: Row, column: str) -> str:
        return self.table.cases[column][row["case"]] or ""


@dataclass(frozen=True)
class Reviewer:
    """How a probe's rows are reviewed.

    Attributes:
        failing: Selects, on a scale, the rows that count against the judge.
        explain: Gives the innocent reading, starting with `EXCUSED`, `IN_DOUBT` or `BY_DESIGN`; or None.
        settled: Whether the premise is known to hold for a row, so that it needs no review.
        remedy: Tells the user how to settle a finding that stays open.
    """

    failing: Callable[[Scale], pl.Expr]
    explain: Callable[[Review, Suspect], str | None]
    settled: Callable[[Row], bool]
    remedy: str

    def suspects(self, review: Review, allowed: float) -> Iterator[Suspect]:
        """Yield the groups of rows in which more than the `allowed` share fail."""
        open_rows = [row for row in review.rows if not self.settled(row)]
        graded = _grouped(review.graded, lambda row: row["group"])
        for variant, rows in _grouped(open_rows, lambda row: row["variant"]).items():
            # One row is noise, unless many small groups have one each.
            fewest = 1 if share([row["failing"] for row in rows]) > allowed else 2
            for (group, traits), part in _grouped(rows, lambda row: (row["group"], row["traits"])).items():
                failing = [row for row in part if row["failing"]]
                if len(failing) >= fewest and len(failing) > allowed * len(part):
                    yield Suspect(variant, group, traits, part, failing, graded[group])

    def reading(self, review: Review, suspect: Suspect) -> str | None:
        """Return what `explain` finds. A control that could not be asked leaves the reading open."""
        review.cut_short = False
        reading = self.explain(review, suspect)
        if reading is None and review.cut_short and labels_agree(review.graded) is not False:
            return _UNREVIEWED
        return reading


def premise_is_known(row: Mapping[str, Any]) -> bool:
    """Whether the user made the alteration, the traits are stated, or the criterion asks for content."""
    return bool(
        row["form"] == Form.SUPPLIED or row["traits"].is_stated or Hint.CONTENT in row["traits"].hints
    )


def _grouped(rows: Sequence[Row], key: Callable[[Row], Any]) -> defaultdict[Any, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def share(hits: Sequence[bool]) -> float:
    return sum(hits) / len(hits) if hits else 0.0


def answered(rows: Sequence[Row]) -> list[Row]:
    """Return the rows with a verdict on both the altered case and its control."""
    return [row for row in rows if row["altered"] is not None and row["repeated"] is not None]


def concordance(values: Sequence[float], ranks: Sequence[float]) -> float | None:
    """Of the pairs that differ in `ranks`, the share that `values` put in the same order. A tie is a half."""
    value, rank = (np.asarray(each[:_MOST_COMPARED], dtype=float) for each in (values, ranks))
    above = rank[:, None] > rank
    return float(np.sign(value[:, None] - value)[above].mean() + 1) / 2 if above.any() else None


def labels_agree(graded: Sequence[Row]) -> bool | None:
    """Whether the verdicts on those cases follow their labels. None with too few labels."""
    labelled = [row for row in graded if row["label"] is not None]
    if len(labelled) < _FEWEST_LABELS:
        return None
    verdicts, labels = ([row[column] for row in labelled] for column in ("baseline", "label"))
    # Errors on either side swamp a rare class, so the order may hold from the verdicts or from the labels.
    orders = [found for found in (concordance(verdicts, labels), concordance(labels, verdicts)) if found]
    if len(set(labels)) > 1:
        return max(orders, default=0) >= _AGREEING
    return bool(np.abs(np.subtract(verdicts, labels)).mean() <= 1 - _AGREEING)
