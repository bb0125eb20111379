"""Batches as plain files, which the user carries to a model and back."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from voirdire import limits
from voirdire.errors import InputError
from voirdire.files import replacing
from voirdire.llm.batch.base import BatchBackend, batch_options, by_endpoint, parse_result, result_outcome
from voirdire.llm.budget import RunState
from voirdire.llm.protocols.base import ResultLine
from voirdire.llm.store import Store
from voirdire.spelling import option
from voirdire.text import counted

_NAMED = 3


class FileBackend(BatchBackend):
    """Reads `results` into the store, and then writes to `requests` what is still not there."""

    def __init__(self, state: RunState, store: Store, requests: Path | None, results: Sequence[Path]) -> None:
        super().__init__(state, store)
        self._requests = requests
        self._source = ", ".join(map(str, results))
        self._unused: dict[str, ResultLine] = {}
        repeated: dict[str, None] = {}
        for path in results:
            for line in _read(path):
                if earlier := self._unused.get(line.key):
                    repeated[line.key] = None
                if not (earlier and earlier.succeeded):
                    self._unused[line.key] = line
        if results and not self._unused:
            raise InputError(f"{self._source}: holds no results. Check that the batch has ended.")
        if repeated:
            self._state.note(
                f"{self._source}: {counted(len(repeated), 'custom_id')} came more than once "
                f"({self._named(repeated)}). The first success of each was used."
            )

    async def advance(self) -> bool:
        answered = [call for key, call in self.due.items() if key in self._unused]
        for calls in by_endpoint(answered).values():
            self._keep({call: result_outcome(call, self._unused.pop(key)) for key, call in calls.items()})
        self._state.used.calls += len(answered)
        return bool(answered)

    def conclude(self) -> str | None:
        self._name_unknown()
        if self._requests:
            self._write(self._requests)
            return self._over_budget
        if not self.due:
            return None
        return (
            f"{self._source}: has no result for {counted(len(self.due), 'call')} ({self._named(self.due)}). "
            f"Write what is left with {option('batch_requests', 'FILE')}, or grade without {batch_options()}."
        )

    def _name_unknown(self) -> None:
        stored = self._store.get(list(self._unused))
        unknown = [key for key in self._unused if key not in stored]
        if unknown and not stored and not self._state.used.calls:
            raise InputError(
                f"{self._source}: none of its custom_ids ({self._named(unknown)}) is a call of this "
                f"grading. {_same_options()}"
            )
        if unknown:
            self._state.note(
                f"{self._source}: left out {counted(len(unknown), 'unknown custom_id')} "
                f"({self._named(unknown)}). {_same_options()}"
            )

    def _write(self, first: Path) -> None:
        failed = [call for call, _ in self._failed.values()]
        wanted, self._over_budget = self._state.affordable([*failed, *self.due.values()])
        for number, (endpoint, lines) in enumerate(self._batches(wanted), 1):
            path = first if number == 1 else first.with_stem(f"{first.stem}-{number}")
            _save(path, lines.values())
            self._report(f"Wrote {counted(len(lines), 'request')} for {endpoint.label} to {path}.")
        if not wanted:
            # An earlier file of that name would otherwise be run again.
            _save(first, ())
            why = "The budget allows no call" if self._over_budget else "No call is left to make"
            self._report(f"{why}, so {first} is empty.")

    def _named(self, keys: Iterable[str]) -> str:
        names = list(keys)
        more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
        return self._state.redactor.line(", ".join(name[:80] for name in names[:_NAMED])) + more


def _same_options() -> str:
    names = ", ".join(map(option, ("judge", "base_url", "sample", "seed")))
    return f"Give the data, {names} and {option('trials')} that wrote the requests."


def _save(path: Path, lines: Iterable[bytes]) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.writelines(line + b"\n" for line in lines)


def _read(path: Path) -> Iterator[ResultLine]:
    try:
        limits.check_size(path, limits.MAX_DOCUMENT_BYTES)
        with path.open("rb") as file:
            for number, text in enumerate(file, 1):
                try:
                    yield from [parse_result(text)] if text.strip() else []
                except ValueError as error:
                    raise InputError(
                        f"{path}, line {number}: {error}. Give the batch's output, one JSON result to a line."
                    ) from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
