"""Every option of every command, with its default, its validation and its flag.

A field's name is its Python keyword. The command line builds its flags from these fields, so this module
must stay quick to import.
"""

import codecs
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

from voirdire.errors import InputError
from voirdire.spelling import option

# Where the command line's `tune` writes.
TUNE_FOLDER = Path("voirdire-tune")


class _Refused(ValueError):
    """A value that an option cannot have. The message completes "It must be ..."."""


@dataclass(frozen=True)
class Kind:
    """What an option holds.

    `flag_type` is the type in which the command line reads it, and `metavar` its name in the help. `parse`
    turns what a user gave, there or in Python, into the field's value.
    """

    flag_type: Any
    metavar: str | None
    parse: Callable[[Any], Any] = lambda given: given


def _require(given: Any, holds: bool, wanted: str) -> Any:
    if not holds:
        raise _Refused(wanted)
    return given


def _text(given: Any) -> str:
    return str(_require(given, isinstance(given, str | PathLike), "a string"))


def _path(given: Any) -> Path:
    return Path(_require(given, isinstance(given, str | PathLike), "a path"))


def _path_or_object(given: Any) -> Any:
    return Path(given) if isinstance(given, str | PathLike) else given


def _several(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, list | tuple | set | frozenset) else (given,)


def _names(given: Any) -> tuple[str, ...]:
    """Names, given in a list or with commas between them."""
    return tuple(word.strip() for each in _several(given) for word in _text(each).split(",") if word.strip())


def _tables(given: Any) -> tuple[Any, ...]:
    """Paths or objects. A list that holds a dict is the rows of one table or rubric."""
    is_rows = isinstance(given, list | tuple) and any(isinstance(row, Mapping) for row in given)
    return (given,) if is_rows else tuple(map(_path_or_object, _several(given)))


def _mapping(given: Any) -> dict[str, str]:
    return {str(k): str(v) for k, v in _require(given, isinstance(given, Mapping), "a dict").items()}


def _encoding(given: Any) -> str:
    try:
        b"a".decode(name := codecs.lookup(_text(given)).name, errors="ignore")
    except (LookupError, UnicodeError):
        raise _Refused("the name of an encoding, such as cp1250, latin-1 or shift_jis") from None
    return name


def _positive(given: Any) -> Any:
    return _require(given, isinstance(given, Real) and float(given) > 0, "above 0")


def _finite(given: Any) -> Any:
    is_number = isinstance(given, Real) and not isinstance(given, bool) and math.isfinite(given)
    return float(_require(given, is_number, "a number"))


def _error_rate(given: Any) -> Any:
    return _require(
        given, isinstance(given, Real) and 0 < float(given) < 1, "between 0 and 1, as 0.05 for 5%"
    )


def _number(flag_type: type, metavar: str, least: int, most: float = math.inf) -> Kind:
    def parse(given: Any) -> Any:
        wanted = f"from {least} to {most}" if most < math.inf else f"at least {least}"
        _require(given, isinstance(given, Real) and least <= float(given) <= most, wanted)
        if flag_type is float or given == math.inf:
            return given
        return int(_require(given, given == int(given), "a whole number"))

    return Kind(flag_type, metavar, parse)


def _choice(*choices: str) -> Kind:
    wanted = f"{', '.join(choices[:-1])} or {choices[-1]}"
    return Kind(str, f"[{'|'.join(choices)}]", lambda given: _require(given, str(given) in choices, wanted))


_NAME, _SWITCH = Kind(str, "NAME", _text), Kind(bool, None, bool)
_COUNT, _COUNT_FROM_ZERO = _number(int, "N", 1), _number(int, "N", 0)
_FILE, _FILE_OR_OBJECT = Kind(Path, "FILE", _path), Kind(Path, "FILE", _path_or_object)
_FILES = Kind(list[Path], "FILE", lambda given: tuple(map(_path, _several(given))))
_COLUMNS = Kind(list[str], "COLUMN", lambda given: tuple(map(_text, _several(given))))
_FILES_OR_OBJECTS = Kind(list[Path], "FILE", _tables)


def _declare(default: Any, kind: Kind, help: str) -> Any:
    """Declare an option. Where its default is None or empty, None gives that default."""
    metadata = {"kind": kind, "help": help, "default": default}
    if default == {}:
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class _Parsed:
    def __post_init__(self) -> None:
        for each in filter(lambda each: each.metadata, fields(self)):
            given, default = getattr(self, each.name), each.metadata["default"]
            try:
                value = (
                    default
                    if given is None and default in (None, (), {})
                    else each.metadata["kind"].parse(given)
                )
            except _Refused as wanted:
                shown = repr(given) if isinstance(given, Real | None) else f"a {type(given).__name__}"
                shown = f'"{given}"' if isinstance(given, str) else shown
                raise InputError(f"{option(each.name)} is {shown}. It must be {wanted}.") from None
            object.__setattr__(self, each.name, value)


