"""Changes to the state of the whole process. Each is undone, and most are made only on the command line."""

import gc
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from threading import Lock

from voirdire.spelling import in_shell


def stdout_protected() -> AbstractContextManager[object]:
    """On the command line, a judge that prints must not spoil the JSON on standard output."""
    return redirect_stdout(sys.stderr) if in_shell() else nullcontext()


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
