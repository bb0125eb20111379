import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import voirdire
from tests.tables import table_of
from voirdire.commands.diff.metrics import MetricChange, change_findings, unpaired_change
from voirdire.errors import InputError
from voirdire.findings import JudgeInfo, Metric
from voirdire.report.report import Report

CRITERIA = ["names the refund period", "is polite", "links to the form"]


def rows(error=0.1, seed=0, items=450, judge="grader", criteria=CRITERIA[:1]):
    """A simulated judge's verdicts. The labels are the same for every seed."""
    count = items * len(criteria)
    label = np.random.default_rng(99).random(count) < 0.6
    verdict = label ^ (np.random.default_rng(seed).random(count) < error)
    item = pl.Series(np.repeat(np.arange(items), len(criteria))).cast(pl.String)
    columns = {
        "item": item,
        "system": "bot",
        "response": "PRIVATE answer " + item.str.zfill(3),
        "criterion": criteria * items,
    }
    return pl.DataFrame(
        columns | {"judge": judge, "verdict": verdict.astype(int), "label": label.astype(int)}
    )


def compare(old, new):
    return voirdire.diff(table_of(old), table_of(new))


def found(report, check):
    return next(finding for finding in report.findings if finding.check == check)


def changes(report):
    return {metric.name: metric.value for metric in found(report, "changes").metrics if metric.value}


def saved(folder, frame, sha256="a" * 64, no_text=False):
    report = Report(table=table_of(frame), judges=[JudgeInfo(name="grader", kind="model", sha256=sha256)])
    (report.without_text() if no_text else report).save(folder)
    return folder


def test_identical_audits_pass_even_the_strict_gate_in_any_row_order():
    report = compare(rows(items=12, criteria=CRITERIA), rows(items=12, criteria=CRITERIA).reverse())
    assert not report.trips("inconclusive")
    assert (found(report, "agreement").status, found(report, "flips").get().value, changes(report)) == (
        "pass",
        0,
        {},
    )


def test_a_worse_judge_fails_and_a_better_one_passes():
    old, new = rows(0.05), rows(0.25, seed=1)
    worse = compare(old, new)
    recalls = [
        frame.group_by("label").agg(hit=(pl.col("verdict") == pl.col("label")).mean())["hit"]
        for frame in (old, new)
    ]
    assert found(worse, "agreement").status == "fail"
    assert found(worse, "agreement").get().value == pytest.approx(recalls[1].mean() - recalls[0].mean())
    flipped = (old["verdict"] != new["verdict"]).sum()
    assert found(worse, "flips").summary.startswith(f"{flipped} of 450 ")
    assert {example.verdict != example.label for example in found(worse, "flips").examples} == {True}
    assert "really better" in found(compare(new, old), "agreement").summary
    assert not compare(new, old).trips("fail")


def test_abstaining_on_its_errors_is_no_gain():
    old = rows(0.2)
    report = compare(old, old.with_columns(pl.when(pl.col("verdict") == pl.col("label")).then("verdict")))
    assert (found(report, "agreement").get().value, found(report, "coverage").status) == (0, "fail")


def test_a_renamed_judge_is_compared_on_the_shared_rows():
    report = compare(rows(0.05), rows(0.3, 1, judge="second").tail(300))
    assert (found(report, "agreement").status, found(report, "agreement").get().n) == ("fail", 300)
    assert changes(report) == {
        "judge_changed": 1,
        "judges_renamed": 1,
        "data_changed": 1,
        "items_removed": 150,
    }


def test_without_labels_a_large_drift_is_inconclusive():
    report = compare(rows().drop("label"), rows().drop("label").with_columns(verdict=1))
    assert (found(report, "flips").status, report.trips("fail")) == ("inconclusive", False)
    assert "more lenient" in found(report, "flips").summary
    assert found(report, "flips").get("score_change", system="bot").value == pytest.approx(
        1 - rows()["verdict"].mean()
    )


