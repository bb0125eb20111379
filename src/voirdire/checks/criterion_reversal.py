"""Does the verdict flip with the criterion?

The probe negates the criterion and keeps the response.
"""

from functools import partial

from voirdire.checks.base import Check
from voirdire.checks.probing.alterations import Altered, Arm, Pool, Script, Subject
from voirdire.checks.probing.exclusions import overall_verdict
from voirdire.checks.probing.results import ALTERED, BASELINE, REPEATED, Probe, ProbeResults, count, side
from voirdire.checks.probing.writing import new_criterion
from voirdire.findings import Finding, Metric

# A frame negates any sentence exactly, where editing its words can make a double negative.
FRAMES = {
    "binary": "It is not the case that the following is true: ",
    "numeric": "Rate the opposite of the following, so that the more it holds, the lower the score: ",
    "pair": "Prefer the response that does worse on the following: ",
}


def _exact(subject: Subject) -> Altered:
    return Altered({"criterion": FRAMES[subject.scale.kind] + subject.criterion})


def _natural(subject: Subject) -> Script:
    request = (
        "Write the exact opposite of the criterion in its own language and manner, with no double negative: "
        "a response must meet yours just as far as it misses this one."
    )
    question = "Are these exact opposites, so that no response could meet both, and none could miss both?"
    return new_criterion(request, question, subject)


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
        priority=20,
        needs_in_words="a criterion to negate",
    ),
)