@dataclass(frozen=True)
class ReadOptions(_Parsed):
    """How files and frames are read into the table."""

    format: str | None = _declare(None, _NAME, "The format, where detection is wrong.")
    labels: Sequence[Any] = _declare((), _FILES_OR_OBJECTS, "Trusted answers. Repeatable.")
    rubric: Any = _declare(None, _FILE_OR_OBJECT, "Criteria for the rows that have none.")
    columns: Mapping[str, str] = _declare(
        {}, Kind(dict, "OURS=THEIRS", _mapping), "Name a column; a+b joins two."
    )
    values: Mapping[str, str] = _declare(
        {}, Kind(dict, "THEIRS=OURS", _mapping), "Map a value, as in 0=null."
    )
    overall: str | None = _declare(None, _NAME, "The criterion that is the overall verdict.")
    scale: str | None = _declare(None, Kind(str, "SCALE", _text), "binary, pair or a range such as 1-5.")
    cutoff: float | None = _declare(
        None, Kind(float, "X", _finite), "The score or probability from which a verdict is met."
    )
    lower_is_better: Sequence[str] = _declare(
        (), replace(_COLUMNS, metavar="NAME"), "A criterion that measures a fault. Repeatable."
    )
    encoding: str | None = _declare(
        None, Kind(str, "NAME", _encoding), "The encoding of files that are not Unicode, such as cp1250."
    )
    # The keys of `columns`, and the criteria, that come from voirdire.toml. A file may lack them.
    config_columns: frozenset[str] = frozenset()
    config_lower_is_better: frozenset[str] = frozenset()

    def given_for_reading(self) -> dict[str, Any]:
        """Return the reading options that are set, by keyword."""
        found = {name: getattr(self, name) for name in keywords(ReadOptions)}
        return {name: value for name, value in found.items() if _is_set(value)}


@dataclass(frozen=True)
class CallOptions(_Parsed):
    """How judges and writers are called."""

    base_url: str | None = _declare(
        None, Kind(str, "URL", _text), "Another server that speaks the same protocol."
    )
    concurrency: int = _declare(8, _COUNT, "Calls at once.")
    max_calls: int | None = _declare(None, _COUNT_FROM_ZERO, "Stop after N calls.")
    max_cost: float | None = _declare(None, _number(float, "USD", 0), "Stop before spending more.")
    # A judge's own `timeout` comes first.
    timeout: float = _declare(180.0, Kind(float, "SECONDS", _positive), "The limit on one attempt at a call.")
    dry_run: bool = _declare(False, _SWITCH, "Count calls and cost, and make none.")
    # None keeps calls for this run only.
    store: Path | None = _declare(
        Path(".voirdire/calls.sqlite"),
        Kind(Path, "PATH", lambda given: None if given is None else _path(given)),
        "Where calls are kept.",
    )
    executor: str = _declare("threads", _choice("threads", "ray"), "Where function judges run.")
    progress: bool = False  # the command line always shows the bar
    retries: int = 5
    backoff: float = 0.4  # seconds before the first retry; each later wait is twice as long


@dataclass(frozen=True)
class BatchOptions(_Parsed):
    """Whether calls go through a batch API, or through files of requests and results."""

    batch: bool = _declare(
        False, _SWITCH, "Use OpenAI's or Anthropic's batch API: half the price, within a day."
    )
    no_wait: bool = _declare(False, _SWITCH, "With --batch: submit, collect what has ended, and return.")
    batch_requests: Path | None = _declare(None, _FILE, "Write the calls to a file; send none.")
    batch_results: Sequence[Path] = _declare((), _FILES, "Read the answers to those calls. Repeatable.")


