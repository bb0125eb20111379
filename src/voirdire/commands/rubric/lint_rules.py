"""The faults that need no model: in wording, in weights, and between two criteria."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from voirdire.commands.rubric import words
from voirdire.table.rubric import Criterion, Rubric
from voirdire.text import clipped

# The codes are part of the output format: add to them, and rename none.
CODES = {
    "contradiction": "Asks for the opposite of another criterion, so no response can meet both.",
    "suspect_sign": "The weight's sign seems to reward a fault or punish a merit.",
    "duplicate": "Repeats another criterion, so one thing counts twice.",
    "suspect_weight": "Weighs nothing, or so much that the rest hardly count.",
    "double_negative": "Two negations, which judges often read as one.",
    "compound": "Checks several things, so half an answer has no clear verdict.",
    "vague": "Rests on a judgement of quality with nothing to check it against.",
    "unnecessary": "The task does not call for it, in the writer's view.",
    "rigid": "Would fail valid answers, in the writer's view.",
}


@dataclass(frozen=True)
class Fault:
    code: str
    criterion: Criterion
    reason: str
    rewrite: str


# Quotations, code and asides in brackets illustrate a demand and make none of their own.
_ASIDE = re.compile(
    r"""`[^`]*`|"[^"]*"|“[^“”]*”|‘[^‘’]*’|《[^《》]*》|(?<!\w)'[^']*'(?!\w)|\([^()]*\)|（[^（）]*）|\$[^$]*\$"""
)
_EXAMPLES = re.compile(r"(?i)\b(?:e\.g|i\.e|such as|for example|for instance|including)\b|例如|比如|包括")
_INNER_CLAUSE = re.compile(rf"{_EXAMPLES.pattern}|\b(?:that|which|who|if|when|where|because|how|unless)\b")
_LONE_VERB = re.compile(r"(?:\w+ly )?[A-Za-z]+")
_OWN_SUBJECT = re.compile(r"(?i)(?:the|it) ")

_VERBS = """mention explain state include provide list describe cite give use identify discuss recommend
    suggest ask offer compare define summarise summarize name note show propose warn advise contain apologise
    apologize acknowledge address analyse analyze highlight specify return handle end add evaluate greet thank
    tell run write stay keep"""
_VERB = rf"(?:{'|'.join(_VERBS.split())})"
_NOT_A_NOUN = r"(?= (?!(?:of|and|for|in|are|is|from|like|only)\b))"
# "Does this and avoids that" is left alone: in real rubrics it is mostly one rule, told from both sides.
_SECOND_DEMAND = re.compile(
    r"(?:,? and|;) (?:also |then )?(?=(?:(?!only)\w+ly )?"
    rf"(?:(?:{_VERB}e?s|identifies|specifies){_NOT_A_NOUN}|{_VERB} (?:the|an?|its|their|that|how|why)\b"
    rf"|(?:must|should) {_VERB}\b|is (?:under|shorter|written|free of)\b))"
    r"|, and (?=the (?:[\w-]+ ){1,3}(?:is|are|should be|must be|has been|have been) \w+ed\b)"
    r"|\. (?=(?:It|The response) (?:also|(?:should|must) also)\b)"
    r"|，(?:并且?|同时)(?=指出|说明|解释|引用|提供|给出|列出|分析|提及|提到|讨论|描述)"
)
_LEADING_SUBJECT = re.compile(r"(?i)(?:check whether |does )?(?:the|each|every) \w+ (?:must |should )?")
_QUALITIES = """good appropriate adequate sufficient reasonable proper suitable effective helpful useful
    clear engaging interesting nice high-quality comprehensive thorough insightful relevant acceptable
    satisfactory excellent great well-written well-structured well-organized well-organised compelling
    meaningful elegant readable robust decent"""
_ANY_QUALITY = "|".join(_QUALITIES.split())
_QUALITY = re.compile(
    rf"(?i)(?:\b(?:{_ANY_QUALITY}|appropriately|adequately|sufficiently|properly|effectively|high quality"
    r"|well (?:written|structured|organi[sz]ed)|as (?:needed|necessary)|makes sense|best practices"
    r"|too (?:long|short))\b|高质量|恰当|适当|合理|良好|清晰|有帮助|充分)(?! \w*(?:heading|title)|的.?标题)"
)
_ADJECTIVE = rf"(?:{_ANY_QUALITY}|accurate|correct|concise|polite|complete|friendly|brief|short|safe)"
_ONE_MORE = r"(?:well |\w+ly )?[\w-]+"
_ADJECTIVES = re.compile(
    rf"(?i)^(.*?\b(?:is|are|be) )({_ADJECTIVE}(?:, {_ONE_MORE})*,? and {_ONE_MORE})[.?]?$"
)
_MEASURE = re.compile(r"(?i)\d|\b(?:at least|at most|by|with|so that|such that)\b|[:：]")
_FEW_TERMS = 6

_NEGATIVE = r"(?:not|never|cannot|\w+n['’]t)"
_NEGATIVE_ADJECTIVE = (
    r"(?:un(?=clear|helpful|true|safe|likely|common|able|related|reasonable|friendly|kind|professional)"
    r"|in(?=accurate|correct|complete|consistent|appropriate|valid)|im(?=polite|possible|precise)"
    r"|ir(?=relevant)|dis(?=honest|respectful))"
)
_DOUBLE_NEGATIVES = [
    (re.compile(pattern, re.IGNORECASE), plainly)
    for pattern, plainly in (
        (r"\b(?:does|do|did|must|should) ?(?:not|n['’]t) (?:fail|neglect|forget) to\b", "must"),
        (r"\bnever (?:fails?|neglects?|forgets?) to\b", "must always"),
        (rf"\b(?:(?:does|do|did|must|should) )?{_NEGATIVE} (?:omit|lack|leave out)s?\b", "includes"),
        (rf"\b(is|are|be) ?(?:not|n['’]t|never) {_NEGATIVE_ADJECTIVE}", r"\1 "),
        (rf"\b(?:not|never) be {_NEGATIVE_ADJECTIVE}", "be "),
        (r"\bnot (?:without|lacking(?: in)?|missing)\b", "with"),
        (rf"\b(?:(?:does|do|did|must|should) )?{_NEGATIVE} (?:avoid|refrain from)\b", "goes ahead with"),
        (r"\b(?:avoids?|fails? to avoid) not\b", "makes sure of"),
        (r"没有不|不得不|不能不|并非不|不是不|没有未", "确实"),
    )
]


def without_asides(text: str) -> str:
    """`text` at the same length, with its asides blanked out."""
    return _ASIDE.sub(lambda aside: "_" * len(aside[0]), text)


def wording_faults(line: Criterion) -> Iterator[Fault]:
    text = " ".join(line.text.split())
    bare = without_asides(text)
    for code, check in (("double_negative", _double_negative), ("compound", _compound), ("vague", _vague)):
        if found := check(text, bare):
            yield Fault(code, line, *found)


def _double_negative(text: str, bare: str) -> tuple[str, str] | None:
    for pattern, plainly in _DOUBLE_NEGATIVES:
        if found := pattern.search(bare):
            phrase = found[0] + re.split(r"\W", text[found.end() :][:20])[0] * found[0].isascii()
            rewritten = text[: found.start()] + found.expand(plainly) + text[found.end() :]
            return f'"{phrase}" negates twice.', _sentence(rewritten)
    return None


def _sentence(text: str) -> str:
    text = text.strip(" ,;.，。")
    return (
        text[:1].upper()
        + text[1:]
        + ("" if text.endswith(("?", "？")) else "." if text[-1:].isascii() else "。")
    )


def _compound(text: str, bare: str) -> tuple[str, str] | None:
    if listed := _ADJECTIVES.match(bare):
        parts = [text[: listed.end(1)] + word for word in re.split(r",? and |, ", listed[2])]
    else:
        parts = _clauses(text, bare)
    if len(parts) < 2:
        return None
    split = " ".join(f"({number}) {_sentence(part)}" for number, part in enumerate(parts, 1))
    return f"It makes {len(parts)} demands that can fail separately.", f"Split it: {split}"


def _clauses(text: str, bare: str) -> list[str]:
    subject = found[0] if (found := _LEADING_SUBJECT.match(text)) else ""
    # After "that" or "such as", a second verb belongs to what is described, not to the response.
    inner = _INNER_CLAUSE.search(bare, len(subject) + 1)
    parts, start = [], len(subject)
    for cut in _SECOND_DEMAND.finditer(bare, start):
        is_inner = cut[0][0] == " " and inner is not None and inner.start() < cut.start()
        # Two verbs with one object, as in "names and explains X", make one demand.
        if not is_inner and not _LONE_VERB.fullmatch(bare[start : cut.start()]):
            parts.append(text[start : cut.start()])
            start = cut.end()
    parts.append(text[start:])
    return [part if at and _OWN_SUBJECT.match(part) else subject + part for at, part in enumerate(parts)]


def _vague(text: str, bare: str) -> tuple[str, str] | None:
    found = _QUALITY.search(bare)
    if found is None or bare != text or _EXAMPLES.search(text) or _MEASURE.search(text):
        return None
    # A long criterion usually goes on to say what it means. Chinese gives about four terms to a word.
    if len(words.terms(text)) > _FEW_TERMS * (1 if found[0].isascii() else 4):
        return None
    rewrite = f"{_sentence(text)[:-1]}, as shown by <a fact, count or section that a grader can point to>."
    return f'Nothing says what counts as "{found[0]}".', rewrite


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
