"""Replacing the files that voirdire wrote into a folder, and never one that someone else added or edited."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from hashlib import file_digest
from itertools import count
from os.path import lexists
from pathlib import Path
from typing import IO

from voirdire import files

# The hash and name of each file that voirdire put in the folder, in the form that `sha256sum -c` reads.
_MANIFEST = ".voirdire.sha256"


class OwnFiles:
    """The files of one folder that are as voirdire wrote them.

    Args:
        inputs: The paths that the run read. They count as the user's, whoever wrote them.

    Attributes:
        notes: A sentence for each file that had to take another name.
    """

    def __init__(self, folder: Path, inputs: Iterable[str] = ()) -> None:
        self._folder = folder
        self._inputs = list(inputs)
        self._listed: set[str] = set()
        self.notes: list[str] = []
        with suppress(OSError):
            self._listed = set(
                (folder / _MANIFEST).read_text(encoding="utf-8", errors="replace").splitlines()
            )

    def find(self, name: str) -> Path | None:
        """Return the file that was written for that name, under it or another."""
        pattern = re.escape(Path(name).stem) + r"(\.\d+)?" + re.escape(Path(name).suffix)
        return next((path for path in self._own() if re.fullmatch(pattern, path.name)), None)

    def replace(self, writers: Mapping[str, Callable[[IO[bytes]], None]]) -> dict[str, str]:
        """Write these files, remove an earlier run's others, and return the name that each was given."""
        if not (self._listed or writers):
            return {}
        own = {path.name for path in self._own()}
        names, lines = {}, set()
        for wanted, write in writers.items():
            names[wanted] = name = self._free_name(wanted, own)
            with files.replacing(self._folder / name) as scratch:
                with scratch.open("wb") as file:
                    write(file)
                lines.add(line := _line(name, scratch))
                # Listed before it is in place, so that a run that is killed leaves no file unaccounted for.
                with (self._folder / _MANIFEST).open("a", encoding="utf-8") as manifest:
                    manifest.write(f"{line}\n")
        for name in own - set(names.values()):
            with suppress(OSError):
                (self._folder / name).unlink()
        files.write_text(self._folder / _MANIFEST, "".join(f"{line}\n" for line in sorted(lines)))
        self._listed = lines
        return names

    def _free_name(self, wanted: str, own: set[str]) -> str:
        path = self._folder / wanted
        names = (f"{path.stem}{f'.{n}' * (n > 1)}{path.suffix}" for n in count(1))
        name = next(name for name in names if name in own or not lexists(self._folder / name))
        if name != wanted:
            self.notes.append(f"{path} is yours, so it was left as it is. This run's is {name}.")
        return name

    def _own(self) -> list[Path]:
        names = {line.partition("  ")[2] for line in self._listed}
        found = []
        for path in sorted(self._folder.iterdir()) if names else ():
            with suppress(OSError):
                if path.name in names and _line(path.name, path) in self._listed and not self._is_input(path):
                    found.append(path)
        return found

    def _is_input(self, path: Path) -> bool:
        named = (Path(name) for name in self._inputs)
        return any(given.name == path.name and given.exists() and given.samefile(path) for given in named)


def _line(name: str, path: Path) -> str:
    with path.open("rb") as file:
        return f"{file_digest(file, 'sha256').hexdigest()}  {name}"
