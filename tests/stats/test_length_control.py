import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

from voirdire.stats.ranking import win_probabilities
from voirdire.stats.regression import LengthData, centred_correlation, length_controlled

SKILLS = np.array([-0.5, 0.0, 0.5])


def simulated(seed, all_play_all, count=600):
    """The weakest system writes the longest, and the simulated judge likes length."""
    rng = np.random.default_rng(seed)
    system = rng.integers(3, size=count)
    versus = (system + rng.integers(1, 3, count)) % 3 if all_play_all else None
    lead = SKILLS[system] - (SKILLS[versus] if all_play_all else 0)
    longer = rng.normal(-lead / 2, 0.3)
    value = (rng.random(count) < expit(lead + 2 * longer)) * 1.0
    return LengthData(np.arange(count) // 2, system, value, np.ones(count), longer, 3, versus)


def test_both_fits_agree_with_scikit_learn():
    games = simulated(0, False)
    design = np.column_stack([np.eye(3)[games.system], games.longer])
    linear = LinearRegression(fit_intercept=False).fit(design, games.value).coef_
    logit = LogisticRegression(fit_intercept=False, C=100, tol=1e-9).fit(design, games.value).coef_[0]
    for logistic, expected in ((False, linear), (True, [*expit(logit[:3]), logit[3]])):
        found = length_controlled(games, logistic=logistic)
        assert [e.value for e in (*found.scores, found.slope)] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("all_play_all", [False, True])
def test_the_intervals_cover_the_scores_at_equal_length(all_play_all):
    truth = win_probabilities(SKILLS) if all_play_all else expit(SKILLS)
    fits = [length_controlled(simulated(seed, all_play_all), logistic=True) for seed in range(100)]
    held = [e.low <= t <= e.high for fit in fits for e, t in zip(fit.scores, truth, strict=True)]
    assert 0.92 <= np.mean(held) <= 0.99


def test_no_answer_where_length_only_tells_the_system():
    games = simulated(0, False)
    fixed = LengthData(games.item, games.system, games.value, games.size, games.system - 1.0, 3)
    assert length_controlled(fixed, logistic=False) is None


def test_a_perfect_correlation_keeps_some_width():
    x = np.tile([-1.0, 1.0], 10)
    found = centred_correlation(x, 3 * x, np.arange(20) // 2)
    assert found.value == pytest.approx(1)
    assert found.low < 0.8
    assert centred_correlation(x, 0 * x, np.arange(20) // 2).value is None
