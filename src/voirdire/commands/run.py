"""What every command shares: its options, its input, its calls and its report."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

from voirdire import files, formats
from voirdire.checks.settings import Settings
from voirdire.commands.choices import read_thresholds
from voirdire.commands.config import read_config
from voirdire.commands.label import label_step
from voirdire.decoding import decoding
from voirdire.errors import InputError
from voirdire.findings import Finding, InputInfo, JudgeInfo, NextStep
from voirdire.options import TUNE_FOLDER, Options, ReadOptions
from voirdire.report.report import Report
from voirdire.report.saving import JSON, MARKDOWN, PAGE, TABLE
from voirdire.spelling import option
from voirdire.table.cutoffs import cutoff_warnings
from voirdire.table.table import Table

# `judges` and `llm` are imported on first use, so that a run on recorded verdicts does not wait for them.
if TYPE_CHECKING:
    from voirdire.judges import Judge, Runner, Writer

P = ParamSpec("P")
_READ_FROM = (
    *("labels", "rubric", "judge", "writer", "probes", "store", "batch_results", "predictions"),
    *("examples", "procedure", "ceiling", "responses", "source"),
)


class Run:
    """One run of a command. A command is a function from a `Run` and its data to a `Report`.

    The run gathers what the report says besides the findings: inputs, judges, notes, warnings and usage.

    Args:
        command: The command's name, such as "audit" or "rubric lint".
        options: What the user gave.
        default_config: The `voirdire.toml` to read where `options.config` names none.
    """

    def __init__(self, command: str, options: Options, default_config: Path | None = None) -> None:
        self.command = command
        self._given = options
        self._config = read_config(options.config or default_config, options.encoding)
        self.options = self._config.fill_in(options)
        self.inputs: list[InputInfo] = []
        self.judge_infos: list[JudgeInfo] = []
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self._decoded = self._config.decoded  # names the files that were not UTF-8
        self.stopped: str | None = None
        self.folder: Path | None = None  # where `save` puts the report
        self.written: list[Path] = []  # other files that the command wrote, for the command line to name
        # Next steps repeat this run's data and reading options.
        self.origin = NextStep(command=command)
        self._loaded: Table | None = None
        self._runner: Runner | None = None
        self._arguments: tuple[Any, ...] = (options.config or default_config,)

    def execute(
        self, command: Callable[Concatenate["Run", P], Report], *args: P.args, **kw: P.kwargs
    ) -> Report:
        """Run `command`, and close its connections and its store however it ends."""
        self._arguments += args
        try:
            with decoding(self.options.encoding, self._decoded):
                report = command(self, *args, **kw)
        finally:
            if self._runner is not None:
                self._runner.close()
        return report.without_text() if self.options.no_text else report

    def load(self, data: Any, options: ReadOptions | None = None) -> Table:
        """Read the run's data. The table's notes and warnings reach the report through `add_source`."""
        given = {**self._given.given_for_reading(), "config": self._given.config}
        echoed = {name: _plain(value) for name, value in given.items() if value is not None}
        self.origin = NextStep(
            command=self.command,
            data=_paths_of(data.folder if isinstance(data, Report) else data),
            options=echoed,
        )
        if "rubric" in echoed and not isinstance(self._given.rubric, Path):
            self.origin.options["rubric"] = None
        self._loaded = formats.load(data, options or self.options)
        return self._loaded

    def add_source(self, table: Table) -> None:
        """Have the report say where `table` came from, and how it was read."""
        self.inputs += table.inputs
        self.notes += table.notes
        self.warnings += table.warnings

    def record_judges(self, table: Table) -> None:
        """Have the report list the table's judges, and say what the live ones are."""
        self.judge_infos += [JudgeInfo(name=name, kind="recorded") for name in table.judges]
        self.judge_infos += [judge.info() for judge in self.judges]

    @property
    def runner(self) -> "Runner":
        """Makes the run's calls, under one budget and store. It opens on first use."""
        if self._runner is None:
            from voirdire.judges import Runner

            self._runner = Runner(self.options)
        return self._runner

    @cached_property
    def judges(self) -> "list[Judge]":
        """The live judges that the options name."""
        options = self.options
        if not options.judge:
            return []
        from voirdire.judges import resolve_judge

        judges = [
            resolve_judge(spec, options.base_url, options.values, self.cutoff_for) for spec in options.judge
        ]
        require_distinct([judge.name for judge in judges])
        return judges

    def cutoff_for(self, own: float | None) -> float | None:
        """Return the cut-off for a judge: the option's, or else its own, or else the config file's."""
        return next(
            (each for each in (self._given.cutoff, own, self.options.cutoff) if each is not None), None
        )

    @cached_property
    def writer(self) -> "Writer | None":
        if not self.options.writer:
            return None
        from voirdire.judges import resolve_writer

        return resolve_writer(self.options.writer, self.options.base_url)

    def thresholds(self, checks: Sequence[str], ignored: Collection[str] | None = None) -> dict[str, float]:
        """Return the user's thresholds for a command that runs `checks`.

        A config file serves every command, so its entries for other checks are left out. With `ignored`,
        only those are, and any other unknown name is an error.
        """
        standing = {
            check: value
            for check, value in self._config.thresholds.items()
            if (check in checks if ignored is None else check not in ignored)
        }
        return read_thresholds({**standing, **self.options.thresholds}, checks)

    def settings(self, **changes: Any) -> Settings:
        """Return what checks need to know of this run."""
        return replace(Settings(seed=self.options.seed, origin=self.origin, loaded=self._loaded), **changes)

    def save_to(self, folder: Path | None, extends_table: bool = False) -> None:
        """Name the report's folder, and refuse one that cannot be written before any call is paid for.

        With `extends_table`, the folder's table may also be the input: see `refuse_loss`.
        """
        if folder is not None:
            files.check_folder(folder)
            for name in (PAGE, JSON, MARKDOWN, TABLE):
                self.check_output(folder / name, may_be_input=extends_table and name == TABLE)
        self.folder = folder

    def check_output(self, path: Path, may_be_input: bool = False) -> None:
        """Refuse a file to write that cannot be written, or that this run reads."""
        files.check_folder(path.parent)
        if os.path.isdir(path):  # noqa: PTH112
            raise InputError(f"{path}: is a folder, where a file must be written. Choose another name.")
        if not may_be_input and any(files.is_same(path, given) for given in self._input_paths()):
            way_out = (
                f"Give {option('out')} another folder"
                if path.parent == self.folder
                else "Choose another name"
            )
            raise InputError(f"{path}: is also an input, and would be overwritten. {way_out}.")

    @property
    def rewrites_input(self) -> bool:
        """Whether the table that will be saved is the one that was read."""
        read = (each for path in self._input_paths() for each in (path, path / TABLE))
        return self.folder is not None and any(files.is_same(self.folder / TABLE, path) for path in read)

    def refuse_loss(self, loss: str) -> None:
        """Stop if the saved table would replace the one that was read, and lose what `loss` says."""
        if self.folder is not None and self.rewrites_input and not self.options.dry_run:
            raise InputError(
                f"{self.folder / TABLE} is both the input and the output, and {loss}. "
                f"Give {option('out')} another folder."
            )

    def _input_paths(self) -> Iterator[Path]:
        """Every path among the command's arguments, and among the options that name something to read."""
        for value in (*self._arguments, *(getattr(self.options, name) for name in _READ_FROM)):
            for given in value if isinstance(value, list | tuple) else [value]:
                given = given.folder if isinstance(given, Report) else given
                if isinstance(given, str | PathLike):
                    # It may have a name before it, as in mine=judge.toml, or a sheet or function after it.
                    texts = {fspath(given), fspath(given).partition("=")[2]} - {""}
                    texts |= {text.rpartition(sign)[0] for text in texts for sign in "#:"} - {""}
                    yield from (Path(os.path.expanduser(text)) for text in texts)  # noqa: PTH111

    def report(self, findings: Sequence[Finding] = (), table: Table | None = None, title: str = "") -> Report:
        """Return the report of the run so far."""
        seed = {"seed": self.options.seed} if self.options.seed else {}
        held_out = set(() if table is None else table.held_out)
        for finding in findings:
            finding.examples = [example for example in finding.examples if example.item not in held_out]
            if (step := finding.next_step) and step.command in ("audit", "tune") and self.options.split:
                step.options.setdefault("split", str(self.options.split))
            if (step := finding.next_step) and step.command == "tune" and _reads_tune_folder(step):
                names = (f"{TUNE_FOLDER}-{number}" for number in count(2))
                step.options["out"] = next(name for name in names if not Path(name).exists())
            if (step := finding.next_step) and step.command == "label" and self._loaded is not None:
                finding.next_step = label_step(self._loaded, step.then("label", **seed))
            finding.command = finding.next_step.to_shell() if finding.next_step else None
        if table is not None:
            # A live judge's scores were not there when the table was read.
            stale = set(cutoff_warnings(self._loaded)) if self._loaded is not None else set()
            self.warnings = [*(each for each in self.warnings if each not in stale), *cutoff_warnings(table)]
        report = Report(
            command=self.command,
            title=title,
            seed=self.options.seed,
            inputs=self.inputs,
            judges=list({info.name: info for info in self.judge_infos}.values()),
            findings=list(findings),
            notes=list(dict.fromkeys([*self._decoded.notes, *self.notes])),
            warnings=list(dict.fromkeys([*self.warnings, *self._decoded.warnings])),
            stopped=self.stopped,
            table=table,
        )
        # A dry run of recorded verdicts is a real run, since it has no call to leave out.
        if runner := self._runner:
            report.usage, report.stopped = runner.usage, runner.stopped or self.stopped
            report.planned = runner.planned if self.options.dry_run else None
            report.notes += runner.notes
            report.warnings += runner.warnings
        return report

    def folder_for(self, report: Report) -> Path | None:
        """Return where `save` puts `report`. A dry run is not saved, and a run in vain replaces nothing."""
        if self.folder is None or report.planned or (report.in_vain and (self.folder / JSON).exists()):
            return None
        return self.folder

    def save(self, report: Report) -> Path | None:
        """Write the report to its folder, if it has one, and return the page's path."""
        return report.save(folder) if (folder := self.folder_for(report)) else None


def _reads_tune_folder(step: NextStep) -> bool:
    """Whether the step's judge or rubric lies where `tune` would write its own."""
    given = (str(step.options.get(name) or "").rpartition("=")[2] for name in ("judge", "rubric"))
    return any(path and files.is_same(Path(path).parent, TUNE_FOLDER) for path in given)


def require_distinct(names: Sequence[str]) -> None:
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(
            f'two judges are called "{twice}". Name them apart with {option("judge", "NAME=SPEC")}.'
        )


def _paths_of(data: Any) -> list[str | None]:
    """The paths in `data`, or one None where any of it is an object in memory."""
    parts = data if isinstance(data, list | tuple) else [data]
    is_on_disk = all(isinstance(part, str | PathLike) for part in parts)
    return [fspath(part) for part in parts] if is_on_disk else [None]


def _plain(value: Any) -> Any:
    """An option's value as JSON can hold it."""
    if isinstance(value, tuple):
        return _paths_of(value)
    return value if isinstance(value, dict | float) else _paths_of([value])[0]
