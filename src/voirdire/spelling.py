"""Options and commands as their user types them: in Python, or in a shell.

A message never writes a flag out. It calls `option("judge")`, which gives `--judge` on the command line and
`judge=` in Python.
"""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_IN_SHELL = ContextVar("voirdire_in_shell", default=False)
# A flag is given once for each value, so it is singular where its keyword is plural.
_SINGULAR = ("columns", "values", "thresholds", "probes")
_JOINED_BY_COMMAS = ("only", "vary", "ignore")
_FUNCTIONS = {
    "rubric write": "write_rubric",
    "rubric compare": "compare_rubrics",
    "rubric lint": "lint_rubric",
    "rubric score": "score_rubric",
}
_SHELL_ONLY = ("label", "init", "convert", "demo")
_NO_VALUE: Any = object()


@contextmanager
def shell_spelling() -> Iterator[None]:
    """Spell options as flags inside the block."""
    token = _IN_SHELL.set(True)
    try:
        yield
    finally:
        _IN_SHELL.reset(token)


def in_shell() -> bool:
    return _IN_SHELL.get()


def flag_name(keyword: str) -> str:
    return "--" + (keyword[:-1] if keyword in _SINGULAR else keyword).replace("_", "-")


def function_name(command: str) -> str | None:
    """Return the name of a command's public function, if it has one."""
    return None if command in _SHELL_ONLY else _FUNCTIONS.get(command, command)


def option(keyword: str, value: Any = _NO_VALUE) -> str:
    """Spell an option for a message.

    `option("columns", {"verdict": "NAME"})` is `--column verdict=NAME` or `columns={"verdict": "NAME"}`.
    Call it when the message is made: at import, it is not yet known who is asking.
    """
    if in_shell():
        return flag_name(keyword) if value is _NO_VALUE else shlex.join(_shell_words(keyword, value))
    return f"`{keyword}=`" if value is _NO_VALUE else f"{keyword}={_literal(keyword, value)}"


def command_name(command: str) -> str:
    """Spell a command's name for a message: `voirdire grade` or `voirdire.grade()`."""
    function = function_name(command)
    return f"voirdire {command}" if in_shell() or not function else f"voirdire.{function}()"


def command_text(command: str, data: Sequence[str | None], options: Mapping[str, Any]) -> str:
    """Spell a whole command so that it can be pasted. None stands for an object that has no path."""
    function = function_name(command)
    if in_shell() or not function:
        return shell_command(command, data, options)
    given = (f"{keyword}={_literal(keyword, value)}" for keyword, value in options.items())
    return f"voirdire.{function}({', '.join([_literal('data', list(data)), *given])})"


def shell_command(command: str, data: Sequence[str | None], options: Mapping[str, Any]) -> str:
    flags = (word for keyword, value in options.items() for word in _shell_words(keyword, value))
    return shlex.join(["voirdire", *command.split(), *(path or "FILE" for path in data), *flags])


def _shell_words(keyword: str, value: Any) -> list[str]:
    if value is True:
        return [flag_name(keyword)]
    if isinstance(value, Mapping):
        values = [f"{left}={right}" for left, right in value.items()]
    else:
        each = value if isinstance(value, list | tuple) else [value]
        values = [f"YOUR_{keyword.upper()}" if one is None else str(one) for one in each]
    if keyword in _JOINED_BY_COMMAS:
        values = [",".join(values)]
    return [word for one in values for word in (flag_name(keyword), one)]


def _literal(keyword: str, value: Any) -> str:
    """`value` as Python source. An object that has no path becomes a variable named after its keyword."""
    if isinstance(value, list | tuple):
        each = [_literal(keyword, one) for one in value]
        return each[0] if len(each) == 1 else f"[{', '.join(each)}]"
    if value is None or isinstance(value, bool):
        return keyword if value is None else str(value)
    return json.dumps(value, ensure_ascii=False, default=str)
