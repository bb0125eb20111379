"""How often `diff --fail-on fail` trips on noise alone, and how often on a real loss.

Three simulated judges grade 150 items of three rollouts twice, with fresh errors each time.
Usage: python benchmarks/diff.py [RUNS]
"""

import sys

import numpy as np
import polars as pl

import voirdire

ITEMS, ROLLOUTS, JUDGES = 150, 3, 3
ERROR, MISSING = 0.10, 0.03


def audit(labels, loss, rng):
    """In this audit the first judge errs on `loss` more of the rows."""
    item, rollout = np.divmod(np.arange(len(labels)), ROLLOUTS)
    frames = []
    for judge in range(JUDGES):
        wrong = rng.random(len(labels)) < ERROR + loss * (judge == 0)
        verdict = pl.Series(labels ^ wrong).set(pl.Series(rng.random(len(labels)) < MISSING), None)
        rows = {
            "item": item,
            "response_id": rollout,
            "judge": str(judge),
            "verdict": verdict,
            "label": labels,
        }
        frames.append(pl.DataFrame(rows))
    return pl.concat(frames)


def trips(loss, seed):
    rng = np.random.default_rng(seed)
    labels = rng.random(ITEMS * ROLLOUTS) < 0.6
    return voirdire.diff(audit(labels, 0, rng), audit(labels, loss, rng), seed=seed).trips("fail")


if __name__ == "__main__":
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    for loss in (0.0, 0.10):
        print(
            f"a loss of {loss:.2f}: trips in {sum(trips(loss, seed) for seed in range(runs))} of {runs} runs",
            flush=True,
        )
