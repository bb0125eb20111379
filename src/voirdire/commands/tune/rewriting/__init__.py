"""`tune --vary prompt,criteria`: a writer rewrites the prompt or criteria, and held-out items decide."""

from pathlib import Path
from typing import Any

import polars as pl

from voirdire.checks.builders import FEWEST_TO_TUNE, PROMPT_MENDS
from voirdire.checks.registry import audit_checks
from voirdire.commands.choices import one_of
from voirdire.commands.grading import own_cases, preflight
from voirdire.commands.held_out import SPLIT, Split
from voirdire.commands.label import label_step
from voirdire.commands.run import Run
from voirdire.commands.scorecard import Scorecard
from voirdire.commands.tune.report import WINNER, JudgeFiles, TuneReport
from voirdire.commands.tune.rewriting.copying import CopyDetector
from voirdire.commands.tune.rewriting.findings import diff_of, dry_run_finding, rewrite_finding
from voirdire.commands.tune.rewriting.mending import Mending
from voirdire.commands.tune.rewriting.probes import probe_checks
from voirdire.commands.tune.rewriting.rubric import RUBRIC, CriteriaReport, check_rubric_file, reworded_rubric
from voirdire.commands.tune.rewriting.search import Rewriter
from voirdire.commands.tune.rewriting.setup import Setup
from voirdire.commands.tune.rewriting.texts import Text, prompt_texts
from voirdire.errors import InputError
from voirdire.judges import Judge, JudgeSpec, prompts
from voirdire.judges.spec import judge_from_spec, spec_of
from voirdire.llm.calls import digest
from voirdire.options import Options
from voirdire.spelling import option
from voirdire.table.scale import Scale
from voirdire.table.schema import ALTERABLE
from voirdire.table.scoring import is_overall
from voirdire.table.table import Table
from voirdire.table.view import item_order

REWRITTEN = ("prompt", "criteria")
# A criterion must be on this many items to be shared.
_SHARED_BY = 3


def is_rewriting(options: Options) -> bool:
    """Return whether the options ask for a rewrite, and refuse those that ask for half of one."""
    vary, judge = option("vary"), option("judge")
    wanted = _wanted(options)
    if not wanted:
        if options.writer or options.only:
            flag = option("writer" if options.writer else "only")
            raise InputError(f"{flag} is for rewriting. Add {option('vary', 'prompt')}, or leave it out.")
        return False
    if others := [name for name in options.vary if name not in REWRITTEN and options.vary != Options.vary]:
        raise InputError(
            f"{vary} {wanted[0]} cannot run together with {others[0]}, as a rewrite has tests of its own. "
            "Rewrite first, and then tune the judge that comes of it."
        )
    if not options.writer:
        raise InputError(f"{vary} {wanted[0]} needs a model that rewrites. Name it with {option('writer')}.")
    if len(options.judge) != 1 or options.today:
        raise InputError(f"{vary} {wanted[0]} rewrites for one live judge. Name just that one, with {judge}.")
    if options.only and wanted != ["prompt"]:
        raise InputError(
            f"{option('only')} mends a probe through the prompt. Give {option('vary', 'prompt')}."
        )
    return True


def _wanted(options: Options) -> list[str]:
    if options.writer and options.vary == Options.vary:
        return ["prompt"]
    return [name for name in REWRITTEN if name in options.vary]


