"""The rubric that holds rewritten criteria, and the report that saves it."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from voirdire.commands.tune.report import TuneReport, is_unedited, supersede
from voirdire.errors import InputError
from voirdire.formats.loading import read_rubric
from voirdire.formats.rubrics.reading import rubric_of_table
from voirdire.formats.rubrics.writing import rubric_yaml
from voirdire.table.rubric import Criterion, Rubric
from voirdire.table.table import Table

RUBRIC = "rubric.yaml"


class CriteriaReport(TuneReport):
    """The report of a run that set out to rewrite criteria. It also saves `best_rubric`, as `rubric.yaml`."""

    def save(self, folder: str | PathLike[str]) -> Path:
        if self.planned is not None:
            return super().save(folder)
        check_rubric_file(path := Path(folder) / RUBRIC, "save to another folder")
        page = super().save(folder)
        if self.best_rubric or not self.stopped:
            self.save_notes += supersede(
                path, rubric_yaml(self.best_rubric.criteria) if self.best_rubric else None
            )
        return page


def check_rubric_file(path: Path, way_out: str) -> None:
    """Refuse to overwrite a rubric that the user wrote or edited."""
    if path.exists() and not is_unedited(path):
        raise InputError(f"{path} is not as tune wrote it, and would be overwritten. Move it, or {way_out}.")


def reworded_rubric(table: Table, given: Any, wordings: Mapping[str, str]) -> Rubric:
    """Return the user's rubric, or else the table's, with the new `wordings` of its criteria.

    Each keeps its id, and names the wording that it replaces, so that rows and labels still find it.
    """
    name = "the rewritten rubric"
    own = _shared_where_alike(rubric_of_table(table, name))
    rubric = own if given is None else read_rubric(given)
    rows = table.cases.filter(pl.col("criterion").is_in(list(wordings)))
    by_id = dict(rows.select("criterion_id", "criterion").iter_rows())
    texts = set(table.cases["criterion"].drop_nulls())

    def old(line: Criterion) -> str:
        """The wording in the table, which is the data's where the rubric has another for that id."""
        return line.text if line.text in texts else by_id.get(line.id, line.text)

    lacking = wordings.keys() - set(map(old, rubric.criteria))
    lines = [*rubric.criteria, *(line for line in own.criteria if line.text in lacking)]
    return Rubric(
        tuple(
            replace(line, text=wordings[old(line)], replaces=line.replaces or old(line))
            if old(line) in wordings
            else line
            for line in lines
        ),
        name,
    )


def _shared_where_alike(rubric: Rubric) -> Rubric:
    """List once a criterion that only some of the items have, so that new items get its wording too."""
    by_id: dict[str, list[Criterion]] = {}
    for line in rubric.criteria:
        by_id.setdefault(line.id, []).append(line)
    lines: list[Criterion] = []
    for own in by_id.values():
        shared = {replace(line, item=None) for line in own}
        lines += shared if len(shared) == 1 and len(own) > 1 else own
    return replace(rubric, criteria=tuple(lines))
