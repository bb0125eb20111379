import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import maximum_bipartite_matching

from voirdire.commands.rubric import matching
from voirdire.commands.rubric.matching import ItemCriteria, Matching
from voirdire.commands.rubric.one_to_one import bit_rows, most_pairs
from voirdire.table.rubric import Criterion


def scipy_pairs(allowed):
    return (maximum_bipartite_matching(sparse.csr_array(allowed)) >= 0).sum()


def test_the_most_pairs_are_those_of_scipy():
    rng = np.random.default_rng(0)
    for _ in range(500):
        rows, columns = rng.integers(1, 90, 2)
        allowed = rng.random((rows, columns)) < rng.choice([0, 1, 2, 3, 5, 90]) / columns
        assert most_pairs(bit_rows(allowed)) == scipy_pairs(allowed)


def test_one_more_pair_may_move_every_other():
    allowed = np.eye(3000, dtype=bool) | np.eye(3000, k=1, dtype=bool)
    assert most_pairs(bit_rows(allowed)) == 3000


@pytest.mark.parametrize("at_once", [1, 100, 10**6])
def test_blocks_give_the_matching_of_the_whole_matrix(at_once, monkeypatch):
    monkeypatch.setattr(matching, "_PAIRS_AT_ONCE", at_once)
    rng = np.random.default_rng(0)
    ours, theirs = rng.integers(150, size=41), rng.integers(150, size=23)
    similarity = rng.integers(-9, 3, (41, 23)) / 4
    similarity[:, -1] = -0.5
    sides = ([Criterion(f"Names {number}") for number in side] for side in (ours, theirs))
    found = Matching.of(ItemCriteria(None, *sides), similarity, 0.5)
    same = ours[:, None] == theirs
    assert same.any()
    whole = np.where(same.any(axis=1)[:, None] | same.any(axis=0), same, similarity)
    assert found.generated_score.tolist() == whole.max(axis=1).tolist()
    assert found.generated_nearest.tolist() == whole.argmax(axis=1).tolist()
    assert found.reference_score.tolist() == whole.max(axis=0).tolist()
    assert found.reference_nearest.tolist() == whole.argmax(axis=0).tolist()
    assert found.one_to_one == scipy_pairs(whole >= 0.5)


def test_memory_stays_below_two_bytes_a_pair_when_every_pair_matches():
    sides = ([Criterion(f"{side} {number}") for number in range(4000)] for side in ("Ours", "Theirs"))
    pairings = [ItemCriteria(None, *sides)]
    tracemalloc.start()
    try:
        (found,) = matching.match_vectors(pairings, matching.texts_of(pairings), np.ones((8000, 2)), 0.5)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found.one_to_one == 4000
    assert peak < 2 * 4000**2
