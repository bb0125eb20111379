"""Whether verdicts recorded under a live judge's name are really its own, and so need not be asked again."""

import inspect
import math
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from voirdire.commands.grading import ask_judge, fingerprint
from voirdire.commands.run import Run
from voirdire.judges import Judge
from voirdire.spelling import option
from voirdire.table import schema
from voirdire.table.table import Table
from voirdire.text import counted

_SAMPLE = 30
# A judge that never gives the rarest verdict matches most of a random sample, so some of those are added.
_RARE, _FEWEST_RARE = 10, 5
_ALPHA = 0.05


def without_foreign_verdicts(run: Run, table: Table) -> Table:
    """Return `table` less the verdicts that bear a live judge's name and are not its own."""
    for spec, judge in zip(run.options.judge, run.judges, strict=True):
        if judge.name in table.judges:
            table = _keep_own(run, table, judge, _fingerprint_is_proof(spec))
    if schema.RECORDED in table.judges and all(judge.name != schema.RECORDED for judge in run.judges):
        run.notes.append(
            "The recorded verdicts count as another judge's. If the live judge gave them, "
            f"{option('judge', f'{schema.RECORDED}=SPEC')} saves grading them again."
        )
    return table


def _fingerprint_is_proof(spec: Any) -> bool:
    """A function's fingerprint is that of its file, which says nothing of a closure or an object's state."""
    if not callable(spec) or getattr(spec, "version", None) is not None:
        return True
    return inspect.isfunction(spec) and "<" not in spec.__qualname__ and Path(inspect.getfile(spec)).is_file()


def _keep_own(run: Run, table: Table, judge: Judge, is_proof: bool) -> Table:
    rows = table.verdicts
    marks = rows.get_column(schema.JUDGE_SHA256, default=pl.Series(dtype=pl.String).clear(rows.height))
    marks, mark = marks.cast(pl.String), fingerprint(judge) or ""
    mine, matches = rows["judge"] == judge.name, marks.eq_missing(mark)
    # A mapping of values that only one of the two runs had may have been for the labels: a sample decides.
    bare = mark.partition("-")[0]
    may_match = matches | marks.eq_missing(bare) | marks.str.starts_with(f"{mark}-").fill_null(False)
    foreign, why = mine & marks.is_not_null() & ~may_match, "their fingerprint is another judge's"
    unproven = mine & ~foreign & ~(matches & is_proof)
    sample = rows.filter(unproven & rows["verdict"].is_not_null())
    if sample.height and (evidence := _fresh_sample_differs(run, table, judge, sample)):
        foreign, why = foreign | unproven, evidence
    if (mine & ~foreign).any():
        checked = " but for a sample, as a check" if sample.height and not (foreign & unproven).any() else ""
        run.notes.append(
            f'"{judge.name}" continues the recorded verdicts of that name: '
            f"they were not asked for again{checked}."
        )
    if not foreign.any():
        return table
    run.refuse_loss(f'the recorded verdicts of "{judge.name}" would be replaced')
    run.warnings.append(
        f'{counted(int(foreign.sum()), "verdict")} recorded as "{judge.name}" did not come from this judge '
        f"({why}), and are graded again. To keep both, name it apart with {option('judge', 'NAME=SPEC')}."
    )
    probes = table.probes.filter(pl.col("judge") != judge.name)
    return replace(table, verdicts=rows.filter(~foreign), probes=probes)


def _fresh_sample_differs(run: Run, table: Table, judge: Judge, recorded: pl.DataFrame) -> str | None:
    """Ask some recorded cases again, and return the evidence that this is another judge, if there is any.

    Of a recorded verdict and two fresh ones from the same judge, each is as likely to be the odd one out,
    however noisy the judge is. So the recorded one may be that in a third of the cases that have one.
    """
    shuffled = recorded[np.random.default_rng(run.options.seed).permutation(recorded.height)]
    by_count = recorded["verdict"].value_counts().sort("count", "verdict")["verdict"]
    rarest, more = by_count[0], _RARE if by_count.len() > 1 else 0
    random = shuffled.head(_SAMPLE)
    sample = pl.concat([random, shuffled.slice(_SAMPLE).filter(pl.col("verdict") == rarest).head(more)])
    old = sample["verdict"].to_list()

    def ask(repeat: str) -> list[float | None] | None:
        results = ask_judge(table, judge, run.runner, sample, repeat)
        is_whole = all(result.error != schema.Null.NOT_ASKED for result in results)
        return [result.value for result in results] if is_whole else None

    # The first asking is the one that grading would make, so the call store answers it where it can.
    if (first := ask("")) is None or first == old or (second := ask("check")) is None:
        return None
    odd = Counter(map(_odd_one_out, old[: random.height], first, second))
    count, cases = odd[0], odd[0] + odd[1] + odd[2]
    chance = sum(math.comb(cases, k) * 2 ** (cases - k) for k in range(count, cases + 1)) / 3**cases
    never_rare = old.count(rarest) >= _FEWEST_RARE and rarest not in (*first, *second)
    if chance < _ALPHA or 2 * count >= random.height or (never_rare and first == second):
        changed = sum(was != now for was, now in zip(old, first, strict=True))
        return f"asked afresh, it answered {changed:,} of {len(old):,} otherwise"
    return None


def _odd_one_out(*verdicts: float | None) -> int | None:
    """Return the index of the one of three verdicts that lies apart from the other two, if one does."""

    def gap(one: float | None, other: float | None) -> float:
        return 0 if one == other else math.inf if one is None or other is None else abs(one - other)

    others = [gap(verdicts[index - 1], verdicts[index - 2]) for index in range(3)]
    return others.index(min(others)) if others.count(min(others)) == 1 else None
