"""The checks, columns and thresholds that a user names, read the same way by every command."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from voirdire.checks.base import FRACTION
from voirdire.checks.registry import get_check
from voirdire.errors import InputError
from voirdire.spelling import option
from voirdire.table.scale import as_number
from voirdire.table.table import Table


def one_of(keyword: str, what: str, name: str, known: Sequence[str]) -> str:
    """Return the one of `known` that the user means by `name` in the option `keyword`, or raise."""
    by_spelling = {each.lower().replace("-", "_"): each for each in known}
    if found := name if name in known else by_spelling.get(name.strip().lower().replace("-", "_")):
        return found
    close = get_close_matches(name, known, n=1)
    hint = f"Did you mean {close[0]}? " if close else ""
    raise InputError(
        f'{option(keyword)} "{name}" is no {what} here. {hint}There are: {", ".join(dict.fromkeys(known))}.'
    )


def column_to_slice_by(table: Table, name: str) -> str:
    """The column to slice by, which the user may call what their file does."""
    columns = [c.name for c in (*table.cases, *table.verdicts) if c.count() and c.name != "case"]
    renamed = {theirs: ours for source in table.inputs for theirs, ours in source.renamed.items()}
    known = {theirs: ours for theirs, ours in renamed.items() if ours in columns} | {c: c for c in columns}
    return known[one_of("by", "column", name, list(known))]


def read_thresholds(given: Mapping[str, float | str], checks: Sequence[str]) -> dict[str, float]:
    """Return the thresholds in `given`, for a command that runs `checks`."""
    named = {one_of("thresholds", "check", name, checks): value for name, value in given.items()}
    return {check: _threshold(check, value) for check, value in named.items()}


def _threshold(check_id: str, given: float | str) -> float:
    check, value = get_check(check_id), as_number(str(given))
    allowed, named = check.threshold_range or FRACTION, f"{option('thresholds')} {check_id}"
    if value is None or not allowed.allows(value):
        raise InputError(f'{named}: "{given}" is {allowed.refusal}')
    if check.threshold is None and check.threshold_range is None:
        raise InputError(f"{named}: this check only measures, and has no threshold.")
    return value
