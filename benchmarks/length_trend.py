"""How often `agreement` says that accuracy changes with length or steps, on simulated verdicts.

python benchmarks/length_trend.py [--seeds 100] [--first-seed 0]
"""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.checks.test_agreement_length import runs, trends

JUDGES = {
    "right 80% of the time, 50 items": (lambda *_: 0.8, lambda share: 0.5, 50),
    "right 80% of the time, one label in ten met": (lambda *_: 0.8, lambda share: 0.1, 200),
    "lenient, and long runs fail more": (
        lambda _, label: np.where(label, 0.98, 0.5),
        lambda share: 0.9 - 0.8 * share,
        200,
    ),
    "falls from 95% to 60%": (lambda share, _: 0.95 - 0.35 * share, lambda share: 0.5, 300),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    given = parser.parse_args()
    for name, judge in JUDGES.items():
        seeds = range(given.first_seed, given.first_seed + given.seeds)
        said = sum(bool(trends(runs(seed, *judge)).notes) for seed in seeds)
        print(f"{name}: a sentence in {said} of {given.seeds} runs", flush=True)
