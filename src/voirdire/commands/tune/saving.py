"""The judge files that `tune` writes."""

from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from voirdire.errors import InputError
from voirdire.files import write_text
from voirdire.judges import JudgeSpec
from voirdire.judges.spec import spec_to_toml

WINNER = "judge.toml"
CHEAPER = "cheaper.toml"
_FOLDER = Path("voirdire-tune")


@dataclass(frozen=True)
class Destination:
    """`--out`: a folder for everything, or a `.toml` file for the winner alone."""

    out: Path

    @property
    def _is_file(self) -> bool:
        return self.out.suffix.lower() == ".toml"

    @property
    def folder(self) -> Path:
        return _FOLDER if self._is_file else self.out

    def path(self, name: str) -> Path:
        """Where `WINNER` or `CHEAPER` goes."""
        return self.out if self._is_file and name == WINNER else self.folder / name

    def check(self) -> None:
        """Refuse, before any call is paid for, to overwrite a judge that the user wrote or edited."""
        for path in map(self.path, (WINNER, CHEAPER)):
            if path.exists() and not (path.is_file() and _is_as_written(path)):
                raise InputError(
                    f"{path} is not as tune wrote it, and would be overwritten. "
                    "Move it, or give --out another name."
                )

    def save(self, specs: Mapping[str, JudgeSpec]) -> None:
        for name, spec in specs.items():
            path = self.path(name)
            write_text(path, _signed(spec_to_toml(spec, path.parent.resolve())))
        # What an earlier run left would pass for this run's advice.
        if CHEAPER not in specs:
            self.path(CHEAPER).unlink(missing_ok=True)


DEFAULT = Destination(_FOLDER)


def _signed(keys: str) -> str:
    mark = sha256(keys.encode(errors="replace")).hexdigest()[:8]
    return f"# Written by voirdire tune ({mark}).\n{keys}"


def _is_as_written(path: Path) -> bool:
    """An empty file has nothing to lose."""
    try:
        text = path.read_text(encoding="utf-8")
    except (OSError, UnicodeDecodeError):
        return False
    return text in ("", _signed(text.partition("\n")[2]))
