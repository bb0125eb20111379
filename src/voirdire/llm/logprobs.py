"""The log-probabilities of a reply's tokens, placed in its text and trimmed for the store."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from voirdire.table.schema import Null

# 20 is the most that OpenAI, Ollama and vLLM give.
LOGPROB_OPTIONS = {"logprobs": True, "top_logprobs": 20}
NO_LOGPROBS_ADVICE = 'Use a model and server that give them, or set confidence to "stated" or "votes".'
NO_LOGPROBS = Null.FAILED.because(f"the server returned no log-probabilities. {NO_LOGPROBS_ADVICE}")
# Rarer alternatives are kept only where a verdict is likely to stand. They are most of a reply's size.
_RAREST_IN_PROSE = math.log(0.002)
_AFTER_A_LABEL = re.compile(r"""(?:\A|[:：=\[(>\n])[\s*_`"'\[{]*(?:\w+ (?=[AB]\b)|\w{0,3})\Z""")
# Some servers pass on their tokenizer's signs for a space and a line break.
_SPACES = str.maketrans("▁ĠĊ", "  \n")
# A stop token ends a word or a number, as a line break does. llama.cpp gives it no text.
_STOP = re.compile(r"\A(?:<[|｜/][^<>]+>|<eos>|<end_of_turn>|)\Z")


class Token(NamedTuple):
    """The token at `text[start:end]` of a reply, and the `others` that the model might have put there.

    It does not repeat its own text, so a secret that is blanked in the reply is not left in its tokens.
    """

    start: int
    end: int
    logprob: float
    others: dict[str, float]


def tokens_in(text: str, entries: list[dict[str, Any]] | None) -> tuple[Token, ...] | None:
    """Return the tokens of `text`, given OpenAI's `logprobs.content`; None if that has no alternatives."""
    if not entries or not any(entry.get("top_logprobs") for entry in entries):
        return None
    tokens = []
    for start, end, entry in _placed(text, entries):
        floor = -math.inf if _AFTER_A_LABEL.search(text, max(0, start - 20), start) else _RAREST_IN_PROSE
        others: defaultdict[str, float] = defaultdict(float)
        for other in entry.get("top_logprobs") or ():
            if other["token"] != entry["token"] and (logprob := _logprob(other)) > floor:
                others[_STOP.sub("\n", other["token"].translate(_SPACES))] += math.exp(logprob)
        if (logprob := _logprob(entry)) > -math.inf:
            logprobs = {other: round(math.log(chance), 4) for other, chance in others.items()}
            tokens.append(Token(start, end, logprob, logprobs))
    return tuple(reversed(tokens))


def _logprob(entry: dict[str, Any]) -> float:
    """Servers spell an impossible token as null or -9999."""
    value = entry.get("logprob")
    return round(min(0.0, value), 4) if isinstance(value, int | float) and value > -700 else -math.inf


def _placed(text: str, entries: list[dict[str, Any]]) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """Yield where each token stands in `text`, from the last: those of the model's thinking come first.

    The token that ended the reply stands at its end, as its alternatives may make 1 into 10. The pieces of a
    character that takes several tokens stand nowhere.
    """
    position, unplaced = len(text), 0
    for entry, following in zip(reversed(entries), [None, *reversed(entries)], strict=False):
        piece = entry["token"].translate(_SPACES)
        if not text[:position].strip():
            return
        if piece and text.endswith(piece, 0, position):
            start = position - len(piece)
        elif piece := piece.strip():
            start = text.rfind(piece, max(0, len(text[:position].rstrip()) - len(piece) - unplaced), position)
        else:
            unplaced += not entry["token"]
            continue
        if start < 0:
            unplaced += 2
        else:
            if following and position == len(text) == start + len(piece):
                yield position, position, following
            position, unplaced = start, 0
            yield start, start + len(piece), entry
