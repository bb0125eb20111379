"""The one way to call judges and writers."""

import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from voirdire.errors import InputError
from voirdire.judges.base import Answer, Caller, Judge, LocalJudge, Prompt, Result, Task, Writer
from voirdire.judges.model import endpoint_of
from voirdire.judges.pitfalls import Pitfalls
from voirdire.judges.spec import spec_of
from voirdire.llm.batch.base import batch_options
from voirdire.llm.calls import Call, Message
from voirdire.llm.protocols import protocol_of
from voirdire.llm.session import Session
from voirdire.spelling import option
from voirdire.table.schema import Null

_TEXTS_PER_EMBEDDING_CALL = 64


class Runner(Session):
    """A `Session` that grades, writes and embeds. Each method blocks until its calls have ended.

    Example:
        >>> with Runner(CallOptions(max_calls=100)) as runner:
        ...     results = runner.grade(resolve_judge("judge.toml"), [Task(case)])
    """

    @cached_property
    def _pitfalls(self) -> Pitfalls:
        return Pitfalls()

    @property
    def warnings(self) -> list[str]:
        """What may make the verdicts so far misleading, for the top of the report."""
        return self._pitfalls.warnings()

    def check(self, callers: Iterable[Caller | None], tasks: Sequence[Task] = ()) -> None:
        """Raise now for a missing key or price, or for a template that cannot show `tasks`."""
        for caller in filter(None, callers):
            if self._state.batched:
                _require_models(caller)
            for endpoint in caller.endpoints():
                if self._batch:
                    self._batch.check(endpoint)
                self._calls.check(endpoint)
            if tasks and isinstance(caller, Judge):
                caller.check(tasks)

    def grade(self, judge: Judge, tasks: Sequence[Task]) -> list[Result]:
        if isinstance(judge, LocalJudge):
            return judge.grade_inline(tasks, self._calls)
        if not tasks:
            return []
        self.check([judge])
        results = self._wait(judge.grade(tasks, self._calls))
        self._pitfalls.observe(judge, tasks, results)
        return results

    def write(self, writer: Writer, prompts: Sequence[Prompt]) -> list[Answer]:
        if not prompts:
            return []
        self.check([writer])
        return self._wait(writer.write(prompts, self._calls))

    def embed(self, spec: str | Path, texts: Sequence[str]) -> list[list[float]]:
        """Return a vector for each text. One that was not asked is empty, and a failure stops the run."""
        model = spec_of(spec, self.options.base_url)
        if not model.model or not protocol_of((endpoint := endpoint_of(model)).provider).embeddings_path:
            raise InputError(
                f"{spec} gives no embeddings. Name a model such as openai/text-embedding-3-small."
            )
        self._calls.check(endpoint)
        # Providers refuse an empty text.
        messages, size = tuple(Message("user", text or " ") for text in texts), _TEXTS_PER_EMBEDDING_CALL
        calls = [
            Call(endpoint, messages[start : start + size], model.options, embeds=True)
            for start in range(0, len(messages), size)
        ]
        vectors: list[list[float]] = []
        for call, reply in zip(calls, self._wait(self._calls.ask(calls)), strict=True):
            if reply.error and reply.error != Null.NOT_ASKED:
                self._state.stop(f"{endpoint.label} gave no embeddings ({reply.error}).")
            vectors += [[] for _ in call.messages] if reply.error else json.loads(reply.text)
        return vectors


def _require_models(caller: Caller) -> None:
    for member in getattr(caller, "members", ()):
        _require_models(member)
    if not caller.endpoints():
        raise InputError(
            f"{caller.name} is a function, and a batch holds only calls to a model. Grade without "
            f"{batch_options()}; {option('executor', 'ray')} spreads a function over several machines."
        )
