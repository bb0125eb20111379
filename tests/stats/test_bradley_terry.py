import evalica
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from voirdire.stats import ranking
from voirdire.stats.ranking import Battles, BradleyTerry, component_labels, win_probabilities


def simulated(count=1500, systems=6, seed=0):
    rng = np.random.default_rng(seed)
    a = rng.integers(systems, size=count)
    b = (a + rng.integers(1, systems, count)) % systems
    share = np.where(rng.random(count) < 0.15, 0.5, rng.logistic(size=count) < (a - b) / 2)
    return a, b, share, rng.choice([1.0, 3.0], count)


def fit(a, b, share, games, item=None):
    item = np.arange(len(a)) if item is None else item
    return BradleyTerry(Battles(item, a, b, share * games, games, max(a.max(), b.max()) + 1, item.max() + 1))


def test_strengths_agree_with_evalica_with_ties_and_weights():
    a, b, share, games = simulated()
    winners = [{1: evalica.Winner.X, 0: evalica.Winner.Y, 0.5: evalica.Winner.Draw}[s] for s in share]
    theirs = evalica.bradley_terry(
        a.tolist(), b.tolist(), winners, weights=games, tolerance=1e-10, limit=5000
    )
    logs = np.log(theirs.scores.sort_index().to_numpy())
    assert fit(a, b, share, games).strengths == pytest.approx(logs - logs.mean(), abs=1e-6)


def test_the_spread_of_the_draws_is_that_of_fresh_samples():
    fresh = np.std([fit(*simulated(seed=seed)).strengths for seed in range(200)], axis=0)
    assert fit(*simulated()).draws(0).std(axis=0) == pytest.approx(fresh, rel=0.2)


def test_copies_within_an_item_add_no_certainty():
    columns = simulated(400)
    copied = fit(*(np.tile(column, 5) for column in columns), item=np.tile(np.arange(400), 5))
    assert copied.draws(0) == pytest.approx(fit(*columns).draws(0), abs=1e-4)


def test_pooling_many_items_keeps_the_spread(monkeypatch):
    model = fit(*simulated(4000))
    exact = model.draws(0).std(axis=0)
    monkeypatch.setattr(ranking, "MOST_CLUSTERS", 1000)
    assert model.draws(0).std(axis=0) == pytest.approx(exact, rel=0.12)


def test_more_games_give_the_fit_of_the_longer_list():
    a, b, share, games = simulated(200)
    longer = fit(np.append(a, 4), np.append(b, 1), np.append(share, 0), np.append(games, 7))
    found = fit(a, b, share, games).with_more(4, np.array([0, 7.0, 0, 0, 0, 0]), won=False)
    assert found == pytest.approx(longer.strengths, abs=1e-6)


meetings = st.lists(
    st.tuples(
        st.integers(0, 4), st.integers(1, 4), st.sampled_from([0, 0.5, 1]), st.sampled_from([1.0, 3, 500])
    ),
    max_size=12,
)


@given(meetings, st.lists(st.sampled_from([0.0, 1.0]), min_size=4, max_size=4))
@settings(max_examples=40, deadline=None, derandomize=True)
def test_any_connected_games_give_finite_strengths_that_ignore_the_sides(extra, chain):
    rows = [(s, 1, won, 1.0) for s, won in enumerate(chain)] + extra
    a, step, share, games = (np.array(column) for column in zip(*rows, strict=True))
    b = (a + step) % 5
    model = fit(a, b, share, games)
    assert np.isfinite(model.draws(0, 20)).all()
    assert win_probabilities(model.strengths).mean() == pytest.approx(0.5)
    assert fit(b, a, 1 - share, games).strengths == pytest.approx(model.strengths, abs=1e-5)
    if model.bounded:
        surplus = games * (share - expit(model.strengths[a] - model.strengths[b]))
        assert np.bincount(a, surplus, 5) == pytest.approx(np.bincount(b, surplus, 5), abs=1e-5)


def test_groups_follow_the_direction_only_when_asked():
    a, b = np.array([0, 1, 3]), np.array([1, 2, 4])
    assert len(set(component_labels(a, b, 5))) == 2
    assert len(set(component_labels(a, b, 5, both_ways=True))) == 5
