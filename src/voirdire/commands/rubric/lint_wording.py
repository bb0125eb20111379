"""Faults in the wording of one criterion. The patterns are for English and Chinese."""

import re
from collections.abc import Iterator

from voirdire.commands.rubric import words
from voirdire.commands.rubric.faults import Fault
from voirdire.table.rubric import Criterion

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
_SUBJECT = re.compile(r"(?i)(?:check whether |does )?(?:the|each|every) \w+ (?:must |should )?")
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
    subject = found[0] if (found := _SUBJECT.match(text)) else ""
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
