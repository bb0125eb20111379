"""Reading the two audits, and aligning the cases and judges that they have in common."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl

from voirdire.checks.coverage import NEARLY_ALL
from voirdire.commands.run import Run
from voirdire.errors import InputError
from voirdire.findings import InputInfo, JudgeInfo
from voirdire.formats import load
from voirdire.report import saving
from voirdire.report.report import Report
from voirdire.spelling import option
from voirdire.table import schema
from voirdire.table.scale import Scale
from voirdire.table.schema import was_asked
from voirdire.table.table import Table
from voirdire.table.text import text_hashes

_ENVELOPE = re.compile(rb'\s*\{\s*"format":\s*\d+,\s*"(version|findings)"')


@dataclass(frozen=True)
class AuditSnapshot:
    """One of the two audits: its table, and its report unless only a graded table was given."""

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
        """Whether the audit ran that check. A table with no report counts as having run them all."""
        findings = self.report.findings if self.report else []
        return not findings or any(finding.check == check for finding in findings)

    def judge(self, name: str) -> JudgeInfo:
        known = (judge for judge in (self.report.judges if self.report else []) if judge.name == name)
        return next(known, JudgeInfo(name=name, kind="recorded"))


@dataclass(frozen=True)
class AuditSummary:
    """A report with no table, such as the output of `--json`."""

    name: str
    report: Report

    @property
    def judges(self) -> list[str]:
        return list(dict.fromkeys(finding.judge for finding in self.report.findings if finding.judge))


Audit: TypeAlias = AuditSnapshot | AuditSummary


def read_audit(run: Run, given: Any, name: str) -> Audit:
    """Read one of the two audits. It is called by its path, or by `name` if it is an object in memory.

    The reading options apply to plain data only: a report's table is already under voirdire's own names.
    """
    if isinstance(given, str | PathLike):
        path = Path(given).expanduser()
        name, file = str(path), path / saving.JSON if path.is_dir() else path
        if not _is_report(file):
            return AuditSnapshot(name, run.load(path))
        report = Report.read(file)
    elif isinstance(given, Report):
        report = given
    else:
        try:
            return AuditSnapshot(name, run.load(given))
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
    if report.table is not None:
        # Loaded as its saved file would be, so that a report and its folder give the same findings.
        return AuditSnapshot(name, load(report.table.to_polars()), report)
    if report.folder and (report.folder / saving.TABLE).is_file():
        return AuditSnapshot(name, report.require_table(), report)
    return AuditSummary(name, report)


def audit_folder(given: Any) -> Path | None:
    """Return the folder that an audit was read from, if any."""
    if isinstance(given, str | PathLike):
        path = Path(given).expanduser()
        return path if path.is_dir() else path.parent
    return given.folder if isinstance(given, Report) else None


def _is_report(file: Path) -> bool:
    try:
        with file.open("rb") as opened:
            return file.name == saving.JSON or bool(_ENVELOPE.match(opened.read(100)))
    except OSError:
        return False


_PLAIN_KEY = ("item", "system", "response_id", "criterion_id")


def case_keys(table: Table, other: Table) -> pl.DataFrame:
    """Return each case's key over the columns that both tables have, whichever way round a pair is."""

    def common(column: str) -> pl.Series:
        if table.has(column) and other.has(column):
            return table.cases[column]
        return pl.repeat(None, table.cases.height, dtype=pl.String, eager=True).alias(column)

    frame = pl.DataFrame(
        [
            *table.cases.select("case", "scale"),
            *(common(column) for column in (*_PLAIN_KEY, "system_a", "system_b")),
            *(text_hashes(common(column)) for column in ("prompt", *schema.RESPONSE_TEXTS)),
        ]
    )
    return frame.select(
        "case",
        *_PLAIN_KEY,
        "scale",
        "prompt",
        low=pl.min_horizontal("system_a", "system_b"),
        high=pl.max_horizontal("system_a", "system_b"),
        text=pl.concat_str(
            "response",
            pl.min_horizontal("response_a", "response_b"),
            pl.max_horizontal("response_a", "response_b"),
            ignore_nulls=True,
        ),
        side=pl.when(pl.col("system_a") != pl.col("system_b")).then("system_a").otherwise("response_a"),
    )


def shared_cases(old: Table, new: Table) -> pl.DataFrame:
    """Return a row for each case that both tables have.

    `old` and `new` are its case numbers, and `sign` is -1 where a pair has a and b exchanged. A response
    whose text changed under the same id is another response, so its cases are not shared.
    """
    key = [*_PLAIN_KEY, "low", "high", "scale", "text"]
    before, after = (case_keys(*two).filter(pl.struct(key).is_unique()) for two in ((old, new), (new, old)))
    both = after.join(before, on=key, nulls_equal=True, maintain_order="left", suffix="_old")
    sign = pl.when(pl.col("side").ne_missing(pl.col("side_old"))).then(-1.0).otherwise(1.0)
    return both.select("scale", old="case_old", new="case", sign=sign)


