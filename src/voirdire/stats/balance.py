"""Whether a sample looks like the rows that it was drawn from."""

from dataclasses import dataclass

import numpy as np

from voirdire.stats.estimate import Floats, Ints
from voirdire.stats.resampling import cluster_index, t_margin


@dataclass(frozen=True)
class Balance:
    """A feature's weighted mean in the `sample` and its mean in the `whole`, with the error of their gap."""

    sample: float
    whole: float
    error: float
    items: int

    @property
    def gap(self) -> float:
        return abs(self.sample - self.whole)

    def is_off(self, comparisons: int) -> bool:
        """Whether the gap is beyond chance, Bonferroni-corrected for `comparisons`."""
        return bool(self.gap > t_margin(self.error, self.items, comparisons))


def balance(feature: Floats, weight: Floats, item: Ints, stratum: Ints) -> Balance:
    """Compare a sample with the whole on a feature that is known for every row.

    `weight` is 0 outside the sample, and in it one over the chance of being picked, up to a factor for each
    stratum. Every stratum needs a picked row. Rows may have been picked one by one or in whole items.
    """
    (item, items), (stratum, _) = cluster_index(item), cluster_index(stratum)
    size = np.bincount(stratum)
    excess = weight * (size / np.bincount(stratum, weight))[stratum] - 1
    centred = feature - (np.bincount(stratum, feature) / size)[stratum]
    terms = np.bincount(item, excess * centred)
    observed = terms.var() * items**2 / max(items - 1, 1)

    # A small sample that happens to lack a rare value shows no spread, so the whole's spread is a floor.
    def crossed(values: Floats) -> float:
        """The sum of the products of two rows of one item."""
        return float((np.bincount(item, values) ** 2).sum() - values @ values)

    covariance = max(crossed(centred), 0) / max(crossed(np.ones(len(item))), 1)
    spread = (np.bincount(stratum, centred**2) / size)[stratum]
    expected = spread @ excess**2 + covariance * crossed(excess)
    whole, rows = float(feature.mean()), len(feature)
    return Balance(whole + terms.sum() / rows, whole, float(np.sqrt(max(observed, expected))) / rows, items)
