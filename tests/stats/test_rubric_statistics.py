import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.preprocessing import PolynomialFeatures

from voirdire.stats import regression, reliability, text_model


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_in_sample_fits_match_scikit_learn(rng):
    columns = rng.integers(1, 6, (80, 3)).astype(float)
    target = columns[:, 0] * columns[:, 1] + rng.normal(size=80)
    for ours, theirs in (
        (columns, columns),
        (regression.quadratic(columns), PolynomialFeatures().fit_transform(columns)),
    ):
        expected = LinearRegression().fit(theirs, target).score(theirs, target)
        assert regression.r2_in_sample(ours, target) == pytest.approx(expected)
    assert regression.r2_in_sample(regression.quadratic(columns[:8]), target[:8]) is None


def test_copies_within_an_item_are_held_out_together(rng):
    columns, target = np.repeat(rng.normal(size=(20, 6)), 5, axis=0), np.repeat(rng.normal(size=20), 5)
    assert regression.r2_held_out(columns, target, np.arange(100)).r2.value > 0.8
    assert regression.r2_held_out(columns, target, np.arange(100) // 5).r2.value < 0.2


def test_weight_shares_are_undefined_for_a_duplicated_column(rng):
    a, b = rng.normal(size=(2, 200))
    shares = regression.weight_shares(np.column_stack([a, b, b]), a - 3 * b, np.arange(200))
    assert [share.value for share in shares] == [pytest.approx(0.25), None, None]


def test_rank_correlations_match_scipy(rng):
    columns = (rng.normal(size=(60, 1)) + rng.normal(size=(60, 4))).round()
    columns[:, 3] = -columns[:, 0] + (rng.random(60) < 0.2)
    expected = stats.spearmanr(columns).statistic
    assert reliability.rank_correlations(columns) == pytest.approx(expected)
    largest, pair = reliability.max_correlation(columns, np.arange(60))
    assert (largest.value, pair) == (pytest.approx(-expected[0, 3]), (0, 3))
    mean = reliability.mean_correlation(columns, np.arange(60))
    assert mean.value == pytest.approx(expected[np.triu_indices(4, 1)].mean())


def test_reliability_matches_its_definitions_written_as_loops(rng):
    scores = rng.normal(size=(12, 1, 3)) + rng.normal(size=(12, 5, 3))
    found = reliability.reliability(scores)

    def r(x, y):
        return stats.pearsonr(x, y).statistic

    def mean_size(k, m):
        return np.mean(
            [abs(r(scores[:, i, k], scores[:, j, m])) for i in range(5) for j in range(5) if (i, k) != (j, m)]
        )

    def loading(m):
        return np.mean([r(scores[:, i, 0], scores[:, :, m].sum(axis=1)) for i in range(5)])

    covariance = np.cov(scores[:, :, 0], rowvar=False)
    assert found.alpha[0] == pytest.approx(5 / 4 * (1 - np.trace(covariance) / covariance.sum()))
    assert found.htmt[0] == pytest.approx(
        max(mean_size(0, m) / np.sqrt(mean_size(0, 0) * mean_size(m, m)) for m in (1, 2))
    )
    assert found.cross_loading[0] == pytest.approx(loading(0) / max(abs(loading(1)), abs(loading(2))))


def test_validity_by_hand():
    found = reliability.Reliability(np.array([0.825]), np.array([0.425]), np.array([3.0]))
    assert found.validity(np.array([0.1])) == pytest.approx(0.9 * (0.5 + 2 / 3) / 2)


def test_screening_matches_scipy(rng):
    chances = rng.random(50) ** 4
    assert (reliability.benjamini_hochberg(chances) == (stats.false_discovery_control(chances) <= 0.05)).all()
    x, y = rng.normal(size=(2, 30))
    test = stats.pearsonr(x, y, alternative="less")
    assert reliability.negative_correlation_pvalue(test.statistic, 30.0, 15.0) == pytest.approx(test.pvalue)
    assert reliability.negative_correlation_pvalue(-1.0, 12.0, 1.0) == pytest.approx(1 / 12)
    assert reliability.binomial_tail(4.0, 10.0, 0.1) == pytest.approx(stats.binom.sf(3, 10, 0.1))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.integers(0, 25), st.integers(0, 40)), min_size=1, max_size=80))
def test_an_item_and_a_text_each_have_one_fold(rows):
    items, texts = np.array(rows).T
    for ids, fold in zip((items, texts), text_model.folds(items, texts, 0), strict=True):
        assert len(set(zip(ids, fold, strict=True))) == len(set(ids))


def test_no_model_is_trained_on_an_item_or_text_that_it_scores(rng, monkeypatch):
    items, texts = np.repeat(np.arange(60), 4), rng.integers(40, size=240)
    trained = []

    def fit(matrix, _texts, row_numbers):
        trained.append(row_numbers.astype(int))
        return np.zeros(1), len(trained) - 1

    monkeypatch.setattr(text_model, "fit", fit)
    folds = text_model.folds(items, texts, 0)
    models = text_model.held_out_scores(np.zeros((40, 1)), texts, np.arange(240.0), *folds)
    for row, model in enumerate(models.astype(int)):
        seen = trained[model]
        assert len(seen) > 100 and items[row] not in items[seen] and texts[row] not in texts[seen]


def test_the_text_features_match_scikit_learn():
    texts = ["Is it a clear, clear answer?", "a İstanbul answer 清晰地回答", "", "回答 it\tis", "qqq"]
    oracle = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2, sublinear_tf=True)
    expected, found = oracle.fit_transform(texts), text_model.features(texts)
    assert found.grams.to_list() == oracle.get_feature_names_out().tolist()
    assert found.matrix.toarray() == pytest.approx(expected.toarray(), abs=1e-6)


@pytest.mark.parametrize("count", [60, 3000])
def test_the_text_model_scores_as_scikit_learn_does_when_fully_fitted(rng, count):
    words = np.array(["".join(rng.choice(list("abcdefghijklmnop"), 6)) for _ in range(500)])
    held = rng.integers(500, size=(count, 15))
    targets = (rng.standard_normal(500)[held].sum(axis=1) > 2).astype(float)
    matrix = text_model.features([" ".join(row) for row in words[held]]).matrix
    oracle = LogisticRegression(class_weight="balanced", tol=1e-8, max_iter=1000).fit(matrix, targets)
    slopes, intercept = text_model.fit(matrix, np.arange(count), targets)
    expected = oracle.decision_function(matrix)
    assert np.abs(matrix @ slopes + intercept - expected).mean() < 0.1 * expected.std()
