"""CPU time of an audit of 3,000 battles among 300 systems, beside the same among 30.

    python benchmarks/many_systems.py [--repeats 3]

Each figure is the least of the repeats, in a process of its own. `call` is `voirdire.audit` after its
imports, and `command` is the whole of `voirdire audit --out`. Set OPENBLAS_NUM_THREADS=1, or idle threads
count too.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

BATTLES, FEW, MANY, TARGET = 3000, 30, 300, 4


def battles(systems: int, labelled: float = 1 / 3, *, arena: bool = False) -> pl.DataFrame:
    """A battle an item, between two random systems. `arena` adds texts, categories and 3% failed verdicts."""
    rng = np.random.default_rng(0)
    strengths = rng.normal(size=systems)
    a = rng.permutation(BATTLES) % systems
    b = (a + rng.integers(1, systems, BATTLES)) % systems
    won = rng.logistic(size=BATTLES) < strengths[a] - strengths[b]
    judged = won ^ (rng.random(BATTLES) < 0.1)
    rows = pl.DataFrame(
        {
            "item": np.arange(BATTLES),
            "system_a": [f"model-{s}" for s in a],
            "system_b": [f"model-{s}" for s in b],
            "verdict": np.where(judged, "a", "b"),
            "label": np.where(rng.random(BATTLES) < labelled, np.where(won, "a", "b"), ""),
        }
    )
    if not arena:
        return rows
    return rows.with_columns(
        *(
            pl.Series(f"response_{side}", ["word " * n for n in rng.integers(10, 200, BATTLES)])
            for side in "ab"
        ),
        category=pl.Series(rng.choice(["code", "writing"], BATTLES)),
        verdict=pl.when(pl.Series(rng.random(BATTLES) > 0.03)).then("verdict"),
    )


TABLES = {
    "a third labelled": battles,
    # Among 300 systems, a third leaves some with too few labels, so that no score is corrected.
    "nine tenths labelled": lambda systems: battles(systems, 0.9),
    "a third labelled, with texts, categories and failures": lambda systems: battles(systems, arena=True),
}


def call(path: Path) -> float:
    return float(subprocess.check_output([sys.executable, __file__, "--call", path]))


def command(path: Path) -> float:
    arguments = [sys.executable, "-m", "voirdire", "audit", str(path), "--out", str(path.with_suffix(""))]
    child = subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"voirdire audit {path} failed")
    return usage.ru_utime + usage.ru_stime


def timed_call(path: Path) -> float:
    import voirdire

    # A small audit first, which imports all that the checks need.
    voirdire.audit(pl.read_csv(path).head(200))
    start = time.process_time()
    voirdire.audit(path)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--call", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.call:
        print(timed_call(arguments.call))
        return
    print(f"| battles | timed | {FEW} systems | {MANY} systems | ratio (target {TARGET}) |")
    print("|---|---|---|---|---|")
    for name, make in TABLES.items():
        with tempfile.TemporaryDirectory() as scratch:
            paths = [Path(scratch) / f"{systems}.csv" for systems in (FEW, MANY)]
            for path in paths:
                make(int(path.stem)).write_csv(path)
            for timed in (call, command):
                few, many = (min(timed(path) for _ in range(arguments.repeats)) for path in paths)
                print(
                    f"| {name} | {timed.__name__} | {few:.2f} s | {many:.2f} s | {many / few:.1f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
