"""`rubric lint`: a rubric's faults, by rules and, with a writer, against its instructions."""

from functools import partial
from pathlib import Path

from voirdire.commands.rubric import words
from voirdire.commands.rubric.faults import CODES
from voirdire.commands.rubric.lint_finding import rubric_lint
from voirdire.commands.rubric.lint_rules import offline_faults
from voirdire.commands.rubric.necessity import Rating, rate_criteria
from voirdire.commands.rubric.tasks import read_tasks
from voirdire.commands.run import Run
from voirdire.errors import InputError
from voirdire.formats.rubric_files import input_info, read_rubric
from voirdire.judges import Runner, resolve_writer
from voirdire.report.report import Report
from voirdire.table.rubric import Rubric


def lint(run: Run, path: Path) -> Report:
    options, runner = run.options, run.runner
    run.save_to(options.out)
    threshold = run.thresholds(["rubric_lint"]).get("rubric_lint", 0.0)
    if unknown := [code for code in options.ignore if code not in CODES]:
        raise InputError(f'--ignore "{unknown[0]}" is not a code. The codes are {", ".join(CODES)}.')
    if options.source and not options.writer:
        raise InputError("--source is what a model rates the criteria against, so it needs --writer.")
    rubric = read_rubric(path)
    run.inputs.append(input_info(path))
    run.notes += rubric.notes
    ratings = _ratings(rubric, options.writer, options.source, runner, run) if options.writer else []
    faults = [*offline_faults(rubric), *(fault for rating in ratings for fault in rating.faults())]
    kept = [fault for fault in faults if fault.code not in options.ignore]
    return run.report([rubric_lint(rubric, kept, ratings, threshold)], title=str(path))


def _ratings(rubric: Rubric, spec: str, source: Path | None, runner: Runner, run: Run) -> list[Rating]:
    tasks = read_tasks(source, run) if source else dict(rubric.prompts)
    if None not in tasks and tasks and rubric.for_item(None):
        # Shared criteria serve every task, so they are rated against a few together.
        tasks[None] = "\n\n".join(f"Example task: {task[:2000]}" for task in list(tasks.values())[:5])
    if not any(tasks.get(line.item) or tasks.get(None) for line in rubric.criteria):
        raise InputError(
            f"{rubric.name}: --writer rates criteria against their instruction, and there is none for them. "
            "Give the task, or a table of prompts with the same item ids, with --source FILE."
        )
    ratings = rate_criteria(
        rubric, tasks, partial(runner.write, resolve_writer(spec, runner.options.base_url))
    )
    if runner.options.dry_run:
        return ratings
    if unrated := len(rubric) - len(ratings):
        run.warnings.append(f"{words.criteria(unrated)} had no instruction or got no usable rating.")
    if not ratings:
        run.stopped = "The writer gave no usable rating, so only the rules were applied. Try a stronger one."
    return ratings
