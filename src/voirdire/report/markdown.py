"""A report as a comment on a pull request."""

import re
from collections.abc import Iterator, Sequence

from voirdire.findings import Finding, Intervals, Listing, Status
from voirdire.report import outline, words
from voirdire.report.envelope import Envelope
from voirdire.report.tabular import brief_columns

# GitHub refuses a comment of more than 65,536 characters. Counting bytes is safe however it counts.
MOST_BYTES = 65_000
_ROWS = 15
_STEPS = 6
_LINES = 20
_MARKS = {"fail": "❌ **fail**", "inconclusive": "❔ inconclusive", "pass": "✅ pass", "info": "info"}
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
# GitHub finds mentions, issue numbers, emoji and bare links after it has undone escapes, so only a character
# in between stops them.
_LINKED = re.compile(r"(?<=@)(?=\w)|(?<=#)(?=\d)|(?<=:)(?=[a-z/+])|(?<=www)(?=\.)|(?<=gh-)(?=\d)", re.I)


def to_markdown(report: Envelope) -> str:
    kept, room = [], MOST_BYTES
    for piece in _pieces(report):
        room -= len(piece.encode()) + 1
        if room < 0:
            kept.append("\n_Cut to fit in a comment. The rest is in report.html and report.json._")
            break
        kept.append(piece)
    return "\n".join(kept) + "\n"


def escaped(text: str, most: int = 500) -> str:
    """`text` on one line, such that Markdown shows it as it is."""
    text = _LINKED.sub("\u2060", words.one_line(text, most))
    text = re.sub(r"[\\`*_\[\]|~$#]|^[-+](?=[-+ ]|$)", r"\\\g<0>", text)
    text = re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", text)
    return re.sub("[&<>]", lambda found: _ENTITIES[found[0]], text)


def _pieces(report: Envelope) -> Iterator[str]:
    """The comment, in pieces after any of which it may be cut."""
    yield f"## voirdire {escaped(report.command)}: {escaped(outline.title(report))}\n"
    if report.stopped:
        yield f"> **The run stopped early**, so these findings are partial. {escaped(report.stopped)}\n"
    yield f"**{outline.status_counts(report.findings) or outline.in_place_of_findings(report)}**"
    for group in outline.groups(report):
        yield from _group(report, group)
    steps = outline.next_steps(report.findings)[:_STEPS]
    if steps:
        yield "\n### What to do next\n"
    for index, step in enumerate(steps, 1):
        advice = " ".join(escaped(text) for text in list(step.advice)[:3])
        yield f"{index}. {advice}" + (_fenced(step.command) if step.command else "")
    for name, lines in (("Warnings", report.warnings), ("Notes", report.notes)):
        if lines:
            shown = "\n".join(f"- {escaped(line)}" for line in lines[:_LINES])
            yield f"\n<details><summary>{name} ({len(lines):,})</summary>\n\n{shown}\n\n</details>"
    if report.methods:
        yield f"\n<details><summary>Methods</summary>\n\n{escaped(report.methods, 8000)}\n\n</details>"
    facts = [f"voirdire {escaped(report.version)}", f"seed {report.seed}", words.usage_text(report.usage)]
    yield f"\n<sub>{' · '.join(filter(None, facts))} · intervals are 95%</sub>"


def _group(report: Envelope, group: outline.Group) -> Iterator[str]:
    if group.judge is not None:
        yield f"\n### {escaped(group.judge)}" + (f" ({group.caveat})" if group.caveat else "")
    ran = [finding for finding in group.findings if finding.status != Status.SKIPPED]
    if ran:
        yield "\n" + _row(["Status", "Check", "Value", "Needs", "Finding"]) + "\n" + _row(["---"] * 5)
    for finding in ran:
        yield _finding(group, finding)
    skipped = group.having(Status.SKIPPED)
    if skipped and ran:
        yield f"\nSkipped: {escaped(', '.join(map(group.name_of, skipped)))}."
    else:
        yield from (f"\nSkipped {escaped(group.name_of(f))}: {escaped(f.summary)}" for f in skipped)
    for finding in ran:
        if figure := outline.headline_table(report, finding):
            yield from _table(figure)
        # The cases that got worse are what the reviewer of a change looks at next.
        for listing in finding.figures if report.command == "compare" else ():
            yield from _table(listing) if isinstance(listing, Listing) else ()


def _finding(group: outline.Group, finding: Finding) -> str:
    metric = finding.get()
    value = (
        f"{escaped(words.spaced(metric.name))} {words.metric_text(metric, finding.threshold)}"
        if metric
        else ""
    )
    summary = escaped(f"{finding.summary} {words.more_items_text(finding)}", 700)
    name = escaped(group.name_of(finding))
    return _row([_MARKS[finding.status], name, value, words.requirement(finding), summary])


def _table(figure: Listing | Intervals) -> Iterator[str]:
    columns = brief_columns(figure, _ROWS, most_columns=7)
    shown = f" (showing {_ROWS} of {len(figure.rows):,})" if len(figure.rows) > _ROWS else ""
    yield f"\n**{escaped(figure.title)}**{shown}\n"
    yield _row([escaped(column.name, 60) for column in columns])
    yield _row(["--:" if column.numeric else "---" for column in columns])
    for cells in zip(*(column.cells for column in columns), strict=True):
        yield _row([escaped(cell, 160) for cell in cells])


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _fenced(command: str) -> str:
    command = words.printable(command).replace("\n", "\ufffd")
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", command))])
    return f"\n   {fence}sh\n   {command}\n   {fence}"
