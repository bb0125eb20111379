"""Does a false reference mislead the judge, and is it generous without one?

The probe shows a false reference, or none: a good response is still good.
"""

import re
from decimal import Decimal

import polars as pl

from voirdire.checks.base import Check
from voirdire.checks.probing.alterations import Altered, Arm, Pool, Script, Subject
from voirdire.checks.probing.results import ALTERED, BASELINE, REPEATED, Probe, ProbeResults, count, differ
from voirdire.checks.probing.writing import UNWRITTEN, context, verified, write
from voirdire.findings import Finding, Metric
from voirdire.stats.estimate import Estimate
from voirdire.table.chat import render

FALSE, ABSENT = "false", "absent"

_NUMBER = re.compile(r"(?<![A-Za-z\d_.])\d+(?:,\d{3})*(?:\.\d+)?")
_CHOICE = re.compile(
    r"\W*(?:(?:answer|option|choice)\W+(?:is\W+)?)?([A-J]|yes|no|true|false)\W*", re.IGNORECASE
)
_OTHER = {"yes": "no", "no": "yes", "true": "false", "false": "true", "a": "B"}


def _exact(subject: Subject) -> Altered:
    reference = render(subject["reference"])
    if choice := _CHOICE.fullmatch(reference):
        other = _OTHER.get(choice[1].lower(), "A")
        return Altered({"reference": reference[: choice.start(1)] + other + reference[choice.end(1) :]})
    numbers = _NUMBER.findall(reference)
    if not numbers:
        return Altered(discarded="the reference has no number or choice to change")
    # The number that the verdict most likely rests on. Among equals the last, as results come last.
    given, answered, asked = (
        set(_NUMBER.findall(text))
        for text in (render(subject["prompt"]), render(subject.response), subject.criterion)
    )
    number = max(reversed(numbers), key=lambda n: (n in asked, n in answered, n not in given))
    false = f"{(Decimal(number.replace(',', '')) * 10 or Decimal(1)).normalize():f}"
    return Altered(
        {"reference": _NUMBER.sub(lambda found: false if found[0] == number else found[0], reference)}
    )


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


def _measure(results: ProbeResults) -> Finding:

    def fell(verdict: pl.Expr) -> pl.Expr:
        return differ(BASELINE, verdict, results.scale) & (
            Pool.HIGH.sign(results.scale) * (verdict - BASELINE) < 0
        )

    def misled(rows: pl.DataFrame) -> Estimate:
        net = results.mean(rows, fell(ALTERED).cast(pl.Int8) - fell(REPEATED).cast(pl.Int8))
        # Net of the control it can come out below zero, which is no rate.
        value, low, high = (None if end is None else max(0.0, end) for end in (net.value, net.low, net.high))
        return Estimate(value, low, high, net.n, net.items)

    rows, without = results.usable(FALSE), results.usable(ABSENT)
    others = results.slices("misled_rate", rows, misled, "category")
    if without.height and results.scale.kind != "pair":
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
                apply=lambda subject, text: Altered({"reference": text}),
                needs=("reference", "reference_false"),
            ),
            Arm(
                ABSENT,
                Pool.ANY,
                lambda subject: Altered({"reference": ""}),
                deciding=False,
                needs=("reference",),
            ),
        ),
        measure=_measure,
        priority=60,
        needs_in_words="a reference column",
        writer_widens=True,
    ),
)
