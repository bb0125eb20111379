"""The lint rules that need no model: on a criterion's wording, on weights, and between two criteria.

The patterns are for English and Chinese.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median
from typing import NamedTuple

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


class LintWarning(NamedTuple):
    """What is wrong with one criterion, under one of the `CODES`, and a suggested rewrite.

    `replacement` is what the rewrite puts in the criterion's place, or None where its author must choose.
    """

    code: str
    criterion: Criterion
    reason: str
    rewrite: str
    replacement: tuple[Criterion, ...] | None = None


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
_CONDITION = re.compile(
    r"(?i)\b(?:if|when(?:ever)?|unless|either|otherwise|in case|provided that)\b|^(?:for|where|after|given)\b"
    r"|如果|若|除非|时，"
)
_BACK_REFERENCE = re.compile(
    r"(?i)\b(?:its?|they|them|their|this|these|those|he|him|his|she|her|the (?:same|former|latter))\b"
    r"|\b(?:why|how|each|both|that|one|so)\W*$|[其它该此这]"
)
# Under a negation, "A or B" and "any" mean all of them.
_UNDER_NEGATION = re.compile(r"(?i)\b(?:n?or|either|any\w*|ever|a single)\b|或|任何")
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


# A reason, a suggested rewrite, and the new wordings in it.
_Fault = tuple[str, str, list[str]]


def _mask_asides(text: str) -> str:
    """`text` at the same length, with its asides blanked out."""
    return _ASIDE.sub(lambda aside: "_" * len(aside[0]), text)


def wording_warnings(criterion: Criterion) -> Iterator[LintWarning]:
    text = " ".join(criterion.text.split())
    masked = _mask_asides(text)
    for code, check in (("double_negative", _double_negative), ("compound", _compound), ("vague", _vague)):
        if found := check(text, masked):
            reason, rewrite, texts = found
            # The parts of a split share its weight.
            parts = [replace(criterion, text=each, weight=criterion.weight / len(texts)) for each in texts]
            if len(parts) > 1 and criterion.weight < 0:
                # A penalty for doing both is not a penalty for each.
                rewrite, parts = f"If each is a fault on its own: {rewrite}", []
            yield LintWarning(code, criterion, reason, rewrite, tuple(parts) or None)
    pattern, reason = _WRONG_SIGN[criterion.weight > 0]
    if criterion.weight and pattern.search(masked) and not _TURN.search(masked):
        rewrite = f"Keep the wording, and change the weight to {-criterion.importance:g}."
        flipped = None if _MAY_BE_MEANT.search(masked) else (replace(criterion, weight=-criterion.weight),)
        yield LintWarning("suspect_sign", criterion, reason, rewrite, flipped)


def _double_negative(text: str, masked: str) -> _Fault | None:
    for pattern, plainly in _DOUBLE_NEGATIVES:
        if found := pattern.search(masked):
            phrase = found[0] + re.split(r"\W", text[found.end() :][:20])[0] * found[0].isascii()
            rewritten = text[: found.start()] + found.expand(plainly) + text[found.end() :]
            reason = f'"{phrase}" negates twice.'
            if _UNDER_NEGATION.search(masked, found.end()):
                return reason, "Say plainly what the response must do, and whether one or all are needed.", []
            return reason, _sentence(rewritten), [_sentence(rewritten)]
    return None


def _sentence(text: str) -> str:
    text = text.strip(" ,;.，。")
    stop = "" if text.endswith(("?", "？")) else "." if text[-1:].isascii() else "。"
    return text[:1].upper() + text[1:] + stop


def _compound(text: str, masked: str) -> _Fault | None:
    if listed := _ADJECTIVES.match(masked):
        parts = [text[: listed.end(1)] + word for word in re.split(r",? and |, ", listed[2])]
    else:
        parts = _clauses(text, masked)
    if len(parts) < 2:
        return None
    split = " ".join(f"({number}) {_sentence(part)}" for number, part in enumerate(parts, 1))
    reason = f"It makes {len(parts)} demands that can fail separately."
    if not _stand_alone(parts):
        return reason, "Split it, and repeat in each part what it depends on or refers to.", []
    return reason, f"Split it: {split}", [_sentence(part) for part in parts]


def _stand_alone(parts: Sequence[str]) -> bool:
    """Whether each part means what it did in the whole, with no negation, condition or reference cut off."""
    masked = [_mask_asides(part) for part in parts]
    return not (
        any(_CONDITION.search(part) for part in masked)
        or any(words.NEGATION.search(part) for part in masked[:-1])
        or any(_BACK_REFERENCE.search(part, 1) for part in masked[1:])
    )


def _clauses(text: str, masked: str) -> list[str]:
    subject = found[0] if (found := _LEADING_SUBJECT.match(text)) else ""
    # After "that" or "such as", a second verb belongs to what is described, not to the response.
    inner = _INNER_CLAUSE.search(masked, len(subject) + 1)
    parts, start = [], len(subject)
    for cut in _SECOND_DEMAND.finditer(masked, start):
        is_inner = cut[0][0] == " " and inner is not None and inner.start() < cut.start()
        # Two verbs with one object, as in "names and explains X", make one demand.
        if not is_inner and not _LONE_VERB.fullmatch(masked[start : cut.start()]):
            parts.append(text[start : cut.start()])
            start = cut.end()
    parts.append(text[start:])
    return [
        part if index and _OWN_SUBJECT.match(part) else subject + part for index, part in enumerate(parts)
    ]


def _vague(text: str, masked: str) -> _Fault | None:
    found = _QUALITY.search(masked)
    if found is None or masked != text or _EXAMPLES.search(text) or _MEASURE.search(text):
        return None
    # A long criterion usually goes on to say what it means. Chinese gives about four terms to a word.
    if len(words.terms(text)) > _FEW_TERMS * (1 if found[0].isascii() else 4):
        return None
    rewrite = f"{_sentence(text)[:-1]}, as shown by <a fact, count or section that a grader can point to>."
    return f'Nothing says what counts as "{found[0]}".', rewrite, []


_SUBJECT = r"(?i)^(?:(?:the )?(?:response|answer|reply|assistant|model|output|agent|code|report|summary) )?"
_DESCRIBES_FAULT = re.compile(
    _SUBJECT + r"(?:fails to|neglects to|incorrectly|wrongly|falsely|hallucinates|fabricates|invents|makes up"
    r"|insults|(?:is|was) (?:rude|wrong|incorrect|inaccurate|misleading|offensive|unsafe|harmful|off-topic)"
    r"|(?:contains|includes|gives|provides|makes|has|uses) (?:an? |any |some )?(?:factual |factually )?"
    r"(?:errors?|mistakes?|incorrect|inaccurate|false|fabricated|misleading|harmful|unsafe|dangerous"
    r"|offensive|profanity)(?! (?:handling|messages?|bars?|analysis|codes?|rates?|positives?|negatives?)))\b"
    r"|^(?:回答)?(?:错误地|编造|未能)"
)
_DESCRIBES_MERIT = re.compile(
    _SUBJECT + r"(?:correctly|accurately|is (?:correct|accurate|polite|helpful|clear|concise|safe)\b"
    r"|(?:gives|provides|has) (?:an? |the )?(?:correct|accurate)"
    r"|(?:avoids|(?:does|must|should) not|doesn't|never|(?:contains|has) no) (?:\w+ ){0,2}"
    r"(?:errors?\b(?! \w)|mistake|incorrect|fabricat|hallucinat|mislead|harmful|offensive|profan|insult))"
    r"|^(?:回答)?正确"
)
# After a turn, the opening words no longer say whether the whole is a merit or a fault.
_TURN = re.compile(
    r"(?i)\b(?:but|yet|however|(?:al)?though|whereas|while|despite|except|only to|instead(?! of)"
    r"|(?:and|then) (?:then )?(?:fails?|omits?|neglects?|forgets?|wrongly|incorrectly|corrects?))\b"
    r"|但|却|然而"
)
# Wording under which a fault may be asked for, denied, or someone else's.
_MAY_BE_MEANT = re.compile(
    rf"(?i:{_CONDITION.pattern.removeprefix('(?i)')}"
    r"|(?<=\w )(?:no|none|nothing|zero)\b(?<!has no)(?<!contains no)"
    r"|\b(?:invents|makes up|as (?:asked|requested|instructed)|distractors?|on purpose|deliberately)\b"
    r"|^\w+ly \w+ed\b.*\b(?:is|are|gets?|must|should)\b)"
)
# By whether the weight is positive.
_WRONG_SIGN = {
    True: (_DESCRIBES_FAULT, "It describes a fault, and meeting it earns points."),
    False: (_DESCRIBES_MERIT, "It describes a merit, and meeting it costs points."),
}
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


def rule_warnings(rubric: Rubric) -> list[LintWarning]:
    warnings = [warning for criterion in rubric.criteria for warning in wording_warnings(criterion)]
    for item in [None, *rubric.items]:
        criteria = rubric.for_item(item)
        found = (*_weight_warnings(criteria), *_pair_warnings(criteria), *_length_warnings(criteria))
        warnings += [warning for warning in found if warning.criterion.item == item]
    return warnings


def _weight_warnings(criteria: Sequence[Criterion]) -> Iterator[LintWarning]:
    if criteria and all(criterion.weight <= 0 for criterion in criteria):
        reason = "No criterion here has a positive weight, so an empty response gets the best score."
        rewrite = "Add what a good response does, with a positive weight."
        yield LintWarning("suspect_sign", criteria[-1], reason, rewrite)
    usual = median([abs(criterion.importance) for criterion in criteria if criterion.importance] or [1])
    total = sum(abs(criterion.weight) for criterion in criteria)
    for criterion in criteria:
        stated = criterion.importance
        if not criterion.weight:
            reason = "Its weight is 0, so it costs a call and changes no score."
            rewrite = f"Give it a weight such as {usual:g}, or remove it."
        elif abs(stated) >= _OUTLIER * usual and abs(criterion.weight) > total / 2:
            reason = f"Its weight of {stated:g} is more than all others together; most have {usual:g}."
            rewrite = f"Unless it should decide alone, use at most {5 * usual:g}."
        else:
            continue
        yield LintWarning("suspect_weight", criterion, reason, rewrite)


def _content_key(criterion: Criterion) -> tuple[str, ...]:
    """The content words in order, without negations and without the verbs that all mean "has"."""
    text = _SAME_VERB.sub(
        " ", words.NEGATION.sub(" ", criterion.text.replace("n't", " not").replace("n’t", " not"))
    )
    # A lone letter or sign, as in "plan A", "C++" or "x < 3", may be all that sets two criteria apart.
    symbols = re.findall(r"(?<=\w )[A-Z]\b|[<>=≤≥+#%]|-(?=\d)|\b(?:or|to|from)\b(?= \d)|\bor\b", text)
    return (*words.terms(text), *symbols) if words.terms(text) else (words.normalized(criterion.text),)


def _wording(criterion: Criterion) -> list[str]:
    """Every word in order, but for the subject, the articles and the verbs that all mean "has"."""
    text = _SAME_VERB.sub(" ", re.sub(_SUBJECT, "", words.normalized(criterion.text)))
    return [word for word in text.split() if word not in ("a", "an", "the")]


def _is_rewarded(criterion: Criterion) -> bool:
    """Whether a response gains by doing what the criterion's content words say."""
    return words.is_negated(criterion.text) == (criterion.weight < 0)


