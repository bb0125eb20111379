"""`calibration`, `automation`, abstentions, and labels on the rows that a simulated judge left."""

import tomllib

import numpy as np
import polars as pl
import pytest
from scipy.stats import beta
from typer.testing import CliRunner

import voirdire
from voirdire.cli.commands import app
from voirdire.stats import automation


def judged(count=1000, seed=0, overconfidence=0.0):
    rng = np.random.default_rng(seed)
    sure, label = 1 - 0.5 * rng.random(count) ** 3, rng.random(count) < 0.5
    verdict = label ^ (rng.random(count) > sure - overconfidence)
    columns = {"item": range(count), "response": [f"text {i}" for i in range(count)]}
    return pl.DataFrame(columns | {"verdict": verdict, "confidence": sure, "label": label})


def finding(check, data, **options):
    return voirdire.audit(data, only=check, **options).finding(check)


def abstaining(rows, below):
    left = pl.col("confidence") < below
    return rows.with_columns(
        verdict=pl.when(~left).then("verdict"), error=pl.when(left).then(pl.lit("abstained"))
    )


def test_the_published_values_come_out(data):
    report = voirdire.audit(
        data / "confidence" / "pairs.csv", only=["agreement", "calibration", "automation"]
    )
    expected = [(0.750, 0.0969, 0.1689, 0.7323), (0.756, 0.0493, 0.1638, 0.7430)]
    for judge, values in zip(report.table.judges, expected, strict=True):
        found = report.finding("calibration", judge)
        names = ("accuracy", "ece", "brier", "failure_auroc")
        assert [found.get(name).value for name in names] == pytest.approx(values, abs=5e-5)
    mistral = report.finding("automation", report.table.judges[0])
    assert mistral.get().value == 0 and mistral.summary.startswith("Nothing can be certified")


def test_a_probe_does_not_fail_a_judge_on_the_few_cases_that_it_did_not_leave(tmp_path):
    (tmp_path / "j.py").write_text(
        "def grade(case):\n"
        "    item = int(case.prompt)\n"
        "    is_sure = case.response == f'text {item}' or item % 3 == 0\n"
        "    return {'verdict': True, 'confidence': 0.9 if is_sure else 0.6}"
    )
    data = judged(90).select("item", "response", prompt="item", criterion=pl.lit("Gives the number."))
    judge = voirdire.JudgeSpec(function=f"{tmp_path / 'j.py'}:grade", min_confidence=0.8)
    found = voirdire.audit(data, judge, only="blind", store=None).finding("blind")
    assert found.get().value == 1 and found.status == "inconclusive" and "abstained" in found.summary


def test_a_threshold_makes_gates_of_them():
    gates = {"calibration": 0.08, "automation": 0.5}
    for rows, status in ((judged(), "pass"), (judged(overconfidence=0.2), "fail")):
        assert finding("calibration", rows).status == "info"
        report = voirdire.audit(rows, only=list(gates), thresholds=gates)
        assert [each.status for each in report.findings] == [status, status]


def test_on_independent_rows_the_bound_is_the_binomial_one():
    wrong = 1.0 * (np.arange(200) < 4)
    curve = automation.error_curve(np.zeros(1), np.ones(200), wrong, np.arange(200), np.ones(200))
    assert curve.upper()[0] == pytest.approx(beta.ppf(0.95, 5, 196))


@pytest.mark.parametrize(("items", "certified"), [(58, False), (62, True)])
def test_copies_of_a_row_certify_no_more_than_it_does(items, certified):
    item = np.repeat(np.arange(items), 10)
    ones = np.ones(len(item))
    curve = automation.error_curve(np.zeros(1), ones, 0 * ones, item, ones)
    assert (automation.certify(curve, 0.05) is not None) == certified


def test_the_promise_holds_where_whole_items_go_wrong():
    certified = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        item, sure = np.repeat(np.arange(100), 6), rng.random(600).round(1)
        wrong = 1.0 * (rng.random(100) < 0.055)[item]
        curve = automation.error_curve(automation.thresholds_of(sure), sure, wrong, item, np.ones(600))
        certified += automation.certify(curve, 0.05) is not None
    assert certified <= 3


def test_an_error_on_the_surest_row_does_not_end_the_search():
    rows = judged(200).sort("confidence").with_columns(verdict=pl.col("label") ^ (pl.int_range(200) == 199))
    assert finding("automation", rows).get().value == 1


def test_too_few_labels_are_told_how_many_it_takes():
    rows = judged(40).with_columns(verdict="label")
    found = finding("automation", rows)
    assert found.get("min_confidence").value is None and 19 <= found.get("more_labels").value <= 45
    assert finding("automation", rows, thresholds={"automation": 0.5}).status == "inconclusive"