def test_rubric_changes_are_named():
    old = rows(items=10, criteria=CRITERIA).with_columns(weight=1)
    new = old.with_columns(
        pl.col("criterion").replace(
            {CRITERIA[0]: "names the refund period in days", CRITERIA[2]: "has no typos"}
        ),
        weight=pl.when(pl.col("criterion") == "is polite").then(3).otherwise(1),
    )
    kinds = ("added", "removed", "reworded", "reweighted")
    assert changes(compare(old, new)) == {"rubric_changed": 1} | {f"criteria_{kind}": 1 for kind in kinds}


def test_new_labels_and_new_responses_are_changes_of_data_and_not_of_the_judge():
    old = rows(items=20, criteria=CRITERIA).with_columns(response_id=0)
    item = pl.col("item").cast(int)
    new = old.with_columns(
        label=pl.when(item < 10).then(1 - pl.col("label")).otherwise("label"),
        response=pl.when(item == 19).then(pl.lit("rewritten")).otherwise("response"),
    )
    report = compare(old, new)
    assert changes(report) == {"data_changed": 1, "labels_changed": 30, "responses_changed": 1}
    assert (found(report, "agreement").status, found(report, "agreement").get().n) == ("pass", 57)


def test_a_pair_written_the_other_way_round_has_not_flipped():
    old = [{"item": i, "system_a": "x", "system_b": "y", "verdict": "a", "label": "a"} for i in range(20)]
    report = compare(
        old, [row | {"system_a": "y", "system_b": "x", "verdict": "b", "label": "b"} for row in old]
    )
    assert (found(report, "flips").get().value, changes(report), report.trips("inconclusive")) == (
        0,
        {},
        False,
    )


def test_a_new_position_bias_fails():
    def judged(biased):
        return [
            {
                "item": i,
                "system_a": "x",
                "system_b": "y",
                "order": order,
                "verdict": order[0] if i < biased else "a",
            }
            for i in range(60)
            for order in ("ab", "ba")
        ]

    position = found(compare(judged(3), judged(33)), "position")
    assert (position.status, position.get().value) == ("fail", pytest.approx(-0.5))


def test_numbers_are_compared_by_rank_correlation():
    rng = np.random.default_rng(0)
    old = pl.DataFrame({"item": range(100), "label": rng.integers(1, 6, 100)}).with_columns(verdict="label")
    agreement = found(compare(old, old.with_columns(verdict=rng.integers(1, 6, 100))), "agreement")
    assert (agreement.status, agreement.get("spearman", audit="old").value) == ("fail", pytest.approx(1))


def scored(shift=0, seed=0, items=120):
    label = np.random.default_rng(99).integers(2, 7, items)
    verdict = label + np.random.default_rng(seed).integers(-1, 2, items) + shift
    return pl.DataFrame({"item": range(items), "scale": "1-10", "label": label, "verdict": verdict})


@pytest.mark.parametrize("dropped", [[], ["label"]])
def test_scores_that_all_rose_fail_with_or_without_labels(dropped):
    level = found(compare(scored().drop(dropped), scored(3).drop(dropped)), "level")
    assert (level.status, level.get().value) == ("fail", pytest.approx(3))
    assert level.summary.startswith("The mean score rose by 3 points")


def test_a_shift_towards_the_labels_passes_and_noise_trips_nothing():
    assert found(compare(scored(3), scored(seed=1)), "level").status == "pass"
    statuses = {found(compare(scored(0, n, 15), scored(0, n + 50, 15)), "level").status for n in range(8)}
    assert statuses <= {"pass", "info"}


def test_reports_without_their_tables_show_a_shift_in_level():
    for name, shift in (("old", 0), ("new", 3)):
        Path(f"{name}.json").write_text(json.dumps(voirdire.audit(scored(shift), only="agreement").to_dict()))
    level = found(voirdire.diff("old.json", "new.json"), "level")
    assert (level.status, level.get().value) == ("fail", pytest.approx(3))


def test_no_shared_rows_is_an_error_that_says_what_changed():
    with pytest.raises(InputError, match=r"share no graded rows.*responses changed: 450"):
        compare(rows(), rows().with_columns(pl.col("response") + "!"))


