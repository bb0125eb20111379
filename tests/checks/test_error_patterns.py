from dataclasses import replace
from random import Random

import numpy as np
import polars as pl
import pytest
from scipy import stats

import voirdire
from benchmarks.error_patterns import SETUPS
from voirdire.stats.subgroups import Sample, confirmed_features, pvalues

WORDS = [f"word{letter}{other}" for letter in "abcdefghij" for other in "klmno"]


def rows(verdict, seed=0, label=lambda rng: rng.random() < 0.5, **cells):
    """A quarter of the responses apologise. `verdict` is given the label, that fact and a random number."""
    rng, made = Random(seed), []
    for item in range(300):
        sorry, truth = rng.random() < 0.25, label(rng)
        text = " ".join(rng.sample([*rng.sample(WORDS, 12), *["apologies"] * sorry], 12 + sorry))
        made.append(
            {"item": item, "response": text, "label": truth, "verdict": verdict(truth, sorry, rng.random())}
            | cells
        )
    return made


def fooled(label, sorry, chance):
    return label or (sorry and chance < 0.7)


def patterns(data, **options):
    finding = voirdire.audit(data, only="error_patterns", **options).findings[0]
    return [tuple(metric.where.values()) for metric in finding.metrics if metric.name == "error_rate"]


SORRY = 'the response holds "apologies"'


def test_a_pattern_has_its_rates_and_all_its_cases(tmp_path):
    data = rows(fooled)
    finding = voirdire.audit(data, only="error_patterns", out=tmp_path).findings[0]
    could = [row for row in data if not row["label"] and "apologies" in row["response"]]
    wrong = {row["item"] for row in could if row["verdict"]}
    where = {"errors": "false passes", "pattern": SORRY}
    assert finding.get("error_rate", **where).value == pytest.approx(len(wrong) / len(could))
    assert finding.get("rest_error_rate", **where).value == 0
    assert set(pl.read_csv(tmp_path / "error_patterns.csv")["item"]) == wrong


def test_the_response_names_a_pattern_before_the_reasoning_that_quotes_it():
    data = rows(lambda label, sorry, chance: label or sorry)
    data = [row | {"rationale": "apologies" if "apologies" in row["response"] else "plain"} for row in data]
    assert patterns(data) == [("false passes", SORRY)]


def test_a_penalty_that_is_wrongly_met_is_a_false_fail():
    assert patterns(rows(fooled, weight=-1)) == [("false fails", SORRY)]


def test_scores_and_pairs():
    scores = rows(
        lambda label, sorry, chance: min(5, label + 2 * (sorry and chance < 0.7)),
        label=lambda rng: rng.randint(1, 5),
    )
    assert patterns(scores) == [("scores too high", SORRY)]
    pairs = rows(lambda label, sorry, chance: "b" if sorry and chance < 0.7 else "a", label=lambda rng: "a")
    pairs = pl.DataFrame(pairs).rename({"response": "response_b"}).with_columns(response_a=pl.lit("Fine."))
    assert patterns(pairs) == [("wrong picks", 'the worse response holds "apologies"')]


def test_what_marks_a_good_response_is_no_pattern():
    """A judge that guesses is too high most often on the lowest labels."""
    data = rows(lambda label, sorry, chance: 1 + int(5 * chance), label=lambda rng: rng.randint(1, 5))
    assert (
        patterns([row | {"response": row["response"] + " awful" * (row["label"] == 1)} for row in data]) == []
    )


@pytest.mark.parametrize("name", [name for name in SETUPS if SETUPS[name].criteria == 1])
def test_the_benchmarks_causes_are_named_and_random_errors_have_none(data, name):
    assert SETUPS[name].named(0) == [True] * bool(SETUPS[name].plant)


def test_errors_that_gather_in_random_items_seldom_give_a_pattern():
    def finds_one(seed):
        rng = np.random.default_rng(seed)
        items = np.repeat(np.arange(300), 5)
        error = (rng.random(300) < 0.2)[items] & (rng.random(1500) < 0.75)
        rows, features = np.nonzero((rng.random((300, 60)) < rng.uniform(0.02, 0.5, 60))[items])
        sample = Sample(error, items, 0 * items, rows, features, 60)
        return bool(confirmed_features(sample, items % 2 == 0, np.ones(60), 3))

    # A search covers two kinds of error, which share the 5%.
    assert sum(map(finds_one, range(200))) <= 5


