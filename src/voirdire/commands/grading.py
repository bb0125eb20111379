"""Getting a judge's verdicts on a table's cases."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import polars as pl

from voirdire.formats.tools.base import LOGGED_GRADER
from voirdire.judges import Judge, Result, Runner, Task
from voirdire.judges.replies import ReplyReader
from voirdire.llm.calls import digest
from voirdire.table import cutoffs, schema
from voirdire.table.case import Case
from voirdire.table.scale import BINARY, PAIR, Scale
from voirdire.table.table import Table
from voirdire.table.view import case_batches, cases_at, require_gradable

# Nulls that say nothing of the judge's answer, so that asking again replaces no result.
_WORTH_ASKING = [str(reason) for reason in (schema.Null.NOT_ASKED, schema.Null.MISSING, schema.Null.FAILED)]
_KEY = ["case", "trial", "order"]
_CHECKED_AHEAD = 2000
# The field of a `Result` behind each column that only some judges fill.
_OPTIONAL_COLUMNS = {schema.CONFIDENCE: "confidence", schema.SCORE: "score"}
# What the cases of one response, or of one pair, have in common.
RESPONSE_COLUMNS = [column for column in schema.CASE_KEY if column != "criterion_id"]


def in_order(case: Case, order: str | None) -> Case:
    """Return the case as the judge is shown it."""
    return case.swapped() if order == "ba" else case


def in_table_order(result: Result, order: str | None) -> Result:
    """Return a result on `in_order(case, order)` in terms of the table's a and b."""
    if order != "ba":
        return result
    value, withheld = (None if each is None else 0.0 - each for each in (result.value, result.withheld))
    return replace(result, value=value, withheld=withheld)


