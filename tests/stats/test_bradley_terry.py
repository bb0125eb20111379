import evalica
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from voirdire.stats import ranking, strengths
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


def sparse_games(graph, systems=40, count=160):
    """So few games that some systems are unbeaten, between random systems or along a chain."""
    rng = np.random.default_rng(1)
    skills, a = 2 * rng.normal(size=systems), np.arange(count) % (systems - 1)
    b = a + 1 if graph == "chain" else rng.integers(a + 1, systems)
    return a, b, 1.0 * (rng.logistic(size=count) < skills[a] - skills[b]), rng.choice([1.0, 3.0], count)


@pytest.mark.parametrize("won", [False, True])
def test_more_games_give_the_fit_of_the_longer_list(won):
    a, b, share, games = simulated(400, 30)
    met = np.isin(np.arange(30), np.append(a[b == 4], b[a == 4]))
    known, stranger = np.flatnonzero(met)[0], np.flatnonzero(~met)[-1]
    against = np.zeros((30, 30))
    against[4, [known, stranger]] = against[[known, stranger], 4] = 7, 2
    model = fit(a, b, share * 0.9 + 0.05, games)
    expected = win_probabilities(model.strengths)
    for system in (4, known, stranger):
        opponents = np.flatnonzero(against[system])
        more = np.broadcast_arrays(system, opponents, won, against[system, opponents])
        longer = fit(*map(np.append, (a, b, share * 0.9 + 0.05, games), more))
        expected[system] = win_probabilities(longer.strengths)[system]
    assert model.scores_with_more(against, won=won) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("graph", ["random", "chain"])
def test_iterative_steps_give_the_draws_of_exact_ones(graph, monkeypatch):
    model = fit(*sparse_games(graph))
    assert not model.bounded
    iterative = model.draws(0, 50)
    monkeypatch.setattr(strengths, "_GRADIENT_STEPS", 0)
    assert iterative == pytest.approx(model.draws(0, 50), abs=1e-3)


@pytest.mark.parametrize("spread", [1, 200, 5000])
def test_win_probabilities_are_the_mean_chances_however_far_apart_the_systems(spread):
    drawn = spread * np.random.default_rng(0).uniform(-3, 3, (40, 70))
    chances = expit(drawn[:, :, None] - drawn[:, None, :])
    assert win_probabilities(drawn) == pytest.approx((chances.sum(axis=2) - 0.5) / 69)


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


@pytest.mark.parametrize("graph", ["random", "chain"])
def test_refits_of_many_systems_agree_with_a_logistic_regression(graph):
    a, b, share, games = sparse_games(graph, 120, 700)
    wins = games * (0.02 + 0.96 * share)
    schedule, edge = ranking._schedule(a, b, 120)
    weights = np.random.default_rng(0).standard_exponential((3, len(a)))
    won, played = (np.column_stack([np.bincount(edge, w * each) for w in weights]) for each in (wins, games))
    known = np.bincount(edge, games)
    found = schedule.refitter(known, schedule.fit(np.bincount(edge, wins), known))(won, played)
    design = np.tile((np.eye(120)[a] - np.eye(120)[b])[:, 1:], (2, 1))
    for own, weight in zip(found.T, weights, strict=True):
        oracle = LogisticRegression(C=1e12, fit_intercept=False, solver="newton-cholesky", tol=1e-12)
        oracle.fit(design, np.repeat([1, 0], len(a)), np.append(weight * wins, weight * (games - wins)))
        assert own[1:] - own[0] == pytest.approx(oracle.coef_[0], abs=1e-4)


def test_intervals_and_ranks_hold_with_twenty_games_for_each_of_many_systems():
    held = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        skills, a = rng.normal(size=100), np.arange(1000) % 100
        b = (a + rng.integers(1, 100, 1000)) % 100
        model = fit(a, b, 1.0 * (rng.logistic(size=1000) < skills[a] - skills[b]), np.ones(1000))
        truth = (expit(np.subtract.outer(skills, skills)).sum(axis=1) - 0.5) / 99
        drawn = win_probabilities(model.draws(seed, 400))
        low, high = np.quantile(drawn, [0.025, 0.975], axis=0)
        held.append((low <= truth) & (truth <= high))
        scores = win_probabilities(model.strengths)
        leads = ranking.bootstrap_differences(scores, drawn, model.battles.items_played)
        assert not (leads.ahead(leads.pairs) & np.less.outer(truth, truth)).any()
    assert 0.91 <= np.mean(held) <= 0.98
