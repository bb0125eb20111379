"""Regressions with the item as the unit of error: R², the weight of each column, and length control."""

from dataclasses import dataclass, replace

import numpy as np
import scipy
from numpy.typing import ArrayLike

from voirdire.stats.estimate import Estimate, Floats, Ints, percentile_interval
from voirdire.stats.ranking import win_probabilities
from voirdire.stats.resampling import (
    SufficientStats,
    bootstrap_totals,
    bootstrap_with_prior,
    cluster_index,
    cluster_sums,
    random_groups,
    resample,
    t_margin,
)

# Past this many columns, their squares and products outnumber what any data set can fit.
MOST_QUADRATIC = 20
_FOLDS = 5
# On few rows, a split that holds out all the extreme cases can halve R², so the median of several counts.
_SPLITS = 7
_ROWS_FOR_ONE_SPLIT = 1000
_PENALTIES = np.logspace(-3, 4, 15)


@dataclass(frozen=True)
class HeldOutFit:
    """A cross-validated R², and each row's prediction from a model that did not see its cluster."""

    r2: Estimate
    predictions: Floats


def quadratic(columns: Floats) -> Floats:
    """The columns, with all of their squares and products."""
    first, second = np.triu_indices(columns.shape[1])
    return np.hstack([columns, columns[:, first] * columns[:, second]])


def r2_in_sample(columns: Floats, target: Floats) -> float | None:
    """R² of least squares with an intercept. None where the fit has a parameter for every row."""
    residuals, rank = _residuals(columns, target)
    if rank + 1 >= len(target) or np.ptp(target) == 0:
        return None
    return max(0.0, float(1 - np.mean(residuals**2) / target.var()))


def _residuals(columns: Floats, target: Floats) -> tuple[Floats, int]:
    """The errors of least squares with an intercept, and the number of slopes that it fitted."""
    centred, goal = columns - columns.mean(axis=0), target - target.mean()
    slopes, _, rank, _ = np.linalg.lstsq(centred, goal)
    return goal - centred @ slopes, int(rank)