def test_the_writer_names_a_pattern_and_no_text_takes_the_words_out(tmp_path):
    asked = []

    def writer(prompt):
        asked.append(prompt)
        return "Here is the name:\n**Takes regret for an answer.**"

    report = voirdire.audit(rows(fooled), writer=writer, only="error_patterns", store=None)
    assert '(the writer: "Takes regret for an answer")' in report.findings[0].summary
    assert len(asked) == report.usage.calls == 1 and SORRY in asked[0]
    report.without_text().save(tmp_path / "bare")
    saved = "".join(file.read_text(errors="ignore") for file in (tmp_path / "bare").rglob("*.*"))
    assert "the response holds [text 1]" in saved and "apologies" not in saved and "regret" not in saved


def test_held_out_items_are_not_searched(tmp_path):
    pl.DataFrame({"item": range(300), "part": ["choose", "choose", "held_out"] * 100}).write_csv("split.csv")
    report = voirdire.audit(rows(fooled), only="error_patterns", split="split.csv")
    items = report.table.cases["item"].gather([case for case, _ in report.findings[0].failing])
    assert items.len() and all(int(item) % 3 < 2 for item in items)


def test_the_pvalue_is_the_larger_of_two_tests_and_copies_of_a_row_add_nothing():
    error, holds = np.arange(200) % 10 < np.where(np.arange(200) < 40, 5, 2), np.arange(200) < 40

    def pvalue(copies):
        rows = np.flatnonzero(np.repeat(holds, copies))
        items = np.repeat(np.arange(200), copies)
        sample = Sample(np.repeat(error, copies), items, 0 * items, rows, 0 * rows, 1)
        return pvalues(sample, items >= 0)[0]

    table = stats.contingency.crosstab(holds, error).count
    ratio = stats.chi2_contingency(table, correction=False, lambda_="log-likelihood").pvalue / 2
    assert pvalue(1) == pytest.approx(ratio) == pvalue(4)


def with_doubt(column, seed, **cells):
    """Apologies cause most errors, and `column` is low on all of them."""
    rng = Random(seed)
    data = rows(lambda label, sorry, chance: label or chance < (0.6 if sorry else 0.1), 1, **cells)
    return [row | {column: rng.uniform(0.5, 0.7) + 0.29 * (row["verdict"] == row["label"])} for row in data]


@pytest.mark.parametrize("judges", [1, 2])
def test_the_judge_s_confidence_does_not_hide_the_cause(judges):
    data = [row for seed in range(judges) for row in with_doubt("confidence", seed, judge=f"j{seed}")]
    assert patterns(data) == [("false passes", SORRY)]


def test_a_column_of_both_cases_and_verdicts_counts_once():
    table = voirdire.load(with_doubt("latency", 0))
    both = replace(table, verdicts=table.attach(table.verdicts, "latency"))
    assert patterns(both) == patterns(table)
    assert patterns(table)[0][1].startswith("latency is at most")


def test_a_few_criteria_are_named_and_not_told_apart_by_their_length():
    data = [
        row | {"criterion": criterion}
        for seed, criterion in enumerate(("Wit", "Pace", "Coherence", "Relevance", "Engagement"))
        for row in rows(lambda label, _, chance, seed=seed: label or (seed < 2 and chance < 0.6), seed)
    ]
    data = [row | {"response": "A story.", "system": "s"} for row in data]
    assert {name for _, name in patterns(data)} == {'criterion is "Wit"', 'criterion is "Pace"'}


def test_a_lesser_pattern_is_set_against_the_cases_in_no_pattern():
    data = [
        {
            "item": n,
            "criterion": criterion,
            "label": False,
            "verdict": Random(f"{n}{criterion}").random() < rate,
        }
        for criterion, rate in {"Wit": 0.9, "Pace": 0.3, "Plot": 0, "Tone": 0}.items()
        for n in range(200)
    ]
    finding = voirdire.audit(data, only="error_patterns").findings[0]
    assert [metric.value for metric in finding.metrics if metric.name == "rest_error_rate"] == [0, 0]
    assert finding.get("rest_error_rate", errors="false passes", pattern='criterion is "Pace"').n == 400


def test_rare_errors_outlast_the_sample_of_a_large_table_and_keep_their_rates():
    item = np.arange(60_000)
    sorry, label = item % 20 == 0, item % 3 > 0
    data = pl.DataFrame({"item": item, "label": label, "verdict": label | (item % 1200 == 0)})
    data = data.with_columns(response=np.where(sorry, "Our apologies for that", "Our thoughts for that"))
    finding = voirdire.audit(data, only="error_patterns").findings[0]
    rate = next(metric for metric in finding.metrics if metric.name == "error_rate")
    assert (finding.example_count, rate.low < 50 / 1000 < rate.high < 0.1) == (50, True)