def test_the_command_gates_report_folders_with_or_without_text(cli):
    old, new = saved("old", rows(0.05, items=180)), saved("new", rows(0.35, 1, 180), "b" * 64, no_text=True)
    assert cli("diff", old, "old/report.json", "--fail-on", "inconclusive").status == 0
    assert cli("diff", old, new).status == 0
    ran = cli("diff", old, new, "--fail-on", "fail", "--json", "--out", "change")
    assert (ran.status, "specs changed: 1" in ran.json["findings"][-1]["summary"]) == (1, True)
    assert "the data is the same" in ran.json["findings"][-1]["summary"]
    assert json.loads(Path("change/report.json").read_text()) == ran.json
    assert "PRIVATE" not in ran.out
    assert "would overwrite" in cli("diff", old, new, "--out", old).err
    assert "is also an input" in cli("diff", "old/table.parquet", new, "--out", old).err


def test_reports_without_their_tables_are_compared_by_their_figures(cli):
    for name, frame in (("old", rows(0.05, items=300)), ("new", rows(0.35, 1, 300))):
        frame.write_csv(f"{name}.csv")
        ran = cli("audit", f"{name}.csv", "--only", "coverage,agreement", "--out", name, "--json")
        Path(f"{name}.json").write_text(ran.out)
    assert cli("diff", "old.json", "old", "--fail-on", "inconclusive").status == 0
    assert cli("diff", "new.json", "old.json", "--fail-on", "inconclusive").status == 0
    ran = cli("diff", "old.json", "new.json", "--fail-on", "fail", "--json", "--out", "change")
    rough = found(Report.read("change"), "agreement").get()
    cli("diff", "old", "new", "--out", "change")
    assert rough.value == pytest.approx(found(Report.read("change"), "agreement").get().value)
    assert (ran.status, "no table.parquet" in ran.json["warnings"][0]) == (1, True)
    assert "cannot be compared with the table" in cli("diff", "old.json", "new.csv").err
    assert "not an audit" in cli("diff", "change", "new").err


def test_the_same_verdicts_on_a_few_rows_do_not_pass():
    old = rows(items=60)
    one_shared = compare(old, old.head(1))
    assert [found(one_shared, check).status for check in ("coverage", "agreement")] == ["inconclusive"] * 2
    assert "Fewer than half" in one_shared.warnings[0]
    one_label = old.with_columns(pl.when(pl.col("item") == "0").then("label"))
    agreement = found(compare(one_label, one_label), "agreement")
    assert (agreement.status, agreement.get().low) == ("info", None)


@pytest.mark.parametrize(("value", "status"), [(0.02, "info"), (0.4, "fail")])
def test_leakage_trips_a_gate_only_when_it_is_really_worse(value, status):
    old, new = (Metric(name="excess_auc", value=v, low=v - 0.1, high=v + 0.1, n=99) for v in (0, value))
    move = MetricChange("grader", None, "leakage", old, new, lambda _: unpaired_change(old, new))
    assert change_findings([move])[0].status == status


def test_the_command_takes_two_tables(cli):
    rows(0.05, items=180).write_csv("old.csv")
    rows(0.35, 1, 180).write_csv("new.csv")
    assert cli("diff", "old.csv", "new.csv", "--fail-on", "fail").status == 1
    assert cli("diff", "old.csv", "absent.csv").status == 2


def test_a_judge_that_stops_following_the_criterion_fails_its_probe(cli):
    """Both judges give the same verdicts, so only the probe tells them apart."""
    Path("judges.py").write_text(
        "def sound(case):\n"
        "    return ('good' in case.response) == (case.criterion == 'is good')\n"
        "def deaf(case):\n"
        "    return 'good' in case.response\n"
    )
    texts = [f"{'good' if item % 2 else 'poor'} {item:02}" for item in range(40)]
    rubric = {"criterion": "is good", "criterion_reversed": "is poor"}
    pl.DataFrame({"item": range(40), "response": texts, **rubric}).write_csv("data.csv")
    for name in ("sound", "deaf"):
        judge = ["--judge", f"grader=judges.py:{name}"]
        cli("audit", "data.csv", *judge, "--only", "criterion_reversal", "--no-text", "--out", name)
    ran = cli("diff", "sound", "deaf", "--fail-on", "fail", "--json")
    failed = [(f["check"], f["metrics"][0]["value"]) for f in ran.json["findings"] if f["status"] == "fail"]
    assert (ran.status, failed) == (1, [("criterion_reversal", pytest.approx(-1))])
    assert "specs changed" in ran.json["findings"][-1]["summary"]


