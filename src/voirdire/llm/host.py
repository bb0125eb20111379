"""Changes to the state of the whole process. Most are undone, and most are made only on the command line."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout, suppress
from contextvars import ContextVar
from pathlib import Path
from threading import Lock, current_thread
from typing import Any, ClassVar, TextIO

from voirdire.spelling import in_shell


def stdout_protected() -> AbstractContextManager[object]:
    """On the command line, a judge that prints must not spoil the JSON on standard output."""
    return redirect_stdout(sys.stderr) if in_shell() else nullcontext()


class _ReservedOutput:
    """Stands in for `sys.stdout`. Other threads, and exit handlers, find standard error behind it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._owner = stream, current_thread()

    def __getattr__(self, name: str) -> Any:
        is_ours = current_thread() is self._owner and self._owner.is_alive()
        return getattr(self._stream if is_ours else sys.stderr, name)


def reserve_stdout() -> None:
    """On the command line, move our output to a descriptor of its own, and point 1 at standard error.

    That keeps child processes and C libraries out of it. It is never undone, since those, and a function
    that timed out, may write until the process ends.
    """
    shared = sys.__stdout__
    if not in_shell() or shared is None or sys.stdout is not shared or sys.__stderr__ is None:
        return
    shared.flush()
    own = os.fdopen(os.dup(1), "w", buffering=1, encoding=shared.encoding, errors=shared.errors)
    os.dup2(2, 1)
    sys.stdout = _ReservedOutput(own)
    atexit.register(_close, own)


def _close(stream: TextIO) -> None:
    with suppress(OSError):  # Its reader has left.
        stream.close()


class WorkingFolder:
    """The working directory of some code of the user's. It is the process's only while that code runs."""

    _lock: ClassVar = Lock()
    _inside: ClassVar = ContextVar("voirdire_in_user_code", default=False)
    _users: ClassVar[int] = 0
    _ours: ClassVar[Path | None] = None

    def __init__(self) -> None:
        self._moved_to: Path | None = None

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Go to where the code last went, and afterwards come back.

        A block within another leaves that to the outer one, which ends even if a function hangs.
        """
        if self._inside.get():
            yield
            return
        shared, token = WorkingFolder, self._inside.set(True)
        with self._lock:
            if not shared._users:
                shared._ours = _current_folder()
            shared._users += 1
            _go_to(self._moved_to)
        try:
            yield
        finally:
            self._inside.reset(token)
            with self._lock:
                shared._users -= 1
                now = _current_folder()
                self._moved_to = None if now == shared._ours else now
                if not shared._users and now != shared._ours:
                    _go_to(shared._ours)


def _current_folder() -> Path | None:
    try:
        return Path.cwd()
    except OSError:  # It has been deleted.
        return None


def _go_to(folder: Path | None) -> None:
    if folder is not None:
        with suppress(OSError):
            os.chdir(folder)


@contextmanager
def gc_frozen() -> Iterator[None]:
    """Keep the garbage collector off what already exists: a pass over the SDK's classes stalls every call.

    Unfreezing cannot spare what a host program has frozen, so this is for the command line alone.
    """
    if not in_shell() or gc.get_freeze_count():
        yield
        return
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


class _ImportPath:
    """The folders of users' files, which are on `sys.path` only while some code of theirs runs."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._users = 0
        self._added: list[str] = []

    @contextmanager
    def including(self, folder: str) -> Iterator[None]:
        with self._lock:
            self._users += 1
            if folder not in sys.path:
                sys.path.append(folder)
                self._added.append(folder)
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                # All go together: removing one could make another thread's import skip the next.
                while self._added and not self._users:
                    # By identity, since the user's code may have added an equal entry of its own.
                    ours = self._added.pop()
                    sys.path[:] = [entry for entry in sys.path if entry is not ours]


importable = _ImportPath().including
