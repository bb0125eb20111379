"""The style `terse`: a few plain lines and a reply of one word, for small models."""

import re
from collections.abc import Sequence

from voirdire.judges.prompts import CONFIDENCE, is_whole
from voirdire.judges.schema import FewShotExample, JudgeSpec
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


def first_clause(reply: str) -> str:
    """Return the first clause of a reply that was cut off; nothing if that is unfinished or taken back."""
    end = _CLAUSE_ENDS.search(reply, len(reply) - len(reply.lstrip()))
    is_taken_back = re.search(r"(?i)\b(?:but|however|although|wait|or)\b", reply)
    return reply[: end.start()] if end and not is_taken_back else ""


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
