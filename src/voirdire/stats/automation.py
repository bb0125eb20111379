"""The confidence from which a judge may decide alone, with its error held to a limit on clustered rows.

Thresholds are tested in a fixed order from the strictest, as in Trust or Escalate (arXiv 2407.18370), which
needs no correction for their number. Two things are voirdire's own. The bound allows for rows of one item
erring together. And the 5% risk is shared among a few starting points (the fallback procedure), so that one
early error does not end the search. Thresholds and starts follow from the confidences, never from the errors.
"""

import math
from dataclasses import dataclass, replace
from decimal import ROUND_FLOOR, Decimal

import numpy as np
import scipy

from voirdire.stats.estimate import LEVEL, POWER, Floats, Ints
from voirdire.stats.resampling import cluster_index

RISK = 1 - LEVEL
_STEPS = 100
_BANDS = 5
# Where the starts lie, as shares of the labelled rows, and the risk of a lesser one. Chosen by simulation.
_MAIN_START, _MIDDLE_START, _LATE_START = 0.15, 0.35, 0.7
_LESSER_RISK = 0.01
# This many times the fewest rows that could pass make a test that a few errors do not fail.
_AMPLE = 8
# Starts are placed as if errors had this correlation within items, since the real one depends on the labels.
_USUAL_CORRELATION = 0.05
# A sample that is lucky in its errors is lucky in their clumps too, so the clumps count this much more.
_CLUMPING = 1.5


def fewest_items(max_error: float) -> int:
    """Return how many items without an error it takes to rule out that a share of `max_error` go wrong."""
    return math.ceil(math.log(RISK) / math.log1p(-max_error))


def thresholds_of(confidence: Floats) -> Floats:
    """Return the thresholds to try, strictest first: percentiles, rounded down to be short to type."""
    values = np.unique(confidence)
    if len(values) > _STEPS:
        values = np.quantile(confidence, np.arange(_STEPS) / _STEPS, method="lower")
    return np.unique([_rounded_down(float(value)) for value in values])[::-1]


def _rounded_down(confidence: float) -> float:
    """Keep three digits of the distance from 1, where confident judges crowd."""
    digits = 2 + math.ceil(-math.log10(max(1 - confidence, 1e-9)))
    return float(Decimal(repr(confidence)).quantize(Decimal(10) ** -digits, ROUND_FLOOR))


@dataclass(frozen=True)
class ErrorCurve:
    """For each threshold, strictest first, the labelled rows whose confidence reaches it.

    Attributes:
        thresholds: The confidence from which a row is accepted.
        rows: How many there are.
        items: How many items they are from.
        error: Their weighted error rate; 0 where there are none.
        size: About how many independent rows they are worth. It does not depend on the errors.
        worth: How many independent rows they are worth, given how errors cluster.
    """

    thresholds: Floats
    rows: Ints
    items: Ints
    error: Floats
    size: Floats
    worth: Floats

    def upper(self, risk: float = RISK, times: float = 1.0) -> Floats:
        """Return the Clopper-Pearson bound on each error rate, had there been that many `times` the items."""
        count = self.worth * times
        errors = self.error * count
        bound = scipy.special.betaincinv(errors + 1, np.maximum(count - errors, 1e-9), 1 - risk)
        # However many rows they have, few items cannot rule out rare items that go wholly wrong.
        unseen = 1 - RISK ** (1 / np.maximum(self.items * times, 1e-9))
        return np.asarray(np.maximum(bound, unseen))

    def lower(self) -> Floats:
        """Return the rate that each true error rate is above, with 95% confidence."""
        errors = self.error * self.worth
        bound = scipy.special.betaincinv(np.maximum(errors, 1e-9), self.worth - errors + 1, RISK)
        return np.where(errors > 0, bound, 0.0)


