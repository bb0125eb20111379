"""When a live judge is asked what.

Grading and probing take turns on a growing random sample, so that a short budget reaches both. Each probe
is measured at a few fixed sample sizes, its looks, and stops at the first that settles its finding.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from voirdire.checks.base import Check
from voirdire.checks.builders import decide
from voirdire.checks.probing.alterations import Arm, Pool, Subject
from voirdire.checks.probing.combining import deciding_arms, is_parted, moved_arms, screening_items
from voirdire.checks.probing.lengths import lengths_of
from voirdire.checks.probing.results import Probe, ProbeResults
from voirdire.checks.probing.review import POOLED, Suspect
from voirdire.checks.registry import audit_checks
from voirdire.checks.settings import Settings
from voirdire.commands.audit.caller import ProbeCaller
from voirdire.commands.audit.reviewing import ProbeReviewer
from voirdire.commands.audit.sampling import (
    CASES_PER_ITEM,
    MOST_ITEMS,
    ArmSampler,
    DrawnCase,
    candidates,
    pool_of,
    take_by_turns,
)
from voirdire.commands.grading import RESPONSE_COLUMNS, grade_tasks, missing_tasks
from voirdire.findings import Status, Usage
from voirdire.judges import Runner
from voirdire.stats.estimate import Estimate
from voirdire.stats.sequential import LOOKS
from voirdire.table.cutoffs import fitted_cutoffs
from voirdire.table.families import family
from voirdire.table.scale import Scale
from voirdire.table.table import Table
from voirdire.table.view import item_order, rows_at

# The items of an arm that only adds a measurement: beside other checks, and where its check runs alone.
_MEASURED, _MEASURED_ALONE = 8, 50
# Items graded before the first probes, and by what factor that grows in each round.
_FIRST_BLOCK = 10
_GROWTH = 3
# Probes need many items and few cases of each, so an item's responses beyond this many cases wait.
_EARLY_CASES = 12
# The verdicts that clear a judge may be rare, so a reviewed fail is final once this many items are graded.
_ENOUGH_GRADED = 200
# Criteria that were reviewed as a pool are drawn for this many looks, whatever the review says.
_POOLED_LOOKS = 2


@dataclass
class _ProbeRun:
    """The progress of one probe on one scale."""

    check: Check
    probe: Probe
    scale: Scale
    samplers: list[ArmSampler]
    is_alone: bool  # no other check was asked for
    parted: bool  # no arm stands in for several
    moved: set[Arm] = field(default_factory=set)  # the arms in which a score has moved, until it is parted
    look: int = 0  # the index of the next one in `LOOKS`
    done: bool = False
    cut_short: bool = False
    had_suspects: bool = False  # at its last review
    waiting: bool = False  # it has failed, unless later grading shows an innocent reading

    def decides(self, sampler: ArmSampler) -> bool:
        return sampler.arm in deciding_arms(self.probe.arms, self.parted)

    def target(self, sampler: ArmSampler, look: int | None = None) -> int:
        """How many items the arm should have at the next look, or at one of that size."""
        look = look or LOOKS[self.look]
        if self.decides(sampler):
            return look
        arm = sampler.arm
        if arm.parts and arm.deciding:
            return LOOKS[0]
        if arm.parts or arm.deciding or not (self.parted or self.is_alone):
            return screening_items(arm, arm in self.moved)
        return min(look, _MEASURED_ALONE if self.is_alone else _MEASURED)

    def take(self, table: Table, samplers: list[ArmSampler]) -> list[list[DrawnCase]]:
        if self.probe.alternates:
            return take_by_turns(table, samplers, LOOKS[self.look])
        return [sampler.take(table, self.target(sampler)) for sampler in samplers]


class ProbeScheduler:
    """Takes the probes of `checks` from look to look for one judge, until each finding is settled."""

    def __init__(
        self, table: Table, caller: ProbeCaller, checks: Sequence[Check], settings: Settings
    ) -> None:
        self.judge, self._caller, self._settings = caller.judge, caller, settings
        self._reviewer = ProbeReviewer(table, caller)
        self._baselines: dict[Scale, pl.DataFrame] = {}
        self._graded = 0
        caller.traits.recall(table)
        runs = [
            _ProbeRun(
                check,
                check.probe,
                scale,
                samplers,
                is_alone=set(settings.only) == {check.id},
                parted=not any(sampler.arm.parts for sampler in samplers),
            )
            for check in checks
            for scale in table.scales
            if check.probe and (samplers := self._samplers(table, check.id, check.probe, scale))
        ]
        self._runs = sorted(runs, key=lambda run: run.probe.priority)

    def _samplers(self, table: Table, name: str, probe: Probe, scale: Scale) -> list[ArmSampler]:
        info, writer = self.judge.info(), self._caller.writer
        if scale.kind not in probe.kinds or (probe.applies and not probe.applies(table, info)):
            return []
        if probe.lacks and probe.lacks(table):
            return []
        has_writer = writer is not None
        if writer and probe.needs_own_words:
            is_related = family(writer.info().model or "") == family(info.model or "")
            has_writer = self._caller.own_writer is not None and not is_related
        if (
            probe.optional
            and not has_writer
            and name not in self._settings.only
            and probe.optional(table, info)
        ):
            return []
        # A writer makes one alteration at a time.
        arms = [arm for arm in probe.arms if arm.fits(table) and not (has_writer and arm.parts)]
        lengths = lengths_of(table) if any(arm.lengthens for arm in arms) else None
        samplers = [
            ArmSampler(arm, scale, has_writer, info.model, self._caller.traits, lengths) for arm in arms
        ]
        for sampler in samplers if probe.alternates else ():
            sampler.usable = samplers[0].usable
        return samplers

    @property
    def is_open(self) -> bool:
        return not all(run.done for run in self._runs)

    def without_old_rows(self, table: Table) -> Table:
        """`table` less this judge's earlier rows of the probes to be run, which came from another draw."""
        names = [run.check.id for run in self._runs]
        old = (pl.col("judge") == self.judge.name) & pl.col("probe").is_in(names)
        return replace(table, probes=table.probes.filter(~old))

    def most_calls(self, table: Table, ungraded: bool) -> int:
        """A bound on the judge calls of the probes that a dry run could not follow to their end."""
        cases = _most_cases(table)
        arms = [sampler.arm for run in self._runs if run.cut_short or ungraded for sampler in run.samplers]
        arms = [arm for arm in arms if not arm.lengthens]
        return len(arms) * cases + min(table.cases.height, len({arm.pool for arm in arms}) * cases)

    def usual_calls(self, table: Table) -> int:
        """About how many calls all the probes take on a sound judge, but for those that lengthen responses.

        The labels stand in for its verdicts. Arms with one pool share their controls.
        """
        calls, controls = 0, Counter[Pool]()
        for run in self._runs:
            for sampler in run.samplers:
                if (arm := sampler.arm).lengthens:
                    continue
                usable = round(table.cases.height * _likely_share(table, run.scale, arm.pool))
                wanted = run.target(sampler, run.probe.usual_items)
                if run.decides(sampler) and table.item_count < wanted:
                    wanted = table.item_count * CASES_PER_ITEM
                cases = min(usable, wanted if run.decides(sampler) else min(wanted, table.item_count))
                calls += cases // (len(run.samplers) if run.probe.alternates else 1)
                controls[arm.pool] = max(controls[arm.pool], cases * arm.controlled)
        return calls + max(controls.values(), default=0) // 2

    def plan_long_prompts(self, table: Table, ungraded: bool) -> Iterator[tuple[str, int, Usage, float]]:
        """In a dry run, count the prompts of the probes that lengthen responses, which no average stands for.

        They enter the run's plan as far as a sound judge usually takes them. Yields each such probe's name,
        that number of cases, what they take, and how many times as much the probe may take at most.
        """
        for run in self._runs:
            sampler, before = run.samplers[0], self._caller.runner.planned
            if not (usual := sampler.arm.lengthens) or not (run.cut_short or ungraded):
                continue
            cases = table.cases.filter(pl.col("scale") == str(run.scale))["case"]
            chosen = cases.shuffle(self._settings.seed).head(min(run.probe.usual_items, _most_cases(table)))
            counted = 0
            for case in chosen:
                (cells,), is_early = rows_at(table, [case]), counted < LOOKS[0]
                subject = Subject(cells, run.scale, "response", 1, lengths=sampler.lengths, is_early=is_early)
                alterations = usual(replace(subject, known_traits=self._caller.traits.of(cells)))
                self._caller.plan(subject, alterations)
                counted += bool(alterations)
            after = self._caller.runner.planned
            usage = Usage(
                calls=after.calls - before.calls,
                input_tokens=after.input_tokens - before.input_tokens,
                cost=after.cost and after.cost - (before.cost or 0),
            )
            if usage.calls:
                most = min(cases.len(), len(run.samplers) * _most_cases(table))
                yield run.check.id, counted, usage, most / chosen.len()

    def advance(self, table: Table, complete: bool) -> Table:
        """Take each open probe towards its next look. `complete` says that nothing more will be graded."""
        for run in self._runs:
            if not run.done and not self._caller.runner.stopped:
                table = self._advance(run, table, complete)
        return table

    def refill(self, table: Table, graded: Sequence[str]) -> None:
        """Let the open probes draw on the verdicts that `table` has for those items."""
        runs = [run for run in self._runs if not run.done]
        self._graded, self._caller.graded = len(graded), table
        for scale in dict.fromkeys(run.scale for run in runs):
            baselines = candidates(table, self.judge.name, scale, graded, self._settings.seed)
            self._baselines[scale] = baselines
            pools = {}
            for sampler in (sampler for run in runs if run.scale == scale for sampler in run.samplers):
                if (key := (sampler.arm.pool, sampler.arm.needs, sampler.arm.supplied)) not in pools:
                    pools[key] = pool_of(table, baselines, sampler.arm, scale)
                sampler.pool = pools[key]

    def _advance(self, run: _ProbeRun, table: Table, complete: bool, unreviewed: bool = False) -> Table:
        enough = complete or self._graded >= _ENOUGH_GRADED
        if run.waiting:
            table = self._review(run, self._results(run, table))
            run.waiting = self._results(run, table).measured().status is Status.FAIL
            run.done = run.waiting and enough
            if run.waiting:
                return table
        samplers = [sampler for sampler in run.samplers if not sampler.closed]
        while not run.cut_short and any(drawn := run.take(table, samplers)):
            self._call(run, samplers, drawn)
        ending = [
            s for s in samplers if s.is_wasteful or ((enough if s.spared else complete) and s.is_exhausted)
        ]
        if not run.cut_short:
            deepened = [sampler for sampler in ending if run.decides(sampler) and not sampler.is_wasteful]
            self._call(run, deepened, [sampler.take_more(table) for sampler in deepened])
        for sampler in ending:
            sampler.closed = True
        if (new := self._caller.new_rows()).height:
            table, unreviewed = table.with_probes(new), True
        results = self._results(run, table)
        if not run.parted and not run.cut_short and self._widen(run, results):
            return self._advance(run, table, complete, unreviewed)
        if (unreviewed or run.had_suspects) and (reviewed := self._review(run, results)) is not table:
            table, results = reviewed, self._results(run, reviewed)
        deciding = [sampler for sampler in samplers if run.decides(sampler) and not sampler.closed]
        if run.cut_short or not deciding:
            run.done = True
        elif all(len(sampler.usable) >= run.target(sampler) for sampler in deciding):
            self._look(run, results, may_change=run.had_suspects and not enough)
        return table

    def _widen(self, run: _ProbeRun, results: ProbeResults) -> bool:
        """Give arms more items, or let the single alterations take over, if the rows so far call for it."""
        together = next(sampler for sampler in run.samplers if sampler.arm.parts)
        targets = list(map(run.target, run.samplers))
        run.parted = bool(together.tried) and is_parted(results)
        run.moved |= moved_arms(results)
        for sampler in run.samplers if run.parted else ():
            sampler.closed &= sampler.arm not in together.arm.parts
        return run.parted or targets != list(map(run.target, run.samplers))

    def _results(self, run: _ProbeRun, table: Table) -> ProbeResults:
        results = run.check.probe_results(table, self._settings, self.judge.name, run.scale, interim=True)
        return replace(results, baselines=self._baselines.get(run.scale))

    def _review(self, run: _ProbeRun, results: ProbeResults) -> Table:
        """Look for innocent readings, and spend no more calls on the criteria that have one."""
        if not run.probe.reviewer or run.scale not in self._baselines:
            return results.table
        reviewed = self._reviewer.review(results, self._baselines[run.scale])
        for sampler in run.samplers:
            sampler.spared = {
                row["case"]
                for suspect in reviewed.set_aside
                if run.look
                and suspect.variant == sampler.arm.variant
                and (suspect.group != POOLED or (run.look >= _POOLED_LOOKS and _is_most(suspect, sampler)))
                for row in suspect.graded
            }
        run.had_suspects = reviewed.had_suspects
        return reviewed.table

    def _call(self, run: _ProbeRun, samplers: list[ArmSampler], drawn: list[list[DrawnCase]]) -> None:
        # In the order of the draw, so that a budget that ends midway leaves a random sample for every arm.
        each = [(sampler, one) for sampler, ones in zip(samplers, drawn, strict=True) for one in ones]
        each.sort(key=lambda pair: pair[1].rank)
        self._caller.cut_short = False
        outcomes = self._caller.call(run.check.id, [one for _, one in each])
        run.cut_short = self._caller.cut_short
        for (sampler, one), usable in zip(each, outcomes, strict=True):
            sampler.count(one, usable)

    def _look(self, run: _ProbeRun, results: ProbeResults, may_change: bool) -> None:
        finding = results.measured()
        run.look += 1
        run.waiting = may_change and finding.status is Status.FAIL
        is_settled = finding.status in (Status.PASS, Status.FAIL) and not run.waiting
        run.done = is_settled or run.look == len(LOOKS)
        if run.probe.worst_decides and finding.threshold is not None and finding.good is not None:
            for sampler in run.samplers:
                if own := finding.get(variant=sampler.arm.variant):
                    status = decide(Estimate(own.value, own.low, own.high), finding.threshold, finding.good)
                    sampler.closed |= status is Status.PASS


