"""Running many things at once: a limit that all callers share."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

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
