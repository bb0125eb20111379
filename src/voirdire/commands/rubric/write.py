"""`rubric write`: from a source to a rubric file."""

import random
from functools import partial
from pathlib import Path

from voirdire.commands.rubric.briefs import Exemplar, Subject
from voirdire.commands.rubric.drafting import SETTINGS, Method, draft_rubrics
from voirdire.commands.rubric.tasks import read_tasks
from voirdire.commands.rubric.write_finding import rubric_write, warnings_of
from voirdire.commands.run import Run
from voirdire.errors import InputError
from voirdire.files import check_folder
from voirdire.findings import Finding, NextStep
from voirdire.formats.rubric_documents import read_document
from voirdire.formats.rubric_files import input_info, read_rubric
from voirdire.formats.rubric_out import check_rubric_path, write_rubric
from voirdire.judges import resolve_writer
from voirdire.options import Options
from voirdire.report.report import Report
from voirdire.text import counted


def write(run: Run, source: Path) -> Report:
    options, runner = run.options, run.runner
    findings: list[Finding] = []
    assert options.out is not None
    check_folder(options.out.parent)
    _check_out(source, options)
    tasks = read_tasks(source, run)
    subjects = [Subject(item, text) for item, text in list(tasks.items())[: options.sample]]
    subjects.sort(key=lambda subject: (len(subject.item or ""), subject.item or ""))
    method = _method(source, options, run)
    if withheld := sum(any(each.is_about(subject) for each in method.exemplars[:5]) for subject in subjects):
        run.notes.append(
            f"The examples hold the rubric of {counted(withheld, 'source')}, which did not see it."
        )
    writer = resolve_writer(options.writer, runner.options.base_url)
    drafts, procedures = draft_rubrics(subjects, partial(runner.write, writer), method)
    run.notes.append(f"Setting: {method.setting}.")
    if runner.options.dry_run:
        if method.includes("agent"):
            run.notes.append(f"That counts only the next step. Each source may take {method.steps} calls.")
        return run.report(findings, title=str(source))
    lint = NextStep(command="rubric lint", data=[str(options.out)])
    findings.append(rubric_write(writer.name, drafts, procedures, lint))
    run.warnings += warnings_of(drafts)
    lines = [(line, draft.flag(line)) for draft in drafts for line in draft.criteria]
    if lines:
        write_rubric([line for line, _ in lines], [flag for _, flag in lines], options.out)
        run.notes.insert(0, f"The rubric is in {options.out}.")
    else:
        run.stopped = f"The writer's output was unusable, so {options.out} was not written."
    return run.report(findings, title=str(source))


def _check_out(source: Path, options: Options) -> None:
    assert options.out is not None
    check_rubric_path(options.out)
    for given in (source, options.procedure, *options.examples):
        if given and given.resolve() == options.out.resolve():
            raise InputError(f"--out {options.out} would overwrite an input. Name another file.")


def _method(source: Path, options: Options, run: Run) -> Method:
    if options.distil and (options.procedure or not options.examples):
        raise InputError("--distil writes the procedure from --examples. Give those, and no --procedure.")
    needed = (
        "procedure" if options.procedure or options.distil else "examples" if options.examples else "direct"
    )
    setting = options.setting or needed
    if SETTINGS.index(setting) < SETTINGS.index(needed):
        raise InputError(
            f"--setting {setting} would not use the {needed} that you gave. Use --setting {needed}."
        )
    exemplars = []
    for path in options.examples:
        rubric = read_rubric(path)
        run.inputs.append(input_info(path))
        found = [
            Exemplar(item, rubric.prompts.get(item, ""), tuple(rubric.for_item(item)))
            for item in rubric.items or [None]  # type: ignore[list-item]
        ]
        if len(found) == 1 and _belongs_to(path, source):
            run.warnings.append(
                f"{path} is named like the source's own rubric, so it is not used as an example."
            )
        else:
            exemplars += [each for each in found if each.item not in (source.stem, str(source))]
    random.Random(options.seed).shuffle(exemplars)
    procedure = read_document(options.procedure) if options.procedure else None
    return Method(setting, exemplars, procedure, options.distil, options.max_steps)


def _belongs_to(example: Path, source: Path) -> bool:
    """A shared rubric names no item, so only its name can tell: the source's, or as in PaperBench."""
    beside = example.resolve().parent == source.resolve().parent
    return beside and (example.stem == source.stem or (source.stem, example.name) == ("paper", "rubric.json"))
