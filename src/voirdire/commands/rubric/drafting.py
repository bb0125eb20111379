"""Drafting rubrics with a writer: its prompts, the reading of its replies, and the agent loop.

Each setting adds to the one before: one direct call, example rubrics, an agent that reads the source in
parts, and a written procedure.
"""

import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.resources import files
from itertools import islice
from typing import Any

from voirdire.commands.rubric.replies import DATA_RULE, Ask, fenced, last_list, whole_number, writer_prompt
from voirdire.embedded_json import json_values
from voirdire.errors import InputError
from voirdire.formats.rubrics.markdown import rubric_from_list
from voirdire.judges.base import Answer, Prompt
from voirdire.spelling import option
from voirdire.table.rubric import Criterion
from voirdire.table.schema import Null

# PDFs and models change spaces, hyphens, quotation marks and emphasis. A number's point and sign count.
_IGNORED = re.compile(r"(?<!\d)[.,]|[.,](?!\d)|-(?!\d)|(?<=\w)-|[^\w.,<>=%≤≥+-]|_")
_GAP = re.compile(r"\[?(?:\.{3,}|…)\]?")
# Anything shorter is found in any text. A Chinese character holds about three letters' worth.
_FEWEST_BYTES = 4


def _normalized(text: str) -> str:
    return _IGNORED.sub("", unicodedata.normalize("NFKC", text).casefold().replace("−", "-"))


class QuoteIndex:
    """Finds quotes in a text, whatever their case, spacing and punctuation."""

    def __init__(self, text: str) -> None:
        self._text = _normalized(text)

    def contains(self, quote: str) -> bool:
        """Whether the text has the quote's words in order. An ellipsis may skip some."""
        pieces = [piece for piece in map(_normalized, _GAP.split(quote)) if piece]
        position = 0
        for piece in pieces:
            found = self._text.find(piece, position)
            if found < 0:
                return False
            position = found + len(piece)
        return any(len(piece.encode()) >= _FEWEST_BYTES for piece in pieces)


_RULES = f"""You write the rubric by which responses to a task will be graded. Do not do the task.
Each criterion is one statement about a response that a grader can mark true or false.
Each criterion checks one thing, and makes sense without the others.
Each criterion has a quote: the passage of the source that calls for it, copied exactly.
Importance runs from 1 (polish) to 5 (the response is useless without it).
For a fault that should cost points, state the fault and give an importance from -1 to -5.
{DATA_RULE}"""
REPLY_FORMAT = '{"criteria": [{"criterion": "...", "quote": "...", "importance": 3, "category": "..."}]}'
_REQUEST = f"Write the rubric for this source. Reply with JSON only, in this form:\n{REPLY_FORMAT}"

_MOST_EXAMPLE_LINES = 25
_MOST_EXAMPLE_TEXT = 1500


@dataclass(frozen=True)
class SourceText:
    """What a rubric is written for: an item's instruction, or a document, whose `item` is None."""

    item: str | None
    text: str

    @cached_property
    def quote_index(self) -> QuoteIndex:
        return QuoteIndex(self.text)


@dataclass(frozen=True)
class ExampleRubric:
    """A rubric for some other task, shown as an example."""

    item: str | None
    task: str
    criteria: tuple[Criterion, ...]

    def belongs_to(self, source: SourceText) -> bool:
        """Whether it is the source's own rubric, by its id, by its task or by what it quotes."""
        if self.item is not None and self.item == source.item:
            return True
        if self.task and (
            source.quote_index.contains(self.task) or QuoteIndex(self.task).contains(source.text)
        ):
            return True
        quotes = [criterion.quote for criterion in self.criteria if criterion.quote]
        return 2 * sum(map(source.quote_index.contains, quotes)) > len(quotes)

    def render(self) -> str:
        shown = self.criteria[:: math.ceil(len(self.criteria) / _MOST_EXAMPLE_LINES)]
        heaviest = max(abs(criterion.importance) for criterion in self.criteria) or 1
        lines = [_example_entry(criterion, 1 if 1 <= heaviest <= 5 else 5 / heaviest) for criterion in shown]
        task = f"Source: {self.task[:_MOST_EXAMPLE_TEXT]}\n" if self.task else ""
        return fenced("example", f"{task}Rubric: {json.dumps({'criteria': lines}, ensure_ascii=False)}")


def _example_entry(criterion: Criterion, factor: float) -> dict[str, object]:
    size = max(1, round(abs(criterion.importance) * factor))
    line = {
        "criterion": criterion.text,
        "quote": criterion.quote,
        "importance": -size if criterion.weight < 0 else size,
        "category": criterion.category,
    }
    return {key: value for key, value in line.items() if value is not None}


