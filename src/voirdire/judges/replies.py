"""Reading a judge's or a writer's reply. One that could mean two things gives a null, never a guess."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from voirdire.errors import InputError
from voirdire.judges.base import Answer, Result
from voirdire.judges.statements import Passage, Rank, Statement, conclusions, contradictions, statements
from voirdire.judges.vocabulary import Vocabulary
from voirdire.llm.calls import Reply
from voirdire.table.case import Case
from voirdire.table.scale import BINARY, PAIR, Scale, as_number, tidy
from voirdire.table.schema import OVERALL, Null

_FIELD = re.compile(
    r"(?:^[ \t*_#-]*|(?<=[.!] )\**)(verdict|score|rating|grade|evidence|quotes|reasoning)"
    r"[ _#]*(\d{1,4})[*_ ]*[:.)][*_]*",
    re.IGNORECASE | re.MULTILINE,
)
_HEADING = re.compile(
    r"^[*_# ]*(?:(?:question|criterion) #?(\d{1,4})\b[*_]*[:.)]?|(\d{1,4})[*_]*[:.)](?!\d))[*_]*",
    re.IGNORECASE | re.MULTILINE,
)
_PLAIN_LIST = re.compile(r"(?:```\w*\n)?\[([^\[\]{}]+)\](?:\n```)?")
_NUMBERED = re.compile(r"(?:(?:criterion|question|verdict) ?)?(\d{1,4})")
_NAMING_KEYS = ("criterion", "id", "number", "question", "index", "criterion_id", "name")


def split_by_criterion(passage: Passage, criteria: Sequence[str]) -> list[str]:
    """Return the text on each criterion, or "" where there is none. It never guesses which is which."""
    numbered = (
        list(_by_field(passage))
        or list(_in_objects(passage, criteria))
        or list(_by_heading(passage, criteria).items())
        or list(_by_name(passage, criteria))
    )
    numbers = range(1, len(criteria) + 1)
    # A number out of range means that the judge counted differently, as from 0, so none can be trusted.
    trusted = numbered if all(number in numbers for number, _ in numbered) else []
    return ["\n".join(text for own, text in trusted if own == number) for number in numbers]


def _sections(passage: Passage, pattern: re.Pattern[str]) -> Iterator[tuple[re.Match[str], str]]:
    starts = [match for match in pattern.finditer(passage.prose) if not passage.is_quoted(match.start())]
    for match, following in zip_longest(starts, starts[1:]):
        yield match, passage.text[match.end() : following and following.start()].strip()


def _by_field(passage: Passage) -> Iterator[tuple[int, str]]:
    for match, text in _sections(passage, _FIELD):
        # What follows a verdict's line may be about anything, such as the response as a whole.
        is_verdict = match[1].lower() in ("verdict", "score", "rating", "grade")
        yield int(match[2]), f"{match[1]}: {text.partition(chr(10))[0] if is_verdict else text}"


def _by_heading(passage: Passage, criteria: Sequence[str]) -> dict[int, str]:
    found = {}
    for match, text in _sections(passage, _HEADING):
        number = int(match[1] or match[2])
        if number in found:
            return {}  # Some other list is numbered too.
        criterion = criteria[number - 1].rstrip(".") if 0 < number <= len(criteria) else ""
        text = re.split(r"(?im)^\W*(?:overall|final)\b", text)[0] if tidy(criterion) != "overall" else text
        found[number] = text.removeprefix(criterion).lstrip(".:-– ") if text.startswith(criterion) else text
    return found


def _by_name(passage: Passage, criteria: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Lines such as "- Is polite: met"."""
    for number, criterion in enumerate(criteria, 1):
        name = re.escape(criterion.strip().rstrip("."))
        for line in re.finditer(rf"(?im)^[ *_•-]*{name}[.*_]*(?::| [-–—] )[*_]*(.+)", passage.prose):
            if not passage.is_quoted(line.start()):
                yield number, f"Verdict: {line[1].strip()}"


