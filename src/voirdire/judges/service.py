"""A judge that stays open for as long as a program runs, for any of its threads, event loops and children.

A run ends at its first stop, keeps every reply, and belongs to one thread. This does none of those.
"""

import asyncio
import atexit
import logging
import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from threading import RLock
from typing import Any, NamedTuple

from voirdire.findings import Usage
from voirdire.judges.base import Judge, Result, Task
from voirdire.judges.runner import Runner
from voirdire.judges.schema import JudgeSpec
from voirdire.judges.spec import resolve_judge, spec_of
from voirdire.llm.budget import UsageCounter
from voirdire.llm.calls import Reply
from voirdire.llm.executor import LoopThread
from voirdire.llm.store import Store
from voirdire.options import CallOptions
from voirdire.table.schema import Null

_log = logging.getLogger(__name__)
_CLOSE_SECONDS = 5
_CLOSED = "The grader was closed during the call."


class _Spending(NamedTuple):
    """The usage, and what counts against `max_calls` and `max_cost`."""

    used: UsageCounter
    calls: int = 0
    dollars: float = 0.0


class _NoStore(Store):
    """Keeps nothing. A run's store without a path would grow in memory with every call."""

    def prepare(self) -> None:
        pass

    def put(self, source: str, replies: dict[str, Reply]) -> dict[str, Reply]:
        return replies


class _LockedStore(Store):
    """A store that another thread can close between two uses. It opens again by itself."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.lock = RLock()
        self._takes_writes = False

    def prepare(self) -> None:
        """Prove it again only after a failure, since here every call would pay for the proof."""
        if not self._takes_writes:
            super().prepare()
            self._takes_writes = True

    def put(self, source: str, replies: dict[str, Reply]) -> dict[str, Reply]:
        self._takes_writes = False
        kept = super().put(source, replies)
        self._takes_writes = True
        return kept

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        with self.lock, super()._explaining():
            yield

    def close(self) -> None:
        with self.lock:
            super().close()


class _OpenRunner(Runner):
    """One process's connections, store and event loop for one judge."""

    def __init__(self, judge: Judge, options: CallOptions, spending: _Spending) -> None:
        super().__init__(options)
        self.store = self._calls.store = _LockedStore(options.store) if options.store else _NoStore(None)
        self._state.used = spending.used.model_copy()
        self._state.calls, self._state.spent = spending.calls, spending.dollars
        self._judge = judge
        self._active: set[asyncio.Task[Any]] = set()
        self._last_stop: str | None = None
        self._closing = False
        self._notes_logged = 0
        self.check([judge])

    def spending(self) -> _Spending:
        state = self._state
        # Calls in flight may yet be billed.
        return _Spending(state.used.model_copy(), state.calls, state.spent + sum([*state.reserved.values()]))

    def submit(self, tasks: Sequence[Task]) -> Future[list[Result]]:
        self._running = self._running or LoopThread("voirdire-grader")
        return self._running.submit(self._grade(tasks))

    def show_progress(self, future: Future[Any]) -> None:
        if self.options.progress:
            self._bar.show_until(future)

    async def _grade(self, tasks: Sequence[Task]) -> list[Result]:
        state, task = self._state, asyncio.current_task()
        assert task
        if state.stopped and not self._closing:
            # A server that was down may be back. A spent budget stops the next call again.
            self._last_stop, state.stopped = state.stopped, None
            state.halted.clear()
        self._active.add(task)
        try:
            results = await self._judge.grade(tasks, self._calls)
        finally:
            self._active.discard(task)
        for note in state.notes[self._notes_logged :]:
            _log.warning("%s", note)
        self._notes_logged = len(state.notes)
        if reason := state.stopped or self._last_stop:
            why = Null.NOT_ASKED.because(reason)
            return [replace(r, error=why) if r.error == Null.NOT_ASKED else r for r in results]
        return results

    def begin_closing(self) -> Future[None] | None:
        """Close without waiting, since the garbage collector may call this on the loop's own thread."""
        if (running := self._running) is None:
            self.store.close()
            return None
        closing = running.submit(self._close())
        closing.add_done_callback(lambda _: running.stop())
        return closing

    def close(self) -> None:
        if (closing := self.begin_closing()) and wait([closing], _CLOSE_SECONDS).done and self._running:
            self._running.thread.join(_CLOSE_SECONDS)

    async def _close(self) -> None:
        self._closing = True
        self._state.stop(_CLOSED)
        while self._active:
            self._limiter.cancel_all()
            await asyncio.wait(self._active, timeout=0.05)
        await self._calls.close()


