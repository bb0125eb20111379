"""Loading a user's function from its file, and telling one function from another."""

import inspect
import sys
import traceback
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import cache, partial, update_wrapper
from pathlib import Path
from threading import RLock
from types import ModuleType
from typing import Any

from voirdire.errors import InputError
from voirdire.findings import JudgeInfo
from voirdire.llm.calls import FunctionCall, Reply, digest
from voirdire.llm.endpoints import Redactor
from voirdire.llm.host import WorkingFolder, importable, reserve_stdout, stdout_protected

_MODULE_PREFIX = "voirdire_user_"
# A second thread must not find a module that is half loaded.
_LOADING = RLock()
_WORKING_FOLDERS: defaultdict[str, WorkingFolder] = defaultdict(WorkingFolder)  # by module


class FileFunction:
    """A function from a user's file. While it runs, it can import the files beside that one."""

    def __init__(self, file: Path, name: str, function: Callable[[Any], Any], folder: WorkingFolder) -> None:
        update_wrapper(self, function, updated=())
        self.file, self.name_in_file, self.function = file, name, function
        self.working_folder = folder

    def __call__(self, argument: object) -> Any:
        with importable(str(self.file.parent)), self.working_folder.entered():
            returned = self.function(argument)
        return self._awaited(returned) if inspect.isawaitable(returned) else returned

    async def _awaited(self, returned: Awaitable[Any]) -> Any:
        with importable(str(self.file.parent)), self.working_folder.entered():
            return await returned

    def __getattr__(self, name: str) -> Any:
        """The user's settings, such as `version` and `gpus`."""
        return getattr(self.function, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return load_function, (f"{self.file}:{self.name_in_file}",)


class UserFunction:
    """A function of one argument, with the name and version that the user gave it."""

    def __init__(
        self, function: Callable[[Any], Any], name: str | None = None, timeout: float | None = None
    ) -> None:
        self.function, self._timeout = function, timeout
        if isinstance(function, FileFunction):
            function = function.function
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

    def _call(self, argument: object, read: Callable[[object], Reply], *asked: object) -> FunctionCall:
        return FunctionCall(self.name, self.function, argument, read, self._key(*asked), self._timeout)

    def _key(self, *asked: object) -> str | None:
        """Return the store's key. Without a version there is none, as answers could go stale."""
        return None if self.version is None else digest(self._identity, self.version, *asked)

    def info(self) -> JudgeInfo:
        source = ""
        with suppress(OSError):
            source = Path(self._file()).read_text(encoding="utf-8", errors="replace")
        sha256 = digest(source, self._code.__qualname__, self.version)
        return JudgeInfo(name=self.name, kind="function", sha256=sha256, own_prompt=True)


def fields_of(value: Any) -> Any:
    """Return the fields of an object that has a `confidence`, as a dict. Any other value stays as it is."""
    if isinstance(value, Mapping) or not hasattr(value, "confidence"):
        return value
    names = [name for kind in ("_fields", "__dict__", "__slots__") for name in getattr(value, kind, ())]
    return {name: getattr(value, name, None) for name in (*names, "confidence") if not name.startswith("_")}


def unboxed(value: Any) -> Any:
    """Return what a NumPy or torch scalar or an enum's member holds. Any other value stays as it is."""
    if getattr(value, "shape", None) in ((), (1,)):
        value = value.item()
    return getattr(value, "value", value)


def load_function(reference: str) -> Callable[[Any], Any]:
    """Return the function that `file.py:name` names."""
    file, _, name = reference.rpartition(":")
    if not file:
        raise InputError(f'function "{reference}" is not of the form file.py:name.')
    with _LOADING:
        module = _load_module(Path(file))
    if not callable(getattr(module, name, None)):
        own = [
            n for n, f in vars(module).items() if inspect.isfunction(f) and f.__module__ == module.__name__
        ]
        raise InputError(f'{file}: has no function "{name}". It defines: {", ".join(own) or "none"}.')
    return _file_function(module, name)


@cache  # A run tells functions apart by their ids.
def _file_function(module: ModuleType, name: str) -> FileFunction:
    folder = _WORKING_FOLDERS[module.__name__]
    return FileFunction(Path(str(module.__file__)), name, getattr(module, name), folder)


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
    reserve_stdout()
    try:
        with importable(str(Path(file).parent)), stdout_protected(), _WORKING_FOLDERS[name].entered():
            exec(compile(source, file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[name], _WORKING_FOLDERS[name]
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file
        ]
        location = f"{path}, line {lines[-1]}" if lines else path
        cause = Redactor().line(f"{type(error).__name__}: {error}")
        raise InputError(f"{location}: fails on import ({cause}). Mend it and run again.") from error
    return module
