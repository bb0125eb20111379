"""The CPU time and peak memory of a whole Python process, for the benchmarks of commands."""

import os
import subprocess
import sys
from pathlib import Path


class Meter:
    """Runs Python in `folder`, which also keeps the bytecode, as an installed package would have it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._environment = {**os.environ, "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
        self._environment.pop("PYTHONDONTWRITEBYTECODE", None)

    def python(self, *arguments: str, source: Path | None = None) -> tuple[float, float]:
        """Return CPU seconds, user and system, and peak megabytes. `source` holds another voirdire."""
        environment = self._environment | ({"PYTHONPATH": str(source.absolute())} if source else {})
        command = [sys.executable, *arguments]
        child = subprocess.Popen(command, cwd=self._folder, env=environment, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = status
        if status:
            raise SystemExit(f"python {' '.join(arguments)} failed")
        return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024

    def voirdire(self, *arguments: str, source: Path | None = None) -> tuple[float, float]:
        return self.python("-m", "voirdire", *arguments, source=source)
