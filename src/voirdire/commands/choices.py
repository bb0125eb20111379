"""The checks, columns and thresholds that a user names, read the same way by every command."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from voirdire.checks.catalog import about
from voirdire.errors import InputError
from voirdire.spelling import option
from voirdire.table.scale import as_number

RUBRIC_CHECKS = ("rubric_lint", "rubric_match")
_MAY_BE_NEGATIVE = ("agreement", "leakage", "adherence", "psychometrics")


def one_of(keyword: str, what: str, name: str, known: Sequence[str]) -> str:
    by_spelling = {each.lower().replace("-", "_"): each for each in known}
    if found := name if name in known else by_spelling.get(name.strip().lower().replace("-", "_")):
        return found
    close = get_close_matches(name, known, n=1)
    hint = f"Did you mean {close[0]}? " if close else ""
    raise InputError(
        f'{option(keyword)} "{name}" is no {what} here. {hint}There are: {", ".join(dict.fromkeys(known))}.'
    )


def read_thresholds(given: Mapping[str, float | str], checks: Sequence[str]) -> dict[str, float]:
    """The thresholds in `given`, for a command that runs `checks`."""
    named = {one_of("thresholds", "check", name, checks): value for name, value in given.items()}
    return {check: _threshold(check, value) for check, value in named.items()}


def _threshold(check: str, given: float | str) -> float:
    value, lowest = as_number(str(given)), -1 if check in _MAY_BE_NEGATIVE else 0
    # For `ranking`, it is the width wanted of a corrected score.
    if check == "ranking" and not (value and 0 < value <= 1):
        raise InputError(f'--threshold ranking: "{given}" is no width above 0 and at most 1. Try 0.05.')
    if value is None or not lowest <= value <= 1:
        raise InputError(
            f'--threshold {check}: "{given}" is not a number from {lowest} to 1. Write 80% as 0.8.'
        )
    if about(check).threshold is None and check != "ranking":
        raise InputError(f"--threshold {check}: this check only measures, and has no threshold.")
    return value
