"""The verdict in a JSON object, which a model may have written loosely."""

import ast
import json
import re
from typing import Any

from voirdire.judges.vocabulary import Vocabulary
from voirdire.table.scale import as_number, tidy

_STRAY_BACKSLASH = re.compile(r'\\(["\\/n]|u[0-9a-fA-F]{4})?')
_PYTHON_BACKSLASH = re.compile(r"""\\(['"\\nrt\n]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})?""")
# Without the branch that never matches, Python 3.11.2 keeps part of a string that has no end.
_PYTHON_LITERAL = re.compile(
    r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|True|False|None|[\s\d{}\[\](),:.+eE-]|(?!))*+""", re.DOTALL
)
REASON_KEYS = (
    "rationale",
    "reason",
    "reasoning",
    "explanation",
    "evidence",
    "justification",
    "critique",
    "analysis",
    "feedback",
)
_ANY_SCALE = ("verdict", "final verdict", "grade")
_KEYS = {
    "binary": (*_ANY_SCALE, "met", "criteria met", "criterion met", "is met", "pass", "passed", "satisfied"),
    "numeric": (*_ANY_SCALE, "score", "rating", "final score", "overall score"),
    "pair": (*_ANY_SCALE, "winner", "preference", "preferred", "better", "choice"),
}
_WEAKER_KEYS = (
    *("judgment", "judgement", "decision", "result", "label", "answer", "correct", "is correct", "score"),
    *("value", "criterion status", "overall", "better response", "classification"),
)
_WRAPPERS = ("evaluation", "assessment", "result", "verdict", "judgment", "judgement")
_TOPS = ("max score", "max", "out of")
_REPEATED = object()
_LONGEST_REPAIRED = 4000


def parse_object(source: str) -> Any:
    """Return what a piece of JSON, or of something like it, holds; None if it cannot be repaired."""
    for parse in (_strict, _with_latex, _python, _repaired):
        try:
            return parse(source)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def _strict(source: str) -> Any:
    return json.loads(source, strict=False, object_pairs_hook=_marking_repeats)


def _with_latex(source: str) -> Any:
    return _strict(_STRAY_BACKSLASH.sub(_escaped, source))


def _escaped(backslash: re.Match[str]) -> str:
    return backslash[0] if backslash[1] else "\\\\"


def _python(source: str) -> Any:
    _refuse_two_verdicts(source)
    # The parser warns of odd escapes and numbers, and a warnings filter would hold for every thread.
    if not _PYTHON_LITERAL.fullmatch(source):
        raise ValueError("it is no plain literal")
    return ast.literal_eval(_PYTHON_BACKSLASH.sub(_escaped, source))


def _repaired(source: str) -> Any:
    """Repairs stray quotes and commas, and only where the verdict stands first or last with a plain value."""
    from json_repair import loads

    _refuse_two_verdicts(source)
    if re.sub(r"\\.", "", source).count('"') % 2:
        raise ValueError("it breaks off inside a string")
    pair = r"""["']?(\w+)["']?\s*:\s*("[^"\n]*"|'[^'\n]*'|[\w.+-]+)"""
    ends = (re.match(rf"\{{\s*{pair}\s*[,}}]", source), re.search(rf",\s*{pair}\s*,?\s*\}}$", source[-300:]))
    sure = {end[1]: end[2].strip("\"'") for end in ends if end}
    repaired = loads(source) if len(source) < _LONGEST_REPAIRED else None
    fields = repaired if isinstance(repaired, dict) else {}
    return sure | {key: value for key, value in fields.items() if key in REASON_KEYS}


def _refuse_two_verdicts(source: str) -> None:
    names = [tidy(name) for name in re.findall(r"""\b(\w+)["']?\s*:""", source)]
    if any(names.count(key) > 1 for keys in _KEYS.values() for key in keys):
        raise ValueError("two verdicts")


def _marking_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        found[key] = value if found.get(key, value) == value else _REPEATED
    return found


def verdict_in(content: Any, vocabulary: Vocabulary) -> tuple[float | None, str, str | None] | None:
    """The value, its spelling and the reason in one object; None if it has no key for a verdict."""
    if isinstance(content, list) and len(content) == 1:
        content = content[0]
    if not isinstance(content, dict):
        return None
    fields = {tidy(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(key))): value for key, value in content.items()}
    reason = next((fields[key] for key in REASON_KEYS if isinstance(fields.get(key), str)), None)
    has_cutoff = len(vocabulary.kinds) > 1
    for keys in ([key for kind in vocabulary.kinds for key in _KEYS[kind]], _WEAKER_KEYS):
        spelled = {
            key: _spelled(fields[key]) for key in keys if key in fields and not isinstance(fields[key], dict)
        }
        if "numeric" in vocabulary.kinds and (top := next(filter(None, map(fields.get, _TOPS)), None)):
            spelled = {
                key: f"{words}/{top}" if as_number(words) is not None else words
                for key, words in spelled.items()
            }
        values = {key: vocabulary.exact(words.rstrip("."), key) for key, words in spelled.items()}
        # Beside a score, "verdict": "good" is a comment. Beside "met": true, "verdict": "partial" is not.
        if vocabulary.scale.kind == "numeric" and len(values) > 1:
            values = {
                key: value for key, value in values.items() if value is not None or key not in _ANY_SCALE
            }
        if has_cutoff and values and None not in values.values():
            # As in promptfoo, a pass needs the judge's word and its score.
            words = {value for key, value in values.items() if key in _KEYS["binary"] or keys is _WEAKER_KEYS}
            values = values if len(words) > 1 else {"both": float(all(values.values()))}
        if values:
            agreed = len(set(values.values())) == 1
            return next(iter(values.values())) if agreed else None, " and ".join(spelled.values()), reason
    inner = [value for key, value in fields.items() if len(fields) == 1 or key in _WRAPPERS]
    return verdict_in(inner[0], vocabulary) if len(inner) == 1 and isinstance(inner[0], dict) else None


def _spelled(value: object) -> str:
    return "two values" if value is _REPEATED else "null" if value is None else str(value)
