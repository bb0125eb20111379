"""CPU time of each check on recorded verdicts, on a simulated table of a million of them.

Usage: python benchmarks/checks_at_scale.py [--verdicts 1000000] [--only SHAPE]

Every verdict has a label, which is the costly case. Loading is not timed.
"""

import argparse
import time

import numpy as np
import polars as pl

from voirdire.checks.adherence import adherence
from voirdire.checks.agreement import agreement
from voirdire.checks.coverage import coverage
from voirdire.checks.criteria import criteria
from voirdire.checks.leakage import leakage
from voirdire.checks.position import position
from voirdire.checks.psychometrics import psychometrics
from voirdire.checks.settings import Settings
from voirdire.table.build import build_table
from voirdire.table.source import Source

CHECKS = (coverage, agreement, leakage, position, adherence, psychometrics, criteria)
SYSTEMS = 10


def sentences(rng, count):
    """Fourteen made-up words each, some far commoner than others."""
    words = np.array(
        ["".join(rng.choice(list("etaoinshrdlucmfwyp"), rng.integers(2, 10))) for _ in range(20_000)]
    )
    return pl.Series([" ".join(row) for row in words[rng.zipf(1.3, (count, 14)) % len(words)]])


def own_rubrics(rng, n):
    """A binary criterion of its own for each item."""
    item, label = np.arange(n) // SYSTEMS, rng.random(n) < 0.6
    return {
        "item": item,
        "system": np.arange(n) % SYSTEMS,
        "criterion": sentences(rng, n // SYSTEMS).gather(item),
        "category": item % 8,
        "response": sentences(rng, 1000).gather(rng.integers(1000, size=n)),
        "label": label.astype(int),
        "verdict": pl.Series((label ^ (rng.random(n) < 0.1)).astype(int)).set(
            pl.Series(rng.random(n) < 0.01), None
        ),
    }


def shared_rubric(rng, n):
    """Four criteria and an overall verdict, on 1-5."""
    response = np.arange(n) // 5
    quality = 3 + rng.standard_normal(n // 5)[response]
    label, verdict = ((quality + rng.standard_normal(n)).round().clip(1, 5).astype(int) for _ in range(2))
    return {
        "item": response // SYSTEMS,
        "system": response % SYSTEMS,
        "criterion": np.tile(["clear", "correct", "complete", "concise", "overall"], n // 5),
        "label": label,
        "verdict": verdict,
    }


def pairs(rng, n):
    """Each system against a baseline, in both orders."""
    pair = np.arange(n) // 2
    label = rng.choice(["a", "b"], n // 2)[pair]
    return {
        "item": pair // SYSTEMS,
        "system_a": np.full(n, "baseline"),
        "system_b": pair % SYSTEMS,
        "order": np.tile(["ab", "ba"], n // 2),
        "label": label,
        "verdict": np.where(rng.random(n) < 0.2, rng.choice(["a", "b", "tie"], n), label),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--verdicts", type=int, default=1_000_000, help="a multiple of 100")
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    print(
        f"| table | {' | '.join(check.__name__ for check in CHECKS)} | all |\n{'|---' * (len(CHECKS) + 2)}|"
    )
    for shape in (own_rubrics, shared_rubric, pairs):
        if options.only not in shape.__name__:
            continue
        frame = pl.DataFrame(shape(np.random.default_rng(0), options.verdicts)).cast(pl.String)
        table, seconds = build_table([Source("simulated", frame)]), []
        for check in CHECKS:
            start = time.process_time()
            check(table, Settings())
            seconds.append(time.process_time() - start)
        cells = " | ".join(f"{spent:.1f}" for spent in (*seconds, sum(seconds)))
        print(f"| {shape.__name__.replace('_', ' ')} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