def match_judges(old: Audit, new: Audit) -> list[tuple[str, str]]:
    """Pair the judges by name. Where each audit has one left over, those two are a pair as well."""
    for side in (old, new):
        if not side.judges:
            raise InputError(
                f"{side.name} holds no verdicts to compare. Give a graded table or a report's folder."
            )
    before, after = old.judges, new.judges
    pairs = [(judge, judge) for judge in after if judge in before]
    removed, added = [j for j in before if j not in after], [j for j in after if j not in before]
    if len(removed) == len(added) == 1:
        pairs.append((removed[0], added[0]))
    if not pairs:
        raise InputError(
            f"No judge of {old.name} ({', '.join(before)}) is in {new.name} ({', '.join(after)}). "
            f"Give the judges the same names in both audits, with {option('judge', 'NAME=SPEC')}."
        )
    return pairs


@dataclass(frozen=True, eq=False)
class AlignedAudits:
    """One judge before and after, on one scale: two tables with the same case numbers and labels.

    Each keeps its own way round for a pair; `sign` turns the old values into the new table's terms.
    """

    old: Table
    new: Table
    old_judge: str
    judge: str
    scale: Scale
    sign: pl.Series
    # Whether the shared rows are at least half of each audit, and so can speak for it.
    mostly_shared: bool

    @cached_property
    def before(self) -> pl.DataFrame:
        """The old verdicts in the new table's terms: `case`, `order` and `verdict`, trials averaged."""
        return _oriented(_mean_verdicts(self.old), self.sign, "verdict")

    @cached_property
    def after(self) -> pl.DataFrame:
        return _mean_verdicts(self.new)

    @cached_property
    def left(self) -> pl.Series:
        """The cases that either audit's judge left to a person; none if they are nearly all of them."""
        is_left = schema.is_abstention().any() & pl.col("verdict").is_null().all()
        each = (table.verdicts.filter(is_left.over("case"))["case"] for table in (self.old, self.new))
        cases = pl.concat(each).unique()
        return cases if cases.len() < NEARLY_ALL * self.new.cases.height else cases.clear()

    @cached_property
    def same_verdicts(self) -> bool:
        """Whether the judge gave every verdict as before, on most of the rows."""
        return self.mostly_shared and _same_rows(self.old.verdicts, self.new.verdicts)

    @cached_property
    def identical(self) -> bool:
        """Whether the verdicts on the probes are the same too."""
        return self.same_verdicts and _same_rows(
            self.old.probes, self.new.probes, "probe", "variant", "discarded"
        )


def _same_rows(old: pl.DataFrame, new: pl.DataFrame, *more: str) -> bool:
    by = ["case", "trial", "order", "verdict", *more]
    return old.select(by).sort(by).equals(new.select(by).sort(by))


def _mean_verdicts(table: Table) -> pl.DataFrame:
    return table.verdicts.group_by("case", "order").agg(pl.col("verdict").mean()).sort("case", "order")


def align(old: Table, new: Table, shared: pl.DataFrame, judges: tuple[str, str]) -> Iterator[AlignedAudits]:
    """Yield, for each scale, the shared cases that the judge was asked in both audits."""
    old, new = _asked(old, judges[0]), _asked(new, judges[1])
    asked = shared.filter(
        pl.col("old").is_in(old.verdicts["case"].implode())
        & pl.col("new").is_in(new.verdicts["case"].implode())
    )
    mostly_shared = 2 * asked.height >= max(table.verdicts["case"].n_unique() for table in (old, new))
    for (scale,), part in asked.group_by("scale", maintain_order=True):
        before, after = _select_cases(old, part["old"]), _select_cases(new, part["new"])
        # Both are held to the same labels, the newest, or relabelling would pass for a change of judge.
        kept = _oriented(before.labels, part["sign"]).join(after.labels, on="case", how="anti")
        labels = pl.concat([after.labels.select(*schema.LABELS), kept.select(*schema.LABELS)])
        before, after = replace(before, labels=_oriented(labels, part["sign"])), replace(after, labels=labels)
        yield AlignedAudits(before, after, *judges, Scale.parse(scale), part["sign"], mostly_shared)


def _oriented(rows: pl.DataFrame, sign: pl.Series, column: str = "label") -> pl.DataFrame:
    return rows.with_columns(pl.col(column) * sign.gather(rows["case"]) + 0.0)


def _asked(table: Table, judge: str) -> Table:
    verdicts = table.verdicts.filter(was_asked(), judge=judge)
    return replace(table, verdicts=verdicts, probes=table.probes.filter(judge=judge))


def _select_cases(table: Table, cases: pl.Series) -> Table:
    """Return the table of just those cases, renumbered in that order."""
    numbers = pl.DataFrame({"case": cases}).with_row_index("_number")

    def kept(rows: pl.DataFrame) -> pl.DataFrame:
        found = rows.join(numbers, on="case", maintain_order="left")
        return found.with_columns(case="_number").drop("_number")

    rows = table.cases[cases].with_columns(case=numbers["_number"])
    return Table(rows, kept(table.verdicts), kept(table.labels), kept(table.probes), texts=table.texts)
