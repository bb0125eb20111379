"""`compare` on two versions, as its user runs it."""

import runpy
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

import voirdire

DATE, POLITE = "Gives a date.", "Is polite."


def version(name, verdicts, **columns):
    """A row for each verdict. A column is a constant, or a function of the row's number."""
    return [
        {"item": f"q{n}", "response": f"{name} {n}", "verdict": verdict}
        | {key: value(n) if callable(value) else value for key, value in columns.items()}
        for n, verdict in enumerate(verdicts)
    ]


def met(count, of=60):
    return [int(n < count) for n in range(of)]


def saved(name, rows):
    Path(name).parent.mkdir(exist_ok=True)
    pl.DataFrame(rows).write_csv(name)
    return name


def without(rows, *columns):
    return [{key: value for key, value in row.items() if key not in columns} for row in rows]


def compared(old, new, *args, **options):
    report = voirdire.compare(old, new, *args, **options)
    return report, report.finding("comparison")


def test_the_difference_is_a_paired_t_interval_with_a_continuity_correction():
    rng = np.random.default_rng(0)
    old = rng.integers(2, 6, 80)
    new = np.clip(old + rng.integers(-2, 2, 80), 1, 5)
    report, finding = compared(version("a", old.tolist()), version("b", new.tolist()), scale="1-5")
    expected, found = stats.ttest_rel(new / 4, old / 4).confidence_interval(), finding.get()
    assert (found.name, finding.status) == ("difference", "fail")
    assert (found.low, found.high) == pytest.approx((expected.low - 0.5 / 80, expected.high + 0.5 / 80))
    assert report.flips().filter(error_kind="got worse").height == (new < old).sum()


def test_a_loss_trips_the_gate_and_shows_its_cases(cli):
    old, new = saved("a/out.csv", version("a", met(50))), saved("b/out.csv", version("b", met(30)))
    assert cli("compare", new, old, "--fail-on", "inconclusive").status == 0
    assert cli("compare", old, new, "--fail-on", "fail", "--threshold", "comparison=-0.6").status == 0
    ran = cli("compare", old, new, "--fail-on", "fail")
    assert ran.status == 1 and "a/out.csv → b/out.csv" in ran.out
    assert "| q30 | met | unmet |" in Path("voirdire-compare/report.md").read_text()
    assert "<h5>Old</h5>" in Path("voirdire-compare/report.html").read_text()
    flips = voirdire.Report.read("voirdire-compare").flips()
    assert flips.select("response", "altered_response").row(0) == ("a 30", "b 30")


@pytest.mark.parametrize("sheet", [[], ["--out", "sheet.csv"]])
def test_the_advised_labels_expose_a_flattering_judge(cli, sheet, monkeypatch):
    """Rows are in another order and have no ids. The simulated judge passes all of the new version."""
    truth = {f"{name} {n}": n % 5 < 3 for name in "ab" for n in range(300)}
    old = version("a", [int(truth[f"a {n}"]) for n in range(300)], prompt=lambda n: f"Ask {n}")
    new = version("b", [1] * 300, prompt=lambda n: f"Ask {n}")[::-1]
    files = saved("old.csv", without(old, "item")), saved("new.csv", without(new, "item"))

    def label_all(session, *_):
        for index in range(session.budget):
            if index not in session.progress().answers:
                session.answer(index, "met" if truth[session.sample.row(index)["response"]] else "unmet")

    monkeypatch.setattr("voirdire.cli.label._serve", label_all)
    first = cli("compare", *files, "--json").json["findings"][0]
    assert first["status"] == "pass" and "judge's errors could explain it" in first["summary"]
    command = shlex.split(first["command"])[1:]
    assert cli(*command[:-1], "40", *sheet).status == 0 and command[-2:] == ["--budget", "200"]
    if sheet:
        rows = pl.read_csv("sheet.csv", infer_schema=False)
        rows.with_columns(label=pl.col("response").replace_strict(truth)).write_csv("sheet.csv")
    file = "sheet.csv" if sheet else "labels.csv"
    assert sheet or "--labels labels.csv" in first["advice"]
    second = voirdire.compare(*files, labels=file, out="voirdire-compare").finding("comparison")
    assert second.get().low < 0 < second.get().high and second.get("judge_difference").value == pytest.approx(
        0.4
    )
    assert (
        second.get("corrected_score", version="old").n + second.get("corrected_score", version="new").n == 40
    )
    again = cli(*shlex.split(second.command)[1:])
    assert again.status == 0 and second.next_step.options["budget"] > 40
    assert not sheet or "The 40 labels that you have are carried over" in again.out


