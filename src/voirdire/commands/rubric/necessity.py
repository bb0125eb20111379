"""A model's view of whether the task calls for each criterion, and of how narrowly it is put."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from voirdire.commands.rubric.faults import Fault
from voirdire.commands.rubric.matching import numbered
from voirdire.commands.rubric.replies import DATA_RULE, fenced, last_list, whole_number
from voirdire.judges.base import Answer, Prompt
from voirdire.table.rubric import Criterion, Rubric

_BLOCK = 20
_LOW, _HIGH = 2, 4
_RULES = f"""You review the criteria that will grade responses to a task. Rate each from 1 to 5, twice.
Necessity: 1 if the task gives no ground for it, 5 if the task cannot be done without it.
Rigidity: 1 if any valid response could meet it, 5 if it demands one of many valid wordings or methods.
Where rigidity is 4 or 5, also give a rewrite that accepts every valid response.
{DATA_RULE}"""
_REQUEST = (
    "Reply with JSON only, with one entry for each criterion, in this form:\n"
    '{"ratings": [{"number": NUMBER, "necessity": NUMBER, "rigidity": NUMBER, "rewrite": "..."}]}'
)


@dataclass(frozen=True)
class Rating:
    criterion: Criterion
    necessity: int
    rigidity: int
    rewrite: str

    def faults(self) -> Iterator[Fault]:
        rated = f"The writer rates its necessity {self.necessity} and its rigidity {self.rigidity}, out of 5."
        if self.necessity <= _LOW:
            yield Fault("unnecessary", self.criterion, rated, "Remove it, or add the demand to the task.")
        # A narrow criterion is right where the task itself is that narrow.
        if self.rigidity >= _HIGH and self.necessity < _HIGH:
            rewrite = self.rewrite or "State the goal, and give the present wording as one way to reach it."
            yield Fault("rigid", self.criterion, rated, rewrite)


def rate_criteria(
    rubric: Rubric, tasks: Mapping[str | None, str], ask: Callable[[Sequence[Prompt]], list[Answer]]
) -> list[Rating]:
    """The usable ratings. Each criterion is rated against its item's task, else against the shared one."""
    blocks, prompts = [], []
    for item in [None, *rubric.items]:
        lines = [line for line in rubric.for_item(item) if line.item == item]
        task = tasks.get(item) or tasks.get(None)
        for start in range(0, len(lines) if task else 0, _BLOCK):
            blocks.append(lines[start : start + _BLOCK])
            shown = f"{fenced('task', task or '')}\n\n{fenced('criteria', numbered(blocks[-1]))}"
            prompts.append(Prompt((("system", _RULES), ("user", f"{shown}\n\n{_REQUEST}"))))
    return [
        rating for block, answer in zip(blocks, ask(prompts), strict=True) for rating in _read(block, answer)
    ]


def _read(block: Sequence[Criterion], answer: Answer) -> list[Rating]:
    found: dict[int, Rating] = {}
    for entry in [] if answer.error else last_list(answer.text or "", "ratings") or []:
        if not isinstance(entry, dict):
            continue
        number = whole_number(entry.get("number"), 1, len(block))
        necessity, rigidity = (whole_number(entry.get(key), 1, 5) for key in ("necessity", "rigidity"))
        if number and necessity and rigidity:
            rewrite = str(entry.get("rewrite") or "").encode(errors="replace").decode()
            found[number] = Rating(
                block[number - 1], necessity, rigidity, rewrite if rewrite.strip(". ") else ""
            )
    return list(found.values())
