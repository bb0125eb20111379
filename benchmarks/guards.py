"""How often the guards on `agreement` change its status, for simulated judges on 150 items.

Usage: python benchmarks/guards.py [--seeds 100] [--only NAME]

A sound judge should keep the status that its deciding metric gives it, and a useless one should never pass.
"""

import argparse
from collections import Counter
from functools import partial

import numpy as np
import polars as pl

import voirdire
from voirdire.checks.agreement import agreement
from voirdire.checks.settings import Settings

ITEMS = 150
LOPSIDED = (0.94, 0.9, 0.08, 0.05)


def flipped(values, share, rng):
    return values ^ (rng.random(values.size) < share)


def frame(rng, criteria, verdict, label, *, labelled=1.0, own=False):
    item, criterion = np.divmod(np.arange(label.size), criteria)
    names = [f"c{name}" for name in (range(label.size) if own else criterion)]
    label = np.where(rng.random(label.size) < labelled, label, np.nan)
    return pl.DataFrame(
        {"item": item, "criterion": names, "verdict": 1.0 * verdict, "label": label}
    ).fill_nan(None)


def binary(rng, rates=LOPSIDED, *, error=0.03, noise=0.0, reads=1.0, nulls=(0, 0), **layout):
    """The judge reads the share `reads` of the rows, and gives the usual answer to the rest.

    `noise` is the share of wrong labels, and `nulls` the share of nulls among the unmet and the met.
    """
    rate = np.tile(rates, ITEMS)
    truth = rng.random(rate.size) < rate
    verdict = flipped(np.where(rng.random(rate.size) < reads, truth, rate > 0.5), error, rng)
    verdict = np.where(rng.random(rate.size) < np.where(truth, nulls[1], nulls[0]), np.nan, verdict)
    return frame(rng, len(rates), verdict, flipped(truth, noise, rng), **layout)


def scores(rng, means=(2, 2.5, 4, 4.5), *, error=0.5, noise=0.0, reads=True, shift=0.0, squeeze=1.0):
    mean = np.tile(means, ITEMS)
    truth, guess = mean + 0.8 * rng.standard_normal((2, mean.size))
    seen = 3 + squeeze * ((truth if reads else (guess + mean) / 2) - 3) + shift
    verdict, label = (
        (each + size * rng.standard_normal(mean.size)).round().clip(1, 5)
        for each, size in ((seen, error), (truth, noise))
    )
    return frame(rng, len(means), verdict, label).with_columns(scale=pl.lit("1-5"))


def pairs(rng, a_wins, *, error=0.03, reads=True):
    truth = rng.random(ITEMS) < a_wins
    verdict, label = (np.where(each, "a", "b") for each in (flipped(truth | (not reads), error, rng), truth))
    return pl.DataFrame(
        {"item": range(ITEMS), "system_a": "x", "system_b": "y", "verdict": verdict, "label": label}
    )


SOUND = {
    "lopsided criteria": binary,
    "lopsided criteria, 10% errors": partial(binary, error=0.1),
    "lopsided criteria, 5% wrong labels": partial(binary, noise=0.05),
    "lopsided criteria, 10% wrong labels": partial(binary, noise=0.1),
    "criteria met by 2% and 98%": partial(binary, rates=(0.02, 0.98) * 2),
    "the same, 10% wrong labels": partial(binary, rates=(0.02, 0.98) * 2, noise=0.1),
    "30 criteria, 3% of rows labelled": partial(binary, rates=np.linspace(0.05, 0.95, 30), labelled=0.03),
    "a rare class, 3% nulls at random": partial(binary, rates=(0.95,) * 3, nulls=(0.03, 0.03)),
    "criteria of each item's own": partial(binary, own=True),
    "1-5, criteria at different levels": scores,
    "1-5, noisy labels, a little lenient": partial(scores, noise=0.7, shift=0.4),
    "pairs, a wins 85%": partial(pairs, a_wins=0.85),
    "pairs, a wins 85%, 10% errors": partial(pairs, a_wins=0.85, error=0.1),
}
USELESS = {
    "one answer for each criterion": partial(binary, reads=0, error=0),
    "the same, with 3% slips": partial(binary, reads=0),
    "the same, on 30 criteria with 3% labelled": partial(
        binary, rates=(0.1, 0.9) * 15, reads=0, error=0, labelled=0.03
    ),
    "silent on half of a rare class": partial(binary, rates=(0.93,) * 4, nulls=(0.5, 0)),
    "1-5, knows only the criteria's levels": partial(scores, reads=False, error=0),
    "1-5, a point too high": partial(scores, means=(2, 2.5, 3), shift=1),
    "pairs, always a, which wins 90%": partial(pairs, a_wins=0.9, error=0, reads=False),
}


def audited(setup, seed):
    """Return the status that the deciding metric alone would give, and the real one."""
    (finding,) = agreement(voirdire.load(setup(np.random.default_rng(seed))), Settings(seed=seed))
    metric, threshold = finding.get(), finding.threshold
    alone = "pass" if metric.low >= threshold else "fail" if metric.high < threshold else "inconclusive"
    return alone, str(finding.status)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--only", default="", help="run the set-ups whose name holds this text")
    options = parser.parse_args()
    print(
        "| judge | set-up | passes without guards | pass | inconclusive | fail |\n|---|---|---|---|---|---|"
    )
    for kind, setups in (("sound", SOUND), ("useless", USELESS)):
        for name, setup in setups.items():
            if options.only in name:
                runs = [audited(setup, seed) for seed in range(options.seeds)]
                alone, real = map(Counter, zip(*runs, strict=True))
                counts = " | ".join(str(real[status]) for status in ("pass", "inconclusive", "fail"))
                print(f"| {kind} | {name} | {alone['pass']} | {counts} |", flush=True)


if __name__ == "__main__":
    main()