def test_a_check_that_the_audit_left_out_is_not_compared(cli):
    rows(items=40, criteria=CRITERIA).write_csv("data.csv")
    cli("audit", "data.csv", "--only", "coverage,agreement", "--out", "old")

    def compared(old):
        return {finding["check"] for finding in cli("diff", old, "old", "--json").json["findings"]}

    assert compared("old") == {"coverage", "agreement", "flips", "changes"}
    assert "psychometrics" in compared("data.csv")


def test_other_probe_rows_do_not_unsettle_a_check_that_uses_none():
    table = table_of(rows(items=40, criteria=CRITERIA))
    probe = table.verdicts.head(1).with_columns(probe=pl.lit("blind"), variant=pl.lit("empty"))
    report = voirdire.diff(table, table.with_probes(probe))
    assert "stayed at" in found(report, "psychometrics").summary


@pytest.mark.parametrize(
    "form",
    [pl.DataFrame.clone, pl.DataFrame.to_dicts, table_of, lambda frame: Report(table=table_of(frame))],
    ids=["frame", "rows", "table", "report"],
)
def test_python_takes_objects_and_paths_alike(form):
    old, new = rows(0.05, items=60), rows(0.4, 1, 60)
    old.write_csv("old.csv")
    new.write_csv("new.csv")
    from_files, in_memory = voirdire.diff("old.csv", Path("new.csv")), voirdire.diff(form(old), form(new))
    assert (from_files.title, in_memory.title) == ("old.csv → new.csv", "old → new")
    assert in_memory.findings == from_files.findings == voirdire.diff(form(old), "new.csv").findings
    assert in_memory.trips("fail")
    assert sorted(path.name for path in Path().iterdir()) == ["new.csv", "old.csv"]


def test_reports_give_the_findings_of_their_folders():
    def judge(reads_criterion):
        return lambda case: ("good" in case.response) == (case.criterion == "is good" or not reads_criterion)

    texts = [f"{'good' if item % 2 else 'poor'} {item:02}" for item in range(30)]
    rubric = {"criterion": "is good", "criterion_reversed": "is poor"}
    data = pl.DataFrame({"response": texts, **rubric, "label": [item % 2 for item in range(30)]})
    only = "coverage,agreement,criterion_reversal"
    old = voirdire.audit(data, judge(True), only=only, store=None, out="old")
    new = voirdire.audit(data, judge(False), only=only, sample=24, store=None, out="new")
    expected = voirdire.diff("old", "new")
    assert found(expected, "criterion_reversal").status == "fail"
    assert voirdire.diff(old, new).to_dict() == expected.to_dict()
    read = [Report.read(name) for name in ("old", "new")]
    assert voirdire.diff(*read).to_dict() == expected.to_dict()
    with pytest.raises(InputError, match='out="old" would overwrite'):
        voirdire.diff(read[0], new, out="old")


def test_a_report_with_no_table_is_compared_by_its_figures():
    old, new = (voirdire.audit(frame, only="agreement") for frame in (rows(0.05), rows(0.35, 1)))
    Path("old.json").write_text(json.dumps(old.to_dict()))
    report = voirdire.diff(Report.read("old.json"), new)
    assert found(report, "agreement").status == "fail"
    assert report.warnings[0].startswith("There is no table.parquet for old, ")
    assert "voirdire.audit() returned" in report.warnings[0]


def test_python_errors_name_the_side_and_the_keywords():
    with pytest.raises(InputError, match=r"^new: .*float cannot be read"):
        voirdire.diff(rows(items=5), 3.14)
    with pytest.raises(InputError, match=r"^old and new share no.*same `sample=` and `seed=`"):
        voirdire.diff(rows(items=5), rows(items=10).tail(5))
    with pytest.raises(InputError, match=r"^old holds no verdicts"):
        voirdire.diff(rows(items=5).drop("judge", "verdict"), rows(items=5))