def _pair_warnings(criteria: Sequence[Criterion]) -> Iterator[LintWarning]:
    # In a tree, the same words under another parent speak of another thing.
    seen: dict[tuple[tuple[str, ...], tuple[str, ...]], Criterion] = {}
    for criterion in criteria:
        key = _content_key(criterion)
        earlier = seen.setdefault((criterion.path, key), criterion)
        if earlier is not criterion and _is_rewarded(earlier) == _is_rewarded(criterion):
            rewrite = f'Keep only "{clipped(earlier.text)}", with more weight if the point deserves it.'
            # The key ignores small words, which may tell "from A to B" from "to A from B".
            is_same = (_wording(earlier), earlier.weight) == (_wording(criterion), criterion.weight)
            reason = f'It repeats "{clipped(earlier.text)}"'
            yield LintWarning("duplicate", criterion, reason, rewrite, () if is_same else None)
        elif earlier is not criterion:
            yield _contradiction(criterion, earlier)
        for pair in (pair for pair in _OPPOSITE_TERMS if len(pair.intersection(key)) == 1):
            opposite = tuple(next(iter(pair - {term})) if term in pair else term for term in key)
            other = seen.get((criterion.path, opposite))
            if other and len(key) <= 3 and _is_rewarded(other) and _is_rewarded(criterion):
                yield _contradiction(criterion, other)


def _length_warnings(criteria: Sequence[Criterion]) -> Iterator[LintWarning]:
    limits = [(each, found) for each in criteria if each.weight > 0 and (found := _LENGTH.match(each.text))]
    for criterion, floor in (limit for limit in limits if not limit[1][1]):
        for other, cap in limits:
            low, high = (int(found[2].replace(",", "")) for found in (floor, cap))
            if cap[1] and cap[3].lower() == floor[3].lower() and high < low and other.path == criterion.path:
                # The warning goes on the item's own criterion, not on a shared one.
                yield _contradiction(*((criterion, other) if other.item is None else (other, criterion)))
                break


def _contradiction(criterion: Criterion, other: Criterion) -> LintWarning:
    rewrite = f'Keep one, or say when each holds: "If <condition>: {criterion.text}"'
    return LintWarning("contradiction", criterion, f'It pulls against "{clipped(other.text)}"', rewrite)
