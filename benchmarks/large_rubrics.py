"""Peak memory of `rubric compare` with 10,000 criteria on each side, beside that with 100.

    python benchmarks/large_rubrics.py [--criteria 10000]

The whole command, with the lexical matcher and its report saved. `all at once` is the baseline: the same
command made to hold every pair's similarity at one time. It takes about 2 GB.
"""

import argparse
import csv
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

FEW, TARGET_MB = 100, 600
COMMAND = ["-m", "voirdire"]
ALL_AT_ONCE = [
    "-c",
    "import runpy; from voirdire.commands.rubric import matching; matching._PAIRS_AT_ONCE = 10**12; "
    "runpy.run_module('voirdire', run_name='__main__')",
]

with Path(__file__).with_name("rubric_paraphrases.tsv").open(encoding="utf-8") as source:
    LINES = [text for row in csv.reader(source, delimiter="\t") if len(row) == 4 for text in row[1:]]


def varied(rng: random.Random) -> str:
    return " ".join(rng.sample(LINES, 3))


def alike(rng: random.Random) -> str:
    """Every such criterion matches every other, so no pair can be dropped."""
    return f"{' '.join(LINES[:12])} Step {rng.randrange(10**9)}."


def measured(start: list[str], folder: Path, criterion: Callable[[random.Random], str], size: int) -> str:
    rng, paths = random.Random(0), [folder / "generated.json", folder / "reference.json"]
    for path in paths:
        path.write_text(json.dumps({"criteria": [{"criterion": criterion(rng)} for _ in range(size)]}))
    arguments = [sys.executable, *start, "rubric", "compare", *paths, "--out", folder / "report"]
    child = subprocess.Popen(arguments, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit("voirdire rubric compare failed")
    return f"{usage.ru_utime + usage.ru_stime:.1f} s | {usage.ru_maxrss / 1024:,.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--criteria", type=int, default=10_000)
    many = parser.parse_args().criteria
    print(f"| criteria on each side | CPU | peak memory (target {TARGET_MB} MB) |\n|---|---|---|")
    for name, start, criterion, size in (
        ("varied", COMMAND, varied, FEW),
        ("varied", COMMAND, varied, many),
        ("every pair a match", COMMAND, alike, many),
        ("varied, all at once", ALL_AT_ONCE, varied, many),
    ):
        with tempfile.TemporaryDirectory() as scratch:
            print(f"| {size:,}, {name} | {measured(start, Path(scratch), criterion, size)} |", flush=True)


if __name__ == "__main__":
    main()
