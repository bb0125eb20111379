"""`replacement` and `effective_votes`."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import voirdire
from voirdire.stats.raters import below_pvalue, benjamini_yekutieli, effective_votes


def audit(truth, verdicts, annotators, items=None, scale="binary", **options):
    keys = {"item": np.arange(len(truth)) if items is None else items, "response_id": np.arange(len(truth))}
    labels = pl.concat(
        pl.DataFrame(keys | {"annotator": f"a{n}", "label": each}) for n, each in enumerate(annotators)
    )
    rows = pl.DataFrame(keys | {"verdict": verdicts, "scale": scale})
    return voirdire.audit(rows, labels=labels, only="replacement", **options).finding("replacement")


def noisy(truth, error, seed):
    return truth ^ (np.random.default_rng(seed).random(len(truth)) < error)


def test_the_published_values(data):
    folder = data / "alt-test"
    report = voirdire.audit(folder / "verdicts.csv", labels=folder / "labels.csv", only="replacement")
    for judge, winning, advantage in [
        ("gpt-4o", 0.9, 0.8986),
        ("gemini_flash", 0.6, 0.8215),
        ("mistral-v03", 0.5, 0.8291),
    ]:
        finding = report.finding("replacement", judge)
        assert (finding.status, finding.metric) == ("info", "winning_rate")
        assert finding.get().value == pytest.approx(winning)
        assert finding.get("advantage_probability").value == pytest.approx(advantage, abs=5e-5)


def test_a_judge_does_not_replace_anyone_by_leaving_cases_unanswered():
    truth = np.arange(300) % 2 == 0
    annotators = [noisy(truth, 0.1, seed) for seed in range(3)]
    for unanswered, status in ((3, "pass"), (120, "inconclusive")):
        verdicts = [None] * unanswered + truth[unanswered:].tolist()
        assert audit(truth, verdicts, annotators, thresholds={"replacement": 0.5}).status == status


def test_the_tests_match_scipy():
    rng = np.random.default_rng(0)
    values = rng.integers(-1, 2, 80)
    expected = stats.ttest_1samp(values, 0.1, alternative="less").pvalue
    assert below_pvalue(values, np.arange(80), 0.1) == pytest.approx(expected)
    # Copies of a row within its item are no further evidence.
    assert below_pvalue(np.repeat(values, 5), np.repeat(np.arange(80), 5), 0.1) == pytest.approx(expected)
    pvalues = rng.random(40) ** 6
    assert (
        benjamini_yekutieli(pvalues) == (stats.false_discovery_control(pvalues, method="by") <= 0.05)
    ).all()


def test_ties_on_a_few_items_prove_nothing():
    assert below_pvalue(np.zeros(30), np.arange(30) % 3, 0.1) == pytest.approx(0.9**3)


TRUTH = np.arange(300) % 2 == 0
PEOPLE = [noisy(TRUTH, 0.1, seed) for seed in range(3)]


@pytest.mark.parametrize(("error", "status"), [(0.02, "pass"), (0.45, "fail")])
def test_a_threshold_makes_it_a_gate(error, status):
    assert audit(TRUTH, noisy(TRUTH, error, 9), PEOPLE, thresholds={"replacement": 0.5}).status == status


def test_epsilon_is_the_allowance():
    judge = noisy(TRUTH, 0.25, 9)
    assert [audit(TRUTH, judge, PEOPLE, epsilon=each).get().value for each in (0.05, 0.3)] == [0, 1]
    with pytest.raises(voirdire.InputError, match="epsilon"):
        audit(TRUTH, judge, PEOPLE, epsilon=10)


def test_pairs_go_by_their_side():
    def sides(values, strong=False):
        return np.where(values, "a>>b" if strong else "a", "b")

    found = audit(TRUTH, sides(TRUTH, strong=True), map(sides, PEOPLE), scale="pair")
    assert found.get().value == 1


def test_always_saying_met_does_not_pass_where_nearly_all_is_met():
    truth = np.arange(300) % 30 > 0
    people = [noisy(truth, 0.03, seed) for seed in range(3)]
    found = audit(truth, np.ones(300, bool), people, thresholds={"replacement": 0.5})
    assert found.status == "inconclusive"
    assert "always giving the usual answer" in found.summary


def test_it_needs_thirty_shared_cases():
    assert audit(TRUTH[:29], TRUTH[:29], [each[:29] for each in PEOPLE]).status == "skipped"
    assert audit(TRUTH, TRUTH, PEOPLE[:1]).status == "skipped"


def test_effective_votes_on_agent_steps(data):
    report = voirdire.audit(data / "agent-steps" / "verdicts.parquet", only="agreement")
    best = report.finding("agreement", "Gemini-3-Flash-Preview-Thinking")
    votes = best.get("effective_votes")
    assert votes.value == pytest.approx(1.79, abs=0.005)
    assert votes.low < votes.value < votes.high
    assert best.get("accuracy").value == pytest.approx(0.8563, abs=5e-5)


def test_effective_votes_follow_the_correlation_of_errors():
    errors = (np.random.default_rng(0).random((4000, 4)) < 0.2).astype(float)
    items = np.arange(4000)
    assert effective_votes(errors, items).value == pytest.approx(4, abs=0.2)
    assert effective_votes(errors[:, [0, 0, 0]], items).value == pytest.approx(1)
    mean = np.corrcoef(errors[:, [0, 0, 1]].T)[np.triu_indices(3, 1)].mean()
    assert effective_votes(errors[:, [0, 0, 1]], items).value == pytest.approx(3 / (1 + 2 * mean))
    assert effective_votes(errors * [1, 0, 0, 0], items).value is None


def test_a_live_panel_is_worth_what_its_members_are(tmp_path):
    (tmp_path / "members.py").write_text(
        "def one(case): return int(case.response[1:]) % 2 == 0 or int(case.response[1:]) % 5 == 0\n"
        "def twin(case): return one(case)\n"
        "def other(case): return int(case.response[1:]) % 2 == 0 and int(case.response[1:]) % 7 > 0\n"
    )
    members = [f"members.py:{name}" for name in ("one", "twin", "other")]
    rows = [{"item": i, "response": f"R{i}", "criterion": "Is even.", "label": i % 2 == 0} for i in range(70)]
    apart = voirdire.audit(rows, members, only="agreement", store=None).findings[0].get("effective_votes")
    panel = voirdire.audit(rows, voirdire.JudgeSpec(members=members), only="agreement", store=None, out="r")
    assert 1 < apart.value < 2.5
    assert panel.findings[0].get("effective_votes") == apart
    assert voirdire.audit("r", only="agreement").findings[0].get("effective_votes") == apart
