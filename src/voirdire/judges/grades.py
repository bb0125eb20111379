"""A response's verdicts and its score, by the rule of `table.scoring`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from statistics import fmean

from voirdire.errors import GradingError
from voirdire.judges.base import Result
from voirdire.judges.submission import Submission, is_whole
from voirdire.table.rubric import Criterion
from voirdire.table.scale import Scale
from voirdire.table.schema import OVERALL, Null
from voirdire.text import quoted

Verdict = bool | float | str | None


@dataclass(frozen=True)
class Grade:
    """What a `Grader` says of one response, or of one pair.

    Each dict is keyed by the criterion's text. Without a rubric, the one key is "overall".

    Attributes:
        score: The weight met over the positive weight, with numbers rescaled to 0..1. Penalties can take it
            below 0. For a pair, it is a's share of the win over both orders. It is None if any verdict is
            missing: a lost penalty must not raise a score.
        verdicts: True or False; a number on a scale; "a", "b" or "tie" for a pair; None for no verdict.
        reasons: The judge's reasons, or None where it gave none.
        confidences: The judge's chance that its verdict is right, or None where it gave none.
        errors: For each missing verdict, why. Each starts with a word such as `failed` or `abstained`.

    Example:
        >>> grade = Grader("judge.toml", rubric=["Gives a date."]).grade("It ships on Friday.")
        >>> grade.score, grade.verdicts
        (1.0, {'Gives a date.': True})
    """

    score: float | None
    verdicts: dict[str, Verdict]
    reasons: dict[str, str | None] = field(default_factory=dict)
    confidences: dict[str, float | None] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)

    @property
    def error(self) -> str | None:
        """Why there is no score, in one line; None if there is one."""
        if not self.errors:
            return None if self.score is not None else "every weight is 0"
        (criterion, cause), *others = self.errors.items()
        return f"no verdict on {quoted(criterion)}{f' and {len(others)} more' if others else ''} ({cause})"

    @property
    def explanation(self) -> str:
        """A line for each criterion, with its verdict and reason."""
        return "\n".join(
            f"{name} -> {verdict}. {self.errors.get(name) or self.reasons.get(name) or ''}".rstrip()
            for name, verdict in self.verdicts.items()
        )

    def require_score(self) -> float:
        """Return the score, or raise `GradingError` with the reason why there is none."""
        if self.score is None:
            raise GradingError(f"The response has no score: {self.error}.")
        return self.score


def stop_reason(results: Sequence[Result]) -> str | None:
    """Return why some of these tasks were never put to the judge, if any were not."""
    start = Null.NOT_ASKED.because("")
    return next((r.error.removeprefix(start) for r in results if r.error and r.error.startswith(start)), None)


def grades_of(submissions: Sequence[Submission], results: Sequence[Result]) -> list[Grade]:
    """Return a grade for each submission, from the results on all their tasks in order."""
    remaining = iter(results)
    return [_grade(submission, remaining) for submission in submissions]


def _grade(submission: Submission, remaining: Iterator[Result]) -> Grade:
    lines, is_pair = submission.criteria, submission.is_pair
    verdicts: dict[str, Verdict] = {}
    reasons: dict[str, str | None] = {}
    confidences: dict[str, float | None] = {}
    errors: dict[str, str] = {}
    values = []
    for line in lines:
        results = list(islice(remaining, 2 if is_pair else 1))
        name = _unused_name(line, verdicts)
        verdicts[name], confidences[name], reasons[name] = None, results[0].confidence, results[0].rationale
        if is_pair:
            # In the second order the judge's "A" is b, so its reason would mislead without a heading.
            both = zip(("a", "b"), results, strict=True)
            reasons[name] = (
                "\n".join(f"With {s} shown as A: {r.rationale}" for s, r in both if r.rationale) or None
            )
            confidences[name] = None
        if failed := [result for result in results if result.value is None]:
            errors[name] = failed[0].error or str(Null.MISSING)
            continue
        own = [sign * (result.value or 0.0) + 0.0 for sign, result in zip((1, -1), results, strict=False)]
        values.append(own)
        if not is_pair:
            verdicts[name] = bool(own[0]) if line.scale == "binary" else own[0]
            continue
        sides = [(value > 0) - (value < 0) for value in (*own, _share([(1.0, own)]) - 0.5)]
        verdicts[name] = ("tie", "a", "b")[sides[-1]]
        sure = [result.confidence for result in results if result.confidence is not None]
        confidences[name] = fmean(sure) if len(sure) == 2 and sides[0] == sides[1] else None
    score = None if errors else _score(list(zip(lines, values, strict=True)), is_pair)
    return Grade(score, verdicts, reasons, confidences, errors)


def _unused_name(line: Criterion, taken: dict[str, Verdict]) -> str:
    name, count = line.text or OVERALL, 1
    while name in taken:
        count += 1
        name = f"{line.text} ({count})"
    return name


def _score(graded: list[tuple[Criterion, list[float]]], is_pair: bool) -> float | None:
    whole = [(1.0, line, values) for line, values in graded if is_whole(line)]
    parts = [(line.weight, line, values) for line, values in graded if not is_whole(line) and line.weight]
    # The overall verdict decides a pair, and counts for one response only where there is nothing else.
    counted = (whole or parts) if is_pair else (parts or whole)
    if not counted:
        return None
    if is_pair:
        return _share([(weight, values) for weight, _, values in counted])
    weights = [weight for weight, _, _ in counted]
    met = 0.0
    for weight, line, (value,) in counted:
        scale = Scale.parse(line.scale or "")
        met += weight * (value - scale.low) / (scale.high - scale.low)
    return met / (sum(weight for weight in weights if weight > 0) or -sum(weights))


def _share(preferences: list[tuple[float, list[float]]]) -> float:
    """Return a's share of the win. A strong preference is three games, and a penalty is won by the other."""
    won = played = 0.0
    for weight, values in preferences:
        for value in values:
            games = abs(weight) * (1 + 2 * min(1, max(0, abs(value) - 1)))
            share = (min(1, max(-1, value)) + 1) / 2
            won, played = won + games * (share if weight > 0 else 1 - share), played + games
    return won / played
