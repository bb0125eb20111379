"""What judges and writers are, what goes into them and what comes out."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from voirdire.embedded_json import encodable
from voirdire.findings import JudgeInfo
from voirdire.llm.calls import Call, FunctionCall, Reply
from voirdire.llm.endpoints import Endpoint
from voirdire.table.case import Case
from voirdire.table.schema import Null


@dataclass(frozen=True)
class Task:
    """One verdict to get. Tasks that differ in `trial` or `repeat` never share a stored call."""

    case: Case
    trial: int = 0
    repeat: str = ""  # names a fresh call on the same text, such as a probe's control


class Ballot(NamedTuple):
    """What each member of a panel gave for one task."""

    panel: str
    members: tuple[str, ...]
    values: tuple[float | None, ...]


@dataclass(frozen=True)
class Result:
    """A judge's verdict on one task, for the case as it was shown.

    `value` is as the table holds it. Where it is None, `error` is a `schema.Null` that says why.
    """

    value: float | None
    rationale: str | None = None
    error: str | None = None
    doubtful: bool = False  # votes or members disagreed, so a cascade passes the case on
    ballots: tuple[Ballot, ...] = field(default=(), compare=False, repr=False)  # of the panels behind it
    confidence: float | None = None  # the judge's chance that its own verdict is right
    score: float | None = None  # the probability of "met", or the number, that a cut-off applies to
    withheld: float | None = None  # the verdict of a judge that abstained
    confidence_error: str | None = None  # why a confidence that was due is missing

    def __post_init__(self) -> None:
        for name in ("rationale", "error"):
            if isinstance(text := getattr(self, name), str) and not text.isascii():
                object.__setattr__(self, name, encodable(text))


@dataclass(frozen=True)
class Prompt:
    """A free request to a writer: chat messages, each a role and its text."""

    messages: tuple[tuple[str, str], ...]
    trial: int = 0
    max_tokens: int | None = None


@dataclass(frozen=True)
class Answer:
    """A writer's text; or None, and a `schema.Null` that says why."""

    text: str | None
    error: str | None = None


NOT_ASKED = Result(None, error=str(Null.NOT_ASKED))


class Calls(Protocol):
    """The run, as a judge sees it. The store, the budget and the transport are behind it."""

    dry_run: bool

    async def ask(self, calls: Sequence[Call]) -> list[Reply]:
        """One reply to each call to a model."""

    async def invoke(self, groups: Sequence[Sequence[FunctionCall]]) -> list[list[Reply]]:
        """One reply to each call of a user's function. A group's first call may answer all of the group."""

    def inline(self, judge: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """Run a free and quick judge on the spot. The results end where the run stops."""

    def note(self, text: str) -> None:
        """Tell the user something, once."""


class Caller(ABC):
    """A judge or a writer."""

    name: str

    @abstractmethod
    def info(self) -> JudgeInfo:
        """How the report describes it."""

    def endpoints(self) -> list[Endpoint]:
        """The models that it calls."""
        return []


class Judge(Caller):
    """Maps tasks to one result each. Use it through `Runner.grade`."""

    values: Mapping[str, str] | None = None  # the run's mapping, under which its answers are read
    cutoff: float | None = None  # its spec's, for where it is asked on a scale and the labels are binary

    @abstractmethod
    async def grade(self, tasks: Sequence[Task], calls: Calls) -> list[Result]: ...

    def check(self, tasks: Sequence[Task]) -> None:
        """Raise the `InputError` that grading these tasks would, without a call."""

    def is_shown(self, task: Task, text: str) -> bool:
        """Whether `text`, a part of the task's response, reaches the judge."""
        return True


class Writer(Caller):
    """Maps prompts to one text each. Use it through `Runner.write`."""

    @abstractmethod
    async def write(self, prompts: Sequence[Prompt], calls: Calls) -> list[Answer]: ...


class LocalJudge(Judge):
    """Set `name` and write `judge`. Each task counts as a call, runs inline and is never stored."""

    @abstractmethod
    def judge(self, task: Task) -> Result: ...

    def info(self) -> JudgeInfo:
        return JudgeInfo(name=self.name, kind="simulated")

    async def grade(self, tasks: Sequence[Task], calls: Calls) -> list[Result]:
        return self.grade_inline(tasks, calls)

    def grade_inline(self, tasks: Sequence[Task], calls: Calls) -> list[Result]:
        results = calls.inline(self.judge, tasks)
        return results + [NOT_ASKED] * (len(tasks) - len(results))


def group_by_response(tasks: Sequence[Task]) -> list[list[int]]:
    """Group the indices of the tasks that share a response, trial and repeat, each criterion at most once."""
    groups: dict[tuple[object, int], list[int]] = {}
    seen: Counter[tuple[object, str]] = Counter()
    for index, task in enumerate(tasks):
        case = task.case
        texts = (case.prompt, case.response, case.response_a, case.response_b, case.reference, case.rubric)
        response = (texts, task.trial, task.repeat)
        # Two systems may give the same text. The second task on a criterion belongs to the second of them.
        groups.setdefault((response, seen[response, case.criterion]), []).append(index)
        seen[response, case.criterion] += 1
    return list(groups.values())
