"""Every option of every command, with its default, its validation and its flag.

A field's name is its Python keyword. The command line builds its flags from these fields, so this module
must stay quick to import.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

from voirdire.errors import InputError
from voirdire.spelling import option

# Turns what the user gave for the option of that name into the field's value, or raises `InputError`.
Parser = Callable[[str, Any], Any]


@dataclass(frozen=True)
class Flag:
    """How the command line takes an option. `kind` is the type of one value, and `help` says what it does."""

    kind: Any
    metavar: str | None
    help: str


def _refuse(name: str, given: object, wanted: str) -> InputError:
    shown = (
        f'"{given}"'
        if isinstance(given, str)
        else given
        if isinstance(given, Real | None)
        else f"a {type(given).__name__}"
    )
    return InputError(f"{option(name)} is {shown}. It must be {wanted}.")


def _as_given(name: str, given: Any) -> Any:
    return given


def _text(name: str, given: Any) -> str:
    if not isinstance(given, str | PathLike):
        raise _refuse(name, given, "a string")
    return str(given)


def _path(name: str, given: Any) -> Path:
    if not isinstance(given, str | PathLike):
        raise _refuse(name, given, "a path")
    return Path(given)


def _path_or_object(name: str, given: Any) -> Any:
    return Path(given) if isinstance(given, str | PathLike) else given


def _several(name: str, given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, list | tuple | set | frozenset) else (given,)


def _paths(name: str, given: Any) -> tuple[Path, ...]:
    return tuple(_path(name, each) for each in _several(name, given))


def _texts(name: str, given: Any) -> tuple[str, ...]:
    return tuple(_text(name, each) for each in _several(name, given))


def _names(name: str, given: Any) -> tuple[str, ...]:
    """Names, given in a list or with commas between them."""
    return tuple(word.strip() for text in _texts(name, given) for word in text.split(",") if word.strip())


def _tables(name: str, given: Any) -> tuple[Any, ...]:
    """Paths or frames. A list of dicts is the rows of one table."""
    is_rows = isinstance(given, list | tuple) and any(isinstance(row, Mapping) for row in given)
    return (given,) if is_rows else _several(name, given)


def _rubrics(name: str, given: Any) -> tuple[Any, ...]:
    """Paths or rubrics. Strings are paths here, so a rubric's own list goes inside the outer one."""
    return tuple(_path_or_object(name, each) for each in _tables(name, given))


def _mapping(name: str, given: Any) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise _refuse(name, given, "a dict")
    return {str(key): str(value) for key, value in given.items()}


def _number(least: float, most: float = math.inf) -> Parser:
    def parse(name: str, given: Any) -> Any:
        if not (isinstance(given, Real) and least <= float(given) <= most):
            raise _refuse(name, given, f"from {least} to {most}" if most < math.inf else f"at least {least}")
        return given

    return parse


def _count(least: int, most: float = math.inf) -> Parser:
    def parse(name: str, given: Any) -> Any:
        if _number(least, most)(name, given) == math.inf:
            return given
        if given != int(given):
            raise _refuse(name, given, "a whole number")
        return int(given)

    return parse


def _positive(name: str, given: Any) -> Any:
    if not (isinstance(given, Real) and float(given) > 0):
        raise _refuse(name, given, "above 0")
    return given


def _choice(*choices: str) -> Parser:
    def parse(name: str, given: Any) -> str:
        if not (isinstance(given, str) and given in choices):
            raise _refuse(name, given, f"{', '.join(choices[:-1])} or {choices[-1]}")
        return given

    return parse


def _optional(parse: Parser) -> Parser:
    return lambda name, given: None if given is None else parse(name, given)


def _declare(default: Any, parse: Parser, kind: Any, metavar: str | None, help: str) -> Any:
    """Declare an option. Where its default is None or empty, None gives that default."""

    def parse_given(name: str, given: Any) -> Any:
        return default if given is None and default in (None, (), {}) else parse(name, given)

    metadata = {"parse": parse_given, "flag": Flag(kind, metavar, help)}
    if default == {}:
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


