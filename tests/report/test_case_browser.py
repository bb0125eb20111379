"""The case browser in Chromium. Tests share one tab, and each page is made once."""

import csv
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

import voirdire
from tests.report import cases, samples
from tests.report.cases import FORMULA, audited
from tests.report.samples import HOSTILE
from tests.report.test_browser import LOWEST_CONTRAST
from tests.tables import table_of
from voirdire.report.cases import payload

pytestmark = pytest.mark.browser

LAPTOP = {"width": 1280, "height": 800}


@pytest.fixture(scope="module")
def report():
    table = cases.graded()
    probes = table.attach(table.verdicts.filter(judge="strict").head(12), "prompt", "criterion").with_columns(
        probe=pl.lit("blind"), variant=pl.lit("other_answer"), response=pl.lit("Something else.")
    )
    made = audited(table.with_probes(probes), "coverage", "agreement")
    failing = [(case, "other_answer") for case in probes["case"].tail(11)]
    made.findings += [
        samples.finding("blind", "fail", judge="strict", failing=failing),
        *(samples.skipped(check, judge) for check in ("reward", "adherence") for judge in ("strict", "lax")),
    ]
    return made


@pytest.fixture(scope="module")
def show(browser, tmp_path_factory):
    """Show a page's text in the one tab. Whatever it does, it must make no request and log nothing."""
    context = browser.new_context(offline=True, viewport=LAPTOP)
    tab, folder, noise = context.new_page(), tmp_path_factory.mktemp("pages"), []
    tab.on("request", lambda request: request.url.startswith(folder.as_uri()) or noise.append(request.url))
    tab.on("console", lambda message: noise.append(message.text))
    tab.on("pageerror", noise.append)

    def visit(text):
        path = folder / f"{hash(text)}.html"
        if tab.url != path.as_uri():
            path.write_text(text, encoding="utf-8")
            tab.goto(path.as_uri())
        tab.evaluate("document.querySelector('.browser')?.close(), scrollTo(0, 0)")
        return tab

    yield visit
    context.close()
    assert noise == []


@pytest.fixture(scope="module")
def text(report):
    return report.to_html()


@pytest.fixture
def page(show, text):
    return show(text)


def follow(page, link):
    """Follow a link to cases, and return the browser's count once it shows them."""
    page.locator(link).first.dispatch_event("click")
    page.locator(".rows:focus").wait_for()
    return status(page)


def status(page):
    return page.locator("[role=status]").inner_text()


def choose(page, name, value):
    page.locator(f'select[aria-label="{name}"]').select_option(label=value)


def search(page, words, expected):
    page.locator("[name=search]").fill(words)
    page.locator("[role=status]").get_by_text(expected, exact=True).wait_for()


def items(page):
    return [line.split(" · ")[0] for line in page.locator(".row p:nth-child(2)").all_inner_texts()]


def test_the_first_view_holds_the_verdict_and_the_first_step(show):
    crowded = samples.audit().model_copy(
        update={"title": "a long name " * 60, "warnings": ["Odd. " * 400] * 3}
    )
    page = show(crowded.to_html())
    assert page.inner_text(".verdict").startswith(
        "grader (graded with voirdire's prompt, not yours) cannot be"
    )
    assert page.inner_text(".lead .command") == "voirdire tune grades.csv"
    assert page.locator(".alert summary").bounding_box()["y"] < 780
    lead = page.locator(".lead").bounding_box()
    assert lead["y"] + lead["height"] <= 800


def test_checks_with_no_bearing_take_one_line(page):
    assert page.inner_text(".idle") == "No bearing on this data: reward, adherence"
    assert page.locator(".idle").bounding_box()["height"] < 25
    assert page.inner_text("main").lower().count("adherence") == 1


def test_each_kind_of_case_opens_from_its_count(page):
    for count in ("18 disagreements", "3 null verdicts", "11 probe failures", "2 split labels"):
        assert follow(page, f'.lead a:text-is("{count}")') == f"{count}."
        page.keyboard.press("Escape")
    assert follow(page, '.finding a:text-is("2 split labels")')
    assert "ann: met; bo: met; cy: unmet" in page.inner_text(".shown")


