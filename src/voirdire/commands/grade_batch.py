"""Grading in batches: in rounds, until a round wants no call that can be answered."""

from collections.abc import Sequence

from voirdire.commands.audit import grade_all
from voirdire.judges import Judge
from voirdire.judges.batch import Desk, require_models
from voirdire.report.report import Report
from voirdire.table.table import Table


def grade_in_batches(table: Table, judges: Sequence[Judge], desk: Desk, trials: int = 1) -> Report:
    require_models(judges)
    for judge in judges:
        for endpoint in judge.endpoints():
            desk.check(endpoint)
    try:
        while True:
            with desk.runner() as runner:
                report = grade_all(table, judges, runner, trials)
            if desk.options.dry_run:
                return report
            if report.stopped or not (desk.due and desk.advance()):
                break
        stopped = report.stopped or desk.conclude()
    finally:
        desk.store.close()
    notes = [*desk.ledger.notes, *report.notes]
    return report.model_copy(update={"usage": desk.usage(runner.usage), "notes": notes, "stopped": stopped})
