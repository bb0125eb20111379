"""A report in a screenful."""

from typing import TextIO

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from voirdire.checks.registry import get_check
from voirdire.findings import Finding, Intervals, Listing, Status
from voirdire.report import outline, words
from voirdire.report.envelope import Envelope
from voirdire.report.tabular import brief_columns

_STYLES = {"fail": "bold red", "inconclusive": "bold yellow", "pass": "bold green", "info": "bold blue"}
_WIDEST = 120
_INDENT = 6
_ROWS = 10
# A table this short is shown whole.
_ROWS_IF_ALL = 15
_LINES = 8
# With more findings than this, one that needs no action gets a single line.
_FEW = 8
# With more than this, a judge's passes share a line, but for its agreement with the labels.
_MANY = 16


class _Console(Console):
    def on_broken_pipe(self) -> None:
        # rich would exit with status 1, which here means that --fail-on tripped.
        raise BrokenPipeError


class Terminal:
    """Prints only `Text`, so nothing that a user wrote is taken for markup or a control code."""

    def __init__(self, stream: TextIO) -> None:
        self._console = _Console(file=stream, markup=False, emoji=False, highlight=False)
        self._console.width = min(self._console.width, _WIDEST) if self._console.is_terminal else _WIDEST
        self._said: set[str] = set()
        self._values_at = 0

    def say(self, text: str | Text = "", style: str = "", indent: int = 0, hang: int = 0) -> None:
        """Print wrapped text, with its later lines indented by `hang` more."""
        text = self._text(text, style) if isinstance(text, str) else text
        for index, line in enumerate(text.wrap(self._console, max(20, self._console.width - indent - hang))):
            line.rstrip()
            self._console.print(Text(" " * (indent + hang * (index > 0))) + line, soft_wrap=True)

    def say_whole(self, text: str, style: str = "", indent: int = 0) -> None:
        """Print a command or path with no line breaks of ours, so that it can be copied."""
        whole = self._encodable(words.printable(text).replace("\n", "\ufffd"))
        self._console.print(Text(" " * indent + whole, style), soft_wrap=True)

    def show(self, report: Envelope) -> None:
        self.say(f"voirdire {report.command}: {outline.title(report)}", "bold")
        self._some(report.notes, "", "dim")
        self._some(report.warnings, "Warning: ", "yellow")
        ran = [finding for finding in report.findings if finding.status != Status.SKIPPED]
        self._values_at = min(34, max((len(f.status) + len(f.check) + 5 for f in ran), default=0))
        for group in outline.groups(report):
            self._group(report, group, len(ran) if outline.is_audit(report) else 0)
        self.say()
        self._skipped(report, ran)
        if not report.findings:
            self.say(outline.in_place_of_findings(report), "bold")
        if spent := words.usage_text(report.usage):
            self.say(f"Used {spent}.", "dim")

    def _encodable(self, text: str) -> str:
        encoding = self._console.encoding
        return text.encode(encoding, "replace").decode(encoding)

    def _text(self, text: str, style: str = "", most: int = 700) -> Text:
        return Text(self._encodable(words.one_line(text, most)), style)

    def _some(self, lines: list[str], prefix: str, style: str, indent: int = 0) -> None:
        for line in lines[:_LINES]:
            self.say(prefix + line, style, indent)
        if len(lines) > _LINES:
            self.say(f"{prefix}{len(lines) - _LINES:,} more in the report.", style, indent)

    def _group(self, report: Envelope, group: outline.Group, crowd: int) -> None:
        """One judge's findings, in less detail the larger the `crowd` that must fit on the screen."""
        ran = [finding for finding in group.findings if finding.status != Status.SKIPPED]
        if not ran:
            return
        self.say()
        if group.judge is not None:
            caveat = self._text(f"({group.caveat})" if group.caveat else "", "dim")
            self.say(Text(" ").join([self._text(group.judge, "bold underline"), caveat]))
        folded = [
            f for f in group.having(Status.PASS) if crowd > _MANY and not get_check(f.check).always_shown
        ]
        for finding in ran:
            if not any(finding is one for one in folded):
                self._finding(report, group, finding, in_full=crowd <= _FEW)
            elif finding is folded[-1]:
                names = self._text(", ".join(map(group.name_of, folded)), "bold")
                self.say(Text.assemble(("PASS  ", _STYLES["pass"]), names), hang=_INDENT)

    def _finding(self, report: Envelope, group: outline.Group, finding: Finding, in_full: bool) -> None:
        self._headline(group, finding)
        needs_action = finding.status in (Status.FAIL, Status.INCONCLUSIVE)
        table = outline.headline_table(report, finding)
        # Where there is no room for a table that is the answer, the summary has its gist and its warnings.
        is_answer = outline.is_audit(report) and get_check(finding.check).table_is_answer
        if finding.get() and (in_full or needs_action or table or is_answer or finding.get("weak_criteria")):
            self.say(finding.summary, indent=_INDENT)
        if table:
            self._table(table)
        if len(report.findings) == 1:
            self._some(finding.notes, "", "dim", _INDENT)
        if needs_action or not outline.is_audit(report):
            self._advice(finding)

    def _headline(self, group: outline.Group, finding: Finding) -> None:
        line = Text.assemble(
            (f"{finding.status.upper():<{_INDENT - 2}}  ", _STYLES[finding.status]),
            self._text(group.name_of(finding), "bold"),
        )
        line.pad_right(max(2, self._values_at - line.cell_len))
        if metric := finding.get():
            needs = words.requirement(finding)
            line += self._text(f"{words.spaced(metric.name)} {words.metric_text(metric, finding.threshold)}")
            line += self._text(f", needs {needs}" if needs and finding.good else "", "dim")
        else:
            line += self._text(finding.summary)
        self.say(line, hang=_INDENT)

    def _advice(self, finding: Finding) -> None:
        """Judges often share their advice, which is given once."""
        advice = finding.advice if finding.advice not in self._said else ""
        if text := f"{advice} {words.more_items_text(finding)}".strip():
            self.say(text, "dim", _INDENT)
        command = outline.spelled_step(finding)
        if command and (advice or command not in self._said):
            self.say_whole(f"Try: {command}", "cyan", _INDENT)
        self._said |= {finding.advice, command or ""}

    def _skipped(self, report: Envelope, ran: list[Finding]) -> None:
        """One line for all judges. Only missing labels, or the very thing asked for, are spelled out."""
        idle = outline.without_bearing(report)
        skipped: dict[str, list[Finding]] = {}
        for finding in report.findings:
            if finding.status == Status.SKIPPED and finding.check not in idle:
                skipped.setdefault(finding.check, []).append(finding)
        asked_about = len(skipped) <= 3 and not (ran and outline.is_audit(report))
        names, folded = [], []
        for check, findings in skipped.items():
            name = words.spaced(check)
            if any(finding.check == check for finding in ran):
                name += (
                    f" ({findings[0].judge})" if len(findings) == 1 and findings[0].judge else " (in part)"
                )
            if asked_about or outline.wants_labels(findings[0]):
                self.say(f"Skipped {name}: {findings[0].summary}")
                self._advice(findings[0])
            else:
                names.append(name)
                folded.append(findings[0])
        if names:
            self.say(f"Skipped (the report says why): {', '.join(names)}.", "dim")
        best = max(outline.next_steps(folded), key=lambda step: len(step.findings), default=None)
        if best and best.command and best.command not in self._said:
            self.say_whole(f"To run {len(best.findings)} of them: {best.command}", "cyan", _INDENT)
        if idle:
            self.say(f"No bearing on this data: {', '.join(map(words.spaced, idle))}.", "dim")

    def _table(self, figure: Listing | Intervals) -> None:
        shown = _ROWS if len(figure.rows) > _ROWS_IF_ALL else _ROWS_IF_ALL
        columns = brief_columns(figure, shown, most_columns=max(3, self._console.width // 20))
        table = Table(box=None, pad_edge=False, header_style="dim")
        for column in columns:
            header = self._text(column.name, most=30)
            table.add_column(header, justify="right" if column.numeric else "left", overflow="fold")
        for cells in zip(*(column.cells for column in columns), strict=True):
            table.add_row(*(self._text(cell, most=200) for cell in cells))
        self._console.print(Padding.indent(table, _INDENT))
        if len(figure.rows) > shown:
            self.say(
                f"Showing {_ROWS} of {len(figure.rows):,} rows; the report and --json have all.",
                "dim",
                _INDENT,
            )
