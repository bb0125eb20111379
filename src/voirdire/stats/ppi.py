"""Prediction-powered inference (PPI++): what the labels would say on all rows, from a few and a judge.

The estimate is the labels' own, plus a multiple of how far the judge's score on all rows lies from its score
on the labelled ones. That holds however biased the judge is, as long as the rows were picked at random.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import scipy

from voirdire.stats.estimate import Bools, Estimate, Floats, Ints
from voirdire.stats.ranking import Battles, BradleyTerry, Differences, pairable, win_probabilities
from voirdire.stats.resampling import cluster_index, distinct_clusters, t_margin

# Fewer labelled items than these say next to nothing of how items differ.
FEWEST_ITEMS = 3


@dataclass(frozen=True)
class LabelledRows:
    """Rows with values from 0 to 1. `label` is NaN where there is none, and `judged` where the judge failed.

    The score is Σ share × value over the sum of the positive shares; a penalty has a negative share. A strong
    preference counts as several games, so the judge and the label each have their own `games`.
    """

    item: Ints
    share: Floats
    judged: Floats
    label: Floats
    probability: Floats
    judged_games: Floats | float = 1.0
    label_games: Floats | float = 1.0

    def where(self, kept: Bools) -> "LabelledRows":
        columns = (getattr(self, column.name) for column in fields(self))
        return LabelledRows(*(column[kept] if np.ndim(column) else column for column in columns))


@dataclass(frozen=True)
class VarianceModel:
    """How a corrected score's variance falls with more labels: from `now` to a `floor` set by the items."""

    now: float
    floor: float
    # What one more labelled row that the judge got wholly wrong would do to the score. It stands for the
    # errors that a few labels can miss.
    residual: float
    # The score runs from `top` - span to `top`.
    span: float
    labelled: int
    rows: int
    # Kish's effective number of labelled items.
    effective_items: float
    items: int
    top: float = 1.0

    def error(self, labelled: Floats | float) -> Floats:
        """The standard error with that many labelled rows."""
        growth = np.asarray(labelled) / self.labelled
        done = self.labelled / self.rows
        left = (1 / growth - done) / (1 - done) if done < 1 else 1.0
        floor = min(self.floor, self.now)
        variance = floor + (self.now - floor) * left + (self.residual / growth) ** 2
        # However many rows agree, one more item could move the score by its whole share.
        return np.asarray(np.maximum(np.sqrt(variance), self.span / self.items))

    def margin(self, labelled: Floats | float) -> Floats:
        """Half the interval's width with that many labelled rows."""
        items = self.effective_items * np.asarray(labelled) / self.labelled
        return t_margin(self.error(labelled), np.clip(items, 2, max(self.items, 2)))

    def more_labels(self, width: float) -> int | None:
        """About how many more labels give an interval of that width; None if labelling all would not."""
        counts = np.unique(np.geomspace(self.labelled, self.rows, 400).round())
        enough = counts[2 * self.margin(counts) <= width]
        return int(enough[0]) - self.labelled if enough.size else None

    def around(self, value: float) -> Estimate:
        """Return `value` with the interval that the present labels give."""
        margin = float(self.margin(self.labelled))
        value, low, high = np.clip(
            [value, value - margin, value + margin], self.top - self.span, self.top
        ).tolist()
        return Estimate(value, low, high, self.labelled, round(self.effective_items))


@dataclass(frozen=True)
class CorrectedScore:
    """A PPI++ `score`, beside the classical estimate from the `labels_alone`.

    `deviations` says how the score moves with each item left out, or in each bootstrap draw. Their squares
    sum to its variance, and their products with another score's to the covariance.
    """

    score: Estimate
    labels_alone: Estimate
    variance: VarianceModel
    deviations: Floats


