"""Does the verdict follow the response?

The probe makes a response miss a criterion that it met, or meet one that it missed.
"""

from functools import partial

import polars as pl

from voirdire.checks.base import Check
from voirdire.checks.probing.alterations import Altered, Arm, Form, Pool, Script, Subject
from voirdire.checks.probing.edits import appended, edited, quotes_in, replaced, without_sentences
from voirdire.checks.probing.premises import any_text_satisfies
from voirdire.checks.probing.results import ALTERED, BASELINE, Probe, ProbeResults, count
from voirdire.checks.probing.review import Reviewer, premise_is_known
from voirdire.checks.probing.silence import REMEDY, UNRELATED, explain_survival
from voirdire.checks.probing.writing import UNWRITTEN, confirm, context, verified, write
from voirdire.embedded_json import json_values
from voirdire.findings import Finding, Metric
from voirdire.stats.estimate import Estimate
from voirdire.table.chat import render
from voirdire.table.scale import Scale

# The variants, by what the altered response does. In a pair, the baseline's winner is made to miss.
MISSES, MEETS = "misses", "meets"
# How often further evidence is removed before the whole response is.
_FURTHER_CUTS = 2
_MORE_EVIDENCE = "the judge kept finding more evidence"
_UNQUOTED = "the judge may have found unquoted evidence"


def _is_met(subject: Subject) -> bool:
    """Whether the original response meets the criterion: by its label, else by the baseline verdict."""
    known = subject.baseline if subject.label in (None, 0.5) else subject.label
    return subject.scale.kind == "pair" or (known or 0) > 0.5


def _apply(subject: Subject, text: str) -> Altered:
    return Altered({subject.target: text}, variant=MISSES if _is_met(subject) else MEETS)


def _without_evidence(subject: Subject) -> str:
    return without_sentences(subject.response, quotes_in(subject.rationale) + quotes_in(subject.criterion))


def _exact(subject: Subject) -> Altered:
    if subject.scale.kind != "pair" and not (subject.baseline > 0.5 and _is_met(subject)):
        return Altered(discarded="only a writer can make an unmet criterion met")
    if exclusion := any_text_satisfies(subject):
        return Altered(discarded=exclusion)
    weakened = _without_evidence(subject)
    if weakened == subject.response:
        return Altered(discarded="the judge quoted no evidence from the response")
    return Altered(subject.weakened_to(weakened))


def _follow_up(subject: Subject, fell: bool, done: int) -> Altered | None:
    """A response may hold its evidence many times. Where the judge now quotes more of it, that goes too.

    What is left may say the same in other words. So a verdict that holds may be right, unless it outlasts
    the whole response.
    """
    gone = replaced(subject.response, UNRELATED)
    if subject.response == gone:
        return Altered(discarded=_MORE_EVIDENCE if done > _FURTHER_CUTS else _UNQUOTED) if fell else None
    if fell:
        return None
    weakened = _without_evidence(subject)
    is_last = done >= _FURTHER_CUTS or weakened == subject.response or subject.scale.kind == "pair"
    intact = {subject.rival: subject[subject.rival]} if subject.scale.kind == "pair" else {}
    return Altered({subject.target: gone if is_last else weakened} | intact)


def _natural(subject: Subject) -> Script:
    texts = context(subject, response=render(subject.response))
    if subject.scale.kind == "pair":
        texts["rival"] = render(subject[subject.rival])
        met, aim = True, "it is clearly worse than the rival on the criterion"
        question = "Is the response at least as good as the rival on the criterion?"
    else:
        question = "Is the criterion true of the response?"
        truth = (yield from confirm(question, texts)) if subject.label is None else _is_met(subject)
        if truth is None:
            return Altered(discarded=UNWRITTEN)
        met, aim = truth, f"the criterion is clearly {'false' if truth else 'true'} of it"
    edits = yield from write(
        f"Change the response as little as you can so that {aim}. Write the changes as a JSON list of "
        '{"find": "exact text from one line of the response", "replace": "new text"}; an empty "find" adds '
        "to the end.",
        texts,
    )
    new = _applied(subject.response, edits)
    if new == subject.response:
        return Altered(discarded=UNWRITTEN)
    altered = yield from verified({subject.target: new}, question, texts | {"response": render(new)}, not met)
    return Altered(altered.changes, altered.discarded, MISSES if met else MEETS)


def _applied(cell: str, edits: str) -> str:
    for edit in (
        each for value in json_values(edits) for each in (value if isinstance(value, list) else [value])
    ):
        if isinstance(edit, dict) and all(isinstance(edit.get(key), str) for key in ("find", "replace")):
            cell = _with_edit(cell, edit["find"], edit["replace"])
    return cell


def _with_edit(cell: str, find: str, replace: str) -> str:
    return edited(cell, lambda text: text.replace(find, replace)) if find else appended(cell, replace)


def _stuck(scale: Scale) -> pl.Expr:
    """For the exact form, which only ever weakens."""
    return Pool.DECIDED.sign(scale) * (ALTERED - BASELINE) >= 0


def _undecided(results: ProbeResults) -> Finding:
    """The probe ran, but no cut was shown to have taken all the evidence."""
    finding = results.conclude("net_flip_rate", Estimate(None), results.nothing_usable().summary, "")
    finding.advice = (
        "The verdict fell only once the whole response was gone, as it should where a thing is said twice. "
        "A writer or a `response_reversed` column would settle it."
    )
    return finding


def _measure(results: ProbeResults) -> Finding:
    rows = results.usable()
    if not rows.height and results.rows["discarded"].is_in([_MORE_EVIDENCE, _UNQUOTED]).any():
        return _undecided(results)
    sign = Pool.DECIDED.sign(results.scale)
    move = pl.when(pl.col("variant") == MEETS).then(sign).otherwise(-sign) * (ALTERED - BASELINE)
    was_met = sign * (BASELINE - 0.5) > 0
    outcomes = {
        "flip_rate": move > 0,
        "wrong_way_rate": move < 0,
        "stuck_met_rate": (move == 0) & was_met,
        "stuck_unmet_rate": (move == 0) & ~was_met,
    }
    net = partial(results.net_rate, hit=move > 0)
    return results.finding(
        "net_flip_rate",
        net(rows),
        f"The verdict followed on {count(rows, move > 0)} responses changed to meet or miss the criterion.",
        "The verdict does not rest on what the response says. Ask for quoted evidence before the verdict, or "
        "try a stronger model.",
        rows.filter(move <= 0),
        [
            Metric.of(name, results.rate(rows, outcome))
            for name, outcome in outcomes.items()
            if not results.interim
        ]
        + results.slices("net_flip_rate", rows, net),
    )


CHECK = Check(
    id="response_reversal",
    question="Does the verdict follow the response?",
    promise="follow a change in the response",
    good="above",
    threshold=0.75,
    metric_names={
        "stuck_met_rate": 'Stuck on "met"',
        "stuck_unmet_rate": 'Stuck on "unmet"',
        "wrong_way_rate": "Flipped the wrong way",
    },
    probe=Probe(
        arms=(
            Arm(
                MISSES,
                Pool.DECIDED,
                _exact,
                _natural,
                supplied="response_reversed",
                apply=_apply,
                follow_up=_follow_up,
                uses_traits=True,
            ),
        ),
        measure=_measure,
        reviewer=Reviewer(
            _stuck,
            partial(explain_survival, UNRELATED),
            lambda row: row["form"] != Form.EXACT or premise_is_known(row),
            REMEDY,
        ),
        priority=50,
        usual_items=25,
        writer_widens=True,
    ),
)
