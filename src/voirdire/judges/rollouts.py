"""The log of a training run's rollouts and verdicts: JSON lines in the table's own columns."""

import os
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock

from voirdire.errors import InputError
from voirdire.findings import JudgeInfo
from voirdire.formats.vocabulary import ALIASES, FALLBACKS, KNOWN, read_heading, snake_case
from voirdire.judges.base import Result
from voirdire.judges.submission import Submission
from voirdire.spelling import option
from voirdire.table import schema
from voirdire.table.cells import dump_json, parse_json
from voirdire.table.scale import Scale

# With all of these on each line, in the table's order, `audit` has nothing to guess.
_OURS = {
    *("item", "response_id", "criterion_id", "prompt", "response", "criterion", "reference", "weight"),
    *("category", "scale", "judge", "verdict", "rationale", "error"),
}
_COLUMNS = [column for column in schema.COLUMNS if column in _OURS]
# Beside the log's own texts and item, other names for them are only passed through.
_HARMLESS = FALLBACKS["item"].union(
    *(ALIASES[text] | FALLBACKS[text] - {"human"} for text in ("prompt", "response")), ALIASES["reference"]
)
_LINE_START = b'{"item":,"response_id":"rollout-'
_ITEM = re.compile(rb'(?<=^\{"item":)"(?:[^"\\]|\\.)*"?')
_LOCK_SECONDS = 60
_BLOCK = 1 << 16


class RolloutLog:
    """Appends a line for each rollout and criterion. Several processes, and later runs, can share a file."""

    def __init__(self, path: str | PathLike[str], judge: JudgeInfo) -> None:
        self.path = Path(path).absolute()
        self._judge = judge
        if self.path.suffix.lower() != ".jsonl":
            raise InputError(f"{option('log', str(path))}: the log is JSON lines. End its name in .jsonl.")
        with self._opened() as file:
            start = file.readline(_BLOCK)
        if not _is_ours(start):
            raise InputError(f"{path}: holds something other than rollouts. Give {option('log')} a new name.")

    def append(self, submissions: Sequence[Submission], results: Sequence[Result], step: int | None) -> None:
        """Write the rollouts of one step, with the results on all their tasks in order."""
        # Two rollouts may have the same text, and after a restart the same step, so neither names one.
        batch = secrets.token_hex(6)
        rows = (
            {**row, "item": submission.item, "response_id": f"rollout-{batch}-{index}"}
            for index, submission in enumerate(submissions)
            for row in submission.rows
        )
        lines = "".join(self._line(row, result, step) for row, result in zip(rows, results, strict=True))
        with self._opened() as file:
            _end_last_line(file)
            file.write(lines.encode())

    def _line(self, row: dict[str, Any], result: Result, step: int | None) -> str:
        judge = self._judge
        row = {_safe_name(name): cell for name, cell in row.items() if not name.startswith("_")}
        row |= {
            "judge": judge.name,
            "verdict": Scale.parse(row["scale"]).show(result.value),
            "rationale": result.rationale,
            "error": result.error,
            schema.JUDGE_SHA256: judge.sha256 and judge.sha256[:16],
        }
        known = {schema.STEP: step, schema.CONFIDENCE: result.confidence}
        row |= {name: value for name, value in known.items() if value is not None}
        others = [name for name in row if name not in schema.COLUMNS]
        return dump_json({name: row[name] for name in (*_COLUMNS, *others)}) + "\n"

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        lock = FileLock(self.path.with_name(f".{self.path.name}.lock"), timeout=_LOCK_SECONDS)
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with lock, self.path.open("ab+") as file:
                file.seek(0)
                yield file
        except OSError as error:
            raise InputError(
                f"{self.path}: cannot be written ({error.strerror or error}). "
                f"Free some space, or give {option('log')} another path."
            ) from error


@lru_cache(maxsize=1024)
def _safe_name(name: str) -> str:
    """Rename a column of the dataset, such as "human" or "model", that `audit` would give a meaning."""
    words = snake_case(name)
    if name in schema.COLUMNS or words in _HARMLESS:
        return name
    has_meaning = words in KNOWN or words == schema.CONFIDENCE
    return f"dataset_{name}" if has_meaning or read_heading(name, True, {}).criterion is None else name


def _is_ours(first_line: bytes) -> bool:
    """Whether the line starts as the log's do, as far as it goes."""
    return _LINE_START.startswith(_ITEM.sub(b"", first_line, count=1)[: len(_LINE_START)])


def _end_last_line(file: BinaryIO) -> None:
    """Remove the half line that a killed process left, which would make the file unreadable."""
    end = size = file.seek(0, os.SEEK_END)
    while end:
        start = file.seek(max(0, end - _BLOCK))
        if (at := file.read(end - start).rfind(b"\n")) >= 0:
            end = start + at + 1
            break
        end = start
    if end == size:
        return
    file.seek(end)
    try:
        parse_json(file.read().decode())
    except ValueError:
        file.truncate(end)
    else:
        file.write(b"\n")  # It is whole: an editor has only dropped the line's end.
