"""The most that voirdire reads. Each limit lies well above real use, and is refused before the work."""

import zipfile
from pathlib import Path

from voirdire.errors import InputError

MIB = 2**20
GIB = 2**30

MAX_FILE_BYTES = 8 * GIB
# Text that is parsed in one piece takes several times its size in memory.
MAX_DOCUMENT_BYTES = 1 * GIB
# The JSON parser's own limit, stated here for messages.
MAX_NESTING = 200
MAX_CELL_BYTES = 32 * MIB
# In a file over MAX_DOCUMENT_BYTES, a first line that is longer shows it to be no JSON lines.
MAX_LINE_BYTES = 64 * MIB
MAX_COLUMNS = 5_000
MAX_ROWS = 100_000_000
MAX_SHEET_CELLS = 50_000_000
MAX_EXPANDED_BYTES = 8 * GIB
# Logs and workbooks shrink up to about a hundredfold. Small archives may shrink as much as they like.
MAX_EXPANSION = 500
_HARMLESS_BYTES = 64 * MIB


def size_text(size: int) -> str:
    unit, name = (GIB, "GiB") if size >= GIB else (MIB, "MiB") if size >= MIB else (1024, "KiB")
    return f"{size / unit:.4g} {name}"


def check_size(
    path: Path, limit: int = MAX_FILE_BYTES, way_out: str = "Split it into several files."
) -> None:
    size = path.stat().st_size
    if size > limit:
        raise InputError(f"{path}: is {size_text(size)}, over the limit of {size_text(limit)}. {way_out}")


def check_expansion(path: Path, expanded: int) -> None:
    """Refuse a compressed file that would unpack to `expanded` bytes, if that is too many."""
    limit = min(MAX_EXPANDED_BYTES, max(_HARMLESS_BYTES, MAX_EXPANSION * path.stat().st_size))
    if expanded > limit:
        raise InputError(
            f"{path}: would unpack to {size_text(expanded)}, over the limit of {size_text(limit)} for an "
            "archive of its size. If it is real data, export it as CSV or JSON lines."
        )


def open_archive(path: Path) -> zipfile.ZipFile:
    """A zip whose stated sizes are within the limits. Read no more of a member than its `file_size`."""
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError) as error:
        raise InputError(f"{path}: is a damaged or unfinished zip archive. Save or copy it again.") from error
    try:
        check_expansion(path, sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            if member.file_size > MAX_DOCUMENT_BYTES:
                raise InputError(
                    f"{path}: its part {member.filename} unpacks to {size_text(member.file_size)}, over the "
                    f"limit of {size_text(MAX_DOCUMENT_BYTES)}. Split it into several files."
                )
    except InputError:
        archive.close()
        raise
    return archive


def check_width(name: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(
            f"{name}: has {width:,} columns, over the limit of {MAX_COLUMNS:,}. "
            "Give it a row for each criterion instead of a column."
        )
