"""Between callers and the transport: the store, dry runs, and asking nothing twice."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol, TypeVar

from voirdire.errors import InputError
from voirdire.llm.budget import INTERRUPTED, RunState, cost_of, is_priced
from voirdire.llm.calls import NO_REPLY, Call, FunctionCall, Reply, estimate_tokens
from voirdire.llm.concurrency import ConcurrencyLimiter
from voirdire.llm.endpoints import Endpoint
from voirdire.llm.executor import Executor, FunctionTimeout
from voirdire.llm.host import WorkingFolder
from voirdire.llm.store import Store, StoreError
from voirdire.llm.user_code import FileFunction
from voirdire.spelling import option
from voirdire.table.schema import Null
from voirdire.text import counted

T = TypeVar("T")
R = TypeVar("R")
# What a dry run takes a reply's length to be.
_USUAL_REPLY_TOKENS = 200
# Each may leave a thread behind.
_TIMEOUTS_IN_A_ROW = 20


class Transport(Protocol):
    """Carries calls to a model. It keeps to the run's budget and adds what it uses."""

    async def send(self, calls: Sequence[Call], on_done: Callable[[Call, Reply], None]) -> None:
        """Call `on_done` with each reply as it arrives. A call that gets none was not asked."""

    async def close(self) -> None: ...