def test_label_probability_weighs_the_errors():
    rare = pl.col("verdict") != pl.col("label")
    rows = judged().with_columns(label_probability=pl.when(rare).then(0.1).otherwise(1.0))
    assert finding("automation", rows).get().value < finding("automation", judged()).get().value / 1.5


def test_the_certified_judge_is_written_and_abstains_as_promised(tmp_path):
    rows = judged(400)
    answers = {text: {"verdict": v, "confidence": c} for _, text, v, c, _ in rows.iter_rows()}
    (tmp_path / "mine.py").write_text(
        f"ANSWERS = {answers}\ndef grade(case):\n    return ANSWERS[case.response]"
    )
    (tmp_path / "mine.toml").write_text(spec := 'name = "mine"\nfunction = "mine.py:grade"\n')
    data, options = rows.drop("verdict", "confidence"), {"store": None}
    report = voirdire.audit(
        data, tmp_path / "mine.toml", only="automation", max_error=0.1, out=tmp_path / "r", **options
    )
    found, copy = report.finding("automation"), tmp_path / "r" / "mine.certified.toml"
    assert tomllib.loads(copy.read_text())["min_confidence"] == found.get("min_confidence").value
    assert (tmp_path / "mine.toml").read_text() == spec
    coverage = voirdire.grade(data, copy, **options).finding("coverage")
    assert coverage.status == "pass"
    assert 0 < coverage.get("abstention_rate").value == pytest.approx(1 - found.get().value)


def test_a_certified_cascade_passes_no_more_cases_on(tmp_path):
    rows = judged(400)
    answers = {text: (v, c) for _, text, v, c, _ in rows.iter_rows()}
    (tmp_path / "j.py").write_text(
        f"def first(case):\n    return {answers}[case.response]\ndef cocky(case):\n    return (True, 1.0)"
    )
    (tmp_path / "c.toml").write_text('combine = "cascade"\nmembers = ["j.py:first", "j.py:cocky"]')
    data = rows.drop("verdict", "confidence")
    report = voirdire.audit(data, "c.toml", only="automation", max_error=0.1, out="r", store=None)
    found = report.finding("automation")
    graded = voirdire.grade(data, "r/c.certified.toml", store=None).table.verdicts
    assert 1 > graded["verdict"].count() / 400 == pytest.approx(found.get().value)
    assert "Put `min_confidence" not in found.summary


def test_a_judges_own_cutoff_holds_on_the_scale_that_it_is_asked_on(tmp_path):
    (tmp_path / "j.py").write_text("def grade(case):\n    return (1 + int(case.response[5:]) % 5, 0.9)")
    data = judged(100).select("item", "response", label=pl.col("item") % 5 > 1)
    judge = voirdire.JudgeSpec(function="j.py:grade", cutoff=5)
    options = {"only": ["agreement", "automation"], "max_error": 0.6, "out": "r", "store": None}
    report = voirdire.audit(data, judge, scale="1-5", **options)
    assert report.finding("agreement").get("recall_met").value == pytest.approx(1 / 3) and not report.warnings
    assert 'with scale="1-5" and cutoff=5' in report.finding("automation").summary
    tuned = voirdire.tune(data, judge, scale="1-5", vary="cutoff", out="t", store=None).finding("tune")
    assert tuned.status == "pass" and tomllib.loads((tmp_path / "t/judge.toml").read_text())["cutoff"] == 3


def test_grade_names_the_table_whose_left_rows_can_be_labelled(tmp_path):
    (tmp_path / "j.py").write_text("def grade(case):\n    return (True, 0.6)")
    judge = voirdire.JudgeSpec(function="j.py:grade", min_confidence=0.8)
    report = voirdire.grade(judged(3).select("response"), judge, out="g.csv", store=None)
    assert any(note.endswith("voirdire label g.csv --abstained") for note in report.notes)
    assert "voirdire label" not in str(report.finding("coverage").notes)
    assert "voirdire label g.csv --abstained" in str(finding("coverage", "g.csv").notes)


def test_percentages_are_read_exactly():
    table = voirdire.load(judged(50).with_columns(confidence=pl.col("item") + 50))
    assert table.verdicts["confidence"].to_list() == [points / 100 for points in range(50, 100)]


@pytest.mark.parametrize(("below", "status"), [(0.9, "pass"), (0.999999, "fail")])
def test_diff_holds_abstentions_against_a_judge_only_if_they_are_nearly_all(below, status):
    old, new = (voirdire.audit(rows, only="agreement") for rows in (judged(), abstaining(judged(), below)))
    found = voirdire.diff(old, new).finding("agreement")
    assert found.status == status and (found.get().value == 0) == (status == "pass")
    old, new = (voirdire.audit(report.table, only="coverage") for report in (old, new))
    assert voirdire.diff(old, new).finding("coverage").status == status


