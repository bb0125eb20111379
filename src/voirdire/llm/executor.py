"""Running users' functions in this process, where one that hangs holds up neither the run nor its end."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any, NamedTuple, Protocol, TypeVar

T = TypeVar("T")
# How long cancelled coroutines get to clean up.
_CLOSE_SECONDS = 1.0


class Outcome(NamedTuple):
    """Carries even SystemExit as a value, since raising that in a task would end the event loop."""

    returned: object = None
    error: BaseException | None = None


class FunctionTimeout(Exception):
    """The error of a call that was given up, as against a TimeoutError that the function raised."""


class Executor(Protocol):
    """Runs a user's function. The seconds of `timeout` count from when the function starts."""

    async def run(self, function: Callable[[Any], Any], argument: object, timeout: float) -> Outcome: ...

    async def close(self) -> None: ...


class LoopThread:
    """An event loop in a daemon thread."""

    def __init__(self, name: str) -> None:
        self.loop = asyncio.new_event_loop()
        self.thread = Thread(target=self._serve, name=name, daemon=True)
        self.thread.start()

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Start `work` there, with the caller's context variables."""
        return asyncio.run_coroutine_threadsafe(work, self.loop)

    def stop(self) -> None:
        self.loop.call_soon_threadsafe(self.loop.stop)

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop) as owner:
            owner.get_loop().run_forever()


class _DaemonThreads(ThreadPoolExecutor):
    """Serves `asyncio.to_thread`. The interpreter would wait at its exit for the usual pool's threads."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()

        def work() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(fn(*args, **kwargs))
                except BaseException as error:
                    future.set_exception(error)

        Thread(target=work, name="voirdire-function", daemon=True).start()
        return future


class ThreadExecutor:
    """Plain functions run in threads. Async ones share a loop that is not the run's, since they may block it.

    The threads are daemons, unlike a ThreadPoolExecutor's, so a function that hangs cannot outlast the run.
    """

    def __init__(self) -> None:
        self._queue: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._threads: list[Thread] = []
        self._busy = 0
        self._loop: LoopThread | None = None

    async def run(
        self, function: Callable[[Any], Any], argument: object, timeout: float | None = None
    ) -> Outcome:
        try:
            if inspect.iscoroutinefunction(function):
                outcome = _called(function, argument)
            else:
                outcome = await asyncio.wait_for(self._in_thread(function, argument), timeout)
            if inspect.isawaitable(outcome.returned):
                return await self._on_loop(outcome.returned, timeout)
        except TimeoutError:
            return Outcome(error=FunctionTimeout())
        return outcome

    async def close(self) -> None:
        for _ in self._threads:
            self._queue.put(None)
        if self._loop:
            self._loop.stop()
            self._loop.thread.join(_CLOSE_SECONDS)
        # A function that is still running may never return.
        for thread in () if self._busy else self._threads:
            thread.join()

    async def _on_loop(self, awaitable: Awaitable[Any], timeout: float | None) -> Outcome:
        while True:
            if self._loop is None:
                self._loop = LoopThread("voirdire-async")
                self._loop.loop.set_default_executor(_DaemonThreads())
            loop = self._loop
            started: Future[None] = Future()
            # The task's own future ends a turn of that loop later, when another call may be blocking it.
            ended: Future[Outcome] = Future()
            task = loop.submit(_await_into(ended, awaitable, started))
            try:
                await asyncio.wait([asyncio.wrap_future(started)], timeout=timeout)
                if not started.cancel():
                    return await asyncio.wait_for(asyncio.wrap_future(ended), timeout)
            finally:
                task.cancel()
            # Another call blocks that loop. This one has not begun, and can begin on a new one.
            if self._loop is loop:
                self._loop = None
                loop.stop()

    def _in_thread(self, function: Callable[[Any], Any], argument: object) -> asyncio.Future[Outcome]:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Outcome] = loop.create_future()

        def on_done(outcome: Outcome) -> None:
            self._busy -= 1
            if not future.done():
                future.set_result(outcome)

        def work() -> None:
            outcome = _called(function, argument)
            with suppress(RuntimeError):  # The run has ended, and its loop with it.
                loop.call_soon_threadsafe(on_done, outcome)

        self._busy += 1
        if self._busy > len(self._threads):
            self._threads.append(Thread(target=self._serve, name="voirdire-function", daemon=True))
            self._threads[-1].start()
        # A thread starts with no context, and so would not know how options are spelt.
        self._queue.put(partial(copy_context().run, work))
        return future

    def _serve(self) -> None:
        while work := self._queue.get():
            work()


def _called(function: Callable[[Any], Any], argument: object) -> Outcome:
    try:
        return Outcome(function(argument))
    except BaseException as error:
        return Outcome(error=error)


async def _await_into(ended: Future[Outcome], awaitable: Awaitable[Any], started: Future[None]) -> None:
    """Await it, unless `started` was cancelled first."""
    if not started.set_running_or_notify_cancel():
        return
    started.set_result(None)
    try:
        outcome = Outcome(await awaitable)
    except BaseException as error:
        outcome = Outcome(error=error)
    if ended.set_running_or_notify_cancel():
        ended.set_result(outcome)
