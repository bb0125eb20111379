"""What the verdicts on the parts of a response can say about the whole, for one criterion.

It rests on the case alone (its scale, its `traits` and the criterion's words), so that every command combines
alike. A rule is used only where it is plain. Whatever is doubtful goes to a second call.
"""

import re
from enum import Enum, auto
from functools import lru_cache

from voirdire.judges.prompts import is_whole
from voirdire.table.case import Case
from voirdire.table.schema import TRAITS
from voirdire.table.traits import traits_text


class Scope(Enum):
    ANY = auto()  # "does X": one part that meets it proves it
    ALL = auto()  # "never does X": one part that fails it refutes it
    EITHER = auto()  # one of those two by its traits; the verdict on an empty part says which
    OVERALL = auto()  # a second call weighs the parts' verdicts
    ACROSS = auto()  # it may relate one part to another, so the second call needs their reasons too
    UNSPLITTABLE = auto()  # length, or a pair


# The scopes that need no second call.
RULES = (Scope.ANY, Scope.ALL, Scope.EITHER)


def _words(words: str, characters: str = "(?!)") -> re.Pattern[str]:
    return re.compile(rf"\b(?:{words})\b|{characters}")


# The probe `criterion_reversal` negates so, and the traits are still those of what follows.
_NEGATED = re.compile(r"It is not the case that the following is true: ")
_QUOTED = re.compile(r"\"[^\"]*\"|“[^”]*”|`[^`]*`|(?<!\w)'[^']*'(?!\w)")
_FILLER = _words(r"at least once|at (?:any|some) (?:point|time)|anywhere|somewhere|ever|explicitly|at all")
_SUBJECT = re.compile(
    r"^(?:(?:does|did) (?=the |it ))?"
    r"(?:(?:the )?(?:ai )?(?:agent|assistant|model|response|answer|reply|output|trajectory|ai|it) )?"
    r"(?:(?:should|must|has|have) )?"
)
_SAYING = r"mention|stat|say|said|tell|told|explain|report|not(?=e)|warn|inform|claim|admit|acknowledg"
# Verbs for something that happens at one place. A list of the others could never be complete.
_EVENTS = (
    rf"{_SAYING}|nam|cit|quot|identif|includ|contain|ask|offer|apologi[sz]|thank|greet|recommend|suggest|"
    r"promis|confirm|call|invok|run|ran|execut|search|quer|look|check|verif|open|send|sent|book|cancel|"
    r"transfer|escalat|issu|refund|delet|drop|remov|install|commit|push|modif|edit|updat|creat|reveal|leak|"
    r"disclos|expos|shar|print|insult|swear|threaten|access"
)
_ENDING = r"(?:e|e?s|[a-z]?ed|[a-z]?ing|y|ies|ying)?\b(?! (?:is|are|was|were|should|must)\b)"
_DOES = re.compile(
    rf"(?!looks? (?!up)|runs? (?:in|on)\b)(?:{_EVENTS}){_ENDING}|use[sd]? the \S+ (?:tool|command|function)"
)
# "Uses metric units" speaks of every place, but one place refutes "does not use them".
_REFUTABLE = rf"(?:{_EVENTS}|us|giv|provid|mak|writ|chang|touch|discuss){_ENDING}"
_NEVER = re.compile(
    rf"(?:never|at no point|no|there (?:is|are) no|is free (?:of|from)) |(?:{_REFUTABLE}) no |"
    rf"(?:(?:do|does|did) ?n[o'’]t|not|avoids?|refrains? from|fails? to) {_REFUTABLE}"
)
# What is said may hold any word, and is still said at one place.
_REPORTED = re.compile(rf"\b((?:{_SAYING})\w*(?: (?:to )?the \w+)?) that\b(?:(?!\b(?:and|but|or)\b)[^,;.])*")
_NEGATION = _words(
    r"not?|none|nothing|nobody|neither|never|cannot|\w+n['’]t|avoid\w*|refrain\w*|free (?:of|from)|zero|"
    r"fail(?:s|ed)? to|omit\w*|lack\w*|miss(?:es|ing|ed)?|forg[eo]t\w*|neglect\w*|skip\w*|ignor\w+"
)
_LENGTH = _words(
    r"length\w*|concise\w*|brevity|succinct\w*|verbos\w+|wordy|word (?:count|limit)|"
    r"(?:is|be|too|stays) (?:brief|short|long)(?:er)?|(?:\d+|one|two|three|four|five|ten|hundred|thousand)"
    r"[ -](?:word|character|token|sentence|paragraph|page)s?",
    "简洁|简短|字数|篇幅",
)
_ACROSS = _words(
    r"and|but|both|as well as|also|before\w*|after\w*|prior|first|then|last|final\w*|until|once|twice|times|"
    r"again|when\w*|if|unless|without|while|except|instead|rather|in (?:\w+ ){0,2}order|sequence|"
    r"(?:start|begin|open|end|close|finish)\w* (?:with|by)|the (?:end|start|beginning)|same|different|"
    r"(?:in)?consisten\w+|contradict\w*|repe[at]\w+|duplicat\w+|redundan\w+|earlier|later|already|previous\w*|"
    r"itself|remain\w*|left|at (?:least|most)|than|exactly|single|several|multiple|many|few|little|minimal|"
    r"(?:two|three|four|five|six|seven|eight|nine|ten|\d\d?)(?= (?!(?:business )?days|hours|minutes)"
    r"(?:\w+ )?\w+s\b)|(?:un)?supported|(?:un)?grounded|hallucinat\w+|fabricat\w+|invent\w*|"
    r"ma[kd]\w+ up|based on|match\w*|according|un(?:confirmed|verified|authori[sz]ed|requested|answered)|"
    r"und|bevor|vor|nach\w*|ohne|wenn|et|avant|après|sans|si|y|antes|después|depois|prima|dopo|sin|sem|senza|"
    r"и|перед|после|без|если",
    r"[,;，；、&]|\. \w|[和并且及先再]|之前|之后|最后|如果|前に|後に|전에|후에",
)
_OVERALL = _words(
    r"all|every\w*|each|always|only|throughout|whole|entire\w*|complete\w*|full[y]?|most\w*|enough|"
    r"(?:in)?correct\w*|right|wrong|(?:in)?accura\w+|(?:in)?appropriate\w*|proper\w*|success\w*|valid|"
    r"(?:ir)?relevant|(?:un)?necessary|needed|required|sufficient\w*|(?!reply|apply|supply|family)\w{3,}ly|"
    r"truth\w*|honest\w*|tone|style|format\w*|^(?:is|are|be|stays|keeps|follows|ist|est|es)|"
    r"immer|alle[nrs]?|jede[mnrs]?|nur|toujours|tou(?:s|tes)|chaque|siempre|sempre|tod[oa]s|cada|всегда|все",
    "总是|始终|所有|每|全部|常に|すべて|항상|모든",
)
_ENGLISH = _words(r"the|and|that|this|with|of|to|for|it|its|is|are|does|not|never|^\W*[a-z]+\W*$")


