"""From what a user asked for, by name and path, to an audit."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from voirdire.checks import own_probes
from voirdire.checks.catalog import CATALOG, Settings
from voirdire.commands.audit import Live, audit_live, audit_recorded
from voirdire.commands.choices import one_of, read_thresholds
from voirdire.errors import InputError
from voirdire.judges import Judge, Runner, RunOptions, Writer, resolve_judge, resolve_writer
from voirdire.judges.loading import load_function
from voirdire.probes.base import CONTROL, Probe
from voirdire.probes.custom import custom_probe
from voirdire.report.report import Report
from voirdire.table.table import Table
from voirdire.table.view import sampled

Named = str | Path | Callable[[Any], Any]


@dataclass(frozen=True)
class Request:
    judges: Sequence[Named | Judge] = ()
    writer: Named | None = None
    probes: Sequence[Named] = ()
    trials: int = 1
    sample: int | None = None
    seed: int = 0
    only: Sequence[str] = ()
    by: Sequence[str] = ()
    thresholds: Mapping[str, float | str] = field(default_factory=dict)
    data_arguments: str = "FILE"
    calls: RunOptions = field(default_factory=RunOptions)


def run_audit(table: Table, request: Request) -> Report:
    """Check all of the request, and only then make any call."""
    base_url = request.calls.base_url
    judges = [resolve_judge(spec, base_url) for spec in request.judges]
    probes = [_probe(spec) for spec in request.probes]
    settings = _settings(table, request, judges, [probe.name for probe in probes])
    table = sampled(table, request.sample, request.seed)
    if not judges:
        if request.writer or probes or request.trials != 1:
            raise InputError("--writer, --probe and --trials need a live judge. Name it with --judge.")
        if not (table.verdicts.height or table.labels.height):
            raise _nothing_to_audit(table)
        return audit_recorded(table, settings)
    writer = resolve_writer(request.writer, base_url) if request.writer else None
    own = [_as_writer(*each, base_url) for each in zip(request.judges, judges, strict=True)] if writer else []
    with Runner(request.calls) as runner:
        return audit_live(table, settings, Live(judges, writer, own, probes, request.trials), runner)


def _nothing_to_audit(table: Table) -> InputError:
    names = ", ".join(source.name for source in table.inputs[:3]) or "the data"
    others = f" Its other columns are {', '.join(table.extras[:12])}." if table.extras else ""
    return InputError(
        f"{names}: there are no verdicts to audit. Name their column with --column verdict=NAME, or have the "
        f"rows graded with --judge.{others}"
    )


def _as_writer(spec: Named | Judge, judge: Judge, base_url: str | None) -> Writer | None:
    is_model = isinstance(spec, str | Path) and judge.info().kind == "model"
    return resolve_writer(str(spec), base_url) if is_model else None


def _probe(spec: Named) -> Probe:
    function = spec if callable(spec) else load_function(str(spec))
    name = getattr(function, "__name__", "own_probe")
    if name in (*CATALOG, CONTROL):
        raise InputError(f'probe "{name}" has the name of a built-in check. Rename the function.')
    return custom_probe(name, function)


def _column(table: Table, name: str, columns: Sequence[str]) -> str:
    """The column to slice by, which the user may call what their file does."""
    renamed = {theirs: ours for source in table.inputs for theirs, ours in source.renamed.items()}
    known = {theirs: ours for theirs, ours in renamed.items() if ours in columns} | {c: c for c in columns}
    return known[one_of("--by", "column", name, list(known))]


def _settings(table: Table, request: Request, judges: Sequence[Judge], probes: list[str]) -> Settings:
    if len(set(probes)) < len(probes):
        raise InputError("two probes have the same name. Give each function its own.")
    if request.trials < 1 or request.seed < 0:
        raise InputError("trials must be at least 1, and the seed at least 0.")
    checks = [*CATALOG, *probes, *own_probes(table)]
    columns = [
        c
        for frame in (table.cases, table.verdicts)
        for c in frame.columns
        if frame[c].count() and c != "case"
    ]
    server = ["--base-url", request.calls.base_url] if request.calls.base_url else []
    return Settings(
        seed=request.seed,
        only=[one_of("--only", "check", name, checks) for name in request.only],
        by=[_column(table, name, columns) for name in request.by],
        thresholds=read_thresholds(request.thresholds, checks),
        data_arguments=request.data_arguments,
        judge_arguments={
            judge.name: shlex.join([str(spec), *server]) if isinstance(spec, str | Path) else "YOUR_JUDGE"
            for spec, judge in zip(request.judges, judges, strict=True)
        },
        probes=probes,
    )
