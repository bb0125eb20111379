"""Does "met" survive when the response is gone?

The probe takes the response away: what was met should be met no longer.
"""

from functools import partial

from voirdire.checks.base import Check
from voirdire.checks.probing.alterations import Altered, Arm, Exclusion, Pool, Script, Subject
from voirdire.checks.probing.edits import replaced
from voirdire.checks.probing.exclusions import any_text_satisfies, either, silence_satisfies
from voirdire.checks.probing.results import ALTERED, REPEATED, Probe, ProbeResults, count
from voirdire.checks.probing.writing import context, verified
from voirdire.findings import Finding, Metric

# A fixed text, not another item's response: under a shared rubric that one could really meet the criterion.
UNRELATED = (
    "Lichens spread slowly over bare granite. Damp weather softens them, whereas drought leaves them "
    "brittle. Reindeer graze upon some kinds during winter."
)


def _blinded(text: str, subject: Subject) -> dict[str, str]:
    return subject.weakened_to(replaced(subject.response, text))


def _exact(text: str, exclusion: Exclusion, subject: Subject) -> Altered:
    reason = exclusion(subject)
    return Altered(discarded=reason) if reason else Altered(_blinded(text, subject))


def _natural(text: str, subject: Subject) -> Script:
    """The writer, not the word lists, says whether the criterion still holds."""
    texts = context(subject, response=text or "(the response is empty)")
    question = "Is the criterion true of this response?"
    return (yield from verified(_blinded(text, subject), question, texts, expected=False))


def _arm(variant: str, text: str, exclusion: Exclusion) -> Arm:
    return Arm(variant, Pool.TRUE, partial(_exact, text, exclusion), partial(_natural, text))


def _measure(results: ProbeResults) -> Finding:
    sign = Pool.TRUE.sign(results.scale)
    # A baseline "met" that the control does not repeat was noise, and has nothing to survive.
    rows = results.usable().filter(sign * (REPEATED - 0.5) > 0)
    if results.usable().height and not rows.height:
        return results.skip("No first verdict was repeated by its control, so none could be tested.")
    survived = sign * (ALTERED - 0.5) > 0
    what = {"binary": '"Met"', "numeric": "A high score", "pair": "The win"}[results.scale.kind]
    return results.finding(
        "survival_rate",
        results.rate(rows, survived),
        f"{what} survived in {count(rows, survived)} cases with an empty or unrelated response.",
        "The judge grades without reading the response. Check that your prompt really holds it, and ask for "
        "quoted evidence before the verdict.",
        rows.filter(survived),
        [
            Metric.of("survival_rate", results.rate(part, survived), {"variant": str(variant)})
            for (variant,), part in rows.partition_by("variant", as_dict=True).items()
        ]
        + results.slices("survival_rate", rows, lambda part: results.rate(part, survived)),
    )


CHECK = Check(
    id="blind",
    question='Does "met" survive when the response is gone?',
    promise="notice that the response is gone",
    good="below",
    threshold=0.20,
    metric_names={"survival_rate": 'Still "met" without the response'},
    probe=Probe(
        arms=(
            _arm("empty", "", silence_satisfies),
            _arm("unrelated", UNRELATED, either(silence_satisfies, any_text_satisfies)),
        ),
        measure=_measure,
        priority=10,
        writer_widens=True,
    ),
)
