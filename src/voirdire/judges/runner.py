"""The one way to call judges and writers: plain blocking methods over an event loop of its own."""

import asyncio
import json
import sys
from collections.abc import Callable, Coroutine, Iterable, Sequence
from concurrent.futures import Future, wait
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from threading import Thread
from typing import Any, Self, TypeVar

from voirdire.errors import InputError
from voirdire.findings import Usage
from voirdire.judges.base import Answer, Caller, Judge, LocalJudge, Prompt, Result, Task, Writer
from voirdire.judges.spec import spec_of
from voirdire.llm.budget import INTERRUPTED, RunState
from voirdire.llm.calls import Call, Message
from voirdire.llm.concurrency import ConcurrencyLimiter, ThreadExecutor
from voirdire.llm.dispatch import Dispatcher, Executor, Transport
from voirdire.llm.endpoints import endpoint_of
from voirdire.llm.live import LiveTransport
from voirdire.llm.session import ProgressBar
from voirdire.options import CallOptions
from voirdire.table.schema import Null

T = TypeVar("T")
_TEXTS_PER_EMBEDDING_CALL = 64
_REDRAW_SECONDS = 0.2


class Runner:
    """One run's calls, under one budget and store. Use it in a `with` block.

    A spent budget, a refused key, a dead server or Ctrl-C raises nothing: `stopped` says which, and what was
    not asked comes back as `not_asked`. What can be known before a call (no key, no price, a template that
    does not fit the data, an unusable store) raises `InputError`.
    """

    def __init__(
        self,
        options: CallOptions | None = None,
        *,
        transport: Callable[[RunState, ConcurrencyLimiter], Transport] = LiveTransport,
        executor: Executor | None = None,
    ) -> None:
        self.options = options or CallOptions()
        self._state = RunState(self.options)
        self._limiter = ConcurrencyLimiter(self.options.concurrency, self._state)
        self._calls = Dispatcher(
            self._state,
            self._limiter,
            transport(self._state, self._limiter),
            executor or _executor(self.options.executor),
        )
        self._bar = ProgressBar(self._state)
        self._loop: asyncio.AbstractEventLoop | None = None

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

    def check(self, callers: Iterable[Caller | None], tasks: Sequence[Task] = ()) -> None:
        """Raise now for a missing key or price, or for a template that cannot show `tasks`."""
        for caller in callers:
            for endpoint in caller.endpoints() if caller else ():
                self._calls.check(endpoint)
            if tasks and isinstance(caller, Judge):
                caller.check(tasks)

    def grade(self, judge: Judge, tasks: Sequence[Task]) -> list[Result]:
        if isinstance(judge, LocalJudge):
            return self._calls.inline(judge.judge, tasks)
        if not tasks:
            return []
        self.check([judge])
        return self._wait(judge.grade(tasks, self._calls))

    def write(self, writer: Writer, prompts: Sequence[Prompt]) -> list[Answer]:
        if not prompts:
            return []
        self.check([writer])
        return self._wait(writer.write(prompts, self._calls))

    def embed(self, spec: str | Path, texts: Sequence[str]) -> list[list[float]]:
        """A vector for each text. One that was not asked is empty, and a failure stops the run."""
        model = spec_of(spec, self.options.base_url)
        if not model.model or (endpoint := endpoint_of(model)).provider.protocol != "openai":
            raise InputError(
                f"{spec} gives no embeddings. Name a model such as openai/text-embedding-3-small."
            )
        self._calls.check(endpoint)
        # Providers refuse an empty text.
        messages = [Message("user", text or " ") for text in texts]
        calls = [
            Call(
                endpoint,
                tuple(messages[start : start + _TEXTS_PER_EMBEDDING_CALL]),
                model.options,
                embeds=True,
            )
            for start in range(0, len(messages), _TEXTS_PER_EMBEDDING_CALL)
        ]
        vectors: list[list[float]] = []
        for call, reply in zip(calls, self._wait(self._calls.ask(calls)), strict=True):
            if reply.error and reply.error != Null.NOT_ASKED:
                self._state.stop(f"{endpoint.label} gave no embeddings ({reply.error}).")
            vectors += [[] for _ in call.messages] if reply.error else json.loads(reply.text)
        return vectors

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._loop is None:
            self._calls.store.close()
            return
        loop, self._loop = self._loop, None
        closing = asyncio.run_coroutine_threadsafe(self._calls.close(), loop)
        # A user's async function that blocks the loop must not keep the process from ending.
        wait([closing], timeout=5)
        loop.call_soon_threadsafe(loop.stop)

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        # The loop has a thread of its own, so that a notebook's running loop is no obstacle.
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            Thread(target=_serve, args=(self._loop,), name="voirdire-calls", daemon=True).start()
        # On the command line, a judge that prints must not spoil the JSON on standard output.
        with redirect_stdout(sys.stderr) if self.options.progress else nullcontext():
            future = asyncio.run_coroutine_threadsafe(work, self._loop)
            try:
                self._watch(future)
            except KeyboardInterrupt:
                self._loop.call_soon_threadsafe(self._interrupt)
            return future.result()

    def _watch(self, future: Future[T]) -> None:
        self._bar.start()
        try:
            while wait([future], timeout=_REDRAW_SECONDS).not_done:
                self._bar.draw()
        finally:
            self._bar.hide()

    def _interrupt(self) -> None:
        self._state.stop(INTERRUPTED)
        self._limiter.abandon()


def _executor(name: str) -> Executor:
    if name == "ray":
        from voirdire.llm.ray import RayExecutor

        return RayExecutor()
    return ThreadExecutor()


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop) as owner:
        owner.get_loop().run_forever()
