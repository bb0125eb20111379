import http.client
import json
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from tests.label.rows import HOSTILE, graded, pairs, read_csv, write
from voirdire.commands.label.server import LabelServer
from voirdire.commands.label.session import open_session
from voirdire.formats import load
from voirdire.report.rendering import render_text


@contextmanager
def serving(rows, show=()):
    session = open_session(load(write(rows)), Path("labels.csv"), "ann", 5, 0)
    with LabelServer(replace(session, show=show), 0) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def command(*flags):
    """`voirdire label` in a process of its own, which is killed with no chance to clean up."""
    arguments = [
        sys.executable,
        "-m",
        "voirdire",
        "label",
        "data.jsonl",
        "--no-browser",
        "--annotator",
        "ann",
    ]
    with subprocess.Popen([*arguments, *flags], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line)))
        finally:
            process.kill()


def ask(server, method, path, body=None, **headers):
    connection = http.client.HTTPConnection(*server.server_address)
    connection.request(method, path, body, {"X-Voirdire-Token": server.token} | headers)
    with connection.getresponse() as reply:
        reply.read()
    connection.close()
    return reply


def saved():
    return [row["label"] for row in read_csv("labels.csv")]


def press(page, key, count):
    page.keyboard.press(key)
    page.get_by_text(count, exact=True).wait_for()


def test_other_hosts_origins_and_tokens_are_refused():
    label = json.dumps({"action": "label", "place": 0, "label": "met"})
    with serving(graded()) as server:
        assert server.server_address[0] == "127.0.0.1"
        for foreign in (
            {"Host": f"other.test:{server.server_port}"},
            {"Origin": "http://other.test"},
            {"Origin": "null"},
        ):
            assert ask(server, "GET", "/", **foreign).status == 403
            assert ask(server, "POST", "/state", label, **foreign).status == 403
        for method in ("GET", "POST"):
            assert ask(server, method, "/state", label, **{"X-Voirdire-Token": "é"}).status == 403
        assert ask(server, "GET", "/../data.jsonl").status == 404
        for bad in ("{", "[]", label.replace("met", "maybe"), label.replace("0", "7")):
            assert ask(server, "POST", "/state", bad).status == 400
        assert not Path("labels.csv").exists()
        assert "default-src 'none'" in ask(server, "GET", "/").headers["Content-Security-Policy"]
        assert ask(server, "POST", "/state", label, Origin=server.url.rstrip("/")).status == 200
    assert saved() == ["met"]


def test_a_port_in_use_is_a_plain_error(cli):
    with serving(graded()) as server:
        ran = cli("label", "data.jsonl", "--port", server.server_port, "--no-browser")
    assert (ran.status, "--port 0" in ran.err) == (2, True)


@pytest.mark.browser
def test_killing_the_server_loses_no_label(browser):
    write(graded())
    page = browser.new_page()
    with command("--budget", "5") as url:
        page.goto(url)
        page.get_by_text("0 of 5 labelled").wait_for()
        assert HOSTILE in page.inner_text("#texts")
        assert (page.locator("img").count(), "SECRET" in page.content()) == (0, False)
        press(page, "y", "1 of 5 labelled")
        press(page, "y", "2 of 5 labelled")
        press(page, "z", "1 of 5 labelled")
        press(page, "n", "2 of 5 labelled")
        press(page, "s", "2 of 5 labelled, 1 skipped")
        waiting = page.inner_text("#texts")
    page.keyboard.press("y")
    page.get_by_text("Not saved").wait_for()
    assert (saved(), page.inner_text("#texts")) == (["met", "unmet", ""], waiting)
    with command() as url:
        page.goto(url)
        page.get_by_text("2 of 5 labelled, 1 skipped").wait_for()
        assert page.inner_text("#texts") == waiting
        press(page, "n", "3 of 5 labelled, 1 skipped")
        press(page, "y", "4 of 5 labelled, 1 skipped")
        page.get_by_role("button", name="Go back to the skipped rows").click()
        page.get_by_text("4 of 5 labelled", exact=True).wait_for()
        press(page, "y", "5 of 5 labelled")
    assert saved() == ["met", "unmet", "unmet", "met", "met"]