def r2_held_out(columns: Floats, target: Floats, clusters: ArrayLike, seed: int = 0) -> HeldOutFit:
    """The better of ridge on linear and on quadratic terms, each row predicted without its cluster."""
    index, items = cluster_index(clusters)
    rng = np.random.default_rng(seed)
    count = _SPLITS if len(target) < _ROWS_FOR_ONE_SPLIT else 1
    splits = [random_groups(index, items, _FOLDS, rng) for _ in range(count)]
    designs = [columns, quadratic(columns)] if columns.shape[1] <= MOST_QUADRATIC else [columns]

    def error(fit: Floats) -> float:
        return float(np.sum((target - fit) ** 2))

    fits = (sorted((_ridge(design, target, fold) for fold in splits), key=error) for design in designs)
    predictions = min((ranked[count // 2] for ranked in fits), key=error)
    held_out = _explained(target, (target - predictions) ** 2, index, seed)
    # A model learnt from few rows explains less than the columns could, so the upper end allows for that.
    fitted = _explained(target, _residuals(columns, target)[0] ** 2, index, seed)
    if held_out.high is not None and fitted.high is not None:
        held_out = replace(held_out, high=max(held_out.high, fitted.high))
    return HeldOutFit(held_out, predictions)


def _explained(target: Floats, squared_errors: Floats, clusters: ArrayLike, seed: int) -> Estimate:
    """Estimate R² from the squared errors of a fit, which is held fixed."""
    goal, spread = target - target.mean(), target.std()
    rows = np.array([np.ones_like(goal), goal, goal**2, squared_errors]).T
    # One pseudo-cluster on either side of the mean, of which the columns explain nothing.
    pseudo = np.array([[1, side * spread, spread**2, spread**2] for side in (-1, 1)])
    return resample(SufficientStats(rows, pseudo), clusters, seed=seed).estimate(_r2)


def _r2(totals: Floats) -> Floats:
    return np.asarray(1 - totals[:, 3] / (totals[:, 2] - totals[:, 1] ** 2 / totals[:, 0]))


def _ridge(design: Floats, target: Floats, fold: ArrayLike) -> Floats:
    predictions = np.empty_like(target)
    for held in np.unique(fold):
        test = fold == held
        spread = design[~test].std(axis=0)
        scaled = design / np.where(spread > 1e-9, spread, np.inf)
        if not scaled.any() or np.ptp(target[~test]) == 0:
            predictions[test] = target[~test].mean()
        else:
            predictions[test] = ridge_predictions(scaled[~test], target[~test], scaled[test])
    return predictions


def ridge_predictions(columns: Floats, target: Floats, new: Floats) -> Floats:
    """Predict the `new` rows by ridge with an intercept, at the penalty with the least leave-one-out error.

    It gives what scikit-learn's `RidgeCV` does, whose checks on each call cost more than a small fit.
    """
    centre, level = columns.mean(axis=0), target.mean()
    centred, goal = columns - centre, target - level
    if len(goal) > 2 * columns.shape[1]:
        variances, axes = np.linalg.eigh(centred.T @ centred)
    else:
        _, lengths, directions = np.linalg.svd(centred, full_matrices=False)
        variances, axes = lengths**2, directions.T
    rotated = centred @ axes
    # Along these axes, all penalties are tried at once: a column for each.
    inverse = 1 / np.add.outer(variances.clip(min=0), _PENALTIES)
    slopes = inverse * (goal @ rotated)[:, None]
    leverage = rotated**2 @ inverse + 1 / len(goal)
    left_out = (goal[:, None] - rotated @ slopes) / (1 - leverage)
    best = np.argmin((left_out**2).sum(axis=0))
    return np.asarray(level + (new - centre) @ (axes @ slopes[:, best]))


def weight_shares(columns: Floats, target: Floats, clusters: ArrayLike, seed: int = 0) -> list[Estimate]:
    """Each column's least-squares slope over the sum of the slopes' sizes.

    It is None for a column that is constant or a combination of others, whose slope the data cannot give.
    """
    centred, goal = columns - columns.mean(axis=0), target - target.mean()
    inverse = np.linalg.pinv(centred, rtol=1e-9)
    slopes = inverse @ goal
    leverage = np.einsum("ij,ji->i", centred, inverse) + 1 / len(goal)
    residuals = (goal - centred @ slopes) / np.maximum(1 - leverage, 1 / len(goal))
    influences = cluster_sums(inverse.T * residuals[:, None], clusters)
    draws = slopes + bootstrap_totals(influences - influences.mean(axis=0), np.random.default_rng(seed))
    known = np.isclose(np.diag(inverse @ centred), 1) & (np.abs(slopes).sum() > 1e-9)
    with np.errstate(divide="ignore", invalid="ignore"):
        shares, drawn = slopes / np.abs(slopes).sum(), draws / np.abs(draws).sum(axis=1, keepdims=True)
    return [
        percentile_interval(
            shares[column] if known[column] else None, drawn[:, column], len(goal), len(influences)
        )
        for column in range(len(slopes))
    ]


# Keeps a logistic fit finite where a system, or the longer response, wins every game.
_RIDGE = 0.01
_STEPS = 100


@dataclass(frozen=True)
class LengthData:
    """One entry per response or game: its `value`, and by how much it was `longer` than its competitors."""

    item: Ints
    system: Ints
    value: Floats
    size: Floats
    longer: Floats
    systems: int
    # For Bradley-Terry, the opponent, whose strength counts against the outcome.
    versus: Ints | None = None


@dataclass(frozen=True)
class LengthControlledFit:
    """Each system's score at equal length, and the slope of the outcome on length."""

    scores: list[Estimate]
    slope: Estimate


def length_controlled(outcomes: LengthData, *, logistic: bool) -> LengthControlledFit | None:
    """Regress the value on the system and on `longer`, and give each system's score where `longer` is 0.

    None where length varies only between systems, so that the two cannot be told apart.
    """
    design = _length_design(outcomes)
    if not _length_varies(design):
        return None
    effects, covariance = _fit_length_model(design, outcomes, logistic)
    scores, gradient = _scores_at_equal_length(effects[:-1], logistic, outcomes.versus is not None)
    played = _by_item(outcomes.item, abs(design))
    items, counts = np.asarray((played > 0).sum(axis=0))[:-1], np.asarray(played.sum(axis=0))[:-1]
    variance = np.maximum(np.einsum("ij,ij->i", gradient @ covariance[:-1, :-1], gradient), 0)
    # One more item with a residual of 1 keeps the interval wide when the fit is perfect.
    margins = t_margin(np.sqrt(variance + 1 / np.maximum(items, 1) ** 2), items)
    lowest = min(0.0, float(outcomes.value.min()))
    ends = np.clip([scores, scores - margins, scores + margins], lowest, 1).T.tolist()
    clusters, slope = cluster_index(outcomes.item)[1], float(effects[-1])
    margin = float(t_margin(np.sqrt(max(covariance[-1, -1], 0) + 1 / clusters**2), clusters))
    return LengthControlledFit(
        [
            Estimate(value, low, high, int(n), int(count)) if count else Estimate(None)
            for (value, low, high), n, count in zip(ends, counts, items, strict=True)
        ],
        Estimate(slope, slope - margin, slope + margin, len(outcomes.item), clusters),
    )


def _length_design(outcomes: LengthData) -> "scipy.sparse.csr_array":
    """A row has 1 for its system, -1 for any opponent, and `longer` in the last column."""
    ones = np.ones_like(outcomes.system)
    cells = [(outcomes.system, ones), (ones * outcomes.systems, outcomes.longer)]
    cells += [] if outcomes.versus is None else [(outcomes.versus, -ones)]
    columns, values = (np.column_stack(each).ravel() for each in zip(*cells, strict=True))
    starts = np.arange(len(ones) + 1) * len(cells)
    return scipy.sparse.csr_array((values, columns, starts), shape=(len(ones), outcomes.systems + 1))


def _by_item(item: Ints, rows: "scipy.sparse.csr_array") -> "scipy.sparse.csr_array":
    return scipy.sparse.csr_array((np.ones(len(item)), (item, np.arange(len(item))))) @ rows


def _length_varies(design: "scipy.sparse.csr_array") -> bool:
    """Whether at least 1% of the differences in length is left once the systems are known."""
    products = (design.T @ design).toarray()
    explained = products[-1, :-1] @ np.linalg.pinv(products[:-1, :-1], hermitian=True) @ products[-1, :-1]
    return bool(products[-1, -1] - explained > max(0.01 * products[-1, -1], 1e-9))


def _fit_length_model(
    design: "scipy.sparse.csr_array", outcomes: LengthData, logistic: bool
) -> tuple[Floats, Floats]:
    """Return the coefficients and their cluster-robust (sandwich) covariance."""
    ridge = (_RIDGE if logistic else 1e-9) * np.eye(design.shape[1])
    effects = np.zeros(design.shape[1])
    for done in range(_STEPS):
        fitted = scipy.special.expit(design @ effects) if logistic else design @ effects
        residuals = outcomes.size * (outcomes.value - fitted)
        if logistic or not done:
            weight = outcomes.size * (fitted * (1 - fitted) if logistic else 1)
            information = (design.T @ design.multiply(weight[:, None])).toarray() + ridge
        step = np.linalg.solve(information, design.T @ residuals - ridge @ effects)
        reach = np.abs(design @ step).max()
        if reach < 1e-7:
            break
        effects += step * (np.log1p(reach) / reach if logistic else 1)
    influences = _by_item(outcomes.item, design.multiply(residuals[:, None]))
    inverse = np.linalg.inv(information)
    return effects, inverse @ (influences.T @ influences).toarray() @ inverse


def _scores_at_equal_length(effects: Floats, logistic: bool, all_play_all: bool) -> tuple[Floats, Floats]:
    """Return the scores, and their Jacobian with respect to the coefficients."""
    if not logistic:
        return effects, np.eye(len(effects))
    if not all_play_all:
        probabilities = scipy.special.expit(effects)
        return probabilities, np.diag(probabilities * (1 - probabilities))
    probabilities = scipy.special.expit(np.subtract.outer(effects, effects))
    slopes = probabilities * (1 - probabilities) / (len(effects) - 1)
    return win_probabilities(effects), np.diag(slopes.sum(axis=1)) - slopes


def centred_correlation(x: Floats, y: Floats, clusters: Ints, seed: int = 0) -> Estimate:
    """The correlation of values that are already centred within their groups."""
    if not x.any() or not y.any():
        return Estimate(None, n=len(x))
    x, y = x / np.linalg.norm(x), y / np.linalg.norm(y)
    sums = cluster_sums(np.column_stack([x * y, x * x, y * y]), clusters)
    # Half an item that rises with x and half an item that falls keep the interval wide at ±1.
    pseudo = np.array([[1, 1, 1], [-1, 1, 1]]) / len(sums)
    both, first, second = bootstrap_with_prior(sums, pseudo, seed).T
    draws = np.clip(both / np.sqrt(np.maximum(first * second, 1e-300)), -1, 1)
    return percentile_interval(float(np.clip(x @ y, -1, 1)), draws, len(x), len(sums))
