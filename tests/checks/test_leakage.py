import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from tests.tables import table_of
from voirdire.checks.leakage import leakage
from voirdire.checks.settings import Settings
from voirdire.stats import text_model

LATIN = [first + second + "o" for first in ("ba", "de", "ki", "lu", "mo", "ny") for second in "cfgjpqvwxz"]
HAN = [chr(0x4E00 + 7 * n) + chr(0x5E00 + 11 * n) for n in range(60)]


def simulated(seed=0, *, n=600, words=LATIN, keyword="clearly", gap=" ", texts=None):
    """Rows of nonsense criteria, half with a keyword. `truth` is unrelated to the wording."""
    rng = np.random.default_rng(seed)
    pick = np.arange(n) if texts is None else rng.integers(texts, size=n)
    marked = rng.random(n) < 0.5
    wording = np.array([gap.join([*rng.choice(words, 5), *[keyword] * int(mark)]) for mark in marked])
    truth, noise = rng.random(n) < 0.5, rng.random(n) < 0.03
    rows = {"item": np.arange(n) // 3, "criterion": wording[pick], "marked": marked[pick], "truth": truth}
    return pl.DataFrame(rows | {"noise": noise}).unique(["item", "criterion"], maintain_order=True)


def only(rows, **columns):
    (finding,) = leakage(table_of(rows.select("item", "criterion", **columns)), Settings())
    return finding


@pytest.mark.parametrize(
    "options",
    [{}, {"words": HAN, "keyword": "清晰", "gap": ""}, {"texts": 60}],
    ids=["latin", "chinese", "chained"],
)
def test_a_judge_that_follows_a_keyword_fails_and_the_keyword_is_shown(options):
    finding = only(simulated(**options), verdict="marked", label="truth")
    assert (finding.status, finding.get("auc").value > 0.9) == ("fail", True)
    assert finding.get().value == pytest.approx(finding.get("auc").value - finding.get("label_auc").value)
    word, _, with_it, without, *_ = finding.figures[0].rows[0]
    assert (word, with_it, without) == (options.get("keyword", "clearly"), 1, 0)
    assert finding.next_step.to_shell() == "voirdire audit FILE --judge YOUR_JUDGE --only blind"


def test_a_judge_that_follows_many_rare_words_fails_among_thousands_of_criteria():
    rng = np.random.default_rng(0)
    words = np.array(["".join(rng.choice(list("abcdefghijklmnopqrstuvwxyz"), 7)) for _ in range(1000)])
    held = rng.integers(1000, size=(4000, 20))
    rows = {"item": range(4000), "criterion": [" ".join(row) for row in words[held]]}
    rows |= {"swayed": rng.standard_normal(1000)[held].sum(axis=1) > 0, "truth": rng.random(4000) < 0.5}
    finding = only(pl.DataFrame(rows), verdict="swayed", label="truth")
    assert (finding.status, finding.get("auc").value > 0.85) == ("fail", True)


def test_a_judge_that_copies_the_labels_passes_where_wording_predicts_them():
    finding = only(simulated(), verdict="marked", label="marked")
    assert (finding.status, finding.get().value) == ("pass", 0)
    assert finding.get("label_auc").value > 0.9 and finding.get().high > 0


def test_a_sound_judge_with_a_little_noise_does_not_fail():
    verdict = pl.col("truth") ^ pl.col("noise")
    assert {only(simulated(seed), verdict=verdict, label="truth").status for seed in range(5)} == {"pass"}


def test_remembering_a_text_is_not_leakage():
    by_text = pl.col("truth").first().over("criterion")
    finding = only(simulated(n=1500, texts=200), verdict=by_text, label="truth")
    assert finding.get("auc").low < 0.5 and finding.status != "fail" and not finding.figures


def test_scores_are_split_into_high_and_low():
    verdict, label = (2 + 3 * pl.col(column).cast(pl.Int8) for column in ("marked", "truth"))
    assert only(simulated(), verdict=verdict, label=label).status == "fail"


def test_without_labels_or_without_a_judge_it_only_informs():
    judged, labelled = only(simulated(), verdict="marked"), only(simulated(), label="marked")
    assert (judged.status, judged.metric, judged.threshold) == ("info", "auc", None)
    assert (labelled.status, labelled.metric, labelled.judge) == ("info", "label_auc", None)
    assert min(judged.get().value, labelled.get().value) > 0.9


def test_a_few_shared_criteria_or_one_verdict_for_all_are_skipped():
    assert "6 distinct criteria" in only(simulated(texts=6), verdict="marked").summary
    assert only(simulated(), verdict=pl.lit("met"), label="truth").status == "skipped"


def test_many_texts_are_sampled_by_item_and_it_says_so(monkeypatch):
    monkeypatch.setattr("voirdire.checks.leakage.MOST_TEXTS", 300)
    finding = only(simulated(), verdict="marked", label="truth")
    assert finding.get().n == 300
    assert "Measured on a random sample of 100 of the 200 items." in finding.notes


def test_slices_show_that_wording_only_told_the_domains_apart():
    rows = simulated(n=300).with_columns(label=pl.col("marked") ^ (pl.int_range(pl.len()) % 5 == 0))
    table = table_of(rows.select("item", "criterion", "label", domain="marked"))
    (finding,) = leakage(table, Settings(by=["domain"]))
    within = [metric for metric in finding.metrics if metric.where]
    assert finding.get("label_auc").low > 0.65
    assert [m.low < 0.5 < m.high for m in within] == [True, True] and sum(m.n for m in within) == rows.height


def test_criteria_that_all_items_share_do_not_end_the_fit_before_the_others_count():
    rng = np.random.default_rng(0)
    words = np.array(["".join(rng.choice(list("abcdefghijklmnop"), 6)) for _ in range(3000)])
    marked = rng.random(3000) < 0.5
    texts = [" ".join(rng.choice(words, 9)) for _ in range(3025)]
    texts[25:] = [text + " must" * mark for text, mark in zip(texts[25:], marked.tolist(), strict=True)]
    text = np.r_[np.tile(np.arange(25), 3000), np.arange(25, 3025)]
    met = np.r_[rng.random(75_000) < rng.choice([0.1, 0.5, 0.9], 25)[text[:75_000]], marked].astype(float)
    matrix = text_model.features(texts).matrix
    slopes, _ = text_model.fit(matrix, text, met)
    oracle = LogisticRegression(C=3025 / len(text), class_weight="balanced", tol=1e-8, max_iter=500)
    oracle.fit(matrix[text], met)
    found, right = (roc_auc_score(marked, (matrix @ each)[25:]) for each in (slopes, oracle.coef_[0]))
    assert found == pytest.approx(right, abs=0.02)