_BUILT_IN_EXAMPLE = ExampleRubric(
    None,
    "Tell our tenants that the lift is out of service from 3 to 5 March. Some cannot use stairs. "
    "Keep it under 80 words, and do not name the contractor.",
    tuple(
        Criterion(text, weight=weight, category=category, quote=quote)
        for text, weight, category, quote in (
            ("The notice gives the dates as 3 to 5 March.", 5, "content", "from 3 to 5 March"),
            (
                "The notice offers help to tenants who cannot use stairs.",
                4,
                "content",
                "Some cannot use stairs",
            ),
            ("The notice has fewer than 80 words.", 2, "format", "Keep it under 80 words"),
            ("The notice names the contractor.", -3, "limits", "do not name the contractor"),
        )
    ),
)


@cache
def built_in_procedure() -> str:
    return files("voirdire.commands.rubric").joinpath("procedure.md").read_text(encoding="utf-8")


def _distilling_prompt(examples: Sequence[ExampleRubric]) -> Prompt:
    request = (
        "Work out how the authors of these rubrics went about it: what they check, how finely they split it, "
        "how they word it and how they weigh it. Write that as a numbered procedure of 5 to 12 steps for "
        "writing a rubric for any other task. Leave out the subject matter of the examples."
    )
    return writer_prompt(DATA_RULE, *(example.render() for example in examples), request)


NO_QUOTE = "no_quote"
QUOTE_NOT_FOUND = "quote_not_in_source"

_RULES_INDEX = QuoteIndex(_RULES)
_MIDDLE_IMPORTANCE = 3
_LISTED = re.compile(r"(?m)^\s*(?:[-*•]|\d+[.)])\s+\S")
_READS_AS_A_CHECK = re.compile(
    r"(?i)^(?:the |a )?(?:response|answer|reply|submission|output|report|code|summary)\b"
    r"|^(?:does|is|mentions|states|includes|gives|uses|provides|explains|avoids|names|lists|contains)\b|是否"
)


@dataclass
class Draft:
    """The criteria that the writer has given for one source.

    With no criteria, `problem` says why. `dropped` counts the unusable entries by cause, `unweighted` the
    criteria that came with no importance, and `note` says how an agent's work may be incomplete.
    """

    source: SourceText
    criteria: list[Criterion] = field(default_factory=list)
    problem: str | None = None
    reply: str = ""
    dropped: Counter[str] = field(default_factory=Counter)
    unweighted: int = 0
    note: str = ""
    distilled_procedure: str = ""

    def flag(self, criterion: Criterion) -> str | None:
        """Return what is wrong with a criterion's quote, if anything."""
        if not criterion.quote:
            return NO_QUOTE
        return None if self.source.quote_index.contains(criterion.quote) else QUOTE_NOT_FOUND

    def add_reply(self, reply: str) -> bool:
        """Add the criteria of a reply, and say whether it listed any, sound or not."""
        self.reply = reply
        entries = _parse_entries(reply)
        known = {criterion.text.casefold() for criterion in self.criteria}
        for entry in entries:
            text = _text_field(entry, "criterion", "text", "description", "requirement", "requirements") or ""
            if len(re.findall(r"\w", text)) < 4 or not re.search(r"\s|[^\x00-\x7f]", text):
                self.dropped["with no statement"] += 1
            elif len(text) > 20 and _RULES_INDEX.contains(text):
                self.dropped["that echo the prompt"] += 1
            elif text.casefold() in known:
                self.dropped["repeated"] += 1
            else:
                known.add(text.casefold())
                self.criteria.append(self._criterion(text, entry))
        return bool(entries)

    def _criterion(self, text: str, entry: dict[str, Any]) -> Criterion:
        importance = whole_number(entry.get("importance", entry.get("weight")), -5, 5)
        self.unweighted += not importance
        return Criterion(
            text,
            weight=importance or _MIDDLE_IMPORTANCE,
            category=_text_field(entry, "category"),
            quote=_text_field(entry, "quote"),
            item=self.source.item,
        )


def _text_field(entry: dict[str, Any], *keys: str) -> str | None:
    found = next((entry[key] for key in keys if isinstance(entry.get(key), str)), "")
    text = " ".join(found.encode(errors="replace").decode().split())
    return text if text.strip(".…") else None