@dataclass(frozen=True)
class Options(ReadOptions, CallOptions, BatchOptions):
    """The options of one run. A command takes some of them, and the rest keep their defaults."""

    config: Path | None = _declare(None, _FILE, "Settings to use in place of ./voirdire.toml.")
    judge: Sequence[Any] = _declare(
        (), Kind(list[str], "J", _several), "provider/MODEL, a .toml file or file.py:function. Repeatable."
    )
    writer: Any = _declare(None, Kind(str, "J"), "The model that writes the probes' altered cases.")
    trials: int = _declare(1, _COUNT, "Grade each case N times.")
    sample: int | None = _declare(None, _COUNT, "Use N items, picked at random.")
    seed: int = _declare(0, _COUNT_FROM_ZERO, "Seeds sampling and intervals.")
    thresholds: Mapping[str, str] = _declare(
        {}, Kind(dict, "CHECK=VALUE", _mapping), "Set a check's threshold. Repeatable."
    )
    out: Path | None = _declare(None, Kind(Path, "FOLDER", _path), "A folder for the full report.")
    no_text: bool = _declare(False, _SWITCH, "Leave prompts and responses out of the report.")

    # audit
    without_flagged: bool = _declare(False, _SWITCH, "Rank without the criteria that `criteria` flags.")
    epsilon: float = _declare(0.1, _number(float, "X", 0, 1), "How far a judge may trail an annotator.")
    probes: Sequence[Any] = _declare(
        (), Kind(list[str], "FILE.py:FN", _several), "A probe of your own. Repeatable."
    )
    only: Sequence[str] = _declare((), Kind(list[str], "CHECK,...", _names), "Run just these checks.")
    by: Sequence[str] = _declare(
        (),
        _COLUMNS,
        "Also slice by this column. Repeatable.",
    )
    max_error: float | None = _declare(
        None, Kind(float, "X", _error_rate), "The error allowed where the judge decides alone. Default: 0.05."
    )

    # tune
    split: Path | None = _declare(None, _FILE, "The split.csv that says which items are held out.")
    today: str | None = _declare(None, _NAME, "The recorded judge to beat; the first by default.")
    vary: Sequence[str] = _declare(
        ("style", "terse", "examples", "batch", "votes", "cutoff", "split", "panel", "cascade"),
        Kind(str, "WHAT,...", _names),
        "What to try; none compares just the judges given.",
    )

    # bench
    predictions: Sequence[Path] = _declare((), _FILES, "Verdicts in the benchmark's own format. Repeatable.")
    prompt: str | None = _declare(
        None, _choice("bare", "reason-first"), "For judgebench: how a model is asked. Default: reason-first."
    )

    # rubric write
    setting: str | None = _declare(
        None,
        _choice("direct", "examples", "agent", "procedure"),
        "Each adds to the one before. Default: the least that fits.",
    )
    examples: Sequence[Any] = _declare((), _FILES_OR_OBJECTS, "Rubrics of other tasks. Repeatable.")
    procedure: Path | None = _declare(None, _FILE, "Your written procedure, in place of ours.")
    distil: bool = _declare(False, _SWITCH, "Write the procedure from --examples.")
    max_steps: int = _declare(30, _COUNT, "The agent's calls per source.")

    # rubric compare
    matcher: str | None = _declare(
        None, _choice("lexical", "embeddings", "model"), "Default: lexical, which is weak."
    )
    embeddings: str | None = _declare(
        None, Kind(str, "SPEC", _text), "all-MiniLM-L6-v2 (default), a folder or provider/MODEL."
    )
    similarity: float | None = _declare(None, Kind(float, "X", _positive), "The cosine that is a match.")
    ceiling: Any = _declare(None, _FILE_OR_OBJECT, "A second human rubric.")
    responses: Any = _declare(None, _FILE_OR_OBJECT, "Responses for --judge to score with both.")

    # rubric lint
    source: Any = _declare(None, _FILE_OR_OBJECT, "The task or table of prompts, for --writer.")
    fix: Path | None = _declare(None, _FILE, "Write the rubric here, with the rewrites applied.")
    ignore: Sequence[str] = _declare((), Kind(list[str], "CODE,...", _names), "Leave these codes out.")

    # label
    budget: int | None = _declare(None, _COUNT, "Rows to label: 100, or as many as last time.")
    annotator: str | None = _declare(None, _NAME, "Who is labelling; your login name by default.")
    save: Path | None = _declare(None, _FILE, "The page saves to this CSV; labels.csv by default.")
    show: Sequence[str] = _declare((), _COLUMNS, "Also show this column to the annotator. Repeatable.")
    abstained: bool = _declare(False, _SWITCH, "Serve the rows on which the judge abstained.")
    min_confidence: float | None = _declare(
        None, _number(float, "X", 0, 1), "Serve those rows, and those on which its confidence is lower."
    )
    port: int = _declare(0, _number(int, "N", 0, 65535), "0 picks a free port.")
    no_browser: bool = _declare(False, _SWITCH, "Only print the page's address.")


def _is_set(value: Any) -> bool:
    return bool(value) if isinstance(value, tuple | dict) else value is not None


def keywords(group: type[_Parsed]) -> list[str]:
    """Return the names of the options in `group` that have a flag."""
    return [each.name for each in fields(group) if each.metadata]
