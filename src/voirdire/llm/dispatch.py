"""Between the judges and the transport: the store, dry runs, and asking nothing twice."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

from voirdire.errors import InputError
from voirdire.judges.base import NOT_ASKED, Result, Task
from voirdire.llm.budget import INTERRUPTED, RunState, cost_of, is_priced, likely_usage
from voirdire.llm.calls import NO_REPLY, Call, FunctionCall, Reply
from voirdire.llm.concurrency import ConcurrencyLimiter, Outcome
from voirdire.llm.endpoints import Endpoint
from voirdire.llm.store import Store, StoreError
from voirdire.table.schema import Null


class Transport(Protocol):
    """Carries calls to a model. It keeps to the state's budget and adds what it uses."""

    async def send(self, calls: Sequence[Call], on_done: Callable[[Call, Reply], None]) -> None:
        """Call `land` with each reply as it arrives. A call that never lands was not asked."""

    async def close(self) -> None: ...


class Executor(Protocol):
    """Runs a user's function."""

    async def run(self, function: Callable[[Any], Any], argument: object) -> Outcome: ...

    async def close(self) -> None: ...


class Dispatcher:
    """The `Calls` that judges are given."""

    def __init__(
        self, state: RunState, window: ConcurrencyLimiter, transport: Transport, executor: Executor
    ) -> None:
        self._state = state
        self._options = state.options
        self.dry_run = state.options.dry_run
        self._limiter = window
        self._transport = transport
        self._executor = executor
        self.store = Store(state.options.store)
        self._in_flight: dict[str, asyncio.Future[dict[str, Reply]]] = {}
        self._planned: set[str] = set()
        self._whole_rubric: set[int] = set()
        self._raised: set[str] = set()

    def note(self, text: str) -> None:
        self._state.note(text)

    def check(self, endpoint: Endpoint) -> None:
        self._state.redactor.learn(endpoint)
        if self._options.max_cost is not None and not is_priced(endpoint):
            raise InputError(
                f"--max-cost cannot be kept, since the price of {endpoint.label} is not known. "
                "Use --max-calls, or give dollars per million tokens in the judge's TOML, "
                "as in price = { input = 0.5, output = 2 }."
            )
        if self._options.dry_run or self._options.batched or self._state.stopped:
            return
        try:
            endpoint.key()
        except InputError:
            # A rerun may need no key. If it does, `ask` says so before it sends anything.
            if not self.store.knows(endpoint.identity):
                raise

    async def close(self) -> None:
        self.store.close()
        await self._transport.close()
        await self._executor.close()

    def inline(self, judge: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        results: list[Result] = []
        if self._options.dry_run:
            self._state.planned.calls += len(tasks)
        else:
            granted = self._state.take(len(tasks))
            try:
                results.extend(map(judge, tasks[:granted]))
            except KeyboardInterrupt:
                self._state.used.calls -= granted - len(results)
                self._state.stop(INTERRUPTED)
        return results + [NOT_ASKED] * (len(tasks) - len(results))

    async def ask(self, calls: Sequence[Call]) -> list[Reply]:
        distinct = {call.key: call for call in calls}
        replies = self._stored(list(distinct))
        due = [call for key, call in distinct.items() if key not in replies]
        for tally in (self._state.used, self._state.planned):
            if tally.dollars is None and calls and is_priced(calls[0].endpoint):
                tally.dollars = 0.0
        if self._options.dry_run:
            for call in due:
                if self._plan(call.key):
                    usage = likely_usage(call)
                    self._state.planned.add(usage, cost_of(call.endpoint, usage, batch=self._options.batched))
        elif due and not self._state.stopped:
            elsewhere = {self._in_flight[call.key] for call in due if call.key in self._in_flight}
            replies |= await self._send([call for call in due if call.key not in self._in_flight])
            for batch in elsewhere:
                replies = await batch | replies
        answered = [replies.get(call.key, NO_REPLY) for call in calls]
        for note in sorted({note for reply in answered for note in reply.notes}):
            self.note(note)
        return answered

    async def _send(self, calls: list[Call]) -> dict[str, Reply]:
        replies: dict[str, Reply] = {}

        def on_done(call: Call, reply: Reply) -> None:
            self._state.ended += 1
            replies.update(self._keep(call.endpoint.identity, {call.key: reply}))

        for endpoint in () if self._options.batched else {call.endpoint for call in calls}:
            endpoint.key()
        if not calls or not self._guarded(self.store.prepare):
            return replies
        batch: asyncio.Future[dict[str, Reply]] = asyncio.get_running_loop().create_future()
        self._in_flight.update(dict.fromkeys((call.key for call in calls), batch))
        self._state.wanted += len(calls)
        try:
            await self._transport.send(calls, on_done)
        finally:
            for call in calls:
                del self._in_flight[call.key]
            if not batch.done():
                batch.set_result(replies)
        return replies

    async def invoke(self, groups: Sequence[Sequence[FunctionCall]]) -> list[list[Reply]]:
        # Jobs with one key are one job. Those with no key are all their own.
        jobs: dict[object, FunctionCall] = {
            job.key or job: job for group in reversed(groups) for job in group
        }
        replies: dict[object, Reply] = {}
        replies.update(self._stored([key for key in jobs if isinstance(key, str)]))
        due = [
            [job for job in group if jobs[job.key or job] is job and job.key not in replies]
            for group in groups
        ]
        due = [group for group in due if group]

        async def work(group: list[FunctionCall]) -> list[list[FunctionCall]]:
            answered = await self._run(group)
            self._state.ended += len(answered)
            replies.update({job: reply for job, reply in answered.items() if job.key is None})
            replies.update(self._keep(group[0].name, {job.key: r for job, r in answered.items() if job.key}))
            return [[job] for job in group if job not in answered]

        if due and self._options.max_cost is not None:
            self.note(
                f"--max-cost does not cover what the function {due[0][0].name} may spend; --max-calls does."
            )
        if self._options.dry_run:
            for group in due:
                for job in group:
                    self._plan(job.key)
        elif due and not self._state.stopped and (not due[0][0].key or self._guarded(self.store.prepare)):
            self._state.wanted += sum(map(len, due))
            await self._limiter.map(due, work)
        return [[replies.get(job.key or job, NO_REPLY) for job in group] for group in groups]

    async def _run(self, group: list[FunctionCall]) -> dict[FunctionCall, Reply]:
        """Call the group's first job. A mapping from criterion to value answers the others too."""
        first = group[0]
        if not self._state.take():
            return {}
        returned, error = await self._executor.run(first.function, first.argument)
        if isinstance(error, KeyboardInterrupt):
            self._state.stop(INTERRUPTED)
            return {}
        if error is not None:
            failed = self._failure(first, error)
            return dict.fromkeys(group if id(first.function) in self._whole_rubric else [first], failed)
        if isinstance(returned[0] if isinstance(returned, tuple | list) and returned else returned, Mapping):
            self._whole_rubric.add(id(first.function))
            return {job: self._read(job, returned) for job in group}
        return {first: self._read(first, returned)}

    def _read(self, job: FunctionCall, returned: object) -> Reply:
        try:
            reply = job.read(returned)
        except Exception as error:  # The value is the user's object, and runs the user's code.
            return self._failure(job, error)
        redact = self._state.redactor.text
        return replace(reply, text=redact(reply.text), error=reply.error and redact(reply.error))

    def _failure(self, job: FunctionCall, error: BaseException) -> Reply:
        said = self._state.redactor.line(f"{type(error).__name__}: {error}")
        if job.name not in self._raised:
            self._raised.add(job.name)
            self.note(f"{job.name} raised an exception, and each such call is a null. The first was {said}")
        return Reply(error=Null.FAILED.because(said))

    def _plan(self, key: str | None) -> bool:
        """Count a call that a dry run would make, unless it would by then be stored."""
        if key in self._planned:
            return False
        if key is not None:
            self._planned.add(key)
        self._state.planned.calls += 1
        return True

    def _stored(self, keys: list[str]) -> dict[str, Reply]:
        found: dict[str, Reply] = {}
        self._guarded(lambda: found.update(self.store.get(keys)))
        self._state.used.stored += len(found)
        self._state.planned.stored += len(found) if self._options.dry_run else 0
        return found

    def _keep(self, source: str, replies: dict[str, Reply]) -> dict[str, Reply]:
        if cacheable := {key: reply for key, reply in replies.items() if reply.cacheable}:
            self._guarded(lambda: replies.update(self.store.put(source, cacheable)))
        return replies

    def _guarded(self, use_store: Callable[[], None]) -> bool:
        """A bad store is bad input before the first call. After it, the run stops and keeps what it has."""
        try:
            use_store()
        except StoreError as error:
            if not self._state.used.calls:
                raise
            self._state.stop(str(error))
            return False
        return True
