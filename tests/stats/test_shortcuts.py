"""Faster routes give what the reference ones do."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import RidgeCV

from voirdire.stats.regression import quadratic, ridge_predictions
from voirdire.stats.resampling import cluster_index, distinct_clusters


@given(st.lists(st.integers(-1, 30)))
def test_clusters_are_numbered_in_ascending_order(ids):
    clusters = np.array(ids, dtype=np.int64)
    names, expected = np.unique(clusters, return_inverse=True)
    index, count = cluster_index(clusters)
    assert (index.tolist(), count) == (expected.tolist(), len(names))
    assert distinct_clusters(clusters).tolist() == names.tolist()


@pytest.mark.parametrize(("rows", "criteria", "steps"), [(8, 6, 5), (30, 6, 2), (70, 6, 2), (400, 3, 10)])
@pytest.mark.parametrize("noise", [0, 0.1, 3])
def test_ridge_matches_scikit_learn(rows, criteria, steps, noise):
    rng = np.random.default_rng(rows)
    columns = quadratic(rng.integers(steps, size=(rows + 5, criteria)) / (steps - 1))
    target = columns[5:, :criteria].mean(axis=1) + noise * rng.standard_normal(rows)
    expected = RidgeCV(alphas=np.logspace(-3, 4, 15)).fit(columns[5:], target).predict(columns[:5])
    assert ridge_predictions(columns[5:], target, columns[:5]) == pytest.approx(expected, abs=1e-8)
