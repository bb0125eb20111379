"""Published benchmarks of judges, each run and scored by its own protocol."""

from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from voirdire.commands.bench.base import PREDICTIONS, Benchmark, Predictions, input_file
from voirdire.commands.bench.judgebench import JudgeBench
from voirdire.commands.bench.judgeeval import JudgeEval
from voirdire.commands.bench.rubricbench import RubricBench
from voirdire.commands.bench.ruverbench import RuVerBench
from voirdire.commands.run import Run, require_distinct
from voirdire.errors import InputError
from voirdire.files import is_same
from voirdire.findings import JudgeInfo
from voirdire.formats.containers.file import InputFile
from voirdire.formats.loading import input_info
from voirdire.judges import Judge, Writer, resolve_judge, resolve_writer
from voirdire.judges.spec import spec_of
from voirdire.options import Options
from voirdire.report.report import Report
from voirdire.spelling import option
from voirdire.table.schema import was_asked
from voirdire.text import quoted

BENCHMARKS: dict[str, type[Benchmark]] = {
    "judgebench": JudgeBench,
    "ruverbench": RuVerBench,
    "rubricbench": RubricBench,
    "judgeeval": JudgeEval,
}


def bench(run: Run, name: str, path: str | PathLike[str]) -> Report:
    """Score the recorded predictions and the live judges. The latter's predictions are in `Report.files`."""
    if not (isinstance(name, str) and name in BENCHMARKS):
        raise InputError(f"{quoted(name)} is not a benchmark. It can be {', '.join(BENCHMARKS)}.")
    if not isinstance(path, str | PathLike):
        raise InputError(
            f"{name} is read from its file or folder, not a {type(path).__name__}. Give the path."
        )
    run.save_to(run.options.out)
    if run.options.dry_run:
        run.folder = None
    settings = run.settings(thresholds=run.thresholds(["agreement", "position"]))
    files = _prediction_files(name, Path(path), run.options)
    if run.folder and run.options.judge:
        # A live judge's predictions may get the very names of those that are read from that folder.
        for file in run.folder.glob(f"**/{PREDICTIONS}*.*"):
            if any(is_same(file, read) for read in files):
                raise InputError(
                    f"{file}: is also an input, and may be overwritten. Give {option('out')} another folder."
                )
    try:
        benchmark = BENCHMARKS[name](run, Path(path), files)
        table = benchmark.table
        run.inputs += [*table.inputs, *(input_info(file, "predictions") for file in files)]
        run.notes += table.notes
        recorded = _with_distinct_names(benchmark.read([InputFile(file) for file in files]))
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be read ({error.strerror}). Check the path.") from error
    run.judge_infos = [JudgeInfo(name=one.judge, kind="recorded") for one in recorded]
    live = _grade(run, benchmark) if run.options.judge else []
    graded, findings = [*recorded, *live], []
    for one in graded:
        table = table.with_verdicts(one.verdicts)
        findings += benchmark.score(one, settings)
        run.warnings += [f"{one.judge}: {note}" if len(graded) > 1 else note for note in one.notes]
    report = run.report(findings, table, benchmark.title)
    # Predictions that were read are not written again: `out` may be the folder that they came from.
    for number, one in enumerate(live, len(recorded) + 1):
        if one.verdicts.select(was_asked().any()).item():
            folder = f"judge-{number}/" if len(live) > 1 else ""
            report.files |= {folder + file: text for file, text in benchmark.write(one).items()}
    if folder_path := run.folder_for(report):
        report.notes += [
            f"Predictions in the benchmark's own format: {folder_path / f}" for f in report.files
        ]
    return report


def _prediction_files(name: str, path: Path, options: Options) -> list[Path]:
    """Refuse options that do not fit the benchmark, and list the files of predictions to score."""
    kind, judge = BENCHMARKS[name], option("judge")
    input_file(path)
    if options.prompt and not (kind is JudgeBench and options.judge):
        raise InputError(
            f"{option('prompt')} picks the prompt of a {judge} on judgebench. Leave it out here."
        )
    if options.writer and not (kind.uses_writer and options.judge):
        raise InputError(
            f"{option('writer')} serves a {judge} on rubricbench and judgeeval. Leave it out here."
        )
    files = [file for given in options.predictions for file in _predictions_at(given)]
    if files or options.judge:
        return list(dict.fromkeys(files))
    if not (kind.holds_verdicts and path.is_file()):
        raise InputError(
            f"bench {name} needs verdicts. Name a judge with {judge}, or a file with {option('predictions')}."
        )
    return [path]


def _with_distinct_names(graded: list[Predictions]) -> list[Predictions]:
    """Two recorded runs of one judge get a number each."""
    names = [one.judge for one in graded]
    for number, one in enumerate(graded, 1):
        if names.count(one.judge) > 1:
            one.judge = f"{one.judge} ({number})"
            one.verdicts = one.verdicts.with_columns(judge=pl.lit(one.judge))
    return graded


def _predictions_at(path: Path) -> list[Path]:
    if not input_file(path).path.is_dir():
        return [path]
    found = sorted([*path.glob(f"{PREDICTIONS}*.*"), *path.glob(f"judge-*/{PREDICTIONS}*.*")])
    if not found:
        raise InputError(f"{path}: holds no file whose name starts with {PREDICTIONS}. Name the file itself.")
    return found


def _grade(run: Run, benchmark: Benchmark) -> list[Predictions]:
    judges = [_resolve_callers(run, given, benchmark) for given in run.options.judge]
    run.judge_infos += [judge.info() for judge, _ in judges]
    require_distinct([judge.name for judge in run.judge_infos])
    run.runner.check(caller for callers in judges for caller in callers)
    return [benchmark.grade(judge, writer) for judge, writer in judges]


def _resolve_callers(run: Run, given: Any, benchmark: Benchmark) -> tuple[Judge, Writer | None]:
    """Return a judge and its writer. A model with no prompt of its own gets the benchmark's."""
    spec = None if callable(given) or isinstance(given, Judge) else spec_of(given, run.options.base_url)
    if spec and spec.model and spec.template is None and spec.style == "standard":
        # The user's own keys win, such as a system message or a pattern.
        keys = {key: value for key, value in benchmark.prompt().items() if key not in spec.model_fields_set}
        spec = spec.model_copy(update=keys)
    elif run.options.prompt:
        name = given if isinstance(given, str | PathLike) else resolve_judge(given).name
        raise InputError(
            f"{option('prompt')} picks one of voirdire's prompts, and {name} has its own. Leave it out."
        )
    model = resolve_writer(spec) if spec and spec.model and benchmark.judge_can_write else None
    return resolve_judge(spec or given, values=run.options.values), run.writer or model