def error_curve(
    thresholds: Floats, confidence: Floats, wrong: Floats, clusters: Ints, weights: Floats
) -> ErrorCurve:
    """Measure the error of the labelled rows at each threshold. `wrong` is 1 for an error, and else 0.

    The rows' worth is their number over the design effect (Korn and Graubard). Few errors cannot show how
    they cluster, so that effect is at least what the errors' correlation on all rows implies.
    """
    order = np.argsort(-confidence, kind="stable")
    index, weight, wrong = cluster_index(clusters)[0][order], weights[order], wrong[order]
    rows, missed = np.searchsorted(-confidence[order], -thresholds, side="right"), weight * wrong
    # Each sum over items grows row by row, by an amount that follows from the item's rows so far.
    seen, held, lost = (_earlier_in_item(each, index) for each in (np.ones(len(index)), weight, missed))
    steps = (seen == 0, weight, missed, weight**2, weight * (2 * held + weight), missed * (2 * lost + missed))
    items, total, errors, squares, item_squares, error_squares, crossed = (
        np.append(0, np.cumsum(step))[rows] for step in (*steps, weight * (lost + missed) + missed * held)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        error, size, mates = errors / total, total**2 / squares, item_squares / squares - 1
        spread = (error_squares - 2 * error * crossed + error**2 * item_squares) / squares
        # The spread among few items is itself in doubt.
        doubt = (scipy.special.stdtrit(items - 1, LEVEL) / scipy.special.stdtrit(rows - 1, LEVEL)) ** 2
        own = spread * doubt * (1 - 1 / rows) / (1 - 1 / items) / (error * (1 - error))
    is_seen = (error > 0) & (error < 1) & (items > 1)
    effect = np.maximum(1 + _correlation_within(wrong, index) * mates, np.where(is_seen, own, 1))
    effect += np.minimum((_CLUMPING - 1) * (effect - 1), np.maximum(0, 1 + mates - effect))
    figures = np.nan_to_num([error, size / (1 + _USUAL_CORRELATION * mates), size / effect])
    return ErrorCurve(thresholds, rows, items, *figures)


def _earlier_in_item(values: Floats, index: Ints) -> Floats:
    """Return, for each row, the sum of `values` over the earlier rows of its item."""
    order = np.argsort(index, kind="stable")
    before, sums = np.cumsum(values[order]) - values[order], np.empty(len(values))
    sums[order] = before - before[np.searchsorted(index[order], index[order])]
    return sums


def _correlation_within(wrong: Floats, index: Ints) -> float:
    """Return the correlation between the errors of two rows of one item. With no error to go by, it is 0.

    The rows come in the order of their confidence. What that explains is taken out, as a threshold does too.
    """
    band = np.arange(len(wrong)) * min(_BANDS, len(wrong)) // len(wrong)
    centred = wrong - (np.bincount(band, wrong) / np.bincount(band))[band]
    pairs = (np.bincount(index) ** 2).sum() - len(wrong)
    if not pairs or not centred.any():
        return 0.0
    crossed = (np.bincount(index, centred) ** 2).sum() - centred @ centred
    return float(np.clip(crossed / pairs / centred.var(), 0, 1))


def certify(curve: ErrorCurve, max_error: float) -> int | None:
    """Return the index of the laxest threshold whose error is at most `max_error`, with 95% confidence."""
    errors = curve.error * curve.worth
    p_values = 1 - scipy.special.betainc(errors + 1, np.maximum(curve.worth - errors, 1e-9), max_error)
    certified, risk = None, 0.0
    for index, share in enumerate(_risk_shares(curve, max_error)):
        # A test that passes hands its risk on to the next. One that fails has spent it.
        risk += share
        if risk and p_values[index] <= risk:
            certified = index
        else:
            risk = 0.0
    return certified


def _risk_shares(curve: ErrorCurve, max_error: float) -> Floats:
    """Return the risk that each threshold brings to the sequence: a part at each start, and else none.

    The main start takes in the surest rows. Later ones catch a judge that is good on most rows, and with
    many labels an earlier one catches a judge that is good on few rows.
    """
    shares, fewest = np.zeros(len(curve.size)), fewest_items(max_error)
    size = np.where(curve.items >= fewest, curve.size, 0)
    if not size.any():
        return shares
    rows = curve.rows[-1]
    ample = _AMPLE * fewest
    starts = [
        (ample, _LESSER_RISK * (_MAIN_START * rows > ample)),
        (_MIDDLE_START * rows, _LESSER_RISK * (rows > 2 * ample)),
        (_LATE_START * rows if 2 * rows > ample else rows, _LESSER_RISK * min(1, rows / ample)),
    ]
    for count, risk in (*starts, (_MAIN_START * rows, RISK - sum(risk for _, risk in starts))):
        if risk:
            near = size[: np.searchsorted(curve.rows, count) + 1].max()
            # A test is likeliest to pass where it has just become large enough to allow one more error.
            wanted = _just_enough(near, max_error, risk)
            shares[np.argmax(size >= wanted) if size.max() >= wanted else size.argmax()] += risk
    return shares


def _just_enough(size: float, max_error: float, risk: float) -> int:
    """Return the fewest rows that allow as many errors as `size` rows do, and at least pass with none."""
    counts = np.arange(1, math.ceil(max(size, math.log(risk) / math.log1p(-max_error))) + 1)
    errors = np.arange(math.ceil(counts[-1] * max_error) + 1)
    allowed = np.count_nonzero(scipy.special.bdtr(errors, counts[-1], max_error) <= risk) - 1
    counts = counts[counts > allowed]
    return int(counts[np.argmax(scipy.special.bdtr(allowed, counts, max_error) <= risk)])


def times_needed(curve: ErrorCurve, max_error: float, among: Ints) -> float | None:
    """Return by what factor the labels must grow to certify one of those thresholds, at 80% power."""
    for factor in 1.25 ** np.arange(1, 32):
        # At the present error, half of all larger samples would show more. This one is passed by a fifth.
        spread = np.sqrt(curve.error * (1 - curve.error) / np.maximum(curve.worth * factor, 1e-9))
        unlucky = replace(curve, error=np.minimum(curve.error + scipy.special.ndtri(POWER) * spread, 1))
        if (unlucky.upper(RISK - _LESSER_RISK, factor)[among] <= max_error).any():
            return float(factor)
    return None
