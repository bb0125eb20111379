"""From the log-probabilities at a verdict's own tokens to the chance of each value on the scale."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from voirdire.judges.vocabulary import Vocabulary
from voirdire.llm.logprobs import Token
from voirdire.table.scale import PAIR_WORDS, as_number, tidy

# The start of a word counts only among the words that the judge is using: "In" may begin any sentence.
_FAMILIES = (
    ("met", "unmet", "not met"),
    ("yes", "no"),
    ("true", "false"),
    ("pass", "passed", "fail", "failed"),
    ("correct", "incorrect"),
    ("satisfied", "unsatisfied", "not satisfied"),
    (*PAIR_WORDS, "response a", "response b"),
)
_OPENING = re.compile(r"""\A[\s:：=*_`"'“\[({]+""")
_CLOSING = re.compile(r"""[\s*_`"'”\])},.;!。]+\Z""")
_DIGITS = re.compile(r"-?[0-9]+\.?[0-9]*")
# Where the values together have less than this, the judge was not choosing among them.
_LEAST_MASS = 1e-3


def value_probabilities(
    text: str, span: tuple[int, int], tokens: Sequence[Token], vocabulary: Vocabulary
) -> dict[float, float] | None:
    """Return the chance of each value, for the verdict at `span` in `text`; None if no tokens cover it.

    Spellings of one value add up, and the chances sum to 1. A pair's values are its sides: 1, 0 and -1.
    """
    start, end = span
    words = text[start:end]
    if number := re.match(r"(-?\d+(?:\.\d+)?) ?(?:/|out of|points?|stars?|%)", words):
        end = start + len(number[1])
    own = [token for token in tokens if token.end > start and token.start < end]
    written = _value(words, vocabulary)
    if written is None or not own or own[0].start > start or own[-1].end < end:
        return None
    branches, reached = [], 1.0
    for token in own:
        before = text[start : token.start]
        branches += [(before + other, reached * math.exp(logprob)) for other, logprob in token.others.items()]
        reached *= math.exp(token.logprob)
    is_number = bool(_DIGITS.fullmatch(text[start:end]))
    if is_number and (following := next((token for token in tokens if token.start == end), None)):
        # The judge wrote 1 and stopped, and might have gone on to 10.
        longer = {
            other: math.exp(logprob) for other, logprob in following.others.items() if other.isdecimal()
        }
        branches += [(text[start:end] + other, reached * chance) for other, chance in longer.items()]
        reached *= max(0.0, 1 - sum(longer.values()))
    branches = [(_OPENING.sub("", branch), chance) for branch, chance in branches]
    if is_number:
        # Where "10" is one token, "1" is not the start of it.
        pieces = (piece for token in own for piece in (text[token.start : token.end], *token.others))
        in_one_token = any(re.search(r"[0-9]{2}", piece) for piece in pieces)
        unit = words[end - start :]
        chances = _numbers(text[start:end], unit, reached, branches, vocabulary, in_one_token)
    else:
        chances = _words(words, reached, branches, vocabulary)
    total = sum(chances.values())
    return {value: chance / total for value, chance in chances.items()} if total >= _LEAST_MASS else None


def _value(words: str, vocabulary: Vocabulary) -> float | None:
    # Where the judge wrote C or I, it was grading as Inspect does.
    value = vocabulary.exact(re.sub("[()*]", "", words), "grade" if words.upper() in ("C", "I") else "")
    return (value > 0) - (value < 0) if value is not None and vocabulary.scale.kind == "pair" else value


def _words(
    written: str, reached: float, branches: list[tuple[str, float]], vocabulary: Vocabulary
) -> dict[float, float]:
    family = [word for words in _FAMILIES if tidy(written) in words for word in words]
    family += [tidy(word) for word in (*vocabulary.verdicts, *vocabulary.values)]
    chances: defaultdict[float, float] = defaultdict(float)
    for branch, chance in [(written, reached), *branches]:
        word = _CLOSING.sub("", branch)
        # One letter is a verdict only for a judge that writes them: "a" and "I" are also English.
        is_letter = (
            len(word) == 1 and word.isascii() and not (word.isdigit() and vocabulary.scale.kind == "numeric")
        )
        may_be_whole = not is_letter or (len(written) == 1 and word.isupper() == written.isupper())
        if may_be_whole or (vocabulary.scale.kind == "pair" and word.isupper()):
            values = {_value(word, vocabulary)} - {None}
        else:
            values = set()
        if not values and tidy(word) and (word != "a" or written.islower()):
            values = {_value(whole, vocabulary) for whole in family if whole.startswith(tidy(word))}
        if len(values) == 1 and (value := values.pop()) is not None:
            chances[value] += chance
    return chances


def _numbers(
    written: str,
    unit: str,
    reached: float,
    branches: list[tuple[str, float]],
    vocabulary: Vocabulary,
    in_one_token: bool,
) -> dict[float, float]:
    """`unit` is what followed the number, such as "/10"."""
    settled = defaultdict(float, {float(written): reached})
    open_ended = []
    for branch, chance in branches:
        numbers = [
            number
            for number in _completions(branch, written, in_one_token, vocabulary)
            if _value(f"{number:g}{unit}", vocabulary) is not None
        ]
        if len(numbers) == 1:
            settled[numbers[0]] += chance
        elif numbers:
            open_ended.append((numbers, chance))
    # The server does not say what would have followed a "1" that the judge did not write. It is shared
    # between 1 and 10 as the chances of their neighbours, 2 and 9, are.
    chances = settled.copy()
    for numbers, chance in open_ended:
        width = max(map(abs, (*numbers, *settled))) / 20
        near = [sum(p * math.exp(-abs(n - other) / width) for other, p in settled.items()) for n in numbers]
        for number, weight in zip(numbers, near, strict=True):
            chances[number] += chance * weight / (sum(near) or 1)
    values: defaultdict[float, float] = defaultdict(float)
    for number, chance in chances.items():
        if (value := _value(f"{number:g}{unit}", vocabulary)) is not None:
            values[value] += chance
    return values


def _completions(branch: str, written: str, in_one_token: bool, vocabulary: Vocabulary) -> Iterator[float]:
    """Yield the numbers that the judge may have been writing, had it begun with `branch`."""
    if branch == "-" and vocabulary.scale.low > -100:
        yield from map(float, range(math.ceil(vocabulary.scale.low), 0))
    if (number := as_number(_CLOSING.sub("", branch))) is None:
        return
    yield number
    if not branch.isdecimal():
        return
    # Beside a cutoff the judge's own scale is not known, and is taken to end at 10 or 100.
    top = vocabulary.scale.high if vocabulary.scale.kind == "numeric" else 10 if float(written) <= 10 else 100
    if number < 1 and "." in written:
        yield from (tenths / 10 for tenths in range(1, 10))
    elif number and not in_one_token and (float(written) >= 1 or top > 10):
        yield from (float(longer) for last in range(10) if (longer := int(f"{branch}{last}")) <= top)
        if branch == "1" and top == 100:
            yield 100.0