def _parse_entries(reply: str) -> list[dict[str, Any]]:
    """The entries of a reply in JSON, or else of a list whose lines read as checks on a response."""
    listed = last_list(reply, "criteria") or last_list(reply, "rubric")
    listed = listed or [v for v in json_values(reply) if isinstance(v, dict) and "criterion" in v]
    if listed:
        return [
            {str(k).lower(): v for k, v in entry.items()} if isinstance(entry, dict) else {"criterion": entry}
            for entry in listed
        ]
    try:
        lines = rubric_from_list(reply, "reply").criteria if _LISTED.search(reply) else ()
    except InputError:
        return []
    # A weak model often does the task instead, and its answer may be a list too.
    if 2 * sum(bool(_READS_AS_A_CHECK.search(line.text)) for line in lines) <= len(lines):
        return []
    return [{"criterion": line.text, "quote": line.quote, "category": line.category} for line in lines]


PART_SIZE = 4000
# Older tool results are taken out of the chat, so that it fits a small context however long the source.
_KEPT_RESULTS = 4
_MOST_HITS = 8
_MOST_OUTLINED = 200
_MOST_INVALID_REPLIES = 2

_AGENT_INSTRUCTIONS = f"""Reply with one JSON object and nothing else. To look at the source, use one of:
{{"tool": "read", "part": 2}}
{{"tool": "search", "text": "some words"}}
{{"tool": "outline"}}
To add criteria, reply in this form:
{REPLY_FORMAT}
Only the last {_KEPT_RESULTS} results stay in view, so add criteria as you go.
To add some and go on reading, put "criteria" and "tool" in one object.
A reply with criteria and no tool ends the work. So does {{"tool": "finish"}}."""
_LAST_CALL = "No steps are left. Reply now with the criteria that you have not yet given, and no tool."


