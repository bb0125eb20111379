"""A judge as the reward of TRL's trainers, in which a failed verdict earns no advantage."""

import inspect
import logging
import math
import re
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from numbers import Integral
from os import PathLike
from statistics import fmean
from threading import Lock
from typing import Any, ClassVar, Literal

from voirdire.errors import GradingError, InputError
from voirdire.judges.base import Result
from voirdire.judges.grades import Grade, grades_of, stop_reason
from voirdire.judges.rollouts import RolloutLog
from voirdire.judges.service import JudgeService
from voirdire.judges.submission import Submission, SubmissionReader, tasks_of
from voirdire.spelling import option
from voirdire.table.cells import without_padding
from voirdire.table.schema import STEP

OnFailure = float | Literal["mean", "raise"]

_log = logging.getLogger(__name__)
# The failure rate is that of the last batch, or of this many rollouts if the batch is smaller.
_WINDOW = 100
# Fewer failures than this may be bad luck, whatever their share.
_FEWEST_FAILURES = 10
# Lists with an entry for each rollout that are the trainer's, and no columns of the dataset.
_OF_THE_TRAINER = ("completion_ids", "completions_ids", "environments")
_BUDGET_SPENT = re.compile(r"\S*max.(?:calls|cost)\b.* is reached")


class _Reward:
    """What the plain and the async reward share. `Grader.reward_function` describes the arguments.

    Attributes:
        rollouts: How many rollouts it has been given.
        failures: How many of them got no score.
    """

    # Not the instance's, which could then not be pickled.
    _counting: ClassVar = Lock()

    def __init__(
        self,
        service: JudgeService,
        reader: SubmissionReader,
        on_failure: OnFailure,
        max_failure_rate: float,
        log: str | PathLike[str] | None,
        name: str,
    ) -> None:
        is_number = isinstance(on_failure, int | float) and math.isfinite(on_failure)
        if not is_number and on_failure not in ("mean", "raise"):
            raise InputError(
                f'{option("on_failure")} is {on_failure!r}. It must be "mean", "raise" or a number.'
            )
        if not (isinstance(max_failure_rate, int | float) and 0 <= max_failure_rate <= 1):
            raise InputError(f"{option('max_failure_rate')} is {max_failure_rate!r}. It must be from 0 to 1.")
        if service.options.dry_run:
            raise InputError(f"a dry run gives no rewards. Make the grader without {option('dry_run')}.")
        self.__name__ = name
        self.rollouts = self.failures = 0
        self._service, self._reader = service, reader
        self._on_failure, self._max_failure_rate = on_failure, max_failure_rate
        self._file = None if log is None else RolloutLog(log, service.judge.info())
        self._recent: deque[float | None] = deque(maxlen=_WINDOW)

    def _read(
        self, prompts: Sequence[Any], completions: Sequence[Any], columns: Mapping[str, Any]
    ) -> list[Submission]:
        if isinstance(prompts, str) or isinstance(completions, str) or len(prompts) != len(completions):
            raise InputError(
                "prompts and completions must be lists of one length, with an entry for each rollout."
            )
        lists = {}
        for name, cells in columns.items():
            if (
                hasattr(cells, "__len__")
                and not isinstance(cells, str | Mapping)
                and name not in _OF_THE_TRAINER
            ):
                if len(cells) != len(prompts):
                    raise InputError(
                        f'"{name}" has {len(cells)} entries for {len(prompts)} rollouts. Give one for each.'
                    )
                lists[name] = cells
        rows = [
            # A dataset gives each dict every key that any row has, filled with None.
            {name: without_padding(cells[index]) for name, cells in lists.items()}
            | {"prompt": without_padding(prompt), "response": completion}
            for index, (prompt, completion) in enumerate(zip(prompts, completions, strict=True))
        ]
        return self._reader.read_all(rows, "rollout")

    def _rewards(
        self, submissions: Sequence[Submission], results: Sequence[Result], columns: Mapping[str, Any]
    ) -> list[float]:
        step = getattr(columns.get("trainer_state"), "global_step", columns.get(STEP))
        if self._file and submissions:
            try:
                self._file.append(submissions, results, int(step) if isinstance(step, Integral) else None)
            except InputError as error:
                _log.error("%s Training goes on, and these rollouts are not in the log.", error)
        grades = grades_of(submissions, results)
        scores = [grade.score for grade in grades]
        failed = [grade for grade in grades if grade.score is None]
        with self._counting:
            self.rollouts += len(grades)
            self.failures += len(failed)
            self._recent.extend(scores)
            recent = scores if len(scores) > _WINDOW else list(self._recent)
        if scores and callable(log_metric := columns.get("log_metric")):
            log_metric(f"{self.__name__}/failure_rate", len(failed) / len(scores))
        if not failed:
            return [grade.require_score() for grade in grades]
        self._report(failed, len(grades), recent, stop_reason(results))
        if not isinstance(self._on_failure, str):
            return [float(self._on_failure) if score is None else score for score in scores]
        return _with_group_means(submissions, scores, recent)

    def _report(
        self, failed: Sequence[Grade], count: int, recent: Sequence[float | None], stopped: str | None
    ) -> None:
        """Log the failures, and raise where training must not go on."""
        what = f"{len(failed):,} of {count:,} rollouts got no score. The first has {failed[0].error}."
        if stopped and _BUDGET_SPENT.match(stopped):
            raise GradingError(f"Training stops, since the judge's budget is spent: {stopped}")
        if self._on_failure == "raise":
            raise GradingError(what)
        lost = recent.count(None)
        if lost >= _FEWEST_FAILURES and lost > self._max_failure_rate * len(recent):
            raise GradingError(
                f"Training stops, since the judge failed on {lost:,} of the last {len(recent):,} rollouts. "
                f"In this batch, {what} Mend the judge, or raise {option('max_failure_rate')}."
            )
        _log.warning("%s: %s So far, %s of %s have none.", self.__name__, what, self.failures, self.rollouts)