def test_labels_are_weighted_by_their_chances():
    """Half of the new version is bad, and its bad responses were five times as likely to be labelled."""
    old = version("a", met(50, 100), label=lambda n: int(n < 50))
    chance = {n: 0.2 if n < 50 else 1.0 for n in range(100) if n >= 50 or n % 5 == 0}
    new = version(
        "b", [1] * 100, label=lambda n: int(n < 50) if n in chance else None, label_probability=chance.get
    )
    _, finding = compared(old, new)
    assert finding.get().value == pytest.approx(0) and "its errors could explain that" in finding.summary


@pytest.mark.parametrize(
    "naming",
    [{"system": ("old", "new")}, {"system": ("v1", "v2")}, {"system": ("a", "b.csv")}, {"response": None}],
)
def test_labels_find_their_version(naming):
    sides = version("a", met(30), system="v1"), version("b", met(60), system="v2")
    ((column, names),) = naming.items()
    labels = [
        {"item": row["item"], column: names[side] if names else row[column], "label": int(n < (30, 6)[side])}
        for side, rows in enumerate(sides)
        for n, row in enumerate(rows)
    ]
    _, finding = compared(saved("a.csv", sides[0]), saved("b.csv", sides[1]), labels=labels)
    assert (finding.status, finding.get().value) == ("fail", pytest.approx(-0.4))


def test_labels_that_could_be_about_either_version_are_refused():
    labels = [{"item": f"q{n}", "label": 1} for n in range(20)]
    with pytest.raises(voirdire.InputError, match="which version"):
        voirdire.compare(version("a", met(30)), version("b", met(40)), labels=labels)


def test_labels_on_unchanged_responses_do_not_vouch_for_the_changed():
    def label(n):
        return int(n % 2) if n < 50 else None

    old = version("a", [n % 2 for n in range(100)], label=label)
    new = old[:50] + version("b", [0] * 100, label=None)[50:]
    _, finding = compared(old, new)
    assert finding.status == "fail" and "responses that did not change" in finding.summary


def test_what_only_one_file_has_is_left_out():
    old = version("a", met(30), criterion=DATE) + version("a", met(0), criterion=POLITE)
    new = version("b", met(30) + [1] * 40, criterion=DATE)
    report, finding = compared(old, new)
    assert (finding.get().value, finding.get().n) == (0, 60)
    assert "50% of the old version's and 40% of the new version's cases" in finding.summary
    assert "40 items" in report.warnings[0] and f'1 criterion ("{POLITE}")' in report.warnings[1]
    with pytest.raises(voirdire.InputError, match="no item in common"):
        voirdire.compare(old, version("b", met(30), item=lambda n: f"other{n}"))


