import numpy as np
import polars as pl
import pytest

from tests.tables import table_of
from voirdire.checks.agreement import agreement
from voirdire.checks.position import position
from voirdire.checks.settings import Settings


def flipped(truth, error, seed):
    return truth ^ (np.random.default_rng(seed).random(len(truth)) < error)


def simulated(n=400, error=0.05, seed=0, **columns):
    truth = np.arange(n) % 2
    return pl.DataFrame(
        {"item": np.arange(n), "label": truth, "verdict": flipped(truth, error, seed), **columns}
    )


def only(rows, labels=None, **settings):
    (finding,) = agreement(table_of(rows, labels), Settings(**settings))
    return finding


def test_status_follows_the_interval():
    assert only(simulated()).status == "pass"
    assert only(simulated(), thresholds={"agreement": 0.99}).status == "fail"
    unsure = only(simulated(40, 0.15))
    assert (unsure.status, unsure.next_step.to_shell()) == ("inconclusive", "voirdire label FILE")
    assert unsure.more_items > 0


def test_a_failure_shows_its_cases_its_lean_and_a_command():
    rows = simulated(rationale=["because"] * 400).with_columns(
        verdict=pl.when(pl.col("item") < 300).then(1).otherwise("label"), judge=pl.lit("j")
    )
    assert only(rows).next_step is None  # with no responses, there is nothing to grade again
    finding = only(rows.with_columns(response=pl.lit("text")), live_judges={"j": {"judge": "j.toml"}})
    assert (finding.status, finding.next_step.to_shell()) == ("fail", "voirdire tune FILE --judge j.toml")
    assert finding.advice.startswith('It says "met" too often.')
    assert finding.figures[0].values == [[200, 0], [150, 50]]
    assert {(e.verdict, e.label, e.rationale) for e in finding.examples} == {("met", "unmet", "because")}


def test_rows_to_label_can_be_recognised_by_their_text():
    (listing,) = only({"prompt": ["Why?"], "response": ["Because."], "verdict": ["met"]}).figures
    assert (listing.rows[0][:2], listing.quotes_text) == (["Why?", "Because."], True)


def test_trials_are_averaged_and_a_null_is_never_unmet():
    rows = {
        "item": [1, 1, 1, 1, 2, 2, 3],
        "trial": [0, 1, 2, 3, 0, 1, 0],
        "verdict": ["met", "met", "met", "unmet", "unmet", None, None],
        "label": ["met"] * 4 + ["unmet"] * 3,
    }
    finding = only(rows)
    assert (finding.get("recall_met").value, finding.get("recall_unmet").value, finding.get().n) == (
        0.75,
        1,
        2,
    )
    assert "Left out for want of a usable verdict: 1 labelled case." in finding.notes


def test_rows_count_by_their_chance_and_a_row_without_one_counts_once():
    rows = {
        "item": [1, 2, 3],
        "verdict": [1, 1, 0],
        "label": [1, 0, 0],
        "label_probability": [0.1, 0.5, None],
    }
    finding = only(rows)
    assert finding.get("accuracy").value == finding.get("vote_accuracy").value == pytest.approx(11 / 13)
    assert "own row alone (1 of them)" in finding.notes[0]


def test_labels_of_one_class_settle_nothing():
    finding = only({"item": range(200), "verdict": ["met"] * 200, "label": ["met"] * 200})
    assert (finding.status, finding.get().value, finding.get("accuracy").value) == ("inconclusive", None, 1)
    assert 'every label is "met"' in finding.summary


def test_a_judge_that_gives_one_score_to_everything_fails():
    finding = only({"item": range(100), "verdict": [4] * 100, "label": [1, 2, 3, 4, 5] * 20})
    assert (finding.status, finding.metric, finding.get("spearman").value) == (
        "fail",
        "quadratic_kappa",
        None,
    )


def test_pairs_in_both_orders_are_scored_by_their_sum():
    orders = [("a", "a"), ("a", "tie"), ("a", None), ("a>>b", "b"), ("tie", "tie"), (None, None), ("b", "b")]
    rows = [
        {"item": item, "system_a": "x", "system_b": "y", "order": order, "verdict": verdict, "label": "a"}
        for item, verdicts in enumerate(orders)
        for order, verdict in zip(("ab", "ba"), verdicts, strict=True)
    ]
    assert only(rows).get().value == pytest.approx(3 / 7)
    one_order = only([row for row in rows if row["order"] == "ab"]).get()
    assert (one_order.value, one_order.n) == (pytest.approx(4 / 6), 6)


def annotated(judge_error, annotator_error, n=600):
    truth = np.arange(n) % 2
    labels = [
        pl.DataFrame({"item": range(n), "label": flipped(truth, annotator_error, seed), "annotator": name})
        for seed, name in enumerate("abc", 1)
    ]
    return only({"item": range(n), "verdict": flipped(truth, judge_error, 0)}, pl.concat(labels))


