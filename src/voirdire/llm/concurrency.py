"""Running many things at once: a limit that all callers share, and threads for users' functions."""

import asyncio
import inspect
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any, NamedTuple, TypeVar

from voirdire.llm.budget import RunState

T = TypeVar("T")


async def gather(coroutines: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Like `asyncio.gather`, but the first error cancels the others."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(coroutine) for coroutine in coroutines]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [task.result() for task in tasks]


async def wait_at_most(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)


class ConcurrencyLimiter:
    """Keeps the run to its concurrency, and starts a new call as soon as any ends."""

    def __init__(self, size: int, state: RunState) -> None:
        self._slots = asyncio.Semaphore(size)
        self._state = state
        self._running: set[asyncio.Task[Any]] = set()

    async def map(self, items: Iterable[T], work: Callable[[T], Awaitable[Sequence[T]]]) -> None:
        """Work on each item until the run stops. What `work` returns goes to the head of the queue."""
        queue = deque(items)
        mine: set[asyncio.Task[Sequence[T]]] = set()
        errors: list[BaseException] = []
        any_done = asyncio.Event()

        def on_done(task: asyncio.Task[Sequence[T]]) -> None:
            mine.discard(task)
            self._running.discard(task)
            self._slots.release()
            any_done.set()
            if task.cancelled():
                return
            if error := task.exception():
                errors.append(error)
            else:
                queue.extendleft(reversed(task.result()))

        try:
            while not errors and (mine or (queue and not self._state.stopped)):
                if not queue or self._state.stopped:
                    any_done.clear()
                    await any_done.wait()
                    continue
                await self._slots.acquire()
                task = asyncio.ensure_future(work(queue.popleft()))
                mine.add(task)
                self._running.add(task)
                task.add_done_callback(on_done)
        finally:
            for task in mine:
                task.cancel()
        if errors:
            raise errors[0]

    def cancel_all(self) -> None:
        """Give up the calls in flight."""
        for task in self._running:
            task.cancel()


class Outcome(NamedTuple):
    """Carries even SystemExit as a value, since raising that in a task would end the event loop."""

    returned: object = None
    error: BaseException | None = None


class ThreadExecutor:
    """Plain functions run in threads, async ones on the run's loop.

    The threads are daemons, unlike a ThreadPoolExecutor's, so a function that hangs cannot outlast Ctrl-C.
    """

    def __init__(self) -> None:
        self._queue: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._threads: list[Thread] = []
        self._busy = 0

    async def run(self, function: Callable[[Any], Any], argument: object) -> Outcome:
        if inspect.iscoroutinefunction(function):
            outcome = _called(function, argument)
        else:
            outcome = await self._in_thread(function, argument)
        if not inspect.isawaitable(outcome.returned):
            return outcome
        try:
            return Outcome(await outcome.returned)
        except BaseException as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            return Outcome(error=error)

    async def close(self) -> None:
        for _ in self._threads:
            self._queue.put(None)
        # A function that is still running may never return.
        for thread in () if self._busy else self._threads:
            thread.join()

    async def _in_thread(self, function: Callable[[Any], Any], argument: object) -> Outcome:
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
        return await future

    def _serve(self) -> None:
        while work := self._queue.get():
            work()


def _called(function: Callable[[Any], Any], argument: object) -> Outcome:
    try:
        return Outcome(function(argument))
    except BaseException as error:
        return Outcome(error=error)
