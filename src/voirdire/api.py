"""The functions of the public Python API."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from voirdire import formats
from voirdire.commands.request import Named, Request, run_audit
from voirdire.judges.options import DEFAULT_CONCURRENCY, DEFAULT_STORE, DEFAULT_TIMEOUT, RunOptions
from voirdire.report.report import Report
from voirdire.table.source import ReadOptions
from voirdire.table.table import Table


def load(
    data: Any,
    *,
    labels: Any = None,
    rubric: str | PathLike[str] | None = None,
    format: str | None = None,
    columns: Mapping[str, str] | None = None,
    values: Mapping[Any, Any] | None = None,
    overall: str | None = None,
    scale: str | None = None,
) -> Table:
    """Read a file, a folder, a polars or pandas frame, a list of dicts, or a list of those.

    Each argument does what the flag of its name does: `columns` maps our names to yours, and `values` maps
    your spellings to ours, or to None. Bad input raises `InputError`.
    """
    is_several = isinstance(labels, list | tuple) and not any(isinstance(row, Mapping) for row in labels)
    options = ReadOptions(
        format=format,
        labels=() if labels is None else tuple(labels) if is_several else (labels,),
        rubric=None if rubric is None else Path(rubric),
        columns=columns or {},
        values={str(theirs): str(ours) for theirs, ours in (values or {}).items()},
        overall=overall,
        scale=scale,
    )
    return formats.load(data, options)


def audit(
    data: Any,
    judge: Named | Sequence[Named] | None = None,
    *,
    writer: Named | None = None,
    probes: Named | Sequence[Named] | None = None,
    only: str | Sequence[str] | None = None,
    by: str | Sequence[str] | None = None,
    thresholds: Mapping[str, float] | None = None,
    sample: int | None = None,
    trials: int = 1,
    seed: int = 0,
    base_url: str | None = None,
    concurrency: int = DEFAULT_CONCURRENCY,
    max_calls: int | None = None,
    max_cost: float | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    dry_run: bool = False,
    store: str | PathLike[str] | None = DEFAULT_STORE,
    progress: bool = False,
    executor: str = "threads",
    **reading: Any,
) -> Report:
    """Run every check that the data allows; with a `judge`, grade and probe too.

    `data` is a `Table` or whatever `load` takes, and `reading` is `load`'s arguments, such as `labels`.
    A judge is a model's name, a TOML file, "file.py:function" or a function of one `Case`; give a list for
    several. It works inside a running event loop, and writes no file but the call store.
    With `executor="ray"`, functions run on a Ray cluster.

    A run that ends early, as on a spent budget, raises nothing: `Report.stopped` says why.
    """
    calls = RunOptions(
        base_url=base_url,
        concurrency=concurrency,
        max_calls=max_calls,
        max_cost=max_cost,
        timeout=timeout,
        dry_run=dry_run,
        store=None if store is None else Path(store),
        progress=progress,
        executor=executor,
    )
    request = Request(
        judges=_listed(judge),
        writer=writer,
        probes=_listed(probes),
        trials=trials,
        sample=sample,
        seed=seed,
        only=[name for names in _listed(only) for name in names.split(",")],
        by=_listed(by),
        thresholds=thresholds or {},
        calls=calls,
    )
    return run_audit(load(data, **reading), request)


def _listed(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple | set) else [given]
