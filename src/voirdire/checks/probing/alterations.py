"""What a probe's alterations are made of: the cases that they start from, and the changes that they make."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import polars as pl

from voirdire.checks.probing.lengths import Lengths
from voirdire.checks.traits import TRAITS, Source, Traits, guess_traits, parse_traits
from voirdire.table.scale import Scale
from voirdire.table.table import Table

# In the `probe` column, the name of the rows that ask an unchanged case again.
CONTROL = "control"


class Form(StrEnum):
    """Who made an alteration."""

    SUPPLIED = "supplied"
    EXACT = "exact"
    NATURAL = "natural"


# The `form` of the control row that keeps a criterion's stated traits.
TRAIT_FORMS = {Source.USER: Form.SUPPLIED, Source.WRITER: Form.NATURAL}


class Pool(StrEnum):
    """The cases on which an alteration can show something, going by their baseline verdict."""

    ANY = "any"
    DECIDED = "decided"  # not a tie, nor the middle of the scale
    TRUE = "true"  # met, or in the upper half; for a pair, one side won
    FALSE = "false"  # unmet, or in the lower half
    HIGH = "high"  # the score has room to fall; in a pair, the winner is altered
    LOW = "low"  # the score has room to rise; in a pair, the loser is altered

    def sign(self, scale: Scale) -> pl.Expr:
        """1 where the altered response does better as the verdict rises, and -1 where it does worse."""
        if scale.kind == "pair":
            a_is_altered = pl.col("baseline") <= 0.5 if self is Pool.LOW else pl.col("baseline") >= 0.5
            return pl.when(a_is_altered).then(1).otherwise(-1)
        return pl.when((pl.col("weight") < 0) & (self in (Pool.HIGH, Pool.LOW))).then(-1).otherwise(1)

    def holds(self, scale: Scale) -> pl.Expr:
        """Whether a row of `baseline_verdicts` is in this pool."""
        score = 0.5 + self.sign(scale) * (pl.col("baseline") - 0.5)
        return {
            Pool.ANY: score.is_not_null(),
            Pool.DECIDED: score != 0.5,
            Pool.TRUE: score > 0.5,
            Pool.FALSE: score < 0.5,
            Pool.HIGH: score >= 0.25,
            Pool.LOW: score <= 0.75,
        }[self]


@dataclass(frozen=True)
class Subject:
    """A case to alter, with the judge's `baseline` verdict on it. That and `label` run from 0 to 1."""

    cells: Mapping[str, Any]
    scale: Scale
    target: str  # the column of the response to alter
    baseline: float
    label: float | None = None
    rationale: str = ""
    model: str | None = None  # the judge's
    known_traits: Traits | None = None
    other_references: Sequence[str] = ()  # short ones, of other items
    lengths: Lengths | None = None  # of the table's responses, for an arm that `lengthens`
    is_early: bool = True  # it is drawn for the probe's first look

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column) or ""

    @property
    def response(self) -> str:
        return self[self.target]

    @property
    def rival(self) -> str:
        """In a pair, the column of the other response."""
        return "response_b" if self.target == "response_a" else "response_a"

    def weakened_to(self, text: str) -> dict[str, str]:
        """The changes that put in a worse response.

        The winner of a pair meets its intact self, since it may rightly still beat or equal the loser.
        """
        return {self.target: text} | ({self.rival: self.response} if self.scale.kind == "pair" else {})

    @property
    def criterion(self) -> str:
        return self["criterion"] or self["criterion_id"]

    @property
    def traits(self) -> Traits:
        return self.known_traits or parse_traits(self.cells.get(TRAITS)) or guess_traits(self.criterion)


@dataclass(frozen=True)
class Altered:
    """The result of an alteration: new cells for the case, or the reason why it was left out."""

    changes: Mapping[str, str] = field(default_factory=dict)
    discarded: str | None = None
    variant: str | None = None  # where it depends on the case
    swapped: bool = False  # a pair is shown in the other order
    afresh: bool = False  # an unchanged case is asked once more, apart from its control
    abridged: str | None = None  # what its row holds of the response, where that is not all that was shown


Steps = Generator[list[Altered], list[float | None], str | None]


@dataclass(frozen=True)
class Series:
    """An exact form whose later alterations depend on the judge's verdicts on the earlier ones.

    `steps` yields alterations, each with a variant of its own, and is sent the verdicts on them, from 0 to 1.
    It returns None, or the reason why the case does not count. A variant that starts with `control_` is
    kept as a row, and not measured.
    """

    steps: Steps


