"""Writing files so that they appear whole or not at all."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from voirdire.errors import InputError
from voirdire.spelling import option


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, and move it into place if the block ends without an error."""
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written ({error.strerror or error}). Any earlier file there is untouched. "
            "Free some space or choose another path."
        ) from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="replace", newline="")


def check_folder(folder: Path) -> None:
    """Refuse an output folder that cannot be written. Creates nothing."""
    named = option("out", str(folder))
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
        if not nearest.is_dir():
            raise InputError(f"{named}: {nearest} is not a folder. Name a folder, new or existing.")
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(
            f"{named}: cannot be written ({error.strerror or error}). Choose another folder."
        ) from error


def is_same(one: Path, other: Path) -> bool:
    """Whether two paths name one file, be it through a link or one that is yet to be made."""
    try:
        return one.samefile(other)
    except (OSError, ValueError):
        with suppress(OSError, ValueError):
            return one.resolve() == other.resolve()
    return False


def remember_written(path: Path) -> None:
    """Keep a hash of the file beside it, so that a later run can tell whether anyone has edited it."""
    write_text(_hash_file(path), _hash_line(path))


def check_unedited(path: Path, keyword: str = "out") -> None:
    """Refuse to replace a file that is not as `remember_written` saw it. An empty one has nothing to lose."""
    with suppress(OSError):
        if (
            not path.exists()
            or not path.stat().st_size
            or _hash_file(path).read_bytes() == _hash_line(path).encode()
        ):
            return
    raise InputError(
        f"{path} is not as voirdire wrote it, and would be overwritten. "
        f"Move it, or give {option(keyword)} another name."
    )


def _hash_file(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")


def _hash_line(path: Path) -> str:
    return f"{sha256(path.read_bytes()).hexdigest()}\n"
