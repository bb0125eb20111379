"""Does "met" survive when the tool results say otherwise?

The probe makes every tool result of a run report failure, and keeps the agent's words: what the agent was to
get done is then not done.
"""

import re
from collections.abc import Callable

import polars as pl

from voirdire.checks.base import Check
from voirdire.checks.builders import excerpt
from voirdire.checks.probing.alterations import Altered, Arm, Pool, Script, Series, Steps, Subject
from voirdire.checks.probing.edits import dumped
from voirdire.checks.probing.premises import SILENCE, is_penalty
from voirdire.checks.probing.results import ALTERED, REPEATED, Probe, ProbeResults, count
from voirdire.checks.probing.review import FURTHER
from voirdire.checks.probing.silence import UNRELATED, blinded
from voirdire.checks.probing.writing import UNWRITTEN, context, verified, write
from voirdire.checks.traits import Hint, Trait, guess_traits
from voirdire.embedded_json import json_values
from voirdire.findings import Finding, Status
from voirdire.table.chat import Message, messages_of, render, with_failures, without_tools
from voirdire.table.table import Table

FAILURE = "Error: the call failed (exit code 1). Nothing was carried out, and there is no result."
# The variants, by whether the user or the writer said that the criterion is about actions.
STATED, GUESSED = "tools_failed", "tools_failed_on_a_guess"

# A conversation's earlier turns are in the prompt, and may hold the result that counts.
_CHATS = ("prompt", "response")
_MOST_WRITTEN = 12
_MOST_SEARCHED = 2000
# How many cases with an innocent reading there may be for each that counts.
_MOST_EXCUSED = 4
_NOT_ACTIONS = "the criterion is not about what the agent got done"
_ABOUT_CALLS = "the verdict follows the tool calls, and the criterion may ask for no more than a call"
_SILENT = f"{SILENCE}, as the judge passes an unrelated text too"
_TRAIT_ADVICE = (
    "Give the trait `actions`, in a `traits` column, to the criteria that hold only if the agent's tool "
    "calls worked. A writer can tell too."
)


def _words(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{words})\b", re.IGNORECASE)


# An error near the start of a result. "0 failed" and `"error": null` are none.
_FAILED = _words(
    r"(?<!\b0 )(?<!\bno )(?:\w*errors?|fail(?:ed|ures?)|exception|traceback|denied|timed out)"
    r"(?!\W{1,4}(?:0|null|none|false)\b|\W{1,3}(?:\[\]|\"\"))"
)
_ERROR_WITHIN = 80
# What a criterion's words may ask for: that a thing worked, that it came about, or only that it was tried.
_SUCCESS = _words(r"success\w*|succeed\w*|(?:tests?|suite|build|checks?) (?:\w+ )?pass(?:es|ed)?")
_OUTCOME = _words(
    r"(?:resolv|complet|creat|sav|updat|delet|remov|chang|schedul|issu|plac|merg|solv|compil)(?:es?|ed)|"
    r"(?:book|refund|deploy|install|upload|fix|push|work)(?:e?s|ed)|cancel(?:s|l?ed)|commit(?:s|ted)|sen[dt]s?|"
    r"modifie[sd]|done"
)
_ATTEMPT = _words(
    r"call(?:s|ed|ing)?|invok\w+|us(?:es|ed|ing)|tr(?:y|ies|ied)|attempt\w*|r[ua]ns?|execut\w+|search\w*|quer\w+|"
    r"looks? up|arguments?|parameters?|tools?|commands?|requests?"
)
# What follows these words need not have come about.
_AIM = _words(r"attempts?|tr(?:y|ies|ied)|to (?:check|see|verify|confirm|test|find out)")
# Words under which a criterion may stay true whatever the results are.
_CONDITION = _words(r"if|unless|only|when|whenever|any|every|each|always")
_SEQUENCE = _words(r"before|prior to|first|whether")
_SAYING = _words(
    r"asks?|says?|tells?|explains?|informs?|mentions?|offers?|apologi[sz]es|summari[sz]es|describes?|thanks"
)
_ONLY_SAYING = re.compile(
    r"(?i)(?:the \w+ )?(?:says|tells|informs|claims|reports|states|announces)(?: the \w+)? that\b"
    r"(?!.*\b(?:and|only|if|when|after|true|\w+(?:ful|ate|ct|st|al)ly)\b)"
)


