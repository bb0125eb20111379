"""Scores and probabilities against binary labels, recorded and live. The judges are simulated."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import voirdire
from voirdire import Case, InputError
from voirdire.commands.grading import with_scores_cut
from voirdire.judges import resolve_judge
from voirdire.judges.replies import ReplyReader

_rng = np.random.default_rng(0)
MET = _rng.random(200) < 0.6
_LATENT = 3 * MET + _rng.normal(size=200)
# It leans to "unmet": hardly any probability reaches a half.
CHANCE = (1 / (1 + np.exp(4 - _LATENT))).round(4)
POINTS = np.clip((_LATENT + 2).round(), 1, 5).astype(int)
WORDS = np.where(MET, "pass", "fail")


def rows(verdict=None, label=WORDS, **more):
    columns = {
        "item": range(200),
        "response": [str(i) for i in range(200)],
        "verdict": verdict,
        "label": label,
    }
    return pl.DataFrame({name: cells for name, cells in (columns | more).items() if cells is not None})


def agreement(data, *judge, **options):
    return voirdire.audit(data, *judge, only="agreement", store=None, **options).finding("agreement")


@pytest.mark.parametrize(
    ("scores", "label"), [(CHANCE, WORDS), (POINTS, MET.astype(int)), ((CHANCE * 100).round(), WORDS)]
)
def test_scores_need_no_flag(scores, label):
    report = voirdire.audit(rows(scores, label), only=["agreement", "coverage"])
    found = report.finding("agreement")
    assert report.finding("coverage").get().value == 1
    assert found.get("auc").value == pytest.approx(roc_auc_score(MET, scores))
    in_sample = balanced_accuracy_score(MET, scores >= found.get("cutoff").value)
    assert found.status == "pass" and 0.85 < found.get().value <= in_sample + 0.01
    assert found.next_step.options["cutoff"] == found.get("cutoff").value
    assert len(report.warnings) == 1 and "No cut-off was given" in report.warnings[0]


def test_few_labels_or_criteria_without_any_leave_one_binary_scale():
    few = [int(met) if i < 12 else None for i, met in enumerate(MET)]
    assert [str(scale) for scale in voirdire.load(rows(POINTS, few)).scales] == ["binary"]
    some = [word if i % 4 == 0 else None for i, word in enumerate(WORDS.tolist())]
    table = voirdire.load(rows(POINTS, some, criterion=[f"Says {i}." for i in range(200)]))
    assert [str(scale) for scale in table.scales] == ["binary"] and table.verdicts["verdict"].count() == 200


def test_a_slip_among_binary_verdicts_is_no_score():
    table = voirdire.load(rows([2, -1, -1, *MET[3:].astype(int).tolist()]))
    assert table.verdicts["verdict"].null_count() == 3


@pytest.mark.parametrize("options", [{}, {"scale": "1-5"}])
def test_a_cutoff_gives_the_same_verdicts_recorded_live_and_saved(options, tmp_path):
    expected = balanced_accuracy_score(MET, POINTS >= 4)
    saved = voirdire.load(rows(POINTS), **options).save(tmp_path / "saved.csv")[0]
    for data, *judge in ([rows(POINTS)], [saved], [rows(), lambda case: int(POINTS[int(case.response)])]):
        found = agreement(data, *judge, cutoff=4, **options)
        assert found.get().value == pytest.approx(expected)
        assert found.get("auc").value == pytest.approx(roc_auc_score(MET, POINTS))


@pytest.mark.parametrize("options", [{}, {"scale": "1-5"}])
def test_a_live_scorer_is_measured_as_a_recorded_one_and_probed(options):
    def judge(case):
        return int(POINTS[int(case.response)]) if case.response.isdigit() else 1

    report = voirdire.audit(
        rows(criterion="Is good."), judge, only=["agreement", "stability"], store=None, **options
    )
    assert report.finding("agreement").get().value == agreement(rows(POINTS)).get().value
    assert report.finding("stability").status == "pass"
    assert "No cut-off was given" in report.warnings[0]


def test_a_cutoff_cuts_numeric_labels_too_and_is_read_from_the_config(tmp_path):
    (tmp_path / "v.toml").write_text("cutoff = 4")
    table = voirdire.load(rows(POINTS, POINTS[::-1].copy()), config=tmp_path / "v.toml")
    assert table.labels["label"].to_list() == (POINTS[::-1] >= 4).tolist()
    again = voirdire.load(table.save(tmp_path / "saved.csv")[0], cutoff=2)
    assert again.labels["label"].to_list() == (POINTS[::-1] >= 2).tolist()
    assert again.verdicts["verdict"].to_list() == (POINTS >= 2).tolist()


@pytest.mark.parametrize("label", [None, WORDS])
@pytest.mark.parametrize("cutoff", [0.5, 7])
def test_a_cutoff_outside_the_scale_is_refused(cutoff, label):
    with pytest.raises(InputError, match="outside the scale"):
        voirdire.load(rows(POINTS, label), cutoff=cutoff)


def test_a_confidence_suggests_a_cutoff_that_mends_the_judge():
    data = rows(CHANCE >= 0.5, confidence=np.maximum(CHANCE, 1 - CHANCE))
    before = agreement(data)
    assert before.status == "fail" and before.get("auc").value == pytest.approx(roc_auc_score(MET, CHANCE))
    assert agreement(data, **before.next_step.options).status == "pass"


def test_noise_does_not_pass_by_a_fitted_cutoff():
    found = agreement(rows(np.random.default_rng(1).random(200)))
    assert found.status == "fail" and found.get().low < 0.5


def test_a_model_that_replies_with_a_score_needs_no_flag():
    table = voirdire.load(rows())
    replies = [ReplyReader().read(f"Fine.\nScore: {points}", [Case()])[0] for points in POINTS]
    results, cutoff = with_scores_cut(table, resolve_judge("ollama/model"), range(200), replies)
    assert [result.score for result in results] == POINTS.tolist() and cutoff == 2.5


def test_no_cutoff_is_suggested_for_scores_that_run_the_wrong_way():
    found = agreement(rows(1 - CHANCE))
    assert found.status == "fail" and "wrong way" in found.summary and found.get("cutoff") is None


def test_one_score_for_everything_fails():
    assert agreement(rows([3] * 200)).status == "fail"


def test_a_cutoff_above_a_live_judges_scale_is_named():
    report = voirdire.grade(rows(), lambda case: float(CHANCE[int(case.response)]), cutoff=4, store=None)
    assert "is above the scale" in report.warnings[0]


def test_two_versions_are_compared_at_one_cutoff():
    report = voirdire.compare(rows(POINTS, POINTS >= 3), rows(POINTS, POINTS >= 5))
    assert report.table.verdicts["fitted_cutoff"].n_unique() == 1
    assert sum("No cut-off was given" in warning for warning in report.warnings) == 1


def test_a_comparison_of_scores_takes_labels_of_either_kind_with_a_cutoff():
    versions = rows(POINTS, None), rows(POINTS[::-1].copy(), None)
    for label, expected in ((WORDS, MET), (POINTS, POINTS >= 4)):
        labels = rows(None, label, system="old").drop("response")
        table = voirdire.compare(*versions, labels=labels, cutoff=4).table
        assert table.labels["label"].to_list() == expected.tolist()
    with pytest.raises(InputError, match="cutoff"):
        voirdire.compare(*versions, labels=rows(system="old").drop("response"))
