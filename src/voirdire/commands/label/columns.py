"""The further columns that `--show` puts in front of an annotator, and those that it must not."""

from collections.abc import Sequence

import polars as pl

from voirdire.errors import InputError
from voirdire.formats import vocabulary
from voirdire.formats.vocabulary import snake_case
from voirdire.spelling import option
from voirdire.table import schema
from voirdire.table.table import Table
from voirdire.text import listed

_ALWAYS_SHOWN = schema.ALTERABLE
_HARMLESS = ("item", "criterion_id", "category", "weight")
_NAMES = ("system", "system_a", "system_b", "judge", schema.JUDGE_MODEL)
_GRADING = (*schema.VERDICT_COLUMNS, *schema.LABELS, *schema.PROBE_COLUMNS, "confidence")
_GRADE_WORDS = ("verdict", "verdicts", "label", "labels", "rationale")
_LONGEST_GRADE = 20
# On fewer rows, a column may go hand in hand with the verdicts by chance.
_FEWEST_TO_MATCH = 12


def columns_to_show(table: Table, names: Sequence[str]) -> tuple[str, ...]:
    """Return the table's columns for the names that the user gave, less those that are shown anyway."""
    known = {column: column for column in (*table.cases.columns, *table.verdicts.columns, *_GRADING, *_NAMES)}
    known = {theirs: ours for source in table.inputs for theirs, ours in source.renamed.items()} | known
    loosely = {snake_case(name): column for name, column in known.items()}
    columns = []
    for name in names:
        column = known.get(name) or loosely.get(snake_case(name))
        if column in _ALWAYS_SHOWN:
            continue
        if column and (reason := _refusal(table, column)):
            raise InputError(
                f"{option('show', name)}: {reason}, which an annotator must not see. Leave it out."
            )
        if column is None or column not in _on_offer(table):
            others = listed(other for other in _on_offer(table) if not _refusal(table, other)) or "none"
            raise InputError(f"{option('show', name)}: the data has no such column to show. It has {others}.")
        columns.append(column)
    return tuple(dict.fromkeys(columns))


def _on_offer(table: Table) -> list[str]:
    return [column for column in (*table.extras, *_HARMLESS) if table.has(column)]


def _refusal(table: Table, column: str) -> str | None:
    if column in _NAMES:
        return "it names the system or the judge"
    if column in _GRADING or (column in table.verdicts.columns and column not in table.cases.columns):
        return "it is part of a verdict or a label"
    if column in table.withheld:
        return "it comes from a file of labels, and may hold one"
    if column not in table.extras:
        return None
    cells = table.cases[column].cast(pl.String)
    are_short = bool((cells.str.len_chars() <= _LONGEST_GRADE).all())
    if _is_named_as_grading(column, are_short):
        return "by its name it holds a grade or the reason for one"
    if are_short and _mirrors_grades(table, cells):
        return "its values match the verdicts or the labels"
    return None


def _is_named_as_grading(column: str, are_short: bool) -> bool:
    words = snake_case(column).split("_")
    reasons = vocabulary.REASON_WORDS
    graders = vocabulary.HUMAN_WORDS | {"judge", "grader", "evaluator", "eval", "evaluation", "grading"}
    if set(words) & set(_GRADE_WORDS) or set(words) <= reasons:
        return True
    if set(words) & graders and set(words) & (
        reasons | vocabulary.VALUE_WORDS | {"reply", "output", "response"}
    ):
        return True
    # A long text under a name such as search_results is no grade.
    return are_short and vocabulary.names_a_value(column)


def _mirrors_grades(table: Table, cells: pl.Series) -> bool:
    """Whether the cells are one judge's verdicts, or one annotator's labels, in other words."""
    for frame, who, value in ((table.verdicts, "judge", "verdict"), (table.labels, "annotator", "label")):
        rows = frame.select(who, value, cell=cells.gather(frame["case"])).drop_nulls([value, "cell"])
        pairs, values = pl.struct(value, "cell").n_unique(), pl.col(value).n_unique()
        one_to_one = (pairs == values) & (pairs == pl.col("cell").n_unique()) & (values > 1)
        repeats = (pl.len() >= _FEWEST_TO_MATCH) & (pl.len() >= 2 * values)
        if rows.group_by(who).agg(mirrors=one_to_one & repeats)["mirrors"].any():
            return True
    return False