class Dispatcher:
    """Answers each call from the store if it can, and sends the rest. Judges see it as their `Calls`."""

    def __init__(
        self,
        state: RunState,
        store: Store,
        limiter: ConcurrencyLimiter,
        transport: Transport,
        executor: Executor,
    ) -> None:
        self._state = state
        self._options = state.options
        self.dry_run = state.options.dry_run
        self.note = state.note
        self._limiter = limiter
        self._transport = transport
        self._executor = executor
        self.store = store
        self._in_flight: dict[str, asyncio.Future[dict[str, Reply]]] = {}
        self._planned: set[str] = set()
        self._whole_rubric: set[int] = set()
        self._raised: set[str] = set()
        self._timeouts: Counter[str] = Counter()  # in a row, by function
        self._folder = WorkingFolder()  # of the functions that come from no file

    def check(self, endpoint: Endpoint) -> None:
        self._state.redactor.learn(endpoint)
        if self._options.max_cost is not None and not is_priced(endpoint):
            raise InputError(
                f"{option('max_cost')} cannot be kept, since the price of {endpoint.label} is not known. "
                f"Use {option('max_calls')}, or give dollars per million tokens in the judge's TOML, "
                "as in price = { input = 0.5, output = 2 }."
            )
        if self.dry_run or self._state.batched or self._state.stopped:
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

    def inline(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Map `function` over `items` in this thread, as far as the run goes."""
        results: list[R] = []
        if self.dry_run:
            self._state.planned.calls += len(items)
        else:
            granted = self._state.take(len(items))
            try:
                results.extend(map(function, items[:granted]))
            except KeyboardInterrupt:
                self._state.used.calls -= granted - len(results)
                self._state.stop(INTERRUPTED)
        return results

    async def ask(self, calls: Sequence[Call]) -> list[Reply]:
        distinct = {call.key: call for call in calls}
        replies = self._stored(list(distinct))
        due = [call for key, call in distinct.items() if key not in replies]
        for counter in (self._state.used, self._state.planned):
            if counter.cost is None and calls and is_priced(calls[0].endpoint):
                counter.cost = 0.0
        if self.dry_run:
            for call in due:
                if self._plan(call.key):
                    written = min(call.limit, _USUAL_REPLY_TOKENS)
                    usage = Reply(input_tokens=estimate_tokens(call.text), output_tokens=written)
                    self._state.planned.add(usage, cost_of(call.endpoint, usage, batch=self._state.batched))
        elif due and not self._state.stopped:
            batched = self._in_open_batches(due)
            due = [call for call in due if call.key not in batched]
            elsewhere = {self._in_flight[call.key] for call in due if call.key in self._in_flight}
            replies |= await self._send([call for call in due if call.key not in self._in_flight])
            for pending in elsewhere:
                # Others wait for it too, so this caller's cancellation must not reach it.
                replies = await asyncio.shield(pending) | replies
            if elsewhere and not self._state.stopped and (lost := [c for c in due if c.key not in replies]):
                # The caller that had them in flight was cancelled.
                replies |= {call.key: reply for call, reply in zip(lost, await self.ask(lost), strict=True)}
            if batched:
                self._stop_for(batched)
        answered = [replies.get(call.key, NO_REPLY) for call in calls]
        for note in sorted({note for reply in answered for note in reply.notes}):
            self.note(note)
        return answered

    def _in_open_batches(self, due: Sequence[Call]) -> dict[str, str | None]:
        """Return the batch of each live call that the provider has already, and would bill twice."""
        found: dict[str, str | None] = {}
        if not self._state.batched:
            self._try_store(lambda: found.update(self.store.batch_ids([call.key for call in due])))
        return found

    def _stop_for(self, batched: Mapping[str, str | None]) -> None:
        ids = self._state.redactor.line(", ".join(sorted(set(filter(None, batched.values())))))
        self._state.stop(
            f"The provider has {counted(len(batched), 'call')} of this run in {ids or 'a batch'}, and none "
            f"is paid for twice. Collect them by grading with {option('batch', True)}, then run this again. "
            f"To pay for them again now, give another {option('store')}."
        )

    async def _send(self, calls: list[Call]) -> dict[str, Reply]:
        replies: dict[str, Reply] = {}

        def on_done(call: Call, reply: Reply) -> None:
            self._state.ended += 1
            replies.update(self._keep(call.endpoint.identity, {call.key: reply}))

        for endpoint in () if self._state.batched else {call.endpoint for call in calls}:
            endpoint.key()
        if not calls or not self._try_store(self.store.prepare):
            return replies
        pending: asyncio.Future[dict[str, Reply]] = asyncio.get_running_loop().create_future()
        self._in_flight.update(dict.fromkeys((call.key for call in calls), pending))
        self._state.wanted += len(calls)
        try:
            await self._transport.send(calls, on_done)
        finally:
            for call in calls:
                del self._in_flight[call.key]
            if not pending.done():
                pending.set_result(replies)
        return replies

    async def invoke(self, groups: Sequence[Sequence[FunctionCall]]) -> list[list[Reply]]:
        # Calls with one key are one call. Those with no key are all their own.
        calls = {call.key or call: call for group in reversed(groups) for call in group}
        stored = self._stored([key for key in calls if isinstance(key, str)])
        replies: dict[object, Reply] = dict(stored.items())
        former = {c.former_key: key for key, c in calls.items() if c.former_key and key not in stored}
        for key, reply in self._stored(list(former)).items():
            # What was off the scale then may be a probability.
            if not (reply.error or "").startswith(Null.OUT_OF_SCALE):
                replies[former[key]] = reply
        due = [
            [call for call in group if calls[call.key or call] is call and call.key not in replies]
            for group in groups
        ]
        due = [group for group in due if group]

        async def work(group: list[FunctionCall]) -> list[list[FunctionCall]]:
            answered = await self._run(group)
            self._state.ended += len(answered)
            replies.update({call: reply for call, reply in answered.items() if call.key is None})
            keyed = {call.key: reply for call, reply in answered.items() if call.key}
            replies.update(self._keep(group[0].name, keyed))
            return [[call] for call in group if call not in answered]

        if due and self._options.max_cost is not None:
            self.note(
                f"{option('max_cost')} does not cover what the function {due[0][0].name} may spend; "
                f"{option('max_calls')} does."
            )
        if self.dry_run:
            for group in due:
                for call in group:
                    self._plan(call.key)
        elif due and not self._state.stopped and (not due[0][0].key or self._try_store(self.store.prepare)):
            self._state.wanted += sum(map(len, due))
            function = due[0][0].function
            folder = function.working_folder if isinstance(function, FileFunction) else self._folder
            with folder.entered():
                await self._limiter.map(due, work)
        return [[replies.get(call.key or call, NO_REPLY) for call in group] for group in groups]

    async def _run(self, group: list[FunctionCall]) -> dict[FunctionCall, Reply]:
        """Call the group's first. A mapping from criterion to value answers the others too."""
        first = group[0]
        if not self._state.take():
            return {}
        timeout = first.timeout or self._options.timeout
        returned, error = await self._executor.run(first.function, first.argument, timeout)
        timed_out = isinstance(error, FunctionTimeout)
        self._timeouts[first.name] = self._timeouts[first.name] + 1 if timed_out else 0
        if isinstance(error, KeyboardInterrupt):
            self._state.stop(INTERRUPTED)
            return {}
        if error is not None:
            failed = self._timed_out(first, timeout) if timed_out else self._failure(first, error)
            return dict.fromkeys(group if id(first.function) in self._whole_rubric else [first], failed)
        if first.answers_group(returned):
            self._whole_rubric.add(id(first.function))
            return {call: self._read(call, returned) for call in group}
        return {first: self._read(first, returned)}

    def _read(self, call: FunctionCall, returned: object) -> Reply:
        try:
            reply = call.read(returned)
        except Exception as error:  # The value is the user's object, and runs the user's code.
            return self._failure(call, error)
        redact = self._state.redactor.text
        return replace(reply, text=redact(reply.text), error=reply.error and redact(reply.error))

    def _timed_out(self, call: FunctionCall, timeout: float) -> Reply:
        cause = f"no result within {timeout:g} s"
        limit = "the timeout in its TOML" if call.timeout else option("timeout")
        self.note(
            f"{call.name} gave {cause}, and each such call is a null. If it needs longer, raise {limit}."
        )
        if self._timeouts[call.name] >= _TIMEOUTS_IN_A_ROW:
            self._state.stop(
                f"{call.name}: {_TIMEOUTS_IN_A_ROW} calls in a row gave {cause}. "
                f"Mend the function or raise {limit}, and run again to go on."
            )
        return Reply(error=Null.FAILED.because(cause))

    def _failure(self, call: FunctionCall, error: BaseException) -> Reply:
        cause = self._state.redactor.line(f"{type(error).__name__}: {error}")
        if call.name not in self._raised:
            self._raised.add(call.name)
            self.note(f"{call.name} raised an exception, and each such call is a null. The first was {cause}")
        return Reply(error=Null.FAILED.because(cause))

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
        self._try_store(lambda: found.update(self.store.get(keys)))
        self._state.used.stored += len(found)
        self._state.planned.stored += len(found) if self.dry_run else 0
        return found

    def _keep(self, source: str, replies: dict[str, Reply]) -> dict[str, Reply]:
        if cacheable := {key: reply for key, reply in replies.items() if reply.cacheable}:
            self._try_store(lambda: replies.update(self.store.put(source, cacheable)))
        return replies

    def _try_store(self, use_store: Callable[[], None]) -> bool:
        """A bad store is bad input before the first call. After it, the run stops and keeps what it has."""
        try:
            use_store()
        except StoreError as error:
            if not self._state.used.calls:
                raise
            self._state.stop(str(error))
            return False
        return True
