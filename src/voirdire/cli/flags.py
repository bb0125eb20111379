"""A command's flags, built from the options that it takes."""

import inspect
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import MISSING, dataclass, fields
from enum import StrEnum
from functools import wraps
from typing import Annotated, Any

from typer import Option

from voirdire.errors import InputError
from voirdire.options import Flag, Options
from voirdire.spelling import flag_name

_FIELDS = {each.name: each for each in fields(Options)}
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
class Here:
    """How one command words an option, and its default there. `...` makes the flag required."""

    metavar: str
    help: str
    default: Any = None


def takes(*keywords: str, **reworded: Here) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command a flag for each of these options, and hand it them as its `options` argument."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        names = [*keywords, *reworded]
        own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]
        parameters = [
            *(_parameter(name, reworded.get(name)) for name in names),
            *(parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in own),
            inspect.Parameter("verbose", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=Verbose),
        ]

        @wraps(command)
        def run(verbose: bool, **given: Any) -> None:
            options = Options(progress=True, **{name: _value(name, given.pop(name)) for name in names})
            with logging_shown(verbose):
                command(options=options, **given)

        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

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


def _parameter(keyword: str, here: Here | None) -> inspect.Parameter:
    flag: Flag = _FIELDS[keyword].metadata["flag"]
    default = here.default if here else _FIELDS[keyword].default
    if isinstance(default, tuple):
        default = ",".join(default) or None
    words = here or flag
    declared = Option(
        flag_name(keyword), *_OTHER_SPELLINGS.get(keyword, ()), metavar=words.metavar, help=words.help
    )
    kind = list[str] if flag.kind is dict else flag.kind
    return inspect.Parameter(
        keyword,
        inspect.Parameter.KEYWORD_ONLY,
        default=None if default is MISSING else inspect.Parameter.empty if default is ... else default,
        annotation=Annotated[kind | None, declared],
    )


def _value(keyword: str, given: Any) -> Any:
    """A flag's value as `Options` takes it: a repeated `LEFT=RIGHT` becomes a dict."""
    flag: Flag = _FIELDS[keyword].metadata["flag"]
    if flag.kind is not dict:
        return given
    found = {}
    for text in given or []:
        # A value such as A=B may itself hold the sign; a column's or check's name of ours never does.
        left, sign, right = text.rpartition("=") if keyword == "values" else text.partition("=")
        if not sign or not right.strip():
            raise InputError(f'{flag_name(keyword)} "{text}" is not of the form {flag.metavar}.')
        found[left.strip()] = right.strip()
    return found
