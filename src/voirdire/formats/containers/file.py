"""An input file: its encoding, its text and its JSON records."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

from voirdire import decoding, limits
from voirdire.errors import InputError
from voirdire.table.cells import dump_json, json_error, parse_json

_LARGER = "Only JSON lines, Parquet and regular CSV in UTF-8 can be larger."
_JSON_START = re.compile(r"""\s*(?:\{\s*(?:["'}]|$)|\[\s*(?:[\[\]{"]|[-\d.]+\s*[,\]]|$))""")


class InputFile:
    """A file or folder, decoded and parsed at most once however many readers look at it.

    `head`, `document` and `first_record` serve detection, and are empty where the content is malformed.
    `text` and `stream` raise an `InputError` that names the line.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def error(self, text: str) -> InputError:
        return InputError(f"{self.path}: {text}")

    @cached_property
    def head(self) -> bytes:
        """The first bytes; empty for a folder."""
        if self.path.is_dir():
            return b""
        with self.path.open("rb") as file:
            return file.read(65536)

    @cached_property
    def _is_oversized_json(self) -> bool:
        """Whether the file is one JSON value and too large to parse. At most its first line is read."""
        start = self.head.replace(b"\0", b"").decode("ascii", errors="ignore")
        if not _JSON_START.match(start) or self.path.stat().st_size <= limits.MAX_DOCUMENT_BYTES:
            return False
        if start.lstrip().startswith("["):
            return True
        with self.path.open("rb") as file:
            line = next(filter(bytes.strip, iter(partial(file.readline, limits.MAX_LINE_BYTES), b"")), b"")
            return not (line.endswith(b"\n") and line.rstrip(b"\0 \t\r\n").endswith(b"}") and file.read(1))

    @cached_property
    def _likely_encoding(self) -> str:
        if self._is_oversized_json:
            limits.check_size(self.path, limits.MAX_DOCUMENT_BYTES, _LARGER)
        return decoding.detect_encoding(self.path) if self.head else "utf-8"

    @cached_property
    def head_text(self) -> str:
        return self.head.decode(self._likely_encoding, errors="replace")

    @cached_property
    def encoding(self) -> str:
        return decoding.confirmed(self.path, self._likely_encoding)

    @cached_property
    def text(self) -> str:
        """The whole file, with its line ends as they are."""
        limits.check_size(self.path, limits.MAX_DOCUMENT_BYTES, _LARGER)
        return self.path.read_bytes().decode(self.encoding)

    @property
    def is_json(self) -> bool:
        """Whether the file starts as JSON or JSON lines do."""
        return bool(_JSON_START.match(self.head_text))

    @cached_property
    def is_json_lines(self) -> bool:
        """Whether the first line is a whole JSON value and more lines follow."""
        first = [line for _, line in islice(self.lines(), 2)] if self.is_json else []
        if len(first) < 2:
            return False
        return not isinstance(_parse_or_error(first[0]), ValueError) or all(x.startswith('{"') for x in first)

    @cached_property
    def _parsed(self) -> Any:
        return _parse_or_error(self.text)

    @cached_property
    def document(self) -> Any:
        """The file as one JSON value, or None if it is not one."""
        if not self.is_json or self.is_json_lines or isinstance(self._parsed, ValueError):
            return None
        return self._parsed

    @cached_property
    def first_record(self) -> dict[str, Any]:
        """The first object of a JSON list or of JSON lines, for detection; empty if there is none."""
        try:
            return next(self.stream())[1] if self.is_json else {}
        except (InputError, StopIteration):
            return {}

    def has_fields(self, *keys: str) -> bool:
        """Whether the first record has all of those fields. Never true of a folder."""
        return all(key in self.first_record for key in keys)

    def stream(self, lines: Iterable[tuple[int, str]] = ()) -> Iterator[tuple[int, dict[str, Any]]]:
        """The objects of a JSON list or of JSON lines, lazily, each with its position or line from 1.

        `lines` limits them to some of `lines()`.
        """
        if self.is_json_lines:
            values = self._each_parsed(lines or self.lines())
        elif isinstance(self._parsed, ValueError):
            values = self._each_parsed(self._run_of_objects())
        else:
            values = enumerate(self._parsed if isinstance(self._parsed, list) else [self._parsed], 1)
        for row, value in values:
            if not isinstance(value, dict):
                raise InputError(
                    f"{self.path}, row {row}: {dump_json(value)[:40]} is not a JSON object. "
                    'Each row must be one, such as {"prompt": "...", "response": "..."}.'
                )
            yield row, value

    def _each_parsed(self, lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, Any]]:
        for row, line in lines:
            try:
                yield row, parse_json(line)
            except ValueError as error:
                raise json_error(str(self.path), error, row) from error

    def _run_of_objects(self) -> Iterator[tuple[int, str]]:
        """Indented objects one after another, as jq prints them."""
        if "trailing characters" not in str(self._parsed):
            raise json_error(str(self.path), self._parsed)
        decoder, gap = json.JSONDecoder(), re.compile(r"\s*")
        at, line = 0, 1
        while (start := gap.match(self.text, at).end()) < len(self.text):  # type: ignore[union-attr]
            line += self.text.count("\n", at, start)
            try:
                at = decoder.raw_decode(self.text, start)[1]
            except (ValueError, RecursionError):
                at = len(self.text)
            yield line, self.text[start:at]
            line += self.text.count("\n", start, at)

    def lines(self) -> Iterator[tuple[int, str]]:
        """The lines that are not blank, with their numbers."""
        with self.path.open(encoding=self.encoding) as file:
            for row, line in enumerate(iter(partial(file.readline, limits.MAX_DOCUMENT_BYTES), ""), 1):
                # Files that were joined end to end keep each one's byte order mark.
                if line := line.strip("\ufeff\x1a \t\n"):
                    yield row, line


def _parse_or_error(text: str) -> Any:
    try:
        return parse_json(text)
    except ValueError as error:
        return error


@contextmanager
def reading_from(path: Path, advice: str = "Check the path.") -> Iterator[None]:
    """Turn an `OSError` inside the block into an `InputError` that names `path`."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"{path}: cannot be read ({cause}). {advice}") from error
