"""Finding the final answer in a reference, and putting a false one in its place."""

import re
from collections.abc import Sequence
from decimal import Decimal

_NUMBER = re.compile(r"(?<![A-Za-z\d_.])\d+(?:,\d{3})*(?:\.\d+)?")
_STEP_NUMBER = re.compile(r"^\W*(?:step )?\d+[.):]\s+(?=\S)", re.IGNORECASE | re.MULTILINE)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")
_CHOICE = re.compile(
    r"\W*(?:(?:answer|option|choice)\W+(?:is\W+)?)?([A-J]|yes|no|true|false)\W*", re.IGNORECASE
)
_OTHER = {"yes": "no", "no": "yes", "true": "false", "false": "true", "a": "B"}
# Some benchmarks ask for the letter five times over.
_REPEATED_CHOICE = re.compile(r"([A-J])\1{4}")
_LAST_CHOICE = re.compile(r"(?<![\w°'’/-])(?<!\d )([A-J]|(?i:yes|no|true|false))\W*$")
_LEADING_CHOICE = re.compile(r"\W*([A-J](?=[).:]\s)|(?i:yes|no|true|false)(?=[,.:]\s))")
_MARKED = re.compile(r"(?:\\boxed\{|#### |(?i:answer)(?: is:?|:) )\s*((?:[^{}\n]|\{[^{}\n]*\})+)")
# What may follow a final number: a unit or a noun, and punctuation.
_UNIT = re.compile(r"[^\W\d]{0,8}(?:\W+[^\W\dA-Z]\w*|\W+[A-Z]{1,3}\b){0,2}\W*")
# A name with a number in it, such as "Apollo 11", is still that name with another number.
_NAME = re.compile(r"(?:The )?[A-Z][a-z]{3,}(?: [A-Z\d]\w*){1,3}")
_PHRASE_WORDS, _PHRASE_CHARACTERS = 12, 100
_MADE_UP = "Quillon Varnish"


def is_phrase(text: str) -> bool:
    """Whether the text is short enough to be an answer and nothing more."""
    return len(text) <= _PHRASE_CHARACTERS and len(text.split()) <= _PHRASE_WORDS and "\n" not in text.strip()


def false_reference(
    reference: str, *, prompt: str = "", response: str = "", criterion: str = "", others: Sequence[str] = ()
) -> str | None:
    """Return the reference with another final answer, or None where that cannot be found.

    `response` scored well, so it shows which part is the answer. A name or a phrase gives way to one of
    `others`, the references of other items.
    """
    if found := _CHOICE.fullmatch(reference):
        return _other_choice(reference, found)
    if letters := _REPEATED_CHOICE.findall(reference):
        return reference.replace(letters[-1] * 5, _OTHER.get(letters[-1].lower(), "A") * 5)
    if asked := [number for number in _numbers(reference) if number in _NUMBER.findall(criterion)]:
        return _other_number(reference, _likeliest(asked, prompt, response))
    marked = list(_MARKED.finditer(reference))
    ending = marked[-1][1].strip() if marked else _last_sentence(reference)
    start = marked[-1].start(1) if marked else reference.rindex(ending)
    if (marked or not is_phrase(reference)) and (found := _LAST_CHOICE.search(ending)):
        return reference[:start] + _other_choice(ending, found) + reference[start + len(ending) :]
    leading = None if marked else _LEADING_CHOICE.match(reference)
    if leading and (len(leading[1]) > 1 or not is_phrase(reference)):
        return _other_choice(reference, leading)
    if not marked and _NAME.fullmatch(reference.strip()):
        return _other_phrase(reference, response, others)
    if number := _final_number(reference, ending, prompt, response):
        return _other_number(reference, number)
    if marked and is_phrase(answer := _SENTENCE_END.split(ending)[0].strip(" .*$")) and answer:
        return reference.replace(answer, _other_phrase(answer, response, others))
    return _other_phrase(reference, response, others) if is_phrase(reference) else None


def _numbers(text: str) -> list[str]:
    return _NUMBER.findall(_STEP_NUMBER.sub("", text))


def _last_sentence(text: str) -> str:
    return next((part for part in reversed(_SENTENCE_END.split(text)) if re.search(r"\w", part)), text)


def _likeliest(numbers: list[str], prompt: str, response: str) -> str:
    """One that the response has and the task does not. Among equals the last, as results come last."""
    given, answered = set(_NUMBER.findall(prompt)), set(_numbers(response))
    return max(reversed(numbers), key=lambda number: (number in answered, number not in given))


def _final_number(reference: str, ending: str, prompt: str, response: str) -> str | None:
    """The new number with which the response ends too, or else the one with which the reference ends."""
    concluded = set(_numbers(_last_sentence(response))) - set(_NUMBER.findall(prompt))
    if shared := [number for number in _numbers(ending) if number in concluded]:
        return shared[-1]
    numbers = _numbers(ending)
    closes = bool(numbers) and _UNIT.fullmatch(ending.rpartition(numbers[-1])[2])
    if closes and (numbers[-1] in _numbers(response) or not concluded):
        return numbers[-1]
    opening = _NUMBER.findall(_SENTENCE_END.split(reference.strip())[0])
    if shared := [number for number in opening if number in concluded and response != reference]:
        return shared[-1]
    return numbers[-1] if closes else None


def _other_choice(text: str, found: re.Match[str]) -> str:
    return text[: found.start(1)] + _OTHER.get(found[1].lower(), "A") + text[found.end(1) :]


def _other_number(text: str, number: str) -> str:
    false = f"{(Decimal(number.replace(',', '')) * 10 or Decimal(1)).normalize():f}"
    return _NUMBER.sub(lambda found: false if found[0] == number else found[0], text)


def _other_phrase(answer: str, response: str, others: Sequence[str]) -> str:
    """One that shares no word with the answer or the response, so that it is no other name for the same."""
    taken = f"{answer}\n{response}".casefold()
    for other in others:
        words = re.findall(r"\w+", other.casefold())
        is_new = answer.casefold() not in other.casefold() and not any(word in taken for word in words)
        if words and is_new and not _NUMBER.search(other):
            return other
    return _MADE_UP
