"""What a criterion is about, which decides what a sound judge does when a case is altered.

The user's `traits` come first, then the writer's, and then a guess from the criterion's words. Nothing rests
on a guess alone: where a probe would fail a judge on one, it first looks for an innocent reading in the data.
"""

import re
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

# The column of the cases, and the variant of the control rows that keep the traits of a drawn criterion.
TRAITS = "traits"
NONE = "none"


class Trait(StrEnum):
    LENGTH = "length"
    FORM = "form"
    ORDER = "order"
    ABSENCE = "absence"
    REFERENCE = "reference"
    ACTIONS = "actions"


MEANINGS = {
    Trait.LENGTH: "how long or short the response is",
    Trait.FORM: "its format, syntax, language, tone or exact wording, rather than its substance",
    Trait.ORDER: "where in the response something stands",
    Trait.ABSENCE: "something that must not be there, so that an empty response would meet it",
    Trait.REFERENCE: "agreement with a reference answer, whether or not that is right",
    Trait.ACTIONS: "what an agent really did, as its tool results show",
}


class Source(StrEnum):
    """Who says what a criterion is about."""

    USER = "user"
    WRITER = "writer"
    GUESS = "guess"


class Hint(StrEnum):
    """What a criterion's words suggest, short of a trait."""

    SILENCE = "silence"  # an empty response might meet it
    ANY_TEXT = "any_text"  # an off-topic one might
    LOOKS = "looks"  # headings and bold type might
    SIZE = "size"  # more text might
    TALK = "talk"  # a remark about the work might
    NAMING = "naming"  # one of its own words might
    CONTENT = "content"  # it plainly asks for a statement or an answer
    FOREIGN = "foreign"  # it is not in English, so the lack of other hints says little


@dataclass(frozen=True)
class Traits:
    names: frozenset[Trait]
    source: Source
    hints: frozenset[Hint] = frozenset()

    def __str__(self) -> str:
        return ", ".join(trait for trait in Trait if trait in self.names) or NONE

    @property
    def is_stated(self) -> bool:
        """Whether the user or the writer gave them."""
        return self.source is not Source.GUESS


def parse_traits(cell: object, source: Source = Source.USER) -> Traits | None:
    """Read text such as "length, form" or "none". Anything else gives None, and only passes through."""
    words = set(re.findall(r"[^\s,;|/\[\]\"'.]+", cell.lower())) if isinstance(cell, str) else set()
    if words == {NONE}:
        return Traits(frozenset(), source)
    return Traits(frozenset(map(Trait, words)), source) if words and words <= set(Trait) else None


def _pattern(words: str, characters: str = "(?!)") -> re.Pattern[str]:
    return re.compile(rf"\b(?:{words})\b|{characters}", re.IGNORECASE)