class RewardFunction(_Reward):
    """A reward with TRL's signature. Get one from `Grader.reward_function`."""

    def __call__(self, prompts: Sequence[Any], completions: Sequence[Any], **columns: Any) -> list[float]:
        submissions = self._read(prompts, completions, columns)
        return self._rewards(submissions, self._service.grade(tasks_of(submissions)), columns)


class AsyncRewardFunction(_Reward):
    """The same, to be awaited. Get one from `Grader.areward_function`."""

    async def __call__(
        self, prompts: Sequence[Any], completions: Sequence[Any], **columns: Any
    ) -> list[float]:
        submissions = self._read(prompts, completions, columns)
        return self._rewards(submissions, await self._service.agrade(tasks_of(submissions)), columns)

    # `inspect.iscoroutinefunction` finds an object that has a function's attributes. A closure could not be
    # pickled, and TRL would name a `partial` after the function inside it.
    __code__, __defaults__, __kwdefaults__ = __call__.__code__, None, None

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.__call__)


def _with_group_means(
    submissions: Sequence[Submission], scores: Sequence[float | None], recent: Sequence[float | None]
) -> list[float]:
    """Give each rollout without a score the mean of the others with its prompt.

    Where one prompt comes with several rubrics or references, a trainer treats each as a group of its own.
    Where none of a group has a score, all get the same number, which then makes no difference.
    """
    keys = [(s.texts["prompt"], s.texts["reference"], tuple(s.criteria)) for s in submissions]
    scored: defaultdict[object, list[float]] = defaultdict(list)
    for key, score in zip(keys, scores, strict=True):
        if score is not None:
            scored[key].append(score)
            scored[key[0]].append(score)
    usual = [score for score in recent if score is not None] or [0.0]
    return [
        _mean(scored[key] or scored[key[0]] or usual) if score is None else score
        for key, score in zip(keys, scores, strict=True)
    ]


def _mean(scores: Sequence[float]) -> float:
    # Of equal scores it must be that very score: a trainer divides the rounding error by a deviation of 0.
    return min(max(fmean(scores), min(scores)), max(scores))
