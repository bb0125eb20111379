import numpy as np
import pytest

from voirdire.stats.sequential import inclusion_probabilities, stratified_order

RISK = np.array([1.0] * 30 + [4.0] * 9 + [3.0])


def test_the_order_holds_every_row_once_and_depends_on_the_seed():
    assert sorted(stratified_order(RISK, 1)) == list(range(40))
    assert (
        list(stratified_order(RISK, 1)) == list(stratified_order(RISK, 1)) != list(stratified_order(RISK, 2))
    )


@pytest.mark.parametrize("count", [3, 10, 25, 40])
def test_recorded_chances_are_how_often_rows_are_picked_wherever_one_stops(count):
    picked, recorded = np.zeros(40), np.zeros(40)
    for seed in range(1500):
        rows = stratified_order(RISK, seed)[:count]
        picked[rows] += 1 / 1500
        recorded[rows] = inclusion_probabilities(RISK, rows)
        assert (1 / inclusion_probabilities(RISK, rows)).sum() == pytest.approx(40)
    assert recorded.min() > 0
    assert picked == pytest.approx(recorded, abs=0.045)


def test_risky_rows_are_favoured_mildly():
    risk = np.repeat([1.0, 4.0], [900, 100])
    rows = stratified_order(risk, 0)[:200]
    chances = inclusion_probabilities(risk, rows)
    # 0.3 + 0.7 × 2 / 1.1 over 0.3 + 0.7 / 1.1
    assert chances.max() / chances.min() == pytest.approx(1.68, abs=0.06)
