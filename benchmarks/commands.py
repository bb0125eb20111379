"""CPU time of a small audit beside importing its libraries, and of `diff` beside an audit.

python benchmarks/commands.py [--runs 3]

Each target is 2.5 times. The two sides run by turns, after one uncounted run. Times are medians.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl
from checks_at_scale import own_rubrics, pairs, shared_rubric
from processes import Meter

IMPORTS = ("-c", "import polars, numpy, pydantic, jinja2, typer, rich")
VOIRDIRE = ("-m", "voirdire")
AUDIT = (*VOIRDIRE, "audit", "old.csv", "--out", "out")
DIFF = (*VOIRDIRE, "diff", "old.csv", "new.csv", "--out", "changes")
REDRAWN = 0.05


def ten_rows() -> pl.DataFrame:
    label = np.arange(10) % 2
    responses = [f"Answer {row}{', and more' * row}." for row in range(10)]
    verdict = label ^ (np.arange(10) == 3)
    columns = {"criterion": "Is clear", "response": responses, "label": label, "verdict": verdict}
    return pl.DataFrame({"item": range(10), **columns})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=3, help="of each `diff`; the quick commands take 5 times")
    runs = parser.parse_args().runs
    print("| work | CPU s | baseline | CPU s | ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder, meter = Path(scratch), Meter(Path(scratch))

        def compare(name: str, work: tuple[str, ...], against: str, base: tuple[str, ...], runs: int) -> None:
            seconds = [(meter.python(*work)[0], meter.python(*base)[0]) for _ in range(runs + 1)][1:]
            ours, theirs = (median(side) for side in zip(*seconds, strict=True))
            print(f"| {name} | {ours:.2f} | {against} | {theirs:.2f} | {ours / theirs:.2f} |", flush=True)

        ten_rows().write_csv(folder / "old.csv")
        compare("`--help`", (*VOIRDIRE, "--help"), "the imports", IMPORTS, 5 * runs)
        compare("an audit of 10 rows", AUDIT, "the imports", IMPORTS, 5 * runs)
        for shape, verdicts in (
            (own_rubrics, 1500),
            (pairs, 3000),
            (shared_rubric, 1500),
            (shared_rubric, 7500),
        ):
            rng = np.random.default_rng(0)
            old = pl.DataFrame(shape(rng, verdicts))
            old.write_csv(folder / "old.csv")
            redrawn = pl.when(pl.Series(rng.random(verdicts) < REDRAWN)).then(pl.col("verdict").shuffle(0))
            old.with_columns(redrawn.otherwise("verdict")).write_csv(folder / "new.csv")
            name = f"`diff`, {shape.__name__.replace('_', ' ')}, {verdicts:,} verdicts"
            compare(name, DIFF, "an audit", AUDIT, runs)


if __name__ == "__main__":
    main()
