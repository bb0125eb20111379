"""The result of a run: its findings in the published envelope."""

import json
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, InstanceOf, ValidationError
from pydantic.json_schema import SkipJsonSchema

from voirdire.errors import InputError
from voirdire.findings import Example, Finding, InputInfo, JudgeInfo, Status, Usage
from voirdire.report import html, markdown, outline, saving
from voirdire.table.rubric import Rubric
from voirdire.table.table import Table
from voirdire.version import __version__

FORMAT = 1


class Report(BaseModel, arbitrary_types_allowed=True):
    """The findings of one run, with what is needed to repeat it."""

    format: Literal[1] = 1
    version: str = __version__
    command: str = "audit"
    title: str = ""
    seed: int = 0
    inputs: list[InputInfo] = []
    judges: list[JudgeInfo] = []
    findings: list[Finding] = []
    usage: Usage = Usage()
    planned: Usage | None = Field(
        default=None, description="In a dry run, an estimate of what would be sent."
    )
    notes: list[str] = Field(default=[], description="How the input was read and the calls were made.")
    warnings: list[str] = Field(default=[], description="What was odd or left out.")
    stopped: str | None = Field(default=None, description="Why the run ended early, if it did.")
    table: SkipJsonSchema[Table | None] = Field(default=None, exclude=True, repr=False)
    # What `write_rubric` wrote.
    rubric: SkipJsonSchema[InstanceOf[Rubric] | None] = Field(default=None, exclude=True, repr=False)
    # Further files that `save` writes into the folder, by relative name.
    files: SkipJsonSchema[dict[str, str]] = Field(default={}, exclude=True, repr=False)

    @classmethod
    def read(cls, path: str | PathLike[str]) -> "Report":
        """Open a saved report, given its folder or its JSON file. Its `table` is not loaded."""
        file = Path(path) / saving.JSON if Path(path).is_dir() else Path(path)
        envelope = _envelope(file)
        try:
            return cls.model_validate(envelope | {"table": None, "rubric": None, "files": {}})
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(
                f"{file}, {'.'.join(map(str, first['loc']))}: {first['msg']}. "
                "The report is damaged; run the command that made it again."
            ) from error

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write the report in every form, with its table and figures, and return the page's path."""
        return saving.save(self, Path(folder))

    def to_dict(self) -> dict[str, Any]:
        """The published envelope, of plain JSON values only."""
        return self.model_dump(mode="json")

    def to_html(self) -> str:
        """One page that needs no network and no scripts."""
        return html.to_html(self)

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
            for finding in self.findings
        ]
        table = None if self.table is None else self.table.without_text()
        return self.model_copy(update={"findings": findings, "table": table})

    @property
    def in_vain(self) -> bool:
        """Whether the run stopped before its first verdict, and so must not replace an earlier result."""
        return bool(self.stopped) and self.table is not None and not self.table.verdicts["verdict"].count()

    def trips(self, fail_on: str | None) -> bool:
        """Whether a finding is as bad as `fail_on`: `fail`, or `inconclusive`, which includes `fail`."""
        bad = {None: (), "fail": (Status.FAIL,), "inconclusive": (Status.FAIL, Status.INCONCLUSIVE)}[fail_on]
        return any(finding.status in bad for finding in self.findings)

    def __repr__(self) -> str:
        stopped = "; stopped early" if self.stopped else ""
        return f"<voirdire.Report of {self.command}: {outline.status_counts(self.findings) or 'no findings'}{stopped}>"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return html.to_frame(self)


def _bare(example: Example) -> Example:
    return example.model_copy(
        update={"texts": {}, "altered": {}, "rationale": None, "altered_rationale": None}
    )


def _envelope(file: Path) -> dict[str, Any]:
    way_out = f"Give the folder that --out named, or its {saving.JSON}."
    try:
        envelope = json.loads(file.read_bytes())
    except OSError as error:
        raise InputError(f"{file}: cannot be read ({error.strerror or error}). {way_out}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file}: not JSON ({error}). {way_out}") from error
    if not (
        isinstance(envelope, dict) and isinstance(envelope.get("format"), int) and "findings" in envelope
    ):
        raise InputError(f"{file}: not a voirdire report. {way_out}")
    if envelope["format"] > FORMAT:
        raise InputError(
            f"{file}: written in report format {envelope['format']}, and voirdire {__version__} reads "
            f"format {FORMAT}. Upgrade voirdire."
        )
    return envelope
