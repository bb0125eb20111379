"""The one place where a user's file becomes text. chardet names the encoding."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from voirdire.errors import InputError
from voirdire.spelling import option
from voirdire.text import listed

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
# What Windows and Excel save in. Each rarer candidate would cost right answers on these.
_CODE_PAGES = (*(f"cp125{n}" for n in range(8)), "cp874", "cp932", "cp949", "gb18030", "big5")
# These bytes alone can only be ASCII. UTF-16 would have zeros among them.
_PLAIN = bytes(range(32, 127)) + b"\t\n\r"
_BLOCK = 1 << 22
# A block of this size stays in the processor's cache between reading and decoding.
_CACHED = 1 << 16
# Enough text around an accent to show its language, and too little to drown it in English.
_PIECE = 64
# Above the 64 bytes from each block of the largest file, and below the 200,000 that chardet looks at.
_SAMPLE = 160_000


@dataclass
class Decoding:
    """The user's `encoding` option, and what there is to say of the files that were not UTF-8."""

    stated: str | None = None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


_ACTIVE: ContextVar[tuple[Decoding, ...]] = ContextVar("voirdire_decoding", default=())


@contextmanager
def decoding(stated: str | None = None, so_far: Decoding | None = None) -> Iterator[Decoding]:
    """Inside the block, read files that are not Unicode as `stated`. Blocks nest, and each is told."""
    outer = _ACTIVE.get()
    current = so_far or Decoding()
    current.stated = stated or _stated()
    token = _ACTIVE.set((*outer, current))
    try:
        yield current
    finally:
        _ACTIVE.reset(token)


def read_text(path: Path) -> str:
    """Return the text of a small file, with its line ends as they are."""
    return path.read_bytes().decode(confirmed(path, detect_encoding(path)))


def detect_encoding(path: Path) -> str:
    """Return the file's likely encoding. The stated one is for code pages, since a run's files are mixed."""
    sample = _sample(path)
    if not sample.translate(None, _PLAIN):
        return "utf-8"
    import chardet

    candidates = ("ascii", *_UNICODE, *_CODE_PAGES)
    found = chardet.detect(sample, include_encodings=candidates, compat_names=False)["encoding"]
    found = "utf-8" if found == "ascii" else found
    return found if found in _UNICODE else _stated() or found or "utf-8"


def _stated() -> str | None:
    return next((each.stated for each in reversed(_ACTIVE.get())), None)


def _sample(path: Path) -> bytes:
    """The start of each block, and the pieces that are not ASCII, however far down they are."""
    with path.open("rb") as file:
        sample = bytearray()
        for block in iter(partial(file.read, _BLOCK), b""):
            for at in range(0, _PIECE if block.isascii() else len(block), _PIECE):
                # The second byte of a character can be ASCII, so the byte before a piece counts too.
                if not at or not block[at - 1 : at + _PIECE].isascii():
                    sample += block[at : at + _PIECE]
                    if len(sample) > _SAMPLE:
                        return bytes(sample)
    # chardet forgives a last character that is cut short, and would take "Café" for UTF-8.
    return bytes(sample) + b"\n" * 4


def confirmed(path: Path, encoding: str) -> str:
    """Return `encoding` if the whole file is valid in it, and name any but UTF-8 to the user."""
    way_out = (
        f'Save it again as UTF-8 (in Excel, "CSV UTF-8"), or name its encoding with {option("encoding")}.'
    )
    is_guess = encoding not in _UNICODE and _stated() is None
    if is_guess and (line := _line_after_utf8(path)):
        raise InputError(
            f"{path}, line {line}: is not valid UTF-8, though the text before it is: the file mixes "
            f"encodings or was cut off. {way_out}"
        )
    if line := _first_bad_line(path, encoding):
        raise InputError(f"{path}, line {line}: is not valid {_name(encoding)}. {way_out}")
    if encoding in ("utf-8", "utf-8-sig"):
        return encoding
    message = f"{path}: is not UTF-8, and was read as {_name(encoding)}."
    if is_guess:
        words = re.findall(r"\w{0,20}[^\x00-\x7f]\w{0,20}", _sample(path).decode(encoding, "ignore"))
        message += (
            f" That is a guess, and gives {listed(list(dict.fromkeys(words))[:3])}. "
            f"If that is garbled, name the encoding with {option('encoding')}."
        )
    for each in _ACTIVE.get():
        if message not in (said := each.warnings if is_guess else each.notes):
            said.append(message)
    return encoding


def _name(encoding: str) -> str:
    if re.fullmatch(r"cp125\d", encoding):
        return f"Windows-{encoding[2:]} ({encoding})"
    return encoding.removesuffix("-sig").upper()


def _first_bad_line(path: Path, encoding: str) -> int | None:
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    with path.open("rb") as file:
        try:
            for block in iter(partial(file.read, _CACHED), b""):
                line += decoder.decode(block).count("\n")
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            return line + error.object[: error.start].count(b"\n")
        except UnicodeError:  # UTF-16 without its byte order mark
            return line
    return None


def _line_after_utf8(path: Path) -> int | None:
    """The first line that is not UTF-8, if it follows one that is. No code page reads both right."""
    with path.open("rb") as file:
        first = next((number for number, line in enumerate(file, 1) if not line.isascii()), 0)
    bad = _first_bad_line(path, "utf-8")
    return bad if bad and bad > first else None
