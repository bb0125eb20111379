"""`tune`: finding a judge set-up that is more accurate than today's, or as good for less."""

from typing import Any

import polars as pl

from voirdire.checks.builders import FEWEST_TO_TUNE
from voirdire.checks.registry import get_check
from voirdire.commands.grading import own_cases
from voirdire.commands.held_out import SPLIT, Split
from voirdire.commands.label import label_step
from voirdire.commands.run import Run
from voirdire.commands.scorecard import Scorecard
from voirdire.commands.tune.fitting import FittedSetups
from voirdire.commands.tune.live import LiveSetups
from voirdire.commands.tune.recorded import RecordedSetups
from voirdire.commands.tune.report import (
    CHEAPER,
    WINNER,
    JudgeFiles,
    TuneFindings,
    TuneReport,
    dry_run_finding,
)
from voirdire.commands.tune.rewriting import REWRITTEN, is_rewriting, rewrite
from voirdire.commands.tune.search import Search
from voirdire.commands.tune.setups import TunedJudge
from voirdire.commands.tune.variants import pick_examples, takes_examples
from voirdire.errors import InputError
from voirdire.findings import Status
from voirdire.judges import Judge, JudgeSpec
from voirdire.judges.spec import spec_of
from voirdire.llm.calls import digest
from voirdire.options import Options
from voirdire.spelling import option
from voirdire.table.schema import SCORE_SCALE
from voirdire.table.table import Table
from voirdire.table.view import item_order

_VARY_CHOICES = (*Options.vary, *REWRITTEN)


def tune(run: Run, data: Any) -> TuneReport:
    options = run.options
    if unknown := set(options.vary) - {"none", *_VARY_CHOICES}:
        raise InputError(
            f'{option("vary")} "{min(unknown)}" is unknown. Give none, or some of {",".join(_VARY_CHOICES)}.'
        )
    rewriting = is_rewriting(options)
    files = JudgeFiles.from_out(options.out) if options.out else None
    folder = files.folder if files else None
    if files:  # before any call is paid for
        run.save_to(None if options.dry_run else files.folder)
        for name in () if options.dry_run else (WINNER, CHEAPER):
            run.check_output(files.path(name))
        files.check(f"give {option('out')} another name")
    table = run.load(data)
    run.add_source(table)
    scorecard = _main_scorecard(run, table)
    if rewriting:
        return rewrite(run, table, scorecard, files)
    settings = run.settings(thresholds=run.thresholds(["agreement"]))
    threshold = get_check("agreement").threshold_for(scorecard.scale, settings) or 0.0
    split = Split.read(run, table, folder)
    search, notes = (_live_search if options.judge else _recorded_search)(
        run, table, scorecard, threshold, split
    )
    is_dry = options.dry_run and bool(options.judge)
    if not is_dry:  # before any call, so that a run that is killed goes on with the same split
        split.save(folder)
    search.run()
    run.judge_infos += [search.setups.info(name) for name in search.held_out or [search.today]]
    run.notes += [
        f"Set-ups are chosen on {len(search.choosing_items):,} labelled items and reported on "
        f'{len(search.held_out_items):,} others. Today\'s is "{search.today}".',
        *notes,
    ]
    if is_dry:
        report = run.report([dry_run_finding(search, run.runner.planned)])
        return TuneReport(**dict(report), best_judge=search.setups.judge(search.today))

    looks = _record_look(search, split)
    split.save(folder)
    judges = {WINNER: search.setups.judge(search.winner)}
    if search.cheaper in search.gains and search.status(search.cheaper) != Status.FAIL:
        judges[CHEAPER] = search.setups.judge(search.cheaper)
    paths = {name: str(files.path(name)) for name in judges if files and isinstance(judges[name], JudgeSpec)}
    if files and (unwritten := [name for name in judges if name not in paths]):
        run.notes.append(f"No {' or '.join(unwritten)} is written, as no file can name a Python object.")
    holders = {WINNER: "`report.best_judge`", CHEAPER: "`report.cheaper_judge`"} | paths
    # A recorded judge's spec must be completed before it can be called.
    audit = run.origin.then("audit", **({"split": str(files.folder / SPLIT)} if files else {}))
    commands = {name: audit.then("audit", judge=paths.get(name)) for name in judges if options.judge}
    for name, setup in ((WINNER, search.winner), (CHEAPER, search.cheaper)):
        fit = search.setups.fits.get(setup or "")
        # Scores in the table, or asked for on their own scale, are cut as the table is read.
        if name in judges and fit and not fit.weights and (table.has(SCORE_SCALE) or not options.judge):
            commands[name] = commands.get(name, audit).then("audit", cutoff=fit.cutoff)
    unlabelled = scorecard.rows["item"].n_unique() < table.item_count
    label_command = run.origin.then("label") if unlabelled else None
    findings = TuneFindings(
        search, holders, commands, label_command, looks, _rewriting(judges[WINNER]) if options.judge else ""
    ).findings()
    return TuneReport(
        **dict(run.report(list(findings))),
        best_judge=judges[WINNER],
        cheaper_judge=judges.get(CHEAPER),
        judge_files=files,
        split=split,
    )


