"""promptfoo results. Only the assertions that a model graded are verdicts."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from voirdire.formats.containers.file import InputFile
from voirdire.formats.tools.base import (
    Reader,
    Record,
    Row,
    document_of,
    mark_graders,
    nothing_graded,
    null_verdict,
    records_of,
    source_of,
    verdict_on,
    warn_of_ungraded,
)
from voirdire.formats.tools.grader_models import GraderModel
from voirdire.formats.tools.graders import LoggedCall, add_judge_spec
from voirdire.formats.tools.promptfoo_providers import grader_model
from voirdire.options import ReadOptions
from voirdire.table.chat import messages_of
from voirdire.table.scale import BINARY
from voirdire.table.schema import ROW, Null
from voirdire.table.source import Source
from voirdire.table.text import text_hash
from voirdire.text import counted

# How the names of the assertion types that call a grading model start.
_MODEL_GRADED = (
    "llm-rubric",
    "agent-rubric",
    "search-rubric",
    "g-eval",
    "model-graded-",
    "factuality",
    "answer-relevance",
    "context-",
    "conversation-relevance",
    "trajectory:goal-success",
    "promptfoo:redteam:",
)
# Most assertion types record a grader's failure as a failed assertion, which only its reason gives away.
_FAILED = re.compile(
    r"API (?:call |response )?error|No output$|Could not perform remote grading|Rate limit exceeded"
)
_UNREADABLE = re.compile(
    r"Could not extract JSON|[\w -]{1,30} produced (?:a )?malformed response|Error parsing output"
    r"|Factuality checker output did not match|Invalid category value|LLM-proposed evaluation"
)
_PATTERN = r'"pass"\s*:\s*(true|false)'
# Under a threshold, a reply fails if it says so, else goes by its score, and passes if it has none.
_SCORE_PATTERN = (
    r'(?s)(?:"pass"\s*:\s*(?=false)'
    r'|\A(?!.*"pass"\s*:\s*false).*?"score"\s*:\s*"?'
    r'|\A(?!.*"score"\s*:).*?"pass"\s*:\s*)'
    r"(true|false|-?\d*\.?\d+)"
)
_VERDICTS = {"true": "met", "false": "unmet"}
_MIDDLE_SCORE = 0.5
_DEFAULT_THRESHOLDS = {"g-eval": 0.7}


@dataclass(frozen=True)
class _Graded:
    """A model-graded assertion on one response. It has no `outcome` if an error ended the grading."""

    result: Record
    assertion: Record
    outcome: Record | None
    weight: float
    model: GraderModel

    @cached_property
    def kind(self) -> str:
        return self.assertion.need("type").removeprefix("not-")

    @property
    def is_negated(self) -> bool:
        return self.assertion.need("type").startswith("not-")

    @cached_property
    def stated(self) -> Row:
        """The cells that say what is asserted."""
        rendered = self.outcome and self.outcome.child("metadata").text("renderedAssertionValue")
        value = rendered or self.assertion.text("value")
        if "factuality" in self.kind:
            return {"reference": value, "criterion": self.kind}
        return {"criterion": value or self.kind}

    @cached_property
    def variant(self) -> tuple[str, ...]:
        """What makes the same words another question: the threshold, and a transform of the output."""
        threshold, transform = self.assertion.number("threshold"), self.assertion.text("transform")
        return (
            "" if threshold is None else f"threshold {threshold:g}",
            "" if transform is None else f"transform {text_hash(transform)[:6]}",
        )

    @cached_property
    def setup(self) -> tuple[str, ...]:
        """What one judge file cannot hold two of."""
        settings = f"settings {text_hash(repr((self.model.base_url, self.model.options)))[:6]}"
        return (*self.variant, settings) if self.kind == "llm-rubric" else ()


def _detects(file: InputFile) -> bool:
    if file.has_fields("gradingResult", "provider", "prompt"):
        return True
    summary = file.first_record.get("results")
    summary = summary if isinstance(summary, dict) else file.first_record
    return isinstance(summary.get("results"), list) and (
        "stats" in summary or '"gradingResult"' in file.head_text
    )


def _read(file: InputFile, options: ReadOptions) -> list[Source]:
    if file.has_fields("provider", "prompt"):
        results, env = list(records_of(file)), Record({}, str(file.path))
    else:
        document = document_of(file)
        results, env = document.unwrapped("results").rows("results"), document.child("config").child("env")
    errors = [error for error in map(_error_before_grading, results) if error]
    graded: list[_Graded] = []
    others: Counter[str] = Counter()
    for result in (result for result in results if not _error_before_grading(result)):
        for assertion, outcome, weight in _assertions(result):
            kind = assertion.text("type") or "unnamed"
            if kind.removeprefix("not-").startswith(_MODEL_GRADED):
                model = grader_model(assertion, outcome, result, env)
                graded.append(_Graded(result, assertion, outcome, weight, model))
            else:
                others[kind] += 1
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in others.most_common())
    if errors and len(errors) == len(results):
        raise nothing_graded(file.path, errors)
    if not graded:
        raise file.error(
            f"no assertion was graded by a model (it has {kinds or 'none'}), so there is no "
            "judge to audit. Add one such as llm-rubric and run promptfoo again."
        )
    rows = _rows(graded, several_prompts=len(set(map(_prompt_name, results))) > 1)
    source = source_of(file.path, rows, _notes(graded, rows))
    if others:
        source.notes.append(f"{others.total():,} assertions that no model graded were left out: {kinds}.")
    warn_of_ungraded(source, len(errors), len(results))
    by_judge: dict[str, list[tuple[_Graded, Row]]] = defaultdict(list)
    for one, row in zip(graded, rows, strict=True):
        by_judge[row["judge"]].append((one, row))
    for judge, own in by_judge.items():
        _add_grader(source, judge, own)
    mark_graders([source])
    return [source]


def _error_before_grading(result: Record) -> str | None:
    """The error of a provider under test that gave nothing to grade."""
    response, grading = result.child("response"), result.child("gradingResult")
    if grading.raw("componentResults", "assertion") or (
        response.text("output") and not response.raw("error")
    ):
        return None
    return response.text("error") or result.text("error")


def _prompt_name(result: Record) -> str | None:
    return result.child("prompt").text("label", "display")


def _case(result: Record, several_prompts: bool) -> Row:
    test, provider = result.child("testCase"), result.child("provider")
    variables = result.child("vars").fields or test.child("vars").fields
    # --repeat gives each repeat of a test a new index, so a test is known by what it holds.
    held = repr((sorted(variables.items()), test.text("description")))
    system = provider.text("label") or provider.need("id")
    return {
        ROW: result.row,
        "item": text_hash(held) if variables or test.text("description") else result.text("testIdx") or "0",
        "system": f"{system} / {_prompt_name(result)}" if several_prompts else system,
        "prompt": result.child("prompt").text("raw"),
        "response": result.child("response").text("output"),
        "scale": str(BINARY),
        "test": test.text("description"),
    }


def _weight(stated: Record) -> float:
    weight = stated.number("weight")
    return 1 if weight is None else weight


def _shares(members: Sequence[Record], weight: float) -> list[float]:
    """An assert-set's score is its members' weighted mean, so they share its weight."""
    total = sum(map(_weight, members))
    return [weight * _weight(member) / total if total else 0 for member in members]


def _assertions(result: Record) -> Iterator[tuple[Record, Record | None, float]]:
    """Each assertion with its outcome, if it has one, and its weight in the test's score."""
    grading, stated = result.child("gradingResult"), result.child("testCase").children("assert")
    outcomes = grading.children("componentResults") or ([grading] if grading.raw("assertion") else [])
    for assertion in stated if not outcomes else ():
        members = assertion.children("assert") or [assertion]
        for member, share in zip(members, _shares(members, _weight(assertion)), strict=True):
            yield member, None, share
    sets = (assertion for assertion in stated if assertion.raw("assert"))
    # The members of an assert-set are listed inside it, and in newer versions after it too.
    listed: list[dict[str, Any]] = []
    for outcome in outcomes:
        if members := outcome.children("componentResults"):
            as_stated, as_logged = next(sets, outcome), outcome.child("metadata").child("assertionSet")
            assertions = [member.child("assertion") for member in members]
            shares = _shares(assertions, _weight(as_logged if as_logged.fields else as_stated))
            yield from zip(assertions, members, shares, strict=True)
            listed += [member.fields for member in members]
        elif outcome.fields in listed:
            listed.remove(outcome.fields)
        else:
            yield outcome.child("assertion"), outcome, _weight(outcome.child("assertion"))


