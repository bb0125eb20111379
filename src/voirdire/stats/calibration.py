"""Whether a stated chance of being right is borne out: the calibration error and the reliability curve."""

from dataclasses import dataclass, replace

import numpy as np

from voirdire.stats.estimate import LEVEL, Estimate, Floats, Ints
from voirdire.stats.resampling import SufficientStats, rate, resample

BINS = 10


def _bins(confidence: Floats) -> Ints:
    """Return each row's bin of equal width. A value on an edge is in the higher one."""
    return np.minimum((confidence * BINS + 1e-9).astype(np.int64), BINS - 1)


def calibration_error(
    confidence: Floats, right: Floats, clusters: Ints, weights: Floats, seed: int
) -> Estimate:
    """Estimate the expected calibration error: the mean gap between confidence and accuracy over the bins.

    Noise alone opens gaps, so the bootstrap's low end would accuse a calibrated judge. The low end here is
    the value less the most that noise moves the bins.
    """
    terms = np.zeros((len(right), BINS + 1))
    terms[np.arange(len(right)), _bins(confidence)], terms[:, BINS] = right - confidence, 1
    usual = np.array([np.average(confidence, weights=weights)])
    pseudo = np.zeros((2, BINS + 1))
    pseudo[:, _bins(usual)[0]], pseudo[:, BINS] = np.array([0, 1]) - usual, 1
    drawn = resample(SufficientStats(terms, pseudo), clusters, weights, seed)
    found = drawn.estimate(lambda totals: np.abs(_gaps(totals)).sum(axis=1))
    noise = np.abs(_gaps(drawn.padded) - _gaps(drawn.totals[None])).sum(axis=1)
    return replace(found, low=max(0.0, (found.value or 0) - float(np.quantile(noise, (1 + LEVEL) / 2))))


def _gaps(totals: Floats) -> Floats:
    return totals[:, :BINS] / totals[:, BINS:]


@dataclass(frozen=True)
class Bin:
    """The mean confidence of one bin's rows, and the share of them that are right."""

    confidence: float
    accuracy: Estimate


def reliability(confidence: Floats, right: Floats, clusters: Ints, weights: Floats, seed: int) -> list[Bin]:
    """Return the bins that have rows, least confident first."""
    index = _bins(confidence)
    return [
        Bin(
            float(np.average(confidence[inside], weights=weights[inside])),
            rate(right[inside], clusters[inside], weights=weights[inside], seed=seed),
        )
        for inside in (index == each for each in np.unique(index))
    ]
