"""Finding a judge set-up that is more accurate than today's, or as good for less."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from voirdire.checks.catalog import Settings
from voirdire.checks.composing import FEWEST_TO_TUNE
from voirdire.checks.deciding import decide
from voirdire.commands.run import Run
from voirdire.commands.scorecard import Scorecard
from voirdire.commands.tune.report import CHEAPER, DEFAULT, WINNER, JudgeFiles, TuneFindings
from voirdire.commands.tune.search import SearchResult, search_setups
from voirdire.commands.tune.setups import (
    LiveSetups,
    RecordedSetups,
    Setups,
    pick_examples,
    uses_builtin_prompt,
)
from voirdire.errors import InputError
from voirdire.files import check_folder
from voirdire.findings import Finding, Status, Usage
from voirdire.findings import NextStep as NextStep
from voirdire.judges import Judge as Judge
from voirdire.judges import JudgeSpec, Runner, resolve_judge
from voirdire.judges.spec import spec_of
from voirdire.options import Options
from voirdire.report.report import Report
from voirdire.spelling import option
from voirdire.stats.racing import choosing_items
from voirdire.table.table import Table
from voirdire.table.view import item_order

_VARY_CHOICES = ("style", "batch", "votes", "panel", "cascade")


@dataclass(frozen=True)
class _Plan:
    setups: Setups
    scorecard: Scorecard
    choosing: list[str]
    held_out: list[str]
    notes: list[str]


def tune(run: Run, data: Any) -> Report:
    options = run.options
    if unknown := set(options.vary) - {"none", *_VARY_CHOICES}:
        raise InputError(
            f'{option("vary")} "{min(unknown)}" is unknown. Give none, or some of {",".join(_VARY_CHOICES)}.'
        )
    destination = JudgeFiles(options.out) if options.out else DEFAULT
    if options.out:
        run.save_to(destination.folder)
        check_folder(destination.path(WINNER).parent)
        destination.check()
    if options.dry_run:
        run.folder = None
    thresholds = run.thresholds(["agreement"])
    table, runner = run.load(data), run.runner
    settings = run.settings(thresholds=thresholds)
    scorecards = [Scorecard.from_table(table, scale, settings.seed) for scale in table.scales]
    scorecard = max(scorecards, key=lambda scorecard: scorecard.rows.height)
    plan = (
        _live(table, scorecard, runner, options, settings)
        if options.judge
        else _recorded(table, scorecard, options, settings)
    )
    threshold = settings.threshold("agreement", scorecard.scale) or 0.0
    result = search_setups(plan.setups, plan.scorecard, plan.choosing, plan.held_out, threshold)
    dry = runner.options.dry_run and not plan.setups.is_free
    specs = {} if runner.options.dry_run else _specs(plan.setups, result, threshold)
    files = {name: str(destination.path(name)) for name in (WINNER, CHEAPER)}
    commands = {
        name: settings.next_step("audit", judge=files[name])
        for name in specs
        if options.judge  # a recorded judge's file must be completed before it can be called
    }
    unlabelled = scorecard.rows["item"].n_unique() < table.cases["item"].n_unique()
    wording = TuneFindings(
        result,
        plan.scorecard,
        threshold,
        files,
        commands,
        settings.next_step("label") if unlabelled else None,
    )
    several = sum(bool(other.rows.height) for other in scorecards) > 1
    run.add_source(table)
    run.judge_infos += [plan.setups.info(name) for name in result.held_out or [result.today]]
    run.notes += [
        f"Set-ups are chosen on {len(plan.choosing):,} labelled items and reported on "
        f'{len(plan.held_out):,} others. Today\'s is "{result.today}".',
        *plan.notes,
    ]
    run.warnings += [f"Only the scale with the most labels, {scorecard.scale}, was used."] * several
    if specs and options.out:
        destination.save(specs)
    report = run.report([_estimate(result, runner.planned)] if dry else list(wording.findings()))
    report.planned = report.planned if dry else None
    return report


def _split(
    table: Table, scorecard: Scorecard, sample: int | None, settings: Settings
) -> tuple[list[str], list[str]]:
    labelled = set(scorecard.rows["item"])
    items = [item for item in item_order(table, settings.seed) if item in labelled][:sample]
    if len(items) < FEWEST_TO_TUNE:
        more = f"Get more with `{settings.next_step('label')}`, and add them with --labels."
        raise InputError(
            f"tune needs at least {FEWEST_TO_TUNE} labelled items, and has {len(items)}. "
            + ("Raise --sample." if len(labelled) >= FEWEST_TO_TUNE else more)
        )
    if scorecard.rows["label"].n_unique() == 1 and scorecard.scale.kind != "pair":
        raise InputError(
            f"Every label is {scorecard.scale.show(scorecard.rows['label'][0])}, so always saying so would win. "
            f"Label more rows with `{settings.next_step('label')}`."
        )
    return items[: choosing_items(len(items))], items[choosing_items(len(items)) :]


def _live(table: Table, scorecard: Scorecard, runner: Runner, options: Options, settings: Settings) -> _Plan:
    if options.today:
        raise InputError("--today picks among recorded judges. With --judge, the first one is today's.")
    choosing, held_out = _split(table, scorecard, options.sample, settings)
    url = runner.options.base_url
    judges = [(resolve_judge(j, url), spec_of(j, url) if isinstance(j, str) else None) for j in options.judge]
    wanted = "style" in options.vary and any(uses_builtin_prompt(spec) for _, spec in judges)
    examples, example_items = pick_examples(table, scorecard, choosing) if wanted else ([], [])
    notes = (
        [f"{len(example_items)} more items give the few-shot examples, and no set-up is scored on them."]
        if example_items
        else []
    )
    if wanted and not examples:
        notes.append(
            "Few-shot prompts were not tried: there are too few labelled items, or all are too long."
        )
    if table.judges:
        notes.append("With --judge, the recorded verdicts take no part: every set-up grades the rows anew.")
    setups = LiveSetups(table, runner, judges, options.vary, examples)
    return _Plan(setups, scorecard, [item for item in choosing if item not in example_items], held_out, notes)


def _recorded(table: Table, scorecard: Scorecard, options: Options, settings: Settings) -> _Plan:
    setups = RecordedSetups(table, scorecard.scale, scorecard.rows["case"], options.today)
    scorecard = scorecard.where(pl.col("case").is_in(setups.cases.implode()))
    notes = [
        "--today NAME makes another recorded judge today's. The judge files take each judge's name for its "
        "model: before you call one, put in the provider/MODEL and the prompt behind that name."
    ]
    if setups.left_out:
        notes.append(f"Left out, as they graded too few of the labelled rows: {', '.join(setups.left_out)}.")
    return _Plan(setups, scorecard, *_split(table, scorecard, options.sample, settings), notes)


def _specs(setups: Setups, result: SearchResult, threshold: float) -> dict[str, JudgeSpec]:
    names = {WINNER: result.winner}
    if (
        result.cheaper in result.gains
        and decide(result.held_out[result.cheaper], threshold, "above") != Status.FAIL
    ):
        names[CHEAPER] = result.cheaper
    return {file: spec for file, name in names.items() if (spec := setups.spec(name))}


def _estimate(result: SearchResult, planned: Usage) -> Finding:
    """A dry run races with no answers, so it cannot know which set-ups would last."""
    price = "" if planned.cost is None else f" and ${planned.cost:,.2f}"
    return Finding(
        check="tune",
        status=Status.INFO,
        summary=(
            f"A dry run: {len(result.choosing):,} set-ups would take about {planned.calls:,} calls{price}, "
            "more if the dearer ones last longest."
        ),
        advice="Spend less with --sample or --vary, and set a limit with --max-calls or --max-cost.",
    )
