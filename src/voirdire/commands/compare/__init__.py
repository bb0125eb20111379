"""`compare`: is the new version of a system better or worse than the old, on the same items?"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import polars as pl

from voirdire.checks.ranking.scores import connected_groups
from voirdire.checks.settings import Settings
from voirdire.commands.choices import column_to_slice_by
from voirdire.commands.compare.difference import Paired
from voirdire.commands.compare.finding import CHECK, Comparison, comparison
from voirdire.commands.compare.labels import with_labels
from voirdire.commands.compare.moves import WORSE, worst_listing
from voirdire.commands.compare.pairing import NEW, OLD, Joined, Version, join_versions
from voirdire.commands.grading import grade_tasks, missing_tasks, preflight
from voirdire.commands.label import label_step
from voirdire.commands.label.advice import THEN
from voirdire.commands.label.session import default_file
from voirdire.commands.recorded import without_foreign_verdicts
from voirdire.commands.run import Run
from voirdire.errors import InputError
from voirdire.files import is_same
from voirdire.findings import NextStep
from voirdire.options import Options
from voirdire.report.cases.lists import Flips
from voirdire.report.methods import comparison_paragraph
from voirdire.report.report import Report
from voirdire.spelling import option
from voirdire.table import schema
from voirdire.table.cutoffs import cutoff_warnings
from voirdire.table.sampling import can_be_labelled
from voirdire.table.table import Table
from voirdire.table.view import item_order, sampled
from voirdire.text import counted, listed

# Both versions' rows, in the report's folder, for `label` to draw from.
TO_LABEL = "to-label.jsonl"
_NOTABLE_SHARE = 0.05
# Besides those for reading, the options that the same comparison needs again.
_REPEATED = (
    "trials",
    "sample",
    "seed",
    "by",
    "thresholds",
    "base_url",
    "max_calls",
    "max_cost",
    "store",
    "out",
)


def compare(run: Run, old: Any, new: Any) -> Report:
    options, warn = run.options, run.warnings.append
    run.save_to(options.out)
    run.refuse_loss("the table of both versions would replace it")
    if options.out:
        run.check_output(options.out / TO_LABEL)
    versions, own_labels = with_labels(_load(run, old, new), options, warn)
    joined = join_versions(versions[0], versions[1], warn, run.notes.append)
    left_out = _left_out(versions, joined)
    items, joined = joined.table.item_count, _sampled(joined, run)
    settings = run.settings(
        by=[column_to_slice_by(joined.table, name) for name in options.by],
        thresholds=run.thresholds([CHECK]),
    )
    run.add_source(joined.table)
    if run.judges:
        table = run.runner.run_rounds(partial(_grade_both, run, joined.table))
        judges = {judge.name: False for judge in run.judges}
    else:
        table, judges = _recorded_judges(run, joined.table, versions)
    run.record_judges(table)
    title = " → ".join(version.name for version in versions)
    if run.judges and options.dry_run:
        return run.report(title=title)
    results = _comparisons(table, judges, settings)
    for each in results:
        each.finding.summary += left_out
        if each.cases is not None and (worse := each.cases.filter(error_kind=WORSE)).height:
            each.finding.figures.append(worst_listing(worse, with_prompts=not options.no_text))
    report = run.report([each.finding for each in results], table, title)
    report.methods = comparison_paragraph(report, table, items)
    if changed := [each.cases for each in results if each.cases is not None]:
        report.flipped = Flips(pl.concat(changed, how="diagonal_relaxed"))
    if all(each.is_void for each in results):
        report.not_run = [CHECK]
    if wanting := [each for each in results if each.more_labels]:
        to_label = replace(joined, table=table).under_own_keys()
        _ask_for_labels(run, report, wanting, to_label, own_labels, _again(run, (old, new), own_labels))
    return report


def _load(run: Run, old: Any, new: Any) -> list[Version]:
    """Read each version on its own, so that no row of one is taken for a row of the other."""
    versions = []
    for role, data in ((OLD, old), (NEW, new)):
        table = run.load(data, replace(run.options, labels=()))
        versions.append(Version(role, fspath(data) if isinstance(data, str | PathLike) else role, table))
        run.notes += table.notes
        run.warnings += [each for each in table.warnings if each not in cutoff_warnings(table)]
    if all(isinstance(data, str | PathLike) for data in (old, new)) and is_same(Path(old), Path(new)):
        run.warnings.append(f"{versions[0].name} is given twice, and so is compared with itself.")
    return versions


def _left_out(versions: Sequence[Version], joined: Joined) -> str:
    """A version that dropped the hard items can look no worse on the rest, so the summary must say so."""
    shares = {
        v.role: 1 - joined.table.cases.filter(system=v.role).height / v.table.cases.height for v in versions
    }
    parts = [
        f"{share:.0%} of the {role} version's" for role, share in shares.items() if share >= _NOTABLE_SHARE
    ]
    return f" That leaves out {' and '.join(parts)} cases, which the other lacks." if parts else ""


def _sampled(joined: Joined, run: Run) -> Joined:
    table = sampled(joined.table, run.options.sample, run.options.seed)
    kept = joined.table.cases["item"].is_in(table.cases["item"].unique().implode())
    return Joined(table, joined.own_keys.filter(kept))


def _grade_both(run: Run, table: Table) -> Table:
    """Grade item by item in a random order, so that a run that stops early has a sample of whole pairs."""
    preflight(table, run.judges, run.runner)
    table = without_foreign_verdicts(run, table)
    turn = pl.col("item").cast(pl.Enum(item_order(table, run.options.seed)))
    for judge in run.judges:
        tasks = table.attach(missing_tasks(table, judge.name, run.options.trials), "item")
        table = grade_tasks(table, judge, run.runner, tasks.sort(turn, maintain_order=True).drop("item"))
    return table


def _recorded_judges(run: Run, table: Table, versions: Sequence[Version]) -> tuple[Table, dict[str, bool]]:
    """Return the table, and the judges that graded both versions: for each, whether it is really two."""
    if run.options.trials != 1:
        raise InputError(f"{option('trials')} needs a live judge. Name it with {option('judge')}.")
    is_new = table.cases["system"].gather(table.verdicts["case"]) == NEW
    sides = table.verdicts.filter(~is_new), table.verdicts.filter(is_new)
    old, new = (side["judge"].unique(maintain_order=True).to_list() for side in sides)
    for version, names in zip(versions, (old, new), strict=True):
        if not names:
            raise InputError(
                f"{version.name}: there are no verdicts to compare. Name their column with "
                f"{option('columns', {'verdict': 'NAME'})}, or have both graded with {option('judge')}."
            )
    if both := [name for name in old if name in new]:
        if alone := [name for name in (*old, *new) if name not in both]:
            run.warnings.append(f"Left out, as they graded only one version: {listed(alone)}.")
        judges = {name: _marks_differ(table, *(side.filter(judge=name) for side in sides)) for name in both}
        if changed := [name for name in both if judges[name]]:
            run.warnings.append(f"The model or the spec of {listed(changed)} differs between the files.")
        return table, judges
    graded_by = f"{versions[0].name} was graded by {listed(old)} and {versions[1].name} by {listed(new)}."
    if len(old) > 1 or len(new) > 1:
        raise InputError(f"{graded_by} Grade both with one {option('judge')}.")
    is_unnamed = schema.RECORDED in (*old, *new)
    run.warnings.append(
        f"{graded_by} If that is one judge under two names, give it the same name in both."
        if not is_unnamed
        else f"{graded_by} They were taken for one judge. If they are two, the difference may be theirs."
    )
    name = f"{old[0]} → {new[0]}"
    return replace(table, verdicts=table.verdicts.with_columns(judge=pl.lit(name))), {name: not is_unnamed}


def _marks_differ(table: Table, old: pl.DataFrame, new: pl.DataFrame) -> bool:
    """Whether the verdicts of one name carry another fingerprint or model in each version."""

    def marks(rows: pl.DataFrame, column: str) -> set[str]:
        if column not in rows.columns and table.has(column):
            rows = table.attach(rows, column)
        return set(rows[column].drop_nulls().unique()) if column in rows.columns else set()

    found = ((marks(old, column), marks(new, column)) for column in (schema.JUDGE_SHA256, schema.JUDGE_MODEL))
    return any(before and after and before != after for before, after in found)


def _comparisons(table: Table, judges: dict[str, bool], settings: Settings) -> list[Comparison]:
    wanted = [(judge, scale) for judge, scale in table.judges_and_scales() if judge in judges]
    results = []
    for judge, scale in wanted:
        found = connected_groups(table, judge, scale).largest
        paired = Paired(found[0]) if found and len(found[0].names) == 2 else None
        results.append(comparison(paired, judge, scale, settings, len(wanted), judges[judge]))
    return results


def _again(run: Run, data: Sequence[Any], own_labels: Sequence[Any]) -> NextStep:
    """Return this comparison as a command, without the labels that `label` takes over."""

    def spelled(given: Any) -> str | None:
        given = given.folder if isinstance(given, Report) else given
        return fspath(given) if isinstance(given, str | PathLike) else None

    options = run.options
    others = [each for each in options.labels if not any(each is own for own in own_labels)]
    given = {name: getattr(options, name) for name in _REPEATED}
    given = {name: value for name, value in given.items() if value not in (None, getattr(Options(), name))}
    given |= {name: spelled(given[name]) for name in ("out", "store") if name in given}
    given |= {"judge": list(map(spelled, options.judge)), "labels": list(map(spelled, others))}
    return NextStep(command="compare", data=list(map(spelled, data)), options=run.origin.options | given)


def _ask_for_labels(
    run: Run,
    report: Report,
    wanting: Sequence[Comparison],
    table: Table,
    own_labels: Sequence[Any],
    again: NextStep,
) -> None:
    """Add the advice to label more rows, the command that serves them, and the file that it reads."""
    options, more = run.options, max(each.more_labels for each in wanting)
    rows = counted(more, "more random row" if table.labels.height else "random row")
    advice, step = f"To check the judge, label {rows} of the two versions", None
    if not can_be_labelled(table):
        advice += ", in a label column of each file."
    elif options.out is None or options.no_text:
        with_text = f" and without {option('no_text')}" if options.no_text else ""
        advice += f". With {option('out')}{with_text}, the report has them ready."
    else:
        earlier = [str(path) for path in own_labels if isinstance(path, Path)]
        given = ({"labels": earlier} if earlier else {}) | ({"seed": options.seed} if options.seed else {})
        step = label_step(table, NextStep(command="label", data=[str(options.out / TO_LABEL)], options=given))
    if step and options.out:
        drawn = (
            table.labels.drop_nulls("label_probability")["case"].n_unique() if "budget" in step.options else 0
        )
        step.options["budget"] = min(drawn + more, table.cases.height)
        file = step.options.get("out") or step.options.get("save") or str(default_file())
        instead = " in place of the earlier sheet" if "out" in step.options else ""
        advice += f", and then compare again with {option('labels', file)}{instead}."
        report.files = {
            TO_LABEL: replace(table, labels=table.labels.clear()).to_polars().write_ndjson(),
            TO_LABEL + THEN: again.model_dump_json(),
        }
    elif not advice.endswith("."):
        return
    for finding in (each.finding for each in wanting):
        finding.advice = f"{finding.advice} {advice}".strip()
        finding.next_step, finding.command = step, step.to_shell() if step else None
