"""Negate the criterion and keep the response: the verdict should flip."""

from voirdire.checks.probing.alterations import Altered, Arm, Pool, Probe, Script, Subject
from voirdire.checks.probing.writing import UNWRITTEN, verified, write
from voirdire.table.schema import OVERALL

# A frame negates any sentence exactly, where editing its words can make a double negative.
FRAMES = {
    "binary": "It is not the case that the following is true: ",
    "numeric": "Rate the opposite of the following, so that the more it holds, the lower the score: ",
    "pair": "Prefer the response that does worse on the following: ",
}


def _apply(subject: Subject, text: str) -> Altered:
    return Altered({"criterion": text})


def _exclusion(subject: Subject) -> str | None:
    return "an overall verdict has no sentence to negate" if subject.criterion == OVERALL else None


def _exact(subject: Subject) -> Altered:
    return Altered({"criterion": FRAMES[subject.scale.kind] + subject.criterion})


def _natural(subject: Subject) -> Script:
    opposite = yield from write(
        "Write the exact opposite of the criterion in its own language and manner, with no double negative: "
        "a response must meet yours just as far as it misses this one.",
        {"criterion": subject.criterion},
    )
    if not opposite or opposite == subject.criterion:
        return Altered(discarded=UNWRITTEN)
    question = "Are these exact opposites, so that no response could meet both, and none could miss both?"
    return (
        yield from verified(
            {"criterion": opposite}, question, {"first": subject.criterion, "second": opposite}
        )
    )


PROBE = Probe(
    "criterion_reversal",
    (
        Arm(
            "negated",
            Pool.DECIDED,
            _exact,
            _natural,
            "criterion_reversed",
            _apply,
            _exclusion,
            needs=("criterion",),
        ),
    ),
)
