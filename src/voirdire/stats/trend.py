"""A straight line through values over time."""

import numpy as np
from numpy.typing import ArrayLike

from voirdire.stats.estimate import Estimate, Floats
from voirdire.stats.resampling import cluster_sums, jackknife


@np.errstate(divide="ignore", invalid="ignore")
def fitted_rise(
    values: Floats, times: Floats, weights: Floats, clusters: ArrayLike, comparisons: int = 1
) -> Estimate:
    """Estimate how far the weighted least-squares line rises from the first time to the last.

    The jackknife over clusters gives the interval, which holds for `comparisons` such rises at once. It
    allows for one more row that is off by 1 at either end, so that it has width where all values are equal.
    """
    if not len(times) or not np.ptp(times):
        return Estimate(None, n=len(times))
    t = (times - times.min()) / np.ptp(times) - 0.5
    terms = np.column_stack([np.ones(len(t)), t, t * t, values, t * values])
    sums = cluster_sums(terms * weights[:, None], clusters)
    # On all clusters, and then without each.
    w, wt, wtt, wy, wty = (sums.sum(axis=0) - np.vstack([np.zeros(5), sums])).T
    scatter = wtt - wt * wt / w
    slopes = np.where(scatter > 1e-9 * w, (wty - wt * wy / w) / scatter, np.nan)
    one_row = 0.5 * (weights @ weights) / w[0] / scatter[0]
    found = jackknife(float(slopes[0]), slopes[1:], len(sums), comparisons, float(one_row))
    return Estimate(found.value, found.low, found.high, len(t), len(sums))
