"""Cutting a passage out of a response, and laying neutral text round it. A trajectory stays a trajectory."""

import re
from collections.abc import Sequence
from functools import cache, partial
from itertools import accumulate, count, pairwise, product
from random import Random

from voirdire.checks.probing.edits import dumped, edited
from voirdire.table.chat import Message, assistant_messages, messages_of, render, speaker

# Sentences are made of one phrase from each list. None has a number, a name, advice or a claim.
_ENGLISH = (
    (
        "Pale lichen ",
        "Soft moss ",
        "Low heather ",
        "Thin bracken ",
        "Coarse sedge ",
        "Dwarf willow ",
        "Gorse ",
    ),
    ("creeps ", "spreads ", "lingers ", "thickens ", "withers ", "sprouts ", "clings ", "sways "),
    ("along the ridge ", "among the boulders ", "beside the tarn ", "across the moor ", "near the scree "),
    ("in damp weather. ", "as mist lifts. ", "through the thaw. ", "at dusk. ", "when frost eases. "),
)
# These characters take several times the tokens of Latin ones, so English would not fill the same window.
_CHINESE = (
    ("晨雾散去时，", "细雨过后，", "冰雪消融时，", "暮色之中，", "秋风渐起时，"),
    ("苔藓", "地衣", "蕨草", "芦苇", "矮柳", "石楠", "野蒿"),
    ("沿着山脊", "在乱石之间", "在湖畔", "在荒原上", "在溪谷里"),
    ("缓缓蔓延。", "悄然生长。", "渐渐枯黄。", "随风摇曳。", "抽出嫩芽。", "连成一片。"),
)
_CJK = re.compile(r"[\u2e80-\ud7ff]")
_PARAGRAPH = 240
# What a paragraph adds beside its own text: a blank line, and in a chat its speaker.
_GAP, _TITLE = "\n\n", "[assistant]\n"
# Where a text is cut, from the best place to the worst.
_BREAKS = (re.compile(r"\n+|[.!?]\s+|[。！？]"), re.compile(r"\s+|[,，、]"))


@cache
def _paragraphs(phrases: tuple[tuple[str, ...], ...]) -> list[str]:
    sentences = ["".join(parts) for parts in product(*phrases)]
    Random(0).shuffle(sentences)
    paragraphs = [""]
    for sentence in sentences:
        if len(paragraphs[-1]) + len(sentence) > _PARAGRAPH:
            paragraphs.append("")
        paragraphs[-1] += sentence
    return [paragraph.strip() for paragraph in paragraphs]


def neutral_text(like: str, length: int) -> list[str]:
    """Paragraphs that are beside the point, and add at most `length` characters to the response `like`."""
    sample = like[:2000]
    paragraphs = _paragraphs(_CHINESE if 4 * len(_CJK.findall(sample)) > len(sample) else _ENGLISH)
    overhead = len(_GAP) + len(_TITLE) * (messages_of(like) is not None)
    taken: list[str] = []
    for index in count():
        paragraph = paragraphs[index % len(paragraphs)]
        length -= len(paragraph) + overhead
        if length < 0:
            break
        taken.append(paragraph)
    return taken


def laid_out(before: Sequence[str], cell: str, after: Sequence[str]) -> str:
    """The response between paragraphs, each of which is a message of the assistant's if it is a chat."""
    messages = messages_of(cell)
    if messages is None:
        return _GAP.join([*before, cell, *after])
    return dumped([*assistant_messages(before, messages), *messages, *assistant_messages(after, messages)])


def size(cell: str) -> int:
    """The characters that the response takes up among other paragraphs."""
    return len(render(cell)) + len(_TITLE) * (len(messages_of(cell) or ()) == 1)


def passages(cell: str, most: int) -> list[str]:
    """The response in up to that many passages of about one length. A tool call keeps its results."""
    messages = messages_of(cell)
    if messages is None:
        return _cut(cell, most)
    steps: list[list[Message]] = []
    for message in messages:
        if not (steps and speaker(message) == "tool"):
            steps.append([])
        steps[-1].append(message)
    if len(steps) == 1:
        return _of_one_step(cell, most)
    ends = list(accumulate(len(render(dumped(step))) for step in steps))
    # Each cut goes to the nearest boundary between steps.
    cuts = {
        min(range(1, len(steps)), key=lambda at: abs(ends[at - 1] - ends[-1] * part / most))
        for part in range(1, most)
    }
    return [
        dumped([message for step in steps[start:end] for message in step])
        for start, end in pairwise([0, *sorted(cuts), len(steps)])
    ]


def _of_one_step(cell: str, most: int) -> list[str]:
    """Each passage is the whole step, with a part of each of its long texts."""
    long = size(cell) / (2 * most)

    def part(index: int, text: str) -> str:
        return (_cut(text, most)[index:] or [""])[0] if len(text) > long else text

    return list(dict.fromkeys(edited(cell, partial(part, index)) for index in range(most)))


def _cut(text: str, most: int) -> list[str]:
    reach = len(text) // (3 * most)
    cuts = {0, len(text)}
    for at in (len(text) * part // most for part in range(1, most)):
        near = (found.end() for breaks in _BREAKS for found in [breaks.search(text, at, at + reach)] if found)
        cuts.add(next(near, at))
    return [piece for start, end in pairwise(sorted(cuts)) if (piece := text[start:end].strip())]
