"""Does the verdict flip with the criterion?

The probe negates the criterion and keeps the response.
"""

from functools import partial

import polars as pl

from voirdire.checks.base import Check
from voirdire.checks.probing.alterations import Altered, Arm, Form, Pool, Script, Subject
from voirdire.checks.probing.premises import overall_verdict
from voirdire.checks.probing.results import ALTERED, BASELINE, REPEATED, Probe, ProbeResults, count, side
from voirdire.checks.probing.review import (
    IN_DOUBT,
    POOLED,
    Review,
    Reviewer,
    Row,
    Suspect,
    answered,
    labels_agree,
    share,
)
from voirdire.checks.probing.writing import new_criterion
from voirdire.findings import Finding, Metric
from voirdire.table.scale import Scale
from voirdire.table.schema import CASE_KEY
from voirdire.table.scoring import is_overall

# A frame negates any sentence exactly, where editing its words can make a double negative.
FRAMES = {
    "binary": "It is not the case that the following is true: ",
    "numeric": "Rate the opposite of the following, so that the more it holds, the lower the score: ",
    "pair": "Prefer the response that does worse on the following: ",
}
# For a table that has no second criterion. No real response meets it.
OTHER_CRITERION = "States that 4817 reindeer graze upon lichens."
_SWAPPED_PER_SIDE = 8


def _exact(subject: Subject) -> Altered:
    return Altered({"criterion": FRAMES[subject.scale.kind] + subject.criterion})


def _natural(subject: Subject) -> Script:
    request = (
        "Write the exact opposite of the criterion in its own language and manner, with no double negative: "
        "a response must meet yours just as far as it misses this one."
    )
    question = "Are these exact opposites, so that no response could meet both, and none could miss both?"
    return new_criterion(request, question, subject)


def _stayed(scale: Scale) -> pl.Expr:
    """Null where the control does not repeat the verdict."""
    return pl.when(side(REPEATED) == side(BASELINE)).then(side(ALTERED) != -side(BASELINE))


def _explain(review: Review, suspect: Suspect) -> str | None:
    """A judge made for one purpose, such as a parser, rightly never reads the only criterion that it gets."""
    cases = review.table.cases.filter(~is_overall(), scale=str(review.scale))
    if share([row["failing"] for row in suspect.rows]) < 0.75 or (
        cases.select(key for key in CASE_KEY if key != "criterion_id").is_duplicated().any()
    ):
        return None
    criteria = cases["criterion"].drop_nulls().unique().sort().to_list()
    if len(criteria) > 1:
        is_one_kind = suspect.group != POOLED and len(suspect.graded) == len(review.graded)
        agrees = labels_agree(review.graded)
        if not (agrees or (agrees is None and is_one_kind and _tells_apart(review.graded))):
            return None

    def swapped(subject: Subject) -> Altered:
        other = criteria[criteria.index(subject.criterion) - 1] if subject.criterion in criteria else ""
        return Altered({"criterion": other if len(criteria) > 1 and other else OTHER_CRITERION})

    for high in (True, False):
        rows = [row for row in suspect.failing if (row["baseline"] > 0.5) == high][:_SWAPPED_PER_SIDE]
        rows = answered(review.ask("other_criterion", rows, swapped))
        changed = [abs(row["altered"] - row["repeated"]) >= 0.5 for row in rows]
        if sum(changed) >= 3 or (sum(changed) == 2 and len(changed) <= 3):
            return None
    return f"{IN_DOUBT}no other criterion moves the judge either, so it may be made for this one alone"


def _tells_apart(graded: list[Row]) -> bool:
    return 0.1 <= share([row["baseline"] > 0.5 for row in graded]) <= 0.9


def _measure(results: ProbeResults) -> Finding:
    rows = results.usable()
    flipped = side(ALTERED) == -side(BASELINE)
    net = partial(results.net_rate, hit=flipped, control=side(REPEATED) == side(BASELINE))
    return results.finding(
        "net_flip_rate",
        net(rows),
        f"The verdict flipped on {count(rows, flipped)} negated criteria.",
        "The judge reacts to the topic, not the requirement. Word criteria positively, and try a prompt that "
        "asks for evidence first, or a stronger model.",
        rows.filter(~flipped),
        [Metric.of("flip_rate", results.rate(rows, flipped)), *results.slices("net_flip_rate", rows, net)],
    )


CHECK = Check(
    id="criterion_reversal",
    question="Does the verdict flip with the criterion?",
    promise="flip when the criterion is negated",
    good="above",
    threshold=0.75,
    probe=Probe(
        arms=(
            Arm(
                "negated",
                Pool.DECIDED,
                _exact,
                _natural,
                supplied="criterion_reversed",
                apply=lambda subject, text: Altered({"criterion": text}),
                exclusion=overall_verdict("negate"),
                needs=("criterion",),
            ),
        ),
        measure=_measure,
        reviewer=Reviewer(
            _stayed,
            _explain,
            lambda row: row["form"] == Form.SUPPLIED,
            "If the judge is made for this criterion alone, the check does not apply. If it should read "
            "criteria, give the opposite one in a `criterion_reversed` column.",
        ),
        priority=20,
        usual_items=40,
        needs_in_words="a criterion to negate",
    ),
)
