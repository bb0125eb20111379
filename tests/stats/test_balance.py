import numpy as np
import pytest

from voirdire.stats.balance import balance

ITEM = np.repeat(np.arange(100), 5)


def accused(rate, chance_if_unmet=0.1, whole_items=False, weighted=True):
    rng, off = np.random.default_rng(0), []
    for _ in range(300):
        met = rng.random(100)[ITEM] * 0.7 + rng.random(500) * 0.3 < rate
        chance = np.where(met, 0.1, chance_if_unmet)
        picked = (rng.random(100)[ITEM] if whole_items else rng.random(500)) < chance
        off.append(balance(met * 1.0, picked / (chance if weighted else 1), ITEM, ITEM * 0).is_off(1))
    return np.mean(off)


@pytest.mark.parametrize("rate", [0.5, 0.85])
@pytest.mark.parametrize("design", [{}, {"whole_items": True}, {"chance_if_unmet": 0.4}], ids=str)
def test_a_random_sample_is_seldom_accused(rate, design):
    assert accused(rate, **design) <= 0.06


def test_uneven_picking_with_no_weights_is_seen():
    assert accused(0.5, chance_if_unmet=0.4, weighted=False) > 0.95
