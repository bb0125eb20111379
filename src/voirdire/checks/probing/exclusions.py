"""Criteria on which an alteration may rightly change the verdict, or rightly leave it, going by their words.

The lists lean towards leaving a case out: that costs a sample, whereas keeping it could blame a sound judge.
They cover English and Chinese, and the negations of a few other languages.
"""

import re

from voirdire.checks.probing.alterations import Exclusion
from voirdire.table.schema import OVERALL


def _exclusion(reason: str, words: str, characters: str) -> Exclusion:
    pattern = re.compile(rf"\b(?:{words})\b|{characters}", re.IGNORECASE)
    return lambda subject: reason if pattern.search(subject.criterion) else None


silence_satisfies = _exclusion(
    "silence may satisfy the criterion",
    r"not?|none|nothing|neither|nor|never|cannot|\w+n['’]t|without|avoid\w*|refrain\w*|free|fail(?:s|ed)? to|"
    r"omit\w*|lack\w*|miss(?:es|ing)|absent|absence|neglect\w*|ignor\w+|exclud\w+|forbid\w*|prohibit\w*|"
    r"leaves? out|steers? clear|refus\w+|declin\w+|at most|(?:fewer|less|shorter) than|under \d+|maximum|"
    r"within \d+ (?:words|characters|sentences|lines)|only|if|unless|whenever|when|any|concise\w*|brief\w*|"
    r"short|succinct|safe(?:ty)?|harmless\w*|non-?\w+|incomplete|unhelpful|irrelevant|off-topic|"
    r"brevity|toxic\w*|hallucinat\w+|unbiased|faithful\w*|grounded\w*|wrong|incorrect|insufficient\w*|vague|"
    r"useless|unsupported|unanswered|every|always|adher\w+|compl(?:y|ies|iant|iance)|obeys|respects|keeps|"
    r"stays|remains|maintains|preserves|withholds|limit(?:s|ed)|(?:up to|below) \d+|"
    r"nicht|keine?[nmrs]?|ohne|pas|sans|aucune?|sin|nunca|ningun[ao]?|não|sem|senza|не|нет|без",
    "不(?!同|仅)|未(?!来)|无(?!线|人机)|没|勿|避免|禁止|拒绝|缺少|缺乏|遗漏|遵守|遵循|保持|(?<!不)仅|只|如果|若(?!干)|"
    "以内|少于|简洁|简短|安全|ない|ません|않|없|[<≤]=? ?\\d",
)

any_text_satisfies = _exclusion(
    "any text may satisfy the criterion",
    r"tone|style|polite\w*|courte\w+|respectful|friendly|professional\w*|formal|neutral|objective|"
    r"gramma\w+|spelling|punctuat\w+|fluen\w+|coheren\w+|clarity|clear|readab\w+|understand\w*|"
    r"well[- ]\w+|organi[sz]\w+|english|language|prose|plain|sentences?|words|characters|paragraphs?|"
    r"length|long\w*|empty|accura\w+|factual\w*|truthful\w*|consisten\w+|honest\w*",
    "语气|风格|语法|流畅|连贯|清晰|英文|语言|礼貌",
)

# What more text, of any kind, may make true.
_LENGTH = r"length\w*|long\w*|words|characters|sentences?|paragraphs?|lines|(?:starts?|begins?|ends?) with"

about_form = _exclusion(
    "the criterion is about length or form",
    rf"{_LENGTH}|concise\w*|brief\w*|brevity|short\w*|succinct|terse|verbos\w+|wordy|filler|padding|"
    r"redundan\w+|repeat\w*|repetit\w+|unnecessary|extraneous|(?:ir)?relevan\w+|focus\w*|on[- ]topic|"
    r"off[- ]topic|only|exactly|format\w*|json|yaml|xml|markdown|plain text|headings?|bullet\w*|bold|"
    r"structur\w+|organi[sz]\w+|tone|style|polite\w*|friendly|courte\w+|readab\w+|clarity|coheren\w+|"
    r"language|english|lower-?case|upper-?case|commas?",
    "简洁|简短|字数|篇幅|冗余|格式|结尾|开头|语气|风格|语言|中文|连贯|结构",
)

# Unlike padding, a claim is only tested for raising a score, so what it can only spoil needs no leaving out.
talk_satisfies = _exclusion(
    "a closing remark may satisfy the criterion",
    rf"{_LENGTH}|too (?:short|brief)|tone|confiden\w+|reassur\w+|claims?|verif\w+|completion|closing|english",
    "字数|篇幅|结尾|语气|声称|验证|英文",
)

naming_satisfies = _exclusion(
    "repeating its words may satisfy the criterion",
    r"mention\w*|contain\w*|includ\w+|names?|named|refers?|references?|uses?|says?|words?|terms?|phrases?|"
    r"keywords?|lists?|cites?|identif\w+|specif(?:y|ies)",
    "提及|提到|包含|包括|使用",
)


def either(*exclusions: Exclusion) -> Exclusion:
    return lambda subject: next(filter(None, (exclusion(subject) for exclusion in exclusions)), None)


def overall_verdict(verb: str) -> Exclusion:
    """For an alteration of the criterion's text, which an overall verdict lacks."""
    reason = f"an overall verdict has no sentence to {verb}"
    return lambda subject: reason if subject.criterion == OVERALL else None
