"""`rubric write`: from a source to a rubric file."""

import random
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from voirdire.checks.examples import MOST_EXAMPLES, excerpt
from voirdire.commands.rubric import words
from voirdire.commands.rubric.drafting import (
    NO_QUOTE,
    QUOTE_NOT_FOUND,
    SETTINGS,
    Draft,
    ExampleRubric,
    Method,
    SourceText,
    draft_rubrics,
)
from voirdire.commands.rubric.inputs import read_tasks
from voirdire.commands.run import Run
from voirdire.errors import InputError
from voirdire.files import check_folder
from voirdire.findings import Example, Finding, Listing, Metric, NextStep, Status
from voirdire.formats.rubric_documents import read_document
from voirdire.formats.rubric_files import input_info, read_rubric
from voirdire.formats.rubric_out import check_rubric_path, write_rubric
from voirdire.judges import resolve_writer
from voirdire.options import Options
from voirdire.report.report import Report
from voirdire.table.schema import Null
from voirdire.text import clipped, counted

CHECK = "rubric_write"

_MOST_NOTES = 8
_CAUSES = {
    Null.NOT_ASKED: "the run ended before the writer was asked",
    Null.CUT_OFF: "the reply was cut off",
    Null.TOO_LONG: "the source is too long for the writer (try --setting agent)",
    Null.REFUSED: "the writer refused",
    Null.MISSING: "the reply was empty",
}


def _failure_causes(drafts: Sequence[Draft]) -> str:
    """Why some drafts have no criteria, commonest first."""
    problems = [draft.problem for draft in drafts if draft.problem]
    plain = Counter(
        next((c for null, c in _CAUSES.items() if p.startswith(null)), clipped(p)) for p in problems
    )
    return "; ".join(f"{cause} ({n:,})" if len(plain) > 1 else cause for cause, n in plain.most_common(3))


def _finding(writer: str, drafts: Sequence[Draft], procedures: Sequence[str], lint: NextStep) -> Finding:
    lines = [(line, draft.flag(line)) for draft in drafts for line in draft.criteria]
    flags = Counter(flag for _, flag in lines)
    failed = [draft for draft in drafts if draft.problem]
    if lines:
        summary = (
            f"Wrote {words.criteria(len(lines))} for {len(drafts) - len(failed):,} of "
            f"{counted(len(drafts), 'source')}: {flags[None]:,} with a quote from the source, "
            f"{flags[QUOTE_NOT_FOUND]:,} with a quote that is not in it, and {flags[NO_QUOTE]:,} with none."
        ) + (f" Nothing usable came for the rest: {_failure_causes(failed)}." if failed else "")
        advice = "Their quality has not been measured. Read them, and compare a few with a person's rubric."
        if not flags[None]:
            advice = (
                "Nothing ties these criteria to the source, so do not grade with them. Use a stronger writer."
            )
    else:
        summary = (
            f"The writer gave nothing usable for {counted(len(drafts), 'source')}: {_failure_causes(failed)}."
        )
        advice = "No rubric was written. The writer must be able to reply in JSON: try a stronger one."
    listing = Listing(
        title="Criteria",
        quotes_text=True,
        columns=["criterion", "weight", "flag", "quote", "category", "item"],
        rows=[[line.text, line.weight, flag, line.quote, line.category, line.item] for line, flag in lines],
    )
    steps = Listing(title="Distilled procedures", columns=["procedure"], rows=[[text] for text in procedures])
    return Finding(
        check=CHECK,
        judge=writer,
        status=Status.FAIL if failed or flags[None] < len(lines) else Status.INFO,
        metric="quoted_rate" if not failed and flags[None] < len(lines) else "usable_rate",
        summary=summary,
        advice=advice,
        next_step=lint if flags[None] else None,
        metrics=[
            Metric(name="usable_rate", value=1 - len(failed) / len(drafts), n=len(drafts)),
            Metric(name="quoted_rate", value=flags[None] / len(lines) if lines else None, n=len(lines)),
        ],
        examples=[
            Example(
                note=draft.problem or "", item=draft.source_text.item, texts={"reply": excerpt(draft.reply)}
            )
            for draft in failed
            if draft.reply
        ][:MOST_EXAMPLES],
        figures=[figure for figure in (listing, steps) if figure.rows],
    )


def _warnings(drafts: Sequence[Draft]) -> list[str]:
    dropped = sum((draft.dropped for draft in drafts), Counter[str]())
    found = [f"Left out {counted(n, 'entry', 'entries')} {why}." for why, n in dropped.items()]
    if unweighted := sum(draft.unweighted for draft in drafts):
        found.append(f"{words.criteria(unweighted)} came with no importance from 1 to 5, and got 3.")
    for draft in [draft for draft in drafts if draft.note and draft.criteria][:_MOST_NOTES]:
        whose = f' for "{clipped(draft.source_text.item)}"' if draft.source_text.item else ""
        found.append(f"The rubric{whose}: {draft.note}.")
    if reply := next((draft.reply for draft in drafts if draft.problem and draft.reply), None):
        found.append(f'An unusable reply began: "{clipped(reply, 160)}"')
    return found


def write(run: Run, source: Path) -> Report:
    options, runner = run.options, run.runner
    findings: list[Finding] = []
    assert options.out is not None
    check_folder(options.out.parent)
    _check_out(source, options)
    tasks = read_tasks(source, run)
    sources = [SourceText(item, text) for item, text in list(tasks.items())[: options.sample]]
    sources.sort(key=lambda source_text: (len(source_text.item or ""), source_text.item or ""))
    method = _method(source, options, run)
    if withheld := sum(
        any(each.belongs_to(source_text) for each in method.examples[:5]) for source_text in sources
    ):
        run.notes.append(
            f"The examples hold the rubric of {counted(withheld, 'source')}, which did not see it."
        )
    writer = resolve_writer(options.writer, runner.options.base_url)
    drafts, procedures = draft_rubrics(sources, partial(runner.write, writer), method)
    run.notes.append(f"Setting: {method.setting}.")
    if runner.options.dry_run:
        if method.includes("agent"):
            run.notes.append(f"That counts only the next step. Each source may take {method.steps} calls.")
        return run.report(findings, title=str(source))
    lint = NextStep(command="rubric lint", data=[str(options.out)])
    findings.append(_finding(writer.name, drafts, procedures, lint))
    run.warnings += _warnings(drafts)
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
    examples = []
    for path in options.examples:
        rubric = read_rubric(path)
        run.inputs.append(input_info(path))
        found = [
            ExampleRubric(item, rubric.prompts.get(item, ""), tuple(rubric.for_item(item)))
            for item in rubric.items or [None]  # type: ignore[list-item]
        ]
        if len(found) == 1 and _is_named_like(path, source):
            run.warnings.append(
                f"{path} is named like the source's own rubric, so it is not used as an example."
            )
        else:
            examples += [each for each in found if each.item not in (source.stem, str(source))]
    random.Random(options.seed).shuffle(examples)
    procedure = read_document(options.procedure) if options.procedure else None
    return Method(setting, examples, procedure, options.distil, options.max_steps)


def _is_named_like(example: Path, source: Path) -> bool:
    """A shared rubric names no item, so only its name can tell: the source's, or as in PaperBench."""
    beside = example.resolve().parent == source.resolve().parent
    return beside and (example.stem == source.stem or (source.stem, example.name) == ("paper", "rubric.json"))