class JudgeService:
    """Grades tasks for any thread or event loop, under one budget, store and limit on concurrency.

    A copy, made by pickling or by a fork, starts from the usage so far and opens connections of its own.
    """

    def __init__(
        self,
        judge: Any,
        options: CallOptions,
        values: Mapping[str, str],
        spending: _Spending | None = None,
    ) -> None:
        self.judge = resolve_judge(judge, options.base_url, values)
        # A worker may have another working directory, and none of the judge's TOML files.
        is_object = isinstance(judge, Judge) or callable(judge)
        self._portable = judge if is_object else _with_absolute_paths(spec_of(judge, options.base_url))
        self.options = replace(options, store=options.store and options.store.absolute())
        self._values = dict(values)
        self._spending = spending or _Spending(UsageCounter())
        self._lock = RLock()
        self._runner: _OpenRunner | None = None
        _SERVICES.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return JudgeService, (self._portable, self.options, self._values, self._spent())

    @property
    def usage(self) -> Usage:
        return self._spent().used.usage()

    def open(self) -> _OpenRunner:
        """Raise for a missing key or price. Threads and connections wait for the first call."""
        with self._lock:
            if self._runner is None:
                self._runner = _OpenRunner(self.judge, self.options, self._spending)
                self._finalizer = weakref.finalize(self, self._runner.begin_closing)
                self._finalizer.atexit = False
            return self._runner

    def grade(self, tasks: Sequence[Task]) -> list[Result]:
        """Block until each task has its result. One that a stop left `not_asked` has the reason."""
        runner, future = self._submit(tasks)
        try:
            runner.show_progress(future)
            return future.result()
        finally:
            future.cancel()  # After Ctrl-C, nobody waits for the calls that are left.

    async def agrade(self, tasks: Sequence[Task]) -> list[Result]:
        return await asyncio.wrap_future(self._submit(tasks)[1])

    def close(self) -> None:
        """End the calls in flight, the connections and the threads. A later call opens new ones."""
        with self._lock:
            if self._runner is not None:
                self._runner.close()
                self._release()

    def _submit(self, tasks: Sequence[Task]) -> tuple[_OpenRunner, Future[list[Result]]]:
        with self._lock:
            runner = self.open()
            return runner, runner.submit(tasks)

    def _spent(self) -> _Spending:
        runner = self._runner
        return runner.spending() if runner else self._spending

    def _release(self) -> None:
        self._finalizer.detach()
        self._spending, self._runner = self._spent(), None

    def _leave_parent(self) -> None:
        self._lock = RLock()
        if self._runner is not None:
            # Its thread is gone, and its sockets are the parent's: neither use them nor let them be closed.
            _INHERITED.append(self._runner)
            self._release()


def _with_absolute_paths(spec: JudgeSpec) -> JudgeSpec:
    members = [_with_absolute_paths(spec_of(member)) for member in spec.members]
    function = spec.function and str(Path(spec.function).absolute())
    return spec.model_copy(update={"members": members, "function": function})


_SERVICES: weakref.WeakSet[JudgeService] = weakref.WeakSet()
_INHERITED: list[_OpenRunner] = []
_HELD: list[_LockedStore] = []


def _hold_stores(seconds: float = -1) -> None:
    """Close each store and keep it so. An SQLite connection that crosses a fork can damage its file."""
    for runner in [service._runner for service in _SERVICES]:
        if runner and isinstance(store := runner.store, _LockedStore) and store.lock.acquire(timeout=seconds):
            _HELD.append(store)
            store.close()


def _release_stores() -> None:
    for store in list(_HELD):
        try:
            store.lock.release()
        except RuntimeError:  # Another thread holds it, for a fork of its own.
            continue
        _HELD.remove(store)


def _in_child() -> None:
    _HELD.clear()
    for service in _SERVICES:
        service._leave_parent()


@atexit.register
def _at_exit() -> None:
    """Leave each store as one whole file. The threads are daemons, so nothing else needs to end."""
    _hold_stores(1)
    _release_stores()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_hold_stores, after_in_parent=_release_stores, after_in_child=_in_child)
