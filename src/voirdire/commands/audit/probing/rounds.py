"""Grading and probing by turns on a growing random sample, so that a short budget reaches both."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from voirdire.checks.catalog import CATALOG, Settings
from voirdire.commands.audit.probing.drawing import MOST_ITEMS
from voirdire.commands.audit.probing.examination import Examination
from voirdire.commands.grading import ask, still_to_ask
from voirdire.judges import Runner
from voirdire.probes import PROBES
from voirdire.table.schema import CASE_KEY
from voirdire.table.table import Table
from voirdire.table.view import item_order

# Items graded before the first probes, and by what factor that grows in each round.
_FIRST_BLOCK = 10
_GROWTH = 3
# Probes need many items and few cases of each, so an item's responses beyond this many cases wait.
_EARLY_CASES = 12
_ONLY_PROBED = set(PROBES) - {"position", "self_preference"}


def grades_all(settings: Settings) -> bool:
    """False where only probes are asked for, so that grading can stop once they are settled."""
    return not settings.only or any(check in CATALOG.keys() - _ONLY_PROBED for check in settings.only)


def rounds(
    table: Table, settings: Settings, examinations: Sequence[Examination], runner: Runner, trials: int
) -> Iterator[Table]:
    """The table after each step, so that an interrupted run keeps what it has."""
    order, whole = item_order(table, settings.seed), grades_all(settings)
    due = [still_to_ask(table, each.judge.name, trials, both_orders=False) for each in examinations]
    if not whole:
        # A probe starts from a verdict in one order.
        due = [askings.filter(pl.col("order").ne_missing("ba")) for askings in due]
        order = order[:MOST_ITEMS] if any(askings.height for askings in due) else order
    turns = _turns(table, order, settings.seed)
    due = [askings.join(turns, on="case").sort("turn", "trial", "case", "order") for askings in due]
    open_turns = pl.concat(askings["turn"] for askings in due).unique().sort()
    end = max(len(order), open_turns[-1] + 1 if open_turns.len() else 0)
    for examination in examinations:
        table = examination.without_old_rows(table)
    done, block = 0, _FIRST_BLOCK
    while (probing := any(e.is_open for e in examinations) and not runner.stopped) or (whole and done < end):
        # Turns whose verdicts are recorded come free. A judge with nobody to share with takes all the rest.
        ahead, shared = open_turns.filter(open_turns >= done), probing or len(examinations) > 1
        reach = ahead[block] if shared and block < ahead.len() else end
        for examination, askings in zip(examinations, due, strict=True):
            now = askings.filter(pl.col("turn").is_between(done, reach, closed="left")).drop("turn")
            yield (table := ask(table, examination.judge, runner, now))
            if reach > done:
                examination.refill(table, order[:reach])
        done, block = reach, block * _GROWTH
        for examination in examinations:
            yield (table := examination.advance(table, complete=done == end))


def _turns(table: Table, order: list[str], seed: int) -> pl.DataFrame:
    """When each case is graded: a few whole responses of each item in turn, and then the rest of each."""
    key = [column for column in CASE_KEY if column != "criterion_id"]
    ranks = pl.DataFrame({"item": order}, schema={"item": pl.String}).with_row_index("rank")
    responses = table.cases.group_by(key).agg("case").sort(key)
    responses = responses[np.random.default_rng(seed).permutation(responses.height)]
    size = pl.col("case").list.len()
    waits = (size.cum_sum() - size).over("item") >= _EARLY_CASES
    return (
        responses.with_columns(waits=waits)
        .join(ranks, on="item")
        .select("case", turn=pl.col("rank") + pl.col("waits").cast(pl.UInt32) * len(order))
        .explode("case")
    )