def rewrite(run: Run, table: Table, scorecard: Scorecard, files: JudgeFiles | None) -> TuneReport:
    """Rewrite, confirm and report. `scorecard` has the labels of the main scale, which may be none."""
    options = run.options
    if files and "criteria" in options.vary and not options.dry_run:
        run.check_output(files.path(RUBRIC))
        check_rubric_file(files.path(RUBRIC), f"give {option('out')} another name")
    folder = files.folder if files else None
    split = Split.read(run, table, folder)
    mending = _prepare(run, table, scorecard, split)
    if not options.dry_run:  # before any call, so that a run that is killed goes on with the same split
        split.save(folder)
    today = mending.today
    source = today.spec or options.judge[0]
    mending.run()
    run.judge_infos.append(today.judge.info())
    run.notes.append(
        f"The writer, {mending.rewriter.writer.name}, sees cases of {len(mending.choosing):,} items, and "
        f'{len(mending.held_out):,} others decide. Today\'s judge is "{today.judge.name}".'
    )
    if mending.prompt and today.spec and today.spec.template is None:
        run.notes.append("The judge uses voirdire's prompt, so only its system prompt is open to the writer.")
    if options.dry_run:
        if mending.stopped:
            mending.plan()
        return TuneReport(**dict(run.report([dry_run_finding(run.runner.planned)])), best_judge=source)

    looks = 0
    if mending.confirmation and mending.confirmation.gain.value is not None:
        compared = digest(today.judge.info().sha256, diff_of(mending.rewrite))
        looks = split.record_look(compared[:16], mending.held_out)
        split.save(folder)
    accepted = mending.rewrite if mending.is_accepted else {}
    name, best, rubric, holders = today.judge.name, source, None, []
    if (spec := today.rewritten(accepted).spec) and spec != today.spec:
        # Under the old name, an audit would look for it among the recorded verdicts.
        name = f"{name.removesuffix(', rewritten')}, rewritten"
        best = spec.model_copy(update={"name": name})
        run.judge_infos.append(judge_from_spec(best, options.values).info())
        holders.append(str(files.path(WINNER)) if files else "`report.best_judge`")
    calling: dict[str, Any] = {"judge": str(files.path(WINNER)) if files and today.spec else None}
    if wordings := {text.original: new for text, new in accepted.items() if text.kind == "criterion"}:
        rubric = reworded_rubric(table, options.rubric, wordings)
        calling["rubric"] = str(files.path(RUBRIC)) if files else None
        holders.append(calling["rubric"] or "`report.best_rubric`")
    if not files and best is source and isinstance(options.judge[0], str | Path):
        calling |= {"judge": str(options.judge[0])} | (
            {"base_url": options.base_url} if options.base_url else {}
        )
    if folder:
        calling["split"] = str(folder / SPLIT)
    has_unlabelled = mending.scorecard.rows["item"].n_unique() < table.item_count
    label = run.origin.then("label") if has_unlabelled else None
    finding = rewrite_finding(
        mending, name, " and ".join(holders), run.origin.then("audit", **calling), label, looks
    )
    return (CriteriaReport if mending.criteria else TuneReport)(
        **dict(run.report([finding])),
        best_judge=best,
        best_rubric=rubric,
        diff=diff_of(accepted),
        judge_files=files,
        split=split,
    )


def _prepare(run: Run, table: Table, scorecard: Scorecard, split: Split) -> Mending:
    """Check all that can be checked before a call is paid for."""
    options, (judge,), writer = run.options, run.judges, run.writer
    assert writer
    wanted, given = _wanted(options), options.judge[0]
    spec = None if callable(given) or isinstance(given, Judge) else spec_of(given, options.base_url)
    spec = spec and spec.model_copy(update={"cutoff": run.cutoff_for(spec.cutoff)})
    preflight(table, [judge], run.runner)
    run.runner.check([writer])
    own = pl.col("case").is_in(own_cases(table, judge.name).implode())
    scorecard = scorecard.where(own)
    if scorecard.rows["item"].n_unique() < FEWEST_TO_TUNE and len(table.scales) > 1:
        commonest = Scale.parse(table.cases.filter(own)["scale"].mode().sort()[0])
        scorecard = Scorecard.from_table(table, commonest, options.seed).where(own)
    scale = scorecard.scale
    if len(table.scales) > 1:
        run.warnings.append(f"The rewrite is tested on the scale {scale} only.")
    cases = table.cases.filter(own, scale=str(scale)).select("case", "item")
    only = _probes_to_mend(run, table, scale)
    by_labels = not only and _has_labels(
        run, table, scorecard, required="criteria" in wanted or "agreement" in _only(run)
    )
    choosing, held_out = split.divide(run, _items(run, table, scorecard.rows if by_labels else cases))
    shared = _shared_criteria(table)
    criteria = _criteria_to_rewrite(table, scorecard, shared, held_out) if "criteria" in wanted else []
    prompt = _prompt_to_rewrite(judge, spec, scale) if "prompt" in wanted else []
    sources = filter(None, (spec.system, spec.template) if spec else ())
    names = {name for source in sources for name in prompts.Template(source, "").names}
    columns = [name for name in table.extras if name in names and name not in table.withheld]
    texts = table.cases.select(
        "item", *(pl.col(c).cast(pl.String) for c in (*ALTERABLE, *columns)), _id="item"
    )
    cells = texts.unpivot(index="item", variable_name="_column", value_name="_text").select(
        "item", text="_text"
    )
    copies = CopyDetector(cells, [*shared, *(text.original for text in prompt)])
    today = Setup(
        judge,
        spec,
        Table(table.cases, labels=table.labels, withheld=table.withheld),
        run.runner,
        options.values,
    )
    checks = ["agreement", *(check.id for check in audit_checks() if check.probe)]
    settings = run.settings(thresholds=run.thresholds(checks))
    rewriter = Rewriter(writer, copies, columns, options.seed)
    return Mending(
        today, rewriter, scorecard, cases, choosing, held_out, settings, prompt, criteria, only, by_labels
    )


