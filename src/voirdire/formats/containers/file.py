"""An input file: its encoding, its text and its JSON records."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

from voirdire import limits
from voirdire.errors import InputError
from voirdire.table.cells import dump_json, json_error, parse_json

_BLOCK = 1 << 22
# UTF-32's little-endian mark starts with UTF-16's.
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_SAVE_AGAIN = 'Save it again as UTF-8 (in Excel, "CSV UTF-8").'


def bom_encoding(head: bytes) -> str | None:
    """The encoding that a byte order mark, or the zero bytes of UTF-16, give away."""
    for bom, name in _BOMS:
        if head.startswith(bom):
            return name
    even, odd = head[0:200:2].count(0), head[1:200:2].count(0)
    if max(even, odd) > len(head[:200]) / 4 and min(even, odd) <= max(even, odd) / 10:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def encoding_of(path: Path, head: bytes) -> str:
    """An encoding in which the whole file decodes. Windows-1252 is the only one guessed."""
    announced = bom_encoding(head)
    line, is_ascii = _first_bad_line(path, announced or "utf-8")
    if line is None:
        return announced or "utf-8"
    if announced is None and is_ascii and _first_bad_line(path, "cp1252")[0] is None and _is_western(head):
        return "cp1252"
    name = (announced or "utf-8").removesuffix("-sig").upper()
    cause = (
        "is in none of the encodings UTF-8, UTF-16 and Windows-1252"
        if announced is None and is_ascii
        else f"is not valid {name}, though the text before it is: the file mixes encodings or was cut off"
    )
    raise InputError(f"{path}, line {line}: {cause}. {_SAVE_AGAIN}")


def _first_bad_line(path: Path, encoding: str) -> tuple[int | None, bool]:
    """The first line that does not decode, and whether all before it was ASCII."""
    decoder = codecs.getincrementaldecoder(encoding)()
    line, is_ascii = 1, True
    with path.open("rb") as file:
        while True:
            block = file.read(_BLOCK)
            try:
                decoder.decode(block, final=not block)
            except UnicodeDecodeError as error:
                before = error.object[: error.start]
                return line + before.count(b"\n"), is_ascii and before.isascii()
            if not block:
                return None, is_ascii
            line, is_ascii = line + block.count(b"\n"), is_ascii and block.isascii()


def _is_western(head: bytes) -> bool:
    # Almost any bytes decode as Windows-1252. Cyrillic, Greek and East Asian ones come in long runs.
    in_runs = sum(map(len, re.findall(rb"[\x80-\xff]{4,}", head)))
    return in_runs <= len(re.findall(rb"[\x80-\xff]", head)) / 3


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
    def head_text(self) -> str:
        return self.head.decode(bom_encoding(self.head) or "utf-8", errors="replace")

    @cached_property
    def encoding(self) -> str:
        return encoding_of(self.path, self.head)

    @cached_property
    def text(self) -> str:
        """The whole file, with its line ends as they are."""
        way_out = "Only JSON lines, Parquet and regular CSV in UTF-8 can be larger."
        limits.check_size(self.path, limits.MAX_DOCUMENT_BYTES, way_out)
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
