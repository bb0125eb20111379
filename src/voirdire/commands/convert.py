"""`convert`: any format to the table."""

from typing import Any

from voirdire import formats
from voirdire.commands.run import Run
from voirdire.report.report import Report
from voirdire.spelling import option


def convert(run: Run, data: Any) -> Report:
    """Write the table to `out`, and beside it a judge file for each grader that a log holds."""
    out = run.options.out
    assert out is not None
    formats.check_writable(out)
    run.check_output(out)
    table = run.load(data)
    run.add_source(table)
    run.notes += [
        f"Wrote a judge that repeats the log's grader: {option('judge', str(path))}"
        for path in table.save(out)[1:]
    ]
    return run.report(table=table, title=str(out))