def _in_objects(passage: Passage, criteria: Sequence[str]) -> Iterator[tuple[int, str]]:
    contents = [content for span, content in passage.objects.items() if not passage.is_quoted(span.start)]
    content: Any = contents[0] if len(contents) == 1 else contents
    if plain := _PLAIN_LIST.fullmatch(passage.text):
        content = [entry.strip(" \n\"'") for entry in plain[1].split(",")]
    if isinstance(content, dict):
        inner = [content[key] for key in ("verdicts", "results", "criteria", "scores") if key in content]
        content = inner[0] if len(inner) == 1 else content
    if isinstance(content, dict):
        entries = [(_number(key, criteria), value) for key, value in content.items()]
    else:
        entries = _listed(content, criteria) if isinstance(content, list) else []
    for number, entry in entries:
        if number is not None:
            fields = entry if isinstance(entry, dict) else {"verdict": entry}
            yield number, json.dumps({str(k): v for k, v in fields.items()}, default=str)


def _listed(entries: list[Any], criteria: Sequence[str]) -> list[tuple[int | None, Any]]:
    names = [
        [entry[key] for key in _NAMING_KEYS if key in entry] if isinstance(entry, dict) else []
        for entry in entries
    ]
    if not any(names):
        return list(enumerate(entries, 1)) if len(entries) == len(criteria) else []
    numbers = [next((n for name in own if (n := _number(name, criteria)) is not None), None) for own in names]
    return list(zip(numbers, entries, strict=True))


def _number(name: object, criteria: Sequence[str]) -> int | None:
    text = tidy(str(name)).rstrip(".")
    for number, criterion in enumerate(criteria, 1):
        if text == tidy(criterion).rstrip("."):
            return number
    return int(match[1]) if (match := _NUMBERED.fullmatch(text)) else None


UNFINISHED = Null.CUT_OFF.because("the reply ends inside its thinking")

_INVISIBLE = re.compile("[\u200b-\u200f\u2060\ufeff\u00ad\ufe0f\r]")
# A tag in quotation marks is being talked about, and opens or closes nothing.
_THOUGHT_ENDS = re.compile(
    r"(?<![`\"'])</think(?:ing)?>|</think(?:ing)?>(?![`\"'])"
    r"|\[/THINK\]|<\|channel\|>final<\|message\|>",
    re.I,
)
_THOUGHT_STARTS = re.compile(r"(?<![`\"'])<think(?:ing)?>|\[THINK\]|<\|channel\|>analysis", re.IGNORECASE)
# These match thinking only where they open the reply. Further on, they may hold the reason for a verdict.
_OTHER_THOUGHTS = {
    "<thought>": "</thought>",
    "<thoughts>": "</thoughts>",
    "<scratchpad>": "</scratchpad>",
    "<seed:think>": "</seed:think>",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
}
# A server with the wrong chat template passes on the model's own stop token.
_STRAY_TOKEN = re.compile(r"\A\s*<\|\w+\|>|(?:<\|\w+\|>|<end_of_turn>|<eos>)\Z")
_THIRD_OPTION = re.compile(r"^ *\(?C[).] |\(C\) ", re.MULTILINE)
_OWN_ANSWER = re.compile(r"(?:final[ _])?answer|\\boxed", re.IGNORECASE)
_WEB_PAGE = re.compile(r"<(?:!doctype html|html)\b", re.IGNORECASE)
_SECOND_THOUGHTS = re.compile(
    r"\b(?:actually|wait|correction|corrected|revised?"
    r"|on (?:reflection|second thought|closer)|finally|in the end)\b",
    re.IGNORECASE,
)
_DECLINES = re.compile(
    r"\W{0,5}(?:(?:I'm|I am) sorry|sorry|I apologi[sz]e)?\W{0,5}(?:but )?"
    r"I(?: can(?:no|'|’)t| won't|(?:'m| am) (?:unable|not able) to)"
    r" (?:help|assist|comply|evaluate|grade|provide)",
    re.IGNORECASE,
)


def after_thinking(text: str) -> str | None:
    """Return the reply without the model's thinking, or None if the thinking never ends."""
    for opening, closing in _OTHER_THOUGHTS.items():
        if text.lstrip().startswith(opening):
            text = text.replace(opening, "<think>", 1).replace(closing, "</think>")
    answer = _THOUGHT_ENDS.split(text)[-1]
    return None if _THOUGHT_STARTS.search(answer) else answer.strip()


def thinking_in(text: str) -> str:
    """Return the thinking that a graded response still holds, or ""."""
    start = text.lstrip()[:20].lower()
    opens = _THOUGHT_STARTS.match(start) or start.startswith(tuple(_OTHER_THOUGHTS))
    # Most texts have no tag, and the patterns are slow on long ones.
    if not (opens or "</think" in text):
        return ""
    answer = after_thinking(text)
    if answer is None:
        return text.strip() if opens else ""
    thinking = text.rstrip().removesuffix(answer)
    return re.sub(r"(?i)</?think(?:ing)?>", "", thinking).strip()