@pytest.mark.browser
@pytest.mark.parametrize(
    ("rows", "keys", "label"),
    [
        (graded(verdict=3, scale="1-10"), ["0"], "10"),
        (graded(verdict=3, scale="0-100"), ["7", "2", "Enter"], "72"),
        (pairs(), ["t"], "tie"),
    ],
    ids=["marks", "typed", "pairs"],
)
def test_every_scale_is_labelled_by_keyboard(browser, rows, keys, label):
    page = browser.new_page()
    with serving(rows) as server:
        page.goto(server.url)
        page.get_by_text("0 of 5 labelled").wait_for()
        for key in keys:
            page.keyboard.press(key)
        page.get_by_text("1 of 5 labelled").wait_for()
    assert saved() == [label]


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page(viewport={"width": 390, "height": 700})


@contextmanager
def opened(page, rows, show=()):
    with serving(rows, show) as server:
        page.goto(server.url)
        page.get_by_text("0 of 5 labelled").wait_for()
        yield server


def in_view(page, text):
    box, main = page.get_by_text(text).first.bounding_box(), page.locator("main").bounding_box()
    return main["y"] <= box["y"] < main["y"] + main["height"]


def test_a_client_that_names_no_earlier_answer_cannot_replace_one():
    met, unmet = (json.dumps({"action": "label", "place": 0, "label": label}) for label in ("met", "unmet"))
    with serving(graded()) as server:
        assert [ask(server, "POST", "/state", body).status for body in (met, met, unmet)] == [200, 200, 409]
        assert saved() == ["met"]
        assert ask(server, "GET", "/state?place=0", **{"X-Voirdire-Token": ""}).status == 403
        assert ask(server, "POST", "/state", json.dumps({"action": "undo", "place": 0})).status == 200
    assert saved() == []


@pytest.mark.browser
def test_a_double_click_or_tap_labels_one_row(tab):
    with opened(tab, graded()):
        button = tab.locator("[data-label=met]")
        box = button.bounding_box()
        tab.clock.install()
        tab.clock.pause_at(tab.evaluate("Date.now()") / 1000 + 60)
        tab.mouse.click(box["x"] + 9, box["y"] + 9)
        tab.get_by_text("1 of 5 labelled").wait_for()
        tab.mouse.click(box["x"] + 9, box["y"] + 9)  # a second tap, which the device does not count
        tab.clock.resume()
        tab.locator("[data-label=met]:enabled").wait_for()
        tab.mouse.down(click_count=2)  # the second half of a slow double click
        tab.mouse.up(click_count=2)
        tab.locator("[data-label=unmet]").click()
        tab.get_by_text("2 of 5 labelled").wait_for()
    assert saved() == ["met", "unmet"]


@pytest.mark.browser
def test_arrows_and_the_wheel_scroll_and_leave_a_typed_score_alone(tab):
    with opened(tab, graded(verdict=3, scale="0-100", response="line\n" * 200 + "The end.")):
        tab.keyboard.type("72")
        tab.keyboard.press("ArrowDown")
        top = tab.evaluate("document.querySelector('main').scrollTop")
        assert top > 0
        tab.hover("#number")
        tab.mouse.wheel(0, 300)
        tab.locator("main").evaluate(
            "(main, top) => new Promise((done) => setInterval(() => main.scrollTop > top && done(), 10))", top
        )
        tab.keyboard.press("f")
        assert tab.locator("main").evaluate("main => main.scrollHeight - main.scrollTop") < 800
        press(tab, "Enter", "1 of 5 labelled")
    assert saved() == ["72"]


@pytest.mark.browser
def test_typing_10_on_a_scale_to_10_labels_one_row(tab):
    with opened(tab, graded(verdict=3, scale="1-10")):
        with tab.expect_response(lambda reply: '"10"' in (reply.request.post_data or "")):
            tab.locator("body").evaluate(
                "b => [...'10'].map(key => b.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: 1})))"
            )
        assert saved() == ["10"]


