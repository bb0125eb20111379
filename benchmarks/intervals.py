"""How often the nominal 95% intervals hold the truth, on simulated verdicts that are correlated inside items.

Usage: python benchmarks/intervals.py [--seeds 2000] [--only NAME] [--items 30 300]

Each truth is the estimator's point on 400,000 simulated items (100,000 where they have 20 rows, and 30,000
for the shared rubric). The script prints a Markdown table.
"""

import argparse
from functools import partial

import numpy as np
from scipy.special import ndtri

from voirdire.stats import agreement
from voirdire.stats.agreement import auc, placements
from voirdire.stats.regression import r2_held_out
from voirdire.stats.reliability import max_correlation, mean_correlation
from voirdire.stats.resampling import rate, resample
from voirdire.stats.stratified import stratified_balanced_accuracy, stratified_spearman

TRUTH_ITEMS = 400_000
TRUTH_ROWS = 2_000_000


def correlated(rng, items, rows, inside=0.5):
    """Standard normal values, `rows` to an item, with correlation `inside` within an item."""
    shared, own = rng.standard_normal((items, 1)), rng.standard_normal((items, rows))
    return (np.sqrt(inside) * shared + np.sqrt(1 - inside) * own).ravel()


def binary(rng, items, *, rows=5, met=0.6, error=0.1, inside=0.5, lost=0.0):
    """On the share `lost` of the items, the judge is wrong on every row, beside its `error` on the rest."""
    items = min(items, TRUTH_ROWS // rows)
    clusters = np.repeat(np.arange(items), rows)
    labels = correlated(rng, items, rows, inside) < ndtri(met)
    hard = correlated(rng, items, rows, inside)
    if lost:
        hard[(rng.random(items) < lost)[clusters]] = -5
    verdicts = labels ^ (hard < ndtri(error))
    rival = labels ^ (0.6 * hard + 0.8 * correlated(rng, items, rows, inside) < ndtri(error + 0.05))
    categories = rng.integers(4, size=labels.size)
    found = agreement.binary_agreement(
        verdicts, labels, clusters, only=("balanced_accuracy", "accuracy", "kappa", "f1", "leniency")
    )
    return found | {
        "macro_balanced_accuracy": agreement.macro_balanced_accuracy(verdicts, labels, categories, clusters),
        "difference": agreement.paired_difference("balanced_accuracy", verdicts, rival, labels, clusters),
        "rate": rate(verdicts, clusters),
    }


def uneven_rows(rng, items):
    """Item sizes are lognormal, with a median of 3 rows, and those over 20 have four times the errors."""
    items = min(items, TRUTH_ROWS // 10)
    sizes = np.exp(rng.normal(1.2, 1.3, items)).astype(int).clip(1, 200)
    clusters = np.repeat(np.arange(items), sizes)
    quality, hard, noise = (
        np.sqrt(0.3) * rng.standard_normal(items)[clusters]
        + np.sqrt(0.7) * rng.standard_normal(clusters.size)
        for _ in range(3)
    )
    is_large = sizes[clusters] > 20
    labels = quality < ndtri(0.6)
    verdicts = labels ^ (hard < ndtri(np.where(is_large, 0.32, 0.08)))
    return verdicts, labels, clusters, (quality + np.where(is_large, 1.2, 0.5) * noise, quality)


def uneven(rng, items):
    verdicts, labels, clusters, scores = uneven_rows(rng, items)
    categories = rng.integers(4, size=labels.size)
    return agreement.binary_agreement(
        verdicts, labels, clusters, only=("balanced_accuracy", "accuracy", "kappa")
    ) | {
        "macro_balanced_accuracy": agreement.macro_balanced_accuracy(verdicts, labels, categories, clusters),
        "spearman": agreement.agreement("spearman", *scores, clusters),
    }


def criteria(rng, items):
    """Five shared criteria, from mostly unmet to mostly met."""
    clusters, groups = np.repeat(np.arange(items), 5), np.tile(np.arange(5), items)
    quality = correlated(rng, items, 5) + np.linspace(-1.5, 1.5, 5)[groups]
    seen = quality + 0.5 * correlated(rng, items, 5)
    scores, marks = ((3 + each).round().clip(1, 5) for each in (seen, quality))
    return {
        "within_criterion, binary": stratified_balanced_accuracy(seen > 0, quality > 0, groups, clusters),
        "within_criterion, 1-5": stratified_spearman(scores, marks, groups, clusters),
    }


def weighted(rng, items):
    """Rows that look doubtful are labelled four times as often as the rest, and are wrong more often."""
    clusters = np.repeat(np.arange(items), 10)
    labels = correlated(rng, items, 10) < ndtri(0.6)
    hard = correlated(rng, items, 10)
    verdicts = labels ^ (hard < ndtri(0.1))
    chance = np.where(hard + rng.standard_normal(hard.size) < -1, 0.8, 0.2)
    picked = rng.random(hard.size) < chance if items < TRUTH_ITEMS else np.ones(hard.size, bool)
    return agreement.binary_agreement(
        verdicts[picked],
        labels[picked],
        clusters[picked],
        weights=1 / chance[picked] if items < TRUTH_ITEMS else None,
        only=("balanced_accuracy", "accuracy", "kappa"),
    )


def numeric(rng, items, *, rows=5, noise=0.8, whole=True):
    clusters = np.repeat(np.arange(items), rows)
    quality = 3.2 + correlated(rng, items, rows)
    labels, verdicts, rival = (
        (quality + size * correlated(rng, items, rows)).clip(1, 5).round(0 if whole else 6)
        for size in (0, noise, 1.3 * noise)
    )
    return agreement.numeric_agreement(verdicts, labels, clusters, span=4) | {
        "difference": agreement.paired_difference("spearman", verdicts, rival, labels, clusters)
    }


def ranked(rng, items):
    """A fixed classifier's scores against noisy verdicts and labels, as in `leakage`."""
    clusters, ones = np.repeat(np.arange(items), 5), np.ones(items * 5)
    scores, noise = correlated(rng, items, 5), correlated(rng, items, 5)
    verdicts, labels = (
        placements(scores, 1.0 * (pull * scores + noise + 0.3 * rng.standard_normal(scores.size) > 0), ones)
        for pull in (0.8, 0.4)
    )
    return {
        "auc": resample(verdicts, clusters).estimate(auc),
        "excess_auc": agreement.difference(verdicts, labels, auc, clusters, None, 0),
    }


def rubric(rng, items):
    """Three responses an item, on four criteria that are equally correlated, and an overall verdict."""
    items = min(items, 30_000)  # the truth; fitting is slow
    clusters, quality = np.repeat(np.arange(items), 3), correlated(rng, items, 3)
    columns = np.column_stack([(3 + quality + 0.6 * correlated(rng, items, 3)).round() for _ in range(4)])
    overall = columns.mean(axis=1) + 0.6 * correlated(rng, items, 3)
    return {
        "max_correlation": max_correlation(columns, clusters)[0],
        "mean_correlation": mean_correlation(columns, clusters),
        "r2_cv": r2_held_out(columns, overall, clusters).r2,
    }


SCENARIOS = {
    "binary, 10% error": binary,
    "binary, 3% error, 85% met": partial(binary, met=0.85, error=0.03),
    "binary, 30% error": partial(binary, error=0.3, inside=0.8),
    "binary, one row an item": partial(binary, rows=1),
    "binary, weighted labels": weighted,
    "binary, 20 rows, weak clumps": partial(binary, rows=20, inside=0.1),
    "binary, 20 rows, strong clumps": partial(binary, rows=20, inside=0.8),
    "binary, 20 rows, 8% of items all wrong": partial(binary, rows=20, inside=0.1, lost=0.08),
    "binary, 20 rows, 3% of items all wrong": partial(binary, rows=20, inside=0.1, lost=0.03),
    "uneven items": uneven,
    "five lopsided criteria": criteria,
    "1-5, moderate judge": numeric,
    "1-5, poor judge": partial(numeric, noise=3),
    "1-5, one row an item": partial(numeric, rows=1),
    "continuous, close judge": partial(numeric, noise=0.25, whole=False),
    "classifier scores": ranked,
    "shared rubric": rubric,
}


def coverage(scenario, items, seeds, truths):
    """By metric, the share of runs whose interval holds the truth, among those that give an interval."""
    held = {name: [] for name in truths}
    for seed in range(seeds):
        for name, found in scenario(np.random.default_rng([items, seed]), items).items():
            if found.low is not None:
                held[name].append(found.low <= truths[name].value <= found.high)
    return {name: np.mean(hits) for name, hits in held.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2000)
    parser.add_argument("--only", default="", help="run the scenarios whose name holds this text")
    parser.add_argument("--items", type=int, nargs="+", default=[30, 300])
    options = parser.parse_args()
    print(f"| scenario | metric | truth | coverage with {options.items} items |\n|---|---|---|---|")
    for title, scenario in SCENARIOS.items():
        if options.only not in title:
            continue
        truths = scenario(np.random.default_rng(0), TRUTH_ITEMS)
        found = [coverage(scenario, items, options.seeds, truths) for items in options.items]
        for name, truth in truths.items():
            cells = " / ".join(f"{100 * each[name]:.1f}" for each in found)
            print(f"| {title} | `{name}` | {truth.value:.2f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