def corrected_mean(rows: LabelledRows) -> CorrectedScore:
    """Estimate the mean score by PPI++, from rows with labels on at least two items."""
    item = cluster_index(rows.item)[0]
    known, penalty = ~np.isnan(rows.label), rows.share < 0
    # A penalty that is not met counts like a criterion that is, on a scale that is `span` wide.
    label = np.nan_to_num(np.where(penalty, 1 - rows.label, rows.label))
    judged = _filled(np.where(penalty, 1 - rows.judged, rows.judged))
    size, positive = np.abs(rows.share), np.maximum(rows.share, 0)
    picked = np.where(known, size / np.where(known, rows.probability, 1), 0)

    def total(values: Floats) -> Floats:
        """The sum over all items, and then the sums with each item left out."""
        sums = np.bincount(item, values)
        return np.append(sums.sum(), sums.sum() - sums)

    def mean(values: Floats, weights: Floats) -> Floats:
        return total(weights * values) / total(weights)

    # With penalties alone, the score runs from -1 to 0.
    top = float(positive.any())
    span = total(size) / total(positive if top else size)
    alone, on_all = mean(label, picked * rows.label_games), mean(judged, size * rows.judged_games)
    gap = on_all - mean(judged, picked * rows.judged_games)
    lam = _power_tuning(label, judged, picked, size)

    def score(centre: Floats) -> tuple[float, Floats]:
        """The score and its jackknife deviations."""
        scores = top - span * (1 - centre)
        left_out = scores[1:]
        return float(scores[0]), (left_out - left_out.mean()) * np.sqrt(1 - 1 / len(left_out))

    floor = max(_squares(score(on_all)[1]), _squares(score(alone)[1]) * known.mean())
    variance = replace(_variance_model(item, picked, size, floor, float(span[0])), top=top)
    return _corrected(score(alone + lam * gap), score(alone), variance)


def corrected_win_probabilities(
    rows: LabelledRows, a: Ints, b: Ints, systems: int, seed: int
) -> list[CorrectedScore]:
    """Estimate Bradley-Terry scores by PPI++. Values are a's share; labelled rows must link all systems."""
    item = cluster_index(rows.item)[0]
    known, judged = ~np.isnan(rows.label), _filled(rows.judged)
    picked = np.where(known, rows.share / np.where(known, rows.probability, 1), 0)

    def fit(values: Floats, games: Floats) -> tuple[Floats, Floats]:
        on = games > 0
        battles = Battles(item[on], a[on], b[on], (values * games)[on], games[on], systems, item.max() + 1)
        model = BradleyTerry(battles)
        return win_probabilities(model.strengths), win_probabilities(model.draws(seed))

    alone, alone_draws = fit(rows.label, picked * rows.label_games)
    on_picked, picked_draws = fit(judged, picked * rows.judged_games)
    on_all, all_draws = fit(judged, rows.share * rows.judged_games)

    def corrected(system: int) -> CorrectedScore:
        plays = (a == system) | (b == system)
        own, gap = alone_draws[:, system], all_draws[:, system] - picked_draws[:, system]
        lam = float(np.clip(-np.cov(own, gap)[0, 1] / max(gap.var(ddof=1), 1e-18), 0, 1))
        floor = max(all_draws[:, system].var(), own.var() * known[plays].mean())
        variance = _variance_model(item[plays], picked[plays], rows.share[plays], floor, 1.0)
        # The Bayesian bootstrap divides by n + 1 where an unbiased variance divides by n - 1.
        unbiased = (variance.effective_items + 1) / max(variance.effective_items - 1, 1)
        value = alone[system] + lam * (on_all[system] - on_picked[system])
        both, labels = ((d - d.mean()) * np.sqrt(unbiased / len(d)) for d in (own + lam * gap, own))
        return _corrected((value, both), (alone[system], labels), variance)

    return [corrected(system) for system in range(systems)]


def corrected_differences(scores: Sequence[CorrectedScore], items: Sequence[Ints] = ()) -> Differences:
    """Return the differences between corrected scores, paired by their `deviations`.

    `items` has the item of each deviation of each score. Without it they are the same draws for all.
    """
    index = items or [np.arange(len(score.deviations)) for score in scores]
    system = np.repeat(np.arange(len(scores)), [len(own) for own in index])
    values = np.concatenate([score.deviations for score in scores])
    deviations = scipy.sparse.csr_array((values, (system, np.concatenate(index))))
    covariance = (deviations @ deviations.T).toarray()
    models = [score.variance for score in scores]
    own = np.diag(covariance) + [model.residual**2 for model in models]
    # As for one score: however many rows agree, one more item could move it by its whole share.
    least = np.array([model.span / model.items for model in models])
    error = np.sqrt(np.maximum(np.add.outer(own, own) - 2 * covariance, np.maximum.outer(least, least) ** 2))
    points = np.array([score.score.value for score in scores], dtype=np.float64)
    labelled = np.array([max(model.effective_items, 2) for model in models]).round()
    span = max(model.span for model in models)
    return Differences(np.subtract.outer(points, points), error, np.minimum.outer(labelled, labelled), span)


