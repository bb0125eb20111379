"""Running a user's function in a pool of Ray actors: the cluster, the workers, and the executor."""

import asyncio
import inspect
import logging
import os
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from numbers import Number
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

from voirdire.errors import InputError
from voirdire.llm.endpoints import Redactor
from voirdire.llm.executor import FunctionTimeout, Outcome, ThreadExecutor
from voirdire.llm.user_code import FileFunction, fields_of, load_function, unboxed
from voirdire.spelling import option

_LOCAL_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this keeps Ray to loopback on any system.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
# Only cases and functions pass through it, and Ray would set aside 30% of the memory.
_OBJECT_STORE_BYTES = 256 * 2**20
_STARTS = 3


@contextmanager
def connect() -> Iterator[tuple[Any, bool]]:
    """The `ray` module, connected, and whether the cluster is our own. The caller's session is left as is."""
    ray: Any = import_module("ray")
    if ray.is_initialized():
        yield ray, False
        return
    address = os.environ.get("RAY_ADDRESS", "").strip() or "local"
    quiet = {"log_to_driver": False, "logging_level": logging.ERROR}
    with ExitStack() as stack:
        stack.callback(ray.shutdown)
        try:
            # Whatever log_to_driver says, Ray reports a dead worker on standard output.
            stack.enter_context(patch("ray._private.worker._worker_logs_enabled", False))
            if address == "local":
                _start(ray, quiet | _confined(stack))
            else:
                ray.init(address, **quiet)
        except Exception as error:  # Ray raises many kinds.
            cause = Redactor().line(f"{type(error).__name__}: {error}")
            raise InputError(
                f"Ray cannot be {'started' if address == 'local' else 'reached'} ({cause}). "
                f"Set RAY_ADDRESS to a running cluster, or leave out {option('executor')}."
            ) from error
        yield ray, address == "local"


def _start(ray: Any, arguments: dict[str, Any]) -> None:
    # Ray gives its parts a fixed time to come up, which a busy machine can miss.
    for retries in reversed(range(_STARTS)):
        try:
            ray.init("local", **arguments)
            return
        except Exception as error:
            if not retries or "timed out" not in str(error).lower():
                raise
            ray.shutdown()


