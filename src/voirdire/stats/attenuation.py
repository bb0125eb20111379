"""How much of a relation is lost by grading on a coarse scale."""

import numpy as np
import scipy

from voirdire.stats.estimate import Floats


def retained_variance(grades: Floats) -> float:
    """Return the share of a normal quantity's variance that survives being cut into these grades.

    It is 2/π for an even yes or no, less for a lopsided one, and near 1 for a fine scale.
    """
    shares = np.unique(grades.round(9), return_counts=True)[1] / len(grades)
    density = np.exp(-(scipy.special.ndtri(np.cumsum(shares)[:-1]) ** 2) / 2) / np.sqrt(2 * np.pi)
    return float((np.diff(density, prepend=0, append=0) ** 2 / shares).sum())