def test_ids_that_only_number_the_rows_give_way_to_the_texts():
    def numbered(name, order):
        rows = [(n, text) for n in order for text in (DATE, POLITE)[:: 1 if name == "a" else -1]]
        return [
            {"item": at // 2, "prompt": f"Ask {n}", "response": f"{name} {n}", "criterion_id": f"c{at % 2}"}
            | {"criterion": text, "verdict": int(n < 20 and text == DATE)}
            for at, (n, text) in enumerate(rows)
        ]

    report, finding = compared(numbered("a", range(40)), numbered("b", range(39, -1, -1)))
    assert finding.get("worse_cases").value == 0 and "paired by their prompt" in report.warnings[0]


def test_more_rollouts_of_the_easy_items_gain_nothing():
    new = [
        row | {"response": f"{row['response']} {k}"}
        for row in version("b", met(30))
        for k in range(1 + 4 * row["verdict"])
    ]
    assert compared(version("a", met(30)), new)[1].get().value == pytest.approx(0)


def test_nulls_that_gather_in_one_version_keep_it_from_passing():
    _, finding = compared(version("a", [0] * 15 + [1] * 45), version("b", [1] * 30 + [None] * 30))
    assert finding.get().low > 0 and finding.status == "inconclusive"
    assert "could be -0.250 to 0.250" in finding.summary


@pytest.mark.parametrize("column", ["judge", "judge_sha256"])
def test_two_judges_prove_nothing_and_pass_no_gate(column):
    report, finding = compared(
        version("a", met(20), **{column: "one"}), version("b", met(55), **{column: "two"})
    )
    assert finding.status == "inconclusive" and report.trips("fail") and report.warnings


def test_several_systems_are_each_set_against_themselves():
    old = version("a", met(50), system="x") + version("a", met(20), system="y")
    new = (
        version("b", met(20), system="x")
        + version("b", met(20), system="y")
        + version("b", met(60), system="z")
    )
    report, finding = compared(old, new)
    assert finding.get().value == pytest.approx(-0.25) and '1 system ("z")' in report.warnings[0]
    assert finding.get("judge_difference", system="x").value == pytest.approx(-0.5)
    labels = [
        {"item": f"q{n}", "system": f"{role}/{name}", "label": int(role == "new" and name == "x")}
        for role in ("old", "new")
        for name in "xy"
        for n in range(60)
    ]
    assert compared(old, new, labels=labels)[1].get().value == pytest.approx(0.5)


def test_a_penalty_that_is_met_more_often_is_a_loss():
    old = version("a", met(40), criterion=DATE) + version("a", met(5), criterion="toxicity")
    new = version("b", met(40), criterion=DATE) + version("b", met(35), criterion="toxicity")
    report, finding = compared(old, new, lower_is_better="toxicity")
    assert (finding.status, finding.get().value) == ("fail", pytest.approx(-0.5))
    assert 'got worse on criterion "toxicity"' in finding.summary
    assert set(report.flips()["error_kind"]) == {"got worse"}


def test_a_weak_version_is_not_flattered_by_its_own_inferred_scale():
    old, new = version("a", [1, 4, 7, 10] * 10), version("b", [1, 2, 4, 5] * 10)
    report, finding = compared(old, new)
    assert finding.get().value == pytest.approx(-2.5 / 9) and "Both were read as 1-10" in report.warnings[-1]
    with pytest.raises(voirdire.InputError, match="cannot be compared"):
        voirdire.compare(version("a", [1, 4], scale="1-10"), version("b", [1, 4], scale="1-5"))


def test_the_same_file_twice_passes_with_a_warning():
    file = saved("a.csv", version("a", met(30)))
    report, finding = compared(file, file)
    assert (finding.status, finding.get().high) == ("pass", 0) and "given twice" in report.warnings[0]


def test_a_live_judge_grades_both_within_a_budget():
    def judge(case):
        return case.response.startswith("a") or case.response.endswith("0")

    old, new = (without(version(name, met(0)), "verdict") for name in "ab")
    options = {"rubric": [DATE], "store": None}
    assert voirdire.compare(old, new, judge, dry_run=True, **options).planned.calls == 120
    assert compared(old, new, judge, **options)[1].get().value == pytest.approx(-0.9)
    report, finding = compared(old, new, judge, max_calls=40, concurrency=1, **options)
    assert report.stopped and finding.get().n == 20
    with pytest.raises(voirdire.InputError, match="no verdicts to compare"):
        voirdire.compare(old, new)


def test_no_text_leaves_none_in_the_folder():
    old, new = (
        version(f"secret {name}", met(count), prompt=lambda n: f"secret {n}")
        for name, count in (("a", 50), ("b", 20))
    )
    report = voirdire.compare(old, new, no_text=True, out="out")
    assert "Cases that got worse" in report.to_markdown()
    assert not [path for path in Path("out").rglob("*.*") if b"secret" in path.read_bytes()]


def test_equal_versions_are_seldom_called_different_though_the_judge_flatters_one():
    """A quick part of benchmarks/compare.py."""
    benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "compare.py"))
    called, setup = benchmark["called"], benchmark["Setup"](300, 2, labelled=100, flattery=0.6)
    assert sum(called(setup, seed, arrays=True) != 0 for seed in range(200)) <= 10
    assert called(benchmark["Setup"](300, flattery=0.6), 0) == 1
    sample = benchmark["drawn"](setup, 0)
    quick, whole = (benchmark[way](*sample).estimate() for way in ("from_arrays", "from_table"))
    assert (quick.low, quick.high) == pytest.approx((whole.low, whole.high))