def _switch(help: str) -> Any:
    return _declare(False, lambda name, given: bool(given), bool, None, help)


@dataclass(frozen=True)
class _Parsed:
    def __post_init__(self) -> None:
        for each in fields(self):
            if parse := each.metadata.get("parse"):
                object.__setattr__(self, each.name, parse(each.name, getattr(self, each.name)))


@dataclass(frozen=True)
class ReadOptions(_Parsed):
    """How files and frames are read into the table."""

    format: str | None = _declare(None, _text, str, "NAME", "The format, where detection is wrong.")
    labels: Sequence[Any] = _declare((), _tables, list[Path], "FILE", "Trusted answers. Repeatable.")
    rubric: Any = _declare(None, _path_or_object, Path, "FILE", "Criteria for the rows that have none.")
    columns: Mapping[str, str] = _declare({}, _mapping, dict, "OURS=THEIRS", "Name a column; a+b joins two.")
    values: Mapping[str, str] = _declare({}, _mapping, dict, "THEIRS=OURS", "Map a value, as in 0=null.")
    overall: str | None = _declare(None, _text, str, "NAME", "The criterion that is the overall verdict.")
    scale: str | None = _declare(None, _text, str, "SCALE", "binary, pair or a range such as 1-5.")
    # The keys of `columns` that come from voirdire.toml, and that a file may therefore lack.
    config_columns: frozenset[str] = frozenset()

    def given_for_reading(self) -> dict[str, Any]:
        """Return the reading options that are set, by keyword."""
        found = {name: getattr(self, name) for name in keywords(ReadOptions)}
        return {
            name: value
            for name, value in found.items()
            if value is not None and not (isinstance(value, tuple | dict) and not value)
        }


@dataclass(frozen=True)
class CallOptions(_Parsed):
    """How judges and writers are called."""

    base_url: str | None = _declare(None, _text, str, "URL", "Another server that speaks the same protocol.")
    concurrency: int = _declare(8, _count(1), int, "N", "Calls at once.")
    max_calls: int | None = _declare(None, _count(0), int, "N", "Stop after N calls.")
    max_cost: float | None = _declare(None, _number(0), float, "USD", "Stop before spending more.")
    # A judge's own `timeout` comes first.
    timeout: float = _declare(180.0, _positive, float, "SECONDS", "The limit on one attempt at a call.")
    dry_run: bool = _switch("Count calls and cost, and make none.")
    # None keeps calls for this run only.
    store: Path | None = _declare(
        Path(".voirdire/calls.sqlite"), _optional(_path), Path, "PATH", "Where calls are kept."
    )
    executor: str = _declare(
        "threads", _choice("threads", "ray"), str, "[threads|ray]", "Where function judges run."
    )
    progress: bool = False  # the command line always shows the bar
    retries: int = 5
    backoff: float = 0.4  # seconds before the first retry; each later wait is twice as long


@dataclass(frozen=True)
class BatchOptions(_Parsed):
    """Whether calls go through a batch API, or through files of requests and results."""

    batch: bool = _switch("Use OpenAI's or Anthropic's batch API: half the price, within a day.")
    no_wait: bool = _switch("With --batch: submit, collect what has ended, and return.")
    batch_requests: Path | None = _declare(None, _path, Path, "FILE", "Write the calls to a file; send none.")
    batch_results: Sequence[Path] = _declare(
        (), _paths, list[Path], "FILE", "Read the answers to those calls. Repeatable."
    )