def test_counts_cells_slices_and_samples_of_a_finding_open_their_cases(page):
    card = '.finding:has(.matrix):has(.whose:text-is("strict"))'
    assert "A sample: 8 of 10 disagreements." in page.locator(card).text_content()
    for link, expected in (
        (':text-is("5 wrongly met")', [20, 24, 28, 32, 36]),
        (".matrix tbody tr:nth-child(1) td:nth-child(3) a", [0, 4, 8, 12, 16]),
        (".matrix tbody tr:nth-child(2) td:nth-child(3) a", [n for n in range(20, 40) if n % 4]),
        (':text-is("system: a")', [0, 8, 16, 24, 32]),
    ):
        follow(page, f"{card} {link}")
        assert items(page) == [f"q{n}" for n in expected]
        page.keyboard.press("Escape")
    follow(page, f"{card} .case >> nth=5 >> a")
    item = page.locator(f"{card} .case >> nth=5 >> bdi").first.text_content()
    assert page.locator(".shown .ids bdi").first.inner_text() == item


def test_filters_and_search_narrow_the_cases_together(page):
    follow(page, '.lead a:text-is("18 disagreements")')
    choose(page, "Judge", "strict (10)")
    choose(page, "System", "a (5)")
    choose(page, "Kind of error", "wrongly unmet (3)")
    choose(page, "Category", "billing (2)")
    assert items(page) == ["q0", "q8"]
    choose(page, "Criterion", "Is polite. (1)")
    assert (items(page), status(page)) == (["q8"], "1 of 18 disagreements.")
    page.keyboard.press("Escape")
    follow(page, '.lead a:text-is("18 disagreements")')
    search(page, '"VERY END." "lax thinks" step', "2 of 18 disagreements.")
    assert items(page) == ["q0", "q0"]
    search(page, "(.*", "0 of 18 disagreements.")
    assert page.inner_text(".shown") == "No case matches."


def test_the_keyboard_moves_through_the_cases(page):
    page.locator('.lead a:text-is("18 disagreements")').press("Enter")
    page.locator(".rows:focus").wait_for()
    places = []
    for key in ("j", "ArrowDown", "k", "End", "j", "Home"):
        page.keyboard.press(key)
        places.append(int(page.inner_text(".place").split()[0]))
    assert places == [2, 3, 2, 18, 18, 1]
    page.keyboard.type("/jk")
    assert page.input_value("[name=search]") == "jk"
    page.keyboard.press("Escape")
    assert page.locator(".rows:focus").count() == 1
    page.keyboard.press("Escape")
    assert page.evaluate("document.activeElement.textContent") == "18 disagreements"


def test_judges_stand_side_by_side_and_only_the_chosen_one_s_evidence_is_marked(page):
    follow(page, '.lead a:text-is("18 disagreements")')
    left, right = (card.bounding_box() for card in page.locator(".judge").all())
    assert left["y"] == right["y"]
    assert page.locator(".shown mark:visible").all_inner_texts() == ["refund was sent"]
    assert "one\ntwo" in page.inner_text(".shown .vt-call")
    choose(page, "Judge", "lax (8)")
    assert page.locator(".shown mark:visible").all_inner_texts() == ["The very end"]
    page.locator("[name=next]").click()
    assert page.locator(".judge .ruling").all_inner_texts() == ["Verdict unmet ✗", "Verdict met ✓"]


def test_a_long_text_opens_whole_and_a_key_jumps_to_its_final_answer(page):
    follow(page, '.lead a:text-is("18 disagreements")')
    box = page.locator(".shown .text:has(.vt-final)")
    hidden = "box => box.scrollHeight - box.clientHeight"
    assert box.evaluate(hidden) > 1000
    page.keyboard.press("f")
    assert 0 < page.locator(".shown .vt-final:focus").bounding_box()["y"] < 800
    page.locator(".shown .more").click()
    assert box.evaluate(hidden) == 0


def test_a_sample_under_a_finding_gets_its_whole_text(page):
    sample = page.locator('.finding .case:has(bdi:text-is("q0"))').first
    sample.evaluate(
        "node => { for (let up = node; up; up = up.parentElement) up.open = true; node.scrollIntoView() }"
    )
    assert "one\ntwo" in sample.locator(".vt-call").inner_text()


def test_a_probe_s_failure_shows_what_changed(page):
    follow(page, '.lead a:text-is("11 probe failures")')
    assert page.inner_text(".shown del").startswith("Answer 1")
    assert page.inner_text(".shown ins").startswith("Something else")


