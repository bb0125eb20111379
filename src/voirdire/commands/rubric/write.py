"""`rubric write`: have a writer draft a rubric for each source, and report what came back."""

import random
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from voirdire.checks.builders import MOST_EXAMPLES, excerpt
from voirdire.commands.rubric import words
from voirdire.commands.rubric.drafting import (
    NO_QUOTE,
    QUOTE_NOT_FOUND,
    SETTINGS,
    Draft,
    Drafter,
    ExampleRubric,
    SourceText,
)
from voirdire.commands.rubric.inputs import as_path, load_rubric, read_tasks
from voirdire.commands.run import Run
from voirdire.errors import InputError
from voirdire.files import check_unedited, remember_written
from voirdire.findings import Example, Finding, Listing, Metric, NextStep, Status
from voirdire.formats.rubrics.documents import read_document
from voirdire.formats.rubrics.writing import check_rubric_path, write_rubric
from voirdire.options import Options
from voirdire.report.report import Report
from voirdire.spelling import option
from voirdire.table.rubric import Rubric
from voirdire.table.schema import Null
from voirdire.text import clipped, counted

CHECK = "rubric_write"

_MOST_NOTES = 8


def write(run: Run, source: Any) -> Report:
    options, path, out = run.options, as_path(source), run.options.out
    if run.writer is None:
        raise InputError(f"A rubric needs a model to write it. Name one with {option('writer')}.")
    if out:
        check_rubric_path(out)
        run.check_output(out)
        if not options.dry_run:
            check_unedited(out)
    tasks = read_tasks(run, source)
    sources = [SourceText(item, text) for item, text in list(tasks.items())[: options.sample]]
    sources.sort(key=lambda each: (len(each.item or ""), each.item or ""))
    setting, examples = _choose_setting(options), _read_examples(run, path)
    procedure = read_document(options.procedure) if options.procedure else None
    if withheld := sum(any(example.belongs_to(each) for example in examples[:5]) for each in sources):
        run.notes.append(
            f"The examples hold the rubric of {counted(withheld, 'source')}, which did not see it."
        )
    drafter = Drafter(partial(run.runner.write, run.writer), setting, examples, procedure)
    drafts, title = [Draft(each) for each in sources], str(path or "the source")
    if options.distil:
        drafter.distil(drafts)
    drafter.draft(drafts, options.max_steps)
    run.notes.append(f"Setting: {setting}.")
    if options.dry_run:
        if drafter.includes("agent"):
            run.notes.append(
                f"That counts only the next step. Each source may take {options.max_steps} calls."
            )
        return run.report(title=title)
    run.warnings += _warnings(drafts)
    rubric = _save_rubric(run, drafts)
    lint = NextStep(command="rubric lint", data=[str(out) if out else None])
    report = run.report([_finding(run.writer.name, drafts, lint)], title=title)
    report.rubric = rubric
    return report


def _choose_setting(options: Options) -> str:
    if options.distil and (options.procedure or not options.examples):
        raise InputError(
            f"{option('distil', True)} writes the procedure from {option('examples')}. "
            f"Give those, and no {option('procedure')}."
        )
    needed = (
        "procedure" if options.procedure or options.distil else "examples" if options.examples else "direct"
    )
    setting = options.setting or needed
    if SETTINGS.index(setting) < SETTINGS.index(needed):
        raise InputError(
            f"{option('setting', setting)} would not use the {needed} that you gave. "
            f"Use {option('setting', needed)}."
        )
    return setting


def _read_examples(run: Run, source: Path | None) -> list[ExampleRubric]:
    """Return the example rubrics in random order, without those that are named after the source."""
    examples = []
    source_names = (source.stem, str(source)) if source else ()
    for number, given in enumerate(run.options.examples, 1):
        rubric, path = load_rubric(run, given, f"example {number}"), as_path(given)
        items: list[str | None] = [*rubric.items] or [None]
        if len(items) == 1 and path and source and _is_named_like(path, source):
            run.warnings.append(
                f"{path} is named like the source's own rubric, so it is not used as an example."
            )
        else:
            examples += [
                ExampleRubric(item, rubric.prompts.get(item, ""), tuple(rubric.for_item(item)))
                for item in items
                if item not in source_names
            ]
    random.Random(run.options.seed).shuffle(examples)
    return examples


def _is_named_like(example: Path, source: Path) -> bool:
    """A shared rubric names no item, so only its name can tell: the source's, or as in PaperBench."""
    beside = example.resolve().parent == source.resolve().parent
    return beside and (example.stem == source.stem or (source.stem, example.name) == ("paper", "rubric.json"))


def _save_rubric(run: Run, drafts: Sequence[Draft]) -> Rubric | None:
    """Return the drafts as one rubric, and write it to any `out`. With no criteria, stop the run."""
    criteria, out = [criterion for draft in drafts for criterion in draft.criteria], run.options.out
    if not criteria:
        outcome = f"{out} was not written" if out else "there is no rubric"
        run.stopped = f"The writer's output was unusable, so {outcome}."
        return None
    if out:
        write_rubric(criteria, [draft.flag(each) for draft in drafts for each in draft.criteria], out)
        remember_written(out)
        run.notes.insert(0, f"The rubric is in {out}.")
    return Rubric.of(
        criteria, prompts={draft.source.item: draft.source.text for draft in drafts if draft.criteria}
    )


def _failure_causes(drafts: Sequence[Draft]) -> str:
    """Say why some drafts have no criteria, commonest cause first."""
    wording = {
        Null.NOT_ASKED: "the run ended before the writer was asked",
        Null.CUT_OFF: "the reply was cut off",
        Null.TOO_LONG: f"the source is too long for the writer (try {option('setting', 'agent')})",
        Null.REFUSED: "the writer refused",
        Null.MISSING: "the reply was empty",
    }
    causes = Counter(
        next((cause for null, cause in wording.items() if problem.startswith(null)), clipped(problem))
        for draft in drafts
        if (problem := draft.problem)
    )
    return "; ".join(f"{cause} ({n:,})" if len(causes) > 1 else cause for cause, n in causes.most_common(3))


def _finding(writer: str, drafts: Sequence[Draft], lint: NextStep) -> Finding:
    """Count what came back from the writer. This says nothing of the rubric's quality."""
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
    procedures = dict.fromkeys(draft.distilled_procedure for draft in drafts if draft.distilled_procedure)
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
            Example(note=draft.problem or "", item=draft.source.item, texts={"reply": excerpt(draft.reply)})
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
        whose = f' for "{clipped(draft.source.item)}"' if draft.source.item else ""
        found.append(f"The rubric{whose}: {draft.note}.")
    if reply := next((draft.reply for draft in drafts if draft.problem and draft.reply), None):
        found.append(f'An unusable reply began: "{clipped(reply, 160)}"')
    return found