def preflight(table: Table, judges: Sequence[Judge], runner: Runner) -> None:
    """Raise whatever is wrong with these judges for this table, before any call is paid for."""
    require_gradable(table)
    spread = range(0, table.cases.height, max(1, table.cases.height // _CHECKED_AHEAD))
    for batch in case_batches(table, spread):
        runner.check(judges, [Task(case) for case in cases_at(table, batch)])


def fingerprint(judge: Judge) -> str | None:
    """Return the mark that a judge's verdicts carry, by which a later run knows them.

    Where its answers are read under a mapping of values, a hash of that follows a dash.
    """
    if not (sha256 := judge.info().sha256):
        return None
    mapping = sorted((str(theirs), str(ours)) for theirs, ours in (judge.values or {}).items())
    return sha256[:16] + (f"-{digest(mapping)[:8]}" if mapping else "")


def grading_tasks(table: Table, trials: Iterable[int]) -> pl.DataFrame:
    """Return each case, trial and order of a full grading. A pair is asked in both orders."""
    orders = pl.DataFrame({"scale": str(PAIR), "order": ["ab", "ba"]})
    cases = table.cases.select("case", "scale").join(
        orders, on="scale", how="left", maintain_order="left_right"
    )
    each = (cases.with_columns(trial=pl.lit(trial, pl.Int64)) for trial in trials)
    return pl.concat(each).select(_KEY)


def own_cases(table: Table, judge: str) -> pl.Series:
    """Return the cases that a live judge is asked about: all, unless it repeats one of a log's graders.

    Such a judge leaves out the other graders' cases. Its prompt does not fit them, and their text may not be
    meant for its provider.
    """
    cases, verdicts = table.cases["case"], table.verdicts
    marked = table.cases if LOGGED_GRADER in table.cases.columns else verdicts
    marks = (
        schema.conform(marked, schema.of_text(LOGGED_GRADER)).select("case", judge=LOGGED_GRADER).drop_nulls()
    )
    if judge not in marks["judge"] and all(grader["name"] != judge for grader in table.graders):
        return cases
    claims = pl.concat([marks, verdicts.select("case", "judge")])
    own = claims.filter(pl.col("judge") == judge)["case"]
    return cases.filter(cases.is_in(own.implode()) | ~cases.is_in(claims["case"].implode()))


def missing_tasks(table: Table, judge: str, trials: int = 1, both_orders: bool = True) -> pl.DataFrame:
    """Return the grading tasks that have no recorded verdict from this judge."""
    settled = pl.col("verdict").is_not_null() | ~schema.null_reason().is_in(_WORTH_ASKING)
    mine = table.verdicts.filter(pl.col("judge") == judge)
    # Recorded trials need not start at 0.
    numbers = mine["trial"].unique().sort().head(trials).to_list()
    first_new = max(numbers, default=-1) + 1
    wanted = grading_tasks(table, [*numbers, *range(first_new, first_new + trials)][:trials])
    wanted = wanted.filter(pl.col("case").is_in(own_cases(table, judge).implode()))
    key = _KEY if both_orders else ["case", "trial"]
    retried = wanted.join(mine.filter(~settled), on=_KEY, how="semi", nulls_equal=True)
    absent = wanted.join(mine.filter(settled), on=key, how="anti", nulls_equal=True)
    return pl.concat([absent, retried]).unique().sort("trial", "case", "order")


def with_scores_cut(
    table: Table, judge: Judge, cases: Sequence[int], results: list[Result]
) -> tuple[list[Result], float | None]:
    """Return results on those cases with scores turned into met and unmet, where the table is binary.

    Also return the cut-off, if it is only a stand-in for one that is fitted to the labels.
    """
    if table.labels.height and BINARY in table.scales:
        results = [_with_stated_score(result) for result in results]
    has_uncut = any(result.value is None and result.score is not None for result in results)
    is_fitted = judge.name in cutoffs.fitted_cutoffs(table)
    if not (results and (has_uncut or is_fitted or table.has(schema.SCORE_SCALE))):
        return results, None
    columns = {"case": pl.UInt32, "verdict": pl.Float64, "error": pl.String, schema.SCORE: pl.Float64}
    cells = [(case, each.value, each.error, each.score) for case, each in zip(cases, results, strict=True)]
    rows = cutoffs.live_scores(table, judge.name, pl.DataFrame(cells, columns, orient="row"), judge.cutoff)
    cut = zip(results, rows.select("verdict", "error", schema.SCORE).iter_rows(), strict=True)
    fitted = rows[schema.FITTED_CUTOFF].drop_nulls()[0] if schema.FITTED_CUTOFF in rows.columns else None
    return [
        replace(each, value=value, error=error, score=score) for each, (value, error, score) in cut
    ], fitted


def _with_stated_score(result: Result) -> Result:
    """Return a result with no verdict with the number in its reply, which may be such as "Score: 4"."""
    if not (result.rationale and str(result.error).startswith(schema.Null.UNREADABLE)):
        return result
    # Any cutoff above 1 has the reader look for points.
    return replace(result, score=ReplyReader(cutoff=2).read(result.rationale, [Case()])[0].score)


def ask_judge(
    table: Table, judge: Judge, runner: Runner, wanted: pl.DataFrame, repeat: str = ""
) -> list[Result]:
    """Return the judge's results on the `wanted` grading tasks. A `repeat` has stored calls of its own."""
    results = _answers(table, judge, runner, wanted, repeat)
    return with_scores_cut(table, judge, wanted["case"].to_list(), results)[0]


def _answers(
    table: Table, judge: Judge, runner: Runner, wanted: pl.DataFrame, repeat: str = ""
) -> list[Result]:
    results: dict[int, Result] = {}
    for batch in case_batches(table, wanted["case"].unique(maintain_order=True)):
        part = wanted.select(_KEY).with_row_index().filter(pl.col("case").is_in(batch))
        results.update(zip(part["index"], _ask(table, judge, runner, part, repeat), strict=True))
    return [results[index] for index in range(wanted.height)]


def _ask(table: Table, judge: Judge, runner: Runner, wanted: pl.DataFrame, repeat: str) -> list[Result]:
    numbers = wanted["case"].unique(maintain_order=True)
    cases = dict(zip(numbers, cases_at(table, numbers), strict=True))
    keys = wanted.select(_KEY).iter_rows()
    tasks = [Task(in_order(cases[case], order), trial, repeat) for case, trial, order in keys]
    return [in_table_order(*each) for each in zip(runner.grade(judge, tasks), wanted["order"], strict=True)]


def grade_tasks(table: Table, judge: Judge, runner: Runner, wanted: pl.DataFrame) -> Table:
    """Return `table` with the judge's verdicts on the `wanted` grading tasks."""
    if not wanted.height:
        return table
    answers = _answers(table, judge, runner, wanted)
    results, fitted = with_scores_cut(table, judge, wanted["case"].to_list(), answers)
    rows = wanted.with_columns(
        judge=pl.lit(judge.name),
        verdict=pl.Series([result.value for result in results], dtype=pl.Float64),
        rationale=pl.Series([result.rationale for result in results], dtype=pl.String),
        error=pl.Series([result.error for result in results], dtype=pl.String),
    )
    for column, field in _OPTIONAL_COLUMNS.items():
        cells = pl.Series(column, [getattr(result, field) for result in results], dtype=pl.Float64)
        rows = rows.with_columns(cells) if cells.count() else rows
    rows = rows.with_columns(_beside_verdicts(table.cases["scale"].gather(wanted["case"]), results))
    if any(result.ballots for result in answers):
        scales = map(Scale.parse, table.cases["scale"].gather(wanted["case"]))
        said = [_member_verdicts(judge, *each) for each in zip(answers, scales, wanted["order"], strict=True)]
        rows = rows.with_columns(pl.Series(schema.MEMBER_VERDICTS, said, pl.String))
    model = judge.info().model
    if model and model != judge.name and schema.JUDGE_MODEL not in table.cases.columns:
        rows = rows.with_columns(pl.lit(model).alias(schema.JUDGE_MODEL))
    rows = rows.with_columns(pl.lit(fingerprint(judge), pl.String).alias(schema.JUDGE_SHA256))
    return table.with_verdicts(rows) if fitted is None else _with_scores(table, judge, runner, rows, fitted)


def _member_verdicts(judge: Judge, result: Result, scale: Scale, order: str | None) -> str | None:
    """Spell what each member said, if the judge is a panel, in terms of the table's a and b."""
    if not result.ballots or result.ballots[-1].panel != judge.name:
        return None
    values = (in_table_order(Result(value), order).value for value in result.ballots[-1].values)
    return "; ".join(scale.show(value) or "null" for value in values)


def _with_scores(table: Table, judge: Judge, runner: Runner, rows: pl.DataFrame, cutoff: float) -> Table:
    """Return `table` with new rows that have scores and no cut-off, and with one fitted to the labels."""
    marked = pl.when(pl.col(schema.SCORE).is_not_null()).then(cutoff).alias(schema.FITTED_CUTOFF)
    is_news = judge.name not in cutoffs.fitted_cutoffs(table)
    earlier = schema.conform(table.verdicts, schema.of_text(schema.JUDGE_SHA256)).filter(
        schema.was_asked(), pl.col(schema.JUDGE_SHA256).eq_missing(fingerprint(judge)), judge=judge.name
    )
    table = table.with_verdicts(rows.with_columns(marked))
    if is_news and fingerprint(judge):
        # Its first answers did not show yet that it scores. The call store has them.
        table = grade_tasks(table, judge, runner, earlier.select(_KEY))
    return replace(table, verdicts=cutoffs.refitted(table, table.verdicts))


def _beside_verdicts(names: pl.Series, results: Sequence[Result]) -> list[pl.Series]:
    """Return the columns of withheld verdicts and expected scores, where any result has one."""
    if all(result.withheld is None and result.score is None for result in results):
        return []
    each = list(zip(map(Scale.parse, names), results, strict=True))
    withheld = pl.Series(schema.WITHHELD, [scale.show(result.withheld) for scale, result in each], pl.String)
    scores = [result.score if scale.kind == "numeric" else None for scale, result in each]
    weighted = pl.Series(schema.WEIGHTED, scores, pl.Float64).round(4)
    return [column for column in (withheld, weighted) if column.count()]


def grade_cases(table: Table, judge: Judge, runner: Runner, cases: Iterable[int]) -> Table:
    """Return `table` with the judge's verdicts on those cases, whatever it held for them.

    They are asked in the order given, and a pair's two orders go together.
    """
    require_gradable(table)
    chosen = pl.Series("case", list(cases), dtype=pl.UInt32).unique(maintain_order=True)
    wanted = chosen.to_frame().join(grading_tasks(table, [0]), on="case", maintain_order="left_right")
    return grade_tasks(table, judge, runner, wanted)