def _told_apart(names: Sequence[str], traits: Sequence[tuple[str, ...]]) -> list[str]:
    """Each name, with those of its traits that differ among the entries of that name."""
    seen: dict[tuple[str, int], set[str]] = defaultdict(set)
    for name, own in zip(names, traits, strict=True):
        for index, trait in enumerate(own):
            seen[name, index].add(trait)
    telling = (
        ", ".join(trait for index, trait in enumerate(own) if trait and len(seen[name, index]) > 1)
        for name, own in zip(names, traits, strict=True)
    )
    return [f"{name} [{tags}]" if tags else name for name, tags in zip(names, telling, strict=True)]


def _rows(graded: Sequence[_Graded], several_prompts: bool) -> list[Row]:
    graders = [one.kind + (f" ({one.model.name})" if one.model.name else "") for one in graded]
    judges = _told_apart(graders, [one.setup for one in graded])
    ids = _told_apart([one.stated["criterion"].strip() for one in graded], [one.variant for one in graded])
    meanings: dict[tuple[int | None, str], list[object]] = defaultdict(list)
    rows = []
    # Assertions that are only tracked would leave no response a score.
    is_weighted = any(one.weight for one in graded)
    for one, judge, name in zip(graded, judges, ids, strict=True):
        # `met` means that the sentence is true, so a negated assertion is a penalty.
        weight = (one.weight if is_weighted else 1) * (-1 if one.is_negated else 1)
        # One test may assert the same words with two weights, or factuality with two references.
        known, meaning = meanings[one.result.row, name], (weight, one.stated.get("reference"))
        known += [] if meaning in known else [meaning]
        number = known.index(meaning) + 1
        rows.append(
            _case(one.result, several_prompts)
            | one.stated
            | {"criterion_id": name if number == 1 else f"{name} [{number}]", "weight": weight}
            | {"metric": one.assertion.text("metric"), "judge": judge}
            | _verdict(one)
        )
    return rows


