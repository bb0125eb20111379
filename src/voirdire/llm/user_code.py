"""Loading a user's function from its file, and telling one function from another."""

import inspect
import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from voirdire.errors import InputError
from voirdire.findings import JudgeInfo
from voirdire.llm.calls import digest
from voirdire.llm.endpoints import Redactor

_MODULE_PREFIX = "voirdire_user_"


class UserFunction:
    """A function of one argument, with the name and version that the user gave it."""

    def __init__(self, function: Callable[[Any], Any], name: str | None) -> None:
        self.function = function
        inner = inspect.unwrap(function.func if isinstance(function, partial) else function)
        self._code = inner if hasattr(inner, "__qualname__") else type(inner)
        self.name = name or str(getattr(function, "__name__", self._code.__name__))
        version = getattr(function, "version", None)
        self.version = None if version is None else str(version)
        self._identity = (self._file(), self._code.__qualname__, getattr(function, "__name__", ""))
        try:
            inspect.signature(function).bind(None)
        except TypeError as error:
            raise InputError(f"{self.name} must take one argument, as in def {self.name}(case).") from error
        except ValueError:
            pass  # Some built-in callables have no signature to check.

    def _file(self) -> str:
        try:
            return inspect.getfile(self._code)
        except (TypeError, OSError):
            return ""

    def key(self, *asked: object) -> str | None:
        """The store's key for one call. Without a version, nothing says when an answer goes stale."""
        return None if self.version is None else digest(self._identity, self.version, *asked)

    def info(self) -> JudgeInfo:
        source = ""
        with suppress(OSError):
            source = Path(self._file()).read_text(encoding="utf-8", errors="replace")
        mark = digest(source, self._code.__qualname__, self.version)
        return JudgeInfo(name=self.name, kind="function", sha256=mark, own_prompt=True)


def load_function(reference: str) -> Callable[[Any], Any]:
    """The function that `file.py:name` names."""
    file, _, name = reference.rpartition(":")
    if not file:
        raise InputError(f'function "{reference}" is not of the form file.py:name.')
    module = _load_module(Path(file))
    function: Callable[[Any], Any] | None = getattr(module, name, None)
    if not callable(function):
        own = [
            n for n, f in vars(module).items() if inspect.isfunction(f) and f.__module__ == module.__name__
        ]
        raise InputError(f'{file}: has no function "{name}". It defines: {", ".join(own) or "none"}.')
    return function


def origin_of(function: object) -> tuple[Path, str] | None:
    """The file and the name by which `load_function` gives `function`, if it does."""
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith(_MODULE_PREFIX):
            for name, value in vars(module).items():
                if value is function:
                    return Path(str(module.__file__)), name
    return None


def _load_module(path: Path) -> ModuleType:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    file = str(path.resolve())
    # One module for each version of the file, so that a reward model in it is loaded once.
    name = f"{_MODULE_PREFIX}{digest(file, source)[:16]}"
    if name in sys.modules:
        return sys.modules[name]
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = file
    if (folder := str(Path(file).parent)) not in sys.path:
        sys.path.append(folder)
    try:
        with redirect_stdout(sys.stderr):
            exec(compile(source, file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file
        ]
        place = f"{path}, line {lines[-1]}" if lines else path
        cause = Redactor().line(f"{type(error).__name__}: {error}")
        raise InputError(f"{place}: fails on import ({cause}). Mend it and run again.") from error
    return module
