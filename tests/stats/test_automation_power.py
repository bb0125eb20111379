"""The labels that `automation` asks for."""

import numpy as np

from voirdire.stats.automation import error_curve, times_needed


def curve_of(wrong):
    ones = np.ones(len(wrong))
    return error_curve(np.array([1.0]), ones, wrong.astype(float), np.arange(len(wrong)), ones)


def test_the_advised_labels_certify_in_most_samples():
    count = round(100 * times_needed(curve_of(np.arange(100) < 7), 0.1, np.array([0])))
    samples = np.random.default_rng(0).random((200, count)) < 0.07
    assert 0.75 < np.mean([curve_of(wrong).upper()[0] <= 0.1 for wrong in samples]) < 0.95