def _verdict(one: _Graded) -> Row:
    if one.outcome is None:
        return null_verdict(Null.FAILED, one.result.text("error"))
    reason, passed = one.outcome.text("reason") or "", one.outcome.get("pass", bool)
    if _UNREADABLE.match(reason):
        return null_verdict(Null.UNREADABLE, reason)
    if one.outcome.child("metadata").raw("graderError") or _FAILED.match(reason):
        return null_verdict(Null.FAILED, reason)
    met = None if passed is None else passed != one.is_negated
    if _weight(one.assertion) == 0:
        met = _met_by_score(one)
    return verdict_on(BINARY, met) | {"rationale": reason}


def _score(one: _Graded) -> float | None:
    """The grader's own score, which promptfoo mirrors for a negated assertion."""
    score = one.outcome.number("score") if one.outcome else None
    return round(1 - score, 12) if score is not None and one.is_negated else score


def _met_by_score(one: _Graded) -> bool | None:
    score, threshold = _score(one), one.assertion.number("threshold")
    threshold = _DEFAULT_THRESHOLDS.get(one.kind, _MIDDLE_SCORE) if threshold is None else threshold
    return None if score is None else score >= threshold


def _notes(graded: Sequence[_Graded], rows: Sequence[Row]) -> Iterator[str]:
    if weightless := sum(_weight(one.assertion) == 0 for one in graded):
        yield (
            f"promptfoo passes every assertion of weight 0 ({weightless:,} here). Their verdicts come from "
            f"the grader's score: met from the threshold on, or from {_MIDDLE_SCORE} where there is none."
        )
    if not any(one.weight for one in graded):
        yield "Every model-graded assertion has the weight 0, so here they count equally."
    rubrics = (one for one, row in zip(graded, rows, strict=True) if row["verdict"] == "met")
    if low := sum(one.kind == "llm-rubric" and _met_by_score(one) is False for one in rubrics):
        yield (
            f"{counted(low, 'llm-rubric assertion')} passed with a score under {_MIDDLE_SCORE}. promptfoo "
            'passes a reply that lacks "pass": if your grader gives only a score, set a threshold.'
        )


def _add_grader(source: Source, judge: str, own: Sequence[tuple[_Graded, Row]]) -> None:
    first = own[0][0]
    # A failed call keeps no headers.
    answered = [one for one, row in own if row["verdict"] is not None]
    model = replace(first.model, hosted=bool(answered) and all(one.model.hosted for one in answered))
    cutoff = first.assertion.number("threshold")
    pattern = _PATTERN if cutoff is None else _SCORE_PATTERN
    shown = [call for one, row in own for call in _shown(one.outcome, row)]
    add_judge_spec(source, judge, model, shown, pattern=pattern, verdicts=_VERDICTS, cutoff=cutoff)


def _shown(outcome: Record | None, row: Row) -> list[LoggedCall]:
    sent = outcome and outcome.child("metadata").text("renderedGradingPrompt")
    # Other assertion types read their replies in ways of their own.
    if not sent or not row["judge"].startswith("llm-rubric"):
        return []
    messages = messages_of(sent) or [{"role": "user", "content": sent}]
    said = {
        message["role"]: message.get("content") for message in messages if isinstance(message["role"], str)
    }
    if len(said) < len(messages) or not all(isinstance(text, str) for text in said.values()):
        return []
    fields = {column: row.get(column) for column in ("response", "criterion", "reference", "prompt")}
    return [LoggedCall(said.get("user") or "", fields, said.get("system"))]


READER = Reader("promptfoo", _detects, _read)
