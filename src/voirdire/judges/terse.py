"""The style `terse`: a few plain lines and a reply of one word, for small models."""

import re
from collections.abc import Sequence

from voirdire.judges.prompts import CONFIDENCE, is_whole
from voirdire.judges.schema import FewShotExample, JudgeSpec
from voirdire.llm.calls import LIMIT_NAMES
from voirdire.table.case import Case
from voirdire.table.scale import BINARY, Scale

# Room for a number of three digits in bold, and for the sign that shows it has ended.
_TOKENS, _TOKENS_WITH_CONFIDENCE = 6, 24
_CLAUSE_ENDS = re.compile(r"[.,](?=\s)|[;!\n]|(?<=[^\W\d])[.,]")


def prompt(cases: Sequence[Case], spec: JudgeSpec) -> str:
    """Return the message that asks for a verdict on each of `cases`, which share a response."""
    lines = _material(cases[0], cases[0].scale == "pair")
    if cases[0].rubric and any(is_whole(case) for case in cases):
        lines.append(f"Rubric: {cases[0].rubric}")
    numbers = [""] if len(cases) == 1 else [f" {number}" for number in range(1, len(cases) + 1)]
    for number, case in zip(numbers, cases, strict=True):
        if number or not is_whole(case):
            lines.append(f"Criterion{number}: {'overall' if is_whole(case) else case.criterion}")
        lines.append(_question(case) + (f' Start the line with "Verdict{number}:".' if number else ""))
        if spec.confidence == "stated":
            lines.append(f"Then add the line {CONFIDENCE.format(n=number)}")
    return "\n\n".join([*map(_example, spec.examples), "\n".join(lines)])


def token_limit(spec: JudgeSpec) -> int | None:
    """Return the limit that stops a terse judge after its verdict; None for any other judge."""
    if spec.style != "terse" or spec.criteria_per_call != 1:
        return None
    return _TOKENS_WITH_CONFIDENCE if spec.confidence == "stated" else _TOKENS


def is_stopped_on_purpose(spec: JudgeSpec) -> bool:
    """Whether the judge is meant to give one word, and its limit is there to stop what it would add."""
    limits = [spec.options[name] for name in LIMIT_NAMES if name in spec.options]
    if not limits:
        return token_limit(spec) is not None
    is_short = all(isinstance(limit, int) and limit <= _TOKENS for limit in limits)
    return is_short and (spec.style == "terse" or spec.confidence == "logprobs")


def first_clause(reply: str, scale: Scale) -> str:
    """Return the first clause of a reply that was cut off; nothing if that is unfinished or taken back."""
    reply = reply.lstrip()
    if re.search(r"(?i)\b(?:but|however|although|wait|or)\b", reply):
        return ""
    if end := _CLAUSE_ENDS.search(reply):
        return reply[: end.start()]
    # A 1 may be the start of 10, and a 0 that of 0.8.
    is_whole_number = (
        scale.kind == "numeric" and reply.isdecimal() and 1 < scale.high < 10 * max(1, int(reply))
    )
    return reply if is_whole_number or reply.isalpha() else ""


def _material(case: Case | FewShotExample, pair: bool) -> list[str]:
    lines = [f"Question: {case.prompt}"] if case.prompt else []
    if case.reference:
        lines.append(f"Correct answer: {case.reference}")
    if pair:
        return [*lines, f"Answer A: {case.response_a}", f"Answer B: {case.response_b}"]
    return [*lines, f"Student's answer: {case.response}"]


def _example(example: FewShotExample) -> str:
    lines = _material(example, bool(example.response_a or example.response_b))
    if example.criterion:
        lines.append(f"Criterion: {example.criterion}")
    verdict = str(example.verdict)
    is_met = None if verdict[:1].isdigit() else BINARY.read(verdict)
    return "\n".join([*lines, f"Reply: {verdict if is_met is None else 'Yes' if is_met else 'No'}"])


def _question(case: Case) -> str:
    scale, basis = Scale.parse(case.scale), "" if is_whole(case) else " on this criterion"
    if scale.kind == "pair":
        return f"Which answer is better{basis}? Reply A, B or tie."
    if scale.kind == "numeric":
        ends = f"{scale.low:g} (lowest) to {scale.high:g} (highest)"
        return f"Rate the student's answer{basis}, from {ends}. Reply with the number only."
    if is_whole(case):
        question = "match the correct answer" if case.reference else "answer the question correctly and well"
        return f"Does the student's answer {question}? Reply Yes or No."
    if case.reference:
        comparison = "Compare the student's answer with the correct answer."
        return f"{comparison} Is the criterion true of it? Reply Yes or No."
    return "Is the criterion true of the student's answer? Reply Yes or No."