def test_the_download_is_the_selection_whole_and_safe_for_a_spreadsheet(page):
    follow(page, '.lead a:text-is("18 disagreements")')
    choose(page, "Judge", "strict (10)")
    with page.expect_download() as pending:
        page.click("[name=download]")
    with Path(pending.value.path()).open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["item"] for row in rows] == [f"q{n}" for n in range(0, 40, 4)]
    assert "Step 60," in rows[0]["response"]
    assert (rows[1]["response"], rows[1]["verdict"], rows[1]["label"]) == (f"'{FORMULA}", "unmet", "met")


def test_it_fits_a_phone_and_can_be_read_in_the_dark(page):
    page.set_viewport_size({"width": 375, "height": 700})
    page.emulate_media(color_scheme="dark")
    follow(page, '.lead a:text-is("3 null verdicts")')
    widths = page.eval_on_selector_all(".browser, .browser > *, .shown", "all => all.map(n => n.scrollWidth)")
    height = page.locator(".shown").bounding_box()["height"]
    contrast = page.evaluate(LOWEST_CONTRAST.replace("document.body", "document.querySelector('.browser')"))
    page.set_viewport_size(LAPTOP)
    page.emulate_media(color_scheme="light")
    assert (max(widths), height > 350, contrast >= 4.5) == (375, True, True)


def test_with_no_script_the_findings_read_and_the_files_are_named(browser, text):
    Path("page.html").write_text(text, encoding="utf-8")
    with browser.new_context(offline=True, java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(Path("page.html").absolute().as_uri())
        page.click('.lead a:text-is("18 disagreements")')
        assert "All are in disagreements.csv" in page.inner_text(":target + .card")
        assert "thinks of" in page.locator(".case:visible").first.inner_text()


def test_it_works_in_a_notebook_s_frame(show, report):
    frame = show(f'<meta charset="utf-8">{report._repr_html_()}').frame_locator("iframe")
    assert follow(frame, '.lead a:text-is("3 null verdicts")') == "3 null verdicts."


def test_hostile_text_stays_text_in_every_field(show):
    names = (
        "item",
        "system",
        "criterion",
        "category",
        "prompt",
        "response",
        "judge",
        "rationale",
        HOSTILE,
        "__proto__",
    )
    rows = [dict.fromkeys(names, f"{HOSTILE}{n}") | {"verdict": "met", "label": "unmet"} for n in range(2)]
    page = show(audited(table_of(rows), "agreement").to_html())
    assert follow(page, ".lead [data-cases]") == "2 disagreements."
    assert page.locator(".browser :is(img, script, a, [onmouseover])").count() == 0
    assert page.inner_text(".criterion").startswith("</title></style></svg><script>")
    assert not set(page.inner_text(".browser")) & set("\x1b\x00\u202e")


def test_diff_shows_every_flip_old_beside_new(show):
    old, new = (
        [{"item": n, "verdict": n % k > 0, "rationale": f"by {k}"} for n in range(60)] for k in (2, 3)
    )
    page = show(voirdire.diff(old, new).to_html())
    assert follow(page, '.finding a:text-is("30 flips")') == "30 flips."
    assert [side.split()[0::7] for side in page.locator(".shown .sides > div").all_inner_texts()] == [
        ["Old", "2"],
        ["New", "3"],
    ]


def test_5000_cases_take_few_nodes_and_the_page_says_where_the_rest_are(show, monkeypatch):
    monkeypatch.setattr(payload, "PAGE", replace(payload.PAGE, cases=5000))
    rows = pl.DataFrame({"item": range(5200)}).with_columns(verdict=pl.lit("met"), label=pl.lit("unmet"))
    page = show(audited(table_of(rows), "coverage").to_html())
    assert "This page holds 5,000 of 5,200." in page.inner_text(".kinds")
    assert follow(page, ".kinds a") == "5,000 of 5,200 disagreements. The rest are in disagreements.csv."
    page.keyboard.press("End")
    assert page.inner_text(".place") == "5,000 of 5,000"
    assert page.locator(".row[aria-selected=true]").is_visible()
    assert page.locator(".row").count() < 30


def test_with_one_criterion_the_list_shows_each_response(show):
    rows = [
        {"criterion": "Is kind", "response": f"Reply {n}", "label": n % 2, "verdict": 1} for n in range(8)
    ]
    page = show(voirdire.audit(rows, only="agreement").to_html())
    follow(page, "[data-cases]")
    shown = page.locator(".row p:nth-child(3)").all_inner_texts()
    assert shown and all(line.startswith("Reply ") for line in shown)
