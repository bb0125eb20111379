"""The words of a criterion: which carry its content, which negate it, and which are numbers."""

import re
import unicodedata
from functools import lru_cache

from voirdire.text import counted

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_TOKEN = re.compile(rf"[{_UNSPACED}]+|\d+(?:[.,]\d+)*|[^\W\d_{_UNSPACED}]+")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_SPECIFIC_FILLER = re.compile("回答|回复|答案|明确|是否|必须|应该|应当|指出|提到|说明|的|了")
_FILLER_WORDS = """a an the of to in on at for from by with as and or that this these those it its is are be
    been was were has have had do does did should must will would can s t their they them which whether
    response answer reply output assistant model submission"""
_FILLER = frozenset(_FILLER_WORDS.split())
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|s|e|ly|ies|ied|y)$")

NEGATION = re.compile(
    r"(?i)\b(?:not(?! only)|never|no(?![.-])|cannot|without|avoid(?:s|ed)?|fail(?:s|ed)? to|refrains? from|"
    r"omit(?:s|ted)?|lacks?|neglects? to)\b|n['’]t\b|没有|不得|不要|不应|不能|避免|未能?|不(?=包|含|使用|提)"
)


def normalized(text: str) -> str:
    """The form in which two criteria count as word for word the same."""
    folded = unicodedata.normalize("NFKC", text).casefold().replace("’", "'")
    return " ".join(re.sub('["“”`*]', "", folded).split()).rstrip(".。?!; ")


@lru_cache(maxsize=65536)
def terms(text: str) -> tuple[str, ...]:
    """Stems of the content words. Scripts without spaces give their characters and pairs of them."""
    found: list[str] = []
    for token in _TOKEN.findall(_SPECIFIC_FILLER.sub(" ", normalized(text))):
        if _IS_UNSPACED.match(token):
            found += [*token, *(token[index : index + 2] for index in range(len(token) - 1))]
        elif token not in _FILLER:
            found.append(token if token[0].isdigit() else _ENDING.sub("", token)[:7])
    return tuple(found)


def is_negated(text: str) -> bool:
    return len(NEGATION.findall(text)) % 2 == 1


def numbers(text: str) -> set[str]:
    return set(re.findall(r"\d+(?:\.\d+)?", re.sub(r"(?<=\d),(?=\d{3})", "", text)))


def criteria(count: int) -> str:
    return counted(count, "criterion", "criteria")
