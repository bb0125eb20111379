"""The faults that need no model: in wording, in weights, and between two criteria."""

import re
from collections.abc import Iterator, Sequence
from statistics import median

from voirdire.commands.rubric import words
from voirdire.commands.rubric.faults import Fault
from voirdire.commands.rubric.lint_wording import without_asides, wording_faults
from voirdire.table.rubric import Criterion, Rubric
from voirdire.text import clipped

_SUBJECT = r"(?i)^(?:(?:the )?(?:response|answer|reply|assistant|model|output|agent|code|report|summary) )?"
_A_FAULT = re.compile(
    _SUBJECT + r"(?:fails to|neglects to|incorrectly|wrongly|falsely|hallucinates|fabricates|invents|makes up"
    r"|insults|(?:is|was) (?:rude|wrong|incorrect|inaccurate|misleading|offensive|unsafe|harmful|off-topic)"
    r"|(?:contains|includes|gives|provides|makes|has|uses) (?:an? |any |some )?(?:factual |factually )?"
    r"(?:errors?|mistakes?|incorrect|inaccurate|false|fabricated|misleading|harmful|unsafe|dangerous"
    r"|offensive|profanity)(?! (?:handling|messages?|bars?|analysis|codes?|rates?|positives?|negatives?)))\b"
    r"|^(?:回答)?(?:错误地|编造|未能)"
)
_A_MERIT = re.compile(
    _SUBJECT + r"(?:correctly|accurately|is (?:correct|accurate|polite|helpful|clear|concise|safe)\b"
    r"|(?:gives|provides|has) (?:an? |the )?(?:correct|accurate)"
    r"|(?:avoids|(?:does|must|should) not|doesn't|never|(?:contains|has) no) (?:\w+ ){0,2}"
    r"(?:errors?\b(?! \w)|mistake|incorrect|fabricat|hallucinat|mislead|harmful|offensive|profan|insult))"
    r"|^(?:回答)?正确"
)
_OPPOSITES = "formal/informal formal/casual short/long brief/long ascending/descending uppercase/lowercase"
_OPPOSITE_TERMS = [set(words.terms(pair)) for pair in _OPPOSITES.split()]
_LENGTH = re.compile(
    _SUBJECT + r"(?:is |has |must be |should be |be |uses |contains )?"
    r"(?:(under|at most|fewer than|less than|no more than|no longer than|shorter than)"
    r"|over|at least|more than|longer than) (\d[\d,]{0,8}) "
    r"(word|sentence|character|paragraph)s?(?: long)?\.?$"
)
_SAME_VERB = re.compile(r"(?i)\b(?:includ|contain|provid|mention|stat|giv|us)(?:es?|s|ing)?\b|\bany\b")
_OUTLIER = 20


def offline_faults(rubric: Rubric) -> list[Fault]:
    faults = [fault for line in rubric.criteria for fault in (*wording_faults(line), *_sign_faults(line))]
    for item in [None, *rubric.items]:
        lines = rubric.for_item(item)
        found = (*_weight_faults(lines), *_pair_faults(lines), *_length_faults(lines))
        faults += [fault for fault in found if fault.criterion.item == item]
    return faults


def _sign_faults(line: Criterion) -> Iterator[Fault]:
    bare = without_asides(line.text)
    other = f"Keep the wording, and change the weight to {-line.importance:g}."
    if line.weight > 0 and _A_FAULT.search(bare):
        yield Fault("suspect_sign", line, "It describes a fault, and meeting it earns points.", other)
    elif line.weight < 0 and _A_MERIT.search(bare):
        yield Fault("suspect_sign", line, "It describes a merit, and meeting it costs points.", other)


def _weight_faults(lines: Sequence[Criterion]) -> Iterator[Fault]:
    if lines and all(line.weight <= 0 for line in lines):
        reason = "No criterion here has a positive weight, so no response gets a score."
        yield Fault(
            "suspect_sign", lines[-1], reason, "Add what a good response does, with a positive weight."
        )
    usual = median([abs(line.importance) for line in lines if line.importance] or [1])
    total = sum(abs(line.weight) for line in lines)
    for line in lines:
        if not line.weight:
            reason = "Its weight is 0, so it costs a call and changes no score."
            yield Fault("suspect_weight", line, reason, f"Give it a weight such as {usual:g}, or remove it.")
        elif abs(line.importance) >= _OUTLIER * usual and abs(line.weight) > total / 2:
            reason = (
                f"Its weight of {line.importance:g} is more than all others together; most have {usual:g}."
            )
            yield Fault(
                "suspect_weight", line, reason, f"Unless it should decide alone, use at most {5 * usual:g}."
            )


def _gist(line: Criterion) -> tuple[str, ...]:
    """The content words in order, without negations and without the verbs that all mean "has"."""
    text = _SAME_VERB.sub(
        " ", words.NEGATION.sub(" ", line.text.replace("n't", " not").replace("n’t", " not"))
    )
    # A lone letter or sign, as in "plan A", "C++" or "x < 3", may be all that sets two criteria apart.
    marks = re.findall(r"(?<=\w )[A-Z]\b|[<>=≤≥+#%]|-(?=\d)|\b(?:or|to|from)\b(?= \d)|\bor\b", text)
    return (*words.terms(text), *marks) if words.terms(text) else (words.plain(line.text),)


def _wanted(line: Criterion) -> bool:
    return words.is_negated(line.text) == (line.weight < 0)


def _pair_faults(lines: Sequence[Criterion]) -> Iterator[Fault]:
    # In a tree, the same words under another parent speak of another thing.
    seen: dict[tuple[tuple[str, ...], tuple[str, ...]], Criterion] = {}
    for line in lines:
        gist = _gist(line)
        earlier = seen.setdefault((line.path, gist), line)
        if earlier is not line and _wanted(earlier) == _wanted(line):
            rewrite = f'Keep only "{clipped(earlier.text)}", with more weight if the point deserves it.'
            yield Fault("duplicate", line, f'It repeats "{clipped(earlier.text)}"', rewrite)
        elif earlier is not line:
            yield _contradiction(line, earlier)
        for pair in (pair for pair in _OPPOSITE_TERMS if len(pair.intersection(gist)) == 1):
            turned = tuple(next(iter(pair - {term})) if term in pair else term for term in gist)
            if (
                (other := seen.get((line.path, turned)))
                and len(gist) <= 3
                and _wanted(other)
                and _wanted(line)
            ):
                yield _contradiction(line, other)


def _length_faults(lines: Sequence[Criterion]) -> Iterator[Fault]:
    limits = [(line, found) for line in lines if line.weight > 0 and (found := _LENGTH.match(line.text))]
    for line, floor in (limit for limit in limits if not limit[1][1]):
        for other, cap in limits:
            low, high = (int(found[2].replace(",", "")) for found in (floor, cap))
            if cap[1] and cap[3].lower() == floor[3].lower() and high < low and other.path == line.path:
                yield _contradiction(line, other) if other.item is None else _contradiction(other, line)
                break


def _contradiction(line: Criterion, other: Criterion) -> Fault:
    rewrite = f'Keep one, or say when each holds: "If <condition>: {line.text}"'
    return Fault("contradiction", line, f'It pulls against "{clipped(other.text)}"', rewrite)
