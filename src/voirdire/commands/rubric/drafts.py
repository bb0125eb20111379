"""From a writer's reply to criteria, with what is wrong with them."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from voirdire.commands.rubric.briefs import RULES, Subject
from voirdire.commands.rubric.quotes import Quotable
from voirdire.commands.rubric.replies import json_values, last_list, whole_number, without_thinking
from voirdire.errors import InputError
from voirdire.formats.rubric_lists import rubric_from_list
from voirdire.table.rubric import Criterion

NO_QUOTE = "no_quote"
QUOTE_NOT_FOUND = "quote_not_in_source"

_OUR_WORDS = Quotable(RULES)
_MIDDLE_IMPORTANCE = 3
_LISTED = re.compile(r"(?m)^\s*(?:[-*•]|\d+[.)])\s+\S")
_READS_AS_A_CHECK = re.compile(
    r"(?i)^(?:the |a )?(?:response|answer|reply|submission|output|report|code|summary)\b"
    r"|^(?:does|is|mentions|states|includes|gives|uses|provides|explains|avoids|names|lists|contains)\b|是否"
)


@dataclass
class Draft:
    """What the writer has given for one subject. With no criteria, `problem` says why."""

    subject: Subject
    criteria: list[Criterion] = field(default_factory=list)
    problem: str | None = None
    reply: str = ""
    dropped: Counter[str] = field(default_factory=Counter)
    unweighted: int = 0
    note: str = ""

    def flag(self, criterion: Criterion) -> str | None:
        if not criterion.quote:
            return NO_QUOTE
        return None if self.subject.quotable.holds(criterion.quote) else QUOTE_NOT_FOUND

    def take(self, reply: str) -> bool:
        """Add the criteria of a reply, and say whether it listed any, sound or not."""
        self.reply = reply
        entries = entries_of(reply)
        known = {criterion.text.casefold() for criterion in self.criteria}
        for entry in entries:
            text = _field(entry, "criterion", "text", "description", "requirement", "requirements") or ""
            if len(re.findall(r"\w", text)) < 4 or not re.search(r"\s|[^\x00-\x7f]", text):
                self.dropped["with no statement"] += 1
            elif len(text) > 20 and _OUR_WORDS.holds(text):
                self.dropped["that echo the prompt"] += 1
            elif text.casefold() in known:
                self.dropped["repeated"] += 1
            else:
                known.add(text.casefold())
                self.criteria.append(self._criterion(text, entry))
        return bool(entries)

    def close(self) -> None:
        if self.criteria:
            self.problem = None
        elif self.problem is None:
            self.problem = (
                "no entry is a criterion" if self.dropped else "the reply holds no list of criteria"
            )

    def _criterion(self, text: str, entry: dict[str, Any]) -> Criterion:
        importance = whole_number(entry.get("importance", entry.get("weight")), -5, 5)
        self.unweighted += not importance
        return Criterion(
            text,
            weight=importance or _MIDDLE_IMPORTANCE,
            category=_field(entry, "category"),
            quote=_field(entry, "quote"),
            item=self.subject.item,
        )


def _field(entry: dict[str, Any], *keys: str) -> str | None:
    found = next((entry[key] for key in keys if isinstance(entry.get(key), str)), "")
    text = " ".join(found.encode(errors="replace").decode().split())
    return text if text.strip(".…") else None


def entries_of(reply: str) -> list[dict[str, Any]]:
    """The entries of a reply in JSON, or else of a list whose lines read as checks on a response."""
    listed = last_list(reply, "criteria") or last_list(reply, "rubric")
    listed = listed or [v for v in json_values(reply) if isinstance(v, dict) and "criterion" in v]
    if listed:
        return [
            {str(k).lower(): v for k, v in entry.items()} if isinstance(entry, dict) else {"criterion": entry}
            for entry in listed
        ]
    text = without_thinking(reply)
    try:
        lines = rubric_from_list(text, "reply").criteria if _LISTED.search(text) else ()
    except InputError:
        return []
    # A weak model often does the task instead, and its answer may be a list too.
    if 2 * sum(bool(_READS_AS_A_CHECK.search(line.text)) for line in lines) <= len(lines):
        return []
    return [{"criterion": line.text, "quote": line.quote, "category": line.category} for line in lines]
