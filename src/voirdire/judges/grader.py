"""`Grader`: the judge that was audited, for use in a program."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Self, TypeAlias

from voirdire.errors import InputError
from voirdire.findings import Usage
from voirdire.formats import read_rubric
from voirdire.judges.base import Judge, Result
from voirdire.judges.grades import Grade, grades_of, stop_reason
from voirdire.judges.reward import AsyncRewardFunction, OnFailure, RewardFunction
from voirdire.judges.schema import JudgeSpec
from voirdire.judges.service import JudgeService
from voirdire.judges.submission import Submission, SubmissionReader, tasks_of
from voirdire.options import CallOptions, ReadOptions, keywords
from voirdire.table.case import Case
from voirdire.table.cells import without_padding

# Text, or chat messages.
Text: TypeAlias = str | Mapping[str, Any] | Sequence[Mapping[str, Any]]


class Grader:
    """Grades responses with the prompts, the reading of replies and the scoring of an audit.

    Make one and keep it: all threads and event loops can share it, with its connections and its budget. A
    failed call raises nothing, and gives a `Grade` with no score. Bad input raises `InputError`.

    A copy, made by pickling or by a fork, starts from the usage so far and then counts by itself. So each
    worker may spend all that was left of the budget.

    Args:
        judge: A model's name, a TOML file, "file.py:function", a `JudgeSpec`, a function of one `Case`, or
            the `best_judge` of `tune`.
        rubric: Criteria for the responses that bring none: a file, a `Rubric`, a frame, or a list of strings
            or dicts. Without any, a response is graded as a whole.
        scale: A range such as "1-5", for the criteria that state none. The default is binary.
        columns: Our names for the columns of rows and datasets, mapped to yours: {"reference": "solution"}.
        values: The judge's spellings of verdicts, mapped to ours or to None.
        max_calls: The most calls in the grader's life. `max_cost` is the same in US dollars.
        store: Where calls are kept. The default is that of `audit`, and None keeps nothing.

    The other arguments are those of `audit`.

    Attributes:
        stopped: Why the latest grading was cut short, as by a spent budget or a refused key; otherwise None.
            The next one tries again.

    Example:
        >>> grader = Grader("judge.toml", rubric=["Gives a date.", {"criterion": "Is rude.", "weight": -2}])
        >>> grader.grade("It ships on Friday.", prompt="When?").score
        1.0
    """

    def __init__(
        self,
        judge: str | PathLike[str] | JudgeSpec | Judge | Callable[[Case], Any],
        rubric: Any = None,
        *,
        scale: str | None = None,
        columns: Mapping[str, str] | None = None,
        values: Mapping[Any, Any] | None = None,
        base_url: str | None = None,
        concurrency: int = CallOptions.concurrency,
        max_calls: int | None = None,
        max_cost: float | None = None,
        timeout: float = CallOptions.timeout,
        dry_run: bool = False,
        store: str | PathLike[str] | None = CallOptions.store,
        executor: str = CallOptions.executor,
        progress: bool = False,
    ) -> None:
        given = dict(locals())
        if isinstance(judge, list | tuple):
            raise InputError("a grader has one judge. For a panel, give JudgeSpec(members=[...]).")
        reading = ReadOptions(**{name: given[name] for name in ("scale", "columns", "values")})
        calling = CallOptions(**{name: given[name] for name in (*keywords(CallOptions), "progress")})
        criteria = None if rubric is None else read_rubric(rubric)
        self._reader = SubmissionReader(criteria, reading.scale, reading.columns)
        self._service = JudgeService(judge, calling, reading.values)
        self._service.open()
        self.stopped: str | None = None

    def __repr__(self) -> str:
        return f"<voirdire.Grader: {self._service.judge.name}, {self.usage.calls:,} calls>"

    @property
    def usage(self) -> Usage:
        """The calls, tokens and cost so far."""
        return self._service.usage

    @property
    def planned(self) -> Usage:
        """With `dry_run`, an estimate of what would have been sent."""
        return self._service.open().planned

    def grade(self, response: Text | None = None, prompt: Text | None = None, **columns: Any) -> Grade:
        """Grade one response, or one pair. It blocks, and works inside a running event loop.

        Args:
            response: Text, or chat messages.
            prompt: The task, in the same forms.
            **columns: `reference`; `rubric`, in place of the grader's; `item`, where the grader's rubric has
                criteria for each; `response_a` and `response_b` for a pair, which is asked in both orders;
                `messages` for a whole chat. Any others reach templates and `Case.extra`, as text.

        Example:
            >>> grader.grade(prompt="When?", response_a="On Friday.", response_b="Soon.").verdicts
            {'Gives a date.': 'a', 'Is rude.': 'tie'}
        """
        submissions = [self._reader.read(_given(response=response, prompt=prompt, **columns))]
        return self._grades(submissions, self._service.grade(tasks_of(submissions)))[0]

    async def agrade(self, response: Text | None = None, prompt: Text | None = None, **columns: Any) -> Grade:
        """`grade`, to be awaited. Cancelling it gives up its calls."""
        submissions = [self._reader.read(_given(response=response, prompt=prompt, **columns))]
        return self._grades(submissions, await self._service.agrade(tasks_of(submissions)))[0]

    def grade_many(
        self, responses: Iterable[Any], prompts: Iterable[Text] | None = None, **columns: Any
    ) -> list[Grade]:
        """Grade several at once, and return their grades in order.

        Args:
            responses: Responses; dicts of the arguments of `grade`; or a polars or pandas frame of those.
            prompts: A prompt for each.
            **columns: Arguments of `grade` that all of them share.

        Example:
            >>> grader.grade_many(["On Friday.", "Soon."], prompt="When?")
            >>> grader.grade_many([{"prompt": "When?", "response": "Soon.", "reference": "On Friday."}])
        """
        submissions = self._reader.read_all(_rows(responses, prompts, columns), "row")
        return self._grades(submissions, self._service.grade(tasks_of(submissions)))

    async def agrade_many(
        self, responses: Iterable[Any], prompts: Iterable[Text] | None = None, **columns: Any
    ) -> list[Grade]:
        """`grade_many`, to be awaited."""
        submissions = self._reader.read_all(_rows(responses, prompts, columns), "row")
        return self._grades(submissions, await self._service.agrade(tasks_of(submissions)))

    def reward_function(
        self,
        *,
        on_failure: OnFailure = "mean",
        max_failure_rate: float = 0.5,
        log: str | PathLike[str] | None = None,
        name: str = "voirdire",
    ) -> RewardFunction:
        """Return a reward for TRL: `reward(prompts=..., completions=..., **columns) -> list[float]`.

        The dataset's columns are read as `grade` reads its arguments, so each row can bring its `rubric` and
        `reference`. The reward never returns None. It raises `GradingError` once the budget is spent or the
        judge mostly fails, and counts in its attributes `rollouts` and `failures`.

        Args:
            on_failure: What a rollout with no score gets: the "mean" of the others with its prompt, so that
                it earns no advantage; a number; or "raise".
            max_failure_rate: Raise when more than this share of the last 100 rollouts, and at least 10 of
                them, got no score.
            log: A .jsonl file to which each rollout's verdicts and training step are added, for `audit`.
            name: Its name in the trainer's metrics.

        Example:
            >>> GRPOTrainer(model, reward_funcs=grader.reward_function(log="rollouts.jsonl"), ...)
        """
        return RewardFunction(self._service, self._reader, on_failure, max_failure_rate, log, name)

    def areward_function(
        self,
        *,
        on_failure: OnFailure = "mean",
        max_failure_rate: float = 0.5,
        log: str | PathLike[str] | None = None,
        name: str = "voirdire",
    ) -> AsyncRewardFunction:
        """`reward_function` as a coroutine function, which TRL runs beside its other async rewards."""
        return AsyncRewardFunction(self._service, self._reader, on_failure, max_failure_rate, log, name)

    def close(self) -> None:
        """End its calls, connections and threads. A later call opens new ones, under the same budget."""
        self._service.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    def _grades(self, submissions: Sequence[Submission], results: Sequence[Result]) -> list[Grade]:
        self.stopped = stop_reason(results)
        return grades_of(submissions, results)


def _given(**arguments: Any) -> dict[str, Any]:
    """The arguments without those of ours that were left at None. A template may still name the others."""
    ours = ("response", "prompt", "rubric")
    return {name: value for name, value in arguments.items() if value is not None or name not in ours}


def _rows(responses: Any, prompts: Any, shared: Mapping[str, Any]) -> list[dict[str, Any]]:
    if isinstance(responses, str | Mapping) or isinstance(prompts, str):
        raise InputError("grade_many takes a list of responses, and either a list of prompts or one prompt.")
    if "references" in shared:
        raise InputError('for a reference each, give dicts such as {"response": "...", "reference": "..."}.')
    if hasattr(responses, "iter_rows"):
        rows = responses.iter_rows(named=True)
        responses = ({name: without_padding(cell) for name, cell in row.items()} for row in rows)
    elif hasattr(responses, "columns"):
        responses = responses.to_dict("records")
    rows = [
        _given(**shared)
        | (dict(each) if isinstance(each, Mapping) and "role" not in each else {"response": each})
        for each in responses
    ]
    if prompts is None:
        return rows
    if len(prompts := list(prompts)) != len(rows):
        raise InputError(
            f"there are {len(prompts):,} prompts for {len(rows):,} responses. Give one for each."
        )
    return [row | {"prompt": prompt} for row, prompt in zip(rows, prompts, strict=True)]
