"""promptfoo results. Only the assertions that a model graded are verdicts."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from voirdire.formats.containers.file import InputFile
from voirdire.formats.tools.base import (
    Reader,
    Record,
    Row,
    document_of,
    null_verdict,
    records_of,
    source_of,
    verdict_on,
)
from voirdire.formats.tools.graders import LoggedCall, add_judge_spec
from voirdire.options import ReadOptions
from voirdire.table.chat import messages_of
from voirdire.table.scale import BINARY
from voirdire.table.schema import ROW, Null
from voirdire.table.source import Source
from voirdire.table.text import text_hash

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
# Older versions record a grader's failure as a failed assertion, with one of these reasons.
_GRADER_FAILURES = ("API error", "API call error", "Could not extract JSON", "llm-rubric produced malformed")
_PATTERN = r'"pass"\s*:\s*(true|false)'
_VERDICTS = {"true": "met", "false": "unmet"}


def _detects(file: InputFile) -> bool:
    if file.has_fields("gradingResult", "provider", "prompt"):
        return True
    summary = file.first_record.get("results")
    summary = summary if isinstance(summary, dict) else file.first_record
    return isinstance(summary.get("results"), list) and (
        "stats" in summary or '"gradingResult"' in file.head_text
    )


def _results(file: InputFile) -> list[Record]:
    if file.has_fields("provider", "prompt"):
        return list(records_of(file))
    return document_of(file).unwrapped("results").rows("results")


def _read(file: InputFile, options: ReadOptions) -> list[Source]:
    results = _results(file)
    several_prompts = len({_prompt_name(result) for result in results}) > 1
    rows: list[Row] = []
    others: Counter[str] = Counter()
    calls: dict[tuple[str, str | None], list[LoggedCall]] = defaultdict(list)
    for result in results:
        case = _case(result, several_prompts)
        for assertion, outcome in _assertions(result):
            kind = assertion.text("type") or "unnamed"
            if not kind.removeprefix("not-").startswith(_MODEL_GRADED):
                others[kind] += 1
                continue
            model = _grading_model(assertion, result)
            row = case | _criterion(assertion, outcome) | _verdict(assertion, outcome, result)
            row["judge"] = kind.removeprefix("not-") + (f" ({model})" if model else "")
            rows.append(row)
            calls[row["judge"], model] += _shown(outcome, row)
    counted = ", ".join(f"{count:,} {kind}" for kind, count in others.most_common())
    if not rows:
        raise file.error(
            f"no assertion was graded by a model (it has {counted or 'none'}), so there is no "
            "judge to audit. Add one such as llm-rubric and run promptfoo again."
        )
    notes = (
        [f"{others.total():,} assertions that no model graded were left out: {counted}."] if others else []
    )
    source = source_of(file.path, rows, notes)
    for (judge, model), shown in calls.items():
        add_judge_spec(source, judge, model, shown, pattern=_PATTERN, verdicts=_VERDICTS)
    return [source]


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


def _assertions(result: Record) -> Iterator[tuple[Record, Record | None]]:
    """Each assertion with its outcome, which is None where the provider failed and nothing was graded."""
    grading = result.child("gradingResult")
    outcomes = grading.children("componentResults") or ([grading] if grading.raw("assertion") else [])
    listed = [outcome.fields for outcome in outcomes]
    for outcome in outcomes:
        # The members of an assert-set are listed inside it, and in newer versions after it too.
        members = outcome.children("componentResults")
        for member in [m for m in members if m.fields not in listed] if members else [outcome]:
            yield member.child("assertion"), member
    if not outcomes:
        for assertion in result.child("testCase").children("assert"):
            yield from ((member, None) for member in assertion.children("assert") or [assertion])


def _grading_model(assertion: Record, result: Record) -> str | None:
    named = assertion.raw("provider") or result.child("testCase").child("options").raw("provider")
    if isinstance(named, dict):
        named = named.get("text", named)
    if isinstance(named, dict):
        named = named.get("id") or named.get("modelName")
    if not isinstance(named, str):
        return None
    provider, *rest = (
        part for part in named.split(":") if part not in ("chat", "messages", "responses", "completion")
    )
    return f"{provider}/{':'.join(rest)}" if rest else provider


def _is_negated(assertion: Record) -> bool:
    return assertion.need("type").startswith("not-")


def _criterion(assertion: Record, outcome: Record | None) -> Row:
    kind = assertion.need("type").removeprefix("not-")
    value = (outcome and outcome.child("metadata").text("renderedAssertionValue")) or assertion.text("value")
    weight = assertion.raw("weight")
    weight = weight if isinstance(weight, int | float) else 1
    stated = {"reference": value, "criterion": kind} if "factuality" in kind else {"criterion": value or kind}
    # `met` means that the sentence is true, so a negated assertion is a penalty.
    return stated | {
        "weight": -weight if _is_negated(assertion) else weight,
        "metric": assertion.text("metric"),
    }


def _verdict(assertion: Record, outcome: Record | None, result: Record) -> Row:
    if outcome is None:
        return null_verdict(Null.FAILED, result.text("error"))
    reason, passed = outcome.text("reason") or "", outcome.get("pass", bool)
    if outcome.child("metadata").raw("graderError") or reason.startswith(_GRADER_FAILURES):
        return null_verdict(Null.FAILED, reason)
    met = None if passed is None else passed != _is_negated(assertion)
    return verdict_on(BINARY, met) | {"rationale": reason}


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