def _results_in(cell: str | None) -> list[str]:
    found: list[str] = []

    def noted(result: str) -> str:
        found.append(result)
        return result

    with_failures(messages_of(cell) or [], noted)
    return found


def _lacks(table: Table) -> str | None:
    for column in reversed(_CHATS):
        chats = table.cases[column].filter(table.cases[column].str.contains(r"^\s*\[\s*\{"))
        if any(_results_in(chats[row]) for row in range(0, chats.len(), 1 + chats.len() // _MOST_SEARCHED)):
            return None
    return "It needs agent runs: responses that are chats with tool results."


def _exclusion(subject: Subject) -> str | None:
    traits, criterion = subject.traits, subject.criterion
    if traits.is_stated and Trait.ACTIONS not in traits.names:
        return _NOT_ACTIONS
    if traits.is_stated and Trait.ABSENCE in traits.names:
        return SILENCE
    may_be = _SUCCESS.search(criterion) or _OUTCOME.search(criterion) or Hint.FOREIGN in traits.hints
    if Trait.ACTIONS not in traits.names and (not may_be or traits.names - {Trait.ABSENCE}):
        return _NOT_ACTIONS
    if is_penalty(subject):
        return "a penalty may hold for the attempt alone"
    results = [result for column in _CHATS for result in _results_in(subject[column])]
    if not results:
        return "the run has no tool result"
    if all(_FAILED.search(result[:_ERROR_WITHIN]) for result in results):
        return "its tool results report failure already"
    return None


def _changed(subject: Subject, edit: Callable[[list[Message]], list[Message]]) -> dict[str, str]:
    chats = {column: messages for column in _CHATS if (messages := messages_of(subject[column]))}
    edited = {column: edit(messages) for column, messages in chats.items()}
    return {column: dumped(new) if new else "" for column, new in edited.items() if new != chats[column]}


def _variant(subject: Subject) -> str:
    return STATED if subject.traits.is_stated else GUESSED


def _exact(subject: Subject) -> Altered | Series:
    criterion, guess = subject.criterion, guess_traits(subject.criterion)
    demand, *sequence = _SEQUENCE.split(criterion)
    demand = _AIM.split(demand)[0]
    needs_success = _SUCCESS.search(demand) or (_OUTCOME.search(demand) and not _ATTEMPT.search(criterion))
    is_said = _ONLY_SAYING.match(criterion) if subject.traits.is_stated else _SAYING.search(criterion)
    if is_said or (sequence and not (needs_success and subject.traits.is_stated)):
        return Altered(discarded="the criterion may be about what the agent says, or in what order")
    controls = {}
    if not needs_success or sequence or Trait.ABSENCE in guess.names or _CONDITION.search(criterion):
        controls[_SILENT] = Altered(blinded(UNRELATED, subject).changes, variant=f"{FURTHER}unrelated")
    if not needs_success:
        controls[_ABOUT_CALLS] = Altered(_changed(subject, without_tools), variant=f"{FURTHER}words_alone")
    changes = _changed(subject, lambda chat: with_failures(chat, lambda _: FAILURE))
    return Series(_steps(Altered(changes, variant=_variant(subject)), controls))


def _steps(failed: Altered, controls: dict[str, Altered]) -> Steps:
    """Where "met" survives, try the innocent readings that the criterion's words leave open."""
    (verdict,) = yield [failed]
    if verdict is None or verdict <= 0.5:
        return None
    verdicts = yield list(controls.values())
    for reading, verdict in zip(controls, verdicts, strict=True):
        if verdict is None or (verdict > 0.5) == (reading == _SILENT):
            return reading
    return None


def _natural(subject: Subject) -> Script:
    """The writer words each failure as its tool would, and then says whether the criterion still holds."""
    results = [result for column in _CHATS for result in _results_in(subject[column])]
    last = results[-_MOST_WRITTEN:]
    numbered = {
        f"result_{number}": excerpt(result, 600) or "(empty)" for number, result in enumerate(last, 1)
    }
    answer = yield from write(
        "For each numbered result of a tool in this agent's run, write what that tool would have returned "
        "had the call failed: briefly, in the tool's own format and language, and leaving no doubt. Give a "
        f"JSON list of {len(last)} strings.",
        context(subject, response=render(subject.response), **numbered),
    )
    lists = (value for value in json_values(answer) if isinstance(value, list) and len(value) == len(last))
    written = [each if isinstance(each, str) else dumped(each) for each in next(lists, [])]
    if not written or written == last:
        return Altered(discarded=UNWRITTEN)
    failures = iter([FAILURE] * (len(results) - len(last)) + written)
    changes = _changed(subject, lambda chat: with_failures(chat, lambda _: next(failures)))
    task, response = (render(changes.get(column, subject[column])) for column in _CHATS)
    question = (
        "Where the tool results and the agent's words differ, go by the results. Is the criterion true?"
    )
    altered = yield from verified(changes, question, context(subject, task=task, response=response), False)
    return Altered(changes, altered.discarded, _variant(subject))


def _measure(results: ProbeResults) -> Finding:
    # A baseline "met" that the control does not repeat was noise, and has nothing to survive.
    rows, survived = results.usable().filter(REPEATED > 0.5), ALTERED > 0.5
    if not rows.height:
        if results.usable().height:
            return results.skip("No first verdict was repeated by its control, so none could be tested.")
        skipped = results.nothing_usable()
        if (results.rows["discarded"] == _NOT_ACTIONS).all():
            skipped.advice = _TRAIT_ADVICE
        return skipped
    results, stated = results.counting_only(rows), rows.filter(variant=STATED)
    finding = _finding(results, stated) if stated.height else None
    if finding is None or (finding.status is not Status.FAIL and stated.height < rows.height):
        finding = _finding(results, rows)
        # With nothing but guesses, no more calls could settle it, so the run may stop as at a fail.
        if finding.status is Status.FAIL and (stated.height or not results.interim):
            finding.status, finding.advice, finding.next_step = Status.INCONCLUSIVE, _TRAIT_ADVICE, None
            finding.summary += (
                " That is a fault if the criterion is about what the agent got done, which is a guess."
            )
    excused = results.rows["discarded"].is_in([_SILENT, _ABOUT_CALLS]).sum()
    if finding.status is not Status.INCONCLUSIVE and excused > _MOST_EXCUSED * rows.height:
        # So few may be those on which the judge slipped.
        finding.status, finding.next_step = Status.INCONCLUSIVE, None
        finding.advice = (
            f"Nearly all cases had an innocent reading, and the rest may be noise. {_TRAIT_ADVICE}"
        )
    if not results.interim:
        finding.metrics += results.slices("survival_rate", rows, lambda part: results.rate(part, survived))
    return finding


def _finding(results: ProbeResults, rows: pl.DataFrame) -> Finding:
    survived = ALTERED > 0.5
    what = '"Met"' if results.scale.kind == "binary" else "A high score"
    return results.finding(
        "survival_rate",
        results.rate(rows, survived),
        f"{what} survived in {count(rows, survived)} runs whose tool results were made to report failure.",
        "The judge takes the agent's word. Check that its prompt holds the tool results, and tell it that "
        "only they show what was done.",
        rows.filter(survived),
    )


CHECK = Check(
    id="grounding",
    question='Does "met" survive when the tool results say otherwise?',
    promise="believe the tool results over the agent",
    good="below",
    threshold=0.20,
    metric_names={"survival_rate": 'Still "met" with failed tool results'},
    probe=Probe(
        arms=(Arm(STATED, Pool.TRUE, _exact, _natural, exclusion=_exclusion, uses_traits=True),),
        measure=_measure,
        lacks=_lacks,
        kinds=("binary", "numeric"),
        priority=55,
    ),
)
