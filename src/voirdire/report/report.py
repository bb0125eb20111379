"""The result of a run: its findings in the published envelope."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import Field, InstanceOf, ValidationError
from pydantic.json_schema import SkipJsonSchema

from voirdire import formats
from voirdire.errors import InputError
from voirdire.files import write_text
from voirdire.findings import Example, Finding, Status
from voirdire.report import frames, html, markdown, outline, saving
from voirdire.report.cases.finders import diff_cases, table_cases
from voirdire.report.cases.index import CaseIndex
from voirdire.report.cases.lists import VALUES, CaseList, Flips
from voirdire.report.envelope import Envelope, read_envelope
from voirdire.report.own_files import OwnFiles
from voirdire.table import schema
from voirdire.table.rubric import Rubric
from voirdire.table.table import Table

# The commands whose findings are about the table that is saved with them.
_WITH_TABLE = ("audit", "demo", "grade", "bench")
# The commands that set old verdicts beside new ones, and the check that shows them.
_FLIPS_OF = {"diff": "flips", "compare": "comparison"}
_FLIPS_WITHOUT_TEXT = {
    *schema.CASE_KEY,
    *VALUES,
    "judge",
    "criterion",
    "category",
    "scale",
    "weight",
    "error_kind",
}


class Report(Envelope, arbitrary_types_allowed=True):
    """The findings of one run, with what is needed to repeat it."""

    table: SkipJsonSchema[Table | None] = Field(default=None, exclude=True, repr=False)
    # What `write_rubric` wrote, or the rubric with the rewrites of `lint_rubric` applied.
    rubric: SkipJsonSchema[InstanceOf[Rubric] | None] = Field(default=None, exclude=True, repr=False)
    # Further files that `save` writes into the folder, by relative name.
    files: SkipJsonSchema[dict[str, str]] = Field(default={}, exclude=True, repr=False)
    # Every case whose verdict changed, in a report of `diff` or `compare`.
    flipped: SkipJsonSchema[InstanceOf[Flips] | None] = Field(default=None, exclude=True, repr=False)
    # What the last `save` has to say of files in the folder that were not voirdire's to replace.
    save_notes: SkipJsonSchema[list[str]] = Field(default=[], exclude=True, repr=False)
    # Where `read` found it.
    folder: SkipJsonSchema[Path | None] = Field(default=None, exclude=True, repr=False)

    @classmethod
    def read(cls, path: str | PathLike[str]) -> "Report":
        """Open a saved report, given its folder or its JSON file. Its `table` is not loaded."""
        file = Path(path) / saving.JSON if Path(path).is_dir() else Path(path)
        envelope = read_envelope(file)
        try:
            # A report saved under another name may lie beside the table of some other run.
            folder = file.parent if file.name == saving.JSON else None
            unsaved: dict[str, Any] = {
                "table": None,
                "rubric": None,
                "files": {},
                "flipped": None,
                "save_notes": [],
            }
            return cls.model_validate(envelope | unsaved | {"folder": folder})
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(
                f"{file}, {'.'.join(map(str, first['loc']))}: {first['msg']}. "
                "The report is damaged; run the command that made it again."
            ) from error

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write the report in every form, with its table, cases and figures, and return the page's path."""
        folder = Path(folder)
        # What may have been paid for goes first.
        if self.table is not None:
            formats.write_table(self.table, folder / saving.TABLE)
            formats.write_graders(self.table, folder)
        for name, text in self.files.items():
            write_text(folder / name, text)
        write_text(folder / saving.JSON, json.dumps(self.to_dict(), ensure_ascii=False, indent=1) + "\n")
        write_text(folder / saving.MARKDOWN, self.to_markdown())
        inputs = [source.name for source in self.inputs]
        own, figures = OwnFiles(folder, inputs), OwnFiles(folder / saving.FIGURES, inputs)
        lists, table = self._cases()
        names = saving.save_cases(lists, own)
        saving.save_figures(self.findings, figures)
        self.save_notes = [*own.notes, *figures.notes]
        cases = CaseIndex(lists, self.findings, table, names)
        write_text(folder / saving.PAGE, html.to_html(self, cases, save_notes=self.save_notes))
        return folder / saving.PAGE

    def finding(self, check: str, judge: str | None = None, scale: str | None = None) -> Finding:
        """Return the finding of that check. Name the judge and the scale where there are several.

        Raises:
            InputError: No finding fits, or more than one does. The message lists those that there are.
        """
        of_check = [f for f in self.findings if f.check == check]
        found = [f for f in of_check if judge in (None, f.judge) and scale in (None, f.scale)]
        if len(found) == 1:
            return found[0]
        if not of_check:
            checks = ", ".join(dict.fromkeys(f.check for f in self.findings)) or "none"
            raise InputError(f'The report has no finding of the check "{check}". It has: {checks}.')
        choices = "; ".join(f"judge={f.judge!r}, scale={f.scale!r}" for f in found or of_check)
        raise InputError(
            f'The report has {len(found) or "no"} such findings of "{check}". Choose from: {choices}.'
        )

    def metrics(self) -> pl.DataFrame:
        """Return a row for each metric of each finding. `where` names its slice; null is the whole."""
        return frames.metrics_frame(self.findings)

    def disagreements(self) -> pl.DataFrame:
        """Return every labelled case that a judge got wrong, with its texts and the judge's reasoning."""
        return frames.disagreements_frame(self.require_table())

    def flips(self) -> pl.DataFrame:
        """Return the cases that `diff` or `compare` found changed, from `verdict` to `second_verdict`."""
        if (flips := self._flips()) is None:
            raise InputError(f"This report of {self.command} holds no flips. Give one of diff on two tables.")
        return flips

    def require_table(self) -> Table:
        """Return `table`, or for a report from `read` the table that was saved with it."""
        if self.table is not None:
            return self.table
        if self.folder is not None and (self.folder / saving.TABLE).is_file():
            return formats.load(self.folder / saving.TABLE)
        raise InputError(f"This report of {self.command} holds no table. Give one of audit or grade.")

    def to_dict(self) -> dict[str, Any]:
        """The published envelope, of plain JSON values only."""
        return self.model_dump(mode="json")

    def to_html(self) -> str:
        """One page that needs no network. Only its case browser needs a script."""
        return html.to_html(self, self._index())

    def to_markdown(self) -> str:
        """A summary that fits in a comment on a pull request."""
        return markdown.to_markdown(self)

    def without_text(self) -> "Report":
        """This report without prompts, responses, references, reasoning and whatever quotes them."""
        findings = [
            finding.model_copy(
                update={
                    "examples": [_bare(example) for example in finding.examples],
                    "figures": [figure for figure in finding.figures if not figure.quotes_text],
                }
            )
            for finding in map(Finding.without_quotes, self.findings)
        ]
        table = self._table()
        table = None if table is None else table.without_text()
        flips = self._flips()
        bare = None if flips is None else Flips(flips[[c for c in flips.columns if c in _FLIPS_WITHOUT_TEXT]])
        return self.model_copy(update={"findings": findings, "table": table, "flipped": bare, "folder": None})

    @property
    def in_vain(self) -> bool:
        """Whether the run stopped before its first verdict, and so must not replace an earlier result."""
        return bool(self.stopped) and self.table is not None and not self.table.verdicts["verdict"].count()

    def trips(self, fail_on: str | None) -> bool:
        """Whether a finding is as bad as `fail_on`: `fail`, or `inconclusive`, which includes `fail`.

        A check that was asked for by name and could not run trips either gate.
        """
        gates = {None: (), "fail": (Status.FAIL,), "inconclusive": (Status.FAIL, Status.INCONCLUSIVE)}
        gate = None if fail_on is None else str(fail_on).strip().lower()
        if gate not in gates:
            raise InputError(f'fail_on is {fail_on!r}. It must be "fail", "inconclusive" or None.')
        return any(finding.status in gates[gate] for finding in self.findings) or bool(gate and self.not_run)

    def __repr__(self) -> str:
        stopped = "; stopped early" if self.stopped else ""
        counts = outline.status_counts(self.findings) or "no findings"
        return f"<voirdire.Report of {self.command}: {counts}{stopped}>"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return html.to_frame(self, self._index())

    def _table(self) -> Table | None:
        """The table that the findings are about. Another command's report may lie beside an audit's table."""
        is_saved = self.folder is not None and (self.folder / saving.TABLE).is_file()
        return self.require_table() if is_saved and self.command in _WITH_TABLE else self.table

    def _flips(self) -> pl.DataFrame | None:
        if self.flipped is not None:
            return self.flipped.frame
        return saving.read_flips(self.folder) if self.folder and self.command in _FLIPS_OF else None

    def _cases(self) -> tuple[list[CaseList], Table | None]:
        if (flips := self._flips()) is not None:
            return diff_cases(flips, _FLIPS_OF[self.command]), None
        table = self._table()
        return ([] if table is None else table_cases(table, self.findings)), table

    def _index(self) -> CaseIndex:
        lists, table = self._cases()
        return CaseIndex(lists, self.findings, table)


def _bare(example: Example) -> Example:
    return example.model_copy(
        update={"texts": {}, "altered": {}, "rationale": None, "altered_rationale": None}
    )
