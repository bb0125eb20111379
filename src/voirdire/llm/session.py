"""One run's calls: blocking methods over an event loop of its own, with Ctrl-C and a progress bar."""

import sys
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any, Self, TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from voirdire.findings import Usage
from voirdire.llm.batch.base import BatchBackend
from voirdire.llm.budget import INTERRUPTED, RunState
from voirdire.llm.concurrency import ConcurrencyLimiter
from voirdire.llm.dispatch import Dispatcher, Transport
from voirdire.llm.executor import Executor, LoopThread, ThreadExecutor
from voirdire.llm.host import stdout_protected
from voirdire.llm.live import LiveTransport
from voirdire.llm.store import Store
from voirdire.options import BatchOptions, CallOptions
from voirdire.spelling import in_shell

T = TypeVar("T")
_REDRAW_SECONDS = 0.2
_CLOSE_SECONDS = 5


class Session:
    """One run's calls, under one budget and store. Use it in a `with` block.

    A spent budget, a refused key, a dead server or Ctrl-C raises nothing: `stopped` says which, and what was
    not asked comes back as `not_asked`. What can be known before a call (no key, no price, an unusable store)
    raises `InputError`.

    Args:
        options: Where these are also `BatchOptions` that ask for batches, use `run_rounds`.
        transport: Makes what carries live calls to models.
    """

    def __init__(
        self,
        options: CallOptions | None = None,
        *,
        transport: Callable[[RunState, ConcurrencyLimiter], Transport] = LiveTransport,
    ) -> None:
        self.options = options = options or CallOptions()
        store = Store(options.store)
        self._state = state = RunState(options)
        self._limiter = limiter = ConcurrencyLimiter(options.concurrency, state)
        self._batch = _batch_backend(state, store, options) if isinstance(options, BatchOptions) else None
        self._calls = Dispatcher(
            state, store, limiter, self._batch or transport(state, limiter), _executor(options.executor)
        )
        self._bar = _ProgressBar(state)
        self._running: LoopThread | None = None

    @property
    def usage(self) -> Usage:
        return self._state.used.usage()

    @property
    def planned(self) -> Usage:
        """What a dry run would have sent. Tokens and cost are estimates."""
        return self._state.planned.usage()

    @property
    def notes(self) -> list[str]:
        return self._state.notes

    @property
    def stopped(self) -> str | None:
        return self._state.stopped

    @contextmanager
    def trying(self) -> Iterator[None]:
        """Make calls that the server may refuse, and let the run go on if it does."""
        was_running = not self.stopped
        yield
        if was_running:
            self._state.resume()

    def run_rounds(self, work: Callable[[], T]) -> T:
        """Return `work()`, once the calls that it makes are answered. With live calls, it runs once.

        With batches, `work` sees only the store, and the calls that it lacks are gathered. When those are
        answered it runs again, and may want more, as a cascade does.
        """
        state, batch = self._state, self._batch
        if batch is None or self.options.dry_run:
            return work()
        while True:
            # Each round reads and notes everything again, so only the last one's counts and notes stand.
            batch.due, state.used.stored, earlier = {}, 0, len(state.notes)
            result = work()
            state.notes, notes = state.notes[:earlier], state.notes[earlier:]
            if state.stopped or not batch.due or not self._wait(batch.advance()):
                break
        if not state.stopped and (reason := batch.conclude()):
            state.stop(reason)
        state.notes += notes
        state.used.stored = max(0, state.used.stored - batch.newly_stored)
        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the store and the connections, and end the threads."""
        if self._running is None:
            self._calls.store.close()
            return
        running, self._running = self._running, None
        # A connection or a worker that will not close must not keep the process from ending.
        closing = wait([running.submit(self._calls.close())], _CLOSE_SECONDS)
        running.stop()
        if closing.done:
            running.thread.join(_CLOSE_SECONDS)

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        """Run `work` on the loop, with the caller's context variables."""
        # The loop has a thread of its own, so that a notebook's running loop is no obstacle.
        running = self._running = self._running or LoopThread("voirdire-calls")
        with stdout_protected():
            future = running.submit(work)
            try:
                self._bar.show_until(future)
            except KeyboardInterrupt:
                running.loop.call_soon_threadsafe(self._interrupt)
            return future.result()

    def _interrupt(self) -> None:
        if not (self._batch and self._batch.interrupt()):
            self._state.stop(INTERRUPTED)
            self._limiter.cancel_all()


def _batch_backend(state: RunState, store: Store, options: BatchOptions) -> BatchBackend | None:
    if options.batch:
        from voirdire.llm.batch.api import ApiBackend

        return ApiBackend(state, store, wait=not options.no_wait)
    if options.batch_requests or options.batch_results:
        from voirdire.llm.batch.files import FileBackend

        return FileBackend(state, store, options.batch_requests, options.batch_results)
    return None


def _executor(name: str) -> Executor:
    if name == "ray":
        from voirdire.llm.ray import RayExecutor

        return RayExecutor()
    return ThreadExecutor()


class _ProgressBar:
    """One count for the whole run, on the screen only while it waits for live calls."""

    def __init__(self, state: RunState) -> None:
        self._state = state
        self._waited = 0.0

    def show_until(self, future: Future[Any]) -> None:
        state, since = self._state, time.monotonic() - self._waited
        bar: Progress | None = None
        try:
            while wait([future], timeout=_REDRAW_SECONDS).not_done:
                if state.options.progress and state.wanted and not state.batched and sys.stderr.isatty():
                    bar = bar or _started_bar()
                    text = self._text(time.monotonic() - since)
                    bar.update(bar.task_ids[0], description=text, completed=state.ended, total=state.wanted)
                    bar.refresh()
        finally:
            self._waited = time.monotonic() - since
            if bar:
                bar.stop()

    def _text(self, waited: float) -> str:
        state, usage = self._state, self._state.used.usage()
        parts = [f"{state.ended:,}/{state.wanted:,} calls"]
        if usage.stored:
            parts.append(f"{usage.stored:,} stored")
        if usage.cost is not None:
            parts.append(f"${usage.cost:.2f}" if usage.cost >= 1 else f"${usage.cost:.4f}")
        if state.ended:
            minutes, seconds = divmod(round(waited / state.ended * (state.wanted - state.ended)), 60)
            parts.append(f"{minutes}:{seconds:02} left")
        return " · ".join(parts)


def _started_bar() -> Progress:
    bar = Progress(
        BarColumn(bar_width=24),
        TextColumn("{task.description}"),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=in_shell(),
    )
    bar.add_task("")
    bar.start()
    return bar
