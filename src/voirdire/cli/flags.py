"""A command's flags, built from the options that it takes."""

import inspect
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from voirdire.errors import InputError
from voirdire.options import Kind, Options
from voirdire.spelling import flag_name

_FIELDS = {each.name: each for each in fields(Options)}
CONFIG = Path("voirdire.toml")
_OTHER_SPELLINGS = {"distil": ("--distill",)}


class Gate(StrEnum):
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"


Json = Annotated[bool, Option("--json", help="Print the result as JSON, and all else on standard error.")]
FailOn = Annotated[
    Gate | None, Option("--fail-on", help="Exit with status 1 on a finding this bad or worse.")
]
Verbose = Annotated[
    bool, Option("--verbose", "-v", help="Log retries, waits and changed parameters on standard error.")
]


@dataclass(frozen=True)
class Wording:
    """How one command words an option, and its default there. `...` makes the flag required."""

    metavar: str
    help: str
    default: Any = None


def takes(
    name: str, keywords: list[str], **reworded: Wording
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give the command `name` a flag for each of these options, and hand it a `Run` with them as `run`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        names = [*keywords, *reworded]
        own = [p for p in inspect.signature(command).parameters.values() if p.name != "run"]
        parameters = [
            *(_parameter(each, reworded.get(each)) for each in names),
            *(parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in own),
            _keyword("verbose", Verbose, False),
        ]

        @wraps(command)
        def start(verbose: bool, **given: Any) -> None:
            from voirdire.commands.run import Run

            options = Options(progress=True, **{each: _value(each, given.pop(each)) for each in names})
            with logging_shown(verbose):
                # Unlike Python, the command line reads ./voirdire.toml unasked.
                command(run=Run(name, options, CONFIG if CONFIG.is_file() else None), **given)

        start.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        start.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return start

    return decorate


@contextmanager
def logging_shown(wanted: bool) -> Iterator[None]:
    """Print voirdire's own log. Other libraries' stays off, as it may hold keys and users' text."""
    logger, handler = logging.getLogger("voirdire"), logging.StreamHandler(sys.stderr)
    level = logger.level
    if wanted and level != logging.DEBUG:
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
        logger.addHandler(handler)
        logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def _parameter(keyword: str, wording: Wording | None) -> inspect.Parameter:
    declared = _FIELDS[keyword].metadata
    wording = wording or Wording(declared["kind"].metavar, declared["help"], declared["default"])
    default, flag_type = wording.default, declared["kind"].flag_type
    if isinstance(default, tuple | dict):
        default = ",".join(default) or None
    flag = Option(
        flag_name(keyword), *_OTHER_SPELLINGS.get(keyword, ()), metavar=wording.metavar, help=wording.help
    )
    annotation: Any = Annotated[(list[str] if flag_type is dict else flag_type) | None, flag]
    return _keyword(keyword, annotation, inspect.Parameter.empty if default is ... else default)


def _keyword(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _value(keyword: str, given: Any) -> Any:
    """A flag's value as `Options` takes it: a repeated `LEFT=RIGHT` becomes a dict."""
    kind: Kind = _FIELDS[keyword].metadata["kind"]
    if kind.flag_type is not dict:
        return given
    found = {}
    for text in given or []:
        # A value such as A=B may itself hold the sign; a column's or check's name of ours never does.
        left, sign, right = text.rpartition("=") if keyword == "values" else text.partition("=")
        if not sign or not right.strip():
            raise InputError(f'{flag_name(keyword)} "{text}" is not of the form {kind.metavar}.')
        found[left.strip()] = right.strip()
    return found
