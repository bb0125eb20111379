"""Cutting a response into parts of a given size: a chat between its messages, and text between sentences."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from voirdire.llm.calls import estimate_tokens
from voirdire.table.case import Case
from voirdire.table.chat import Message, speaker, turns_of

# From the best place to cut to the worst.
_BREAKS = tuple(map(re.compile, (r"\n\s*\n", r"\n|[.!?]\s+|[。！？]", r"\s+")))
_OVERLAP = 1 / 8


@dataclass(frozen=True)
class Passage:
    """A message, or a piece of a message or a text. `first` and `last` count in `unit`s, from 1."""

    unit: str
    first: int
    last: int
    text: str
    message: Message

    @cached_property
    def tokens(self) -> int:
        return estimate_tokens(self.text) + 1


@dataclass(frozen=True)
class Part:
    """The passages that one call is shown, after a heading. `context` is the task's messages."""

    heading: str
    passages: Sequence[Passage]
    context: Sequence[Message] | None

    @cached_property
    def text(self) -> str:
        return "\n\n".join([self.heading, *(passage.text for passage in self.passages)])

    def shown_in(self, case: Case) -> Case:
        """Return the case with this part for its response."""
        if self.context is None:
            return replace(case, response=self.text)
        heading = {"role": "system", "content": self.heading}
        messages = [*self.context, heading, *(passage.message for passage in self.passages)]
        return replace(case, response=self.text, messages=messages)


def located(passages: Sequence[Passage]) -> str:
    """Return where the passages stand in their response, as in "messages 3-5, 9"."""
    spans: list[list[int]] = []
    for first, last in sorted((passage.first, passage.last) for passage in passages):
        if spans and first <= spans[-1][1] + 1:
            spans[-1][1] = max(spans[-1][1], last)
        else:
            spans.append([first, last])
    plural = "s" * (spans[0][0] != spans[-1][1])
    return f"{passages[0].unit}{plural} " + ", ".join(f"{a}" if a == b else f"{a}-{b}" for a, b in spans)


def cut_response(case: Case, size: int) -> list[Part]:
    """Return parts that hold all of the response between them, each with at most `size` tokens of it."""
    context: list[Message] | None
    if messages := _messages(case):
        context, groups = case.messages[: -len(messages)], _packed(messages, size)
    else:
        context = case.messages[:-1] if case.messages else None
        groups = [
            [_piece("character", start + 1, end, case.response[start:end], "assistant")]
            for start, end in _spans(case.response, size)
        ]
    return [
        Part(f"[Part {number} of {len(groups)} of a long response: {located(group)}]", group, context)
        for number, group in enumerate(groups, 1)
    ]


def _piece(unit: str, first: int, last: int, text: str, role: str) -> Passage:
    return Passage(unit, first, last, text, {"role": role, "content": text})


def _messages(case: Case) -> list[Passage]:
    """Return the last of the case's messages, which make up its response. Plain text has none."""
    turns = turns_of(json.dumps(case.messages, default=str)) or []
    texts: list[str] = []
    end = len(case.response)
    for turn in reversed(turns):
        texts.append(f"[{turn.title}]\n{turn.text}".rstrip("\n"))
        if not case.response.endswith(texts[-1], 0, end):
            break
        if end == len(texts[-1]):
            own = zip(reversed(texts), case.messages[-len(texts) :], strict=True)
            return [Passage("message", n, n, text, message) for n, (text, message) in enumerate(own, 1)]
        end -= len(texts[-1]) + len("\n\n")
    return []


def _packed(messages: Sequence[Passage], size: int) -> list[list[Passage]]:
    steps: list[list[Passage]] = []
    for message in messages:
        if steps and (speaker(message.message) == "tool" or _is_bare_call(steps[-1][-1])):
            steps[-1].append(message)
        else:
            steps.append([message])
    groups: list[list[Passage]] = [[]]
    for step in steps:
        for unit in [step] if _tokens(step) <= size else _cut_step(step, size):
            new = [passage for passage in unit if not any(passage is held for held in groups[-1])]
            if _tokens(groups[-1]) + _tokens(new) <= size:
                groups[-1] += new
            else:
                groups.append(list(unit))
    return [group for group in groups if group]


def _is_bare_call(passage: Passage) -> bool:
    """Whether it is a call in OpenAI's Responses API, where calls made together are separate messages."""
    return str(passage.message.get("type")).endswith("_call")


def _tokens(passages: Sequence[Passage]) -> int:
    return sum(passage.tokens for passage in passages)


def _cut_step(step: Sequence[Passage], size: int) -> Iterator[list[Passage]]:
    """Cut a message and its tool results, which are too long together. The call goes with each result."""
    calls = [passage for passage in step if speaker(passage.message) != "tool"]
    if _tokens(calls) > size // 3:
        yield from ([piece] for call in calls for piece in _cut_message(call, size))
        # A message's calls stand at its end.
        calls = _cut_message(calls[-1], size // 3)[-1:]
    elif len(calls) == len(step):
        yield calls
    for result in step:
        if speaker(result.message) == "tool":
            yield from ([*calls, piece] for piece in _cut_message(result, size - _tokens(calls)))


def _cut_message(passage: Passage, size: int) -> list[Passage]:
    if passage.tokens <= size:
        return [passage]
    role = speaker(passage.message)
    title = f"[{role[:20]}, continued]\n"
    return [
        _piece(passage.unit, passage.first, passage.last, title * bool(start) + passage.text[start:end], role)
        for start, end in _spans(passage.text, size - estimate_tokens(title) - 1)
    ]


def _spans(text: str, size: int) -> Iterator[tuple[int, int]]:
    """Cover `text` with spans of at most `size` tokens. They overlap, so that a cut hides no sentence."""
    start = 0
    while True:
        end = min(len(text), start + 6 * max(size, 1))
        while end > start + 1 and (tokens := estimate_tokens(text[start:end])) > size:
            end = start + max(1, int((end - start) * 0.98 * size / tokens))
        if end == len(text):
            yield start, end
            return
        end = max(_breaks(text, end - (end - start) // 4, end, _BREAKS), default=end)
        yield start, end
        earliest = end - int((end - start) * _OVERLAP)
        start = min(_breaks(text, earliest, end - 2, _BREAKS[1:]), default=earliest)


def _breaks(text: str, start: int, end: int, kinds: Sequence[re.Pattern[str]]) -> list[int]:
    """Return the places of the best kind of break that the stretch has."""
    found = ([match.end() for match in kind.finditer(text, start, end)] for kind in kinds)
    return next(filter(None, found), [])