def _rewriting(judge: TunedJudge) -> str:
    """Say how a writer could take this judge further."""
    has_prompt = isinstance(judge, JudgeSpec) and judge.model is not None
    what, whose = ("prompt", "its prompt") if has_prompt else ("criteria", "criteria that items share")
    return f"With {option('vary', what)} and {option('writer', 'MODEL')}, a model rewrites {whose}."


def _main_scorecard(run: Run, table: Table) -> Scorecard:
    scorecards = [Scorecard.from_table(table, scale, run.options.seed) for scale in table.scales]
    main = max(scorecards, key=lambda scorecard: scorecard.rows.height)
    if sum(bool(scorecard.rows.height) for scorecard in scorecards) > 1:
        run.warnings.append(f"Only the scale with the most labels, {main.scale}, was used.")
    return main


def _record_look(search: Search, split: Split) -> int:
    """Return how many different comparisons the held-out items have decided, with this one."""
    if not search.gains:
        return 0
    finalists = [(name, search.setups.info(name).sha256) for name in search.held_out]
    return split.record_look(digest(finalists)[:16], search.held_out_items)


def _split(run: Run, table: Table, scorecard: Scorecard, split: Split) -> tuple[list[str], list[str]]:
    """Return the labelled items to choose on and those to hold out, each in a random order."""
    labelled, step = set(scorecard.rows["item"]), label_step(table, run.origin)
    how = f" with `{step}`" if step else ""
    items = [item for item in item_order(table, run.options.seed) if item in labelled]
    if (count := len(items[: run.options.sample])) < FEWEST_TO_TUNE:
        more = f"Get more{how}, and add them with {option('labels')}."
        raise InputError(
            f"tune needs at least {FEWEST_TO_TUNE} labelled items, and has {count}. "
            + (f"Raise {option('sample')}." if len(labelled) >= FEWEST_TO_TUNE else more)
        )
    labels = scorecard.rows["label"]
    if labels.n_unique() == 1 and scorecard.scale.kind != "pair":
        raise InputError(
            f"Every label is {scorecard.scale.show(labels[0])}, so always saying so would win. "
            f"Label more rows{how}."
        )
    return split.divide(run, items)


def _live_search(
    run: Run, table: Table, scorecard: Scorecard, threshold: float, split: Split
) -> tuple[Search, list[str]]:
    options, judge = run.options, option("judge")
    for live in run.judges:
        scorecard = scorecard.where(pl.col("case").is_in(own_cases(table, live.name).implode()))
    if options.today:
        raise InputError(
            f"{option('today')} picks among recorded judges. With {judge}, the first one is today's."
        )
    choosing, held_out = _split(run, table, scorecard, split)
    sources = [
        j if callable(j) or isinstance(j, Judge) else spec_of(j, options.base_url) for j in options.judge
    ]
    wanted = any(takes_examples(source, options.vary) for source in sources)
    examples, used = pick_examples(table, scorecard, choosing) if wanted else ([], [])
    notes = []
    if examples:
        notes.append(f"{len(used)} more items give the examples, and no set-up is scored on them.")
    elif wanted:
        notes.append("Examples were not tried: there are too few labelled items, or all are too long.")
    if table.judges:
        notes.append(f"With {judge}, the recorded verdicts take no part: every set-up grades the rows anew.")
    judges = list(zip(run.judges, sources, strict=True))
    choosing = [item for item in choosing if item not in used]
    part = scorecard.on_items(choosing)
    called = LiveSetups(table, run.runner, judges, options.vary, examples, part, options.values)
    setups = FittedSetups(called, scorecard.scale, options.vary)
    return Search(setups, scorecard, threshold, choosing, held_out), notes + called.notes


def _recorded_search(
    run: Run, table: Table, scorecard: Scorecard, threshold: float, split: Split
) -> tuple[Search, list[str]]:
    setups = RecordedSetups(
        table, scorecard.scale, scorecard.rows["case"], run.options.today, run.options.vary
    )
    scorecard = scorecard.where(pl.col("case").is_in(setups.cases.implode()))
    specs = "judge files" if run.options.out else "report's specs"
    notes = [
        f"{option('today', 'NAME')} makes another recorded judge today's. The {specs} take each judge's name "
        "for its model: before you call one, put in the provider/MODEL and the prompt behind that name."
    ]
    if setups.left_out:
        notes.append(f"Left out, as they graded too few of the labelled rows: {', '.join(setups.left_out)}.")
    fitted = FittedSetups(setups, scorecard.scale, run.options.vary)
    return Search(fitted, scorecard, threshold, *_split(run, table, scorecard, split)), notes
