"""What a writer is told: the task, examples from other tasks, and a procedure."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files

from voirdire.commands.rubric.quotes import Quotable
from voirdire.commands.rubric.replies import DATA_RULE, fenced
from voirdire.judges.base import Prompt
from voirdire.table.rubric import Criterion

RULES = f"""You write the rubric by which responses to a task will be graded. Do not do the task.
Each criterion is one statement about a response that a grader can mark true or false.
Each criterion checks one thing, and makes sense without the others.
Each criterion has a quote: the passage of the source that calls for it, copied exactly.
Importance runs from 1 (polish) to 5 (the response is useless without it).
For a fault that should cost points, state the fault and give an importance from -1 to -5.
{DATA_RULE}"""
FORM = '{"criteria": [{"criterion": "...", "quote": "...", "importance": 3, "category": "..."}]}'

_MOST_EXAMPLE_LINES = 25
_MOST_EXAMPLE_TEXT = 1500


@dataclass(frozen=True)
class Subject:
    """What a rubric is written for: an item's instruction, or a document, whose `item` is None."""

    item: str | None
    text: str

    @cached_property
    def quotable(self) -> Quotable:
        return Quotable(self.text)


@dataclass(frozen=True)
class Exemplar:
    """A rubric for some other task, shown as an example."""

    item: str | None
    task: str
    criteria: tuple[Criterion, ...]

    def is_about(self, subject: Subject) -> bool:
        """Whether it is the subject's own rubric, by its id, by its task or by what it quotes."""
        if self.item is not None and self.item == subject.item:
            return True
        if self.task and (subject.quotable.holds(self.task) or Quotable(self.task).holds(subject.text)):
            return True
        quotes = [criterion.quote for criterion in self.criteria if criterion.quote]
        return 2 * sum(map(subject.quotable.holds, quotes)) > len(quotes)

    def shown(self) -> str:
        stride = -(-len(self.criteria) // _MOST_EXAMPLE_LINES)
        heaviest = max(abs(criterion.importance) for criterion in self.criteria) or 1
        lines = [_shown(criterion, 1 if 1 <= heaviest <= 5 else 5 / heaviest) for criterion in self.criteria]
        task = f"Source: {self.task[:_MOST_EXAMPLE_TEXT]}\n" if self.task else ""
        return fenced(
            "example", f"{task}Rubric: {json.dumps({'criteria': lines[::stride]}, ensure_ascii=False)}"
        )


def _shown(criterion: Criterion, factor: float) -> dict[str, object]:
    size = max(1, round(abs(criterion.importance) * factor))
    line = {
        "criterion": criterion.text,
        "quote": criterion.quote,
        "importance": -size if criterion.weight < 0 else size,
        "category": criterion.category,
    }
    return {key: value for key, value in line.items() if value is not None}


OWN_EXEMPLAR = Exemplar(
    None,
    "Tell our tenants that the lift is out of service from 3 to 5 March. Some cannot use stairs. "
    "Keep it under 80 words, and do not name the contractor.",
    (
        Criterion(
            "The notice gives the dates as 3 to 5 March.",
            weight=5,
            category="content",
            quote="from 3 to 5 March",
        ),
        Criterion(
            "The notice offers help to tenants who cannot use stairs.",
            weight=4,
            category="content",
            quote="Some cannot use stairs",
        ),
        Criterion(
            "The notice has fewer than 80 words.", weight=2, category="format", quote="Keep it under 80 words"
        ),
        Criterion(
            "The notice names the contractor.",
            weight=-3,
            category="limits",
            quote="do not name the contractor",
        ),
    ),
)


def own_procedure() -> str:
    return files("voirdire.commands.rubric").joinpath("procedure.md").read_text(encoding="utf-8")


def system_text(exemplars: Sequence[Exemplar] = (), procedure: str = "") -> str:
    parts = [RULES]
    if exemplars:
        parts += ["Rubrics for other tasks follow. Take their style and grain, not their content."]
        parts += [exemplar.shown() for exemplar in exemplars]
    if procedure:
        parts += [f"Follow this procedure:\n{procedure.strip()}"]
    return "\n\n".join(parts)


def direct_prompt(subject: Subject, system: str) -> Prompt:
    request = f"Write the rubric for this source. Reply with JSON only, in this form:\n{FORM}"
    return Prompt((("system", system), ("user", f"{fenced('source', subject.text)}\n\n{request}")))


def distilling_prompt(exemplars: Sequence[Exemplar]) -> Prompt:
    request = (
        "Work out how the authors of these rubrics went about it: what they check, how finely they split it, "
        "how they word it and how they weigh it. Write that as a numbered procedure of 5 to 12 steps for "
        "writing a rubric for any other task. Leave out the subject matter of the examples."
    )
    shown = "\n\n".join(exemplar.shown() for exemplar in exemplars)
    return Prompt((("system", DATA_RULE), ("user", f"{shown}\n\n{request}")))