@dataclass(frozen=True)
class Options(ReadOptions, CallOptions, BatchOptions):
    """The options of one run. A command takes some of them, and the rest keep their defaults."""

    config: Path | None = _declare(None, _path, Path, "FILE", "Settings to use in place of ./voirdire.toml.")
    judge: Sequence[Any] = _declare(
        (), _several, list[str], "J", "provider/MODEL, a .toml file or file.py:function. Repeatable."
    )
    writer: Any = _declare(None, _as_given, str, "J", "The model that writes the probes' altered cases.")
    trials: int = _declare(1, _count(1), int, "N", "Grade each case N times.")
    sample: int | None = _declare(None, _count(1), int, "N", "Use N items, picked at random.")
    seed: int = _declare(0, _count(0), int, "N", "Seeds sampling and intervals.")
    thresholds: Mapping[str, str] = _declare(
        {}, _mapping, dict, "CHECK=VALUE", "Set a check's threshold. Repeatable."
    )
    out: Path | None = _declare(None, _path, Path, "FOLDER", "A folder for the full report.")
    no_text: bool = _switch("Leave prompts and responses out of the report.")

    # audit
    probes: Sequence[Any] = _declare(
        (), _several, list[str], "FILE.py:FN", "A probe of your own. Repeatable."
    )
    only: Sequence[str] = _declare((), _names, list[str], "CHECK,...", "Run just these checks.")
    by: Sequence[str] = _declare((), _texts, list[str], "COLUMN", "Also slice by this column. Repeatable.")

    # tune
    today: str | None = _declare(
        None, _text, str, "NAME", "The recorded judge to beat; the first by default."
    )
    vary: Sequence[str] = _declare(
        ("style", "batch", "votes", "panel", "cascade"),
        _names,
        str,
        "WHAT,...",
        "What to try; none compares just the judges given.",
    )

    # bench
    predictions: Sequence[Path] = _declare(
        (), _paths, list[Path], "FILE", "Verdicts in the benchmark's own format. Repeatable."
    )
    prompt: str | None = _declare(
        None,
        _choice("bare", "reason-first"),
        str,
        "[bare|reason-first]",
        "For judgebench: how a model is asked. Default: reason-first.",
    )

    # rubric write
    setting: str | None = _declare(
        None,
        _choice("direct", "examples", "agent", "procedure"),
        str,
        "[direct|examples|agent|procedure]",
        "Each adds to the one before. Default: the least that fits.",
    )
    examples: Sequence[Any] = _declare(
        (), _rubrics, list[Path], "FILE", "Rubrics of other tasks. Repeatable."
    )
    procedure: Path | None = _declare(None, _path, Path, "FILE", "Your written procedure, in place of ours.")
    distil: bool = _switch("Write the procedure from --examples.")
    max_steps: int = _declare(30, _count(1), int, "N", "The agent's calls per source.")

    # rubric compare
    matcher: str | None = _declare(
        None,
        _choice("lexical", "embeddings", "model"),
        str,
        "[lexical|embeddings|model]",
        "Default: lexical, which is weak.",
    )
    embeddings: str | None = _declare(
        None, _text, str, "SPEC", "all-MiniLM-L6-v2 (default), a folder or provider/MODEL."
    )
    similarity: float | None = _declare(None, _positive, float, "X", "The cosine that is a match.")
    ceiling: Any = _declare(None, _path_or_object, Path, "FILE", "A second human rubric.")
    responses: Any = _declare(
        None, _path_or_object, Path, "FILE", "Responses for --judge to score with both."
    )

    # rubric lint
    source: Any = _declare(None, _path_or_object, Path, "FILE", "The task or table of prompts, for --writer.")
    ignore: Sequence[str] = _declare((), _names, list[str], "CODE,...", "Leave these codes out.")

    # label
    budget: int | None = _declare(None, _count(1), int, "N", "Rows to label: 100, or as many as last time.")
    annotator: str | None = _declare(
        None, _text, str, "NAME", "Who is labelling; your login name by default."
    )
    save: Path | None = _declare(
        None, _path, Path, "FILE", "The page saves to this CSV; labels.csv by default."
    )
    port: int = _declare(0, _count(0, 65535), int, "N", "0 picks a free port.")
    no_browser: bool = _switch("Only print the page's address.")


def keywords(group: type[_Parsed]) -> list[str]:
    """Return the names of the options in `group` that have a flag."""
    return [each.name for each in fields(group) if "flag" in each.metadata]