def read_answer(reply: Reply) -> Answer:
    """Return a writer's text, without its thinking."""
    if reply.error:
        return Answer(None, reply.error)
    text = after_thinking(reply.text)
    if text is None:
        return Answer(None, UNFINISHED)
    return Answer(text) if text else Answer(None, Null.MISSING.because("the reply is empty"))


class Reading(NamedTuple):
    """A result and the words that it was read from. A `pattern` also gives the other two."""

    result: Result
    words: str = ""
    span: tuple[int, int] | None = None  # of the words, in the reply
    confidence: str | None = None  # what its group of that name matched


class ReplyReader:
    """Reads the usual forms, or the user's `pattern`. The other arguments are those of a `Vocabulary`."""

    def __init__(
        self,
        pattern: str | None = None,
        verdicts: Mapping[str, object] | None = None,
        values: Mapping[str, str] | None = None,
        cutoff: float | None = None,
    ) -> None:
        self._values, self._cutoff = values or {}, cutoff
        self._pattern = None if pattern is None else re.compile(pattern)
        self._verdicts = {theirs: str(ours) for theirs, ours in (verdicts or {}).items()}
        for theirs, ours in self._verdicts.items():
            if ours != "null" and BINARY.read(ours) is PAIR.read(ours) is as_number(ours) is None:
                raise InputError(
                    f'verdicts maps "{theirs}" to "{ours}". '
                    'Map it to met, unmet, a number, a, b, tie or "null".'
                )

    def read(self, reply: str, cases: Sequence[Case]) -> list[Result]:
        """Return a result for each case, whatever the reply holds."""
        return [reading.result for reading in self.readings(reply, cases)]

    def readings(self, reply: str, cases: Sequence[Case]) -> list[Reading]:
        """Return what `read` does, with the words that each result was read from."""
        try:
            return self._read(reply, cases)
        except Exception as error:
            # Such as JSON nested too deeply. The reply is stored, so an error here would end every rerun too.
            cause = f"the reply cannot be parsed ({type(error).__name__})"
            return [Reading(Result(None, reply, Null.UNREADABLE.because(cause)))] * len(cases)

    def vocabulary(self, case: Case) -> Vocabulary:
        return Vocabulary(Scale.parse(case.scale), self._verdicts, self._values, self._cutoff)

    def _read(self, reply: str, cases: Sequence[Case]) -> list[Reading]:
        text = after_thinking(_visible(reply))
        if text is None:
            return [Reading(Result(None, reply, UNFINISHED))] * len(cases)
        if not text or _WEB_PAGE.match(text):
            cause = "the reply is a web page" if text else "the reply is empty"
            return [Reading(Result(None, text or None, Null.UNREADABLE.because(cause)))] * len(cases)
        if self._pattern is not None:
            return self._by_pattern(self._pattern, reply, Passage(text), cases)
        passage = Passage(_STRAY_TOKEN.sub("", text).replace(r"\[\[", "[[").replace(r"\]\]", "]]"))
        if len(cases) == 1:
            return [self._one(passage, cases[0])]
        parts = split_by_criterion(passage, [case.criterion or OVERALL for case in cases])
        missing = _none_found(text, "no verdict found for this criterion")
        return [self._one(Passage(p), case) if p else missing for p, case in zip(parts, cases, strict=True)]

    def _one(self, passage: Passage, case: Case) -> Reading:
        vocabulary = self.vocabulary(case)
        made = statements(passage, vocabulary)
        if case.scale == "pair" and _THIRD_OPTION.search(case.prompt):
            # After its reasoning, a judge's "Answer: B" may be its own answer to a multiple-choice prompt.
            made = [s for s in made if s.start < 5 or not _OWN_ANSWER.match(passage.text, s.start)]
        if not made:
            return _none_found(passage.text, "no verdict found")
        chosen = _choose(made, passage.text, case)
        if chosen is None or _is_contradicted(chosen, passage, vocabulary, case):
            error = Null.UNREADABLE.because("the reply gives conflicting verdicts")
            return Reading(Result(None, passage.text, error), chosen.words if chosen else "")
        result = _result(chosen.value, chosen.words, chosen.reason or passage.text, vocabulary)
        return Reading(result, chosen.words)

    def _by_pattern(
        self, pattern: re.Pattern[str], reply: str, passage: Passage, cases: Sequence[Case]
    ) -> list[Reading]:
        text, group = passage.text, "verdict" if "verdict" in pattern.groupindex else pattern.groups
        # Quotation marks around the match alone may be the user's format, so they only lower its claim.
        matches = [
            match for match in pattern.finditer(text) if not passage.is_quoted(match.start(), match.end())
        ]
        matches = [match for match in matches if not passage.is_quoted(match.start())] or [
            match for match in matches if not any(_is_in(match[0], case) for case in cases)
        ]
        if len(cases) == 1:
            matches = matches[-1:]
        if len(matches) != len(cases):
            cause = f"the pattern matches {len(matches)} times for {len(cases)} criteria"
            return [_none_found(text, cause if matches else "the pattern does not match")] * len(cases)
        readings = []
        # Where each character of the passage stands in the reply.
        places = [index for index, sign in enumerate(reply) if not _INVISIBLE.match(sign)]
        places = places[_visible(reply).rfind(text) :]
        for match, case in zip(matches, cases, strict=True):
            words, vocabulary = match[group] or "", self.vocabulary(case)
            label = "grade" if "grade" in match[0].lower() and not self._verdicts else ""
            result = _result(vocabulary.exact(words, label), words, text, vocabulary)
            start = match.start(group) + len(words) - len(words.lstrip())
            span = (places[start], places[start + len(words.strip()) - 1] + 1) if words.strip() else None
            readings.append(Reading(result, words, span, match.groupdict().get("confidence")))
        return readings


