import re

import pytest

from tests.report import samples
from tests.report.samples import finding, metric
from voirdire.findings import Chart, Interval, Intervals, JudgeInfo, Listing, Matrix, Metric, Point, Series
from voirdire.report import html
from voirdire.report.report import Report


def test_the_page_opens_with_trust_then_steps_then_rows_to_label():
    page = samples.audit().to_html().partition("<main>")[2]
    order = ["Cannot be trusted to", "Not yet known", "Can be trusted to", "What to do next", "Rows to label"]
    places = [page.index(text) for text in [*order, "side by side", "Findings on"]]
    assert places == sorted(places)
    assert "with voirdire&#39;s prompt, not yours" in page
    assert "simulated" in page
    assert "stopped early" not in page


def test_many_judges_share_one_card_that_keeps_their_caveats():
    findings = [finding(judge="a"), finding(status="fail", judge="b"), finding(judge="c")]
    page = Report(findings=findings, judges=[JudgeInfo(name="c", kind="simulated")]).to_html()
    card = " ".join(
        re.sub("<[^>]+>", " ", page.partition('"card trust">')[2].partition("</section>")[0]).split()
    )
    assert (
        "Cannot be trusted to match the labels b Can be trusted to match the labels a , c c simulated" in card
    )


def test_other_commands_make_no_claim_of_trust():
    findings = [finding(), finding("rubric_match", "fail", judge=None)]
    page = Report(command="diff", findings=findings, stopped="No more budget.").to_html()
    assert "trusted" not in page
    assert "Rubric match" in page
    assert re.search("stopped early.*No more budget", page)


def test_every_link_within_the_page_has_its_target():
    page = samples.audit().to_html()
    targets = re.findall(r' id="([^"]+)"', page)
    assert len(set(targets)) == len(targets) == 7
    assert set(re.findall(r'href="#([^"]+)"', page)) == set(targets)


def test_empty_and_ragged_figures_and_undefined_values_are_drawn():
    figures = [
        Intervals(title="a", axis="x", rows=[]),
        Intervals(title="b", axis="x", rows=[Interval(label="unknown", value=None, low=1)]),
        Chart(title="c", x_axis="x", y_axis="y", series=[]),
        Chart(title="d", x_axis="x", y_axis="y", series=[Series(name="s", points=[Point(x=None, y=1)])]),
        Matrix(title="e", shows="counts", rows=[], columns=[], values=[]),
        Matrix(title="f", shows="counts", rows=["a", "b"], columns=["a", "b"], values=[[0, 0], [None]]),
        Listing(title="g", columns=[], rows=[]),
        Listing(title="h", columns=["a", "b"], rows=[["short"], [1, 2, 3]]),
    ]
    report = Report(findings=[finding(metrics=[Metric(name="accuracy", value=None)], figures=figures)])
    page = report.save("out").read_text(encoding="utf-8")
    assert page.count("<figure") == len(figures)
    assert not re.search(r'="(None|nan)|>nan<', page)


def test_long_figures_say_how_much_is_shown():
    listing = Listing(title="All", columns=["n"], rows=[[n] for n in range(30_000)])
    slices = [metric("accuracy", 0.5, item=str(n)) for n in range(700)]
    page = Report(findings=[finding(metrics=slices, figures=[listing])]).to_html()
    assert "Showing 200 of 30,000 rows" in page
    assert "Showing 200 of 700 rows" in page
    assert "worst 8 of 700 slices" in page
    assert len(page) < 100_000


def test_a_page_that_would_be_too_large_shows_less():
    page = samples.filled_with('"' * 7000, copies=5).to_html()
    assert len(page.encode()) < 5_000_000
    assert re.search(r"Showing \d of 5 cases", page)


@pytest.mark.parametrize("command", ["audit", "diff"])
def test_the_tightest_caps_fit_the_worst_input(monkeypatch, command):
    monkeypatch.setattr(html, "_LIMITS", html._LIMITS[-1:])
    # Escaping makes five bytes of each quote, which no other character exceeds.
    report = samples.filled_with('"' * 400, command, copies=60)
    for n, one in enumerate(report.findings):
        one.check, one.command = f"{one.check}{n}", f"{one.command}{n}"
        one.metrics += [
            metric(one.summary, 0.5),
            *(metric(one.summary, 0.1, slice=one.check) for _ in range(9)),
        ] * 5
    page = report.to_html()
    assert len(page.encode()) < html.MOST_BYTES
    assert "Showing the worst 40 of 63 findings" in page


def test_a_tier_is_named_again_under_a_repeated_header():
    rows = [Interval(label=f"system {place}", value=place / 60, group="tier 1") for place in range(60)]
    board = Intervals(title="Leaderboard", axis="score", rows=rows)
    page = Report(findings=[finding().model_copy(update={"figures": [board]})]).to_html()
    assert page.count('<td class="group">tier 1</td>') == 3