def test_a_judge_that_leaves_most_rows_is_not_said_to_err_on_all_the_rest():
    found = finding("automation", abstaining(judged(400), 0.9999))
    assert found.get("more_labels").value and "errs on" not in found.summary


def test_a_confidence_that_tells_nothing_is_not_sent_to_automation():
    advice = finding("calibration", judged(300).with_columns(confidence=1.0)).advice
    assert "another source" in advice and "automation" not in advice


def test_abstentions_are_no_shared_errors():
    rows = pl.concat(
        abstaining(judged().with_columns(judge=pl.lit(name), verdict=pl.col("label") ^ pl.Series(slips)), 0.9)
        for name, slips in zip("ab", np.random.default_rng(1).random((2, 1000)) < 0.1, strict=True)
    )
    found = voirdire.audit(rows, only="agreement").finding("agreement", "a")
    assert found.get("effective_votes").value > 1.8


@pytest.mark.parametrize(("below", "status"), [(0.9, "pass"), (0.9999, "inconclusive")])
def test_abstaining_is_no_fault_unless_it_is_nearly_all(below, status):
    report = voirdire.audit(abstaining(judged(), below), only=["coverage", "agreement"])
    assert [each.status for each in report.findings] == [status, status]
    assert report.finding("agreement").get("nulls_as_wrong") is None


def test_labels_that_gather_on_unsure_rows_do_not_fail_the_judge():
    rows, unsure = judged(3000), pl.col("confidence") < 0.7
    truth = finding("agreement", rows).get().value
    mixed = finding(
        "agreement", rows.with_columns(label=pl.when(unsure | (pl.col("item") < 200)).then("label"))
    )
    assert mixed.get().value == pytest.approx(truth, abs=0.04) and "reweighted" in mixed.summary
    alone = finding("agreement", rows.with_columns(label=pl.when(unsure).then("label")))
    assert alone.get().value < 0.7 and alone.status == "inconclusive"
    ranking = finding("ranking", rows.with_columns(label=pl.when(unsure).then("label")))
    assert ranking.get("corrected_score") is None or ranking.get("corrected_score").value is None


@pytest.mark.parametrize("flags", [["--abstained"], ["--min-confidence", "0.7"]])
def test_labels_on_the_rows_left_are_kept_and_measure_nothing(flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = judged(200)
    (abstaining(rows, 0.7) if len(flags) == 1 else rows).drop("label").write_csv("graded.csv")
    assert CliRunner().invoke(app, ["label", "graded.csv", *flags, "--out", "sheet.csv"]).exit_code == 0
    sheet = pl.read_csv("sheet.csv").with_columns(label=pl.lit("met"))
    assert sorted(sheet["item"]) == rows.filter(pl.col("confidence") < 0.7)["item"].to_list()
    sheet.write_csv("sheet.csv")
    # The same judge, later, with no confidence that could give the picking away.
    later = rows.drop("confidence").with_columns(label=pl.when(pl.col("item") < 80).then("label"))
    table = voirdire.load(voirdire.load(later, labels="sheet.csv").save("saved.csv")[0])
    assert table.decisions.height == sheet.height
    for check in ("agreement", "ranking"):
        assert finding(check, table).metrics == finding(check, later).metrics


def test_a_panels_votes_are_certified_on_half_of_the_agent_tasks_and_hold_on_the_rest(data):
    table = voirdire.load(data / "agent-steps" / "verdicts.parquet")
    assert table.verdicts["verdict"].null_count() == 729
    met = table.verdicts.group_by("case").agg(pl.col("verdict").mean()).join(table.consensus, on="case")
    rows = table.attach(met.sort("case"), "cluster")
    share, label, task = (rows[name].to_numpy() for name in ("verdict", "label", "cluster"))
    sure, wrong, held, shares = np.maximum(share, 1 - share), 1.0 * ((share >= 0.5) != label), 0, []
    for seed in range(20):
        seen = np.random.default_rng(seed).permutation(100)[task] < 50
        thresholds = automation.thresholds_of(sure[seen])
        curve = automation.error_curve(thresholds, sure[seen], wrong[seen], task[seen], np.ones(seen.sum()))
        taken = sure[~seen] >= thresholds[automation.certify(curve, 0.15)]
        held += wrong[~seen][taken].mean() <= 0.15
        shares.append(taken.mean())
    assert held >= 18 and np.mean(shares) > 0.5