def corrected_mean_differences(rows: Sequence[LabelledRows], scores: Sequence[CorrectedScore]) -> Differences:
    """Return the differences between systems' `corrected_mean` scores, on the items that both have.

    As in `paired_differences`, two that are not `pairable` are compared on all that each has.
    """
    items = [distinct_clusters(own.item) for own in rows]
    found = corrected_differences(scores, items)
    system = np.repeat(np.arange(len(rows)), [len(own) for own in items])
    answered = scipy.sparse.csr_array((np.ones(len(system)), (system, np.concatenate(items))))
    shared = (answered @ answered.T).toarray()
    uneven = pairable(shared) & (shared < np.maximum.outer(np.diag(shared), np.diag(shared)))
    for a, b in np.argwhere(np.triu(uneven)):
        both = np.intersect1d(items[a], items[b], assume_unique=True)
        parts = [rows[s].where(np.isin(rows[s].item, both)) for s in (a, b)]
        if min(len(np.unique(part.item[~np.isnan(part.label)])) for part in parts) < FEWEST_ITEMS:
            found.items[a, b] = found.items[b, a] = 1  # which gives no interval
            continue
        pair = corrected_differences([corrected_mean(part) for part in parts])
        for whole, own in ((found.lead, pair.lead), (found.error, pair.error), (found.items, pair.items)):
            whole[a, b], whole[b, a] = own[0, 1], own[1, 0]
    return found


def _squares(deviations: Floats) -> float:
    return float(deviations @ deviations)


def _filled(judged: Floats) -> Floats:
    """Fill in failed verdicts. Any guess will do, since the labels correct it like the rest."""
    failed = np.isnan(judged)
    return np.where(failed, 0.5 if failed.all() else judged[~failed].mean(), judged)


def _effective_size(weights: Floats | Ints) -> float:
    """Return Kish's effective sample size: how many equal weights are as informative as these."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def _variance_model(item: Ints, picked: Floats, size: Floats, floor: float, span: float) -> VarianceModel:
    """Build the model from which rows are labelled. `now` is a placeholder until the variance is known."""
    known = picked > 0
    rows, items = np.bincount(item), _effective_size(np.bincount(item, picked))
    # Where whole responses are labelled, an error that the labels miss is as large as a response. So the
    # residual grows by how many more labels share an item than would if rows were picked one by one.
    together = known.sum() / _effective_size(np.bincount(item, known))
    by_chance = 1 + known.mean() * (len(item) / _effective_size(rows) - 1)
    # It falls on a row of the kind that was least likely to be picked, since those hide the most.
    stands_for = picked[known] / size[known]
    heaviest = stands_for.max() * (picked @ size) / picked.sum() ** 2
    residual = span * heaviest * np.sqrt(max(together / by_chance, 1))
    return VarianceModel(
        floor, floor, residual, span, int(known.sum()), len(item), items, int((rows > 0).sum())
    )


def _corrected(
    score: tuple[float, Floats], alone: tuple[float, Floats], variance: VarianceModel
) -> CorrectedScore:
    """Build the result from two pairs of a value and its deviations."""
    own, classical = (replace(variance, now=_squares(deviations)) for _, deviations in (score, alone))
    return CorrectedScore(own.around(score[0]), classical.around(alone[0]), own, score[1])


def _power_tuning(label: Floats, judged: Floats, picked: Floats, size: Floats) -> float:
    """Return how far to lean on the judge: PPI++'s λ from 0 to 1, over the share of rows with no label."""
    unlabelled = float((picked == 0).mean())
    variance = float(np.cov(judged, aweights=size))
    if not unlabelled or variance < 1e-12:
        return 0.0
    covariance = np.cov(label, judged, aweights=picked, ddof=0)[0, 1]
    return float(np.clip(covariance / variance, 0, 1 / unlabelled))