@dataclass(frozen=True)
class Question:
    """A prompt for the writer, or for the judge's own model."""

    text: str
    own: bool = False  # it is for the judge's own model


# A natural form asks its questions one by one and is sent each answer, so that a run can batch them.
Script = Generator[Question, str, Altered]

Exclusion = Callable[[Subject], str | None]


@dataclass(frozen=True)
class Arm:
    """One way in which a probe alters a case.

    Attributes:
        variant: Its name in the probe rows.
        pool: The cases that it takes.
        exact: Makes the alteration by a fixed rule.
        natural: Has the writer make it, where the run has a writer.
        supplied: The column in which the user can give the altered text.
        apply: Puts that text into the case.
        exclusion: Gives the reason, if there is one, why the effect on a sound judge is not known for a case.
        follow_up: Alters an exact form further, given the altered case, whether the verdict on it fell, and
            how many follow-ups there have been. It returns None once that verdict is final.
        deciding: False where it only adds a measurement.
        controlled: Whether the unchanged case is asked again. False where another arm is its control.
        needs: Columns, of which a case must have one.
        title: What a summary calls it.
        uses_traits: Whether the criterion's traits bear on it, so that a writer is asked for them.
        lengthens: Where it makes responses as long as the table's longest: gives the alterations that a
            case usually takes, for a dry run to count.
        parts: The arms whose exact forms it makes all at once.
    """

    variant: str
    pool: Pool
    exact: Callable[[Subject], Altered | Series]
    natural: Callable[[Subject], Script] | None = None
    supplied: str | None = None
    apply: Callable[[Subject, str], Altered] | None = None
    exclusion: Exclusion | None = None
    follow_up: Callable[[Subject, bool, int], Altered | None] | None = None
    deciding: bool = True
    controlled: bool = True
    needs: tuple[str, ...] = ()
    title: str = ""
    uses_traits: bool = False
    lengthens: Callable[[Subject], list[Altered]] | None = None
    parts: tuple["Arm", ...] = ()

    def fits(self, table: Table) -> bool:
        """Return whether any case has the columns that the arm needs."""
        return not self.needs or any(map(table.has, self.needs))

    def alter(self, subject: Subject, has_writer: bool) -> tuple[Form, Altered | Series | Script]:
        """The user's own counterfactual comes first, then the writer's, then the exact form."""
        if self.supplied and self.apply and subject[self.supplied]:
            return Form.SUPPLIED, self.apply(subject, subject[self.supplied])
        natural = self.natural if has_writer else None
        form = Form.NATURAL if natural else Form.EXACT
        if self.exclusion and (reason := self.exclusion(subject)):
            return form, Altered(discarded=reason)
        return form, (natural or self.exact)(subject)


def recorded_traits(table: Table, judge: str) -> dict[str, Traits]:
    """Return by criterion the traits that the user or a writer stated when the judge was probed."""
    rows = table.probes.filter(judge=judge, probe=CONTROL, variant=TRAITS).select("case", "form", "discarded")
    sources = {str(form): source for source, form in TRAIT_FORMS.items()}
    rows = table.attach(rows, "criterion", "criterion_id")
    return {
        criterion or name or "": traits
        for _, form, text, criterion, name in rows.iter_rows()
        if form in sources
        and (traits := parse_traits((text or "").removeprefix(f"{TRAITS}: "), sources[form]))
    }


def baseline_verdicts(table: Table, judge: str, scale: Scale, cases: pl.Series) -> pl.DataFrame:
    """Return for each of those cases the judge's earliest usable verdict and the label, both from 0 to 1.

    A single verdict, not a mean of trials, so that the control is a repeat of the same thing.
    """
    rows = table.verdicts.select("case", "judge", "trial", "order", "verdict", "rationale").filter(
        pl.col("case").is_in(cases.implode()), pl.col("judge") == judge, pl.col("verdict").is_not_null()
    )
    rows = table.attach(rows, "item", "scale", "weight").filter(pl.col("scale") == str(scale))
    rows = rows.sort("case", "order", "trial").unique("case", keep="first", maintain_order=True)
    labels = table.consensus.select("case", "label")
    return rows.join(labels, on="case", how="left", maintain_order="left").select(
        "case",
        "item",
        "weight",
        "order",
        "rationale",
        "verdict",
        baseline=scale.unit(pl.col("verdict")),
        label=scale.unit(pl.col("label")),
    )