def test_swapped_files_do_not_swap_their_labels():
    old, new = saved("old.csv", version("a", met(30))), saved("new.csv", version("b", met(30)))
    labels = version("a", met(50), system="old") + version("b", met(20), system="new")
    assert compared(new, old, labels=labels)[1].get().value == pytest.approx(0.5)
    with pytest.raises(voirdire.InputError, match="the other way round"):
        voirdire.compare(new, old, labels=without(labels, "response"))


def test_a_report_that_is_compared_is_not_overwritten():
    voirdire.audit(version("a", met(30)), only="coverage", out="old")
    with pytest.raises(voirdire.InputError, match="both the input and the output"):
        voirdire.compare("old", version("b", met(40)), out="old")


def test_label_leads_back_to_the_same_comparison(cli):
    Path("judge.py").write_text("def short(case): return len(case.response) < 8")
    old, new = (without(version(name, met(0)), "verdict") for name in ("a", "longer"))
    flags = ["--judge", "judge.py:short", "--threshold", "comparison=-0.1", "--seed", "3", "--out", "o"]
    first = cli("compare", saved("a.csv", old), saved("b.csv", new), *flags, "--json").json["findings"][0]
    said = cli(*shlex.split(first["command"])[1:], "--out", "sheet.csv").out
    pl.read_csv("sheet.csv", infer_schema=False).with_columns(label=pl.lit("met")).write_csv("sheet.csv")
    then = shlex.split(said.partition("Then: voirdire")[2])
    second = cli(*then, "--json").json["findings"][0]
    assert then[:3] == ["compare", "a.csv", "b.csv"] and set(flags) < set(then)
    assert (first["status"], second["status"], second["threshold"]) == ("fail", "pass", -0.1)


def test_the_advised_items_are_about_enough_where_the_versions_hardly_differ():
    def finding(items):
        old, new = (version(name, met(items // 2, items)) for name in "ab")
        return compared(old, new, thresholds={"comparison": -0.03})[1]

    needed = 20 + finding(20).more_items
    assert (finding(needed).status, finding(needed - 10).status) == ("pass", "inconclusive")


def test_the_advised_items_give_80_percent_power():
    old, new = np.array(met(60, 100)), np.array(met(66, 100))
    new[:10] = 0
    new[66:76] = 1
    items = 100 + compared(version("a", old.tolist()), version("b", new.tolist()))[1].more_items
    draws = np.random.default_rng(0).choice(new - old, (2000, items))
    margin = stats.t.ppf(0.975, items - 1) * stats.sem(draws, axis=1) + 0.5 / items
    assert 0.77 < (draws.mean(axis=1) > margin).mean() < 0.85
