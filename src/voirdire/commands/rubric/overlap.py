"""Recall, precision and F1 of a matching, with intervals."""

from collections.abc import Sequence

import numpy as np

from voirdire.commands.rubric.matching import Matching
from voirdire.stats.estimate import Estimate, Floats, from_draws
from voirdire.stats.resampling import DRAWS, cluster_sums, draw_totals


def rates(cells: Floats) -> dict[str, Floats]:
    """From rows of four counts: the reference's matched and missed, the generated matched and invented."""
    recall, precision = cells[:, 0] / cells[:, :2].sum(axis=1), cells[:, 2] / cells[:, 2:].sum(axis=1)
    both = recall + precision
    f1 = 2 * recall * precision / np.where(both > 0, both, 1)
    return {"recall": recall, "precision": precision, "hallucination": 1 - precision, "f1": f1}


def counts(matchings: Sequence[Matching], cut: float | None = None) -> Floats:
    """The four counts of each item, at the matching's own cut or another."""
    rows = []
    for each in matchings:
        least = each.cut if cut is None else cut
        found, kept = each.reference_score >= least, each.generated_score >= least
        rows.append([found.sum(), (~found).sum(), kept.sum(), (~kept).sum()])
    return np.array(rows, dtype=np.float64)


def _by_criterion(only: Matching) -> Floats:
    """With one item, criteria are resampled. A matched one goes with its nearest in the reference."""
    found, kept = only.reference_score >= only.cut, only.generated_score >= only.cut
    cells = np.eye(4)[np.concatenate([np.where(found, 0, 1), np.where(kept, 2, 3)])]
    own = np.arange(len(found) + len(kept))
    clusters = np.concatenate([own[: len(found)], np.where(kept, only.generated_nearest, own[len(found) :])])
    return cluster_sums(cells, clusters)


def overlap(matchings: Sequence[Matching], seed: int = 0) -> dict[str, Estimate]:
    """The rates over all criteria of all items."""
    sums = _by_criterion(matchings[0]) if len(matchings) == 1 else counts(matchings)
    totals, rng = sums.sum(axis=0), np.random.default_rng(seed)
    sizes = totals.reshape(2, 2).sum(axis=1)
    # One pseudo-item that matches wholly and one that matches nothing keep the interval from closing up.
    pseudo = np.tile(rng.standard_gamma(0.5, (DRAWS, 2)), 2) * np.repeat(np.maximum(1, sizes / len(sums)), 2)
    points, draws = rates(totals[None]), rates(draw_totals(sums, rng) + pseudo)
    rows = {"recall": sizes[0], "precision": sizes[1], "hallucination": sizes[1], "f1": sizes.sum()}
    return {
        name: from_draws(float(points[name][0]), draws[name], int(rows[name]), len(matchings))
        for name in points
    }
