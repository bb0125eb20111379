"""A writer that reads a long source in parts. Its tools see one text in memory, and nothing else."""

import json
from typing import Any

from voirdire.commands.rubric.briefs import FORM
from voirdire.commands.rubric.drafts import Draft
from voirdire.commands.rubric.replies import fenced, json_values, whole_number
from voirdire.judges.base import Prompt

PART_SIZE = 4000
# Older tool results are taken out of the chat, so that it fits a small context however long the source.
_KEPT_RESULTS = 4
_MOST_HITS = 8
_MOST_OUTLINED = 200
_MOST_SLIPS = 2

_PROTOCOL = f"""Reply with one JSON object and nothing else. To look at the source, use one of:
{{"tool": "read", "part": 2}}
{{"tool": "search", "text": "some words"}}
{{"tool": "outline"}}
To add criteria, reply in this form:
{FORM}
Only the last {_KEPT_RESULTS} results stay in view, so add criteria as you go.
To add some and go on reading, put "criteria" and "tool" in one object.
A reply with criteria and no tool ends the work. So does {{"tool": "finish"}}."""
_LAST_CALL = "No steps are left. Reply now with the criteria that you have not yet given, and no tool."


def parts_of(text: str, size: int = PART_SIZE) -> list[str]:
    """`text` in pieces of at most `size`, cut at paragraphs, lines or words where it has them."""
    parts, start = [], 0
    while len(text) - start > size:
        cuts = (text.rfind(mark, start + size // 2, start + size) for mark in ("\n\n", "\n", ". ", "。", " "))
        end = next((cut + 1 for cut in cuts if cut >= 0), start + size)
        parts.append(text[start:end])
        start = end
    return [*parts, text[start:]]


class Agent:
    """One subject's loop: send `prompt()`, hand the reply to `hear`, and stop once `done`."""

    def __init__(self, draft: Draft, system: str, steps: int) -> None:
        self.draft = draft
        self.done = False
        self._system = system
        self._steps = steps
        self._parts = parts_of(draft.subject.text)
        self._seen: set[int] = set()
        self._turns: list[tuple[str, str]] = []
        self._slips = 0

    def prompt(self) -> Prompt:
        opening = f"Write the rubric for this source. {self._read(1)}\n\n{_PROTOCOL}"
        messages = [("system", self._system), ("user", opening)]
        for age, (reply, result) in zip(range(len(self._turns), 0, -1), self._turns, strict=True):
            messages += [("assistant", reply), ("user", result if age <= _KEPT_RESULTS else "(Out of view.)")]
        left = self._steps - len(self._turns)
        ending = _LAST_CALL if left == 1 else f"You have {left} replies left."
        return Prompt((*messages[:-1], ("user", f"{messages[-1][1]}\n\n{ending}")))

    def hear(self, reply: str) -> None:
        calls = [value for value in json_values(reply) if isinstance(value, dict) and value.get("tool")]
        gave_criteria = self.draft.take(reply)
        self._slips = 0 if calls or gave_criteria else self._slips + 1
        finished = calls[0]["tool"] == "finish" if calls else gave_criteria
        if finished or self._slips == _MOST_SLIPS:
            self.stop()
        elif len(self._turns) + 1 == self._steps:
            self.stop(f"the writer used all {self._steps} steps (see --max-steps)")
        else:
            self._turns.append((reply.strip() or "(empty)", self._run(calls[0]) if calls else _PROTOCOL))

    def stop(self, problem: str | None = None) -> None:
        self.done = True
        self.draft.problem = problem
        notes = [f"it may be unfinished, as {problem}"] if problem else []
        if len(self._seen) < len(self._parts):
            notes.append(f"the writer read {len(self._seen)} of the source's {len(self._parts)} parts")
        self.draft.note = "; ".join(notes)

    def _run(self, call: dict[str, Any]) -> str:
        if call["tool"] == "read":
            part = whole_number(call.get("part"), 1, len(self._parts))
            return self._read(part) if part else f'"part" must be a number from 1 to {len(self._parts)}.'
        if call["tool"] == "search":
            return self._search(" ".join(str(call.get("text") or "").lower().split()))
        if call["tool"] == "outline":
            return self._outline()
        return f"There is no tool {json.dumps(str(call['tool'])[:40])}. Use read, search, outline or finish."

    def _read(self, part: int) -> str:
        self._seen.add(part)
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