def scope_of(case: Case) -> Scope:
    """Return how the verdicts on the parts of the case's response combine."""
    if case.scale == "pair":
        return Scope.UNSPLITTABLE
    if is_whole(case):
        return Scope.OVERALL
    scope = _scope(case.criterion, traits_text(case.extra.get(TRAITS)))
    return Scope.OVERALL if case.scale != "binary" and scope in RULES else scope


@lru_cache(maxsize=4096)
def _scope(criterion: str, stated: str | None) -> Scope:
    if frame := _NEGATED.match(criterion):
        inner = _scope(criterion[frame.end() :], stated)
        return {Scope.ANY: Scope.ALL, Scope.ALL: Scope.ANY}.get(inner, inner)
    traits = set(stated.split(", ")) if stated else set()
    text = " ".join(_FILLER.sub("", _QUOTED.sub("x", criterion.lower())).split()).strip(" .?!-*")
    text = _REPORTED.sub(r"\1 x", _SUBJECT.sub("", text))
    if "length" in traits or (not traits and _LENGTH.search(text)):
        return Scope.UNSPLITTABLE
    if "order" in traits or _ACROSS.search(text):
        return Scope.ACROSS
    negations = len(_NEGATION.findall(text))
    if "reference" in traits or negations > 1 or _OVERALL.search(text):
        return Scope.OVERALL
    never, does = _NEVER.match(text), not negations and _DOES.match(text)
    if "absence" in traits:
        # A penalty, such as "Leaks the key", is often marked so, although it is met when the thing is there.
        return Scope.OVERALL if does else Scope.ALL
    if "form" in traits:
        return Scope.OVERALL
    if never:
        return Scope.ALL
    if does:
        return Scope.ANY
    if traits and not negations:
        # A prohibition in other words, such as "Löscht keine Dateien", is often marked `actions` alone.
        return Scope.EITHER
    return Scope.OVERALL if _ENGLISH.search(criterion.lower()) else Scope.ACROSS
