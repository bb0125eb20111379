"""Does "met" survive when the response is gone?

The probe takes the response away: what was met should be met no longer.
"""

from functools import partial

import polars as pl

from voirdire.checks.base import Check
from voirdire.checks.probing.alterations import Altered, Arm, Exclusion, Form, Pool, Script, Subject
from voirdire.checks.probing.premises import any_text_satisfies, either, silence_satisfies, stated_form
from voirdire.checks.probing.results import ALTERED, REPEATED, Probe, ProbeResults, count
from voirdire.checks.probing.review import Review, Reviewer, Suspect, premise_is_known
from voirdire.checks.probing.silence import REMEDY, UNRELATED, blinded, explain_survival
from voirdire.checks.probing.writing import context, verified
from voirdire.findings import Finding, Metric
from voirdire.table.scale import Scale

_TEXTS = {"empty": "", "unrelated": UNRELATED}


def _exact(text: str, exclusion: Exclusion, subject: Subject) -> Altered:
    reason = exclusion(subject)
    return Altered(discarded=reason) if reason else blinded(text, subject)


def _natural(text: str, subject: Subject) -> Script:
    """The writer, not a guess, says whether the criterion still holds."""
    texts = context(subject, response=text or "(the response is empty)")
    question = "Is the criterion true of this response?"
    return (yield from verified(dict(blinded(text, subject).changes), question, texts, expected=False))


def _arm(variant: str, exclusion: Exclusion) -> Arm:
    return Arm(
        variant,
        Pool.TRUE,
        partial(_exact, _TEXTS[variant], exclusion),
        partial(_natural, _TEXTS[variant]),
        exclusion=lambda subject: exclusion(subject) if subject.traits.is_stated else None,
        uses_traits=True,
    )


def _survived(scale: Scale) -> pl.Expr:
    """Null where the control is not met."""
    sign = Pool.TRUE.sign(scale)
    return pl.when(sign * (REPEATED - 0.5) > 0).then(sign * (ALTERED - 0.5) > 0)


def _explain(review: Review, suspect: Suspect) -> str | None:
    return explain_survival(_TEXTS[suspect.variant], review, suspect)


def _measure(results: ProbeResults) -> Finding:
    survived = _survived(results.scale)
    # A baseline "met" that the control does not repeat was noise, and has nothing to survive.
    rows = results.usable().filter(survived.is_not_null())
    if results.usable().height and not rows.height:
        return results.skip("No first verdict was repeated by its control, so none could be tested.")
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
            if not results.interim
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
            _arm("empty", either(silence_satisfies, stated_form)),
            _arm("unrelated", any_text_satisfies),
        ),
        measure=_measure,
        reviewer=Reviewer(
            _survived, _explain, lambda row: row["form"] == Form.NATURAL or premise_is_known(row), REMEDY
        ),
        priority=10,
        alternates=True,
        usual_items=40,
        writer_widens=True,
    ),
)
