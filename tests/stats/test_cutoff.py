import numpy as np
import pytest
from sklearn.metrics import recall_score, roc_auc_score

from voirdire.stats.cutoff import auc, cross_validated_cutoff, fit_cutoff, recalls


def test_auc_and_recalls_match_scikit_learn():
    rng = np.random.default_rng(0)
    labels, weights = rng.integers(2, size=200), rng.uniform(1, 5, 200)
    scores = (labels + rng.normal(size=200)).round()
    found = auc(scores, labels, np.arange(200), weights=weights)
    assert found.value == pytest.approx(roc_auc_score(labels, scores, sample_weight=weights))
    met, unmet = recalls(scores, labels, [0, 1], weights=weights)
    expected = recall_score(labels, scores >= 1, sample_weight=weights, average=None)
    assert [unmet[1], met[1]] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("scores", "cutoff"),
    [([1, 3, 4, 5], 4), ([0.01, 0.061, 0.102, 0.3], 0.08), ([1e-9, 1e-8, 3e-8, 1], 2e-8), ([2] * 4, None)],
)
def test_a_cutoff_parts_what_can_be_parted_and_is_short(scores, cutoff):
    assert fit_cutoff(scores, [0, 0, 1, 1]) == cutoff


def test_one_class_has_no_cutoff_or_auc():
    assert cross_validated_cutoff([1, 2, 3], [1, 1, 1], [0, 1, 2]) is None
    assert auc([1, 2, 3], [1, 1, 1], [0, 1, 2]).value is None


def test_noise_earns_nothing_on_held_out_items():
    held_out, in_sample = [], []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        # Each item's rows are copies, which folds of rows would leak.
        scores, labels, items = (np.repeat(x, 5) for x in (rng.random(20), np.arange(20) % 2, np.arange(20)))
        fit = cross_validated_cutoff(scores, labels, items)
        held_out.append(fit.metrics["balanced_accuracy"].value)
        in_sample.append(np.mean(recalls(scores, labels, [fit.cutoff])))
    assert np.mean(held_out) < 0.54 < np.mean(in_sample)