def _confined(stack: ExitStack) -> dict[str, Any]:
    """Switch off all that would leave the machine, and give the arguments of `ray.init` that do the rest."""
    for name, value in _LOCAL_ENVIRONMENT.items():
        stack.callback(_set, name, os.environ.get(name))
        _set(name, value)
    stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
    # Under `uv run`, Ray would copy the working folder and start each worker with uv in that copy. Where the
    # folder is not the project, they find no Ray there and the run hangs.
    stack.enter_context(patch("ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
    # Even with the dashboard and usage statistics off, this process asks the clouds' metadata addresses
    # which cloud it is on, and no option keeps it from starting.
    stack.enter_context(patch("ray._private.node.Node.start_api_server"))
    return {
        "include_dashboard": False,
        "resources": {"TPU": 0},  # Describing a TPU asks Google's metadata address. GPUs are counted locally.
        "object_store_memory": _OBJECT_STORE_BYTES,
    }


def _set(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


@dataclass(frozen=True)
class PackedFunction:
    """A file's function goes as source, so that each worker loads its own model. Any other is pickled."""

    file: str = ""
    name: str = ""
    sources: Mapping[str, bytes] = field(default_factory=dict)  # by their paths within the file's folder
    pickled: bytes = b""
    search_path: tuple[str, ...] = ()


class WorkerResult(NamedTuple):
    """Plain data: the driver may lack the classes that the function uses, and it has no GPU."""

    returned: object = None
    raised: tuple[str, str] | None = None  # an exception's type and message
    unloadable: str | None = None
    timed_out: bool = False


def pack(function: Callable[[Any], Any]) -> PackedFunction:
    search_path = tuple(str(Path(folder).absolute()) for folder in sys.path)
    try:
        if isinstance(function, FileFunction):
            file = function.file
            return PackedFunction(str(file), function.name_in_file, _sources(file), search_path=search_path)
        return PackedFunction(
            pickled=import_module("ray.cloudpickle").dumps(function), search_path=search_path
        )
    except Exception as error:  # Pickling runs the user's code.
        raise InputError(
            f"{getattr(function, '__name__', 'the function')} cannot be sent to Ray's workers ({error}). "
            "Put it in a file and name it as file.py:function, so that each worker loads it."
        ) from error


def _sources(file: Path) -> dict[str, bytes]:
    """The file, the Python files beside it, and the packages beside it that have been imported."""
    folder = file.parent
    paths = [file, *folder.glob("*.py")]
    for package in folder.iterdir():
        if package.name in sys.modules and package.is_dir():
            paths += package.rglob("*.py")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths if path.is_file()}


class Worker:
    """A Ray actor. It takes one call at a time."""

    def __init__(self) -> None:
        self._functions: dict[int, Callable[[Any], Any]] = {}
        self._loop = asyncio.Runner()
        self._folders: list[TemporaryDirectory[str]] = []

    def ready(self) -> None:
        """Returns once the cluster has found room for this worker."""

    def call(self, number: int, packed: PackedFunction | None, argument: object) -> WorkerResult:
        """`packed` comes with a function's first call only."""
        try:
            if packed is not None:
                self._functions[number] = self._unpack(packed)
        except Exception as error:
            return WorkerResult(unloadable=str(error))
        try:
            returned = self._functions[number](argument)
            if inspect.isawaitable(returned):
                returned = self._loop.get_loop().run_until_complete(returned)
            return WorkerResult(_plain(returned))
        except BaseException as error:
            return WorkerResult(raised=(type(error).__name__, str(error)))

    def _unpack(self, packed: PackedFunction) -> Callable[[Any], Any]:
        sys.path += [folder for folder in packed.search_path if folder not in sys.path]
        if packed.pickled:
            function: Callable[[Any], Any] = pickle.loads(packed.pickled)
            return function
        file = Path(packed.file)
        # Where the worker sees the same folder, the function also finds the other files that lie there.
        if not all(_holds(file.parent / name, source) for name, source in packed.sources.items()):
            self._folders.append(TemporaryDirectory(prefix="voirdire-"))
            file = Path(self._folders[-1].name, file.name)
            for name, source in packed.sources.items():
                (file.parent / name).parent.mkdir(parents=True, exist_ok=True)
                (file.parent / name).write_bytes(source)
            sys.path.insert(0, str(file.parent))
        return load_function(f"{file}:{packed.name}")


def _holds(path: Path, source: bytes) -> bool:
    try:
        return path.read_bytes() == source
    except OSError:
        return False


def _plain(value: Any) -> object:
    """What `read_returned` would make of `value`, in built-in types."""
    value = fields_of(value)
    if isinstance(value, Mapping):
        return {_plain(key): _plain(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    value = unboxed(value)
    return value if value is None or isinstance(value, Number) else str(value)


# A call that has killed this many workers is taken to be the cause.
_ATTEMPTS = 3
_PATIENCE_SECONDS = 60


class WorkerDied(Exception):
    """The cause that a null gives, where a call killed every worker that took it."""


@dataclass
class _Actor:
    handle: Any
    loaded: set[int] = field(default_factory=set)


class _Pool:
    """Asks for a worker for each call in flight. Those that the cluster has no room for stay pending."""

    def __init__(self, ray: Any, gpus: float) -> None:
        self._ray = ray
        # A worker on a GPU claims no CPU, so that the two pools cannot starve each other.
        self._kind = ray.remote(num_cpus=0 if gpus else 1, num_gpus=gpus)(Worker)
        self._idle: asyncio.Queue[_Actor | InputError] = asyncio.Queue()
        self._handles: list[Any] = []
        self._starting: set[asyncio.Task[None]] = set()
        self._calls = 0
        self._failed_starts = 0
        self._warning = asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, _warn, gpus)

    async def call(
        self, number: int, packed: PackedFunction, argument: object, timeout: float
    ) -> WorkerResult | None:
        """Return None if the worker died. One that takes longer than `timeout` is killed."""
        self._calls += 1
        try:
            self._grow()
            actor = await self._idle.get()
            if isinstance(actor, InputError):
                self._idle.put_nowait(actor)
                raise actor
            try:
                sent = None if number in actor.loaded else packed
                async with asyncio.timeout(timeout):
                    answer: WorkerResult = await actor.handle.call.remote(number, sent, argument)
            except (self._ray.exceptions.RayError, TimeoutError) as error:
                self._drop(actor.handle)
                return (
                    None if isinstance(error, self._ray.exceptions.RayError) else WorkerResult(timed_out=True)
                )
            actor.loaded |= set() if answer.unloadable else {number}
            self._idle.put_nowait(actor)
            return answer
        finally:
            self._calls -= 1

    def close(self) -> None:
        self._warning.cancel()
        for task in self._starting:
            task.cancel()
        for handle in list(self._handles):
            self._drop(handle)

    def _grow(self) -> None:
        while len(self._handles) < self._calls:
            self._handles.append(handle := self._kind.remote())
            self._starting.add(task := asyncio.create_task(self._start(handle)))
            task.add_done_callback(self._starting.discard)

    async def _start(self, handle: Any) -> None:
        try:
            await handle.ready.remote()
        except self._ray.exceptions.RayError as error:
            self._drop(handle)
            self._failed_starts += 1
            if self._failed_starts < _ATTEMPTS:
                self._grow()
                return
            cause = Redactor().line(str(error).strip().rpartition("\n")[2])
            advice = "Install the same voirdire and Python on every node."
            self._idle.put_nowait(InputError(f"Ray's workers do not start ({cause}). {advice}"))
        else:
            self._warning.cancel()
            self._failed_starts = 0
            self._idle.put_nowait(_Actor(handle))

    def _drop(self, handle: Any) -> None:
        self._handles = [each for each in self._handles if each is not handle]
        self._ray.kill(handle)


def _warn(gpus: float) -> None:
    wanted = f"{gpus:g} GPU" if gpus else "a CPU"
    print(f"voirdire: still waiting for Ray to give a worker {wanted}. See `ray status`.", file=sys.stderr)


class RayExecutor:
    """Ray starts with the first call that is not stored."""

    def __init__(self) -> None:
        if find_spec("ray") is None:
            raise InputError(
                f"{option('executor', 'ray')} needs Ray, which is not installed. Install voirdire with its "
                'ray extra: pip install ".[ray]" in its folder.'
            )
        # Ray's processes die with the thread that started them, and this one lasts until `close`.
        self._thread = ThreadExecutor()
        self._stack = ExitStack()
        self._session: asyncio.Future[Outcome] | None = None
        self._pools: dict[bool, _Pool] = {}
        self._packed: dict[int, tuple[object, PackedFunction]] = {}

    async def run(self, function: Callable[[Any], Any], argument: object, timeout: float) -> Outcome:
        number = id(function)
        if number not in self._packed:
            self._packed[number] = function, pack(function)  # Held, so that no other takes its id.
        pool = await self._pool(getattr(function, "gpus", 0))
        for _ in range(_ATTEMPTS):
            if (answer := await pool.call(number, self._packed[number][1], argument, timeout)) is not None:
                return _outcome(answer)
        return Outcome(error=WorkerDied(f"{_ATTEMPTS} Ray workers died on this call"))

    async def close(self) -> None:
        for pool in self._pools.values():
            pool.close()
        if self._session is not None:
            await self._session
            await self._thread.run(ExitStack.close, self._stack)
        await self._thread.close()

    async def _pool(self, gpus: object) -> _Pool:
        if not isinstance(gpus, int | float) or not (0 <= gpus < 1 or (gpus >= 1 and gpus % 1 == 0)):
            raise InputError(f"a function's gpus is {gpus!r}. Make it a whole number, or a fraction of one.")
        if self._session is None:
            self._session = asyncio.ensure_future(self._thread.run(self._stack.enter_context, connect()))
        connection: Any = await asyncio.shield(self._session)
        if connection.error:
            raise connection.error
        ray, is_own = connection.returned
        if bool(gpus) not in self._pools:
            if is_own and gpus > (found := ray.cluster_resources().get("GPU", 0)):
                raise InputError(
                    f"a function's gpus is {gpus:g}, and Ray finds {found:g} on this machine. "
                    "Lower it, or set RAY_ADDRESS to a cluster that has them."
                )
            self._pools[bool(gpus)] = _Pool(ray, float(gpus))
        return self._pools[bool(gpus)]


def _outcome(answer: WorkerResult) -> Outcome:
    if answer.unloadable is not None:
        raise InputError(
            f"a Ray worker cannot load the function ({Redactor().line(answer.unloadable)}). "
            "Every node needs its packages, and the files that it reads."
        )
    if answer.timed_out:
        return Outcome(error=FunctionTimeout())
    if answer.raised:
        # An exception of the same name, so that the null reads as it does with threads.
        name, message = answer.raised
        return Outcome(error=type(name, (Exception,), {})(message))
    return Outcome(answer.returned)
