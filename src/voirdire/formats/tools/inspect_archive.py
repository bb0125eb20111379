"""Inspect's `.eval` files, which are zips of JSON files."""

import struct
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import zstandard

from voirdire import limits
from voirdire.errors import InputError
from voirdire.formats.tools.base import Record
from voirdire.table.cells import json_error, parse_json

# A run that was killed has only the second.
HEADERS = ("header.json", "_journal/start.json")
_ZSTANDARD = 93
# A member's local header, as far as the lengths of the name and the extra field that follow it.
_LOCAL_HEADER = struct.Struct("<26xHH")
_DAMAGE = (zipfile.BadZipFile, zstandard.ZstdError, zlib.error, struct.error, EOFError, OSError, RuntimeError)


def header_of(path: Path) -> Record:
    with limits.open_archive(path) as archive:
        name = next((name for name in HEADERS if name in archive.namelist()), None)
        if name is None:
            raise InputError(f"{path}: has no header.json, so it is not an Inspect log.")
        return _member(path, archive, name)


def samples_of(path: Path) -> Iterator[Record]:
    """One at a time, since a sample's events are far larger than what is kept of it."""
    with limits.open_archive(path) as archive:
        # A sample that was scored again is appended under its old name, and the last one counts.
        names = dict.fromkeys(
            n for n in archive.namelist() if n.startswith("samples/") and n.endswith(".json")
        )
        for row, name in enumerate(names, 1):
            yield _member(path, archive, name, row)


def _member(path: Path, archive: zipfile.ZipFile, name: str, row: int | None = None) -> Record:
    member = archive.getinfo(name)
    try:
        if member.compress_type == _ZSTANDARD:
            content = _unpacked(path, member)
        else:
            with archive.open(member) as stream:
                content = stream.read(member.file_size)
    except _DAMAGE as error:
        raise InputError(f"{path}: its part {name} cannot be unpacked ({error}). Copy it again.") from error
    try:
        fields = parse_json(content.decode(errors="replace"))
    except ValueError as error:
        raise json_error(f"{path}, part {name}", error) from error
    if not isinstance(fields, dict):
        raise InputError(f"{path}: its part {name} is not a JSON object, so it is not an Inspect log.")
    return Record(fields, str(path), row)


def _unpacked(path: Path, member: zipfile.ZipInfo) -> bytes:
    """Before Python 3.14, zipfile lists a Zstandard member and cannot open it."""
    with path.open("rb") as file:
        file.seek(member.header_offset)
        file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), 1)
        packed = file.read(min(member.compress_size, path.stat().st_size))
    # The limits were checked against the stated size, so no more than that is unpacked.
    with zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True) as stream:
        content = stream.read(member.file_size)
    if zlib.crc32(content) != member.CRC:
        raise zipfile.BadZipFile("its size or checksum is not the one stated")
    return content
