"""A judge and its criteria, as they are today or with some texts rewritten."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from voirdire.commands.grading import RESPONSE_COLUMNS, grade_cases, grade_tasks
from voirdire.commands.tune.rewriting.texts import Rewrite
from voirdire.errors import InputError
from voirdire.judges import Judge, JudgeSpec, Runner
from voirdire.judges.spec import judge_from_spec
from voirdire.spelling import option
from voirdire.table.case import Case
from voirdire.table.cutoffs import fitted_cutoffs
from voirdire.table.schema import was_asked
from voirdire.table.table import Table
from voirdire.table.view import altered_row, case_of


class Stopped(Exception):
    """A call that was needed was not made: the budget is spent, the run was interrupted, or it is dry."""


@dataclass(frozen=True)
class Setup:
    """What grades the cases of `table`, which holds labels and no verdicts.

    Attributes:
        spec: The judge's spec, if it has one.
        values: The user's `values` option.
        criteria: For each rewritten criterion, its new wording. `table` has that wording.
    """

    judge: Judge
    spec: JudgeSpec | None
    table: Table
    runner: Runner
    values: Mapping[str, str]
    criteria: tuple[tuple[str, str], ...] = ()

    def rewritten(self, rewrite: Rewrite) -> "Setup":
        """Return the set-up with those texts. It keeps the judge's name."""
        changed = {text: new for text, new in rewrite.items() if new != text.original}
        setup = self
        if keys := {str(text.kind): new for text, new in changed.items() if text.kind != "criterion"}:
            assert self.spec
            spec = self.spec.model_copy(update=keys)
            setup = replace(setup, spec=spec, judge=judge_from_spec(spec, self.values))
        if criteria := {text.original: new for text, new in changed.items() if text.kind == "criterion"}:
            cases = self.table.cases.with_columns(pl.col("criterion").replace(criteria))
            setup = replace(setup, table=replace(self.table, cases=cases), criteria=(*criteria.items(),))
        return setup

    def case(self, cells: Mapping[str, Any]) -> Case:
        """Return what the judge is shown of one of today's `rows_at`."""
        new = dict(self.criteria).get(cells["criterion"])
        return case_of(altered_row(cells, {"criterion": new}) if new else cells)

    def graded(self, cases: Sequence[int]) -> Table:
        """Return the table with verdicts on those cases, and on the others that share their calls."""
        if self.spec and _shares_calls(self.spec):
            rows = self.table.cases.select("case", *RESPONSE_COLUMNS)
            wanted = rows.filter(pl.col("case").is_in(list(cases)))
            cases = rows.join(wanted, RESPONSE_COLUMNS, "semi", nulls_equal=True)["case"].sort().to_list()
        table = grade_cases(self.table, self.judge, self.runner, cases)
        if not table.verdicts.select(was_asked().all()).item():
            raise Stopped
        if fitted_cutoffs(table):
            raise self.lacks_cutoff()
        return table

    def repeated(self, graded: Table, trials: int) -> Table:
        """Return `graded` with up to that many trials of each verdict. A steady judge is asked only twice."""
        first = graded.verdicts.select("case", "order")
        for trial in range(1, trials):
            graded = grade_tasks(
                graded, self.judge, self.runner, first.with_columns(trial=pl.lit(trial, pl.Int64))
            )
            if not graded.verdicts.select(was_asked().all()).item():
                raise Stopped
            if graded.verdicts.n_unique(["case", "order", "verdict"]) == first.height:
                break
        return graded

    def lacks_cutoff(self) -> InputError:
        """A cut-off that is fitted anew for each wording would be fitted to the held-out labels too."""
        return InputError(
            f"{self.judge.name} gives scores for met or unmet, and a rewrite is tested at a fixed cut-off. "
            f"Give {option('cutoff')}, or first find one with {option('vary', 'cutoff')}."
        )


def _shares_calls(spec: JudgeSpec | str) -> bool:
    return not isinstance(spec, str) and (
        spec.criteria_per_call != 1 or any(map(_shares_calls, spec.members))
    )