def _visible(reply: str) -> str:
    return _INVISIBLE.sub("", reply).replace("\xa0", " ")


def _result(value: float | None, words: str, rationale: str, vocabulary: Vocabulary) -> Result:
    error = vocabulary.error_for(words) if value is None else None
    # Without a cutoff, 0 and 1 are just the scale's words. Beside a verdict, a score is one of several parts.
    scores = [score for part in words.split(" and ") if (score := vocabulary.score(part)) is not None]
    is_score = len(scores) == 1 and (vocabulary.cutoff is not None or value is None)
    return Result(value, rationale, error, score=scores[0] if is_score else None)


def _choose(made: list[Statement], text: str, case: Case) -> Statement | None:
    """The plainest statement, unless another contests it and the reply does not say which one stands."""
    best = max(reversed(made), key=lambda statement: statement.rank)
    contenders = [
        statement
        for statement in made
        if statement.rank == best.rank
        or (statement.start > best.start and statement.rank >= Rank.LABELLED)
        or (statement.start > best.start and _SECOND_THOUGHTS.search(text, best.start, statement.start))
    ]
    last = contenders[-1]
    rivals = [statement for statement in contenders if _side(statement, case) != _side(last, case)]
    # What the response itself says was copied from it, if the judge goes on to say something else.
    rivals = [statement for statement in rivals if not _is_in(text[statement.start : statement.end], case)]
    if not rivals:
        return last
    corrected = last.rank > Rank.BARE and _SECOND_THOUGHTS.search(text, rivals[-1].start, last.start)
    return last if corrected and not _is_in(text[last.start : last.end], case) else None


def _is_contradicted(chosen: Statement, passage: Passage, vocabulary: Vocabulary, case: Case) -> bool:
    """Whether the reply, or the reason in its JSON, concludes otherwise in the judge's own words."""
    rivals = [(passage, statement) for statement in contradictions(passage, chosen, vocabulary)]
    if chosen.reason:
        reason = Passage(chosen.reason)
        rivals += [(reason, statement) for statement in conclusions(reason, vocabulary)]
    return chosen.value is not None and any(
        _side(rival, case) not in (None, _side(chosen, case))
        and not _is_in(within.text[rival.start : rival.end], case)
        for within, rival in rivals
    )


def _side(statement: Statement, case: Case) -> float | None:
    """For a pair only the winner, since "A is better" does not contest [[A>>B]]."""
    value = statement.value
    return (value > 0) - (value < 0) if value is not None and case.scale == "pair" else value


def _is_in(words: str, case: Case) -> bool:
    words = words.strip()
    return len(words) > 4 and any(words in text for text in (case.response, case.response_a, case.response_b))


def _none_found(text: str, cause: str) -> Reading:
    if _DECLINES.match(text):
        return Reading(Result(None, text, Null.REFUSED.because("the model declined to answer")))
    return Reading(Result(None, text, Null.UNREADABLE.because(cause)))
