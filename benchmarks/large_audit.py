"""CPU time and peak memory of a whole `voirdire audit` of simulated recorded verdicts.

    mkdir old && git archive 0b1212e src | tar -x -C old    # 0.1.0
    python benchmarks/large_audit.py --baseline old/src [--verdicts 1000000]

The target for a million verdicts is half of 0.1.0's time, in 1 GB.
"""

import argparse
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from processes import Meter

LONG_RESPONSE = 20_000
CRITERIA = 10


def write_own_rubrics(path: Path, verdicts: int) -> None:
    """Ten systems, and for each item a criterion of its own; every verdict has a label."""
    import numpy as np
    import polars as pl
    from checks_at_scale import own_rubrics

    pl.DataFrame(own_rubrics(np.random.default_rng(0), verdicts)).write_csv(path)


def write_long_responses(path: Path, verdicts: int) -> None:
    """Long responses with ten criteria each, so that the file repeats each text ten times."""
    import polars as pl

    row = pl.int_range(verdicts)
    text = (row // CRITERIA).cast(pl.String) + "word " * (LONG_RESPONSE // 5)
    verdict = (row.hash() % 2).cast(pl.Int8)
    pl.select(item=row // CRITERIA, criterion=row % CRITERIA, response=text, verdict=verdict).write_parquet(
        path
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--verdicts", type=int, default=1_000_000)
    parser.add_argument("--baseline", type=Path, help="the `src` folder of another version")
    options = parser.parse_args()
    versions = {"this": None} | ({"baseline": options.baseline} if options.baseline else {})
    print("| table | verdicts | version | CPU s | over the baseline | peak MB | HTML MB |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        folder, meter = Path(scratch), Meter(Path(scratch))

        def audit(name: str, source: Path | None) -> tuple[float, float, float]:
            seconds, peak = meter.voirdire("audit", name, "--out", "out", source=source)
            return seconds, peak, (folder / "out" / "report.html").stat().st_size / 2**20

        def write_apart(write: Callable[[Path, int], None], name: str, count: int) -> None:
            # In a process of its own: a child's peak memory starts from that of its parent.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                pool.submit(write, folder / name, count).result()

        write_apart(write_own_rubrics, "warm_up.csv", 1000)
        for source in versions.values():
            audit("warm_up.csv", source)
        for write, name, count in (
            (write_own_rubrics, "own_rubrics.csv", options.verdicts // 10),
            (write_own_rubrics, "own_rubrics.csv", options.verdicts),
            (write_long_responses, "long_responses.parquet", options.verdicts // 10),
        ):
            write_apart(write, name, count)
            found = {version: audit(name, source) for version, source in versions.items()}
            for version, (seconds, peak, html) in found.items():
                ratio = f"{seconds / found['baseline'][0]:.2f}" if options.baseline else ""
                cells = f"{seconds:.1f} | {ratio} | {peak:,.0f} | {html:.2f}"
                print(f"| {name} | {count:,} | {version} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