def split_into_parts(text: str) -> list[str]:
    """`text` in pieces of at most `PART_SIZE`, cut at paragraphs, lines or words where it has them."""
    parts, start = [], 0
    while (limit := start + PART_SIZE) < len(text):
        cuts = (text.rfind(gap, start + PART_SIZE // 2, limit) for gap in ("\n\n", "\n", ". ", "。", " "))
        end = next((cut + 1 for cut in cuts if cut >= 0), limit)
        parts.append(text[start:end])
        start = end
    return [*parts, text[start:]]


class Agent:
    """A writer that reads one long source in parts. Its tools see that text in memory, and nothing else.

    Send `prompt()`, pass the answer to `observe`, and repeat until `done`.
    """

    def __init__(self, draft: Draft, system: str, steps: int) -> None:
        self.draft = draft
        self.done = False
        self._system = system
        self._steps = steps
        self._parts = split_into_parts(draft.source.text)
        self._parts_read: set[int] = set()
        self._turns: list[tuple[str, str]] = []
        self._invalid_replies = 0

    def prompt(self) -> Prompt:
        opening = f"Write the rubric for this source. {self._read(1)}\n\n{_AGENT_INSTRUCTIONS}"
        messages = [("system", self._system), ("user", opening)]
        for age, (reply, result) in zip(range(len(self._turns), 0, -1), self._turns, strict=True):
            messages += [("assistant", reply), ("user", result if age <= _KEPT_RESULTS else "(Out of view.)")]
        left = self._steps - len(self._turns)
        ending = _LAST_CALL if left == 1 else f"You have {left} replies left."
        return Prompt((*messages[:-1], ("user", f"{messages[-1][1]}\n\n{ending}")))

    def observe(self, answer: Answer) -> None:
        if problem := _problem(answer):
            self._stop(problem)
            return
        reply = answer.text or ""
        calls = [value for value in json_values(reply) if isinstance(value, dict) and value.get("tool")]
        gave_criteria = self.draft.add_reply(reply)
        self._invalid_replies = 0 if calls or gave_criteria else self._invalid_replies + 1
        finished = calls[0]["tool"] == "finish" if calls else gave_criteria
        if finished or self._invalid_replies == _MOST_INVALID_REPLIES:
            self._stop()
        elif len(self._turns) + 1 == self._steps:
            self._stop(f"the writer used all {self._steps} steps (see {option('max_steps')})")
        else:
            result = self._run_tool(calls[0]) if calls else _AGENT_INSTRUCTIONS
            self._turns.append((reply.strip() or "(empty)", result))

    def _stop(self, problem: str | None = None) -> None:
        self.done = True
        self.draft.problem = problem
        notes = [f"it may be unfinished, as {problem}"] if problem else []
        if len(self._parts_read) < len(self._parts):
            notes.append(f"the writer read {len(self._parts_read)} of the source's {len(self._parts)} parts")
        self.draft.note = "; ".join(notes)

    def _run_tool(self, call: dict[str, Any]) -> str:
        if call["tool"] == "read":
            part = whole_number(call.get("part"), 1, len(self._parts))
            return self._read(part) if part else f'"part" must be a number from 1 to {len(self._parts)}.'
        if call["tool"] == "search":
            return self._search(" ".join(str(call.get("text") or "").lower().split()))
        if call["tool"] == "outline":
            return self._outline()
        return f"There is no tool {json.dumps(str(call['tool'])[:40])}. Use read, search, outline or finish."

    def _read(self, part: int) -> str:
        self._parts_read.add(part)
        return f"Part {part} of {len(self._parts)}:\n{fenced('source', self._parts[part - 1])}"

    def _search(self, words: str) -> str:
        hits = []
        for number, part in enumerate(self._parts, 1):
            flat = " ".join(part.split())
            if words and (at := flat.lower().find(words)) >= 0:
                hits.append(f"part {number}: {flat[max(0, at - 120) : at + 200]}")
        if not hits:
            return 'Nothing found. Give a few exact words as "text".'
        return f"Parts that hold it: {len(hits)}.\n" + fenced("source", "\n".join(hits[:_MOST_HITS]))

    def _outline(self) -> str:
        lines = []
        for number, part in list(enumerate(self._parts, 1))[:: -(-len(self._parts) // _MOST_OUTLINED)]:
            headings = [line.strip("# ") for line in part.splitlines() if line.startswith("#")]
            lines.append(f"part {number}: {('; '.join(headings) or ' '.join(part.split()))[:100]}")
        return fenced("source", "\n".join(lines))


SETTINGS = ("direct", "examples", "agent", "procedure")
_EXAMPLES_SHOWN = 2
_EXAMPLES_DISTILLED = 4


@dataclass(frozen=True)
class Drafter:
    """Drafts rubrics in one of the `SETTINGS`.

    `examples` are in order of preference, and `procedure` is the text of the user's own.
    """

    ask: Ask
    setting: str
    examples: Sequence[ExampleRubric]
    procedure: str | None

    def includes(self, setting: str) -> bool:
        return SETTINGS.index(self.setting) >= SETTINGS.index(setting)

    def draft(self, drafts: Sequence[Draft], max_steps: int) -> None:
        """Fill in each draft that has not failed already."""
        started = [(draft, self._system_prompt(draft)) for draft in drafts if draft.problem is None]
        if self.includes("agent"):
            agents = [Agent(draft, system, max_steps) for draft, system in started]
            while agents := [agent for agent in agents if not agent.done]:
                for agent, answer in zip(agents, self.ask([each.prompt() for each in agents]), strict=True):
                    agent.observe(answer)
        else:
            asked = [
                writer_prompt(system, fenced("source", d.source.text), _REQUEST) for d, system in started
            ]
            for (draft, _), answer in zip(started, self.ask(asked), strict=True):
                draft.problem = _problem(answer)
                if draft.problem is None:
                    draft.add_reply(answer.text or "")
        for draft in drafts:
            why = "no entry is a criterion" if draft.dropped else "the reply holds no list of criteria"
            draft.problem = None if draft.criteria else draft.problem or why

    def distil(self, drafts: Sequence[Draft]) -> None:
        """Have the writer draw a procedure for each draft from the examples."""
        # Most sources share one set of examples. A source that is among them gets a procedure of its own.
        sets = [self._examples_for(draft.source, _EXAMPLES_DISTILLED) for draft in drafts]
        distinct = list(dict.fromkeys(filter(None, sets)))
        answers = dict(zip(distinct, self.ask(list(map(_distilling_prompt, distinct))), strict=True))
        for draft, examples in zip(drafts, sets, strict=True):
            answer = answers.get(examples, Answer(None, "every example is of this same item"))
            text = answer.text or ""
            if problem := _problem(answer):
                draft.problem = problem
            elif len(re.findall(r"(?m)^\W*(?:[Ss]tep )?\d+\W|^\s*[-*] ", text)) < 2:
                draft.problem, draft.reply = "the distilled procedure is not a list of steps", text
            else:
                draft.distilled_procedure = text

    def _examples_for(self, source: SourceText, most: int) -> tuple[ExampleRubric, ...]:
        return tuple(islice((each for each in self.examples if not each.belongs_to(source)), most))

    def _system_prompt(self, draft: Draft) -> str:
        parts = [_RULES]
        if self.includes("examples"):
            examples = self._examples_for(draft.source, _EXAMPLES_SHOWN) or [_BUILT_IN_EXAMPLE]
            parts += ["Rubrics for other tasks follow. Take their style and grain, not their content."]
            parts += [example.render() for example in examples]
        if self.includes("procedure"):
            procedure = draft.distilled_procedure or self.procedure or built_in_procedure()
            parts += [f"Follow this procedure:\n{procedure.strip()}"]
        return "\n\n".join(parts)


def _problem(answer: Answer) -> str | None:
    return (answer.error or str(Null.MISSING)) if answer.text is None or answer.error else None