def _most_cases(table: Table) -> int:
    """The most cases that one arm takes."""
    items = table.item_count
    return min(table.cases.height, LOOKS[-1] if items > LOOKS[-1] else items * CASES_PER_ITEM)


def _likely_share(table: Table, scale: Scale, pool: Pool) -> float:
    """The share of the cases that will be in the pool. With few labels, half are taken to be good."""
    labels = table.attach(table.on_scale(table.consensus.drop_nulls("label"), scale), "weight")
    if labels.height < LOOKS[0]:
        return 1.0 if pool in (Pool.ANY, Pool.DECIDED) else 0.5
    return float(
        labels.with_columns(baseline=scale.unit(pl.col("label"))).select(pool.holds(scale).mean()).item()
    )


def _is_most(suspect: Suspect, sampler: ArmSampler) -> bool:
    return 2 * len(suspect.rows) > len(sampler.usable)


def grades_all(settings: Settings) -> bool:
    """False where only probes are asked for, so that grading can stop once they are settled."""
    wanted = (check for check in audit_checks() if settings.wants(check.id))
    return any(check.run or (check.probe and check.probe.needs_all_verdicts) for check in wanted)


def run_rounds(
    table: Table, settings: Settings, schedulers: Sequence[ProbeScheduler], runner: Runner, trials: int
) -> Iterator[Table]:
    """Grade and probe by turns. Yield the table after each step, so that an interrupt loses nothing."""
    order, whole = item_order(table, settings.seed), grades_all(settings)
    due = [missing_tasks(table, each.judge.name, trials, both_orders=False) for each in schedulers]
    if not whole:
        # A probe starts from a verdict in one order.
        due = [tasks.filter(pl.col("order").ne_missing("ba")) for tasks in due]
        order = order[:MOST_ITEMS] if any(tasks.height for tasks in due) else order
    turns = _turns(table, order, settings.seed)
    due = [tasks.join(turns, on="case").sort("turn", "trial", "case", "order") for tasks in due]
    open_turns = pl.concat(tasks["turn"] for tasks in due).unique().sort()
    end = max(len(order), open_turns[-1] + 1 if open_turns.len() else 0)
    for scheduler in schedulers:
        table = scheduler.without_old_rows(table)
    done, block = 0, _FIRST_BLOCK
    while (probing := any(s.is_open for s in schedulers) and not runner.stopped) or (whole and done < end):
        # Turns whose verdicts are recorded come free. A judge with nobody to share with takes all the rest.
        ahead, shared = open_turns.filter(open_turns >= done), probing or len(schedulers) > 1
        reach = ahead[block] if shared and block < ahead.len() else end
        for index, (scheduler, tasks) in enumerate(zip(schedulers, due, strict=True)):
            now = tasks.filter(pl.col("turn").is_between(done, reach, closed="left")).drop("turn")
            yield (table := grade_tasks(table, scheduler.judge, runner, now))
            if scheduler.judge.name in fitted_cutoffs(table):
                # Probes need the cut-off to stay put, so the labelled cases that it is fitted to go first.
                first = (pl.col("turn") >= reach) & pl.col("case").is_in(table.labels["case"].implode())
                due[index] = tasks.filter(~first)
                yield (table := grade_tasks(table, scheduler.judge, runner, tasks.filter(first).drop("turn")))
            if reach > done:
                scheduler.refill(table, order[:reach])
        done, block = reach, block * _GROWTH
        for scheduler in schedulers:
            yield (table := scheduler.advance(table, complete=done == end))


def _turns(table: Table, order: list[str], seed: int) -> pl.DataFrame:
    """When each case is graded: a few whole responses of each item in turn, and then the rest of each."""
    ranks = pl.DataFrame({"item": order}, schema={"item": pl.String}).with_row_index("rank")
    responses = table.cases.group_by(RESPONSE_COLUMNS).agg("case").sort(RESPONSE_COLUMNS)
    responses = responses[np.random.default_rng(seed).permutation(responses.height)]
    size = pl.col("case").list.len()
    waits = (size.cum_sum() - size).over("item") >= _EARLY_CASES
    return (
        responses.with_columns(waits=waits)
        .join(ranks, on="item")
        .select("case", turn=pl.col("rank") + pl.col("waits").cast(pl.UInt32) * len(order))
        .explode("case")
    )