def _only(run: Run) -> list[str]:
    return [
        one_of("only", "check that tune can mend", name, ["agreement", *PROMPT_MENDS])
        for name in run.options.only
    ]


def _probes_to_mend(run: Run, table: Table, scale: Scale) -> list[str]:
    names = _only(run)
    if "agreement" in names and len(set(names)) > 1:
        raise InputError(f"{option('only')} names agreement and a probe. Mend one, and then the other.")
    names = [name for name in dict.fromkeys(names) if name != "agreement"]
    if unfit := [name for name in names if name not in probe_checks(table, scale)]:
        raise InputError(
            f"{option('only')} {unfit[0]}: that probe cannot run on this data. An audit says what it needs."
        )
    return names


def _has_labels(run: Run, table: Table, scorecard: Scorecard, required: bool) -> bool:
    count, labels = scorecard.rows["item"].n_unique(), scorecard.rows["label"]
    if count >= FEWEST_TO_TUNE and (labels.n_unique() > 1 or scorecard.scale.kind == "pair"):
        return True
    lack = f"it takes {FEWEST_TO_TUNE} labelled items, and there are {count}"
    if count >= FEWEST_TO_TUNE:
        lack = f"every label is {scorecard.scale.show(labels[0])}"
    if required:
        how = f" with `{step}`" if (step := label_step(table, run.origin)) else ""
        raise InputError(
            f"Agreement cannot be mended: {lack}. Get more{how}, and add them with {option('labels')}."
        )
    if count:
        run.warnings.append(f"Only the probes are mended. As for agreement, {lack}.")
    return False


def _items(run: Run, table: Table, usable: pl.DataFrame) -> list[str]:
    wanted = set(usable["item"])
    items = [item for item in item_order(table, run.options.seed) if item in wanted]
    if (count := len(items[: run.options.sample])) < FEWEST_TO_TUNE:
        more = f"Raise {option('sample')}." if len(wanted) >= FEWEST_TO_TUNE else "Add more."
        raise InputError(f"tune needs at least {FEWEST_TO_TUNE} items, and has {count}. {more}")
    return items


def _prompt_to_rewrite(judge: Judge, spec: JudgeSpec | None, scale: Scale) -> list[Text]:
    if spec and spec.model:
        return prompt_texts(spec, scale)
    if spec and spec.members:
        raise InputError(
            f"{judge.name} is made of several judges, and has no prompt of its own. Rewrite a member, "
            f"or give {option('vary', 'criteria')}."
        )
    raise InputError(
        f"{judge.name} is a function, so its prompt is out of reach. Move the prompt to a judge file's "
        f"template, or give {option('vary', 'criteria')}."
    )


def _shared_criteria(table: Table) -> list[str]:
    rows = table.cases.filter(~is_overall()).drop_nulls("criterion")
    counts = rows.group_by("criterion").agg(pl.col("item").n_unique())
    return counts.filter(pl.col("item") >= _SHARED_BY)["criterion"].sort().to_list()


def _criteria_to_rewrite(
    table: Table, scorecard: Scorecard, shared: list[str], held_out: list[str]
) -> list[str]:
    tested = set(table.attach(scorecard.on_items(held_out).rows, "criterion")["criterion"])
    if criteria := [criterion for criterion in shared if criterion in tested]:
        return criteria
    raise InputError(
        f"{option('vary', 'criteria')} needs labelled criteria that several items share, since a rewrite is "
        f"tested on items that the writer did not see. This data has none: give {option('vary', 'prompt')}."
    )
