"""Finding the features that go with errors, and confirming each on items that it was not found on."""

from dataclasses import dataclass

import numpy as np
import scipy

from voirdire.stats.estimate import Bools, Floats, Ints

# The chance of a false feature that goes to the best candidate of one half, and to the next.
_ALPHA_BY_RANK = (0.008, 0.003)
# A candidate may also stand out among all features on all items, and merely show on the other half.
_ALPHA_OF_ALL, _SHOWS = 0.005, 0.05
_FEWEST_ITEMS = 3
_ALIKE = 0.7


@dataclass(frozen=True)
class Sample:
    """Rows, some of them errors, and their features as a sparse matrix.

    Attributes:
        error: For each row, whether it is an error.
        cluster: Its item, as a number.
        stratum: Rows are compared only within their stratum, a number from 0.
        rows, features: Row `rows[i]` has the feature `features[i]`, a number below `count`.
    """

    error: Bools
    cluster: Ints
    stratum: Ints
    rows: Ints
    features: Ints
    count: int

    def having(self, feature: int) -> Bools:
        return np.bincount(self.rows[self.features == feature], minlength=len(self.error)) > 0

    def alike(self, feature: int) -> Bools:
        """Return for each feature whether it marks nearly the same rows as this one."""
        own = self.having(feature)
        shared = np.bincount(self.features, own[self.rows], self.count)
        either = np.bincount(self.features, minlength=self.count) + own.sum() - shared
        return np.asarray(shared >= _ALIKE * either)


@np.errstate(divide="ignore", invalid="ignore")
def pvalues(sample: Sample, among: Bools) -> Floats:
    """Return for each feature the one-sided p-value that its rows err more than the rest, `among` those rows.

    It is the larger of two, since each is too bold on some small counts: the likelihood ratio's and the
    Cochran-Mantel-Haenszel test's. Both are divided by the feature's design effect, as rows of one item
    err together.
    """
    kept = among[sample.rows]
    rows, features, size = sample.rows[kept], sample.features[kept], sample.count
    if not len(rows):
        return np.ones(size)
    error, stratum = sample.error * among, sample.stratum
    sizes = np.bincount(stratum, among)
    rates = np.nan_to_num(np.bincount(stratum, error) / sizes)
    residual = (error - rates[stratum]) * among
    held = np.bincount(features * len(sizes) + stratum[rows], minlength=size * len(sizes)).reshape(size, -1)
    variance = (held * (sizes - held)) @ (rates * (1 - rates) / np.maximum(sizes - 1, 1))
    score = np.bincount(features, residual[rows], size) / np.sqrt(variance)

    n, wrong, inside = among.sum(), error.sum(), held.sum(axis=1)
    hits = np.bincount(features, error[rows], size)
    ratio = (
        _log_likelihood(hits, inside) + _log_likelihood(wrong - hits, n - inside) - _log_likelihood(wrong, n)
    )
    z = np.minimum(score, np.sqrt(2 * np.maximum(ratio, 0)))

    by_row, _ = _scatter(residual, np.arange(len(residual)), rows, features, inside / n)
    by_item, items = _scatter(residual, sample.cluster, rows, features, inside / n)
    z /= np.sqrt(np.fmax(1, by_item / by_row))
    return np.where((items >= _FEWEST_ITEMS) & (variance > 0), scipy.special.ndtr(-z), 1.0)


def _log_likelihood(hits: Floats | Ints, n: Floats | Ints) -> Floats:
    return np.asarray(
        scipy.special.xlogy(hits, hits) + scipy.special.xlogy(n - hits, n - hits) - scipy.special.xlogy(n, n)
    )


def _scatter(
    residual: Floats, cluster: Ints, rows: Ints, features: Ints, share: Floats
) -> tuple[Floats, Ints]:
    """For each feature, the sum over clusters of their squared part of its score, and how many hold it."""
    totals = np.bincount(cluster, residual)
    pairs, index = np.unique(features * len(totals) + cluster[rows], return_inverse=True)
    feature, own = pairs // len(totals), np.bincount(index, residual[rows])
    terms = own * (own - 2 * share[feature] * totals[pairs % len(totals)])
    squares = np.bincount(feature, terms, len(share)) + share**2 * (totals @ totals)
    return squares.astype(np.float64), np.bincount(feature, minlength=len(share))


def confirmed_features(sample: Sample, first_half: Bools, penalty: Floats, most: int) -> list[int]:
    """Return up to `most` features whose rows err more often, the clearest first.

    Each half of the items proposes its best features, and the other half tests them. The rows of a feature
    that holds are then set aside, so that features which only go along with it are not named too. Where
    errors are random, about 2.5% of searches find something.

    Args:
        first_half: For each row, whether its item is in the first half.
        penalty: Multiplies a feature's p-value when candidates are ranked: about the number of features of
            its kind, so that thousands of words do not crowd out a few columns. Infinity bars a feature.
    """
    found: list[int] = []
    among, allowed = np.ones(len(sample.error), bool), np.isfinite(penalty)
    while len(found) < most and allowed.any():
        whole, *halves = (pvalues(sample, among & part) for part in (among, first_half, ~first_half))
        holding = [
            int(feature)
            for own, other in (halves, halves[::-1])
            for feature, alpha in zip(_ranked(own, penalty), _ALPHA_BY_RANK, strict=False)
            if allowed[feature]
            and own[feature] < _SHOWS
            and (
                other[feature] < alpha
                or (other[feature] < _SHOWS and whole[feature] * allowed.sum() < _ALPHA_OF_ALL)
            )
        ]
        if not holding:
            break
        best = min(holding, key=lambda feature: (whole[feature] * penalty[feature], feature))
        # The penalty favours a stand-in, such as a shape that goes with the word behind the errors.
        sharper = np.where(allowed & sample.alike(best) & (whole < whole[best] / 2), whole, np.inf)
        found.append(int(sharper.argmin()) if np.isfinite(sharper).any() else best)
        among &= ~sample.having(found[-1])
    return found


def _ranked(p: Floats, penalty: Floats) -> Ints:
    return np.argsort(np.where(p < _SHOWS, np.maximum(p, 1e-300) * penalty, np.inf), kind="stable")
