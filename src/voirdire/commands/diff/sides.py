"""One of the two things compared: a saved report with its table, or either of them alone."""

import re
from dataclasses import dataclass
from pathlib import Path

from voirdire.findings import InputInfo, JudgeInfo
from voirdire.formats import load
from voirdire.options import ReadOptions
from voirdire.report import saving
from voirdire.report.report import Report
from voirdire.table.table import Table

_ENVELOPE = re.compile(rb'\s*\{\s*"format":\s*\d+,\s*"(version|findings)"')


@dataclass(frozen=True)
class Side:
    name: str
    table: Table
    report: Report | None = None

    @property
    def judges(self) -> list[str]:
        return self.table.judges

    @property
    def inputs(self) -> list[InputInfo]:
        return list(self.report.inputs if self.report else self.table.inputs)

    def ran(self, check: str) -> bool:
        """False for a check that the audit left out, as with `--only`."""
        findings = self.report.findings if self.report else []
        return not findings or any(finding.check == check for finding in findings)

    def judge(self, name: str) -> JudgeInfo:
        known = (judge for judge in (self.report.judges if self.report else []) if judge.name == name)
        return next(known, JudgeInfo(name=name, kind="recorded"))


@dataclass(frozen=True)
class Summary:
    """A report with no table, such as the output of `--json`."""

    name: str
    report: Report

    @property
    def judges(self) -> list[str]:
        return list(dict.fromkeys(finding.judge for finding in self.report.findings if finding.judge))


def read_side(path: Path, options: ReadOptions) -> Side | Summary:
    """`options` apply to a plain table. A report's table is already under voirdire's own names."""
    file = path / saving.JSON if path.is_dir() else path
    if not _is_report(file):
        return Side(str(path), load(path, options))
    report, table = Report.read(file), file.with_name(saving.TABLE)
    # A report saved under another name may lie beside the table of some other run.
    if not table.is_file() or file.name != saving.JSON:
        return Summary(str(path), report)
    return Side(str(path), load(table), report)


def _is_report(file: Path) -> bool:
    try:
        with file.open("rb") as opened:
            return file.name == saving.JSON or bool(_ENVELOPE.match(opened.read(100)))
    except OSError:
        return False
