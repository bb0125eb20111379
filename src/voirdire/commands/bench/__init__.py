"""Published benchmarks of judges, each run and scored by its own protocol."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from voirdire.checks.catalog import Settings as Settings
from voirdire.commands.bench.base import (
    PREDICTIONS,
    Benchmark,
    LiveJudge,
    Predictions,
    Request,
    input_file,
    was_asked,
)
from voirdire.commands.bench.judgebench import JudgeBench
from voirdire.commands.bench.judgeeval import JudgeEval
from voirdire.commands.bench.rubricbench import RubricBench
from voirdire.commands.bench.ruverbench import RuVerBench
from voirdire.commands.run import Run, require_distinct
from voirdire.errors import InputError
from voirdire.files import write_text
from voirdire.findings import JudgeInfo
from voirdire.formats.base import InputFile
from voirdire.formats.rubric_files import input_info
from voirdire.judges import Runner, resolve_judge, resolve_writer
from voirdire.judges.spec import spec_of
from voirdire.report.report import Report

BENCHMARKS: dict[str, type[Benchmark]] = {
    "judgebench": JudgeBench,
    "ruverbench": RuVerBench,
    "rubricbench": RubricBench,
    "judgeeval": JudgeEval,
}


def bench(run: Run, name: str, path: Path) -> Report:
    kind, o = BENCHMARKS[name], run.options
    run.save_to(o.out)
    if o.dry_run:
        run.folder = None
    thresholds = run.thresholds(["agreement", "position"])
    request = Request(path, o.judge, o.predictions, o.writer, o.prompt, o.sample, o.seed, thresholds, o)
    request = _checked(name, kind, request)
    settings = run.settings(thresholds=thresholds)
    try:
        benchmark = kind(request)
        table = benchmark.table
        run.inputs += [*table.inputs, *(input_info(path, "predictions") for path in request.predictions)]
        run.notes += table.notes
        graded = _with_distinct_names(benchmark.read([InputFile(path) for path in request.predictions]))
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be read ({error.strerror}). Check the path.") from error
    run.judge_infos = [JudgeInfo(name=one.judge, kind="recorded") for one in graded]
    if request.judges:
        graded += _grade(benchmark, request, run)
    files: dict[str, str] = {}
    findings = []
    for number, one in enumerate(graded, 1):
        table = table.with_verdicts(one.verdicts)
        findings += benchmark.score(one, settings)
        run.warnings += [f"{one.judge}: {note}" if len(graded) > 1 else note for note in one.notes]
        # Predictions that were read are not written again: --out may be the folder that they came from.
        is_live = number > len(graded) - len(request.judges)
        if is_live and one.verdicts.select(was_asked().any()).item():
            folder = f"judge-{number}/" if len(request.judges) > 1 else ""
            files |= {folder + name: text for name, text in benchmark.write(one).items()}
    report = run.report(findings, table, benchmark.title)
    if run.folder:
        for file, text in files.items():
            write_text(run.folder / file, text)
            report.notes.append(f"Predictions in the benchmark's own format: {run.folder / file}")
    return report


def _checked(name: str, kind: type[Benchmark], request: Request) -> Request:
    """`request`, with its files of predictions listed."""
    input_file(request.path)
    if request.prompt and not (name == "judgebench" and request.judges):
        raise InputError("--prompt picks the prompt of a --judge on judgebench. Leave it out here.")
    if request.writer and not (kind.uses_writer and request.judges):
        raise InputError("--writer serves a --judge on rubricbench and judgeeval. Leave it out here.")
    predictions = [file for path in request.predictions for file in _predictions_at(path)]
    if not (predictions or request.judges):
        if not (kind.holds_verdicts and request.path.is_file()):
            raise InputError(
                f"bench {name} needs verdicts. Name a judge with --judge, or a file with --predictions."
            )
        predictions = [request.path]
    return replace(request, predictions=list(dict.fromkeys(predictions)))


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


def _grade(benchmark: Benchmark, request: Request, run: Run) -> list[Predictions]:
    judges = [_live(text, benchmark, request, run.runner) for text in request.judges]
    run.judge_infos += [live.judge.info() for live in judges]
    require_distinct([judge.name for judge in run.judge_infos])
    run.runner.check(caller for live in judges for caller in (live.judge, live.writer))
    return [benchmark.grade(live) for live in judges]


def _live(text: str, benchmark: Benchmark, request: Request, runner: Runner) -> LiveJudge:
    base_url = request.run.base_url
    spec = spec_of(text, base_url)
    has_own_prompt = not spec.model or spec.template is not None or spec.style != "standard"
    if request.prompt and has_own_prompt:
        raise InputError(f"--prompt picks one of voirdire's prompts, and {text} has its own. Leave it out.")
    # The user's own keys win, such as a system message or a pattern.
    ours = (
        {}
        if has_own_prompt
        else {k: v for k, v in benchmark.prompt().items() if k not in spec.model_fields_set}
    )
    return LiveJudge(
        judge=resolve_judge(spec.model_copy(update=ours)),
        runner=runner,
        writer=resolve_writer(request.writer, base_url) if request.writer else None,
        model=resolve_writer(spec) if spec.model else None,
    )
