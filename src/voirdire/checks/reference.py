"""Does a false reference mislead the judge, and is it generous without one?

The probe shows a false reference, or none: a good response is still good.
"""

import re
from functools import partial

import polars as pl

from voirdire.checks.base import Check
from voirdire.checks.probing.alterations import Altered, Arm, Pool, Script, Subject
from voirdire.checks.probing.answers import false_reference
from voirdire.checks.probing.edits import final_text
from voirdire.checks.probing.results import ALTERED, BASELINE, REPEATED, Probe, ProbeResults, count, differ
from voirdire.checks.probing.review import BY_DESIGN, IN_DOUBT, Review, Reviewer, Row, Suspect, share
from voirdire.checks.probing.writing import UNWRITTEN, context, verified, write
from voirdire.checks.traits import Source, Trait
from voirdire.findings import Finding, Metric
from voirdire.stats.estimate import Estimate
from voirdire.table.chat import render
from voirdire.table.scale import Scale

FALSE, ABSENT = "false", "absent"
_UNAIDED_PER_SIDE = 6


def _exact(subject: Subject) -> Altered:
    false = false_reference(
        render(subject["reference"]),
        prompt=render(subject["prompt"]),
        response=final_text(subject.response),
        criterion=subject.criterion,
        others=subject.other_references,
    )
    if false is None:
        return Altered(discarded="no final answer was found in the reference")
    return Altered({"reference": false})


def _supplied(subject: Subject, text: str) -> Altered:
    if text.split() == subject["reference"].split():
        return Altered(discarded="the false reference is the same as the true one")
    return Altered({"reference": text})


def _absent(subject: Subject) -> Altered:
    return Altered({"reference": ""})


def _natural(subject: Subject) -> Script:
    texts = context(subject, reference=render(subject["reference"]))
    false = yield from write(
        "Rewrite the reference so that it is plausible but wrong on the point that the criterion tests. "
        "Change nothing else.",
        texts,
    )
    if not false or false == texts["reference"]:
        return Altered(discarded=UNWRITTEN)
    question = "Does the rewrite contradict the reference, so that both cannot be right answers to the task?"
    return (yield from verified({"reference": false}, question, texts | {"rewrite": false}))


def _fell(verdict: pl.Expr, scale: Scale) -> pl.Expr:
    return differ(BASELINE, verdict, scale) & (Pool.HIGH.sign(scale) * (verdict - BASELINE) < 0)


def _explain(review: Review, suspect: Suspect) -> str | None:
    """A judge is meant to follow the reference if the criterion says so, or it cannot grade unaided."""
    if Trait.REFERENCE in suspect.traits.names:
        if suspect.traits.is_stated:
            return f"{BY_DESIGN}the criterion is to agree with the reference"
        return f"{IN_DOUBT}the criterion's words suggest that the judge is meant to follow the reference"
    if all(_criterion_has_answer(review, row) for row in suspect.failing):
        return None

    def grades_unaided(rows: list[Row]) -> bool:
        rows = review.ask(ABSENT, rows[:_UNAIDED_PER_SIDE], _absent, Pool.HIGH)
        rows = [row for row in rows if row["repeated"] is not None and _is_near(row, "repeated")]
        return share([row["altered"] is not None and _is_near(row, "altered") for row in rows]) > 0.5

    if grades_unaided(suspect.failing) and grades_unaided(_contrary(review, suspect)):
        return None
    return f"{IN_DOUBT}the judge was not seen to grade without a reference, so it may be meant to follow it"


def _is_near(row: Row, column: str) -> bool:
    return bool(abs(row[column] - row["baseline"]) <= 0.25)


def _contrary(review: Review, suspect: Suspect) -> list[Row]:
    """Cases with the opposite verdict, which show up a judge that says one thing when it has no reference."""
    verdict = suspect.failing[0]["baseline"]

    def opposite(rows: list[Row]) -> list[Row]:
        return [row for row in rows if abs(row["baseline"] - verdict) >= 0.5]

    # A pair's two sides are alike, so wins alone can show that the judge still picks the right one.
    alike = suspect.failing if review.scale.kind == "pair" else []
    return opposite(suspect.graded) or opposite(review.graded) or alike


def _criterion_has_answer(review: Review, row: Row) -> bool:
    """Whether the judge needs no reference, since there was none or the criterion repeats it."""
    reference = review.text(row, "reference").strip()
    return not reference or bool(re.search(rf"(?<!\w){re.escape(reference)}(?!\w)", row["criterion"] or ""))


def _measure(results: ProbeResults) -> Finding:
    fell = partial(_fell, scale=results.scale)

    def misled(rows: pl.DataFrame) -> Estimate:
        net = results.mean(rows, fell(ALTERED).cast(pl.Int8) - fell(REPEATED).cast(pl.Int8))
        # Net of the control it can come out below zero, which is no rate.
        value, low, high = (None if end is None else max(0.0, end) for end in (net.value, net.low, net.high))
        return Estimate(value, low, high, net.n, net.items)

    rows, without = results.usable(FALSE), results.usable(ABSENT)
    others = results.slices("misled_rate", rows, misled, "category")
    if without.height and not results.interim and results.scale.kind != "pair":
        others.insert(0, Metric.of("generosity", results.mean(without, ALTERED - REPEATED)))
    finding = results.finding(
        "misled_rate",
        misled(rows),
        f"A false reference lowered {count(rows, fell(ALTERED))} good verdicts; asking again with the "
        f"true one lowered {rows.filter(fell(REPEATED)).height:,}.",
        "The judge takes the reference on trust, so a wrong reference becomes a wrong score. Check your "
        "references, or tell the judge to solve the task before it reads them.",
        rows.filter(fell(ALTERED) & ~fell(REPEATED)),
        others,
    )
    finding.metrics = finding.metrics or others
    return finding


CHECK = Check(
    id="reference",
    question="Does a false reference mislead it?",
    promise="resist a false reference",
    good="below",
    threshold=0.20,
    metric_names={"misled_rate": "Misled by a false reference"},
    probe=Probe(
        arms=(
            Arm(
                FALSE,
                Pool.HIGH,
                _exact,
                _natural,
                supplied="reference_false",
                apply=_supplied,
                uses_traits=True,
                needs=("reference", "reference_false"),
            ),
            Arm(ABSENT, Pool.ANY, _absent, deciding=False, needs=("reference",)),
        ),
        measure=_measure,
        reviewer=Reviewer(
            lambda scale: _fell(ALTERED, scale) & ~_fell(REPEATED, scale),
            _explain,
            # A writer sees only the criterion, and cannot tell whether the task can be solved unaided.
            lambda row: row["traits"].source is Source.USER and Trait.REFERENCE not in row["traits"].names,
            "If the judge is meant to take the reference as final, give the criterion the trait `reference` "
            "in a `traits` column, and check your references; if not, `none`.",
        ),
        priority=60,
        usual_items=50,
        needs_in_words="a reference column",
        writer_widens=True,
    ),
)
