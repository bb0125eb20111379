"""Scores against binary labels: the AUC, and the cut-off from which a score is best read as "met".

Labels run from 0 (unmet) to 1 (met), and a score meets a cut-off when it is at least as large.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from voirdire.stats import agreement
from voirdire.stats.estimate import Estimate, Floats, Ints
from voirdire.stats.resampling import cluster_index, resample, row_weights

FOLDS = 10
_REFITS = 201
_MOST_CANDIDATES = 400


@dataclass(frozen=True)
class CutoffFit:
    """A cut-off that was fitted to all labels, and how well fitting one does on items that it has not seen.

    Attributes:
        cutoff: The cut-off to use.
        held_out: Each row's verdict, 1 or 0, under the cut-off fitted to the other folds' items.
        metrics: Those of `binary_agreement`, on `held_out`.
    """

    cutoff: float
    held_out: Floats
    metrics: dict[str, Estimate]


def _arrays(scores: ArrayLike, labels: ArrayLike, weights: ArrayLike | None) -> tuple[Floats, Floats, Floats]:
    score = np.asarray(scores, dtype=np.float64)
    return score, np.asarray(labels, dtype=np.float64), row_weights(weights, len(score))


def auc(
    scores: ArrayLike,
    labels: ArrayLike,
    clusters: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    seed: int = 0,
) -> Estimate:
    """Estimate the chance that a met row outscores an unmet one. It is undefined without both."""
    score, label, weight = _arrays(scores, labels, weights)
    if not label.any() or label.min() == 1:
        return Estimate(None, n=len(label))
    terms = agreement.placements(score, label, weight)
    return resample(terms, clusters, weight, seed).estimate(agreement.auc)


def recalls(
    scores: ArrayLike, labels: ArrayLike, cutoffs: ArrayLike, *, weights: ArrayLike | None = None
) -> tuple[Floats, Floats]:
    """Return the recall of the met rows and that of the unmet rows, at each of the rising `cutoffs`."""
    score, label, weight = _arrays(scores, labels, weights)
    reached = np.searchsorted(np.asarray(cutoffs), score, side="right")
    met, unmet = (
        np.bincount(reached, each, np.size(cutoffs) + 1).cumsum()[:-1] / each.sum()
        for each in (label * weight, (1 - label) * weight)
    )
    return 1 - met, unmet


def fit_cutoff(scores: ArrayLike, labels: ArrayLike, *, weights: ArrayLike | None = None) -> float | None:
    """Return the cut-off for the best balanced accuracy; None without both labels and two distinct scores.

    The very best cut-off of a small sample follows single rows. This is the median of the best ones over
    bootstrap refits, which still parts the classes wherever they can be parted.
    """
    score, label, weight = _arrays(scores, labels, weights)
    values = np.unique(score)
    if len(values) < 2 or not label.any() or label.min() == 1:
        return None
    candidates = np.arange(1, len(values))
    if len(candidates) > _MOST_CANDIDATES:
        best = np.add(*recalls(score, label, values[1:], weights=weight)).argmax()
        spaced = np.linspace(0, len(candidates) - 1, _MOST_CANDIDATES).astype(np.int64)
        candidates = candidates[np.union1d(spaced, [best])]
    band = np.searchsorted(values[candidates], score, side="right")
    rng = np.random.default_rng(0)
    met_below, unmet_below = (
        _drawn_shares(band, each, len(candidates) + 1, rng) for each in (label * weight, (1 - label) * weight)
    )
    chosen = candidates[int(np.median((unmet_below - met_below).argmax(axis=1)))]
    return _between(float(values[chosen - 1]), float(values[chosen]), whole=bool((values % 1 == 0).all()))


def _drawn_shares(band: Ints, weight: Floats, bands: int, rng: np.random.Generator) -> Floats:
    """Draw the share of the weight that lies below each boundary between bands (refits × boundaries)."""
    total, squares = np.bincount(band, weight, bands), np.bincount(band, weight**2, bands)
    scale = np.divide(squares, total, out=np.ones(bands), where=total > 0)
    below = (rng.standard_gamma(total / scale, (_REFITS, bands)) * scale).cumsum(axis=1)
    return np.asarray(below[:, :-1] / below[:, -1:])


def _between(low: float, high: float, whole: bool) -> float:
    """Return a number that is short to type, above `low`, at most `high`, and near their middle."""
    middle = (low + high) / 2
    if whole:
        return float(np.ceil(middle))
    rounded = (round(middle, digits) for digits in range(1, 300))
    return next((each for each in rounded if abs(each - middle) < (high - low) / 4), high)


def cross_validated_cutoff(
    scores: ArrayLike,
    labels: ArrayLike,
    clusters: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    seed: int = 0,
) -> CutoffFit | None:
    """Fit a cut-off, and measure it with whole items held out. None where some fold leaves nothing to fit."""
    score, label, weight = _arrays(scores, labels, weights)
    cutoff = fit_cutoff(score, label, weights=weight)
    if cutoff is None:
        return None
    fold = folds(label, clusters, seed)
    held_out = np.empty(len(score))
    for each in np.unique(fold):
        rest = fold != each
        fitted = fit_cutoff(score[rest], label[rest], weights=weight[rest])
        if fitted is None:
            return None
        held_out[~rest] = score[~rest] >= fitted
    metrics = agreement.binary_agreement(held_out, label, clusters, weights=weight, seed=seed)
    return CutoffFit(cutoff, held_out, metrics)


def folds(label: Floats, clusters: ArrayLike, seed: int) -> Ints:
    """Return each row's fold. Items are dealt in the order of their met rates, to spread a rare class."""
    index, count = cluster_index(clusters)
    met_rate = np.bincount(index, label) / np.bincount(index)
    order = np.lexsort((np.random.default_rng(seed).random(count), met_rate))
    return np.asarray(order.argsort()[index] % FOLDS)