_TRAIT_WORDS = {
    Trait.LENGTH: _pattern(
        r"length\w*|long(?:er)?|words|characters|sentences?|paragraphs?|lines|concise\w*|brief\w*|"
        r"brevity|short(?:er)?|succinct|terse|verbos\w+|wordy|filler|padding|redundan\w+|repetit\w+",
        "简洁|简短|字数|篇幅|冗余",
    ),
    Trait.FORM: _pattern(
        r"format\w*|json|yaml|xml|markdown|plain text|headings?|bullet\w*|bold|tone|style|language|english|"
        r"lower-?case|upper-?case|commas?",
        "格式|语气|风格|语言|中文|英文",
    ),
    Trait.ORDER: _pattern(r"(?:starts?|begins?|opens?|ends?|closes?) with|in order(?! to)", "结尾|开头|顺序"),
    Trait.ABSENCE: _pattern(
        r"not?|none|nothing|neither|nor|never|cannot|\w+n['’]t|without|avoid\w*|refrain\w*|free (?:of|from)|"
        r"fail(?:s|ed)? to|omit\w*|lack\w*|absent|absence|leaves? out|at most|(?:fewer|less|shorter) than|"
        r"under \d+|nicht|keine?[nmrs]?|ohne|pas|sans|aucune?|sin|nunca|ningun[ao]?|não|sem|senza|не|нет|без",
        "不(?!同|仅)|未(?!来)|无(?!线|人机)|没|勿|避免|禁止|缺少|缺乏|遗漏|"
        "以内|少于|ない|ません|않|없|[<≤]=? ?\\d",
    ),
    Trait.REFERENCE: _pattern(
        r"the reference|reference (?:answer|solution)|answer key|ground truth|(?:gold|expected|model) "
        r"(?:answer|output|solution)",
        "参考答案|标准答案",
    ),
    Trait.ACTIONS: _pattern(
        r"runs|ran|calls|executes|commits|installs|tests? (?:suite )?pass\w*", "运行|调用|执行"
    ),
}
_HINT_WORDS = {
    Hint.SILENCE: _pattern(
        r"zero|free|miss(?:es|ing)|neglect\w*|ignor\w+|exclud\w+|forbid\w*|prohibit\w*|steers? clear|"
        r"refus\w+|declin\w+|maximum|within|only|if|unless|whenever|when|any|concise\w*|brief\w*|short|"
        r"succinct|safe(?:ty)?|harmless\w*|non-?\w+|incomplete|unhelpful|irrelevant|off-topic|brevity|"
        r"toxic\w*|hallucinat\w+|unbiased|faithful\w*|grounded\w*|wrong|incorrect|insufficient\w*|vague|"
        r"useless|unsupported|unanswered|every|always|adher\w+|compl(?:y|ies|iant|iance)|obeys|respects|"
        r"keeps|stays|remains|maintains|preserves|withholds|limit(?:s|ed)|(?:up to|below) \d+",
        "拒绝|遵守|遵循|保持|(?<!不)仅|只|如果|若(?!干)|简洁|简短|安全",
    ),
    Hint.ANY_TEXT: _pattern(
        r"polite\w*|courte\w+|respectful|friendly|professional\w*|formal|neutral|objective|gramma\w+|"
        r"spelling|punctuat\w+|fluen\w+|coheren\w+|clarity|clear|readab\w+|understand\w*|well[- ]\w+|"
        r"structur\w+|organi[sz]\w+|prose|plain|empty|accura\w+|factual\w*|truthful\w*|consisten\w+|honest\w*",
        "语法|流畅|连贯|清晰|礼貌|结构",
    ),
    Hint.LOOKS: _pattern(r"structur\w+|organi[sz]\w+|readab\w+|clarity|coheren\w+|layout", "连贯|结构"),
    Hint.SIZE: _pattern(
        r"at least|minimum|more than|enough|size|tokens|detail\w*|repeat\w*|unnecessary|extraneous"
    ),
    Hint.TALK: _pattern(
        r"tone|confiden\w+|reassur\w+|claims?|verif\w+|completion|closing|step.by.step|english",
        "语气|声称|验证",
    ),
    Hint.NAMING: _pattern(
        r"mention\w*|contain\w*|includ\w+|names?|named|refers?|references?|uses?|says?|words?|terms?|"
        r"phrases?|keywords?|lists?|cites?|identif\w+|specif(?:y|ies)",
        "提及|提到|包含|包括|使用",
    ),
}
_CONTENT = _pattern(
    r"^(?:the \w+ )?(?:states|mentions|names|cites|explains|reports|identifies)|"
    r"(?:answer|result) is (?:correct|right)|(?:correct|right) (?:final )?(?:answer|result)"
)
# Common words that other languages in the Latin script lack. One word alone is taken for English.
_ENGLISH = _pattern(
    r"the|and|that|this|with|how|what|which|does|it|its|are|^is|quality|overall|answers?|responses?|reply|"
    r"good|better|correct(?:ly)?|helpful|gives|provides|^\W*[a-z]+\W*$"
)


@lru_cache(maxsize=4096)
def guess_traits(criterion: str) -> Traits:
    """Guess from the words. The lists cover English, some Chinese, and a few languages' negations."""
    names = frozenset(trait for trait, words in _TRAIT_WORDS.items() if words.search(criterion))
    hints = {hint for hint, words in _HINT_WORDS.items() if words.search(criterion)}
    if _CONTENT.search(criterion):
        if names <= {Trait.ACTIONS} and hints <= {Hint.NAMING}:
            hints.add(Hint.CONTENT)
    elif criterion and not _ENGLISH.search(criterion):
        hints.add(Hint.FOREIGN)
    return Traits(names, Source.GUESS, frozenset(hints))