@pytest.mark.browser
def test_a_stale_tab_overwrites_and_undoes_nothing(tab):
    with opened(tab, graded()) as server:
        server.session.answer(0, "met")
        press(tab, "n", "1 of 5 labelled")
        assert "another tab" in tab.inner_text("#problem")
        assert "Your label is Met" in tab.inner_text("#notice")
        server.session.answer(0, "unmet", was="met")
        tab.keyboard.press("z")
        tab.get_by_text("Your label is Unmet").wait_for()
    assert saved() == ["unmet"]


@pytest.mark.browser
def test_looking_back_changes_nothing_and_undo_shows_what_it_took(tab):
    with opened(tab, pairs()) as server:
        texts = []
        for number in range(1, 6):
            texts.append(tab.inner_text("#texts"))
            press(tab, "a", f"{number} of 5 labelled")
        before = saved()
        assert set(before) == {"a", "b"}, "some pairs are swapped"
        for number in range(5, 0, -1):
            press(tab, "ArrowLeft", f"Row {number}")
            assert tab.inner_text("#texts") == texts[number - 1]
            assert tab.get_attribute("[aria-pressed]", "data-label") == "a"
        tab.keyboard.press("s")
        press(tab, "ArrowRight", "Row 2")
        assert saved() == before
        press(tab, "t", "That was the last row")
        assert server.session.progress().answers[1] == "tie"
        press(tab, "z", "Row 2")
        assert "you had labelled this row Tie. Your label is A." in tab.inner_text("#notice")
        press(tab, "z", "4 of 5 labelled")
        assert (tab.inner_text("#texts"), "labelled this row A." in tab.inner_text("#notice")) == (
            texts[4],
            True,
        )
        assert server.session.progress().answers == dict(enumerate(before[:4]))


AGENT_RUN = [
    {
        "role": "assistant",
        "content": [{"type": "tool_use", "name": "run", "input": {"code": "a = 1\nb = 2"}}],
    },
    {"role": "user", "content": [{"type": "tool_result", "content": "log\n" * 99 + "the last line"}]},
    {"role": "assistant", "content": "step\n" * 60 + f"\n[link](http://localhost/) ![i](/i.png) {HOSTILE}"},
    {"role": "assistant", "content": "**Fixed.**\n\n|h|\n|-|\n|cell|\n\n```py\nimport os\n```"},
]


@pytest.mark.browser
def test_an_agents_run_with_context_and_a_long_rubric_on_a_phone(tab):
    rows = graded(response=AGENT_RUN, context="A passage.", rationale='It says "Fixed."')
    with opened(
        tab, [row | {"criterion": row["criterion"] + " And more." * 99} for row in rows], ("context",)
    ):
        assert "Context\nA passage." in tab.inner_text("#texts")
        assert tab.locator(".vt-role").all_inner_texts() == ["Assistant", "Tool", "Assistant", "Assistant"]
        assert "a = 1\nb = 2" in tab.inner_text(".vt-call")
        assert tab.locator("a, img, mark").count() == 0
        assert "[link](http://localhost/) ![i](/i.png)" in tab.inner_text("#texts")
        assert "the last line" not in tab.inner_text("#texts")
        tab.get_by_text("Unfold all").click()
        assert "the last line" in tab.inner_text("#texts")
        assert not in_view(tab, "Fixed.")
        tab.keyboard.press("f")
        assert in_view(tab, "Fixed.")
        assert tab.locator("strong:visible, td:visible, .vt-k:visible").all_inner_texts() == [
            "Fixed.",
            "cell",
            "import",
        ]
        tab.keyboard.press("r")
        assert AGENT_RUN[-1]["content"] in tab.inner_text("#texts")
        tab.locator("#texts [data-vt=raw]").click()
        assert "**Fixed.**" not in tab.inner_text("#texts")
        room = tab.locator("main").bounding_box()["height"]
        tab.click("#ask > summary")
        assert tab.locator("main").bounding_box()["height"] > room + 100
        assert tab.locator("main").evaluate("main => main.scrollWidth") <= 390


@pytest.mark.browser
def test_evidence_in_a_long_result_is_marked_and_not_folded_away(tab):
    tab.goto("about:blank")
    tab.set_content(render_text(json.dumps(AGENT_RUN), evidence=["The last line"]))
    assert tab.locator("mark:visible").all_inner_texts() == ["the last line"]