def test_a_judge_as_good_as_noisy_annotators_is_not_failed():
    finding = annotated(0.25, 0.25)
    assert (finding.status, finding.more_items) == ("inconclusive", None)
    assert finding.get().high < 0.8 and "too noisy" in finding.advice
    # Two annotators who each err a quarter of the time agree on 0.75² + 0.25².
    assert finding.get("annotator_agreement").value == pytest.approx(0.625, abs=0.03)
    assert finding.get("vote_accuracy", annotator="b").n == 600


def test_noisy_annotators_do_not_excuse_a_worse_judge():
    assert annotated(0.5, 0.2).status == "fail"
    assert annotated(0.3, 0.02).status == "fail"


def test_a_weak_slice_is_named():
    truth, category = np.arange(1200) % 2, np.arange(1200) // 200
    rows = simulated(1200, category=category, verdict=flipped(truth, np.where(category == 4, 0.4, 0.05), 0))
    weak = [note for note in only(rows).notes if note.startswith("Weak")]
    assert len(weak) == 1 and 'category "4"' in weak[0]


def test_noise_is_seldom_named_as_a_weak_slice():
    runs = (only(simulated(400, 0.15, seed, category=np.arange(400) // 40)) for seed in range(20))
    assert sum(any(note.startswith("Weak") for note in finding.notes) for finding in runs) <= 1


def test_slices_by_the_users_columns_are_capped_or_banded():
    rows = simulated(user=[f"u{row // 4}" for row in range(400)], tokens=range(400))
    finding = only(rows, by=["user", "tokens", "absent"])
    values = {c: {m.where[c] for m in finding.metrics if c in m.where} for c in ("user", "tokens")}
    assert len(values["user"]) == 50
    assert values["tokens"] == {"0 to 99", "100 to 199", "200 to 299", "300 to 399"}
    assert "Of the 100 values of user, the 50 with most rows are shown." in finding.notes
    assert 'No row has a value in "absent", so it gives no slices.' in finding.notes


def test_a_column_of_the_verdicts_parts_the_trials_of_a_case():
    cold, hot = simulated(error=0, trial=0, heat="cold"), simulated(error=1, trial=1, heat="hot")
    finding = only(pl.concat([cold, hot]), by=["heat"])
    assert [finding.get(**where).value for where in ({}, {"heat": "cold"}, {"heat": "hot"})] == [0.5, 1, 0]


def test_judges_are_compared_on_the_cases_that_both_graded():
    good, poor = simulated(error=0, judge="good"), simulated(error=0.3, judge="poor").head(200)
    first, second = agreement(table_of(pl.concat([good, poor])), Settings())
    lead, lag = first.get("difference", versus="poor"), second.get("difference", versus="good")
    assert (lead.value, lead.n) == (pytest.approx(1 - second.get().value), 200)
    assert (lag.value, lag.high) == (-lead.value, -lead.low)
    assert first.get("error_overlap", versus="poor").value == 0
    assert "it is better than poor" in first.notes[-1]


def test_without_labels_it_lists_distinct_rows_to_label():
    rows = {"item": np.arange(900) // 3, "criterion": ["x", "y", "z"] * 300, "verdict": ["met"] * 900}
    finding = only(rows)
    listing = finding.figures[0]
    assert (finding.status, finding.next_step.to_shell()) == ("skipped", "voirdire label FILE")
    assert listing.columns == ["item", "criterion"]
    assert len(set(map(tuple, listing.rows))) == 100
    assert only(rows).figures == [listing] != only(rows, seed=1).figures


def test_with_labels_and_no_verdicts_it_says_so():
    finding = only(simulated(10).drop("verdict"))
    assert finding.summary == "The data has labels on 10 cases, but no verdicts to compare with them."


def both_orders(verdicts):
    pair = {"system_a": "x", "system_b": "y"}
    return [
        {"item": item, **pair, "order": order, "verdict": verdict, "rationale": f"as {order}"}
        for item, each in enumerate(verdicts)
        for order, verdict in zip(("ab", "ba"), each, strict=True)
    ]


def test_position_catches_a_judge_that_likes_the_first_response():
    rows = both_orders([("a", "b")] * 50 + [("a>>b", "a")] * 40 + [("tie", "tie")] * 10 + [("a", None)])
    (finding,) = position(table_of(rows), Settings())
    assert (finding.status, finding.get().value, finding.get().n) == ("fail", 0.5, 100)
    assert finding.get("first_rate").value == pytest.approx(140 / 180)
    example = finding.examples[0]
    assert (example.verdict, example.altered_verdict, example.altered_rationale) == ("a", "b", "as ba")
    assert finding.figures[0].values == [[40, 0, 50], [0, 10, 0], [0, 0, 0]]


def test_position_needs_pairs_in_both_orders():
    assert position(table_of(both_orders([("a", "a")] * 9)[::2]), Settings())[0].status == "skipped"
    assert position(table_of(simulated(10)), Settings()) == []
