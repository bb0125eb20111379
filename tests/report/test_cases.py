"""The cases behind the findings: that they are all there, in the files and in the page's data."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

import voirdire
from tests.report import cases, samples
from tests.report.cases import FORMULA, audited, data_of
from tests.report.samples import SECRET, finding, skipped
from tests.tables import table_of
from voirdire.findings import NextStep
from voirdire.report import outline
from voirdire.report.cases import payload
from voirdire.report.cases.finders import table_cases
from voirdire.report.cases.index import CaseIndex
from voirdire.report.cases.quotes import quotes_in
from voirdire.report.report import Report

OUT = Path("out")


@pytest.fixture(scope="module")
def report():
    return audited(cases.graded(), "coverage", "agreement")


def rows_of(name):
    with (OUT / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_files_hold_every_case_with_ids_and_whole_texts(report):
    report.save(OUT)
    wrong = {(row["judge"], row["item"]): row for row in rows_of("disagreements.csv")}
    assert set(wrong) == {(j, f"q{n}") for j, step in (("strict", 4), ("lax", 5)) for n in range(0, 40, step)}
    assert json.loads(wrong["lax", "q0"]["response"]) == cases.RUN
    assert wrong["strict", "q4"]["response"] == f"'{FORMULA}"
    assert [wrong["lax", item]["error_kind"] for item in ("q5", "q25")] == ["wrongly unmet", "wrongly met"]
    assert [row["item"] for row in rows_of("nulls.csv")] == ["q1", "q2", "q3"]
    splits = [(row["item"], row["labels"]) for row in rows_of("split_labels.csv")]
    assert splits == [(item, "ann: met; bo: met; cy: unmet") for item in ("q6", "q7")]
    assert data_of(Report.read(OUT).to_html()) == data_of(report.to_html())


def test_no_text_covers_the_page_s_data_and_an_earlier_run_s_files(report):
    report.save(OUT)
    assert SECRET in json.dumps(data_of((OUT / "report.html").read_text(encoding="utf-8")))
    for folder, bare in ((OUT, report.without_text()), (Path("read"), Report.read(OUT).without_text())):
        data = data_of(bare.save(folder).read_text(encoding="utf-8"))
        texts = [
            path.read_text(encoding="utf-8") for path in folder.rglob("*.*") if path.suffix != ".parquet"
        ]
        assert SECRET not in json.dumps(data) + "".join(texts)
        assert len(data["entries"]) == 2 * cases.ITEMS + 2
    assert len(rows_of("disagreements.csv")) == 18


def test_a_file_of_the_user_s_is_never_replaced_or_removed(report):
    OUT.mkdir()
    (OUT / "disagreements.csv").write_text("mine")
    report.save(OUT)
    figure = next(OUT.glob("figures/*.svg"))
    for path in (figure, OUT / "nulls.csv"):
        path.write_text("mine")
    page = report.save(OUT).read_text(encoding="utf-8")
    assert "All are in disagreements.2.csv" in page
    assert (len(rows_of("disagreements.2.csv")), len(rows_of("nulls.2.csv"))) == (18, 3)
    assert "<svg" in figure.with_suffix(".2.svg").read_text(encoding="utf-8")
    assert len(report.save_notes) == 3
    Report().save(OUT)
    left = [*OUT.glob("*.csv"), *OUT.glob("figures/[!.]*")]
    assert [path.read_text() for path in left] == ["mine"] * 3


def test_a_file_that_was_read_is_not_replaced(cli):
    audited(cases.graded(), "coverage").save(OUT)
    before = (OUT / "disagreements.csv").read_bytes()
    assert cli("audit", OUT / "disagreements.csv", "--only", "coverage", "--out", OUT).status == 0
    assert (OUT / "disagreements.csv").read_bytes() == before


def test_columns_of_lists_and_numbers_pass_through():
    rows = [{"verdict": "met", "label": "unmet", "response": "r", "tags": ["x", "y"], "size": 3}]
    page = audited(table_of(rows), "coverage").save(OUT).read_text(encoding="utf-8")
    (row,) = rows_of("disagreements.csv")
    assert (json.loads(row["tags"]), row["size"]) == (["x", "y"], "3")
    assert row["tags"] in [text for text, _ in data_of(page)["texts"]]


def scored(values, **more):
    return [
        {"item": n, "verdict": values[n * 7 % len(values)], "label": values[n % 3], **more} for n in range(30)
    ]


@pytest.mark.parametrize(
    "rows",
    [
        scored([1, 2.5, 5, 4], scale="1-5"),
        scored([0, 20, 99.5, 100, 61], scale="0-100"),
        scored(["met", "unmet", "met", "unmet"], trial=0) + scored(["met", "unmet", "met"], trial=1),
        scored(["a", "b", "tie", "a>>b"], scale="pair", order="ab")
        + scored(["a", "b", "tie", None, "b"], scale="pair", order="ba"),
    ],
    ids=["steps", "bands", "trials", "pairs"],
)
def test_every_cell_with_a_count_opens_and_a_matrix_of_other_counts_does_not(rows):
    report = audited(table_of(rows), "agreement", "position")
    index = CaseIndex(table_cases(report.table, report.findings))
    for found in report.findings:
        matrix = found.figures[0]
        filled = {(r, c) for r, row in enumerate(matrix.values) for c, n in enumerate(row) if n}
        assert set(index.cells(found, matrix)) == filled != set()
        matrix.values[0][0] += 31
        assert index.cells(found, matrix) == {}


def test_flips_between_orders_and_trials_are_as_many_as_their_findings_count():
    pairs = scored(["a", "b", "tie", "a"], scale="pair", order="ab") + scored(
        ["a", "b", "tie"], scale="pair", order="ba"
    )
    trials = scored(["met", "unmet", "met", "unmet"], trial=0) + scored(["met", "unmet", "met"], trial=1)
    for rows, check in ((pairs, "position"), (trials, "stability")):
        audited(table_of(rows), check).save(OUT)
        changed = [str(n) for n in range(30) if rows[n]["verdict"] != rows[n + 30]["verdict"]]
        assert [row["item"] for row in rows_of("flips.csv")] == changed


def test_diff_keeps_all_its_flips_in_its_folder_and_drops_their_text_on_request():
    old, new = (
        [
            {
                "item": n,
                "response": f"={SECRET} {n}",
                "verdict": n % step > 0,
                "label": True,
                "rationale": why,
            }
            for n in range(60)
        ]
        for step, why in ((2, "old reason"), (3, "new reason"))
    )
    report = voirdire.diff(old, new)
    page = report.save(OUT).read_text(encoding="utf-8")
    flips = rows_of("flips.csv")
    assert {int(row["item"]) for row in flips} == {n for n in range(60) if (n % 2 > 0) != (n % 3 > 0)}
    first = [
        flips[0][c] for c in ("verdict", "second_verdict", "rationale", "second_rationale", "error_kind")
    ]
    assert first == ["met", "unmet", "old reason", "new reason", "away from the label"]
    assert "A sample: 8 of 30 flips" in page
    read = Report.read(OUT)
    assert read.flips()["response"].equals(report.flips()["response"])
    assert len(data_of(page)["entries"]) == len(data_of(read.to_html())["entries"]) == 30
    assert report == report.model_copy(deep=True)
    bare = data_of(read.without_text().save(OUT).read_text(encoding="utf-8"))
    assert len(bare["entries"]) == 30
    assert not [word for word in (SECRET, "reason") if word in json.dumps(bare) + str(rows_of("flips.csv"))]


def test_a_text_is_held_once_and_a_full_page_keeps_the_faults_and_the_examples(report, monkeypatch):
    texts = [text for text, _ in data_of(report.to_html())["texts"]]
    assert len(texts) == len(set(texts))
    monkeypatch.setattr(payload, "PAGE", replace(payload.PAGE, cases=21))
    page = report.to_html()
    data = data_of(page)
    assert "agreement" not in {data["lists"][entry["list"]]["kind"] for entry in data["entries"]}
    assert "This page holds 16 of 18. All are in disagreements.csv." in page
    assert page.count(">Open whole<") == sum(len(found.examples) for found in report.findings) == 19


def test_a_case_that_is_too_long_for_the_page_leaves_room_for_the_others(report, monkeypatch):
    monkeypatch.setattr(payload, "PAGE", replace(payload.PAGE, characters=6000))
    data = data_of(report.to_html())
    assert data["entries"]
    assert not [text for text, _ in data["texts"] if "Step 1," in text]


@pytest.mark.parametrize(
    ("known", "words"),
    [
        ({"example_count": 40}, "A sample: 2 of 40 cases."),
        ({"example_count": 2}, "All that there are: 2 cases."),
        ({}, "A sample of 2. There may be more."),
    ],
)
def test_examples_with_no_table_say_what_they_are_a_sample_of(known, words):
    assert words in Report(findings=[finding(examples=[samples.probe_example()] * 2, **known)]).to_html()


def test_a_report_of_the_first_release_gets_a_page_with_its_cases():
    page = Report.read(Path(__file__).parents[1] / "releases" / "0.1.0" / "report").to_html()
    assert data_of(page)["entries"]


def test_a_board_s_files_name_the_systems_and_the_judge():
    board = samples.leaderboard(3).model_copy(update={"label_title": "system"})
    Report(findings=[finding("ranking", judge="gpt-x", figures=[board])]).save(OUT)
    assert pl.read_csv(next(OUT.glob("figures/*.csv"))).columns[0] == "system"
    assert ">Leaderboard · judge: gpt-x</text>" in next(OUT.glob("figures/*.svg")).read_text(encoding="utf-8")


def test_only_checks_that_nothing_would_run_have_no_bearing():
    findings = [
        finding(),
        skipped("reward"),
        skipped("reward", "other"),
        skipped("blind", next_step=NextStep(command="audit")),
        skipped("persuasion", tried=True),
        skipped("adherence"),
        skipped("leakage"),
        finding("leakage", judge="other"),
    ]
    assert list(outline.without_bearing(Report(findings=findings, not_run=["adherence"]))) == ["reward"]
    assert not outline.without_bearing(Report(findings=findings, stopped="The budget is spent."))


@pytest.mark.parametrize(
    ("findings", "sentence"),
    [
        (
            [finding(), skipped("reward")],
            "grader can be trusted to match the labels. 1 other check did not run.",
        ),
        ([finding("coverage"), finding(status="fail")], "grader cannot be trusted to match the labels."),
        (
            [finding("coverage"), skipped("agreement", next_step=NextStep(command="label"))],
            "grader is not yet known to match the labels.",
        ),
        (
            [finding(status="fail"), finding("blind", "fail", judge="b"), finding(judge="c")],
            "2 of 3 judges fail a check. See agreement and blind.",
        ),
        ([finding("ranking", "info")], "No check could pass or fail"),
    ],
)
def test_the_verdict_claims_no_more_than_the_findings(findings, sentence):
    assert outline.verdict(Report(findings=findings))[1].startswith(sentence)


def test_quotations_are_found_and_apostrophes_are_none():
    reason = "It's \"a\" and \"on Friday\", the agent's 'it won't ship' and `x = 10`; “très bien”\n> A block"
    assert quotes_in(reason, None) == ("on Friday", "it won't ship", "x = 10", "très bien", "A block")
