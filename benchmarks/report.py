"""What a report's cases cost: the time and memory of saving them, and the size of the page.

    python benchmarks/report.py [VERDICTS] [FOLDER]

The table is simulated: four judges that are each wrong on a tenth of the cases, five criteria for each
response, responses of about 1,000 characters and reasons of about 100.
"""

import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from voirdire import formats
from voirdire.checks.agreement.metrics import GRADED, against_labels, confusion_matrix
from voirdire.findings import Finding, Metric, Status
from voirdire.report.report import Report
from voirdire.table import schema
from voirdire.table.scale import BINARY
from voirdire.table.table import Table

JUDGES = ("one", "two", "three", "four")


def simulated(verdicts: int) -> Table:
    rng = np.random.default_rng(0)
    count = verdicts // len(JUDGES)
    words = ["".join(rng.choice(list("etaoinshrdlucmfw"), rng.integers(2, 9))) for _ in range(3000)]
    sentences = pl.Series([" ".join(words[n] for n in row) for row in rng.integers(3000, size=(20_000, 16))])

    def texts(rows: int, length: int) -> pl.Series:
        parts = {str(n): sentences.gather(rng.integers(len(sentences), size=rows)) for n in range(length)}
        return pl.DataFrame(parts).select(pl.concat_str(pl.all(), separator=".\n- ")).to_series()

    case = pl.col("case")
    numbers = pl.DataFrame().select(case=pl.int_range(count, dtype=pl.UInt32))
    cases = numbers.with_columns(
        item=case // 5,
        response_id=case // 5,
        criterion_id=case % 5,
        criterion=pl.format("Meets need {}.", case % 5),
        response=texts(count // 5 + 1, 10).gather(numbers["case"] // 5),
        scale=pl.lit("binary"),
        weight=1,
    )
    truth = rng.random(count) < 0.5
    graded = [
        numbers.with_columns(
            judge=pl.lit(judge),
            trial=0,
            verdict=pl.Series(truth ^ (rng.random(count) < 0.1)),
            rationale=texts(count, 1),
        )
        for judge in JUDGES
    ]
    return Table(
        schema.conform(cases, schema.CASES),
        schema.conform(pl.concat(graded), schema.VERDICTS),
        schema.conform(numbers.with_columns(label=pl.Series(truth)), schema.LABELS),
    )


def agreement(table: Table, judge: str) -> Finding:
    """A finding with what makes its cases cost most: a matrix, and slices by length."""
    matrix = confusion_matrix(against_labels(table.graded(judge).select(GRADED), BINARY), BINARY)
    about = {"check": "agreement", "judge": judge, "scale": "binary", "summary": "Simulated."}
    sliced = Metric(name="accuracy", value=None, where={"length": "long"})
    return Finding(**about, status=Status.INFO, figures=[matrix], metrics=[sliced])


def measure(name: str, step: Callable[[], object]) -> None:
    start = time.process_time()
    step()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{name}: {time.process_time() - start:.1f} s of CPU, peak memory so far {peak:.2f} GB", flush=True)


def main(verdicts: int, folder: Path) -> None:
    table = simulated(verdicts)
    report = Report(table=table, findings=[agreement(table, judge) for judge in JUDGES])
    measure("the table alone", lambda: formats.write_table(table, folder / "table.parquet"))
    measure("the whole report", lambda: report.save(folder))
    for name in ("report.html", "disagreements.csv"):
        print(f"{name}: {(folder / name).stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000, Path(sys.argv[2] if sys.argv[2:] else scratch))
