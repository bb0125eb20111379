"""What a probe changed in a text, word by word."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher

# Scripts that are written without spaces are compared by character: Thai, Lao, kana and Han.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_TOKEN = re.compile(rf"\s+|[^\W{_UNSPACED}]+|.", re.S)
# difflib can take cubic time, so a longer changed stretch is marked as a whole.
_MOST_TOKENS = 1200
# With less than this share in common, the text was replaced and the words that match are chance.
_LEAST_ALIKE = 0.4
_CONTEXT = 220


@dataclass(frozen=True)
class Span:
    text: str
    changed: bool = False
    # How many unchanged characters are left out here.
    folded: int = 0


def word_diff(old: str, new: str) -> tuple[list[Span], list[Span]]:
    """Both texts in runs, changed or not. Long unchanged runs are folded, so that the change is in view."""
    before, after = _TOKEN.findall(old), _TOKEN.findall(new)
    head = _common_start(before, after)
    tail = _common_start(before[head:][::-1], after[head:][::-1])
    start, end = "".join(before[:head]), "".join(before[len(before) - tail :])
    middle = _compared(before[head : len(before) - tail], after[head : len(after) - tail])
    pairs = [(start, start), *middle, (end, end)]
    left, right = (
        [run for pair in pairs for run in _spans(pair[side], pair[0] != pair[1])] for side in (0, 1)
    )
    return left, right


def _common_start(before: list[str], after: list[str]) -> int:
    unequal = (index for index, (old, new) in enumerate(zip(before, after, strict=False)) if old != new)
    return next(unequal, min(len(before), len(after)))


def _compared(before: list[str], after: list[str]) -> list[tuple[str, str]]:
    """Stretches of the two texts that stand for each other; equal where nothing changed."""
    whole = [("".join(before), "".join(after))]
    if max(len(before), len(after)) > _MOST_TOKENS:
        return whole
    pairs: list[tuple[str, str]] = []
    for kind, i, j, k, m in SequenceMatcher(str.isspace, before, after).get_opcodes():
        old, new = "".join(before[i:j]), "".join(after[k:m])
        # A lone space between two changes is no resemblance.
        if pairs and pairs[-1][0] != pairs[-1][1] and (kind != "equal" or old.isspace()):
            pairs[-1] = (pairs[-1][0] + old, pairs[-1][1] + new)
        else:
            pairs.append((old, new))
    kept = sum(len(old) for old, new in pairs if old == new)
    return pairs if kept >= _LEAST_ALIKE * min(map(len, whole[0])) else whole


def _spans(text: str, changed: bool) -> list[Span]:
    if changed or len(text) <= 3 * _CONTEXT:
        return [Span(text, changed)] if text else []
    return [Span(text[:_CONTEXT]), Span("", folded=len(text) - 2 * _CONTEXT), Span(text[-_CONTEXT:])]
