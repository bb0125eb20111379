"""Any format to the table."""

from collections.abc import Sequence
from pathlib import Path

from voirdire import formats
from voirdire.report.report import Report
from voirdire.table.source import ReadOptions


def convert(paths: Sequence[Path], out: Path, options: ReadOptions) -> tuple[Report, dict[str, int]]:
    """Write the table to `out`, and beside it a judge file for each grader that a log holds.

    Returns a report with no findings, and how many rows, items, verdicts and labels were written.
    """
    formats.check_writable(out, [*paths, *options.labels, options.rubric])
    table = formats.load(paths, options)
    rows = table.to_polars()
    formats.write_table(rows, out)
    written = formats.write_graders(table, out.parent)
    counts = {
        "rows": rows.height,
        "items": table.cases["item"].n_unique(),
        "verdicts": table.verdicts.height,
        "labels": table.labels.height,
    }
    report = Report(
        command="convert",
        title=str(out),
        inputs=list(table.inputs),
        notes=[*table.notes, *(f"Wrote a judge that repeats the log's grader: --judge {p}" for p in written)],
        warnings=list(table.warnings),
    )
    return report, counts
